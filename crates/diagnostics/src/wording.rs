//! The text of every diagnostic: a clause that names the problem, then the advice, with no final stop.

use std::fmt;

use crate::{Diagnostic, Ending, Shortfall, WeightDiagnostic, format_name_list, format_significant};

const PROBABLY_IMPROPER: &str = "the posterior is probably improper: give it a proper prior of realistic width \
    (in a logistic regression, this happens when a covariate separates the outcomes)";

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnboundedDrift { parameter } => write!(
                f,
                "{parameter} drifts off without bound, as it does when the posterior is improper; give it a proper \
                 prior, or check that the data bear on it"
            ),
            Self::Frozen { parameters, .. } => write!(
                f,
                "{} never moved in some chains, though other values are possible; look for parameters that determine one \
                 another, and write the model so that they do not",
                format_name_list(parameters)
            ),
            Self::SeparateModes { parameters, .. } => write!(
                f,
                "the chains stay in different modes of {}; if the modes are mirror images, add a constraint that \
                 picks one; otherwise try PMC",
                format_name_list(parameters)
            ),
            Self::Divergences { parameters, divergence_count, trajectory_count } => write!(
                f,
                "{divergence_count} of {trajectory_count} trajectories of {} diverged even with shorter steps, so a \
                 narrow part of the posterior may be missed; give scale parameters priors that keep them from 0 and \
                 from infinity",
                format_name_list(parameters)
            ),
            Self::ExcessImportedDivergences { divergence_count, transition_count } => write!(
                f,
                "{divergence_count} of {transition_count} transitions diverged, so a narrow part of the posterior may \
                 be missed; sample again with a higher adapt_delta, or reparameterise the model"
            ),
            Self::Weights(cause @ WeightDiagnostic::Interrupted) => {
                write!(f, "{cause}; allow more time, or resume the run, which starts it again")
            }
            Self::PartsDisagree { quantities } => write!(
                f,
                "the merged runs disagree on {} by more than their errors allow, so some have missed part of the \
                 posterior; compare them one by one, and prefer those of highest evidence",
                format_name_list(quantities)
            ),
            Self::Weights(cause) => write!(f, "{cause}; try Markov chains, or the default scheme with more particles"),
            Self::SchemeFailure { error } => write!(f, "{error}; try another scheme"),
            Self::ImproperPosterior { increasing, decreasing } => write!(
                f,
                "the posterior is improper: it never dies away as {}, so there is no answer to converge to; replace \
                 the flat priors by proper ones of realistic width, and look for parameters that the data cannot tell \
                 apart, or a covariate that separates the outcomes",
                format_direction(increasing, decreasing)
            ),
            Self::Migrated { text } => f.write_str(text),

            Self::TooFewDraws { draw_count, ending } => {
                write!(f, "{draw_count} draws in a chain are too few to judge; {}", explain_ending(*ending))
            }
            Self::Incomplete { draw_count, requested_count, ending } => {
                write!(f, "only {draw_count} of {requested_count} draws were made; {}", explain_ending(*ending))
            }
            Self::NotConverged { parameters, shortfalls, ending, is_weighted } => {
                let Some((worst, others)) = parameters.split_first() else { return Ok(()) };
                let shortfalls: Vec<String> = shortfalls.iter().map(Shortfall::to_string).collect();
                write!(f, "{worst} has {}", shortfalls.join(" and "))?;
                match others {
                    [] => {}
                    [other] => write!(f, ", and {other} falls short too")?,
                    _ => write!(f, ", and {} fall short too", format_name_list(others))?,
                }
                if *is_weighted && *ending == Ending::TooSlow {
                    write!(f, "; the weights are too uneven to get there: try the method mcmc")
                } else {
                    write!(f, "; {}", explain_ending(*ending))
                }
            }
            Self::ImpreciseEvidence { standard_error, limit } => write!(
                f,
                "the log evidence has a standard error of {}, above {limit}; try more particles",
                format_significant(*standard_error)
            ),
            Self::ConstantChains { parameter, mean_range } => write!(
                f,
                "{parameter} never moves, and the chains hold it at values {}; it can probably change only together \
                 with other parameters: sum it out of the model, or try the method pmc",
                format_range(*mean_range)
            ),
            Self::PermutedChains { variable } => write!(
                f,
                "the chains find the same values of {variable} in different orders (label switching); put them in \
                 order, with sort() or bounds on their priors, or monitor only what does not depend on the labels"
            ),
            Self::Multimodal { parameter, mean_range } => write!(
                f,
                "the chains settle in different modes, where {parameter} has means {}; the method pmc can weigh the \
                 modes, and a firmer prior can rule some out",
                format_range(*mean_range)
            ),
            Self::Unidentified { parameters: [first, second] } => write!(
                f,
                "{first} and {second} drift together, so the data determine only a combination of them (they are not \
                 identified); fix one, constrain them, or give them informative priors"
            ),
            Self::DivergingChains { parameter, mean_range } => {
                write!(
                    f,
                    "{parameter} drifts ever further, to means {}; {PROBABLY_IMPROPER}",
                    format_range(*mean_range)
                )
            }
            Self::SlowMixing { parameter } => write!(
                f,
                "{parameter} moves very slowly, or the data say little of it; try centring and scaling the \
                 covariates, or a proper prior of realistic width"
            ),
            Self::ExtremeDraws { parameters, magnitude } => write!(
                f,
                "the draws of {} reach {}; {PROBABLY_IMPROPER}",
                format_name_list(parameters),
                format_significant(*magnitude)
            ),
            Self::NoMean { parameters } => write!(
                f,
                "the posterior of {} seems to have no mean: its tails are so heavy that a few draws decide the mean, \
                 the sd and the MCSE; use the median and the quantiles, monitor a logarithm, or choose a prior with \
                 lighter tails",
                format_name_list(parameters)
            ),

            Self::HeavyTails { parameters } => write!(
                f,
                "the posterior of {} has tails so heavy that it may have no variance, or even no mean; prefer its \
                 median and quantiles to its mean, sd and MCSE",
                format_name_list(parameters)
            ),
            Self::DerivedWithoutMean { parameters } => write!(
                f,
                "the posterior of {} seems to have no mean, so use its median and quantiles, or monitor its logarithm; \
                 the other results are not affected",
                format_name_list(parameters)
            ),
            Self::NumericalLimit { parameters } => write!(
                f,
                "the posterior extends to values of {} at which the density overflows or is lost in rounding error, so \
                 the draws miss that part; use a narrower prior",
                format_name_list(parameters)
            ),
            Self::UndefinedDraws { parameters } => write!(
                f,
                "some draws of {} are NaN, so there is no summary; look for 0/0, or the log or root of a negative number",
                format_name_list(parameters)
            ),
            Self::UndefinedProposals { proposal_count } => write!(
                f,
                "{proposal_count} proposals were rejected because they made a density undefined; the posterior leaves \
                 such values out"
            ),
            Self::LabelSwitching { parameters } => write!(
                f,
                "{} exchange their values (label switching), so their summaries blend the components; put them in \
                 order, with sort() or bounds on their priors",
                format_name_list(parameters)
            ),
            Self::Collinear { parameters } => write!(
                f,
                "{} are almost perfectly correlated, so the data determine little but a combination of them; unless a \
                 covariate is far from centred, they are not identified",
                format_name_list(parameters)
            ),
            Self::ProductIdentified { parameters } => write!(
                f,
                "the data determine little but a product or a ratio of {}, so they are not identified and their \
                 priors decide each; fix one, or give the combination a name and a prior",
                format_name_list(parameters)
            ),
            Self::Separation { parameters } => write!(
                f,
                "the data seem to bound {} on one side only, as when a covariate separates the outcomes, so the prior \
                 decides the estimate; choose one of realistic width",
                format_name_list(parameters)
            ),
            Self::PriorConflict { parameters } => write!(
                f,
                "the data conflict with the prior of {}, so the posterior may be far from what the data alone suggest; \
                 check the prior's location and width, and that dnorm and dt take a precision",
                format_name_list(parameters)
            ),
            Self::UnreliableLoo { observations, limit } => write!(
                f,
                "LOO and WAIC are unreliable at {}, where Pareto k exceeds {limit}: leaving one out changes the fit \
                 too much",
                format_name_list(observations)
            ),
            Self::ConditionalLoo { variables } => write!(
                f,
                "LOO and WAIC are unreliable: {} could not be summed out of the likelihood, so each observation is \
                 scored with latent states that were fitted to it; compare the models by their evidence, or on \
                 held-out data",
                format_name_list(variables)
            ),
            Self::WeightedCoda => write!(f, "CODA files cannot hold weighted draws, so none are written"),
            Self::CheckpointFailure { error } => write!(f, "a checkpoint was lost: {error}"),
            Self::WarmupStopped { plan } => write!(f, "warm-up was stopped, with this plan:\n  {}", plan.join("\n  ")),
            Self::WarmupRepeated { draw_count } => {
                write!(
                    f,
                    "the stored checkpoint does not match the model as this version of Essaim compiles it, so the run \
                     warmed up again"
                )?;
                if *draw_count > 0 {
                    write!(f, "; the {draw_count} earlier draws of each chain are kept")
                } else {
                    Ok(())
                }
            }
            Self::TruncatedChains { draw_count } => {
                write!(f, "the chains differ in length, so each was cut to its first {draw_count} draws")
            }
            Self::ImportedDivergences { divergence_count } => {
                write!(f, "{divergence_count} transitions diverged, so part of the posterior may be missing")
            }
        }
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rhat { value, limit } => write!(f, "R-hat {value:.3} (at most {limit} passes)"),
            Self::BulkEss { value, limit } => write!(f, "an ESS of {:.0} ({limit:.0} are needed)", value.floor()),
            Self::TailEss { value, limit } => write!(f, "a tail ESS of {:.0} ({limit:.0} are needed)", value.floor()),
        }
    }
}

/// The problem alone, since the advice depends on what the sampler did next.
impl fmt::Display for WeightDiagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoProposal(efficiency) => write!(
                f,
                "no proposal covers the posterior: the best gave {efficiency:.2e} effective draws for each draw"
            ),
            Self::CostExceeded => write!(f, "fitting a proposal would cost more than it saves"),
            Self::HeavyWeights(pareto_k) => write!(
                f,
                "the weights have a heavy tail (Pareto k = {pareto_k:.2}), so the proposal misses part of the posterior"
            ),
            Self::MissedRegion => write!(f, "part of the posterior lies where the proposal does not reach"),
            Self::PartialProposal(name) => {
                write!(f, "from some particles, the proposal for {name} cannot reach every value that {name} can take")
            }
            Self::SeveralModes(name) => write!(
                f,
                "the posterior of {name} has several modes, and particles that move by full conditionals cannot weigh them"
            ),
            Self::EvidenceMismatch(difference) => write!(
                f,
                "the log evidence differs by {} from an independent estimate, so the draws miss part of the posterior, \
                 as they do when a proposal is narrower than it",
                format_significant(*difference)
            ),
            Self::Interrupted => {
                write!(f, "the run stopped before PMC had adapted its proposal and checked the evidence")
            }
            Self::Disagreement => {
                write!(f, "the lower and upper estimates of the evidence are too far apart to tell its error")
            }
        }
    }
}

/// What to do about a run that ended short of its criteria.
fn explain_ending(ending: Ending) -> &'static str {
    match ending {
        Ending::Precise | Ending::Complete => "make more draws, or let the run go on to a target ESS",
        Ending::Interrupted => "the run was interrupted, and can be resumed",
        Ending::TimeLimit => "the time ran out, and the run can be resumed",
        Ending::Stalled => "the run was aborted, because more draws brought no progress",
        Ending::TooSlow => "the run was aborted as too slow: a time limit (max-time) lets it go on that long",
        Ending::Doubtful => "the run was aborted, because more draws would not remove the problem that follows",
    }
}

fn format_range(range: [f64; 2]) -> String {
    let [lower, upper] = range.map(format_significant);
    format!("from {lower} to {upper}")
}

/// Such as `a and b rise while c falls`.
fn format_direction(increasing: &[String], decreasing: &[String]) -> String {
    let format_clause = |names: &[String], verb: &str| match names {
        [] => None,
        [name] => Some(format!("{name} {verb}s")),
        _ => Some(format!("{} {verb}", format_name_list(names))),
    };
    let clauses = [format_clause(increasing, "rise"), format_clause(decreasing, "fall")];
    clauses.into_iter().flatten().collect::<Vec<_>>().join(" while ")
}
