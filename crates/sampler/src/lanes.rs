//! Reductions over the eight lanes.

use essaim_math::{LANES, Lanes, Mask};

/// Returns the largest value that is not NaN, or −∞.
pub(crate) fn find_max(values: Lanes) -> f64 {
    values.0.into_iter().fold(f64::NEG_INFINITY, f64::max)
}

/// Returns the first lane with the largest value that is not NaN, or 0.
pub(crate) fn find_max_lane(values: Lanes) -> usize {
    let max_value = find_max(values);
    values.0.iter().position(|&value| value == max_value).unwrap_or(0)
}

/// Returns the largest value minus the smallest.
pub(crate) fn compute_range(values: Lanes) -> f64 {
    find_max(values) + find_max(-values)
}

pub(crate) fn compute_lane_mean(values: Lanes) -> f64 {
    values.sum() / LANES as f64
}

/// Pairs each lane outside `sources` with one inside, round-robin, as (source, destination).
pub(crate) fn assign_round_robin(sources: Mask) -> impl Iterator<Item = (usize, usize)> {
    let source_lanes: Vec<usize> = sources.lanes().collect();
    source_lanes.into_iter().cycle().zip((!sources).lanes())
}
