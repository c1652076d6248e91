//! The gamma function and its logarithmic derivatives.

use crate::LN_SQRT_2PI;
use crate::logarithms::x_minus_ln_1p;

/// From this argument on, the asymptotic series below are exact to rounding.
const MIN_ASYMPTOTIC_ARGUMENT: f64 = 10.0;

/// The Bernoulli numbers B₂, B₄, …
const BERNOULLI: [f64; 8] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0, -3617.0 / 510.0];

/// Σ Bₙ / (divisor(n) xⁿ⁻¹) over even n.
fn sum_bernoulli_series(x: f64, divisor: impl Fn(f64) -> f64) -> f64 {
    let inverse = x.recip();
    let coefficients = BERNOULLI.iter().enumerate().map(|(i, number)| number / divisor(2.0 * (i + 1) as f64));
    coefficients.rfold(0.0, |sum, coefficient| sum * (inverse * inverse) + coefficient) * inverse
}

/// The first of x, x + 1, … that is large enough for a series, and the sum of `term` over those before it.
fn shift_argument(mut x: f64, term: impl Fn(f64) -> f64) -> (f64, f64) {
    let mut sum = 0.0;
    while x < MIN_ASYMPTOTIC_ARGUMENT {
        sum += term(x);
        x += 1.0;
    }
    (x, sum)
}

/// ln Γ(x) for x ≥ 0.
pub fn ln_gamma(x: f64) -> f64 {
    if x >= 0.0 { libm::lgamma(x) } else { f64::NAN }
}

/// The derivative of ln Γ for x > 0 (DLMF 5.11.2).
pub fn digamma(x: f64) -> f64 {
    if x <= 0.0 {
        return f64::NAN;
    }
    let (x, recurrence_sum) = shift_argument(x, f64::recip);
    x.ln() - (0.5 + sum_bernoulli_series(x, |n| n)) / x - recurrence_sum
}

/// The second derivative of ln Γ for x > 0 (DLMF 5.15.8).
pub fn trigamma(x: f64) -> f64 {
    if x <= 0.0 {
        return f64::NAN;
    }
    let (x, recurrence_sum) = shift_argument(x, |x| (x * x).recip());
    (1.0 + (0.5 + sum_bernoulli_series(x, |_| 1.0)) / x) / x + recurrence_sum
}

/// ln(xᵃ e⁻ˣ / Γ(a)), which is x times the gamma density.
pub(crate) fn ln_gamma_kernel(a: f64, x: f64) -> f64 {
    ln_gamma_kernel_with_excess(a, x, x - a)
}

/// [`ln_gamma_kernel`] for a caller that has `excess` = x − a more accurately than x. For large a the three factors
/// nearly cancel, so Stirling's formula is factored out first, as in Loader (2000).
pub(crate) fn ln_gamma_kernel_with_excess(a: f64, x: f64, excess: f64) -> f64 {
    if a < MIN_ASYMPTOTIC_ARGUMENT {
        return a * x.ln() - x - ln_gamma(a);
    }
    let ratio = x / a;
    let deviance = match ratio {
        0.5.. => a * x_minus_ln_1p(excess / a),
        f64::MIN_POSITIVE.. => excess - a * ratio.ln(),
        _ => excess - a * (x.ln() - a.ln()),
    };
    0.5 * a.ln() - LN_SQRT_2PI - sum_bernoulli_series(a, |n| n * (n - 1.0)) - deviance
}
