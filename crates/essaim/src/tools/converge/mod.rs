//! Experiments that measure a kernel's convergence to its stationary distribution.

mod stationary;

use essaim_math::Stream;
use essaim_report::{CentralLimit, StationaryDistribution, StepDistribution};
use essaim_sampler::{InitStrategy, Sampler, compute_count_marginal};
use essaim_statistics::{Chains, choose_geometric_lengths, compute_gelman_rubin, estimate_raw_ess};
use rand::Rng;
use serde::{Deserialize, Serialize};
pub use stationary::{LawAfter, Limit};
use stationary::{estimate_stationary_distribution, find_largest_element};

use crate::options::check_range;
use crate::problem::Problem;
use crate::progress::ProgressReporter;
use crate::run;
use crate::{Data, Error, Method, Model, Options, Progress, Watcher};
use essaim_diagnostics::add_full_stop;

const MAX_LONG_CHAIN_COUNT: usize = 1024;
const MIN_LONG_CHAIN_LENGTH: usize = 16;
const MAX_LONG_DRAW_COUNT: usize = 1 << 26;
/// The default number of chains for the running average, the Gelman-Rubin factor and the asymptotic variance.
const LONG_CHAIN_COUNT: usize = 8;
/// The default length of those chains, as a multiple of [`Experiments::steps`].
const LONG_CHAIN_LENGTH_FACTOR: usize = 32;
const GELMAN_RUBIN_POINTS: usize = 40;
/// The 99.9% quantile of √n times the Kolmogorov distance of n independent draws.
const KOLMOGOROV_CRITICAL_VALUE: f64 = 1.95;

/// The size of the experiments.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Experiments {
    /// The number of replicate chains.
    pub replicates: usize,
    /// The number of steps up to the last recorded distribution. Each chain then takes as many again for its average.
    pub steps: usize,
    /// The length of the chains for the running average and the Gelman-Rubin factor: 32 times `steps`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<usize>,
    /// The lengths at which the Gelman-Rubin factor is tabulated, if not geometrically spaced ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lengths: Vec<usize>,
}

impl Default for Experiments {
    fn default() -> Self {
        Self { replicates: 2000, steps: 1024, length: None, lengths: Vec::new() }
    }
}

/// The result of [`Model::converge`].
#[derive(Clone, Debug, Serialize)]
pub struct Convergence {
    /// The name of the monitored scalar.
    pub variable: String,
    /// Whether the scalar is integer-valued.
    pub discrete: bool,
    /// The seed.
    pub seed: u64,
    /// The size of the experiments.
    #[serde(flatten)]
    pub experiments: Experiments,
    /// A description of each kernel.
    pub plan: Vec<String>,
    /// The stationary distribution.
    pub limit: Limit,
    /// The distribution of chains with a common initial state after 1, 2, 4 and more steps.
    pub laws: Vec<LawAfter>,
    /// The largest distance that sampling error explains, given the number of chains.
    pub noise: f64,
    /// The number of steps from which every distance is at most `noise`, if there is one.
    pub suggested_warmup: Option<usize>,
    /// The reasons why the kernel or the stationary distribution is unreliable, if any.
    pub reasons: Vec<String>,
    /// The value at each step of one long chain.
    pub chain: Vec<f64>,
    /// The same number of independent draws from the stationary distribution.
    pub independent: Vec<f64>,
    /// √n (average − stationary mean) for each replicate, over n further steps.
    pub errors: Vec<f64>,
    /// The mean square of `errors`.
    pub error_variance: f64,
    /// The value of `error_variance` that the central limit theorem predicts from the long chains' autocorrelations.
    pub asymptotic_variance: f64,
    /// Lengths of chains with dispersed initial states, each with its Gelman-Rubin factor.
    pub gelman_rubin: Vec<(usize, f64)>,
    #[serde(skip)]
    model: Model,
    #[serde(skip)]
    command: String,
}

impl Model {
    /// Runs the experiments on the one scalar that `options` monitors, with the kernels that `options` selects. If the
    /// monitor is an array, uses its element with the largest mean.
    pub fn converge(
        &self,
        data: &Data,
        options: &Options,
        experiments: Experiments,
        callback: &mut Watcher,
    ) -> Result<Convergence, Error> {
        let Experiments { replicates: replicate_count, steps: step_count, .. } = experiments;
        check_range("replicates", Some(replicate_count), 16, 1_000_000)?;
        check_range("steps", Some(step_count), 4, 1 << 18)?;
        let long_chain_count = options.chains.unwrap_or(LONG_CHAIN_COUNT);
        check_range("chains", Some(long_chain_count), 2, MAX_LONG_CHAIN_COUNT)?;
        let max_length = MAX_LONG_DRAW_COUNT / long_chain_count;
        let mut prefix_lengths = experiments.lengths.clone();
        prefix_lengths.sort_unstable();
        prefix_lengths.dedup();
        let default_length = (LONG_CHAIN_LENGTH_FACTOR * step_count).max(prefix_lengths.last().copied().unwrap_or(0));
        let chain_length = experiments.length.unwrap_or(default_length);
        check_range("length", Some(chain_length), MIN_LONG_CHAIN_LENGTH, max_length)?;
        prefix_lengths.iter().try_for_each(|&length| check_range("each of lengths", Some(length), 2, chain_length))?;
        if prefix_lengths.is_empty() {
            prefix_lengths = choose_geometric_lengths(2, chain_length, GELMAN_RUBIN_POINTS);
        }
        if options.monitor.len() != 1 || options.method == Method::Pmc {
            return Err(Error::Usage("the experiments need exactly one monitor, and Markov kernels".into()));
        }
        let mut options =
            Options { method: Method::Mcmc, out: None, thin: Some(1), chains: None, ..options.clone() }.settled()?;
        options.monitor = vec![find_largest_element(self, data, &options, callback)?];
        let posterior = Problem::from_model(self, data)
            .compile(&options, &mut ProgressReporter::new(callback, options.max_time))?;
        let (variable, is_discrete) = (posterior.outputs[0].name(), posterior.outputs[0].whole);
        let stationary = match compute_count_marginal(&*posterior.target, &variable) {
            Some(pmf) => Limit::from_count_pmf(pmf.min_value, pmf.probabilities),
            None => estimate_stationary_distribution(self, data, &options, callback)?,
        };

        let mut reporter = ProgressReporter::new(callback, options.max_time);
        let adapted_sampler = run::warm_up(&posterior, &options, &mut reporter)?;
        let seed = options.seed.unwrap_or_default();
        let mut stream = Stream::new(!seed);
        let replicates = adapted_sampler.replicate_chains(replicate_count, &InitStrategy::Common, stream.next_u64())?;
        let (distributions, errors) = run_replicates(replicates, step_count, &stationary, &mut reporter)?;

        let long_chains =
            adapted_sampler.replicate_chains(long_chain_count, &InitStrategy::Dispersed, stream.next_u64())?;
        let mut draws = run_long_chains(long_chains, chain_length, &mut reporter)?;
        let autocorrelation_time =
            estimate_autocorrelation_time(&draws, chain_length, step_count.min(chain_length / 2));
        let factors = compute_gelman_rubin(Chains { values: &draws, count: long_chain_count }, &prefix_lengths);
        draws.truncate(chain_length);

        let max_distance = KOLMOGOROV_CRITICAL_VALUE / (replicate_count as f64).sqrt();
        let converged = distributions.iter().rev().take_while(|distribution| distribution.distance <= max_distance);
        let suggested_warmup = converged.last().map(|distribution| distribution.steps);
        let mut reasons: Vec<String> =
            stationary.reasons.iter().map(|reason| format!("in the limit's run, {reason}")).collect();
        if suggested_warmup.is_none() {
            reasons.push(format!(
                "the distribution of {variable} did not reach its limit in {step_count} steps; try more steps"
            ));
        }
        Ok(Convergence {
            variable,
            discrete: is_discrete,
            seed,
            experiments,
            plan: adapted_sampler.plan().to_vec(),
            noise: max_distance,
            suggested_warmup,
            reasons,
            laws: distributions,
            chain: draws,
            independent: stationary.sample_values(chain_length, &mut stream),
            error_variance: errors.iter().map(|error| error * error).sum::<f64>() / replicate_count as f64,
            errors,
            asymptotic_variance: stationary.variance * autocorrelation_time,
            gelman_rubin: prefix_lengths.into_iter().zip(factors).collect(),
            limit: stationary,
            model: self.clone(),
            command: options.command.unwrap_or_default(),
        })
    }
}

/// Returns the distributions after 1, 2, 4, … `step_count` steps, and the scaled error of each chain's average over
/// the next `step_count` steps.
fn run_replicates(
    mut sampler: Sampler,
    step_count: usize,
    stationary: &Limit,
    reporter: &mut ProgressReporter,
) -> Result<(Vec<LawAfter>, Vec<f64>), Error> {
    let mut distributions = Vec::new();
    let mut deviation_sums = vec![0.0; sampler.chain_count()];
    advance_chains(&mut sampler, 2 * step_count, "running the replicates", reporter, |step, values| {
        if step > step_count {
            for (sum, value) in deviation_sums.iter_mut().zip(values) {
                *sum += value - stationary.mean;
            }
        } else if step.is_power_of_two() || step == step_count {
            distributions.push(stationary.compare_states(step, values.to_vec()));
        }
    })?;
    let errors = deviation_sums.iter().map(|sum| sum / (step_count as f64).sqrt()).collect();
    Ok((distributions, errors))
}

/// Returns the concatenated draws of the chains.
fn run_long_chains(
    mut sampler: Sampler,
    chain_length: usize,
    reporter: &mut ProgressReporter,
) -> Result<Vec<f64>, Error> {
    let mut draws = vec![0.0; sampler.chain_count() * chain_length];
    advance_chains(&mut sampler, chain_length, "running the long chains", reporter, |step, values| {
        for (chain, &value) in draws.chunks_mut(chain_length).zip(values) {
            chain[step - 1] = value;
        }
    })?;
    Ok(draws)
}

fn estimate_autocorrelation_time(draws: &[f64], chain_length: usize, burn_in_length: usize) -> f64 {
    let retained: Vec<f64> = draws.chunks(chain_length).flat_map(|chain| &chain[burn_in_length..]).copied().collect();
    retained.len() as f64 / estimate_raw_ess(Chains { values: &retained, count: draws.len() / chain_length })
}

/// Takes `step_count` steps, and calls `visit_step` with each one-based step number and the value in every chain.
fn advance_chains(
    sampler: &mut Sampler,
    step_count: usize,
    stage: &'static str,
    reporter: &mut ProgressReporter,
    mut visit_step: impl FnMut(usize, &[f64]),
) -> Result<(), Error> {
    let batch_size = run::compute_batch_size(sampler, 1, None);
    let mut values = vec![0.0; sampler.chain_count()];
    for completed_count in (0..step_count).step_by(batch_size) {
        let progress = Progress { stage, ..Progress::default() };
        if reporter.report_progress(progress, completed_count, Some(step_count as f64)).is_some() {
            return Err(Error::Cancelled);
        }
        let batch = sampler.advance(batch_size.min(step_count - completed_count));
        for offset in 0..batch.length() {
            for (chain, value) in values.iter_mut().enumerate() {
                *value = batch.column(0, chain)[offset];
            }
            visit_step(completed_count + offset + 1, &values);
        }
    }
    Ok(())
}

impl Convergence {
    /// Renders the plots as one self-contained HTML page.
    pub fn html(&self) -> String {
        let step_count = self.experiments.steps;
        // The page shows the powers of four and the last step.
        let step_distributions: Vec<StepDistribution> = (self.laws.iter())
            .filter(|distribution| distribution.steps.ilog2().is_multiple_of(2) || distribution.steps == step_count)
            .map(|&LawAfter { steps, ref values, distance, .. }| StepDistribution {
                step_count: steps,
                values,
                distance,
            })
            .collect();
        let Limit { ref origin, mean, mcse, ref values, ref probabilities, .. } = self.limit;
        let reasons: Vec<String> = self.reasons.iter().cloned().map(add_full_stop).collect();
        let page = essaim_report::Convergence {
            title: self.model.name(),
            metadata: &[("Replicate chains", self.experiments.replicates.to_string()), ("Seed", self.seed.to_string())],
            variable_name: &self.variable,
            is_discrete: self.discrete,
            stationary: StationaryDistribution { origin, mean, mcse, values, probabilities },
            chain: &self.chain,
            independent_draws: &self.independent,
            step_distributions: &step_distributions,
            suggested_warmup: self.suggested_warmup,
            reasons: &reasons,
            central_limit: CentralLimit {
                step_count,
                errors: &self.errors,
                asymptotic_variance: self.asymptotic_variance,
            },
            gelman_rubin: &self.gelman_rubin,
            model: self.model.text(),
            command: &self.command,
        };
        page.render_html()
    }
}
