//! When annealing stops refining its schedule, and how long the next schedule is.
//!
//! The *gap* is the difference between the mean log weights of the backward and the forward runs.

/// Up to this gap, more runs reduce the error as cheaply as a longer schedule.
const MAX_TARGET_GAP: f64 = 2.0;
/// With a gap g, n runs in each direction give a variance near g / 2n. This replaces the 2, to leave a margin.
const GAP_PER_RUN_VARIANCE: f64 = 1.5;
/// A schedule is accepted within this multiple of the target gap.
const GAP_TOLERANCE: f64 = 1.5;
const MIN_GROWTH_FACTOR: f64 = 2.0;
const MAX_GROWTH_FACTOR: f64 = 8.0;
/// The minimum length of a refined schedule, if the budget allows it and if it does not.
const PREFERRED_MIN_STEP_COUNT: f64 = 6.0;
const MIN_STEP_COUNT: f64 = 2.0;

/// Returns the gap at which `max_run_count` runs in each direction reach `target_se`.
pub(super) fn select_target_gap(target_se: f64, max_run_count: usize) -> f64 {
    MAX_TARGET_GAP.min(GAP_PER_RUN_VARIANCE * target_se * target_se * max_run_count as f64)
}

/// `max_step_count` is the length of the longest schedule within the remaining budget.
pub(super) fn is_final_schedule(gap: f64, target_gap: f64, step_count: usize, max_step_count: f64) -> bool {
    gap < GAP_TOLERANCE * target_gap || max_step_count < MIN_GROWTH_FACTOR * step_count as f64
}

/// The gap is about inversely proportional to the step count.
pub(super) fn select_step_count(gap: f64, target_gap: f64, step_count: usize, max_step_count: f64) -> usize {
    let growth_factor = (gap / target_gap).clamp(MIN_GROWTH_FACTOR, MAX_GROWTH_FACTOR);
    let requested_count = (step_count as f64 * growth_factor).max(PREFERRED_MIN_STEP_COUNT);
    requested_count.min(max_step_count).max(MIN_STEP_COUNT) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lowers_target_gap_for_small_standard_error() {
        assert_eq!([0.5, 0.125].map(|se| select_target_gap(se, 64)), [2.0, 1.5]);
    }

    #[test]
    fn accepts_schedule_near_target_gap_or_budget() {
        assert!(is_final_schedule(2.9, 2.0, 10, 100.0));
        assert!(is_final_schedule(3.1, 2.0, 10, 19.0));
        assert!(!is_final_schedule(3.1, 2.0, 10, 21.0));
    }

    #[test]
    fn grows_schedule_in_proportion_to_gap_within_limits() {
        assert_eq!([1.0, 3.0, 50.0].map(|gap| select_step_count(gap, 1.0, 10, 1e3)), [20, 30, 80]);
        assert_eq!([0.0, 4.0, 1e3].map(|limit| select_step_count(2.0, 1.0, 1, limit)), [2, 4, 6]);
    }
}
