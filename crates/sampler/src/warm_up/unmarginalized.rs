//! Gibbs sampling of the model as written, as a candidate. Summing out labels can leave a density that is much harder
//! than their full conditionals, as in a topic model.

use essaim_math::{Lanes, Stream};
use essaim_mcmc::EfficiencyModel;
use essaim_target::Target;

use super::autocorrelation::Trace;
use super::window::{WindowRunner, WindowStats};
use crate::chains::{Chains, WarmupEvent};
use crate::context::RunContext;
use crate::lanes::find_max;
use crate::thresholds::{selection, unmarginalized};
use crate::{Error, Progress};

/// Adapted chains on [`Target::build_unmarginalized`].
pub(super) struct Candidate {
    chains: Chains,
    target: Box<dyn Target>,
    model: EfficiencyModel,
    /// The mixing of its outputs in its last window. That of its coordinates says little, since labels may switch or not.
    window: Option<WindowStats>,
    /// The least and the greatest value of each traced output in that window.
    output_ranges: Vec<(f64, f64)>,
}

/// Returns true if the current kernels have cost, and would still cost, so much that a trial is a small addition.
/// `sweep_cost` estimates one iteration of the candidate, and `remaining_cost` the rest of the current run.
pub(super) fn is_trial_justified(spent_cost: f64, remaining_cost: f64, sweep_cost: f64, is_adapted: bool) -> bool {
    let min_spent_cost = unmarginalized::MIN_SPENT_SWEEPS * sweep_cost;
    (is_adapted || spent_cost > min_spent_cost.max(unmarginalized::MIN_SPENT_COST))
        && remaining_cost > (unmarginalized::MIN_REMAINING_SWEEPS * sweep_cost).max(unmarginalized::MIN_REMAINING_COST)
}

fn select_traced_outputs(output_count: usize) -> impl Iterator<Item = usize> + Clone {
    (0..output_count).step_by(output_count.div_ceil(unmarginalized::MAX_TRACED_OUTPUT_COUNT).max(1))
}

fn has_mixed(window: &WindowStats) -> bool {
    unmarginalized::MIN_MIXING_TIMES * window.mixing.autocorrelation_time <= window.length as f64
}

impl Candidate {
    pub fn new(chains: Chains, target: Box<dyn Target>, model: EfficiencyModel) -> Self {
        Self { chains, target, model, window: None, output_ranges: Vec::new() }
    }

    /// Runs windows of doubling length until it mixes, or until mixing that slowly could not make its run clearly cheaper
    /// than `remaining_cost`. Returns whether it is.
    pub fn test_cheaper(&mut self, remaining_cost: f64, context: &mut RunContext) -> Result<bool, Error> {
        let model = self.model;
        let is_cheaper =
            |draw_cost: f64| model.project_run_cost(draw_cost) < selection::MAX_COST_RATIO * remaining_cost;
        loop {
            let length = match &self.window {
                Some(window) if has_mixed(window) => return Ok(is_cheaper(window.thinning.cost)),
                Some(window) => 2 * window.length,
                None => unmarginalized::WARMUP_LENGTH,
            };
            let min_time = (length / 2) as f64 / unmarginalized::MIN_MIXING_TIMES;
            if length > unmarginalized::MAX_WINDOW_LENGTH || !is_cheaper(min_time * self.chains.iteration_cost) {
                return Ok(false);
            }
            self.run_window(length, context)?;
        }
    }

    fn run_window(&mut self, length: usize, context: &mut RunContext) -> Result<(), Error> {
        let (target, chains) = (&mut *self.target, &mut self.chains);
        let mut outputs = vec![Lanes::ZERO; target.space().output_count];
        let traced = select_traced_outputs(outputs.len());
        let mut trace = Trace::new(traced.clone().count(), length);
        self.output_ranges = vec![(f64::INFINITY, f64::NEG_INFINITY); traced.clone().count()];
        for completed_count in 0..length {
            // Every batch runs, because these windows are also the burn-in.
            chains.batches.iter_mut().for_each(|batch| chains.kernel.apply_transition(target, batch));
            chains.batches[0].chains.state.write_outputs(target, &mut outputs);
            trace.push(traced.clone().map(|output| outputs[output]).chain([Lanes::ZERO]));
            for ((min, max), output) in self.output_ranges.iter_mut().zip(traced.clone()) {
                (*min, *max) = (min.min(-find_max(-outputs[output])), max.max(find_max(outputs[output])));
            }
            let progress = Progress { stage: "trying Gibbs sampling", completed_count, planned_count: Some(length) };
            context.report_progress(chains.iteration_cost * chains.batches.len() as f64, progress)?;
        }
        let statistics = &mut chains.warmup.statistics;
        statistics.densities += chains.batches.iter_mut().map(|batch| batch.take_stats().density_count).sum::<u64>();
        statistics.warmup += length;
        self.window = Some(WindowStats::new(length, trace.estimate_mixing(0), chains.iteration_cost, self.model));
        Ok(())
    }

    /// Returns the chains, thinned by the mixing of the outputs unless the user gave `thin`.
    pub fn into_chains(mut self, thin: Option<usize>) -> Chains {
        self.chains.warmup.events.push(WarmupEvent::MarginalizationUndone);
        self.chains.thin = thin.or(self.window.map(|window| window.thinning.thin)).unwrap_or(1);
        self.chains
    }

    /// Whether it has been near the outputs of every chain of `runner`, which may be in modes that it cannot reach.
    pub fn covers_chains(&self, runner: &mut WindowRunner, stream: &mut Stream) -> bool {
        let mut outputs = vec![Lanes::ZERO; runner.target.space().output_count];
        runner.target.write_outputs(runner.batch.point(), stream, &mut outputs);
        select_traced_outputs(outputs.len()).zip(&self.output_ranges).all(|(output, &(min, max))| {
            let margin = unmarginalized::COVERAGE_MARGIN * (max - min) + unmarginalized::ROUNDING_MARGIN * max.abs();
            !outputs[output].mask_where(|value| value < min - margin || value > max + margin).any()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tries_candidate_only_if_run_is_expensive_beside_its_sweeps() {
        assert!(is_trial_justified(1e9, 1e10, 1e5, false) && is_trial_justified(1e6, 1e10, 1e5, true));
        assert!(!is_trial_justified(1e6, 1e10, 1e5, false) && !is_trial_justified(1e9, 1e10, 1e7, true));
        assert!(!is_trial_justified(1e9, 1e7, 10.0, true));
    }
}
