//! The diagnostics of a fit: whether its answer can be trusted, and what else its draws show.

mod identifiability;
mod nonconvergence;
mod prior_conflict;
mod tails;

use serde::Serialize;

use crate::convergence::MAX_EVIDENCE_SE;
use crate::problem::Problem;
use crate::{Criteria, Diagnostic, Ending, Fit};

/// With fewer draws than this in a chain, R-hat and ESS mean nothing.
const MIN_CHAIN_LENGTH: usize = 8;

/// The text of a fit's diagnostics.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Verdict {
    /// Why the answer must not be trusted. Each names the variables and says what to try.
    pub reasons: Vec<String>,
    /// What is unusual in the draws, but does not invalidate the answer.
    pub warnings: Vec<String>,
}

impl Verdict {
    /// Whether the answer passed every check.
    pub fn is_reliable(&self) -> bool {
        self.reasons.is_empty()
    }

    pub(super) fn from_diagnostics(diagnostics: &[Diagnostic]) -> Self {
        let mut verdict = Self::default();
        for diagnostic in diagnostics {
            let messages = if diagnostic.is_warning() { &mut verdict.warnings } else { &mut verdict.reasons };
            messages.push(diagnostic.to_string());
        }
        verdict
    }
}

pub(super) fn diagnose_fit(fit: &Fit) -> Vec<Diagnostic> {
    if let Some(impropriety) = &fit.metadata.impropriety {
        // Whatever else the draws show is a symptom.
        return vec![impropriety.clone()];
    }
    let mut diagnostics = diagnose_convergence(fit);
    diagnostics.extend(fit.metadata.sampler.diagnostics.iter().cloned());
    if let Some(evidence) = fit.log_evidence().filter(|evidence| evidence.se > MAX_EVIDENCE_SE) {
        diagnostics.push(Diagnostic::ImpreciseEvidence { standard_error: evidence.se, limit: MAX_EVIDENCE_SE });
    }
    if fit.draws().length() >= MIN_CHAIN_LENGTH {
        diagnostics.extend(tails::diagnose_tails(fit));
        if fit.metadata.sampler.has_undefined_region() {
            diagnostics.push(Diagnostic::UndefinedProposals { proposal_count: fit.statistics().undefined });
        }
        diagnostics.extend(prior_conflict::diagnose_prior_conflict(fit));
        diagnostics.extend(identifiability::diagnose_identifiability(fit));
    }
    diagnostics.extend(fit.criteria().and_then(Criteria::diagnose));
    if fit.options().coda && fit.weights().is_some() {
        diagnostics.push(Diagnostic::WeightedCoda);
    }
    diagnostics
}

fn diagnose_convergence(fit: &Fit) -> Vec<Diagnostic> {
    let (draw_count, ending) = (fit.draws().length(), fit.ending());
    if draw_count < MIN_CHAIN_LENGTH {
        return vec![Diagnostic::TooFewDraws { draw_count, ending }];
    }
    let criteria = fit.options().convergence_criteria();
    let length_ratio = |column: usize| criteria.estimate_length_ratio(&fit.summaries()[column]);
    let mut failing: Vec<usize> = (0..fit.summaries().len()).filter(|&column| length_ratio(column) > 1.0).collect();
    failing.sort_by(|&first, &second| length_ratio(second).total_cmp(&length_ratio(first)));
    let Some(&worst_column) = failing.first() else {
        let unmet_count = fit.options().draws.filter(|&count| draw_count < count && ending != Ending::Complete);
        return Vec::from_iter(unmet_count.map(|requested_count| Diagnostic::Incomplete {
            draw_count,
            requested_count,
            ending,
        }));
    };
    let mut diagnostics = vec![Diagnostic::NotConverged {
        parameters: collect_names(fit, failing),
        shortfalls: criteria.find_shortfalls(&fit.summaries()[worst_column]),
        ending,
        is_weighted: fit.weights().is_some(),
    }];
    let is_drift = |diagnostic: &Diagnostic| matches!(diagnostic, Diagnostic::UnboundedDrift { .. });
    match nonconvergence::classify_nonconvergence(fit, worst_column) {
        Some(Diagnostic::DivergingChains { .. }) if fit.metadata.sampler.diagnostics.iter().any(is_drift) => {}
        cause => diagnostics.extend(cause),
    }
    diagnostics
}

fn collect_names(fit: &Fit, columns: impl IntoIterator<Item = usize>) -> Vec<String> {
    columns.into_iter().map(|column| fit.outputs()[column].name()).collect()
}

/// Whether the column is a parameter of the model: neither deterministic, nor a missing observation.
fn is_parameter(fit: &Fit, column: usize) -> bool {
    let name = &fit.outputs()[column].variable;
    let mut variables = fit.description().variables.iter();
    !matches!(fit.metadata.problem, Problem::Prediction { .. })
        && variables.any(|variable| variable.name == *name && variable.unknown > 0 && variable.observed == 0)
}

/// The correlation of two series of one length. It is NaN if either is constant.
fn compute_correlation(first: &[f64], second: &[f64]) -> f64 {
    let [first_mean, second_mean] = [first, second].map(compute_mean);
    let (mut cross_product, mut first_squares, mut second_squares) = (0.0, 0.0, 0.0);
    for (x, y) in first.iter().zip(second).map(|(x, y)| (x - first_mean, y - second_mean)) {
        cross_product += x * y;
        first_squares += x * x;
        second_squares += y * y;
    }
    cross_product / (first_squares.sqrt() * second_squares.sqrt())
}

fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn to_log_magnitudes(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.abs().ln()).collect()
}
