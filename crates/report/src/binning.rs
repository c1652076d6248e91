//! The ranges and bins of histograms.

use essaim_statistics::{Bins, Summary};

/// Returns at most `max_bin_count` bins from `lower` to `upper`, aligned on integers if `is_discrete`.
pub(crate) fn choose_bins(lower: f64, upper: f64, is_discrete: bool, max_bin_count: usize) -> Bins {
    if is_discrete {
        Bins::for_integers(lower, upper, max_bin_count)
    } else {
        Bins::spanning(lower, upper, max_bin_count)
    }
}

/// Returns the 95% interval, extended on each side by `relative_margin` times its length and clipped to `extremes`.
pub(crate) fn compute_bulk_range(summary: &Summary, relative_margin: f64, extremes: (f64, f64)) -> (f64, f64) {
    let margin = relative_margin * (summary.q97_5 - summary.q2_5);
    if margin > 0.0 {
        (extremes.0.max(summary.q2_5 - margin), extremes.1.min(summary.q97_5 + margin))
    } else {
        extremes
    }
}

/// Returns the minimum and the maximum of the finite values, or (∞, −∞) if there are none.
pub(crate) fn find_finite_range(values: &[f64]) -> (f64, f64) {
    let (min, max) = find_range(values);
    if min.is_finite() && max.is_finite() {
        return (min, max);
    }
    let finite_values: Vec<f64> = values.iter().copied().filter(|value| value.is_finite()).collect();
    find_range(&finite_values)
}

/// Returns the minimum and the maximum, ignoring NaN.
#[inline]
pub(crate) fn find_range(values: &[f64]) -> (f64, f64) {
    // Separate accumulators, and `<` instead of `f64::min`, let the loop vectorize.
    let min = |left: f64, right: f64| if right < left { right } else { left };
    let max = |left: f64, right: f64| if right > left { right } else { left };
    let (blocks, remainder) = values.as_chunks::<4>();
    let (mut minima, mut maxima) = ([f64::INFINITY; 4], [f64::NEG_INFINITY; 4]);
    for block in blocks {
        minima = std::array::from_fn(|lane| min(minima[lane], block[lane]));
        maxima = std::array::from_fn(|lane| max(maxima[lane], block[lane]));
    }
    let lower = min(min(minima[0], minima[2]), min(minima[1], minima[3]));
    let upper = max(max(maxima[0], maxima[2]), max(maxima[1], maxima[3]));
    remainder.iter().fold((lower, upper), |(lower, upper), &value| (min(lower, value), max(upper, value)))
}
