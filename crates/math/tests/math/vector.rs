//! The vector functions against scalar ones, with every instruction set that this processor has.

use std::f64::consts::FRAC_1_SQRT_2;

use essaim_math::fearless_simd::dispatch;
use essaim_math::{Lanes, SimdLevel, Stream, vector};

const ULP: f64 = f64::EPSILON;
/// The vector functions flush results to zero below this.
const FLUSH_THRESHOLD: f64 = 1e-307;

/// Magnitudes from the full range, the typical range and the neighbourhood of 1, with both signs, and the special
/// values. They are shuffled, so that special and normal values occur in one vector.
fn generate_arguments() -> Vec<f64> {
    let mut stream = Stream::new(1);
    let mut values = vec![
        0.0,
        5e-324,
        f64::MIN_POSITIVE,
        0.5,
        1.0,
        2.0,
        10.0,
        708.0,
        709.7,
        710.0,
        f64::MAX,
        f64::INFINITY,
        f64::NAN,
    ];
    for _ in 0..4000 {
        let [a, b, c, d, e] = std::array::from_fn(|_| stream.uniform());
        values.extend([(1450.0 * a - 742.0).exp(), 750.0 * b, 40.0 * c, 3.0 * d, 1.0 + (e - 0.5).powi(9)]);
    }
    values.extend(values.clone().iter().map(|value| -value));
    (1..values.len()).for_each(|last| values.swap(last, stream.below(last + 1)));
    values
}

/// A test that a vector function is within `tolerance(x, exact)` of `exact(x)` wherever `domain` holds.
macro_rules! test_accuracy {
    ($name:ident, $exact:expr, $tolerance:expr) => {
        test_accuracy!($name, $exact, $tolerance, |_| true);
    };
    ($name:ident, $exact:expr, $tolerance:expr, $domain:expr) => {
        #[test]
        fn $name() {
            let function = |level: SimdLevel, x: Lanes| dispatch!(level.dispatch_token(), simd => Lanes::from(vector::$name(x.load(simd))));
            assert_matches_scalar(function, $exact, $tolerance, $domain);
        }
    };
}

fn assert_matches_scalar(
    function: impl Fn(SimdLevel, Lanes) -> Lanes,
    exact: fn(f64) -> f64,
    tolerance: fn(f64, f64) -> f64,
    domain: fn(f64) -> bool,
) {
    let arguments: Vec<f64> = generate_arguments().into_iter().filter(|&x| domain(x)).collect();
    let mut failures = Vec::new();
    for level in SimdLevel::detect_available() {
        for chunk in arguments.chunks(8) {
            let actual = function(level, Lanes::from_fn(|lane| chunk[lane % chunk.len()]));
            for (&x, actual) in chunk.iter().zip(actual.0) {
                let exact = exact(x);
                let is_close =
                    exact.is_finite() && (actual - exact).abs() <= tolerance(x, exact.abs()) + FLUSH_THRESHOLD;
                if !(is_close || actual == exact || (actual.is_nan() && exact.is_nan())) {
                    failures.push(format!("{} at {x:e}: {actual:e}, not {exact:e}", level.name()));
                }
            }
        }
    }
    assert!(failures.is_empty(), "{} failures: {:#?}", failures.len(), &failures[..failures.len().min(8)]);
}

/// Rounding z² perturbs the normal density by z² / 2 ulp.
fn compute_normal_tolerance(z: f64, exact: f64) -> f64 {
    (16.0 + 2.0 * (z * z).min(1500.0)) * ULP * exact
}

fn exact_inverse_mills(z: f64) -> f64 {
    match z {
        // Laplace's continued fraction.
        ..-5.0 => (1..200).rev().fold(-z, |rest, n| f64::from(n) / rest - z),
        _ => (-0.5 * z * z - vector::LN_SQRT_2PI - essaim_special::ln_phi(z)).exp(),
    }
}

test_accuracy!(exp, libm::exp, |_, exact| 2.0 * ULP * exact);
test_accuracy!(exp_m1, libm::expm1, |_, exact| 6.0 * ULP * exact);
test_accuracy!(ln, libm::log, |_, exact| 2.0 * ULP * exact);
test_accuracy!(ln_unchecked, libm::log, |_, exact| 2.0 * ULP * exact, |x| x.is_normal() && x > 0.0);
test_accuracy!(ln_1m_exp, essaim_special::ln_1m_exp, |_, exact| 4.0 * ULP * exact);
test_accuracy!(positive_part, |x| x.clamp(0.0, f64::INFINITY), |_, _| 0.0);
test_accuracy!(softplus, |x| essaim_special::ln_add_exp(0.0, x), |_, exact| 4.0 * ULP * exact);
test_accuracy!(logistic, |x| 1.0 / (1.0 + libm::exp(-x)), |_, exact| 4.0 * ULP * exact);
test_accuracy!(ln_gamma, essaim_special::ln_gamma, |_, exact| 1e-14 * exact.max(1.0));
test_accuracy!(digamma, essaim_special::digamma, |_, exact| 1e-14 * exact.max(1.0), |x| x != f64::INFINITY);
test_accuracy!(phi, |z| 0.5 * libm::erfc(-z * FRAC_1_SQRT_2), compute_normal_tolerance);
test_accuracy!(ln_phi, essaim_special::ln_phi, |z, exact| compute_normal_tolerance(z.clamp(0.0, 40.0), exact));
test_accuracy!(inverse_mills, exact_inverse_mills, |z, exact| compute_normal_tolerance(z.max(-5.0), exact), |z| z
    != f64::MIN);
