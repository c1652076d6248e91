//! Updating a fit with more data.
//!
//! Each draw is weighted by the joint density of the new data over that of the old. Parameters that only the new data
//! have, such as the effects of new groups, are drawn from their priors.

use std::iter::zip;
use std::path::PathBuf;

use essaim_compiler::{Description, DrawFunction, DrawRequest, LogTerms};
use essaim_math::{LANES, Stream};
use essaim_statistics::Weights;
use serde::{Deserialize, Serialize};

use super::appended_rows::{extract_appended_rows, find_changed_variable, inherit_variables};
use super::evaluation::{
    BaseSample, DrawEvaluator, ReweightedSample, build_refit_options, compile_function, describe_function_error,
    get_posterior,
};
use super::independent_rows::RowVariables;
use crate::fit::{DrawCounters, DrawShape, FitMetadata, SamplerReport, UpdateSummary};
use crate::options::generate_seed;
use crate::problem::Problem;
use crate::progress::ProgressReporter;
use crate::{Data, Draws, Ending, Error, Evidence, Fit, Model, Options, Output, Statistics, Watcher};

/// The likelihood of the appended rows must match the ratio of the joint densities to within this fraction of them.
const RATIO_TOLERANCE: f64 = 1e-10;

/// The options of [`Fit::update`], named as on the command line.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UpdateOptions {
    /// The effective sample size below which the model is fitted again: 400.
    pub ess: Option<f64>,
    /// The seed. Without one, a random seed is drawn and recorded.
    pub seed: Option<u64>,
    /// The number of threads: one for each core.
    pub threads: Option<usize>,
    /// The directory for the results.
    pub out: Option<PathBuf>,
}

/// An updated fit, or a clause that says why the draws cannot be reweighted.
type Attempt = Result<Fit, String>;

impl Fit {
    /// Returns the fit to `data`, which hold this fit's rows followed by new ones. Variables that they lack are kept.
    ///
    /// It reweights the draws if that leaves enough of them, and otherwise fits the model again. [`Fit::update_summary`]
    /// says which, and gives the evidence of the new data given the old.
    pub fn update(&self, data: &Data, options: &UpdateOptions, watcher: &mut Watcher) -> Result<Self, Error> {
        let (model, old_data) = get_posterior(self, "an update")?;
        let data = inherit_variables(data, old_data);
        let run_options = build_refit_options(self, options.seed.map_or_else(generate_seed, Ok)?, options.threads);
        Options { ess: options.ess, ..run_options.clone() }.validate()?;
        let is_size = |name: &str| self.description().variables.iter().all(|variable| variable.name != name);
        let changed_variable = find_changed_variable(&data, old_data, &self.description().unused_data, is_size);
        let obstacle = changed_variable.map(|name| format!("the earlier values of {name} have changed"));
        let attempt = match obstacle.or_else(|| self.find_reweighting_obstacle()) {
            Some(reason) => Err(reason),
            None => {
                let mut reporter = ProgressReporter::new(watcher, None);
                let stream = Stream::new(!run_options.seed.unwrap_or_default());
                let evaluator = DrawEvaluator { fit: self, stream, reporter: &mut reporter };
                Reweighter { evaluator, model, old_data, data: &data }.reweight_draws(&run_options, options.ess)?
            }
        };
        let fit = match attempt {
            Ok(fit) => fit,
            Err(reason) => {
                let ess = options.ess.map(|ess| ess.max(run_options.convergence_criteria().ess)).or(run_options.ess);
                // A fit that was itself reweighted has a fixed length, which would not suit a new run.
                let draws =
                    run_options.draws.filter(|_| !self.update_summary().is_some_and(|update| update.reweighted));
                let mut fit = model.run_watched(&data, &Options { ess, draws, ..run_options }, watcher)?;
                let evidences = fit.log_evidence().zip(self.log_evidence()).filter(|_| changed_variable.is_none());
                let log_evidence = evidences
                    .map(|(new, old)| Evidence { estimate: new.estimate - old.estimate, se: new.se.hypot(old.se) });
                let note = format!("The model was fitted again, because {reason}.");
                fit.metadata.sampler.update = Some(UpdateSummary { reweighted: false, note, log_evidence });
                fit
            }
        };
        match options.out.as_ref().map_or(Ok(()), |directory| fit.save(directory)) {
            Ok(()) => Ok(fit),
            Err(cause) => Err(Error::Unsaved { fit: Box::new(fit), cause: Box::new(cause) }),
        }
    }

    fn find_reweighting_obstacle(&self) -> Option<String> {
        let reason = if !self.verdict().is_reliable() {
            "the earlier fit is unreliable"
        } else if self.log_evidence().is_some_and(|evidence| evidence.se == 0.0) {
            "its posterior has a closed form"
        } else if self.outputs().len() > self.summaries().len() {
            "the fit records a log-likelihood, a deviance or replicates for each observation"
        } else {
            return None;
        };
        Some(reason.to_owned())
    }
}

/// Whether `weights` have `min_ess`, and no tail that could hide a larger error.
fn are_weights_usable(weights: &Weights, variance_inflation: f64, min_ess: f64) -> bool {
    const MAX_PARETO_K: f64 = 0.7;
    /// If no weight has this fraction of Σw², a high Pareto shape is noise.
    const LARGE_SQUARED_WEIGHT_FRACTION: f64 = 0.01;

    weights.ess() / variance_inflation >= min_ess
        && (weights.max_squared_weight_fraction() < LARGE_SQUARED_WEIGHT_FRACTION || weights.pareto_k() <= MAX_PARETO_K)
}

struct Reweighter<'a, 'r, 'w> {
    evaluator: DrawEvaluator<'a, 'r, 'w>,
    model: &'a Model,
    old_data: &'a Data,
    data: &'a Data,
}

/// The model on the new data, at some draws of the fit.
struct UpdatedDraws {
    /// The log of the new joint density over the old one.
    log_ratios: Vec<f64>,
    outputs: Vec<Output>,
    /// The values of each of `outputs`.
    columns: Vec<Vec<f64>>,
    description: Description,
}

impl Reweighter<'_, '_, '_> {
    fn reweight_draws(mut self, run_options: &Options, ess: Option<f64>) -> Result<Attempt, Error> {
        let fit = self.evaluator.fit;
        let sample = BaseSample::new(fit);
        let draws = match self.evaluate_independent_rows(&sample.draw_indices)? {
            Some(draws) => draws,
            None => match self.evaluate_all_rows(&sample.draw_indices)? {
                Ok(draws) => draws,
                Err(reason) => return Ok(Err(reason)),
            },
        };
        let reweighted = sample.multiply_weights(&draws.log_ratios);
        // The draws cannot be extended, so they have the criteria of a run of fixed length.
        let mut options = Options { draws: Some(draws.log_ratios.len()), ess: None, ..run_options.clone() };
        let min_ess = ess.unwrap_or(options.convergence_criteria().ess.min(run_options.convergence_criteria().ess));
        options.ess = Some(min_ess).filter(|&ess| ess < options.convergence_criteria().ess);
        let effective_count = reweighted.weights.ess() / sample.variance_inflation;
        if !are_weights_usable(&reweighted.weights, sample.variance_inflation, min_ess) {
            return Ok(Err(format!(
                "the weights for the new data are too uneven: they are worth {effective_count:.0} draws"
            )));
        }
        let updated = self.build_fit(draws, reweighted, sample.variance_inflation, options)?;
        Ok(if updated.verdict().is_reliable() {
            Ok(updated)
        } else {
            Err("the reweighted draws failed their checks".into())
        })
    }

    /// Compiles the appended rows alone, if the earlier ones provably cancel in the ratio and no monitor depends on rows.
    fn evaluate_independent_rows(&mut self, draw_indices: &[usize]) -> Result<Option<UpdatedDraws>, Error> {
        let fit = self.evaluator.fit;
        let earlier = fit.description();
        let Some(row_variables) =
            RowVariables::find(self.model.syntax_tree(), self.data, self.old_data, &earlier.unused_data)
        else {
            return Ok(None);
        };
        let is_shared = |name: &str| {
            !row_variables.contains(name) && earlier.variables.iter().any(|variable| variable.name == name)
        };
        // A dialect that was inferred from the data could differ on a part of them.
        if !fit.outputs().iter().all(|output| is_shared(&output.variable))
            || earlier.variables.iter().any(|variable| variable.observed > 0 && !row_variables.contains(&variable.name))
            || !earlier.dialect_notes.is_empty()
        {
            return Ok(None);
        }
        let request = DrawRequest { stored_outputs: fit.outputs(), parameters: None, terms: LogTerms::Likelihood };
        let rows = extract_appended_rows(self.data, self.old_data);
        let Ok(Ok(mut appended)) = compile_function(fit, self.model, &rows, Vec::new(), request) else {
            return Ok(None);
        };
        Ok(Some(UpdatedDraws {
            log_ratios: self.evaluator.evaluate_program(&mut appended.program, draw_indices)?.remove(0),
            outputs: fit.outputs().to_vec(),
            columns: (0..fit.outputs().len()).map(|column| fit.gather_column(column, draw_indices)).collect(),
            description: row_variables.merge_descriptions(earlier, &appended.description),
        }))
    }

    /// Compiles the model on the old and on the new data. The inner error says why the draws do not determine them.
    fn evaluate_all_rows(&mut self, draw_indices: &[usize]) -> Result<Result<UpdatedDraws, String>, Error> {
        let fit = self.evaluator.fit;
        let request = DrawRequest { stored_outputs: fit.outputs(), parameters: None, terms: LogTerms::Joint };
        let mut old = match compile_function(fit, self.model, self.old_data, Vec::new(), request)? {
            Ok(function) => function,
            Err(error) => return Ok(Err(describe_function_error(&error))),
        };
        let mut monitor = fit.options().monitor.clone();
        if monitor.is_empty() {
            let is_latent = |output: &Output| {
                fit.description()
                    .variables
                    .iter()
                    .any(|variable| variable.name == output.variable && variable.observed == 0)
            };
            let to_monitor = |output: &Output| if is_latent(output) { output.variable.clone() } else { output.name() };
            monitor = fit.outputs().iter().map(to_monitor).collect();
            monitor.dedup();
        }
        let request = DrawRequest { parameters: Some(&old.parameters), ..request };
        let mut new = match compile_function(fit, self.model, self.data, monitor, request)? {
            Ok(function) => function,
            Err(error) => return Ok(Err(describe_function_error(&error))),
        };
        let (log_ratios, columns) = self.evaluate_ratios(&mut old, &mut new, draw_indices)?;
        let Description { unused_data, dialect, dialect_notes, .. } = fit.description().clone();
        let description = Description { unused_data, dialect, dialect_notes, ..new.description };
        Ok(Ok(UpdatedDraws { log_ratios, outputs: new.monitor_program.outputs, columns, description }))
    }

    /// Returns the log of the `new` joint density over the `old` one, and the monitors, at each of `draw_indices`.
    fn evaluate_ratios(
        &mut self,
        old: &mut DrawFunction,
        new: &mut DrawFunction,
        draw_indices: &[usize],
    ) -> Result<(Vec<f64>, Vec<Vec<f64>>), Error> {
        if let Some(mut appended) = self.compile_appended_rows(old, new)? {
            let log_ratios = self.evaluator.evaluate_program(&mut appended.program, draw_indices)?.remove(0);
            return Ok((log_ratios, self.evaluator.evaluate_program(&mut new.monitor_program, draw_indices)?));
        }
        let mut columns = self.evaluator.evaluate_program(&mut new.program, draw_indices)?;
        let old_log_densities = self.evaluator.evaluate_program(&mut old.program, draw_indices)?.remove(0);
        Ok((zip(columns.remove(0), old_log_densities).map(|(new, old)| new - old).collect(), columns))
    }

    /// Returns the log likelihood of the appended rows alone, if it equals the log ratio at some of the draws. It does
    /// not if rows depend on each other, or on a summary of all of them.
    fn compile_appended_rows(
        &mut self,
        old: &mut DrawFunction,
        new: &mut DrawFunction,
    ) -> Result<Option<DrawFunction>, Error> {
        let fit = self.evaluator.fit;
        if new.has_drawn_parameters {
            return Ok(None);
        }
        let request = DrawRequest {
            stored_outputs: fit.outputs(),
            parameters: Some(&old.parameters),
            terms: LogTerms::Likelihood,
        };
        let rows = extract_appended_rows(self.data, self.old_data);
        let Ok(Ok(mut appended)) = compile_function(fit, self.model, &rows, Vec::new(), request) else {
            return Ok(None);
        };
        let probes = fit.subsample_draws(2 * LANES);
        let mut evaluate = |function: &mut DrawFunction| {
            Ok::<_, Error>(self.evaluator.evaluate_program(&mut function.program, &probes)?.remove(0))
        };
        let (old_values, new_values, row_values) = (evaluate(old)?, evaluate(new)?, evaluate(&mut appended)?);
        let is_equal = zip(zip(old_values, new_values), row_values)
            .all(|((old, new), rows)| (new - old - rows).abs() <= RATIO_TOLERANCE * (1.0 + old.abs()));
        Ok((is_equal && !appended.has_drawn_parameters).then_some(appended))
    }

    fn build_fit(
        &self,
        UpdatedDraws { outputs, columns, description, .. }: UpdatedDraws,
        reweighted: ReweightedSample,
        variance_inflation: f64,
        options: Options,
    ) -> Result<Fit, Error> {
        let (fit, ReweightedSample { log_weights, weights, log_mean_factor }) = (self.evaluator.fit, reweighted);
        let length = log_weights.len();
        let mut draws =
            Draws::zeroed(DrawShape { column_count: columns.len(), chain_count: 1, length, is_weighted: true })?;
        for (column, values) in columns.iter().chain([&log_weights]).enumerate() {
            draws.column_mut(column).copy_from_slice(values);
        }
        let log_evidence = fit.log_evidence().map(|old| Evidence {
            estimate: old.estimate + log_mean_factor.estimate,
            se: old.se.hypot(log_mean_factor.se),
        });
        let note = format!("The {length} draws of the earlier fit were reweighted.");
        let sampler = SamplerReport {
            statistics: Statistics { thin: 1, densities: length as u64, log_evidence, ..Statistics::default() },
            tail_error: ((variance_inflation - 1.0) / weights.ess()).sqrt(),
            update: Some(UpdateSummary { reweighted: true, note, log_evidence: Some(log_mean_factor) }),
            ..SamplerReport::default()
        };
        let metadata = FitMetadata {
            outputs,
            description,
            counters: DrawCounters { generated_count: length, ..DrawCounters::new(1, 0) },
            sampler,
            ending: Some(Ending::Complete),
            seconds: self.evaluator.reporter.elapsed().as_secs_f64(),
            ..FitMetadata::new(Problem::from_model(self.model, self.data), options)
        };
        Ok(Fit::from_draws(metadata, draws, None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requires_ess_after_inflation_and_light_tail() {
        let even = Weights::from_logs(&[0.0; 1000]);
        assert!(are_weights_usable(&even, 2.0, 499.0) && !are_weights_usable(&even, 2.0, 501.0));
        let pareto_log_weights: Vec<f64> = (1..=1000).map(|rank| -0.9 * f64::from(rank).ln()).collect();
        assert!(!are_weights_usable(&Weights::from_logs(&pareto_log_weights), 1.0, 1.0));
    }
}
