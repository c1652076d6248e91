//! Persistent sampling (Karamanis and Seljak 2024): sequential Monte Carlo that retains all its particles.
//!
//! A population anneals from the prior to the posterior, so it finds modes in proportion to their mass. Each generation
//! is resampled from all earlier ones, and moved by Metropolis-Hastings steps that a [`Flow`] preconditions.

mod decisions;
mod history;
mod moves;
mod reference;

use std::iter::zip;

use essaim_math::{LANES, Lanes, Stream};
use essaim_statistics::Weights;
use essaim_target::{JointPrior, Target};

use crate::context::{GROUPS_PER_BLOCK, JobCost};
use crate::flow::Flow;
use crate::particles::ParticleSet;
use crate::{Context, Error, Resampling, Round};
pub(crate) use history::Generation;
use history::ParticleHistory;
use moves::MoveKernel;

/// A flow is fitted to this many resampled points for each effective one.
const POINTS_PER_ESS: f64 = 1.5;
/// Until the draws from the reference have this ESS in the target's support, no flow can be fitted.
const MIN_FEASIBLE_ESS: f64 = 32.0;

/// Evaluates the target and the reference in large batches, and counts the cost.
pub(crate) struct Evaluator<'a, 'c> {
    pub target: &'a mut dyn Target,
    reference: Box<dyn JointPrior>,
    pub context: Context<'c>,
    pub evaluation_count: u64,
    pub cost: f64,
}

impl<'a, 'c> Evaluator<'a, 'c> {
    pub fn new(
        target: &'a mut dyn Target,
        initial_evaluation_count: u64,
        stream: &mut Stream,
        context: Context<'c>,
    ) -> Result<Self, Error> {
        let (reference, evaluation_count) = reference::build_reference(target, stream)?;
        Ok(Self {
            target,
            reference,
            context,
            evaluation_count: initial_evaluation_count + evaluation_count,
            cost: 0.0,
        })
    }

    pub fn draw_reference_points(&mut self, group_count: usize, stream: &mut Stream) -> ParticleSet {
        let mut points = ParticleSet::zeros(self.target.space().dimension(), group_count);
        self.reference.draw_points(&mut points.values, stream);
        points
    }

    pub fn constrain_points(&self, points: &ParticleSet) -> ParticleSet {
        let mut constrained = points.clone();
        self.reference.constrain_points(&mut constrained.values);
        constrained
    }

    pub fn evaluate_target(&mut self, points: &ParticleSet) -> Result<Vec<Lanes>, Error> {
        let mut log_target = vec![Lanes::ZERO; points.group_count];
        let blocks = points.values.chunks(GROUPS_PER_BLOCK * points.dimension);
        let mut jobs: Vec<_> = zip(blocks, log_target.chunks_mut(GROUPS_PER_BLOCK)).collect();
        let density_cost = self.target.space().density_cost;
        let job_cost = JobCost::for_block(density_cost, self.evaluation_count);
        self.context.run_on_target(self.target, &mut jobs, job_cost, |target, (points, log_target)| {
            target.log_densities(points, log_target);
        })?;
        self.evaluation_count += points.particle_count() as u64;
        self.cost += density_cost * points.group_count as f64;
        Ok(log_target)
    }

    /// `proposal_cost` is the cost of having proposed one group.
    pub fn evaluate_generation(&mut self, points: ParticleSet, proposal_cost: f64) -> Result<Generation, Error> {
        let log_target = self.evaluate_target(&points)?;
        let mut log_reference = vec![Lanes::ZERO; points.group_count];
        self.reference.log_densities(&points.values, &mut log_reference);
        self.cost += proposal_cost * points.group_count as f64;
        Ok(Generation::new(points, &log_target, log_reference))
    }
}

/// The outcome of annealing.
pub(crate) struct AnnealedPopulation {
    /// Equally weighted, correlated draws of the posterior.
    pub particles: Generation,
    /// The particles of every temperature, in the order of their generations.
    pub history: Generation,
    pub ess: f64,
    /// It is only a check: the moves adapt to the particles, which biases it.
    pub log_evidence: f64,
}

/// Returns the indices of a resample to which a flow can be fitted.
pub(crate) fn resample_for_fit(weights: &[f64], ess: f64, stream: &mut Stream) -> Vec<usize> {
    Resampling::Systematic.choose(weights, ((POINTS_PER_ESS * ess) as usize + 1).next_multiple_of(LANES), stream)
}

/// Anneals a population to the posterior with an ESS of at least `min_ess`, and appends a round for each generation. Returns `None` if the particles
/// stop moving or the cost exceeds `cost_budget`.
pub(crate) fn anneal_population(
    evaluator: &mut Evaluator,
    min_ess: f64,
    cost_budget: f64,
    rounds: &mut Vec<Round>,
    stream: &mut Stream,
) -> Result<Option<AnnealedPopulation>, Error> {
    let target_ess = decisions::select_target_ess(evaluator.target.space().dimension(), min_ess);
    let group_count = decisions::select_group_count(target_ess);
    let draw_from_reference = |evaluator: &mut Evaluator, stream: &mut Stream| {
        let points = evaluator.draw_reference_points(group_count, stream);
        evaluator.evaluate_generation(points, 0.0)
    };
    let mut history = ParticleHistory::new(draw_from_reference(evaluator, stream)?);
    let mut kernel = MoveKernel::new();
    let (mut generation_count, mut stuck_count, mut final_generation_count) = (1, 0, 0);
    let mut is_at_reference = true;
    while !decisions::should_abort(generation_count, stuck_count, evaluator.cost, cost_budget) {
        generation_count += 1;
        let inverse_temperature = history.select_inverse_temperature(target_ess);
        let weights = history.compute_weights(inverse_temperature);
        is_at_reference &= weights.ess() < MIN_FEASIBLE_ESS || (weights.normalised().len() as f64) <= target_ess;
        if is_at_reference {
            history.push_generation(draw_from_reference(evaluator, stream)?, 0.0, 0.0);
            continue;
        }
        let sample = history.particles.select_particles(&resample_for_fit(weights.normalised(), weights.ess(), stream));
        if final_generation_count > 0 && inverse_temperature == 1.0 {
            return Ok(Some(AnnealedPopulation {
                particles: sample,
                history: history.particles,
                ess: weights.ess(),
                log_evidence: weights.ln_mean(),
            }));
        }
        final_generation_count += usize::from(inverse_temperature == 1.0);
        rounds.push(summarize_generation(&weights, inverse_temperature));

        let (flow, _) = Flow::fit(&sample.points, weights.ess());
        evaluator.cost += Flow::estimate_fit_cost(&sample.points);
        let ancestors = Resampling::Systematic.choose(weights.normalised(), LANES * group_count, stream);
        let mut generation = history.particles.select_particles(&ancestors);
        let correlation = kernel.move_generation(&mut generation, &flow, inverse_temperature, evaluator, stream)?;
        stuck_count += usize::from(decisions::is_stuck(correlation));
        history.push_generation(generation, inverse_temperature, weights.ln_mean());
    }
    Ok(None)
}

/// A generation's round has the weights of all particles so far, and no evidence below an inverse temperature of 1.
fn summarize_generation(weights: &Weights, inverse_temperature: f64) -> Round {
    let round = Round::from_weights(weights);
    Round { log_evidence: round.log_evidence.filter(|_| inverse_temperature == 1.0), ..round }
}
