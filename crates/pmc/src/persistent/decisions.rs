//! The sizes and limits of persistent sampling.

use essaim_math::LANES;

/// The ESS at which each temperature is reached. A flow needs more in more dimensions.
pub(super) fn select_target_ess(dimension: usize, min_ess: f64) -> f64 {
    const ESS_PER_COORDINATE: f64 = 32.0;

    (ESS_PER_COORDINATE * dimension as f64).max(min_ess)
}

/// The groups of a generation. Earlier generations supply the rest of the ESS.
pub(super) fn select_group_count(target_ess: f64) -> usize {
    const PARTICLES_PER_ESS: f64 = 0.5;

    (PARTICLES_PER_ESS * target_ess) as usize / LANES
}

/// Whether a generation whose particles have `mean_correlation` with their ancestors needs another sweep.
pub(super) fn should_move_again(sweep_count: usize, mean_correlation: f64) -> bool {
    const MAX_CORRELATION: f64 = 0.35;
    const MAX_SWEEP_COUNT: usize = 24;

    mean_correlation > MAX_CORRELATION && sweep_count < MAX_SWEEP_COUNT
}

/// Whether annealing must be aborted. A generation is *stuck* if its moves left it close to its ancestors.
pub(super) fn should_abort(generation_count: usize, stuck_count: usize, cost: f64, cost_budget: f64) -> bool {
    const MAX_GENERATION_COUNT: usize = 400;
    const MAX_STUCK_COUNT: usize = 8;

    generation_count > MAX_GENERATION_COUNT || stuck_count > MAX_STUCK_COUNT || cost > cost_budget
}

pub(super) fn is_stuck(mean_correlation: f64) -> bool {
    const MIN_CORRELATION: f64 = 0.85;

    mean_correlation > MIN_CORRELATION
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scales_generation_with_dimension() {
        assert_eq!([3, 16, 32].map(|dimension| select_group_count(select_target_ess(dimension, 512.0))), [32, 32, 64]);
    }

    #[test]
    fn moves_until_decorrelated_or_at_limit() {
        assert!(should_move_again(23, 0.36));
        assert!(!should_move_again(1, 0.34));
        assert!(!should_move_again(24, 0.9));
    }

    #[test]
    fn aborts_at_any_limit() {
        assert!(!should_abort(400, 8, 1.0, 1.0));
        assert!(should_abort(401, 0, 0.0, 1.0) && should_abort(0, 9, 0.0, 1.0) && should_abort(0, 0, 1.1, 1.0));
        assert_eq!([0.84, 0.86].map(is_stuck), [false, true]);
    }
}
