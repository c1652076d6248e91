//! Four resampling algorithms (Douc, Cappé and Moulines 2005). Systematic resampling is the default.

use std::iter::repeat_n;

use essaim_math::Stream;
use serde::{Deserialize, Serialize};

/// How the particles that start the next round are selected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resampling {
    /// Independent draws.
    Multinomial,
    /// The integer part of each expected count, then independent draws.
    Residual,
    /// One uniform variate in each of M equal strata.
    Stratified,
    /// The same uniform variate in every stratum.
    #[default]
    Systematic,
}

impl Resampling {
    /// Chooses `count` indices, each on average `count` times its weight. The weights must sum to 1.
    pub fn choose(self, weights: &[f64], count: usize, stream: &mut Stream) -> Vec<usize> {
        let strata = (0..count).map(|stratum| stratum as f64);
        match self {
            Self::Multinomial => resample_multinomial(weights, count, stream),
            Self::Residual => resample_residual(weights, count, stream),
            Self::Stratified => invert_cdf(weights, strata.map(|stratum| (stratum + stream.uniform()) / count as f64)),
            Self::Systematic => {
                let offset = stream.uniform();
                invert_cdf(weights, strata.map(|stratum| (stratum + offset) / count as f64))
            }
        }
    }
}

/// Draws one index, with probabilities proportional to `weights`.
pub(crate) fn draw_index(weights: impl Iterator<Item = f64> + Clone, stream: &mut Stream) -> usize {
    let mut remainder = stream.uniform() * weights.clone().sum::<f64>();
    let exceeds_remainder = |weight: f64| {
        remainder -= weight;
        remainder < 0.0
    };
    weights.into_iter().position(exceeds_remainder).unwrap_or(0)
}

fn resample_multinomial(weights: &[f64], count: usize, stream: &mut Stream) -> Vec<usize> {
    // Normalized partial sums of exponential variates are sorted uniform variates.
    let mut sum = 0.0;
    let mut partial_sums = Vec::with_capacity(count);
    for _ in 0..count {
        sum += stream.exponential();
        partial_sums.push(sum);
    }
    sum += stream.exponential();
    invert_cdf(weights, partial_sums.iter().map(|partial_sum| partial_sum / sum))
}

fn resample_residual(weights: &[f64], count: usize, stream: &mut Stream) -> Vec<usize> {
    let expected_counts = weights.iter().map(|weight| weight * count as f64);
    let copies = expected_counts.clone().enumerate().flat_map(|(index, expected)| repeat_n(index, expected as usize));
    let mut indices: Vec<usize> = copies.take(count).collect();
    let remaining_count = count - indices.len();
    let residuals: Vec<f64> = expected_counts.map(|expected| expected.fract() / remaining_count as f64).collect();
    indices.extend(resample_multinomial(&residuals, remaining_count, stream));
    indices
}

/// Returns the index at which the cumulative weight reaches each of the ascending `probabilities`. Rounding never
/// selects a zero weight.
fn invert_cdf(weights: &[f64], probabilities: impl Iterator<Item = f64>) -> Vec<usize> {
    let last_index = weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
    let (mut index, mut cumulative_weight) = (0, 0.0);
    let find_index = |probability: f64| {
        while index < last_index && cumulative_weight + weights[index] < probability {
            cumulative_weight += weights[index];
            index += 1;
        }
        index
    };
    probabilities.map(find_index).collect()
}
