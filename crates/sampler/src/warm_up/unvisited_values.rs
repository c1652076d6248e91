//! The search for mass at values of the integers that no chain has visited.
//!
//! A low conditional probability does not show that a value has no mass, because the continuous coordinates have
//! adapted to the current value. Each alternative is therefore compared after they have been optimized for it. One with
//! significant mass receives a chain. If that chain returns, the kernels can make the transition. If it stays, the
//! chains disagree, and the diagnostics report that.

use std::cmp::Reverse;

use essaim_math::{LANES, Lanes, Mask, columns};

use super::regions::Regions;
use super::window::{WindowRunner, WindowStats, to_value_bit};
use crate::lanes::find_max_lane;
use crate::thresholds::probe;

/// The unvisited values of a small range, or else the neighbours of `value` if it is the only one visited.
fn list_alternatives(value: f64, visited_values: u32, (lower, upper): (f64, f64)) -> impl Iterator<Item = f64> {
    let is_small = upper - lower < probe::MAX_ENUMERATED_RANGE;
    let radius = if is_small { (upper - lower) as i32 } else { i32::from(visited_values == to_value_bit(value)) };
    let values = (-radius..=radius).map(move |offset| value + f64::from(offset));
    values.filter(move |&other| visited_values & to_value_bit(other) == 0 && (lower..=upper).contains(&other))
}

/// Returns a lane outside `excluded` whose value most lanes share, so that overwriting it hides no disagreement.
fn select_redundant_lane(values: Lanes, excluded: Mask) -> Option<usize> {
    let count_peers = |lane: usize| values.mask_where(|value| value == values[lane]).count();
    (!excluded).lanes().filter(|&lane| count_peers(lane) > 1).min_by_key(|&lane| Reverse(count_peers(lane)))
}

/// Whether an alternative has significant mass that its conditional probability does not show.
fn has_hidden_mass(log_mass_ratio: f64, conditional_log_ratio: f64) -> bool {
    log_mass_ratio > probe::MIN_LOG_MASS_RATIO && log_mass_ratio > conditional_log_ratio + probe::MIN_LOG_BARRIER
}

impl WindowRunner<'_, '_, '_> {
    /// Moves a chain to each alternative with hidden mass, and returns the number of chains moved.
    pub fn probe_unvisited_values(&mut self, window: &WindowStats) -> usize {
        let origin = columns::extract_lane(self.batch.point(), find_max_lane(window.mixing.mean_log_densities));
        let budget = probe::BUDGET_FRACTION * self.efficiency_model.project_run_cost(window.thinning.cost);
        let max_cost = self.stats.cost + budget;
        let mut moved = Mask::NONE;
        for (batch_index, alternatives) in self.collect_alternatives(&origin).chunks(LANES - 1).enumerate() {
            if batch_index >= probe::MIN_BATCH_COUNT && self.stats.cost > max_cost {
                break;
            }
            // Lane 0 is the reference.
            let mut point = columns::splat(&origin);
            for (lane, &(coordinate, value)) in (1..).zip(alternatives) {
                point[coordinate][lane] = value;
            }
            let log_densities = self.stats.evaluate_log_density(self.target, &point);
            let lanes: Vec<usize> = (1..=alternatives.len()).filter(|&lane| log_densities[lane].is_finite()).collect();
            if lanes.is_empty() {
                continue;
            }
            let regions = Regions::estimate(self.target, &point, &mut self.stats);
            for lane in lanes {
                let log_mass_ratio = regions.log_masses[lane] - regions.log_masses[0];
                let coordinate = alternatives[lane - 1].0;
                if moved.count() < probe::MAX_MOVED_COUNT
                    && has_hidden_mass(log_mass_ratio, log_densities[lane] - log_densities[0])
                    && let Some(destination) = select_redundant_lane(self.batch.point()[coordinate], moved)
                {
                    let draw = self.draw_from_region(&origin, &regions, lane);
                    self.batch.chains.state.set_lane(destination, &draw);
                    moved = moved | Mask(1 << destination);
                }
            }
        }
        moved.count()
    }

    /// Returns the values near `origin` that no lane visited in the last window, each with its coordinate. The traced
    /// coordinates come first, because they include every scalar variable.
    fn collect_alternatives(&self, origin: &[f64]) -> Vec<(usize, f64)> {
        let space = self.target.space();
        if space.continuous_count == 0 {
            return Vec::new();
        }
        let mut is_constrained = vec![false; space.dimension()];
        space.sum_constraints.iter().flatten().for_each(|&coordinate| is_constrained[coordinate] = true);
        let mut coordinates = Vec::from_iter(space.continuous_count..space.dimension());
        coordinates.retain(|&coordinate| !is_constrained[coordinate]);
        coordinates.sort_by_key(|coordinate| self.traced_coordinates.binary_search(coordinate).is_err());
        let list_pairs = |coordinate: usize| {
            let index = coordinate - space.continuous_count;
            let values =
                list_alternatives(origin[coordinate], self.visited_values[index], space.discrete_bounds[index]);
            values.map(move |value| (coordinate, value))
        };
        coordinates.into_iter().flat_map(list_pairs).collect()
    }

    /// Returns a typical point of the region in `lane`: the best of a few draws around its optimum. Coordinates whose
    /// scale is as in the reference keep the offset of `origin`, since a joint optimum can be the neck of a funnel.
    fn draw_from_region(&mut self, origin: &[f64], regions: &Regions, lane: usize) -> Vec<f64> {
        let optimum = columns::extract_lane(&regions.optima, lane);
        let mut candidates = columns::splat(&optimum);
        for (coordinate, std_devs) in regions.std_devs.iter().enumerate() {
            let offsets = if (std_devs[lane] / std_devs[0]).ln().abs() < probe::MAX_LOG_SCALE_CHANGE {
                Lanes::splat(origin[coordinate] - regions.optima[coordinate][0])
            } else {
                Lanes::from_fn(|_| std_devs[lane] * self.batch.chains.state.stream.normal())
            };
            candidates[coordinate] = candidates[coordinate] + offsets;
        }
        let log_densities = self.stats.evaluate_log_density(self.target, &candidates);
        let best_lane = find_max_lane(log_densities);
        if log_densities[best_lane].is_finite() { columns::extract_lane(&candidates, best_lane) } else { optimum }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_unvisited_values_of_small_range_or_neighbors_of_constant() {
        let visited = to_value_bit(1.0) | to_value_bit(3.0);
        assert_eq!(Vec::from_iter(list_alternatives(3.0, visited, (1.0, 4.0))), [2.0, 4.0]);
        assert_eq!(list_alternatives(3.0, visited, (0.0, f64::INFINITY)).count(), 0);
        assert_eq!(Vec::from_iter(list_alternatives(0.0, to_value_bit(0.0), (0.0, f64::INFINITY))), [1.0]);
    }

    #[test]
    fn overwrites_only_lane_with_peers() {
        assert_eq!(select_redundant_lane(Lanes::from_fn(|lane| f64::from(lane > 0)), Mask(0b10)), Some(2));
        assert_eq!(select_redundant_lane(Lanes::from_fn(|lane| lane as f64), Mask::NONE), None);
    }

    #[test]
    fn finds_hidden_mass_only_if_significant_and_behind_barrier() {
        assert!(has_hidden_mass(-1.0, -50.0));
        assert!(!has_hidden_mass(-20.0, -50.0) && !has_hidden_mass(-4.0, -5.0));
    }
}
