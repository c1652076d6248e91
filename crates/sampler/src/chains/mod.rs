//! Adapted Markov chains, in batches of eight.

mod composite;
mod independence;
mod running_moments;

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_mcmc::{AdaptiveMetropolis, ChainState, Kernel, KernelStats, Transition};
use essaim_target::{LazyThreadPool, ParameterSpace, Target};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) use self::composite::{ChainBatchState, CompositeKernel};
pub(crate) use self::independence::IndependenceSampler;
use crate::initialization::find_initial_points;
use crate::names::CoordinateNames;
use crate::thresholds::{cost, diagnostics};
use crate::{Diagnostic, Error, InitStrategy, KernelStatistics, Statistics};

/// A target and a kernel for each thread.
#[derive(Default)]
pub(crate) struct Workers(Vec<(Box<dyn Target>, CompositeKernel)>);

/// An event in warm-up that the plan mentions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum WarmupEvent {
    ChainsRestarted,
    ModesFound {
        mode_count: usize,
    },
    /// The chains are on [`Target::build_unmarginalized`].
    MarginalizationUndone,
}

/// The counters and findings from before the first draw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WarmupSummary {
    pub statistics: Statistics,
    pub events: Vec<WarmupEvent>,
    pub diagnostics: Vec<Diagnostic>,
    /// Whether the chains ended frozen in many states of their integers, the best of which too few of them reached.
    pub has_unconfirmed_state: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Chains {
    pub kernel: CompositeKernel,
    pub batches: Vec<ChainBatchState>,
    /// The number of lanes that are recorded.
    pub chain_count: usize,
    pub thin: usize,
    /// The cost of one iteration of one batch.
    pub iteration_cost: f64,
    pub warmup: WarmupSummary,
}

/// Whether so many trajectories diverged that the draws are unreliable.
pub fn has_excess_divergences(divergence_count: u64, trajectory_count: u64) -> bool {
    divergence_count > diagnostics::MAX_DIVERGENCE_COUNT
        && divergence_count as f64 > diagnostics::MAX_DIVERGENCE_RATE * trajectory_count as f64
}

impl Chains {
    /// Whether they are on [`Target::build_unmarginalized`] of the target that warm-up began with.
    pub fn is_unmarginalized(&self) -> bool {
        self.warmup.events.contains(&WarmupEvent::MarginalizationUndone)
    }

    /// Makes `draw_count` draws in each batch, and returns the outputs of each, which are empty unless `is_recorded`.
    pub fn advance(
        &mut self,
        target: &mut dyn Target,
        workers: &mut Workers,
        thread_pool: &LazyThreadPool,
        draw_count: usize,
        is_recorded: bool,
    ) -> Vec<Vec<Lanes>> {
        let (thin, worker_count) = (self.thin, self.batches.len().min(thread_pool.thread_count()));
        let job_cost = draw_count as f64 * self.estimate_draw_cost(target.space());
        let pool = if worker_count > 1 { thread_pool.get_for_cost(job_cost) } else { None };
        let Some(pool) = pool else {
            target.set_thread_count(thread_pool.thread_count());
            let batches = self.batches.iter_mut();
            return batches
                .map(|batch| self.kernel.generate_draws(target, batch, thin, draw_count, is_recorded))
                .collect();
        };
        workers.0.resize_with(worker_count, || {
            let mut target = target.clone_box();
            target.set_thread_count(thread_pool.thread_count() / worker_count);
            (target, self.kernel.clone())
        });
        let chunk_size = self.batches.len().div_ceil(worker_count);
        pool.install(|| {
            let jobs = self.batches.par_chunks_mut(chunk_size).zip(&mut workers.0);
            jobs.flat_map_iter(|(batches, (target, kernel))| {
                batches
                    .iter_mut()
                    .map(|batch| kernel.generate_draws(&mut **target, batch, thin, draw_count, is_recorded))
            })
            .collect()
        })
    }

    /// Returns the cost of one retained draw in every chain.
    pub fn estimate_draw_cost(&self, space: &ParameterSpace) -> f64 {
        let copy_cost = cost::COPY_PER_OUTPUT * (1 + space.output_count) as f64;
        self.batches.len() as f64 * (self.thin as f64 * self.iteration_cost + space.output_cost + copy_cost)
    }

    /// Returns each local kernel with its counters, summed over batches.
    fn iter_kernel_stats(&self) -> impl Iterator<Item = (&Kernel, KernelStats)> {
        self.kernel.local_kernels.kernels.iter().enumerate().map(|(index, kernel)| {
            (kernel, self.batches.iter().filter_map(|batch| batch.chains.kernel_stats.get(index)).copied().sum())
        })
    }

    pub fn collect_statistics(&self, names: &CoordinateNames) -> Statistics {
        let mut kernels = Vec::new();
        let mut add_kernel = |name: &str, unknowns: String, stats: KernelStats| {
            if stats.cost > 0.0 {
                kernels.push(KernelStatistics {
                    kernel: name.to_owned(),
                    unknowns,
                    acceptance: stats.acceptance_rate(),
                });
            }
        };
        for (kernel, stats) in self.iter_kernel_stats() {
            add_kernel(kernel.name(), names.format_list(kernel.coordinates()), stats);
        }
        if let Some(first) = self.kernel.jumps.first() {
            let coordinates: Vec<usize> = self.kernel.jumps.iter().flat_map(Transition::coordinates).copied().collect();
            let stats = self.batches.iter().map(|batch| batch.jump_stats).sum();
            add_kernel(first.name(), names.format_list(&coordinates), stats);
        }
        if self.kernel.proposal.is_some() {
            let stats = self.batches.iter().map(|batch| batch.independence.stats).sum();
            add_kernel(AdaptiveMetropolis::INDEPENDENCE_NAME, names.format_all(), stats);
        }
        let sampling: KernelStats = self.batches.iter().map(ChainBatchState::sum_stats).sum();
        let warmup = &self.warmup.statistics;
        Statistics {
            thin: self.thin,
            densities: warmup.densities + sampling.density_count,
            gradients: warmup.gradients + sampling.gradient_count,
            divergences: sampling.divergence_count,
            undefined: sampling.undefined_count,
            kernels,
            ..warmup.clone()
        }
    }

    pub fn collect_diagnostics(&self, space: &ParameterSpace, names: &CoordinateNames) -> Vec<Diagnostic> {
        let mut found = self.warmup.diagnostics.clone();
        let mut batch_diagnostics =
            self.batches.iter().map(|batch| batch.moments.collect_diagnostics(space, names, self.is_unmarginalized()));
        let first_nonempty = batch_diagnostics.find(|diagnostics| !diagnostics.is_empty()).unwrap_or_default();
        found.extend(first_nonempty.into_iter().filter(|diagnostic| !self.warmup.diagnostics.contains(diagnostic)));
        for (kernel, stats) in self.iter_kernel_stats() {
            let KernelStats { divergence_count, proposal_count: trajectory_count, .. } = stats;
            if has_excess_divergences(divergence_count, trajectory_count) {
                let parameters = names.collect_names(kernel.coordinates());
                found.push(Diagnostic::Divergences { parameters, divergence_count, trajectory_count });
            }
        }
        found
    }

    /// Returns `chain_count` new chains with the same kernels and no thinning.
    pub fn replicate(
        &self,
        target: &mut dyn Target,
        names: &CoordinateNames,
        chain_count: usize,
        init_strategy: &InitStrategy,
        stream: &mut Stream,
    ) -> Result<Self, Error> {
        let common_point = match init_strategy {
            InitStrategy::Common => {
                let points = find_initial_points(target, names, stream)?;
                Some(columns::splat(&columns::extract_lane(&points, 0)))
            }
            InitStrategy::At(values) => {
                let point = columns::splat(values);
                if point.len() != target.space().dimension() || !target.log_density(&point)[0].is_finite() {
                    return Err(Error::Setting("the starting point of the replicate chains is impossible".to_owned()));
                }
                Some(point)
            }
            InitStrategy::Dispersed | InitStrategy::Warm => None,
        };
        let mut batches = Vec::new();
        for index in 0..chain_count.div_ceil(LANES) {
            let point = match (&common_point, init_strategy) {
                (Some(point), _) => point.clone(),
                (None, InitStrategy::Warm) => self.batches[index % self.batches.len()].point().to_vec(),
                (None, _) => find_initial_points(target, names, stream)?,
            };
            batches.push(ChainBatchState::new(ChainState::new(point, stream.split())));
        }
        let (mut kernel, mut iteration_cost) = (self.kernel.clone(), self.iteration_cost);
        if let [Kernel::UnitTransfer(transfer)] = &mut kernel.local_kernels.kernels[..] {
            transfer.set_transfer_count(1);
            iteration_cost = cost::SINGLE_UNIT_TRANSFER;
        }
        Ok(Self { kernel, batches, chain_count, thin: 1, iteration_cost, warmup: WarmupSummary::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_divergences_only_above_count_and_rate() {
        assert!(has_excess_divergences(4, 1000));
        assert!(!has_excess_divergences(3, 10) && !has_excess_divergences(4, 10_000));
    }
}
