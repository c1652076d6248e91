//! PMC on densities with priors, periodic coordinates and hard shapes, and what it reports of itself.

use std::f64::consts::{PI, TAU};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use essaim::{Diagnostic, Ending, Extension, Method, Model, Stream, WeightDiagnostic, unwatched};

use crate::*;

fn build_pmc_options(seed: u64) -> Options {
    Options { method: Method::Pmc, ..build_options(seed) }
}

#[track_caller]
fn assert_evidence(fit: &Fit, expected: f64) {
    assert_reliable(fit);
    let evidence = fit.log_evidence().unwrap();
    assert!((evidence.estimate - expected).abs() < 4.0 * evidence.se, "{evidence:?}, expected {expected}");
}

#[test]
fn anneals_from_prior_and_evaluates_likelihood_only_in_its_support() {
    const DIMENSION: usize = 5;
    let likelihood = build_density(DIMENSION, |x| {
        assert!(x.iter().all(|&x| x > 0.0));
        x.iter().map(|x| 3.0 * x.ln() - x).sum()
    });
    let density = likelihood.prior(
        |points, densities| {
            for (point, density) in points.chunks(DIMENSION).zip(densities) {
                *density = point.iter().map(|&x| if x > 0.0 { -x } else { f64::NEG_INFINITY }).sum();
            }
            Ok(())
        },
        |seed, points| {
            let mut stream = Stream::new(seed);
            points.fill_with(|| stream.exponential());
            Ok(())
        },
    );
    let fit = density.run(&build_pmc_options(1)).unwrap();
    // Each coordinate is gamma with shape 4 and rate 2.
    assert_evidence(&fit, DIMENSION as f64 * (6.0f64 / 16.0).ln());
    assert_mean(&fit, "x[3]", 2.0);
    assert!(fit.plan()[0].contains("anneals a population"), "{:?}", fit.plan());
}

#[test]
fn joins_mode_across_periodic_bounds() {
    // A wrapped normal with sd 0.1 about 0.05, beside a uniform angle.
    let density = build_density(2, |x| -50.0 * ((x[0] - 0.05 + PI) % TAU - PI).powi(2));
    let density = density.bounds(vec![(0.0, TAU), (0.0, 24.0)]).periodic(vec![0, 1]);
    let fit = density.run(&build_pmc_options(1)).unwrap();
    assert_evidence(&fit, (24.0 * 0.1 * TAU.sqrt()).ln());
    for fit in [fit, density.run(&build_options(1)).unwrap()] {
        assert_mean(&fit, "x[1]", 0.05 + 0.308_538 * TAU);
        assert_mean(&fit, "x[2]", 12.0);
    }
    assert_error_contains(build_normals().periodic(vec![1]).run(&build_options(1)), "x[2] is periodic");
    assert_error_contains(build_normals().periodic(vec![2]).run(&build_options(1)), "periodic index 2");
}

#[test]
fn counts_every_evaluation_across_extensions() {
    for options in [build_options(1), build_pmc_options(1)] {
        let count = Arc::new(AtomicU64::new(0));
        let counter = count.clone();
        let density = build_density(3, move |x| {
            counter.fetch_add(1, Ordering::Relaxed);
            -x.iter().map(|x| x * x).sum::<f64>()
        });
        let fit = density.run(&options).unwrap();
        assert_eq!(fit.evaluations(), count.load(Ordering::Relaxed));
        let fit = fit.extend(&Extension { ess: Some(3000.0), ..Extension::default() }, &mut unwatched).unwrap();
        assert_eq!(fit.evaluations(), count.load(Ordering::Relaxed));
    }
}

#[test]
fn reports_neither_missing_mean_nor_label_switching_for_bounded_density() {
    let density = build_density(3, |x| -(x[0] * x[0]).ln_1p() - 0.5 * (x[1].abs() - 9.0).powi(2) - 0.5 * x[2] * x[2]);
    let fit = density.bounds(vec![(-1e4, 1e4), (-20.0, 20.0), (-9.0, 9.0)]).run(&build_pmc_options(1)).unwrap();
    assert_eq!(fit.diagnostics(), []);
}

#[test]
fn reports_merged_runs_that_disagree() {
    let run_normal = |mean: f64, log_scale: f64, seed| {
        build_density(1, move |x| log_scale - 0.5 * (x[0] - mean).powi(2)).run(&build_pmc_options(seed)).unwrap()
    };
    assert_reliable(&Fit::merge(&[run_normal(0.0, 0.0, 1), run_normal(0.0, 0.0, 2)]).unwrap());
    for (other, expected) in [(run_normal(0.0, 0.5, 2), "the log evidence"), (run_normal(0.5, 0.0, 2), "x[1]")] {
        let merged =
            Fit::from_bytes(&Fit::merge(&[run_normal(0.0, 0.0, 1), other]).unwrap().to_bytes().unwrap()).unwrap();
        assert_diagnostic!(merged, Diagnostic::PartsDisagree { quantities } if quantities == &[expected]);
        assert!(!merged.verdict().is_reliable());
    }
}

#[test]
fn retains_draws_of_interrupted_warm_up_and_repeats_it_on_extension() {
    let count = Arc::new(AtomicU64::new(0));
    let counter = count.clone();
    let density = build_density(1, move |x| {
        counter.fetch_add(1, Ordering::Relaxed);
        -0.5 * x[0] * x[0]
    });
    let (density, options) = (density.cost(1e6), Options { ess: Some(40_000.0), ..build_pmc_options(1) });
    let mut stop_midway = |_: &Progress| {
        if count.load(Ordering::Relaxed) > 25_000 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let partial = density.run_watched(&options, &mut stop_midway).unwrap();
    assert!(partial.draws().length() > 10_000 && partial.ending() == Ending::Interrupted);
    assert_diagnostic!(partial, Diagnostic::Weights(WeightDiagnostic::Interrupted));
    assert_mean(&partial, "x[1]", 0.0);
    assert_same_draws(&partial.extend(&Extension::default(), &mut unwatched).unwrap(), &density.run(&options).unwrap());
}

#[test]
fn integrates_long_curved_ridge_of_model() {
    // The likelihood is a normalised density of x, with almost all its mass within the prior's bounds.
    let text = "model { for (i in 1:20) { x[i] ~ dunif(-5, 5) }; y[1] ~ dnorm(x[1], 1 / 0.09)
        for (i in 2:20) { y[i] ~ dnorm(x[i] - x[i - 1] * x[i - 1] + 1, 100) } }";
    let mut data = Data::default();
    data.insert("y", essaim::Array::vector(vec![0.0; 20]));
    let fit = Model::parse(text).unwrap().run(&data, &build_pmc_options(1)).unwrap();
    assert!(fit.plan().iter().any(|step| step.contains("anneals a population")), "{:?}", fit.plan());
    assert_evidence(&fit, -20.0 * 10.0f64.ln());
}
