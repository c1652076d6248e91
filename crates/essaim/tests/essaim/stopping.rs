//! The stopping rule, and the diagnostics of runs that do not converge.

use essaim::{Diagnostic, Ending, Method, Options, Shortfall};

use crate::*;

fn build_kernel_options(kernel: &str, seed: u64) -> Options {
    Options { kernel: vec![kernel.into()], ..build_options(seed) }
}

#[test]
fn meets_target_ess_with_little_overshoot() {
    for method in [Method::Auto, Method::Mcmc, Method::Pmc] {
        let run = |seed| build_normals().run(&Options { method, ess: Some(4000.0), ..build_options(seed) }).unwrap();
        let ess_values: Vec<f64> = (0..20).map(|seed| run(seed).smallest_ess()).collect();
        assert!(ess_values.iter().all(|&ess| ess >= 4000.0), "{method:?}: {ess_values:?}");
        assert!(ess_values.iter().sum::<f64>() / 20.0 < 4400.0, "{method:?}: {ess_values:?}");
    }
}

#[test]
fn finishes_and_thins_slowly_mixing_run() {
    let correlated = build_density(2, |x| -0.5 * (x[0] * x[0] + ((x[1] - x[0]) / 0.1).powi(2))).cost(2e4);
    let fit = correlated.run(&build_kernel_options("one-at-a-time", 1)).unwrap();
    assert_reliable(&fit);
    assert_mean(&fit, "x[2]", 0.0);
    assert!(fit.draws().total() <= 8000 && fit.thin() > 16);
}

#[test]
fn diagnoses_run_of_fixed_length() {
    let options = Options { draws: Some(20), chains: Some(3), ..build_kernel_options("random-walk", 2) };
    let fit = build_normals().run(&options).unwrap();
    assert_eq!((fit.draws().chains(), fit.draws().length(), fit.ending()), (3, 20, Ending::Complete));
    assert_diagnostic!(fit, Diagnostic::NotConverged { parameters, shortfalls, .. }
        if parameters.len() == 2 && matches!(shortfalls[..], [.., Shortfall::BulkEss { limit: 400.0, .. }]));
}

#[test]
fn reports_drift_of_improper_coordinate() {
    let density = build_density(2, |x| -x[0] * x[0]).names(vec!["proper".into(), "flat".into()]).cost(1e4);
    for options in [build_options(3), build_kernel_options("slice", 3), build_kernel_options("one-at-a-time", 3)] {
        let fit = density.run(&options).unwrap();
        let names_only_flat = |diagnostic: &Diagnostic| match diagnostic {
            Diagnostic::UnboundedDrift { parameter } | Diagnostic::DivergingChains { parameter, .. } => {
                parameter == "flat"
            }
            Diagnostic::ExtremeDraws { parameters, .. } => parameters == &["flat"],
            _ => false,
        };
        assert!(fit.diagnostics().iter().any(names_only_flat), "{:#?}", fit.diagnostics());
    }
}

#[test]
fn reports_unidentified_parameter_pair() {
    let names = ["alpha", "beta", "gamma"].map(String::from);
    let density = build_density(3, |x| -(x[0] + x[1]).powi(2) - x[2] * x[2]).names(names.into()).cost(1e4);
    let fit = density.run(&build_kernel_options("one-at-a-time", 4)).unwrap();
    assert_diagnostic!(fit, Diagnostic::Unidentified { parameters }
        if *parameters == ["alpha", "beta"] || *parameters == ["beta", "alpha"]);
}

#[test]
fn reports_label_switching_between_and_within_chains() {
    let log_kernel = |x: f64, mean: f64| -50.0 * (x - mean).powi(2);
    let symmetric = build_density(2, move |x| {
        f64::max(log_kernel(x[0], -2.0) + log_kernel(x[1], 2.0), log_kernel(x[0], 2.0) + log_kernel(x[1], -2.0))
    });
    let chains = symmetric.clone().cost(1e4).run(&build_kernel_options("one-at-a-time", 5)).unwrap();
    assert_diagnostic!(chains, Diagnostic::PermutedChains { variable } if variable == "x");
    let particles = symmetric.run(&Options { method: Method::Pmc, ..build_options(5) }).unwrap();
    assert_diagnostic!(particles, Diagnostic::LabelSwitching { parameters } if parameters == &["x[1]", "x[2]"]);
    assert_reliable(&particles);
}

#[test]
fn flags_tails_without_mean_and_passes_lighter_tails() {
    let build_student = |df: f64| build_density(1, move |x| -0.5 * (df + 1.0) * (x[0] * x[0] / df).ln_1p());
    for seed in 0..10 {
        for options in [build_options(seed), build_kernel_options("slice", seed)] {
            // A chain sees too little of such a tail to be sure, so it may only warn.
            let heavy_tailed = build_student(0.8).run(&options).unwrap();
            assert_diagnostic!(heavy_tailed, Diagnostic::NoMean { .. } | Diagnostic::HeavyTails { .. });
            assert_eq!(build_student(4.0).run(&options).unwrap().diagnostics(), []);
        }
    }
}

#[test]
fn stops_during_compilation() {
    // Unrolling this model to its end would take minutes.
    let text = "model { for (i in 1:30000) { e[i] ~ dt(0, 1, 3); s[i] <- sum(exp(e[] * i)) } }";
    let (model, data) = (essaim::Model::parse(text).unwrap(), Data::default());
    let mut stages = Vec::new();
    let mut stop_when_unrolling = |progress: &Progress| {
        stages.push(progress.stage);
        if progress.fraction.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let run = model.run_watched(&data, &build_options(1), &mut stop_when_unrolling);
    assert!(matches!(run, Err(essaim::Error::Cancelled)));
    let check = model.check_watched(&data, &build_options(1), &mut stop_when_unrolling);
    assert!(matches!(check, Err(essaim::Error::Cancelled)));
    assert_eq!(stages.last(), Some(&"unrolling the model"));
    let timed_run = model.run(&data, &Options { max_time: Some(0.01), ..build_options(1) });
    assert!(matches!(timed_run, Err(essaim::Error::Cancelled)));
}
