//! The map from the samplers' coordinates to a density's.
//!
//! A bounded coordinate is constrained onto the real line. A periodic one is the angle of a point in a plane, so that a
//! mode across its bounds stays in one piece. That point's second coordinate follows all those of the density, and its
//! radius has a normalized log-normal density, which leaves the evidence unchanged.

use std::f64::consts::TAU;
use std::iter::zip;

use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{Lanes, Stream};
use essaim_target::IntervalBijector;

/// A thinner ring is harder to sample if the angle is diffuse, and a thicker one is a funnel if it is not.
const LOG_RADIUS_STD_DEV: f64 = 0.25;

#[derive(Clone, Copy)]
struct Axis {
    bijector: IntervalBijector<f64>,
    /// For a periodic coordinate, the index of the second coordinate of its plane.
    partner: Option<usize>,
}

pub(super) struct CoordinateTransform {
    axes: Vec<Axis>,
    /// The number of the samplers' coordinates.
    pub dimension: usize,
}

impl CoordinateTransform {
    pub fn new(bounds: &[(f64, f64)], periodic_indices: &[usize]) -> Self {
        let build_axis = |&bounds: &(f64, f64)| Axis { bijector: IntervalBijector(bounds.into()), partner: None };
        let (mut axes, mut dimension): (Vec<Axis>, _) = (bounds.iter().map(build_axis).collect(), bounds.len());
        for &index in periodic_indices {
            if axes[index].partner.is_none() {
                axes[index].partner = Some(dimension);
                dimension += 1;
            }
        }
        Self { axes, dimension }
    }

    /// The number of the density's coordinates.
    pub fn row_length(&self) -> usize {
        self.axes.len()
    }

    pub fn iter_bounds(&self) -> impl Iterator<Item = [f64; 2]> {
        self.axes.iter().map(|axis| axis.bijector.0)
    }

    /// The index of the density's coordinate that one of the samplers' belongs to.
    pub fn find_source(&self, coordinate: usize) -> usize {
        self.axes.iter().position(|axis| axis.partner == Some(coordinate)).unwrap_or(coordinate)
    }

    /// Returns the value of the density's coordinate at `index`, and its term of the log Jacobian.
    pub fn constrain_value(&self, point: &[Lanes], lane: usize, index: usize) -> (f64, f64) {
        let (Axis { bijector, partner }, x) = (self.axes[index], point[index][lane]);
        let Some(y) = partner.map(|partner| point[partner][lane]) else { return bijector.constrain(x) };
        let ([lower, upper], log_radius) = (bijector.0, x.hypot(y).ln());
        let log_radial = -0.5 * (log_radius / LOG_RADIUS_STD_DEV).powi(2) - LOG_RADIUS_STD_DEV.ln() - LN_SQRT_2PI;
        let value = lower + (upper - lower) * (0.5 + y.atan2(x) / TAU);
        (
            value.max(lower.next_up()).min(upper.next_down()),
            log_radial - 2.0 * log_radius + ((upper - lower) / TAU).ln(),
        )
    }

    /// Constrains the coordinates of `point` in place, except for the periodic ones.
    pub fn constrain_bounded_values(&self, point: &mut [Lanes]) {
        for (axis, values) in zip(&self.axes, point).filter(|(axis, _)| axis.partner.is_none()) {
            *values = values.map(|value| axis.bijector.constrain(value).0);
        }
    }

    /// Appends one lane of `point` to `rows` and returns its log Jacobian, if it is strictly within the bounds.
    pub fn push_row(&self, point: &[Lanes], lane: usize, rows: &mut Vec<f64>) -> Option<f64> {
        let (initial_length, mut log_jacobian) = (rows.len(), 0.0);
        for (index, [lower, upper]) in self.iter_bounds().enumerate() {
            let (value, term) = self.constrain_value(point, lane, index);
            if !(lower < value && value < upper) {
                rows.truncate(initial_length);
                return None;
            }
            log_jacobian += term;
            rows.push(value);
        }
        Some(log_jacobian)
    }

    /// Writes `row` to one lane of `point`. It draws the radius of each periodic coordinate.
    pub fn unconstrain_row(&self, row: &[f64], point: &mut [Lanes], lane: usize, stream: &mut Stream) {
        for (index, (&Axis { bijector, partner }, &value)) in zip(&self.axes, row).enumerate() {
            let Some(partner) = partner else {
                point[index][lane] = bijector.unconstrain(value);
                continue;
            };
            let [lower, upper] = bijector.0;
            let (sine, cosine) = (TAU * ((value - lower) / (upper - lower) - 0.5)).sin_cos();
            let radius = (LOG_RADIUS_STD_DEV * stream.normal()).exp();
            (point[index][lane], point[partner][lane]) = (radius * cosine, radius * sine);
        }
    }

    /// Writes one lane of the gradient of the log density plus the log Jacobian, given the density's `partials`.
    pub fn pull_back_gradient(&self, point: &[Lanes], lane: usize, partials: &[f64], gradient: &mut [Lanes]) {
        for (index, (&Axis { bijector, partner }, &partial)) in zip(&self.axes, partials).enumerate() {
            let x = point[index][lane];
            let Some(partner) = partner else {
                gradient[index][lane] = bijector.pull_back_gradient(x, partial);
                continue;
            };
            let ([lower, upper], y) = (bijector.0, point[partner][lane]);
            let (angular, squared_radius) = (partial * (upper - lower) / TAU, x * x + y * y);
            let radial = -0.5 * squared_radius.ln() / LOG_RADIUS_STD_DEV.powi(2) - 2.0;
            gradient[index][lane] = (radial * x - angular * y) / squared_radius;
            gradient[partner][lane] = (radial * y + angular * x) / squared_radius;
        }
    }
}

#[cfg(test)]
mod tests {
    use essaim_math::columns;

    use super::*;

    #[test]
    fn inverts_and_differentiates_periodic_coordinate() {
        const STEP: f64 = 1e-6;
        let transform = CoordinateTransform::new(&[(0.0, 24.0)], &[0]);
        let mut point = vec![Lanes::ZERO; transform.dimension];
        transform.unconstrain_row(&[5.0], &mut point, 0, &mut Stream::new(1));
        assert!((transform.constrain_value(&point, 0, 0).0 - 5.0).abs() < 1e-12);

        // The log density is 3 times the value.
        let mut gradient = vec![Lanes::ZERO; 2];
        transform.pull_back_gradient(&point, 0, &[3.0], &mut gradient);
        for coordinate in 0..2 {
            let [below, above] = [-STEP, STEP].map(|offset| {
                let mut shifted = columns::extract_lane(&point, 0);
                shifted[coordinate] += offset;
                let (value, log_jacobian) = transform.constrain_value(&columns::splat(&shifted), 0, 0);
                3.0 * value + log_jacobian
            });
            assert!((gradient[coordinate][0] - (above - below) / (2.0 * STEP)).abs() < 1e-5);
        }
    }
}
