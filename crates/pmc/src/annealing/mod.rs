//! The evidence of a posterior that no proposal covers, by bidirectional annealed importance sampling (Neal 2001).
//!
//! A reference distribution q is fitted to half of the MCMC draws. Forward runs go from q to the posterior, and
//! backward runs from the other half of the draws to q. A schedule that is too short biases the two directions with
//! opposite signs, so it is detected (Grosse et al. 2015). With one step this is bridge sampling, which is tried first.

mod annealer;
mod bennett;
mod decisions;
mod schedule;

use std::sync::Arc;

use essaim_math::{LANES, Lanes, Stream};
use essaim_mcmc::KernelStats;
use essaim_optimize::select_dense_coordinates;
use essaim_statistics::Weights;
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use crate::context::JobCost;
use crate::mixture::{Component, LAYER_COUNT, Layout};
use crate::particles::{ParticleSet, flatten_groups};
use crate::tempered_target::TemperedTarget;
use crate::{Context, Error, Evidence, Mixture, Round, WeightDiagnostic};
use annealer::{Annealer, AnnealingRun};
use schedule::TemperatureSchedule;

/// The groups of runs that are made at a time, in each direction.
const GROUPS_PER_BATCH: usize = 6;
/// A schedule is used only if the budget covers this many groups of runs in each direction.
const RESERVED_GROUP_COUNT: usize = 3 * GROUPS_PER_BATCH;
/// Beyond these limits, the reference distribution has a diagonal covariance.
const MAX_DENSE_COUNT: usize = 200;
const MIN_DRAWS_PER_DENSE_COORDINATE: usize = 4;
/// Kernels would mix slowly in heavy tails, and the backward runs already bound the weights.
const REFERENCE_LAYER_WEIGHTS: [f64; LAYER_COUNT] = [0.9, 0.1, 1e-12];
/// Consecutive runs start about this fraction of the chain apart. It is near 1 − 1/φ, which spaces them evenly.
const STRIDE_FRACTION: f64 = 0.375;

/// The outcome of [`estimate_evidence_by_annealing`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AnnealingResult {
    /// The evidence.
    pub evidence: Evidence,
    /// The reason why it is unreliable, if it is.
    pub diagnostic: Option<WeightDiagnostic>,
    /// The forward runs of each schedule that was tried. The last gives the evidence.
    pub rounds: Vec<Round>,
    /// The number of points at which the density was evaluated, with or without its gradient.
    pub evaluation_count: u64,
}

/// Estimates the evidence to a standard error of `target_se`, or as closely as `budget` (estimated ns) allows.
///
/// `points` holds states of eight converged Markov chains, one after another: a few hundred, thinned, are enough.
pub fn estimate_evidence_by_annealing(
    target: &mut dyn Target,
    points: &[Lanes],
    target_se: f64,
    budget: f64,
    stream: &mut Stream,
    context: Context,
) -> Result<AnnealingResult, Error> {
    let dimension = target.space().dimension();
    if dimension == 0 {
        let evidence = Evidence { estimate: target.log_density(&[])[0], se: 0.0 };
        return Ok(AnnealingResult { evidence, diagnostic: None, rounds: Vec::new(), evaluation_count: LANES as u64 });
    }
    let group_count = points.len() / dimension / 2;
    if group_count < GROUPS_PER_BATCH {
        return Err(Error::InvalidSettings(format!(
            "annealing needs at least {} states of the chains",
            2 * GROUPS_PER_BATCH
        )));
    }
    let (training_points, held_out_points) = points.split_at(group_count * dimension);
    let reference = fit_reference(target, &ParticleSet { dimension, group_count, values: training_points.to_vec() });
    let annealer = Annealer::new(TemperedTarget::new(target, Arc::new(reference), 1.0));
    let posterior_draws = held_out_points.chunks_exact(dimension).collect();
    let step_cost = target.space().density_cost;
    let mut controller = AnnealingController {
        annealer,
        posterior_draws,
        stream,
        context,
        total_stats: KernelStats::default(),
        step_cost,
    };

    let (mut schedule, mut rounds) = (TemperatureSchedule::cosine(1), Vec::new());
    let target_gap = decisions::select_target_gap(target_se, group_count * LANES);
    loop {
        let step_count = schedule.step_count();
        let mut weights = AnnealingWeights::default();
        controller.add_runs(&schedule, &mut weights, if step_count == 1 { group_count } else { GROUPS_PER_BATCH })?;
        let gap = bennett::compute_gap(&weights.forward, &weights.backward);
        let max_step_count = controller.compute_max_step_count(budget, RESERVED_GROUP_COUNT);
        let is_final = decisions::is_final_schedule(gap, target_gap, step_count, max_step_count);
        let mut evidence = bennett::estimate_evidence(&weights.forward, &weights.backward);
        while is_final
            && evidence.se > target_se
            && weights.forward.len() < group_count
            && controller.compute_max_step_count(budget, GROUPS_PER_BATCH) > step_count as f64
        {
            let added_group_count = GROUPS_PER_BATCH.min(group_count - weights.forward.len());
            controller.add_runs(&schedule, &mut weights, added_group_count)?;
            evidence = bennett::estimate_evidence(&weights.forward, &weights.backward);
        }
        rounds.push(Round::from_weights(&Weights::from_logs(&flatten_groups(&weights.forward))));
        // The gap is NaN if no forward run starts in the support, and then no schedule can help.
        if is_final || evidence.se <= target_se || gap.is_nan() {
            let diagnostic = (evidence.se >= bennett::SE_WITHOUT_OVERLAP).then_some(WeightDiagnostic::Disagreement);
            let evaluation_count = controller.total_stats.density_count + controller.total_stats.gradient_count;
            return Ok(AnnealingResult { evidence, diagnostic, rounds, evaluation_count });
        }
        if step_count == 1 {
            let (tuning_stats, step_cost) =
                controller.annealer.tune_kernels(controller.posterior_draws[0], controller.stream, context)?;
            controller.total_stats += tuning_stats;
            controller.step_cost = step_cost;
        }
        let max_step_count = controller.compute_max_step_count(budget, RESERVED_GROUP_COUNT);
        let next_step_count = decisions::select_step_count(gap, target_gap, step_count, max_step_count);
        let std_devs: Vec<f64> = weights.variances.iter().map(|variance| variance.sqrt()).collect();
        schedule = if step_count == 1 {
            TemperatureSchedule::cosine(next_step_count)
        } else {
            schedule.equalize_steps(&std_devs, next_step_count)
        };
    }
}

/// Returns one component with the moments of `points`. Only coordinates that a kernel updates jointly can be dense.
fn fit_reference(target: &dyn Target, points: &ParticleSet) -> Mixture {
    let space = target.space();
    let mut dense_coordinates = select_dense_coordinates(space);
    dense_coordinates.retain(|coordinate| !space.discontinuous.contains(coordinate));
    if dense_coordinates.len() > MAX_DENSE_COUNT.min(points.particle_count() / MIN_DRAWS_PER_DENSE_COORDINATE) {
        dense_coordinates.clear();
    }
    let std_devs = points.compute_moments(0.0).std_devs;
    let layout =
        Layout::for_space(space, &dense_coordinates, &points.extract_particle(0), |coordinate| std_devs[coordinate]);
    let component = Component::from_particles(&layout, points);
    let mut mixture = Mixture::new(layout, vec![component]);
    mixture.radial.layer_weights = REFERENCE_LAYER_WEIGHTS;
    mixture
}

/// The runs along one schedule.
#[derive(Default)]
struct AnnealingWeights {
    forward: Vec<Lanes>,
    backward: Vec<Lanes>,
    /// For each step, the sum over groups of the variance of ln(π/q).
    variances: Vec<f64>,
}

struct AnnealingController<'a, 'c> {
    annealer: Annealer,
    posterior_draws: Vec<&'a [Lanes]>,
    stream: &'a mut Stream,
    context: Context<'c>,
    total_stats: KernelStats,
    step_cost: f64,
}

impl AnnealingController<'_, '_> {
    /// Returns the longest schedule for which `group_count` groups of runs in each direction are within `budget`.
    fn compute_max_step_count(&self, budget: f64, group_count: usize) -> f64 {
        (budget - self.total_stats.cost) / (2.0 * group_count as f64 * self.step_cost)
    }

    /// Adds `group_count` groups of runs in each direction.
    fn add_runs(
        &mut self,
        schedule: &TemperatureSchedule,
        weights: &mut AnnealingWeights,
        group_count: usize,
    ) -> Result<(), Error> {
        // A stride that is coprime to their number visits every posterior draw, far apart in time.
        let draw_count = self.posterior_draws.len();
        let is_coprime =
            |stride: &usize| (2..=*stride).all(|k| !stride.is_multiple_of(k) || !draw_count.is_multiple_of(k));
        let stride = ((STRIDE_FRACTION * draw_count as f64) as usize..draw_count).find(is_coprime).unwrap_or(1);
        let build_run = |index: usize| AnnealingRun {
            posterior_draw: self.posterior_draws[(weights.forward.len() + index / 2) * stride % draw_count],
            is_forward: index.is_multiple_of(2),
            stream: self.stream.split(),
            log_weights: Lanes::ZERO,
            variances: Vec::new(),
            stats: KernelStats::default(),
        };
        let mut runs: Vec<AnnealingRun> = (0..2 * group_count).map(build_run).collect();
        let (step_count, initial_evaluation_count) =
            (schedule.step_count(), self.total_stats.density_count + self.total_stats.gradient_count);
        let job_cost = JobCost {
            nanoseconds: step_count as f64 * self.step_cost,
            evaluation_count: (LANES * step_count) as u64,
            initial_evaluation_count,
        };
        self.context.run_jobs(&mut self.annealer, Annealer::clone_box, &mut runs, job_cost, |annealer, run| {
            annealer.run_annealing(schedule, run)
        })?;
        weights.variances.resize(step_count, 0.0);
        for run in runs {
            (if run.is_forward { &mut weights.forward } else { &mut weights.backward }).push(run.log_weights);
            weights.variances.iter_mut().zip(run.variances).for_each(|(sum, variance)| *sum += variance);
            self.total_stats += run.stats;
        }
        Ok(())
    }
}
