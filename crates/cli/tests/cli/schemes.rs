//! The schemes of PMC on compiled models.

use crate::*;

const CENSORED_COMMAND: &str =
    "run censored-exponential/model.bug --data censored-exponential/data.json --monitor theta";

#[track_caller]
fn assert_evidence(results: &Value, expected: f64) {
    assert_within_error(&results["log_evidence"]["estimate"], &results["log_evidence"]["se"], expected);
}

#[test]
fn matches_exact_censored_posterior_with_every_scheme() {
    let directory = TestDirectory::with_example("censored-exponential");
    let custom_proposal = "local --proposal 'theta ~ dlnorm(log(theta), 4)'";
    for scheme in ["mixture", "importance", "local", "completion", "rao-blackwell", custom_proposal] {
        let results = directory.run_json(&format!("{CENSORED_COMMAND} --scheme {scheme} --seed 1"));
        assert_mean(&results, "theta", 1.2843);
        assert_evidence(&results, -8.6726);
    }
}

#[test]
fn writes_no_infinite_values_for_zero_weight_draws() {
    let directory = TestDirectory::new();
    directory.write_file(
        "m.bug",
        "model { y ~ dt(centre, 1, 9); centre ~ dnorm(0, 1); steep <- 1 / step(20 - abs(centre)) }",
    );
    directory.run_successfully("run m.bug --set y=0 --scheme importance --ess 20000 --seed 1 --out fit");
    let draws = directory.read_file("fit/draws.csv");
    assert!(draws.contains(",-Inf,") && !draws.contains(",Inf"));
}

#[test]
fn matches_exact_change_point_with_completion_schemes() {
    let directory = TestDirectory::with_example("coal");
    for scheme in ["completion", "rao-blackwell"] {
        let results =
            directory.run_json(&format!("run {COAL_ARGUMENTS} --scheme {scheme} --resampling residual --seed 2"));
        assert_mean(&results, "k", 40.071);
        assert_evidence(&results, -177.8042);
    }
}

#[test]
fn rejects_proposal_that_does_not_cover_support() {
    let command_line = "run binomial/model.bug --data binomial/data.json --scheme local --proposal 'p ~ dunif(p, 1)'";
    TestDirectory::with_example("binomial").assert_stderr_contains(
        command_line,
        1,
        &["proposal for p", "cannot reach"],
    );
}

#[test]
fn reports_why_completion_is_inapplicable() {
    let directory = TestDirectory::new();
    directory.write_file("d.json", r#"{"y": [-3.1, -2.8, -3.3, 2.9, 3.2, 2.7], "even": [1, 1]}"#);
    let command_line = "run m.bug --data d.json --scheme completion --seed 3";
    directory.write_file("m.bug", "model { for (i in 1:6) { y[i] ~ dt(centre, 1, 3) }; centre ~ dnorm(0, 1) }");
    directory.assert_stderr_contains(command_line, 1, &["full conditional", "centre"]);
    // Each weight would measure one of two symmetric modes, and the evidence would be half its true value.
    let labels = "for (i in 1:6) { z[i] ~ dcat(even); y[i] ~ dnorm(mu[z[i]], 4) }";
    directory.write_file("m.bug", &format!("model {{ {labels}; for (k in 1:2) {{ mu[k] ~ dnorm(0, 0.1) }} }}"));
    directory.assert_stderr_contains(command_line, 3, &["mu[1]", "several modes"]);
}
