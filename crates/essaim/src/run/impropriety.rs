//! Whether flat priors leave a posterior with infinite mass. Chains can take minutes to show it, or never do.

use std::f64::consts::SQRT_2;
use std::iter::zip;
use std::ops::Range;

use essaim_math::matrix::Vector;
use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_optimize::{Objective, find_modes, select_dense_coordinates};
use essaim_target::Target;

use crate::Diagnostic;
use crate::linear_dependence::find_linear_dependence;

/// The mode search is cubic in the dimension.
const MAX_DIMENSION: usize = 200;
/// A plateau this far below the mode's log density is unreachable by any sampler, and has no practical weight.
const MAX_LOG_DENSITY_DROP: f64 = 30.0;
/// A ray is followed to 1e30 times its first step, in four steps for each factor of 4.
const RAY_STEP_COUNT: i32 = 200;
/// The first step from the mode, in standard deviations.
const FIRST_STEP_SDS: f64 = 8.0;
/// A ray ends where a relative perturbation of this size changes the log density by the amount that follows.
const ROUNDOFF_PERTURBATION: f64 = 1e-10;
const MAX_ROUNDOFF: f64 = 0.3;
/// The change in log density over a factor of 4 in distance, for a tail about as flat as 1 / distance or flatter.
const NONINTEGRABLE_LOG_DENSITY_CHANGE: Range<f64> = -1.1..2.0;
/// The smallest component of a direction that names its coordinate.
const MIN_DIRECTION_COMPONENT: f64 = 1e-6;
const MAX_RELATIVE_GRADIENT_NORM: f64 = 1e-11;

/// The diagnostic, if the density has a nonintegrable tail along some ray.
pub(super) fn detect_impropriety(target: &mut dyn Target, stream: &mut Stream) -> Option<Diagnostic> {
    let coordinates = select_dense_coordinates(target.space());
    let dimension = coordinates.len();
    (1..=MAX_DIMENSION).contains(&dimension).then_some(())?;
    let search = find_modes(target, 0.0, stream);
    let mode = search.modes.iter().max_by(|first, second| first.log_density.total_cmp(&second.log_density))?;

    let axes = (0..dimension).map(|axis| {
        let direction = Vector::from_fn(dimension, |row, _| f64::from(row == axis));
        (direction, mode.covariance_factor.row(axis).norm())
    });
    // Where a hyperplane separates the outcomes of a regression, the optimiser ends far along its normal.
    let mode_direction = Vector::from_fn(dimension, |row, _| mode.point[coordinates[row]]);
    let oblique_directions = [find_flat_direction(target, &coordinates, stream), Some(mode_direction)]
        .into_iter()
        .flatten()
        .filter(|direction| direction.amax() > 0.0)
        .map(|direction| (&direction / direction.amax(), 1.0));
    let mut rays =
        axes.chain(oblique_directions).flat_map(|(direction, sd)| [(direction.clone(), sd), (-direction, sd)]);

    let mut line_search = LineSearch { objective: Objective::new(target), coordinates: &coordinates };
    let (direction, _) = rays.find(|(direction, sd)| {
        // The neck of a funnel is unbounded too, but only rays from the mode can enter it.
        line_search.trace_ray(&mode.point, direction, FIRST_STEP_SDS * sd, MAX_LOG_DENSITY_DROP).is_some()
            && search.initial_points.iter().take(2).all(|origin| {
                let log_densities = line_search.trace_ray(origin, direction, 1.0, f64::INFINITY);
                log_densities.is_some_and(|log_densities| has_nonintegrable_tail(&log_densities))
            })
    })?;

    let [increasing, decreasing] = [1.0, -1.0].map(|sign| {
        let moved = zip(&coordinates, &direction).filter(|&(_, step)| sign * step > MIN_DIRECTION_COMPONENT);
        moved.map(|(&coordinate, _)| target.coordinate_name(coordinate)).collect()
    });
    Some(Diagnostic::ImproperPosterior { increasing, decreasing })
}

/// A direction to which the gradient is orthogonal at every initial point.
fn find_flat_direction(target: &mut dyn Target, coordinates: &[usize], stream: &mut Stream) -> Option<Vector> {
    let mut point = vec![Lanes::ZERO; target.space().dimension()];
    let mut gradient = vec![Lanes::ZERO; target.space().continuous_count];
    let mut unit_gradients = Vec::new();
    for _ in 0..coordinates.len() / LANES + 3 {
        let feasible = target.initialize_point(&mut point, 1.0, stream);
        target.log_density_and_gradient(&point, &mut gradient);
        for lane in feasible.lanes() {
            unit_gradients.push(Vector::from_vec(columns::extract_lane(&gradient, lane)).normalize());
        }
    }
    unit_gradients.retain(|gradient| gradient.sum().is_finite());
    let partials = coordinates
        .iter()
        .map(|&coordinate| Vector::from_fn(unit_gradients.len(), |row, _| unit_gradients[row][coordinate]));
    find_linear_dependence(partials, 0.0..MAX_RELATIVE_GRADIENT_NORM)
}

fn has_nonintegrable_tail(log_densities: &[f64]) -> bool {
    matches!(log_densities, [.., earlier, _, _, _, last] if NONINTEGRABLE_LOG_DENSITY_CHANGE.contains(&(last - earlier)))
}

struct LineSearch<'a> {
    objective: Objective<'a>,
    coordinates: &'a [usize],
}

impl LineSearch<'_> {
    /// The log densities at growing distances, until roundoff dominates. `None` if they fall by `max_drop`.
    fn trace_ray(&mut self, origin: &[f64], direction: &Vector, first_step: f64, max_drop: f64) -> Option<Vec<f64>> {
        let min_log_density = self.objective.evaluate_with_roundoff(origin, 0.0).0 - max_drop;
        let has_support_boundary = self.objective.target.space().has_support_boundary;
        let mut log_densities = Vec::new();
        for step_index in 0..RAY_STEP_COUNT {
            let distance = first_step * SQRT_2.powi(step_index);
            let mut point = origin.to_vec();
            zip(self.coordinates, direction).for_each(|(&coordinate, step)| point[coordinate] += distance * step);
            let (log_density, roundoff) = self.objective.evaluate_with_roundoff(&point, ROUNDOFF_PERTURBATION);
            let is_accurate = roundoff < MAX_ROUNDOFF;
            let is_outside_support = log_density == f64::NEG_INFINITY && has_support_boundary;
            if (is_accurate && log_density < min_log_density) || is_outside_support {
                return None;
            } else if !is_accurate {
                break;
            }
            log_densities.push(log_density);
        }
        Some(log_densities)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_power_law_tails() {
        let trace = |power: f64| Vec::from_iter((0..10).map(|step| -power * SQRT_2.powi(step).ln()));
        assert!(has_nonintegrable_tail(&trace(0.0)) && has_nonintegrable_tail(&trace(0.5)));
        assert!(!has_nonintegrable_tail(&trace(2.0)));
    }
}
