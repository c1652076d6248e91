//! Whether independent runs of one posterior agree. R-hat compares chains, but nothing else compares evidences or
//! weighted particles, and pooling would hide that one run has missed a mode.

use crate::{Diagnostic, Estimate, Fit};

/// A bound on the probability that any one interval excludes the true value.
const MISS_PROBABILITY: f64 = 0.01;
/// Exact values can differ by rounding.
const MIN_RELATIVE_ERROR: f64 = 1e-9;

/// Whether two of `estimates` have disjoint intervals, whose width allows for `interval_count` intervals in all.
fn has_disagreement(estimates: &[Estimate], interval_count: usize) -> bool {
    let multiplier = (2.0 * (interval_count as f64 / MISS_PROBABILITY).ln()).sqrt();
    let compute_radius = |value: &Estimate| multiplier * value.se.max(MIN_RELATIVE_ERROR * value.estimate.abs());
    let max_lower = estimates.iter().map(|value| value.estimate - compute_radius(value)).fold(f64::MIN, f64::max);
    let min_upper = estimates.iter().map(|value| value.estimate + compute_radius(value)).fold(f64::MAX, f64::min);
    max_lower > min_upper
}

/// Returns a diagnostic if the `parts` of `merged` differ by more than their errors allow.
pub(super) fn diagnose_parts(parts: &[Fit], merged: &Fit) -> Option<Diagnostic> {
    let compared_count = if merged.weights().is_some() { merged.summaries().len() } else { 0 };
    let interval_count = parts.len() * (1 + compared_count);
    let evidences: Vec<Estimate> = parts.iter().filter_map(Fit::evidence_estimate).collect();
    let mut quantities =
        Vec::from_iter(has_disagreement(&evidences, interval_count).then(|| "the log evidence".to_owned()));
    let has_means = merged.check_means();
    for (column, name) in merged.names().enumerate().take(compared_count).filter(|&(column, _)| has_means[column]) {
        // A short run can miss a rare value, and so underestimate its error.
        let estimate_mean = |part: &Fit| {
            let (summary, ess) = (&part.summaries()[column], part.weights.as_ref()?.ess());
            Some(Estimate { estimate: summary.mean, se: summary.mcse.max(merged.summaries()[column].sd / ess.sqrt()) })
        };
        if has_disagreement(&Vec::from_iter(parts.iter().filter_map(estimate_mean)), interval_count) {
            quantities.push(name);
        }
    }
    (!quantities.is_empty()).then_some(Diagnostic::PartsDisagree { quantities })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requires_disjoint_intervals_that_widen_with_their_number() {
        let estimates = [0.0, 0.3, 0.7].map(|estimate| Estimate { estimate, se: 0.1 });
        assert!(has_disagreement(&estimates, 3));
        assert!(!has_disagreement(&estimates, 30) && !has_disagreement(&estimates[..2], 3));
    }
}
