use std::assert_matches;

use essaim_sampler::{Diagnostic, Method, Settings};

use crate::mock_target::MockTarget;
use crate::support::*;

/// The first coordinate has narrow modes at −1 and 1, the second of which has `log_odds`. The rest are standard.
fn build_bimodal_target(dimension: usize, log_odds: f64) -> MockTarget {
    MockTarget::new(dimension, move |x, gradient| {
        gradient.iter_mut().zip(x).for_each(|(derivative, x)| *derivative = -x);
        let offset = x[0] - x[0].signum();
        gradient[0] = -2500.0 * offset;
        x[1..].iter().map(|x| -0.5 * x * x).sum::<f64>() - 1250.0 * offset * offset + log_odds * f64::from(x[0] > 0.0)
    })
}

fn sample_and_diagnose(target: &MockTarget, settings: &Settings) -> Vec<Diagnostic> {
    let mut sampler = warm_up(target, settings);
    sampler.advance(200);
    sampler.diagnostics()
}

#[test]
fn recovers_weights_of_distant_modes() {
    for method in [Method::Auto, Method::Mcmc] {
        let mut sampler =
            warm_up(&build_bimodal_target(3, 3_f64.ln()), &Settings { method, ..build_mcmc_settings(&[]) });
        assert!(compute_z_score(&sampler.advance(1000), 0, |x| f64::from(x > 0.0), 0.75) < TOLERANCE);
        assert_eq!(sampler.diagnostics(), []);
    }
}

#[test]
fn reports_separate_modes() {
    let expected = [Diagnostic::SeparateModes { parameters: vec!["x[1]".to_owned()], is_persistent: false }];
    assert_eq!(sample_and_diagnose(&build_bimodal_target(3, 1.0), &build_mcmc_settings(&["nuts"])), expected);
    assert_eq!(sample_and_diagnose(&build_bimodal_target(50, 1.0), &build_mcmc_settings(&[])), expected);
}

#[test]
fn restarts_chains_in_negligible_mode() {
    let mut sampler = warm_up(&build_bimodal_target(50, 200.0), &build_mcmc_settings(&[]));
    assert_moments(&sampler.advance(300), 0, 1.0, 0.0004);
    assert_eq!(sampler.diagnostics(), []);
}

#[test]
fn reports_unbounded_drift_of_improper_posterior() {
    let target = MockTarget::new(2, |x, gradient| {
        gradient[0] = -x[0];
        -0.5 * x[0] * x[0]
    });
    for settings in [Settings::default(), build_mcmc_settings(&["slice"]), build_mcmc_settings(&["random-walk"])] {
        let expected = Diagnostic::UnboundedDrift { parameter: "x[2]".to_owned() };
        assert_eq!(sample_and_diagnose(&target, &settings).first(), Some(&expected), "{settings:?}");
    }
}

#[test]
fn reports_frozen_integer_parameters() {
    let target = MockTarget::new(0, |x, _| if x[0] == x[1] { 0.0 } else { -1e6 }).with_integers(&[(0.0, 1.0); 2]);
    let expected = Diagnostic::Frozen { parameters: vec!["x[1]".to_owned(), "x[2]".to_owned()], is_persistent: false };
    assert_eq!(sample_and_diagnose(&target, &build_mcmc_settings(&["one-at-a-time"])), [expected]);
    // By default a grid proposal connects the two states.
    assert_eq!(sample_and_diagnose(&target, &build_mcmc_settings(&[])), []);
}

/// An indicator with `log_odds`, which starts at 0 in every chain and shifts a normal by 50 standard deviations. A
/// second normal rules out a grid proposal, which would connect the two states.
fn build_frozen_indicator(log_odds: f64) -> MockTarget {
    let mut target = MockTarget::new(2, move |x, gradient| {
        (gradient[0], gradient[1]) = (50.0 * x[2] - x[0], -x[1]);
        -0.5 * (gradient[0].powi(2) + x[1] * x[1]) + log_odds * x[2]
    });
    target.initial_integers = vec![0.0];
    target.with_integers(&[(0.0, 1.0)])
}

#[test]
fn reports_constant_integer_only_if_other_value_has_mass() {
    for method in [Method::Auto, Method::Mcmc, Method::Pmc] {
        let settings = Settings { method, ..build_mcmc_settings(&[]) };
        let diagnostics = sample_and_diagnose(&build_frozen_indicator(0.0), &settings);
        assert_matches!(diagnostics.first(), Some(Diagnostic::Frozen { .. }), "{method:?}");
        assert_eq!(sample_and_diagnose(&build_frozen_indicator(-15.0), &settings), [], "{method:?}");
    }
}

#[test]
fn reports_divergences_that_remain_after_retries() {
    // A discontinuity that the gradient does not show, and that the target does not declare.
    let target = MockTarget::new(1, |x, gradient| {
        gradient[0] = -x[0];
        -0.5 * x[0] * x[0] - 1e4 * f64::from(x[0] > 1.0)
    });
    for kernel in ["hmc", "nuts"] {
        let diagnostics = sample_and_diagnose(&target, &build_mcmc_settings(&[kernel]));
        assert_matches!(diagnostics.last(), Some(Diagnostic::Divergences { parameters, .. }) if parameters == &["x[1]"]);
    }
}
