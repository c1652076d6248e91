//! The sentences of the plan. Each kernel describes itself.

use essaim_mcmc::{Sweep, Transition};
use essaim_pmc::{Scheme, WeightDiagnostic};
use essaim_target::Target;

use crate::chains::{Chains, WarmupEvent};
use crate::kernel_assignment::{assign_kernels, can_fit_proposal};
use crate::names::CoordinateNames;
use crate::{Error, Method, Settings};

/// Describes what [`Sampler::warm_up`](crate::Sampler::warm_up) would try, without sampling.
pub fn describe_plan(target: &dyn Target, settings: &Settings) -> Result<Vec<String>, Error> {
    settings.validate()?;
    let (space, names) = (target.space(), CoordinateNames::new(target));
    if settings.uses_pmc(space) {
        return Ok(vec![describe_scheme(settings.scheme, &names)]);
    }
    let assignment = assign_kernels(target, settings, &names)?;
    let mut sentences = describe_sweep(&assignment.sweep, &names, false);
    if !assignment.is_user_specified && can_fit_proposal(space) {
        let sentence = if settings.method == Method::Auto {
            "Independent Metropolis-Hastings on a proposal fitted by PMC takes over if it gives effective draws for less work."
        } else {
            "If a search from dispersed starts finds several modes, jumps between them are added."
        };
        sentences.push(sentence.to_owned());
    }
    Ok(sentences)
}

pub(crate) fn describe_sweep(sweep: &Sweep, names: &CoordinateNames, is_adapted: bool) -> Vec<String> {
    if sweep.kernels.is_empty() {
        return vec!["Nothing needs a Markov chain: every draw is exact and independent.".to_owned()];
    }
    sweep.kernels.iter().map(|kernel| kernel.describe(&names.format_list(kernel.coordinates()), is_adapted)).collect()
}

fn describe_event(event: WarmupEvent) -> String {
    match event {
        WarmupEvent::ChainsRestarted => {
            "Chains that lay where the posterior has next to no mass were restarted from the others.".to_owned()
        }
        WarmupEvent::MarginalizationUndone => {
            "Gibbs sampling of the model as written was cheaper, so nothing is summed out, integrated or whitened."
                .to_owned()
        }
        WarmupEvent::ModesFound { mode_count } => format!("A search from dispersed starts found {mode_count} modes."),
    }
}

pub(crate) fn describe_chains(chains: &Chains, names: &CoordinateNames) -> Vec<String> {
    let mut sentences: Vec<String> = chains.warmup.events.iter().copied().map(describe_event).collect();
    if !chains.kernel.independence_only {
        sentences.extend(describe_sweep(&chains.kernel.local_kernels, names, true));
    }
    let jumps = &chains.kernel.jumps;
    if let Some(jump) = jumps.iter().max_by_key(|jump| jump.region_count()) {
        let coordinates: Vec<usize> = jumps.iter().flat_map(Transition::coordinates).copied().collect();
        sentences.push(jump.describe(&names.format_list(&coordinates), true));
    }
    if let Some(proposal) = &chains.kernel.proposal {
        let distribution = match proposal.component_count() {
            _ if proposal.has_grid() => "an adaptive grid".to_owned(),
            1 => "a Student distribution".to_owned(),
            component_count => format!("a mixture of {component_count} Student distributions"),
        };
        let parameters = names.format_all();
        let origin = if chains.warmup.statistics.rounds.is_empty() { "at the mode" } else { "that PMC fitted" };
        sentences.push(format!("Independent Metropolis-Hastings proposes {parameters} from {distribution} {origin}."));
    }
    if chains.thin > 1 {
        sentences.push(format!("One iteration in {} is kept.", chains.thin));
    }
    sentences
}

pub(crate) fn describe_scheme(scheme: Scheme, names: &CoordinateNames) -> String {
    let parameters = names.format_all();
    match scheme {
        Scheme::Mixture => {
            format!(
                "PMC adapts a mixture of Student distributions to {parameters}, then weights independent draws from it."
            )
        }
        Scheme::Importance => {
            format!("Importance sampling weights independent draws of {parameters} from one fixed proposal.")
        }
        Scheme::Local => {
            format!("Each round of PMC moves {parameters} by a kernel around each particle, weights and resamples.")
        }
        Scheme::Completion => {
            format!("Each round of PMC draws {parameters} from the full conditionals, weights and resamples.")
        }
        Scheme::RaoBlackwell => format!(
            "Each round of PMC draws {parameters} from the full conditionals, with Rao-Blackwellised weights, and resamples."
        ),
    }
}

pub(crate) fn describe_grid(names: &CoordinateNames) -> String {
    let parameters = names.format_all();
    format!("PMC tabulates the posterior of {parameters} on an adaptive grid, then weights independent draws from it.")
}

pub(crate) fn describe_flow(names: &CoordinateNames) -> String {
    let parameters = names.format_all();
    format!(
        "PMC anneals a population of {parameters} from the prior, fits a flow to it, then weights independent draws from the flow."
    )
}

pub(crate) fn describe_pmc_fallback(diagnostic: &WeightDiagnostic) -> String {
    format!("Markov chains give the draws and tempering gives the evidence, because {diagnostic}.")
}
