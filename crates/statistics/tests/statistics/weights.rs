use essaim_statistics::{Weights, estimate_tail_pareto_k};
use serde::Deserialize;

use crate::draws::{generate_edge_case_samples, generate_uniforms, simulate_ar1};
use crate::{assert_near, load_reference};

#[test]
fn computes_exact_weight_statistics() {
    let weights = Weights::from_logs(&[-2000.0, 3f64.ln() - 2000.0, f64::NAN, f64::NEG_INFINITY]);
    for (&actual, expected) in weights.normalised().iter().zip([0.25, 0.75, 0.0, 0.0]) {
        assert_near(actual, expected, 1e-12);
    }
    assert_near(weights.ess(), 1.6, 1e-12);
    assert_near(weights.ln_mean(), -2000.0, 1e-12);
    assert_near(weights.ln_mean_se(), 0.375f64.sqrt(), 1e-12);
    assert_near(weights.perplexity(), 0.25f64.powf(-0.25) * 0.75f64.powf(-0.75) / 4.0, 1e-12);
    assert_near(weights.max_squared_weight_fraction(), 0.9, 1e-12);
}

#[test]
fn matches_loo_pareto_k() {
    #[derive(Deserialize)]
    struct Case {
        count: usize,
        shape: f64,
        pareto_k: f64,
    }
    for case in load_reference::<Case>("weights") {
        let logs: Vec<f64> = generate_uniforms(case.count, 20_212).iter().map(|u| -case.shape * u.ln()).collect();
        assert_near(Weights::from_logs(&logs).pareto_k(), case.pareto_k, 1e-9);
    }
}

#[test]
fn treats_weights_equal_within_rounding_as_flat() {
    let mut logs: Vec<f64> = generate_uniforms(1000, 1).iter().map(|u| -177.0 + 1e-13 * u).collect();
    assert_eq!(Weights::from_logs(&logs).pareto_k(), f64::NEG_INFINITY);
    logs[50..].fill(f64::NEG_INFINITY);
    assert_eq!(Weights::from_logs(&logs).pareto_k(), f64::NEG_INFINITY);
}

#[test]
fn flags_degenerate_weights() {
    let mut logs = vec![f64::NEG_INFINITY; 1000];
    let zero_weights = Weights::from_logs(&logs);
    assert_eq!(
        (zero_weights.ess(), zero_weights.ln_mean(), zero_weights.pareto_k()),
        (0.0, f64::NEG_INFINITY, f64::INFINITY)
    );
    logs[3] = 0.0;
    assert_eq!(Weights::from_logs(&logs).pareto_k(), f64::INFINITY);
}

#[test]
fn detects_heavy_tail_on_either_side() {
    let heavy: Vec<f64> = generate_uniforms(10_000, 2).iter().map(|u| u.powf(-1.5)).collect();
    let mirrored: Vec<f64> = heavy.iter().map(|value| -value).collect();
    // The standard error of the shape is (1 + k) / √300.
    assert_near(estimate_tail_pareto_k(&heavy), 1.5, 3.0 * 2.5 / 300f64.sqrt());
    assert_eq!(estimate_tail_pareto_k(&mirrored), estimate_tail_pareto_k(&heavy));
}

#[test]
fn estimates_low_pareto_k_for_light_and_discrete_tails() {
    let light = simulate_ar1(4000, 2, 0.5, 1.0);
    assert!(estimate_tail_pareto_k(&light) < 0.2);
    for threshold in [0.0, 2.5, 3.4] {
        let binary: Vec<f64> = light.iter().map(|&value| f64::from(value > threshold)).collect();
        assert_eq!(estimate_tail_pareto_k(&binary), f64::NEG_INFINITY);
    }
    for step in 1..=60 {
        let counts: Vec<f64> = light.iter().map(|value| (value * f64::from(step) / 6.0).floor()).collect();
        let shape = estimate_tail_pareto_k(&counts);
        assert!(shape < 0.5, "{shape} at step {step}");
    }
}

#[test]
fn avoids_nan_for_edge_case_weights() {
    for logs in generate_edge_case_samples() {
        let weights = Weights::from_logs(&logs);
        let statistics = [
            weights.ess(),
            weights.ln_mean(),
            weights.ln_mean_se(),
            weights.perplexity(),
            weights.max_squared_weight_fraction(),
            weights.pareto_k(),
        ];
        assert!(!statistics.iter().chain(weights.normalised()).any(|value| value.is_nan()), "{logs:?}");
        estimate_tail_pareto_k(&logs);
    }
}
