//! Weighted particles from Population Monte Carlo, returned in batches of any size.

use essaim_math::{LANES, Lanes, Stream};
use essaim_pmc::{AdaptationTarget, Context, Population, Round, Scheme, WeightDiagnostic, WeightedDraws};
use essaim_target::{LazyThreadPool, ParameterSpace, Target};
use serde::{Deserialize, Serialize};

use crate::chains::Chains;
use crate::context::RunContext;
use crate::kernel_assignment::resolve_kernel_choices;
use crate::lanes::find_max;
use crate::names::CoordinateNames;
use crate::thresholds::{cost, independence, pmc};
use crate::{Batch, Diagnostic, Error, Settings, Statistics};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Particles {
    population: Population,
    /// The buffered particles, of which the first `consumed_count` have been returned.
    buffer: WeightedDraws,
    consumed_count: usize,
    /// The message of an error that the scheme returned after warm-up.
    error: Option<String>,
    pilot_evaluation_count: u64,
    /// Whether the progress callback stopped warm-up.
    is_interrupted: bool,
    pub max_draw_count: Option<usize>,
    pub cost_per_draw: f64,
}

fn estimate_particle_cost(space: &ParameterSpace, settings: &Settings) -> f64 {
    let draw_cost = cost::PARTICLE_PER_COORDINATE * (cost::PARTICLE_OVERHEAD_COORDINATES + space.dimension()) as f64;
    let particle_cost = (space.density_cost + space.output_cost + draw_cost) / LANES as f64;
    if settings.scheme == Scheme::RaoBlackwell {
        return particle_cost + settings.particle_count.unwrap_or(cost::DEFAULT_PARTICLE_COUNT) as f64;
    }
    particle_cost
}

/// Why the default scheme cannot cover the posterior, and what its attempt has shown.
pub(crate) struct PmcFailure {
    pub diagnostic: WeightDiagnostic,
    pub evaluation_count: u64,
    pub last_round: Option<Round>,
}

impl PmcFailure {
    fn new(population: &Population, diagnostic: WeightDiagnostic) -> Self {
        Self { diagnostic, evaluation_count: population.evaluation_count(), last_round: population.rounds().pop() }
    }
}

/// Appends the entire run to `buffer` if it fits in memory, while heavy weights can still cause a refit of the mixture.
/// Returns a diagnostic that refitting did not remove.
fn prefetch_draws(
    population: &mut Population,
    buffer: &mut WeightedDraws,
    target: &mut dyn Target,
    target_ess: f64,
    context: Context,
) -> Result<Option<WeightDiagnostic>, essaim_pmc::Error> {
    let capacity = pmc::MAX_PREFETCHED_VALUES / (target.space().output_count + 1);
    loop {
        // The run would continue after such a draw, and a flow can be refitted only until its first draw is returned.
        let is_extended = population.has_flow() && population.has_draw_worth_over(pmc::MAX_EFFECTIVE_WEIGHT);
        let extension = if is_extended { pmc::MAX_HEAVY_WEIGHT_EXTENSION } else { 1.0 };
        let missing_ess = pmc::PREFETCH_ESS_RATIO * extension * target_ess - population.ess();
        let draw_count =
            ((missing_ess / population.efficiency()).ceil() as usize).min(capacity.saturating_sub(buffer.count));
        match population.diagnostic() {
            None if draw_count == 0 => return Ok(None),
            None => {
                let end = buffer.count + draw_count;
                let max_chunk_size = (pmc::PREFETCH_CHUNK_COST * LANES as f64 / target.space().density_cost) as usize;
                while buffer.count < end {
                    let chunk_size = max_chunk_size.max(pmc::MIN_PREFETCH_CHUNK_SIZE).min(end - buffer.count);
                    buffer.append(&population.draw(target, chunk_size, context)?);
                }
            }
            Some(WeightDiagnostic::Interrupted) => return Err(essaim_pmc::Error::Cancelled),
            Some(_) if population.refit(target, context)? => *buffer = WeightedDraws::default(),
            diagnostic => return Ok(diagnostic),
        }
    }
}

/// The coordinates that the local scheme must draw from their full conditionals.
fn find_conditional_coordinates(
    target: &dyn Target,
    settings: &Settings,
    names: &CoordinateNames,
) -> Result<Vec<usize>, Error> {
    if settings.scheme != Scheme::Local || settings.kernels.is_empty() {
        return Ok(Vec::new());
    }
    if let Some(choice) = settings.kernels.iter().find(|choice| choice.kind.name() != "gibbs") {
        return Err(Error::Setting(format!("the local scheme takes no kernel but gibbs, and {choice} was given")));
    }
    let mut has_proposal = vec![false; target.space().dimension()];
    target.proposals().iter().flat_map(|proposal| proposal.coordinates()).for_each(|&index| has_proposal[index] = true);
    Ok(resolve_kernel_choices(settings, names, &has_proposal)?.into_iter().flat_map(|choice| choice.1).collect())
}

impl Particles {
    /// Prepares the scheme. After a cancellation, it retains the proposal and the draws so far, if there are any.
    pub fn new(
        target: &mut dyn Target,
        settings: &Settings,
        names: &CoordinateNames,
        stream: Stream,
        context: &RunContext,
    ) -> Result<Result<Self, PmcFailure>, Error> {
        let Settings { scheme, resampling, particle_count, round_count, target_ess, .. } = *settings;
        let pmc_settings = essaim_pmc::Settings {
            scheme,
            resampling,
            particle_count,
            round_count,
            adaptation_target: AdaptationTarget { ess: target_ess, cost_budget: f64::INFINITY },
            starts_at_initial_points: settings.has_initial_values,
            conditional_coordinates: find_conditional_coordinates(target, settings, names)?,
        };
        let cost_per_draw = estimate_particle_cost(target.space(), settings);
        context.run_pmc("adapting the proposal", cost_per_draw * target_ess, |context| {
            let mut population = Population::new(target, &pmc_settings, stream, context)?;
            let mut buffer = WeightedDraws::default();
            let mut is_interrupted = population.diagnostic() == Some(WeightDiagnostic::Interrupted);
            if population.is_adaptive() {
                match prefetch_draws(&mut population, &mut buffer, target, target_ess, context) {
                    Ok(None) => {}
                    Ok(Some(diagnostic)) => return Ok(Err(PmcFailure::new(&population, diagnostic))),
                    Err(essaim_pmc::Error::Cancelled) => is_interrupted = true,
                    Err(error) => return Err(error),
                }
            }
            let count_retained =
                |rounds: usize| if scheme == Scheme::Mixture { 1 } else { rounds - population.warmup_round_count() };
            let max_draw_count =
                round_count.map(|rounds| count_retained(rounds).saturating_mul(population.particle_count()));
            Ok(Ok(Self {
                population,
                buffer,
                consumed_count: 0,
                error: None,
                pilot_evaluation_count: 0,
                is_interrupted,
                max_draw_count,
                cost_per_draw,
            }))
        })
    }

    pub fn to_failure(&self, diagnostic: WeightDiagnostic) -> PmcFailure {
        PmcFailure::new(&self.population, diagnostic)
    }

    pub fn count_buffered_draws(&self) -> usize {
        self.buffer.count - self.consumed_count
    }

    /// Whether chains must confirm the proposal. Its mode search holds integers fixed, so it can miss other values of
    /// them while all its weights look regular.
    pub fn needs_pilot_chains(&self, space: &ParameterSpace) -> bool {
        self.population.is_adaptive() && !self.is_interrupted && !space.discrete_bounds.is_empty()
    }

    /// Returns false if `chains` show mass that the proposal misses.
    pub fn check_coverage(&mut self, target: &mut dyn Target, chains: &Chains) -> bool {
        let Some(proposal) = self.population.fixed_proposal() else { return true };
        let (point, mut proposal_log_density) = (chains.batches[0].point(), [Lanes::ZERO]);
        proposal.log_densities(point, &mut proposal_log_density);
        let max_log_weight = find_max(target.log_density(point) - proposal_log_density[0]);
        self.pilot_evaluation_count = chains.warmup.statistics.densities + chains.warmup.statistics.gradients;
        !chains.warmup.has_unconfirmed_state
            && max_log_weight < self.population.evidence().estimate + independence::UNCOVERED_WEIGHT_RATIO.ln()
    }

    /// Returns the next particles. If the scheme fails, they have zero weight and a diagnostic says why.
    pub fn advance(&mut self, target: &mut dyn Target, draw_count: usize, thread_pool: &LazyThreadPool) -> Batch {
        let output_count = target.space().output_count;
        let missing_count = draw_count.saturating_sub(self.count_buffered_draws());
        if missing_count > 0 {
            let consumed_vector_count = self.consumed_count / LANES;
            self.buffer.outputs.drain(..consumed_vector_count * output_count);
            self.buffer.log_weights.drain(..consumed_vector_count);
            self.buffer.count -= consumed_vector_count * LANES;
            self.consumed_count %= LANES;
            let pool = thread_pool.get_for_cost(missing_count as f64 * self.cost_per_draw);
            let draws = self.population.draw(target, missing_count, Context { pool, progress_callback: None });
            self.buffer.append(&draws.unwrap_or_else(|error| {
                self.error = Some(error.to_string());
                let vector_count = missing_count.div_ceil(LANES);
                WeightedDraws {
                    count: missing_count,
                    log_weights: vec![Lanes::splat(f64::NEG_INFINITY); vector_count],
                    outputs: vec![Lanes::splat(f64::NAN); vector_count * output_count],
                }
            }));
        }
        let range = self.consumed_count..self.consumed_count + draw_count;
        self.consumed_count = range.end;
        Batch::from_particles(&self.buffer.outputs, &self.buffer.log_weights, range, output_count)
    }

    /// Discards the particles that have been drawn but not returned.
    pub fn clear_buffer(&mut self) {
        (self.buffer, self.consumed_count) = Default::default();
    }

    pub fn get_sample_points(&self) -> Option<Vec<Lanes>> {
        self.population.get_sample_points()
    }

    pub fn has_grid(&self) -> bool {
        self.population.has_grid()
    }

    pub fn has_flow(&self) -> bool {
        self.population.has_flow()
    }

    pub fn tail_error(&self) -> f64 {
        self.population.tail_error()
    }

    pub fn evidence_error(&self) -> f64 {
        self.population.evidence().se
    }

    pub fn collect_statistics(&self) -> Statistics {
        Statistics {
            thin: 1,
            densities: self.population.evaluation_count() + self.pilot_evaluation_count,
            rounds: self.population.rounds(),
            log_evidence: Some(self.population.evidence()),
            ..Statistics::default()
        }
    }

    pub fn collect_diagnostics(&self) -> Vec<Diagnostic> {
        let failure = self.error.clone().map(|error| Diagnostic::SchemeFailure { error });
        let interruption = self.is_interrupted.then_some(WeightDiagnostic::Interrupted);
        failure
            .into_iter()
            .chain(interruption.or_else(|| self.population.diagnostic()).map(Diagnostic::Weights))
            .collect()
    }
}
