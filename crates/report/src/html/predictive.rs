//! Posterior predictive checks.

use std::ops::RangeInclusive;

use essaim_statistics::Histogram;
use maud::{Markup, Render, html};

use super::coordinates::Coordinates;
use super::page::Section;
use super::plot::{Color, Plot, Scale, Shape};
use super::subsample::{as_unweighted_draws, find_central_interval, subsample_indices};
use crate::binning::{choose_bins, find_finite_range};
use crate::number::Number;

const MAX_CHECKS: usize = 24;
const MAX_CURVES: usize = 30;
const MAX_INTERVALS: usize = 150;
const REPLICATES_PER_INTERVAL: usize = 200;
const INTERVAL_COVERAGE: f64 = 0.9;
const MIN_BINS: usize = 12;
const MAX_BINS: usize = 30;
/// The histograms span the observed values, and this fraction of a subsample of the replicated values.
const RANGE_COVERAGE: f64 = 0.99;
const RANGE_SAMPLE_SIZE: usize = 1000;
/// A p-value outside this range is highlighted.
const ACCEPTABLE_P_VALUES: RangeInclusive<f64> = 0.025..=0.975;
/// The names of the results of [`compute_test_statistics`]. The last applies to discrete variables only.
const STATISTIC_NAMES: [&str; 5] = ["mean", "sd", "minimum", "maximum", "fraction of zeros"];

/// An observed variable, and data sets simulated from the fit.
#[derive(Clone, Copy, Debug)]
pub struct PredictiveCheck<'a> {
    /// The variable's name.
    pub name: &'a str,
    /// The observed values, without missing ones.
    pub observed: &'a [f64],
    /// Equally weighted replicates of `observed`, concatenated.
    pub replicated: &'a [f64],
    /// Whether the variable is integer-valued.
    pub discrete: bool,
}

pub(super) fn render_section(checks: &[PredictiveCheck]) -> Option<Section> {
    let checks: Vec<_> = checks.iter().filter(|check| check.replicate_count() > 0).collect();
    let body = html! {
        p.note {
            "Data simulated from the fit, beside the real data. Where they differ, the model misses something."
            @if checks.len() > MAX_CHECKS { " The first " (MAX_CHECKS) " of " (checks.len()) " variables are shown." }
        }
        @for check in checks.iter().take(MAX_CHECKS) {
            article data-name=(check.name) {
                div.heading { h3 { (check.name) } p { (check.replicate_count()) " replicates" } }
                div.plots { (check.plot_histograms()) @if check.observed.len() > 1 { (check.plot_intervals()) } }
                (check.render_p_value_table())
            }
        }
    };
    (!checks.is_empty()).then_some(Section { title: "Predictive checks", body })
}

impl PredictiveCheck<'_> {
    fn replicate_count(&self) -> usize {
        self.replicated.len().checked_div(self.observed.len()).unwrap_or(0)
    }

    fn subsample_replicates(&self, max_count: usize) -> impl Iterator<Item = &[f64]> {
        let length = self.observed.len();
        subsample_indices(self.replicate_count(), max_count)
            .map(move |index| &self.replicated[index * length..][..length])
    }

    /// Plots the histogram of the observed values over those of some replicates. A single observed value is plotted
    /// over the histogram of all replicates.
    fn plot_histograms(&self) -> Markup {
        let sample_indices = subsample_indices(self.replicated.len(), RANGE_SAMPLE_SIZE);
        let mut sample: Vec<f64> = sample_indices.map(|index| self.replicated[index]).collect();
        let [lower, upper] = find_central_interval(&mut sample, RANGE_COVERAGE);
        let (observed_min, observed_max) = find_finite_range(self.observed);
        let max_bin_count =
            if self.discrete { MAX_BINS } else { (2 * self.observed.len().isqrt()).clamp(MIN_BINS, MAX_BINS) };
        let bins = choose_bins(lower.min(observed_min), upper.max(observed_max), self.discrete, max_bin_count);
        let bin_centers = Coordinates::from_bin_centers(bins);
        let compute_masses = |values| Histogram::new(as_unweighted_draws(values), bins).masses().to_vec();

        let mut plot = Plot::new("Distribution")
            .with_double_width()
            .with_x_axis(self.name, Scale::for_values(self.discrete))
            .with_y_axis("fraction", Scale::Linear);
        if let &[value] = self.observed {
            plot = plot.add_mark(Shape::Bars, Color::Light, bin_centers, &compute_masses(self.replicated));
            plot = plot.add_mark(Shape::Dots, Color::Accent, Coordinates::from_constant(value), &[0.0]);
        } else {
            let curves: Vec<f64> = self.subsample_replicates(MAX_CURVES).flat_map(compute_masses).collect();
            let observed_masses = compute_masses(self.observed);
            plot = plot
                .add_mark(Shape::Lines(self.replicate_count().min(MAX_CURVES)), Color::Light, bin_centers, &curves)
                .add_mark(Shape::Line, Color::Accent, bin_centers, &observed_masses)
                .add_mark(Shape::Dots, Color::Accent, bin_centers, &observed_masses);
        }
        plot.add_legend_entry(Color::Accent, "observed").add_legend_entry(Color::Light, "replicated").render()
    }

    fn plot_intervals(&self) -> Markup {
        let replicates: Vec<&[f64]> = self.subsample_replicates(REPLICATES_PER_INTERVAL).collect();
        let [mut positions, mut observed, mut lower_bounds, mut upper_bounds] = [const { Vec::new() }; 4];
        for index in subsample_indices(self.observed.len(), MAX_INTERVALS) {
            let mut values: Vec<f64> = replicates.iter().map(|replicate| replicate[index]).collect();
            let [lower, upper] = find_central_interval(&mut values, INTERVAL_COVERAGE);
            positions.push(index as f64 + 1.0);
            observed.push(self.observed[index]);
            lower_bounds.push(lower);
            upper_bounds.push(upper);
        }
        let x = Coordinates::Values(&positions);
        Plot::new(if positions.len() < self.observed.len() { "Evenly spaced observations" } else { "Each observation" })
            .with_double_width()
            .with_x_axis("observation", Scale::Integer)
            .with_y_axis(self.name, Scale::for_values(self.discrete))
            .add_mark(Shape::Ranges(&upper_bounds), Color::Light, x, &lower_bounds)
            .add_mark(Shape::Dots, Color::Accent, x, &observed)
            .add_legend_entry(Color::Accent, "observed")
            .add_legend_entry(Color::Light, "90% of replicates")
            .render()
    }

    fn render_p_value_table(&self) -> Markup {
        let observed = compute_test_statistics(self.observed);
        let replicated: Vec<_> = self.subsample_replicates(usize::MAX).map(compute_test_statistics).collect();
        let names = match (self.observed.len(), self.discrete) {
            (1, _) => &["value"][..],
            (_, true) => &STATISTIC_NAMES,
            (_, false) => &STATISTIC_NAMES[..STATISTIC_NAMES.len() - 1],
        };
        let format_value = |value: f64| Number::significant(value, 3).trim_integer_decimals(self.discrete);
        html! {
            div.scroll { table {
                thead { tr { th { "statistic" } th { "observed" } th { "90% of replicates" } th { "p-value" } } }
                tbody { @for (index, name) in names.iter().enumerate() {
                    @let mut values: Vec<f64> = replicated.iter().map(|statistics| statistics[index]).collect();
                    @let p_value = compute_mid_p_value(observed[index], &values);
                    @let [lower, upper] = find_central_interval(&mut values, INTERVAL_COVERAGE);
                    tr {
                        th { (name) }
                        td { (format_value(observed[index])) }
                        td { (format_value(lower)) " to " (format_value(upper)) }
                        @let cell = Number::fixed(p_value, 2);
                        td { @if ACCEPTABLE_P_VALUES.contains(&p_value) { (cell) } @else { mark { (cell) } } }
                    }
                } }
            } }
        }
    }
}

fn compute_test_statistics(values: &[f64]) -> [f64; STATISTIC_NAMES.len()] {
    let (mean, variance) = as_unweighted_draws(values).mean_and_variance();
    let (min, max) = find_finite_range(values);
    let zero_count = values.iter().filter(|&&value| value == 0.0).count();
    [mean, variance.sqrt(), min, max, zero_count as f64 / values.len() as f64]
}

/// Returns the fraction of `replicated` above `observed`. Ties count half, so that a constant statistic gives 0.5.
fn compute_mid_p_value(observed: f64, replicated: &[f64]) -> f64 {
    let half_counts = replicated.iter().map(|&value| f64::from(value > observed) + f64::from(value >= observed));
    half_counts.sum::<f64>() / (2 * replicated.len()) as f64
}
