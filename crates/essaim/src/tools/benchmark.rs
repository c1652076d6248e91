//! A benchmark of several methods on one model, each run to the same precision.

use std::time::Instant;

use essaim_sampler::KernelChoice;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use crate::options::generate_seed;
use crate::{Array, Data, Ending, Error, Estimate, Evidence, Method, Model, Options, Parameter, Scheme, Watcher};

/// An upper bound on the probability that correct methods are reported to disagree.
const FALSE_POSITIVE_RATE: f64 = 0.001;
/// A lower bound on the relative standard error of a difference, since exact values can differ by rounding.
const MIN_RELATIVE_ERROR: f64 = 1e-9;

/// The result of [`Model::race`].
#[derive(Clone, Debug, Serialize)]
pub struct Race {
    /// The seed of the first entrant. Each further entrant adds 1, so that their errors are independent.
    pub seed: u64,
    /// The bulk ESS that each entrant ran to.
    pub target_ess: f64,
    /// The entrants that ran, in the given order.
    pub entrants: Vec<Entrant>,
    /// The names of the entrants that do not support this model, each with its error message.
    pub refused: Vec<(String, String)>,
    /// The largest difference between two entrants, in standard errors.
    pub widest_gap: Option<Gap>,
    /// Whether Monte Carlo error explains that difference.
    pub agree: bool,
    /// The reasons why the results are unreliable, if any.
    pub reasons: Vec<String>,
}

/// The result of [`Model::race_series`].
#[derive(Clone, Debug, Serialize)]
pub struct RaceSeries {
    /// The name of the option or the constant that varies.
    pub setting: String,
    /// Its value in each race.
    pub values: Vec<usize>,
    /// The races.
    pub races: Vec<Race>,
    /// The reasons why any of them is unreliable.
    pub reasons: Vec<String>,
}

/// The results of one method.
#[derive(Clone, Debug, Serialize)]
pub struct Entrant {
    /// The name, as given.
    pub name: String,
    /// The elapsed time, from compilation to the summaries.
    pub seconds: f64,
    /// The number of evaluations of the density, with or without the gradient.
    pub evaluations: u64,
    /// The minimum bulk ESS over the monitored scalars.
    pub ess: f64,
    /// `ess` divided by `seconds`.
    pub ess_per_second: f64,
    /// Whether the results passed their diagnostics.
    pub reliable: bool,
    /// The log evidence, if the method estimates it.
    pub log_evidence: Option<Evidence>,
    /// The rows of the summary table.
    pub parameters: Vec<Parameter>,
}

/// A difference between two entrants.
#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    /// The name of the scalar, or `log evidence`.
    pub quantity: String,
    /// The names of the two entrants.
    pub between: [String; 2],
    /// The absolute difference divided by its standard error.
    pub standard_errors: f64,
}

impl Model {
    /// Runs each entrant in turn with `options`, and compares their speeds and their results.
    ///
    /// An entrant is a method (`auto`, `mcmc`, `pmc`), a kernel (`KIND[:NAME,…]`) or a PMC scheme. If `entrants` is
    /// empty, they are `mcmc` and `pmc`. Options of its own follow after semicolons, as in
    /// `local; particles=500; proposal=p ~ dunif(0, 1)`.
    pub fn race(
        &self,
        data: &Data,
        options: &Options,
        entrants: &[String],
        callback: &mut Watcher,
    ) -> Result<Race, Error> {
        let names = if entrants.is_empty() { &["mcmc".to_owned(), "pmc".to_owned()] } else { entrants };
        let seed = options.seed.map_or_else(generate_seed, Ok)?;
        let entrant_options: Vec<Options> =
            names.iter().map(|name| build_entrant_options(name, options)).collect::<Result<_, _>>()?;
        let (mut entrants, mut failures, mut reasons) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (name, options)) in names.iter().zip(entrant_options).enumerate() {
            let options = Options { seed: Some(seed.wrapping_add(index as u64)), ..options };
            let start_time = Instant::now();
            let fit = match self.run_watched(data, &options, callback) {
                Ok(fit) if fit.ending() == Ending::Interrupted => return Err(Error::Cancelled),
                Ok(fit) => fit,
                Err(Error::Sampling(message)) => {
                    failures.push((name.clone(), message));
                    continue;
                }
                Err(error) => return Err(error),
            };
            let seconds = start_time.elapsed().as_secs_f64();
            let ess = fit.smallest_ess();
            reasons.extend(fit.verdict().reasons.iter().map(|reason| format!("under {name}, {reason}")));
            entrants.push(Entrant {
                name: name.clone(),
                seconds,
                evaluations: fit.evaluations(),
                ess,
                ess_per_second: ess / seconds,
                reliable: fit.verdict().is_reliable(),
                log_evidence: fit.log_evidence(),
                parameters: fit.results().parameters,
            });
        }
        if entrants.is_empty()
            && let Some((name, message)) = failures.first()
        {
            return Err(Error::Sampling(format!("{name}: {message}")));
        }

        let (max_difference, comparison_count) = find_max_difference(&entrants);
        // The Bonferroni correction, with the bound P(|Z| > z) < exp(−z²/2) for a standard normal Z.
        let critical_value = (2.0 * (comparison_count as f64 / FALSE_POSITIVE_RATE).ln()).sqrt();
        let disagreement = max_difference.as_ref().filter(|difference| difference.standard_errors > critical_value);
        if let Some(Gap { quantity, between: [first, second], .. }) = disagreement {
            reasons.push(format!("{first} and {second} disagree on {quantity} by more than their errors allow"));
        }
        Ok(Race {
            seed,
            target_ess: options.convergence_criteria().ess,
            entrants,
            refused: failures,
            agree: disagreement.is_none(),
            widest_gap: max_difference,
            reasons,
        })
    }

    /// Runs one race for each of `values` of `setting`: an entrant's option such as `particles`, or else a constant of
    /// the data, such as the number of observations.
    pub fn race_series(
        &self,
        data: &Data,
        options: &Options,
        entrants: &[String],
        (setting, values): (&str, &[usize]),
        callback: &mut Watcher,
    ) -> Result<RaceSeries, Error> {
        let (mut data, mut options) =
            (data.clone(), Options { seed: Some(options.seed.map_or_else(generate_seed, Ok)?), ..options.clone() });
        let is_option = find_count_option(&mut options, setting).is_some();
        let mut words = self.text().split(|character: char| !(character.is_alphanumeric() || "._".contains(character)));
        if values.is_empty() || !(is_option || words.any(|word| word == setting)) {
            return Err(Error::Usage(format!(
                "to vary {setting:?}, give it values, and name a constant of the model or one of {COUNT_OPTIONS}"
            )));
        }
        let (mut races, mut reasons) = (Vec::new(), Vec::new());
        for &value in values {
            match find_count_option(&mut options, setting) {
                Some(option) => *option = Some(value),
                None => data.insert(setting, Array::scalar(value as f64)),
            }
            let race = self.race(&data, &options, entrants, callback)?;
            reasons.extend(race.reasons.iter().map(|reason| format!("at {setting} = {value}, {reason}")));
            races.push(race);
        }
        Ok(RaceSeries { setting: setting.to_owned(), values: values.to_vec(), races, reasons })
    }
}

const COUNT_OPTIONS: &str = "draws, chains, thin, warmup, particles and rounds";

fn find_count_option<'a>(options: &'a mut Options, name: &str) -> Option<&'a mut Option<usize>> {
    let Options { draws, chains, thin, warmup, particles, rounds, .. } = options;
    let fields = [
        ("draws", draws),
        ("chains", chains),
        ("thin", thin),
        ("warmup", warmup),
        ("particles", particles),
        ("rounds", rounds),
    ];
    fields.into_iter().find_map(|(field_name, field)| (field_name == name).then_some(field))
}

/// Returns the options of an entrant: those of `common_options` that apply to its method, and then its own.
fn build_entrant_options(entrant: &str, common_options: &Options) -> Result<Options, Error> {
    let mut parts = entrant.split(';').map(str::trim);
    let mut options = select_common_options(parts.next().unwrap_or_default(), common_options)?;
    let mut proposals = Vec::new();
    for part in parts.filter(|part| !part.is_empty()) {
        let (name, value) = part.split_once('=').map_or((part, ""), |(name, value)| (name.trim(), value.trim()));
        let invalid = || Error::Usage(format!("in the entrant {entrant:?}, {value:?} is not a value of {name}"));
        match (name, find_count_option(&mut options, name)) {
            (_, Some(option)) => *option = Some(value.parse().map_err(|_| invalid())?),
            ("ess", _) => options.ess = Some(value.parse().map_err(|_| invalid())?),
            ("resampling", _) => options.resampling = Some(parse_variant(value).ok_or_else(invalid)?),
            ("kernel", _) => options.kernel.push(value.to_owned()),
            ("proposal", _) => proposals.push(value.to_owned()),
            _ => {
                return Err(Error::Usage(format!(
                    "the entrant {entrant:?} has no option {name:?}; it may set proposal, kernel, resampling, ess, {COUNT_OPTIONS}"
                )));
            }
        }
    }
    if !proposals.is_empty() {
        options.proposal = proposals;
    }
    options.settled().map(|_| options)
}

fn select_common_options(name: &str, common_options: &Options) -> Result<Options, Error> {
    let mut options = Options { out: None, ..common_options.clone() };
    if let Some(method) = parse_variant(name) {
        options.method = method;
    } else if let Some(scheme) = parse_variant::<Scheme>(name) {
        (options.method, options.scheme) = (Method::Pmc, Some(scheme));
    } else if let Ok(choice) = name.parse::<KernelChoice>() {
        // A kernel without names updates every variable.
        options.proposal.retain(|_| !choice.names.is_empty());
        (options.method, options.kernel) = (Method::Mcmc, vec![name.to_owned()]);
    } else {
        return Err(Error::Usage(format!(
            "{name:?} is not a method, a kernel or a scheme, such as mcmc, slice or local"
        )));
    }
    if options.method != Method::Pmc {
        (options.scheme, options.particles, options.rounds, options.resampling) = (None, None, None, None);
    }
    if options.method != Method::Mcmc {
        options.kernel.clear();
    }
    if options.method == Method::Pmc && !matches!(options.scheme, Some(Scheme::Importance | Scheme::Local)) {
        options.proposal.clear();
    }
    Ok(options)
}

/// Parses the serialized name of a unit variant.
fn parse_variant<'a, T: Deserialize<'a>>(name: &'a str) -> Option<T> {
    T::deserialize(IntoDeserializer::<serde::de::value::Error>::into_deserializer(name)).ok()
}

/// Returns the largest standardized difference between two entrants, and the number of comparisons.
fn find_max_difference(entrants: &[Entrant]) -> (Option<Gap>, usize) {
    let mut max_difference: Option<Gap> = None;
    let mut comparison_count = 0;
    for (index, first) in entrants.iter().enumerate() {
        for second in &entrants[index + 1..] {
            for (quantity, [left, right]) in pair_estimates(first, second) {
                let se = left.se.hypot(right.se).max(MIN_RELATIVE_ERROR * left.estimate.abs());
                let standard_errors = (left.estimate - right.estimate).abs() / se;
                comparison_count += 1;
                if standard_errors > max_difference.as_ref().map_or(0.0, |difference| difference.standard_errors) {
                    let between = [first.name.clone(), second.name.clone()];
                    max_difference = Some(Gap { quantity: quantity.to_owned(), between, standard_errors });
                }
            }
        }
    }
    (max_difference, comparison_count)
}

/// Returns the name and the two estimates of each posterior mean, and of the log evidence, that both entrants have.
fn pair_estimates<'a>(first: &'a Entrant, second: &'a Entrant) -> Vec<(&'a str, [Estimate; 2])> {
    let mut pairs = Vec::new();
    for (left, right) in first.parameters.iter().zip(&second.parameters) {
        if left.name == right.name {
            let means = [left, right].map(|row| Estimate { estimate: row.summary.mean, se: row.summary.mcse });
            pairs.push((left.name.as_str(), means));
        }
    }
    if let (Some(left), Some(right)) = (first.log_evidence, second.log_evidence) {
        let estimates = [left, right].map(|evidence| Estimate { estimate: evidence.estimate, se: evidence.se });
        pairs.push(("log evidence", estimates));
    }
    pairs
}
