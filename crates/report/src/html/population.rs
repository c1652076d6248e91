//! The rounds and the importance weights of Population Monte Carlo.

use essaim_statistics::{Bins, Draws, Histogram, Weights};
use maud::{Markup, Render, html};

use super::coordinates::Coordinates;
use super::page::Section;
use super::plot::{Color, Plot, Scale, Shape};
use super::subsample::{gather_values, subsample_indices};
use crate::binning::find_finite_range;
use crate::number::Number;
use crate::variable::Variable;

const MAX_PLOTTED_ROUNDS: usize = 500;
const MAX_PLOTTED_PARTICLES: usize = 400;
const MAX_PLOTTED_EVIDENCE_DEFICIT: f64 = 10.0;
const WEIGHT_BIN_COUNT: usize = 40;

/// One round of Population Monte Carlo.
#[derive(Clone, Debug, Default)]
pub struct Round {
    /// The number of particles.
    pub particles: usize,
    /// The effective sample size of the particles.
    pub ess: f64,
    /// The estimate of the log evidence, or NaN.
    pub log_evidence: f64,
    /// Its standard error, or NaN.
    pub log_evidence_se: f64,
    /// The estimates of the means of the first variables, or NaN.
    pub means: Vec<f64>,
}

pub(super) fn render_section(rounds: &[Round], variables: &[Variable], weights: Option<&Weights>) -> Option<Section> {
    let body = html! {
        @if let Some(weights) = weights {
            p.note {
                "The " (weights.normalised().len()) " weighted draws have an ESS of "
                (Number::fixed(weights.ess().floor(), 0)) ". "
                "The Pareto shape of the largest weights is " (Number::fixed(weights.pareto_k(), 2))
                "; above 0.7, a few draws may dominate the estimates."
            }
        }
        div.plots.panel {
            @if !rounds.is_empty() {
                @let plot = add_round_series(Plot::new("ESS, % of particles"), rounds, compute_ess_percentage);
                (plot.add_reference_line(Color::Muted, 0.0))
            }
            @if rounds.iter().any(|round| round.log_evidence.is_finite()) {
                (plot_evidence(rounds))
            }
            @if let Some(weights) = weights { (plot_weight_histogram(weights)) }
        }
        @let tracked_count = rounds.iter().map(|round| round.means.len()).max().unwrap_or(0);
        @if rounds.len() > 1 && tracked_count > 0 {
            p.note {
                "The estimate of each mean by round, beside the final one, and the particles in the order in which they "
                "were drawn. An adapting round has its own estimate, and a retained round pools those up to itself."
            }
            div.plots.panel {
                @for (index, variable) in variables.iter().enumerate().take(tracked_count) {
                    @if variable.is_plottable() { (plot_means(rounds, variable, index)) (plot_particles(variable)) }
                }
            }
        }
    };
    let title = if rounds.is_empty() { "Weights" } else { "Rounds" };
    (!rounds.is_empty() || weights.is_some()).then_some(Section { title, body })
}

fn compute_ess_percentage(round: &Round) -> f64 {
    100.0 * round.ess / round.particles as f64
}

/// Returns the numbers of the plotted rounds, and their values.
fn collect_by_round(rounds: &[Round], get_value: impl Fn(&Round) -> f64) -> (Vec<f64>, Vec<f64>) {
    subsample_indices(rounds.len(), MAX_PLOTTED_ROUNDS)
        .map(|index| (index as f64 + 1.0, get_value(&rounds[index])))
        .unzip()
}

fn add_round_series<'a>(plot: Plot<'a>, rounds: &[Round], get_value: impl Fn(&Round) -> f64) -> Plot<'a> {
    let (round_numbers, values) = collect_by_round(rounds, get_value);
    let (x, plot) = (Coordinates::Values(&round_numbers), plot.with_x_axis("round", Scale::Integer));
    plot.add_mark(Shape::Line, Color::Primary, x, &values).add_mark(Shape::Dots, Color::Primary, x, &values)
}

/// Plots the log evidence in a band of two standard errors. The first rounds of a poor start would flatten the rest.
fn plot_evidence(rounds: &[Round]) -> Plot<'static> {
    let last_estimate = rounds.last().map_or(f64::NAN, |round| round.log_evidence);
    let get_estimate = |round: &Round| {
        if round.log_evidence < last_estimate - MAX_PLOTTED_EVIDENCE_DEFICIT { f64::NAN } else { round.log_evidence }
    };
    let [(round_numbers, lower), (_, upper)] = [-2.0, 2.0]
        .map(|multiple| collect_by_round(rounds, |round| get_estimate(round) + multiple * round.log_evidence_se));
    let plot = Plot::new("Log evidence").add_mark(
        Shape::Band(&upper),
        Color::Light,
        Coordinates::Values(&round_numbers),
        &lower,
    );
    add_round_series(plot, rounds, get_estimate)
}

fn plot_means(rounds: &[Round], variable: &Variable, index: usize) -> Markup {
    let title = format!("Mean of {}", variable.name);
    let plot = Plot::new(&title).add_reference_line(Color::Accent, variable.summary.mean);
    add_round_series(plot, rounds, |round| round.means.get(index).copied().unwrap_or(f64::NAN)).render()
}

fn plot_particles(variable: &Variable) -> Markup {
    let (title, all_values) = (format!("Particles of {}", variable.name), variable.draws.values());
    let indices = subsample_indices(all_values.len(), MAX_PLOTTED_PARTICLES);
    let (positions, values): (Vec<f64>, Vec<f64>) =
        indices.map(|index| (index as f64 + 1.0, all_values[index])).unzip();
    Plot::new(&title)
        .with_x_axis("particle", Scale::Linear)
        .with_y_axis("", Scale::for_values(variable.discrete))
        .add_mark(Shape::Scatter, Color::Primary, Coordinates::Values(&positions), &values)
        .render()
}

/// Plots how the total weight is distributed between small and large weights.
fn plot_weight_histogram(weights: &Weights) -> Markup {
    let relative_weights = divide_by_mean_weight(weights.normalised(), weights);
    let (_, max_weight) = find_finite_range(&relative_weights);
    let bins = Bins::spanning(0.0, max_weight, WEIGHT_BIN_COUNT);
    let histogram = Histogram::new(Draws::Weighted(&relative_weights, weights), bins);
    Plot::new("Weights")
        .with_double_width()
        .with_x_axis("weight, over the mean weight", Scale::Linear)
        .with_y_axis("fraction of total weight", Scale::Linear)
        .add_mark(Shape::Bars, Color::Primary, Coordinates::from_bin_centers(bins), histogram.masses())
        .render()
}

/// Plots weights against values. Large weights at one end indicate that the proposal's tail is too light there.
pub(super) fn plot_weight_by_value(variable: &Variable, weights: &Weights, sample_indices: &[usize]) -> Markup {
    let values = gather_values(variable.draws.values(), sample_indices);
    let relative_weights = divide_by_mean_weight(&gather_values(weights.normalised(), sample_indices), weights);
    Plot::new("Weight, over the mean weight")
        .with_x_axis(variable.name, Scale::for_values(variable.discrete))
        .add_reference_line(Color::Muted, 1.0)
        .add_mark(Shape::Scatter, Color::Primary, Coordinates::Values(&values), &relative_weights)
        .render()
}

fn divide_by_mean_weight(normalized_weights: &[f64], all_weights: &Weights) -> Vec<f64> {
    let draw_count = all_weights.normalised().len() as f64;
    normalized_weights.iter().map(|weight| weight * draw_count).collect()
}
