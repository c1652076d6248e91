//! The thresholds of the run loop and its stopping rule, and the decisions that they make, as pure functions.
//!
//! Costs are in estimated nanoseconds. A length ratio is how many times longer a run must be to pass.

use std::time::Duration;

use essaim_math::{LANES, Lanes};
use essaim_sampler::{MAX_EFFECTIVE_WEIGHT, MAX_HEAVY_WEIGHT_EXTENSION};
use essaim_statistics::{Chains, Weights, estimate_raw_ess, estimate_symmetrized_ess};

use crate::convergence::MAX_EVIDENCE_SE;
use crate::fit::DrawShape;
use crate::{Diagnostic, Ending};

/// The size of a run so far, retained or not.
#[derive(Clone, Copy)]
pub(super) struct RunLength {
    pub draws_per_chain: usize,
    pub chain_count: usize,
    pub cost: f64,
    /// The cost of one gradient, or else of one density, in all chains.
    pub evaluation_cost: f64,
}

impl RunLength {
    fn draw_count(self) -> usize {
        self.draws_per_chain * self.chain_count
    }
}

/// The first check comes at this fraction of the target ESS, where even antithetic chains have not overshot.
const FIRST_CHECK_ESS_FRACTION: f64 = 0.35;
const MIN_CHAIN_LENGTH: usize = 40;

/// The draws of each chain at the first convergence check.
pub(super) fn choose_first_check(target_ess: f64, chain_count: usize) -> usize {
    ((FIRST_CHECK_ESS_FRACTION * target_ess / chain_count as f64).ceil() as usize).max(MIN_CHAIN_LENGTH)
}

const MAX_NEAR_MISS_RATIO: f64 = 1.3;
/// The worst of several noisy ratios is biased upwards, so a long step stops short of it.
const GROWTH_EXPONENT: f64 = 0.8;
const MAX_GROWTH: f64 = 3.0;
/// Each near miss widens the margin, which bounds the cost of checking.
const MIN_MARGIN: f64 = 1.01;
const MARGIN_PER_SQUARED_MISS: f64 = 0.005;
const MAX_MARGIN: f64 = 1.25;

pub(super) fn is_near_miss(length_ratio: f64) -> bool {
    length_ratio <= MAX_NEAR_MISS_RATIO
}

/// The factor by which the run grows before the next check.
pub(super) fn choose_growth(length_ratio: f64, near_miss_count: usize) -> f64 {
    if is_near_miss(length_ratio) {
        length_ratio * (MIN_MARGIN + MARGIN_PER_SQUARED_MISS * near_miss_count.pow(2) as f64).min(MAX_MARGIN)
    } else {
        length_ratio.powf(GROWTH_EXPONENT).min(MAX_GROWTH)
    }
}

/// The cost of a draw beside which a summary of one column is negligible.
const EXPENSIVE_DRAW_COST: f64 = 2000.0;

/// Whether a summary costs enough, relative to the draws, that an approximate ESS should be tried first.
pub(super) fn is_summary_expensive(length: RunLength, retained_count: usize) -> bool {
    length.cost < EXPENSIVE_DRAW_COST * retained_count as f64
}

/// How much longer than its ranks need a skewed variable may run, for the sake of its mean and sd.
const MAX_SKEW_EXTENSION: f64 = 1.5;

/// An estimate of the bulk ESS that needs no sorting.
pub(super) fn approximate_ess(chains: Chains) -> f64 {
    estimate_raw_ess(chains).max(estimate_symmetrized_ess(chains) / MAX_SKEW_EXTENSION)
}

/// The length ratio of weighted draws, by their ESS and by the error of their evidence.
pub(super) fn estimate_weight_length_ratio(weights: &Weights, target_ess: f64, has_light_tail: bool) -> f64 {
    // A heavy draw lies in a tail, where it affects an sd much more than it lowers the ESS.
    let max_effective_weight = (weights.max_squared_weight_fraction() * weights.ess()).sqrt();
    let extension = (max_effective_weight / MAX_EFFECTIVE_WEIGHT).clamp(1.0, MAX_HEAVY_WEIGHT_EXTENSION);
    let ess_ratio = target_ess / weights.ess() * if has_light_tail { extension } else { 1.0 };
    ess_ratio.max((weights.ln_mean_se() / MAX_EVIDENCE_SE).powi(2))
}

/// How many times a run that meets its criteria doubles, in case a sampler's diagnostic disappears.
const MAX_DIAGNOSTIC_RETRIES: usize = 2;
/// The same for the error of the evidence, which falls slowly when the weights have a heavy tail.
const MAX_EVIDENCE_RETRIES: usize = 6;

/// How a run whose monitors all pass ends, or `None` if it should double.
pub(super) fn choose_ending(
    diagnostics: &[Diagnostic],
    is_evidence_imprecise: bool,
    retry_count: usize,
) -> Option<Ending> {
    if diagnostics.is_empty() && !is_evidence_imprecise {
        return Some(Ending::Precise);
    }
    let max_retries = if is_evidence_imprecise { MAX_EVIDENCE_RETRIES } else { MAX_DIAGNOSTIC_RETRIES };
    (retry_count >= max_retries || diagnostics.iter().any(Diagnostic::is_persistent)).then_some(Ending::Doubtful)
}

/// Whether the run has doubled since the last of `stall_checks`, or if there is none, has twice the target's draws or a high cost.
pub(super) fn is_stall_check_due(stall_checks: &[(usize, f64)], length: RunLength, target_ess: f64) -> bool {
    match stall_checks.last() {
        Some(&(draws_per_chain, _)) => length.draws_per_chain >= 2 * draws_per_chain,
        None => length.draw_count() as f64 >= 2.0 * target_ess || length.cost >= MIN_COST_BEFORE_PROJECTION,
    }
}

const MIN_COST_BEFORE_ABORT: f64 = 3e9;
const MIN_DRAWS_BEFORE_ABORT: usize = 16_000;
/// Counting checks gives a run that was aborted, and is now extended, a few more doublings.
const MIN_CHECKS_BEFORE_ABORT: usize = 3;
/// A run has stalled if it grew by this factor, and its length ratio neither halved nor fell below 2.
const STALL_GROWTH: usize = 8;
const MAX_PROGRESS_FRACTION: f64 = 0.5;
const MIN_STALLED_RATIO: f64 = 2.0;
/// A run that progresses is aborted only if it would exceed both of these.
const MAX_PROJECTED_COST: f64 = 600e9;
const MAX_DRAWS_PER_EFFECTIVE_DRAW: f64 = 1000.0;
/// Long trajectories and thinning make the draws of a barely identified model few and expensive. So after this cost,
/// a run is also too slow if it would need the next number of evaluations for each effective draw.
const MIN_COST_BEFORE_PROJECTION: f64 = 20e9;
const MAX_EVALUATIONS_PER_EFFECTIVE_DRAW: f64 = 20_000.0;

/// Why the run must be aborted, if it must. `stall_checks` holds the draws of each chain and the length ratio at each
/// doubling, the current one last.
pub(super) fn choose_abort(
    stall_checks: &[(usize, f64)],
    length: RunLength,
    target_ess: f64,
    has_timeout: bool,
) -> Option<Ending> {
    let (&(_, length_ratio), earlier_checks) = stall_checks.split_last()?;
    let projected_cost = length_ratio * length.cost;
    let is_too_long = projected_cost > MAX_PROJECTED_COST && !has_timeout;
    let projected_evaluation_count = projected_cost / length.evaluation_cost * length.chain_count as f64;
    if is_too_long
        && length.cost >= MIN_COST_BEFORE_PROJECTION
        && projected_evaluation_count > MAX_EVALUATIONS_PER_EFFECTIVE_DRAW * target_ess
    {
        return Some(Ending::TooSlow);
    }
    if length.cost < MIN_COST_BEFORE_ABORT
        || length.draw_count() < MIN_DRAWS_BEFORE_ABORT
        || stall_checks.len() < MIN_CHECKS_BEFORE_ABORT
    {
        return None;
    }
    let baseline = earlier_checks.iter().rfind(|&&(draws, _)| STALL_GROWTH * draws <= length.draws_per_chain);
    if baseline.is_some_and(|&(_, ratio)| length_ratio >= (MAX_PROGRESS_FRACTION * ratio).max(MIN_STALLED_RATIO)) {
        return Some(Ending::Stalled);
    }
    let has_many_draws = length_ratio * length.draw_count() as f64 > MAX_DRAWS_PER_EFFECTIVE_DRAW * target_ess;
    (is_too_long && has_many_draws).then_some(Ending::TooSlow)
}

/// A run to a target retains at most this many values, 640 MB, unless the target itself needs more.
const MAX_RETAINED_VALUES: usize = 80_000_000;
const MIN_RETAINED_PER_EFFECTIVE_DRAW: f64 = 4.0;
/// Beyond this many draws for each effective one, thinning loses almost nothing, and saves summarising and writing.
const MAX_RETAINED_PER_EFFECTIVE_DRAW: f64 = 8.0;
/// Chains of up to these lengths are never thinned, for memory and for speed.
const MIN_LENGTH_TO_THIN_FOR_MEMORY: usize = 200;
const MIN_LENGTH_TO_THIN_FOR_SPEED: usize = 1000;

/// The maximum number of retained draws in each chain of a run to a target.
pub(super) fn choose_max_retained(shape: DrawShape, target_ess: f64, is_thinned_by_user: bool) -> usize {
    let length_for =
        |draws_per_effective: f64| ((draws_per_effective * target_ess) as usize).div_ceil(shape.chain_count);
    let memory_limit =
        (MAX_RETAINED_VALUES / shape.series_count().max(1)).max(length_for(MIN_RETAINED_PER_EFFECTIVE_DRAW));
    if shape.is_weighted {
        return memory_limit;
    }
    let speed_limit = length_for(MAX_RETAINED_PER_EFFECTIVE_DRAW).max(MIN_LENGTH_TO_THIN_FOR_SPEED);
    let limit = if is_thinned_by_user { memory_limit } else { memory_limit.min(speed_limit) };
    limit.max(MIN_LENGTH_TO_THIN_FOR_MEMORY)
}

/// The cost between two progress reports, and the maximum number of values drawn in that time.
const MAX_BATCH_COST: f64 = 2e7;
const MAX_BATCH_VALUES: usize = 1 << 20;
/// On one thread, batches are small enough to reuse memory that is still in the cache.
const MAX_SERIAL_BATCH_VALUES: usize = 1 << 12;
const MIN_SERIAL_BATCH_SIZE: usize = 8;

/// How many draws of each chain to request at once.
pub(super) fn choose_batch_size(cost_per_draw: f64, values_per_draw: usize, is_serial: bool) -> usize {
    let values_per_draw = values_per_draw.max(1);
    let mut memory_limit = MAX_BATCH_VALUES / values_per_draw;
    if is_serial {
        memory_limit = memory_limit.min((MAX_SERIAL_BATCH_VALUES / values_per_draw).max(MIN_SERIAL_BATCH_SIZE));
    }
    ((MAX_BATCH_COST / cost_per_draw) as usize).min(memory_limit).max(1)
}

/// The vectors over all coordinates that warm-up holds at once, and those that each batch of chains keeps.
const WARMUP_VECTOR_COUNT: usize = 60;
const BATCH_VECTOR_COUNT: usize = 8;
/// The bytes of each recorded value apart from its draws: its name, its summary and its program.
const OUTPUT_BYTES: usize = 500;
/// A smaller need is not worth reading the limits for.
const MIN_CHECKED_BYTES: usize = 16 << 20;

/// The bytes that a sampler needs, unless they are negligible.
pub(super) fn estimate_sampler_memory(
    dimension: usize,
    output_count: usize,
    chain_count: Option<usize>,
) -> Option<usize> {
    let vector_count = WARMUP_VECTOR_COUNT + BATCH_VECTOR_COUNT * chain_count.unwrap_or(LANES).div_ceil(LANES);
    let byte_count =
        (vector_count * size_of::<Lanes>()).saturating_mul(dimension).saturating_add(OUTPUT_BYTES * output_count);
    (byte_count >= MIN_CHECKED_BYTES).then_some(byte_count)
}

/// Shorter runs write no checkpoint: they are cheaper to run again.
pub(super) const MIN_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
const MAX_CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
const RUN_TIME_PER_INTERVAL: u32 = 20;
/// Checkpoints take at most 2% of a run.
const MIN_INTERVAL_PER_WRITE_TIME: u32 = 50;

/// When the next checkpoint is due, after one that was written between these times.
pub(super) fn schedule_checkpoint(write_start: Duration, write_end: Duration) -> Duration {
    let interval = (write_end / RUN_TIME_PER_INTERVAL).clamp(MIN_CHECKPOINT_INTERVAL, MAX_CHECKPOINT_INTERVAL);
    write_end + interval.max(MIN_INTERVAL_PER_WRITE_TIME * (write_end - write_start))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_length(draws_per_chain: usize, cost: f64) -> RunLength {
        RunLength { draws_per_chain, chain_count: 8, cost, evaluation_cost: 1e6 }
    }

    #[test]
    fn schedules_first_check_before_target() {
        assert_eq!([choose_first_check(4000.0, 8), choose_first_check(100.0, 8)], [175, 40]);
    }

    #[test]
    fn undershoots_large_ratios_and_overshoots_near_misses() {
        assert!((1.5..2.0).contains(&choose_growth(2.0, 0)));
        assert_eq!(choose_growth(100.0, 0), 3.0);
        assert!(1.1 < choose_growth(1.1, 1) && choose_growth(1.1, 1) < choose_growth(1.1, 4));
        assert_eq!(choose_growth(1.0, 100), 1.25);
    }

    #[test]
    fn approximates_only_when_draws_are_cheap() {
        assert!(is_summary_expensive(build_length(100, 800.0 * 100.0), 800));
        assert!(!is_summary_expensive(build_length(100, 800.0 * 1e5), 800));
    }

    #[test]
    fn limits_extension_for_skewed_draws() {
        let mut stream = essaim_math::Stream::new(1);
        let values: Vec<f64> = (0..4000).map(|_| stream.normal().exp()).collect();
        let chains = Chains { values: &values, count: 4 };
        assert!(approximate_ess(chains) >= estimate_raw_ess(chains));
        assert!((2500.0..5000.0).contains(&approximate_ess(chains)));
    }

    #[test]
    fn extends_run_for_single_heavy_weight() {
        let mut log_weights = vec![0.0; 10_000];
        let uniform_ratio = estimate_weight_length_ratio(&Weights::from_logs(&log_weights), 5000.0, true);
        assert!((uniform_ratio - 0.5).abs() < 1e-9);
        log_weights[0] = 50_f64.ln();
        let weights = Weights::from_logs(&log_weights);
        let [diluted, undiluted] =
            [true, false].map(|is_light| estimate_weight_length_ratio(&weights, 5000.0, is_light));
        assert!((diluted / undiluted - 2.5).abs() < 1e-9);
    }

    #[test]
    fn retries_transient_diagnostics_only() {
        let frozen = |is_persistent| [Diagnostic::Frozen { parameters: Vec::new(), is_persistent }];
        assert_eq!(choose_ending(&[], false, 0), Some(Ending::Precise));
        assert_eq!(choose_ending(&frozen(false), false, 1), None);
        assert_eq!(choose_ending(&frozen(false), false, 2), Some(Ending::Doubtful));
        assert_eq!(choose_ending(&frozen(true), false, 0), Some(Ending::Doubtful));
        assert_eq!([choose_ending(&[], true, 5), choose_ending(&[], true, 6)], [None, Some(Ending::Doubtful)]);
    }

    #[test]
    fn checks_stall_at_each_doubling() {
        assert!(!is_stall_check_due(&[], build_length(249, 0.0), 1000.0));
        assert!(is_stall_check_due(&[], build_length(250, 0.0), 1000.0));
        assert!(!is_stall_check_due(&[(250, 9.0)], build_length(499, 0.0), 1000.0));
        assert!(is_stall_check_due(&[(250, 9.0)], build_length(500, 0.0), 1000.0));
    }

    #[test]
    fn aborts_stalled_run_only_after_minimum_cost() {
        let build_checks = |last_ratio| [(500, 40.0), (2000, 35.0), (4000, last_ratio)];
        assert_eq!(choose_abort(&build_checks(30.0), build_length(4000, 4e9), 1000.0, false), Some(Ending::Stalled));
        assert_eq!(choose_abort(&build_checks(30.0), build_length(4000, 1e9), 1000.0, false), None);
        assert_eq!(choose_abort(&build_checks(5.0), build_length(4000, 4e9), 1000.0, false), None);
    }

    #[test]
    fn aborts_few_expensive_draws_only_if_they_take_many_evaluations() {
        let choose_ending = |cost, evaluation_cost, has_timeout| {
            choose_abort(&[(50, 60.0)], RunLength { evaluation_cost, ..build_length(50, cost) }, 1000.0, has_timeout)
        };
        assert!(is_stall_check_due(&[], build_length(50, 3e10), 1000.0));
        assert_eq!(choose_ending(3e10, 1e5, false), Some(Ending::TooSlow));
        assert_eq!(
            [choose_ending(3e10, 1e7, false), choose_ending(3e10, 1e5, true), choose_ending(1.5e10, 1e5, false)],
            [None; 3]
        );
    }

    #[test]
    fn aborts_slow_run_unless_it_has_timeout() {
        let checks = [(500, 800.0), (2000, 200.0), (4000, 100.0)];
        assert_eq!(choose_abort(&checks, build_length(4000, 1e10), 1000.0, false), Some(Ending::TooSlow));
        assert_eq!(choose_abort(&checks, build_length(4000, 1e10), 1000.0, true), None);
    }

    #[test]
    fn bounds_retained_draws_by_memory_and_target() {
        let build_shape = |column_count| DrawShape { column_count, chain_count: 8, length: 0, is_weighted: false };
        assert_eq!(choose_max_retained(build_shape(10), 4000.0, false), 4000);
        assert_eq!(choose_max_retained(build_shape(10), 4000.0, true), 1_000_000);
        assert_eq!(choose_max_retained(build_shape(100_000), 4000.0, false), 2000);
    }

    #[test]
    fn bounds_batch_by_cost_and_memory() {
        assert_eq!(choose_batch_size(1e9, 8, false), 1);
        assert_eq!(choose_batch_size(1e6, 8, false), 20);
        assert_eq!([choose_batch_size(1.0, 1024, false), choose_batch_size(1.0, 1024, true)], [1024, 8]);
    }

    #[test]
    fn spaces_checkpoints_by_run_time_and_write_time() {
        let seconds = Duration::from_secs;
        assert_eq!(schedule_checkpoint(seconds(200), seconds(200)), seconds(210));
        assert_eq!(schedule_checkpoint(seconds(198), seconds(200)), seconds(300));
    }
}
