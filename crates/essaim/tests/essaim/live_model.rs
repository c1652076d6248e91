//! Live models, whose scripts fix the number of draws.

use essaim::jags::{LiveModel, NodeScore, NodeTerms, SampleRequest, Samples};
use essaim::{Diagnostic, Model, unwatched};

use crate::*;

/// The posterior of `m` is normal, with mean 1.5 and variance 1/4.
const NORMAL_MEAN: &str = "model { for (i in 1:3) { y[i] ~ dnorm(m, 1) }; m ~ dnorm(0, 1) }";

fn build_model(text: &str, options: Options) -> LiveModel {
    let options = Options { chains: options.chains.or(Some(2)), ..options };
    LiveModel::new(&Model::parse(text).unwrap(), &parse_data(&["y=c(1, 2, 3)"]), &options).unwrap()
}

fn build_request(monitor: &str, draws: usize) -> SampleRequest {
    SampleRequest { monitor: vec![monitor.to_owned()], draws, thin: 1, ..SampleRequest::default() }
}

fn collect_chain(samples: &Samples, chain: usize) -> Vec<f64> {
    samples.iter_chain(0, chain).collect()
}

#[test]
fn fills_each_chain_from_several_lanes() {
    let mut model = build_model(NORMAL_MEAN, Options { method: essaim::Method::Mcmc, ..build_options(1) });
    let samples = model.sample(&build_request("m", 10_000), &mut unwatched).unwrap();
    assert_eq!((samples.draws().chains(), samples.draws().length()), (8, 2500));
    assert_reliable(&samples.fit);
    let mut draws = [collect_chain(&samples, 0), collect_chain(&samples, 1)].concat();
    let mean = draws.iter().sum::<f64>() / 20_000.0;
    assert!((mean - 1.5).abs() < 4.5 * samples.fit.summaries()[0].mcse, "{mean}");
    let mut all_draws = samples.draws().column(0).to_vec();
    [&mut draws, &mut all_draws].into_iter().for_each(|values| values.sort_by(f64::total_cmp));
    assert!(draws == all_draws);
}

#[test]
fn scores_each_observed_node() {
    let request = SampleRequest { node_terms: NodeTerms::Penalty, ..build_request("m", 40_000) };
    let samples = build_model(NORMAL_MEAN, build_options(1)).sample(&request, &mut unwatched).unwrap();
    assert_eq!(samples.node_scores.names(), ["y[1]", "y[2]", "y[3]"]);
    // Without one observation, the variance of m is 1/3.
    let residuals = [-0.5_f64, 0.5, 1.5];
    let cases = [
        (NodeScore::Deviance, residuals.map(|residual| std::f64::consts::TAU.ln() + residual.powi(2) + 0.25), 0.03),
        (NodeScore::LogDensityVariance, residuals.map(|residual| residual.powi(2) / 4.0 + 1.0 / 32.0), 0.02),
        (NodeScore::Penalty, [0.25; 3], 0.015),
        (NodeScore::Optimism, [2.0 / 3.0; 3], 0.15),
    ];
    for (score, expected, tolerance) in cases {
        let actual: Vec<f64> = samples.node_scores.compute_scores(score).collect();
        let is_close = actual.iter().zip(expected).all(|(actual, expected)| (actual - expected).abs() < tolerance);
        assert!(is_close, "{score:?}: {actual:?}, expected {expected:?}");
    }
    let trace = samples.compute_penalty_trace();
    let total: f64 = samples.node_scores.compute_scores(NodeScore::Penalty).sum();
    assert_eq!(trace.len(), 40_000);
    assert!((trace.iter().sum::<f64>() / 40_000.0 - total).abs() < 1e-9);
}

#[test]
fn continues_identically_after_storage_and_on_other_threads() {
    let mut model = build_model(NORMAL_MEAN, Options { chains: Some(9), as_written: true, ..build_options(1) });
    let first = model.sample(&build_request("m", 100), &mut unwatched).unwrap();
    let mut stored = LiveModel::from_fit(&Fit::from_bytes(&model.to_fit().unwrap().to_bytes().unwrap()).unwrap());
    let request = SampleRequest { threads: Some(1), ..build_request("m", 100) };
    let expected = model.sample(&request, &mut unwatched).unwrap();
    let actual = stored.sample(&SampleRequest { threads: Some(2), ..request }, &mut unwatched).unwrap();
    assert_same_draws(&actual.fit, &expected.fit);
    assert_ne!(collect_chain(&first, 0), collect_chain(&expected, 0));
}

#[test]
fn thins_correlated_draws_only_as_far_as_needed() {
    let options = Options { kernel: vec!["random-walk".into()], ..build_options(1) };
    let request = SampleRequest { thin: 1000, ..build_request("m", 1000) };
    let fit = build_model(NORMAL_MEAN, options).sample(&request, &mut unwatched).unwrap().fit;
    assert!(fit.smallest_ess() > 1000.0 && fit.thin() < 100, "{} at {}", fit.smallest_ess(), fit.thin());
}

#[test]
fn does_not_rerun_for_a_verdict_that_thinning_cannot_cure() {
    let no_mean = "model { for (i in 1:3) { y[i] ~ dnorm(m, 1) }; m ~ dnorm(0, 1); x ~ dt(m, 1, 0.5) }";
    for (draws, monitor) in [(2000, "x"), (150, "m")] {
        let sample = |thin| {
            let request = SampleRequest { thin, ..build_request(monitor, draws) };
            let options = Options { method: essaim::Method::Mcmc, ..build_options(1) };
            build_model(no_mean, options).sample(&request, &mut unwatched).unwrap().fit
        };
        let fit = sample(10_000);
        assert_diagnostic!(
            fit,
            Diagnostic::NoMean { .. } | Diagnostic::DerivedWithoutMean { .. } | Diagnostic::NotConverged { .. }
        );
        assert!(fit.evaluations() < 10 * sample(1).evaluations().max(1), "{monitor}: {}", fit.evaluations());
    }
}

#[test]
fn gives_only_latent_elements_as_state() {
    let text = "model { for (i in 1:3) { y[i] ~ dnorm(d[i], 1) }; d[1] <- 0; d[2] ~ dnorm(0, 1); d[3] <- d[2] }";
    let states = build_model(text, build_options(1)).peek_states(&mut unwatched).unwrap();
    assert_eq!(states.len(), 2);
    assert!(states[1].names().eq(["d"]));
    let is_missing = Vec::from_iter(states[1].get("d").unwrap().unwrap().values.iter().map(|value| value.is_nan()));
    assert_eq!(is_missing, [true, false, true]);
}
