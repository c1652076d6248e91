//! The likely cause of chains that disagree.

use std::iter::zip;

use essaim_statistics::{Chains, estimate_raw_ess};

use super::{compute_correlation, compute_mean, is_parameter, to_log_magnitudes};
use crate::{Diagnostic, Fit};

/// Below this R-hat, chains are merely short.
const MIN_DISAGREEMENT_RHAT: f64 = 1.1;
/// A chain with this ESS on its own is stationary in its region.
const MIN_STATIONARY_ESS: f64 = 40.0;
/// Sorting the elements must leave at most this fraction of the chains' disagreement.
const MAX_SORTED_DISAGREEMENT: f64 = 0.2;
const MIN_UNIDENTIFIED_CORRELATION: f64 = 0.98;
/// Chains diverge if their range grows by this factor, or reaches the magnitude that follows.
const MIN_RANGE_GROWTH: f64 = 2.5;
const MAX_PLAUSIBLE_RANGE: f64 = 1e12;

/// What is wrong with the model, as far as the worst column shows.
pub(super) fn classify_nonconvergence(fit: &Fit, column: usize) -> Option<Diagnostic> {
    let rhat = fit.summaries()[column].rhat;
    if rhat.is_nan() || rhat < MIN_DISAGREEMENT_RHAT {
        return None;
    }
    let chains = fit.draws().column_chains(column);
    let parameter = fit.outputs()[column].name();
    let mean_range = find_range(chains.iter().map(compute_mean));
    if chains.iter().all(|chain| chain.iter().all(|&value| value == chain[0])) {
        return Some(Diagnostic::ConstantChains { parameter, mean_range });
    }
    if are_chains_stationary(chains) {
        return Some(if is_permutation(collect_element_means(fit, column)) {
            Diagnostic::PermutedChains { variable: fit.outputs()[column].variable.clone() }
        } else {
            Diagnostic::Multimodal { parameter, mean_range }
        });
    }
    // Chains that were stopped early look like chains that drift.
    if !fit.ending().is_aborted() {
        return None;
    }
    Some(match find_correlated_parameter(fit, column) {
        Some(other) => Diagnostic::Unidentified { parameters: [parameter, other] },
        None if is_diverging(chains) => Diagnostic::DivergingChains { parameter, mean_range },
        None => Diagnostic::SlowMixing { parameter },
    })
}

fn find_range(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::NAN; 2], |[min, max], value| [min.min(value), max.max(value)])
}

/// Whether the median chain mixes well on its own.
fn are_chains_stationary(chains: Chains) -> bool {
    let mut chain_ess: Vec<f64> = chains.iter().map(|values| estimate_raw_ess(Chains { values, count: 1 })).collect();
    chain_ess.sort_by(f64::total_cmp);
    chain_ess[chain_ess.len() / 2] >= MIN_STATIONARY_ESS
}

/// For each chain, the mean of each element of the column's variable.
fn collect_element_means(fit: &Fit, column: usize) -> Vec<Vec<f64>> {
    let variable = fit.variables().into_iter().find(|variable| variable.columns.contains(&column));
    let mut chain_means = vec![Vec::new(); fit.draws().chains()];
    for element in variable.into_iter().flat_map(|variable| variable.columns) {
        for (means, chain) in zip(&mut chain_means, fit.draws().column_chains(element).iter()) {
            means.push(compute_mean(chain));
        }
    }
    chain_means
}

/// Whether the chains disagree on the elements, and yet agree on them as a set.
fn is_permutation(mut chain_means: Vec<Vec<f64>>) -> bool {
    let sum_differences = |chain_means: &[Vec<f64>]| -> f64 {
        chain_means.iter().flat_map(|means| zip(means, &chain_means[0]).map(|(x, y)| (x - y).abs())).sum()
    };
    let unsorted_disagreement = sum_differences(&chain_means);
    chain_means.iter_mut().for_each(|means| means.sort_by(f64::total_cmp));
    sum_differences(&chain_means) < MAX_SORTED_DISAGREEMENT * unsorted_disagreement
}

/// Another unconverged parameter that is correlated with the column, or whose logarithm is.
fn find_correlated_parameter(fit: &Fit, column: usize) -> Option<String> {
    if !is_parameter(fit, column) {
        return None;
    }
    let values = fit.draws().column(column);
    let log_values = to_log_magnitudes(values);
    let is_correlated = |&other: &usize| {
        let other_values = fit.draws().column(other);
        compute_correlation(values, other_values).abs() > MIN_UNIDENTIFIED_CORRELATION
            || compute_correlation(&log_values, &to_log_magnitudes(other_values)).abs() > MIN_UNIDENTIFIED_CORRELATION
    };
    let is_candidate = |&other: &usize| {
        other != column && fit.summaries()[other].rhat >= MIN_DISAGREEMENT_RHAT && is_parameter(fit, other)
    };
    let other = (0..fit.summaries().len()).filter(is_candidate).find(is_correlated)?;
    Some(fit.outputs()[other].name())
}

/// Whether the chains are much further apart at their end than at their start.
fn is_diverging(chains: Chains) -> bool {
    let [initial_range, final_range] = [0, chains.length() - 1].map(|iteration| {
        let [min, max] = find_range(chains.iter().map(|chain| chain[iteration]));
        max - min
    });
    final_range > MIN_RANGE_GROWTH * initial_range || final_range > MAX_PLAUSIBLE_RANGE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn distinguishes_permuted_means_from_shifted_means() {
        assert!(is_permutation(vec![vec![-2.0, 2.0], vec![2.1, -1.9]]));
        assert!(!is_permutation(vec![vec![-2.0, 2.0], vec![0.0, 4.0]]));
    }

    #[test]
    fn detects_growing_range_between_chains() {
        assert!(is_diverging(Chains { values: &[0.0, -2.0, 1.0, 3.0], count: 2 }));
        assert!(!is_diverging(Chains { values: &[0.0, 5.0, 1.0, 7.0], count: 2 }));
    }

    #[test]
    fn distinguishes_stationary_chains_from_trends() {
        let mut stream = essaim_math::Stream::new(1);
        let noise: Vec<f64> = (0..400).map(|_| stream.normal()).collect();
        let trend: Vec<f64> = (0..400).map(f64::from).collect();
        assert!(are_chains_stationary(Chains { values: &noise, count: 2 }));
        assert!(!are_chains_stationary(Chains { values: &trend, count: 2 }));
    }
}
