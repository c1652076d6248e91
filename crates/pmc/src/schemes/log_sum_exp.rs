//! A streaming log-sum-exp, which is the inner loop of Rao-Blackwellization.

use std::f64::consts::{LN_2, LOG2_E};
use std::iter::zip;

use essaim_math::fearless_simd::f64x8;
use essaim_math::fearless_simd::prelude::*;
use essaim_math::{Lanes, vector};

/// A running sum of exponentials in each lane.
#[derive(Clone, Copy)]
pub(super) struct LogSumExp {
    max: Lanes,
    sum: Lanes,
}

impl LogSumExp {
    pub const EMPTY: Self = Self { max: Lanes::splat(f64::MIN), sum: Lanes::ZERO };

    #[inline(always)]
    pub fn add_terms<S: Simd>(&mut self, simd: S, terms: &[Lanes]) {
        // Four running maxima, to shorten the dependency chain.
        let mut maxima = [self.max.load(simd); 4];
        let (chunks, remainder) = terms.as_chunks::<4>();
        for chunk in chunks {
            for (max, term) in zip(&mut maxima, chunk) {
                *max = max.max(term.load(simd));
            }
        }
        let mut max = maxima[0].max(maxima[1]).max(maxima[2].max(maxima[3]));
        for term in remainder {
            max = max.max(term.load(simd));
        }
        let mut sum = self.sum.load(simd) * vector::exp(self.max.load(simd) - max);
        for term in terms {
            sum += approximate_exp(term.load(simd) - max);
        }
        (self.max, self.sum) = (max.into(), sum.into());
    }

    pub fn ln(self) -> Lanes {
        self.max + self.sum.map(f64::ln)
    }
}

/// eˣ for x ≤ 0, to seven digits and always positive. It takes half the time of the exact one, which dominates a round.
#[inline(always)]
fn approximate_exp<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    // Adding this leaves the biased exponent of the nearest power of 2 in the low bits.
    const ROUNDING_BIAS: f64 = (3u64 << 51) as f64 + 1023.0;
    // Keeps the result a normal float.
    const MIN_ARGUMENT: f64 = -700.0;
    let x = x.max(vector::splat(x, MIN_ARGUMENT));
    let shifted = x.mul_add(LOG2_E, ROUNDING_BIAS);
    let remainder = (shifted - ROUNDING_BIAS).mul_add(-LN_2, x);
    let mut series = vector::splat(x, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(remainder, coefficient);
    }
    series * f64x8::from_bits(shifted.to_bits() << 52)
}
