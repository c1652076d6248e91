//! Fits a flow to an annealed population, and refines it by rounds of importance sampling.
//!
//! The population and the mode search check each other. A mode that the population lost gets a component, and the
//! proposal must cover the population and reproduce its evidence.

use std::iter::zip;

use essaim_math::matrix::Matrix;
use essaim_math::{LANES, Lanes, Stream};
use essaim_optimize::Mode;
use essaim_statistics::Weights;
use essaim_target::{ParameterSpace, Target};

use super::extrapolation::are_modes_unequal;
use super::flow_decisions::FlowSchedule;
use super::missed_modes::{Coverage, MissedModeSearch};
use super::sample_history::{SampleHistory, WeightedSample, evaluate_mixture};
use super::{AdaptationOptions, FittedProposal, ModeRecord, flow_decisions};
use crate::flow::Flow;
use crate::mixture::{Component, Layout};
use crate::particles::{ParticleSet, flatten_groups};
use crate::persistent::{AnnealedPopulation, Evaluator, anneal_population, resample_for_fit};
use crate::weights::compute_log_weights;
use crate::{Context, Error, Mixture, WeightDiagnostic};

/// The cost at which annealing is aborted, in estimated nanoseconds and in evaluations. It needs to exceed both.
const ANNEALING_BUDGET_NS: f64 = 2e10;
const ANNEALING_EVALUATION_BUDGET: f64 = 5e5;
/// The ESS of a second population that only searches for modes, if the first may have lost some.
const LARGE_POPULATION_ESS: f64 = 4096.0;
/// The radial layers of the components beside a flow, which are only defensive.
const DEFENSIVE_LAYER_WEIGHTS: [f64; 3] = [0.4, 0.3, 0.3];

/// A flow, the points of each of its maps, and the log integral of the target over the region that they cover.
struct FlowFit {
    flow: Flow,
    clusters: Vec<ParticleSet>,
    log_evidence: f64,
}

impl FittedProposal {
    /// Replaces the proposal by a flow. It is unchanged if the population does not reach the posterior.
    pub(crate) fn anneal(
        &mut self,
        target: &mut dyn Target,
        options: AdaptationOptions,
        stream: &mut Stream,
        context: Context,
    ) -> Result<(), Error> {
        self.has_annealed = true;
        let space = target.space().clone();
        let mut evaluator = Evaluator::new(target, self.evaluation_count, stream, context)?;
        let population = anneal_population(
            &mut evaluator,
            flow_decisions::select_population_ess(space.dimension()),
            select_budget(&space),
            &mut self.rounds,
            stream,
        );
        self.evaluation_count = evaluator.evaluation_count;
        let Some(population) = population? else { return Ok(()) };
        let generation_count = self.rounds.len();

        let (flow, clusters) = Flow::fit(&population.particles.points, population.ess);
        self.mixture = build_mixture(&space, &FlowFit { flow, clusters, log_evidence: population.log_evidence }, &[]);
        let Some(fit) = self.refine_flow(evaluator.target, Some(&population), options, stream, context)? else {
            return Ok(());
        };
        evaluator.evaluation_count = self.evaluation_count;
        let missed_modes = self.find_missed_modes(&mut evaluator, &fit, &population, stream)?;
        (self.evaluation_count, self.cost) = (evaluator.evaluation_count, self.cost + evaluator.cost);
        let mut log_evidence = fit.log_evidence;
        if !missed_modes.is_empty() {
            self.modes.extend(missed_modes.iter().map(ModeRecord::from_mode));
            self.mixture = build_mixture(&space, &fit, &missed_modes);
            let refit = self.refine_flow(target, None, options, stream, context)?;
            log_evidence = refit.map_or(log_evidence, |refit| refit.log_evidence);
        }

        let log_proposal = evaluate_mixture(&self.mixture, &population.particles.points);
        let log_weights =
            flatten_groups(&compute_log_weights(&population.particles.compute_log_target(), &log_proposal));
        let is_missed = |log_weight: &&f64| flow_decisions::is_particle_missed(**log_weight - log_evidence);
        let missed_fraction = log_weights.iter().filter(is_missed).count() as f64 / log_weights.len() as f64;
        let excess = population.log_evidence - log_evidence;
        if self.is_search_truncated
            || !flow_decisions::agrees_with_population(missed_fraction, excess, generation_count)
        {
            self.diagnostic = Some(WeightDiagnostic::MissedRegion);
        }
        Ok(())
    }

    /// Returns the modes with significant mass that `fit` does not cover, and updates `is_search_truncated`.
    fn find_missed_modes(
        &mut self,
        evaluator: &mut Evaluator,
        fit: &FlowFit,
        population: &AnnealedPopulation,
        stream: &mut Stream,
    ) -> Result<Vec<Mode>, Error> {
        let space = evaluator.target.space().clone();
        let coverage = Coverage { flow: &fit.flow, log_evidence: fit.log_evidence };
        let mut search = MissedModeSearch::new(evaluator, coverage);
        let known_modes = self.modes.iter().filter(|mode| mode.is_missed_by_flow(coverage));
        let starts: Vec<Vec<f64>> = known_modes.map(|mode| mode.point.clone()).collect();
        search.search_from_points(&starts)?;
        // A population that found every known mode by itself has no reason to have lost the unknown ones.
        self.is_search_truncated &= !starts.is_empty();
        let centers: Vec<Vec<f64>> = fit.clusters.iter().map(|cluster| cluster.extract_particle(0)).collect();
        let build_proposal = |modes: &[Mode]| build_mixture(&space, fit, modes);
        self.is_search_truncated |= search.search_everywhere(&centers, &population.history, build_proposal, stream)?;

        let outcome = search.search_by_extrapolation(&fit.clusters, stream)?;
        if outcome.has_new_modes {
            self.is_search_truncated |= search.search_everywhere(&[], &population.history, build_proposal, stream)?;
        }

        let components = build_proposal(&search.collect_missed_modes()).components;
        let compute_log_volume = |component: &Component| component.lower_factor().diagonal().map(f64::ln).sum();
        if outcome.has_unscreened_unequal_modes
            && flow_decisions::can_population_lose_modes(space.dimension())
            && are_modes_unequal(components.iter().map(compute_log_volume))
            && let Some(larger) = anneal_population(
                search.evaluator,
                LARGE_POPULATION_ESS,
                select_budget(&space),
                &mut Vec::new(),
                stream,
            )?
        {
            self.is_search_truncated |= search.search_everywhere(&[], &larger.history, build_proposal, stream)?;
        }
        Ok(search.collect_missed_modes())
    }

    /// Adapts a flow further, after its draws had heavy weights.
    pub(super) fn refit_flow(
        &mut self,
        target: &mut dyn Target,
        options: AdaptationOptions,
        stream: &mut Stream,
        context: Context,
    ) -> Result<(), Error> {
        self.refine_flow(target, None, options, stream, context).map(drop)
    }

    /// Refits the flow to fresh draws, and to `population` if they agree with it, while that lowers the total cost.
    /// Returns the last fit, unless all weights were zero.
    fn refine_flow(
        &mut self,
        target: &mut dyn Target,
        population: Option<&AnnealedPopulation>,
        options: AdaptationOptions,
        stream: &mut Stream,
        context: Context,
    ) -> Result<Option<FlowFit>, Error> {
        let dimension = target.space().dimension();
        let (mut history, mut schedule) = (SampleHistory::default(), FlowSchedule::new(options.failure_count));
        let mut frontier_log_density = f64::INFINITY;
        loop {
            let group_count = schedule.select_group_count(dimension);
            let sample = self.draw_sample(target, group_count, stream, context)?;
            let round = self.record_round(target, &sample, 0, options, stream);
            history.push_round(&self.mixture, sample);
            self.diagnostic = flow_decisions::diagnose_flow(self.efficiency);
            let Some(pooled) = history.pool_rounds(flow_decisions::select_min_flow_ess(dimension)) else {
                return Ok(None);
            };
            let log_evidence = pooled.log_mean_weight;
            let indices = resample_for_fit(&flatten_groups(&pooled.weights), pooled.ess, stream);
            let (mut points, mut ess) = (pooled.points.select_particles(&indices), pooled.ess);
            let frontier_mass = measure_mass_above(&pooled, frontier_log_density);
            let is_final =
                !schedule.record_round(round, log_evidence, frontier_mass, LANES * group_count, options.target.ess);
            let (tilted_weights, tilted_ess) = tilt_weights(&pooled);
            let tilted_ess = tilted_ess.min(flow_decisions::select_tilted_ess_ratio(is_final) * ess);
            let tilted_indices = resample_for_fit(&tilted_weights, tilted_ess, stream);
            points.append(&pooled.points.select_particles(&tilted_indices));
            let get_log_density = |index: &usize| pooled.log_target[index / LANES][index % LANES];
            frontier_log_density = indices.iter().chain(&tilted_indices).map(get_log_density).fold(f64::MIN, f64::max);
            if let Some(population) = population
                && !flow_decisions::has_population_lagged(log_evidence - population.log_evidence)
            {
                points.append(&population.particles.points);
                ess += population.ess;
            }
            let (flow, clusters) = Flow::fit(&points, ess);
            self.cost += Flow::estimate_fit_cost(&points);
            let fit = FlowFit { flow, clusters, log_evidence };
            let previous = std::mem::replace(&mut self.mixture, build_mixture(target.space(), &fit, &[]));
            // The flow now has the mass of these modes, unless it was too small to fit.
            let mode_components = previous.components.into_iter().filter(|component| component.is_mode_component);
            self.mixture.components.extend(mode_components);
            self.mixture.normalize_weights();

            if is_final {
                let has_missed_mode = self.modes.iter().any(|mode| mode.is_missed_by(&self.mixture, log_evidence));
                self.diagnostic = self.diagnostic.take().or(has_missed_mode.then_some(WeightDiagnostic::MissedRegion));
                return Ok(Some(fit));
            }
        }
    }
}

fn select_budget(space: &ParameterSpace) -> f64 {
    ANNEALING_BUDGET_NS.max(ANNEALING_EVALUATION_BUDGET * space.density_cost / LANES as f64)
}

/// Returns the fraction of the mass of `sample` at which the target exceeds `log_density`.
fn measure_mass_above(sample: &WeightedSample, log_density: f64) -> f64 {
    let select_weights = |(&weights, log_target): (&Lanes, &Lanes)| {
        log_target.mask_where(|value| value > log_density).select(weights, Lanes::ZERO).sum()
    };
    zip(&sample.weights, &sample.log_target).map(select_weights).sum()
}

/// Returns the weights and the ESS of `sample` at an inverse temperature above 1.
///
/// Tempering stalls where mass spreads over many orders of magnitude of volume, as in the neck of a funnel. A flow that
/// is also fitted to these weights reaches further towards high densities in each round, until the mass ends.
fn tilt_weights(sample: &WeightedSample) -> (Vec<f64>, f64) {
    let (weights, log_target) = (flatten_groups(&sample.weights), flatten_groups(&sample.log_target));
    let pairs = || zip(&weights, &log_target).filter(|(weight, _)| **weight > 0.0);
    let mean: f64 = pairs().map(|(weight, value)| weight * value).sum();
    let std_dev = pairs().map(|(weight, value)| weight * (value - mean).powi(2)).sum::<f64>().sqrt();
    let tilt_weight =
        |(weight, value): (&f64, &f64)| weight.ln() + flow_decisions::compute_log_tilt((value - mean) / std_dev);
    let tilted = Weights::from_logs(&Vec::from_iter(zip(&weights, &log_target).map(tilt_weight)));
    (tilted.normalised().to_vec(), tilted.ess())
}

/// Returns the flow with a defensive component for each of its clusters, and a component at each of `missed_modes`.
fn build_mixture(space: &ParameterSpace, fit: &FlowFit, missed_modes: &[Mode]) -> Mixture {
    let FlowFit { flow, clusters, log_evidence } = fit;
    let coordinates = Vec::from_iter(0..space.dimension());
    let layout = Layout::for_space(space, &coordinates, &clusters[0].extract_particle(0), |_| 0.0);
    let point_count: usize = clusters.iter().map(ParticleSet::particle_count).sum();
    let relative_masses: Vec<f64> = missed_modes.iter().map(|mode| (mode.log_mass() - log_evidence).exp()).collect();
    let (flow_weight, defensive_weight, mode_weights) = flow_decisions::select_flow_weights(&relative_masses);
    let mut components = Vec::new();
    for cluster in clusters {
        let mut component = Component::from_particles(&layout, cluster);
        component.weight = defensive_weight * cluster.particle_count() as f64 / point_count as f64;
        components.push(component);
    }
    for (mode, weight) in zip(missed_modes, mode_weights) {
        let coefficients = Matrix::zeros(coordinates.len(), 0);
        let mut component =
            Component::new(&layout, mode.point.clone(), &mode.covariance_factor, coefficients, Vec::new());
        (component.weight, component.is_mode_component) = (weight, true);
        components.push(component);
    }
    let mut mixture = Mixture::new(layout, components);
    if missed_modes.is_empty() {
        mixture.radial.layer_weights = DEFENSIVE_LAYER_WEIGHTS;
    }
    mixture.flow = Some((flow_weight, flow.clone()));
    mixture
}
