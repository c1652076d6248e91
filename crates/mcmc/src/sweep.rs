//! The sequential composition of kernels.

use std::iter::zip;

use essaim_target::Target;
use serde::{Deserialize, Serialize};

use crate::{AdaptationWindow, ChainState, Kernel, KernelStats, RelaxedHamiltonian};

/// Eight chains, with the counters of each kernel of a sweep.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChainBatch {
    /// The state of the chains.
    pub state: ChainState,
    /// The counters of each kernel. Empty until the next step after [`ChainBatch::take_stats`].
    pub kernel_stats: Vec<KernelStats>,
}

impl ChainBatch {
    /// A batch with no counters.
    pub fn new(state: ChainState) -> Self {
        Self { state, kernel_stats: Vec::new() }
    }

    /// Returns the sum of the counters, and resets them.
    pub fn take_stats(&mut self) -> KernelStats {
        self.kernel_stats.drain(..).sum()
    }
}

/// One iteration of a chain: each kernel, in order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sweep {
    /// The kernels.
    pub kernels: Vec<Kernel>,
}

impl Sweep {
    /// The kernel that relaxes counts, if there is one, and its index.
    pub fn find_relaxed_kernel(&self) -> Option<(usize, &RelaxedHamiltonian)> {
        self.kernels.iter().enumerate().find_map(|(index, kernel)| match kernel {
            Kernel::RelaxedHamiltonian(relaxed) => Some((index, &**relaxed)),
            _ => None,
        })
    }

    /// Applies each kernel once.
    pub fn step(&mut self, target: &mut dyn Target, batch: &mut ChainBatch) {
        batch.kernel_stats.resize(self.kernels.len(), KernelStats::default());
        for (kernel, stats) in zip(&mut self.kernels, &mut batch.kernel_stats) {
            kernel.step(target, &mut batch.state, stats);
        }
    }

    /// Begins an adaptation window, and returns the counters of doing so. The counters of `batch` must be empty.
    pub fn begin_window(
        &mut self,
        window: &AdaptationWindow,
        target: &mut dyn Target,
        batch: &mut ChainBatch,
    ) -> KernelStats {
        let mut stats = KernelStats::default();
        for kernel in &mut self.kernels {
            kernel.begin_window(window, target, &mut batch.state, &mut stats);
        }
        stats
    }

    /// Ends an adaptation window after its iterations, and returns the counters of doing so.
    pub fn end_window(&mut self, window: &AdaptationWindow, batch: &ChainBatch) -> KernelStats {
        let window_cost: f64 = batch.kernel_stats.iter().map(|stats| stats.cost).sum();
        // A relaxed kernel moves the coordinates of the others too, so its cost is no reason for them to do more.
        let relaxed_index = self.find_relaxed_kernel().map(|(index, _)| index);
        let relaxed_cost =
            relaxed_index.and_then(|index| batch.kernel_stats.get(index)).map_or(0.0, |stats| stats.cost);
        let mut stats = KernelStats::default();
        for (index, (kernel, kernel_stats)) in zip(&mut self.kernels, &batch.kernel_stats).enumerate() {
            let ignored_cost = if relaxed_index == Some(index) { 0.0 } else { relaxed_cost };
            let other_cost = (window_cost - kernel_stats.cost - ignored_cost) / window.length as f64;
            kernel.end_window(window, other_cost, &mut stats);
        }
        stats
    }
}
