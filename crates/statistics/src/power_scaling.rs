//! How a marginal posterior responds when a factor of the density is raised to a power near 1 (Kallioinen et al. 2023).

use std::f64::consts::LN_2;
use std::iter::zip;

use serde::Serialize;

use crate::sort::SortOrder;

/// The response of one scalar to the power α of one factor, as derivatives in log₂ α at α = 1.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PowerSensitivity {
    /// That of the normalised cumulative Jensen-Shannon distance from the unscaled posterior.
    pub distance: f64,
    /// That of the mean, in posterior standard deviations.
    pub mean_shift: f64,
}

impl PowerSensitivity {
    /// The distance from which a scalar counts as sensitive.
    pub const THRESHOLD: f64 = 0.05;

    /// Takes equally probable `values`, and the log of the factor at each. A constant has a sensitivity of 0.
    ///
    /// The derivatives are exact for the sample, so no importance weight can be large.
    pub fn new(values: &[f64], log_factors: &[f64]) -> Self {
        if !SortOrder::can_sort(values) {
            return Self { distance: f64::NAN, mean_shift: f64::NAN };
        }
        let count = values.len() as f64;
        let [mean, mean_log_factor] = [values, log_factors].map(|series| series.iter().sum::<f64>() / count);
        // Each draw, with the derivative of its weight.
        let mut order = SortOrder::default();
        order.sort(values);
        let draws: Vec<(f64, f64)> = zip(order.sorted(), order.indices())
            .map(|(value, &index)| (value - mean, LN_2 * (log_factors[index as usize] - mean_log_factor) / count))
            .collect();
        if draws.first().map(|draw| draw.0) == draws.last().map(|draw| draw.0) {
            return Self { distance: 0.0, mean_shift: 0.0 };
        }
        // To second order, the divergence between distribution functions P and P + δ is ∫ δ² / (4 P ln 2).
        let (mut derivative, mut divergences, mut areas) = (0.0, [0.0; 2], [0.0; 2]);
        for (rank, [(value, weight_derivative), (next_value, _)]) in draws.array_windows().copied().enumerate() {
            derivative += weight_derivative;
            let probability = (rank + 1) as f64 / count;
            for (tail, probability) in [probability, 1.0 - probability].into_iter().enumerate() {
                divergences[tail] += (next_value - value) * derivative * derivative / (4.0 * LN_2 * probability);
                areas[tail] += (next_value - value) * 2.0 * probability;
            }
        }
        let std_dev = (draws.iter().map(|draw| draw.0 * draw.0).sum::<f64>() / count).sqrt();
        Self {
            distance: (divergences[0] / areas[0]).max(divergences[1] / areas[1]).sqrt(),
            mean_shift: draws.iter().map(|draw| draw.0 * draw.1).sum::<f64>() / std_dev,
        }
    }

    /// Whether the distance reaches [`Self::THRESHOLD`].
    pub fn is_sensitive(self) -> bool {
        self.distance >= Self::THRESHOLD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The distance between the lower or the upper distribution functions, from its definition.
    fn compute_distance(ascending: &[f64], weights: &[f64]) -> f64 {
        let (mut scaled, mut divergence, mut area) = (0.0, 0.0, 0.0);
        for (rank, &[value, next_value]) in ascending.array_windows().enumerate() {
            scaled += weights[rank] / weights.iter().sum::<f64>();
            let base = (rank + 1) as f64 / ascending.len() as f64;
            let average = 0.5 * (base + scaled);
            divergence += (next_value - value) * (base * (base / average).log2() + scaled * (scaled / average).log2());
            area += (next_value - value) * (base + scaled);
        }
        (divergence / area).sqrt()
    }

    #[test]
    fn matches_finite_difference_of_distance() {
        const POWER: f64 = 1.001;
        let values: Vec<f64> = (0..200).map(|index| (f64::from(index) / 50.0).powi(2)).collect();
        let log_factors: Vec<f64> = values.iter().map(|value| -0.3 * value).collect();
        let weights: Vec<f64> = log_factors.iter().map(|log| ((POWER - 1.0) * log).exp()).collect();
        let mirrored: Vec<f64> = values.iter().rev().map(|value| -value).collect();
        let upper_distance = compute_distance(&mirrored, &Vec::from_iter(weights.iter().rev().copied()));
        let expected = compute_distance(&values, &weights).max(upper_distance) / POWER.log2();
        let sensitivity = PowerSensitivity::new(&values, &log_factors);
        assert!((sensitivity.distance / expected - 1.0).abs() < 0.005, "{sensitivity:?}, expected {expected}");
        assert!(sensitivity.mean_shift < 0.0);
        assert_eq!(PowerSensitivity::new(&[2.0; 200], &log_factors).distance, 0.0);
    }
}
