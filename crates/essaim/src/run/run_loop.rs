//! The one run loop: draw to the next convergence check, decide, and write checkpoints on the way.

use std::time::Duration;

use essaim_math::LANES;
use essaim_sampler::Sampler;
use essaim_statistics::Summary;
use essaim_target::resolve_thread_count;

use super::checkpoint::{ResumeState, RunState};
use super::heuristics::{self, RunLength};
use super::node_scores::NodeScores;
use super::stopping::{ConvergenceCheck, Decision};
use crate::fit::{DrawShape, FitMetadata, SamplerReport};
use crate::problem::{CallbackErrorSlot, CompiledProblem, EvaluationCounter, TargetFingerprint};
use crate::progress::{Progress, ProgressReporter};
use crate::storage::OutputDirectory;
use crate::{Diagnostic, Draws, Ending, Error, Fit, Scheme};

/// The end that progress reports assume before the first convergence check, relative to that check.
const INITIAL_EXPECTED_RATIO: f64 = 3.0;

/// How many draws of each chain to request at once.
pub(crate) fn compute_batch_size(sampler: &Sampler, column_count: usize, thread_count: Option<usize>) -> usize {
    // Each batch of eight chains has its own thread, and a short job would leave it waiting for the slowest.
    let worker_count = resolve_thread_count(thread_count).min(sampler.chain_count().div_ceil(LANES)).max(1);
    heuristics::choose_batch_size(
        sampler.cost_per_draw() / worker_count as f64,
        column_count * sampler.chain_count(),
        thread_count == Some(1),
    )
}

pub(super) struct RunLoop<'a, 'w> {
    pub metadata: FitMetadata,
    pub draws: Draws,
    pub sampler: Sampler,
    /// Accumulates the outputs that follow the columns of `draws`.
    pub node_scores: Option<NodeScores>,
    fingerprint: TargetFingerprint,
    state: RunState,
    callback_error: CallbackErrorSlot,
    counter: Option<EvaluationCounter>,
    directory: Option<&'a OutputDirectory>,
    reporter: ProgressReporter<'a, 'w>,
    next_checkpoint_time: Duration,
    /// The time that earlier calls took.
    earlier_seconds: f64,
}

impl<'a, 'w> RunLoop<'a, 'w> {
    #[expect(clippy::too_many_arguments, reason = "each is a field, and two callers prepare them differently")]
    pub fn new(
        mut metadata: FitMetadata,
        retained: Option<Draws>,
        compiled: CompiledProblem,
        sampler: Sampler,
        fingerprint: TargetFingerprint,
        state: RunState,
        directory: Option<&'a OutputDirectory>,
        reporter: ProgressReporter<'a, 'w>,
    ) -> Result<Self, Error> {
        let CompiledProblem { outputs, description, warnings, callback_error, counter, .. } = compiled;
        let empty_shape = DrawShape {
            column_count: outputs.len(),
            chain_count: sampler.chain_count(),
            length: 0,
            is_weighted: sampler.is_weighted(),
        };
        metadata.options.threads = Some(resolve_thread_count(metadata.options.threads));
        Ok(Self {
            earlier_seconds: metadata.seconds,
            metadata: FitMetadata { outputs, description, warnings, ending: None, ..metadata },
            draws: retained.map_or_else(|| Draws::zeroed(empty_shape), Ok)?,
            sampler,
            node_scores: None,
            fingerprint,
            state,
            callback_error,
            counter,
            directory,
            reporter,
            next_checkpoint_time: heuristics::MIN_CHECKPOINT_INTERVAL,
        })
    }

    pub fn skip_draws(&mut self, count: usize) -> Result<(), Error> {
        let batch_size = compute_batch_size(&self.sampler, 0, None);
        for skipped_count in (0..count).step_by(batch_size) {
            let progress = Progress { stage: "skipping", warnings: &self.metadata.warnings, ..Progress::default() };
            if self.reporter.report_progress(progress, skipped_count, Some(count as f64)).is_some() {
                return Err(Error::Cancelled);
            }
            self.sampler.skip(batch_size.min(count - skipped_count));
            self.callback_error.take_error()?;
        }
        self.metadata.counters.discarded_count += count;
        Ok(())
    }

    pub fn run_to_end(mut self) -> Result<Fit, Error> {
        let salvaged_count = self.sampler.count_salvaged_draws();
        let (ending, summaries) = match (salvaged_count, self.find_fixed_end()) {
            (Some(count), end) => (self.draw_salvaged(count.min(end.unwrap_or(count)))?, None),
            (None, Some(end)) => (self.draw_fixed_length(end)?, None),
            (None, None) => self.draw_until_converged()?,
        };
        if self.draws.length() == 0 && ending.is_external() && self.directory.is_none() {
            return Err(Error::Cancelled);
        }
        self.draws.set_capacity(self.draws.length())?;
        self.update_metadata();
        // Without a checkpoint, an extension repeats the warm-up that was interrupted.
        self.metadata.checkpoint.take_if(|_| salvaged_count.is_some());
        self.report_progress("summarising", None);
        let fit = Fit::from_draws(FitMetadata { ending: Some(ending), ..self.metadata }, self.draws, summaries);
        match self.directory.map_or(Ok(()), |directory| directory.write_results(&fit)) {
            Ok(()) => Ok(fit),
            Err(cause) => Err(Error::Unsaved { fit: Box::new(fit), cause: Box::new(cause) }),
        }
    }

    /// The generated draws at which a fixed number of draws or rounds ends.
    fn find_fixed_end(&self) -> Option<usize> {
        let FitMetadata { options, counters, .. } = &self.metadata;
        let draws_end = options.draws.map(|count| count.saturating_mul(counters.stride));
        let rounds_end = self.sampler.max_draw_count().map(|count| count.saturating_sub(counters.discarded_count));
        draws_end.into_iter().chain(rounds_end).min()
    }

    /// Takes the draws that an interrupted warm-up has left.
    fn draw_salvaged(&mut self, count: usize) -> Result<Ending, Error> {
        let stride = self.metadata.counters.stride;
        self.draws.set_capacity(self.draws.length() + count / stride)?;
        let batch = self.sampler.advance(count);
        self.callback_error.take_error()?;
        self.draws.append(&batch, stride - 1, stride);
        self.metadata.counters.generated_count += count;
        Ok(self.report_progress("sampling", None).unwrap_or(Ending::Interrupted))
    }

    pub fn draw_fixed_length(&mut self, end: usize) -> Result<Ending, Error> {
        self.state.next_check = end.max(self.metadata.counters.generated_count);
        self.state.expected_end = end as f64;
        Ok(self.draw_to_next_check()?.unwrap_or(Ending::Complete))
    }

    fn draw_until_converged(&mut self) -> Result<(Ending, Option<Vec<Summary>>), Error> {
        let criteria = self.metadata.options.convergence_criteria();
        let first_check = heuristics::choose_first_check(criteria.ess, self.draws.chains());
        self.state.next_check = self.state.next_check.max(first_check * self.metadata.counters.stride);
        self.state.expected_end = self.state.expected_end.max(INITIAL_EXPECTED_RATIO * self.state.next_check as f64);
        loop {
            if !self.bound_memory() {
                return Ok((Ending::TooSlow, None));
            }
            if let Some(ending) = self.draw_to_next_check()? {
                return Ok((ending, None));
            }
            if self.metadata.impropriety.is_some() {
                return Ok((Ending::Doubtful, None));
            }
            let FitMetadata { options, counters, .. } = &self.metadata;
            let generated_count = counters.generated_count;
            let cost_per_draw = self.sampler.cost_per_draw() + self.draws.shape().series_count() as f64;
            let check = ConvergenceCheck {
                draws: &self.draws,
                monitor_count: self.metadata.monitor_count(),
                criteria,
                length: RunLength {
                    draws_per_chain: generated_count,
                    chain_count: self.draws.chains(),
                    cost: generated_count as f64 * cost_per_draw,
                    evaluation_cost: self.sampler.estimate_evaluation_cost(),
                },
                has_timeout: options.max_time.is_some(),
                has_light_tailed_weights: options.scheme.unwrap_or_default() == Scheme::Mixture,
                get_diagnostics: &|| self.sampler.diagnostics(),
                get_evidence_error: &|| self.sampler.evidence_error(),
                thread_count: resolve_thread_count(options.threads),
            };
            match self.state.stopping_rule.decide_continuation(&check) {
                Decision::Stop(ending, summaries) => return Ok((ending, summaries)),
                Decision::Continue { next_ratio, expected_ratio } => {
                    let next_check = (generated_count as f64 * next_ratio).ceil() as usize;
                    self.state.next_check = next_check.max(generated_count + counters.stride);
                    self.state.expected_end = generated_count as f64 * expected_ratio;
                }
            }
        }
    }

    /// Thins the chains until the draws up to the next check fit. Returns false if no more can be retained.
    fn bound_memory(&mut self) -> bool {
        let FitMetadata { options, counters, .. } = &mut self.metadata;
        let shape = self.draws.shape();
        let max_length =
            heuristics::choose_max_retained(shape, options.convergence_criteria().ess, options.thin.is_some());
        if shape.is_weighted {
            // Independent particles gain nothing from thinning.
            let max_generated = max_length.saturating_mul(counters.stride);
            self.state.next_check = self.state.next_check.min(max_generated).max(counters.generated_count);
            return shape.length < max_length;
        }
        while self.state.next_check / counters.stride > max_length {
            self.draws.thin_by_two();
            counters.stride *= 2;
            counters.memory_stride *= 2;
        }
        true
    }

    /// Returns why it stopped early, if it did.
    fn draw_to_next_check(&mut self) -> Result<Option<Ending>, Error> {
        let (next_check, stride) = (self.state.next_check, self.metadata.counters.stride);
        self.draws.set_capacity(next_check / stride)?;
        let column_count = self.draws.shape().column_count;
        let output_count = column_count + self.node_scores.as_ref().map_or(0, NodeScores::count_outputs);
        let batch_size = compute_batch_size(&self.sampler, output_count, self.metadata.options.threads);
        while let generated_count = self.metadata.counters.generated_count
            && generated_count < next_check
        {
            let count = batch_size.min(next_check - generated_count);
            let batch = self.sampler.advance(count);
            self.callback_error.take_error()?;
            self.draws.append(&batch, stride - 1 - generated_count % stride, stride);
            if let Some(node_scores) = &mut self.node_scores {
                node_scores.add_batch(&batch, column_count);
            }
            self.metadata.counters.generated_count += count;
            let is_complete = generated_count + count == next_check && self.metadata.options.draws.is_some();
            let ending = self.report_progress("sampling", Some(self.state.expected_end));
            if ending.is_some() && !is_complete {
                return Ok(ending);
            }
            self.write_checkpoint_if_due();
        }
        Ok(None)
    }

    fn report_progress(&mut self, stage: &'static str, planned_count: Option<f64>) -> Option<Ending> {
        let FitMetadata { counters, warnings, .. } = &self.metadata;
        let progress = Progress { stage, draws: self.draws.total(), warnings, ..Progress::default() };
        self.reporter.report_progress(progress, counters.generated_count, planned_count)
    }

    pub fn update_metadata(&mut self) {
        let resume_state = ResumeState { sampler: self.sampler.checkpoint(), run: self.state.clone() };
        self.metadata.checkpoint = Some(resume_state.to_checkpoint(&self.fingerprint));
        let statistics = self.sampler.statistics();
        let numerical_limit = self.sampler.diagnose_numerical_limits();
        let report = SamplerReport {
            plan: self.sampler.plan().to_vec(),
            is_defined_everywhere: statistics.undefined > 0 && !self.sampler.may_have_undefined_region(),
            statistics,
            update: None,
            tail_error: self.sampler.tail_error(),
            diagnostics: self.sampler.diagnostics().into_iter().chain(numerical_limit).collect(),
        };
        let earlier_counts = [self.metadata.sampler.statistics.densities, self.metadata.sampler.statistics.gradients];
        self.metadata.sampler = match &self.state.earlier_segment {
            Some(segment) => segment.combine_reports(report, self.draws.total()),
            None => report,
        };
        if let Some([density_count, gradient_count]) = self.counter.as_ref().map(EvaluationCounter::take_counts) {
            let statistics = &mut self.metadata.sampler.statistics;
            (statistics.densities, statistics.gradients) =
                (earlier_counts[0] + density_count, earlier_counts[1] + gradient_count);
        }
        self.metadata.seconds = self.earlier_seconds + self.reporter.elapsed().as_secs_f64();
    }

    /// A failure is no reason to lose the run, so it is only a warning.
    fn write_checkpoint_if_due(&mut self) {
        let write_start = self.reporter.elapsed();
        let Some(directory) = self.directory.filter(|_| write_start >= self.next_checkpoint_time) else { return };
        self.update_metadata();
        if let Err(error) = directory.write_checkpoint(&self.metadata, &self.draws) {
            // The warning reaches the report, which names no directory.
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            self.metadata.add_warning(&Diagnostic::CheckpointFailure { error: cause.to_string() });
        }
        self.next_checkpoint_time = heuristics::schedule_checkpoint(write_start, self.reporter.elapsed());
    }
}
