//! The lengths of windows and the criteria for ending warm-up, as pure functions.

use essaim_mcmc::EfficiencyModel;

use super::window::WindowStats;
use crate::thresholds::schedule;

pub(super) fn grow_window_length(length: usize) -> usize {
    (schedule::WINDOW_GROWTH * length as f64) as usize + 1
}

/// Returns the iterations of a fixed warm-up that remain before its terminal window, and at least 1.
pub(super) fn count_remaining_iterations(warmup_length: usize, iteration_count: usize) -> usize {
    (warmup_length - warmup_length / schedule::TERMINAL_DIVISOR).saturating_sub(iteration_count).max(1)
}

/// Returns `nominal_length`, or all the remaining iterations if the window after this one would not fit.
pub(super) fn select_window_length(nominal_length: usize, remaining_count: Option<usize>) -> usize {
    let two_window_length = ((1.0 + schedule::WINDOW_GROWTH) * nominal_length as f64) as usize;
    remaining_count.filter(|&remaining| remaining < two_window_length).unwrap_or(nominal_length)
}

/// Returns true if the lanes are far apart although each mixes within its own region.
pub(super) fn are_lanes_in_separate_modes(window: &WindowStats, nominal_length: usize) -> bool {
    window.mixing.are_lanes_separated
        && nominal_length >= schedule::MIN_MULTIMODAL_LENGTH
        && schedule::MIN_MIXING_TIMES * window.mixing.within_lane_time <= nominal_length as f64
}

/// Returns true if the chains have mixed, and another window would bring the cost of warm-up above a fraction of what
/// adaptation could still save. At best, an effective draw costs its storage and about one evaluation.
pub(super) fn is_adaptation_complete(
    window: &WindowStats,
    window_count: usize,
    warmup_cost: f64,
    evaluation_cost: f64,
    model: EfficiencyModel,
) -> bool {
    let cost_after_next_window = warmup_cost + schedule::WINDOW_GROWTH * window.length as f64 * window.iteration_cost;
    let ideal_cost = model.storage_cost + schedule::IDEAL_EVALUATION_COUNT * evaluation_cost;
    let current = model.optimize_thinning(window.mixing.conservative_autocorrelations, window.iteration_cost);
    let max_saving = model.project_run_cost(current.cost - ideal_cost);
    window_count >= schedule::MIN_WINDOW_COUNT
        && window.has_mixed()
        && cost_after_next_window > schedule::ADAPTATION_COST_FRACTION * max_saving
}

/// Returns the cost of warm-up over its limit.
pub(super) fn compute_budget_fraction(cost: f64, evaluation_count: f64) -> f64 {
    f64::max(cost / schedule::MAX_COST, evaluation_count / schedule::MAX_EVALUATION_COUNT)
}

pub(super) fn is_budget_exceeded(
    iteration_count: usize,
    window_count: usize,
    budget_fraction: f64,
    is_unbounded: bool,
) -> bool {
    iteration_count > schedule::MAX_ITERATIONS
        || (budget_fraction > 1.0 || is_unbounded) && window_count >= schedule::MIN_WINDOWS_BEFORE_ABORT
}

pub(super) fn select_terminal_length(previous: &WindowStats) -> usize {
    let mixing_length = (schedule::MIN_MIXING_TIMES * previous.mixing.autocorrelation_time) as usize;
    mixing_length.min(previous.length / schedule::TERMINAL_LENGTH_DIVISOR).max(schedule::MIN_TERMINAL_LENGTH)
}

/// Combines the terminal window's cost with the mixing of the longer window before it. If the chains mix fast and the
/// terminal window is clearly faster still, it replaces that window.
pub(super) fn merge_terminal_stats(
    previous: WindowStats,
    terminal: WindowStats,
    model: EfficiencyModel,
) -> WindowStats {
    let previous_time = previous.mixing.autocorrelation_time;
    let is_improved = terminal.has_mixed()
        && previous_time < schedule::MAX_REPLACEABLE_TIME
        && terminal.mixing.autocorrelation_time < schedule::MAX_TERMINAL_TIME_RATIO * previous_time;
    if is_improved {
        terminal
    } else {
        WindowStats::new(previous.length, previous.mixing, terminal.iteration_cost, model)
    }
}

pub(super) fn select_thin(window: &WindowStats) -> usize {
    if window.has_mixed() { window.thinning.thin } else { window.thinning.thin.min(schedule::MAX_UNMIXED_THIN) }
}

/// Returns the number of iterations after which a copied batch is independent of its source.
pub(super) fn count_decorrelation_iterations(autocorrelation_time: f64, warmup_length: usize) -> usize {
    let length = (schedule::DECORRELATION_TIMES * autocorrelation_time) as usize;
    length.min(warmup_length).max(schedule::MIN_DECORRELATION_ITERATIONS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grows_windows_and_fits_them_to_fixed_warmup() {
        assert_eq!([6, 25].map(grow_window_length), [10, 38]);
        assert_eq!([30, 95].map(|iteration_count| count_remaining_iterations(100, iteration_count)), [60, 1]);
        assert_eq!([None, Some(25), Some(24)].map(|remaining| select_window_length(10, remaining)), [10, 10, 24]);
    }

    #[test]
    fn detects_separate_modes_only_after_local_mixing() {
        let mut window = WindowStats::from_time(40, 6.0, 1.0);
        assert!(!are_lanes_in_separate_modes(&window, 40));
        window.mixing.are_lanes_separated = true;
        assert_eq!([23, 24].map(|length| are_lanes_in_separate_modes(&window, length)), [false, true]);
    }

    #[test]
    fn completes_adaptation_after_mixing_once_cost_exceeds_saving() {
        let is_complete = |length, window_count, warmup_cost| {
            let window = WindowStats::from_time(length, 5.0, 1e4);
            is_adaptation_complete(&window, window_count, warmup_cost, 100.0, WindowStats::TEST_MODEL)
        };
        assert!(is_complete(20, 3, 1e7));
        assert!(!is_complete(19, 3, 1e7) && !is_complete(20, 2, 1e7) && !is_complete(20, 3, 1e5));
    }

    #[test]
    fn enforces_cost_limit_only_after_enough_windows() {
        assert!(is_budget_exceeded(5001, 1, 0.0, false) && !is_budget_exceeded(100, 7, 1e12, true));
        assert!(is_budget_exceeded(100, 8, 1e12, false) && is_budget_exceeded(100, 8, 0.0, true));
        assert_eq!([compute_budget_fraction(40e9, 1e3), compute_budget_fraction(1e9, 3e6)], [2.0, 3.0]);
    }

    #[test]
    fn uses_terminal_mixing_only_if_clearly_faster() {
        let merge = |previous_time| {
            let (previous, terminal) =
                (WindowStats::from_time(60, previous_time, 1.0), WindowStats::from_time(8, 1.0, 2.0));
            let merged = merge_terminal_stats(previous, terminal, WindowStats::TEST_MODEL);
            (merged.mixing.autocorrelation_time, merged.iteration_cost)
        };
        assert_eq!([1.2, 3.0, 5.0].map(merge), [(1.2, 2.0), (1.0, 2.0), (5.0, 2.0)]);
    }

    #[test]
    fn bounds_lengths_derived_from_autocorrelation_time() {
        assert_eq!(
            [1.0, 3.0, 50.0].map(|time| select_terminal_length(&WindowStats::from_time(60, time, 1.0))),
            [8, 12, 20]
        );
        assert_eq!([0.5, 3.0, 50.0].map(|time| count_decorrelation_iterations(time, 100)), [10, 30, 100]);
        assert_eq!(select_thin(&WindowStats::from_time(60, 200.0, 1.0)), schedule::MAX_UNMIXED_THIN);
        assert!(select_thin(&WindowStats::from_time(800, 200.0, 1.0)) > schedule::MAX_UNMIXED_THIN);
    }
}
