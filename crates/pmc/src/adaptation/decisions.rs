//! The decisions of adaptation, as pure functions with their thresholds.
//!
//! Efficiency is the Kish ESS per draw. Costs are in estimated nanoseconds.

use essaim_math::LANES;
use essaim_optimize::MAJOR_LOG_MASS_DEFICIT;

use super::AdaptationOptions;
use crate::mixture::LAYER_COUNT;
use crate::weights::diagnosis::{MAX_PARETO_K, MIN_ADAPTED_EFFICIENCY};
use crate::{AdaptationTarget, WeightDiagnostic};

/// The cost of processing one group of draws after it is weighted.
pub(super) const GROUP_OVERHEAD_NS: f64 = 150.0;
/// The efficiency of an exact fit, given its defensive layers.
const MAX_EFFICIENCY: f64 = 0.95;

/// Returns the cost of drawing `ess` with equal weights and a proposal that costs nothing.
pub(super) fn estimate_min_sampling_cost(ess: f64, density_cost: f64) -> f64 {
    ess / LANES as f64 * (density_cost + GROUP_OVERHEAD_NS)
}

/// Returns a diagnostic if adaptation should not start.
pub(super) fn diagnose_problem_size(
    dimension: usize,
    dense_count: usize,
    min_sampling_cost: f64,
    cost_budget: f64,
) -> Option<WeightDiagnostic> {
    // Beyond these, the weights degenerate and a fit would take minutes.
    const MAX_DENSE_COUNT: usize = 300;
    const MAX_DIMENSION: usize = 5000;
    /// The cost of all matrix factorizations of a fit, per cubed dense dimension.
    const CUBIC_COST_NS: f64 = 10.0;

    if dense_count > MAX_DENSE_COUNT || dimension > MAX_DIMENSION {
        return Some(WeightDiagnostic::NoProposal(0.0));
    }
    let min_cost = min_sampling_cost + CUBIC_COST_NS * (dense_count as f64).powi(3);
    (min_cost > cost_budget).then_some(WeightDiagnostic::CostExceeded)
}

pub(super) fn select_mode_search_budget(min_sampling_cost: f64) -> f64 {
    const BASE_BUDGET_NS: f64 = 5e4;
    const MAX_EXTRA_BUDGET_NS: f64 = 1e5;
    const SAMPLING_COST_FRACTION: f64 = 0.1;

    (SAMPLING_COST_FRACTION * min_sampling_cost).min(MAX_EXTRA_BUDGET_NS) + BASE_BUDGET_NS
}

/// Whether the best point of the mode search indicates a density that never decreases, as an improper one does. At
/// such extremes, rounding error can make the weights look equal.
pub(super) fn has_search_diverged(has_converged: bool, log_density: f64, max_scale: f64) -> bool {
    const MAX_ABS_LOG_DENSITY: f64 = 1e13;
    const MAX_SCALE: f64 = 1e20;

    !has_converged && (log_density.abs() > MAX_ABS_LOG_DENSITY || max_scale > MAX_SCALE)
}

/// Whether a mode has a significant fraction of the evidence, and the mixture would almost never propose it.
/// `log_weight` is the log of π / (Zq) at the mode.
pub(super) fn is_mode_missed(log_mass: f64, log_evidence: f64, log_weight: f64) -> bool {
    log_mass > log_evidence - MAJOR_LOG_MASS_DEFICIT && is_point_missed(log_weight)
}

/// Whether a proposal would almost never reach a point at which π / (Zq) has this logarithm.
pub(super) fn is_point_missed(log_weight: f64) -> bool {
    const MAX_LOG_WEIGHT: f64 = 8.0;

    log_weight > MAX_LOG_WEIGHT
}

/// The size of a mixture.
#[derive(Clone, Copy)]
pub(super) struct MixtureSize {
    pub dense_count: usize,
    pub conditional_count: usize,
    pub component_count: usize,
}

/// Returns the group count of a round: enough to update every component, and more if the final sample will be large.
pub(super) fn select_round_size(
    size: MixtureSize,
    options: AdaptationOptions,
    round_index: usize,
    efficiency: f64,
) -> usize {
    const GROUPS_PER_DENSE_COORDINATE: usize = 2;
    const CONDITIONAL_COORDINATES_PER_GROUP: usize = 2;
    const BASE_GROUPS_PER_COMPONENT: usize = 8;
    const MIN_GROUP_COUNT: usize = 32;
    const MAX_COUNTED_COMPONENTS: usize = 4;
    /// A round grows to this fraction of the final sample, up to a base count plus the groups of a few components.
    const FINAL_SAMPLE_FRACTION: f64 = 0.1;
    const GROWTH_LIMIT_BASE_GROUPS: usize = 192;
    const GROWTH_LIMIT_COMPONENTS: usize = 2;

    let groups_per_component = GROUPS_PER_DENSE_COORDINATE * size.dense_count
        + size.conditional_count / CONDITIONAL_COORDINATES_PER_GROUP
        + BASE_GROUPS_PER_COMPONENT;
    let required_count = (groups_per_component * size.component_count)
        .clamp(MIN_GROUP_COUNT, MIN_GROUP_COUNT + MAX_COUNTED_COMPONENTS * groups_per_component);
    let efficiency = if round_index == 0 && options.failure_count == 0 { 1.0 } else { efficiency };
    let proportional_count = FINAL_SAMPLE_FRACTION * options.target.ess / efficiency / LANES as f64;
    let growth_limit = GROWTH_LIMIT_BASE_GROUPS + GROWTH_LIMIT_COMPONENTS * groups_per_component;
    // Each failed fit doubles the required count.
    (required_count << options.failure_count).max(proportional_count.min(growth_limit as f64) as usize)
}

/// Returns the ESS that an EM step needs, and up to which the weights are clipped. It is at most one per group.
pub(super) fn select_min_ess(size: MixtureSize, group_count: usize) -> f64 {
    const BASE_ESS: f64 = 20.0;
    const ESS_PER_DENSE_COORDINATE: f64 = 2.0;
    const ESS_PER_CONDITIONAL_COORDINATE: f64 = 0.5;

    let ess = BASE_ESS
        + ESS_PER_DENSE_COORDINATE * size.dense_count as f64
        + ESS_PER_CONDITIONAL_COORDINATE * size.conditional_count as f64;
    ess.min(group_count as f64)
}

/// Whether a round's weights are too variable to stop adaptation. The fraction is the largest term of Σw².
pub(super) fn has_heavy_weights(ess: f64, max_squared_fraction: f64, pareto_k: Option<f64>) -> bool {
    const MIN_ESS: f64 = 30.0;
    const LARGE_FRACTION: f64 = 0.05;
    const DOMINANT_FRACTION: f64 = 0.2;

    let has_heavy_tail = max_squared_fraction > LARGE_FRACTION && pareto_k.is_none_or(|k| k > MAX_PARETO_K);
    ess < MIN_ESS || max_squared_fraction > DOMINANT_FRACTION || has_heavy_tail
}

/// The measurements of one round, before the mixture is updated.
#[derive(Clone, Copy)]
pub(super) struct RoundStats {
    pub index: usize,
    pub efficiency: f64,
    pub has_heavy_weights: bool,
    /// The cost of drawing the target ESS from this round's mixture, at an efficiency of 1.
    pub ideal_sampling_cost: f64,
}

impl RoundStats {
    fn project_sampling_cost(self, efficiency: f64) -> f64 {
        self.ideal_sampling_cost / efficiency
    }

    /// Returns the reduction of the sampling cost if the efficiency rose to `efficiency`.
    fn project_saving(self, efficiency: f64) -> f64 {
        self.project_sampling_cost(self.efficiency) - self.project_sampling_cost(efficiency)
    }
}

/// Whether even an exact fit would save less than one update costs. `pass_cost` is one evaluation of the mixture at the
/// round's draws.
pub(super) fn should_stop_before_update(round: RoundStats, has_non_mode_components: bool, pass_cost: f64) -> bool {
    const PASSES_PER_UPDATE: f64 = 6.0;

    !round.has_heavy_weights
        && !has_non_mode_components
        && round.project_saving(MAX_EFFICIENCY) < PASSES_PER_UPDATE * pass_cost
}

/// Whether to abort after a round in which all pooled weights are zero.
pub(super) fn should_abort_on_zero_weights(round_index: usize) -> bool {
    const MAX_RETRIES: usize = 2;

    round_index >= MAX_RETRIES
}

/// The maximum number of coordinates in which components are added. In more, a large weight is mostly sampling noise,
/// and a component at its point covers no other draw.
const MAX_DIMENSION_FOR_NEW_COMPONENTS: usize = 16;

/// Whether to add components at the draws with the largest weights.
pub(super) fn should_add_components(round: RoundStats, size: MixtureSize, round_cost: f64) -> bool {
    /// Discrete coordinates have no curvature to shape a component, and are expensive to evaluate, so EM runs first.
    const MIN_DISCRETE_ROUND_INDEX: usize = 2;
    const MIN_SAVING_IN_ROUNDS: f64 = 2.0;

    let is_needed = if size.dense_count > 0 {
        round.has_heavy_weights || round.project_saving(MAX_EFFICIENCY) > MIN_SAVING_IN_ROUNDS * round_cost
    } else {
        round.has_heavy_weights && round.index >= MIN_DISCRETE_ROUND_INDEX
    };
    is_needed && size.dense_count + size.conditional_count <= MAX_DIMENSION_FOR_NEW_COMPONENTS
}

/// Whether to search for uncovered mass beyond the draws.
pub(super) fn should_search_tails(
    is_adding_components: bool,
    has_non_mode_components: bool,
    dense_count: usize,
) -> bool {
    (is_adding_components || has_non_mode_components) && (1..=MAX_DIMENSION_FOR_NEW_COMPONENTS).contains(&dense_count)
}

/// The mixture's moments reduce the variance of an EM step only if it is already close to the target.
pub(super) fn should_use_control_variate(efficiency: f64, is_clipped: bool) -> bool {
    const MIN_EFFICIENCY: f64 = 0.2;

    !is_clipped && efficiency > MIN_EFFICIENCY
}

/// Returns the floors of the radial layers' weights. A posterior that failed a fit or needed extra components may have
/// more undetected mass, so it gets a heavier defensive layer.
pub(super) fn select_min_layer_weights(failure_count: usize, has_non_mode_components: bool) -> [f64; LAYER_COUNT] {
    const MIN_NORMAL_WEIGHT: f64 = 0.05;
    const MIN_STUDENT_WEIGHT: f64 = 0.1;
    const MIN_DEFENSIVE_WEIGHT: f64 = 0.02;
    const MULTIPLIER_INCREMENT: usize = 2;

    let multiplier = 1 + MULTIPLIER_INCREMENT * (failure_count + usize::from(has_non_mode_components));
    [MIN_NORMAL_WEIGHT, MIN_STUDENT_WEIGHT, MIN_DEFENSIVE_WEIGHT * multiplier as f64]
}

/// Returns the unnormalized weight of a component with estimated `mass`, or `None` to remove it. A floor ensures that
/// the next round draws from it. Clipped weights cannot show that a mode is negligible.
pub(super) fn select_component_weight(
    mass: f64,
    max_mass: f64,
    component_count: usize,
    is_mode_component: bool,
    is_clipped: bool,
) -> Option<f64> {
    const SUM_OF_FLOORS: f64 = 0.05;
    const CLIPPED_MODE_FLOOR_FACTOR: f64 = 4.0;
    const MIN_RELATIVE_MASS: f64 = 1e-4;
    const MIN_RELATIVE_MODE_MASS: f64 = 1e-6;

    let floor = SUM_OF_FLOORS / component_count as f64;
    let (min_relative_mass, floor) = match (is_mode_component, is_clipped) {
        (false, _) => (MIN_RELATIVE_MASS, floor),
        (true, false) => (MIN_RELATIVE_MODE_MASS, floor),
        (true, true) => (0.0, CLIPPED_MODE_FLOOR_FACTOR * floor),
    };
    (mass >= min_relative_mass * max_mass).then(|| mass.max(floor))
}

/// Counts the rounds since the last improvement.
#[derive(Clone, Copy, Default)]
pub(super) struct StallCounter {
    pub stalled_round_count: usize,
    max_efficiency: f64,
    reference_log_mean_weight: Option<f64>,
}

impl StallCounter {
    /// Returns the state after a round. While weights are clipped, the ESS is uninformative but their mean increases.
    pub fn record_round(self, efficiency: f64, log_mean_weight: f64, is_clipped: bool) -> Self {
        const MIN_LOG_MEAN_INCREASE: f64 = 0.3;
        const MIN_EFFICIENCY_RATIO: f64 = 1.1;

        let has_higher_mean =
            self.reference_log_mean_weight.is_none_or(|reference| log_mean_weight > reference + MIN_LOG_MEAN_INCREASE);
        let has_higher_efficiency = !is_clipped && efficiency > MIN_EFFICIENCY_RATIO * self.max_efficiency;
        Self {
            stalled_round_count: if has_higher_mean || has_higher_efficiency {
                0
            } else {
                self.stalled_round_count + 1
            },
            max_efficiency: self.max_efficiency.max(efficiency),
            reference_log_mean_weight: has_higher_mean.then_some(log_mean_weight).or(self.reference_log_mean_weight),
        }
    }
}

/// The state of adaptation after a round has updated the mixture.
#[derive(Clone, Copy)]
pub(super) struct UpdateStats {
    pub added_component_count: usize,
    pub predicted_efficiency: f64,
    pub is_clipped: bool,
    pub stalled_round_count: usize,
    pub round_cost: f64,
    pub cumulative_cost: f64,
}

#[derive(Debug, PartialEq)]
pub(super) enum StopReason {
    /// It holds the expected efficiency of the updated mixture.
    Converged(f64),
    BudgetExceeded,
    Stalled,
}

/// Returns the reason to stop after an update, if there is one.
pub(super) fn check_stopping_rule(
    round: RoundStats,
    update: UpdateStats,
    options: AdaptationOptions,
) -> Option<StopReason> {
    /// The fraction of the last update's predicted saving that another round is expected to add.
    const NEXT_SAVING_FRACTION: f64 = 0.5;
    const STALLED_ROUNDS_TO_CONVERGE: usize = 3;
    const STALLED_ROUNDS_TO_ABORT: usize = 6;
    /// Adaptation may use more of the budget if sampling would fit in it after this gain in efficiency.
    const ASSUMED_EFFICIENCY_GAIN: f64 = 2.0;
    const BUDGET_FRACTION_IF_FEASIBLE: f64 = 0.5;
    const BUDGET_FRACTION_IF_INFEASIBLE: f64 = 0.15;

    let best_efficiency = update.predicted_efficiency.max(round.efficiency);
    let next_saving = NEXT_SAVING_FRACTION * round.project_saving(update.predicted_efficiency);
    let has_converged = (update.added_component_count == 0 && next_saving < update.round_cost)
        || update.stalled_round_count >= STALLED_ROUNDS_TO_CONVERGE;
    if has_converged && !round.has_heavy_weights && round.index >= options.failure_count {
        return Some(StopReason::Converged((round.efficiency * best_efficiency).sqrt()));
    }
    let budget = options.target.cost_budget;
    let is_feasible =
        round.project_sampling_cost(best_efficiency * ASSUMED_EFFICIENCY_GAIN) < budget && !update.is_clipped;
    let budget_fraction = if is_feasible { BUDGET_FRACTION_IF_FEASIBLE } else { BUDGET_FRACTION_IF_INFEASIBLE };
    if update.cumulative_cost > budget * budget_fraction {
        return Some(StopReason::BudgetExceeded);
    }
    (update.stalled_round_count >= STALLED_ROUNDS_TO_ABORT).then_some(StopReason::Stalled)
}

/// Returns a diagnostic if the final mixture is too inefficient, or too expensive at `group_cost` per group of draws.
pub(super) fn diagnose_final_mixture(
    efficiency: f64,
    last_round_ess: Option<f64>,
    group_cost: f64,
    target: AdaptationTarget,
) -> Option<WeightDiagnostic> {
    const MIN_LAST_ROUND_ESS: f64 = 10.0;

    if efficiency < MIN_ADAPTED_EFFICIENCY || last_round_ess.is_some_and(|ess| ess < MIN_LAST_ROUND_ESS) {
        return Some(WeightDiagnostic::NoProposal(efficiency));
    }
    let sampling_cost = target.ess / LANES as f64 * group_cost / efficiency;
    (sampling_cost > target.cost_budget).then_some(WeightDiagnostic::CostExceeded)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::WeightDiagnostic::{CostExceeded, NoProposal};

    const SIZE: MixtureSize = MixtureSize { dense_count: 4, conditional_count: 4, component_count: 1 };
    /// Sampling costs 1900, and an exact fit would save 900.
    const ROUND: RoundStats =
        RoundStats { index: 0, efficiency: 0.5, has_heavy_weights: false, ideal_sampling_cost: 950.0 };
    const HEAVY_ROUND: RoundStats = RoundStats { has_heavy_weights: true, ..ROUND };
    /// Another round is expected to save 450.
    const UPDATE: UpdateStats = UpdateStats {
        added_component_count: 0,
        predicted_efficiency: 0.95,
        is_clipped: false,
        stalled_round_count: 0,
        round_cost: 440.0,
        cumulative_cost: 440.0,
    };

    fn build_options(ess: f64, cost_budget: f64, failure_count: usize) -> AdaptationOptions {
        let target = AdaptationTarget { ess, cost_budget };
        AdaptationOptions { failure_count, ..AdaptationOptions::new(target) }
    }

    #[test]
    fn rejects_large_or_expensive_problems() {
        assert_eq!(diagnose_problem_size(5000, 300, 0.0, f64::INFINITY), None);
        assert_eq!(diagnose_problem_size(5001, 1, 0.0, f64::INFINITY), Some(NoProposal(0.0)));
        assert_eq!(diagnose_problem_size(301, 301, 0.0, 1.0), Some(NoProposal(0.0)));
        assert_eq!(diagnose_problem_size(10, 10, 500.0, 10_500.0), None);
        assert_eq!(diagnose_problem_size(10, 10, 501.0, 10_500.0), Some(CostExceeded));
    }

    #[test]
    fn caps_mode_search_budget() {
        assert_eq!(select_mode_search_budget(estimate_min_sampling_cost(4000.0, 50.0)), 6e4);
        assert_eq!(select_mode_search_budget(1e9), 1.5e5);
    }

    #[test]
    fn detects_divergence_only_without_convergence() {
        assert!(has_search_diverged(false, -2e13, 1.0));
        assert!(has_search_diverged(false, 0.0, 2e20));
        assert!(!has_search_diverged(false, 9e12, 9e19));
        assert!(!has_search_diverged(true, 2e13, 2e20));
    }

    #[test]
    fn reports_missed_mode_only_with_significant_mass() {
        assert!(is_mode_missed(-14.9, -10.0, 8.1));
        assert!(!is_mode_missed(-15.1, -10.0, 8.1));
        assert!(!is_mode_missed(-14.9, -10.0, 7.9));
    }

    #[test]
    fn scales_round_size_with_components_failures_and_final_sample() {
        let select_for_components = |component_count, failure_count| {
            let size = MixtureSize { component_count, ..SIZE };
            select_round_size(size, build_options(8.0, 1.0, failure_count), 0, 1.0)
        };
        assert_eq!([1, 3, 40].map(|count| select_for_components(count, 0)), [32, 54, 104]);
        assert_eq!(select_for_components(3, 2), 216);
        let options = build_options(4000.0, 1.0, 0);
        assert_eq!(select_round_size(SIZE, options, 0, 0.5), 50);
        assert_eq!(select_round_size(SIZE, options, 1, 0.5), 100);
        assert_eq!(select_round_size(SIZE, options, 1, 0.01), 228);
    }

    #[test]
    fn limits_min_ess_to_group_count() {
        assert_eq!(select_min_ess(SIZE, 100), 30.0);
        assert_eq!(select_min_ess(SIZE, 12), 12.0);
    }

    #[test]
    fn detects_heavy_round_weights() {
        assert!(!has_heavy_weights(30.0, 0.19, Some(0.69)));
        assert!(!has_heavy_weights(30.0, 0.04, None));
        assert!(has_heavy_weights(29.0, 0.01, Some(0.0)));
        assert!(has_heavy_weights(30.0, 0.21, Some(0.0)));
        assert!(has_heavy_weights(30.0, 0.06, Some(0.71)));
        assert!(has_heavy_weights(30.0, 0.06, None));
    }

    #[test]
    fn skips_update_that_costs_more_than_it_can_save() {
        assert!(should_stop_before_update(ROUND, false, 151.0));
        assert!(!should_stop_before_update(ROUND, false, 149.0));
        assert!(!should_stop_before_update(ROUND, true, 151.0));
        assert!(!should_stop_before_update(HEAVY_ROUND, false, 151.0));
    }

    #[test]
    fn retries_zero_weights_twice() {
        assert_eq!([0, 1, 2].map(should_abort_on_zero_weights), [false, false, true]);
    }

    #[test]
    fn adds_components_for_heavy_weights_or_large_saving() {
        assert!(should_add_components(ROUND, SIZE, 449.0));
        assert!(!should_add_components(ROUND, SIZE, 451.0));
        assert!(should_add_components(HEAVY_ROUND, MixtureSize { dense_count: 12, ..SIZE }, 451.0));
        assert!(!should_add_components(HEAVY_ROUND, MixtureSize { dense_count: 13, ..SIZE }, 0.0));
    }

    #[test]
    fn delays_new_components_without_dense_coordinates() {
        let size = MixtureSize { dense_count: 0, ..SIZE };
        assert!(!should_add_components(RoundStats { index: 1, ..HEAVY_ROUND }, size, 0.0));
        assert!(should_add_components(RoundStats { index: 2, ..HEAVY_ROUND }, size, 0.0));
        assert!(!should_add_components(RoundStats { index: 2, ..ROUND }, size, 0.0));
    }

    #[test]
    fn searches_tails_of_irregular_low_dimensional_targets() {
        assert_eq!([0, 1, 16, 17].map(|count| should_search_tails(true, false, count)), [false, true, true, false]);
        assert!(should_search_tails(false, true, 2));
        assert!(!should_search_tails(false, false, 2));
    }

    #[test]
    fn uses_control_variate_only_near_target() {
        assert!(should_use_control_variate(0.21, false));
        assert!(!should_use_control_variate(0.19, false));
        assert!(!should_use_control_variate(0.9, true));
    }

    #[test]
    fn raises_defensive_weight_after_failures() {
        assert_eq!(select_min_layer_weights(0, false), [0.05, 0.1, 0.02]);
        assert_eq!(select_min_layer_weights(1, true), [0.05, 0.1, 0.1]);
    }

    #[test]
    fn removes_negligible_components_and_floors_other_weights() {
        assert_eq!(select_component_weight(0.3, 1.0, 2, false, false), Some(0.3));
        assert_eq!(select_component_weight(2e-4, 1.0, 2, false, false), Some(0.025));
        assert_eq!(select_component_weight(9e-5, 1.0, 2, false, true), None);
        assert_eq!(select_component_weight(2e-6, 1.0, 2, true, false), Some(0.025));
        assert_eq!(select_component_weight(9e-7, 1.0, 2, true, false), None);
        assert_eq!(select_component_weight(0.0, 1.0, 2, true, true), Some(0.1));
    }

    #[test]
    fn counts_rounds_without_improvement() {
        let first = StallCounter::default().record_round(0.5, 0.0, false);
        assert_eq!(first.stalled_round_count, 0);
        let stalled = first.record_round(0.54, 0.29, false);
        assert_eq!(stalled.stalled_round_count, 1);
        assert_eq!(stalled.record_round(0.6, 0.0, false).stalled_round_count, 0);
        assert_eq!(stalled.record_round(0.6, 0.0, true).stalled_round_count, 2);
        assert_eq!(stalled.record_round(0.1, 0.31, true).stalled_round_count, 0);
    }

    #[test]
    fn converges_when_next_round_costs_more_than_it_saves() {
        let options = build_options(4000.0, f64::INFINITY, 0);
        let expensive = UpdateStats { round_cost: 460.0, ..UPDATE };
        assert_eq!(check_stopping_rule(ROUND, UPDATE, options), None);
        assert_eq!(check_stopping_rule(ROUND, expensive, options), Some(StopReason::Converged(0.475f64.sqrt())));
        assert_eq!(check_stopping_rule(ROUND, UpdateStats { added_component_count: 1, ..expensive }, options), None);
        assert_eq!(check_stopping_rule(HEAVY_ROUND, expensive, options), None);
        assert_eq!(check_stopping_rule(ROUND, expensive, build_options(4000.0, f64::INFINITY, 1)), None);
    }

    #[test]
    fn stops_after_stalled_rounds() {
        let check_stall = |round, stalled_round_count| {
            let update = UpdateStats { stalled_round_count, ..UPDATE };
            check_stopping_rule(round, update, build_options(4000.0, f64::INFINITY, 0))
        };
        assert_eq!(check_stall(ROUND, 2), None);
        assert_eq!(check_stall(ROUND, 3), Some(StopReason::Converged(0.475f64.sqrt())));
        assert_eq!(check_stall(HEAVY_ROUND, 5), None);
        assert_eq!(check_stall(HEAVY_ROUND, 6), Some(StopReason::Stalled));
    }

    #[test]
    fn allows_larger_budget_fraction_if_sampling_is_feasible() {
        let exceeds_budget = |cumulative_cost, budget, is_clipped| {
            let update = UpdateStats { cumulative_cost, is_clipped, ..UPDATE };
            check_stopping_rule(ROUND, update, build_options(4000.0, budget, 0)) == Some(StopReason::BudgetExceeded)
        };
        assert_eq!([490.0, 510.0].map(|cost| exceeds_budget(cost, 1000.0, false)), [false, true]);
        assert_eq!([140.0, 160.0].map(|cost| exceeds_budget(cost, 1000.0, true)), [false, true]);
        assert_eq!([510.0, 490.0].map(|budget| exceeds_budget(100.0, budget, false)), [false, true]);
    }

    #[test]
    fn rejects_inefficient_or_expensive_final_mixture() {
        let target = AdaptationTarget { ess: 800.0, cost_budget: 2000.0 };
        assert_eq!(diagnose_final_mixture(0.5, Some(10.0), 10.0, target), None);
        assert_eq!(diagnose_final_mixture(0.5, Some(10.0), 11.0, target), Some(CostExceeded));
        assert_eq!(diagnose_final_mixture(0.5, Some(9.0), 10.0, target), Some(NoProposal(0.5)));
        assert_eq!(diagnose_final_mixture(0.09, None, 1.0, target), Some(NoProposal(0.09)));
    }
}
