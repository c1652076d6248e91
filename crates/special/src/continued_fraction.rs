//! Continued fractions.

/// The term limit of a continued fraction or series. Beyond it, quadrature is cheaper.
pub(crate) const MAX_TERMS: u32 = 500;

/// first + a₁ / (b₁ + a₂ / (b₂ + …)) by Lentz's method, where `term(n)` is (aₙ, bₙ). `None` unless it converges to a
/// positive number within `MAX_TERMS` terms.
pub(crate) fn evaluate_lentz(first: f64, term: impl Fn(f64) -> (f64, f64)) -> Option<f64> {
    let (mut value, mut numerator_ratio, mut denominator_ratio) = (first, first, 0.0);
    for n in 1..=MAX_TERMS {
        let (a, b) = term(n.into());
        denominator_ratio = (b + a * denominator_ratio).recip();
        numerator_ratio = b + a / numerator_ratio;
        let factor = numerator_ratio * denominator_ratio;
        value *= factor;
        if (factor - 1.0).abs() <= f64::EPSILON {
            return crate::is_positive_and_finite(value).then_some(value);
        }
    }
    None
}
