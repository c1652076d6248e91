//! The default scheme.

use std::assert_matches;
use std::sync::Arc;

use essaim_math::{LANES, Lanes, Stream};
use essaim_pmc::{
    AdaptationTarget, Context, Error, Population, Settings, WeightDiagnostic, diagnose_weights, fit_proposal,
};

use crate::models::{self, normal_log_pdf};
use crate::test_target::{TestTarget, assert_rms_z_score};

const ADAPTATION_TARGET: AdaptationTarget = AdaptationTarget { ess: 4000.0, cost_budget: f64::INFINITY };

/// Twice the standard error of a mean at an ESS of 4000, in posterior standard deviations.
const MAX_SE: f64 = 0.032;

/// Returns the evaluation count.
fn assert_accurate(target: &TestTarget) -> f64 {
    let result = target.run_scheme(&Settings::default(), 1);
    result.assert_accurate(target.name, MAX_SE);
    result.population.evaluation_count() as f64
}

#[test]
fn fits_non_gaussian_targets_within_budget() {
    let log_counts: Vec<f64> =
        models::build_evidence_cases().iter().map(|target| assert_accurate(target).ln()).collect();
    assert!((log_counts.iter().sum::<f64>() / log_counts.len() as f64).exp() < 20_000.0);
}

#[test]
fn fits_discrete_truncated_and_heavy_tailed_targets() {
    for target in models::build_irregular_cases() {
        assert_accurate(&target);
    }
}

#[test]
fn fits_targets_without_gradient() {
    for mut target in [models::build_two_modes(), models::build_banana(), models::build_vague_regression()] {
        target.space.gradient_cost = None;
        assert_accurate(&target);
    }
}

#[test]
fn limits_adaptation_of_expensive_near_normal_target() {
    for target in [models::build_log_gamma_product(13, 200.0, 2e4), models::build_regression(29, 2000.0, 2e4)] {
        // The mode search tests both tails of each coordinate, whatever adaptation does.
        let tail_test_count = (2 * LANES * target.space.dimension()) as f64;
        let evaluation_count = assert_accurate(&target) - tail_test_count;
        assert!(evaluation_count < 6500.0, "{}: {evaluation_count} evaluations", target.name);
    }
}

#[test]
fn reports_calibrated_standard_errors() {
    for target in [models::build_near_boundary(), models::build_coal_changepoint()] {
        assert_rms_z_score(&target, &Settings::default(), 40, 1.0);
    }
}

/// A run on a centered funnel may have a diagnostic. Any other must be accurate, and there must be one.
#[test]
fn fits_centered_funnel_or_reports_diagnostic() {
    let results = (0..3).map(|seed| models::build_eight_schools(true).run_scheme(&Settings::default(), seed));
    let accepted: Vec<_> = results.filter(|result| result.diagnostic.is_none()).collect();
    assert!(!accepted.is_empty(), "every run has a diagnostic");
    for result in accepted {
        result.assert_accurate("centered funnel", 2.0 * MAX_SE);
    }
}

#[test]
fn rejects_draws_dominated_by_rounding_error() {
    // Beyond 6, the density is the difference of two huge numbers that should be equal.
    let target = TestTarget::new("cancelling", 1, 10.0, |x| {
        let huge = if x[0].0.abs() > 6.0 { x[0].0 * 1e20 } else { 0.0 };
        normal_log_pdf(x[0], 0.0) + (huge / 3.0 * 7.0 - huge * 7.0 / 3.0)
    });
    assert_accurate(&target);
}

#[test]
fn aborts_infeasible_fit_early() {
    let adaptation_target = AdaptationTarget { cost_budget: 5e7, ..ADAPTATION_TARGET };
    let fit = fit_proposal(
        &mut models::build_log_gamma_product(60, 0.3, 500.0),
        adaptation_target,
        &mut Stream::new(1),
        Context::default(),
    )
    .unwrap();
    assert_matches!(fit.diagnostic, Some(WeightDiagnostic::CostExceeded | WeightDiagnostic::NoProposal(_)));
    assert!(fit.cost < 0.4 * adaptation_target.cost_budget, "{}", fit.cost);
}

#[test]
fn draws_match_log_densities_and_satisfy_sum_constraint() {
    let (mut stream, mut target) = (Stream::new(2), models::build_fermi_binomial());
    let mixture = fit_proposal(&mut target, ADAPTATION_TARGET, &mut stream, Context::default()).unwrap().mixture;
    let (mut points, mut drawn, mut evaluated) = (vec![Lanes::ZERO; 8 * 50], [Lanes::ZERO; 50], [Lanes::ZERO; 50]);
    mixture.draw(&mut points, &mut drawn, &mut stream);
    mixture.log_densities(&points, &mut evaluated);
    let feasible_draws: Vec<_> =
        (0..50 * LANES).map(|i| (i / LANES, i % LANES)).filter(|&(g, l)| drawn[g][l].is_finite()).collect();
    assert!(feasible_draws.len() > 300);
    for (group, lane) in feasible_draws {
        assert_eq!(drawn[group][lane], evaluated[group][lane]);
        assert_eq!(points[8 * group..][..8].iter().map(|count| count[lane]).sum::<f64>(), 30.0);
    }
}

#[test]
fn fits_discrete_coordinate_with_large_variance() {
    let mut target = TestTarget::new("wide", 0, 20.0, |x| normal_log_pdf(x[0] - 5e6, -2.0 * 1e5f64.ln()))
        .with_exact_values(0.0, 5e6);
    target.space.discrete_bounds = vec![(0.0, f64::INFINITY)];
    target.initializer = Arc::new(|_, stream| vec![stream.below(10_000_000) as f64]);
    assert_accurate(&target);
}

#[test]
fn returns_exact_evidence_in_zero_dimensions() {
    let target = TestTarget::new("constant", 0, 1.0, |_| (-3.0).into()).with_output(|_| 1.0);
    let evidence = target.run_scheme(&Settings::default(), 1).population.evidence();
    assert!((evidence.estimate + 3.0).abs() < 1e-12 && evidence.se < 1e-8, "{evidence:?}");
}

#[test]
fn rejects_infeasible_target_and_reports_improper_target() {
    let mut infeasible = TestTarget::new("impossible", 2, 10.0, |_| f64::NAN.into());
    let error = Population::new(&mut infeasible, &Settings::default(), Stream::new(1), Context::default()).unwrap_err();
    assert_eq!(error, Error::NoFeasiblePoint);
    for improper in
        [TestTarget::new("flat", 2, 10.0, |x| normal_log_pdf(x[0], 0.0)), TestTarget::new("rising", 1, 10.0, |x| x[0])]
    {
        assert!(improper.run_scheme(&Settings::default(), 1).diagnostic.is_some(), "{}", improper.name);
    }
}

#[test]
fn distinguishes_heavy_from_light_tailed_weights() {
    let mut stream = Stream::new(3);
    let mut draw_pareto = |shape: f64| Vec::from_iter((0..5000).map(|_| shape * stream.exponential()));
    assert_eq!(diagnose_weights(&draw_pareto(0.2)), None);
    assert_matches!(diagnose_weights(&draw_pareto(1.0)), Some(WeightDiagnostic::HeavyWeights(_)));
    assert!(diagnose_weights(&[draw_pareto(0.1), vec![6.0]].concat()).is_some());
}
