//! The tails of the gamma distribution.

use crate::continued_fraction::{MAX_TERMS, evaluate_lentz};
use crate::gamma::ln_gamma_kernel;
use crate::logarithms::exp_m1_minus_x;
use crate::quadrature::integrate_decaying;
use crate::{Tail, is_positive_and_finite};

/// The logarithm of a tail of the gamma distribution with rate 1, at any x.
pub fn ln_gamma_tail(tail: Tail, shape: f64, x: f64) -> f64 {
    if !is_positive_and_finite(shape) || x.is_nan() {
        return f64::NAN;
    }
    if !is_positive_and_finite(x) {
        return tail.ln_at_boundary(if x > 0.0 { Tail::Upper } else { Tail::Lower });
    }
    let convergent_tail = if x - shape < 1.0 { Tail::Lower } else { Tail::Upper };
    // Each method returns ln(tail / kernel).
    tail.evaluate_from_smaller(convergent_tail, |evaluated_tail| {
        let fast_result = match evaluated_tail {
            _ if evaluated_tail != convergent_tail => None,
            Tail::Lower => sum_lower_series(shape, x),
            Tail::Upper => evaluate_upper_fraction(shape, x),
        };
        ln_gamma_kernel(shape, x) + fast_result.unwrap_or_else(|| integrate_numerically(evaluated_tail, shape, x))
    })
}

/// DLMF 8.7.1
fn sum_lower_series(shape: f64, x: f64) -> Option<f64> {
    let (mut term, mut sum) = (1.0, 1.0);
    for n in 1..=MAX_TERMS {
        term *= x / (shape + f64::from(n));
        sum += term;
        if term < 0.25 * f64::EPSILON * sum {
            return Some(sum.ln() - shape.ln());
        }
    }
    None
}

/// Legendre's fraction, the even part of DLMF 8.9.2.
fn evaluate_upper_fraction(shape: f64, x: f64) -> Option<f64> {
    let first = x - shape + 1.0;
    evaluate_lentz(first, |n| (n * (shape - n), first + 2.0 * n)).map(|fraction| -fraction.ln())
}

/// Integrates over the logarithm of the variable, outwards from x. It handles the centre of very large shapes, where
/// the other methods need √shape terms, and the upper tail of very small ones.
fn integrate_numerically(evaluated_tail: Tail, shape: f64, x: f64) -> f64 {
    let sign = if evaluated_tail == Tail::Upper { 1.0 } else { -1.0 };
    let width = (1.0 + (shape - x).abs() + x.sqrt()).recip();
    integrate_decaying(width, |v| (shape - x) * sign * v - x * exp_m1_minus_x(sign * v)).ln()
}
