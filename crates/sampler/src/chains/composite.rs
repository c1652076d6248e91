//! One iteration of a chain, and the state that it updates.

use essaim_math::Lanes;
use essaim_mcmc::{ChainBatch, ChainState, KernelStats, ModeJump, Sweep, Transition};
use essaim_pmc::Mixture;
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use super::independence::IndependenceSampler;
use super::running_moments::RunningMoments;

/// The local kernels, an independence proposal, or both.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CompositeKernel {
    pub local_kernels: Sweep,
    /// They apply in every iteration, whichever kernels warm-up selects.
    pub jumps: Vec<ModeJump>,
    pub proposal: Option<Mixture>,
    /// Whether the local kernels are skipped while the proposal's weights have a light tail.
    pub independence_only: bool,
}

/// The mutable state of eight chains.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ChainBatchState {
    pub chains: ChainBatch,
    pub(super) independence: IndependenceSampler,
    pub(super) jump_stats: KernelStats,
    pub(super) moments: RunningMoments,
}

impl ChainBatchState {
    pub fn new(state: ChainState) -> Self {
        let chains = ChainBatch::new(state);
        Self {
            chains,
            independence: IndependenceSampler::default(),
            jump_stats: KernelStats::default(),
            moments: RunningMoments::default(),
        }
    }

    pub fn point(&self) -> &[Lanes] {
        self.chains.state.point()
    }

    pub fn sum_stats(&self) -> KernelStats {
        self.chains.kernel_stats.iter().copied().chain([self.independence.stats, self.jump_stats]).sum()
    }

    /// Returns the sum of the counters, and resets them.
    pub fn take_stats(&mut self) -> KernelStats {
        let [independence, jumps] = [&mut self.independence.stats, &mut self.jump_stats].map(std::mem::take);
        [self.chains.take_stats(), independence, jumps].into_iter().sum()
    }
}

impl CompositeKernel {
    /// Applies the local kernels and the jumps, then one independence Metropolis-Hastings step if there is a proposal.
    pub fn apply_transition(&mut self, target: &mut dyn Target, batch: &mut ChainBatchState) {
        if !self.independence_only || batch.independence.needs_local_kernel {
            self.local_kernels.step(target, &mut batch.chains);
            batch.independence.current_log_weight = None;
        }
        for jump in &mut self.jumps {
            jump.step(target, &mut batch.chains.state, &mut batch.jump_stats);
            batch.independence.current_log_weight = None;
        }
        if let Some(proposal) = &self.proposal {
            batch.independence.apply_transition(proposal, target, &mut batch.chains.state);
        }
    }

    /// Makes `draw_count` draws of `thin` iterations each, and returns their outputs if `is_recorded`.
    pub(super) fn generate_draws(
        &mut self,
        target: &mut dyn Target,
        batch: &mut ChainBatchState,
        thin: usize,
        draw_count: usize,
        is_recorded: bool,
    ) -> Vec<Lanes> {
        let output_count = target.space().output_count;
        let mut outputs = vec![Lanes::ZERO; if is_recorded { draw_count * output_count } else { 0 }];
        for draw in 0..draw_count {
            (0..thin).for_each(|_| self.apply_transition(target, batch));
            if is_recorded {
                batch.chains.state.write_outputs(target, &mut outputs[draw * output_count..][..output_count]);
                batch.moments.add_draw(batch.chains.state.point());
            }
        }
        outputs
    }
}
