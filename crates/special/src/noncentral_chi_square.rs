//! The noncentral chi-square distribution, as a Poisson mixture of central ones.

use crate::gamma::ln_gamma_kernel;
use crate::{Tail, is_positive_and_finite, ln_add_exp, ln_gamma_tail};

fn is_valid(x: f64, k: f64, delta: f64) -> bool {
    !x.is_nan() && is_positive_and_finite(k) && (0.0..f64::INFINITY).contains(&delta)
}

/// The logarithm of a tail with k degrees of freedom and noncentrality δ ≥ 0, at any x.
pub fn ln_noncentral_chi_square_tail(tail: Tail, x: f64, k: f64, delta: f64) -> f64 {
    if !is_valid(x, k, delta) {
        return f64::NAN;
    }
    if !is_positive_and_finite(x) {
        return tail.ln_at_boundary(if x > 0.0 { Tail::Upper } else { Tail::Lower });
    }
    let conditional_mode = compute_modal_count(x, k, delta);
    tail.evaluate_from_smaller(if x < k + delta { Tail::Lower } else { Tail::Upper }, |evaluated_tail| {
        let mode = if evaluated_tail == Tail::Lower {
            conditional_mode.min(0.5 * delta)
        } else {
            conditional_mode.max(0.5 * delta)
        };
        ln_mixture(delta, mode, |count| ln_gamma_tail(evaluated_tail, 0.5 * k + count, 0.5 * x))
    })
}

/// The Poisson count j that contributes most to the density: j (j + k/2) = δx/4.
fn compute_modal_count(x: f64, k: f64, delta: f64) -> f64 {
    let root = 0.5 * delta.sqrt() * x.sqrt();
    root * (root / (0.25 * k + root.hypot(0.25 * k)))
}

/// ln Σ Poisson(j; δ/2) exp(`ln_component`(j)), outwards from the largest terms.
fn ln_mixture(delta: f64, mode: f64, ln_component: impl Fn(f64) -> f64) -> f64 {
    const LN_RELATIVE_TOLERANCE: f64 = -40.0;
    /// Twice the steps that any mode needs. It is reached only when rounding hides the differences between terms.
    const MAX_STEPS: u32 = 120;
    let mean = 0.5 * delta;
    if mean == 0.0 {
        return ln_component(0.0);
    }
    let ln_term = |count: f64| {
        let ln_weight = if count == 0.0 { -mean } else { ln_gamma_kernel(count, mean) - count.ln() };
        ln_weight + ln_component(count)
    };
    // The terms are smooth and unimodal, with a variance of at least `mode` / 2. Two per standard deviation give their
    // sum to within e⁻⁷⁰, so the cost does not grow with δ.
    let stride = (mode.sqrt() / 3.0).floor().max(1.0);
    let start = mode.round();
    let mut ln_sum = ln_term(start);
    for step in [stride, -stride] {
        for count in (1..=MAX_STEPS).map(|n| start + f64::from(n) * step).take_while(|&count| count >= 0.0) {
            let term = ln_term(count);
            ln_sum = ln_add_exp(ln_sum, term);
            if term < ln_sum + LN_RELATIVE_TOLERANCE {
                break;
            }
        }
    }
    ln_sum + stride.ln()
}
