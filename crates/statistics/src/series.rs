//! Centred chains and their variances, from which R-hat and the effective sample size both start.

use essaim_math::SimdLevel;
use fearless_simd::dispatch;

use crate::lanes::{self, LANES};

/// Zeros after each chain, so that lagged products can run over its end in full vectors.
const PADDING: usize = 2 * LANES;

/// Chains of equal length, each less its own mean.
#[derive(Default)]
pub(crate) struct CenteredChains {
    centered: Vec<f64>,
    means: Vec<f64>,
    length: usize,
    sum_of_squares: f64,
}

impl CenteredChains {
    /// Replaces the contents by `transform` of each item of `chains`.
    pub fn load<'a, T: Copy + 'a>(&mut self, chains: impl Iterator<Item = &'a [T]>, transform: impl Fn(T) -> f64) {
        self.centered.clear();
        self.means.clear();
        self.length = 0;
        self.sum_of_squares = 0.0;
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            for chain in chains {
                self.length = chain.len();
                let start = self.centered.len();
                self.centered.resize(start + self.stride(), 0.0);
                let centered = &mut self.centered[start..start + chain.len()];
                for (slot, &item) in centered.iter_mut().zip(chain) {
                    *slot = transform(item);
                }
                let mean = lanes::compute_mean(simd, centered);
                for value in centered.iter_mut() {
                    *value -= mean;
                }
                self.sum_of_squares += lanes::sum_terms(simd, centered, |value| value * value);
                self.means.push(mean);
            }
        });
    }

    /// The number of draws in each chain.
    pub fn length(&self) -> usize {
        self.length
    }

    /// The number of draws in all.
    pub fn draw_count(&self) -> usize {
        self.length * self.means.len()
    }

    /// Each centred chain, followed by at least `2 * LANES` zeros.
    pub fn padded_chains(&self) -> impl Iterator<Item = &[f64]> {
        self.centered.chunks_exact(self.stride())
    }

    /// The mean of the chains' own variances: W in Vehtari et al. (2021).
    pub fn compute_within_variance(&self) -> f64 {
        self.sum_of_squares / (self.draw_count() - self.means.len().min(self.draw_count())) as f64
    }

    /// The variance estimate that includes the variance of the chain means too: var⁺ in Vehtari et al. (2021).
    pub fn compute_total_variance(&self) -> f64 {
        let between = if self.means.len() > 1 { lanes::compute_mean_and_variance(&self.means).1 } else { 0.0 };
        self.sum_of_squares / self.draw_count() as f64 + between
    }

    /// The potential scale reduction: NaN for a constant, infinite for chains stuck at different values.
    pub fn compute_rhat(&self) -> f64 {
        (self.compute_total_variance() / self.compute_within_variance()).sqrt()
    }

    fn stride(&self) -> usize {
        self.length.next_multiple_of(LANES) + PADDING
    }
}
