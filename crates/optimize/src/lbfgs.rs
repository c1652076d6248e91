//! L-BFGS (Nocedal 1980) on eight lanes in lockstep. Each lane has its own line search, and all share each evaluation.

use std::iter::zip;

use essaim_math::{LANES, Lanes, Mask, columns};

use crate::objective::{Objective, is_finite, replace_non_finite};

/// The fraction of the predicted increase that a step must achieve.
const ARMIJO_FRACTION: f64 = 1e-4;
/// After this many consecutive failures, a lane is at a boundary, a non-differentiable point or the rounding limit.
const MAX_FAILURE_COUNT: u8 = 12;
/// No density that is close to normal gains this much in one step near its mode.
const MAX_LOCAL_GAIN: f64 = 1e3;
/// The decay per step of the sums that estimate the scale of each coordinate.
const SCALE_DECAY: f64 = 0.8;
/// The Armijo condition caps the predicted increase at this value.
const MAX_ARMIJO_PREDICTION: f64 = 10.0;
/// Extrapolation needs this fraction of the linear prediction. A quadratic achieves 0.5.
const MIN_EXTRAPOLATION_RATIO: f64 = 0.6;
const EXTRAPOLATION_GROWTH: f64 = 2.0;
/// The bounds on the factor of one backtracking step, raised to the number of consecutive failures.
const MIN_BACKTRACK_FACTOR: f64 = 0.1;
const MAX_BACKTRACK_FACTOR: f64 = 0.5;
/// The backtracking factor after a step that leaves the support.
const BOUNDARY_BACKTRACK_FACTOR: f64 = 0.2;
/// The history is reset if the predicted increase is below this fraction of a preceding huge gain.
const RESTART_GAIN_RATIO: f64 = 1e-9;
/// The trust radius bounds the relative change of each coordinate. It is scaled up or down after a step at the bound.
const INITIAL_TRUST_RADIUS: f64 = 2.0;
const TRUST_RADIUS_FACTOR: f64 = 4.0;
/// A lane has converged after this many consecutive steps within the tolerance.
const REQUIRED_SMALL_STEP_COUNT: u8 = 2;
/// A predicted increase below this fraction of the log density is lost to rounding.
const MIN_RELATIVE_GAIN: f64 = 1e-15;
/// The history holds two pairs for each coordinate, within these bounds.
const MIN_HISTORY_LENGTH: usize = 6;
const MAX_HISTORY_LENGTH: usize = 20;
/// In high dimensions it is shortened towards this many values, since it would cost more than the evaluations.
const MAX_HISTORY_SIZE: usize = 10_000;
/// A pair with less curvature is discarded.
const MIN_CURVATURE: f64 = 1e-200;
/// The growth of the variance of a coordinate whose derivative has not changed yet.
const LINEAR_VARIANCE_GROWTH: f64 = 100.0;
/// The growth of all variances after a step along which the log density is not concave.
const CONVEX_VARIANCE_GROWTH: f64 = 4.0;
const MIN_VARIANCE: f64 = 1e-150;
const MAX_VARIANCE: f64 = 1e150;

/// Maximizes in each lane, and returns the final log densities. `evaluate` returns the log density of a point, and
/// writes its gradient in the first `continuous_count` coordinates. A lane stops at a predicted gain below `tolerance`.
///
/// A lane whose initial log density is not finite does not move, and reports −∞.
pub fn maximize(
    mut evaluate: impl FnMut(&[Lanes], &mut [Lanes]) -> Lanes,
    continuous_count: usize,
    point: &mut [Lanes],
    max_evaluations: usize,
    tolerance: f64,
) -> Lanes {
    let evaluate: &mut GradientFn = &mut |point, _, gradient| replace_non_finite(evaluate(point, gradient));
    run_lbfgs(evaluate, continuous_count, point, max_evaluations, tolerance).log_density
}

impl Objective<'_> {
    /// Runs [`maximize`] on the target, and adds to its cost.
    pub fn maximize(&mut self, point: &mut [Lanes], max_evaluations: usize, tolerance: f64) -> Lanes {
        self.run_lbfgs(point, max_evaluations, tolerance).log_density
    }

    pub(super) fn run_lbfgs(&mut self, point: &mut [Lanes], max_evaluations: usize, tolerance: f64) -> Optimum {
        self.run_modified_lbfgs(point, max_evaluations, tolerance, &mut |_, _| Lanes::ZERO)
    }

    /// `modify` gets each point and the gradient, which it may change, and returns a term to add to the log density.
    pub(super) fn run_modified_lbfgs(
        &mut self,
        point: &mut [Lanes],
        max_evaluations: usize,
        tolerance: f64,
        modify: &mut dyn FnMut(&[Lanes], &mut [Lanes]) -> Lanes,
    ) -> Optimum {
        let continuous_count = self.target.space().continuous_count;
        if continuous_count == 0 {
            return Optimum { log_density: self.evaluate(point), variance: Vec::new(), cost: 0.0 };
        }
        let evaluate: &mut GradientFn = &mut |point, variance, gradient| {
            let log_density = self.evaluate_with_gradient(point, variance, gradient);
            replace_non_finite(log_density + modify(point, gradient))
        };
        let optimum = run_lbfgs(evaluate, continuous_count, point, max_evaluations, tolerance);
        self.cost += optimum.cost;
        optimum
    }
}

/// Takes a point and the approximate squared scale of each coordinate, writes the gradient, and returns the log density.
type GradientFn<'a> = dyn FnMut(&[Lanes], &[Lanes], &mut [Lanes]) -> Lanes + 'a;

/// The result of a maximization.
pub(super) struct Optimum {
    pub log_density: Lanes,
    /// The approximate squared scale of each continuous coordinate.
    pub variance: Vec<Lanes>,
    /// The estimated cost, excluding the evaluations.
    cost: f64,
}

fn run_lbfgs(
    evaluate: &mut GradientFn,
    continuous_count: usize,
    point: &mut [Lanes],
    max_evaluations: usize,
    tolerance: f64,
) -> Optimum {
    let (mut history, mut cost) = (History::new(continuous_count), 0.0);
    let [mut gradient, mut next_gradient, mut direction, mut next_direction] =
        [(); 4].map(|()| vec![Lanes::ZERO; continuous_count]);
    let mut trial = point.to_vec();
    let mut log_density = evaluate(point, &history.variance, &mut gradient);
    let mut active = is_finite(log_density) & are_all_finite(&gradient);
    history.reset_lanes(Mask::ALL, &gradient);
    history.compute_direction(&gradient, &mut direction);
    let (mut step, mut trust_radius) = (Lanes::splat(1.0), Lanes::splat(INITIAL_TRUST_RADIUS));
    let (mut failure_counts, mut small_step_counts) = ([0; LANES], [0u8; LANES]);
    let (mut extrapolating, mut at_trust_radius, mut last_gain) = (Mask::NONE, Mask::NONE, Lanes::ZERO);
    let mut directional_derivative = columns::dot(&gradient, &direction);
    active = active & Lanes::ZERO.simd_lt(directional_derivative);

    for _ in 1..max_evaluations {
        if !active.any() {
            break;
        }
        columns::add_scaled(&mut trial[..continuous_count], step, &direction);
        columns::copy_where(&mut trial[..continuous_count], !active, point);
        let trial_log_density = evaluate(&trial, &history.variance, &mut next_gradient);
        let (gain, predicted_gain) = (trial_log_density - log_density, directional_derivative * step);
        let accepted = active
            & !gain.simd_lt(predicted_gain.map(|gain| ARMIJO_FRACTION * gain.min(MAX_ARMIJO_PREDICTION)))
            & are_all_finite(&next_gradient);
        // An exponential term limits quasi-Newton steps to a constant length. So a huge gain that exceeds the quadratic
        // model starts an extrapolation along the same direction, with steps that double while the density increases.
        let exceeds_model = Mask::from_fn(|lane| {
            failure_counts[lane] == 0 && gain[lane] > MIN_EXTRAPOLATION_RATIO * predicted_gain[lane]
        });
        let is_increasing = Lanes::ZERO.simd_lt(columns::dot(&next_gradient, &direction));
        let overshot = active & !accepted & extrapolating;
        extrapolating =
            accepted & (extrapolating | exceeds_model) & is_increasing & gain.mask_where(|gain| gain > MAX_LOCAL_GAIN);
        for lane in (active & !accepted & !overshot).lanes() {
            let attempt_count = 1 + i32::from(failure_counts[lane]);
            // The vertex of the interpolating parabola, which does not exist outside the support.
            let vertex = 0.5 * predicted_gain[lane] / (predicted_gain[lane] - gain[lane]);
            step[lane] *= if vertex > 0.0 {
                vertex.clamp(MIN_BACKTRACK_FACTOR.powi(attempt_count), MAX_BACKTRACK_FACTOR.powi(attempt_count))
            } else {
                BOUNDARY_BACKTRACK_FACTOR
            };
            failure_counts[lane] += 1;
        }
        if (accepted | overshot).any() {
            history.add_step(accepted, [point, &trial], [&gradient, &next_gradient]);
            columns::copy_where(&mut point[..continuous_count], accepted, &trial);
            columns::copy_where(&mut gradient, accepted, &next_gradient);
            log_density = accepted.select(trial_log_density, log_density);
            history.compute_direction(&gradient, &mut next_direction);
            let redirected = (accepted & !extrapolating) | overshot;
            // The curvature of a very steep region does not apply beyond it.
            last_gain = accepted.select(gain, last_gain);
            let needs_restart = redirected
                & last_gain.mask_where(|gain| gain > MAX_LOCAL_GAIN)
                & columns::dot(&gradient, &next_direction).simd_lt(last_gain * RESTART_GAIN_RATIO);
            if needs_restart.any() {
                history.reset_lanes(needs_restart, &gradient);
                history.compute_direction(&gradient, &mut next_direction);
            }
            columns::copy_where(&mut direction, redirected, &next_direction);
            directional_derivative = columns::dot(&gradient, &direction);
            // Far from a mode the quadratic model can propose any length, so a trust radius limits the growth of steps.
            let length = compute_max_relative_change(point, &direction);
            step = extrapolating.select(step * EXTRAPOLATION_GROWTH, step);
            for lane in redirected.lanes() {
                if at_trust_radius.contains(lane) {
                    trust_radius[lane] *=
                        if failure_counts[lane] == 0 { TRUST_RADIUS_FACTOR } else { 1.0 / TRUST_RADIUS_FACTOR };
                }
                step[lane] = (trust_radius[lane] / length[lane]).min(1.0);
                small_step_counts[lane] =
                    if 0.5 * directional_derivative[lane] < tolerance && gain[lane].abs() < tolerance {
                        small_step_counts[lane] + 1
                    } else {
                        0
                    };
                failure_counts[lane] = 0;
            }
            at_trust_radius = (at_trust_radius & !redirected) | (redirected & step.mask_where(|step| step < 1.0));
            cost += history.estimate_step_cost();
        }
        trial[..continuous_count].copy_from_slice(&point[..continuous_count]);
        let is_above_roundoff =
            |lane: usize| directional_derivative[lane] * step[lane] > MIN_RELATIVE_GAIN * log_density[lane].abs();
        active = active
            & Mask::from_fn(|lane| {
                small_step_counts[lane] < REQUIRED_SMALL_STEP_COUNT
                    && failure_counts[lane] < MAX_FAILURE_COUNT
                    && is_above_roundoff(lane)
            });
    }
    Optimum { log_density, variance: history.variance, cost }
}

fn are_all_finite(values: &[Lanes]) -> Mask {
    is_finite(values.iter().fold(Lanes::ZERO, |sum, &value| sum + value))
}

/// Returns the largest change of a coordinate along `direction`, relative to 1 plus its magnitude.
fn compute_max_relative_change(point: &[Lanes], direction: &[Lanes]) -> Lanes {
    zip(point, direction).fold(Lanes::ZERO, |max_change, (value, change)| {
        Lanes::from_fn(|lane| max_change[lane].max(change[lane].abs() / (1.0 + value[lane].abs())))
    })
}

/// One step and the decrease of the gradient along it, scaled so that their inner product is 1. Both are zero in a lane
/// without positive curvature.
struct CorrectionPair {
    step: Vec<Lanes>,
    gradient_decrease: Vec<Lanes>,
    coefficient: Lanes,
}

/// The estimate of the inverse Hessian: a diagonal, corrected by the latest steps.
struct History {
    /// Oldest first.
    pairs: Vec<CorrectionPair>,
    variance: Vec<Lanes>,
    /// Exponentially weighted sums of the squared steps and squared gradient decreases of each coordinate.
    squares: Vec<(Lanes, Lanes)>,
}

impl History {
    fn new(continuous_count: usize) -> Self {
        Self {
            pairs: Vec::new(),
            variance: vec![Lanes::splat(1.0); continuous_count],
            squares: vec![Default::default(); continuous_count],
        }
    }

    /// Estimates the cost of one update and one two-loop recursion, in nanoseconds.
    fn estimate_step_cost(&self) -> f64 {
        (3 * self.pairs.len() + 30) as f64 * (self.variance.len() + 4) as f64
    }

    fn add_step(&mut self, accepted: Mask, [from, to]: [&[Lanes]; 2], [before, after]: [&[Lanes]; 2]) {
        let continuous_count = before.len();
        let history_length = (2 * continuous_count).min(MAX_HISTORY_SIZE / continuous_count.max(1));
        let mut pair = if self.pairs.len() < history_length.clamp(MIN_HISTORY_LENGTH, MAX_HISTORY_LENGTH) {
            CorrectionPair {
                step: vec![Lanes::ZERO; continuous_count],
                gradient_decrease: vec![Lanes::ZERO; continuous_count],
                coefficient: Lanes::ZERO,
            }
        } else {
            self.pairs.remove(0)
        };
        for i in 0..continuous_count {
            (pair.step[i], pair.gradient_decrease[i]) = (to[i] - from[i], before[i] - after[i]);
        }
        let curvature = columns::dot(&pair.step, &pair.gradient_decrease);
        let has_curvature = accepted & curvature.mask_where(|value| value > MIN_CURVATURE && value.is_finite());
        let normalizer = curvature.map(|value| value.sqrt().recip());
        let decay = has_curvature.select(Lanes::splat(SCALE_DECAY), Lanes::splat(1.0));
        let mut weighted_norm = Lanes::ZERO;
        for (i, derivative) in after.iter().enumerate() {
            let step = has_curvature.select(pair.step[i] * normalizer, Lanes::ZERO);
            let gradient_decrease = has_curvature.select(pair.gradient_decrease[i] * normalizer, Lanes::ZERO);
            (pair.step[i], pair.gradient_decrease[i]) = (step, gradient_decrease);
            let (squared_steps, squared_decreases) = &mut self.squares[i];
            (*squared_steps, *squared_decreases) = (
                *squared_steps * decay + step * step,
                *squared_decreases * decay + gradient_decrease * gradient_decrease,
            );
            // The ratio is exact for independent normals, whatever their scales. A coordinate whose derivative has not
            // changed yet has a much larger scale than estimated.
            let (ratio, old) = ((*squared_steps / *squared_decreases).map(f64::sqrt), self.variance[i]);
            let fallback = derivative.mask_where(|value| value != 0.0).select(old * LINEAR_VARIANCE_GROWTH, old);
            let new = ratio.mask_where(|value| value > 0.0 && value.is_finite()).select(ratio, fallback);
            self.variance[i] = has_curvature.select(new, old);
            weighted_norm = weighted_norm + self.variance[i] * gradient_decrease * gradient_decrease;
        }
        // Where the density is not concave, longer steps leave the region sooner.
        let factor = has_curvature.select(
            weighted_norm.map(f64::recip),
            accepted.select(Lanes::splat(CONVEX_VARIANCE_GROWTH), Lanes::splat(1.0)),
        );
        for variance in &mut self.variance {
            *variance = (*variance * factor).map(|value| value.clamp(MIN_VARIANCE, MAX_VARIANCE));
        }
        self.pairs.push(pair);
        // Curvature from before a convex region would keep the steps short.
        self.clear_pairs(accepted & !has_curvature);
    }

    fn clear_pairs(&mut self, lanes: Mask) {
        let multiplier = lanes.select(Lanes::ZERO, Lanes::splat(1.0));
        for pair in self.pairs.iter_mut().filter(|_| lanes.any()) {
            columns::scale(&mut pair.step, multiplier);
            columns::scale(&mut pair.gradient_decrease, multiplier);
        }
    }

    /// With no curvature known, the next step moves no coordinate by more than 1.
    fn reset_lanes(&mut self, lanes: Mask, gradient: &[Lanes]) {
        self.clear_pairs(lanes);
        for ((variance, squares), derivative) in zip(zip(&mut self.variance, &mut self.squares), gradient) {
            *variance = lanes.select(derivative.map(|value| value.abs().max(1.0).recip()), *variance);
            *squares = (lanes.select(Lanes::ZERO, squares.0), lanes.select(Lanes::ZERO, squares.1));
        }
    }

    /// The two-loop recursion.
    fn compute_direction(&mut self, gradient: &[Lanes], direction: &mut [Lanes]) {
        direction.copy_from_slice(gradient);
        for pair in self.pairs.iter_mut().rev() {
            pair.coefficient = columns::dot(&pair.step, direction);
            columns::add_scaled(direction, -pair.coefficient, &pair.gradient_decrease);
        }
        for (direction, &variance) in zip(&mut *direction, &self.variance) {
            *direction = *direction * variance;
        }
        for pair in &self.pairs {
            columns::add_scaled(
                direction,
                pair.coefficient - columns::dot(&pair.gradient_decrease, direction),
                &pair.step,
            );
        }
    }
}
