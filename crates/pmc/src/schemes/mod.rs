//! The sampling schemes. [`FixedProposal`] draws independently from a mixture. [`ResamplingState`] proposes from each
//! particle, computes the weights and the outputs, and only then resamples.
//!
//! Given the past, each new point is drawn independently and weighted by its proposal's density. So the errors of
//! different points are uncorrelated, and the unnormalized weights of all rounds can be pooled like independent ones.

mod completion;
mod fixed;
mod gibbs;
mod initialize;
mod kernel;
mod local;
mod log_sum_exp;
mod rao_blackwell;

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_statistics::Weights;
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use crate::block::{Block, concatenate_log_weights, concatenate_points};
use crate::context::{GROUPS_PER_BLOCK, JobCost};
use crate::draws::mask_unused_lanes;
use crate::particles::{ParticleSet, flatten_groups};
use crate::weights::WeightHistory;
use crate::{Context, Error, Evidence, Resampling, Round, Scheme, Settings, WeightDiagnostic};
pub(crate) use fixed::FixedProposal;
use gibbs::GibbsSweep;
use kernel::RandomWalkKernel;
use local::LocalProposer;

const MAX_WARMUP_ROUND_COUNT: usize = 1000;

/// Whether a population that started far from the posterior has arrived: its last round did not raise the evidence.
fn has_reached_posterior(rounds: &[Round]) -> bool {
    const MAX_LOG_EVIDENCE_INCREASE: f64 = 0.1;
    /// With less, one round's evidence is too noisy to compare.
    const MIN_ESS: f64 = 5.0;

    let [.., previous, last] = rounds else { return false };
    let increase = last.log_evidence.zip(previous.log_evidence).map(|(last, previous)| last - previous);
    increase.is_some_and(|increase| increase < MAX_LOG_EVIDENCE_INCREASE)
        && last.ess > MIN_ESS.min(0.1 * last.particles as f64)
}

/// The particles from which the next round starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ResamplingState {
    scheme: Scheme,
    resampling: Resampling,
    particle_count: usize,
    /// The last group is padded with copies, whose proposals get no weight.
    particles: ParticleSet,
    /// The coordinates that the local scheme draws from their full conditionals.
    conditional_coordinates: Vec<usize>,
    /// The rounds in which a population moved from the user's initial points to the posterior.
    pub warmup_rounds: Vec<Round>,
    /// An independent estimate, from a fitted mixture.
    pub reference_evidence: Option<Evidence>,
    /// The proposal for the coordinates that have no user proposal.
    kernel: Option<RandomWalkKernel>,
    /// The weights before Rao-Blackwellization. The new ones have correlated errors, and hide the heavy tail
    /// that their mean still has.
    pub completion_weights: WeightHistory,
    pub diagnostic: Option<WeightDiagnostic>,
    pub evaluation_count: u64,
}

impl ResamplingState {
    pub fn new(
        target: &mut dyn Target,
        settings: &Settings,
        particle_count: usize,
        stream: &mut Stream,
        context: Context,
    ) -> Result<Self, Error> {
        let group_count = particle_count.div_ceil(LANES);
        let mut state = Self {
            particle_count,
            conditional_coordinates: settings.conditional_coordinates.clone(),
            warmup_rounds: Vec::new(),
            reference_evidence: None,
            scheme: settings.scheme,
            resampling: settings.resampling,
            particles: ParticleSet::default(),
            kernel: None,
            completion_weights: WeightHistory::default(),
            diagnostic: None,
            evaluation_count: 0,
        };
        if state.uses_conditionals() {
            (state.particles, state.diagnostic) =
                initialize::draw_initial_particles(&mut GibbsSweep::new(target)?, group_count, stream, context)?;
            state.evaluation_count = initialize::EVALUATION_COUNT;
        } else {
            state.initialize_local(target, group_count, stream, context)?;
        }
        if settings.starts_at_initial_points && state.scheme != Scheme::Importance {
            state.warm_up_from_initial_points(target, settings.round_count, stream, context)?;
        }
        Ok(state)
    }

    /// Replaces the particles by the target's initial points, and runs rounds until they reach the posterior. At least
    /// one of `round_count` rounds remains.
    fn warm_up_from_initial_points(
        &mut self,
        target: &mut dyn Target,
        round_count: Option<usize>,
        stream: &mut Stream,
        context: Context,
    ) -> Result<(), Error> {
        for group in 0..self.particles.group_count {
            let mut point = vec![Lanes::ZERO; self.particles.dimension];
            let is_feasible = target.initialize_point(&mut point, 1.0, stream);
            columns::copy_where(self.particles.group_mut(group), is_feasible, &point);
        }
        self.evaluation_count += self.particles.particle_count() as u64;
        let max_round_count = round_count.map_or(MAX_WARMUP_ROUND_COUNT, |count| count - 1);
        while self.warmup_rounds.len() < max_round_count && !has_reached_posterior(&self.warmup_rounds) {
            let mut weights = WeightHistory::default();
            for mut block in self.run_rounds(target, 1, stream, context)? {
                weights.add_draws(&mut block.log_weights, &block.outputs, self.particle_count);
            }
            self.warmup_rounds.extend(weights.summarize_rounds().map(|round| Round { kept: false, ..round }));
        }
        self.completion_weights = WeightHistory::default();
        Ok(())
    }

    /// Gives no weight to the lanes of a round that exceed `particle_count`.
    fn mask_surplus_particles(&self, blocks: &mut [Block]) {
        if let [earlier @ .., last] = blocks {
            mask_unused_lanes(&mut last.log_weights, self.particle_count - earlier.len() * GROUPS_PER_BLOCK * LANES);
        }
    }

    fn uses_conditionals(&self) -> bool {
        matches!(self.scheme, Scheme::Completion | Scheme::RaoBlackwell)
    }

    /// Runs `round_count` rounds, and returns their blocks with outputs.
    pub fn run_rounds(
        &mut self,
        target: &mut dyn Target,
        round_count: usize,
        stream: &mut Stream,
        context: Context,
    ) -> Result<Vec<Block>, Error> {
        let mut sweep = self.uses_conditionals().then(|| GibbsSweep::new(target)).transpose()?;
        let mut proposer =
            sweep.is_none().then(|| LocalProposer::new(target, &self.conditional_coordinates)).transpose()?;
        let mut finished_blocks = Vec::new();
        for _ in 0..round_count {
            let mut blocks = Block::allocate_range(0..self.particles.group_count, self.particles.dimension, stream);
            if let Some(sweep) = &mut sweep {
                self.propose_from_conditionals(sweep, &mut blocks, context)?;
            } else if let Some(proposer) = &mut proposer {
                self.propose_locally(proposer, &mut blocks, context)?;
            }
            self.evaluation_count += (LANES * self.particles.group_count) as u64;
            let job_cost = JobCost {
                evaluation_count: 0,
                ..JobCost::for_block(target.space().output_cost, self.evaluation_count)
            };
            context.run_on_target(target, &mut blocks, job_cost, |target, block| block.write_outputs(target))?;

            let (points, log_weights) = (concatenate_points(&blocks), concatenate_log_weights(&blocks));
            let weights = Weights::from_logs(&flatten_groups(&log_weights));
            if self.scheme != Scheme::Importance && weights.ess() > 0.0 {
                let mut indices = self.resampling.choose(weights.normalised(), self.particle_count, stream);
                indices.resize(points.particle_count(), indices[0]);
                self.particles = points.select_particles(&indices);
            }
            blocks.iter_mut().for_each(|block| block.points = ParticleSet::default());
            finished_blocks.append(&mut blocks);
        }
        Ok(finished_blocks)
    }

    /// The first resampled particles. Importance sampling has none.
    pub fn get_first_group(&self) -> Option<Vec<Lanes>> {
        (self.scheme != Scheme::Importance).then(|| self.particles.group(0).to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_warm_up_once_evidence_stops_rising() {
        let build_round = |log_weight: f64| Round::from_weights(&Weights::from_logs(&[log_weight; 16]));
        let rounds = [-9.0, -2.0, -1.95].map(build_round);
        assert_eq!([1, 2, 3].map(|count| has_reached_posterior(&rounds[..count])), [false, false, true]);
    }
}
