//! The normalising sums of Fisher's noncentral hypergeometric distribution.

use crate::{is_positive_and_finite, ln_beta};

/// ln Σ C(n₁, x) C(n₂, m − x) ψˣ over x ≤ `max_count`, which may be infinite. The counts are integers up to 2⁵², with
/// m ≤ n₁ + n₂. The cost grows as the standard deviation of x.
pub fn ln_hypergeometric_total(n1: f64, n2: f64, m: f64, psi: f64, max_count: f64) -> f64 {
    let is_count = |n: f64| (0.0..=f64::EPSILON.recip()).contains(&n) && n.fract() == 0.0;
    if !([n1, n2, m].into_iter().all(is_count) && m <= n1 + n2 && is_positive_and_finite(psi)) || max_count.is_nan() {
        return f64::NAN;
    }
    let (first, last) = ((m - n2).max(0.0), n1.min(m).min(max_count.floor()));
    if last < first {
        return f64::NEG_INFINITY;
    }
    // The term at x + 1 over the term at x, which decreases in x.
    let ratio = |x: f64| (n1 - x) * (m - x) / ((x + 1.0) * (n2 - m + x + 1.0)) * psi;
    let (mut mode, mut search_end) = (first, last);
    while mode < search_end {
        let middle = mode.midpoint(search_end).floor();
        if ratio(middle) > 1.0 { mode = middle + 1.0 } else { search_end = middle }
    }
    let upper_sum = sum_cumulative_products((0..(last - mode) as u64).map(|step| ratio(mode + step as f64)));
    let lower_sum = sum_cumulative_products((1..=(mode - first) as u64).map(|step| ratio(mode - step as f64).recip()));
    ln_choose(n1, mode) + ln_choose(n2, m - mode) + mode * psi.ln() + (upper_sum + lower_sum).ln_1p()
}

/// r₁ + r₁r₂ + r₁r₂r₃ + … for decreasing ratios below 1.
fn sum_cumulative_products(ratios: impl Iterator<Item = f64>) -> f64 {
    let (mut term, mut sum) = (1.0, 0.0);
    for ratio in ratios {
        term *= ratio;
        sum += term;
        if term <= 0.25 * f64::EPSILON * sum {
            break;
        }
    }
    sum
}

fn ln_choose(n: f64, k: f64) -> f64 {
    if k == 0.0 || k == n { 0.0 } else { -k.ln() - ln_beta(k, n - k + 1.0) }
}
