//! Vectorised sums. The lane count is fixed and nothing is fused, so every CPU gives the same bits.

use essaim_math::SimdLevel;
use fearless_simd::{dispatch, f64x8, prelude::*};

pub(crate) const LANES: usize = 8;

/// The sum of `term` over `values`.
#[inline(always)]
pub(crate) fn sum_terms<S: Simd>(simd: S, values: &[f64], term: impl Fn(f64) -> f64) -> f64 {
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut totals = f64x8::splat(simd, 0.0);
    for block in blocks {
        let mut terms = *block;
        for value in &mut terms {
            *value = term(*value);
        }
        totals += f64x8::from_slice(simd, &terms);
    }
    rest.iter().fold(sum_lanes(totals), |total, &value| total + term(value))
}

/// The sum of the lanes, in a fixed order.
#[inline(always)]
pub(crate) fn sum_lanes<S: Simd>(totals: f64x8<S>) -> f64 {
    let [a, b, c, d, e, f, g, h] = totals.to_array();
    ((a + e) + (c + g)) + ((b + f) + (d + h))
}

/// The mean, taken about the first value so that it is exact for a constant.
#[inline(always)]
pub(crate) fn compute_mean<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let origin = values.first().copied().filter(|first| first.is_finite()).unwrap_or(0.0);
    origin + sum_terms(simd, values, |value| value - origin) / values.len() as f64
}

/// The mean and the unbiased variance, which is NaN for fewer than two values.
pub(crate) fn compute_mean_and_variance(values: &[f64]) -> (f64, f64) {
    dispatch!(SimdLevel::selected().dispatch_token(), simd => {
        let mean = compute_mean(simd, values);
        let sum_of_squares = sum_terms(simd, values, |value| (value - mean) * (value - mean));
        (mean, sum_of_squares / values.len().saturating_sub(1) as f64)
    })
}
