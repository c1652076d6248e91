//! Proposals around each particle: the user's, and an adapted random walk for the other coordinates.

use std::iter::zip;

use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_statistics::Weights;
use essaim_target::{Conditional, Proposal, Target};

use super::ResamplingState;
use super::kernel::RandomWalkKernel;
use crate::block::{Block, concatenate_log_weights};
use crate::context::{GROUPS_PER_BLOCK, JobCost};
use crate::particles::{ParticleSet, find_max, flatten_groups};
use crate::weights::convert_to_log_weights;
use crate::{Context, Error, Evidence, Scheme, Settings, WeightDiagnostic, diagnose_weights};

/// The limits on the sample from which the initial particles are resampled.
const MIN_INITIAL_GROUP_COUNT: usize = 128;
const MAX_INITIAL_GROUP_COUNT: usize = 2048;
/// The size of the sample against whose evidence that of the scheme is checked.
const REFERENCE_GROUP_COUNT: usize = 512;
/// The assumed cost of the user's proposals for one group.
const USER_PROPOSAL_COST_NS: f64 = 200.0;

/// A target and the user's proposals for it.
pub(super) struct LocalProposer {
    target: Box<dyn Target>,
    proposals: Vec<Box<dyn Proposal>>,
    /// They are drawn last, given the other proposed values.
    conditionals: Vec<Box<dyn Conditional>>,
}

/// The proposal step of one block.
struct ProposalJob<'a> {
    block: &'a mut Block,
    first_group: usize,
    steps: ParticleSet,
    /// A coordinate whose proposal did not cover its support.
    uncovered_coordinate: Option<usize>,
}

impl LocalProposer {
    pub fn new(target: &dyn Target, conditional_coordinates: &[usize]) -> Result<Self, Error> {
        let conditionals = if conditional_coordinates.is_empty() {
            Vec::new()
        } else {
            target.find_conditionals(conditional_coordinates)
        };
        let lacks_conditional = |coordinate: &&usize| {
            !conditionals.iter().any(|block| block.coordinates().contains(coordinate))
                || target.space().sum_constraints.iter().any(|members| members.contains(coordinate))
        };
        if let Some(&coordinate) = conditional_coordinates.iter().find(lacks_conditional) {
            let name = target.coordinate_name(coordinate);
            return Err(Error::InvalidSettings(format!(
                "the full conditional of {name} has no form that can be drawn exactly"
            )));
        }
        Ok(Self { target: target.clone_box(), proposals: target.proposals(), conditionals })
    }

    fn clone_box(&self) -> Box<Self> {
        Box::new(Self {
            target: self.target.clone_box(),
            proposals: self.proposals.iter().map(|proposal| proposal.clone_box()).collect(),
            conditionals: self.conditionals.iter().map(|conditional| conditional.clone_box()).collect(),
        })
    }

    fn propose_block(&mut self, particles: &ParticleSet, kernel: Option<&RandomWalkKernel>, job: &mut ProposalJob) {
        let Block { points, log_weights, stream, .. } = job.block;
        let offset = job.first_group * particles.dimension;
        points.values.copy_from_slice(&particles.values[offset..][..points.group_count * points.dimension]);
        let mut log_proposal = vec![Lanes::ZERO; points.group_count];
        if let Some(kernel) = kernel {
            job.steps = kernel.apply_steps(points, &mut log_proposal, stream);
        }
        let space = self.target.space();
        for (group, log_proposal) in log_proposal.iter_mut().enumerate() {
            let (from, to) = (particles.group(job.first_group + group), points.group_mut(group));
            for proposal in &mut self.proposals {
                if proposal.covers_support(from) != Mask::ALL {
                    job.uncovered_coordinate = proposal.coordinates().first().copied();
                }
                proposal.draw(from, to, stream);
                *log_proposal = *log_proposal + proposal.log_density(from, to);
            }
            // The target is never evaluated at a point outside its space.
            let (continuous_values, discrete_values) = to.split_at(space.continuous_count);
            let is_in_space = continuous_values
                .iter()
                .fold(Mask::ALL, |is_in_space, value| is_in_space & value.mask_where(f64::is_finite));
            let is_in_space = zip(discrete_values, &space.discrete_bounds).fold(
                is_in_space,
                |is_in_space, (value, &(lower_bound, upper_bound))| {
                    is_in_space & value.mask_where(|v| (lower_bound..=upper_bound).contains(&v))
                },
            );
            columns::copy_where(to, !is_in_space, from);
            for conditional in &mut self.conditionals {
                conditional.draw(to, stream);
                *log_proposal = *log_proposal + conditional.log_density(to);
            }
            *log_proposal = is_in_space.select(*log_proposal, Lanes::splat(f64::INFINITY));
        }
        self.target.log_densities(&points.values, log_weights);
        convert_to_log_weights(log_weights, log_proposal);
    }
}

impl ResamplingState {
    /// Starts from a resample of a fitted mixture, so that the first round needs no warm-up.
    pub(super) fn initialize_local(
        &mut self,
        target: &mut dyn Target,
        group_count: usize,
        stream: &mut Stream,
        context: Context,
    ) -> Result<(), Error> {
        let mut proposals = target.proposals();
        let free_coordinates = find_free_coordinates(target, &proposals, &self.conditional_coordinates)?;
        let mut fit = crate::fit_proposal(target, Settings::default().adaptation_target, stream, context)?;
        let sample = fit.draw_sample(
            target,
            group_count.clamp(MIN_INITIAL_GROUP_COUNT, MAX_INITIAL_GROUP_COUNT),
            stream,
            context,
        )?;
        let weights = Weights::from_logs(&flatten_groups(&sample.compute_log_weights()));
        if weights.ess() == 0.0 {
            return Err(Error::NoFeasiblePoint);
        }
        // The check has a stream of its own, so it does not change the scheme's draws.
        let reference = fit.draw_sample(target, REFERENCE_GROUP_COUNT, &mut stream.clone().split().split(), context)?;
        let log_weights = flatten_groups(&reference.compute_log_weights());
        if fit.diagnostic.is_none() && diagnose_weights(&log_weights).is_none() {
            let weights = Weights::from_logs(&log_weights);
            self.reference_evidence = Some(Evidence { estimate: weights.ln_mean(), se: weights.ln_mean_se() });
        }
        let mut draw_resample = |particle_count| {
            sample.points.select_particles(&self.resampling.choose(weights.normalised(), particle_count, stream))
        };
        self.kernel = (!free_coordinates.is_empty()).then(|| {
            RandomWalkKernel::new(target.space(), free_coordinates, &draw_resample(LANES * sample.points.group_count))
        });
        self.particles = if self.scheme == Scheme::Importance {
            // One fixed proposal: every draw starts from the most probable point.
            let pairs = zip(&sample.log_target, sample.compute_log_weights());
            let log_densities: Vec<Lanes> = pairs
                .map(|(&log_target, log_weight)| log_weight.mask_where(f64::is_finite).select(log_target, log_weight))
                .collect();
            sample.points.select_particles(&vec![find_max(&log_densities).index; LANES * group_count])
        } else {
            draw_resample(LANES * group_count)
        };
        (self.evaluation_count, self.diagnostic) = (fit.evaluation_count, fit.diagnostic);
        for proposal in &mut proposals {
            if proposal.covers_support(self.particles.group(0)) != Mask::ALL {
                return Err(Error::PartialProposal(target.coordinate_name(proposal.coordinates()[0])));
            }
        }
        Ok(())
    }

    pub(super) fn propose_locally(
        &mut self,
        proposer: &mut LocalProposer,
        blocks: &mut [Block],
        context: Context,
    ) -> Result<(), Error> {
        let build_job = |(index, block)| ProposalJob {
            block,
            first_group: index * GROUPS_PER_BLOCK,
            steps: ParticleSet::default(),
            uncovered_coordinate: None,
        };
        let mut jobs: Vec<ProposalJob> = blocks.iter_mut().enumerate().map(build_job).collect();
        let (particles, kernel) = (&self.particles, self.kernel.as_ref());
        let cost =
            proposer.target.space().density_cost + kernel.map_or(USER_PROPOSAL_COST_NS, |kernel| kernel.steps.cost());
        let job_cost = JobCost::for_block(cost, self.evaluation_count);
        context.run_jobs(proposer, LocalProposer::clone_box, &mut jobs, job_cost, |proposer, job| {
            proposer.propose_block(particles, kernel, job)
        })?;

        if let Some(coordinate) = jobs.iter().find_map(|job| job.uncovered_coordinate) {
            self.diagnostic = Some(WeightDiagnostic::PartialProposal(proposer.target.coordinate_name(coordinate)));
        }
        let mut steps = ParticleSet::zeros(particles.dimension, 0);
        jobs.iter().for_each(|job| steps.append(&job.steps));
        self.mask_surplus_particles(blocks);
        if let Some(kernel) = self.kernel.as_mut().filter(|_| self.scheme == Scheme::Local) {
            kernel.update_weights(
                &steps,
                Weights::from_logs(&flatten_groups(&concatenate_log_weights(blocks))).normalised(),
            );
        }
        Ok(())
    }
}

/// Returns the coordinates that neither a user proposal nor a full conditional updates.
fn find_free_coordinates(
    target: &dyn Target,
    proposals: &[Box<dyn Proposal>],
    conditional_coordinates: &[usize],
) -> Result<Vec<usize>, Error> {
    let space = target.space();
    let mut has_proposal = vec![false; space.dimension()];
    for &coordinate in proposals.iter().flat_map(|proposal| proposal.coordinates()).chain(conditional_coordinates) {
        if std::mem::replace(&mut has_proposal[coordinate], true) {
            return Err(Error::InvalidSettings(format!("{} has two proposals", target.coordinate_name(coordinate))));
        }
    }
    if let Some(&member) = space.sum_constraints.iter().flatten().find(|&&member| has_proposal[member]) {
        let name = target.coordinate_name(member);
        return Err(Error::InvalidSettings(format!(
            "{name} is part of a known total, so it cannot have a proposal of its own"
        )));
    }
    Ok((0..has_proposal.len()).filter(|&coordinate| !has_proposal[coordinate]).collect())
}
