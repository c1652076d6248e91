//! Sums of numbers that are given by their logarithms.

use essaim_math::{Lanes, columns};

/// Returns ln Σ exp(term) in each lane, and replaces each term by a multiple of its exponential. NaN counts as −∞.
pub(crate) fn add_log_terms(terms: &mut [Lanes]) -> Lanes {
    let max = terms.iter().fold(Lanes::splat(f64::MIN), |max, &term| max.simd_lt(term).select(term, max));
    for term in &mut *terms {
        *term = Lanes::splat(f64::MIN).simd_lt(*term).select(*term - max, Lanes::splat(f64::NEG_INFINITY));
    }
    columns::exp(terms);
    let mut sum = [terms.iter().fold(Lanes::ZERO, |sum, &term| sum + term)];
    columns::ln(&mut sum);
    max + sum[0]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds_terms_without_overflow_and_ignores_undefined_ones() {
        let add_terms = |terms: [f64; 2]| add_log_terms(&mut terms.map(Lanes::splat))[0];
        assert!((add_terms([1000.0, 1000.0]) - 1000.0 - 2.0f64.ln()).abs() < 1e-12);
        assert_eq!(add_terms([f64::NAN, -3.0]), -3.0);
        assert_eq!(add_terms([f64::NAN, f64::NEG_INFINITY]), f64::NEG_INFINITY);
    }
}
