//! One row of the results table, for chains or for weighted draws.

use serde::{Deserialize, Serialize};

use crate::autocovariance::Autocovariance;
use crate::chains::{Chains, split_chains};
use crate::draws::Draws;
use crate::ess::compute_ess;
use crate::lanes::compute_mean_and_variance;
use crate::nullable::deserialize_null_as_nan;
use crate::ranks::Ranks;
use crate::series::CenteredChains;
use crate::sort::{SortOrder, interpolate_quantile};
use crate::weights::Weights;

/// The posterior of one scalar, and its convergence diagnostics.
///
/// What is undefined is NaN. JSON holds NaN and the infinities as `null`, which reads back as NaN.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// The mean.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub mean: f64,
    /// The standard deviation.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub sd: f64,
    /// The 2.5% quantile.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub q2_5: f64,
    /// The median.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub median: f64,
    /// The 97.5% quantile.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub q97_5: f64,
    /// The Monte Carlo standard error of the mean; 0 for a constant.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub mcse: f64,
    /// The effective sample size of the ranks, or Kish's size for weighted draws.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub ess_bulk: f64,
    /// The smaller effective sample size of the 5% and 95% quantiles. NaN when the 95% quantile is the largest
    /// value, as it is for most binary draws.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub ess_tail: f64,
    /// The larger of the rank-normalised split R-hat and its folded form. Infinite for chains stuck at different
    /// values.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub rhat: f64,
}

impl Summary {
    const UNDEFINED: Self = Self {
        mean: f64::NAN,
        sd: f64::NAN,
        q2_5: f64::NAN,
        median: f64::NAN,
        q97_5: f64::NAN,
        mcse: f64::NAN,
        ess_bulk: f64::NAN,
        ess_tail: f64::NAN,
        rhat: f64::NAN,
    };

    fn constant(value: f64) -> Self {
        Self { mean: value, sd: 0.0, q2_5: value, median: value, q97_5: value, mcse: 0.0, ..Self::UNDEFINED }
    }
}

/// Computes summaries. Keep one per thread: it reuses its buffers, normal scores and FFT plans.
#[derive(Default)]
pub struct Summariser {
    order: SortOrder,
    ranks: Ranks,
    series: CenteredChains,
    autocovariance: Autocovariance,
}

impl Summariser {
    /// Summarises draws of either kind.
    pub fn summarise(&mut self, draws: Draws) -> Summary {
        match draws {
            Draws::Chains(chains) => self.summarize_chains(chains),
            Draws::Weighted(values, weights) => self.summarize_weighted(values, weights),
        }
    }

    /// Summarises Markov chains, with the diagnostics of Vehtari et al. (2021).
    pub fn summarize_chains(&mut self, chains: Chains) -> Summary {
        let (values, length) = (chains.pooled(), chains.length());
        if !SortOrder::can_sort(values) {
            return Summary::UNDEFINED;
        }
        if is_constant(values) {
            return Summary::constant(values[0]);
        }
        let Self { order, ranks, series, autocovariance } = self;
        let (mean, variance) = compute_mean_and_variance(values);
        series.load(split_chains(values, length), |value| value);
        let mcse = (variance / compute_ess(series, autocovariance)).sqrt();

        order.sort(values);
        let [q2_5, q5, median, q95, q97_5] =
            PROBABILITIES.map(|probability| interpolate_quantile(order.sorted(), probability));
        let ess_tail = min_propagating_nan([q5, q95].map(|threshold| {
            series.load(split_chains(values, length), |value| if value <= threshold { 1.0 } else { 0.0 });
            compute_ess(series, autocovariance)
        }));

        ranks.group_draws(order, length);
        ranks.score_ranks();
        ranks.load_scores(series, length);
        let (ess_bulk, bulk_rhat) = (compute_ess(series, autocovariance), series.compute_rhat());
        ranks.score_folded(median);
        ranks.load_scores(series, length);
        // Two equally frequent values fold to a constant. `max` then keeps the bulk R-hat, which is still defined.
        let rhat = bulk_rhat.max(series.compute_rhat());

        Summary { mean, sd: variance.sqrt(), q2_5, median, q97_5, mcse, ess_bulk, ess_tail, rhat }
    }

    /// Summarises independent weighted draws, one for each weight. Draws of zero weight are ignored, even NaN.
    ///
    /// Standard errors and tail sizes come from the delta method for self-normalised importance sampling.
    pub fn summarize_weighted(&mut self, values: &[f64], weights: &Weights) -> Summary {
        let (mean, variance) = weights.compute_moments(values);
        let (values, probabilities) = weights.select_support(values);
        if !SortOrder::can_sort(&values) {
            return Summary::UNDEFINED;
        }
        if is_constant(&values) {
            return Summary::constant(values[0]);
        }
        self.order.sort(&values);
        let [q2_5, q5, median, q95, q97_5] = find_weighted_quantiles(&self.order, &probabilities);
        let max_value = self.order.sorted()[values.len() - 1];
        let ess_tail = min_propagating_nan(
            [q5, q95].map(|current| if current.value < max_value { current.estimate_ess(weights) } else { f64::NAN }),
        );
        Summary {
            mean: mean.estimate,
            sd: variance.sqrt(),
            q2_5: q2_5.value,
            median: median.value,
            q97_5: q97_5.value,
            mcse: mean.se,
            ess_bulk: weights.ess(),
            ess_tail,
            rhat: f64::NAN,
        }
    }
}

/// The reported quantiles, and the two that define the tail ESS.
const PROBABILITIES: [f64; 5] = [0.025, 0.05, 0.5, 0.95, 0.975];

/// A weighted quantile, with the sums of the weights and of their squares up to and including it.
#[derive(Clone, Copy)]
struct WeightedQuantile {
    value: f64,
    mass: f64,
    squared_weight_sum: f64,
}

impl WeightedQuantile {
    /// The effective sample size of the estimate of `mass`.
    fn estimate_ess(self, weights: &Weights) -> f64 {
        let (mass_above, squared_weight_sum_above) = (1.0 - self.mass, weights.ess().recip() - self.squared_weight_sum);
        self.mass * mass_above
            / (self.squared_weight_sum * mass_above.powi(2) + squared_weight_sum_above * self.mass.powi(2))
    }
}

/// The smallest value at which the weights reach each of `PROBABILITIES`.
fn find_weighted_quantiles(order: &SortOrder, probabilities: &[f64]) -> [WeightedQuantile; 5] {
    let mut draws = order.sorted().iter().zip(order.indices()).peekable();
    let mut current = WeightedQuantile { value: f64::NAN, mass: 0.0, squared_weight_sum: 0.0 };
    PROBABILITIES.map(|probability| {
        while let Some((&value, &index)) =
            draws.next_if(|&(&value, _)| current.mass < probability || value == current.value)
        {
            let weight = probabilities[index as usize];
            current = WeightedQuantile {
                value,
                mass: current.mass + weight,
                squared_weight_sum: current.squared_weight_sum + weight * weight,
            };
        }
        current
    })
}

fn is_constant(values: &[f64]) -> bool {
    values.iter().all(|&value| value == values[0])
}

/// The minimum, or NaN if either is.
fn min_propagating_nan([first, second]: [f64; 2]) -> f64 {
    if first.is_nan() || first < second { first } else { second }
}
