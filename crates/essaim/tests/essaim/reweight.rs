//! Updating, power scaling and cross-validation, against exact values for normal models.

use std::f64::consts::{LN_2, TAU};

use essaim::{Array, CrossValidationOptions, Method, Model, Stream, UpdateOptions, unwatched};

use crate::*;

const MEAN_MODEL: &str = "model { for (i in 1:n) { y[i] ~ dnorm(mu, 1) }; mu ~ dnorm(0, 1); scaled <- n * mu }";
const GROUP_MODEL: &str = "model { for (i in 1:n) { y[i] ~ dnorm(b[group[i]], 1) }
    for (j in 1:max(group)) { b[j] ~ dnorm(mu, 4) }; mu ~ dnorm(0, 1) }";

fn draw_values(count: usize) -> Vec<f64> {
    let mut stream = Stream::new(3);
    (0..count).map(|_| 0.5 + stream.normal()).collect()
}

/// The rows are in groups of four.
fn build_data(values: &[f64]) -> Data {
    let mut data = Data::default();
    data.insert("n", Array::scalar(values.len() as f64));
    data.insert("y", Array::vector(values.to_vec()));
    data.insert("group", Array::vector((0..values.len()).map(|row| (row / 4 + 1) as f64).collect()));
    data
}

/// The log density of normal `values` with variance `residual_variance` about a common mean of variance `shared_variance`.
fn compute_log_evidence(values: &[f64], residual_variance: f64, shared_variance: f64) -> f64 {
    let (count, sum) = (values.len() as f64, values.iter().sum::<f64>());
    let total_variance = residual_variance + count * shared_variance;
    let squares = values.iter().map(|value| value * value).sum::<f64>() - shared_variance * sum * sum / total_variance;
    -0.5 * (count * TAU.ln()
        + (count - 1.0) * residual_variance.ln()
        + total_variance.ln()
        + squares / residual_variance)
}

/// The log evidence of [`GROUP_MODEL`]: that of the groups' means, and that of the deviations from them.
fn compute_group_evidence(values: &[f64]) -> f64 {
    let means: Vec<f64> = values.chunks(4).map(|group| group.iter().sum::<f64>() / 4.0).collect();
    let within = values
        .chunks(4)
        .zip(&means)
        .map(|(group, &mean)| compute_log_evidence(group, 1.0, 0.0) - compute_log_evidence(&[mean], 0.25, 0.0));
    within.sum::<f64>() + compute_log_evidence(&means, 0.5, 1.0)
}

fn run_model(text: &str, values: &[f64], options: &Options) -> Fit {
    Model::parse(text).unwrap().run(&build_data(values), options).unwrap()
}

/// The rewrites would give some of these models a closed form, which is never reweighted.
fn build_sampled_options(method: Method) -> Options {
    Options { as_written: true, ..build_method_options(method) }
}

fn build_method_options(method: Method) -> Options {
    Options { method, ess: Some(4000.0), ..build_options(1) }
}

fn update_fit(fit: &Fit, values: &[f64]) -> Fit {
    let options = UpdateOptions { seed: Some(2), threads: Some(1), ..UpdateOptions::default() };
    fit.update(&build_data(values), &options, &mut unwatched).unwrap()
}

#[track_caller]
fn assert_near(estimate: f64, se: f64, expected: f64) {
    assert!(se < 0.1 && (estimate - expected).abs() < 4.5 * se + 1e-9, "{estimate} ± {se}, expected {expected}");
}

#[track_caller]
fn assert_update(fit: &Fit, expected_note: &str, expected_log_evidence: f64) {
    let update = fit.update_summary().unwrap();
    assert_reliable(fit);
    assert!(update.note.contains(expected_note), "{update:?}");
    assert_near(update.log_evidence.unwrap().estimate, update.log_evidence.unwrap().se, expected_log_evidence);
}

#[test]
fn reweights_chains_and_particles_repeatedly() {
    let values = draw_values(2200);
    let compute_evidence = |count: usize| compute_log_evidence(&values[..count], 1.0, 1.0);
    for method in [Method::Mcmc, Method::Pmc] {
        let mut fit = run_model(MEAN_MODEL, &values[..2000], &build_method_options(method));
        for count in [2100, 2200] {
            fit = Fit::from_bytes(&update_fit(&fit, &values[..count]).to_bytes().unwrap()).unwrap();
            assert_update(&fit, "reweighted", compute_evidence(count) - compute_evidence(count - 100));
            let mean = values[..count].iter().sum::<f64>() / (count + 1) as f64;
            assert_mean(&fit, "mu", mean);
            assert_mean(&fit, "scaled", count as f64 * mean);
        }
        if let Some(evidence) = fit.log_evidence() {
            assert_near(evidence.estimate, evidence.se, compute_evidence(2200));
        }
        assert_eq!(fit.log_evidence().is_some(), method == Method::Pmc);
    }
}

#[test]
fn reweights_independent_rows_as_it_does_all_rows() {
    let values = draw_values(210);
    // Reading the count of rows rules out the shortcut, and changes nothing else.
    let [independent, general] = ["0", "0 * n"].map(|prior_mean| {
        let text = format!("model {{ for (i in 1:n) {{ y[i] ~ dnorm(m[i], 1); m[i] <- mu }}; mu ~ dnorm({prior_mean}, 1); twice <- 2 * mu }}");
        update_fit(&run_model(&text, &values[..200], &build_method_options(Method::Pmc)), &values)
    });
    let expected = compute_log_evidence(&values, 1.0, 1.0) - compute_log_evidence(&values[..200], 1.0, 1.0);
    assert_update(&independent, "reweighted", expected);
    assert_mean(&independent, "twice", 2.0 * values.iter().sum::<f64>() / 211.0);
    let [first, second] = [&independent, &general].map(|fit| fit.log_evidence().unwrap().estimate);
    assert!((first - second).abs() < 1e-9, "{first}, expected {second}");
    let [first, second] = [&independent, &general].map(|fit| format!("{:?}", fit.description().variables));
    assert_eq!(first, second);
}

#[test]
fn reweights_when_old_rows_depend_on_new_ones() {
    let text = "model { for (i in 1:n) { y[i] ~ dnorm(mu + (n - 100) / 100, 1) }; mu ~ dnorm(0, 1) }";
    let values = draw_values(105);
    let shifted: Vec<f64> = values.iter().map(|value| value - 0.05).collect();
    let fit = update_fit(&run_model(text, &values[..100], &build_method_options(Method::Pmc)), &values);
    assert_update(
        &fit,
        "reweighted",
        compute_log_evidence(&shifted, 1.0, 1.0) - compute_log_evidence(&values[..100], 1.0, 1.0),
    );
    assert_mean(&fit, "mu", shifted.iter().sum::<f64>() / 106.0);
}

#[test]
fn draws_effects_of_new_groups() {
    let values = draw_values(44);
    let fit = update_fit(&run_model(GROUP_MODEL, &values[..40], &build_sampled_options(Method::Mcmc)), &values);
    assert_update(&fit, "reweighted", compute_group_evidence(&values) - compute_group_evidence(&values[..40]));
    let mean = values.iter().sum::<f64>() / 2.0 / 23.0;
    assert_mean(&fit, "mu", mean);
    assert_mean(&fit, "b[11]", (4.0 * mean + values[40..].iter().sum::<f64>()) / 8.0);
}

#[test]
fn refits_and_says_why() {
    let (mut values, options) = (draw_values(40), build_sampled_options(Method::Pmc));
    values[20..].iter_mut().for_each(|value| *value += 4.0);
    let fit = run_model(MEAN_MODEL, &values[..20], &options);
    let expected = compute_log_evidence(&values, 1.0, 1.0) - compute_log_evidence(&values[..20], 1.0, 1.0);
    assert_update(&update_fit(&fit, &values), "too uneven", expected);

    let partial = run_model(GROUP_MODEL, &values[..20], &Options { monitor: vec!["mu".into()], ..options.clone() });
    let expected = compute_group_evidence(&values) - compute_group_evidence(&values[..20]);
    assert_update(&update_fit(&partial, &values), "did not monitor all of b", expected);

    let widening = "model { for (i in 1:n) { y[i] ~ dnorm(mu, 0.01) }; mu ~ dunif(0, n / 20) }";
    let updated = update_fit(&run_model(widening, &values[..20], &options), &values);
    assert!(updated.update_summary().unwrap().note.contains("mu can take other values"));

    let edited = update_fit(&fit, &values[1..]);
    let update = edited.update_summary().unwrap();
    assert!(update.note.contains("y have changed") && update.log_evidence.is_none(), "{update:?}");
    assert_error_contains(build_normals().run(&options).unwrap().measure_sensitivity(&mut unwatched), "BUGS model");
}

#[test]
fn measures_shift_of_mean_under_power_scaling() {
    // The posterior mean is 8 / (α + 4) under a prior with power α, and its variance is 1 / 5.
    let fit = run_model(MEAN_MODEL, &[2.0; 4], &build_method_options(Method::Pmc));
    let sensitivity = fit.measure_sensitivity(&mut unwatched).unwrap();
    let (row, expected) = (&sensitivity.parameters[0], -8.0 / 25.0 * LN_2 * 5.0f64.sqrt());
    assert!((row.prior.mean_shift / expected - 1.0).abs() < 0.08, "{row:?}");
    assert!((row.likelihood.unwrap().mean_shift / expected + 1.0).abs() < 0.2, "{row:?}");
    assert_eq!((row.diagnosis, &sensitivity.scaled[..]), ("possible prior-data conflict", &["mu".to_owned()][..]));
    assert!(fit.report().contains("Prior sensitivity"));

    let informed = run_model(MEAN_MODEL, &draw_values(500), &build_method_options(Method::Mcmc));
    assert_eq!(informed.measure_sensitivity(&mut unwatched).unwrap().parameters[0].diagnosis, "");
}

#[test]
fn refits_only_observations_on_which_psis_fails() {
    let text = "model { for (i in 1:n) { y[i] ~ dnorm(mu * ifelse(i == 1, 10, 1), 1) }; mu ~ dnorm(0, 1) }";
    let values = draw_values(8);
    let fit = run_model(
        text,
        &values,
        &Options { log_likelihood: true, ess: Some(20_000.0), ..build_method_options(Method::Mcmc) },
    );
    let options = CrossValidationOptions { seed: Some(1), ..CrossValidationOptions::default() };
    let result = fit.cross_validate(&options, &mut unwatched).unwrap();
    assert_eq!((result.refits, result.scores[0].refit, result.scores[1].refit), (1, Some(1), None));
    let offset = values[0] - 10.0 * values[1..].iter().sum::<f64>() / 8.0;
    assert_near(result.scores[0].elpd, result.scores[0].mcse.unwrap(), compute_log_evidence(&[offset], 1.0, 12.5));
    assert_eq!(result.reasons, Vec::<String>::new());
}

#[test]
fn scores_held_out_groups_without_their_effects() {
    let values = draw_values(16);
    let fit = run_model(GROUP_MODEL, &values, &build_options(1));
    let validate = |folds, by: &str| {
        let options = CrossValidationOptions { folds, by: Some(by.to_owned()), seed: Some(1), threads: Some(1) };
        fit.cross_validate(&options, &mut unwatched)
    };
    let result = validate(None, "group").unwrap();
    assert_eq!((result.refits, result.scores.len()), (4, 4));
    for (group, score) in result.scores.iter().enumerate() {
        let others = [&values[..4 * group], &values[4 * group + 4..]].concat();
        assert_near(score.elpd, score.mcse.unwrap(), compute_group_evidence(&values) - compute_group_evidence(&others));
    }
    assert_error_contains(validate(Some(5), "group"), "folds must be from 2 to 4");
    assert_error_contains(validate(None, "site"), "not in the data");
    assert_error_contains(validate(None, "y"), "y[1] is missing or not an integer");
    assert_error_contains(fit.cross_validate(&CrossValidationOptions::default(), &mut unwatched), "log-likelihood");
}

#[test]
fn refuses_to_hold_out_observation_that_others_depend_on() {
    let text = "model { y[1] ~ dnorm(0, 1); for (i in 2:n) { y[i] ~ dnorm(rho * y[i - 1], 1) }; rho ~ dnorm(0, 1) }";
    let options = CrossValidationOptions { folds: Some(2), seed: Some(1), ..CrossValidationOptions::default() };
    let result = run_model(text, &draw_values(8), &build_options(1)).cross_validate(&options, &mut unwatched);
    assert_error_contains(result, "other observations depend on y[");
}
