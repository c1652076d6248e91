//! The effective sample size of several chains (Geyer 1992; Vehtari et al. 2021, section 3.2).

use std::cell::RefCell;
use std::convert::identity;

use crate::autocovariance::Autocovariance;
use crate::chains::{Chains, split_chains};
use crate::series::CenteredChains;

/// The split-chain effective sample size of the raw values, with no ranking.
///
/// It is NaN for a constant, for draws that are not all finite, and for chains of fewer than six draws.
pub fn estimate_raw_ess(chains: Chains) -> f64 {
    with_centered_chains(split_chains(chains.pooled(), chains.length()), identity, compute_ess)
}

/// A forecast of the bulk ESS that needs no sorting. It is NaN if the median ties with the quantile one standard
/// deviation to either side, as for a constant or most discrete draws, or if one of these is not finite.
///
/// Antithetic chains estimate a skewed variable much worse than its ranks. To approximate normal scores, each side of
/// the median is standardised separately and clamped to the range in which such scores are common.
pub fn estimate_symmetrized_ess(chains: Chains) -> f64 {
    const MAX_SCORE: f64 = 2.5;
    let values = chains.pooled();
    let mut sample: [f64; 63] =
        std::array::from_fn(|index| *values.get(values.len() * index / 63).unwrap_or(&f64::NAN));
    sample.sort_unstable_by(f64::total_cmp);
    // A normal distribution has these quantiles at its mean, and one sd to each side.
    let median = sample[31];
    let [lower_scale, upper_scale] = [median - sample[9], sample[53] - median].map(f64::recip);
    if !(lower_scale.is_normal() && upper_scale.is_normal()) {
        return f64::NAN;
    }
    let standardize = |value: f64| (value - median) * if value < median { lower_scale } else { upper_scale };
    let clamped_score = |value| standardize(value).clamp(-MAX_SCORE, MAX_SCORE);
    with_centered_chains(split_chains(values, chains.length()), clamped_score, compute_ess)
}

/// The chains' mean autocorrelation at lags 0, 1, 2 and so on: `lag_count` of them, or fewer if the chains are shorter.
///
/// Each chain is centred on its own mean. They are NaN when every chain is constant.
pub fn compute_autocorrelations(chains: Chains, lag_count: usize) -> Vec<f64> {
    with_centered_chains(chains.iter(), identity, |series, autocovariance| {
        let mut covariance = autocovariance.prepare_evaluator(series, lag_count);
        (0..lag_count.min(series.length())).map(|lag| covariance(lag) / covariance(0)).collect()
    })
}

/// The effective sample size of unsplit chains of `length` draws each.
pub(crate) fn estimate_unsplit_ess(values: &[f64], length: usize) -> f64 {
    with_centered_chains(values.chunks_exact(length), identity, compute_ess)
}

fn with_centered_chains<'a, T>(
    chains: impl Iterator<Item = &'a [f64]>,
    transform: impl Fn(f64) -> f64,
    compute: impl FnOnce(&CenteredChains, &mut Autocovariance) -> T,
) -> T {
    thread_local! {
        // New allocations and FFT plans would cost more than the estimate itself.
        static BUFFERS: RefCell<(CenteredChains, Autocovariance)> = RefCell::default();
    }
    BUFFERS.with_borrow_mut(|(series, autocovariance)| {
        series.load(chains, transform);
        compute(series, autocovariance)
    })
}

/// Sums the autocorrelations in pairs while the pairs stay positive, forcing them to decrease.
pub(crate) fn compute_ess(series: &CenteredChains, autocovariance: &mut Autocovariance) -> f64 {
    let (within, total) = (series.compute_within_variance(), series.compute_total_variance());
    if series.length() < 3 || !total.is_finite() || total == 0.0 {
        return f64::NAN;
    }
    let mut covariance = autocovariance.prepare_evaluator(series, series.length());
    let mut correlation = |lag| 1.0 - (within - covariance(lag)) / total;

    let (mut lag, mut even, mut pair) = (0, 1.0, 1.0 + correlation(1));
    let (mut sum_of_pairs, mut min_pair) = (0.0, f64::INFINITY);
    while lag + 5 < series.length() && pair > 0.0 {
        min_pair = min_pair.min(pair);
        sum_of_pairs += min_pair;
        lag += 2;
        even = correlation(lag);
        pair = even + correlation(lag + 1);
    }
    // Half of the next pair stabilises the estimate for antithetic chains.
    let final_term = if pair >= 0.0 { even } else { even.max(0.0) };
    // With no usable pair, two draws count as one, as they do in R's posterior.
    let correlation_time = if lag == 0 { 2.0 } else { 2.0 * sum_of_pairs - 1.0 + final_term };
    let draw_count = series.draw_count() as f64;
    draw_count / correlation_time.max(draw_count.log10().recip())
}
