//! Proposals from the model's full conditionals: the missing data, then the parameters (Celeux, Marin and Robert 2006).

use std::iter::zip;

use essaim_math::Lanes;

use super::gibbs::{GibbsStage, GibbsSweep};
use super::{ResamplingState, rao_blackwell};
use crate::block::{Block, concatenate_log_weights};
use crate::context::{GROUPS_PER_BLOCK, JobCost};
use crate::particles::ParticleSet;
use crate::weights::convert_to_log_weights;
use crate::{Context, Error, Scheme};

impl ResamplingState {
    /// Proposes and weights the particles of one round.
    pub(super) fn propose_from_conditionals(
        &mut self,
        sweep: &mut GibbsSweep,
        blocks: &mut [Block],
        context: Context,
    ) -> Result<(), Error> {
        let mut log_transitions = vec![[Lanes::ZERO; 2]; self.particles.group_count];
        let mut jobs: Vec<_> = zip(&mut *blocks, log_transitions.chunks_mut(GROUPS_PER_BLOCK)).enumerate().collect();
        let (particles, job_cost) = (&self.particles, JobCost::for_block(sweep.cost(), self.evaluation_count));
        context.run_jobs(
            sweep,
            GibbsSweep::clone_box,
            &mut jobs,
            job_cost,
            |sweep, (index, (block, log_transitions))| {
                for (group, log_transition) in log_transitions.iter_mut().enumerate() {
                    let point = block.points.group_mut(group);
                    point.copy_from_slice(particles.group(*index * GROUPS_PER_BLOCK + group));
                    *log_transition = [GibbsStage::Latent, GibbsStage::Parameters]
                        .map(|stage| sweep.draw_stage(stage, point, &mut block.stream));
                }
                sweep.target.log_densities(&block.points.values, &mut block.log_weights);
                let log_proposal =
                    log_transitions.iter().map(|&[log_latent, log_parameters]| log_latent + log_parameters);
                convert_to_log_weights(&mut block.log_weights, log_proposal);
            },
        )?;
        self.mask_surplus_particles(blocks);
        if self.scheme == Scheme::RaoBlackwell && sweep.stages.iter().all(|stage| !stage.is_empty()) {
            let mut log_weights = concatenate_log_weights(blocks);
            self.completion_weights.add_draws(&mut log_weights, &ParticleSet::default(), self.particle_count);
            self.evaluation_count += rao_blackwell::update_weights(
                sweep,
                particles,
                &log_transitions,
                blocks,
                self.evaluation_count,
                context,
            )?;
        }
        Ok(())
    }
}
