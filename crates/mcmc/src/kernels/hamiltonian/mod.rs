//! Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011).

mod windows;

use essaim_math::matrix::Matrix;
use essaim_math::{Lanes, Mask};
use essaim_target::{ParameterSpace, Target};
use serde::{Deserialize, Serialize};

use self::windows::{AdaptationState, WindowAccumulator};
use crate::adaptation::metric::MetricSample;
use crate::adaptation::step_size::reduce_step_size_factor;
use crate::adaptation::trajectory_length::{TrajectoryLength, discretize_time};
use crate::cache::Cache;
use crate::dynamics::MAX_STEP_COUNT;
use crate::dynamics::delayed_rejection::{DelayedRejection, TrajectoryParams};
use crate::dynamics::integrator::{Leapfrog, StepScheme};
use crate::dynamics::metric::{Metric, MetricScratch};
use crate::dynamics::nuts::NutsTree;
use crate::{AdaptationWindow, ChainState, KernelStats, Transition, UnsupportedCoordinate};

/// The initial step size is the dimension to this power, as the optimal one is.
const STEP_SIZE_DIMENSION_EXPONENT: f64 = -0.25;
/// About a quarter of the period of a standard normal.
const INITIAL_INTEGRATION_TIME: f64 = 1.6;
/// Each lane's step size is within this fraction of the adapted one, so that no chain sticks where that is unstable.
const STEP_SIZE_JITTER: f64 = 0.15;
const MAX_NUTS_STEP_SIZE: f64 = 1.2;
/// The number of delayed-rejection stages after warm-up.
const MAX_RETRIES: u32 = 2;
const ITERATION_BASE_COST: f64 = 200.0;
const ITERATION_COST_PER_COORDINATE: f64 = 9.0;

/// Updates continuous coordinates by Hamiltonian dynamics: for an adapted time, or until the No-U-Turn criterion.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hamiltonian {
    metric: Metric,
    /// The number of leading coordinates of the metric that are not known to be standardized.
    unstandardized_count: usize,
    /// Whether the target has slow coordinates and none is updated, so that its fast view suffices.
    uses_fast_view: bool,
    /// The upper bound on the step size, before jitter.
    step_size: f64,
    /// `None` for NUTS.
    length: Option<TrajectoryLength>,
    adaptation: AdaptationState,
    /// Present during a window.
    #[serde(skip)]
    accumulator: Cache<WindowAccumulator>,
    /// The draws of the previous window.
    #[serde(skip)]
    previous_sample: Cache<MetricSample>,
    #[serde(skip)]
    buffers: Cache<Buffers>,
}

#[derive(Default)]
struct Buffers {
    scratch: MetricScratch,
    delayed_rejection: DelayedRejection,
    tree: NutsTree,
}

impl Hamiltonian {
    pub(crate) const HMC_NAME: &str = "hmc";
    pub(crate) const NUTS_NAME: &str = "nuts";

    /// HMC with an adapted, jittered length, under which no lane waits for another. The density must be
    /// differentiable in `coordinates`.
    pub fn with_adapted_length(space: &ParameterSpace, mut coordinates: Vec<usize>) -> Self {
        coordinates.sort_by_key(|coordinate| space.standardised.contains(coordinate));
        let unstandardized_count = coordinates.partition_point(|coordinate| !space.standardised.contains(coordinate));
        let step_size = (coordinates.len() as f64).powf(STEP_SIZE_DIMENSION_EXPONENT);
        let is_fast = |coordinate| !space.slow_coordinates.contains(coordinate);
        Self {
            uses_fast_view: !space.slow_coordinates.is_empty() && coordinates.iter().all(is_fast),
            metric: Metric::identity(coordinates),
            unstandardized_count,
            step_size,
            length: Some(TrajectoryLength { max_time: INITIAL_INTEGRATION_TIME }),
            adaptation: AdaptationState::new(step_size),
            accumulator: Cache::default(),
            previous_sample: Cache::default(),
            buffers: Cache::default(),
        }
    }

    /// The same as [`Hamiltonian::with_adapted_length`], after checking that the density is differentiable.
    pub(crate) fn try_new(target: &dyn Target, coordinates: Vec<usize>) -> Result<Self, UnsupportedCoordinate> {
        let space = target.space();
        let reject = |coordinate, reason| Err(UnsupportedCoordinate { coordinate, reason });
        if let Some(&coordinate) = coordinates.iter().find(|&&coordinate| coordinate >= space.continuous_count) {
            return reject(coordinate, "it takes integer values only, so it has no gradient");
        }
        if space.gradient_cost.is_none() {
            return reject(coordinates[0], "the density has no gradient");
        }
        if let Some(&coordinate) = space.discontinuous.iter().find(|index| coordinates.binary_search(index).is_ok()) {
            return reject(coordinate, "the density jumps as it varies, and the gradient cannot see the jumps");
        }
        Ok(Self::with_adapted_length(space, coordinates))
    }

    /// This kernel without further adaptation, for a posterior that is nearly normal with the lower Cholesky `factor`
    /// of its covariance. Returns `None` unless it updates exactly the coordinates of `factor`, in their order.
    pub fn with_covariance_factor(mut self, factor: &Matrix) -> Option<Self> {
        self.metric.coordinates.iter().copied().eq(0..factor.nrows()).then_some(())?;
        self.metric = Metric::from_covariance_factor(factor);
        self.adaptation.window_count = 1;
        Some(self)
    }

    /// The No-U-Turn sampler, with this kernel's metric and step size.
    pub fn into_nuts(self) -> Self {
        Self { length: None, ..self }
    }

    /// Describes the adapted values, such as `about 3 steps of 0.71, with a dense metric`.
    fn describe_adaptation(&self) -> String {
        let steps = match self.length.map(|length| discretize_time(length.mean(), self.step_size, MAX_STEP_COUNT)) {
            Some((1, step_size)) => format!("1 step of {step_size:.2}"),
            Some((step_count, step_size)) => format!("about {step_count} steps of {step_size:.2}"),
            None => format!("steps of {:.2}", self.step_size),
        };
        let metric = match self.metric.block_size() {
            0 => "a diagonal metric".to_owned(),
            block_size if block_size == self.metric.dimension() => "a dense metric".to_owned(),
            block_size => format!("a metric that is dense in {block_size} coordinates"),
        };
        match self.metric.rank() {
            0 => format!("{steps}, with {metric}"),
            rank => format!("{steps}, with {metric} and a correction of rank {rank}"),
        }
    }

    /// Returns the target to differentiate, and discards a cached gradient that lacks some of this kernel's coordinates.
    fn select_view<'a>(&self, target: &'a mut dyn Target, state: &mut ChainState) -> &'a mut dyn Target {
        if self.uses_fast_view {
            return target.get_fast_view().expect("a target with slow coordinates has a fast view");
        }
        let is_partial = |&coordinate: &usize| state.gradient.get(coordinate) == Some(&Lanes::ZERO);
        if target.space().slow_coordinates.iter().any(is_partial) {
            state.gradient.clear();
        }
        target
    }

    /// Returns the cost of an iteration, apart from its leapfrog steps.
    fn estimate_overhead_cost(&self) -> f64 {
        ITERATION_BASE_COST + ITERATION_COST_PER_COORDINATE * self.metric.dimension() as f64
    }
}

impl Transition for Hamiltonian {
    fn name(&self) -> &'static str {
        if self.length.is_some() { Self::HMC_NAME } else { Self::NUTS_NAME }
    }

    fn coordinates(&self) -> &[usize] {
        &self.metric.coordinates
    }

    fn describe(&self, parameters: &str, is_adapted: bool) -> String {
        let method = if self.length.is_some() { "Hamiltonian Monte Carlo" } else { "NUTS" };
        let details = if is_adapted { format!(": {}", self.describe_adaptation()) } else { String::new() };
        format!("{method} moves {parameters} along the gradient{details}.")
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        let target = self.select_view(target, state);
        let initial_cost = stats.cost;
        stats.cost += self.estimate_overhead_cost();
        state.get_gradient(target, stats);
        let Buffers { scratch, delayed_rejection, tree } = self.buffers.get_or_init(Buffers::default);
        let mut accumulator = self.accumulator.0.as_mut();
        let mut step_factors = Lanes::from_fn(|_| 1.0 + STEP_SIZE_JITTER * (2.0 * state.stream.uniform() - 1.0));
        let (mut nominal_lanes, mut max_step_count, mut max_retries) = (Mask::ALL, MAX_STEP_COUNT, MAX_RETRIES);
        if let Some(accumulator) = &accumulator {
            let backoff = self.adaptation.step_size_adapter.compute_lane_backoff();
            step_factors = step_factors * backoff;
            nominal_lanes = backoff.mask_where(|factor| factor == 1.0);
            (max_step_count, max_retries) = (accumulator.max_step_count, 0);
        }
        let window_index = self.adaptation.window_count;
        let scheme = if window_index == 0 { StepScheme::Standard } else { StepScheme::GaussianExact };
        let mut leapfrog = Leapfrog { target, metric: &self.metric, scheme, scratch, stats };
        let mut step_size = self.step_size * state.step_size_factor;

        let info = if let Some(length) = self.length {
            let exploration_time = accumulator.as_ref().and_then(|accumulator| accumulator.get_exploration_time());
            let time = exploration_time.unwrap_or_else(|| length.draw_time(&mut state.stream));
            let step_count;
            (step_count, step_size) = discretize_time(time, step_size, max_step_count);
            let params = TrajectoryParams { step_size, step_factors, step_count, max_retries };
            if let Some(estimator) = accumulator.as_mut().and_then(|accumulator| accumulator.length_estimator.as_mut())
            {
                estimator.begin_trajectory(&state.point);
                let on_step =
                    |step_number, point: &[Lanes]| estimator.record_step(step_number as f64 * step_size, point);
                let info = delayed_rejection.apply_transition(&mut leapfrog, state, params, on_step);
                estimator.end_trajectory(&info, nominal_lanes, step_count as f64 * step_size);
                stats.cost += estimator.estimate_recording_cost(step_count);
                info
            } else {
                delayed_rejection.apply_transition(&mut leapfrog, state, params, |_, _| {})
            }
        } else {
            tree.apply_transition(&mut leapfrog, state, step_size, step_factors, max_step_count.ilog2())
        };

        if let Some(accumulator) = accumulator {
            accumulator.record_iteration(&self.metric, state, &info, stats.cost - initial_cost);
            let adapted = self.adaptation.step_size_adapter.update(&info, step_size, nominal_lanes, window_index);
            self.step_size = if self.length.is_some() {
                adapted * accumulator.step_size_ratio
            } else {
                adapted.min(MAX_NUTS_STEP_SIZE)
            };
        } else if info.diverged.any() {
            stats.divergence_count += info.diverged.count() as u64;
            state.step_size_factor =
                reduce_step_size_factor(state.step_size_factor, stats.divergence_count, stats.proposal_count);
        }
    }

    fn begin_window(
        &mut self,
        window: &AdaptationWindow,
        target: &mut dyn Target,
        state: &mut ChainState,
        stats: &mut KernelStats,
    ) {
        let target = self.select_view(target, state);
        if self.adaptation.window_count == 0 {
            self.initialize_metric(target, state, stats);
        }
        if !window.is_last {
            self.adaptation.step_size_adapter.step_size.increase_gain();
        }
        self.accumulator.0 = Some(self.create_accumulator(window, target.space(), &state.point));
    }

    fn end_window(&mut self, window: &AdaptationWindow, other_cost: f64, stats: &mut KernelStats) {
        if let Some(accumulator) = self.accumulator.0.take() {
            self.apply_estimates(accumulator, window, other_cost, stats);
        }
    }
}
