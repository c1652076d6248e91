//! Trials of kernels whose effective draws may be cheaper than those of the assigned kernels.

use essaim_math::{LANES, Stream};
use essaim_mcmc::{Autocorrelations, ChainState, EfficiencyModel, Gibbs, Kernel, Slice, Sweep};
use essaim_pmc::{AdaptationTarget, FittedProposal, Mixture, WeightDiagnostic};
use essaim_target::ParameterSpace;

use super::autocorrelation::MixingStats;
use super::window::{WindowRunner, WindowStats};
use crate::chains::IndependenceSampler;
use crate::lanes::find_max;
use crate::thresholds::{independence, schedule, selection};
use crate::{Error, Statistics};

fn is_clearly_cheaper(candidate: &WindowStats, current: &WindowStats) -> bool {
    candidate.thinning.cost < selection::MAX_COST_RATIO * current.thinning.cost
}

/// Returns true if the part of the projected cost that is not storage justifies a search for conditionals.
fn should_try_gibbs(current: &WindowStats, model: EfficiencyModel) -> bool {
    let max_saving = model.project_run_cost(current.thinning.cost) * (1.0 - model.storage_cost / current.thinning.cost);
    max_saving >= selection::GIBBS_MIN_SAVING
}

/// Returns true if HMC needs many steps and still mixes slowly, and a slice trial is a small part of the projected run.
fn should_try_slice_sampler(hmc: &WindowStats, space: &ParameterSpace, model: EfficiencyModel) -> bool {
    let evaluation_count = selection::SLICE_EVALUATIONS_PER_COORDINATE * space.dimension() as f64;
    let sweep_cost = evaluation_count * (space.density_cost + selection::SLICE_EVALUATION_OVERHEAD);
    let trial_cost = selection::SLICE_TRIAL_LENGTH as f64 * sweep_cost;
    space.dimension() <= selection::SLICE_MAX_DIMENSION
        && hmc.mixing.within_lane_time >= selection::SLICE_MIN_AUTOCORRELATION_TIME
        && hmc.iteration_cost > selection::SLICE_MIN_GRADIENTS_PER_ITERATION * space.gradient_cost.unwrap_or(0.0)
        && trial_cost < selection::MAX_TRIAL_COST_FRACTION * model.project_run_cost(hmc.thinning.cost)
}

/// Returns the length of a NUTS trial, if HMC mixes slowly and the trial is a small part of the projected run.
fn select_nuts_trial_length(hmc: &WindowStats, model: EfficiencyModel) -> Option<usize> {
    let length = (selection::NUTS_TRIAL_TIMES * hmc.mixing.autocorrelation_time) as usize;
    let trial_cost = selection::NUTS_COST_RATIO * length as f64 * hmc.iteration_cost;
    let should_try = hmc.mixing.autocorrelation_time >= selection::NUTS_MIN_AUTOCORRELATION_TIME
        && hmc.has_mixed()
        && trial_cost < selection::MAX_TRIAL_COST_FRACTION * model.project_run_cost(hmc.thinning.cost);
    should_try.then_some(length)
}

/// Returns true if enough windows have run to consider an independence proposal before warm-up ends. Slow chains must
/// first show that they stay slow.
pub(super) fn is_proposal_fit_due(current: &WindowStats, window_count: usize, is_multimodal: bool) -> bool {
    let min_window_count = if is_multimodal {
        schedule::MIN_WINDOW_COUNT
    } else if current.has_mixed() {
        independence::MIXED_WINDOW_COUNT
    } else {
        independence::UNMIXED_WINDOW_COUNT
    };
    window_count >= min_window_count
}

/// Returns the statistics that a fitted proposal must beat. The kernel of slow coordinates looks efficient until it
/// meets a tail that warm-up has missed, whereas the weights of a fitted proposal check its tails.
pub(super) fn discount_slow_coordinates(current: &WindowStats, space: &ParameterSpace) -> WindowStats {
    let mut baseline = current.clone();
    if !space.slow_coordinates.is_empty() && space.standardised.is_empty() {
        baseline.thinning.cost *= independence::SLOW_KERNEL_COST_MULTIPLIER;
    }
    baseline
}

/// Returns true if a good independence proposal would save more than the cost of fitting it.
pub(super) fn is_proposal_cost_effective(
    current: &WindowStats,
    space: &ParameterSpace,
    model: EfficiencyModel,
) -> bool {
    let step_cost = space.density_cost
        + independence::STEP_BASE_COST
        + independence::STEP_COST_PER_COORDINATE * space.dimension() as f64;
    let autocorrelation = independence::BEST_AUTOCORRELATION;
    let best_case =
        model.optimize_thinning(Autocorrelations { bulk: autocorrelation, folded: autocorrelation }, step_cost);
    let total_cost =
        model.project_run_cost(best_case.cost) + independence::FIT_STEP_COUNT * step_cost + independence::FIT_BASE_COST;
    total_cost < selection::MAX_COST_RATIO * model.project_run_cost(current.thinning.cost)
}

/// Predicts the mixing of an independence sampler from its acceptance rate and the ESS per draw of its weights.
fn predict_independence_mixing(acceptance_rate: f64, weight_efficiency: f64, current: &MixingStats) -> MixingStats {
    let autocorrelation = 1.0 - independence::ACCEPTANCE_DISCOUNT * acceptance_rate.min(weight_efficiency);
    MixingStats {
        autocorrelations: Autocorrelations { bulk: autocorrelation, folded: autocorrelation },
        autocorrelation_time: 2.0 / (1.0 - autocorrelation),
        ..current.clone()
    }
}

/// Each trial returns the statistics of its kernel if that has replaced the current ones.
impl WindowRunner<'_, '_, '_> {
    /// Runs `candidate` for a window, and retains it if it is clearly cheaper.
    fn evaluate_candidate(
        &mut self,
        candidate: Sweep,
        length: usize,
        current: &WindowStats,
    ) -> Result<Option<WindowStats>, Error> {
        let current_kernels = std::mem::replace(&mut self.kernel.local_kernels, candidate);
        let trial = self.run_window(length, true)?;
        if trial.has_mixed() && is_clearly_cheaper(&trial, current) {
            return Ok(Some(trial));
        }
        self.kernel.local_kernels = current_kernels;
        Ok(None)
    }

    /// Tries Gibbs sampling in place of a sweep with HMC, if every full conditional can be drawn.
    pub fn try_gibbs(&mut self, current: &WindowStats) -> Result<Option<WindowStats>, Error> {
        let space = self.target.space();
        let has_hamiltonian =
            self.kernel.local_kernels.kernels.iter().any(|kernel| matches!(kernel, Kernel::Hamiltonian(_)));
        if !has_hamiltonian || !space.sum_constraints.is_empty() || !should_try_gibbs(current, self.efficiency_model) {
            return Ok(None);
        }
        let Ok(gibbs) = Gibbs::try_new(self.target, (0..space.dimension()).collect()) else { return Ok(None) };
        self.evaluate_candidate(Sweep { kernels: vec![gibbs.into()] }, selection::GIBBS_TRIAL_LENGTH, current)
    }

    pub fn is_slice_trial_justified(&self, current: &WindowStats) -> bool {
        matches!(self.kernel.local_kernels.kernels[..], [Kernel::Hamiltonian(_)])
            && should_try_slice_sampler(current, self.target.space(), self.efficiency_model)
    }

    /// Tries slice sampling, which is not slowed by support boundaries or by a discontinuous or oscillating gradient.
    pub fn try_slice_sampler(&mut self, current: &WindowStats) -> Result<Option<WindowStats>, Error> {
        let slice = Slice::new((0..self.target.space().dimension()).collect());
        self.evaluate_candidate(Sweep { kernels: vec![slice.into()] }, selection::SLICE_TRIAL_LENGTH, current)
    }

    /// Tries NUTS in place of HMC, which mixes slowly when the local scale varies over the posterior.
    pub fn try_nuts(&mut self, current: &WindowStats) -> Result<Option<WindowStats>, Error> {
        let Some(length) = select_nuts_trial_length(current, self.efficiency_model) else { return Ok(None) };
        let mut candidate = self.kernel.local_kernels.clone();
        let Some(Kernel::Hamiltonian(hmc)) = candidate.kernels.pop() else { return Ok(None) };
        candidate.kernels.push(hmc.into_nuts().into());
        self.evaluate_candidate(candidate, length, current)
    }

    /// Fits an independence proposal. It is added to the local kernels if the chains need it to move between modes, or
    /// if it is cheaper. It replaces them if `may_replace` and it is also reliable.
    pub fn try_independence_sampler(
        &mut self,
        current: &WindowStats,
        may_replace: bool,
        stream: &mut Stream,
        statistics: &mut Statistics,
    ) -> Result<Option<WindowStats>, Error> {
        let (model, is_required) = (self.efficiency_model, self.is_multimodal);
        let local_run_cost = model.project_run_cost(current.thinning.cost);
        let cost_budget = if is_required { f64::INFINITY } else { local_run_cost.min(independence::MAX_FIT_COST) };
        let job_cost = self.target.space().density_cost * model.target_ess / LANES as f64;
        let result = self.context.run_pmc("fitting a proposal", job_cost, |context| {
            essaim_pmc::fit_proposal(
                self.target,
                AdaptationTarget { ess: model.target_ess, cost_budget },
                stream,
                context,
            )
        });
        let fit = match result {
            Ok(fit) => fit,
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Err(_) => return Ok(None),
        };
        statistics.densities += fit.evaluation_count;
        let is_optional = !is_required && current.has_mixed();
        if fit.diagnostic == Some(WeightDiagnostic::CostExceeded) || fit.diagnostic.is_some() && is_optional {
            return Ok(None);
        }

        let max_local_log_weight = self.find_max_local_log_weight(&fit.mixture);
        let mut trial_state = ChainState::new(self.batch.point().to_vec(), stream.split());
        let (trial, sampler) =
            self.run_independence_trial(&fit, independence::TRIAL_LENGTH, &mut trial_state, &current.mixing);
        let is_covering = !sampler.exceeds_mean_weight(max_local_log_weight, independence::UNCOVERED_WEIGHT_RATIO);
        let is_cheaper = is_clearly_cheaper(&trial, current);
        let independence_only = may_replace && is_covering && fit.diagnostic.is_none() && is_cheaper;
        if is_required || is_cheaper {
            statistics.rounds = fit.rounds;
            self.batch.chains.state = trial_state;
            self.kernel.proposal = Some(fit.mixture);
            self.kernel.independence_only = independence_only;
        }
        Ok(independence_only.then_some(trial))
    }

    /// Advances `state` by `length` independence steps from `fit`, and predicts their mixing.
    pub fn run_independence_trial(
        &mut self,
        fit: &FittedProposal,
        length: usize,
        state: &mut ChainState,
        current: &MixingStats,
    ) -> (WindowStats, IndependenceSampler) {
        let mut sampler = IndependenceSampler::default();
        for _ in 0..length {
            sampler.apply_transition(&fit.mixture, self.target, state);
        }
        self.iteration_count += length;
        self.stats += sampler.stats;
        let acceptance_rate = sampler.stats.acceptance_rate().unwrap_or(0.0);
        let mixing = predict_independence_mixing(acceptance_rate, fit.efficiency, current);
        let iteration_cost = sampler.stats.cost / length as f64;
        (WindowStats::new(length, mixing, iteration_cost, self.efficiency_model), sampler)
    }

    /// Runs a few local iterations, and returns their largest log weight under `proposal`. The chains came from
    /// dispersed initial values by local moves, so they can be in regions that the proposal misses.
    fn find_max_local_log_weight(&mut self, proposal: &Mixture) -> f64 {
        let (mut sampler, mut max_log_weight) = (IndependenceSampler::default(), f64::NEG_INFINITY);
        for _ in 0..independence::COVERAGE_ITERATIONS {
            self.kernel.apply_transition(self.target, &mut self.batch);
            let log_weights = sampler.compute_log_weight(proposal, self.target, &mut self.batch.chains.state);
            max_log_weight = max_log_weight.max(find_max(log_weights));
        }
        self.batch.chains.state.reset_step_size_factor();
        self.iteration_count += independence::COVERAGE_ITERATIONS;
        self.stats += sampler.stats;
        max_log_weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: EfficiencyModel = WindowStats::TEST_MODEL;

    fn build_space(continuous_count: usize) -> ParameterSpace {
        ParameterSpace { continuous_count, density_cost: 100.0, gradient_cost: Some(200.0), ..Default::default() }
    }

    #[test]
    fn requires_clear_saving_from_candidate() {
        let current = WindowStats::from_time(100, 1.0, 9000.0);
        let is_cheaper = |cost| is_clearly_cheaper(&WindowStats::from_time(100, 1.0, cost), &current);
        assert_eq!([6000.0, 7000.0].map(is_cheaper), [true, false]);
    }

    #[test]
    fn tries_gibbs_and_proposal_only_if_iterations_are_expensive() {
        for (iteration_cost, expected) in [(1000.0, false), (1e5, true)] {
            let current = WindowStats::from_time(100, 1.0, iteration_cost);
            assert_eq!(should_try_gibbs(&current, MODEL), expected);
            assert_eq!(is_proposal_cost_effective(&current, &build_space(2), MODEL), expected);
        }
    }

    #[test]
    fn tries_slice_sampler_only_for_slow_long_trajectories_in_low_dimensions() {
        let should_try = |time, iteration_cost, dimension| {
            should_try_slice_sampler(&WindowStats::from_time(100, time, iteration_cost), &build_space(dimension), MODEL)
        };
        assert!(should_try(20.0, 1e6, 2));
        assert!(!should_try(4.0, 1e6, 2) && !should_try(20.0, 2000.0, 2) && !should_try(20.0, 1e6, 41));
        assert!(!should_try(5.0, 2001.0, 40));
    }

    #[test]
    fn tries_nuts_only_for_slow_chains_that_have_mixed() {
        let select_length = |time| select_nuts_trial_length(&WindowStats::from_time(100, time, 1e4), MODEL);
        assert_eq!([7.0, 10.0, 30.0].map(select_length), [None, Some(50), None]);
    }

    #[test]
    fn fits_proposal_earlier_for_multimodal_or_unmixed_chains() {
        let find_first_window = |time, is_multimodal| {
            (0..20).find(|&index| is_proposal_fit_due(&WindowStats::from_time(100, time, 1.0), index, is_multimodal))
        };
        assert_eq!(find_first_window(1.0, true), Some(3));
        assert_eq!([50.0, 1.0].map(|time| find_first_window(time, false)), [Some(5), Some(7)]);
    }

    #[test]
    fn predicts_mixing_from_worse_of_acceptance_and_weights() {
        let current = WindowStats::from_time(100, 1.0, 1.0).mixing;
        assert_eq!(predict_independence_mixing(1.0, 0.5, &current).autocorrelations.bulk, 0.625);
    }
}
