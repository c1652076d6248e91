//! Windowed adaptation of Hamiltonian kernels: the schedule for the metric, the step size and the length.

use essaim_math::{Lanes, Mask, columns};
use essaim_target::{ParameterSpace, Target};
use serde::{Deserialize, Serialize};

use super::{Buffers, Hamiltonian};
use crate::adaptation::metric::{FitBudget, MetricSample};
use crate::adaptation::step_size::StepSizeAdapter;
use crate::adaptation::trajectory_length::{CostParams, LengthEstimator, MAX_STEP_SIZE_RATIO};
use crate::dynamics::integrator::TransitionInfo;
use crate::dynamics::metric::Metric;
use crate::dynamics::{MAX_STEP_COUNT, MAX_TREE_DEPTH};
use crate::{AdaptationWindow, ChainState, KernelStats};

/// The initial budget for fitting metrics is a constant plus the cost of some gradients.
const INITIAL_FIT_BUDGET: f64 = 5e4;
const INITIAL_FIT_BUDGET_IN_GRADIENTS: f64 = 100.0;
/// The fraction of each window's cost that is added to that budget.
const FIT_BUDGET_FRACTION: f64 = 0.5;
/// A metric may add to each step a multiple of the cost of a step under a diagonal metric. The multiple is the mean
/// number of steps over `REFERENCE_STEP_COUNT`, within the bounds.
const DIAGONAL_STEP_COST_PER_COORDINATE: f64 = 4.0;
const REFERENCE_STEP_COUNT: f64 = 5.0;
const MIN_METRIC_COST_MULTIPLE: f64 = 0.7;
const MAX_METRIC_COST_MULTIPLE: f64 = 8.0;
/// The values of [`FitBudget::max_variance_ratio`].
const MAX_VARIANCE_RATIO: f64 = 100.0;
const MAX_VARIANCE_RATIO_WITH_BOUNDARY: f64 = 2.0;
const MAX_INITIAL_VARIANCE_RATIO: f64 = 1e4;

/// The displacements of the finite differences for the initial metric, each in the units of the metric so far.
const DIAGONAL_PROBE_DISTANCES: [f64; 2] = [1e-5, 0.1];
const DENSE_PROBE_DISTANCE: f64 = 0.3;
const DIAGONAL_PROBE_SHRINKAGE: f64 = 1e-30;
const MIN_DENSE_PROBE_COUNT: usize = 2;
const PROBE_POINTS_PER_COORDINATE: usize = 4;

/// The tree depth in the first window. It grows by one in each, since long trajectories are wasted under early metrics.
const INITIAL_TREE_DEPTH: u32 = 3;
/// The number of snapshots in a window is `MAX_SAMPLE_SIZE` over the dimension, within the bounds.
const MAX_SAMPLE_SIZE: usize = 50_000;
const MIN_SNAPSHOT_COUNT: usize = 12;
const MAX_SNAPSHOT_COUNT: usize = 200;
/// The terminal window is short and noisy, so it changes the step size only to this fraction or less.
const MAX_TERMINAL_STEP_SIZE_RATIO: f64 = 0.8;
/// The time of exploratory trajectories over the selected time.
const EXPLORATION_TIME_RATIO: f64 = 2.0;

/// The state that persists across windows.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct AdaptationState {
    pub step_size_adapter: StepSizeAdapter,
    /// The remaining budget for fitting metrics.
    fit_budget: f64,
    /// The time of every other trajectory, while a longer one may be better.
    exploration_time: Option<f64>,
    /// The number of completed windows.
    pub window_count: usize,
}

impl AdaptationState {
    pub fn new(step_size: f64) -> Self {
        let step_size_adapter = StepSizeAdapter::new(step_size);
        Self { step_size_adapter, fit_budget: 0.0, exploration_time: None, window_count: 0 }
    }
}

/// The settings and the statistics of one window.
pub(super) struct WindowAccumulator {
    pub length_estimator: Option<LengthEstimator>,
    pub max_step_count: usize,
    /// The kernel's step size over the adapter's.
    pub step_size_ratio: f64,
    exploration_time: Option<f64>,
    initial_step_size: f64,
    sample: MetricSample,
    /// The number of iterations between snapshots.
    snapshot_interval: usize,
    accepted_since_snapshot: Mask,
    iteration_count: usize,
    step_count: usize,
    cost: f64,
    target_properties: TargetProperties,
}

/// The properties of the target that the end of a window needs.
#[derive(Clone, Copy)]
struct TargetProperties {
    gradient_cost: f64,
    has_support_boundary: bool,
}

impl From<&ParameterSpace> for TargetProperties {
    fn from(space: &ParameterSpace) -> Self {
        Self { gradient_cost: space.gradient_cost.unwrap_or(0.0), has_support_boundary: space.has_support_boundary }
    }
}

impl WindowAccumulator {
    /// Returns the time of the next trajectory, if it is exploratory.
    pub fn get_exploration_time(&self) -> Option<f64> {
        self.exploration_time.filter(|_| self.iteration_count % 2 == 1)
    }

    pub fn record_iteration(&mut self, metric: &Metric, state: &ChainState, info: &TransitionInfo, cost: f64) {
        self.iteration_count += 1;
        self.step_count += info.step_count;
        self.cost += cost;
        self.accepted_since_snapshot = self.accepted_since_snapshot | info.accepted;
        if self.iteration_count.is_multiple_of(self.snapshot_interval) {
            self.sample.push(&metric.coordinates, &state.point, &state.gradient);
            self.sample.log_densities.extend(state.log_density);
            self.sample.distinct_count += std::mem::take(&mut self.accepted_since_snapshot).count() as f64;
        }
    }
}

/// Returns the cost that a metric may add to each step. The longer the trajectories, the more a better metric saves.
fn compute_max_metric_cost(gradient_cost: f64, dimension: usize, mean_step_count: f64) -> f64 {
    let multiple = (mean_step_count / REFERENCE_STEP_COUNT).clamp(MIN_METRIC_COST_MULTIPLE, MAX_METRIC_COST_MULTIPLE);
    (gradient_cost + DIAGONAL_STEP_COST_PER_COORDINATE * dimension as f64) * multiple
}

fn compute_max_step_count(window_index: usize) -> usize {
    1 << (INITIAL_TREE_DEPTH + window_index as u32).min(MAX_TREE_DEPTH)
}

fn compute_snapshot_interval(window_length: usize, dimension: usize) -> usize {
    window_length.div_ceil((MAX_SAMPLE_SIZE / dimension).clamp(MIN_SNAPSHOT_COUNT, MAX_SNAPSHOT_COUNT))
}

impl Hamiltonian {
    fn build_fit_budget(&self, target: TargetProperties, mean_step_count: f64, is_multimodal: bool) -> FitBudget {
        FitBudget {
            max_fit_cost: self.adaptation.fit_budget,
            max_step_cost: compute_max_metric_cost(target.gradient_cost, self.metric.dimension(), mean_step_count),
            unstandardized_count: self.unstandardized_count,
            max_variance_ratio: if target.has_support_boundary {
                MAX_VARIANCE_RATIO_WITH_BOUNDARY
            } else {
                MAX_VARIANCE_RATIO
            },
            is_multimodal,
        }
    }

    /// Fits the initial metric to the local curvature, by finite differences of the gradient.
    pub(super) fn initialize_metric(
        &mut self,
        target: &mut dyn Target,
        state: &mut ChainState,
        stats: &mut KernelStats,
    ) {
        let properties = TargetProperties::from(target.space());
        state.get_gradient(target, stats);
        self.adaptation.fit_budget = INITIAL_FIT_BUDGET + INITIAL_FIT_BUDGET_IN_GRADIENTS * properties.gradient_cost;
        let budget = FitBudget {
            max_variance_ratio: MAX_INITIAL_VARIANCE_RATIO,
            ..self.build_fit_budget(properties, 0.0, false)
        };
        for distance in DIAGONAL_PROBE_DISTANCES {
            let mut sample = self.probe_curvature(distance, 1, target, state, stats);
            sample.fit_diagonal(&mut self.metric, budget, DIAGONAL_PROBE_SHRINKAGE);
        }
        let point_count = (PROBE_POINTS_PER_COORDINATE * self.unstandardized_count) as f64;
        let block_size = budget.select_block(self.unstandardized_count, point_count).map_or(0, |(size, _)| size);
        let probe_count = MIN_DENSE_PROBE_COUNT + PROBE_POINTS_PER_COORDINATE * block_size / essaim_math::LANES;
        let sample = self.probe_curvature(DENSE_PROBE_DISTANCE, probe_count, target, state, stats);
        stats.cost += sample.fit_metric(&mut self.metric, budget);
    }

    /// Returns random displacements of about `distance` and the resulting changes in the gradient, both over `distance`.
    fn probe_curvature(
        &mut self,
        distance: f64,
        probe_count: usize,
        target: &mut dyn Target,
        state: &mut ChainState,
        stats: &mut KernelStats,
    ) -> MetricSample {
        let scratch = &mut self.buffers.get_or_init(Buffers::default).scratch;
        let (mut sample, mut momentum, mut gradient) = (MetricSample::default(), Vec::new(), state.gradient.clone());
        for _ in 0..probe_count {
            let mut point = state.point.clone();
            self.metric.draw_momentum(&mut momentum, &mut state.stream, scratch);
            self.metric.update_position(&mut point, Lanes::splat(distance), &momentum, scratch);
            target.log_density_and_gradient(&point, &mut gradient);
            stats.count_gradients(target, 1);
            let finite = columns::dot(&gradient, &gradient).mask_where(f64::is_finite);
            for (values, origin) in [(&mut point, &state.point), (&mut gradient, &state.gradient)] {
                columns::copy_where(values, !finite, origin);
                columns::add_scaled(values, Lanes::splat(-1.0), origin);
                columns::scale(values, Lanes::splat(distance.recip()));
            }
            sample.push(&self.metric.coordinates, &point, &gradient);
            sample.distinct_count += finite.count() as f64;
        }
        sample
    }

    pub(super) fn create_accumulator(
        &self,
        window: &AdaptationWindow,
        space: &ParameterSpace,
        point: &[Lanes],
    ) -> WindowAccumulator {
        let terminal = WindowAccumulator {
            length_estimator: None,
            max_step_count: MAX_STEP_COUNT,
            step_size_ratio: self.step_size / self.adaptation.step_size_adapter.step_size.value,
            exploration_time: None,
            initial_step_size: self.step_size,
            sample: MetricSample::default(),
            snapshot_interval: usize::MAX,
            accepted_since_snapshot: Mask::NONE,
            iteration_count: 0,
            step_count: 0,
            cost: 0.0,
            target_properties: space.into(),
        };
        if window.is_last {
            return terminal;
        }
        let exploration_time = self.adaptation.exploration_time;
        let length_estimator = self.length.map(|length| {
            let is_traced = |coordinate: &usize| window.traced_coordinates.binary_search(coordinate).is_ok();
            let traced_coordinates = self.metric.coordinates.iter().copied().filter(is_traced).collect();
            LengthEstimator::new(exploration_time.unwrap_or(length.max_time), traced_coordinates, point)
        });
        let snapshot_interval = compute_snapshot_interval(window.length, self.metric.dimension());
        let mut sample = MetricSample::default();
        sample.reserve(window.length / snapshot_interval * self.metric.dimension());
        WindowAccumulator {
            length_estimator,
            sample,
            max_step_count: compute_max_step_count(self.adaptation.window_count),
            step_size_ratio: MAX_STEP_SIZE_RATIO,
            exploration_time,
            snapshot_interval,
            ..terminal
        }
    }

    /// Updates the metric, the length and the step size at the end of a window.
    pub(super) fn apply_estimates(
        &mut self,
        accumulator: WindowAccumulator,
        window: &AdaptationWindow,
        other_cost: f64,
        stats: &mut KernelStats,
    ) {
        let is_first_window = self.adaptation.window_count == 0;
        self.adaptation.window_count += 1;
        self.adaptation.fit_budget += FIT_BUDGET_FRACTION * accumulator.cost;
        if window.is_last {
            self.previous_sample.0 = None;
            if self.length.is_some() && self.step_size > MAX_TERMINAL_STEP_SIZE_RATIO * accumulator.initial_step_size {
                self.step_size = accumulator.initial_step_size;
            }
            return;
        }

        // A window's draws are used again after the next one, except those of the first, which are far from typical.
        let mut sample = self.previous_sample.0.take().unwrap_or_default();
        sample.append(&accumulator.sample);
        self.previous_sample.0 = (!is_first_window).then_some(accumulator.sample);
        if !window.is_multimodal {
            sample.remove_transient_draws(self.metric.dimension());
        }
        let properties = accumulator.target_properties;
        let mean_step_count = accumulator.step_count as f64 / accumulator.iteration_count as f64;
        let budget = self.build_fit_budget(properties, mean_step_count, window.is_multimodal);
        let fit_cost = sample.fit_metric(&mut self.metric, budget);
        self.adaptation.fit_budget -= fit_cost;
        stats.cost += fit_cost;

        let params = CostParams {
            dimension: self.metric.dimension(),
            has_support_boundary: properties.has_support_boundary,
            step_size: self.adaptation.step_size_adapter.step_size.value,
            rejection_rate: self.adaptation.step_size_adapter.rejection_rate(),
            step_cost: properties.gradient_cost + self.metric.estimate_step_cost(),
            overhead_cost: other_cost + self.estimate_overhead_cost(),
            efficiency_model: window.efficiency_model,
        };
        if let Some(estimate) = accumulator.length_estimator.and_then(|estimator| estimator.select_length(&params)) {
            (self.length, self.step_size) = (Some(estimate.length), estimate.step_size);
            let should_explore = estimate.autocorrelation > 0.0 && !is_first_window;
            self.adaptation.exploration_time =
                should_explore.then_some(EXPLORATION_TIME_RATIO * estimate.length.max_time);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allows_costlier_metric_for_longer_trajectories() {
        assert_eq!(
            [1.0, 10.0, 1000.0].map(|step_count| compute_max_metric_cost(60.0, 10, step_count)),
            [70.0, 200.0, 800.0]
        );
    }

    #[test]
    fn doubles_step_limit_in_each_window() {
        assert_eq!([0, 1, 50].map(compute_max_step_count), [8, 16, MAX_STEP_COUNT]);
    }

    #[test]
    fn takes_fewer_snapshots_in_high_dimensions() {
        assert_eq!([10, 1000, 1_000_000].map(|dimension| compute_snapshot_interval(600, dimension)), [3, 12, 50]);
    }
}
