use std::assert_matches;
use std::ops::ControlFlow;

use essaim_sampler::{Error, KernelChoice, Method, Sampler, Settings, describe_plan};

use crate::mock_target::MockTarget;
use crate::support::*;

fn get_error_message(target: &MockTarget, kernel: &str) -> String {
    try_warm_up(target, &build_mcmc_settings(&[kernel])).err().unwrap().to_string()
}

#[test]
fn rejects_kernel_for_unsupported_parameter() {
    let mixed = build_standard_normal(1).with_integers(&[(0.0, 3.0)]);
    assert_eq!(
        get_error_message(&mixed, "nuts"),
        "the nuts kernel cannot update x[2]: it takes integer values only, so it has no gradient"
    );
    assert!(get_error_message(&mixed, "gibbs:x[1]").starts_with("the gibbs kernel cannot update x[1]"));
    assert!(get_error_message(&mixed.clone().without_gradient(), "hmc:x[1]").ends_with("the density has no gradient"));
    assert!(
        get_error_message(&mixed, "slice:y").ends_with("`y`, which is not among the sampled unknowns (x (2 elements))")
    );
}

#[test]
fn parses_kernel_choices_and_matches_ranges() {
    let choice: KernelChoice = "slice: a, b[1:2, 3]".parse().unwrap();
    assert_eq!(choice.to_string(), "slice:a,b[1:2,3]");
    assert_eq!("slide".parse::<KernelChoice>(), Err(Error::UnknownKernel("slide".to_owned())));
    let sentences =
        describe_plan(&build_standard_normal(5), &build_mcmc_settings(&["slice:x[2:4]", "random-walk:x[4]"])).unwrap();
    let expected = [
        "Slice sampling updates x (2 elements), one at a time.",
        "A random walk with the covariance of the warm-up draws updates x[4].",
        "Hamiltonian Monte Carlo moves x (2 elements) along the gradient.",
    ];
    assert_eq!(sentences, expected);
}

#[test]
fn rejects_zero_density_and_invalid_settings() {
    let impossible = MockTarget::new(2, |_, _| f64::NEG_INFINITY);
    assert_eq!(
        try_warm_up(&impossible, &build_mcmc_settings(&[])).err(),
        Some(Error::NoInitialValues("x (2 elements)".to_owned()))
    );
    let zero_chains = Settings { chain_count: Some(0), ..build_mcmc_settings(&[]) };
    assert_matches!(try_warm_up(&build_standard_normal(1), &zero_chains).err(), Some(Error::Setting(_)));
}

#[test]
fn progress_callback_cancels_warm_up() {
    let stopped =
        Sampler::warm_up(&build_standard_normal(3), &build_mcmc_settings(&[]), 1, &mut |_| ControlFlow::Break(()));
    assert_eq!(stopped.err(), Some(Error::Cancelled));
}

#[test]
fn returns_exact_evidence_for_zero_dimensions() {
    let mut sampler =
        warm_up(&MockTarget::new(0, |_, _| -3.5), &Settings { method: Method::Pmc, ..Settings::default() });
    assert_eq!(sampler.advance(10).length(), 10);
    let evidence = sampler.statistics().log_evidence.unwrap();
    assert_eq!((evidence.estimate, evidence.se), (-3.5, 0.0));
}

#[test]
fn respects_fixed_warmup_thinning_and_chain_count() {
    for warmup in [0, 1, 7, 50, 333] {
        let settings = Settings {
            warmup_iterations: Some(warmup),
            thin: Some(3),
            chain_count: Some(3),
            ..build_mcmc_settings(&["random-walk"])
        };
        let mut sampler = warm_up(&build_standard_normal(2), &settings);
        let before = sampler.statistics().densities;
        assert_eq!(sampler.advance(20).chains(), 3);
        let after = sampler.statistics();
        assert_eq!((after.warmup, after.thin), (warmup, 3));
        assert_eq!((after.densities - before) / 8, 60 + u64::from(warmup == 0));
    }
}

#[test]
fn bounds_warmup_and_gradient_count_for_normal_posterior() {
    let mut sampler = warm_up(&build_standard_normal(12).with_gradient_cost(1e5), &build_mcmc_settings(&[]));
    let before = sampler.statistics();
    assert!(before.warmup < 100, "{}", before.warmup);
    assert_moments(&sampler.advance(500), 0, 0.0, 1.0);
    assert!(sampler.statistics().gradients - before.gradients <= 500 * 8 * 2);
}

#[test]
fn pmc_returns_weights_and_evidence() {
    let mut sampler = warm_up(&build_standard_normal(3), &Settings { method: Method::Pmc, ..Settings::default() });
    assert_eq!(sampler.advance(1001).log_weights().map(<[f64]>::len), Some(1001));
    let evidence = sampler.statistics().log_evidence.unwrap();
    assert!((evidence.estimate - 1.5 * std::f64::consts::TAU.ln()).abs() < TOLERANCE * evidence.se);
}
