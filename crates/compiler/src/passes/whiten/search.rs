//! Finds the point at which the remainder is expanded: the bulk of the posterior.
//!
//! Every step is taken in the coordinates of the last approximation, so the scale of the covariates does not matter.

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_vm::Interpreter;

use super::density::{TransformState, WhitenedDensity};
use super::discrete::DiscreteAscent;
use super::problem::{Approximation, WhiteningProblem};
use crate::passes::FailureReason;
use crate::passes::mode_search::{ModeFinder, select_best_lane};

/// The `init_scale` of the starts of Newton's method. At 0, no large covariate can make a linear predictor overflow.
const START_SCALES: [f64; 2] = [0.0, 0.3];
/// The most times that the search is repeated after the discrete coordinates have moved.
const MAX_DISCRETE_ROUND_COUNT: usize = 2;
const MAX_NEWTON_STEP_COUNT: usize = 25;
/// Newton's method stops at a gain below this much for each effect.
const MIN_NEWTON_GAIN: f64 = 0.1;
/// The multiples of a Newton step that the lanes try, and the factors that apply in turn until one of them gains.
const STEP_MULTIPLES: Lanes = Lanes([1.0, 2.0, 8.0, 0.5, 0.2, 0.05, 0.01, 0.001]);
const STEP_REDUCTIONS: [f64; 3] = [1.0, 1e-4, 1e-8];
/// The most updates of the expansion point. They stop once the whitened mode has a mean square below the first
/// tolerance, and no hyperparameter moves by as much as the second.
const MAX_REFINEMENT_COUNT: usize = 4;
const MEAN_SQUARE_TOLERANCE: f64 = 0.1;
const HYPERPARAMETER_TOLERANCE: f64 = 3.0;
/// A frozen factor is accurate only near its hyperparameters, so its updates stop only at a gain below this.
const MAX_FROZEN_REFINEMENT_COUNT: usize = 12;
const FROZEN_GAIN_TOLERANCE: f64 = 2.0;
/// The cost of a transform and its adjoint, for each effect.
const TRANSFORM_COST_PER_EFFECT: f64 = 40.0;

/// Returns a point with equal lanes and a finite `log_density`, from which Newton's method can find the effects' mode.
pub fn find_start(
    log_density: &mut Interpreter,
    discrete: &mut DiscreteAscent,
    effect_count: usize,
    is_concave: bool,
    mut draw_point: impl FnMut(f64, &mut Stream) -> Vec<Lanes>,
    stream: &mut Stream,
) -> Option<Vec<Lanes>> {
    let mut starts = Vec::new();
    if !is_concave {
        let cost = log_density.cost();
        let evaluate = |point: &[Lanes], gradient: &mut [Lanes]| log_density.evaluate_scalar(point, gradient);
        let mut finder = ModeFinder { evaluate, cost, dimension: effect_count };
        starts.extend(finder.find_mode(|init_scale| draw_point(init_scale, stream)));
    }
    for init_scale in START_SCALES {
        let mut point = draw_point(init_scale, stream);
        let log_densities = log_density.evaluate_scalar(&point, &mut []);
        let mut best = select_best_lane(&mut point, log_densities);
        point = columns::splat(&columns::extract_lane(&point, 0));
        if discrete.improve_point(&mut point) {
            best = Some(log_density.evaluate_scalar(&point, &mut [])[0]).filter(|value| value.is_finite());
        }
        starts.extend(best.map(|best| (point, best)));
    }
    starts.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(point, _)| point)
}

pub struct ExpansionSearch<'a, 't> {
    pub problem: &'a mut WhiteningProblem<'t>,
    pub density: &'a mut WhitenedDensity,
    pub discrete: &'a mut DiscreteAscent,
    pub stream: &'a mut Stream,
}

impl ExpansionSearch<'_, '_> {
    /// `point` has equal lanes and a finite density. Its hyperparameters end at those of the approximation.
    pub fn find_approximation(&mut self, point: &mut Vec<Lanes>) -> Result<Approximation, FailureReason> {
        let mut approximation = self.approximate_given_discrete(point)?;
        for _ in 0..MAX_DISCRETE_ROUND_COUNT {
            let mut next_point = columns::splat(&columns::extract_lane(point, 0));
            if !self.discrete.improve_point(&mut next_point) {
                break;
            }
            let Ok(next_approximation) = self.approximate_given_discrete(&mut next_point) else { break };
            (*point, approximation) = (next_point, next_approximation);
        }
        Ok(approximation)
    }

    fn approximate_given_discrete(&mut self, point: &mut Vec<Lanes>) -> Result<Approximation, FailureReason> {
        // The hyperparameters are held fixed at first, because the joint mode of a hierarchy is the neck of its funnel.
        let mut approximation = self.maximize_over_effects(point)?;
        for refinement_count in 1.. {
            let is_frozen = approximation.operation.plan().is_frozen();
            let Some((next_point, has_converged)) = self.maximize_jointly(&approximation, point) else { break };
            let Ok(next_approximation) = self.approximate_at(&next_point) else { break };
            (*point, approximation) = (next_point, next_approximation);
            if has_converged
                || refinement_count >= if is_frozen { MAX_FROZEN_REFINEMENT_COUNT } else { MAX_REFINEMENT_COUNT }
            {
                break;
            }
        }
        Ok(approximation)
    }

    fn approximate_at(&mut self, point: &[Lanes]) -> Result<Approximation, FailureReason> {
        let weights = columns::extract_lane(&self.density.evaluate_weights(point), 0);
        if !weights.iter().all(|weight| weight.is_finite()) {
            return Err(FailureReason::NonFiniteDensity);
        }
        self.problem.approximate_at(point, &weights, self.stream)
    }

    /// Newton's method with a line search. Returns the approximation that gave the last step.
    fn maximize_over_effects(&mut self, point: &mut Vec<Lanes>) -> Result<Approximation, FailureReason> {
        let effect_count = self.density.effect_count;
        let mut log_density = self.density.original.evaluate_scalar(point, &mut [])[0];
        let mut step_count = 0;
        loop {
            let approximation = self.approximate_at(point)?;
            let mut state = TransformState::new(&approximation.operation);
            let mut whitened_point = point.clone();
            whitened_point[..effect_count].fill(Lanes::ZERO);
            self.density.transform_point(&mut state, &whitened_point);
            let step = &mut state.point[..effect_count];
            columns::add_scaled(step, Lanes::splat(-1.0), point);
            if !columns::dot(step, step)[0].is_finite() {
                return Err(FailureReason::IllConditioned);
            }
            let try_steps = |reduction: f64| {
                let mut trial = point.clone();
                columns::add_scaled(&mut trial, STEP_MULTIPLES * reduction, step);
                let log_densities = self.density.original.evaluate_scalar(&trial, &mut []);
                let best = select_best_lane(&mut trial, log_densities).filter(|&best| best >= log_density)?;
                Some((trial, best))
            };
            let Some((trial, trial_log_density)) = STEP_REDUCTIONS.into_iter().find_map(try_steps) else {
                return Ok(approximation);
            };
            let gain = trial_log_density - std::mem::replace(&mut log_density, trial_log_density);
            *point = trial;
            step_count += 1;
            if gain < MIN_NEWTON_GAIN * effect_count as f64 || step_count == MAX_NEWTON_STEP_COUNT {
                return Ok(approximation);
            }
        }
    }

    /// Maximises over the noise and the hyperparameters, which approximates their marginal mode. Returns typical points
    /// around the maximum, and whether `approximation` was already accurate there.
    fn maximize_jointly(&mut self, approximation: &Approximation, point: &[Lanes]) -> Option<(Vec<Lanes>, bool)> {
        let density = &mut *self.density;
        let (effect_count, dimension) = (density.effect_count, density.continuous_count);
        let mut state = TransformState::new(&approximation.operation);
        let offsets = draw_antithetic_offsets(effect_count, self.stream);
        let mut whitened_point = point.to_vec();
        whitened_point[..effect_count].fill(Lanes::ZERO);
        let cost = density.original.cost() + TRANSFORM_COST_PER_EFFECT * effect_count as f64;
        let is_frozen = approximation.operation.plan().is_frozen();
        let (mut initial_log_density, mut offset_point) = (None, Vec::new());
        let evaluate = |point: &[Lanes], gradient: &mut [Lanes]| {
            if !is_frozen {
                return density.evaluate(&mut state, point, gradient);
            }
            // A frozen factor has the wrong log determinant away from its hyperparameters. The mean over typical noise
            // is a lower bound of the marginal density that touches it there, as in the EM algorithm.
            point.clone_into(&mut offset_point);
            columns::add_scaled(&mut offset_point, Lanes::splat(1.0), &offsets);
            let log_density = average_lanes(density.evaluate(&mut state, &offset_point, gradient));
            gradient.iter_mut().for_each(|derivative| *derivative = average_lanes(*derivative));
            initial_log_density.get_or_insert(log_density[0]);
            log_density
        };
        let log_density = ModeFinder { evaluate, cost, dimension }.maximize(&mut whitened_point)?;
        let (noise, others) = whitened_point.split_at(effect_count);
        let has_converged = columns::dot(noise, noise)[0] < MEAN_SQUARE_TOLERANCE * effect_count as f64
            && others
                .iter()
                .zip(&point[effect_count..])
                .all(|(new, old)| (new[0] - old[0]).abs() < HYPERPARAMETER_TOLERANCE)
            && initial_log_density.is_none_or(|initial| log_density - initial < FROZEN_GAIN_TOLERANCE);
        columns::add_scaled(&mut whitened_point, Lanes::splat(1.0), &offsets);
        density.transform_point(&mut state, &whitened_point);
        Some((state.point, has_converged))
    }
}

fn average_lanes(values: Lanes) -> Lanes {
    Lanes::splat(values.sum() / LANES as f64)
}

/// ±1 for each coordinate, with opposite signs in each pair of lanes. Such points, one standard deviation from the mode,
/// average the curvature over the posterior.
fn draw_antithetic_offsets(coordinate_count: usize, stream: &mut Stream) -> Vec<Lanes> {
    let draw_offsets = |_| {
        let sign_bits = stream.below(1 << (LANES / 2));
        Lanes::from_fn(|lane| if (sign_bits >> (lane / 2) & 1) == lane % 2 { 1.0 } else { -1.0 })
    };
    (0..coordinate_count).map(draw_offsets).collect()
}
