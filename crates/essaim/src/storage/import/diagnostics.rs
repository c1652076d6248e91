//! The checks that Essaim's samplers apply to their own draws, for imported draws.

use essaim_sampler::{diagnose_weights, has_excess_divergences};

use crate::{Diagnostic, Draws, Output};

/// `transition_count` includes the draws that were cut from longer chains.
pub(super) fn diagnose_divergences(divergence_count: u64, transition_count: u64) -> Option<Diagnostic> {
    if has_excess_divergences(divergence_count, transition_count) {
        Some(Diagnostic::ExcessImportedDivergences { divergence_count, transition_count })
    } else {
        (divergence_count > 0).then_some(Diagnostic::ImportedDivergences { divergence_count })
    }
}

pub(super) fn diagnose_draws(draws: &Draws, outputs: &[Output]) -> Option<Diagnostic> {
    if let Some(log_weights) = draws.log_weights() {
        return diagnose_weights(log_weights).map(Diagnostic::Weights);
    }
    // One constant column may be a constant of the model, but a chain in which all are constant never moved.
    let is_frozen = |chain: usize| {
        (0..outputs.len()).all(|column| {
            let values = &draws.column(column)[chain * draws.length()..][..draws.length()];
            values.iter().all(|value| value.to_bits() == values[0].to_bits())
        })
    };
    (draws.length() > 1 && (0..draws.chains()).any(is_frozen))
        .then(|| Diagnostic::Frozen { parameters: outputs.iter().map(Output::name).collect(), is_persistent: true })
}
