//! The evidence of a posterior that Markov chains sample.

use essaim_math::Stream;
use essaim_pmc::{Evidence, Round, WeightDiagnostic};
use essaim_target::Target;

use crate::chains::Chains;
use crate::context::RunContext;
use crate::particles::PmcFailure;
use crate::thresholds::pmc;
use crate::{Diagnostic, Error, Progress, Settings};

/// Estimates the evidence by annealing toward draws of `chains`, and adds it to their statistics. After a cancellation,
/// the chains remain usable without it.
pub(crate) fn estimate_evidence(
    chains: &mut Chains,
    failure: &PmcFailure,
    target: &mut dyn Target,
    settings: &Settings,
    stream: &mut Stream,
    context: &mut RunContext,
) -> Result<(), Error> {
    chains.warmup.statistics.densities += failure.evaluation_count;
    let diagnostic = match run_annealing(chains, target, settings, stream, context) {
        Ok(evidence) => failure.last_round.as_ref().and_then(|round| compare_with_round(evidence, round)),
        Err(Error::Cancelled) => Some(WeightDiagnostic::Interrupted),
        Err(error) => return Err(error),
    };
    chains.warmup.diagnostics.extend(diagnostic.map(Diagnostic::Weights));
    Ok(())
}

/// Importance sampling seldom overestimates the evidence, so a higher estimate shows mass that the chains miss.
fn compare_with_round(evidence: Evidence, round: &Round) -> Option<WeightDiagnostic> {
    let difference = evidence.estimate - round.log_evidence.filter(|_| round.ess >= pmc::MIN_BOUNDING_ESS)?;
    let limit = pmc::EVIDENCE_BOUND_MARGIN + pmc::EVIDENCE_BOUND_Z_SCORE * evidence.se.hypot(round.log_evidence_se?);
    (difference < -limit).then_some(WeightDiagnostic::EvidenceMismatch(difference))
}

fn run_annealing(
    chains: &mut Chains,
    target: &mut dyn Target,
    settings: &Settings,
    stream: &mut Stream,
    context: &mut RunContext,
) -> Result<Evidence, Error> {
    let (batch, mut points) = (&mut chains.batches[0], Vec::new());
    for completed_count in 0..pmc::ANNEALING_DRAW_COUNT {
        (0..=chains.thin).for_each(|_| chains.kernel.apply_transition(target, batch));
        points.extend_from_slice(batch.point());
        let planned_count = Some(pmc::ANNEALING_DRAW_COUNT);
        let progress = Progress { stage: "drawing for the evidence", completed_count, planned_count };
        context.report_progress(chains.thin as f64 * chains.iteration_cost, progress)?;
    }
    let target_error = (pmc::EVIDENCE_ERROR_SCALE / settings.target_ess.sqrt()).min(pmc::MAX_EVIDENCE_ERROR);
    let result = context.run_pmc("tempering", pmc::ANNEALING_BUDGET, |context| {
        essaim_pmc::estimate_evidence_by_annealing(
            target,
            &points,
            target_error,
            pmc::ANNEALING_BUDGET,
            stream,
            context,
        )
    })?;
    let statistics = &mut chains.warmup.statistics;
    statistics.log_evidence = Some(result.evidence);
    statistics.densities += result.evaluation_count;
    statistics.rounds = result.rounds;
    chains.warmup.diagnostics.extend(result.diagnostic.map(Diagnostic::Weights));
    Ok(result.evidence)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_only_evidence_far_below_informative_round() {
        let compare = |estimate, ess| {
            let (log_evidence, log_evidence_se, means) = (Some(0.0), Some(0.1), Vec::new());
            let round = Round {
                kept: false,
                particles: 1000,
                ess,
                perplexity: 0.1,
                pareto_k: None,
                log_evidence,
                log_evidence_se,
                means,
            };
            compare_with_round(Evidence { estimate, se: 0.0 }, &round)
        };
        assert_eq!(compare(-0.8, 30.0), Some(WeightDiagnostic::EvidenceMismatch(-0.8)));
        assert_eq!([compare(-0.6, 30.0), compare(5.0, 30.0), compare(-0.8, 29.0)], [None, None, None]);
    }
}
