//! Evaluating a model at the stored draws of a fit.

use std::iter::zip;

use essaim_compiler::{DrawFunction, DrawFunctionError, DrawProgram, DrawRequest};
use essaim_math::{LANES, Lanes, Stream};
use essaim_statistics::Weights;

use crate::progress::ProgressReporter;
use crate::{Data, Error, Evidence, Fit, Model, Options, Progress};

/// Progress is reported once for this many groups of draws.
const PROGRESS_INTERVAL: usize = 16;

/// The model and the data of a fit to the posterior, or an error that names `tool`.
pub(super) fn get_posterior<'a>(fit: &'a Fit, tool: &str) -> Result<(&'a Model, &'a Data), Error> {
    let message = || Error::Results(format!("{tool} needs the draws of a BUGS model that was fitted to data"));
    fit.model().filter(|_| !fit.options().prior_only && fit.draws().length() > 0).ok_or_else(message)
}

/// The options of another run like the one of `fit`.
pub(super) fn build_refit_options(fit: &Fit, seed: u64, threads: Option<usize>) -> Options {
    let options = Options { out: None, command: None, part: None, max_time: None, ..fit.options().clone() };
    Options { seed: Some(seed), threads, inits: Vec::new(), ..options }
}

/// Compiles `request` on `data`, with `monitor` as its further results.
pub(super) fn compile_function(
    fit: &Fit,
    model: &Model,
    data: &Data,
    monitor: Vec<String>,
    request: DrawRequest,
) -> Result<Result<DrawFunction, DrawFunctionError>, Error> {
    let Options { dialect, seed, skip_unknown_monitors, .. } = *fit.options();
    model.compile_draw_function(
        data,
        &Options { dialect, seed, monitor, skip_unknown_monitors, ..Options::default() },
        request,
    )
}

pub(super) fn describe_function_error(error: &DrawFunctionError) -> String {
    match error {
        DrawFunctionError::MissingDraws(names) => format!("the fit did not monitor all of {}", names.join(", ")),
        DrawFunctionError::Unsupported(clause) => clause.clone(),
    }
}

/// Some draws of a fit, at which functions are evaluated.
pub(super) struct DrawEvaluator<'a, 'r, 'w> {
    pub fit: &'a Fit,
    pub stream: Stream,
    pub reporter: &'a mut ProgressReporter<'r, 'w>,
}

impl DrawEvaluator<'_, '_, '_> {
    /// Returns each output of `program`, at each of `draw_indices`.
    pub fn evaluate_program(
        &mut self,
        program: &mut DrawProgram,
        draw_indices: &[usize],
    ) -> Result<Vec<Vec<f64>>, Error> {
        let result_count = program.outputs.len();
        let (mut inputs, mut results) = (vec![Lanes::ZERO; program.columns.len()], vec![Lanes::ZERO; result_count]);
        let mut columns = vec![Vec::new(); result_count];
        for (group, indices) in draw_indices.chunks(LANES).enumerate() {
            let progress = Progress { stage: "reweighting", ..Progress::default() };
            if group % PROGRESS_INTERVAL == 0
                && self.reporter.report_progress(progress, LANES * group, Some(draw_indices.len() as f64)).is_some()
            {
                return Err(Error::Cancelled);
            }
            for (input, &column) in zip(&mut inputs, &program.columns) {
                let values = self.fit.draws().column(column);
                *input = Lanes::from_fn(|lane| values[indices[lane % indices.len()]]);
            }
            program.evaluate(&inputs, &mut self.stream, &mut results);
            zip(&mut columns, &results)
                .for_each(|(column, result)| column.extend_from_slice(&result.0[..indices.len()]));
        }
        Ok(columns)
    }
}

/// Evenly spaced draws of a fit, with their weights.
pub(super) struct BaseSample {
    pub draw_indices: Vec<usize>,
    log_weights: Vec<f64>,
    /// The variance of a mean, over what it would be if the draws were independent.
    pub variance_inflation: f64,
}

/// A [`BaseSample`] after its weights were multiplied by a factor.
pub(super) struct ReweightedSample {
    pub log_weights: Vec<f64>,
    pub weights: Weights,
    /// The log of the posterior mean of the factor.
    pub log_mean_factor: Evidence,
}

impl BaseSample {
    /// Thins chains to between one and two draws for each effective one, since weighted draws are summarised as
    /// independent ones.
    pub fn new(fit: &Fit) -> Self {
        /// Thinning by the autocorrelation time leaves about this factor of the variance.
        const THINNED_INFLATION: f64 = 1.3;

        let draw_count = fit.draws().total();
        if let (Some(log_weights), Some(weights)) = (fit.draws().log_weights(), fit.draws().compute_weights()) {
            let variance_inflation = 1.0 + fit.metadata.sampler.tail_error.powi(2) * weights.ess();
            return Self {
                draw_indices: (0..draw_count).collect(),
                log_weights: log_weights.to_vec(),
                variance_inflation,
            };
        }
        let autocorrelation_time = (draw_count as f64 / fit.smallest_ess()).max(1.0);
        let stride = autocorrelation_time as usize;
        let draw_indices: Vec<usize> = (0..draw_count).step_by(stride).collect();
        let variance_inflation =
            (autocorrelation_time / stride as f64).max(if stride > 1 { THINNED_INFLATION } else { 1.0 });
        Self { log_weights: vec![0.0; draw_indices.len()], draw_indices, variance_inflation }
    }

    /// An undefined factor counts as zero.
    pub fn multiply_weights(&self, log_factors: &[f64]) -> ReweightedSample {
        let add_factor = |(log_weight, log_factor): (&f64, &f64)| (log_weight + log_factor).max(f64::NEG_INFINITY);
        let log_weights: Vec<f64> = zip(&self.log_weights, log_factors).map(add_factor).collect();
        let [base, weights] = [&self.log_weights, &log_weights].map(|log_weights| Weights::from_logs(log_weights));
        let variance: f64 = zip(weights.normalised(), base.normalised()).map(|(new, old)| (new - old).powi(2)).sum();
        let log_mean_factor =
            Evidence { estimate: weights.ln_mean() - base.ln_mean(), se: (self.variance_inflation * variance).sqrt() };
        ReweightedSample { log_weights, weights, log_mean_factor }
    }
}
