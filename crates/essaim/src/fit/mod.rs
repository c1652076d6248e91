//! The outcome of a run.

mod agreement;
mod criteria;
mod diagnostics;
mod draws;
mod estimates;
mod labels;
mod merge;
mod metadata;
mod redaction;
mod report;
mod results;
mod sensitivity;

use std::collections::HashSet;

pub use criteria::{Criteria, Score};
pub use diagnostics::Verdict;
pub(crate) use draws::DrawShape;
pub use draws::Draws;
use essaim_compiler::{Description, Output, Role};
use essaim_data::Data;
use essaim_math::Stream;
use essaim_sampler::{Evidence, Method, Resampling, Statistics};
use essaim_statistics::{Estimate, Summary, Weights};
use essaim_target::resolve_thread_count;
pub use estimates::Estimates;
pub use labels::AxisLabels;
pub use metadata::UpdateSummary;
pub(crate) use metadata::{Checkpoint, DrawCounters, FitMetadata, SamplerReport};
pub use results::{Parameter, Results};

use crate::problem::{Problem, describe_reading};
use crate::variables::{Variable, group_variables, parse_output_name};
use crate::{Density, Diagnostic, Ending, Error, Model, Options};

/// The draws of a run, their summaries, and the verdict on them. It holds all that is needed to extend the run.
#[derive(Clone, Debug)]
pub struct Fit {
    pub(crate) metadata: FitMetadata,
    draws: Draws,
    weights: Option<Weights>,
    summaries: Vec<Summary>,
    criteria: Option<Criteria>,
    diagnostics: Vec<Diagnostic>,
    verdict: Verdict,
}

impl Fit {
    /// Summarises the draws, unless the stopping rule has done so, and runs the diagnostics.
    pub(crate) fn from_draws(metadata: FitMetadata, draws: Draws, summaries: Option<Vec<Summary>>) -> Self {
        let weights = draws.compute_weights();
        let mut summaries = summaries.unwrap_or_else(|| {
            let columns: Vec<usize> = (0..metadata.monitor_count()).collect();
            draws.summarize_columns(&columns, weights.as_ref(), resolve_thread_count(metadata.options.threads))
        });
        let tail_error = metadata.sampler.tail_error;
        for summary in summaries.iter_mut().filter(|_| tail_error > 0.0) {
            summary.mcse = summary.mcse.hypot(tail_error * summary.sd);
        }
        let (criteria, diagnostics, verdict) = Default::default();
        let mut fit = Self { metadata, draws, weights, summaries, criteria, diagnostics, verdict };
        fit.criteria = Criteria::from_fit(&fit);
        fit.diagnostics = diagnostics::diagnose_fit(&fit);
        fit.verdict = Verdict::from_diagnostics(&fit.diagnostics);
        fit
    }

    /// The findings behind the verdict, as values.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// For each monitored scalar, whether its tails are light enough for its mean, sd and MCSE to be estimated.
    pub fn check_means(&self) -> Vec<bool> {
        let unreliable: HashSet<&String> = self.diagnostics.iter().flat_map(Diagnostic::unreliable_means).collect();
        self.names().map(|name| !unreliable.contains(&name)).collect()
    }

    pub(crate) fn thread_count(&self) -> usize {
        resolve_thread_count(self.options().threads)
    }

    /// Whether the answer can be trusted, and why not.
    pub fn verdict(&self) -> &Verdict {
        &self.verdict
    }

    /// What the user should know, whatever the verdict.
    pub fn warnings(&self) -> Vec<String> {
        self.metadata.warnings.iter().chain(&self.verdict().warnings).cloned().collect()
    }

    /// The choices made in reading the model and the data, such as the numbers given to labels.
    pub fn notes(&self) -> Vec<String> {
        let notes = self.model().map_or_else(Vec::new, |(_, data)| describe_reading(data, self.description()));
        notes.into_iter().chain(self.describe_fixed_variables()).collect()
    }

    fn describe_fixed_variables(&self) -> Option<String> {
        let names = self.options().fixed.join(", ");
        (!names.is_empty()).then(|| format!("kept at their values in the data, and not simulated: {names}"))
    }

    /// Why the run ended.
    pub fn ending(&self) -> Ending {
        self.metadata.ending.unwrap_or(Ending::Interrupted)
    }

    /// The name of each monitored scalar, such as `theta` or `b[2,1]`. These are the first columns of the draws.
    pub fn names(&self) -> impl ExactSizeIterator<Item = String> {
        self.outputs()[..self.summaries.len()].iter().map(Output::name)
    }

    /// The summary of each monitored scalar.
    pub fn summaries(&self) -> &[Summary] {
        &self.summaries
    }

    /// The summary of the monitored scalar that has this name.
    pub fn summary(&self, name: &str) -> Option<&Summary> {
        Some(&self.summaries[self.find_column(name)?])
    }

    /// The draws of the monitored scalar that has this name, one chain after another.
    pub fn column(&self, name: &str) -> Option<&[f64]> {
        Some(self.draws.column(self.find_column(name)?))
    }

    pub(crate) fn find_column(&self, name: &str) -> Option<usize> {
        let requested = parse_output_name(name);
        let is_requested =
            |output: &Output| output.variable == requested.variable && output.indices == requested.indices;
        self.outputs()[..self.summaries.len()].iter().position(is_requested)
    }

    /// The draws, with a column for each output.
    pub fn draws(&self) -> &Draws {
        &self.draws
    }

    /// What each column of the draws is: the monitors first, then what was recorded for comparison and checks.
    pub fn outputs(&self) -> &[Output] {
        &self.metadata.outputs
    }

    /// The weight of each draw, if they are weighted. They sum to 1.
    pub fn weights(&self) -> Option<&[f64]> {
        self.weights.as_ref().map(Weights::normalised)
    }

    /// For weighted draws, the ascending indices of a resample of the same size. A fit always gives the same one.
    pub fn resampled(&self) -> Option<Vec<usize>> {
        let weights = self.weights().filter(|weights| !weights.is_empty())?;
        let mut stream = Stream::new(self.options().seed.unwrap_or_default());
        Some(Resampling::Systematic.choose(weights, weights.len(), &mut stream))
    }

    pub(crate) fn column_sample(&self, column: usize) -> essaim_statistics::Draws<'_> {
        self.draws.column_sample(column, self.weights.as_ref())
    }

    /// The indices of at most `max_count` equally probable draws, by systematic resampling.
    pub(crate) fn subsample_draws(&self, max_count: usize) -> Vec<usize> {
        let draw_count = self.draws.total();
        let count = max_count.min(draw_count);
        let Some(weights) = self.weights() else { return (0..count).map(|index| index * draw_count / count).collect() };
        let mut indices = Vec::with_capacity(count);
        let mut cumulative_weight = 0.0;
        for (draw, weight) in weights.iter().enumerate() {
            cumulative_weight += weight;
            indices.resize(((cumulative_weight * count as f64 + 0.5) as usize).max(indices.len()), draw);
        }
        indices
    }

    /// The monitored variables.
    pub fn variables(&self) -> Vec<Variable> {
        group_variables(self.outputs(), Role::Monitor)
    }

    /// The observed variables whose pointwise log-likelihood was recorded.
    pub fn log_likelihood_variables(&self) -> Vec<Variable> {
        group_variables(self.outputs(), Role::Pointwise(0.0))
    }

    /// The observed variables whose replicates were recorded.
    pub fn replicate_variables(&self) -> Vec<Variable> {
        group_variables(self.outputs(), Role::Replicate(0.0))
    }

    /// A variable's draws as one array: iteration fastest, then chain, then first index, and so on. Undefined elements are NaN.
    pub fn array(&self, variable: &Variable) -> Vec<f64> {
        let draw_count = self.draws.total();
        let mut array = vec![f64::NAN; variable.size() * draw_count];
        for (&column, offset) in variable.columns.iter().zip(&variable.places) {
            array[offset * draw_count..][..draw_count].copy_from_slice(self.draws.column(column));
        }
        array
    }

    /// The log evidence, with every normalising constant, if the method estimates it and the priors are proper.
    pub fn log_evidence(&self) -> Option<Evidence> {
        let is_meaningful = self.description().no_evidence.is_none() && !self.options().prior_only;
        self.statistics().log_evidence.filter(|evidence| is_meaningful && evidence.estimate.is_finite())
    }

    /// How [`Fit::update`] made this fit, if it did.
    pub fn update_summary(&self) -> Option<&UpdateSummary> {
        self.metadata.sampler.update.as_ref()
    }

    pub(crate) fn evidence_estimate(&self) -> Option<Estimate> {
        self.log_evidence().map(|Evidence { estimate, se }| Estimate { estimate, se })
    }

    /// LOO, WAIC and DIC, as far as what they need was recorded.
    pub fn criteria(&self) -> Option<&Criteria> {
        self.criteria.as_ref()
    }

    /// The bulk ESS of the worst monitored scalar. It is NaN if none varies.
    pub fn smallest_ess(&self) -> f64 {
        self.summaries.iter().map(|summary| summary.ess_bulk).fold(f64::NAN, f64::min)
    }

    /// Why PMC gave no evidence, or what the evidence does not mean.
    pub fn evidence_note(&self) -> Option<&str> {
        match self.log_evidence() {
            Some(_) => self.description().evidence_caveat.as_deref(),
            None => self.description().no_evidence.as_deref().filter(|_| self.options().method == Method::Pmc),
        }
    }

    /// How the model was rewritten and sampled, in plain sentences.
    pub fn plan(&self) -> Vec<String> {
        let rewrites = self.description().iter_plan_sentences();
        let mut plan: Vec<String> = rewrites.chain(&self.metadata.sampler.plan).cloned().collect();
        plan.extend(self.update_summary().map(|update| update.note.clone()));
        if let stride @ 2.. = self.metadata.counters.memory_stride {
            plan.push(format!("The chains grew long, so one draw in {stride} was kept, to bound memory."));
        }
        if let part_count @ 2.. = self.metadata.part_count {
            plan.push(format!("{part_count} independent runs were merged."));
        }
        plan
    }

    /// What the model holds and how it was rewritten.
    pub fn description(&self) -> &Description {
        &self.metadata.description
    }

    /// The sampler's counts, its acceptance rates and the rounds of PMC.
    pub fn statistics(&self) -> &Statistics {
        &self.metadata.sampler.statistics
    }

    /// The points at which the density was computed, with or without its gradient. Warm-up counts.
    pub fn evaluations(&self) -> u64 {
        self.statistics().densities + self.statistics().gradients
    }

    /// The iterations for each kept draw.
    pub fn thin(&self) -> usize {
        self.statistics().thin.max(1) * self.metadata.counters.stride
    }

    /// The number of the iteration of the first kept draw, counting from 1 with warm-up and discarded draws.
    pub fn first_iteration(&self) -> usize {
        self.statistics().warmup + self.metadata.counters.discarded_count * self.statistics().thin.max(1) + self.thin()
    }

    /// The time that compiling and sampling took, extensions included.
    pub fn seconds(&self) -> f64 {
        self.metadata.seconds
    }

    /// The options of the run, with its seed and its method filled in.
    pub fn options(&self) -> &Options {
        &self.metadata.options
    }

    /// The model and its data, unless the fit is of a density or was made by another engine.
    pub fn model(&self) -> Option<(&Model, &Data)> {
        match &self.metadata.problem {
            Problem::Model { model, data } | Problem::Prediction { model, data } => Some((model, data)),
            _ => None,
        }
    }

    /// Gives a fit that was loaded its density back, so that it can be extended.
    pub fn attach(&mut self, density: Density) -> Result<(), Error> {
        let Problem::Density { density: slot } = &mut self.metadata.problem else {
            return Err(Error::Usage("this fit is not of a density".into()));
        };
        *slot = Some(density);
        Ok(())
    }
}
