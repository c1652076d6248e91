//! Evidence from exact draws of posteriors that no proposal covers.

use essaim_math::{Lanes, Stream};
use essaim_pmc::{AnnealingResult, Context, WeightDiagnostic, estimate_evidence_by_annealing};

use crate::models::{self, normal_log_pdf};
use crate::test_target::TestTarget;

fn run_annealing(target: &mut TestTarget, se: f64, draw: impl FnMut(&mut Stream) -> Vec<f64>) -> AnnealingResult {
    run_annealing_with_budget(1e10, target, se, draw)
}

fn run_annealing_with_budget(
    budget: f64,
    target: &mut TestTarget,
    se: f64,
    mut draw: impl FnMut(&mut Stream) -> Vec<f64>,
) -> AnnealingResult {
    let mut stream = Stream::new(1);
    let draw_group = |_| {
        let lanes: [Vec<f64>; 8] = std::array::from_fn(|_| draw(&mut stream));
        Vec::from_iter((0..lanes[0].len()).map(|i| Lanes::from_fn(|lane| lanes[lane][i])))
    };
    let points: Vec<Lanes> = (0..200).flat_map(draw_group).collect();
    estimate_evidence_by_annealing(target, &points, se, budget, &mut stream, Context::default()).unwrap()
}

fn assert_accurate(result: &AnnealingResult, log_evidence: f64, se: f64) {
    let evidence = result.evidence;
    assert!(evidence.se <= se && (evidence.estimate - log_evidence).abs() < 4.0 * evidence.se, "{result:?}");
    assert_eq!(result.diagnostic, None);
}

#[test]
fn uses_bridge_sampling_when_sufficient() {
    let result = run_annealing(&mut models::build_log_gamma_product(10, 5.0, 100.0), 0.05, |stream| {
        (0..10).map(|_| stream.ln_gamma(5.0) - 5f64.ln()).collect()
    });
    assert_accurate(&result, 0.0, 0.05);
    assert_eq!(result.evaluation_count, 1600);
}

#[test]
fn refines_schedule_for_skewed_target() {
    let result = run_annealing(&mut models::build_log_gamma_product(24, 0.5, 200.0), 0.07, |stream| {
        (0..24).map(|_| stream.ln_gamma(0.5) + 2f64.ln()).collect()
    });
    assert_accurate(&result, 0.0, 0.07);
    assert!(result.rounds.len() > 1);
}

/// A binary Markov chain, and a continuous coordinate that depends on its first state.
#[test]
fn anneals_dependent_discrete_coordinates() {
    let mut target = TestTarget::new("binary-chain", 1, 50.0, |x| {
        let chain: f64 = x[1..].windows(2).map(|pair| if pair[0].0 == pair[1].0 { 0.8f64 } else { 0.2 }.ln()).sum();
        normal_log_pdf(x[0] - x[1], 0.0) + chain
    });
    target.space.discrete_bounds = vec![(0.0, 1.0); 20];
    let result = run_annealing(&mut target, 0.07, |stream| {
        let mut states = vec![stream.below(2) as f64];
        (0..19).for_each(|i| states.push(if stream.uniform() < 0.8 { states[i] } else { 1.0 - states[i] }));
        [vec![states[0] + stream.normal()], states].concat()
    });
    assert_accurate(&result, 2f64.ln(), 0.07);
    assert!(result.rounds.len() > 1);
}

/// The target is uniform on the counts with a given sum. Their marginals are so skewed that bridge sampling cannot
/// reach the requested error, so the kernel for sum constraints must move them.
#[test]
fn anneals_counts_under_sum_constraint() {
    const CATEGORY_COUNT: usize = 24;
    const SUM: usize = 96;
    let uniform = TestTarget::new("compositions", 0, 50.0, |_| 0.0.into());
    let mut target = models::build_constrained_counts(uniform, SUM, vec![f64::INFINITY; CATEGORY_COUNT]);
    let result = run_annealing_with_budget(2e8, &mut target, 0.075, |stream| {
        // A Pólya urn with one initial ball of each category draws uniform compositions.
        let (mut urn, mut counts) = (Vec::from_iter(0..CATEGORY_COUNT), vec![0.0; CATEGORY_COUNT]);
        for _ in 0..SUM {
            let category = urn[stream.below(urn.len())];
            urn.push(category);
            counts[category] += 1.0;
        }
        counts
    });
    assert_accurate(&result, models::ln_choose((SUM + CATEGORY_COUNT - 1) as f64, SUM as f64), 0.075);
    assert!(result.rounds.len() > 1, "{result:?}");
}

#[test]
fn reports_disagreement_between_directions() {
    let draw = |stream: &mut Stream| (0..150).map(|_| stream.ln_gamma(0.2) + 5f64.ln()).collect();
    let result = run_annealing_with_budget(1e3, &mut models::build_log_gamma_product(150, 0.2, 500.0), 0.05, draw);
    assert_eq!(result.diagnostic, Some(WeightDiagnostic::Disagreement));
    assert!(result.evidence.estimate.abs() < 2.0 * result.evidence.se, "{result:?}");
}
