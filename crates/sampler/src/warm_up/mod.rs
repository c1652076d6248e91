//! Warm-up, which ends when the chains have mixed and more adaptation would cost more than it saves.

mod autocorrelation;
mod evidence;
mod grid_proposal;
mod growth;
mod kernel_selection;
mod laplace_proposal;
mod outliers;
mod regions;
mod relaxed_counts;
mod schedule;
mod unmarginalized;
mod unvisited_values;
mod window;

use essaim_math::{LANES, Stream};
use essaim_mcmc::{ChainState, EfficiencyModel, KernelStats};
use essaim_optimize::ModeSearch;
use essaim_target::Target;

pub(crate) use self::evidence::estimate_evidence;
use self::growth::GrowthTracker;
use self::kernel_selection::{discount_slow_coordinates, is_proposal_cost_effective, is_proposal_fit_due};
use self::relaxed_counts::{RelaxationTrial, TrialStatus};
use self::unmarginalized::{Candidate, is_trial_justified};
use self::window::{WindowRunner, WindowStats};
use crate::chains::{ChainBatchState, Chains, CompositeKernel, WarmupEvent, WarmupSummary, Workers};
use crate::context::RunContext;
use crate::initialization::{ModeSummary, find_initial_points, refine_initial_points};
use crate::kernel_assignment::{
    Assignment, assign_gibbs_kernels, assign_kernels, can_fit_proposal, configure_count_kernels,
    isolate_multiscale_coordinates,
};
use crate::names::CoordinateNames;
use crate::thresholds::schedule::{FIRST_WINDOW_LENGTH, MULTIMODAL_STOP_LENGTH};
use crate::thresholds::{self, cost, selection};
use crate::{Diagnostic, Error, Evidence, Method, Progress, Settings, plan};

/// Assigns kernels, initializes the chains and adapts them. [`Chains::is_unmarginalized`] tells which target they are on.
pub(crate) fn warm_up_chains(
    target: &mut dyn Target,
    settings: &Settings,
    names: &CoordinateNames,
    stream: &mut Stream,
    context: &mut RunContext,
) -> Result<Chains, Error> {
    let assignment = assign_kernels(target, settings, names)?;
    adapt_chains(target, assignment, settings, names, stream, context)
}

fn adapt_chains(
    target: &mut dyn Target,
    Assignment { mut sweep, is_user_specified }: Assignment,
    settings: &Settings,
    names: &CoordinateNames,
    stream: &mut Stream,
    context: &mut RunContext,
) -> Result<Chains, Error> {
    context
        .report_progress(0.0, Progress { stage: "finding starting values", completed_count: 0, planned_count: None })?;
    let mut point = find_initial_points(target, names, stream)?;
    configure_count_kernels(&mut sweep, target, &point);

    let efficiency_model = build_efficiency_model(target, settings);
    let (mut summary, mut stats) = (WarmupSummary::default(), KernelStats::default());
    if point.is_empty() {
        let estimate = stats.evaluate_log_density(target, &point)[0];
        summary.statistics.log_evidence = Some(Evidence { estimate, se: 0.0 });
    }
    let should_adapt = !sweep.kernels.is_empty() && settings.warmup_iterations != Some(0);
    let ModeSummary { mode_count, mut jumps, needs_grid, normal_mode } = if should_adapt {
        refine_initial_points(target, &mut point, efficiency_model, stream, &mut stats)
    } else {
        ModeSummary::default()
    };
    if is_user_specified {
        jumps.clear();
    }
    isolate_multiscale_coordinates(&mut sweep, &jumps, target.space());

    let runner = WindowRunner {
        target,
        context,
        kernel: CompositeKernel { local_kernels: sweep, jumps, proposal: None, independence_only: false },
        batch: ChainBatchState::new(ChainState::new(point, stream.split())),
        traced_coordinates: names.select_traced_coordinates(),
        efficiency_model,
        is_multimodal: mode_count > 1,
        window_count: 0,
        iteration_count: 0,
        planned_iteration_count: settings.warmup_iterations,
        stats,
        has_integer_moved: Vec::new(),
        visited_values: Vec::new(),
    };
    let growth = GrowthTracker::default();
    let mut controller = WarmupController {
        runner,
        settings,
        is_user_specified,
        mode_count,
        summary,
        growth,
        trial: Trial::Pending,
        last_window: None,
    };
    let window = should_adapt.then(|| controller.select_kernels(needs_grid, normal_mode, stream)).transpose();
    let window = window.map_err(|error| controller.explain_cancellation(error, names))?;
    if let Trial::Selected(candidate) = controller.trial {
        let (mut chains, stats) = (candidate.into_chains(settings.thin), controller.runner.stats);
        chains.warmup.statistics.densities += stats.density_count;
        chains.warmup.statistics.gradients += stats.gradient_count;
        return Ok(chains);
    }
    controller.build_chains(window.as_ref(), names, stream)
}

fn build_efficiency_model(target: &dyn Target, settings: &Settings) -> EfficiencyModel {
    let space = target.space();
    let storage_cost = space.output_cost + cost::STORAGE_PER_VALUE * (LANES * space.output_count) as f64;
    EfficiencyModel { target_ess: settings.target_ess, storage_cost }
}

/// The progress of the trial of the unmarginalized target.
enum Trial {
    Pending,
    Failed,
    /// It runs further, and is compared again, after each window.
    Running(Box<Candidate>),
    Selected(Box<Candidate>),
}

/// Runs copies of the adapted batch in parallel until they are independent of it, and returns their counters.
fn decorrelate_copies(
    copies: &mut Chains,
    iteration_count: usize,
    target: &mut dyn Target,
    context: &mut RunContext,
) -> Result<KernelStats, Error> {
    let iteration_cost = copies.iteration_cost * copies.batches.len() as f64;
    let job_cost = cost::BURN_IN_JOB_PER_THREAD * context.thread_pool.thread_count().min(copies.batches.len()) as f64;
    let job_length = ((job_cost / iteration_cost) as usize).clamp(1, iteration_count);
    let mut workers = Workers::default();
    for completed_count in (0..iteration_count).step_by(job_length) {
        let length = job_length.min(iteration_count - completed_count);
        copies.advance(target, &mut workers, context.thread_pool, length, false);
        let progress =
            Progress { stage: "starting more chains", completed_count, planned_count: Some(iteration_count) };
        context.report_progress(iteration_cost * length as f64, progress)?;
    }
    Ok(copies.batches.iter_mut().map(ChainBatchState::take_stats).sum())
}

struct WarmupController<'a, 'context, 'callback> {
    runner: WindowRunner<'a, 'context, 'callback>,
    settings: &'a Settings,
    is_user_specified: bool,
    mode_count: usize,
    summary: WarmupSummary,
    growth: GrowthTracker,
    trial: Trial,
    last_window: Option<WindowStats>,
}

impl WarmupController<'_, '_, '_> {
    /// Uses a grid proposal if `needs_grid`: alone if the settings allow that, and otherwise beside adapted local kernels.
    fn select_kernels(
        &mut self,
        needs_grid: bool,
        normal_mode: Option<ModeSearch>,
        stream: &mut Stream,
    ) -> Result<WindowStats, Error> {
        let may_skip_adaptation = !needs_grid && !self.is_user_specified && self.may_replace_local_kernels();
        if let Some(search) = normal_mode.filter(|_| may_skip_adaptation)
            && let Some(trial) = self.runner.try_laplace_proposal(search, stream)
        {
            return Ok(trial);
        }
        if !needs_grid || self.is_user_specified {
            return self.adapt_kernels(stream);
        }
        if !self.may_replace_local_kernels() {
            let window = self.adapt_kernels(stream)?;
            self.runner.add_grid_proposal(stream, &mut self.summary.statistics)?;
            return Ok(window);
        }
        let Some(trial) = self.runner.add_grid_proposal(stream, &mut self.summary.statistics)? else {
            return self.adapt_kernels(stream);
        };
        self.runner.kernel.independence_only = true;
        self.runner.kernel.jumps.clear();
        Ok(trial)
    }

    /// Adds the kernels and the slowest coordinate of the last window to a cancellation.
    fn explain_cancellation(&self, error: Error, names: &CoordinateNames) -> Error {
        let (Error::Cancelled, Some(window)) = (&error, &self.last_window) else { return error };
        let mut sentences = plan::describe_sweep(&self.runner.kernel.local_kernels, names, true);
        sentences.push(format!(
            "After {} iterations, {} mixed most slowly: at least {:.0} iterations for each effective draw.",
            self.runner.iteration_count,
            names.get(self.runner.traced_coordinates[window.mixing.slowest_index]),
            window.mixing.autocorrelation_time.clamp(1.0, window.length as f64),
        ));
        Error::CancelledWhileAdapting(sentences)
    }

    fn may_replace_local_kernels(&self) -> bool {
        self.settings.method != Method::Mcmc && self.settings.warmup_iterations.is_none()
    }

    /// Runs all windows and trials, and returns the statistics that predict sampling.
    fn adapt_kernels(&mut self, stream: &mut Stream) -> Result<WindowStats, Error> {
        let window = self.run_growing_windows(stream)?;
        if self.runner.kernel.independence_only || matches!(self.trial, Trial::Selected(_)) {
            self.growth.clear();
            return Ok(window);
        }
        if window.has_mixed() && !self.is_budget_exceeded() {
            self.growth.clear();
        }
        let mut window = self.run_terminal_window(window)?;
        if self.may_try_local_kernels() && !self.has_relaxed_counts() {
            window = self.runner.try_nuts(&window)?.unwrap_or(window);
            window = self.runner.try_gibbs(&window)?.unwrap_or(window);
        }
        Ok(window)
    }

    /// Runs windows of increasing length until adaptation is complete or another kernel is selected.
    fn run_growing_windows(&mut self, stream: &mut Stream) -> Result<WindowStats, Error> {
        let fixed_length = self.settings.warmup_iterations;
        let may_replace = self.may_replace_local_kernels();
        let mut may_fit_proposal = !self.is_user_specified && can_fit_proposal(self.runner.target.space());
        let mut min_cost_for_slice_trial = if self.may_try_local_kernels() { 0.0 } else { f64::INFINITY };
        let (mut nominal_length, mut has_probed_integers) = (FIRST_WINDOW_LENGTH, false);
        // Whether the previous window was stationary, so that the current metric was fitted to typical draws.
        let mut was_stationary = false;
        let may_relax = self.may_try_local_kernels() && !self.runner.target.space().discrete_bounds.is_empty();
        let mut relaxation = RelaxationTrial::default();
        loop {
            let remaining_count =
                fixed_length.map(|length| schedule::count_remaining_iterations(length, self.runner.iteration_count));
            let window =
                self.runner.run_window(schedule::select_window_length(nominal_length, remaining_count), false)?;
            self.last_window = Some(window.clone());
            let is_expanding =
                self.growth.record_window(&window.mixing.std_devs, self.runner.count_continuous_traced());
            let has_restarted = self.runner.window_count > 1 && self.restart_outlier_chains(&window);
            let has_separate_modes = !has_restarted && schedule::are_lanes_in_separate_modes(&window, nominal_length);
            let is_stationary = !has_restarted && !is_expanding && (was_stationary || has_separate_modes);
            let is_done = match remaining_count {
                Some(remaining_count) => window.length >= remaining_count,
                None => {
                    let is_frozen = self.summary.has_unconfirmed_state && window.length > MULTIMODAL_STOP_LENGTH;
                    is_stationary && self.is_adapted(&window, has_separate_modes)
                        || is_frozen
                        || self.is_budget_exceeded()
                }
            };
            self.runner.is_multimodal = self.mode_count > 1 || has_separate_modes;
            was_stationary = !has_restarted && window.mixing.autocorrelation_time < window.length as f64;

            if may_relax && !self.is_budget_exceeded() {
                let status = relaxation.update_kernels(&mut self.runner, &window);
                if status != TrialStatus::Inactive {
                    let next_length = schedule::grow_window_length(nominal_length);
                    nominal_length = if status == TrialStatus::Started { FIRST_WINDOW_LENGTH } else { next_length };
                    continue;
                }
            }
            let baseline = discount_slow_coordinates(&window, self.runner.target.space());
            let should_fit_proposal = may_fit_proposal && self.should_fit_proposal(&baseline, is_done, may_replace);
            if (is_done || should_fit_proposal) && !std::mem::replace(&mut has_probed_integers, true) {
                let has_moved_chains = self.runner.probe_unvisited_values(&window) > 0;
                if has_moved_chains && fixed_length.is_none() {
                    was_stationary = false;
                    continue;
                }
            }
            if should_fit_proposal {
                may_fit_proposal = false;
                let statistics = &mut self.summary.statistics;
                if let Some(trial) = self.runner.try_independence_sampler(&baseline, may_replace, stream, statistics)? {
                    return Ok(trial);
                }
                if self.runner.kernel.proposal.is_some() && fixed_length.is_none() {
                    continue;
                }
            }
            // A fitted proposal needs no gradient, so it may be far cheaper than the kernels that Gibbs sampling would beat.
            let awaits_proposal =
                may_fit_proposal && !is_done && self.runner.window_count < thresholds::independence::MIXED_WINDOW_COUNT;
            if !awaits_proposal && self.select_unmarginalized(&window, is_done, stream)? {
                return Ok(window);
            }
            if window.thinning.cost > min_cost_for_slice_trial && self.should_try_slice_sampler(&window) {
                min_cost_for_slice_trial = selection::SLICE_RETRY_COST_RATIO * window.thinning.cost;
                if let Some(trial) = self.runner.try_slice_sampler(&window)? {
                    return Ok(trial);
                }
            }
            if is_done {
                return Ok(window);
            }
            nominal_length = schedule::grow_window_length(nominal_length);
        }
    }

    /// Returns true if Gibbs sampling of the unmarginalized target is cheaper than the rest of this run.
    fn select_unmarginalized(
        &mut self,
        window: &WindowStats,
        is_done: bool,
        stream: &mut Stream,
    ) -> Result<bool, Error> {
        let (space, model) = (self.runner.target.space(), self.runner.efficiency_model);
        let is_allowed = self.may_try_local_kernels() && !self.has_relaxed_counts() && !self.settings.uses_pmc(space);
        let Some(sweep_cost) = space.unmarginalized_sweep_cost.filter(|_| is_allowed) else { return Ok(false) };
        // Lanes that differ only in their labels have mixed. Unfinished adaptation is assumed to double its cost.
        let draw_cost =
            window.thinning.cost.min(window.mixing.within_lane_time * window.iteration_cost + model.storage_cost);
        let spent_cost = self.runner.stats.cost;
        let remaining_cost = model.project_run_cost(draw_cost) + if is_done { 0.0 } else { spent_cost };
        if matches!(self.trial, Trial::Pending) && is_trial_justified(spent_cost, remaining_cost, sweep_cost, is_done) {
            self.trial = self.start_unmarginalized_trial(stream)?;
        }
        self.trial = match std::mem::replace(&mut self.trial, Trial::Failed) {
            Trial::Running(mut candidate) => {
                let is_selected = candidate.test_cheaper(remaining_cost, self.runner.context)?
                    && candidate.covers_chains(&mut self.runner, stream);
                if is_selected { Trial::Selected(candidate) } else { Trial::Running(candidate) }
            }
            trial => trial,
        };
        Ok(matches!(self.trial, Trial::Selected(_)))
    }

    fn start_unmarginalized_trial(&mut self, stream: &mut Stream) -> Result<Trial, Error> {
        let Some(mut target) = self.runner.target.build_unmarginalized() else { return Ok(Trial::Failed) };
        let warmup_iterations = Some(thresholds::unmarginalized::WARMUP_LENGTH);
        let settings = Settings { warmup_iterations, ..self.settings.clone() };
        let (assignment, names) = (assign_gibbs_kernels(&*target), CoordinateNames::new(&*target));
        match adapt_chains(&mut *target, assignment, &settings, &names, stream, self.runner.context) {
            // Labels that are frozen in different states may be only permuted. The mixing of the outputs decides.
            Ok(chains) if chains.warmup.diagnostics.is_empty() => {
                let model = build_efficiency_model(&*target, &settings);
                Ok(Trial::Running(Box::new(Candidate::new(chains, target, model))))
            }
            Err(Error::Cancelled | Error::CancelledWhileAdapting(_)) => Err(Error::Cancelled),
            _ => Ok(Trial::Failed),
        }
    }

    /// Returns true if some chain was restarted.
    fn restart_outlier_chains(&mut self, window: &WindowStats) -> bool {
        self.summary.has_unconfirmed_state = self.runner.is_best_state_unconfirmed(&window.mixing);
        let has_restarted =
            !self.summary.has_unconfirmed_state && self.runner.restart_outlier_chains(&window.mixing) > 0;
        if has_restarted && !self.summary.events.contains(&WarmupEvent::ChainsRestarted) {
            self.summary.events.push(WarmupEvent::ChainsRestarted);
        }
        has_restarted
    }

    fn run_terminal_window(&mut self, previous: WindowStats) -> Result<WindowStats, Error> {
        let length = match self.settings.warmup_iterations {
            Some(fixed_length) => fixed_length.saturating_sub(self.runner.iteration_count),
            None => schedule::select_terminal_length(&previous),
        };
        if length == 0 {
            return Ok(previous);
        }
        let terminal = self.runner.run_window(length, true)?;
        Ok(schedule::merge_terminal_stats(previous, terminal, self.runner.efficiency_model))
    }

    fn may_try_local_kernels(&self) -> bool {
        !self.is_user_specified && self.settings.warmup_iterations.is_none()
    }

    /// Other candidates would move the counts one at a time, or replace only the minor kernels of the sweep.
    fn has_relaxed_counts(&self) -> bool {
        self.runner.kernel.local_kernels.find_relaxed_kernel().is_some()
    }

    fn should_fit_proposal(&self, window: &WindowStats, is_done: bool, may_replace: bool) -> bool {
        let WindowRunner { window_count, is_multimodal, efficiency_model, .. } = self.runner;
        let space = self.runner.target.space();
        // A proposal that found one of many frozen states would merge the chains there.
        !self.summary.has_unconfirmed_state
            && (is_done || is_proposal_fit_due(window, window_count, is_multimodal))
            && (is_multimodal || may_replace && is_proposal_cost_effective(window, space, efficiency_model))
    }

    /// Chains whose variance keeps growing are slow because the posterior is improper, which slice sampling would hide.
    fn should_try_slice_sampler(&self, window: &WindowStats) -> bool {
        self.runner.window_count >= selection::SLICE_MIN_WINDOW_COUNT
            && self.growth.is_stable()
            && self.runner.is_slice_trial_justified(window)
    }

    /// Chains in separate modes never mix, so they are adapted after a long window that took the modes into account.
    fn is_adapted(&self, window: &WindowStats, has_separate_modes: bool) -> bool {
        let WindowRunner { window_count, efficiency_model, stats, is_multimodal, .. } = self.runner;
        let space = self.runner.target.space();
        let evaluation_cost = space.gradient_cost.unwrap_or(space.density_cost);
        schedule::is_adaptation_complete(window, window_count, stats.cost, evaluation_cost, efficiency_model)
            || has_separate_modes && is_multimodal && window.length > MULTIMODAL_STOP_LENGTH
    }

    fn is_budget_exceeded(&self) -> bool {
        let WindowRunner { iteration_count, window_count, stats, .. } = self.runner;
        let budget_fraction = schedule::compute_budget_fraction(stats.cost, stats.gradient_count as f64 / LANES as f64);
        schedule::is_budget_exceeded(iteration_count, window_count, budget_fraction, self.growth.should_abort())
    }

    /// Creates the remaining batches. `window` is `None` if there was no adaptation.
    fn build_chains(
        self,
        window: Option<&WindowStats>,
        names: &CoordinateNames,
        stream: &mut Stream,
    ) -> Result<Chains, Error> {
        let Self { runner, settings, mut summary, growth, mode_count, .. } = self;
        let WindowRunner {
            target, context, mut kernel, mut batch, traced_coordinates, mut stats, iteration_count, ..
        } = runner;
        if mode_count > 1 {
            summary.events.push(WarmupEvent::ModesFound { mode_count });
        }
        if let Some(index) = growth.find_drifting_index(settings.warmup_iterations) {
            let parameter = names.get(traced_coordinates[index]).to_owned();
            summary.diagnostics.push(Diagnostic::UnboundedDrift { parameter });
        }
        let unmeasured_kernel_cost = cost::DENSITIES_PER_UNMEASURED_KERNEL * target.space().density_cost;
        let iteration_cost = match window {
            Some(window) => window.iteration_cost,
            None => unmeasured_kernel_cost * kernel.local_kernels.kernels.len() as f64,
        };

        stats += batch.take_stats();
        let chain_count = settings.chain_count.unwrap_or(LANES);
        let mut batches = vec![batch];
        for _ in 1..chain_count.div_ceil(LANES) {
            let point = match window {
                Some(_) => batches[0].point().to_vec(),
                None => find_initial_points(target, names, stream)?,
            };
            batches.push(ChainBatchState::new(ChainState::new(point, stream.split())));
        }
        if let Some(window) = window.filter(|_| batches.len() > 1) {
            let length = schedule::count_decorrelation_iterations(window.mixing.autocorrelation_time, iteration_count);
            let (batches_to_mix, warmup) = (batches.split_off(1), WarmupSummary::default());
            let mut copies = Chains { kernel, batches: batches_to_mix, chain_count, thin: 1, iteration_cost, warmup };
            stats += decorrelate_copies(&mut copies, length, target, context)?;
            batches.append(&mut copies.batches);
            kernel = copies.kernel;
        }
        summary.statistics.warmup = settings.warmup_iterations.unwrap_or(iteration_count);
        summary.statistics.densities += stats.density_count;
        summary.statistics.gradients += stats.gradient_count;
        // Thinning frozen chains would only delay their diagnostic.
        let thinned_window = window.filter(|_| !summary.has_unconfirmed_state);
        let thin = settings.thin.unwrap_or_else(|| thinned_window.map_or(1, schedule::select_thin));
        Ok(Chains { kernel, batches, chain_count, thin, iteration_cost, warmup: summary })
    }
}
