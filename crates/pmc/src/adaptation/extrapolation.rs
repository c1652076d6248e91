//! Searches for narrow modes by extrapolating the known ones.
//!
//! In many dimensions, a mode of half the width of another attracts a tiny fraction of an optimizer's starts. If the
//! known modes are close to normal, one evaluation tells whether a point is among those starts: its log likelihood
//! exceeds their quadratic extrapolations. So thousands of points can be screened for the price of a few optimizations.

use std::iter::zip;

use essaim_math::columns::MatrixStructure;
use essaim_math::matrix::Matrix;
use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_optimize::{Mode, Objective, add_modes_from_points};

use crate::Error;
use crate::log_space::add_log_terms;
use crate::particles::{Moments, ParticleSet, flatten_groups};
use crate::persistent::Evaluator;

/// The step of the finite differences, in standard deviations.
const DIFFERENCE_STEP: f64 = 0.1;
/// Successive groups of draws from the prior are contracted by these factors. Priors are usually wider than they need be.
const CONTRACTION_FACTORS: [f64; 4] = [1.0, 0.6, 0.4, 0.3];
/// The groups that follow them are drawn around a known mode, with these multiples of its standard deviations.
const INFLATION_FACTORS: [f64; 2] = [2.0, 3.5];
/// The first points only test the extrapolations. The others are evaluated in batches, which bounds the memory use.
const PILOT_GROUP_COUNT: usize = 16;
const BATCH_GROUP_COUNT: usize = 256;
/// An excess of the log likelihood is relative to the predicted fall from the highest mode, plus this.
const BASE_LOG_LIKELIHOOD_FALL: f64 = 10.0;
/// A point is explained if its relative excess is at most this.
const MAX_RELATIVE_EXCESS: f64 = 0.03;
/// The line searches that precede L-BFGS. Their steps double from this many standard deviations.
const ASCENT_COUNT: usize = 3;
const MIN_ASCENT_STEP: f64 = 0.25;
const ASCENT_STEP_COUNT: usize = 8;
/// The search ends once this many groups of unexplained points have led to no new mode.
const MAX_FAILURE_COUNT: usize = 3;
const OPTIMIZER_ITERATION_LIMIT: usize = 14;
/// With more modes, nearly every point is close to one, and plain starts find the others.
const MAX_MODE_COUNT: usize = 16;

/// Whether the extrapolations explain enough points to make the others stand out.
fn is_extrapolation_accurate(relative_excesses: &[f64]) -> bool {
    const MIN_EXPLAINED_FRACTION: f64 = 0.25;

    let explained_count = relative_excesses.iter().filter(|excess| excess.abs() <= MAX_RELATIVE_EXCESS).count();
    explained_count as f64 >= MIN_EXPLAINED_FRACTION * relative_excesses.len() as f64
}

/// Returns the number of points to screen. The fraction that a narrow mode attracts falls with the dimension.
fn select_point_count(dimension: usize, has_unequal_modes: bool) -> usize {
    const POINTS_PER_SQUARED_DIMENSION: usize = 128;
    const MAX_BASE_POINT_COUNT: usize = 10_000;
    const UNEQUAL_MODE_FACTOR: usize = 6;

    (POINTS_PER_SQUARED_DIMENSION * dimension * dimension).min(MAX_BASE_POINT_COUNT)
        * if has_unequal_modes { UNEQUAL_MODE_FACTOR } else { 1 }
}

/// Whether modes with these logs of their heights or volumes suggest narrower ones.
pub(super) fn are_modes_unequal(log_sizes: impl Iterator<Item = f64> + Clone) -> bool {
    const MIN_LOG_SIZE_RANGE: f64 = 1.0;

    log_sizes.clone().fold(f64::MIN, f64::max) - log_sizes.fold(f64::MAX, f64::min) > MIN_LOG_SIZE_RANGE
}

/// The Taylor expansion of the log likelihood, in constrained coordinates.
struct Quadratic {
    origin: Vec<f64>,
    value: f64,
    gradient: Vec<f64>,
    /// Half the Hessian.
    coefficients: Matrix,
}

impl Quadratic {
    /// Fits it at `origin` by finite differences. Returns `None` at the boundary of the support.
    fn fit(evaluator: &mut Evaluator, origin: &[f64], std_devs: &[f64]) -> Result<Option<Self>, Error> {
        let dimension = origin.len();
        let pairs = || (0..dimension).flat_map(|row| (0..row).map(move |column| (row, column)));
        // The origin, a step forwards and a step backwards on each axis, and a step forwards on each pair of axes.
        let axis_steps = (0..dimension).flat_map(|axis| [1.0, -1.0].map(|sign| [(axis, sign), (axis, 0.0)]));
        let pair_steps = pairs().map(|(row, column)| [(row, 1.0), (column, 1.0)]);
        let stencil = Vec::from_iter([[(0, 0.0); 2]].into_iter().chain(axis_steps).chain(pair_steps));
        let group_count = stencil.len().div_ceil(LANES);
        let mut points = ParticleSet { dimension, group_count, values: columns::splat(origin).repeat(group_count) };
        for (index, steps) in stencil.iter().enumerate() {
            for &(axis, sign) in steps {
                points.group_mut(index / LANES)[axis][index % LANES] += sign * DIFFERENCE_STEP * std_devs[axis];
            }
        }
        let sample = evaluator.evaluate_generation(points, 0.0)?;
        let (points, values) = (evaluator.constrain_points(&sample.points), flatten_groups(&sample.log_likelihood));

        let (origin, value) = (points.extract_particle(0), values[0]);
        let get_step = |axis: usize, side: usize| {
            let index = 1 + 2 * axis + side;
            (points.group(index / LANES)[axis][index % LANES] - origin[axis], values[index] - value)
        };
        let (mut gradient, mut coefficients) = (Vec::new(), Matrix::zeros(dimension, dimension));
        for axis in 0..dimension {
            let [(forward, forward_rise), (backward, backward_rise)] = [0, 1].map(|side| get_step(axis, side));
            coefficients[(axis, axis)] = (forward_rise / forward - backward_rise / backward) / (forward - backward);
            gradient.push(forward_rise / forward - coefficients[(axis, axis)] * forward);
        }
        for ((row, column), pair_value) in zip(pairs(), &values[1 + 2 * dimension..]) {
            let [(row_step, row_rise), (column_step, column_rise)] = [row, column].map(|axis| get_step(axis, 0));
            let coefficient = 0.5 * (pair_value - value - row_rise - column_rise) / (row_step * column_step);
            (coefficients[(row, column)], coefficients[(column, row)]) = (coefficient, coefficient);
        }
        Ok(coefficients.sum().is_finite().then_some(Self { origin, value, gradient, coefficients }))
    }

    fn evaluate_group(&self, point: &[Lanes]) -> Lanes {
        let offsets: Vec<Lanes> = zip(point, &self.origin).map(|(&values, &origin)| values - origin).collect();
        let mut factors = vec![Lanes::ZERO; offsets.len()];
        columns::multiply_transposed(&mut factors, &self.coefficients, MatrixStructure::Full, &offsets);
        zip(&mut factors, &self.gradient).for_each(|(factor, &derivative)| *factor = *factor + derivative);
        columns::dot(&factors, &offsets) + self.value
    }
}

/// A point that the extrapolations did not explain.
struct Candidate {
    point: Vec<f64>,
    constrained_point: Vec<Lanes>,
    log_likelihood: f64,
    relative_excess: f64,
}

/// The extrapolations of the known modes.
#[derive(Default)]
pub(super) struct Extrapolation {
    quadratics: Vec<Quadratic>,
    /// The location and the scale of each mode, in the target's coordinates.
    moments: Vec<Moments>,
    failure_count: usize,
}

impl Extrapolation {
    /// Adds the mode at `point`, whose coordinates have about these `std_devs`.
    pub fn add_point(&mut self, evaluator: &mut Evaluator, point: &[f64], std_devs: &[f64]) -> Result<(), Error> {
        if self.quadratics.len() < MAX_MODE_COUNT
            && let Some(quadratic) = Quadratic::fit(evaluator, point, std_devs)?
        {
            self.quadratics.push(quadratic);
            self.moments.push(Moments { means: point.to_vec(), std_devs: std_devs.to_vec() });
        }
        Ok(())
    }

    /// Adds those of `modes` that have converged.
    pub fn add_modes(&mut self, evaluator: &mut Evaluator, modes: &[Mode]) -> Result<(), Error> {
        for mode in modes.iter().filter(|mode| mode.has_converged) {
            let std_devs: Vec<f64> = mode.covariance_factor.row_iter().map(|row| row.norm()).collect();
            self.add_point(evaluator, &mode.point, &std_devs)?;
        }
        Ok(())
    }

    /// Whether the known modes differ in height.
    pub fn has_unequal_modes(&self) -> bool {
        are_modes_unequal(self.quadratics.iter().map(|quadratic| quadratic.value))
    }

    fn compute_relative_excesses(&self, constrained_point: &[Lanes], log_likelihood: Lanes) -> Lanes {
        let terms = self.quadratics.iter().map(|quadratic| quadratic.evaluate_group(constrained_point));
        let predicted = add_log_terms(&mut Vec::from_iter(terms));
        let max_value = self.quadratics.iter().map(|quadratic| quadratic.value).fold(f64::MIN, f64::max);
        (log_likelihood - predicted) / (predicted.map(|value| (max_value - value).abs()) + BASE_LOG_LIKELIHOOD_FALL)
    }

    /// Screens random points, and appends to `modes` those that they lead to. Returns false if the known modes
    /// are too far from normal for that.
    pub fn search_for_modes(
        &mut self,
        evaluator: &mut Evaluator,
        modes: &mut Vec<Mode>,
        stream: &mut Stream,
    ) -> Result<bool, Error> {
        let (dimension, mut point_count) = (evaluator.target.space().dimension(), 0);
        while point_count < select_point_count(dimension, self.has_unequal_modes()) {
            if !(1..MAX_MODE_COUNT).contains(&self.quadratics.len()) {
                return Ok(false);
            }
            let remaining_count = select_point_count(dimension, self.has_unequal_modes()) - point_count;
            let group_count = if point_count == 0 {
                PILOT_GROUP_COUNT
            } else {
                remaining_count.div_ceil(LANES).min(BATCH_GROUP_COUNT)
            };
            let points = self.draw_points(evaluator, group_count, stream);
            let sample = evaluator.evaluate_generation(points, 0.0)?;
            let constrained = evaluator.constrain_points(&sample.points);
            let compute_excesses =
                |group| self.compute_relative_excesses(constrained.group(group), sample.log_likelihood[group]);
            let excesses = flatten_groups(&Vec::from_iter((0..group_count).map(compute_excesses)));
            if !is_extrapolation_accurate(&excesses) {
                return Ok(false);
            }
            let build_candidate = |index: usize| Candidate {
                point: sample.points.extract_particle(index),
                constrained_point: columns::splat(&constrained.extract_particle(index)),
                log_likelihood: sample.log_likelihood[index / LANES][index % LANES],
                relative_excess: excesses[index],
            };
            let unexplained = (0..excesses.len()).filter(|&index| excesses[index] > MAX_RELATIVE_EXCESS);
            if !self.explain_candidates(evaluator, unexplained.map(build_candidate).collect(), modes)? {
                return Ok(false);
            }
            point_count += excesses.len();
        }
        Ok(true)
    }

    fn draw_points(&self, evaluator: &mut Evaluator, group_count: usize, stream: &mut Stream) -> ParticleSet {
        let mut points = evaluator.draw_reference_points(group_count, stream);
        let centers = points.compute_moments(1.0).means;
        for group in 0..group_count {
            let (point, phase) =
                (points.group_mut(group), group % (CONTRACTION_FACTORS.len() + INFLATION_FACTORS.len()));
            if let Some(&factor) = CONTRACTION_FACTORS.get(phase) {
                zip(point, &centers).for_each(|(values, &center)| *values = (*values - center) * factor + center);
            } else {
                let Moments { means, std_devs } = &self.moments[stream.below(self.moments.len())];
                let factor = INFLATION_FACTORS[phase - CONTRACTION_FACTORS.len()];
                columns::fill_normal(point, stream);
                zip(point, zip(means, std_devs))
                    .for_each(|(values, (&mean, std_dev))| *values = *values * (factor * std_dev) + mean);
            }
        }
        points
    }

    /// Optimizes from `candidates` until the modes that this finds explain them all. Returns false after too many failures.
    fn explain_candidates(
        &mut self,
        evaluator: &mut Evaluator,
        mut candidates: Vec<Candidate>,
        modes: &mut Vec<Mode>,
    ) -> Result<bool, Error> {
        while !candidates.is_empty() {
            candidates.sort_by(|first, second| second.relative_excess.total_cmp(&first.relative_excess));
            let mut starts = columns::splat(&candidates[0].point);
            for (lane, candidate) in candidates.drain(..candidates.len().min(LANES)).enumerate() {
                columns::set_lane(&mut starts, lane, &candidate.point);
            }
            for _ in 0..ASCENT_COUNT {
                ascend_to_first_maximum(evaluator, &mut starts, &self.moments[0].std_devs)?;
            }
            let (quadratic_count, coordinates) = (self.quadratics.len(), Vec::from_iter(0..starts.len()));
            // A narrow mode can lie within the ellipsoid of a wide one.
            let is_new = |point: &[f64], log_density, _: &[Mode]| {
                !modes.iter().any(|mode| mode.explains_point(point, log_density, &coordinates))
            };
            let (mut objective, mut new_modes) = (Objective::new(evaluator.target), Vec::new());
            add_modes_from_points(&mut objective, &mut starts, OPTIMIZER_ITERATION_LIMIT, is_new, &mut new_modes);
            evaluator.evaluation_count += objective.evaluation_count;
            evaluator.cost += objective.cost;
            new_modes.retain(|mode| is_new(&mode.point, mode.log_density, &[]));
            self.add_modes(evaluator, &new_modes)?;
            modes.append(&mut new_modes);
            self.failure_count += usize::from(self.quadratics.len() == quadratic_count);
            if self.failure_count == MAX_FAILURE_COUNT {
                return Ok(false);
            }
            candidates.retain_mut(|candidate| {
                let log_likelihood = Lanes::splat(candidate.log_likelihood);
                candidate.relative_excess =
                    self.compute_relative_excesses(&candidate.constrained_point, log_likelihood)[0];
                candidate.relative_excess > MAX_RELATIVE_EXCESS
            });
        }
        Ok(true)
    }
}

/// Moves each lane of `point` along its gradient, until the density first falls. From the edge of a narrow mode, the
/// longer first step of L-BFGS can land in a wide one.
fn ascend_to_first_maximum(evaluator: &mut Evaluator, point: &mut [Lanes], std_devs: &[f64]) -> Result<(), Error> {
    let dimension = point.len();
    let mut stencil = ParticleSet { dimension, group_count: dimension + 1, values: point.repeat(dimension + 1) };
    (0..dimension).for_each(|axis| stencil.group_mut(axis)[axis] = point[axis] + DIFFERENCE_STEP * std_devs[axis]);
    let log_densities = evaluator.evaluate_target(&stencil)?;
    let mut previous_log_density = log_densities[dimension];
    let mut direction: Vec<Lanes> =
        log_densities[..dimension].iter().map(|&value| value - previous_log_density).collect();
    let inverse_norm = columns::dot(&direction, &direction).map(|square| square.sqrt().recip());
    columns::scale(&mut direction, inverse_norm);
    columns::scale_coordinates(&mut direction, std_devs);
    direction.iter_mut().for_each(|values| *values = values.mask_where(f64::is_finite).select(*values, Lanes::ZERO));

    let mut ray = ParticleSet { dimension, group_count: ASCENT_STEP_COUNT, values: point.repeat(ASCENT_STEP_COUNT) };
    for step in 0..ASCENT_STEP_COUNT {
        columns::add_scaled(ray.group_mut(step), Lanes::splat(MIN_ASCENT_STEP * f64::from(1 << step)), &direction);
    }
    let mut is_rising = Mask::ALL;
    for (step, log_density) in evaluator.evaluate_target(&ray)?.into_iter().enumerate() {
        is_rising = is_rising & previous_log_density.simd_lt(log_density);
        previous_log_density = log_density;
        columns::copy_where(point, is_rising, ray.group(step));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trusts_extrapolation_that_explains_a_quarter_of_points() {
        assert!(is_extrapolation_accurate(&[-0.03, 0.5, -0.5, f64::NAN]));
        assert!(!is_extrapolation_accurate(&[-0.04, 0.04, f64::NEG_INFINITY, f64::NAN]));
    }

    #[test]
    fn screens_more_points_in_more_dimensions_and_among_unequal_modes() {
        assert_eq!([2, 4, 30].map(|dimension| select_point_count(dimension, false)), [512, 2048, 10_000]);
        assert_eq!(select_point_count(30, true), 60_000);
    }

    #[test]
    fn suspects_lost_modes_only_among_unequal_ones() {
        let is_unequal = |log_sizes: &[f64]| are_modes_unequal(log_sizes.iter().copied());
        assert!(is_unequal(&[0.0, 1.1, 0.5]));
        assert!(!is_unequal(&[0.0, 0.9]) && !is_unequal(&[5.0]) && !is_unequal(&[]));
    }
}
