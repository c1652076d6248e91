//! The schemes that draw independently from one fixed mixture.

use essaim_math::{LANES, Lanes, Stream};
use essaim_target::{ParameterSpace, Target};
use serde::{Deserialize, Serialize};

use crate::adaptation::AdaptationOptions;
use crate::block::Block;
use crate::context::{GROUPS_PER_BLOCK, JobCost};
use crate::mixture::LAYER_COUNT;
use crate::particles::find_max;
use crate::weights::{WeightHistory, convert_to_log_weights};
use crate::{Context, Error, FittedProposal, Round, Scheme, Settings, WeightDiagnostic};

const MAX_REFIT_COUNT: usize = 3;
/// The number of draws of largest weight at which a refit adds components.
const TOP_DRAW_COUNT: usize = 3;
/// The importance scheme never corrects its proposal, so it needs heavy tails.
const IMPORTANCE_LAYER_WEIGHTS: [f64; LAYER_COUNT] = [0.1, 0.5, 0.4];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FixedProposal {
    pub fit: FittedProposal,
    refit_count: usize,
    /// Log weights and points, in descending order of weight.
    top_draws: Vec<(f64, Vec<f64>)>,
}

impl FixedProposal {
    pub fn new(
        target: &mut dyn Target,
        settings: &Settings,
        stream: &mut Stream,
        context: Context,
    ) -> Result<Self, Error> {
        let mut options = build_options(settings, 0);
        if settings.scheme == Scheme::Importance {
            // Discrete coordinates have no curvature to scale a proposal, so they need a pilot run.
            options.round_count = target.space().discrete_bounds.is_empty().then_some(0);
        }
        let mut fit = FittedProposal::new(target, options, stream, context)?;
        if settings.scheme == Scheme::Importance {
            fit.mixture.radial.layer_weights = IMPORTANCE_LAYER_WEIGHTS;
        }
        Ok(Self { fit, refit_count: 0, top_draws: Vec::new() })
    }

    /// Writes the weights and outputs of `blocks`. A cancelled call leaves `self` unchanged.
    pub fn draw_blocks(
        &mut self,
        target: &mut dyn Target,
        blocks: &mut [Block],
        context: Context,
    ) -> Result<(), Error> {
        let (space, mixture) = (target.space(), &self.fit.mixture);
        let job_cost =
            JobCost::for_block(space.density_cost + space.output_cost + mixture.cost(), self.fit.evaluation_count);
        context.run_on_target(target, blocks, job_cost, |target, block| {
            let mut log_proposal = [Lanes::ZERO; GROUPS_PER_BLOCK];
            let log_densities = [&mut block.log_weights[..], &mut log_proposal[..block.points.group_count]];
            block.evaluation_count =
                mixture.draw_and_evaluate(target, &mut block.points.values, log_densities, &mut block.stream);
            convert_to_log_weights(&mut block.log_weights, log_proposal);
            block.write_outputs(target);
            // Only the point of maximum weight is needed after this.
            block.points = block.points.select_particles(&[find_max(&block.log_weights).index; LANES]);
        })?;
        for block in blocks {
            self.fit.evaluation_count += block.evaluation_count;
            self.update_top_draws(block);
        }
        Ok(())
    }

    pub fn get_top_points(&self) -> Option<Vec<Lanes>> {
        let dimension = self.top_draws.first()?.1.len();
        let get_point = |lane: usize| &self.top_draws[lane % self.top_draws.len()].1;
        Some((0..dimension).map(|coordinate| Lanes::from_fn(|lane| get_point(lane)[coordinate])).collect())
    }

    fn update_top_draws(&mut self, block: &Block) {
        let log_weight = find_max(&block.log_weights).value;
        let rank = self.top_draws.partition_point(|(other, _)| *other >= log_weight);
        if rank < TOP_DRAW_COUNT && log_weight.is_finite() {
            self.top_draws.insert(rank, (log_weight, block.points.extract_particle(0)));
            self.top_draws.truncate(TOP_DRAW_COUNT);
        }
    }

    /// Whether more rounds may remove heavy weights.
    pub fn can_refit(&self) -> bool {
        self.refit_count < MAX_REFIT_COUNT && self.fit.diagnostic.is_none()
    }

    /// Whether annealing or a full mode search has not been tried yet.
    pub fn can_restart(&self, space: &ParameterSpace, settings: &Settings) -> bool {
        self.fit.diagnostic.is_none()
            && (self.fit.has_partial_search || self.fit.can_anneal(space, build_options(settings, 0)))
    }

    /// Adapts again or restarts, and records `discarded_weights` as adaptation rounds. A cancelled call leaves `self` unchanged.
    pub fn refit(
        &mut self,
        target: &mut dyn Target,
        settings: &Settings,
        discarded_weights: &WeightHistory,
        has_heavy_weights: bool,
        stream: &mut Stream,
        context: Context,
    ) -> Result<(), Error> {
        let (mut fit, mut refit_count) = (self.fit.clone(), self.refit_count + 1);
        fit.rounds.extend(discarded_weights.summarize_rounds().map(|round| Round { kept: false, ..round }));
        let points = self.top_draws.iter().map(|(_, point)| point);
        let is_refitting = has_heavy_weights && self.can_refit();
        if is_refitting {
            fit.refit_at_points(target, build_options(settings, refit_count), points, stream, context)?;
        } else {
            fit.diagnostic = Some(WeightDiagnostic::NoProposal(discarded_weights.efficiency().unwrap_or(0.0)));
        }
        if fit.diagnostic.is_some() && fit.can_anneal(target.space(), build_options(settings, 0)) {
            fit.anneal(target, build_options(settings, 0), stream, context)?;
            refit_count = 0;
        } else if fit.diagnostic.is_some() && fit.has_partial_search {
            fit = fit.restart_from_search(target, build_options(settings, 0), stream, context)?;
            refit_count = 0;
        }
        *self = Self { fit, refit_count, top_draws: Vec::new() };
        Ok(())
    }
}

fn build_options(settings: &Settings, failure_count: usize) -> AdaptationOptions {
    AdaptationOptions {
        target: settings.adaptation_target,
        groups_per_round: settings.particle_count.map(|count| count.div_ceil(LANES)),
        round_count: settings.round_count.map(|count| count.saturating_sub(1)),
        records_means: true,
        failure_count,
        allows_other_proposals: settings.scheme == Scheme::Mixture && settings.round_count.is_none(),
    }
}
