//! Autocovariances on demand: a few lags at a time while that is cheap, then all at once by FFT.

use essaim_math::SimdLevel;
use fearless_simd::{dispatch, f64x8, prelude::*};
use realfft::{RealFftPlanner, num_complex::Complex};

use crate::lanes::{self, LANES};
use crate::series::CenteredChains;

const LAGS_PER_PASS: usize = 4;

/// The FFT costs about as much as this many lags, so it is used for a series that needs more.
const MAX_DIRECT_LAGS: usize = 96;

/// Up to this chain length, direct summation of every lag is cheaper than the FFT.
const MAX_DIRECT_LENGTH: usize = 384;

/// A series still correlated by more than `PROBE_CORRELATION_THRESHOLD` at this lag will exceed `MAX_DIRECT_LAGS`.
const PROBE_LAG: usize = 16;
const PROBE_CORRELATION_THRESHOLD: f64 = 0.55;

/// Buffers that are reused for the autocovariances of successive series.
#[derive(Default)]
pub(crate) struct Autocovariance {
    /// For each lag so far, the sum over all chains of the lagged products.
    sums: Vec<f64>,
    planner: Option<RealFftPlanner<f64>>,
}

impl Autocovariance {
    /// A function from a lag, below `lag_count` and the length, to the chains' mean autocovariance (divisor: the
    /// length).
    pub fn prepare_evaluator<'a>(
        &'a mut self,
        series: &'a CenteredChains,
        lag_count: usize,
    ) -> impl FnMut(usize) -> f64 + 'a {
        self.sums.clear();
        let allows_fft = lag_count > MAX_DIRECT_LAGS && series.length() > MAX_DIRECT_LENGTH;
        move |lag| {
            while self.sums.len() <= lag {
                let computed_count = self.sums.len();
                let is_slowly_decaying = computed_count == PROBE_LAG
                    && self.sums[computed_count - 1] > PROBE_CORRELATION_THRESHOLD * self.sums[0];
                if allows_fft && (is_slowly_decaying || computed_count == MAX_DIRECT_LAGS) {
                    self.compute_by_fft(series);
                } else {
                    self.sums.extend(
                        dispatch!(SimdLevel::selected().dispatch_token(), simd => sum_lagged_products(simd, series, computed_count)),
                    );
                }
            }
            self.sums[lag] / series.draw_count() as f64
        }
    }

    /// Computes every lag. The chains' power spectra are added first, so that one inverse transform serves them all.
    fn compute_by_fft(&mut self, series: &CenteredChains) {
        const FFT_INVARIANT: &str = "the buffers come from the plan, and a power spectrum is real";
        let length = series.length();
        let fft_size = (2 * length).next_power_of_two();
        let fft_size = if fft_size / 4 * 3 >= 2 * length { fft_size / 4 * 3 } else { fft_size };
        let planner = self.planner.get_or_insert_with(RealFftPlanner::new);
        let (forward, inverse) = (planner.plan_fft_forward(fft_size), planner.plan_fft_inverse(fft_size));
        let mut signal = forward.make_input_vec();
        let mut spectrum = forward.make_output_vec();
        let mut scratch = forward.make_scratch_vec();
        let mut power: Vec<Complex<f64>> = forward.make_output_vec();
        for chain in series.padded_chains() {
            signal[..length].copy_from_slice(&chain[..length]);
            signal[length..].fill(0.0);
            forward.process_with_scratch(&mut signal, &mut spectrum, &mut scratch).expect(FFT_INVARIANT);
            for (total, term) in power.iter_mut().zip(&spectrum) {
                total.re += term.norm_sqr();
            }
        }
        inverse.process(&mut power, &mut signal).expect(FFT_INVARIANT);
        self.sums.clear();
        self.sums.extend(signal[..length].iter().map(|sum| sum / fft_size as f64));
    }
}

#[inline(always)]
fn sum_lagged_products<S: Simd>(simd: S, series: &CenteredChains, first_lag: usize) -> [f64; LAGS_PER_PASS] {
    let padded_length = (series.length() - first_lag).next_multiple_of(LANES);
    let mut totals = [f64x8::splat(simd, 0.0); LAGS_PER_PASS];
    for chain in series.padded_chains() {
        let blocks_from = |lag: usize| &chain[lag..lag + padded_length].as_chunks::<LANES>().0[..padded_length / LANES];
        let lagged: [_; LAGS_PER_PASS] = std::array::from_fn(|offset| blocks_from(first_lag + offset));
        for (block, leading) in blocks_from(0).iter().enumerate() {
            let leading = f64x8::from_slice(simd, leading);
            for offset in 0..LAGS_PER_PASS {
                totals[offset] += leading * f64x8::from_slice(simd, &lagged[offset][block]);
            }
        }
    }
    totals.map(lanes::sum_lanes)
}
