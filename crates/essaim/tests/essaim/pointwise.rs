//! The pointwise log-likelihood against direct sums over the latent variables, and model comparison.

use essaim::{Criteria, Diagnostic, Model, compare};

use crate::*;

fn fit_with_options(model: &str, assignments: &[&str], options: Options) -> Fit {
    let options = Options { log_likelihood: true, draws: Some(100), ..options };
    Model::parse(model).unwrap().run(&parse_data(assignments), &options).unwrap()
}

fn fit_model(model: &str, values: &[f64]) -> Fit {
    let values: Vec<String> = values.iter().map(f64::to_string).collect();
    fit_with_options(model, &[&format!("y=c({})", values.join(","))], build_options(1))
}

fn get_criteria(fit: &Fit) -> &Criteria {
    fit.criteria().unwrap()
}

fn ln_factorial(count: f64) -> f64 {
    (1..=count as usize).map(|factor| (factor as f64).ln()).sum()
}

fn compute_poisson_mass(count: f64, mean: f64) -> f64 {
    (count * mean.ln() - mean - ln_factorial(count)).exp()
}

fn compute_binomial_mass(count: f64, probability: f64, trials: f64) -> f64 {
    if count > trials {
        return 0.0;
    }
    let coefficient = (ln_factorial(trials) - ln_factorial(count) - ln_factorial(trials - count)).exp();
    coefficient * probability.powf(count) * (1.0 - probability).powf(trials - count)
}

/// Asserts the LOO scores of one group, in a model with no parameters. The group's latent variables have `state_count`
/// joint values, with masses `prior(state)` and likelihoods `likelihood(state, observation_index)`.
#[track_caller]
fn assert_group_scores(
    fit: &Fit,
    state_count: usize,
    prior: impl Fn(usize) -> f64,
    likelihood: impl Fn(usize, usize) -> f64,
) {
    let criteria = get_criteria(fit);
    let sum_states = |excluded: Option<usize>| -> f64 {
        let included = (0..criteria.pointwise.len()).filter(|&index| Some(index) != excluded);
        (0..state_count)
            .map(|state| prior(state) * included.clone().map(|i| likelihood(state, i)).product::<f64>())
            .sum()
    };
    for (index, scores) in criteria.pointwise.iter().enumerate() {
        let expected = (sum_states(None) / sum_states(Some(index))).ln();
        assert!((scores.loo - expected).abs() < 1e-5, "observation {index}: {scores:?}, expected {expected}");
    }
    assert!(criteria.loo.unwrap().reliable, "{:?}", fit.diagnostics());
}

#[test]
fn sums_out_count_for_any_number_of_visits() {
    for visit_count in [1, 3, 70] {
        let y: Vec<f64> = (0..visit_count).map(|visit| [4.0, 0.0, 1.0, 2.0][visit % 4]).collect();
        let model = "model { N ~ dpois(3); for (j in 1:length(y)) { y[j] ~ dbin(0.4, N) } }";
        let prior = |n: usize| compute_poisson_mass(n as f64, 3.0);
        assert_group_scores(&fit_model(model, &y), 60, prior, |n, j| compute_binomial_mass(y[j], 0.4, n as f64));
    }
}

#[test]
fn sums_out_negative_binomial_count_under_royle_nichols_detection() {
    let y = [1.0, 0.0, 0.0];
    let model = "model { N ~ dnegbin(0.25, 1); for (j in 1:3) { y[j] ~ dbern(1 - pow(0.9, N)) } }";
    let likelihood = |n: usize, j: usize| compute_binomial_mass(y[j], 1.0 - 0.9f64.powi(n as i32), 1.0);
    assert_group_scores(&fit_model(model, &y), 200, |n| 0.25 * 0.75f64.powi(n as i32), likelihood);
}

#[test]
fn sums_out_zero_inflated_count() {
    let model = "model { z ~ dbern(0.3); N ~ dpois(40 * z); for (j in 1:2) { y[j] ~ dbin(0.02, N) } }";
    let prior = |n: usize| 0.3 * compute_poisson_mass(n as f64, 40.0) + if n == 0 { 0.7 } else { 0.0 };
    for y in [[0.0, 0.0], [2.0, 0.0]] {
        assert_group_scores(&fit_model(model, &y), 150, prior, |n, j| compute_binomial_mass(y[j], 0.02, n as f64));
    }
}

#[test]
fn sums_out_occupancy_by_every_method() {
    let model = "model { z ~ dbern(0.5); for (j in 1:60) { y[j] ~ dbern(0.02 * z) } }";
    let assignment = format!("y=c(1{})", ",0".repeat(59));
    let likelihood = |z: usize, j: usize| compute_binomial_mass(f64::from(j == 0), 0.02 * z as f64, 1.0);
    for as_written in [false, true] {
        let fit = fit_with_options(model, &[&assignment], Options { as_written, ..build_options(1) });
        assert_group_scores(&fit, 2, |_| 0.5, likelihood);
    }
}

#[test]
fn sums_out_capture_history() {
    let y = [0.0, 1.0, 0.0, 0.0, 1.0, 0.0, 0.0];
    let model = "model { z[1] <- 1; for (t in 1:7) { z[t + 1] ~ dbern(0.8 * z[t]); y[t] ~ dbern(0.4 * z[t + 1]) } }";
    // The state is the number of occasions on which the animal is alive.
    let prior = |lifetime: usize| 0.8f64.powi(lifetime as i32) * if lifetime < 7 { 0.2 } else { 1.0 };
    let likelihood = |lifetime: usize, t: usize| compute_binomial_mass(y[t], 0.4 * f64::from(t < lifetime), 1.0);
    assert_group_scores(&fit_model(model, &y), 8, prior, likelihood);
}

#[test]
fn sums_out_nested_labels() {
    let y = [0.0, 5.0, 9.0];
    let model = "model { k ~ dcat(c(1, 2, 1)); for (j in 1:3) { z[j] ~ dbern(k / 4); y[j] ~ dpois(k + 5 * z[j]) } }";
    let likelihood = |state: usize, j: usize| {
        let k = state as f64 + 1.0;
        k / 4.0 * compute_poisson_mass(y[j], k + 5.0) + (1.0 - k / 4.0) * compute_poisson_mass(y[j], k)
    };
    assert_group_scores(&fit_model(model, &y), 3, |state| [1.0, 2.0, 1.0][state], likelihood);
}

#[test]
fn integrates_out_observation_level_effects() {
    let y = [0.0, 3.0, 40.0];
    let geometric = fit_model("model { for (i in 1:3) { rate[i] ~ dexp(0.25); y[i] ~ dpois(rate[i]) } }", &y);
    assert_group_scores(&geometric, 1, |_| 1.0, |_, i| 0.2 * 0.8f64.powf(y[i]));
    let uniform = fit_model("model { for (i in 1:3) { p[i] ~ dbeta(1, 1); y[i] ~ dbin(p[i], 40) } }", &y);
    assert_group_scores(&uniform, 1, |_| 1.0, |_, _| 1.0 / 41.0);
    let normal = fit_model("model { for (i in 1:3) { x[i] ~ dnorm(0, 0.01); y[i] ~ dnorm(x[i], 25) } }", &y);
    let density = |i: usize| (-0.5 * y[i] * y[i] / 100.04).exp() / (std::f64::consts::TAU * 100.04).sqrt();
    assert_group_scores(&normal, 1, |_| 1.0, |_, i| density(i));
}

#[test]
fn matches_exact_loo_with_parameter_and_latent_counts() {
    let y = [0.0, 2.0, 1.0, 0.0, 3.0, 1.0, 1.0, 0.0, 2.0, 1.0];
    let model = "model { mean ~ dexp(0.5); for (i in 1:10) { N[i] ~ dpois(mean); y[i] ~ dbin(0.5, N[i]) } }";
    // Half the mean has the prior dgamma(1, 1), so each predictive distribution is negative binomial.
    let ln_predictive = |count: f64| {
        let shape = 1.0 + y.iter().sum::<f64>() - count;
        ln_factorial(count + shape - 1.0) - ln_factorial(shape - 1.0) - ln_factorial(count)
            + shape * (10.0f64 / 11.0).ln()
            - count * 11f64.ln()
    };
    let expected: f64 = y.into_iter().map(ln_predictive).sum();
    let data = parse_data(&["y=c(0,2,1,0,3,1,1,0,2,1)"]);
    for method in [essaim::Method::Mcmc, essaim::Method::Pmc] {
        let options = Options { method, log_likelihood: true, dic: true, ..build_options(1) };
        let fit = Model::parse(model).unwrap().run(&data, &options).unwrap();
        let elpd = get_criteria(&fit).loo.unwrap().elpd.estimate;
        assert!((elpd - expected).abs() < 0.15, "{method:?}: {elpd}, expected {expected}");
    }
}

#[test]
fn marks_loo_unreliable_for_coupled_counts() {
    let y = [1.0, 0.0, 2.0];
    let coupled =
        "model { N[1] ~ dpois(3); for (t in 1:3) { N[t + 1] ~ dpois(N[t] + 1); y[t] ~ dbin(0.5, N[t + 1]) } }";
    let coupled = fit_model(coupled, &y);
    assert_diagnostic!(coupled, Diagnostic::ConditionalLoo { variables } if variables == &["N"]);
    assert!(!get_criteria(&coupled).loo.unwrap().reliable);
    let independent = fit_model("model { mean ~ dexp(1); for (t in 1:3) { y[t] ~ dpois(mean) } }", &y);
    let comparison = compare(&[("coupled", &coupled), ("independent", &independent)]).unwrap();
    assert!(comparison.reasons.iter().any(|reason| reason.starts_with("in coupled, LOO and WAIC are unreliable")));
}

#[test]
fn compares_observations_after_data_transformations() {
    let y = [10.0, 20.0, 30.0];
    let relations = "for (i in 1:3) { z[i] ~ dnorm(mu, 1) } mu ~ dnorm(0, 0.01)";
    let in_data_block = |formula: &str| fit_model(&format!("data {{ z <- {formula} }} model {{ {relations} }}"), &y);
    let in_model = |formula: &str| fit_model(&format!("model {{ z <- {formula}; {relations} }}"), &y);
    let logarithms = in_data_block("log(y)");
    for other in [in_data_block("sqrt(y)"), in_model("sqrt(y)")] {
        assert_error_contains(compare(&[("a", &logarithms), ("b", &other)]), "different observations");
    }
    let rounded = ["z=c(2.30258509299405,2.99573227355399,3.40119738166216)"];
    let precomputed = fit_with_options(&format!("model {{ {relations} }}"), &rounded, build_options(1));
    for other in [precomputed, in_model("log(y)")] {
        assert_eq!(compare(&[("a", &logarithms), ("b", &other)]).unwrap().loo.len(), 2);
    }
}
