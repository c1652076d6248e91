//! The explicit Runge-Kutta pair of orders 5 and 4 of Dormand and Prince (1980).

use essaim_math::fearless_simd::dispatch;
use essaim_math::fearless_simd::prelude::*;
use essaim_math::{Lanes, Mask, SimdLevel};

use super::system::{Proposal, Step, System};

const STAGE_COUNT: usize = 7;
/// The time of each stage after the first, as a fraction of the step, and its coefficients. The last gives the solution.
const STAGES: [(f64, &[f64]); STAGE_COUNT - 1] = [
    (0.2, &[0.2]),
    (0.3, &[3.0 / 40.0, 9.0 / 40.0]),
    (0.8, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
    (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
    (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
    (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
];
const ERROR_COEFFICIENTS: [f64; STAGE_COUNT] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0];

pub struct ExplicitStepper {
    /// The derivatives of the extended state at each stage, one stage after another.
    stages: Vec<Lanes>,
    /// The states of the stage before the last, which has the same time.
    previous_states: Vec<Lanes>,
    zeros: Vec<Lanes>,
}

impl ExplicitStepper {
    pub fn new(system: &System) -> Self {
        let zeros = vec![Lanes::ZERO; system.state_count];
        Self { stages: vec![Lanes::ZERO; STAGE_COUNT * system.extended_count], previous_states: zeros.clone(), zeros }
    }

    /// Steps from `state`, where the derivatives are `derivatives`. Returns the step size times an estimate of the
    /// Jacobian's spectral radius, which is about 3.3 where stability limits the step (Hairer and Wanner 1996, IV.2).
    pub fn propose_step(
        &mut self,
        system: &mut System,
        step: &Step,
        [state, derivatives]: [&[Lanes]; 2],
        proposal: &mut Proposal,
    ) -> Lanes {
        let (state_count, stride) = (system.state_count, system.extended_count);
        self.stages[..stride].copy_from_slice(derivatives);
        for (index, (fraction, coefficients)) in STAGES.into_iter().enumerate() {
            if index == STAGES.len() - 1 {
                self.previous_states.copy_from_slice(&system.state_mut()[..state_count]);
            }
            self.combine_stages(coefficients, step.size, state, system.state_mut());
            system.evaluate_derivatives(
                step.interpolate_time(fraction),
                &mut self.stages[(index + 1) * stride..][..stride],
            );
        }
        proposal.state.copy_from_slice(system.state_mut());
        self.combine_stages(&ERROR_COEFFICIENTS, step.size, &self.zeros, &mut proposal.errors);

        let measure_distance = |first: &[Lanes], second: &[Lanes]| {
            (0..state_count).fold(Lanes::ZERO, |sum, index| sum + (first[index] - second[index]).map(f64::abs))
        };
        let derivative_change = measure_distance(&self.stages[5 * stride..], &self.stages[6 * stride..]);
        step.size * derivative_change / (measure_distance(&proposal.state, &self.previous_states) + f64::MIN_POSITIVE)
    }

    /// In the `accepted` lanes, writes the derivatives at the end of the last step.
    pub fn copy_final_derivatives(&self, accepted: Mask, derivatives: &mut [Lanes]) {
        let last_stage = &self.stages[(STAGE_COUNT - 1) * derivatives.len()..];
        derivatives.iter_mut().zip(last_stage).for_each(|(current, &next)| *current = accepted.select(next, *current));
    }

    /// Sets `outputs` to `base` plus `step_size` times a linear combination of the stages.
    fn combine_stages(&self, coefficients: &[f64], step_size: Lanes, base: &[Lanes], outputs: &mut [Lanes]) {
        let stride = self.stages.len() / STAGE_COUNT;
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            for (index, (output, base)) in outputs.iter_mut().zip(base).enumerate() {
                let mut sum = Lanes::ZERO.load(simd);
                for (stage, &coefficient) in coefficients.iter().enumerate() {
                    sum = self.stages[stage * stride + index].load(simd).mul_add(coefficient, sum);
                }
                output.store(sum.mul_add(step_size.load(simd), base.load(simd)));
            }
        });
    }
}
