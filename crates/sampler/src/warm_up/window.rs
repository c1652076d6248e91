//! The execution of adaptation windows on one batch of chains.

use essaim_mcmc::{AdaptationWindow, EfficiencyModel, KernelStats, ThinningCost};
use essaim_target::Target;

use super::autocorrelation::{MixingStats, Trace};
use crate::chains::{ChainBatchState, CompositeKernel};
use crate::context::RunContext;
use crate::thresholds::{schedule, trace};
use crate::{Error, Progress};

pub(super) struct WindowRunner<'a, 'context, 'callback> {
    pub target: &'a mut dyn Target,
    pub context: &'a mut RunContext<'context, 'callback>,
    pub kernel: CompositeKernel,
    pub batch: ChainBatchState,
    pub traced_coordinates: Vec<usize>,
    pub efficiency_model: EfficiencyModel,
    pub is_multimodal: bool,
    pub window_count: usize,
    pub iteration_count: usize,
    /// The length of warm-up, if the user fixed it.
    pub planned_iteration_count: Option<usize>,
    /// The counters of warm-up so far, apart from those still in `batch`.
    pub stats: KernelStats,
    /// For each integer coordinate, whether some lane changed it in the last window.
    pub has_integer_moved: Vec<bool>,
    /// For each integer coordinate, the values that it took in the last window, as a union of [`to_value_bit`].
    pub visited_values: Vec<u32>,
}

/// Returns a bit that differs among any 32 consecutive integers.
pub(super) fn to_value_bit(value: f64) -> u32 {
    1 << (value as i64 & 31)
}

/// The measurements of one window.
#[derive(Clone, Debug)]
pub(super) struct WindowStats {
    pub length: usize,
    pub mixing: MixingStats,
    pub iteration_cost: f64,
    pub thinning: ThinningCost,
}

impl WindowStats {
    pub fn new(length: usize, mixing: MixingStats, iteration_cost: f64, model: EfficiencyModel) -> Self {
        let thinning = model.optimize_thinning(mixing.autocorrelations, iteration_cost);
        Self { length, mixing, iteration_cost, thinning }
    }

    /// Whether the window was several autocorrelation times long, so that its end is independent of its start.
    pub fn has_mixed(&self) -> bool {
        schedule::MIN_MIXING_TIMES * self.mixing.autocorrelation_time <= self.length as f64
    }
}

#[cfg(test)]
impl WindowStats {
    pub const TEST_MODEL: EfficiencyModel = EfficiencyModel { target_ess: 4000.0, storage_cost: 1000.0 };

    /// The statistics of a unimodal first-order autoregression.
    pub fn from_time(length: usize, time: f64, iteration_cost: f64) -> Self {
        let autocorrelation = (time - 1.0) / (time + 1.0);
        let autocorrelations = essaim_mcmc::Autocorrelations { bulk: autocorrelation, folded: autocorrelation };
        let mixing = MixingStats {
            autocorrelations,
            conservative_autocorrelations: autocorrelations,
            autocorrelation_time: time,
            within_lane_time: time,
            slowest_index: 0,
            are_lanes_separated: false,
            std_devs: Vec::new(),
            mean_log_densities: essaim_math::Lanes::ZERO,
        };
        Self::new(length, mixing, iteration_cost, Self::TEST_MODEL)
    }
}

impl WindowRunner<'_, '_, '_> {
    /// Runs a window of `length` iterations, which must be at least 1.
    pub fn run_window(&mut self, length: usize, is_last: bool) -> Result<WindowStats, Error> {
        let window = AdaptationWindow {
            index: self.window_count,
            length,
            is_last,
            is_multimodal: self.is_multimodal,
            traced_coordinates: &self.traced_coordinates,
            efficiency_model: self.efficiency_model,
        };
        self.stats += self.batch.take_stats();
        self.stats += self.kernel.local_kernels.begin_window(&window, self.target, &mut self.batch.chains);
        let mut trace = Trace::new(self.traced_coordinates.len(), length.min(trace::MAX_LENGTH));
        let mut window_cost = 0.0;
        let continuous_count = self.target.space().continuous_count;
        let initial_integers = self.batch.point()[continuous_count..].to_vec();
        self.has_integer_moved = vec![false; initial_integers.len()];
        self.visited_values = vec![0; initial_integers.len()];
        for iteration in 0..length {
            self.kernel.apply_transition(self.target, &mut self.batch);
            for (index, current) in self.batch.point()[continuous_count..].iter().enumerate() {
                self.has_integer_moved[index] |= *current != initial_integers[index];
                self.visited_values[index] |= current.0.into_iter().fold(0, |bits, value| bits | to_value_bit(value));
            }
            if length - iteration <= trace::MAX_LENGTH {
                let log_density = self.batch.chains.state.get_log_density(self.target, &mut self.stats);
                let point = self.batch.point();
                trace.push(self.traced_coordinates.iter().map(|&coordinate| point[coordinate]).chain([log_density]));
            }
            self.iteration_count += 1;
            let previous_cost = std::mem::replace(&mut window_cost, self.batch.sum_stats().cost);
            let (completed_count, planned_count) = (self.iteration_count, self.planned_iteration_count);
            let progress = Progress { stage: "tuning the kernels", completed_count, planned_count };
            self.context.report_progress(window_cost - previous_cost, progress)?;
        }
        self.stats += self.kernel.local_kernels.end_window(&window, &self.batch.chains);
        self.stats += self.batch.take_stats();
        self.window_count += 1;

        let mixing = trace.estimate_mixing(self.count_continuous_traced());
        Ok(WindowStats::new(length, mixing, window_cost / length as f64, self.efficiency_model))
    }

    /// Returns the integer coordinates that no lane changed in the last window.
    pub fn find_frozen_integers(&self) -> Vec<usize> {
        let coordinates = (self.target.space().continuous_count..).zip(&self.has_integer_moved);
        coordinates.filter_map(|(coordinate, has_moved)| (!has_moved).then_some(coordinate)).collect()
    }

    /// Returns the number of traced coordinates that are continuous. They precede the integers.
    pub fn count_continuous_traced(&self) -> usize {
        self.traced_coordinates.partition_point(|&coordinate| coordinate < self.target.space().continuous_count)
    }
}
