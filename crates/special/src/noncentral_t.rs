//! The noncentral t distribution: the distribution of (Z + δ) / S, where kS² is chi-square with k degrees of freedom.
//!
//! Its series alternate when x and δ differ in sign, and lose every digit in that tail. Averaging over S adds only
//! positive terms.

use std::f64::consts::LN_2;

use crate::gamma::ln_gamma_kernel;
use crate::logarithms::exp_m1_minus_x;
use crate::normal::ln_phi_derivative;
use crate::quadrature::integrate_decaying;
use crate::{Tail, is_positive_and_finite, ln_phi};

fn is_valid(x: f64, k: f64, delta: f64) -> bool {
    !x.is_nan() && is_positive_and_finite(k) && delta.is_finite()
}

/// The logarithm of a tail with k degrees of freedom and noncentrality δ, at any x.
pub fn ln_noncentral_t_tail(tail: Tail, x: f64, k: f64, delta: f64) -> f64 {
    if !is_valid(x, k, delta) {
        return f64::NAN;
    }
    if x.is_infinite() {
        return tail.ln_at_boundary(if x > 0.0 { Tail::Upper } else { Tail::Lower });
    }
    tail.evaluate_from_smaller(if x < delta { Tail::Lower } else { Tail::Upper }, |evaluated_tail| {
        let (x, delta) = if evaluated_tail == Tail::Lower { (x, delta) } else { (-x, -delta) };
        let z = |ln_s: f64| x * ln_s.exp() - delta;
        let derivative = |ln_s: f64| ln_phi_derivative(z(ln_s), ln_phi(z(ln_s))) * x * ln_s.exp();
        ln_expectation(k, |ln_s| ln_phi(z(ln_s)), derivative)
    })
}

/// ln E[exp(`ln_f`(ln S))], where `derivative` is the derivative of `ln_f`. The integrand must be unimodal.
fn ln_expectation(k: f64, ln_f: impl Fn(f64) -> f64, derivative: impl Fn(f64) -> f64) -> f64 {
    /// The range of ln S in which S is a positive, finite number.
    const LN_S_RANGE: (f64, f64) = (-745.0, 709.0);
    let ln_integrand = |ln_s: f64| ln_f(ln_s.min(LN_S_RANGE.1)) - 0.5 * k * exp_m1_minus_x(2.0 * ln_s);
    let ln_integrand_derivative = |ln_s: f64| derivative(ln_s) - k * (2.0 * ln_s).exp_m1();

    // Bisect until the integrand changes little over the bracket, which is then narrower than the mode's width.
    let (mut left, mut right) = LN_S_RANGE;
    let (mut left_derivative, mut right_negated_derivative) = (f64::INFINITY, f64::INFINITY);
    let mut mode = 0.0;
    while left < mode && mode < right && (right - left) * (left_derivative + right_negated_derivative).max(1.0) > 1.0 {
        match ln_integrand_derivative(mode) {
            value if value > 0.0 => (left, left_derivative) = (mode, value),
            value => (right, right_negated_derivative) = (mode, -value),
        }
        mode = left.midpoint(right);
    }
    let ln_max = ln_integrand(mode);
    if ln_max == f64::NEG_INFINITY {
        return ln_max;
    }
    // The clamp matters only where `ln_max` is so large that its rounding error exceeds 1.
    let half_integral =
        |sign: f64| integrate_decaying(right - left, |v| (ln_integrand(mode + sign * v) - ln_max).min(1.0));
    LN_2 + ln_gamma_kernel(0.5 * k, 0.5 * k) + ln_max + (half_integral(1.0) + half_integral(-1.0)).ln()
}
