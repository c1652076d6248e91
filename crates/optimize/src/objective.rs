//! The objective function: a target with a gradient and with cost accounting.

use std::iter::zip;

use essaim_math::{LANES, Lanes, Mask, columns};

use essaim_target::Target;

/// The step of a finite difference, in units of a coordinate's scale.
const DIFFERENCE_STEP: f64 = 1e-4;
/// The number of coordinates whose differences share one call, which bounds the memory use.
const COORDINATES_PER_CALL: usize = 32;
/// The minimum step of a finite difference, relative to the value of the coordinate.
const MIN_RELATIVE_STEP: f64 = 1e-12;
/// The fractional parts of the multiples of this number are evenly distributed.
const INVERSE_GOLDEN_RATIO: f64 = 0.618;
/// The relative perturbation of a point from which the rounding error of its log density is estimated, and the limit
/// on that error.
const ROUNDOFF_PERTURBATION: f64 = 1e-13;
const MAX_LOG_DENSITY_ROUNDOFF: f64 = 1.0;

/// A [`Target`] that always has a gradient, by finite differences if necessary, and that counts its evaluations.
pub struct Objective<'a> {
    /// The log density to maximize.
    pub target: &'a mut dyn Target,
    /// The number of points evaluated so far, with or without the gradient.
    pub evaluation_count: u64,
    /// The estimated cost so far, in nanoseconds.
    pub cost: f64,
}

impl<'a> Objective<'a> {
    /// Wraps `target`, with both counters at 0.
    pub fn new(target: &'a mut dyn Target) -> Self {
        Self { target, evaluation_count: 0, cost: 0.0 }
    }

    /// Writes the log densities of consecutive `points`, with −∞ for every value that is not finite.
    pub(super) fn evaluate_batch(&mut self, points: &[Lanes], log_densities: &mut [Lanes]) {
        self.target.log_densities(points, log_densities);
        self.evaluation_count += (LANES * log_densities.len()) as u64;
        self.cost += self.target.space().density_cost * log_densities.len() as f64;
        for log_density in log_densities {
            *log_density = replace_non_finite(*log_density);
        }
    }

    pub(super) fn evaluate(&mut self, point: &[Lanes]) -> Lanes {
        let mut log_density = [Lanes::ZERO];
        self.evaluate_batch(point, &mut log_density);
        log_density[0]
    }

    /// Returns the log density at `point`, and its range under a relative `perturbation` of the continuous coordinates.
    ///
    /// At extreme values, cancellation leaves rounding error that can resemble a mode. The range is then large or NaN.
    pub fn evaluate_with_roundoff(&mut self, point: &[f64], perturbation: f64) -> (f64, f64) {
        let mut points = columns::splat(point);
        for (index, value) in points[..self.target.space().continuous_count].iter_mut().enumerate() {
            *value = *value
                + *value
                    * Lanes::from_fn(|lane| {
                        perturbation * (INVERSE_GOLDEN_RATIO * (lane * (index + 1)) as f64).fract()
                    });
        }
        let log_densities = self.evaluate(&points);
        let [min, max] = [f64::min, f64::max].map(|reduce| log_densities.0.into_iter().fold(log_densities[0], reduce));
        (log_densities[0], max - min)
    }

    /// Whether the log density at `point` is mostly rounding error.
    pub fn is_dominated_by_roundoff(&mut self, point: &[f64]) -> bool {
        let roundoff = self.evaluate_with_roundoff(point, ROUNDOFF_PERTURBATION).1;
        !(0.0..MAX_LOG_DENSITY_ROUNDOFF).contains(&roundoff)
    }

    /// Returns the log density and its derivative in one `coordinate`, whose standard deviation is about `scale`.
    pub(super) fn evaluate_with_derivative(
        &mut self,
        point: &[Lanes],
        coordinate: usize,
        scale: f64,
    ) -> (Lanes, Lanes) {
        if self.target.space().gradient_cost.is_some() {
            let mut gradient = vec![Lanes::ZERO; self.target.space().continuous_count];
            return (self.evaluate_with_gradient(point, &[], &mut gradient), gradient[coordinate]);
        }
        let step = point[coordinate].map(|value| DIFFERENCE_STEP * scale.max(DIFFERENCE_STEP * value.abs()));
        let (mut points, mut log_densities) = (point.repeat(2), [Lanes::ZERO; 2]);
        points[point.len() + coordinate] = point[coordinate] + step;
        self.evaluate_batch(&points, &mut log_densities);
        (log_densities[0], (log_densities[1] - log_densities[0]) / step)
    }

    /// Returns the log density and writes its `gradient`. `variance` is the approximate squared scale of each coordinate.
    pub(super) fn evaluate_with_gradient(
        &mut self,
        point: &[Lanes],
        variance: &[Lanes],
        gradient: &mut [Lanes],
    ) -> Lanes {
        if let Some(cost) = self.target.space().gradient_cost {
            self.evaluation_count += LANES as u64;
            self.cost += cost;
            return replace_non_finite(self.target.log_density_and_gradient(point, gradient));
        }
        let mut center = None;
        for (chunk, gradient) in gradient.chunks_mut(COORDINATES_PER_CALL).enumerate() {
            let coordinates = chunk * COORDINATES_PER_CALL..chunk * COORDINATES_PER_CALL + gradient.len();
            let step = |i: usize| {
                Lanes::from_fn(|lane| {
                    (DIFFERENCE_STEP * variance[i][lane].sqrt()).max(MIN_RELATIVE_STEP * point[i][lane].abs())
                })
            };
            // The center is appended to the first call, since a call may be a network round trip.
            let point_count = 2 * gradient.len() + usize::from(center.is_none());
            let mut points = point.repeat(point_count);
            for (pair, i) in zip(points.chunks_mut(2 * point.len()), coordinates.clone()) {
                (pair[i], pair[point.len() + i]) = (point[i] + step(i), point[i] - step(i));
            }
            let mut log_densities = vec![Lanes::ZERO; point_count];
            self.evaluate_batch(&points, &mut log_densities);
            let center = *center.get_or_insert(log_densities[point_count - 1]);
            for ((derivative, pair), i) in zip(zip(gradient, log_densities.chunks(2)), coordinates) {
                // At a support boundary, the difference is one-sided.
                let (has_forward, has_backward) = (is_finite(pair[0]), is_finite(pair[1]));
                let difference = has_forward.select(pair[0], center) - has_backward.select(pair[1], center);
                let distance = has_forward.select(point[i] + step(i), point[i])
                    - has_backward.select(point[i] - step(i), point[i]);
                *derivative = (has_forward | has_backward).select(difference / distance, Lanes::ZERO);
            }
        }
        center.unwrap_or_else(|| self.evaluate(point))
    }
}

pub(super) fn is_finite(values: Lanes) -> Mask {
    values.mask_where(f64::is_finite)
}

pub(super) fn replace_non_finite(log_density: Lanes) -> Lanes {
    log_density.map(|value| if value.is_finite() { value } else { f64::NEG_INFINITY })
}
