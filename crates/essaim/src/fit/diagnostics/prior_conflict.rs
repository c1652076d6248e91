//! Parameters whose priors contradict the data.

use super::collect_names;
use crate::{Diagnostic, Fit};

/// The limit on the fall of the log prior from its center to the posterior median: 3.2 standard deviations of a normal.
const MAX_LOG_PRIOR_DEFICIT: f64 = 5.0;
/// The posterior variance may be overestimated by this many standard errors.
const VARIANCE_ERROR_MULTIPLIER: f64 = 3.0;

/// Returns the fraction of a normal prior's variance that the data may have removed, which is also the variance of the
/// posterior mean under the model. So a shift that leaves the variance unchanged is a conflict, even if it is small.
fn bound_variance_reduction(variance_ratio: f64, ess: f64) -> f64 {
    ((1.0 - variance_ratio).max(0.0) + VARIANCE_ERROR_MULTIPLIER * (2.0 / ess).sqrt()).min(1.0)
}

/// The limit grows with `parameter_count`, since some of many parameters are in the tails of correct priors.
fn is_conflict(log_prior_deficit: f64, variance_reduction: f64, parameter_count: usize) -> bool {
    log_prior_deficit > variance_reduction * (MAX_LOG_PRIOR_DEFICIT + (parameter_count as f64).ln())
}

pub(super) fn diagnose_prior_conflict(fit: &Fit) -> Option<Diagnostic> {
    let priors = &fit.description().priors;
    let conflicting = priors.iter().filter_map(|(column, prior)| {
        let summary = fit.summaries().get(*column)?;
        let variance_reduction = (prior.get_normal_variance())
            .map_or(1.0, |variance| bound_variance_reduction(summary.sd * summary.sd / variance, summary.ess_bulk));
        is_conflict(prior.compute_log_density_deficit(summary.median)?, variance_reduction, priors.len())
            .then_some(*column)
    });
    let parameters = collect_names(fit, conflicting);
    (!parameters.is_empty()).then_some(Diagnostic::PriorConflict { parameters })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raises_limit_with_parameter_count() {
        assert_eq!([1, 100].map(|parameter_count| is_conflict(6.0, 1.0, parameter_count)), [true, false]);
    }

    #[test]
    fn reports_small_shift_only_if_variance_is_unchanged() {
        let is_reported = |variance_ratio| is_conflict(2.0, bound_variance_reduction(variance_ratio, 1000.0), 1);
        assert_eq!([1.0, 0.1].map(is_reported), [true, false]);
    }
}
