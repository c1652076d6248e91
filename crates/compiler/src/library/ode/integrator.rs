//! Error control. Each lane has its own time, step size and method, so its solution does not depend on the others.

use essaim_math::{Lanes, Mask};

use super::explicit::ExplicitStepper;
use super::implicit::ImplicitStepper;
use super::system::{Proposal, Step, System};

/// A lane fails after this many attempted steps, and `STEPS_PER_OUTPUT` more for each output time.
const MAX_STEP_COUNT: f64 = 10_000.0;
const STEPS_PER_OUTPUT: f64 = 10.0;
/// The error of a state is relative to its magnitude, down to this fraction of its largest magnitude so far.
const MIN_RELATIVE_MAGNITUDE: f64 = 1e-6;
/// A stable step of this fraction of the time span is accepted whatever its error, which passes a discontinuity.
const NEGLIGIBLE_STEP_FRACTION: f64 = 1e-10;
/// The first step, as a fraction of the time span.
const INITIAL_STEP_FRACTION: f64 = 0.002;
/// The distance of a stage from a breakpoint, relative to the time. It exceeds the rounding error of the breakpoint.
const BREAKPOINT_MARGIN: f64 = 1e-14;

/// The product of step size and spectral radius above which stability, and not accuracy, limits an explicit step.
const MIN_STIFF_PRODUCT: f64 = 2.5;
/// A lane changes to the implicit method after this many such steps, if enough steps remain to repay its cost.
const MIN_STIFF_STEP_COUNT: f64 = 15.0;
const MIN_REMAINING_STEP_COUNT: f64 = 300.0;

/// The factor by which to scale a step whose error is `error_ratio` times the tolerance.
#[inline]
fn compute_step_factor(error_ratio: f64) -> f64 {
    const SAFETY_FACTOR: f64 = 0.9;
    const MIN_FACTOR: f64 = 0.2;
    const MAX_FACTOR: f64 = 6.0;
    // The power −3/16 is close to the optimal −1/5, and needs only square roots.
    let eighth_root = error_ratio.sqrt().sqrt().sqrt();
    let factor = SAFETY_FACTOR / (eighth_root * eighth_root.sqrt());
    if factor > MIN_FACTOR { factor.min(MAX_FACTOR) } else { MIN_FACTOR }
}

/// The progress of each lane along its solution.
#[derive(Default)]
struct Progress {
    time: Lanes,
    final_time: Lanes,
    step_size: Lanes,
    negligible_step_size: Lanes,
    remaining_step_count: Lanes,
    stiff_step_count: Lanes,
    stiff_lanes: Mask,
    failed_lanes: Mask,
    breakpoints: Vec<Lanes>,
}

pub struct Integrator {
    pub system: System,
    /// The extended state.
    pub state: Vec<Lanes>,
    /// Its derivatives, which are current only in the lanes of the explicit method, and only without breakpoints.
    derivatives: Vec<Lanes>,
    max_magnitudes: Vec<Lanes>,
    tolerance: f64,
    progress: Progress,
    proposal: Proposal,
    explicit: ExplicitStepper,
    implicit: ImplicitStepper,
}

impl Integrator {
    pub fn new(system: System, tolerance: f64) -> Self {
        let [state, errors] = [system.extended_count, system.state_count].map(|count| vec![Lanes::ZERO; count]);
        Self {
            derivatives: state.clone(),
            max_magnitudes: errors.clone(),
            proposal: Proposal { state: state.clone(), errors },
            explicit: ExplicitStepper::new(&system),
            implicit: ImplicitStepper::default(),
            progress: Progress::default(),
            system,
            state,
            tolerance,
        }
    }

    /// Starts from `self.state` at `origin`.
    pub fn start_solution(&mut self, origin: Lanes, times: &[Lanes], breakpoints: &[Lanes]) {
        let final_time = times[times.len() - 1];
        let span = final_time - origin;
        let step_count = MAX_STEP_COUNT + STEPS_PER_OUTPUT * (times.len() + breakpoints.len()) as f64;
        self.progress = Progress {
            time: origin,
            final_time,
            step_size: span * INITIAL_STEP_FRACTION,
            negligible_step_size: span * NEGLIGIBLE_STEP_FRACTION,
            remaining_step_count: Lanes::splat(step_count),
            failed_lanes: span.mask_where(|span| !span.is_finite()),
            breakpoints: breakpoints.to_vec(),
            ..Progress::default()
        };
        self.max_magnitudes.iter_mut().zip(&self.state).for_each(|(max, value)| *max = value.map(f64::abs));
        self.update_derivatives(origin);
        for (value, derivative) in self.state.iter().zip(&self.derivatives).take(self.system.state_count) {
            self.progress.failed_lanes =
                self.progress.failed_lanes | (*value + *derivative).mask_where(|sum| !sum.is_finite());
        }
    }

    /// Evaluates the derivatives of the extended state at `time`.
    pub fn update_derivatives(&mut self, time: Lanes) -> &[Lanes] {
        self.system.state_mut().copy_from_slice(&self.state);
        self.system.evaluate_derivatives(time, &mut self.derivatives);
        &self.derivatives
    }

    /// Integrates up to `target_time`, and returns the lanes that have failed.
    pub fn advance_to(&mut self, target_time: Lanes) -> Mask {
        let is_in_order = Mask::from_fn(|lane| target_time[lane] >= self.progress.time[lane]);
        self.progress.failed_lanes = self.progress.failed_lanes | !is_in_order;
        loop {
            let active_lanes = self.progress.time.simd_lt(target_time) & !self.progress.failed_lanes;
            if !active_lanes.any() {
                return self.progress.failed_lanes;
            }
            let explicit_lanes = active_lanes & !self.progress.stiff_lanes;
            let is_explicit = explicit_lanes.any();
            self.attempt_step(if is_explicit { explicit_lanes } else { active_lanes }, target_time, is_explicit);
        }
    }

    fn attempt_step(&mut self, lanes: Mask, target_time: Lanes, is_explicit: bool) {
        let Progress { time, step_size, negligible_step_size, .. } = self.progress;
        let limit_time = (self.progress.breakpoints.iter())
            .fold(target_time, |limit, &point| (time.simd_lt(point) & point.simd_lt(limit)).select(point, limit));
        let reaches_limit = (limit_time - time).simd_lt(step_size * 1.05);
        let size = lanes.select(reaches_limit.select(limit_time - time, step_size), Lanes::ZERO);
        let mut step = Step { time, size, margin: Lanes::ZERO };
        if !self.progress.breakpoints.is_empty() {
            step.margin = (time.map(f64::abs) + size) * BREAKPOINT_MARGIN;
            self.update_derivatives(step.interpolate_time(0.0));
        }
        let stiffness = if is_explicit {
            self.explicit.propose_step(&mut self.system, &step, [&self.state, &self.derivatives], &mut self.proposal)
        } else {
            self.implicit.propose_step(&mut self.system, &step, &self.state, &mut self.proposal);
            Lanes::ZERO
        };

        let error_ratio = self.compute_error_ratio();
        let is_negligible = size.simd_lt(negligible_step_size)
            & stiffness.simd_lt(Lanes::splat(1.0))
            & error_ratio.mask_where(f64::is_finite);
        let accepted = lanes & (error_ratio.simd_lt(Lanes::splat(1.0)) | is_negligible);
        for (value, &proposed) in self.state.iter_mut().zip(&self.proposal.state) {
            *value = accepted.select(proposed, *value);
        }
        for (max, value) in self.max_magnitudes.iter_mut().zip(&self.state) {
            let magnitude = value.map(f64::abs);
            *max = max.simd_lt(magnitude).select(magnitude, *max);
        }
        if is_explicit {
            self.explicit.copy_final_derivatives(accepted, &mut self.derivatives);
        }

        let progress = &mut self.progress;
        progress.time = accepted.select(reaches_limit.select(limit_time, time + size), time);
        let next_size = size * error_ratio.map(compute_step_factor);
        // A step that was cut short, or accepted despite its error, is no reason to shorten the next.
        let keeps_size = accepted & (reaches_limit | is_negligible) & next_size.simd_lt(step_size);
        progress.step_size = (lanes & !keeps_size).select(next_size, step_size);
        progress.remaining_step_count = progress.remaining_step_count - lanes.select(Lanes::splat(1.0), Lanes::ZERO);
        let can_continue = Lanes::ZERO.simd_lt(progress.remaining_step_count) & time.simd_lt(time + progress.step_size);
        progress.failed_lanes = progress.failed_lanes | (lanes & !can_continue);
        let is_limited = accepted & Lanes::splat(MIN_STIFF_PRODUCT).simd_lt(stiffness);
        if is_limited.any() {
            progress.stiff_step_count = is_limited.select(progress.stiff_step_count + 1.0, progress.stiff_step_count);
            let is_persistent = Lanes::splat(MIN_STIFF_STEP_COUNT).simd_lt(progress.stiff_step_count);
            let is_long = (size * MIN_REMAINING_STEP_COUNT).simd_lt(progress.final_time - time);
            progress.stiff_lanes = progress.stiff_lanes | (is_limited & is_persistent & is_long);
        }
    }

    /// The Euclidean norm of the errors of the states, each divided by its tolerance. The sensitivities do not count, so
    /// the solution is the same with and without them.
    fn compute_error_ratio(&self) -> Lanes {
        let mut sum_of_squares = Lanes::ZERO;
        for (index, &error) in self.proposal.errors.iter().enumerate() {
            let magnitude = (self.state[index].map(f64::abs) + self.proposal.state[index].map(f64::abs)) * 0.5;
            let ratio = error / (magnitude + self.max_magnitudes[index] * MIN_RELATIVE_MAGNITUDE + f64::MIN_POSITIVE);
            sum_of_squares = sum_of_squares + ratio * ratio;
        }
        sum_of_squares.map(f64::sqrt) / self.tolerance
    }
}

#[cfg(test)]
mod tests {
    use super::compute_step_factor;

    #[test]
    fn scales_step_against_error() {
        assert_eq!([0.0, 1.0, 1e9, f64::NAN].map(compute_step_factor), [6.0, 0.9, 0.2, 0.2]);
        assert!((compute_step_factor(1.0 / 32.0) / (0.9 * 2.0) - 1.0).abs() < 0.05);
    }
}
