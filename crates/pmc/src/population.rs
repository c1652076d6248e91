//! A run of one scheme.

use essaim_math::{LANES, Lanes, Stream};
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use crate::block::Block;
use crate::schemes::{FixedProposal, ResamplingState};
use crate::weights::WeightHistory;
use crate::weights::diagnosis::{self, TailAssumption};
use crate::{Context, Error, Evidence, Mixture, Round, Scheme, Settings, WeightDiagnostic, WeightedDraws};

/// A larger round would take gigabytes.
const MAX_PARTICLE_COUNT: usize = 100_000_000;
const DEFAULT_FIXED_PARTICLE_COUNT: usize = 2048;
const DEFAULT_RESAMPLED_PARTICLE_COUNT: usize = 1000;
/// The ESS per draw that is assumed before any is measured.
const DEFAULT_EFFICIENCY: f64 = 0.5;
/// About half of the tail error cancels between the numerator and the denominator of a Rao-Blackwellized weight.
const RAO_BLACKWELL_TAIL_ERROR_FACTOR: f64 = 0.5;

/// A run of one scheme. After serialization and deserialization, it continues with identical draws.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Population {
    settings: Settings,
    round_size: usize,
    stream: Stream,
    proposal: ProposalState,
    weights: WeightHistory,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum ProposalState {
    Fixed(FixedProposal),
    Resampled(ResamplingState),
}

impl Population {
    /// Initializes the scheme, adaptation included. Check [`Population::diagnostic`] before drawing.
    pub fn new(
        target: &mut dyn Target,
        settings: &Settings,
        mut stream: Stream,
        context: Context,
    ) -> Result<Self, Error> {
        let has_user_proposals = !target.proposals().is_empty();
        if has_user_proposals && !matches!(settings.scheme, Scheme::Importance | Scheme::Local) {
            return Err(Error::InvalidSettings("only the importance and local schemes take a proposal".into()));
        }
        let is_fixed = target.space().dimension() == 0
            || settings.scheme == Scheme::Mixture
            || (settings.scheme == Scheme::Importance && !has_user_proposals);
        let default_count = if is_fixed { DEFAULT_FIXED_PARTICLE_COUNT } else { DEFAULT_RESAMPLED_PARTICLE_COUNT };
        let particle_count = settings.particle_count.unwrap_or(default_count);
        if !(1..=MAX_PARTICLE_COUNT).contains(&particle_count) {
            let message = format!("a round takes 1 to {MAX_PARTICLE_COUNT} particles, not {particle_count}");
            return Err(Error::InvalidSettings(message));
        }
        let proposal = if is_fixed {
            ProposalState::Fixed(FixedProposal::new(target, settings, &mut stream, context)?)
        } else {
            ProposalState::Resampled(ResamplingState::new(target, settings, particle_count, &mut stream, context)?)
        };
        Ok(Self {
            settings: settings.clone(),
            round_size: particle_count,
            stream,
            proposal,
            weights: WeightHistory::default(),
        })
    }

    /// Makes at least `draw_count` more draws: complete blocks, or complete rounds if the scheme resamples.
    /// A cancelled call leaves the population unchanged.
    pub fn draw(
        &mut self,
        target: &mut dyn Target,
        draw_count: usize,
        context: Context,
    ) -> Result<WeightedDraws, Error> {
        let mut stream = self.stream.clone();
        let round_size = self.particle_count();
        let blocks = match &mut self.proposal {
            ProposalState::Fixed(proposal) => {
                let groups_per_round = round_size.div_ceil(LANES);
                let first_group = self.weights.draw_count() % round_size / LANES;
                // The last group of each round may be incomplete.
                let end = first_group * LANES + draw_count;
                let groups = first_group..end / round_size * groups_per_round + (end % round_size).div_ceil(LANES);
                let dimension = target.space().dimension();
                let mut blocks = Block::allocate_rounds(groups, groups_per_round, dimension, &mut stream);
                proposal.draw_blocks(target, &mut blocks, context)?;
                blocks
            }
            ProposalState::Resampled(state) => {
                let mut next_state = state.clone();
                let blocks = next_state.run_rounds(target, draw_count.div_ceil(round_size), &mut stream, context)?;
                *state = next_state;
                blocks
            }
        };
        self.stream = stream;
        let group_count: usize = blocks.iter().map(|block| block.outputs.group_count).sum();
        let mut draws = WeightedDraws {
            count: 0,
            log_weights: Vec::with_capacity(group_count),
            outputs: Vec::with_capacity(group_count * target.space().output_count),
        };
        for Block { mut log_weights, outputs, .. } in blocks {
            if self.settings.scheme == Scheme::Completion {
                self.weights.truncate_weights(&mut log_weights);
            }
            let count = self.weights.add_draws(&mut log_weights, &outputs, round_size);
            draws.append(&WeightedDraws { count, log_weights, outputs: outputs.values });
        }
        Ok(draws)
    }

    /// Adapts the proposal further after a diagnostic of its draws. If it returns true, all earlier draws must be
    /// discarded. It returns false if the scheme cannot adapt or has reached its retry limit.
    pub fn refit(&mut self, target: &mut dyn Target, context: Context) -> Result<bool, Error> {
        let is_adaptive = self.is_adaptive();
        let has_heavy_weights = matches!(self.diagnostic(), Some(WeightDiagnostic::HeavyWeights(_)));
        let ProposalState::Fixed(proposal) = &mut self.proposal else { return Ok(false) };
        let can_refit = has_heavy_weights && proposal.can_refit();
        if !is_adaptive || !(can_refit || proposal.can_restart(target.space(), &self.settings)) {
            return Ok(false);
        }
        let mut stream = self.stream.clone();
        proposal.refit(target, &self.settings, &self.weights, has_heavy_weights, &mut stream, context)?;
        self.stream = stream;
        self.weights = WeightHistory::default();
        Ok(true)
    }

    /// One particle in each lane: those of the highest weights, or resampled ones. `None` before the first draw.
    pub fn get_sample_points(&self) -> Option<Vec<Lanes>> {
        match &self.proposal {
            ProposalState::Fixed(proposal) => proposal.get_top_points(),
            ProposalState::Resampled(state) => state.get_first_group(),
        }
    }

    /// The mixture from which all draws come, unless the scheme resamples.
    pub fn fixed_proposal(&self) -> Option<&Mixture> {
        match &self.proposal {
            ProposalState::Fixed(proposal) => Some(&proposal.fit.mixture),
            ProposalState::Resampled(_) => None,
        }
    }

    /// Whether the scheme adapts its mixture for as many rounds as it needs.
    pub fn is_adaptive(&self) -> bool {
        self.settings.scheme == Scheme::Mixture && self.settings.round_count.is_none()
    }

    /// Whether the proposal has a grid, in place of adapted components.
    pub fn has_grid(&self) -> bool {
        matches!(&self.proposal, ProposalState::Fixed(proposal) if proposal.fit.mixture.has_grid())
    }

    /// Whether the proposal is a flow that was fitted to an annealed population.
    pub fn has_flow(&self) -> bool {
        self.fixed_proposal().is_some_and(Mixture::has_flow)
    }

    /// The number of rounds that a resampling scheme ran before it retained any draws.
    pub fn warmup_round_count(&self) -> usize {
        match &self.proposal {
            ProposalState::Fixed(_) => 0,
            ProposalState::Resampled(state) => state.warmup_rounds.len(),
        }
    }

    /// The Kish ESS of the draws so far.
    pub fn ess(&self) -> f64 {
        self.efficiency() * self.weights.draw_count() as f64
    }

    /// Whether one of the draws so far stands for more than `count` effective ones.
    pub fn has_draw_worth_over(&self, count: f64) -> bool {
        self.weights.has_draw_worth_over(count)
    }

    /// The number of particles in a round.
    pub fn particle_count(&self) -> usize {
        self.round_size
    }

    /// The expected Kish ESS per draw, for sizing the next request.
    pub fn efficiency(&self) -> f64 {
        self.weights.efficiency().unwrap_or(match &self.proposal {
            ProposalState::Fixed(proposal) if proposal.fit.efficiency > 0.0 => proposal.fit.efficiency,
            _ => DEFAULT_EFFICIENCY,
        })
    }

    /// The error that heavy-tailed weights add to each mean, in posterior standard deviations. Sample variances
    /// cannot show it, so add its square to that of each standard error.
    pub fn tail_error(&self) -> f64 {
        let weights = self.uncorrelated_weights();
        match self.settings.scheme {
            Scheme::Completion => weights.estimate_tail_mass(TailAssumption::Heavy),
            Scheme::RaoBlackwell => RAO_BLACKWELL_TAIL_ERROR_FACTOR * weights.estimate_tail_mass(TailAssumption::Heavy),
            _ => weights.estimate_tail_mass(TailAssumption::Fitted),
        }
    }

    /// The weights before any Rao-Blackwellization.
    fn uncorrelated_weights(&self) -> &WeightHistory {
        match &self.proposal {
            ProposalState::Resampled(state) if state.completion_weights.draw_count() > 0 => &state.completion_weights,
            _ => &self.weights,
        }
    }

    /// The reason why the draws so far are unreliable, if they are.
    pub fn diagnostic(&self) -> Option<WeightDiagnostic> {
        let (draw_count, efficiency) = (self.weights.draw_count(), self.efficiency());
        if diagnosis::should_abort_sampling(draw_count, efficiency) {
            return Some(WeightDiagnostic::NoProposal(efficiency));
        }
        match &self.proposal {
            ProposalState::Fixed(proposal) => {
                let diagnostic = proposal.fit.diagnostic.clone().or_else(|| self.weights.diagnose_weights());
                let has_failed =
                    self.is_adaptive() && diagnosis::has_adaptation_failed(draw_count, efficiency, self.has_flow());
                diagnostic.or(has_failed.then_some(WeightDiagnostic::NoProposal(efficiency)))
            }
            ProposalState::Resampled(state) => state.diagnostic.clone().or_else(|| {
                diagnosis::diagnose_resampled_weights(
                    self.tail_error(),
                    efficiency,
                    || self.uncorrelated_weights().estimate_pareto_k(),
                    || self.weights.diagnose_weights(),
                )
                .or_else(|| diagnosis::compare_evidences(self.evidence(), state.reference_evidence?))
            }),
        }
    }

    /// The evidence, from the draws so far.
    pub fn evidence(&self) -> Evidence {
        let Evidence { estimate, se } = self.weights.estimate_evidence();
        Evidence { estimate, se: se.hypot(self.tail_error()) }
    }

    /// The statistics of each round, adaptation included.
    pub fn rounds(&self) -> Vec<Round> {
        let adaptation_rounds = match &self.proposal {
            ProposalState::Fixed(proposal) => &proposal.fit.rounds[..],
            ProposalState::Resampled(state) => &state.warmup_rounds[..],
        };
        adaptation_rounds.iter().cloned().chain(self.weights.summarize_rounds()).collect()
    }

    /// The number of points at which the density was evaluated, adaptation included.
    pub fn evaluation_count(&self) -> u64 {
        match &self.proposal {
            ProposalState::Fixed(proposal) => proposal.fit.evaluation_count,
            ProposalState::Resampled(state) => state.evaluation_count,
        }
    }
}
