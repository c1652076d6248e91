//! When a population anneals, and the decisions of the flow that is fitted to it.

use essaim_math::LANES;
use essaim_optimize::select_dense_coordinates;
use essaim_target::ParameterSpace;

use super::decisions::RoundStats;
use crate::WeightDiagnostic;
use crate::weights::diagnosis::MIN_FLOW_EFFICIENCY;

/// A scan's point is a start only if its log density is within this of the scan's maximum.
pub(super) const MAX_SCAN_LOG_DENSITY_DEFICIT: f64 = 40.0;

/// Whether a flow applies. A fit is cubic in the dimension at worst.
pub(super) fn can_anneal(space: &ParameterSpace) -> bool {
    const MAX_DIMENSION: usize = 64;

    (1..=MAX_DIMENSION).contains(&space.dimension()) && select_dense_coordinates(space).len() == space.dimension()
}

/// Returns how many modes a search may find before a population anneals instead: with 0, there is no search. By finite
/// differences, each mode takes evaluations in proportion to the squared dimension, in small batches.
pub(super) fn select_max_searched_mode_count(dimension: usize, has_gradient: bool, has_joint_prior: bool) -> usize {
    const MAX_SEARCHED_DIMENSION: usize = 4;

    match dimension {
        _ if has_gradient || !has_joint_prior => usize::MAX,
        0 | 1 => usize::MAX,
        2..=MAX_SEARCHED_DIMENSION => 1,
        _ => 0,
    }
}

/// Whether an annealed population should replace a mixture that has `efficiency` after `round_count` rounds.
pub(super) fn should_abandon_mixture(efficiency: f64, round_count: usize, has_gradient: bool) -> bool {
    const MIN_EFFICIENCY: f64 = 0.15;
    /// Without a gradient, each added component takes hundreds of evaluations.
    const ROUND_LIMITS: [usize; 2] = [3, 12];

    efficiency < MIN_EFFICIENCY && round_count >= ROUND_LIMITS[usize::from(has_gradient)]
}

/// Returns the ESS of a population. In the plane it may have dozens of modes, each of which needs a map of its own.
pub(super) fn select_population_ess(dimension: usize) -> f64 {
    const BASE_ESS: f64 = 512.0;
    const PLANAR_ESS: f64 = 1280.0;

    if dimension <= 2 { PLANAR_ESS } else { BASE_ESS }
}

/// Returns the ESS up to which the weights of a fit are clipped.
pub(super) fn select_min_flow_ess(dimension: usize) -> f64 {
    const BASE_ESS: f64 = 100.0;
    const ESS_PER_COORDINATE: f64 = 12.0;

    BASE_ESS + ESS_PER_COORDINATE * dimension as f64
}

/// The sizes of the rounds that refine a flow, and when they end.
pub(super) struct FlowSchedule {
    round_count: usize,
    /// The rounds in which the evidence did not increase. Each doubles the size of the next.
    stationary_count: usize,
    efficiency: f64,
    log_evidence: Option<f64>,
    frontier_mass: f64,
}

impl FlowSchedule {
    pub fn new(failure_count: usize) -> Self {
        Self {
            round_count: 0,
            stationary_count: failure_count,
            efficiency: 0.0,
            log_evidence: None,
            frontier_mass: 0.0,
        }
    }

    pub fn select_group_count(&self, dimension: usize) -> usize {
        const MIN_DRAW_COUNT: usize = 1024;
        const DRAWS_PER_COORDINATE: usize = 96;
        const MAX_DOUBLING_COUNT: usize = 2;

        ((DRAWS_PER_COORDINATE * dimension).max(MIN_DRAW_COUNT) << self.stationary_count.min(MAX_DOUBLING_COUNT))
            / LANES
    }

    /// Records a round of `draw_count` draws, and returns whether to run another. `frontier_mass` is the fraction of
    /// the mass at higher densities than any point that the round's flow was fitted to.
    pub fn record_round(
        &mut self,
        round: RoundStats,
        log_evidence: f64,
        frontier_mass: f64,
        draw_count: usize,
        target_ess: f64,
    ) -> bool {
        const MAX_ROUND_COUNT: usize = 40;
        const MAX_STATIONARY_COUNT: usize = 8;
        /// A larger increase shows that the flow is still moving towards mass that it had not covered.
        const MAX_LOG_EVIDENCE_INCREASE: f64 = 0.05;
        /// More shows the same for the neck of a funnel, whose last hundredths are within the error of the evidence.
        const MAX_FRONTIER_MASS: f64 = 1e-3;
        /// A round seldom draws that mass, so it is assumed to fall no faster than by this factor.
        const FRONTIER_MASS_DECAY: f64 = 0.35;
        /// Below this, the tails of the weights are seldom light enough for their variance to be estimated.
        const GOOD_EFFICIENCY: f64 = 0.25;
        const MIN_EFFICIENCY_RATIO: f64 = 1.2;
        /// The fraction of the final draws that another round is expected to save, if the last was an improvement.
        const SAVED_FRACTION: f64 = 0.1;

        self.frontier_mass = frontier_mass.max(FRONTIER_MASS_DECAY * self.frontier_mass);
        let is_moving = self.log_evidence.is_none_or(|previous| log_evidence > previous + MAX_LOG_EVIDENCE_INCREASE)
            || self.frontier_mass > MAX_FRONTIER_MASS;
        let is_improving = round.efficiency > MIN_EFFICIENCY_RATIO * self.efficiency;
        let is_cost_effective = SAVED_FRACTION * target_ess / round.efficiency > draw_count as f64;
        self.round_count += 1;
        self.stationary_count += usize::from(!is_moving);
        (self.efficiency, self.log_evidence) = (round.efficiency, Some(log_evidence));
        let should_improve = is_improving && (is_cost_effective || round.efficiency < GOOD_EFFICIENCY);
        (round.has_heavy_weights || is_moving || should_improve)
            && self.round_count < MAX_ROUND_COUNT
            && self.stationary_count < MAX_STATIONARY_COUNT
    }
}

/// Returns the log of the factor that tilts a draw's weight, given the z-score of its log density.
pub(super) fn compute_log_tilt(z_score: f64) -> f64 {
    const TILT_PER_STD_DEV: f64 = 1.5;
    const MAX_Z_SCORE: f64 = 2.5;

    if z_score.is_nan() { 0.0 } else { TILT_PER_STD_DEV * z_score.min(MAX_Z_SCORE) }
}

/// Returns the limit on the ESS of the tilted draws in a fit, relative to that of the others.
pub(super) fn select_tilted_ess_ratio(is_final: bool) -> f64 {
    if is_final { 0.12 } else { 0.5 }
}

/// Whether a population fell behind its temperature, given how far independent draws exceed its log evidence.
pub(super) fn has_population_lagged(log_evidence_deficit: f64) -> bool {
    const MAX_DEFICIT: f64 = 0.5;

    log_evidence_deficit > MAX_DEFICIT
}

/// Whether a population can lose a mode of ordinary width. Its volume falls exponentially with the dimension.
pub(super) fn can_population_lose_modes(dimension: usize) -> bool {
    const MIN_DIMENSION: usize = 5;

    dimension >= MIN_DIMENSION
}

/// Whether to optimize from another group of starts, after `empty_batch_count` consecutive ones without a new mode.
pub(super) fn should_search_again(empty_batch_count: usize, mode_count: usize) -> bool {
    const BATCHES_PER_MODE: usize = 2;
    const MAX_EMPTY_BATCH_COUNT: usize = 8;

    empty_batch_count < (BATCHES_PER_MODE * mode_count).min(MAX_EMPTY_BATCH_COUNT)
}

pub(super) fn diagnose_flow(efficiency: f64) -> Option<WeightDiagnostic> {
    (efficiency < MIN_FLOW_EFFICIENCY).then_some(WeightDiagnostic::NoProposal(efficiency))
}

/// Whether a proposal would almost never draw a particle of the posterior. `log_weight` is the log of π / (Zq).
pub(super) fn is_particle_missed(log_weight: f64) -> bool {
    const MAX_WEIGHT: f64 = 300.0;

    log_weight > MAX_WEIGHT.ln()
}

/// Whether a proposal covers an annealed population and accounts for its evidence. `log_evidence_excess` is the
/// population's log evidence minus the proposal's. Its variance grows with each generation.
pub(super) fn agrees_with_population(missed_fraction: f64, log_evidence_excess: f64, generation_count: usize) -> bool {
    const MAX_MISSED_FRACTION: f64 = 0.01;
    const EXCESS_PER_GENERATION_ROOT: f64 = 0.3;

    missed_fraction <= MAX_MISSED_FRACTION
        && log_evidence_excess < EXCESS_PER_GENERATION_ROOT * (generation_count as f64).sqrt()
}

/// Returns the weights of a flow, of its defensive components, and of a component at each mode that it misses.
/// `relative_masses` are those of the modes, over the flow's.
pub(super) fn select_flow_weights(relative_masses: &[f64]) -> (f64, f64, Vec<f64>) {
    const DEFENSIVE_WEIGHT: f64 = 0.08;
    /// Laplace's estimate of a mass is rough.
    const MASS_RANGE: [f64; 2] = [0.2, 4.0];

    let masses: Vec<f64> = relative_masses.iter().map(|mass| mass.clamp(MASS_RANGE[0], MASS_RANGE[1])).collect();
    let total_mass = 1.0 + masses.iter().sum::<f64>();
    let mode_weights = masses.iter().map(|mass| mass / total_mass).collect();
    ((1.0 - DEFENSIVE_WEIGHT) / total_mass, DEFENSIVE_WEIGHT / total_mass, mode_weights)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anneals_only_continuous_spaces_of_moderate_dimension() {
        let build_space = |continuous_count| ParameterSpace { continuous_count, ..ParameterSpace::default() };
        assert_eq!([0, 1, 64, 65].map(|count| can_anneal(&build_space(count))), [false, true, true, false]);
        assert!(!can_anneal(&ParameterSpace { discrete_bounds: vec![(0.0, 1.0)], ..build_space(3) }));
    }

    #[test]
    fn anneals_first_only_where_mode_search_is_expensive() {
        let select_count = |dimension| select_max_searched_mode_count(dimension, false, true);
        assert_eq!([1, 2, 4, 5].map(select_count), [usize::MAX, 1, 1, 0]);
        assert_eq!(select_max_searched_mode_count(5, true, true), usize::MAX);
        assert_eq!(select_max_searched_mode_count(5, false, false), usize::MAX);
    }

    #[test]
    fn abandons_inefficient_mixture_sooner_without_gradient() {
        assert!(should_abandon_mixture(0.14, 3, false) && should_abandon_mixture(0.14, 12, true));
        assert!(!should_abandon_mixture(0.14, 11, true) && !should_abandon_mixture(0.16, 30, false));
    }

    const ROUND: RoundStats =
        RoundStats { index: 0, efficiency: 0.5, has_heavy_weights: false, ideal_sampling_cost: 0.0 };

    #[test]
    fn refines_flow_twice_and_then_while_it_improves() {
        let should_continue = |round, target_ess| {
            let mut schedule = FlowSchedule::new(0);
            assert!(schedule.record_round(RoundStats { efficiency: 0.1, ..ROUND }, 0.0, 0.0, 1000, target_ess));
            schedule.record_round(round, 0.0, 0.0, 1000, target_ess)
        };
        assert_eq!([4000.0, 6000.0].map(|target_ess| should_continue(ROUND, target_ess)), [false, true]);
        assert!(should_continue(RoundStats { efficiency: 0.2, ..ROUND }, 100.0));
        assert!(should_continue(RoundStats { has_heavy_weights: true, ..ROUND }, 100.0));
    }

    #[test]
    fn refines_flow_while_mass_lies_beyond_its_densest_point() {
        let mut schedule = FlowSchedule::new(0);
        let steps = [0.0, 0.004, 0.0, 0.0009]
            .map(|frontier_mass| schedule.record_round(ROUND, 0.0, frontier_mass, 1000, 100.0));
        assert_eq!(steps, [true, true, true, false]);
    }

    #[test]
    fn doubles_round_size_only_once_evidence_is_stationary() {
        let mut schedule = FlowSchedule::new(0);
        let steps = [0.0, 1.0, 1.0, 1.0, 1.0].map(|log_evidence| {
            (schedule.record_round(ROUND, log_evidence, 0.0, 1000, 100.0), schedule.select_group_count(2))
        });
        assert_eq!(steps, [(true, 128), (true, 128), (false, 256), (false, 512), (false, 512)]);
    }

    #[test]
    fn suspects_population_only_in_many_dimensions() {
        assert_eq!([4, 5].map(can_population_lose_modes), [false, true]);
    }

    #[test]
    fn enlarges_population_in_plane() {
        assert_eq!([2, 3].map(select_population_ess), [1280.0, 512.0]);
    }

    #[test]
    fn searches_longer_among_more_modes() {
        assert!(should_search_again(1, 1) && !should_search_again(2, 1));
        assert!(should_search_again(7, 9) && !should_search_again(8, 9));
    }

    #[test]
    fn requires_coverage_and_evidence_of_population() {
        assert!(agrees_with_population(0.01, 1.4, 25) && agrees_with_population(0.0, -5.0, 25));
        assert!(!agrees_with_population(0.02, 0.0, 25) && !agrees_with_population(0.0, 1.6, 25));
    }

    #[test]
    fn weights_missed_modes_by_clamped_mass() {
        assert_eq!(select_flow_weights(&[]), (0.92, 0.08, vec![]));
        assert_eq!(select_flow_weights(&[3.0, 100.0]), (0.115, 0.01, vec![0.375, 0.5]));
    }
}
