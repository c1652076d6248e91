//! The state of eight chains.

use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use crate::KernelStats;

/// Everything that changes from one iteration of eight chains to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChainState {
    pub(crate) point: Vec<Lanes>,
    /// The random stream of the chains.
    pub stream: Stream,
    pub(crate) log_density: Option<Lanes>,
    /// Empty if it is not cached.
    pub(crate) gradient: Vec<Lanes>,
    /// For each sum constraint, the index of the count that owns each unit in each lane. Empty if it is not cached.
    pub(crate) unit_owners: Vec<Vec<[u32; LANES]>>,
    /// The multiplier of Hamiltonian step sizes. Divergences reduce it, a bounded number of times.
    pub(crate) step_size_factor: f64,
}

impl ChainState {
    /// Chains at `point`, whose log density must be finite in every lane.
    pub fn new(point: Vec<Lanes>, stream: Stream) -> Self {
        Self { point, stream, log_density: None, gradient: Vec::new(), unit_owners: Vec::new(), step_size_factor: 1.0 }
    }

    /// The current point.
    pub fn point(&self) -> &[Lanes] {
        &self.point
    }

    /// Writes the outputs of the current point.
    pub fn write_outputs(&mut self, target: &mut dyn Target, outputs: &mut [Lanes]) {
        target.write_outputs(&self.point, &mut self.stream, outputs);
    }

    /// Returns the log density at the current point, evaluating it unless it is cached.
    pub fn get_log_density(&mut self, target: &mut dyn Target, stats: &mut KernelStats) -> Lanes {
        *self.log_density.get_or_insert_with(|| stats.evaluate_log_density(target, &self.point))
    }

    /// Returns the gradient at the current point, evaluating it unless it is cached.
    pub fn get_gradient(&mut self, target: &mut dyn Target, stats: &mut KernelStats) -> &[Lanes] {
        if self.gradient.is_empty() {
            self.gradient.resize(target.space().continuous_count, Lanes::ZERO);
            self.log_density = Some(target.log_density_and_gradient(&self.point, &mut self.gradient));
            stats.count_gradients(target, 1);
        }
        &self.gradient
    }

    /// Applies the Metropolis-Hastings test to `log_ratio`, and moves the accepted lanes to `proposal`, whose log
    /// density is `log_density`. Returns those lanes.
    #[inline]
    pub fn apply_metropolis_test(
        &mut self,
        proposal: &[Lanes],
        log_density: Lanes,
        log_ratio: Lanes,
        stats: &mut KernelStats,
    ) -> Mask {
        let accepted = stats.accept_or_reject(log_ratio, &mut self.stream);
        if accepted.any() {
            columns::copy_where(&mut self.point, accepted, proposal);
            self.log_density = self.log_density.map(|current| accepted.select(log_density, current));
            self.gradient.clear();
            self.unit_owners.clear();
        }
        accepted
    }

    /// Copies the point of the `source` lane to the `destination` lane.
    pub fn copy_lane(&mut self, source: usize, destination: usize) {
        self.set_lane(destination, &columns::extract_lane(&self.point, source));
    }

    /// Moves one lane to `point`, whose log density must be finite.
    pub fn set_lane(&mut self, lane: usize, point: &[f64]) {
        columns::set_lane(&mut self.point, lane, point);
        self.unit_owners.clear();
        self.invalidate_cache();
    }

    /// Undoes any reduction of the step size after divergences.
    pub fn reset_step_size_factor(&mut self) {
        self.step_size_factor = 1.0;
    }

    /// Discards the cached log density and gradient. Call it after writing to the point.
    pub(crate) fn invalidate_cache(&mut self) {
        self.log_density = None;
        self.gradient.clear();
    }
}
