//! Metropolis-Hastings moves of a generation, preconditioned by a flow.

use std::iter::zip;

use essaim_math::{LANES, Lanes, Stream, columns};

use super::history::Generation;
use super::{Evaluator, decisions};
use crate::Error;
use crate::flow::Flow;
use crate::resampling::draw_index;

/// The step sizes of [`Flow::move_group`], from an independent draw to a short random walk.
const STEP_SIZES: [f64; 5] = [1.0, 0.7, 0.35, 0.15, 0.05];
/// Each step size is tried with at least this fraction of the probability of the best.
const MIN_RELATIVE_PROBABILITY: f64 = 0.03;
/// The fraction of the statistics that carries over from one sweep to the next.
const STATISTICS_DECAY: f64 = 0.7;

/// Selects each step size according to how far it has moved the particles (Fearnhead and Taylor 2013).
pub(super) struct MoveKernel {
    accepted_counts: [f64; STEP_SIZES.len()],
    proposed_counts: [f64; STEP_SIZES.len()],
}

/// The correlation between a point and a proposal at `step_size`.
fn compute_correlation(step_size: f64) -> f64 {
    (1.0 - step_size * step_size).sqrt()
}

impl MoveKernel {
    pub fn new() -> Self {
        Self { accepted_counts: [1.0; STEP_SIZES.len()], proposed_counts: [2.0; STEP_SIZES.len()] }
    }

    fn compute_probabilities(&self) -> [f64; STEP_SIZES.len()] {
        let scores: [f64; STEP_SIZES.len()] = std::array::from_fn(|index| {
            let acceptance_rate = (self.accepted_counts[index] + 0.5) / (self.proposed_counts[index] + 1.0);
            (acceptance_rate * (1.0 - compute_correlation(STEP_SIZES[index]))).powi(2)
        });
        let max_score = scores.into_iter().fold(0.0, f64::max);
        scores.map(|score| score.max(MIN_RELATIVE_PROBABILITY * max_score))
    }

    /// Moves `current` at `inverse_temperature` until it is nearly independent of its start. Each sweep evaluates the
    /// whole generation at once. Returns the remaining correlation.
    pub fn move_generation(
        &mut self,
        current: &mut Generation,
        flow: &Flow,
        inverse_temperature: f64,
        evaluator: &mut Evaluator,
        stream: &mut Stream,
    ) -> Result<f64, Error> {
        let compute_log_weight = |generation: &Generation, group: usize| {
            let log_tempered = generation.log_reference[group] + generation.log_likelihood[group] * inverse_temperature;
            log_tempered - flow.evaluate_group(generation.points.group(group))
        };
        let group_count = current.points.group_count;
        let mut log_weights: Vec<Lanes> = (0..group_count).map(|group| compute_log_weight(current, group)).collect();
        let mut correlations = vec![Lanes::splat(1.0); group_count];
        let (mut sweep_count, mut mean_correlation) = (0, 1.0);
        while decisions::should_move_again(sweep_count, mean_correlation) {
            let probabilities = self.compute_probabilities();
            let indices: Vec<usize> = (0..group_count).map(|_| draw_index(probabilities.into_iter(), stream)).collect();
            let mut points = current.points.clone();
            for (group, &index) in indices.iter().enumerate() {
                flow.move_group(points.group_mut(group), STEP_SIZES[index], stream);
            }
            let proposed = evaluator.evaluate_generation(points, 3.0 * flow.density_cost())?;

            self.accepted_counts
                .iter_mut()
                .chain(&mut self.proposed_counts)
                .for_each(|count| *count *= STATISTICS_DECAY);
            for (group, (&index, log_weight)) in zip(&indices, &mut log_weights).enumerate() {
                let proposed_log_weight = compute_log_weight(&proposed, group);
                let is_accepted = stream.ln_uniforms().simd_lt(proposed_log_weight - *log_weight)
                    & proposed_log_weight.mask_where(f64::is_finite);
                let accept_values = |values: &mut Lanes, proposed| *values = is_accepted.select(proposed, *values);
                accept_values(log_weight, proposed_log_weight);
                accept_values(&mut current.log_reference[group], proposed.log_reference[group]);
                accept_values(&mut current.log_likelihood[group], proposed.log_likelihood[group]);
                let moved_correlation = correlations[group] * compute_correlation(STEP_SIZES[index]);
                accept_values(&mut correlations[group], moved_correlation);
                columns::copy_where(current.points.group_mut(group), is_accepted, proposed.points.group(group));
                self.accepted_counts[index] += is_accepted.count() as f64;
                self.proposed_counts[index] += LANES as f64;
            }
            sweep_count += 1;
            mean_correlation = crate::particles::sum_groups(&correlations) / (LANES * group_count) as f64;
        }
        Ok(mean_correlation)
    }
}
