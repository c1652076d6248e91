use std::f64::consts::TAU;
use std::iter::zip;

use essaim_statistics::{Chains, Criterion, Dic, Draws, Estimate, Pointwise, Weights, compare_evidence};
use serde::Deserialize;

use crate::draws::{generate_edge_case_samples, generate_uniforms, simulate_ar1};
use crate::{assert_near, load_reference};

/// The fit that `compute_log_likelihood` describes in `reference/generate.R`.
fn score_observations(length: usize, precision: f64, weights: Option<&Weights>) -> Vec<Pointwise> {
    let means = simulate_ar1(4 * length, 20_214, 0.6, 0.8);
    let score = |y: f64| {
        let log_density = |mean: &f64| 0.5 * (precision / TAU).ln() - 0.5 * precision * (y - 0.3 * mean).powi(2);
        let values = &means.iter().map(log_density).collect::<Vec<_>>();
        Pointwise::new(weights.map_or(Chains { values, count: 4 }.into(), |weights| Draws::Weighted(values, weights)))
    };
    simulate_ar1(19, 20_213, 0.0, 1.0).into_iter().chain([9.0]).map(score).collect()
}

#[track_caller]
fn assert_all_near(actual: impl IntoIterator<Item = f64>, expected: &[f64]) {
    let actual: Vec<f64> = actual.into_iter().collect();
    assert_eq!(actual.len(), expected.len());
    zip(actual, expected).for_each(|(actual, &expected)| assert_near(actual, expected, 1e-7));
}

#[test]
fn matches_loo_criteria() {
    #[derive(Deserialize)]
    struct Case {
        length: usize,
        precision: f64,
        loo: Vec<f64>,
        waic: Vec<f64>,
        pareto_k: Vec<f64>,
        difference: Vec<f64>,
    }
    for case in load_reference::<Case>("criteria") {
        let (fit, alternative) =
            (score_observations(case.length, case.precision, None), score_observations(case.length, 0.3, None));
        for (criterion, expected) in [(Criterion::Loo, &case.loo), (Criterion::Waic, &case.waic)] {
            let (elpd, parameters) = (criterion.elpd(&fit), criterion.parameters(&fit));
            assert_all_near([elpd.estimate, elpd.se, parameters.estimate, parameters.se], expected);
        }
        assert_all_near(fit.iter().map(|point| point.pareto_k), &case.pareto_k);
        assert!(fit[0].is_reliable() && !fit[19].is_reliable());
        let difference = Criterion::Loo.difference(&fit, &alternative).unwrap();
        assert_all_near([difference.estimate, difference.se], &case.difference);
        assert_eq!(Criterion::Loo.difference(&fit, &alternative[1..]), None);
    }
}

#[test]
fn matches_loo_weighted_criteria() {
    #[derive(Deserialize)]
    struct Case {
        length: usize,
        precision: f64,
        loo: f64,
        waic: f64,
        pareto_k: Vec<f64>,
    }
    for case in load_reference::<Case>("weighted") {
        let logs: Vec<f64> = simulate_ar1(4 * case.length, 20_215, 0.0, 1.0).iter().map(|value| 0.4 * value).collect();
        let fit = score_observations(case.length, case.precision, Some(&Weights::from_logs(&logs)));
        assert_all_near([Criterion::Loo, Criterion::Waic].map(|c| c.elpd(&fit).estimate), &[case.loo, case.waic]);
        assert_all_near(fit.iter().map(|point| point.pareto_k), &case.pareto_k);
    }
}

#[test]
fn scores_constant_likelihood_exactly() {
    let point = Pointwise::new(Chains { values: &[-1.5; 400], count: 4 }.into());
    assert_all_near([point.loo, point.waic], &[-1.5, -1.5]);
    let point: Pointwise = serde_json::from_str(&serde_json::to_string(&point).unwrap()).unwrap();
    assert!(point.is_reliable());
}

#[test]
fn flags_non_finite_likelihood() {
    for values in generate_edge_case_samples() {
        let draws = Chains { values: &values, count: 1 }.into();
        let point = Pointwise::new(draws);
        assert!(values.iter().all(|value| value.is_finite()) || !point.is_reliable());
        Pointwise::new(Draws::Weighted(&values, &Weights::from_logs(&values)));
        Dic::from_variance(draws);
    }
}

#[test]
fn estimates_dic_with_calibrated_errors() {
    // With two normal parameters the deviance is a constant plus χ²(2): mean 2, variance 4.
    let mut squared_scores = 0.0;
    for uniforms in generate_uniforms(200 * 4000, 3).chunks(4000) {
        let values = &uniforms.iter().map(|u| 100.0 - 2.0 * u.ln()).collect::<Vec<_>>();
        let dic = Dic::from_variance(Chains { values, count: 4 }.into());
        assert_near(dic.penalty.estimate, 2.0, 5.0 * dic.penalty.se);
        squared_scores += ((dic.dic.estimate - 104.0) / dic.dic.se).powi(2);
    }
    assert_near(squared_scores / 200.0, 1.0, 4.0 * (2.0f64 / 200.0).sqrt());
}

#[test]
fn adds_explicit_dic_penalty() {
    let weights = Weights::from_logs(&[0.25, 0.75].map(f64::ln));
    let deviance = Draws::Weighted(&[10.0, 14.0], &weights);
    let dic = Dic::from_penalty(deviance, &[5.0, 1.0]).unwrap();
    assert_all_near(
        [dic.mean_deviance.estimate, dic.penalty.estimate, dic.dic.estimate, dic.dic.se],
        &[13., 2., 15., 0.],
    );
    assert!(Dic::from_penalty(deviance, &[5.0]).is_none());
}

#[test]
fn compares_two_models_by_evidence() {
    let evidences = [Estimate { estimate: -900.0, se: 0.03 }, Estimate { estimate: 3f64.ln() - 900.0, se: 0.04 }];
    let [worse, better] = compare_evidence(&evidences)[..] else { panic!("one result for each model") };
    assert_all_near([worse.log_bayes_factor.estimate, worse.log_bayes_factor.se], &[-3f64.ln(), 0.05]);
    assert_eq!(better.log_bayes_factor, Estimate { estimate: 0.0, se: 0.0 });
    // The derivative of the logistic function is p(1 − p).
    assert_all_near([worse.probability.estimate, worse.probability.se], &[0.25, 0.1875 * 0.05]);
    assert_all_near([better.probability.estimate, better.probability.se], &[0.75, 0.1875 * 0.05]);
    let undefined = compare_evidence(&[evidences[0], evidences[1].times(f64::NAN)]);
    assert!(undefined.iter().all(|model| model.probability.estimate.is_nan()));
}
