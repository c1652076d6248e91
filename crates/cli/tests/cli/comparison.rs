use std::f64::consts::TAU;

use crate::*;

const OBSERVATIONS: [f64; 8] = [0.3, 1.9, 1.1, 0.7, 2.2, 1.4, -0.2, 1.0];

fn ln_normal_density(value: f64, mean: f64, variance: f64) -> f64 {
    -0.5 * ((value - mean).powi(2) / variance + (TAU * variance).ln())
}

/// The log density of an observation given others, when they have variance 1 and their mean has this prior precision.
fn ln_predictive_density(value: f64, others: &[f64], precision: f64) -> f64 {
    let precision = precision + others.len() as f64;
    ln_normal_density(value, others.iter().sum::<f64>() / precision, 1.0 + 1.0 / precision)
}

fn create_normal_mean_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write_file("m.bug", "model { for (i in 1:8) { y[i] ~ dnorm(mu, 1) }; mu ~ dnorm(0, precision) }");
    directory.write_file("y.json", &format!("{{\"y\": {OBSERVATIONS:?}}}"));
    directory
}

#[test]
fn matches_closed_form_loo_dic_and_bayes_factor() {
    let directory = create_normal_mean_directory();
    let base_command = "run m.bug --data y.json --method pmc --log-likelihood --dic --predictive --ess 20000 --seed 1";
    directory.run_successfully(&format!("{base_command} --set precision=50 --out narrow"));
    directory.run_successfully(&format!("{base_command} --set precision=1 --out wide"));
    let comparison = directory.run_json("compare narrow wide");
    for ranking in ["loo", "waic", "dic", "evidence"] {
        assert_eq!(comparison[ranking][0]["name"], "wide");
    }
    let expected_loo: f64 = (0..8)
        .map(|i| ln_predictive_density(OBSERVATIONS[i], &[&OBSERVATIONS[..i], &OBSERVATIONS[i + 1..]].concat(), 1.0))
        .sum();
    assert!((to_f64(&comparison["loo"][0]["score"]["estimate"]) - expected_loo).abs() < 0.05);
    let compute_log_evidence =
        |precision| (0..8).map(|i| ln_predictive_density(OBSERVATIONS[i], &OBSERVATIONS[..i], precision)).sum::<f64>();
    let log_bayes_factor = &comparison["evidence"][1]["difference"];
    assert_within_error(
        &log_bayes_factor["estimate"],
        &log_bayes_factor["se"],
        compute_log_evidence(50.0) - compute_log_evidence(1.0),
    );

    let results = directory.run_json("run m.bug --data y.json --set precision=1 --dic --ess 20000 --seed 1");
    let penalty = &results["criteria"]["plummer_dic"]["penalty"];
    assert_within_error(&penalty["estimate"], &penalty["se"], 8.0 / 9.0);
    assert!(directory.read_file("wide/replicates.csv").lines().next().unwrap().ends_with("y[7],y[8]"));
}

#[test]
fn rejects_fits_with_different_observations_or_no_common_score() {
    let directory = create_normal_mean_directory();
    let base_command = "run m.bug --data y.json --set precision=1 --seed 2";
    directory.run_successfully(&format!("{base_command} --method mcmc --out chains"));
    directory.run_successfully(&format!("{base_command} --method pmc --out first"));
    directory.assert_stderr_contains("compare chains first", 1, &["no score in common"]);
    directory.write_file("y.json", &directory.read_file("y.json").replace("0.3", "0.4"));
    directory.run_successfully(&format!("{base_command} --method pmc --out second"));
    directory.assert_stderr_contains("compare first second", 1, &["different observations"]);
}
