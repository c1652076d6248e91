//! The step size of Hamiltonian kernels.

use essaim_math::{Lanes, Mask};
use serde::{Deserialize, Serialize};

use super::robbins_monro::RobbinsMonro;
use crate::dynamics::integrator::{TransitionInfo, estimate_rejection_ratio};

const TARGET_ACCEPTANCE: f64 = 0.8;
const TARGET_REJECTION: f64 = 1.0 - TARGET_ACCEPTANCE;
/// A step of more than about a third of a normal's period gains nothing.
pub const MAX_STEP_SIZE: f64 = 2.0;
/// The first window uses the standard leapfrog scheme, which is stable over a smaller range.
const MAX_FIRST_WINDOW_STEP_SIZE: f64 = 1.0;
/// The loss of a short trajectory that left the support. A certain rejection has a loss of 1.
const OUT_OF_SUPPORT_LOSS: f64 = 0.5;
/// A longer trajectory crosses support boundaries at any step size, so a crossing says nothing about the step size.
const MAX_SHORT_STEP_COUNT: usize = 2;
/// A divergence is worse than a rejection, because sampling retries it at several times the cost.
const DIVERGENCE_LOSS: f64 = 3.0;
/// Before this window, a divergence has the loss of a rejection.
const FIRST_PENALIZED_WINDOW: usize = 2;
/// The weight of each trajectory in the moving average of the rejection rate.
const REJECTION_SMOOTHING: f64 = 0.2;
/// A trajectory with a lower acceptance probability is a failure of its lane.
const FAILURE_ACCEPTANCE: f64 = 0.02;
const MAX_FAILURE_COUNT: f64 = 40.0;
/// Each failure after the first multiplies the lane's step size by this.
const LANE_BACKOFF: f64 = 0.3;
/// After warm-up, a higher rate of divergences multiplies the step size by [`DIVERGENCE_BACKOFF`].
const MAX_DIVERGENCE_RATE: f64 = 0.0005;
const DIVERGENCE_BACKOFF: f64 = 0.75;
const MIN_STEP_SIZE_FACTOR: f64 = 0.1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepSizeAdapter {
    pub step_size: RobbinsMonro,
    /// For each lane, recent failures minus successes.
    failure_counts: Lanes,
    /// The moving average of the rejection rate, rescaled to the adapted step size.
    rejection_rate: f64,
}

impl StepSizeAdapter {
    pub fn new(step_size: f64) -> Self {
        Self { step_size: RobbinsMonro::new(step_size), failure_counts: Lanes::ZERO, rejection_rate: TARGET_REJECTION }
    }

    /// The rejection rate at the adapted step size. It is below the target if the step size is at its upper bound.
    pub fn rejection_rate(&self) -> f64 {
        self.rejection_rate.min(TARGET_REJECTION)
    }

    /// Returns the multiplier of each lane's step size. It is below 1 in a lane that keeps failing.
    pub fn compute_lane_backoff(&self) -> Lanes {
        self.failure_counts.map(|failures| if failures > 1.0 { LANE_BACKOFF.powi(failures as i32 - 1) } else { 1.0 })
    }

    /// Adapts to a trajectory with steps of `used_step_size`, and returns the adapted step size. `nominal_lanes` are
    /// those without backoff.
    pub fn update(
        &mut self,
        info: &TransitionInfo,
        used_step_size: f64,
        nominal_lanes: Mask,
        window_index: usize,
    ) -> f64 {
        let failed = info.acceptance.mask_where(|acceptance| acceptance < FAILURE_ACCEPTANCE);
        let failure_counts = failed.select(self.failure_counts + 1.0, self.failure_counts - 1.0);
        self.failure_counts = failure_counts.map(|failure_count| failure_count.clamp(0.0, MAX_FAILURE_COUNT));
        if let Some(loss) = compute_mean_loss(info, nominal_lanes, window_index) {
            let loss = (loss * estimate_rejection_ratio(self.step_size.value, used_step_size)).min(1.0);
            self.rejection_rate += REJECTION_SMOOTHING * (loss - self.rejection_rate);
            self.step_size.update(TARGET_REJECTION - loss);
            let max_step_size = if window_index == 0 { MAX_FIRST_WINDOW_STEP_SIZE } else { MAX_STEP_SIZE };
            self.step_size.value = self.step_size.value.min(max_step_size);
        }
        self.step_size.value
    }
}

/// Returns the penalized rejection rate over `nominal_lanes`, or `None` if no lane is informative.
fn compute_mean_loss(info: &TransitionInfo, nominal_lanes: Mask, window_index: usize) -> Option<f64> {
    let divergence_loss = if window_index < FIRST_PENALIZED_WINDOW { 1.0 } else { DIVERGENCE_LOSS };
    let losses = info.out_of_support.select(Lanes::splat(OUT_OF_SUPPORT_LOSS), -info.acceptance + 1.0);
    let losses = info.diverged.select(Lanes::splat(divergence_loss), losses);
    let has_long_crossing = info.step_count > MAX_SHORT_STEP_COUNT && info.out_of_support.any();
    let lanes = if has_long_crossing { nominal_lanes & !info.out_of_support } else { nominal_lanes };
    if lanes.any() {
        Some(lanes.select(losses, Lanes::ZERO).sum() / lanes.count() as f64)
    } else {
        (!has_long_crossing).then_some(1.0)
    }
}

/// Returns the multiplier of the step size after a divergence during sampling.
pub fn reduce_step_size_factor(factor: f64, divergence_count: u64, trajectory_count: u64) -> f64 {
    let is_rate_exceeded = divergence_count as f64 > MAX_DIVERGENCE_RATE * trajectory_count as f64;
    if is_rate_exceeded { (factor * DIVERGENCE_BACKOFF).max(MIN_STEP_SIZE_FACTOR) } else { factor }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_info(acceptance: Lanes) -> TransitionInfo {
        TransitionInfo { acceptance, step_count: 5, ..TransitionInfo::default() }
    }

    #[test]
    fn converges_to_target_acceptance() {
        let (mut adapter, mut step_size) = (StepSizeAdapter::new(1e-3), 1e-3_f64);
        for _ in 0..100 {
            step_size = adapter.update(&build_info(Lanes::splat((-step_size).exp())), step_size, Mask::ALL, 3);
        }
        assert!(((-step_size).exp() - TARGET_ACCEPTANCE).abs() < 0.01, "{step_size}");
    }

    #[test]
    fn backs_off_only_in_failing_lane() {
        let mut adapter = StepSizeAdapter::new(0.5);
        for _ in 0..2 {
            adapter.update(&build_info(Lanes::from_fn(|lane| f64::from(lane != 2))), 0.5, Mask::ALL, 3);
        }
        assert_eq!(adapter.compute_lane_backoff().0[1..4], [1.0, LANE_BACKOFF, 1.0]);
    }

    #[test]
    fn penalizes_late_divergences_and_ignores_long_boundary_crossings() {
        let diverged = TransitionInfo { diverged: Mask::ALL, ..build_info(Lanes::ZERO) };
        assert_eq!([0, 5].map(|index| compute_mean_loss(&diverged, Mask::ALL, index)), [Some(1.0), Some(3.0)]);
        let crossed = TransitionInfo { out_of_support: Mask::ALL, ..build_info(Lanes::ZERO) };
        assert_eq!(compute_mean_loss(&crossed, Mask::ALL, 5), None);
        assert_eq!(compute_mean_loss(&TransitionInfo { step_count: 1, ..crossed }, Mask::ALL, 5), Some(0.5));
    }

    #[test]
    fn reduces_step_size_only_for_frequent_divergences() {
        assert_eq!(reduce_step_size_factor(1.0, 1, 10_000), 1.0);
        assert_eq!(reduce_step_size_factor(1.0, 1, 100), DIVERGENCE_BACKOFF);
        assert_eq!(reduce_step_size_factor(0.11, 1, 100), MIN_STEP_SIZE_FACTOR);
    }
}
