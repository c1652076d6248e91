//! Edges of the domains, and arguments that mpmath cannot evaluate.

use essaim_special::Tail::{Lower, Upper};
use essaim_special::*;

const INFINITY: f64 = f64::INFINITY;
const INVALID_SHAPES: [f64; 4] = [0.0, -1.0, INFINITY, f64::NAN];

#[test]
fn returns_nan_for_invalid_arguments() {
    let mut values = vec![ln_gamma(-0.5), digamma(0.0), trigamma(-1.0), ln_1m_exp(0.1), probit_of_ln(0.1)];
    values.extend([ln_gamma, digamma, trigamma, ln_1m_exp, ln_phi, probit_of_ln].map(|f| f(f64::NAN)));
    values.extend([
        ln_noncentral_chi_square_tail(Tail::Lower, 1.0, 1.0, -1.0),
        ln_hypergeometric_total(2.0, 2.0, 5.0, 1.0, 5.0),
    ]);
    for invalid in INVALID_SHAPES {
        values.extend([
            ln_beta(1.0, invalid),
            ln_gamma_tail(Lower, invalid, 1.0),
            ln_beta_tail(Upper, 1.0, invalid, 0.5),
            ln_noncentral_chi_square_tail(Lower, 1.0, invalid, 1.0),
            ln_noncentral_t_tail(Upper, 1.0, invalid, 1.0),
            ln_hypergeometric_total(2.0, 2.0, 2.0, invalid, 2.0),
        ]);
    }
    assert!(values.iter().all(|value| value.is_nan()), "{values:?}");
}

#[test]
fn returns_limits_at_domain_boundaries() {
    assert_eq!([-INFINITY, INFINITY].map(ln_phi), [-INFINITY, 0.0]);
    assert_eq!([-INFINITY, 0.5f64.ln(), 0.0].map(probit_of_ln), [-INFINITY, 0.0, INFINITY]);
    assert_eq!([0.0, INFINITY].map(|x| ln_gamma_tail(Lower, 2.0, x)), [-INFINITY, 0.0]);
    assert_eq!([0.0, 1.0].map(|x| ln_beta_tail(Upper, 2.0, 3.0, x)), [0.0, -INFINITY]);
    assert_eq!(ln_noncentral_chi_square_tail(Upper, 3.0, 4.0, 0.0), ln_gamma_tail(Upper, 2.0, 1.5));
}

#[test]
fn keeps_tails_monotonic_and_complementary() {
    let magnitudes = [1e-300, 1e-40, 1e-5, 0.7, 12.0, 1e4, 1e11, 1e40, 1e300];
    let mut failures = Vec::new();
    let mut check_tails = |name: String, points: &[f64], ln_tail: &dyn Fn(Tail, f64) -> f64| {
        let tails: Vec<_> = points.iter().map(|&x| (ln_tail(Lower, x), ln_tail(Upper, x))).collect();
        let is_complementary =
            tails.iter().all(|&(lower, upper)| lower.max(upper) <= 0.0 && ln_add_exp(lower, upper).abs() < 1e-12);
        if !(is_complementary && tails.is_sorted_by(|earlier, later| earlier.0 * (1.0 + 1e-9) <= later.0)) {
            failures.push(format!("{name}: {tails:?}"));
        }
    };
    let signed_points: Vec<f64> = magnitudes.iter().rev().map(|magnitude| -magnitude).chain(magnitudes).collect();
    for a in magnitudes {
        check_tails(format!("gamma {a:e}"), &magnitudes, &|tail, x| ln_gamma_tail(tail, a, x));
        for b in magnitudes {
            let points = [1e-300, 1e-20, 0.3, 0.5, 1.0 - 1e-15];
            check_tails(format!("beta {a:e} {b:e}"), &points, &|tail, x| ln_beta_tail(tail, a, b, x));
        }
    }
    for k in [1e-5, 0.7, 12.0, 1e4, 1e11] {
        for delta in [1e-300, 0.7, 12.0, 1e4, 1e11] {
            let chi_square = |tail, x| ln_noncentral_chi_square_tail(tail, x, k, delta);
            check_tails(format!("chi-square {k:e} {delta:e}"), &magnitudes, &chi_square);
            check_tails(format!("t {k:e} {delta:e}"), &signed_points, &|tail, x| {
                ln_noncentral_t_tail(tail, x, k, delta)
            });
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn matches_limiting_forms_of_noncentral_t() {
    let assert_close =
        |actual: f64, expected: f64| assert!((actual / expected - 1.0).abs() < 1e-9, "{actual} {expected}");
    for k in [0.01, 1.0, 7.0, 1e6] {
        for x in [0.5, 40.0, 1e100] {
            let central = ln_beta_tail(Lower, 0.5 * k, 0.5, k / (k + x * x)) - 2f64.ln();
            assert_close(ln_noncentral_t_tail(Upper, x, k, 0.0), central);
        }
    }
    // With a very large δ the numerator is nearly constant, and the integrand is nearly discontinuous.
    for (k, ratio) in [(0.5, 0.3), (3.0, 1.0), (3.0, 2.5), (20.0, 0.6)] {
        assert_close(
            ln_noncentral_t_tail(Lower, 1e7 / ratio, k, 1e7),
            ln_gamma_tail(Upper, 0.5 * k, 0.5 * k * ratio * ratio),
        );
    }
    assert_close(ln_noncentral_t_tail(Lower, -3.0, 1e20, 2.0), ln_phi(-5.0));
}
