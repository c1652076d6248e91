//! Whether a posterior is irregular enough to need a grid, and small enough to allow one.

use std::f64::consts::TAU;

use essaim_math::{LANES, Lanes, columns};
use essaim_optimize::{Mode, is_mass_significant};
use essaim_target::{ParameterSpace, Target};

/// The limit on the cost of a grid in nanoseconds, and the cost of a call beyond that of the density.
pub(super) const MAX_COST: f64 = 3e8;
pub(super) const CALL_OVERHEAD: f64 = 300.0;
/// The typical number of calls for each axis. Their product must fit in [`MAX_COST`].
const CALLS_PER_AXIS: f64 = 60.0;
/// The distances at which the density is compared with its normal approximation, in standard deviations.
const NEAR_DISTANCE: f64 = 4.0;
const FAR_DISTANCE: f64 = 30.0;
/// The decreases of the log density at [`NEAR_DISTANCE`] that are close enough to the 8 of a normal one.
const REGULAR_DECREASES: std::ops::Range<f64> = 3.0..40.0;
/// The fall of a log prior from its center to its tail: 1.7 standard deviations of a normal one.
const MAX_LOG_PRIOR_DEFICIT: f64 = 1.5;
/// A likelihood is flat if its log changes by less than this in half a standard deviation.
const MAX_FLAT_CHANGE: f64 = 1e-6;

/// Whether `space` has few enough coordinates, and a cheap enough density, for a grid.
fn can_build_grid(space: &ParameterSpace) -> bool {
    let typical_cost = (space.density_cost + CALL_OVERHEAD) * CALLS_PER_AXIS.powi(space.dimension() as i32);
    (1..=2).contains(&space.dimension()) && space.sum_constraints.is_empty() && typical_cost < MAX_COST
}

/// Whether the log density decreases along a ray about as a normal one does near the mode, and at least linearly beyond.
fn is_ray_regular(near_decrease: f64, far_decrease: f64) -> bool {
    let is_sublinear = far_decrease < near_decrease * FAR_DISTANCE / NEAR_DISTANCE;
    REGULAR_DECREASES.contains(&near_decrease) && !is_sublinear
}

/// Whether a grid is possible, and `target` has discrete coordinates or is not close to normal around a single mode.
/// `modes` are in descending order of mass.
pub fn needs_grid(target: &mut dyn Target, modes: &[Mode]) -> bool {
    let space = target.space();
    if !can_build_grid(space) {
        return false;
    }
    let Some(best) = modes.first().filter(|best| best.has_converged && space.discrete_bounds.is_empty()) else {
        return true;
    };
    if modes[1..].iter().any(|mode| is_mass_significant(mode.log_mass(), best.log_mass())) {
        return true;
    }
    let [near_decreases, far_decreases] = [NEAR_DISTANCE, FAR_DISTANCE].map(|distance| {
        let compute_offset = |row: usize, lane: usize| {
            let (sine, cosine) = (TAU * lane as f64 / LANES as f64).sin_cos();
            let direction = if best.point.len() == 1 { [1.0_f64.copysign(cosine), 0.0] } else { [cosine, sine] };
            (0..=row).map(|column| best.covariance_factor[(row, column)] * direction[column]).sum::<f64>()
        };
        let build_row = |row| Lanes::from_fn(|lane| best.point[row] + distance * compute_offset(row, lane));
        -target.log_density(&Vec::from_iter((0..best.point.len()).map(build_row))) + best.log_density
    });
    (0..LANES).any(|lane| !is_ray_regular(near_decreases[lane], far_decreases[lane]))
        || (0..best.point.len()).any(|coordinate| is_in_prior_tail(target, best, coordinate))
        || best.point.len() > 1 && (0..best.point.len()).any(|coordinate| is_likelihood_flat(target, best, coordinate))
}

/// Whether the data pull `mode` into a tail of the prior of `coordinate`. Such a conflict often has other resolutions.
fn is_in_prior_tail(target: &mut dyn Target, mode: &Mode, coordinate: usize) -> bool {
    let Some(mut prior) = target.find_prior(coordinate) else { return false };
    let mut values = Lanes::splat(prior.center());
    values[1] = mode.point[coordinate];
    let (log_densities, _) = prior.log_density_and_derivative(values);
    log_densities[0] - log_densities[1] > MAX_LOG_PRIOR_DEFICIT
}

/// Whether the prior alone shapes `mode` along `coordinate`, as for an empty component of a mixture. The data may then
/// favor a region that is too narrow for a search on the prior's scale.
fn is_likelihood_flat(target: &mut dyn Target, mode: &Mode, coordinate: usize) -> bool {
    let Some(mut prior) = target.find_prior(coordinate) else { return false };
    let scale = mode.covariance_factor.row(coordinate).norm();
    let mut point = columns::splat(&mode.point);
    point[coordinate] = Lanes::from_fn(|lane| mode.point[coordinate] + scale * (lane as f64 - 3.5) / 2.0);
    let log_likelihoods = target.log_density(&point) - prior.log_density_and_derivative(point[coordinate]).0;
    let differences = log_likelihoods.0.array_windows().map(|[left, right]| (right - left).abs());
    differences.filter(|&difference| difference < MAX_FLAT_CHANGE).count() >= LANES / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_only_rays_that_are_near_normal_and_log_concave() {
        assert!(is_ray_regular(8.0, 450.0) && is_ray_regular(4.0, f64::INFINITY));
        assert!(!is_ray_regular(4.0, 14.0) && !is_ray_regular(1.0, 450.0) && !is_ray_regular(90.0, 1e6));
    }
}
