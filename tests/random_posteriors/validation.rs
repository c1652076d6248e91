//! Tests of the oracle and the judge. The expected values come from separate calculations, by closed forms, enumeration
//! and quadrature on fixed grids. The data in `validation.json` are simulated.

use serde_json::Value;

use super::case::Case;
use super::densities::{Kernel, log_logistic};
use super::engine::Sample;
use super::families::{counts, discrete, location, nonlinear};
use super::judge::{find_evidence_error, find_posterior_errors};
use super::oracle::integrate_posterior;
use super::priors::{ScalePrior, build_gamma, build_symmetric, build_uniform};
use super::random::Random;

fn read_value<T: serde::de::DeserializeOwned>(case_name: &str, name: &str) -> T {
    let data: Value = serde_json::from_str(include_str!("validation.json")).unwrap();
    serde_json::from_value(data[case_name][name].clone()).unwrap()
}

/// Asserts the mean and the standard deviation of `function` of the coordinate `axis`, and the log evidence.
#[track_caller]
fn assert_posterior(
    case: &Case,
    axis: usize,
    function: fn(f64) -> f64,
    [mean, sd]: [f64; 2],
    log_evidence: Option<f64>,
) {
    let (grid, _) = integrate_posterior(case).unwrap();
    let actual = grid.compute_moments(axis, function);
    assert!((actual.mean - mean).abs().max((actual.sd - sd).abs()) < 1e-3 * sd, "{actual:?}, expected {mean} and {sd}");
    assert!(log_evidence.is_none_or(|expected| (grid.log_evidence - expected).abs() < 1e-4), "{}", grid.log_evidence);
}

#[test]
fn oracle_weighs_modes_at_prior_and_at_data() {
    for (name, moments, log_evidence) in [
        ("normal-mode-at-prior", [111.128_051, 33.781_229], -836.329_332),
        ("normal-mode-at-data", [1_012.136_880, 0.528_657], -1_208.966_065),
    ] {
        let y: Vec<f64> = read_value(name, "y");
        let mean = build_symmetric("mu", Kernel::Normal, 0.0, 0.001);
        let scale = ScalePrior { parameter: build_gamma("tau", 0.001, 0.001), exponent: -0.5 }.with_residual(8.0);
        assert_posterior(&location::build_normal(y, mean, scale), 1, |x| x, moments, Some(log_evidence));
    }
}

#[test]
fn oracle_finds_narrow_modes() {
    let prior = build_symmetric("mu", Kernel::Student(4.0), 0.0, 1.0);
    let case = location::build_robust_location(read_value("robust-location", "y"), prior, Kernel::Student(4.0), 1.0);
    assert_posterior(&case, 0, |x| x, [9_999.258_263, 0.527_429], Some(-50.371_477));

    let [y, times] = ["y", "t"].map(|name| read_value("frequency", name));
    let case = nonlinear::build_frequency(y, times, read_value("frequency", "tau"), read_value("frequency", "hi"));
    assert_posterior(&case, 0, |x| x, [71.299_742_099, 0.000_520_692], Some(-20.795_499));

    let prior = build_symmetric("x", Kernel::Normal, 0.0, 0.01).with_hint(-6.0, 0.1).with_hint(0.0, 0.1);
    let case = nonlinear::build_common_mean(read_value("roots", "y"), 100.0, vec![prior], "", |x| (x[0] + 3.0).powi(2));
    assert_posterior(&case, 0, |x| x, [-2.730_978, 2.986_504], None);
}

#[test]
fn oracle_integrates_plateaus() {
    // The eight schools of Rubin (1981).
    let y = vec![28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
    let errors = vec![15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];
    let scale = ScalePrior { parameter: build_uniform("l", -20.0, 12.0), exponent: 1.0 };
    let case = location::build_hierarchical(y, errors, build_symmetric("mu", Kernel::Normal, 0.0, 1e-6), scale);
    assert_posterior(&case, 0, |x| x, [-8.946_683, 6.392_792], Some(-35.548_626));

    let log_likelihood = counts::build_negative_binomial_likelihood(&read_value::<Vec<f64>>("negative-binomial", "y"));
    let case =
        Case::new("", [build_symmetric("l", Kernel::Normal, 0.0, 0.001)], move |x| log_likelihood(x[0], 5.0_f64.ln()));
    assert_posterior(&case, 0, |x| x, [25.984_952, 18.807_117], Some(-92.653_397));

    let priors = ["a", "b"].map(|name| build_symmetric(name, Kernel::Normal, 0.0, 1e-6).with_hint(0.0, 1.0));
    let case = counts::build_occupancy(read_value("occupancy", "y"), 3.0, priors);
    assert_posterior(&case, 0, |x| log_logistic(x).exp(), [0.888_716, 0.183_327], None);
}

#[test]
fn oracle_sums_discrete_states() {
    let case = discrete::build_weighted_total(vec![101.0, 103.0, 107.0], 10.0, 3110.0, 100.0);
    assert_posterior(&case, 0, |x| x, [9.907_594, 1.700_295], None);

    let [y, covariate] = ["y", "x"].map(|name| read_value("poisson-choice", name));
    let priors = [[[0.001, 0.001], [64.0, 38.7]], [[64.0, 125.2], [0.001, 0.001]]];
    assert_posterior(
        &discrete::build_poisson_choice(y, covariate, 0.97, priors),
        0,
        |x| x,
        [0.527_470, 0.499_245],
        None,
    );
}

#[test]
fn judge_accepts_exact_draws_only() {
    let case = Case::new("", [build_symmetric("x", Kernel::Normal, 0.0, 1.0)], |_| 0.0);
    let (_, reference) = integrate_posterior(&case).unwrap();
    let draw_sample = |mean, sd, log_evidence| Sample {
        columns: vec![Random::new(1).draw_vector(&[1000], |random| random.draw_normal(mean, sd))],
        weights: vec![1.0; 1000],
        log_evidence,
    };
    for (mean, sd, is_exact) in [(0.0, 1.0, true), (0.3, 1.0, false), (0.0, 0.8, false), (f64::NAN, 1.0, false)] {
        assert_eq!(find_posterior_errors(&case, &reference, &draw_sample(mean, sd, None)).is_empty(), is_exact);
    }
    for (evidence, is_exact) in
        [(Some((0.02, 0.01)), true), (Some((0.1, 0.01)), false), (Some((0.0, 1.0)), false), (None, false)]
    {
        assert_eq!(find_evidence_error(&reference, &draw_sample(0.0, 1.0, evidence)).is_none(), is_exact);
    }
}
