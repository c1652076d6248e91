//! The restart of chains in regions of negligible mass.

use essaim_math::{LANES, Lanes, Mask, columns};
use essaim_mcmc::KernelStats;
use essaim_target::{ParameterSpace, Target};

use super::autocorrelation::MixingStats;
use super::regions::Regions;
use super::window::WindowRunner;
use crate::lanes::{assign_round_robin, find_max, find_max_lane};
use crate::thresholds::{outliers, regions};

/// Returns the deficit in log mass beyond which a lane is an outlier. Without a gradient there is no estimate of
/// volume, so the margin is larger.
fn compute_margin(space: &ParameterSpace) -> f64 {
    let nonsmooth_count = match space.gradient_cost {
        Some(_) => space.discrete_bounds.len() + space.discontinuous.len(),
        None => space.dimension(),
    };
    outliers::BASE_MARGIN
        + outliers::MARGIN_PER_SQRT_DIMENSION * (space.dimension() as f64).sqrt()
        + outliers::MARGIN_PER_SQRT_NONSMOOTH * (nonsmooth_count as f64).sqrt()
}

/// Returns the lanes whose log mass is within `margin` of the best. The volume of a lane's region is estimated as the
/// product of the inverse magnitudes of its derivatives.
fn find_typical_lanes(log_densities: Lanes, mut squared_gradients: Vec<Lanes>, margin: f64) -> Mask {
    columns::ln(&mut squared_gradients);
    let log_masses = squared_gradients.iter().fold(log_densities, |log_mass, &log_square| log_mass - log_square * 0.5);
    let threshold = find_max(log_masses) - margin;
    log_masses.mask_where(|log_mass| log_mass >= threshold)
}

/// Returns `lane` of `point` with each continuous coordinate of another lane that raises its log density by over `margin`,
/// if there is one. Where each coordinate can be trapped on its own, even the best chain may be trapped in some.
fn recombine_lanes(
    target: &mut dyn Target,
    point: &[Lanes],
    lane: usize,
    margin: f64,
    stats: &mut KernelStats,
) -> Option<Vec<f64>> {
    let (mut candidates, mut has_changed) = (columns::splat(&columns::extract_lane(point, lane)), false);
    for coordinate in 0..target.space().continuous_count {
        candidates[coordinate] = point[coordinate];
        let log_densities = stats.evaluate_log_density(target, &candidates);
        let best_lane = find_max_lane(log_densities);
        let is_better = log_densities[best_lane] > log_densities[lane] + margin && log_densities[best_lane].is_finite();
        candidates[coordinate] = Lanes::splat(point[coordinate][if is_better { best_lane } else { lane }]);
        has_changed |= is_better;
    }
    has_changed.then(|| columns::extract_lane(&candidates, lane))
}

fn find_lanes_in_same_state(integers: &[Lanes], lane: usize) -> Mask {
    integers.iter().fold(Mask::ALL, |mask, values| mask & values.mask_where(|value| value == values[lane]))
}

/// Whether the lanes are frozen in many states of several integers, and too few reached that of `best_lane`.
fn is_state_unconfirmed(frozen_integers: &[Lanes], best_lane: usize) -> bool {
    let find_peers = |lane: usize| find_lanes_in_same_state(frozen_integers, lane);
    let state_count = (0..LANES).filter(|&lane| find_peers(lane).lanes().next() == Some(lane)).count();
    let disagreeing_count = frozen_integers.iter().filter(|&&values| values != Lanes::splat(values[0])).count();
    state_count >= outliers::MIN_RUGGED_STATE_COUNT
        && disagreeing_count > 1
        && find_peers(best_lane).count() < outliers::MIN_CONFIRMING_LANE_COUNT
}

impl WindowRunner<'_, '_, '_> {
    /// Restarts the chains in regions of negligible mass from the others, and returns their number.
    ///
    /// The density alone does not determine mass: it is low in a wide mode, and high in the neck of a funnel.
    pub fn restart_outlier_chains(&mut self, mixing: &MixingStats) -> usize {
        let (space, log_densities) = (self.target.space(), mixing.mean_log_densities);
        let margin = compute_margin(space);
        let threshold = find_max(log_densities) - margin;
        let low_density = log_densities.mask_where(|log_density| log_density < threshold);
        let typical = if space.gradient_cost.is_some() && (low_density.any() || mixing.are_lanes_separated) {
            find_typical_lanes(log_densities, self.sum_squared_gradients(), margin)
        } else {
            !low_density
        };
        if typical == Mask::ALL || !typical.any() {
            return 0;
        }
        let retained = typical | self.retain_separate_regions(typical, margin);
        if self.target.space().continuous_count <= outliers::MAX_RECOMBINED_DIMENSION {
            let lane = find_max_lane(typical.select(log_densities, Lanes::splat(f64::NEG_INFINITY)));
            if let Some(point) = recombine_lanes(self.target, self.batch.point(), lane, margin, &mut self.stats) {
                self.batch.chains.state.set_lane(lane, &point);
            }
        }
        for (source, destination) in assign_round_robin(retained) {
            self.batch.chains.state.copy_lane(source, destination);
        }
        LANES - retained.count()
    }

    /// Whether the chains are frozen in many states of their integers, the best of which few of them reached. States
    /// that none reached are then likely to be as good, and merging the chains would hide that they cannot move.
    pub fn is_best_state_unconfirmed(&self, mixing: &MixingStats) -> bool {
        is_state_unconfirmed(&self.collect_frozen_values(), find_max_lane(mixing.mean_log_densities))
    }

    fn collect_frozen_values(&self) -> Vec<Lanes> {
        self.find_frozen_integers().into_iter().map(|coordinate| self.batch.point()[coordinate]).collect()
    }

    /// Returns the lanes outside `typical` that lie in another region with significant mass, and moves those that are
    /// far below its optimum there. The density of a chain that is still in its transient says nothing about that mass.
    fn retain_separate_regions(&mut self, typical: Mask, margin: f64) -> Mask {
        if self.target.space().continuous_count > regions::MAX_HESSIAN_DIMENSION {
            return Mask::NONE;
        }
        let regions = Regions::estimate(self.target, self.batch.point(), &mut self.stats);
        let best_lane = find_max_lane(typical.select(regions.log_masses, Lanes::splat(f64::NEG_INFINITY)));
        let threshold = regions.log_masses[best_lane] - outliers::BASE_MARGIN;
        let significant = !typical & regions.concave_lanes & regions.log_masses.mask_where(|mass| mass > threshold);
        let separate = if self.target.space().discrete_bounds.is_empty() {
            let midpoints: Vec<Lanes> =
                regions.optima.iter().map(|&values| (values + values[best_lane]) * 0.5).collect();
            let lower_ends = regions.log_densities.map(|value| value.min(regions.log_densities[best_lane]));
            let midpoint_densities = self.stats.evaluate_log_density(self.target, &midpoints);
            !(lower_ends - outliers::MIN_VALLEY_DEPTH).simd_lt(midpoint_densities)
        } else {
            !find_lanes_in_same_state(&self.collect_frozen_values(), best_lane)
        };
        let deficits = regions.log_densities - self.batch.chains.state.get_log_density(self.target, &mut self.stats);
        for lane in (significant & separate & deficits.mask_where(|deficit| deficit > margin)).lanes() {
            self.batch.chains.state.set_lane(lane, &columns::extract_lane(&regions.optima, lane));
        }
        significant & separate
    }

    /// Runs a few iterations, and returns the sum of the squares of each partial derivative.
    fn sum_squared_gradients(&mut self) -> Vec<Lanes> {
        let mut sums = vec![Lanes::splat(outliers::MIN_SQUARED_GRADIENT); self.target.space().continuous_count];
        for _ in 0..outliers::GRADIENT_SAMPLE_COUNT {
            self.kernel.apply_transition(self.target, &mut self.batch);
            let gradient = self.batch.chains.state.get_gradient(self.target, &mut self.stats);
            sums.iter_mut().zip(gradient).for_each(|(sum, &derivative)| *sum = *sum + derivative * derivative);
        }
        self.batch.chains.state.reset_step_size_factor();
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn widens_margin_without_gradient() {
        let space = |gradient_cost| ParameterSpace { continuous_count: 4, gradient_cost, ..Default::default() };
        assert_eq!([Some(1.0), None].map(|gradient_cost| compute_margin(&space(gradient_cost))), [23.0, 43.0]);
    }

    #[test]
    fn requires_several_lanes_to_confirm_best_of_many_frozen_states() {
        let build_states = |peer_count: usize| [Lanes::from_fn(|lane| lane.max(peer_count - 1) as f64); 2];
        assert_eq!([2, 3].map(|peer_count| is_state_unconfirmed(&build_states(peer_count), 0)), [true, false]);
        assert!(!is_state_unconfirmed(&build_states(1)[..1], 0), "one integer selects a model");
    }

    #[test]
    fn retains_low_density_lane_in_wide_region() {
        let log_densities = Lanes::from_fn(|lane| if lane < 2 { -50.0 } else { 0.0 });
        let squared_gradients = vec![Lanes::from_fn(|lane| if lane == 0 { 1e-40 } else { 1.0 })];
        let outliers = !find_typical_lanes(log_densities, squared_gradients, 20.0);
        assert_eq!(outliers.lanes().collect::<Vec<_>>(), [1]);
    }
}
