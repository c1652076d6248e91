//! Initial points for the mode search from the priors of the top-level coordinates: their draws, their centers, and
//! the likelihood without them. Where a prior and the data conflict, each has a mode of its own.

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_target::Prior;

use crate::objective::Objective;

/// The exponents that flatten a prior and that hold a coordinate at its prior's center.
const FLAT_EXPONENT: f64 = 1e-4;
const SHARP_EXPONENT: f64 = 1e3;
/// A prior shapes a mode if its log density there is this far below that at its center, or if it contributes the next
/// fraction of the posterior precision.
const MAX_LOG_PRIOR_DEFICIT: f64 = 4.0;
const MAX_PRIOR_PRECISION_FRACTION: f64 = 0.6;
/// The optimizer's evaluation limit and tolerance. The results are only initial points, so it stops early, unless a
/// prior's deficit exceeds the last constant: the path to the data's own mode is then a long ridge with small gains.
const TEMPERED_LIMITS: (usize, f64) = (60, 0.2);
const CONFLICT_LIMITS: (usize, f64) = (150, 0.005);
const MIN_CONFLICT_DEFICIT: f64 = 2.0;
/// Each refinement of the grid towards the data is four times as fine.
const GRID_REFINEMENT_COUNT: i32 = 6;
/// The first lanes flatten every prior and the next sharpens every prior. Each remaining lane sharpens one.
const FLAT_LANE_COUNT: usize = 3;

/// A top-level coordinate.
pub(super) struct CoordinatePrior {
    pub coordinate: usize,
    pub prior: Box<dyn Prior>,
}

impl CoordinatePrior {
    /// Returns the log density at the prior's center minus that at `value`, and its curvature in units of `scale`.
    fn measure_influence(&mut self, value: f64, scale: f64) -> (f64, f64) {
        let mut values = Lanes::splat(value);
        (values[1], values[2], values[3]) = (self.prior.center(), value - scale, value + scale);
        let (log_densities, _) = self.prior.log_density_and_derivative(values);
        let curvature = 2.0 * log_densities[0] - log_densities[2] - log_densities[3];
        (log_densities[1] - log_densities[0], curvature)
    }

    /// Whether the prior shapes a mode at `value` with standard deviation `scale`.
    pub fn is_influential(&mut self, value: f64, scale: f64) -> bool {
        let (deficit, curvature) = self.measure_influence(value, scale);
        deficit > MAX_LOG_PRIOR_DEFICIT || curvature > MAX_PRIOR_PRECISION_FRACTION
    }
}

/// Replaces the top-level coordinates of `point` by draws from their priors, in the lanes that stay feasible.
pub(super) fn draw_from_priors(
    objective: &mut Objective,
    priors: &mut [CoordinatePrior],
    point: &mut [Lanes],
    stream: &mut Stream,
) {
    let mut candidate = point.to_vec();
    for CoordinatePrior { coordinate, prior } in priors {
        let draws = prior.draw(stream);
        candidate[*coordinate] = draws.mask_where(f64::is_finite).select(draws, point[*coordinate]);
    }
    columns::copy_where(point, objective.evaluate(&candidate).mask_where(f64::is_finite), &candidate);
}

/// Returns the value of highest likelihood beyond `mode`, seen from the prior's center, on grids that are refined.
///
/// The tail of a heavy-tailed likelihood is convex and so flat that an optimizer stops in it at once.
fn extrapolate_to_data(objective: &mut Objective, prior: &mut CoordinatePrior, mode: &[f64]) -> f64 {
    let CoordinatePrior { coordinate, prior } = prior;
    let (center, mut point) = (prior.center(), columns::splat(mode));
    let mut best_value = mode[*coordinate];
    for refinement in 0..GRID_REFINEMENT_COUNT {
        // The first grid doubles the distance in each lane. Each later one surrounds the best value more closely.
        let get_exponent = |lane: usize| match refinement {
            0 => lane as f64,
            _ => (lane as f64 - (LANES / 2) as f64) / f64::powi((LANES / 2) as f64, refinement),
        };
        let values = Lanes::from_fn(|lane| center + (best_value - center) * get_exponent(lane).exp2());
        point[*coordinate] = values;
        let log_likelihoods = objective.evaluate(&point) - prior.log_density_and_derivative(values).0;
        let finite_lanes = log_likelihoods.mask_where(f64::is_finite).lanes();
        let best_lane = finite_lanes.max_by(|&a, &b| log_likelihoods[a].total_cmp(&log_likelihoods[b]));
        best_value = best_lane.map_or(best_value, |lane| values[lane]);
    }
    best_value
}

/// Maximizes the density from `mode` with each prior raised to a very small or a very large power, by lane. `point`
/// holds dispersed initial points, some of which replace `mode`, and receives the results.
pub(super) fn maximize_with_tempered_priors(
    objective: &mut Objective,
    priors: &mut [CoordinatePrior],
    mode: &[f64],
    point: &mut [Lanes],
) {
    let deficits: Vec<f64> =
        priors.iter_mut().map(|prior| prior.measure_influence(mode[prior.coordinate], 0.0).0).collect();
    let mut ranking: Vec<usize> = (0..priors.len()).collect();
    ranking.sort_by(|&a, &b| deficits[b].total_cmp(&deficits[a]));
    let mut exponents = vec![Lanes::splat(FLAT_EXPONENT); priors.len()];
    exponents.iter_mut().for_each(|exponent| exponent[FLAT_LANE_COUNT] = SHARP_EXPONENT);
    columns::set_lane(point, 0, mode);
    for (lane, &index) in (FLAT_LANE_COUNT + 1..LANES).zip(&ranking) {
        exponents[index][lane] = SHARP_EXPONENT;
        columns::set_lane(point, lane, mode);
        point[priors[index].coordinate][lane] = priors[index].prior.center();
    }
    if let Some(&index) = ranking.first() {
        columns::set_lane(point, 1, mode);
        point[priors[index].coordinate][1] = extrapolate_to_data(objective, &mut priors[index], mode);
    }
    let mut temper_priors = |point: &[Lanes], gradient: &mut [Lanes]| {
        let mut log_factor = Lanes::ZERO;
        for (CoordinatePrior { coordinate, prior }, &exponent) in priors.iter_mut().zip(&exponents) {
            let (log_density, derivative) = prior.log_density_and_derivative(point[*coordinate]);
            log_factor = log_factor + log_density * (exponent - 1.0);
            gradient[*coordinate] = gradient[*coordinate] + derivative * (exponent - 1.0);
        }
        log_factor
    };
    let has_conflict = deficits.iter().any(|&deficit| deficit > MIN_CONFLICT_DEFICIT);
    let (max_evaluations, tolerance) = if has_conflict { CONFLICT_LIMITS } else { TEMPERED_LIMITS };
    objective.run_modified_lbfgs(point, max_evaluations, tolerance, &mut temper_priors);
}
