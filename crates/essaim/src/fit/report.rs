//! A fit for people to read: the HTML report, and the cells of the table.

use std::collections::HashSet;

use essaim_compiler::Role;
use essaim_diagnostics::add_full_stop;
use essaim_report::{Comparison, LabelCoding, Number, PredictiveCheck, Report, Round};
use essaim_sampler::Method;

use super::redaction::redact_command;
use crate::problem::Problem;
use crate::{Fit, Variable};

/// A check shows this many replicates of a variable, or fewer if they would hold more values than the second.
const MAX_REPLICATE_COUNT: usize = 1000;
const MAX_REPLICATED_VALUES: usize = 2_000_000;
const MIN_REPLICATE_COUNT: usize = 50;
const MAX_SENSITIVITY_COUNT: usize = 24;

impl Fit {
    /// The report: one HTML page that loads nothing. It shows the data's labels only with [`crate::Options::report_labels`].
    pub fn report(&self) -> String {
        self.render_report(self.options().report_labels)
    }

    /// The report, with the labels of the data's groups.
    pub fn report_with_labels(&self) -> String {
        self.render_report(true)
    }

    fn render_report(&self, shows_labels: bool) -> String {
        let names: Vec<String> = self.names().collect();
        let observed = self.description().variables.iter().filter(|variable| variable.observed > 0);
        let observed_names: HashSet<&String> = observed.map(|variable| &variable.name).collect();
        let variables: Vec<_> = (self.check_means().into_iter().enumerate())
            .map(|(column, has_reliable_mean)| essaim_report::Variable {
                is_missing_data: observed_names.contains(&self.outputs()[column].variable),
                has_reliable_mean,
                ..self.to_report_variable(column, &names[column])
            })
            .collect();
        let convert_round = |round: &crate::Round| Round {
            particles: round.particles,
            ess: round.ess,
            log_evidence: round.log_evidence.unwrap_or(f64::NAN),
            log_evidence_se: round.log_evidence_se.unwrap_or(f64::NAN),
            means: round.means.iter().map(|mean| mean.unwrap_or(f64::NAN)).collect(),
        };
        let rounds: Vec<Round> = self.statistics().rounds.iter().map(convert_round).collect();
        let replicated: Vec<_> = self
            .replicate_variables()
            .into_iter()
            .map(|variable| (self.collect_replicates(&variable), variable))
            .collect();
        let checks: Vec<PredictiveCheck> = (replicated.iter())
            .map(|((observed, replicated), variable)| {
                let discrete = variable.columns.iter().all(|&column| self.outputs()[column].whole);
                PredictiveCheck { name: &variable.name, observed, replicated, discrete }
            })
            .collect();
        let codings = if shows_labels { self.label_codings() } else { Vec::new() };
        let codings: Vec<_> = codings.into_iter().map(|(name, labels)| LabelCoding { name, labels }).collect();
        let warnings = self.redact_warnings().into_iter().chain(self.evidence_note().map(str::to_owned));
        let reasons: Vec<String> = self.verdict().reasons.iter().cloned().chain(warnings).map(add_full_stop).collect();
        let measure_columns = |scaling| {
            let columns = 0..names.len().min(MAX_SENSITIVITY_COUNT);
            columns.map(|column| self.measure_prior_sensitivity(&scaling, column)).collect()
        };
        let sensitivities: Vec<_> = self.prepare_prior_scaling().map(measure_columns).unwrap_or_default();
        Report {
            sensitivities: &sensitivities,
            title: self.redact_title(),
            metadata: &self.facts(),
            reliable: self.verdict().is_reliable(),
            reasons: &reasons,
            ess_target: self.options().convergence_criteria().ess,
            variables: &variables,
            log_evidence: self.evidence_estimate(),
            rounds: &rounds,
            comparison: self.criteria().map(|criteria| Comparison {
                conditioning: &criteria.conditioning,
                conditioned_states: &criteria.conditioned_states,
                pointwise: &criteria.pointwise,
                dic: criteria.dic,
                plummer_dic: criteria.plummer_dic,
            }),
            checks: &checks,
            plan: &self.plan(),
            codings: &codings,
            model: self.model().map_or("", |(model, _)| model.text()),
            command: &self.options().command.as_deref().map(redact_command).unwrap_or_default(),
        }
        .render_html()
    }

    /// A monitored scalar's row under [`crate::HEADINGS`], with the digits that its Monte Carlo error supports.
    pub fn cells(&self, column: usize) -> [Number; 8] {
        essaim_report::format_cells(&self.summaries[column], self.is_discrete(column))
    }

    /// A monitored scalar's histogram in `width` block characters, such as `▁▂▅█▇▄▂▁`.
    pub fn text_histogram(&self, column: usize, width: usize) -> String {
        essaim_report::format_text_histogram(&self.to_report_variable(column, ""), width)
    }

    /// What the fit is of: the model's name, or where the draws were read.
    pub fn title(&self) -> &str {
        match &self.metadata.problem {
            Problem::Model { model, .. } | Problem::Prediction { model, .. } => model.name(),
            Problem::Density { .. } => "density",
            Problem::Imported { path } => path,
        }
    }

    /// The method, the size, the seed and the time of the run, each under a heading.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let (chain_count, length) = (self.draws.chains(), self.draws.length());
        let size = match (self.weights.is_some(), chain_count) {
            (true, _) => format!("{length} weighted particles"),
            (false, 1) => format!("1 chain of {length}"),
            (false, _) => format!("{chain_count} chains of {length}"),
        };
        let size = match self.thin() {
            thin @ 2..
                if self.options().draws.is_some()
                    || !self.options().kernel.is_empty()
                    || !self.options().proposal.is_empty() =>
            {
                format!("{size}, one iteration in {thin}")
            }
            _ => size,
        };
        let Some(seed) = self.options().seed else { return vec![("Draws", size)] };
        let method = match self.options().method {
            Method::Auto => "auto",
            Method::Mcmc => "MCMC",
            Method::Pmc => "PMC",
        };
        let time = format!("{} s", Number::significant(self.seconds(), 2));
        vec![("Method", method.to_owned()), ("Draws", size), ("Seed", seed.to_string()), ("Time", time)]
    }

    fn to_report_variable<'a>(&'a self, column: usize, name: &'a str) -> essaim_report::Variable<'a> {
        let (summary, discrete) = (&self.summaries[column], self.is_discrete(column));
        essaim_report::Variable {
            name,
            summary,
            draws: self.column_sample(column),
            discrete,
            is_missing_data: false,
            has_reliable_mean: true,
        }
    }

    /// A variable's observed values, and equally probable replicates of them, one full replicate after another.
    fn collect_replicates(&self, variable: &Variable) -> (Vec<f64>, Vec<f64>) {
        let get_observed = |&column: &usize| match self.outputs()[column].role {
            Role::Replicate(value) => value,
            _ => f64::NAN,
        };
        let count = (MAX_REPLICATED_VALUES / variable.columns.len()).clamp(MIN_REPLICATE_COUNT, MAX_REPLICATE_COUNT);
        let draw_indices = self.subsample_draws(count);
        let iter_replicate = |draw: usize| variable.columns.iter().map(move |&column| self.draws.column(column)[draw]);
        (
            variable.columns.iter().map(get_observed).collect(),
            draw_indices.into_iter().flat_map(iter_replicate).collect(),
        )
    }
}
