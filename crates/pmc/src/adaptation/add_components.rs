//! Adds components where the proposal's density is too low, with covariances from the local curvature.

use std::iter::zip;
use std::sync::Arc;

use essaim_math::matrix::{self, Matrix, Vector};
use essaim_math::{LANES, Lanes, columns};
use essaim_optimize::{Curvature, Objective};
use essaim_target::Target;

use super::sample_history::{WeightedSample, evaluate_mixture};
use crate::Mixture;
use crate::mixture::{Component, Responsibilities};
use crate::particles::{Maximum, flatten_groups};
use crate::tempered_target::TemperedTarget;
use crate::weights::compute_log_weight;

const MAX_COMPONENT_COUNT: usize = 48;
/// A point is undercovered if π / (Zq) exceeds this plus the number of dense coordinates.
const BASE_MAX_DENSITY_RATIO: f64 = 5.0;
/// A region with a smaller fraction of the mass cannot change an estimate by a noticeable part of its standard error.
const MIN_REGION_MASS: f64 = 1e-4;
const MIN_INITIAL_WEIGHT: f64 = 0.01;
const MAX_INITIAL_WEIGHT: f64 = 0.15;
/// The number of draws that are candidates for a new component.
const MAX_CANDIDATE_COUNT: usize = 32;

/// At this inverse temperature, the tempered density is π²/q.
const SECOND_MOMENT_INVERSE_TEMPERATURE: f64 = 2.0;
const MAX_TAIL_SEARCH_COUNT: usize = 8;
const OPTIMIZER_ITERATION_LIMIT: usize = 20;
const OPTIMIZER_TOLERANCE: f64 = 0.05;
/// The Mahalanobis distance from a component's center at which a tail search starts.
const TAIL_START_DISTANCE: f64 = 3.0;
/// A mixture with fewer components starts a search in each orthant of its first `MAX_ORTHANT_AXIS_COUNT` axes. A larger
/// one uses only the first axis.
const LARGE_MIXTURE_COMPONENT_COUNT: usize = 4;
const MAX_ORTHANT_AXIS_COUNT: usize = 3;

/// Where the density is flat, a new component has this multiple of its parent's scale, or enough to reach the parent.
const FLAT_SCALE_RATIO: f64 = 2.0;
/// A Newton step centers a new component along each axis whose precision exceeds this multiple of its parent's.
const MIN_NEWTON_PRECISION: f64 = 2.0;
/// In standard deviations of the new component.
const MAX_NEWTON_STEP: f64 = 2.0;

/// Whether the mixture's density q is too low at a point. `log_ratio` is the log of π / (Zq).
fn is_undercovered(log_ratio: f64, dense_count: usize) -> bool {
    log_ratio > (BASE_MAX_DENSITY_RATIO + dense_count as f64).ln()
}

/// Returns the weight of a new component for a region of estimated `mass`, or `None` if that is negligible.
fn select_initial_weight(mass: f64) -> Option<f64> {
    (mass > MIN_REGION_MASS).then(|| mass.clamp(MIN_INITIAL_WEIGHT, MAX_INITIAL_WEIGHT))
}

/// Returns a new component's scale along an eigenvector. All values are in the parent's whitened coordinates.
fn select_axis_scale(precision: f64, parent_offset: f64) -> f64 {
    precision.abs().sqrt().recip().min(parent_offset.abs().max(FLAT_SCALE_RATIO))
}

/// Returns the step along an eigenvector that centers a new component on a ridge narrower than its parent.
fn select_newton_step(precision: f64, derivative: f64, scale: f64) -> f64 {
    if precision > MIN_NEWTON_PRECISION {
        (derivative * scale).clamp(-MAX_NEWTON_STEP, MAX_NEWTON_STEP) * scale
    } else {
        0.0
    }
}

/// Adds components at undercovered points.
pub(super) struct ComponentAdder<'a, 't> {
    pub objective: Objective<'t>,
    pub mixture: &'a mut Mixture,
    sample: &'a WeightedSample,
    max_component_count: usize,
}

impl<'a, 't> ComponentAdder<'a, 't> {
    pub fn new(
        target: &'t mut dyn Target,
        mixture: &'a mut Mixture,
        sample: &'a WeightedSample,
        max_added_count: usize,
    ) -> Self {
        let max_component_count = MAX_COMPONENT_COUNT.min(mixture.component_count() + max_added_count);
        Self { objective: Objective::new(target), mixture, sample, max_component_count }
    }

    /// Adds components at the draws that contribute most to the variance of the weights.
    pub fn add_at_large_weights(&mut self) {
        let sample = self.sample;
        let mut log_ratios = evaluate_mixture(self.mixture, &sample.points);
        for (value, &log_target) in zip(&mut log_ratios, &sample.log_target) {
            *value = compute_log_weight(log_target, *value) - sample.log_mean_weight;
        }
        let mut candidates = Vec::new();
        for (index, log_ratio) in flatten_groups(&log_ratios).into_iter().enumerate() {
            if is_undercovered(log_ratio, self.mixture.layout.dense_count) {
                let log_contribution = log_ratio + sample.weights[index / LANES][index % LANES].ln();
                candidates.push((index, log_contribution));
            }
        }
        candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
        for &(index, _) in candidates.iter().take(MAX_CANDIDATE_COUNT) {
            self.try_add_component(
                &sample.points.extract_particle(index),
                sample.log_target[index / LANES][index % LANES],
            );
        }
    }

    /// Adds components beyond the draws, at the local maxima of π²/q, whose integral is the second moment of the
    /// weights. A narrow proposal can have nearly equal weights and yet miss the end of a ridge, which this finds.
    pub fn add_in_tails(&mut self) {
        let mut initial_points = self.find_max_ratio_points();
        initial_points.extend(self.find_tail_points(0));
        for _ in 0..MAX_TAIL_SEARCH_COUNT {
            let initial_count = self.mixture.component_count();
            let mixture = Arc::new(self.mixture.clone());
            let mut tempered = TemperedTarget::new(self.objective.target, mixture, SECOND_MOMENT_INVERSE_TEMPERATURE);
            for batch in initial_points.chunks(LANES) {
                let mut point = columns::splat(&batch[0]);
                batch.iter().enumerate().for_each(|(lane, values)| columns::set_lane(&mut point, lane, values));
                let mut tempered_objective = Objective::new(&mut tempered);
                tempered_objective.maximize(&mut point, OPTIMIZER_ITERATION_LIMIT, OPTIMIZER_TOLERANCE);
                self.objective.evaluation_count += tempered_objective.evaluation_count + LANES as u64;
                self.objective.cost += tempered_objective.cost;
                let log_target = self.objective.target.log_density(&point);
                for lane in 0..batch.len() {
                    self.try_add_component(&columns::extract_lane(&point, lane), log_target[lane]);
                }
            }
            if self.mixture.component_count() == initial_count {
                break;
            }
            initial_points = self.find_tail_points(initial_count);
        }
    }

    /// Returns a point in the tail of each component from `first_index` on, directed away from the mixture's mean.
    fn find_tail_points(&self, first_index: usize) -> Vec<Vec<f64>> {
        let Mixture { layout, components, .. } = &*self.mixture;
        let get_center = |component: &Component| Vector::from_column_slice(&component.center[..layout.dense_count]);
        let mean: Vector = components.iter().map(|component| get_center(component) * component.weight).sum();
        let compute_variance_term = |component: &Component| {
            let within_variances = component.lower_factor().map(|entry| entry * entry).column_sum();
            let squared_offsets = (get_center(component) - &mean).map(|offset| offset * offset);
            (within_variances + squared_offsets) * component.weight
        };
        let variances: Vector = components.iter().map(compute_variance_term).sum();
        let find_tail_point = |component: &Component| {
            let lower_factor = component.lower_factor();
            let scaled_offset = (get_center(component) - &mean).component_div(&variances);
            let direction = lower_factor.tr_mul(&scaled_offset).try_normalize(0.0)?;
            let mut point = self.sample.points.extract_particle(0);
            for (&coordinate, &value) in zip(&layout.coordinates, &component.center) {
                point[coordinate] = value;
            }
            for (&coordinate, offset) in zip(&layout.coordinates, &(lower_factor * direction)) {
                point[coordinate] += TAIL_START_DISTANCE * offset;
            }
            for &coordinate in &layout.coordinates[layout.continuous_count()..] {
                point[coordinate] = point[coordinate].round();
            }
            let mut group = columns::splat(&point);
            let is_feasible = !layout.apply_sum_constraints(&mut group).any();
            is_feasible.then(|| columns::extract_lane(&group, 0))
        };
        components[first_index..].iter().filter_map(find_tail_point).collect()
    }

    /// Returns up to eight draws with the largest π/q, at most one from each orthant of each component.
    fn find_max_ratio_points(&self) -> Vec<Vec<f64>> {
        let (mixture, sample) = (&*self.mixture, self.sample);
        let max_axis_count =
            if mixture.component_count() < LARGE_MIXTURE_COMPONENT_COUNT { MAX_ORTHANT_AXIS_COUNT } else { 1 };
        let axis_count = mixture.layout.dense_count.min(max_axis_count);
        let orthant_count = 1 << axis_count;
        let mut maxima =
            vec![Maximum { value: f64::NEG_INFINITY, index: 0 }; orthant_count * mixture.component_count()];
        let mut responsibilities = Responsibilities::new(mixture);
        for (group, &log_target) in sample.log_target.iter().enumerate() {
            let log_mixture = mixture.compute_responsibilities(sample.points.group(group), &mut responsibilities);
            let log_ratios = compute_log_weight(log_target, log_mixture);
            let is_below_mean = log_ratios.simd_lt(Lanes::splat(sample.log_mean_weight));
            for lane in (!is_below_mean).lanes() {
                let component_index = responsibilities.find_most_probable_component(lane);
                let z = &responsibilities.whitened(component_index)[..axis_count];
                let orthant = z.iter().fold(0, |orthant, z| 2 * orthant + usize::from(z[lane] > 0.0));
                let max = &mut maxima[component_index * orthant_count + orthant];
                if log_ratios[lane] > max.value {
                    *max = Maximum { value: log_ratios[lane], index: group * LANES + lane };
                }
            }
        }
        maxima.retain(|max| max.value.is_finite());
        maxima.sort_by(|a, b| b.value.total_cmp(&a.value));
        maxima.iter().take(LANES).map(|max| sample.points.extract_particle(max.index)).collect()
    }

    /// Adds a component near `point` if it is undercovered and its region has significant mass.
    fn try_add_component(&mut self, point: &[f64], log_target: f64) {
        let log_posterior = log_target - self.sample.log_mean_weight;
        if self.mixture.component_count() >= self.max_component_count
            || !is_undercovered(log_posterior - self.mixture.evaluate_point(point), self.mixture.layout.dense_count)
            || self.objective.is_dominated_by_roundoff(point)
        {
            return;
        }
        let Some(component) = build_component(&mut self.objective, self.mixture, point) else { return };
        let candidate = Mixture {
            layout: self.mixture.layout.clone(),
            radial: self.mixture.radial.clone(),
            components: vec![component],
            grid: None,
            flow: None,
        };
        let mass = (log_posterior - candidate.evaluate_point(point)).exp();
        if let Some(weight) = select_initial_weight(mass) {
            insert_components(self.mixture, candidate.components, weight);
        }
    }
}

/// Adds a component of the given `weight` near `point`, if one can be built.
pub(super) fn add_component_at(objective: &mut Objective, mixture: &mut Mixture, point: &[f64], weight: f64) {
    let component = build_component(objective, mixture, point);
    insert_components(mixture, component, weight);
}

fn insert_components(mixture: &mut Mixture, components: impl IntoIterator<Item = Component>, weight: f64) {
    for mut component in components {
        component.weight = weight;
        mixture.components.push(component);
    }
    mixture.normalize_weights();
}

/// Builds a component near `point` from the target's curvature. Its *parent* is the most probable component there.
fn build_component(objective: &mut Objective, mixture: &Mixture, point: &[f64]) -> Option<Component> {
    let (layout, dense_count) = (&mixture.layout, mixture.layout.dense_count);
    let mut responsibilities = Responsibilities::new(mixture);
    mixture.compute_responsibilities(&columns::splat(point), &mut responsibilities);
    let parent_index = responsibilities.find_most_probable_component(0);
    let parent = &mixture.components[parent_index];
    let parent_factor = parent.lower_factor();
    let parent_offset = Vector::from_fn(dense_count, |i, _| responsibilities.whitened(parent_index)[i][0]);

    let (mut step, mut relative_factor) = (Vector::zeros(dense_count), Matrix::identity(dense_count, dense_count));
    if dense_count > 0 {
        let curvature = Curvature::estimate(objective, point, layout.dense_coordinates(), &parent_factor);
        let (precisions, eigenvectors) = matrix::decompose_symmetric(curvature.precision)?;
        let scales = precisions.zip_map(&eigenvectors.tr_mul(&parent_offset), select_axis_scale);
        let derivatives = eigenvectors.tr_mul(&curvature.gradient);
        let axis_steps =
            Vector::from_fn(dense_count, |i, _| select_newton_step(precisions[i], derivatives[i], scales[i]));
        step = &eigenvectors * axis_steps;
        let variances = Matrix::from_diagonal(&scales.map(|scale| scale * scale));
        relative_factor = matrix::cholesky(&eigenvectors * variances * eigenvectors.transpose())?;
    }

    let mut center = layout.gather_values(point);
    zip(&mut center, &(&parent_factor * &step)).for_each(|(value, offset)| *value += offset);
    // One point is a poor estimate of the continuous conditional coordinates, so the parent's regression predicts them.
    let predicted_offsets = parent.coefficients.tr_mul(&(parent_offset + step));
    for (position, offset) in zip(dense_count..layout.continuous_count(), &predicted_offsets) {
        center[position] = parent.center[position] + offset;
    }
    let coefficients = relative_factor.tr_mul(&parent.coefficients);
    let component =
        Component::new(layout, center, &(parent_factor * relative_factor), coefficients, parent.std_devs.clone());
    component.is_finite().then_some(component)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raises_coverage_threshold_with_dimension() {
        assert!(is_undercovered(7.1f64.ln(), 2));
        assert!(!is_undercovered(7.1f64.ln(), 3));
        assert!(!is_undercovered(f64::NAN, 2));
    }

    #[test]
    fn clamps_initial_weight_and_skips_negligible_mass() {
        assert_eq!([9e-5, 2e-4, 0.1, 3.0].map(select_initial_weight), [None, Some(0.01), Some(0.1), Some(0.15)]);
    }

    #[test]
    fn bounds_scale_along_flat_axes() {
        assert_eq!(select_axis_scale(-4.0, 0.0), 0.5);
        assert_eq!(select_axis_scale(0.0, 1.0), 2.0);
        assert_eq!(select_axis_scale(0.0, -5.0), 5.0);
    }

    #[test]
    fn takes_bounded_newton_step_only_on_narrow_ridge() {
        assert_eq!(select_newton_step(1.9, 1.0, 0.5), 0.0);
        assert_eq!(select_newton_step(4.0, 1.0, 0.5), 0.25);
        assert_eq!(select_newton_step(4.0, -100.0, 0.5), -1.0);
    }
}
