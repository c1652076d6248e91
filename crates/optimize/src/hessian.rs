//! The Hessian by finite differences of gradients, eight columns per call.

use essaim_math::matrix::{self, Matrix, Vector};
use essaim_math::{LANES, Lanes, columns};

use crate::objective::Objective;
use essaim_target::{ParameterSpace, Target};

/// The step of a difference, in units of the local scale.
const DIFFERENCE_STEP: f64 = 1e-4;
/// Up to this many standardized coordinates are cheap enough to include in a dense matrix.
const MAX_DENSE_STANDARDIZED_COUNT: usize = 32;
/// The number of times that [`estimate_precision`] may rescale its axes.
const MAX_RESCALING_COUNT: usize = 7;
/// The magnitudes of curvature along an axis for which the finite difference is accurate.
const WELL_SCALED_CURVATURES: std::ops::Range<f64> = 1e-4..1e4;
/// The bounds on the curvature that one rescaling corrects.
const MIN_CURVATURE: f64 = 1e-8;
const MAX_CURVATURE: f64 = 1e12;
/// An equilibrated precision with a smaller Cholesky pivot is treated as not positive definite.
const MIN_CHOLESKY_PIVOT: f64 = 1e-5;
/// The linear algebra of one estimate in n dimensions costs n² (n + this) nanoseconds.
const QUADRATIC_COST_FACTOR: usize = 20;

/// Returns the continuous coordinates that get a dense covariance: all except a long range of standardized ones.
pub fn select_dense_coordinates(space: &ParameterSpace) -> Vec<usize> {
    let excludes_standardized = space.standardised.len() > MAX_DENSE_STANDARDIZED_COUNT;
    (0..space.continuous_count)
        .filter(|coordinate| !(excludes_standardized && space.standardised.contains(coordinate)))
        .collect()
}

/// Estimates the negative Hessian of the log density at `point`, over all continuous coordinates.
pub fn estimate_precision(target: &mut dyn Target, point: &[f64]) -> Matrix {
    let coordinates: Vec<usize> = (0..target.space().continuous_count).collect();
    let (mut objective, mut scales) = (Objective::new(target), Vector::repeat(coordinates.len(), 1.0));
    let mut rescalings = 0..MAX_RESCALING_COUNT;
    loop {
        let precision =
            Curvature::estimate(&mut objective, point, &coordinates, &Matrix::from_diagonal(&scales)).precision;
        if precision.diagonal().iter().copied().all(is_well_scaled) || rescalings.next().is_none() {
            return precision.map_with_location(|i, j, entry| entry / (scales[i] * scales[j]));
        }
        scales.zip_apply(&precision.diagonal(), |scale, curvature| *scale *= compute_rescaling(curvature));
    }
}

/// Whether the unit along an axis with this curvature is near enough to the local scale.
pub(super) fn is_well_scaled(curvature: f64) -> bool {
    WELL_SCALED_CURVATURES.contains(&curvature.abs())
}

/// Returns the factor that scales an axis towards unit curvature.
pub(super) fn compute_rescaling(curvature: f64) -> f64 {
    curvature.abs().clamp(MIN_CURVATURE, MAX_CURVATURE).sqrt().recip()
}

/// The first two derivatives of a log density along some axes.
#[derive(Clone, Debug)]
pub struct Curvature {
    /// The derivative along each axis.
    pub gradient: Vector,
    /// The negative Hessian. It is symmetric and finite, with zeros for an axis that leaves the support on both sides.
    pub precision: Matrix,
}

impl Curvature {
    /// Differentiates at `point` along the columns of `axes`, whose rows are `coordinates`. Each column should be
    /// about one standard deviation long.
    pub fn estimate(objective: &mut Objective, point: &[f64], coordinates: &[usize], axes: &Matrix) -> Self {
        let (dimension, continuous_count) = (coordinates.len(), objective.target.space().continuous_count);
        let mut variance = vec![Lanes::splat(1.0); continuous_count];
        for (row, &coordinate) in coordinates.iter().enumerate() {
            variance[coordinate] = Lanes::splat(axes.row(row).norm_squared());
        }
        // Column `dimension` is the gradient at `point`. A step that leaves the support is then reversed.
        let (mut gradients, mut steps) =
            (Matrix::zeros(dimension, dimension + 1), vec![DIFFERENCE_STEP; dimension + 1]);
        let mut gradient = vec![Lanes::ZERO; continuous_count];
        let mut pending: Vec<usize> = (0..=dimension).collect();
        for next_step in [-DIFFERENCE_STEP, f64::INFINITY] {
            for batch in std::mem::take(&mut pending).chunks(LANES) {
                let mut points = columns::splat(point);
                for (lane, &axis) in batch.iter().enumerate().filter(|&(_, &axis)| axis < dimension) {
                    for (row, &coordinate) in coordinates.iter().enumerate() {
                        points[coordinate][lane] += steps[axis] * axes[(row, axis)];
                    }
                }
                let log_densities = objective.evaluate_with_gradient(&points, &variance, &mut gradient);
                for (lane, &axis) in batch.iter().enumerate() {
                    let column = Vector::from_fn(dimension, |row, _| gradient[coordinates[row]][lane]);
                    if log_densities[lane].is_finite() && column.sum().is_finite() {
                        gradients.set_column(axis, &column);
                    } else {
                        steps[axis] = next_step;
                        pending.push(axis);
                    }
                }
            }
        }
        objective.cost += (dimension * dimension * (dimension + QUADRATIC_COST_FACTOR)) as f64;
        let gradients = axes.transpose() * gradients;
        let one_sided =
            Matrix::from_fn(dimension, dimension, |i, j| (gradients[(i, dimension)] - gradients[(i, j)]) / steps[j]);
        let precision = (one_sided.transpose() + one_sided).map(|sum| if sum.is_finite() { 0.5 * sum } else { 0.0 });
        Self { gradient: gradients.column(dimension).into(), precision }
    }

    /// Returns axes with curvature ±1, in the basis of the current ones, and whether the precision is positive definite.
    pub(super) fn compute_whitening(&self) -> (Matrix, bool) {
        let scales = Matrix::from_diagonal(&self.precision.diagonal().map(compute_rescaling));
        let equilibrated = self.precision.map_with_location(|i, j, entry| entry * scales[(i, i)] * scales[(j, j)]);
        if let Some(lower) =
            matrix::cholesky(equilibrated.clone()).filter(|lower| lower.diagonal().min() > MIN_CHOLESKY_PIVOT)
        {
            return (scales * matrix::invert_lower(&lower).transpose(), true);
        }
        match matrix::decompose_symmetric(equilibrated) {
            Some((eigenvalues, eigenvectors)) => {
                (scales * eigenvectors * Matrix::from_diagonal(&eigenvalues.map(compute_rescaling)), false)
            }
            None => (scales, false),
        }
    }
}
