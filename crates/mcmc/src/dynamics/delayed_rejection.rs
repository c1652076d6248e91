//! A Hamiltonian proposal of a given length, retried with a smaller step size if it diverges.

use essaim_math::{LANES, Lanes, Mask, columns};

use super::integrator::{IntegrationResult, Leapfrog, PhasePoint, StepCoefficients, TransitionInfo};
use crate::ChainState;

/// A trajectory has diverged if its energy increases by more than this, so that its acceptance is negligible.
const MAX_ENERGY_ERROR: f64 = 10.0;
/// Each retry divides the step size by this, and multiplies the number of steps.
const REFINEMENT_FACTOR: usize = 4;

#[derive(Clone, Copy)]
pub struct TrajectoryParams {
    pub step_size: f64,
    /// The multiplier of the step size in each lane.
    pub step_factors: Lanes,
    pub step_count: usize,
    pub max_retries: u32,
}

impl TrajectoryParams {
    /// Integrates the trajectory of a stage. Stage 0 is the first attempt.
    fn integrate_stage(
        self,
        stage: u32,
        leapfrog: &mut Leapfrog,
        phase_point: &mut PhasePoint,
        on_step: impl FnMut(usize, &[Lanes]),
    ) -> IntegrationResult {
        let refinement = REFINEMENT_FACTOR.pow(stage);
        let coefficients =
            StepCoefficients::new(self.step_size / refinement as f64, self.step_factors, leapfrog.scheme);
        leapfrog.integrate(phase_point, coefficients, self.step_count * refinement, on_step)
    }
}

/// Returns the lanes that diverged from `initial_energy`, and the log probability that those were rejected.
fn detect_divergence(result: IntegrationResult, initial_energy: Lanes) -> (Mask, Lanes) {
    let energy_error = result.energy - initial_energy;
    let diverged = energy_error.mask_where(|error| error > MAX_ENERGY_ERROR) & !result.out_of_support;
    // ln(1 − x) is −x to first order.
    (diverged, energy_error.map(|error| -(-error.max(MAX_ENERGY_ERROR)).exp()))
}

/// The buffers of delayed-rejection HMC (Modi, Barnett and Carpenter 2024).
#[derive(Default)]
pub struct DelayedRejection {
    initial_momentum: Vec<Lanes>,
    proposal: PhasePoint,
    reverse_point: PhasePoint,
}

impl DelayedRejection {
    /// Applies one transition. A retry is accepted only if all earlier stages would also diverge from its end point.
    /// `on_step` sees the first stage only.
    pub fn apply_transition(
        &mut self,
        leapfrog: &mut Leapfrog,
        state: &mut ChainState,
        params: TrajectoryParams,
        on_step: impl FnMut(usize, &[Lanes]),
    ) -> TransitionInfo {
        let kinetic_energy =
            leapfrog.metric.draw_momentum(&mut self.initial_momentum, &mut state.stream, leapfrog.scratch);
        self.reset_proposal(state);
        let initial_energy = kinetic_energy - self.proposal.log_density;
        let mut result = params.integrate_stage(0, leapfrog, &mut self.proposal, on_step);
        let first_log_ratio = initial_energy - result.energy;
        let mut accepted = state.stream.ln_uniforms().simd_lt(first_log_ratio);
        self.proposal.accept_into(accepted, state);
        let out_of_support = result.out_of_support;
        let mut diverged = first_log_ratio.mask_where(|ratio| ratio < -MAX_ENERGY_ERROR) & !out_of_support & !accepted;

        let mut forward_log_rejection = Lanes::ZERO;
        for stage in 1..=params.max_retries {
            if !diverged.any() {
                break;
            }
            forward_log_rejection = forward_log_rejection + detect_divergence(result, initial_energy).1;
            self.reset_proposal(state);
            result = params.integrate_stage(stage, leapfrog, &mut self.proposal, |_, _| {});
            let (retry_diverged, _) = detect_divergence(result, initial_energy);
            let mut eligible = diverged & result.energy.mask_where(f64::is_finite);
            let mut log_ratio = initial_energy - result.energy - forward_log_rejection;
            for earlier_stage in 0..stage {
                if (eligible & !retry_diverged).any() {
                    self.reverse_point.copy_from(&self.proposal);
                    columns::scale(&mut self.reverse_point.momentum, Lanes::splat(-1.0));
                    let reverse = params.integrate_stage(earlier_stage, leapfrog, &mut self.reverse_point, |_, _| {});
                    let (reverse_diverged, reverse_log_rejection) = detect_divergence(reverse, result.energy);
                    eligible = eligible & reverse_diverged;
                    log_ratio = log_ratio + reverse_log_rejection;
                } else {
                    eligible = Mask::NONE;
                }
            }
            let retry_accepted = eligible & state.stream.ln_uniforms().simd_lt(log_ratio);
            self.proposal.accept_into(retry_accepted, state);
            accepted = accepted | retry_accepted;
            diverged = diverged & retry_diverged & !retry_accepted;
        }

        leapfrog.stats.proposal_count += LANES as u64;
        leapfrog.stats.accepted_count += accepted.count() as f64;
        leapfrog.stats.undefined_count += (result.undefined & (out_of_support | diverged)).count() as u64;
        let mut acceptance = [first_log_ratio.map(|ratio| ratio.min(0.0))];
        columns::exp(&mut acceptance);
        TransitionInfo { acceptance: acceptance[0], accepted, out_of_support, diverged, step_count: params.step_count }
    }

    fn reset_proposal(&mut self, state: &ChainState) {
        self.proposal.load_state(state);
        self.proposal.momentum.clone_from(&self.initial_momentum);
    }
}
