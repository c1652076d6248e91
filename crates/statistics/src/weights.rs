//! Importance weights and their diagnostics.

use std::borrow::Cow;

use crate::estimate::Estimate;
use crate::pareto::Tail;

/// Importance weights, normalised from their logarithms.
///
/// If no weight is positive, or one is infinite, they cannot be normalised: all count as zero, and so does the ESS.
#[derive(Clone, Debug)]
pub struct Weights {
    normalised: Vec<f64>,
    ln_mean: f64,
    ess: f64,
    perplexity: f64,
    max_weight: f64,
    has_zero: bool,
}

impl Weights {
    /// Normalises log weights. Minus infinity and NaN are weights of zero, which still count as draws.
    pub fn from_logs(log_weights: &[f64]) -> Self {
        let draw_count = log_weights.len() as f64;
        let max_log =
            log_weights.iter().fold(f64::NEG_INFINITY, |max_log, &log| if log > max_log { log } else { max_log });
        let mut normalised = vec![0.0; log_weights.len()];
        if !max_log.is_finite() {
            return Self { normalised, ln_mean: max_log, ess: 0.0, perplexity: 0.0, max_weight: 0.0, has_zero: true };
        }
        for (weight, log) in normalised.iter_mut().zip(log_weights) {
            *weight = (log - max_log).exp();
        }
        let (mut total, mut sum_of_squares, mut weighted_logs) = (0.0, 0.0, 0.0);
        for (&weight, log) in normalised.iter().zip(log_weights).filter(|&(&weight, _)| weight > 0.0) {
            total += weight;
            sum_of_squares += weight * weight;
            weighted_logs += weight * (log - max_log);
        }
        let max_weight = f64::recip(total);
        normalised.iter_mut().for_each(|weight| *weight = weight.max(0.0) * max_weight);
        Self {
            has_zero: normalised.contains(&0.0),
            normalised,
            ln_mean: max_log + (total / draw_count).ln(),
            ess: total * total / sum_of_squares,
            perplexity: (total * (-weighted_logs / total).exp() / draw_count).min(1.0),
            max_weight,
        }
    }

    /// The weights, which sum to 1.
    pub fn normalised(&self) -> &[f64] {
        &self.normalised
    }

    /// Kish's effective sample size, (Σw)² / Σw².
    pub fn ess(&self) -> f64 {
        self.ess
    }

    /// The logarithm of the mean raw weight, which estimates the log evidence.
    pub fn ln_mean(&self) -> f64 {
        self.ln_mean
    }

    /// The standard error of [`Weights::ln_mean`] for independent draws, √(1/ESS − 1/n).
    pub fn ln_mean_se(&self) -> f64 {
        if self.ess == 0.0 {
            return f64::INFINITY;
        }
        (self.ess.recip() - (self.normalised.len() as f64).recip()).max(0.0).sqrt()
    }

    /// The exponential of the weights' entropy over their number (Cappé et al. 2008): 1 when all are equal.
    pub fn perplexity(&self) -> f64 {
        self.perplexity
    }

    /// The largest w² over Σw²: the fraction of the variance due to one draw. It is 1 when the ESS is 0.
    pub fn max_squared_weight_fraction(&self) -> f64 {
        if self.ess == 0.0 { 1.0 } else { self.max_weight * self.max_weight * self.ess }
    }

    /// The Pareto shape of the largest weights (Vehtari et al. 2024). Above 0.7, estimates are unreliable.
    ///
    /// It is minus infinity for a tail of equal weights, and infinity when there are too few weights to estimate it.
    pub fn pareto_k(&self) -> f64 {
        if self.ess == 0.0 {
            return f64::INFINITY;
        }
        Tail::from_sample(&mut self.normalised.clone()).and_then(|tail| tail.estimate_shape()).unwrap_or(f64::INFINITY)
    }

    /// The weighted mean with its standard error, and the variance. NaN unless there is one value for each weight.
    pub(crate) fn compute_moments(&self, values: &[f64]) -> (Estimate, f64) {
        let pairs = || values.iter().zip(&self.normalised).filter(|&(_, &weight)| weight > 0.0);
        let Some((&first, _)) = pairs().next().filter(|_| values.len() == self.normalised.len()) else {
            return (Estimate { estimate: f64::NAN, se: f64::NAN }, f64::NAN);
        };
        let origin = if first.is_finite() { first } else { 0.0 };
        let mean = origin + pairs().map(|(value, weight)| weight * (value - origin)).sum::<f64>();
        let (weighted_squares, squared_error) =
            pairs().fold((0.0, 0.0), |(weighted_squares, squared_error), (value, weight)| {
                let term = weight * (value - mean);
                (weighted_squares + term * (value - mean), squared_error + term * term)
            });
        // The correction makes equal weights give the usual variance. It is 0 when one weight dominates.
        let correction = 1.0 - self.ess.recip();
        let variance = if correction > 0.0 { weighted_squares / correction } else { weighted_squares };
        (Estimate { estimate: mean, se: f64::sqrt(squared_error) }, variance)
    }

    /// The values of positive weight, and their weights. Both are empty unless there is one value for each weight.
    pub(crate) fn select_support<'a>(&'a self, values: &'a [f64]) -> (Cow<'a, [f64]>, Cow<'a, [f64]>) {
        if values.len() != self.normalised.len() {
            return Default::default();
        }
        if !self.has_zero {
            return (values.into(), self.normalised().into());
        }
        let (values, weights): (Vec<f64>, Vec<f64>) =
            values.iter().zip(&self.normalised).filter(|&(_, &weight)| weight > 0.0).unzip();
        (values.into(), weights.into())
    }
}
