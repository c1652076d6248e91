//! The rules that mark importance weights as unreliable. Efficiency is the Kish ESS per draw.

use essaim_statistics::Weights;

use crate::{Evidence, WeightDiagnostic};

/// Weights are heavy-tailed if their Pareto shape exceeds this, and one of them is large.
pub(crate) const MAX_PARETO_K: f64 = 0.7;
/// A weight is large if it exceeds this fraction of Σw².
pub(super) const LARGE_SQUARED_WEIGHT_FRACTION: f64 = 0.02;
/// A weight above this fraction of Σw² is reported at any Pareto shape, since one outlier hardly changes the shape.
const DOMINANT_SQUARED_WEIGHT_FRACTION: f64 = 0.25;
/// A reported Pareto shape is clamped to this magnitude, so that it is finite.
const MAX_REPORTED_PARETO_K: f64 = 99.0;

/// The tail is extrapolated from the weight of this rank, since the maximum has too high a variance.
pub(super) const TAIL_RANK: usize = 10;
pub(super) const MIN_TAIL_DRAW_COUNT: usize = 10 * TAIL_RANK;
/// The floor under [`TailAssumption::Heavy`]. It calibrates the errors of the completion scheme on censored times.
const MIN_ASSUMED_PARETO_K: f64 = 0.83;
/// The extrapolated mass diverges as the shape approaches 1.
const MAX_EXTRAPOLATED_PARETO_K: f64 = 0.9;
const FINITE_VARIANCE_PARETO_K: f64 = 0.5;

/// An adapted mixture below this efficiency has the wrong shape, and may miss mass that its weights do not show.
pub(crate) const MIN_ADAPTED_EFFICIENCY: f64 = 0.1;
/// The limit for a flow is lower, since an annealed population has confirmed that it covers the posterior.
pub(crate) const MIN_FLOW_EFFICIENCY: f64 = 0.03;
/// Adaptation rounds are short and overestimate efficiency, so retained draws must reach only this fraction of it.
const RETAINED_EFFICIENCY_TOLERANCE: f64 = 0.8;
/// Every scheme is aborted if this many draws have less than `MIN_EFFICIENCY`.
const MIN_DRAWS_BEFORE_ABORT: usize = 100_000;
const MIN_EFFICIENCY: f64 = 0.002;
/// Resampling schemes always have heavy-tailed weights. They pass while the resulting error, in posterior standard
/// deviations, is at most this...
const MAX_TAIL_ERROR: f64 = 0.15;
/// ...and their efficiency is at least this.
const MIN_HEAVY_TAILED_EFFICIENCY: f64 = 0.005;

/// What is known of the tail of the weights beyond the draws.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TailAssumption {
    /// It has the fitted Pareto shape.
    Fitted,
    /// It becomes heavier beyond the range that can be fitted.
    Heavy,
}

/// Returns a diagnostic if the log weights of independent draws are too variable for reliable estimates.
pub fn diagnose_weights(log_weights: &[f64]) -> Option<WeightDiagnostic> {
    let weights = Weights::from_logs(log_weights);
    if weights.ess() == 0.0 {
        return Some(WeightDiagnostic::NoProposal(0.0));
    }
    diagnose_tail(weights.max_squared_weight_fraction(), || weights.pareto_k())
}

/// The Pareto fit is expensive, so it runs only if a weight is large.
fn diagnose_tail(max_squared_fraction: f64, fit_pareto_k: impl FnOnce() -> f64) -> Option<WeightDiagnostic> {
    let pareto_k = (max_squared_fraction > LARGE_SQUARED_WEIGHT_FRACTION).then(fit_pareto_k)?;
    let is_heavy = pareto_k > MAX_PARETO_K || max_squared_fraction > DOMINANT_SQUARED_WEIGHT_FRACTION;
    is_heavy.then(|| report_heavy_weights(pareto_k))
}

fn report_heavy_weights(pareto_k: f64) -> WeightDiagnostic {
    WeightDiagnostic::HeavyWeights(pareto_k.clamp(-MAX_REPORTED_PARETO_K, MAX_REPORTED_PARETO_K))
}

/// Returns the mass of a Pareto tail beyond the expected maximum, given the normalized weight of rank [`TAIL_RANK`].
/// It is 0 if the tail has a finite variance.
pub(super) fn extrapolate_tail_mass(ranked_weight: f64, pareto_k: f64, assumption: TailAssumption) -> f64 {
    let min_shape = if assumption == TailAssumption::Heavy { MIN_ASSUMED_PARETO_K } else { 0.0 };
    let shape = pareto_k.clamp(min_shape, MAX_EXTRAPOLATED_PARETO_K);
    if shape > FINITE_VARIANCE_PARETO_K {
        let expected_max = ranked_weight * (TAIL_RANK as f64).powf(shape);
        (expected_max * shape / (1.0 - shape)).min(1.0)
    } else {
        0.0
    }
}

/// Returns the limit on a completion weight, over the mean of `draw_count` earlier ones (Ionides 2008).
///
/// Those weights have no variance, so a long run would sooner or later draw one that outweighs all the others. The
/// limit is about the largest weight of a typical run, beyond which [`extrapolate_tail_mass`] already counts the mass.
pub(super) fn select_max_relative_weight(draw_count: usize) -> f64 {
    const LIMIT_PER_ROOT: f64 = 4.0;
    const MIN_DRAW_COUNT: usize = 10_000;

    LIMIT_PER_ROOT * (draw_count.max(MIN_DRAW_COUNT) as f64).sqrt()
}

/// Returns a diagnostic if a scheme's `evidence` differs from that of independent draws from a fitted mixture. A narrow
/// kernel loses the mass that it seldom reaches, while its weights look regular.
pub(crate) fn compare_evidences(evidence: Evidence, reference: Evidence) -> Option<WeightDiagnostic> {
    const MAX_Z_SCORE: f64 = 3.3;

    let difference = evidence.estimate - reference.estimate;
    (difference.abs() > MAX_Z_SCORE * evidence.se.hypot(reference.se))
        .then_some(WeightDiagnostic::EvidenceMismatch(difference))
}

/// Whether a run of any scheme is too inefficient to continue.
pub(crate) fn should_abort_sampling(draw_count: usize, efficiency: f64) -> bool {
    draw_count >= MIN_DRAWS_BEFORE_ABORT && efficiency < MIN_EFFICIENCY
}

/// Whether the retained draws show that an adapted mixture does not fit the target.
pub(crate) fn has_adaptation_failed(draw_count: usize, efficiency: f64, has_flow: bool) -> bool {
    let min_efficiency = if has_flow { MIN_FLOW_EFFICIENCY } else { MIN_ADAPTED_EFFICIENCY };
    draw_count > 0 && efficiency < RETAINED_EFFICIENCY_TOLERANCE * min_efficiency
}

/// Diagnoses the weights of a resampling scheme. The closures are expensive, and run only if needed.
pub(crate) fn diagnose_resampled_weights(
    tail_error: f64,
    efficiency: f64,
    fit_pareto_k: impl FnOnce() -> f64,
    diagnose_as_independent: impl FnOnce() -> Option<WeightDiagnostic>,
) -> Option<WeightDiagnostic> {
    if tail_error > MAX_TAIL_ERROR {
        return Some(report_heavy_weights(fit_pareto_k()));
    }
    (efficiency < MIN_HEAVY_TAILED_EFFICIENCY).then(diagnose_as_independent)?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::WeightDiagnostic::{HeavyWeights, NoProposal};

    #[test]
    fn reports_large_weight_with_heavy_tail_or_dominant_weight() {
        assert_eq!(diagnose_tail(0.019, || 2.0), None);
        assert_eq!(diagnose_tail(0.021, || 0.71), Some(HeavyWeights(0.71)));
        assert_eq!(diagnose_tail(0.24, || 0.69), None);
        assert_eq!(diagnose_tail(0.26, || 0.1), Some(HeavyWeights(0.1)));
        assert_eq!(diagnose_tail(0.26, || f64::INFINITY), Some(HeavyWeights(99.0)));
    }

    #[test]
    fn reports_all_zero_weights() {
        assert_eq!(diagnose_weights(&[f64::NEG_INFINITY; 8]), Some(NoProposal(0.0)));
    }

    #[test]
    fn extrapolates_only_tails_of_infinite_variance() {
        let extrapolate = |pareto_k| extrapolate_tail_mass(0.001, pareto_k, TailAssumption::Fitted);
        assert_eq!(extrapolate(0.5), 0.0);
        // 0.001 × 10^0.75 × 3
        assert!((extrapolate(0.75) - 0.016_870_24).abs() < 1e-8);
        assert_eq!(extrapolate(3.0), extrapolate(0.9));
        assert_eq!(extrapolate_tail_mass(0.001, 0.2, TailAssumption::Heavy), extrapolate(0.83));
        assert_eq!(extrapolate_tail_mass(0.1, 0.9, TailAssumption::Fitted), 1.0);
    }

    #[test]
    fn raises_weight_limit_with_root_of_draw_count() {
        assert_eq!([1, 10_000, 40_000].map(select_max_relative_weight), [400.0, 400.0, 800.0]);
    }

    #[test]
    fn reports_evidence_only_beyond_both_errors() {
        let compare =
            |estimate| compare_evidences(Evidence { estimate, se: 0.03 }, Evidence { estimate: 0.0, se: 0.04 });
        assert_eq!([-0.16, -0.17].map(compare), [None, Some(WeightDiagnostic::EvidenceMismatch(-0.17))]);
    }

    #[test]
    fn aborts_only_long_inefficient_runs() {
        assert!(should_abort_sampling(100_000, 0.0019));
        assert!(!should_abort_sampling(99_999, 0.0019));
        assert!(!should_abort_sampling(100_000, 0.0021));
    }

    #[test]
    fn detects_failed_adaptation_from_retained_draws() {
        assert!(has_adaptation_failed(8, 0.079, false));
        assert_eq!([0.023, 0.025].map(|efficiency| has_adaptation_failed(8, efficiency, true)), [true, false]);
        assert!(!has_adaptation_failed(8, 0.081, false));
        assert!(!has_adaptation_failed(0, 0.079, false));
    }

    #[test]
    fn accepts_heavy_resampled_weights_with_small_error() {
        let diagnose =
            |error, efficiency| diagnose_resampled_weights(error, efficiency, || 0.8, || Some(HeavyWeights(0.9)));
        assert_eq!(diagnose(0.14, 0.006), None);
        assert_eq!(diagnose(0.16, 0.006), Some(HeavyWeights(0.8)));
        assert_eq!(diagnose(0.14, 0.004), Some(HeavyWeights(0.9)));
    }
}
