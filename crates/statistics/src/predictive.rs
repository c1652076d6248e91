//! How well a fit predicts its observations: PSIS-LOO and WAIC (Vehtari, Gelman and Gabry 2017).

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::draws::Draws;
use crate::ess::estimate_unsplit_ess;
use crate::estimate::Estimate;
use crate::nullable::deserialize_null_as_nan;
use crate::pareto::smooth_log_weights;

/// Weights whose logarithms span less than this have no tail, and a Pareto fit would describe their rounding errors.
const MIN_LOG_WEIGHT_RANGE: f64 = 0.05;

/// What one observation adds to the criteria. Observations can be scored one at a time, on any thread.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pointwise {
    /// The log of its posterior predictive density.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub log_density: f64,
    /// The log of its predictive density when it is left out of the fit, by Pareto-smoothed importance sampling.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub loo: f64,
    /// WAIC's estimate of the same.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub waic: f64,
    /// The Pareto shape of the importance weights, within ±[`f64::MAX`] so that JSON keeps it.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub pareto_k: f64,
    /// The Pareto shape above which [`Pointwise::loo`] is unreliable with this many draws.
    #[serde(default = "Pointwise::get_largest_limit")]
    pub pareto_k_limit: f64,
}

impl Pointwise {
    /// The Pareto shape above which [`Pointwise::loo`] is unreliable with any number of draws.
    pub const LARGEST_RELIABLE_K: f64 = 0.7;

    fn get_largest_limit() -> f64 {
        Self::LARGEST_RELIABLE_K
    }

    /// The limit on the Pareto shape for `draw_count` draws, as in loo 2.7, to two decimal places.
    pub fn compute_pareto_k_limit(draw_count: usize) -> f64 {
        let limit = 1.0 - (draw_count as f64).log10().recip();
        ((limit * 100.0).round() / 100.0).clamp(0.0, Self::LARGEST_RELIABLE_K)
    }

    /// Scores an observation from its log-likelihood at each draw. If one is not finite, all is NaN and unreliable.
    pub fn new(log_likelihood: Draws) -> Self {
        let (log_values, weights) = log_likelihood.select_support();
        let pareto_k_limit = Self::compute_pareto_k_limit(log_values.len());
        if log_values.is_empty() || !log_values.iter().all(|log| log.is_finite()) {
            return Self { log_density: f64::NAN, loo: f64::NAN, waic: f64::NAN, pareto_k: f64::MAX, pareto_k_limit };
        }
        let max_log = find_max(log_values.iter().copied());
        let likelihoods: Vec<f64> = log_values.iter().map(|log| (log - max_log).exp()).collect();
        let log_density = max_log + zip(&likelihoods, weights.iter()).map(|(a, b)| a * b).sum::<f64>().ln();
        let (mut log_weights, efficiency): (Vec<f64>, f64) = match log_likelihood {
            Draws::Chains(chains) => {
                let ess = estimate_unsplit_ess(&likelihoods, chains.length());
                (
                    log_values.iter().map(|log| -log).collect(),
                    if ess.is_nan() { 1.0 } else { ess / log_values.len() as f64 },
                )
            }
            Draws::Weighted(..) => {
                (zip(weights.iter(), log_values.iter()).map(|(weight, log)| weight.ln() - log).collect(), 1.0)
            }
        };
        let log_weight_range = find_max(log_weights.iter().copied()) + find_max(log_weights.iter().map(|log| -log));
        let pareto_k = smooth_log_weights(&mut log_weights, efficiency).clamp(f64::MIN, f64::MAX);
        let is_noise = log_weight_range < MIN_LOG_WEIGHT_RANGE && pareto_k > pareto_k_limit;
        let pareto_k = if is_noise { f64::MIN } else { pareto_k };
        let loo = ln_sum_exp(zip(&log_weights, log_values.iter()).map(|(weight, log)| weight + log))
            - ln_sum_exp(log_weights.iter().copied());
        Self { log_density, loo, waic: log_density - log_likelihood.mean_and_variance().1, pareto_k, pareto_k_limit }
    }

    /// Whether [`Pointwise::loo`] is reliable.
    pub fn is_reliable(&self) -> bool {
        self.pareto_k <= self.pareto_k_limit
    }
}

/// An estimate of the expected log predictive density (elpd) of new data: higher is better.
///
/// Standard errors come from the variance over observations. They do not shrink with more draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    /// Leave-one-out cross-validation.
    Loo,
    /// Watanabe's (2010) widely applicable information criterion.
    Waic,
}

impl Criterion {
    /// The elpd. Times −2, it is LOOIC or WAIC.
    pub fn elpd(self, fit: &[Pointwise]) -> Estimate {
        Estimate::sum(fit.iter().map(|point| self.get_elpd(point)))
    }

    /// The effective number of parameters.
    pub fn parameters(self, fit: &[Pointwise]) -> Estimate {
        Estimate::sum(fit.iter().map(|point| point.log_density - self.get_elpd(point)))
    }

    /// The elpd of `fit` less that of `other`, paired by observation. None unless both have as many observations.
    pub fn difference(self, fit: &[Pointwise], other: &[Pointwise]) -> Option<Estimate> {
        (fit.len() == other.len())
            .then(|| Estimate::sum(zip(fit, other).map(|(a, b)| self.get_elpd(a) - self.get_elpd(b))))
    }

    fn get_elpd(self, point: &Pointwise) -> f64 {
        match self {
            Self::Loo => point.loo,
            Self::Waic => point.waic,
        }
    }
}

fn find_max(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::NEG_INFINITY, f64::max)
}

fn ln_sum_exp(log_values: impl Iterator<Item = f64> + Clone) -> f64 {
    let max_log = find_max(log_values.clone());
    max_log + log_values.map(|log| (log - max_log).exp()).sum::<f64>().ln()
}
