//! The schemes that resample, with tests for their common implementation errors.

use std::assert_matches;
use std::iter::zip;
use std::sync::Arc;

use essaim_math::{LANES, Lanes, Mask, Stream};
use essaim_pmc::{AdaptationTarget, Context, Error, Population, Resampling, Scheme, Settings, WeightDiagnostic};
use essaim_target::Proposal;

use crate::censored::build_censored;
use crate::models::{self, logistic, logit_beta_log_pdf, normal_log_pdf};
use crate::test_target::{TestTarget, assert_rms_z_score};

/// Twice the standard error of a mean at an ESS of 2000, in posterior standard deviations.
const MAX_SE: f64 = 0.045;
/// The completion schemes add a tail error, which is accepted up to 0.15.
const MAX_HEAVY_TAILED_SE: f64 = 0.16;
const RESAMPLINGS: [Resampling; 4] =
    [Resampling::Multinomial, Resampling::Residual, Resampling::Stratified, Resampling::Systematic];

fn build_settings(scheme: Scheme) -> Settings {
    Settings {
        scheme,
        adaptation_target: AdaptationTarget { ess: 2000.0, cost_budget: f64::INFINITY },
        ..Settings::default()
    }
}

fn assert_accurate(target: &TestTarget, settings: &Settings) -> Population {
    let has_heavy_tail = matches!(settings.scheme, Scheme::Completion | Scheme::RaoBlackwell);
    let max_se = if has_heavy_tail { MAX_HEAVY_TAILED_SE } else { MAX_SE };
    let result = target.run_scheme(settings, 1);
    result.assert_accurate(&format!("{} with {settings:?}", target.name), max_se);
    result.population
}

fn create_population(target: &TestTarget, scheme: Scheme) -> Result<Population, Error> {
    Population::new(&mut target.clone(), &build_settings(scheme), Stream::new(1), Context::default())
}

/// A uniform proposal for a probability whose logit is coordinate 0. Its lower bound is the current value if that
/// is above a threshold, and 0 otherwise.
#[derive(Clone)]
struct UniformProposal(f64);

impl UniformProposal {
    fn compute_lower_bound(&self, from: &[Lanes]) -> Lanes {
        from[0].map(|x| if logistic(x) > self.0 { logistic(x) } else { 0.0 })
    }
}

impl Proposal for UniformProposal {
    fn coordinates(&self) -> &[usize] {
        &[0]
    }
    fn draw(&mut self, from: &[Lanes], to: &mut [Lanes], stream: &mut Stream) {
        to[0] = self
            .compute_lower_bound(from)
            .map(|lower_bound| -((lower_bound + (1.0 - lower_bound) * stream.uniform()).recip() - 1.0).ln());
    }
    fn log_density(&mut self, from: &[Lanes], to: &[Lanes]) -> Lanes {
        to[0].map(|x| logit_beta_log_pdf(x.into(), 1.0, 1.0).0)
            - self.compute_lower_bound(from).map(|lower_bound| (1.0 - lower_bound).ln())
    }
    fn covers_support(&mut self, from: &[Lanes]) -> Mask {
        self.compute_lower_bound(from).mask_where(|lower_bound| lower_bound == 0.0)
    }
    fn clone_box(&self) -> Box<dyn Proposal> {
        Box::new(self.clone())
    }
}

/// A probability with the user's proposal, and a normal with none.
fn build_binomial(threshold: f64) -> TestTarget {
    let mut target =
        TestTarget::new("binomial", 2, 30.0, |x| logit_beta_log_pdf(x[0], 20.0, 31.0) + normal_log_pdf(x[1], 0.0));
    target.proposals = Some(Arc::new(move || vec![Box::new(UniformProposal(threshold))]));
    target.with_exact_values(0.0, 20.0 / 51.0).with_output(|x| logistic(x[0]))
}

#[test]
fn matches_exact_values_with_importance_and_local_schemes() {
    assert_accurate(&models::build_two_modes(), &build_settings(Scheme::Importance));
    for target in [models::build_coal_changepoint(), models::build_truncated_normal(), build_binomial(1.0)] {
        for scheme in [Scheme::Importance, Scheme::Local] {
            assert_accurate(&target, &build_settings(scheme));
        }
    }
}

/// One random walk for two narrow modes is inefficient enough that about one run in six has a diagnostic.
#[test]
fn matches_exact_values_on_two_modes_in_most_local_runs() {
    let results = (1..=8).map(|seed| models::build_two_modes().run_scheme(&build_settings(Scheme::Local), seed));
    let accepted: Vec<_> = results.filter(|result| result.diagnostic.is_none()).collect();
    assert!(accepted.len() > 4, "only {} of 8 runs have no diagnostic", accepted.len());
    for result in accepted {
        result.assert_accurate("two modes with the local scheme", MAX_SE);
    }
}

#[test]
fn matches_exact_values_under_sum_constraint_with_local_scheme() {
    // The target is uniform on the 66 triples of counts with a sum of 10.
    let uniform = TestTarget::new("compositions", 0, 50.0, |_| 0.0.into()).with_exact_values(66f64.ln(), 10.0 / 3.0);
    assert_accurate(&models::build_constrained_counts(uniform, 10, vec![10.0; 3]), &build_settings(Scheme::Local));
}

/// A known limit: a random walk on eight constrained counts has an ESS per draw below 0.002.
#[test]
fn reports_inefficient_local_scheme() {
    let result = models::build_fermi_poisson().run_scheme(&build_settings(Scheme::Local), 1);
    assert_matches!(result.diagnostic, Some(WeightDiagnostic::NoProposal(_)));
    assert!(result.z_scores.iter().all(|z| z.abs() < 4.0), "{:?}", result.z_scores);
}

#[test]
fn increases_ess_by_rao_blackwellization() {
    let compute_median_ess = |scheme| {
        let mut rounds = assert_accurate(&build_censored(1), &build_settings(scheme)).rounds();
        rounds.sort_by(|a, b| a.ess.total_cmp(&b.ess));
        rounds[rounds.len() / 2].ess
    };
    assert!(compute_median_ess(Scheme::RaoBlackwell) > 1.3 * compute_median_ess(Scheme::Completion));
}

#[test]
fn matches_direct_weights_with_low_rank_factors() {
    let [low_rank, direct] = [1, 3].map(|block_count| {
        let settings = Settings { particle_count: Some(136), ..build_settings(Scheme::RaoBlackwell) };
        let (mut target, context) = (build_censored(block_count), Context::default());
        Population::new(&mut target, &settings, Stream::new(4), context).unwrap().draw(&mut target, 1, context).unwrap()
    });
    let differences =
        zip(low_rank.log_weights, direct.log_weights).flat_map(|(low_rank, direct)| (low_rank - direct).0);
    assert!(differences.map(f64::abs).sum::<f64>() < 1e-9);
}

#[test]
fn reports_coordinate_without_conditional() {
    let mut target = build_censored(3);
    let build_conditionals = target.conditionals.clone().unwrap();
    target.conditionals = Some(Arc::new(move || build_conditionals().into_iter().take(2).collect()));
    assert_eq!(create_population(&target, Scheme::Completion).unwrap_err(), Error::NoConditional("x[6]".into()));
}

#[test]
fn resamples_without_bias_and_skips_zero_weights() {
    let (weights, mut stream) = ([0.0, 0.53, 0.02, 0.0, 0.3, 0.15, 0.0], Stream::new(1));
    for resampling in RESAMPLINGS {
        let mut counts = [0.0; 7];
        (0..2000).flat_map(|_| resampling.choose(&weights, 10, &mut stream)).for_each(|index| counts[index] += 1.0);
        assert_eq!(counts.iter().sum::<f64>(), 20_000.0);
        for (count, weight) in zip(counts, weights) {
            assert!(
                (count - 20_000.0 * weight).abs() <= 4.0 * (20_000.0 * weight).sqrt(),
                "{resampling:?}: {counts:?}"
            );
        }
    }
}

#[test]
fn reports_proposal_with_partial_support() {
    assert_eq!(
        create_population(&build_binomial(0.0), Scheme::Local).unwrap_err(),
        Error::PartialProposal("x[1]".into())
    );
    // This proposal misses part of the support only from the rare particles above 0.55.
    assert_eq!(
        build_binomial(0.55).run_scheme(&build_settings(Scheme::Local), 1).diagnostic,
        Some(WeightDiagnostic::PartialProposal("x[1]".into()))
    );
    assert_matches!(create_population(&build_binomial(1.0), Scheme::Mixture), Err(Error::InvalidSettings(_)));
}

/// Coordinates resampled apart would leave the narrow ridge, and nearly every later step would have no weight.
#[test]
fn resamples_coordinates_jointly() {
    let ridge = TestTarget::new("ridge", 2, 30.0, |x| normal_log_pdf(x[0], 0.0) + normal_log_pdf(x[1] - x[0], 12.0));
    let target = ridge.with_exact_values(0.0, 1.0).with_output(|x| x[0] * x[1]);
    for resampling in RESAMPLINGS {
        let population = assert_accurate(&target, &Settings { resampling, ..build_settings(Scheme::Local) });
        assert!(population.rounds().last().unwrap().perplexity > 0.2);
    }
}

/// Under a uniform proposal, the weight of a point is its beta density. That fails if the
/// weights belong to the points from before resampling, or if a Metropolis step moves a point after it is proposed.
#[test]
fn weights_proposed_points_before_resampling() {
    let mut target = build_binomial(1.0).with_output(|x| x[0]);
    target.space.continuous_count = 1;
    target.density = Arc::new(|x| logit_beta_log_pdf(x[0], 20.0, 31.0));
    let draws = create_population(&target, Scheme::Local).unwrap().draw(&mut target, 4000, Context::default()).unwrap();
    let mut tail_count = 0.0;
    for (weights, points) in zip(&draws.log_weights, &draws.outputs) {
        for lane in 0..LANES {
            // A point whose weight is negligible is recorded with none, and with another's values.
            if weights[lane] == f64::NEG_INFINITY {
                tail_count += 1.0;
                continue;
            }
            let x = points[lane].into();
            assert!(
                (weights[lane] - (logit_beta_log_pdf(x, 20.0, 31.0) - logit_beta_log_pdf(x, 1.0, 1.0)).0).abs() < 1e-9
            );
            tail_count += f64::from(logistic(points[lane]) > 0.75);
        }
    }
    // The points follow the proposal, which puts a quarter of them where the posterior has no mass.
    assert!((tail_count - 1000.0).abs() < 4.0 * 750f64.sqrt(), "{tail_count}");
}

/// Schemes can be compared only at equal precision, so their standard errors must be calibrated.
#[test]
fn reports_calibrated_standard_errors_with_local_scheme() {
    let settings = Settings { particle_count: Some(256), ..build_settings(Scheme::Local) };
    assert_rms_z_score(&build_binomial(1.0), &settings, 30, 1.0);
}

/// A known limit: the assumed tail of the weights makes these standard errors about twice the actual errors.
#[test]
fn reports_conservative_standard_errors_with_rao_blackwellization() {
    let settings = Settings { particle_count: Some(256), ..build_settings(Scheme::RaoBlackwell) };
    assert_rms_z_score(&build_censored(1), &settings, 30, 0.5);
}
