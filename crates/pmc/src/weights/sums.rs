//! Mergeable sums of weights.

use std::iter::zip;

use essaim_math::{LANES, Lanes, columns};
use serde::{Deserialize, Serialize};

use super::{compute_relative_weights, filter_finite};
use crate::particles::{ParticleSet, find_max, sum_groups};

/// The number of outputs whose running means are tracked.
const TRACKED_OUTPUT_COUNT: usize = 8;

/// Sums over some draws, with weights relative to their maximum.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct WeightSums {
    pub draw_count: usize,
    #[serde(with = "crate::serde_float_bits")]
    max_log_weight: f64,
    weight_sum: f64,
    squared_weight_sum: f64,
    /// Σwx for each tracked output.
    #[serde(with = "crate::serde_float_bits::list")]
    output_sums: Vec<f64>,
}

impl WeightSums {
    pub fn new(log_weights: &[Lanes], outputs: &ParticleSet) -> Self {
        let max_log_weight = find_max(log_weights).value;
        let weights = compute_relative_weights(log_weights, max_log_weight);
        let sum_output = |output: usize| {
            let terms = weights.iter().enumerate().map(|(group, &weight)| weight * outputs.group(group)[output]);
            terms.fold(Lanes::ZERO, |sum, term| sum + term).sum()
        };
        Self {
            draw_count: LANES * weights.len(),
            max_log_weight,
            weight_sum: sum_groups(&weights),
            squared_weight_sum: columns::dot(&weights, &weights).sum(),
            output_sums: (0..outputs.dimension.min(TRACKED_OUTPUT_COUNT)).map(sum_output).collect(),
        }
    }

    pub fn merge(mut self, other: &Self) -> Self {
        let max_log_weight = self.max_log_weight.max(other.max_log_weight);
        let [scale, other_scale] = [self.max_log_weight, other.max_log_weight]
            .map(|log_weight| if log_weight == max_log_weight { 1.0 } else { (log_weight - max_log_weight).exp() });
        for (sum, other_sum) in zip(&mut self.output_sums, &other.output_sums) {
            *sum = *sum * scale + other_sum * other_scale;
        }
        Self {
            draw_count: self.draw_count + other.draw_count,
            max_log_weight,
            weight_sum: self.weight_sum * scale + other.weight_sum * other_scale,
            squared_weight_sum: self.squared_weight_sum * scale * scale
                + other.squared_weight_sum * other_scale * other_scale,
            output_sums: self.output_sums,
        }
    }

    pub fn means(&self) -> Vec<Option<f64>> {
        self.output_sums.iter().map(|sum| filter_finite(sum / self.weight_sum)).collect()
    }

    pub fn ess(&self) -> f64 {
        if self.weight_sum > 0.0 { self.weight_sum * self.weight_sum / self.squared_weight_sum } else { 0.0 }
    }

    pub fn log_mean_weight(&self) -> f64 {
        self.max_log_weight + (self.weight_sum / self.draw_count as f64).ln()
    }

    /// The standard error of [`Self::log_mean_weight`], for uncorrelated draws.
    pub fn estimate_log_mean_error(&self) -> f64 {
        (self.ess().recip() - (self.draw_count as f64).recip()).max(0.0).sqrt()
    }

    /// Whether one weight exceeds `fraction` of Σw². The maximum relative weight is 1, so this takes constant time.
    pub fn has_squared_weight_above(&self, fraction: f64) -> bool {
        self.squared_weight_sum * fraction < 1.0
    }
}
