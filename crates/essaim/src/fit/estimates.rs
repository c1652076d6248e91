//! Bayes estimates and highest-density intervals.

use essaim_statistics::{BayesEstimate, Marginal};
use essaim_target::map_chunks;
use serde::Serialize;

use crate::options::check_range;
use crate::{Error, Fit};

/// The Bayes estimates of one scalar, each with its posterior expected loss.
#[derive(Clone, Debug, Serialize)]
pub struct Estimates {
    /// The scalar.
    pub name: String,
    /// The mean, under squared loss.
    pub mean: BayesEstimate,
    /// The median, under absolute loss.
    pub median: BayesEstimate,
    /// The mode, under zero-one loss.
    pub mode: BayesEstimate,
    /// How far the mode may miss at no loss: 0 for a discrete scalar, and otherwise the density's bandwidth.
    pub mode_tolerance: f64,
    /// The shortest interval that holds the requested probability.
    pub interval: (f64, f64),
    /// For a discrete scalar, the fewest values that hold that probability, each with its own, likeliest first.
    pub likely_values: Vec<(f64, f64)>,
}

impl Fit {
    /// The Bayes estimates of each monitored scalar whose draws are finite, with intervals of this probability.
    pub fn estimates(&self, probability: f64) -> Result<Vec<Estimates>, Error> {
        check_range("the probability of an interval", Some(probability), 0.01, 1.0)?;
        let estimate_column = |&column: &usize| {
            let marginal = Marginal::new(self.column_sample(column))?;
            let is_discrete = self.is_discrete(column);
            let (mode, mode_tolerance) =
                if is_discrete { (marginal.discrete_mode(), 0.0) } else { marginal.continuous_mode() };
            Some(Estimates {
                name: self.outputs()[column].name(),
                mean: marginal.mean(),
                median: marginal.median(),
                mode,
                mode_tolerance,
                interval: marginal.highest_density_interval(probability),
                likely_values: if is_discrete { marginal.likely_values(probability) } else { Vec::new() },
            })
        };
        let columns: Vec<usize> = (0..self.summaries.len()).collect();
        Ok(map_chunks(&columns, self.draws.total(), self.thread_count(), |columns| {
            columns.iter().filter_map(estimate_column).collect()
        }))
    }

    /// These quantiles of a column, by the rule of its summary. They are NaN if a draw is.
    pub fn quantiles<const N: usize>(&self, column: usize, probabilities: [f64; N]) -> [f64; N] {
        self.column_sample(column).quantiles(probabilities).unwrap_or([f64::NAN; N])
    }

    /// Whether a column takes integer values only, by the model or else by its draws.
    pub fn is_discrete(&self, column: usize) -> bool {
        let is_integer = |&value: &f64| f64::from(value as i32) == value;
        self.outputs()[column].whole || self.draws.column(column).iter().all(is_integer)
    }
}
