//! Chains that start from exact draws must still have the exact moments after some transitions. The chains are
//! independent, so the standard errors need no estimate of autocorrelation.

use essaim_math::matrix::Matrix;
use essaim_math::{LANES, Lanes, Stream};
use essaim_mcmc::{
    AdaptationWindow, AdaptiveMetropolis, ChainBatch, ChainState, EfficiencyModel, Gibbs, Hamiltonian, JumpRegion,
    Kernel, KernelKind, MetropolisHastings, ModeJump, PairExchange, Sweep, UnitTransfer,
};
use essaim_target::Target;

use crate::targets::{Distribution, TestTarget};

/// In standard errors.
const TOLERANCE: f64 = 4.5;
const WINDOW_LENGTHS: [usize; 6] = [10, 20, 30, 50, 80, 40];
const BATCH_COUNT: usize = 2000;
const TRANSITION_COUNT: usize = 8;

fn adapt_kernel(kernel: Kernel, target: &mut TestTarget, stream: &mut Stream) -> Sweep {
    let mut sweep = Sweep { kernels: vec![kernel] };
    let mut batch = ChainBatch::new(ChainState::new(target.draw_exact(stream), stream.split()));
    let traced_coordinates = &Vec::from_iter(0..target.space().dimension());
    let efficiency_model = EfficiencyModel { target_ess: 1000.0, storage_cost: 100.0 };
    for (index, length) in WINDOW_LENGTHS.into_iter().enumerate() {
        let is_last = index + 1 == WINDOW_LENGTHS.len();
        let window =
            AdaptationWindow { index, length, is_last, is_multimodal: false, traced_coordinates, efficiency_model };
        sweep.begin_window(&window, target, &mut batch);
        (0..length).for_each(|_| sweep.step(target, &mut batch));
        sweep.end_window(&window, &batch);
        batch.take_stats();
    }
    sweep
}

/// Returns the absolute error of the mean of independent `values`, in standard errors.
fn compute_z_score(values: &[f64], expected: f64) -> f64 {
    let sample_size = values.len() as f64;
    let mean = values.iter().sum::<f64>() / sample_size;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / sample_size;
    if mean == expected { 0.0 } else { (mean - expected).abs() / (variance / sample_size).sqrt() }
}

/// Returns the largest z-score of the means and variances. It panics if the kernel hardly moves, since the identity
/// leaves every distribution invariant.
fn measure_max_z_score(kernel: impl Into<Kernel>, mut target: TestTarget) -> f64 {
    let mut stream = Stream::new(1);
    let mut sweep = adapt_kernel(kernel.into(), &mut target, &mut stream);
    let dimension = target.space().dimension();
    let (mut draws, mut moved_counts) = (vec![Vec::new(); dimension], vec![0; dimension]);
    for _ in 0..BATCH_COUNT {
        let initial_point = target.draw_exact(&mut stream);
        let mut batch = ChainBatch::new(ChainState::new(initial_point.clone(), stream.split()));
        (0..TRANSITION_COUNT).for_each(|_| sweep.step(&mut target, &mut batch));
        for (coordinate, &values) in batch.state.point().iter().enumerate() {
            draws[coordinate].extend(values.0);
            moved_counts[coordinate] += (values - initial_point[coordinate]).mask_where(|change| change != 0.0).count();
        }
    }
    for &coordinate in sweep.kernels[0].coordinates() {
        assert!(moved_counts[coordinate] > BATCH_COUNT * LANES / 5, "moved_counts is {moved_counts:?}");
    }
    let mut z_scores = Vec::new();
    for (values, (mean, variance)) in draws.iter().zip(target.compute_moments()) {
        let squared_deviations: Vec<f64> = values.iter().map(|value| (value - mean).powi(2)).collect();
        z_scores.extend([compute_z_score(values, mean), compute_z_score(&squared_deviations, variance)]);
    }
    assert!(!z_scores.iter().any(|z_score| z_score.is_nan()), "z_scores is {z_scores:?}");
    z_scores.into_iter().fold(0.0, f64::max)
}

#[track_caller]
fn assert_invariant(kernel: impl Into<Kernel>, target: TestTarget) {
    let kernel = kernel.into();
    let name = kernel.name();
    let z_score = measure_max_z_score(kernel, target);
    assert!(z_score < TOLERANCE, "a moment under `{name}` is off by {z_score} standard errors");
}

/// Checks every registered kind that supports all coordinates of `distribution`, and returns their names.
fn check_supported_kinds(distribution: Distribution) -> Vec<&'static str> {
    let (target, mut names) = (TestTarget::new(distribution), Vec::new());
    for kind in KernelKind::ALL {
        if let Ok(kernel) = kind.build_kernel(&target, vec![0, 1]) {
            assert_invariant(kernel, target.clone());
            names.push(kind.name());
        }
    }
    names
}

#[test]
fn unadapted_hamiltonian_kernel_decorrelates_with_covariance_factor() {
    let (mut target, mut stream) = (TestTarget::new(Distribution::SkewedPair), Stream::new(1));
    let std_dev = target.compute_moments()[0].1.sqrt();
    let factor = Matrix::from_row_slice(2, 2, &[std_dev, 0.0, std_dev, 1.0]);
    let build_kernel = |coordinates| Hamiltonian::with_adapted_length(target.space(), coordinates);
    assert!(build_kernel(vec![1]).with_covariance_factor(&factor).is_none());
    let mut sweep = Sweep { kernels: vec![build_kernel(vec![0, 1]).with_covariance_factor(&factor).unwrap().into()] };
    let mut squared_jumps = Lanes::ZERO;
    for _ in 0..BATCH_COUNT {
        let initial_point = target.draw_exact(&mut stream);
        let mut batch = ChainBatch::new(ChainState::new(initial_point.clone(), stream.split()));
        sweep.step(&mut target, &mut batch);
        squared_jumps = squared_jumps + (batch.state.point()[0] - initial_point[0]).map(|jump| jump * jump);
    }
    let autocorrelation = 1.0 - squared_jumps.sum() / (2.0 * std_dev.powi(2) * (BATCH_COUNT * LANES) as f64);
    assert!(autocorrelation < 0.4, "autocorrelation is {autocorrelation}");
}

#[test]
fn registered_kernels_preserve_continuous_distribution() {
    let names = check_supported_kinds(Distribution::SkewedPair);
    assert_eq!(names.len(), KernelKind::ALL.len() - 2, "only the two Gibbs kernels may be missing from {names:?}");
}

#[test]
fn gradient_free_kernels_preserve_integer_distribution() {
    let names = check_supported_kinds(Distribution::IntegerPair);
    for expected in ["random-walk", "independent", "one-at-a-time", "slice"] {
        assert!(names.contains(&expected), "`{expected}` is missing from {names:?}");
    }
}

#[test]
fn mixed_sampler_preserves_distribution() {
    assert_invariant(AdaptiveMetropolis::mixed_sampler(vec![0, 1]), TestTarget::new(Distribution::SkewedPair));
}

#[test]
fn gibbs_preserves_distribution() {
    let target = TestTarget::new(Distribution::SkewedPair);
    assert_invariant(Gibbs::try_new(&target, vec![1]).unwrap(), target);
}

#[test]
fn metropolis_hastings_preserves_distribution_under_asymmetric_proposal() {
    let target = TestTarget::new(Distribution::SkewedPair);
    assert_invariant(MetropolisHastings::new(&target), target);
}

#[test]
fn detects_incorrect_hastings_correction() {
    let mut target = TestTarget::new(Distribution::SkewedPair);
    target.declared_shift -= 0.15;
    assert!(measure_max_z_score(MetropolisHastings::new(&target), target) > TOLERANCE);
}

#[test]
fn unit_transfer_preserves_multinomial_distribution() {
    let target = TestTarget::new(Distribution::Multinomial);
    let mut kernel = UnitTransfer::new(&target, 0).unwrap();
    kernel.set_transfer_count(4);
    assert_invariant(kernel, target);
}

#[test]
fn pair_exchange_preserves_multinomial_distribution_with_and_without_factors() {
    for has_count_factors in [true, false] {
        let mut target = TestTarget::new(Distribution::Multinomial);
        target.has_count_factors = has_count_factors;
        assert_invariant(PairExchange::new(&target, 0), target);
    }
}

#[test]
fn mode_jump_is_invariant_with_overlapping_and_inaccurate_regions() {
    let build_region = |center: [f64; 2], factor: [f64; 4], log_mass| JumpRegion {
        center: center.into(),
        covariance_factor: Matrix::from_row_slice(2, 2, &factor),
        log_mass,
    };
    let regions = vec![
        build_region([0.3, 0.0], [0.6, 0.0, 0.2, 1.0], 0.0),
        build_region([-1.5, -1.0], [1.4, 0.0, 1.0, 1.3], -1.0),
        build_region([0.0, 1.0], [0.5, 0.0, 0.0, 0.7], -2.0),
    ];
    let z_score = measure_max_z_score(ModeJump::new(vec![0, 1], regions), TestTarget::new(Distribution::SkewedPair));
    assert!(z_score < TOLERANCE, "z_score is {z_score}");
}
