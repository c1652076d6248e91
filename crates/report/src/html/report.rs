//! The report of a fit.

use essaim_statistics::{Draws, Estimate, PowerSensitivity};
use maud::{Markup, html};

use super::card::render_card;
use super::comparison::{self, Comparison};
use super::page::{Section, render_list_items, render_page, render_source_section};
use super::population::{self, Round};
use super::predictive::{self, PredictiveCheck};
use super::subsample::{resample_indices, subsample_indices};
use super::{estimates, intervals, pairs, render_estimate, sensitivity};
use crate::variable::{Variable, select_variables};

const MAX_PLOTTED_VARIABLES: usize = 24;
const MAX_CODINGS: usize = 50;
/// The number of draws in a scatter plot.
const SCATTER_SAMPLE_SIZE: usize = 400;

/// The content of `report.html`. Empty parts are omitted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Report<'a> {
    /// The page's heading, such as the name of the model file.
    pub title: &'a str,
    /// Names and values for the page's header, such as `("Method", "MCMC")` and `("Seed", "7")`.
    pub metadata: &'a [(&'a str, String)],
    /// Whether the results passed their diagnostics.
    pub reliable: bool,
    /// The messages in the banner: why the results are unreliable and what to try, and any warnings.
    pub reasons: &'a [String],
    /// The requested ESS. The table highlights values below it.
    pub ess_target: f64,
    /// The monitored variables. The elements of an array must be consecutive.
    pub variables: &'a [Variable<'a>],
    /// The log evidence.
    pub log_evidence: Option<Estimate>,
    /// The rounds of Population Monte Carlo.
    pub rounds: &'a [Round],
    /// The sensitivities of the first variables to the priors.
    pub sensitivities: &'a [PowerSensitivity],
    /// The information criteria.
    pub comparison: Option<Comparison<'a>>,
    /// The posterior predictive checks.
    pub checks: &'a [PredictiveCheck<'a>],
    /// The sampling plan, one line for each step.
    pub plan: &'a [String],
    /// The integer codes of the data's labels.
    pub codings: &'a [LabelCoding<'a>],
    /// The source text of the model.
    pub model: &'a str,
    /// The command that reproduces the results.
    pub command: &'a str,
}

/// A column of labels that the model reads as the integer codes 1, 2, 3 and so on.
#[derive(Clone, Copy, Debug)]
pub struct LabelCoding<'a> {
    /// The column's name.
    pub name: &'a str,
    /// The label of each code, starting at 1.
    pub labels: &'a [String],
}

impl Report<'_> {
    /// Renders the page. Its size is bounded: of many variables, only those with the worst diagnostics are shown.
    pub fn render_html(&self) -> String {
        let variables = self.variables;
        let plottable_indices: Vec<usize> =
            (0..variables.len()).filter(|&index| variables[index].is_plottable()).collect();
        let plotted_indices = select_variables(variables, plottable_indices.iter().copied(), MAX_PLOTTED_VARIABLES);
        let (weights, sample_indices) = match plottable_indices.first().map(|&index| variables[index].draws) {
            Some(Draws::Weighted(_, weights)) => (Some(weights), resample_indices(weights, SCATTER_SAMPLE_SIZE)),
            Some(draws) => (None, subsample_indices(draws.values().len(), SCATTER_SAMPLE_SIZE).collect()),
            None => (None, Vec::new()),
        };
        let sections = [
            estimates::render_section(variables, &plotted_indices, self.ess_target),
            self.render_cards(&plotted_indices, plottable_indices.len(), &sample_indices),
            intervals::render_section(variables),
            pairs::render_section(variables, &plottable_indices, &sample_indices),
            population::render_section(self.rounds, variables, weights),
            sensitivity::render_section(variables, self.sensitivities),
            predictive::render_section(self.checks),
            self.comparison.as_ref().map(comparison::render_section),
            self.render_plan(),
            self.render_codings(),
            render_source_section(self.model, self.command),
        ];
        render_page("Report", self.title, self.metadata, self.render_banner(), sections)
    }

    fn render_banner(&self) -> Markup {
        html! {
            div.banner.failed[!self.reliable] {
                h2 {
                    @if self.reliable { "These results passed their checks." } @else { "Do not trust these results." }
                }
                @if !self.reasons.is_empty() {
                    ul { (render_list_items(self.reasons)) }
                } @else if self.reliable {
                    p { "The checks are of the sampling. Whether the model suits the data is another question." }
                }
            }
            @if let Some(log_evidence) = self.log_evidence {
                p.evidence {
                    "Log evidence " b { (render_estimate(log_evidence)) }
                    @if log_evidence.se == 0.0 && self.reliable { " (exact)" }
                }
            }
        }
    }

    fn render_cards(
        &self,
        plotted_indices: &[usize],
        plottable_count: usize,
        sample_indices: &[usize],
    ) -> Option<Section> {
        let first_variable = &self.variables[*plotted_indices.first()?];
        let has_multiple_chains = matches!(first_variable.draws, Draws::Chains(chains) if chains.count > 1);
        let body = html! {
            p.note {
                @if plotted_indices.len() < plottable_count {
                    (plotted_indices.len()) " of the " (self.variables.len()) " variables, worst first. "
                }
                "The running mean should settle within its band."
                @if has_multiple_chains {
                    " Chains that mix well have traces that look alike, ranks that stay near the grey band "
                    "(each line is a chain's excess of draws below a rank), and a Gelman-Rubin factor that ends "
                    "under the orange line."
                }
            }
            @for &index in plotted_indices { (render_card(&self.variables[index], index, sample_indices)) }
        };
        Some(Section { title: "Variables", body })
    }

    fn render_plan(&self) -> Option<Section> {
        let body = html! { ul.plan.panel { (render_list_items(self.plan)) } };
        (!self.plan.is_empty()).then_some(Section { title: "Plan", body })
    }

    fn render_codings(&self) -> Option<Section> {
        let body = html! {
            p.note {
                "The integer codes of the labels in the data."
                @if self.codings.len() > MAX_CODINGS { " The first " (MAX_CODINGS) " columns are shown." }
            }
            @for coding in self.codings.iter().take(MAX_CODINGS) {
                div.panel { h3 { (coding.name) } ol.coding { (render_list_items(coding.labels)) } }
            }
        };
        (!self.codings.is_empty()).then_some(Section { title: "Groups", body })
    }
}
