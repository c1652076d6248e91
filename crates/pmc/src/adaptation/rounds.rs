//! The adaptation loop. Its decisions are in [`super::decisions`].

use essaim_math::{LANES, Stream};
use essaim_optimize::Objective;
use essaim_statistics::Weights;
use essaim_target::Target;

use super::add_components::{ComponentAdder, add_component_at};
use super::decisions::{self, GROUP_OVERHEAD_NS, MixtureSize, RoundStats, StallCounter, StopReason, UpdateStats};
use super::sample_history::{Sample, SampleHistory, WeightedSample};
use super::{AdaptationOptions, FittedProposal, em, flow_decisions, initialize, tails};
use crate::particles::flatten_groups;
use crate::weights::estimate_output_means;
use crate::{Context, Error, Round, WeightDiagnostic};

const MAX_ROUND_COUNT: usize = 40;
/// The weight of a component that a refit adds at a draw with a large weight.
const REFIT_COMPONENT_WEIGHT: f64 = 0.03;
/// The same beside a flow, where all components together have a small weight.
const FLOW_REFIT_COMPONENT_WEIGHT: f64 = 0.3;
/// A round adds at most this many components at its draws, plus half of the current component count.
const BASE_NEW_COMPONENT_COUNT: usize = 4;
const MAX_NEW_TAIL_COMPONENT_COUNT: usize = 16;
/// One component needs only one EM step, since its responsibilities are constant.
const MULTI_COMPONENT_EM_STEP_COUNT: usize = 2;

// A pass is one evaluation of the mixture at a sample, and one factorization.
const FACTORIZATION_CUBIC_COST_NS: f64 = 0.3;
const PASSES_PER_EM_STEP: usize = 3;
const OVERHEAD_PASSES_PER_UPDATE: usize = 3;
/// The estimate that is used before an update's step count is known.
const ESTIMATED_PASSES_PER_ROUND: f64 = 8.0;

impl FittedProposal {
    /// Adds components at `points`, which had large weights, and adapts again unless there is a grid.
    pub(crate) fn refit_at_points(
        &mut self,
        target: &mut dyn Target,
        options: AdaptationOptions,
        points: impl IntoIterator<Item = impl AsRef<[f64]>>,
        stream: &mut Stream,
        context: Context,
    ) -> Result<(), Error> {
        let weight = if self.mixture.has_flow() { FLOW_REFIT_COMPONENT_WEIGHT } else { REFIT_COMPONENT_WEIGHT };
        let mut objective = Objective::new(target);
        for point in points {
            add_component_at(&mut objective, &mut self.mixture, point.as_ref(), weight);
        }
        self.evaluation_count += objective.evaluation_count;
        if self.mixture.has_flow() {
            return self.refit_flow(target, options, stream, context);
        }
        if self.mixture.has_grid() {
            return Ok(());
        }
        self.run_rounds(target, options, stream, context)
    }

    pub(super) fn run_rounds(
        &mut self,
        target: &mut dyn Target,
        options: AdaptationOptions,
        stream: &mut Stream,
        context: Context,
    ) -> Result<(), Error> {
        let uses_stopping_rule = options.round_count.is_none();
        let mut history = SampleHistory::default();
        let mut stall_counter = StallCounter::default();
        let first_round_index = self.rounds.len();
        self.diagnostic = None;
        for index in 0..options.round_count.unwrap_or(MAX_ROUND_COUNT) {
            let initial_cost = self.cost;
            let size = self.mixture_size();
            let group_count = options
                .groups_per_round
                .unwrap_or_else(|| decisions::select_round_size(size, options, index, self.efficiency));
            let sample = self.draw_sample(target, group_count, stream, context)?;
            let round = self.record_round(target, &sample, index, options, stream);
            let pass_cost = self.estimate_pass_cost(group_count);
            if uses_stopping_rule
                && decisions::should_stop_before_update(round, self.has_non_mode_components(), pass_cost)
            {
                break;
            }

            let has_gradient = target.space().gradient_cost.is_some();
            if self.can_anneal(target.space(), options)
                && flow_decisions::should_abandon_mixture(round.efficiency, index + 1, has_gradient)
            {
                self.diagnostic = Some(WeightDiagnostic::NoProposal(round.efficiency));
                return Ok(());
            }

            history.push_round(&self.mixture, sample);
            let Some(pooled) = history.pool_rounds(decisions::select_min_ess(size, group_count)) else {
                if uses_stopping_rule && decisions::should_abort_on_zero_weights(index) {
                    break;
                }
                continue;
            };
            let layout = &self.mixture.layout;
            if let Some(mixture) = initialize::reselect_dependent_coordinates(target.space(), layout, &pooled, stream) {
                self.mixture = mixture;
                history.clear();
                continue;
            }

            let update_cost = ESTIMATED_PASSES_PER_ROUND * self.estimate_pass_cost(pooled.points.group_count);
            let round_cost = self.cost - initial_cost + update_cost;
            let is_adding_components = decisions::should_add_components(round, size, round_cost);
            let (added_component_count, predicted_efficiency) =
                self.update_mixture(target, &pooled, options, is_adding_components);
            stall_counter = stall_counter.record_round(round.efficiency, pooled.log_mean_weight, pooled.is_clipped);
            if pooled.is_clipped {
                history.clear();
            }

            let update = UpdateStats {
                added_component_count,
                predicted_efficiency,
                is_clipped: pooled.is_clipped,
                stalled_round_count: stall_counter.stalled_round_count,
                round_cost,
                cumulative_cost: self.cost,
            };
            if uses_stopping_rule && let Some(reason) = decisions::check_stopping_rule(round, update, options) {
                match reason {
                    StopReason::Converged(efficiency) => self.efficiency = efficiency,
                    StopReason::BudgetExceeded => {
                        self.diagnostic = round.has_heavy_weights.then_some(WeightDiagnostic::CostExceeded);
                    }
                    StopReason::Stalled => {}
                }
                break;
            }
        }
        let log_evidence = self.rounds[first_round_index..].last().and_then(|round| round.log_evidence);
        self.update_diagnostic(target.space().density_cost, options, log_evidence);
        Ok(())
    }

    /// Appends the statistics of `sample` to `rounds`, and sets `efficiency` to its measured value.
    pub(super) fn record_round(
        &mut self,
        target: &mut dyn Target,
        sample: &Sample,
        index: usize,
        options: AdaptationOptions,
        stream: &mut Stream,
    ) -> RoundStats {
        let weights = Weights::from_logs(&flatten_groups(&sample.compute_log_weights()));
        let mut round = Round::from_weights(&weights);
        if options.records_means {
            round.means = estimate_output_means(target, &sample.points, &weights, &mut stream.split());
        }
        let has_heavy_weights =
            decisions::has_heavy_weights(round.ess, weights.max_squared_weight_fraction(), round.pareto_k);
        self.efficiency = round.ess.max(1.0) / sample.points.particle_count() as f64;
        self.rounds.push(round);
        let space = target.space();
        let group_cost = space.density_cost + space.output_cost + GROUP_OVERHEAD_NS + self.mixture.cost();
        let ideal_sampling_cost = options.target.ess / LANES as f64 * group_cost;
        RoundStats { index, efficiency: self.efficiency, has_heavy_weights, ideal_sampling_cost }
    }

    /// Sets the diagnostic if the final mixture is too inefficient, is too expensive, or misses a mode.
    fn update_diagnostic(&mut self, density_cost: f64, options: AdaptationOptions, log_evidence: Option<f64>) {
        if options.round_count.is_none() {
            let last_round_ess = self.rounds.last().map(|round| round.ess);
            let group_cost = density_cost + self.mixture.cost();
            let diagnostic =
                decisions::diagnose_final_mixture(self.efficiency, last_round_ess, group_cost, options.target);
            self.diagnostic = diagnostic.or(self.diagnostic.take());
        }
        let has_missed_mode = log_evidence
            .is_some_and(|log_evidence| self.modes.iter().any(|mode| mode.is_missed_by(&self.mixture, log_evidence)));
        self.diagnostic = self.diagnostic.take().or(has_missed_mode.then_some(WeightDiagnostic::MissedRegion));
    }

    fn mixture_size(&self) -> MixtureSize {
        MixtureSize {
            dense_count: self.mixture.layout.dense_count,
            conditional_count: self.mixture.layout.conditional_count(),
            component_count: self.mixture.component_count(),
        }
    }

    fn estimate_pass_cost(&self, group_count: usize) -> f64 {
        let factorization_cost = FACTORIZATION_CUBIC_COST_NS * (self.mixture.layout.dense_count as f64).powi(3);
        group_count as f64 * self.mixture.density_cost() + factorization_cost
    }

    /// Refits the mixture to `sample`. Returns the number of added components and the predicted efficiency.
    fn update_mixture(
        &mut self,
        target: &mut dyn Target,
        sample: &WeightedSample,
        options: AdaptationOptions,
        is_adding_components: bool,
    ) -> (usize, f64) {
        let mut added_count = 0;
        if is_adding_components {
            let max_count = BASE_NEW_COMPONENT_COUNT + self.mixture.component_count() / 2;
            added_count += self.add_components(target, sample, max_count, ComponentAdder::add_at_large_weights);
        }
        let step_count = if self.mixture.component_count() == 1 { 1 } else { MULTI_COMPONENT_EM_STEP_COUNT };
        let uses_control_variate = decisions::should_use_control_variate(self.efficiency, sample.is_clipped);
        for _ in 0..step_count {
            let masses = em::update_components(&mut self.mixture, sample, uses_control_variate);
            self.update_weights(&masses, sample.is_clipped);
        }
        let pass_count = PASSES_PER_EM_STEP * step_count + OVERHEAD_PASSES_PER_UPDATE;
        self.cost += pass_count as f64 * self.estimate_pass_cost(sample.points.group_count);

        let has_non_mode_components = self.has_non_mode_components();
        let predicted_efficiency = if sample.is_clipped {
            self.efficiency
        } else {
            let min_weights = decisions::select_min_layer_weights(options.failure_count, has_non_mode_components);
            tails::optimize_layer_weights(&mut self.mixture, sample, min_weights)
        };
        if decisions::should_search_tails(
            is_adding_components,
            has_non_mode_components,
            self.mixture.layout.dense_count,
        ) {
            added_count +=
                self.add_components(target, sample, MAX_NEW_TAIL_COMPONENT_COUNT, ComponentAdder::add_in_tails);
        }
        (added_count, predicted_efficiency)
    }

    /// Whether a component other than the first was not initialized at a mode.
    fn has_non_mode_components(&self) -> bool {
        self.mixture.components.iter().skip(1).any(|component| !component.is_mode_component)
    }

    /// Adds up to `max_count` components by `strategy`, and returns their number.
    fn add_components<'a, 't>(
        &'a mut self,
        target: &'t mut dyn Target,
        sample: &'a WeightedSample,
        max_count: usize,
        strategy: fn(&mut ComponentAdder<'a, 't>),
    ) -> usize {
        let initial_count = self.mixture.component_count();
        let mut adder = ComponentAdder::new(target, &mut self.mixture, sample, max_count);
        strategy(&mut adder);
        self.evaluation_count += adder.objective.evaluation_count;
        self.cost += adder.objective.cost;
        adder.mixture.component_count() - initial_count
    }

    /// Sets the components' weights from their estimated `masses`, and removes the negligible components.
    fn update_weights(&mut self, masses: &[f64], is_clipped: bool) {
        let max_mass = masses.iter().copied().fold(0.0, f64::max);
        let mut remaining_masses = masses.iter();
        self.mixture.components.retain_mut(|component| {
            let mass = remaining_masses.next().copied().unwrap_or(0.0);
            let weight = decisions::select_component_weight(
                mass,
                max_mass,
                masses.len(),
                component.is_mode_component,
                is_clipped,
            );
            component.weight = weight.unwrap_or(0.0);
            weight.is_some()
        });
        self.mixture.normalize_weights();
    }
}
