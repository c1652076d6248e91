//! Adaptation of the mixture: draw, weight and refit, while another round lowers the total cost.

mod add_components;
mod decisions;
mod em;
mod extrapolation;
mod flow_decisions;
mod flow_rounds;
mod initialize;
mod missed_modes;
mod rounds;
mod sample_history;
mod tabulate;
mod tails;

use std::iter::zip;

use essaim_math::{Lanes, Stream};
use essaim_optimize::{Mode, ModeSearch, find_modes, find_modes_up_to, select_dense_coordinates};
use essaim_target::{ParameterSpace, Target};
use serde::{Deserialize, Serialize};

use crate::context::{GROUPS_PER_BLOCK, JobCost};
use crate::particles::ParticleSet;
use crate::persistent::Evaluator;
use crate::{AdaptationTarget, Context, Error, Mixture, Round, WeightDiagnostic, needs_grid};
use extrapolation::Extrapolation;
use initialize::ModeRecord;
use sample_history::Sample;

/// A fitted proposal, with the statistics of its adaptation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FittedProposal {
    /// The proposal. Even if there is a diagnostic, its draws are good initial values.
    pub mixture: Mixture,
    /// The expected Kish ESS per draw.
    pub efficiency: f64,
    /// The reason why it must not be used, if any. Later weights should also pass [`crate::diagnose_weights`].
    pub diagnostic: Option<WeightDiagnostic>,
    /// The rounds of adaptation.
    pub rounds: Vec<Round>,
    /// The number of points at which the density was evaluated, with or without its gradient.
    pub evaluation_count: u64,
    /// The cost of adaptation, in estimated nanoseconds.
    pub cost: f64,
    modes: Vec<ModeRecord>,
    /// Whether the search still found new modes when it reached a limit.
    is_search_truncated: bool,
    has_annealed: bool,
    /// Whether a population annealed in place of most of the mode search, which is then the second attempt.
    pub(crate) has_partial_search: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct AdaptationOptions {
    pub target: AdaptationTarget,
    /// A fixed number of groups in each round.
    pub groups_per_round: Option<usize>,
    /// A fixed number of rounds.
    pub round_count: Option<usize>,
    /// Whether each [`Round`] includes the means of the first outputs.
    pub records_means: bool,
    /// The number of earlier fits whose weights were heavy-tailed. Each makes this fit more conservative.
    pub failure_count: usize,
    /// Whether a grid or a flow may replace the adapted mixture.
    pub allows_other_proposals: bool,
}

impl AdaptationOptions {
    fn allows_annealing(self, space: &ParameterSpace) -> bool {
        self.allows_other_proposals && flow_decisions::can_anneal(space)
    }

    fn new(target: AdaptationTarget) -> Self {
        Self {
            target,
            groups_per_round: None,
            round_count: None,
            records_means: false,
            failure_count: 0,
            allows_other_proposals: false,
        }
    }
}

/// One block of a [`Sample`] that is being drawn.
struct DrawJob<'a> {
    points: &'a mut [Lanes],
    log_target: &'a mut [Lanes],
    log_proposal: &'a mut [Lanes],
    stream: Stream,
    evaluation_count: u64,
}

/// Searches for modes from dispersed initial points, and adapts a mixture while that lowers the total cost.
pub fn fit_proposal(
    target: &mut dyn Target,
    adaptation_target: AdaptationTarget,
    stream: &mut Stream,
    context: Context,
) -> Result<FittedProposal, Error> {
    FittedProposal::new(target, AdaptationOptions::new(adaptation_target), stream, context)
}

/// Returns a proposal with a grid, for a target that [`needs_grid`]. It is `None` if no grid fits.
pub fn fit_grid_proposal(
    target: &mut dyn Target,
    adaptation_target: AdaptationTarget,
    stream: &mut Stream,
    context: Context,
) -> Result<Option<FittedProposal>, Error> {
    let min_cost = decisions::estimate_min_sampling_cost(adaptation_target.ess, target.space().density_cost);
    let search = find_modes(target, decisions::select_mode_search_budget(min_cost), stream);
    let mut fit = FittedProposal::from_search(target.space(), &search)?;
    let options = AdaptationOptions::new(adaptation_target);
    Ok(fit.try_grid(target, &search.modes, options, stream, context)?.then_some(fit))
}

/// Returns the mixture that adaptation would start from, untested and with an `efficiency` of 1.
pub fn build_laplace_proposal(space: &ParameterSpace, search: &ModeSearch) -> Result<FittedProposal, Error> {
    Ok(FittedProposal { efficiency: 1.0, ..FittedProposal::from_search(space, search)? })
}

/// Adds the modes that an [`Extrapolation`] of those of `search` finds.
fn add_narrow_modes(
    target: &mut dyn Target,
    search: &mut ModeSearch,
    stream: &mut Stream,
    context: Context,
) -> Result<(), Error> {
    let mut evaluator = Evaluator::new(target, search.evaluation_count, stream, context)?;
    let mut extrapolation = Extrapolation::default();
    extrapolation.add_modes(&mut evaluator, &search.modes)?;
    extrapolation.search_for_modes(&mut evaluator, &mut search.modes, stream)?;
    search.modes.sort_by(Mode::compare_by_mass);
    (search.evaluation_count, search.cost) = (evaluator.evaluation_count, search.cost + evaluator.cost);
    Ok(())
}

impl FittedProposal {
    pub(crate) fn new(
        target: &mut dyn Target,
        options: AdaptationOptions,
        stream: &mut Stream,
        context: Context,
    ) -> Result<Self, Error> {
        let space = target.space().clone();
        let dense_count = select_dense_coordinates(&space).len();
        let min_cost = decisions::estimate_min_sampling_cost(options.target.ess, space.density_cost);
        context.report_progress(0)?;
        let diagnostic =
            decisions::diagnose_problem_size(space.dimension(), dense_count, min_cost, options.target.cost_budget);
        if diagnostic.is_some() {
            return Ok(Self {
                diagnostic,
                ..Self::from_mixture(initialize::build_from_initial_points(target, stream)?)
            });
        }
        let budget = decisions::select_mode_search_budget(min_cost);
        let has_joint_prior = options.allows_annealing(&space) && target.find_joint_prior().is_some();
        let max_mode_count = flow_decisions::select_max_searched_mode_count(
            space.dimension(),
            space.gradient_cost.is_some(),
            has_joint_prior,
        );
        let first_search = (max_mode_count > 0).then(|| find_modes_up_to(target, max_mode_count, budget, stream));
        let mut fit = match first_search {
            Some(search) if search.modes.len() <= max_mode_count => {
                return Self::from_full_search(target, search, options, None, stream, context);
            }
            Some(search) => Self { has_partial_search: true, ..Self::from_search(&space, &search)? },
            None => Self::from_mixture(initialize::build_from_initial_points(target, stream)?),
        };
        let result = fit.anneal(target, options, stream, context);
        if result.is_err() || fit.mixture.has_flow() && (fit.diagnostic.is_none() || !fit.has_partial_search) {
            return fit.retain_if_interrupted(result, options);
        }
        fit.restart_from_search(target, options, stream, context)
    }

    /// Returns a new proposal from a full mode search, after annealing has failed.
    pub(crate) fn restart_from_search(
        self,
        target: &mut dyn Target,
        options: AdaptationOptions,
        stream: &mut Stream,
        context: Context,
    ) -> Result<Self, Error> {
        let min_cost = decisions::estimate_min_sampling_cost(options.target.ess, target.space().density_cost);
        let search = find_modes(target, decisions::select_mode_search_budget(min_cost), stream);
        Self::from_full_search(target, search, options, Some(self), stream, context)
    }

    /// Adapts from the modes of `search`. The result includes the rounds and the evaluations of an `annealed` attempt.
    fn from_full_search(
        target: &mut dyn Target,
        mut search: ModeSearch,
        options: AdaptationOptions,
        annealed: Option<Self>,
        stream: &mut Stream,
        context: Context,
    ) -> Result<Self, Error> {
        if options.allows_annealing(target.space()) && target.find_joint_prior().is_some() {
            add_narrow_modes(target, &mut search, stream, context)?;
        }
        let mut fit = Self::from_search(target.space(), &search)?;
        if let Some(Self { evaluation_count, rounds, .. }) = annealed {
            (fit.evaluation_count, fit.rounds, fit.has_annealed) =
                (fit.evaluation_count + evaluation_count, rounds, true);
        }
        let result = fit.adapt_from_search(target, &search, options, stream, context);
        fit.retain_if_interrupted(result, options)
    }

    /// Returns the proposal so far after a cancellation, if it has been tested and its draws are the result.
    fn retain_if_interrupted(mut self, result: Result<(), Error>, options: AdaptationOptions) -> Result<Self, Error> {
        match result {
            Err(Error::Cancelled) if options.records_means && self.efficiency > 0.0 => {
                self.diagnostic = Some(WeightDiagnostic::Interrupted);
            }
            result => result?,
        }
        Ok(self)
    }

    fn adapt_from_search(
        &mut self,
        target: &mut dyn Target,
        search: &ModeSearch,
        options: AdaptationOptions,
        stream: &mut Stream,
        context: Context,
    ) -> Result<(), Error> {
        let space = target.space().clone();
        if options.allows_other_proposals
            && needs_grid(target, &search.modes)
            && self.try_grid(target, &search.modes, options, stream, context)?
        {
            return Ok(());
        }
        let has_diverged = search.modes.first().is_some_and(|best| {
            decisions::has_search_diverged(best.has_converged, best.log_density, best.covariance_factor.amax())
        });
        if space.dimension() == 0 {
            self.efficiency = 1.0;
        } else if has_diverged {
            self.diagnostic = Some(WeightDiagnostic::NoProposal(0.0));
        } else if !(search.is_truncated && self.can_anneal(&space, options)) {
            self.run_rounds(target, options, stream, context)?;
        }
        self.is_search_truncated = search.is_truncated;
        self.diagnostic = self.diagnostic.take().or(search.is_truncated.then_some(WeightDiagnostic::MissedRegion));
        if self.diagnostic.is_some() && !has_diverged && self.can_anneal(&space, options) {
            self.anneal(target, options, stream, context)?;
        }
        Ok(())
    }

    /// Whether an annealed population may still replace the proposal.
    pub(crate) fn can_anneal(&self, space: &ParameterSpace, options: AdaptationOptions) -> bool {
        !self.has_annealed && options.allows_annealing(space)
    }

    fn from_search(space: &ParameterSpace, search: &ModeSearch) -> Result<Self, Error> {
        let (mixture, modes) = initialize::build_from_modes(space, search)?;
        Ok(Self { evaluation_count: search.evaluation_count, cost: search.cost, modes, ..Self::from_mixture(mixture) })
    }

    fn from_mixture(mixture: Mixture) -> Self {
        Self {
            mixture,
            efficiency: 0.0,
            diagnostic: None,
            rounds: Vec::new(),
            evaluation_count: 0,
            cost: 0.0,
            modes: Vec::new(),
            is_search_truncated: false,
            has_annealed: false,
            has_partial_search: false,
        }
    }

    /// Draws and evaluates `group_count` groups of points.
    pub(crate) fn draw_sample(
        &mut self,
        target: &mut dyn Target,
        group_count: usize,
        stream: &mut Stream,
        context: Context,
    ) -> Result<Sample, Error> {
        let dimension = target.space().dimension();
        let mut points = ParticleSet::zeros(dimension, group_count);
        let (mut log_target, mut log_proposal) = (vec![Lanes::ZERO; group_count], vec![Lanes::ZERO; group_count]);
        let mut remaining_points = &mut points.values[..];
        let mut jobs = Vec::new();
        let blocks = zip(log_target.chunks_mut(GROUPS_PER_BLOCK), log_proposal.chunks_mut(GROUPS_PER_BLOCK));
        for (log_target, log_proposal) in blocks {
            let points = remaining_points.split_off_mut(..dimension * log_target.len()).unwrap_or_default();
            jobs.push(DrawJob { points, log_target, log_proposal, stream: stream.split(), evaluation_count: 0 });
        }
        let mixture = &self.mixture;
        let group_cost = target.space().density_cost + mixture.cost();
        let job_cost = JobCost::for_block(group_cost, self.evaluation_count);
        context.run_on_target(target, &mut jobs, job_cost, |target, job| {
            let log_densities = [&mut *job.log_target, &mut *job.log_proposal];
            job.evaluation_count = mixture.draw_and_evaluate(target, job.points, log_densities, &mut job.stream);
        })?;
        self.evaluation_count += jobs.iter().map(|job| job.evaluation_count).sum::<u64>();
        self.cost += group_count as f64 * group_cost;
        Ok(Sample { points, log_target, log_proposal })
    }
}
