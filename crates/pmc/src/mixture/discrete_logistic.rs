//! A distribution on integers: a logistic variate, stochastically rounded so that its mean is preserved, then clamped.
//!
//! Its mass function has a closed form, so weights have no dequantization noise. On {0, 1} it is a Bernoulli
//! distribution.

use std::f64::consts::PI;

use essaim_math::fearless_simd::f64x8;
use essaim_math::fearless_simd::prelude::*;
use essaim_math::vector::{ln, softplus, splat};
use essaim_math::{Lanes, Stream};

use super::layout::Bounds;

/// The minimum standard deviation that a component stores for a discrete coordinate.
pub(super) const MIN_STD_DEV: f64 = 0.3;
/// The variance that stochastic rounding adds.
const ROUNDING_VARIANCE: f64 = 1.0 / 6.0;
/// With an integer mean, this scale gives each neighbor a probability of 3%.
const MIN_SCALE: f64 = 0.04;
/// A finer second difference would be lost to rounding error, and this one agrees with it to eight digits.
const MIN_DIFFERENCE_STEP: f64 = 1e-4;
/// Keeps the log mass finite.
const MIN_PROBABILITY: f64 = 1e-300;

/// Returns the logistic scale that gives `std_dev` after rounding.
fn compute_scale(std_dev: f64) -> f64 {
    let logistic_variance = (std_dev * std_dev - ROUNDING_VARIANCE).max(0.0);
    (logistic_variance * 3.0 / (PI * PI)).sqrt().max(MIN_SCALE)
}

pub(super) fn draw_variate(mean: f64, std_dev: f64, (lower_bound, upper_bound): Bounds, stream: &mut Stream) -> f64 {
    let noise = (stream.uniform().recip() - 1.0).ln();
    (mean + compute_scale(std_dev) * noise + stream.uniform()).floor().clamp(lower_bound, upper_bound)
}

/// `offset` is `value` minus the mean.
#[inline(always)]
pub(super) fn log_pmf<S: Simd>(simd: S, value: &Lanes, offset: f64x8<S>, std_dev: f64, bounds: Bounds) -> f64x8<S> {
    if bounds.0 == bounds.1 {
        return splat(offset, 0.0);
    }
    let inverse_scale = compute_scale(std_dev).recip();
    let step = inverse_scale.max(MIN_DIFFERENCE_STEP);
    let (is_lower_bound, is_upper_bound) = (value.load(simd).simd_le(bounds.0), value.load(simd).simd_ge(bounds.1));
    // The distribution is symmetric, and its lower tail has no cancellation.
    let x = is_lower_bound.select(offset, is_upper_bound.select(-offset, -offset.abs())) * inverse_scale;
    let (previous, current, next) = (softplus(x - step), softplus(x), softplus(x + step));
    let interior_mass = (next - current * 2.0 + previous) * (inverse_scale / (step * step));
    let mass = (is_lower_bound | is_upper_bound).select((next - current) / step, interior_mass);
    ln(mass.max(splat(offset, MIN_PROBABILITY)))
}
