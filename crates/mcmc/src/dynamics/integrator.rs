//! The leapfrog integrator.

use essaim_math::{Lanes, Mask, columns};
use essaim_target::Target;

use super::metric::{Metric, MetricScratch};
use crate::{ChainState, KernelStats};

/// The integration is unstable when the kinetic energy exceeds the dimension by this much.
const MAX_EXCESS_KINETIC_ENERGY: f64 = 1e4;

/// The durations of the updates in a leapfrog step, in each lane.
#[derive(Clone, Copy)]
pub struct StepCoefficients {
    position_step: Lanes,
    momentum_half_step: Lanes,
}

/// How [`StepCoefficients`] depend on the step size h. Any coefficients give a reversible, volume-preserving map.
#[derive(Clone, Copy)]
pub enum StepScheme {
    /// h/2 and h. It is better while the chains are far from the typical set.
    Standard,
    /// tan(h/2) and sin h: the exact flow of a standard normal, so only the error of the metric changes the energy.
    GaussianExact,
}

impl StepCoefficients {
    /// Steps of about `step_size` × `factors`. A negative factor reverses time.
    pub fn new(step_size: f64, factors: Lanes, scheme: StepScheme) -> Self {
        match scheme {
            StepScheme::Standard => {
                Self { position_step: factors * step_size, momentum_half_step: factors * (0.5 * step_size) }
            }
            StepScheme::GaussianExact => {
                let tangent = factors * (0.5 * step_size).tan();
                Self { position_step: tangent * 2.0 / (tangent * tangent + 1.0), momentum_half_step: tangent }
            }
        }
    }
}

/// Returns the rejection rate at `step_size` over that at `reference_step_size`, if both are stable.
pub fn estimate_rejection_ratio(step_size: f64, reference_step_size: f64) -> f64 {
    ((0.5 * step_size).tan() / (0.5 * reference_step_size).tan()).powi(2)
}

/// A position with its momentum, gradient and log density.
#[derive(Default)]
pub struct PhasePoint {
    pub point: Vec<Lanes>,
    pub gradient: Vec<Lanes>,
    pub momentum: Vec<Lanes>,
    pub log_density: Lanes,
}

impl PhasePoint {
    /// Copies all but the momentum from `state`, whose gradient must be cached.
    pub fn load_state(&mut self, state: &ChainState) {
        self.point.clone_from(&state.point);
        self.gradient.clone_from(&state.gradient);
        self.log_density = state.log_density.unwrap_or_default();
    }

    /// Moves the chains in `lanes` to this position.
    pub fn accept_into(&self, lanes: Mask, state: &mut ChainState) {
        columns::copy_where(&mut state.point, lanes, &self.point);
        columns::copy_where(&mut state.gradient, lanes, &self.gradient);
        state.log_density = state.log_density.map(|current| lanes.select(self.log_density, current));
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.point.clone_from(&other.point);
        self.gradient.clone_from(&other.gradient);
        self.momentum.clone_from(&other.momentum);
        self.log_density = other.log_density;
    }

    pub fn copy_where(&mut self, lanes: Mask, other: &Self) {
        columns::copy_where(&mut self.point, lanes, &other.point);
        columns::copy_where(&mut self.gradient, lanes, &other.gradient);
        columns::copy_where(&mut self.momentum, lanes, &other.momentum);
        self.log_density = lanes.select(other.log_density, self.log_density);
    }
}

/// The end of an integration.
#[derive(Clone, Copy)]
pub struct IntegrationResult {
    /// The energy, or +∞ where it is not finite.
    pub energy: Lanes,
    /// The lanes that left the support with a moderate momentum. They are rejected, but have not diverged.
    pub out_of_support: Mask,
    /// The lanes whose log density is NaN although their momentum is moderate.
    pub undefined: Mask,
}

/// The integrator, with everything that it borrows for one transition.
pub struct Leapfrog<'a> {
    pub target: &'a mut dyn Target,
    pub metric: &'a Metric,
    pub scheme: StepScheme,
    pub scratch: &'a mut MetricScratch,
    pub stats: &'a mut KernelStats,
}

impl Leapfrog<'_> {
    /// Takes `step_count` steps. After each, it calls `on_step` with the number of steps so far and the position.
    pub fn integrate(
        &mut self,
        phase_point: &mut PhasePoint,
        coefficients: StepCoefficients,
        step_count: usize,
        mut on_step: impl FnMut(usize, &[Lanes]),
    ) -> IntegrationResult {
        let PhasePoint { point, gradient, momentum, log_density } = phase_point;
        let StepCoefficients { position_step, momentum_half_step } = coefficients;
        self.metric.update_momentum(momentum, momentum_half_step, gradient, self.scratch);
        for step_number in 1..=step_count {
            self.metric.update_position(point, position_step, momentum, self.scratch);
            *log_density = self.target.log_density_and_gradient(point, gradient);
            let momentum_step = if step_number == step_count { momentum_half_step } else { momentum_half_step * 2.0 };
            self.metric.update_momentum(momentum, momentum_step, gradient, self.scratch);
            on_step(step_number, point);
        }
        self.stats.count_gradients(self.target, step_count);
        self.stats.cost += step_count as f64 * self.metric.estimate_step_cost();

        let kinetic_energy = self.metric.compute_kinetic_energy(momentum, self.scratch);
        let unstable = kinetic_energy.mask_where(|energy| energy > MAX_EXCESS_KINETIC_ENERGY + momentum.len() as f64);
        let non_finite = !log_density.mask_where(f64::is_finite) & !unstable;
        let energy = kinetic_energy - *log_density;
        IntegrationResult {
            energy: energy.map(|energy| if energy.is_finite() { energy } else { f64::INFINITY }),
            out_of_support: if self.target.space().has_support_boundary { non_finite } else { Mask::NONE },
            undefined: non_finite & log_density.mask_where(f64::is_nan),
        }
    }
}

/// The result of one Hamiltonian transition in each lane.
#[derive(Clone, Copy, Default)]
pub struct TransitionInfo {
    /// The acceptance probability, or its mean over a tree.
    pub acceptance: Lanes,
    pub accepted: Mask,
    pub out_of_support: Mask,
    pub diverged: Mask,
    pub step_count: usize,
}
