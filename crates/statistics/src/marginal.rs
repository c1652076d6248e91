//! Bayes estimates and credible sets from the marginal posterior of one scalar.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::draws::Draws;
use crate::histogram::{Bins, Histogram};
use crate::nullable::deserialize_null_as_nan;
use crate::sort::SortOrder;

/// Sums of probabilities that differ by less than this are taken as equal.
const PROBABILITY_TOLERANCE: f64 = 1e-10;

/// The value that minimises a posterior expected loss.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BayesEstimate {
    /// The estimate.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub value: f64,
    /// The posterior expectation of its loss.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub expected_loss: f64,
}

/// The empirical distribution of a scalar: its distinct values in order, with their probabilities.
#[derive(Clone, Debug)]
pub struct Marginal {
    values: Vec<f64>,
    masses: Vec<f64>,
    /// Kish's size, with repeats merged into one draw of their total weight.
    kish_ess: f64,
}

impl Marginal {
    /// Sorts the draws. `None` if no draw has positive weight, or if one that does is not finite.
    pub fn new(draws: Draws) -> Option<Self> {
        let (draws, weights) = draws.select_support();
        if !SortOrder::can_sort(&draws) || draws.iter().any(|value| value.is_infinite()) {
            return None;
        }
        let mut order = SortOrder::default();
        order.sort(&draws);
        let (mut values, mut masses) = (Vec::new(), Vec::<f64>::new());
        for (&value, &index) in zip(order.sorted(), order.indices()) {
            if values.last() != Some(&value) {
                values.push(value);
                masses.push(0.0);
            }
            masses[values.len() - 1] += weights[index as usize];
        }
        let kish_ess = masses.iter().map(|mass| mass * mass).sum::<f64>().recip();
        Some(Self { values, masses, kish_ess })
    }

    /// Each distinct value with its probability, smallest first.
    pub fn atoms(&self) -> impl Iterator<Item = (f64, f64)> {
        zip(self.values.iter().copied(), self.masses.iter().copied())
    }

    /// The posterior mean, under squared loss. Its expected loss is the variance.
    pub fn mean(&self) -> BayesEstimate {
        let origin = self.quantile(0.5);
        let value = origin + self.compute_expectation(|x| x - origin);
        BayesEstimate { value, expected_loss: self.compute_expectation(|x| (x - value).powi(2)) }
    }

    /// The posterior median, under absolute loss.
    pub fn median(&self) -> BayesEstimate {
        let value = self.quantile(0.5);
        BayesEstimate { value, expected_loss: self.compute_expectation(|x| (x - value).abs()) }
    }

    /// The most probable value of a discrete parameter, under zero-one loss.
    pub fn discrete_mode(&self) -> BayesEstimate {
        let best = find_argmax(&self.masses);
        BayesEstimate { value: self.values[best], expected_loss: (1.0 - self.masses[best]).max(0.0) }
    }

    /// The mode of a continuous parameter's kernel density, and a tolerance: the kernel's bandwidth.
    ///
    /// No estimate of a continuous parameter is ever exact, so the loss is one only beyond the tolerance.
    pub fn continuous_mode(&self) -> (BayesEstimate, f64) {
        const CENTRAL_PROBABILITY: f64 = 0.9;
        const BIN_COUNT: usize = 1024;
        // Over the full range, a heavy tail would leave all the mass in a few bins.
        let (low, high) = self.highest_density_interval(CENTRAL_PROBABILITY);
        if low == high {
            return (self.discrete_mode(), 0.0);
        }
        let (first, last) = (self.values[0], self.values[self.values.len() - 1]);
        let bins = Bins::spanning(first.max(low - (high - low)), last.min(high + (high - low)), BIN_COUNT);
        let histogram = Histogram::from_masses(&self.values, &self.masses, bins);
        // A mode is a root of the derivative, whose optimal bandwidth shrinks as n^(−1/7), not n^(−1/5).
        let tolerance = histogram.choose_bandwidth(self.mean().expected_loss.sqrt(), self.kish_ess.powf(5.0 / 7.0));
        let value = bins.centre(find_argmax(&histogram.estimate_density(tolerance)));
        let expected_loss = self.compute_expectation(|x| f64::from((x - value).abs() > tolerance));
        (BayesEstimate { value, expected_loss }, tolerance)
    }

    /// The smallest value at or below which lies at least this probability.
    pub fn quantile(&self, probability: f64) -> f64 {
        let mut total = 0.0;
        let index = self.masses.iter().position(|mass| {
            total += mass;
            total >= probability - PROBABILITY_TOLERANCE
        });
        self.values[index.unwrap_or(self.values.len() - 1)]
    }

    /// The shortest interval that holds at least this probability, ends included (Chen and Shao 1999).
    pub fn highest_density_interval(&self, probability: f64) -> (f64, f64) {
        let mut best = (self.values[0], self.values[self.values.len() - 1]);
        let (mut first, mut interval_mass, mut best_mass) = (0, 0.0, 0.0);
        for (last, (high, mass)) in self.atoms().enumerate() {
            interval_mass += mass;
            while first < last && interval_mass - self.masses[first] >= probability - PROBABILITY_TOLERANCE {
                interval_mass -= self.masses[first];
                first += 1;
            }
            // On a lattice many intervals are equally short: the most probable is selected.
            let (width, best_width) = (high - self.values[first], best.1 - best.0);
            if interval_mass >= probability - PROBABILITY_TOLERANCE
                && (width < best_width || (width == best_width && interval_mass > best_mass))
            {
                (best, best_mass) = ((self.values[first], high), interval_mass);
            }
        }
        best
    }

    /// The smallest set of discrete values with total mass `probability`, each with its mass, in descending order of
    /// mass.
    pub fn likely_values(&self, probability: f64) -> Vec<(f64, f64)> {
        let mut atoms: Vec<(f64, f64)> = self.atoms().collect();
        atoms.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut total = 0.0;
        atoms.retain(|(_, mass)| {
            let is_required = total < probability - PROBABILITY_TOLERANCE;
            total += mass;
            is_required
        });
        atoms
    }

    fn compute_expectation(&self, function: impl Fn(f64) -> f64) -> f64 {
        self.atoms().map(|(value, mass)| mass * function(value)).sum()
    }
}

fn find_argmax(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}
