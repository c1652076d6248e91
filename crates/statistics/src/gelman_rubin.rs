//! The classic Gelman-Rubin factor, with neither splitting nor ranking.

use essaim_math::SimdLevel;
use fearless_simd::dispatch;

use crate::chains::Chains;
use crate::lanes::{self, compute_mean_and_variance};

/// The factor √(((T − 1)/T · W + B/T) / W) of the first T draws of each chain, for each T in `lengths`.
///
/// Increasing lengths take one pass in all. It is NaN for one chain, a constant, or a length that is below 2 or beyond
/// the chains, and infinite for chains stuck at different values.
pub fn compute_gelman_rubin(chains: Chains, lengths: &[usize]) -> Vec<f64> {
    // For each chain, the sums of its draws and of their squares, taken about its first draw to avoid cancellation.
    let mut sums = vec![(0.0, 0.0); chains.iter().count()];
    let mut means = vec![0.0; sums.len()];
    let mut summed_length = 0;
    let compute_factor = |&length: &usize| {
        if length < 2 || length > chains.length() {
            return f64::NAN;
        }
        if length < summed_length {
            sums.fill((0.0, 0.0));
            summed_length = 0;
        }
        let (draw_count, mut squares) = (length as f64, 0.0);
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            for ((chain, (sum, square)), mean) in chains.iter().zip(&mut sums).zip(&mut means) {
                let (origin, new_draws) = (chain[0], &chain[summed_length..length]);
                *sum += lanes::sum_terms(simd, new_draws, |value| value - origin);
                *square += lanes::sum_terms(simd, new_draws, |value| (value - origin) * (value - origin));
                *mean = origin + *sum / draw_count;
                squares += *square - *sum * *sum / draw_count;
            }
        });
        summed_length = length;
        let within = squares / (means.len() as f64 * (draw_count - 1.0));
        ((draw_count - 1.0) / draw_count + compute_mean_and_variance(&means).1 / within).sqrt()
    };
    lengths.iter().map(compute_factor).collect()
}

/// At most `count` different lengths from `min_length` to `max_length`, evenly spaced on a logarithmic scale.
pub fn choose_geometric_lengths(min_length: usize, max_length: usize, count: usize) -> Vec<usize> {
    let ratio =
        (min_length.max(1).min(max_length) as f64 / max_length as f64).powf((count.max(2) as f64 - 1.0).recip());
    let descending = std::iter::successors(Some(max_length as f64), |length| Some(length * ratio));
    let mut lengths: Vec<usize> = descending.take(count).map(|length| length.round() as usize).collect();
    lengths.dedup();
    lengths.reverse();
    lengths
}
