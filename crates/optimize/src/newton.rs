//! Newton refinement of a mode, and the normal approximation at it.

use std::cmp::Ordering;
use std::iter::zip;

use essaim_math::matrix::{self, Matrix, Vector};
use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{LANES, Lanes, columns};

use crate::hessian::{Curvature, is_well_scaled};
use crate::objective::Objective;

const MAX_NEWTON_STEPS: usize = 16;
/// A step that increases the log density by less does not change the curvature materially.
const CONVERGENCE_GAIN: f64 = 0.05;
/// The multiples of a Newton step that one evaluation tries.
const STEP_MULTIPLIERS: Lanes = Lanes([1.0, 2.0, 0.5, 0.2, 0.05, 1e-2, 1e-3, 1e-5]);
/// A step that increases the log density by less has stalled.
const STALL_GAIN: f64 = 0.1 * CONVERGENCE_GAIN;
/// The limit on consecutive stalled steps while the Hessian is inaccurate. With an accurate one it is 1.
const MAX_STALL_COUNT: usize = 6;
/// The largest variance inflation factor at which a finite-difference Hessian is accurate.
const MAX_VARIANCE_INFLATION: f64 = 1e3;
/// The decrease of a normal log density at one standard deviation, and the decreases that are close enough to it.
const NORMAL_DECREASE: f64 = 0.5;
const ACCEPTED_DECREASES: std::ops::Range<f64> = 0.1..2.0;
const MAX_CALIBRATION_ROUNDS: usize = 60;
/// The limit on the log of one rescaling of an axis: its initial value, its decay at a reversal, and its minimum.
const INITIAL_LOG_RESCALING_LIMIT: f64 = 4.0;
const LOG_RESCALING_LIMIT_DECAY: f64 = 0.7;
const MIN_LOG_RESCALING_LIMIT: f64 = 0.4;
/// A point is within a mode up to a squared Mahalanobis distance of a base plus a term for each coordinate.
const BASE_SQUARED_DISTANCE: f64 = 30.0;
const SQUARED_DISTANCE_PER_COORDINATE: f64 = 3.0;
/// A known mode explains a log density of up to its own, minus this multiple of the squared Mahalanobis distance (0.5
/// for an exact normal), plus a margin.
const KNOWN_MODE_DECAY: f64 = 0.4;
pub(super) const KNOWN_MODE_MARGIN: f64 = 1.0;
/// A local kernel crosses a shallower valley in the log density.
const MIN_VALLEY_DEPTH: f64 = 2.0;

/// A local maximum, and the normal approximation at it.
#[derive(Clone, Debug)]
pub struct Mode {
    /// The location, including discrete coordinates.
    pub point: Vec<f64>,
    /// The log density at `point`.
    pub log_density: f64,
    /// The lower Cholesky factor of the covariance of [`crate::select_dense_coordinates`].
    pub covariance_factor: Matrix,
    /// Whether Newton's method converged, with a positive definite precision. A search also sets it for a separate
    /// peak at which the density is not smooth.
    pub has_converged: bool,
    /// Whether the density decreases on both sides along every axis, which also holds at a kink.
    pub(super) is_peak: bool,
    /// Whether it is a region of nearly constant likelihood along one coordinate, and a maximum only in the others.
    pub is_plateau: bool,
}

impl Mode {
    /// Laplace's estimate of the log of the mass around the mode, up to a constant for any standardized coordinates.
    pub fn log_mass(&self) -> f64 {
        self.log_density + self.covariance_factor.diagonal().iter().map(|scale| scale.ln() + LN_SQRT_2PI).sum::<f64>()
    }

    /// Orders by descending mass, with unconverged modes last.
    pub fn compare_by_mass(&self, other: &Self) -> Ordering {
        other.has_converged.cmp(&self.has_converged).then(other.log_mass().total_cmp(&self.log_mass()))
    }

    /// Whether `point` is within the normal approximation, whose covariance is that of `coordinates`.
    pub fn contains_point(&self, point: &[f64], coordinates: &[usize]) -> bool {
        let limit = BASE_SQUARED_DISTANCE + SQUARED_DISTANCE_PER_COORDINATE * coordinates.len() as f64;
        self.compute_squared_distance(point, coordinates) < limit
    }

    /// Whether `log_density` is not much above that of the normal approximation at `point`.
    pub fn explains_point(&self, point: &[f64], log_density: f64, coordinates: &[usize]) -> bool {
        log_density
            < self.log_density - KNOWN_MODE_DECAY * self.compute_squared_distance(point, coordinates)
                + KNOWN_MODE_MARGIN
    }

    /// The squared Mahalanobis distance of `point` in `coordinates`.
    pub(super) fn compute_squared_distance(&self, point: &[f64], coordinates: &[usize]) -> f64 {
        let get_offset = |row: usize, _| point[coordinates[row]] - self.point[coordinates[row]];
        let mut offset = Vector::from_fn(coordinates.len(), get_offset);
        self.covariance_factor.solve_lower_triangular_unchecked_mut(&mut offset);
        offset.norm_squared()
    }

    /// The marginal standard deviation of the coordinate in `row` of the covariance.
    pub(super) fn get_std_dev(&self, row: usize) -> f64 {
        self.covariance_factor.row(row).norm()
    }

    /// Whether the density has a valley on the segment to `other`.
    pub(super) fn is_separated_from(&self, other: &Self, objective: &mut Objective) -> bool {
        let fractions = Lanes::from_fn(|lane| (lane as f64 + 0.5) / LANES as f64);
        let points: Vec<Lanes> =
            zip(&self.point, &other.point).map(|(&from, to)| fractions * (to - from) + from).collect();
        let threshold = self.log_density.min(other.log_density) - MIN_VALLEY_DEPTH;
        objective.evaluate(&points).mask_where(|log_density| log_density < threshold).any()
    }

    /// Whether the density falls about as a normal one does, at three standard deviations on both sides of each axis.
    pub(super) fn is_nearly_normal(&self, objective: &mut Objective, coordinates: &[usize]) -> bool {
        const DISTANCE: f64 = 3.0;
        (0..coordinates.len()).step_by(LANES / 2).all(|first_axis| {
            let mut points = columns::splat(&self.point);
            for (row, &coordinate) in coordinates.iter().enumerate() {
                let get_step =
                    |lane: usize| self.covariance_factor[(row, (first_axis + lane / 2).min(coordinates.len() - 1))];
                let steps = Lanes::from_fn(|lane| if lane % 2 == 0 { get_step(lane) } else { -get_step(lane) });
                points[coordinate] = points[coordinate] + steps * DISTANCE;
            }
            let log_densities = objective.evaluate(&points).0;
            log_densities
                .iter()
                .all(|value| ACCEPTED_DECREASES.contains(&((self.log_density - value) / DISTANCE.powi(2))))
        })
    }

    /// Runs Newton's method from `point`, where each of `coordinates` has about the given scale.
    pub(super) fn refine_with_newton(
        objective: &mut Objective,
        point: Vec<f64>,
        log_density: f64,
        coordinates: &[usize],
        scales: &Vector,
    ) -> Self {
        let mut mode = Self {
            point,
            log_density,
            covariance_factor: Matrix::from_diagonal(scales),
            has_converged: true,
            is_peak: true,
            is_plateau: false,
        };
        if coordinates.is_empty() {
            return mode;
        }
        let mut axes = mode.covariance_factor.clone();
        let mut stall_count = 0;
        for _ in 0..MAX_NEWTON_STEPS {
            let curvature = Curvature::estimate(objective, &mode.point, coordinates, &axes);
            let (whitening, is_concave) = curvature.compute_whitening();
            // Strong correlations magnify the error of a difference, so they are estimated again along the new axes.
            let diagonal = curvature.precision.diagonal();
            let is_accurate = zip(whitening.row_iter(), &diagonal).all(|(row, &entry)| {
                is_well_scaled(entry) && row.norm_squared() * entry.abs() < MAX_VARIANCE_INFLATION
            });
            let gradient = whitening.tr_mul(&curvature.gradient);
            axes *= whitening;
            let gain = mode.search_line(objective, coordinates, &(&axes * &gradient));
            mode.has_converged = is_accurate && is_concave && 0.5 * gradient.norm_squared() < CONVERGENCE_GAIN;
            stall_count = if gain < STALL_GAIN { stall_count + 1 } else { 0 };
            if mode.has_converged || stall_count >= if is_accurate { 1 } else { MAX_STALL_COUNT } {
                break;
            }
        }
        mode.is_peak = mode.calibrate_scales(objective, coordinates, &mut axes);
        let mut factor = matrix::compute_qr_triangle(axes.transpose()).transpose();
        for (j, mut column) in factor.column_iter_mut().enumerate() {
            column *= column[j].signum();
        }
        if factor.sum().is_finite() && factor.diagonal().min() > 0.0 {
            mode.covariance_factor = factor;
        } else {
            (mode.has_converged, mode.is_peak) = (false, false);
        }
        mode
    }

    /// Moves by the best of several multiples of `step`, and returns the increase in log density.
    fn search_line(&mut self, objective: &mut Objective, coordinates: &[usize], step: &Vector) -> f64 {
        if !step.sum().is_finite() {
            return 0.0;
        }
        let mut points = columns::splat(&self.point);
        for (&coordinate, &displacement) in zip(coordinates, step) {
            points[coordinate] = points[coordinate] + STEP_MULTIPLIERS * displacement;
        }
        let (log_densities, initial_log_density) = (objective.evaluate(&points), self.log_density);
        for lane in 0..LANES {
            if log_densities[lane] > self.log_density {
                (self.point, self.log_density) = (columns::extract_lane(&points, lane), log_densities[lane]);
            }
        }
        self.log_density - initial_log_density
    }

    /// The Hessian is uninformative at a non-differentiable point, in a flat region and at a support boundary. This
    /// rescales each axis until the log density decreases along it about as a normal one does, on its wider side.
    /// Returns whether it does so along every axis.
    fn calibrate_scales(&self, objective: &mut Objective, coordinates: &[usize], axes: &mut Matrix) -> bool {
        let mut are_calibrated = vec![false; coordinates.len()];
        // Each axis is paired with the limit on its log rescaling, which has the sign of its last change.
        let mut pending: Vec<(usize, f64)> =
            (0..coordinates.len()).map(|axis| (axis, INITIAL_LOG_RESCALING_LIMIT)).collect();
        for _ in 0..MAX_CALIBRATION_ROUNDS {
            for batch in std::mem::take(&mut pending).chunks(LANES / 2) {
                let mut points = columns::splat(&self.point);
                for (pair, &(axis, _)) in batch.iter().enumerate() {
                    for (&coordinate, displacement) in zip(coordinates, axes.column(axis)) {
                        points[coordinate][2 * pair] += displacement;
                        points[coordinate][2 * pair + 1] -= displacement;
                    }
                }
                let log_densities = objective.evaluate(&points);
                for (pair, &(axis, signed_limit)) in batch.iter().enumerate() {
                    let decrease = self.log_density - log_densities[2 * pair].max(log_densities[2 * pair + 1]);
                    are_calibrated[axis] = ACCEPTED_DECREASES.contains(&decrease);
                    let change = 0.5 * (NORMAL_DECREASE / decrease).ln();
                    let limit =
                        signed_limit.abs() * if change * signed_limit > 0.0 { 1.0 } else { LOG_RESCALING_LIMIT_DECAY };
                    if decrease >= 0.0 && !are_calibrated[axis] && limit > MIN_LOG_RESCALING_LIMIT {
                        axes.column_mut(axis).scale_mut(change.clamp(-limit, limit).exp());
                        pending.push((axis, limit.copysign(change)));
                    }
                }
            }
        }
        !are_calibrated.contains(&false)
    }
}
