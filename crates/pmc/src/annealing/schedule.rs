//! The inverse temperatures of an annealing run.

use std::f64::consts::PI;
use std::iter::zip;

/// The standard deviations are noisy, so a step's length is clamped to these multiples of the mean length.
const MIN_RELATIVE_LENGTH: f64 = 0.3;
const MAX_RELATIVE_LENGTH: f64 = 4.0;

/// Inverse temperatures in ascending order, from 0 to 1.
pub(super) struct TemperatureSchedule(pub Vec<f64>);

impl TemperatureSchedule {
    /// Short steps at both ends, where the distribution changes fastest.
    pub fn cosine(step_count: usize) -> Self {
        Self((0..=step_count).map(|step| 0.5 - 0.5 * (PI * step as f64 / step_count as f64).cos()).collect())
    }

    pub fn step_count(&self) -> usize {
        self.0.len() - 1
    }

    /// Returns a schedule whose steps add equally to the variance of the weights (Syed et al. 2024), given the standard
    /// deviation of ln(π/q) in each step of this one.
    pub fn equalize_steps(&self, std_devs: &[f64], step_count: usize) -> Self {
        let mut lengths: Vec<f64> = zip(self.0.windows(2), std_devs)
            .map(|(endpoints, std_dev)| (endpoints[1] - endpoints[0]) * std_dev)
            .collect();
        let mean = lengths.iter().sum::<f64>() / lengths.len() as f64;
        if !mean.is_normal() {
            return Self::cosine(step_count);
        }
        lengths
            .iter_mut()
            .for_each(|length| *length = length.clamp(MIN_RELATIVE_LENGTH * mean, MAX_RELATIVE_LENGTH * mean));
        let (total_length, mut interval, mut cumulative_length) = (lengths.iter().sum::<f64>(), 0, 0.0);
        let interpolate_temperature = |step: usize| {
            let target_length = total_length * step as f64 / step_count as f64;
            while interval + 1 < lengths.len() && cumulative_length + lengths[interval] < target_length {
                cumulative_length += lengths[interval];
                interval += 1;
            }
            self.0[interval]
                + (self.0[interval + 1] - self.0[interval]) * (target_length - cumulative_length) / lengths[interval]
        };
        Self((0..step_count).map(interpolate_temperature).chain([1.0]).collect())
    }
}
