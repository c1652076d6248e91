//! Diagnostic plots of a variable's mixing.

use std::iter::zip;

use essaim_statistics::{
    Chains, Draws, Histogram, choose_geometric_lengths, compute_autocorrelations, compute_gelman_rubin,
};
use maud::{Markup, Render};

use super::coordinates::Coordinates;
use super::marginal::BinnedMarginal;
use super::plot::{Color, Plot, Scale, Shape};
use crate::binning::find_range;
use crate::cells::MAX_RHAT;
use crate::variable::Variable;

/// Plots the chains side by side. Each bucket of draws is reduced to its extremes, so that no excursion is lost.
pub(super) fn plot_trace(variable: &Variable, chains: Chains) -> Markup {
    const BUCKET_COUNT: usize = 320;
    let bucket_size = chains.length().div_ceil(BUCKET_COUNT.div_ceil(chains.count)).max(2);
    let mut extremes = Vec::with_capacity(2 * (BUCKET_COUNT + chains.count));
    for bucket in chains.iter().flat_map(|chain| chain.chunks(bucket_size)) {
        let (min, max) = find_range(bucket);
        let is_ascending = bucket[0] <= bucket[bucket.len() - 1];
        extremes.extend(if is_ascending { [min, max] } else { [max, min] });
    }
    let (label, axis_start, axis_length) = match chains.count {
        1 => ("draw", 0.0, chains.length()),
        chain_count => (&*format!("chain ({} draws each)", chains.length()), 0.5, chain_count),
    };
    let step = axis_length as f64 / extremes.len() as f64;
    let x = Coordinates::Sequence { first: axis_start + step / 2.0, step };
    Plot::new("Trace")
        .with_double_width()
        .with_x_axis(label, Scale::Integer)
        .with_y_axis(variable.name, Scale::for_values(variable.discrete))
        .add_mark(Shape::Segments(chains.count), Color::Categorical, x, &extremes)
        .render()
}

/// Plots the mean of growing prefixes of all chains, with a band of two standard errors.
pub(super) fn plot_running_mean(variable: &Variable) -> Markup {
    const MAX_POINTS: usize = 40;
    let (length, label) = match variable.draws {
        Draws::Chains(chains) => (chains.length(), "draws per chain"),
        Draws::Weighted(values, weights) => (values.len().min(weights.normalised().len()), "draws"),
    };
    let point_count = MAX_POINTS.min(length);
    let final_mean = variable.summary.mean;
    let [mut prefix_lengths, mut means, mut lower_bounds, mut upper_bounds] =
        [(); 4].map(|()| Vec::with_capacity(point_count));
    let (mut start, mut deviation_sum, mut weight_sum) = (0, 0.0, 0.0);
    for end in (1..=point_count).map(|point| point * length / point_count) {
        match variable.draws {
            Draws::Chains(chains) => {
                let sum_deviations =
                    |chain: &[f64]| chain[start..end].iter().map(|value| value - final_mean).sum::<f64>();
                deviation_sum += chains.iter().map(sum_deviations).sum::<f64>();
                weight_sum += (chains.count * (end - start)) as f64;
            }
            Draws::Weighted(values, weights) => {
                for (value, &weight) in zip(&values[start..end], &weights.normalised()[start..end]) {
                    deviation_sum += if weight > 0.0 { weight * (value - final_mean) } else { 0.0 };
                    weight_sum += weight;
                }
            }
        }
        start = end;
        let mean = final_mean + deviation_sum / weight_sum;
        let margin = 2.0 * variable.summary.mcse * (length as f64 / end as f64).sqrt();
        prefix_lengths.push(end as f64);
        means.push(mean);
        lower_bounds.push(mean - margin);
        upper_bounds.push(mean + margin);
    }
    let x = Coordinates::Values(&prefix_lengths);
    Plot::new("Running mean ± 2 MCSE")
        .with_x_axis(label, Scale::Integer)
        .add_mark(Shape::Band(&upper_bounds), Color::Light, x, &lower_bounds)
        .add_reference_line(Color::Muted, final_mean)
        .add_mark(Shape::Line, Color::Primary, x, &means)
        .render()
}

/// Plots the autocorrelation function. Slow chains are thinned, so that the lags span twice the autocorrelation time.
pub(super) fn plot_autocorrelation(variable: &Variable, chains: Chains) -> Markup {
    const LAG_COUNT: usize = 20;
    let autocorrelation_time = chains.pooled().len() as f64 / variable.summary.ess_bulk;
    let target_stride = (2.0 * autocorrelation_time / LAG_COUNT as f64).ceil() as usize;
    let stride = target_stride.min(chains.length() / (2 * LAG_COUNT)).max(1);
    let values = match stride {
        1 => chains.values,
        _ => &chains.iter().flat_map(|chain| chain.iter().step_by(stride)).copied().collect::<Vec<_>>(),
    };
    let autocorrelations = compute_autocorrelations(Chains { values, ..chains }, LAG_COUNT);
    let lags = Coordinates::Sequence { first: 0.0, step: stride as f64 };
    Plot::new("Autocorrelation")
        .with_x_axis("lag", Scale::Integer)
        .add_mark(Shape::Stems, Color::Primary, lags, &autocorrelations)
        .render()
}

/// Plots each chain's ECDF of pooled ranks, minus the uniform CDF (after Säilynoja et al. 2022).
pub(super) fn plot_ranks(variable: &Variable, marginal: &BinnedMarginal) -> Markup {
    const STEP_COUNT: usize = 20;
    const MAX_CHAINS: usize = 32;
    /// Chains that disagree have a very low ESS, which must not widen the band that they are compared with.
    const MIN_ESS_PER_CHAIN: usize = 50;
    const BAND_STANDARD_ERRORS: f64 = 3.0;
    /// Prevents a division by zero in an empty bin.
    const MIN_BIN_MASS: f64 = 1e-12;

    let ranks: [f64; STEP_COUNT + 1] = std::array::from_fn(|step| step as f64 / STEP_COUNT as f64);
    let mut cdf = Vec::new();
    write_cdf(&marginal.pooled_histogram, &mut cdf);
    // Each rank is located by the upper edge of its bin and a fraction of that bin, which distributes ties uniformly.
    let rank_positions = ranks.map(|rank| {
        let edge = cdf.partition_point(|&probability| probability < rank).clamp(1, cdf.len() - 1);
        let bin_mass = (cdf[edge] - cdf[edge - 1]).max(MIN_BIN_MASS);
        (edge, (rank - cdf[edge - 1]) / bin_mass)
    });
    let compute_differences = |histogram| {
        write_cdf(histogram, &mut cdf);
        std::array::from_fn(|step| {
            let (edge, fraction) = rank_positions[step];
            cdf[edge - 1] + fraction.min(1.0) * (cdf[edge] - cdf[edge - 1]) - ranks[step]
        })
    };
    let mut curves: Vec<[f64; STEP_COUNT + 1]> = marginal.chain_histograms.iter().map(compute_differences).collect();
    let chain_count = curves.len();
    if chain_count > MAX_CHAINS {
        let sum_squares = |curve: &[f64]| curve.iter().map(|difference| difference * difference).sum::<f64>();
        curves.select_nth_unstable_by(MAX_CHAINS, |left, right| sum_squares(right).total_cmp(&sum_squares(left)));
        curves.truncate(MAX_CHAINS);
    }

    let min_ess = (MIN_ESS_PER_CHAIN * chain_count).min(variable.draws.values().len());
    let ess = variable.summary.ess_bulk.max(min_ess as f64);
    let margins =
        ranks.map(|rank| BAND_STANDARD_ERRORS * (rank * (1.0 - rank) * (chain_count as f64 - 1.0) / ess).sqrt());
    let x = Coordinates::Sequence { first: 0.0, step: ranks[1] };
    Plot::new(if chain_count > MAX_CHAINS { "Ranks of the worst chains" } else { "Ranks by chain" })
        .with_x_axis("pooled rank", Scale::Linear)
        .add_mark(Shape::Band(&margins), Color::Muted, x, &margins.map(|margin| -margin))
        .add_mark(Shape::Lines(curves.len()), Color::Categorical, x, curves.as_flattened())
        .render()
}

/// Overwrites `cdf` with the cumulative probability at −∞, at each bin edge of `histogram`, and at ∞.
fn write_cdf(histogram: &Histogram, cdf: &mut Vec<f64>) {
    let mut cumulative_mass = histogram.outside_masses()[0];
    cdf.clear();
    cdf.extend([0.0, cumulative_mass]);
    for mass in histogram.masses() {
        cumulative_mass += mass;
        cdf.push(cumulative_mass);
    }
    cdf.push(1.0);
}

/// Plots the Gelman-Rubin factor of growing prefixes of the chains.
pub(super) fn plot_gelman_rubin(chains: Chains) -> Markup {
    const POINT_COUNT: usize = 14;
    const MIN_PREFIX_LENGTH: usize = 10;
    /// The maximum ratio of the longest prefix to the shortest.
    const MAX_LENGTH_RATIO: usize = 50;
    let min_length = (chains.length() / MAX_LENGTH_RATIO).max(MIN_PREFIX_LENGTH);
    let lengths = choose_geometric_lengths(min_length, chains.length(), POINT_COUNT);
    let factors = compute_gelman_rubin(chains, &lengths);
    plot_gelman_rubin_factors(zip(lengths, factors))
}

/// Plots pairs of a chain length and a Gelman-Rubin factor.
pub(super) fn plot_gelman_rubin_factors(points: impl Iterator<Item = (usize, f64)>) -> Markup {
    let (lengths, factors): (Vec<f64>, Vec<f64>) = points.map(|(length, factor)| (length as f64, factor)).unzip();
    Plot::new("Gelman-Rubin factor")
        .with_x_axis("draws per chain", Scale::Logarithmic)
        .add_reference_line(Color::Muted, 1.0)
        .add_reference_line(Color::Accent, MAX_RHAT)
        .add_mark(Shape::Line, Color::Primary, Coordinates::Values(&lengths), &factors)
        .render()
}
