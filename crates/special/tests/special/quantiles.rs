//! Inversion of tails.

use essaim_special::Tail::{Lower, Upper};
use essaim_special::*;

const REALS: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);
const POSITIVE: (f64, f64) = (0.0, f64::INFINITY);

fn ln_normal_tail(tail: Tail, z: f64) -> f64 {
    ln_phi(if tail == Lower { z } else { -z })
}

fn ln_poisson_tail(tail: Tail, mean: f64, count: f64) -> f64 {
    ln_gamma_tail(tail.opposite(), count + 1.0, mean)
}

/// Asserts that inverting either tail recovers each point, and returns the number of evaluations that each search took.
fn assert_round_trip(
    points: &[f64],
    support: (f64, f64),
    is_integer: bool,
    ln_tail: impl Fn(Tail, f64) -> f64,
) -> Vec<usize> {
    let search = |x: f64, tail| {
        let (ln_p, mut evaluation_count) = (ln_tail(tail, x), 0);
        let actual = invert_tail(tail, ln_p, support, is_integer, |x| {
            assert!(support.0 <= x && x <= support.1 && (!is_integer || x.fract() == 0.0));
            evaluation_count += 1;
            ln_tail(tail, x)
        });
        let tolerance = if is_integer { 0.0 } else { 1e-11 * x.abs() };
        assert!((actual - x).abs() <= tolerance, "{tail:?}: {actual:e} for {x:e}");
        evaluation_count
    };
    let pairs = points.iter().flat_map(|&x| [(x, Lower), (x, Upper)]);
    pairs.filter(|&(x, tail)| ln_tail(tail, x) < -1e-300).map(|(x, tail)| search(x, tail)).collect()
}

#[test]
fn inverts_typical_tails_in_few_evaluations() {
    let evaluation_counts = [
        assert_round_trip(&[-30.0, -2.0, -0.1, 0.0, 0.7, 5.0], REALS, false, ln_normal_tail),
        assert_round_trip(&[1e-3, 0.5, 3.0, 9.0, 80.0], POSITIVE, false, |tail, x| ln_gamma_tail(tail, 3.0, x)),
        assert_round_trip(&[1e-6, 0.1, 0.5, 0.9, 0.999], (0.0, 1.0), false, |tail, x| ln_beta_tail(tail, 2.0, 5.0, x)),
        assert_round_trip(&[0.0, 1.0, 15.0, 20.0, 31.0, 90.0], POSITIVE, true, |tail, x| {
            ln_poisson_tail(tail, 20.0, x)
        }),
    ]
    .concat();
    assert!(evaluation_counts.iter().sum::<usize>() <= 12 * evaluation_counts.len(), "{evaluation_counts:?}");
}

#[test]
fn inverts_tails_at_extreme_scales() {
    let mut evaluation_counts = Vec::new();
    for scale in [1e-300, 1e-20, 1e9, 1e300] {
        let points = [-20.0, -1.0, 0.3, 6.0].map(|z| z * scale);
        evaluation_counts.extend(assert_round_trip(&points, REALS, false, |tail, x| ln_normal_tail(tail, x / scale)));
    }
    evaluation_counts
        .extend(assert_round_trip(&[-1e9 - 3.0, -1e9 + 0.5], REALS, false, |tail, x| ln_normal_tail(tail, x + 1e9)));
    evaluation_counts.extend(assert_round_trip(&[1e-300, 1e-30, 2.0, 1e300], POSITIVE, false, |tail, x| {
        ln_gamma_tail(tail, 0.01, x)
    }));
    evaluation_counts.extend(assert_round_trip(&[1e-200, 1.0 - 1e-13], (0.0, 1.0), false, |tail, x| {
        ln_beta_tail(tail, 0.5, 0.1, x)
    }));
    evaluation_counts.extend(assert_round_trip(&[1e12 - 4e6, 1e12, 1e12 + 17.0], POSITIVE, true, |tail, x| {
        ln_poisson_tail(tail, 1e12, x)
    }));
    assert!(evaluation_counts.iter().all(|&count| count <= 100), "{evaluation_counts:?}");
}

#[test]
fn returns_smallest_integer_that_reaches_probability() {
    for low in [-20.0, -9.0, -4.0, 0.0, 3.0] {
        let uniform = |x: f64| ((x - low + 1.0) / 10.0).ln();
        for (p, rank) in
            [(1e-9, 0.0), (0.1, 0.0), (0.11, 1.0), (0.3, 2.0), (0.5, 4.0), (0.55, 5.0), (0.9, 8.0), (0.95, 9.0)]
        {
            assert_eq!(invert_tail(Lower, f64::ln(p), (low, low + 9.0), true, uniform), low + rank);
            let upper = invert_tail(Upper, f64::ln_1p(-p), (low, low + 9.0), true, |x| ln_1m_exp(uniform(x)));
            assert_eq!(upper, low + rank);
        }
    }
}

#[test]
fn handles_endpoints_and_invalid_arguments() {
    let quantile = |tail, ln_p| invert_tail(tail, ln_p, POSITIVE, false, |x| ln_gamma_tail(tail, 0.001, x));
    assert_eq!([quantile(Lower, f64::NEG_INFINITY), quantile(Upper, 0.0), quantile(Lower, -5.0)], [0.0; 3]);
    assert_eq!([quantile(Lower, 0.0), quantile(Upper, f64::NEG_INFINITY)], [f64::INFINITY; 2]);
    let pareto = |x: f64| -0.001 * x.ln();
    assert_eq!(invert_tail(Upper, -5.0, (1.0, f64::INFINITY), false, pareto), f64::INFINITY);
    assert!(quantile(Lower, 0.1).is_nan() && quantile(Lower, f64::NAN).is_nan());
    assert!(invert_tail(Lower, -1.0, POSITIVE, false, |_| f64::NAN).is_nan());
}
