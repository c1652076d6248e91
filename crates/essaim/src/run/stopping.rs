//! The stopping rule: when to check convergence, when the draws suffice, and when to abort.
//!
//! Decisions depend on the draws and on the cost model, never on the clock, so that a seed always gives the same run.

use essaim_statistics::{Summary, Weights};
use essaim_target::map_chunks;
use serde::{Deserialize, Serialize};

use super::heuristics::{self, RunLength};
use crate::convergence::{ConvergenceCriteria, MAX_EVIDENCE_SE};
use crate::{Diagnostic, Draws, Ending};

/// How many of the worst columns are tracked between checks of all of them.
const TRACKED_COLUMN_COUNT: usize = 8;
/// The approximate ESS of a column costs about this many times less than its summary.
const APPROXIMATION_SPEEDUP: usize = 8;

/// The run so far, as the stopping rule sees it.
pub(super) struct ConvergenceCheck<'a> {
    pub draws: &'a Draws,
    /// The number of leading columns that must pass.
    pub monitor_count: usize,
    pub criteria: ConvergenceCriteria,
    pub length: RunLength,
    pub has_timeout: bool,
    /// Whether the weights have a light tail, so that more draws dilute a single heavy one.
    pub has_light_tailed_weights: bool,
    pub get_diagnostics: &'a dyn Fn() -> Vec<Diagnostic>,
    pub get_evidence_error: &'a dyn Fn() -> Option<f64>,
    pub thread_count: usize,
}

impl ConvergenceCheck<'_> {
    fn estimate_weight_length_ratio(&self, weights: &Weights) -> f64 {
        heuristics::estimate_weight_length_ratio(weights, self.criteria.ess, self.has_light_tailed_weights)
    }
}

pub(super) enum Decision {
    /// The lengths, relative to the current one, of the next check and of the expected end.
    Continue {
        next_ratio: f64,
        expected_ratio: f64,
    },
    Stop(Ending, Option<Vec<Summary>>),
}

/// The state that persists between checks. A length ratio is how many times longer the run must be to pass.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct StoppingRule {
    worst_columns: Vec<usize>,
    /// For each column, its length ratio by the last summary over that by the approximate ESS.
    corrections: Vec<f64>,
    /// The draws generated and the worst length ratio, each time that the run had doubled.
    stall_checks: Vec<(usize, f64)>,
    /// The checks that failed by a small margin.
    near_miss_count: usize,
    /// The doublings of a run that met its criteria but had a diagnostic.
    retry_count: usize,
}

struct RankedColumn {
    index: usize,
    /// The length ratio by the approximate ESS, before and after its correction.
    approximate_ratio: f64,
    corrected_ratio: f64,
}

/// The worst length ratio among the columns that were summarised, and the growth that should make them pass.
struct CheckFailure {
    length_ratio: f64,
    forecast_ratio: f64,
}

impl StoppingRule {
    /// Runs the cheapest tests first, so that full summaries are usually computed once, at the end.
    pub fn decide_continuation(&mut self, check: &ConvergenceCheck) -> Decision {
        let weights = check.draws.compute_weights();
        let weights = weights.as_ref();
        self.corrections.resize(check.monitor_count, 1.0);
        let is_stall_check = heuristics::is_stall_check_due(&self.stall_checks, check.length, check.criteria.ess);
        // The approximate ESS can be too low, and only a summary shows that.
        let uses_approximation = !is_stall_check && heuristics::is_summary_expensive(check.length, check.draws.total());
        if uses_approximation {
            let tracked = self.rank_columns(check, weights, &self.worst_columns);
            let worst_ratio = tracked.first().map_or(0.0, |column| column.corrected_ratio);
            if worst_ratio > 1.0 {
                return self.schedule_next_check(worst_ratio);
            }
        }
        let ranked = self.rank_columns(check, weights, &Vec::from_iter(0..check.monitor_count));
        self.worst_columns = ranked.iter().take(TRACKED_COLUMN_COUNT).map(|column| column.index).collect();
        // Constant columns pass at once, but a rare value may yet appear in them.
        let worst_ratio = ranked.first().map(|column| column.corrected_ratio).filter(|&ratio| ratio > 0.0);
        let worst_ratio = worst_ratio.unwrap_or(check.criteria.ess / check.draws.total() as f64);
        if worst_ratio > 1.0 && uses_approximation {
            return self.schedule_next_check(worst_ratio);
        }
        let first_block_size = if is_stall_check { TRACKED_COLUMN_COUNT } else { 1 };
        match self.summarize_until_failure(check, weights, &ranked, first_block_size) {
            Ok(summaries) => self.stop_or_retry(check, summaries),
            Err(failure) => match is_stall_check.then(|| self.check_stall(check, failure.length_ratio)).flatten() {
                Some(ending) => Decision::Stop(ending, None),
                None => self.schedule_next_check(failure.forecast_ratio),
            },
        }
    }

    /// The columns with their approximate length ratios, worst first.
    fn rank_columns(
        &self,
        check: &ConvergenceCheck,
        weights: Option<&Weights>,
        columns: &[usize],
    ) -> Vec<RankedColumn> {
        let (draws, target_ess) = (check.draws, check.criteria.ess);
        let estimate_ratio =
            |&column: &usize| (target_ess / heuristics::approximate_ess(draws.column_chains(column))).max(0.0);
        let ratios = match weights {
            Some(weights) => vec![check.estimate_weight_length_ratio(weights); columns.len()],
            None => map_chunks(columns, draws.total() / APPROXIMATION_SPEEDUP, check.thread_count, |columns| {
                columns.iter().map(estimate_ratio).collect()
            }),
        };
        let correct_ratio = |(&index, approximate_ratio): (&usize, f64)| RankedColumn {
            index,
            approximate_ratio,
            corrected_ratio: approximate_ratio * self.corrections[index],
        };
        let mut ranked: Vec<RankedColumn> = columns.iter().zip(ratios).map(correct_ratio).collect();
        ranked.sort_by(|first, second| second.corrected_ratio.total_cmp(&first.corrected_ratio));
        ranked
    }

    /// Summarises in growing blocks, worst first, and stops at the first block that holds a failure.
    fn summarize_until_failure(
        &mut self,
        check: &ConvergenceCheck,
        weights: Option<&Weights>,
        ranked: &[RankedColumn],
        mut block_size: usize,
    ) -> Result<Vec<Summary>, CheckFailure> {
        let weight_ratio = weights.map_or(0.0, |weights| check.estimate_weight_length_ratio(weights));
        let mut failure = CheckFailure { length_ratio: weight_ratio, forecast_ratio: weight_ratio };
        let mut summaries = vec![None; ranked.len()];
        let mut remaining = ranked;
        while !remaining.is_empty() {
            let block;
            (block, remaining) = remaining.split_at(block_size.min(remaining.len()));
            let columns: Vec<usize> = block.iter().map(|column| column.index).collect();
            let block_summaries = check.draws.summarize_columns(&columns, weights, check.thread_count);
            for (column, summary) in block.iter().zip(block_summaries) {
                let [ess_ratio, rhat_ratio] = check.criteria.estimate_length_ratios(&summary);
                // A high R-hat is partly noise, which decays sooner than its length ratio implies.
                let forecast_ratio = ess_ratio.max(rhat_ratio.sqrt());
                failure.length_ratio = failure.length_ratio.max(ess_ratio).max(rhat_ratio);
                failure.forecast_ratio = failure.forecast_ratio.max(forecast_ratio);
                self.update_column(column, forecast_ratio);
                summaries[column.index] = Some(summary);
            }
            if failure.length_ratio > 1.0 {
                return Err(failure);
            }
            block_size *= 2;
        }
        Ok(summaries.into_iter().flatten().collect())
    }

    fn update_column(&mut self, column: &RankedColumn, forecast_ratio: f64) {
        let correction = forecast_ratio / column.approximate_ratio;
        if correction.is_normal() {
            self.corrections[column.index] = correction;
        }
        if forecast_ratio > 1.0 && !self.worst_columns.contains(&column.index) {
            self.worst_columns.insert(0, column.index);
            self.worst_columns.truncate(TRACKED_COLUMN_COUNT);
        }
    }

    /// Decides for a run whose monitors all pass.
    fn stop_or_retry(&mut self, check: &ConvergenceCheck, summaries: Vec<Summary>) -> Decision {
        let is_evidence_imprecise = (check.get_evidence_error)().is_some_and(|error| error > MAX_EVIDENCE_SE);
        match heuristics::choose_ending(&(check.get_diagnostics)(), is_evidence_imprecise, self.retry_count) {
            Some(ending) => Decision::Stop(ending, Some(summaries)),
            None => {
                self.retry_count += 1;
                Decision::Continue { next_ratio: 2.0, expected_ratio: 2.0 }
            }
        }
    }

    /// Why the run must be aborted, if it must.
    fn check_stall(&mut self, check: &ConvergenceCheck, length_ratio: f64) -> Option<Ending> {
        self.stall_checks.push((check.length.draws_per_chain, length_ratio));
        if (check.get_diagnostics)().iter().any(Diagnostic::is_persistent) {
            return Some(Ending::Doubtful);
        }
        heuristics::choose_abort(&self.stall_checks, check.length, check.criteria.ess, check.has_timeout)
    }

    fn schedule_next_check(&mut self, length_ratio: f64) -> Decision {
        self.near_miss_count += usize::from(heuristics::is_near_miss(length_ratio));
        let next_ratio = heuristics::choose_growth(length_ratio, self.near_miss_count);
        Decision::Continue { next_ratio, expected_ratio: length_ratio.max(next_ratio) }
    }
}
