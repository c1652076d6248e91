//! The stationary distribution, and the distance of the chains from it.

use essaim_math::Stream;
use essaim_statistics::Marginal;
use serde::Serialize;

use crate::progress::ProgressReporter;
use crate::{Data, Ending, Error, Fit, Model, Options, Watcher};

/// The target ESS of the run that estimates the stationary distribution.
const REFERENCE_ESS: f64 = 200_000.0;
/// The target ESS of the run that selects an element of an array.
const PILOT_ESS: f64 = 400.0;
/// A marginal with more distinct values than this is represented by this many quantiles.
const QUANTILE_COUNT: usize = 20_000;

/// The stationary distribution of the monitored scalar, which is its marginal posterior.
#[derive(Clone, Debug, Serialize)]
pub struct Limit {
    /// Whether it comes from a formula or from exact independent draws, and not from a long run.
    pub exact: bool,
    /// A sentence that states how it was computed.
    pub origin: String,
    /// The reasons why it is unreliable, if any.
    pub reasons: Vec<String>,
    /// The mean.
    pub mean: f64,
    /// The Monte Carlo standard error of the mean.
    pub mcse: f64,
    /// The variance.
    pub variance: f64,
    /// The support in ascending order, or evenly spaced quantiles of a continuous distribution.
    pub values: Vec<f64>,
    /// The probability of each value.
    pub probabilities: Vec<f64>,
}

/// The empirical distribution of the replicate chains after a number of steps.
#[derive(Clone, Debug, Serialize)]
pub struct LawAfter {
    /// The number of steps.
    pub steps: usize,
    /// The mean over the chains.
    pub mean: f64,
    /// The Kolmogorov distance to the stationary distribution.
    pub distance: f64,
    /// The value in each chain, in ascending order.
    pub values: Vec<f64>,
}

/// Returns the name of the monitored element with the largest mean, among those that are not constant.
pub(super) fn find_largest_element(
    model: &Model,
    data: &Data,
    options: &Options,
    callback: &mut Watcher,
) -> Result<String, Error> {
    let fit = run_reference(model, data, options, PILOT_ESS, callback)?;
    let varying = fit.names().zip(fit.summaries()).filter(|(_, summary)| summary.sd > 0.0);
    match varying.max_by(|(_, left), (_, right)| left.mean.total_cmp(&right.mean)) {
        Some((name, _)) => Ok(name),
        None => Err(Error::Sampling(format!("{} does not vary, so there is nothing to monitor", options.monitor[0]))),
    }
}

/// Estimates the stationary distribution of the one monitored scalar from a long run.
pub(super) fn estimate_stationary_distribution(
    model: &Model,
    data: &Data,
    options: &Options,
    callback: &mut Watcher,
) -> Result<Limit, Error> {
    let mut reporter = ProgressReporter::new(callback, options.max_time);
    let is_exact =
        model.compile(data, &build_reference_options(options), &mut reporter)?.0.target.space().dimension() == 0;
    let fit = run_reference(model, data, options, REFERENCE_ESS, callback)?;
    let Some(marginal) = Marginal::new(fit.column_sample(0)) else {
        return Err(Error::Sampling(format!("some draws of {} are not finite", options.monitor[0])));
    };
    let (mut values, mut probabilities): (Vec<f64>, Vec<f64>) = marginal.atoms().take(QUANTILE_COUNT + 1).unzip();
    if values.len() > QUANTILE_COUNT {
        let levels = (0..QUANTILE_COUNT).map(|index| (index as f64 + 0.5) / QUANTILE_COUNT as f64);
        values = levels.map(|level| marginal.quantile(level)).collect();
        probabilities = vec![1.0 / QUANTILE_COUNT as f64; QUANTILE_COUNT];
    }
    let origin = if is_exact {
        format!("The limit has a closed form, and {} exact independent draws represent it.", fit.draws().total())
    } else {
        format!("The limit is not exact: it comes from a long run with an ESS of {:.0}.", fit.smallest_ess())
    };
    let summary = &fit.summaries()[0];
    Ok(Limit {
        reasons: fit.verdict().reasons.clone(),
        mean: summary.mean,
        mcse: summary.mcse,
        ..Limit::new(is_exact, origin, values, probabilities)
    })
}

fn run_reference(
    model: &Model,
    data: &Data,
    options: &Options,
    target_ess: f64,
    callback: &mut Watcher,
) -> Result<Fit, Error> {
    let options = Options { ess: Some(target_ess), ..build_reference_options(options) };
    let fit = model.run_watched(data, &options, callback)?;
    if fit.ending() == Ending::Interrupted { Err(Error::Cancelled) } else { Ok(fit) }
}

/// Selects the default method and another seed, so that the reference is independent of the kernel under test.
fn build_reference_options(options: &Options) -> Options {
    let Options { dialect, monitor, inits, seed, threads, max_time, .. } = options.clone();
    Options {
        dialect,
        monitor,
        inits,
        seed: seed.map(|seed| seed.wrapping_add(1)),
        threads,
        max_time,
        ..Options::default()
    }
}

impl Limit {
    fn new(exact: bool, origin: String, values: Vec<f64>, probabilities: Vec<f64>) -> Self {
        let support = values.iter().zip(&probabilities);
        let mean: f64 = support.clone().map(|(value, probability)| probability * value).sum();
        let variance = support.map(|(value, probability)| probability * (value - mean).powi(2)).sum();
        Self { exact, origin, reasons: Vec::new(), mean, mcse: 0.0, variance, values, probabilities }
    }

    /// Creates the exact distribution of a count, from the probabilities of the integers from `min_value` up.
    pub(super) fn from_count_pmf(min_value: f64, probabilities: Vec<f64>) -> Self {
        let values = (0..probabilities.len()).map(|offset| min_value + offset as f64).collect();
        let origin = "The limit is exact, by convolution of the counts' distributions.";
        Self::new(true, origin.into(), values, probabilities)
    }

    /// Returns the cumulative probability at each of `values`.
    fn compute_cdf(&self) -> Vec<f64> {
        let cumulative_sums = self.probabilities.iter().scan(0.0, |sum, probability| {
            *sum += probability;
            Some(*sum)
        });
        cumulative_sums.collect()
    }

    /// Samples by inversion of the CDF.
    pub(super) fn sample_values(&self, draw_count: usize, stream: &mut Stream) -> Vec<f64> {
        let cdf = self.compute_cdf();
        let invert_cdf = |uniform: f64| {
            let index = cdf.partition_point(|&probability| probability < uniform);
            self.values[index.min(cdf.len() - 1)]
        };
        (0..draw_count).map(|_| invert_cdf(stream.uniform())).collect()
    }

    /// Compares the `values` of the chains after `step_count` steps with this distribution.
    pub(super) fn compare_states(&self, step_count: usize, mut values: Vec<f64>) -> LawAfter {
        values.sort_by(f64::total_cmp);
        let chain_count = values.len() as f64;
        let mut distance = 0.0_f64;
        // The CDF is a step function, so the difference is largest at one of its jumps or just below it.
        for ((&point, probability), cdf) in self.values.iter().zip(&self.probabilities).zip(self.compute_cdf()) {
            let ecdf_below = values.partition_point(|&value| value < point) as f64 / chain_count;
            let ecdf = values.partition_point(|&value| value <= point) as f64 / chain_count;
            distance = distance.max((ecdf_below - (cdf - probability)).abs()).max((ecdf - cdf).abs());
        }
        LawAfter { steps: step_count, mean: values.iter().sum::<f64>() / chain_count, distance, values }
    }
}
