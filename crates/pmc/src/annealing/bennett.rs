//! The evidence from equally many forward and backward runs (Bennett 1976; Crooks 2000).

use essaim_math::{LANES, Lanes};

use crate::Evidence;
use crate::particles::flatten_groups;

/// With fewer runs than this in the overlap of the two directions, the standard error cannot be estimated.
const MIN_OVERLAP: f64 = 5.0;
/// The minimum standard error that is then reported.
pub(super) const SE_WITHOUT_OVERLAP: f64 = 1.0;
/// The bisection starts this far outside the means of the two directions.
const BRACKET_MARGIN: f64 = 30.0;
const BISECTION_COUNT: usize = 50;

/// The mean of the finite values, or NaN.
fn compute_finite_mean(values: &[f64]) -> f64 {
    let finite_values = values.iter().filter(|value| value.is_finite());
    finite_values.clone().sum::<f64>() / finite_values.count() as f64
}

/// The log evidence lies between the means of the two directions. Their gap decreases with the step count.
pub(super) fn compute_gap(forward: &[Lanes], backward: &[Lanes]) -> f64 {
    compute_finite_mean(&flatten_groups(backward)) - compute_finite_mean(&flatten_groups(forward))
}

/// Each lane of `backward` started from one Markov chain, so its values may be correlated.
pub(super) fn estimate_evidence(forward: &[Lanes], backward: &[Lanes]) -> Evidence {
    let (forward, backward) = (flatten_groups(forward), flatten_groups(backward));
    let compute_terms = |log_evidence: f64| -> [Vec<f64>; 2] {
        [(&forward, 1.0), (&backward, -1.0)].map(|(log_weights, sign)| {
            log_weights.iter().map(|log_weight| 1.0 / (1.0 + (sign * (log_evidence - log_weight)).exp())).collect()
        })
    };
    let (forward_mean, backward_mean) = (compute_finite_mean(&forward), compute_finite_mean(&backward));
    if forward_mean.is_nan() {
        return Evidence { estimate: backward_mean, se: f64::MAX };
    }
    let (mut low, mut high) =
        (forward_mean.min(backward_mean) - BRACKET_MARGIN, forward_mean.max(backward_mean) + BRACKET_MARGIN);
    for _ in 0..BISECTION_COUNT {
        let middle = 0.5 * (low + high);
        let [forward_sum, backward_sum] = compute_terms(middle).map(|terms| terms.iter().sum::<f64>());
        if forward_sum > backward_sum {
            low = middle;
        } else {
            high = middle;
        }
    }
    let [forward_terms, backward_terms] = compute_terms(low);
    let overlap: f64 = forward_terms.iter().sum();
    if overlap < MIN_OVERLAP {
        return Evidence {
            estimate: 0.5 * (forward_mean + backward_mean),
            se: (0.5 * (backward_mean - forward_mean).abs()).max(SE_WITHOUT_OVERLAP),
        };
    }
    let chain_sums: Vec<f64> = (0..LANES).map(|lane| backward_terms.iter().skip(lane).step_by(LANES).sum()).collect();
    let variance = compute_relative_variance(&forward_terms)
        + compute_relative_variance(&backward_terms).max(compute_relative_variance(&chain_sums));
    Evidence { estimate: low, se: variance.sqrt() }
}

/// The variance of the logarithm of a mean of independent terms.
fn compute_relative_variance(terms: &[f64]) -> f64 {
    let term_count = terms.len() as f64;
    let mean = terms.iter().sum::<f64>() / term_count;
    terms.iter().map(|term| (term / mean - 1.0).powi(2)).sum::<f64>() / (term_count * (term_count - 1.0))
}
