//! Importance weights: their arithmetic, their accumulation over rounds, and their diagnosis.

pub(crate) mod diagnosis;
mod history;
mod round;
mod sums;

use std::iter::zip;

use essaim_math::{Lanes, columns};

pub use diagnosis::diagnose_weights;
pub use history::Evidence;
pub(crate) use history::WeightHistory;
pub use round::Round;
pub(crate) use round::estimate_output_means;

/// Returns the log of the density ratio, or −∞ where that is NaN or +∞.
pub(crate) fn compute_log_weight(log_target: Lanes, log_proposal: Lanes) -> Lanes {
    (log_target - log_proposal).map(|log_ratio| if log_ratio < f64::INFINITY { log_ratio } else { f64::NEG_INFINITY })
}

pub(crate) fn compute_log_weights(log_target: &[Lanes], log_proposal: &[Lanes]) -> Vec<Lanes> {
    zip(log_target, log_proposal).map(|(&target, &proposal)| compute_log_weight(target, proposal)).collect()
}

/// Replaces the target's log densities in `values` by log weights.
pub(crate) fn convert_to_log_weights(values: &mut [Lanes], log_proposal: impl IntoIterator<Item = Lanes>) {
    zip(values, log_proposal).for_each(|(value, proposal)| *value = compute_log_weight(*value, proposal));
}

/// Returns exp(min(log weight − `log_cap`, 0)) for each particle. All are zero if every log weight is −∞.
pub(crate) fn compute_relative_weights(log_weights: &[Lanes], log_cap: f64) -> Vec<Lanes> {
    let log_cap = log_cap.max(f64::MIN);
    let mut weights: Vec<Lanes> =
        log_weights.iter().map(|&group| (group - log_cap).map(|log_ratio| log_ratio.min(0.0))).collect();
    columns::exp(&mut weights);
    weights
}

fn filter_finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}
