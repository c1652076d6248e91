//! Selection of the values that a plot shows.

use essaim_statistics::{Chains, Draws, Weights};

/// Returns at most `max_count` evenly spaced indices in `0..length`, including the first and the last.
pub(super) fn subsample_indices(length: usize, max_count: usize) -> impl Iterator<Item = usize> + Clone {
    let index_count = length.min(max_count) as u64;
    (0..index_count).map(move |position| (position * (length as u64 - 1) / (index_count - 1).max(1)) as usize)
}

/// Returns the indices of `sample_size` draws, by systematic resampling.
pub(super) fn resample_indices(weights: &Weights, sample_size: usize) -> Vec<usize> {
    let mut indices = Vec::with_capacity(sample_size);
    let mut cumulative_weight = 0.0;
    for (index, weight) in weights.normalised().iter().enumerate() {
        cumulative_weight += weight;
        while (indices.len() as f64 + 0.5) < cumulative_weight * sample_size as f64 {
            indices.push(index);
        }
    }
    indices
}

/// Returns the values at `indices`, with NaN for an index that is out of bounds.
pub(super) fn gather_values(values: &[f64], indices: &[usize]) -> Vec<f64> {
    indices.iter().map(|&index| values.get(index).copied().unwrap_or(f64::NAN)).collect()
}

/// Views `values` as equally weighted draws.
pub(super) fn as_unweighted_draws(values: &[f64]) -> Draws<'_> {
    Chains { values, count: 1 }.into()
}

/// Returns the equal-tailed interval that holds the fraction `coverage` of `values`, or NaN if `values` is empty.
/// Reorders `values`.
pub(super) fn find_central_interval(values: &mut [f64], coverage: f64) -> [f64; 2] {
    let Some(last_rank) = values.len().checked_sub(1) else { return [f64::NAN; 2] };
    let tail_count = (last_rank as f64 * (1.0 - coverage) / 2.0).round() as usize;
    [tail_count, last_rank - tail_count].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
