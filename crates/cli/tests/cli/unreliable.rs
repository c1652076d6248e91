//! Runs on ill-posed models terminate, and report the problem and the variable.

use crate::*;

const DATA: &str = r#"{"y": [0, 0, 0, 1, 1, 1], "x": [-3, -2, -1, 1, 2, 3], "ones": [1, 1, 1],
    "w": [-5.2, -4.9, -4.7, -5.4, 0.1, -0.3, 0.4, 0.2, 5.3, 4.6, 5.1, 4.8]}"#;
const LOGISTIC: &str = "for (i in 1:6) { y[i] ~ dbern(p[i]); logit(p[i]) <- base + slope * (x[i] + 4) }";

#[track_caller]
fn assert_all_methods_report(model: &str, expected_status: i32, expected_texts: &[&str]) {
    let directory = TestDirectory::new();
    directory.write_file("d.json", DATA);
    directory.write_file("m.bug", &format!("model {{ {model} }}"));
    for method in ["auto", "mcmc", "pmc"] {
        directory.assert_stderr_contains(
            &format!("run m.bug --data d.json --method {method} --seed 4"),
            expected_status,
            expected_texts,
        );
    }
}

#[test]
fn reports_improper_posterior() {
    let sum = "for (i in 1:6) { x[i] ~ dnorm(first + second, 1) }; first ~ dflat(); second ~ dflat()";
    assert_all_methods_report(sum, 3, &["improper", "second rises while first falls"]);
    assert_all_methods_report(
        "for (i in 1:3) { y[i] ~ dpois(exp(log_rate)) }; log_rate ~ dflat()",
        3,
        &["improper", "log_rate falls"],
    );
    // Chains mix well here, and only rarely find the plateau where the sd is 0.
    let hierarchy = "for (i in 1:6) { x[i] ~ dnorm(u[i], 1); u[i] ~ dnorm(0, exp(-2 * log_sd)) }; log_sd ~ dflat()";
    assert_all_methods_report(hierarchy, 3, &["improper", "log_sd falls"]);
}

#[test]
fn accepts_flat_priors_with_proper_posterior() {
    let regression =
        "a ~ dflat(); b ~ dflat(); log_sd ~ dflat(); for (i in 1:12) { w[i] ~ dnorm(mu[i], exp(-2 * log_sd))";
    for mean in ["a + b * i", "a + b * (1e6 + i)", "1e-9 * (a + b * i)"] {
        assert_all_methods_report(&format!("{regression}; mu[i] <- {mean} }}"), 0, &[]);
    }
}

#[test]
fn reports_separation() {
    assert_all_methods_report(
        &format!("{LOGISTIC}; base ~ dflat(); slope ~ dflat()"),
        3,
        &["improper", "slope rises", "separates"],
    );
    assert_all_methods_report(
        &format!("{LOGISTIC}; base ~ dnorm(0, 1e-4); slope ~ dnorm(0, 1e-4)"),
        0,
        &["slope", "separates"],
    );
}

#[test]
fn reports_unidentified_parameters() {
    let vague_priors = "for (k in 1:3) { b[k] ~ dnorm(0, 1e-6) }";
    let sum = "for (i in 1:6) { x[i] ~ dnorm(sum(b), 1) }";
    assert_all_methods_report(&format!("{sum}; {vague_priors}"), 0, &["b[1], b[2] and b[3]", "not identified"]);
    let product = "for (i in 1:6) { x[i] ~ dnorm(left * right * (i - 3.5), 10) }";
    let positive_priors = "left ~ dlnorm(0, 0.5); right ~ dlnorm(0, 0.5)";
    assert_all_methods_report(&format!("{product}; {positive_priors}"), 0, &["left", "right", "not identified"]);
}

#[test]
fn reports_label_switching() {
    let mixture = "for (i in 1:12) { z[i] ~ dcat(ones); w[i] ~ dnorm(mu[z[i]], 4) }";
    assert_all_methods_report(
        &format!("{mixture}; for (k in 1:3) {{ mu[k] ~ dnorm(0, 0.01) }}"),
        0,
        &["mu[", "label switching"],
    );
}

#[test]
fn accepts_simplex_constraint_without_warning() {
    let directory = TestDirectory::new();
    directory.write_file("d.json", r#"{"counts": [3, 4], "ones": [1, 1]}"#);
    directory.write_file("m.bug", "model { counts ~ dmulti(p, 7); p ~ ddirch(ones) }");
    assert_eq!(directory.run_command("run m.bug --data d.json --seed 1").stderr, "");
}

#[test]
fn reports_posterior_without_mean() {
    assert_all_methods_report("heavy_tailed ~ dpar(0.5, 1)", 3, &["heavy_tailed", "no mean"]);
    assert_all_methods_report("x[1] ~ dt(centre, 1, 0.7); centre ~ dflat()", 3, &["centre", "no mean"]);
}
