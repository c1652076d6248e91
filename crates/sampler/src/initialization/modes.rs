//! The modes of a low-dimensional posterior, which eight chains could miss.

use essaim_math::columns::{self, MatrixStructure};
use essaim_math::{LANES, Lanes, Mask, Stream};
use essaim_mcmc::{JumpRegion, KernelStats, ModeJump};
use essaim_optimize::{Mode, ModeSearch, is_mass_significant};
use essaim_target::Target;

use super::evaluate_log_density;
use crate::thresholds::modes;

/// The converged modes and plateaus, in descending order of mass.
pub(super) struct Modes {
    significant: Vec<Mode>,
    negligible: Vec<Mode>,
    pub search: ModeSearch,
}

impl Modes {
    /// Searches within about `cost_budget`. Every coordinate of `target` must be continuous and dense.
    pub fn search(target: &mut dyn Target, cost_budget: f64, stream: &mut Stream, stats: &mut KernelStats) -> Self {
        let has_gradient = target.space().gradient_cost.is_some();
        let counter = if has_gradient { &mut stats.gradient_count } else { &mut stats.density_count };
        let mut search = essaim_optimize::find_modes(target, cost_budget, stream);
        *counter += search.evaluation_count;
        stats.cost += search.cost;
        search.modes.retain(|mode| mode.has_converged);
        let max_log_mass = search.modes.first().map_or(0.0, Mode::log_mass);
        let (significant, negligible) =
            search.modes.iter().cloned().partition(|mode| is_mass_significant(mode.log_mass(), max_log_mass));
        Self { significant, negligible, search }
    }

    /// The number of significant modes.
    pub fn len(&self) -> usize {
        self.significant.len()
    }

    /// Whether `target` is small and irregular enough for a grid.
    pub fn needs_grid(&self, target: &mut dyn Target) -> bool {
        essaim_pmc::needs_grid(target, &self.significant)
    }

    /// Returns the kernel that moves `coordinates` between the significant modes, if there are several.
    pub fn build_jump(&self, coordinates: Vec<usize>) -> Option<ModeJump> {
        let to_region = |mode: &Mode| JumpRegion {
            center: mode.point.clone(),
            covariance_factor: mode.covariance_factor.clone(),
            log_mass: mode.log_mass(),
        };
        (self.len() > 1).then(|| ModeJump::new(coordinates, self.significant.iter().map(to_region).collect()))
    }

    /// Moves the chains in negligible modes to the best one, and puts a chain in each significant mode, so that R-hat
    /// detects a failure to mix between them. Returns the lanes that it moved.
    pub fn relocate_chains(&self, point: &mut [Lanes]) -> Mask {
        let Some(best) = self.significant.first() else { return Mask::NONE };
        let find_lanes =
            |modes: &[Mode]| modes.iter().fold(Mask::NONE, |lanes, mode| lanes | find_lanes_within(mode, point));
        let in_significant = find_lanes(&self.significant);
        let mut moved = find_lanes(&self.negligible) & !in_significant;
        columns::copy_where(point, moved, &columns::splat(&best.point));
        if self.len() > 1 || !in_significant.any() {
            for (lane, mode) in (0..LANES).rev().zip(&self.significant) {
                columns::set_lane(point, lane, &mode.point);
                moved = moved | Mask(1 << lane);
            }
        }
        moved
    }

    /// Draws from the Laplace approximation at the only mode, if it is accurate. At the neck of a funnel it is not.
    pub fn draw_from_laplace(
        &self,
        target: &mut dyn Target,
        stream: &mut Stream,
        stats: &mut KernelStats,
    ) -> Option<Vec<Lanes>> {
        let [mode] = &self.significant[..] else { return None };
        let mut noise = vec![Lanes::ZERO; mode.point.len()];
        stream.fill_normal(&mut noise);
        let (mut offsets, mut point) = (noise.clone(), noise.clone());
        columns::multiply_transposed(&mut offsets, &mode.covariance_factor.transpose(), MatrixStructure::Upper, &noise);
        columns::add_broadcast(&mut point, &offsets, 1.0, &mode.point);
        let errors =
            evaluate_log_density(target, &point, stats) + columns::dot(&noise, &noise) * 0.5 - mode.log_density;
        let accurate = find_accurate_lanes(errors, point.len())?;
        columns::copy_where(&mut point, !accurate, &columns::splat(&mode.point));
        Some(point)
    }
}

/// Returns the lanes of `point` that are within the Laplace approximation at `mode`.
fn find_lanes_within(mode: &Mode, point: &[Lanes]) -> Mask {
    let coordinates = Vec::from_iter(0..point.len());
    Mask::from_fn(|lane| mode.contains_point(&columns::extract_lane(point, lane), &coordinates))
}

/// Returns the lanes in which the error of the approximate log density is small, or `None` if they are too few.
fn find_accurate_lanes(errors: Lanes, dimension: usize) -> Option<Mask> {
    let max_error = modes::BASE_LAPLACE_ERROR + modes::LAPLACE_ERROR_PER_COORDINATE * dimension as f64;
    let accurate = errors.mask_where(|error| error.abs() < max_error);
    (accurate.count() >= modes::MIN_ACCURATE_LANES).then_some(accurate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accepts_laplace_approximation_only_if_most_lanes_are_accurate() {
        let errors = Lanes::from_fn(|lane| -0.3 * lane as f64);
        assert_eq!([1, 6].map(|dimension| find_accurate_lanes(errors, dimension).map(Mask::count)), [None, Some(6)]);
    }
}
