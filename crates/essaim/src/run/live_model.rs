//! A model whose chains persist between requests for fixed numbers of draws, as in JAGS.

use essaim_compiler::{CompileOptions, CompiledModel, Description, NodeTerms, Role};
use essaim_math::Stream;
use essaim_target::{map_chunks, resolve_thread_count};
use rand::RngExt;
use serde::Deserialize;

use super::fixed_length::{self, Attempt};
use super::heuristics::approximate_ess;
use super::node_scores::NodeScores;
use super::run_loop::RunLoop;
use super::samples::Samples;
use super::setup::prepare_compiled_extension;
use crate::fit::{DrawCounters, DrawShape, FitMetadata};
use crate::options::check_range;
use crate::problem::{CompiledProblem, Problem};
use crate::progress::{ProgressReporter, Watcher};
use crate::variables::{group_variables, ravel_indices};
use crate::{Array, Data, Diagnostic, Draws, Ending, Error, Extension, Fit, Model, Options};

/// Warm-up is tuned for an ESS equal to the number of draws first requested, within this range.
const TUNING_ESS_RANGE: [f64; 2] = [1000.0, 50_000.0];
/// The state of JAGS's Wichmann-Hill generator is three positive integers below this.
const RNG_STATE_LIMIT: u32 = 30_000;
const MAX_ITERATION_COUNT: usize = 1_000_000_000;

/// A model with its data and the state of its chains. It warms up when draws are first requested.
#[derive(Clone, Debug)]
pub struct LiveModel {
    /// It has no outputs, so that each request may choose its own.
    metadata: FitMetadata,
}

/// The counts and the monitors of a script's call.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SampleRequest {
    /// What to record. If it is empty, the default monitors are.
    pub monitor: Vec<String>,
    /// The number of draws of each chain.
    pub draws: usize,
    /// The script's iterations for each draw. Fewer are run if the draws are nearly independent without them.
    pub thin: usize,
    /// The iterations that the script discards first. They are run only if the draws fail or are too few to check.
    pub burnin: usize,
    /// The limit on `thin` while the draws fail their checks, if it is higher.
    pub max_thin: usize,
    /// The terms that [`Samples::node_scores`] needs.
    pub node_terms: NodeTerms,
    /// Whether [`Samples::fit`] must hold all the draws.
    pub summarize_all: bool,
    /// Replaces [`Options::ess`].
    pub ess: Option<f64>,
    /// Replaces [`Options::rhat`].
    pub rhat: Option<f64>,
    /// Replaces [`Options::log_likelihood`].
    pub log_likelihood: Option<bool>,
    /// Replaces [`Options::predictive`].
    pub predictive: Option<bool>,
    /// The number of threads: one for each core.
    pub threads: Option<usize>,
}

impl LiveModel {
    /// Compiles nothing: see [`LiveModel::check`].
    pub fn new(model: &Model, data: &Data, options: &Options) -> Result<Self, Error> {
        Ok(Self { metadata: FitMetadata::new(Problem::from_model(model, data), options.settled()?) })
    }

    /// Continues from the end of `fit`.
    pub fn from_fit(fit: &Fit) -> Self {
        Self { metadata: FitMetadata { outputs: Vec::new(), ..fit.metadata.clone() } }
    }

    /// A fit without draws, in which form the model can be stored.
    pub fn to_fit(&self) -> Result<Fit, Error> {
        let draws = Draws::zeroed(DrawShape { chain_count: self.chain_count(), ..DrawShape::default() })?;
        Ok(Fit::from_draws(FitMetadata { ending: Some(Ending::Complete), ..self.metadata.clone() }, draws, None))
    }

    /// Finds every error that can be found without sampling, and returns the compiler's warnings.
    pub fn check(&mut self, watcher: &mut Watcher) -> Result<&[String], Error> {
        let CompiledProblem { description, warnings, .. } =
            self.metadata.problem.compile(&self.metadata.options, &mut ProgressReporter::new(watcher, None))?;
        (self.metadata.description, self.metadata.warnings) = (description, warnings);
        Ok(&self.metadata.warnings)
    }

    /// The number of the script's chains.
    pub fn chain_count(&self) -> usize {
        self.metadata.options.chains.unwrap_or(essaim_math::LANES)
    }

    /// The model's variables, once it has been checked or sampled.
    pub fn description(&self) -> &Description {
        &self.metadata.description
    }

    /// One name for the kernels, in the form of the name of a JAGS sampler.
    pub fn format_sampler_name(&self) -> String {
        let mut kernels = Vec::from_iter(self.metadata.sampler.statistics.kernels.iter().map(|stats| &*stats.kernel));
        kernels.dedup();
        format!("essaim::{}", if kernels.is_empty() { "auto".to_owned() } else { kernels.join("+") })
    }

    /// Advances the chains by `iteration_count` iterations.
    pub fn skip_iterations(&mut self, iteration_count: usize, watcher: &mut Watcher) -> Result<(), Error> {
        let monitor = self.metadata.options.monitor.clone();
        let request = SampleRequest { monitor, burnin: iteration_count, ..SampleRequest::default() };
        self.sample(&request, watcher).map(drop)
    }

    /// Each chain's latent variables at its next draw, with NaN for other elements. The model does not advance.
    pub fn peek_states(&self, watcher: &mut Watcher) -> Result<Vec<Data>, Error> {
        let request = SampleRequest { draws: 1, ..SampleRequest::default() };
        let fit = self.clone().run_request(&request, true, watcher)?.fit;
        let mut states = vec![Data::default(); self.chain_count()];
        for variable in group_variables(fit.outputs(), Role::Monitor) {
            let declared = fit.description().variables.iter().find(|declared| declared.name == variable.name);
            let extents = &declared.expect("a latent variable is declared").extents;
            for (chain, state) in states.iter_mut().enumerate() {
                let mut values = vec![f64::NAN; extents.iter().product()];
                for &column in &variable.columns {
                    values[ravel_indices(&fit.outputs()[column].indices, extents)] = fit.draws().column(column)[chain];
                }
                state.insert(&variable.name, Array { extents: extents.clone(), values });
            }
        }
        Ok(states)
    }

    /// A `.RNG.state` for each chain, which changes as the model advances. It is valid for `base::Wichmann-Hill`.
    pub fn generate_rng_states(&self) -> Vec<[u32; 3]> {
        let DrawCounters { discarded_count, generated_count, .. } = self.metadata.counters;
        let base_seed: u64 = Stream::new(self.metadata.options.seed.unwrap_or_default()).random();
        let mut stream = Stream::new(base_seed.wrapping_add((discarded_count + generated_count) as u64));
        (0..self.chain_count()).map(|_| std::array::from_fn(|_| stream.random_range(1..RNG_STATE_LIMIT))).collect()
    }

    /// Draws, and advances the chains. If `watcher` stops the run, there are fewer draws than requested.
    pub fn sample(&mut self, request: &SampleRequest, watcher: &mut Watcher) -> Result<Samples, Error> {
        self.run_request(request, false, watcher)
    }

    fn run_request(
        &mut self,
        request: &SampleRequest,
        is_state: bool,
        watcher: &mut Watcher,
    ) -> Result<Samples, Error> {
        check_range("thin", Some(request.thin), 0, MAX_ITERATION_COUNT)?;
        check_range("burnin", Some(request.burnin), 0, MAX_ITERATION_COUNT)?;
        let chain_count = self.chain_count();
        let mut run = self.prepare_run(request, is_state, ProgressReporter::new(watcher, None))?;
        let tuned_thin = run.sampler.statistics().thin.max(1);
        let samples = draw_samples(&mut run, request, chain_count, tuned_thin)?;
        run.sampler.set_recording(chain_count, tuned_thin);
        run.update_metadata();
        run.metadata.options.dic = request.node_terms != NodeTerms::None;
        self.metadata = FitMetadata { outputs: Vec::new(), ..run.metadata };
        Ok(samples)
    }

    /// Compiles for the request's outputs, and warms up or resumes.
    fn prepare_run<'a, 'w>(
        &self,
        request: &SampleRequest,
        is_state: bool,
        mut reporter: ProgressReporter<'a, 'w>,
    ) -> Result<RunLoop<'a, 'w>, Error> {
        let SampleRequest { ess, rhat, log_likelihood, predictive, threads, node_terms, .. } = *request;
        let (draws, monitor) = (Some(request.draws), Some(request.monitor.clone()));
        let discarding = Extension { discard: true, dic: Some(false), draws, monitor, ..Extension::default() };
        let extension = Extension { ess, rhat, log_likelihood, predictive, threads, ..discarding };
        let options = extension.apply(&self.metadata.options, 0)?;
        let Problem::Model { model, data } = &self.metadata.problem else {
            return Err(Error::Results("only a fit of a BUGS model can be continued as a live model".into()));
        };
        let compile_options =
            CompileOptions { node_terms, monitors_all_latent: is_state, ..options.to_compile_options()? };
        let (CompiledModel { target, outputs, description, .. }, warnings) =
            model.compile_with(data, &compile_options, &mut reporter)?;
        let compiled = CompiledProblem {
            target,
            outputs,
            description,
            warnings,
            callback_error: Default::default(),
            counter: None,
        };

        let draw_count = request.draws.saturating_mul(self.chain_count()) as f64;
        let tuning_ess = draw_count.clamp(TUNING_ESS_RANGE[0], TUNING_ESS_RANGE[1]);
        let tuning_options = Options { ess: Some(tuning_ess), ..options.clone() };
        let metadata = FitMetadata { options: tuning_options, ..self.metadata.clone() };
        let mut run = prepare_compiled_extension(metadata, compiled, Draws::default(), &extension, None, reporter)?;
        if run.sampler.is_weighted() {
            return Err(Error::Usage("a live model needs Markov chains, and not weighted particles".into()));
        }
        run.metadata.options.ess = options.ess;
        // The passes depend on the outputs, so with other outputs a new warm-up is no sign of another release.
        let earlier = &self.metadata;
        let has_node_terms = node_terms != NodeTerms::None || earlier.options.dic;
        let has_fingerprint = earlier.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.fingerprint.is_some());
        if has_fingerprint && (has_node_terms || earlier.options.monitor != request.monitor) {
            let expected_warning = Diagnostic::WarmupRepeated { draw_count: 0 }.to_string();
            run.metadata.warnings.retain(|warning| *warning != expected_warning);
        }
        Ok(run)
    }
}

/// Draws until an attempt cannot be improved within the script's counts.
fn draw_samples(
    run: &mut RunLoop,
    request: &SampleRequest,
    chain_count: usize,
    tuned_thin: usize,
) -> Result<Samples, Error> {
    let outputs = &mut run.metadata.outputs;
    let column_count = outputs.partition_point(|output| !matches!(output.role, Role::Deviance | Role::Penalty));
    let node_outputs = outputs.split_off(column_count);
    let segment_count = fixed_length::choose_segment_count(chain_count, request.draws);
    let (lane_count, segment_length) = (chain_count * segment_count, request.draws / segment_count);
    let draw_count = lane_count * segment_length;
    let empty_shape = DrawShape { column_count, chain_count: lane_count, ..DrawShape::default() };
    run.metadata.options.draws = Some(segment_length);

    let mut thin = fixed_length::choose_first_thin(tuned_thin, request.thin, draw_count);
    let mut pending_burnin = request.burnin;
    let mut needs_burnin = (draw_count as f64) < run.metadata.options.convergence_criteria().ess;
    let mut previous = None;
    loop {
        if needs_burnin {
            run.sampler.set_recording(lane_count, 1);
            run.skip_draws(std::mem::take(&mut pending_burnin))?;
        }
        let DrawCounters { discarded_count, generated_count, .. } = run.metadata.counters;
        run.metadata.counters = DrawCounters::new(1, discarded_count + generated_count);
        run.sampler.set_recording(lane_count, thin);
        run.draws = Draws::zeroed(empty_shape)?;
        run.node_scores = (!node_outputs.is_empty()).then(|| NodeScores::new(&node_outputs));
        let ending = run.draw_fixed_length(segment_length)?;
        if ending.is_external() && run.draws.length() == 0 {
            return Err(Error::Cancelled);
        }
        run.update_metadata();
        let metadata = FitMetadata { ending: Some(ending), ..run.metadata.clone() };
        let may_check_subset = !request.summarize_all && !ending.is_external();
        let (fit, all_draws) = diagnose_draws(metadata, std::mem::take(&mut run.draws), may_check_subset)?;
        let samples = Samples { fit, all_draws, chain_count, node_scores: run.node_scores.take().unwrap_or_default() };

        let is_converged = samples.is_converged();
        let max_thin = if is_converged { request.thin } else { request.thin.max(request.max_thin).max(tuned_thin) };
        let is_final = ending.is_external() || samples.has_incurable_fault();
        if is_final || (is_converged && thin >= max_thin) {
            return Ok(samples);
        }
        let autocorrelation_time = estimate_autocorrelation_time(&samples);
        let attempt = Attempt { thin, autocorrelation_time, is_converged, has_pending_burnin: pending_burnin > 0 };
        let Some(next_thin) = fixed_length::choose_rerun_thin(attempt, previous, max_thin) else { return Ok(samples) };
        // The ESS of chains that have not converged is too uncertain to show a stall.
        (thin, needs_burnin, previous) = (next_thin, !is_converged, is_converged.then_some(attempt));
    }
}

/// Returns the fit of a subset with all the draws, if that subset passes, and otherwise the fit of all the draws.
fn diagnose_draws(
    metadata: FitMetadata,
    mut draws: Draws,
    may_check_subset: bool,
) -> Result<(Fit, Option<Draws>), Error> {
    draws.set_capacity(draws.length())?;
    let stride = fixed_length::choose_check_stride(draws.total()).min(draws.length());
    if may_check_subset && stride > 1 {
        let mut subset = Draws::zeroed(DrawShape { length: draws.length() / stride, ..draws.shape() })?;
        let length = subset.length();
        for (selected, series) in subset.values_mut().chunks_mut(length).zip(draws.iter_series()) {
            selected.iter_mut().zip(series.iter().step_by(stride)).for_each(|(slot, value)| *slot = *value);
        }
        let fit = Fit::from_draws(metadata.clone(), subset, None);
        if fit.verdict().is_reliable() {
            return Ok((fit, Some(draws)));
        }
    }
    Ok((Fit::from_draws(metadata, draws, None), None))
}

/// The largest autocorrelation time of any monitor, in draws.
fn estimate_autocorrelation_time(samples: &Samples) -> f64 {
    let min_ess = samples.all_draws.as_ref().map_or_else(
        || samples.fit.smallest_ess(),
        |draws| {
            let columns = Vec::from_iter(0..samples.fit.summaries().len());
            let estimate_ess = |&column: &usize| approximate_ess(draws.column_chains(column));
            let thread_count = resolve_thread_count(samples.fit.options().threads);
            let estimates =
                map_chunks(&columns, draws.total(), thread_count, |columns| columns.iter().map(estimate_ess).collect());
            estimates.into_iter().fold(f64::NAN, f64::min)
        },
    );
    (samples.draws().total() as f64 / min_ess).max(1.0)
}
