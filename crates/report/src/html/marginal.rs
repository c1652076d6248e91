//! The plot of a variable's marginal posterior.

use essaim_statistics::{Bins, Draws, Histogram};
use maud::{Markup, Render};

use super::coordinates::Coordinates;
use super::plot::{Color, Plot, Scale, Shape};
use super::subsample::as_unweighted_draws;
use crate::binning::{choose_bins, compute_bulk_range, find_finite_range};
use crate::number::Number;
use crate::variable::Variable;

const BAR_COUNT: usize = 40;
const BINS_PER_BAR: usize = 4;
const MAX_DISCRETE_BINS: usize = 100;
/// The margin on each side of the 95% interval, relative to its length.
const RELATIVE_MARGIN: f64 = 0.6;
/// The title states the probability outside the plot from this value up.
const MIN_REPORTED_OUTSIDE_MASS: f64 = 0.001;
/// A lower bound on the ESS that sets the bandwidth, so that poorly mixed draws are not oversmoothed.
const MIN_BANDWIDTH_ESS: f64 = 200.0;

/// A variable's draws in narrow bins, from which both the density and the ranks are computed.
pub(super) struct BinnedMarginal {
    pub pooled_histogram: Histogram,
    /// Empty for weighted draws.
    pub chain_histograms: Vec<Histogram>,
}

impl BinnedMarginal {
    pub fn new(variable: &Variable) -> Self {
        let (mut lower, mut upper) = find_finite_range(variable.draws.values());
        if !variable.discrete || upper - lower > BAR_COUNT as f64 {
            (lower, upper) = compute_bulk_range(variable.summary, RELATIVE_MARGIN, (lower, upper));
        }
        let max_bin_count = if variable.discrete { MAX_DISCRETE_BINS } else { BAR_COUNT * BINS_PER_BAR };
        let bins = choose_bins(lower, upper, variable.discrete, max_bin_count);
        let chain_histograms: Vec<Histogram> = match variable.draws {
            Draws::Chains(chains) => {
                chains.iter().map(|chain| Histogram::new(as_unweighted_draws(chain), bins)).collect()
            }
            Draws::Weighted(..) => Vec::new(),
        };
        let pooled_histogram =
            Histogram::average(&chain_histograms).unwrap_or_else(|| Histogram::new(variable.draws, bins));
        Self { pooled_histogram, chain_histograms }
    }

    pub fn plot_posterior(&self, variable: &Variable) -> Markup {
        let histogram = &self.pooled_histogram;
        let (bins, masses) = (histogram.bins(), histogram.masses());
        let bin_centers = Coordinates::from_bin_centers(bins);
        let outside_mass: f64 = histogram.outside_masses().iter().sum();
        let title = if outside_mass < MIN_REPORTED_OUTSIDE_MASS {
            "Posterior"
        } else {
            &format!("Posterior ({}% lies outside the plot)", Number::significant(100.0 * outside_mass, 2))
        };
        let plot =
            Plot::new(title).with_double_width().with_x_axis(variable.name, Scale::for_values(variable.discrete));
        if variable.discrete {
            let shape = if bins.width == 1.0 { Shape::Stems } else { Shape::Bars };
            let plot = plot.with_y_axis("probability", Scale::Linear);
            return plot.add_mark(shape, Color::Primary, bin_centers, masses).render();
        }
        let bars = Bins { width: bins.width * BINS_PER_BAR as f64, count: BAR_COUNT, ..bins };
        let bar_densities: Vec<f64> =
            masses.chunks(BINS_PER_BAR).map(|bar| bar.iter().sum::<f64>() / bars.width).collect();
        let ess = variable.summary.ess_bulk.max(MIN_BANDWIDTH_ESS);
        let bandwidth = histogram.choose_bandwidth(variable.summary.sd, ess);
        plot.with_y_axis("density", Scale::Linear)
            .add_mark(Shape::Bars, Color::Light, Coordinates::from_bin_centers(bars), &bar_densities)
            .add_mark(Shape::Line, Color::Primary, bin_centers, &histogram.estimate_density(bandwidth))
            .render()
    }
}
