//! The heuristics of a run whose script fixes the number of draws.
//!
//! A script's counts were chosen for JAGS. It always gets its number of draws, but its burn-in and its thinning are
//! limits, which are used only as far as the draws need them.

use essaim_math::LANES;

use crate::Diagnostic;

/// A shorter segment makes R-hat noisy, and saves little time.
const MIN_SEGMENT_LENGTH: usize = 500;
/// Above this many draws, thinning that the script did not request shrinks in proportion.
const AMPLE_DRAW_COUNT: usize = 8000;
/// A script that thins expects nearly independent draws.
const MAX_AUTOCORRELATION_TIME: f64 = 2.0;
/// A rerun must raise the thinning by this factor, unless it adds the burn-in.
const MIN_THIN_GROWTH: f64 = 1.5;
/// The least growth after a failed check, when the autocorrelation time is unreliable.
const UNCONVERGED_THIN_GROWTH: f64 = 4.0;
/// Thinning has stopped working if a rerun leaves this fraction of the autocorrelation time.
const MAX_AUTOCORRELATION_RATIO: f64 = 0.8;
/// The verdict on a long run is first sought in this many of its draws.
const CHECKED_DRAW_COUNT: usize = 6000;

/// How many lanes supply each of the script's chains, one segment after another. Eight lanes cost the same as one.
pub(super) fn choose_segment_count(chain_count: usize, draws_per_chain: usize) -> usize {
    let max_count = (LANES / chain_count).min(draws_per_chain / MIN_SEGMENT_LENGTH);
    (2..=max_count).rfind(|&count| draws_per_chain.is_multiple_of(count)).unwrap_or(1)
}

/// The iterations for each of `draw_count` draws, given the thinning that warm-up found cheapest for an effective draw.
pub(super) fn choose_first_thin(tuned_thin: usize, script_thin: usize, draw_count: usize) -> usize {
    let scaled_thin = (tuned_thin * AMPLE_DRAW_COUNT).div_ceil(draw_count.max(1));
    scaled_thin.max(script_thin).min(tuned_thin)
}

/// The stride of the subset of `draw_count` draws that is checked first. If it passes, all the draws would.
pub(super) fn choose_check_stride(draw_count: usize) -> usize {
    (draw_count / CHECKED_DRAW_COUNT).max(1)
}

/// Whether `diagnostic` shows a fault that no longer run would remove, and that slow mixing is a symptom of.
pub(super) fn is_incurable(diagnostic: &Diagnostic) -> bool {
    use Diagnostic::*;
    match diagnostic {
        Frozen { is_persistent, .. } | SeparateModes { is_persistent, .. } => *is_persistent,
        ImproperPosterior { .. } | UnboundedDrift { .. } | ConstantChains { .. } | PermutedChains { .. } => true,
        Multimodal { .. } => true,
        _ => false,
    }
}

/// One attempt at the script's draws.
#[derive(Clone, Copy, Debug)]
pub(super) struct Attempt {
    pub thin: usize,
    /// The largest of any monitor, in draws.
    pub autocorrelation_time: f64,
    /// Whether every monitor met the criteria for R-hat and ESS.
    pub is_converged: bool,
    /// Whether the script's burn-in has yet to be run.
    pub has_pending_burnin: bool,
}

/// The thinning of another attempt, at most `max_thin`, if one could improve on `attempt`.
pub(super) fn choose_rerun_thin(attempt: Attempt, previous: Option<Attempt>, max_thin: usize) -> Option<usize> {
    let Attempt { thin, autocorrelation_time, is_converged, has_pending_burnin } = attempt;
    // Nearly independent draws that fail a check are too few, and the script has fixed their number.
    let is_correlated = autocorrelation_time > MAX_AUTOCORRELATION_TIME;
    let has_stalled = previous
        .is_some_and(|previous| autocorrelation_time > MAX_AUTOCORRELATION_RATIO * previous.autocorrelation_time);
    let growth = autocorrelation_time.ceil().max(if is_converged { 1.0 } else { UNCONVERGED_THIN_GROWTH });
    let next_thin = ((thin as f64 * growth) as usize).min(max_thin).max(thin);
    let is_longer = next_thin as f64 >= MIN_THIN_GROWTH * thin as f64 || (has_pending_burnin && !is_converged);
    (is_correlated && !has_stalled && is_longer).then_some(next_thin)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn divides_long_chains_evenly_among_idle_lanes() {
        let cases = [(1, 10_000), (3, 10_000), (2, 3003), (2, 1009), (4, 999), (5, 10_000), (12, 10_000)];
        assert_eq!(cases.map(|(chains, draws)| choose_segment_count(chains, draws)), [8, 2, 3, 1, 1, 1, 1]);
    }

    #[test]
    fn thins_less_than_tuned_only_if_draws_are_ample() {
        let cases = [(10, 1, 3000), (10, 1, 40_000), (10, 5, 40_000), (10, 50, 40_000), (1, 50, 100)];
        assert_eq!(cases.map(|(tuned, script, draws)| choose_first_thin(tuned, script, draws)), [10, 2, 5, 10, 1]);
    }

    #[test]
    fn checks_a_subset_only_of_long_runs() {
        assert_eq!([0, 11_999, 60_000].map(choose_check_stride), [1, 1, 10]);
    }

    #[test]
    fn reruns_only_if_correlated_draws_can_improve() {
        let slow = Attempt { thin: 2, autocorrelation_time: 2.5, is_converged: true, has_pending_burnin: true };
        let failed = Attempt { is_converged: false, ..slow };
        assert_eq!(choose_rerun_thin(slow, None, 100), Some(6));
        assert_eq!(choose_rerun_thin(failed, None, 100), Some(8));
        assert_eq!(choose_rerun_thin(slow, None, 2), None);
        assert_eq!(choose_rerun_thin(failed, None, 1), Some(2));
        assert_eq!(choose_rerun_thin(Attempt { has_pending_burnin: false, ..failed }, None, 2), None);
        assert_eq!(choose_rerun_thin(Attempt { autocorrelation_time: 1.1, ..failed }, None, 100), None);
        assert_eq!(choose_rerun_thin(failed, Some(slow), 100), None);
    }

    #[test]
    fn separates_incurable_faults_from_short_runs() {
        assert!(is_incurable(&Diagnostic::PermutedChains { variable: "mu".into() }));
        assert!(!is_incurable(&Diagnostic::Frozen { parameters: Vec::new(), is_persistent: false }));
    }
}
