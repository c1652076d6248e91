//! Bounded functions of one parameter, whose moments exist however heavy the posterior's tails are.

use serde::{Deserialize, Serialize};

use super::case::{Case, Transform};
use super::densities::log_logistic;

/// The posterior mass that is clamped on each side. 1,000 draws miss a region of this mass with probability 2e-9.
pub const TAIL_MASS: f64 = 0.02;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Shape {
    Linear,
    /// Resolves the central half of the posterior, where the tails dominate `Linear`.
    Arctangent {
        center: f64,
        scale: f64,
    },
    /// Resolves the region near 0 of a wide log or logit scale.
    Logistic,
}

/// A function of one coordinate, which is first clamped to `range`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Statistic {
    pub axis: usize,
    pub range: [f64; 2],
    pub shape: Shape,
}

impl Statistic {
    pub fn evaluate(&self, coordinate: f64) -> f64 {
        let clamped = coordinate.clamp(self.range[0], self.range[1]);
        match self.shape {
            Shape::Linear => clamped,
            Shape::Arctangent { center, scale } => ((clamped - center) / scale).atan(),
            Shape::Logistic => log_logistic(clamped).exp(),
        }
    }

    /// Returns coordinates at which a quadrature must end its panels to resolve the function.
    pub fn list_breakpoints(&self) -> Vec<f64> {
        match self.shape {
            Shape::Linear => self.range.to_vec(),
            Shape::Arctangent { center, scale } => vec![center - scale, center + scale],
            Shape::Logistic => vec![-8.0, -2.0, 2.0, 8.0],
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moments {
    pub mean: f64,
    pub sd: f64,
    pub kurtosis: f64,
}

impl Moments {
    pub fn from_weighted(values: impl Iterator<Item = f64>, weights: &[f64]) -> Self {
        let values: Vec<f64> = values.collect();
        let total: f64 = weights.iter().sum();
        let compute_moment = |center: f64, order: i32| {
            values.iter().zip(weights).map(|(value, weight)| weight * (value - center).powi(order)).sum::<f64>() / total
        };
        // Centering on one value makes the variance of a constant exactly 0.
        let mean = values[0] + compute_moment(values[0], 1);
        let variance = compute_moment(mean, 2);
        let kurtosis = if variance > 0.0 { compute_moment(mean, 4) / variance.powi(2) } else { 1.0 };
        Self { mean, sd: variance.sqrt(), kurtosis }
    }
}

/// Chooses the statistics of each parameter from the quantiles of weighted points.
pub fn choose_statistics(case: &Case, columns: &[Vec<f64>], weights: &[f64]) -> Vec<Statistic> {
    let mut statistics = Vec::new();
    for (axis, (parameter, column)) in case.parameters.iter().zip(columns).enumerate() {
        let [minimum, maximum] = parameter.transform.get_representable_range();
        let quantiles = compute_quantiles(column, weights, [TAIL_MASS, 0.25, 0.5, 0.75, 1.0 - TAIL_MASS]);
        let [lower, first_quartile, center, third_quartile, upper] = quantiles.map(|x| x.clamp(minimum, maximum));
        let scale = (third_quartile - first_quartile) / 2.0;
        let is_wide_around_zero = lower < 2.0 && upper > -2.0 && upper - lower > 10.0;
        let shapes = [
            Some(Shape::Linear),
            (scale > 0.0).then_some(Shape::Arctangent { center, scale }),
            (is_wide_around_zero && parameter.transform != Transform::Discrete).then_some(Shape::Logistic),
        ];
        statistics.extend(shapes.into_iter().flatten().map(|shape| Statistic { axis, range: [lower, upper], shape }));
    }
    statistics
}

fn compute_quantiles<const N: usize>(values: &[f64], weights: &[f64], probabilities: [f64; N]) -> [f64; N] {
    let mut points: Vec<(f64, f64)> = values.iter().copied().zip(weights.iter().copied()).collect();
    points.sort_unstable_by(|first, second| first.0.total_cmp(&second.0));
    let mut total = 0.0;
    for (_, weight) in &mut points {
        total += *weight;
        *weight = total;
    }
    probabilities.map(|probability| points[points.partition_point(|point| point.1 < probability * total)].0)
}
