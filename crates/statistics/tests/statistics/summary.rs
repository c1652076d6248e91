use essaim_statistics::{Chains, Summariser, Summary, Weights, estimate_raw_ess, estimate_symmetrized_ess};
use serde::Deserialize;

use crate::draws::{generate_edge_case_samples, generate_uniforms, simulate_ar1};
use crate::{assert_near, load_reference};

#[derive(Debug, Deserialize)]
struct Case {
    count: usize,
    length: usize,
    ar_coefficient: f64,
    acceptance: f64,
    shape: String,
    summary: Summary,
}

impl Case {
    fn generate_draws(&self) -> Vec<f64> {
        let reshape = |(index, x): (usize, f64)| {
            let chain = (index / self.length) as f64;
            let fourth = (x * x) * (x * x);
            match self.shape.as_str() {
                "plain" => x,
                "rounded" => (2.0 * x).floor(),
                "binary" => f64::from(x > 0.5),
                "rare" => f64::from(x > 2.0),
                "heavy" => 1.0 / x,
                "spiked" => fourth * fourth * fourth * fourth,
                "offset" => 1e6 + x / 1024.0,
                "shifted" => x + chain,
                "scaled" => x * (1.0 + chain),
                "stuck" => x * f64::from(chain > 0.0),
                "alternating" => x / 1024.0 + ((index % self.length + 1) % 2) as f64,
                other => panic!("unknown shape {other}"),
            }
        };
        simulate_ar1(self.count * self.length, 20_211, self.ar_coefficient, self.acceptance)
            .into_iter()
            .enumerate()
            .map(reshape)
            .collect()
    }
}

fn list_fields(summary: &Summary) -> [f64; 9] {
    [
        summary.mean,
        summary.sd,
        summary.q2_5,
        summary.median,
        summary.q97_5,
        summary.mcse,
        summary.ess_bulk,
        summary.ess_tail,
        summary.rhat,
    ]
}

fn summarize_chains(values: &[f64], count: usize) -> Summary {
    Summariser::default().summarize_chains(Chains { values, count })
}

#[test]
fn matches_posterior_package_summaries() {
    // One summariser for all, so that stale state from an earlier case would be detected.
    let mut summarizer = Summariser::default();
    for case in load_reference::<Case>("chains") {
        let chains = Chains { values: &case.generate_draws(), count: case.count };
        let summary = summarizer.summarize_chains(chains);
        let actual = list_fields(&summary).into_iter().chain([estimate_raw_ess(chains)]);
        let expected = list_fields(&case.summary).into_iter().chain([(case.summary.sd / case.summary.mcse).powi(2)]);
        for (actual, expected) in actual.zip(expected) {
            let is_close = (actual - expected).abs() <= 1e-7 * expected.abs() || (actual.is_nan() && expected.is_nan());
            assert!(is_close, "{actual} is not {expected}: {summary:?} for {case:?}");
        }
    }
}

#[test]
fn round_trips_constant_summary_through_json() {
    let text = serde_json::to_string(&summarize_chains(&[0.1; 400], 4)).unwrap();
    assert!(text.contains(r#""rhat":null"#));
    let fields = list_fields(&serde_json::from_str(&text).unwrap());
    assert_eq!(fields[..6], [0.1, 0.0, 0.1, 0.1, 0.1, 0.0]);
    assert!(fields[6..].iter().all(|field| field.is_nan()));
    assert!(estimate_raw_ess(Chains { values: &[0.1; 400], count: 4 }).is_nan());
}

#[test]
fn approximates_bulk_ess_of_skewed_antithetic_draws() {
    let values: Vec<f64> = simulate_ar1(8000, 3, -0.5, 1.0).iter().map(|x| x.exp()).collect();
    let (chains, bulk) = (Chains { values: &values, count: 4 }, summarize_chains(&values, 4).ess_bulk);
    assert!(estimate_raw_ess(chains) < 0.6 * bulk);
    assert_near(estimate_symmetrized_ess(chains), bulk, 0.25 * bulk);
}

#[test]
fn returns_nan_symmetrized_ess_when_quantiles_tie() {
    let values: Vec<f64> = simulate_ar1(400, 1, 0.0, 1.0).iter().map(|&x| f64::from(x > 0.5)).collect();
    let chains = Chains { values: &values, count: 4 };
    assert!(estimate_symmetrized_ess(chains).is_nan());
    assert!(estimate_raw_ess(chains) > 0.0);
}

#[test]
fn returns_nan_or_positive_raw_ess_for_edge_cases() {
    for values in generate_edge_case_samples() {
        // Splitting drops the middle draw of a chain of odd length.
        let halves = [&values[..values.len() / 2], &values[values.len().div_ceil(2)..]].concat();
        let is_undefined = values.len() < 6 || halves.iter().any(|value| !value.is_finite());
        let ess = estimate_raw_ess(Chains { values: &values, count: 1 });
        assert!(ess.is_nan() || (!is_undefined && ess > 0.0 && ess.is_finite()), "ESS {ess} for {values:?}");
    }
}

#[test]
fn propagates_nan_to_every_field() {
    let mut values = simulate_ar1(400, 1, 0.0, 1.0);
    values[17] = f64::NAN;
    assert!(list_fields(&summarize_chains(&values, 4)).iter().all(|field| field.is_nan()));
}

#[test]
fn returns_infinite_rhat_for_distinct_constant_chains() {
    assert_eq!(summarize_chains(&[[0.0; 200], [1.0; 200]].concat(), 2).rhat, f64::INFINITY);
}

#[test]
fn computes_median_of_edge_cases_without_panic() {
    let mut summarizer = Summariser::default();
    for values in generate_edge_case_samples() {
        for count in [0, 2, 3, 500] {
            summarizer.summarize_chains(Chains { values: &values, count });
            estimate_raw_ess(Chains { values: &values, count });
            estimate_symmetrized_ess(Chains { values: &values, count });
        }
        summarizer.summarize_weighted(&values, &Weights::from_logs(&values));
        summarizer.summarize_weighted(&values, &Weights::from_logs(&[0.0; 403]));
        let median = summarizer.summarize_chains(Chains { values: &values, count: 1 }).median;
        if values.len() % 2 == 1 && !values.iter().any(|value| value.is_nan()) {
            let mut sorted = values.clone();
            sorted.sort_by(f64::total_cmp);
            assert_eq!(median, sorted[values.len() / 2]);
        }
    }
}

#[test]
fn summarizes_small_weighted_sample() {
    let weights = Weights::from_logs(&[0.2, 0.0, 0.1, 0.7].map(f64::ln));
    let summary = Summariser::default().summarize_weighted(&[2.0, f64::NAN, 1.0, 4.0], &weights);
    let squared_error: f64 = 0.04 * 1.69 + 0.01 * 5.29 + 0.49 * 0.49;
    let expected = [3.3, (1.21f64 / 0.46).sqrt(), 1.0, 4.0, 4.0, squared_error.sqrt(), 1.0 / 0.54];
    for (actual, expected) in list_fields(&summary).into_iter().zip(expected) {
        assert_near(actual, expected, 1e-12);
    }
    assert!(summary.rhat.is_nan());
}

#[test]
fn returns_sample_size_as_ess_for_equal_weights() {
    let values = simulate_ar1(1000, 3, 0.0, 1.0);
    let summary = Summariser::default().summarize_weighted(&values, &Weights::from_logs(&[-900.0; 1000]));
    assert_near(summary.sd, summarize_chains(&values, 1).sd, 1e-12);
    assert_near(summary.ess_bulk, 1000.0, 1e-9);
    assert_near(summary.ess_tail, 1000.0, 1e-6);
}

#[test]
fn calibrates_weighted_mcse_over_replicates() {
    // Uniform draws weighted to Beta(3, 1), whose mean is 3/4.
    let mut summarizer = Summariser::default();
    let squared_score = |values: &[f64]| {
        let log_weights: Vec<f64> = values.iter().map(|value| 2.0 * value.ln()).collect();
        let summary = summarizer.summarize_weighted(values, &Weights::from_logs(&log_weights));
        ((summary.mean - 0.75) / summary.mcse).powi(2)
    };
    let mean_square = generate_uniforms(800 * 400, 11).chunks(400).map(squared_score).sum::<f64>() / 800.0;
    assert_near(mean_square, 1.0, 4.0 * (2.0f64 / 800.0).sqrt());
}
