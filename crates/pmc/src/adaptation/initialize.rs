//! The initial proposal: a component at each mode with significant mass.

use std::iter::zip;

use essaim_math::matrix::Matrix;
use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_optimize::{Mode, ModeSearch, is_mass_significant, select_dense_coordinates};
use essaim_target::{ParameterSpace, Target};
use serde::{Deserialize, Serialize};

use super::decisions;
use super::missed_modes::Coverage;
use super::sample_history::WeightedSample;
use crate::mixture::{Component, FALLBACK_STD_DEV, Layout};
use crate::particles::{Moments, ParticleSet, flatten_groups};
use crate::{Error, Mixture, Resampling};

/// With discrete coordinates nearly every initial point gives a distinct mode, so only the best few are used,
/// and as many more that lie apart from them in the continuous coordinates.
const MAX_DISCRETE_MODE_COUNT: usize = 6;
/// The weight that is divided equally among the modes, in addition to their relative masses.
const UNIFORM_MODE_WEIGHT: f64 = 0.2;
/// The weight of the component that covers the initial points if the mode search failed.
const FALLBACK_COMPONENT_WEIGHT: f64 = 0.2;
/// The size of the resample from which the dependent coordinates of sum constraints are selected.
const RESAMPLE_SIZE: usize = 512;
const DEFAULT_INIT_SCALE: f64 = 1.0;

/// A mode, stored in order to check that the final proposal covers it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ModeRecord {
    pub point: Vec<f64>,
    log_density: f64,
    log_mass: f64,
}

impl ModeRecord {
    /// The record of a mode in a space without conditional coordinates.
    pub fn from_mode(mode: &Mode) -> Self {
        Self { point: mode.point.clone(), log_density: mode.log_density, log_mass: mode.log_mass() }
    }

    pub fn is_missed_by_flow(&self, coverage: Coverage) -> bool {
        let log_weight = coverage.compute_log_weight(&self.point, self.log_density);
        decisions::is_mode_missed(self.log_mass, coverage.log_evidence, log_weight)
    }

    pub fn is_missed_by(&self, mixture: &Mixture, log_evidence: f64) -> bool {
        let log_weight = self.log_density - log_evidence - mixture.evaluate_point(&self.point);
        decisions::is_mode_missed(self.log_mass, log_evidence, log_weight)
    }
}

/// Returns the modes that get a component, from `candidates` in descending order of mass.
fn select_modes<'a>(space: &ParameterSpace, mut candidates: impl Iterator<Item = &'a Mode>) -> Vec<&'a Mode> {
    if space.discrete_bounds.is_empty() {
        return candidates.collect();
    }
    let coordinates = select_dense_coordinates(space);
    let mut selected: Vec<&Mode> = candidates.by_ref().take(MAX_DISCRETE_MODE_COUNT).collect();
    for candidate in candidates.filter(|mode| mode.has_converged) {
        let is_apart = |mode: &&Mode| !mode.contains_point(&candidate.point, &coordinates);
        if selected.len() < 2 * MAX_DISCRETE_MODE_COUNT && selected.iter().all(is_apart) {
            selected.push(candidate);
        }
    }
    selected
}

/// Returns a mixture of Laplace approximations, and the modes that it must continue to cover.
pub(super) fn build_from_modes(
    space: &ParameterSpace,
    search: &ModeSearch,
) -> Result<(Mixture, Vec<ModeRecord>), Error> {
    let best = search.modes.first().ok_or(Error::NoFeasiblePoint)?;
    let moments = compute_initial_moments(&search.initial_points);
    let get_scale = |coordinate: usize| best.point[coordinate] + moments.means[coordinate];
    let layout = Layout::for_space(space, &select_dense_coordinates(space), &best.point, get_scale);

    let is_significant = |mode: &&Mode| !best.has_converged || is_mass_significant(mode.log_mass(), best.log_mass());
    let modes: Vec<&Mode> = select_modes(space, search.modes.iter().filter(is_significant));

    // Continuous conditional coordinates are standardized by the target.
    let conditional_std_devs: Vec<f64> = layout.coordinates[layout.dense_count..]
        .iter()
        .map(|&coordinate| if coordinate < space.continuous_count { 1.0 } else { moments.std_devs[coordinate] })
        .collect();
    let build_mode_component = |mode: &&Mode| {
        let center = layout.gather_values(&mode.point);
        let coefficients = Matrix::zeros(layout.dense_count, layout.conditional_count());
        let mut component =
            Component::new(&layout, center, &mode.covariance_factor, coefficients, conditional_std_devs.clone());
        let relative_mass = if mode.has_converged { (mode.log_mass() - best.log_mass()).exp() } else { 0.0 };
        component.weight = relative_mass + UNIFORM_MODE_WEIGHT / modes.len() as f64;
        component.is_mode_component = mode.has_converged;
        component
    };
    let mut components: Vec<Component> = modes.iter().map(build_mode_component).filter(Component::is_finite).collect();
    if !best.has_converged || components.is_empty() {
        let mut fallback = Component::from_marginals(&layout, &moments);
        fallback.weight = FALLBACK_COMPONENT_WEIGHT;
        components.push(fallback);
    }

    let log_conditional_volume = LN_SQRT_2PI * (layout.continuous_count() - layout.dense_count) as f64;
    let records = modes.iter().filter(|mode| mode.has_converged).map(|mode| ModeRecord {
        point: mode.point.clone(),
        log_density: mode.log_density,
        log_mass: mode.log_mass() + log_conditional_volume,
    });
    Ok((Mixture::new(layout, components), records.collect()))
}

/// Returns a new mixture if `sample` shows that a sum constraint has the wrong dependent coordinate. The initial points
/// cannot show that.
pub(super) fn reselect_dependent_coordinates(
    space: &ParameterSpace,
    layout: &Layout,
    sample: &WeightedSample,
    stream: &mut Stream,
) -> Option<Mixture> {
    if space.sum_constraints.is_empty() {
        return None;
    }
    let indices = Resampling::Systematic.choose(&flatten_groups(&sample.weights), RESAMPLE_SIZE, stream);
    let points = sample.points.select_particles(&indices);
    let std_devs = points.compute_moments(0.0).std_devs;
    if !layout.should_change_dependent_coordinate(&std_devs) {
        return None;
    }
    let point = points.extract_particle(0);
    let layout = Layout::for_space(space, layout.dense_coordinates(), &point, |coordinate| std_devs[coordinate]);
    let component = Component::from_particles(&layout, &points);
    Some(Mixture::new(layout, vec![component]))
}

/// Returns independent coordinates around the initial points, for a target that is too large for a mode search.
pub(super) fn build_from_initial_points(target: &mut dyn Target, stream: &mut Stream) -> Result<Mixture, Error> {
    let mut group = vec![Lanes::ZERO; target.space().dimension()];
    let is_feasible = target.initialize_point(&mut group, DEFAULT_INIT_SCALE, stream);
    let points: Vec<Vec<f64>> = is_feasible.lanes().map(|lane| columns::extract_lane(&group, lane)).collect();
    let first_point = points.first().ok_or(Error::NoFeasiblePoint)?;
    let moments = compute_initial_moments(&points);
    let layout = Layout::for_space(target.space(), &[], first_point, |coordinate| moments.means[coordinate]);
    let component = Component::from_marginals(&layout, &moments);
    Ok(Mixture::new(layout, vec![component]))
}

/// Returns the moments of one group that is filled by cycling through `points`.
fn compute_initial_moments(points: &[Vec<f64>]) -> Moments {
    let mut group = ParticleSet::zeros(points[0].len(), 1);
    zip(0..LANES, points.iter().cycle()).for_each(|(lane, point)| columns::set_lane(&mut group.values, lane, point));
    group.compute_moments(FALLBACK_STD_DEV)
}
