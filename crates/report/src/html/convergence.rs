//! The page of a kernel's convergence experiments.

use std::f64::consts::TAU;

use essaim_statistics::{Bins, Histogram, choose_geometric_lengths};
use maud::{Markup, Render, html};

use super::coordinates::Coordinates;
use super::mixing::plot_gelman_rubin_factors;
use super::page::{Section, render_list_items, render_page, render_source_section};
use super::plot::{Color, Plot, Scale, Shape};
use super::subsample::{as_unweighted_draws, find_central_interval, subsample_indices};
use crate::binning::{choose_bins, find_finite_range};
use crate::number::Number;

const MAX_PLOTTED_DISTRIBUTIONS: usize = 32;
const DISTRIBUTION_BIN_COUNT: usize = 36;
const ERROR_BIN_COUNT: usize = 48;
const NORMAL_CURVE_POINTS: usize = 200;
/// The normal curve spans at least this number of standard deviations on each side.
const NORMAL_CURVE_RADIUS: f64 = 4.0;
const RUNNING_AVERAGE_POINTS: usize = 400;
const MAX_GELMAN_RUBIN_POINTS: usize = 500;
/// The fractions of the stationary draws, of the chains' states and of the errors that the plots span.
const STATIONARY_COVERAGE: f64 = 0.998;
const STATE_COVERAGE: f64 = 0.99;
const ERROR_COVERAGE: f64 = 0.998;
/// The plots span the values whose stationary probability is at least this fraction of the maximum.
const MIN_RELATIVE_PROBABILITY: f64 = 1e-3;

/// The results of `essaim converge` for one variable. Empty experiments are omitted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Convergence<'a> {
    /// The page's heading, such as the name of the model file.
    pub title: &'a str,
    /// Names and values for the page's header, such as `("Kernel", "slice")`.
    pub metadata: &'a [(&'a str, String)],
    /// The name of the monitored variable.
    pub variable_name: &'a str,
    /// Whether the variable is integer-valued.
    pub is_discrete: bool,
    /// The distribution that the chains should converge to.
    pub stationary: StationaryDistribution<'a>,
    /// The variable's value at each step of one chain.
    pub chain: &'a [f64],
    /// Independent draws from the stationary distribution.
    pub independent_draws: &'a [f64],
    /// The variable's distribution after 1, 4, 16 and more steps.
    pub step_distributions: &'a [StepDistribution<'a>],
    /// The number of warm-up steps that those distributions suggest, or `None` if they did not converge.
    pub suggested_warmup: Option<usize>,
    /// The reasons why the kernel or the stationary distribution is unreliable, if any.
    pub reasons: &'a [String],
    /// The errors of the averages of many chains.
    pub central_limit: CentralLimit<'a>,
    /// Ascending chain lengths, each with its Gelman-Rubin factor.
    pub gelman_rubin: &'a [(usize, f64)],
    /// The source text of the model.
    pub model: &'a str,
    /// The command that reproduces the results.
    pub command: &'a str,
}

/// The distribution that a chain converges to.
#[derive(Clone, Copy, Debug, Default)]
pub struct StationaryDistribution<'a> {
    /// A sentence that states whether the distribution is exact or estimated from a long run.
    pub origin: &'a str,
    /// The mean.
    pub mean: f64,
    /// The Monte Carlo standard error of `mean`, which is 0 if it is exact.
    pub mcse: f64,
    /// The support, or draws, or evenly spaced quantiles.
    pub values: &'a [f64],
    /// The probability of each value. Empty if the values are equally probable.
    pub probabilities: &'a [f64],
}

/// The empirical distribution of many independent chains after the same number of steps.
#[derive(Clone, Copy, Debug)]
pub struct StepDistribution<'a> {
    /// The number of steps.
    pub step_count: usize,
    /// The value in each chain.
    pub values: &'a [f64],
    /// The distance to the stationary distribution.
    pub distance: f64,
}

/// The experiment on the central limit theorem.
#[derive(Clone, Copy, Debug, Default)]
pub struct CentralLimit<'a> {
    /// The number of steps n in each average.
    pub step_count: usize,
    /// √n (average − stationary mean) for each chain.
    pub errors: &'a [f64],
    /// The variance of the limiting normal distribution.
    pub asymptotic_variance: f64,
}

impl StationaryDistribution<'_> {
    fn find_plot_range(&self) -> [f64; 2] {
        if self.probabilities.is_empty() {
            return find_central_interval(&mut self.values.to_vec(), STATIONARY_COVERAGE);
        }
        let (_, max_probability) = find_finite_range(self.probabilities);
        let min_probability = MIN_RELATIVE_PROBABILITY * max_probability;
        let support = self.values.iter().zip(self.probabilities);
        let probable_values: Vec<f64> =
            support.filter(|&(_, &probability)| probability >= min_probability).map(|(&value, _)| value).collect();
        find_finite_range(&probable_values).into()
    }

    fn build_histogram(&self, bins: Bins) -> Histogram {
        if self.probabilities.is_empty() {
            Histogram::new(as_unweighted_draws(self.values), bins)
        } else {
            Histogram::from_masses(self.values, self.probabilities, bins)
        }
    }
}

impl Convergence<'_> {
    /// Renders the page.
    pub fn render_html(&self) -> String {
        let sections = [
            self.render_running_averages(),
            self.render_step_distributions(),
            self.render_central_limit(),
            self.render_gelman_rubin(),
            render_source_section(self.model, self.command),
        ];
        render_page("Convergence", self.title, self.metadata, self.render_banner(), sections)
    }

    fn render_banner(&self) -> Markup {
        let name = self.variable_name;
        let is_unconverged = self.suggested_warmup.is_none() && !self.step_distributions.is_empty();
        let StationaryDistribution { origin, mean, mcse, .. } = self.stationary;
        html! {
            div.banner.failed[is_unconverged || !self.reasons.is_empty()] {
                h2 { @match self.suggested_warmup {
                    Some(_) if !self.reasons.is_empty() => { "Do not trust these experiments." }
                    Some(step_count) => {
                        "The distribution of " (name) " is at its limit after " (format_step_count(step_count)) "."
                    }
                    None if is_unconverged => { "The distribution of " (name) " did not reach its limit." }
                    None => { "The limit of " (name) }
                } }
                p { (origin) " Its mean is " (Number::with_error(mean, mcse)) "." }
                @if !self.reasons.is_empty() { ul { (render_list_items(self.reasons)) } }
            }
        }
    }

    fn render_running_averages(&self) -> Option<Section> {
        if self.chain.is_empty() {
            return None;
        }
        let mut plot = Plot::new("Average so far")
            .with_x_axis("steps", Scale::Logarithmic)
            .with_y_axis(self.variable_name, Scale::Linear)
            .add_reference_line(Color::Accent, self.stationary.mean)
            .add_legend_entry(Color::Accent, "limit");
        let series =
            [(self.independent_draws, Color::Muted, "independent draws"), (self.chain, Color::Primary, "chain")];
        for (draws, color, label) in series {
            if !draws.is_empty() {
                let (lengths, averages) = compute_running_averages(draws);
                plot = plot.add_mark(Shape::Line, color, Coordinates::Values(&lengths), &averages);
                plot = plot.add_legend_entry(color, label);
            }
        }
        let note = "The average along one chain tends to the mean of the limit, as that of independent draws does.";
        Some(render_plot_section("Running average", note, plot))
    }

    fn render_step_distributions(&self) -> Option<Section> {
        let indices = subsample_indices(self.step_distributions.len(), MAX_PLOTTED_DISTRIBUTIONS);
        let distributions: Vec<&StepDistribution> = indices.map(|index| &self.step_distributions[index]).collect();
        let chain_count = distributions.first()?.values.len();
        let stationary_range = self.stationary.find_plot_range();
        let (step_counts, distances): (Vec<f64>, Vec<f64>) =
            distributions.iter().map(|distribution| (distribution.step_count as f64, distribution.distance)).unzip();
        let distance_plot = Plot::new("Distance to the limit")
            .with_x_axis("steps", Scale::Logarithmic)
            .add_reference_line(Color::Muted, 0.0)
            .add_mark(Shape::Line, Color::Primary, Coordinates::Values(&step_counts), &distances)
            .add_mark(Shape::Dots, Color::Primary, Coordinates::Values(&step_counts), &distances);
        let body = html! {
            p.note {
                "The states of " (chain_count) " independent chains after the same number of steps, beside the limit."
            }
            div.plots.panel {
                @for distribution in &distributions { (self.plot_step_distribution(distribution, stationary_range)) }
                (distance_plot)
            }
            div.scroll { table {
                tr { th { "steps" } @for distribution in &distributions { td { (distribution.step_count) } } }
                tr {
                    th { "distance to the limit" }
                    @for &distance in &distances { td { (Number::fixed(distance, 3)) } }
                }
            } }
        };
        Some(Section { title: "Distribution after n steps", body })
    }

    /// Each plot has its own range, so that a distant initial state does not compress the later plots.
    fn plot_step_distribution(&self, distribution: &StepDistribution, stationary_range: [f64; 2]) -> Markup {
        let [lower, upper] = find_central_interval(&mut distribution.values.to_vec(), STATE_COVERAGE);
        let (lower, upper) = (lower.min(stationary_range[0]), upper.max(stationary_range[1]));
        let bins = choose_bins(lower, upper, self.is_discrete, DISTRIBUTION_BIN_COUNT);
        let bin_centers = Coordinates::from_bin_centers(bins);
        let (chain_shape, stationary_shape, label, divisor) = if self.is_discrete {
            (Shape::Stems, Shape::Dots, "probability", 1.0)
        } else {
            (Shape::Bars, Shape::Line, "density", bins.width)
        };
        let chain_histogram = Histogram::new(as_unweighted_draws(distribution.values), bins);
        let stationary_histogram = self.stationary.build_histogram(bins);
        Plot::new(&format!("After {}", format_step_count(distribution.step_count)))
            .with_x_axis(self.variable_name, Scale::for_values(self.is_discrete))
            .with_y_axis(label, Scale::Linear)
            .add_mark(chain_shape, Color::Light, bin_centers, &divide_masses(&chain_histogram, divisor))
            .add_mark(stationary_shape, Color::Accent, bin_centers, &divide_masses(&stationary_histogram, divisor))
            .add_legend_entry(Color::Light, "chains")
            .add_legend_entry(Color::Accent, "limit")
            .render()
    }

    fn render_central_limit(&self) -> Option<Section> {
        let CentralLimit { step_count, errors, asymptotic_variance: variance } = self.central_limit;
        if errors.is_empty() {
            return None;
        }
        let [lower, upper] = find_central_interval(&mut errors.to_vec(), ERROR_COVERAGE);
        let radius = NORMAL_CURVE_RADIUS * variance.sqrt();
        let [bars, grid] = [ERROR_BIN_COUNT, NORMAL_CURVE_POINTS]
            .map(|bin_count| Bins::spanning(lower.min(-radius), upper.max(radius), bin_count));
        let bar_densities = divide_masses(&Histogram::new(as_unweighted_draws(errors), bars), bars.width);
        let normal_pdf = |value: f64| (-0.5 * value.powi(2) / variance).exp() / (TAU * variance).sqrt();
        let normal_densities: Vec<f64> = (0..grid.count).map(|bin| normal_pdf(grid.centre(bin))).collect();
        let plot = Plot::new("Error of the average")
            .with_x_axis("√n (average − limit)", Scale::Linear)
            .with_y_axis("density", Scale::Linear)
            .add_mark(Shape::Bars, Color::Light, Coordinates::from_bin_centers(bars), &bar_densities)
            .add_mark(Shape::Line, Color::Accent, Coordinates::from_bin_centers(grid), &normal_densities)
            .add_legend_entry(Color::Light, "chains")
            .add_legend_entry(Color::Accent, "normal curve");
        let note = html! {
            "The scaled errors of " (errors.len()) " averages of n = " (format_step_count(step_count))
            ", beside the normal distribution with the asymptotic variance, " (Number::significant(variance, 3)) "."
        };
        Some(render_plot_section("Central limit", note, plot))
    }

    fn render_gelman_rubin(&self) -> Option<Section> {
        if self.gelman_rubin.is_empty() {
            return None;
        }
        let indices = subsample_indices(self.gelman_rubin.len(), MAX_GELMAN_RUBIN_POINTS);
        let plot = plot_gelman_rubin_factors(indices.map(|index| self.gelman_rubin[index]));
        let note = "The factor falls to 1 as the chains become independent of their initial states. \
                    The orange line is at 1.01.";
        Some(render_plot_section("Gelman-Rubin", note, plot))
    }
}

/// Renders a section with one full-width plot.
fn render_plot_section(title: &'static str, note: impl Render, plot: impl Render) -> Section {
    Section { title, body: html! { p.note { (note) } div.plots.panel.large { (plot) } } }
}

fn format_step_count(step_count: usize) -> String {
    format!("{step_count} step{}", if step_count == 1 { "" } else { "s" })
}

fn divide_masses(histogram: &Histogram, divisor: f64) -> Vec<f64> {
    histogram.masses().iter().map(|mass| mass / divisor).collect()
}

/// Returns geometrically spaced prefix lengths, and the average of each prefix of `draws`.
fn compute_running_averages(draws: &[f64]) -> (Vec<f64>, Vec<f64>) {
    let (mut lengths, mut averages) = (Vec::new(), Vec::new());
    let (mut start, mut sum) = (0, 0.0);
    for end in choose_geometric_lengths(1, draws.len(), RUNNING_AVERAGE_POINTS) {
        sum += draws[start..end].iter().sum::<f64>();
        start = end;
        lengths.push(end as f64);
        averages.push(sum / end as f64);
    }
    (lengths, averages)
}
