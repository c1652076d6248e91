//! Random models that exposed an error in the compiler or the oracle, or that reach a numerical limit.
//!
//! Each is stored with its data, since a seed's model changes with the generator. The seed also selects the test
//! points. `numerics.rs` tests the compiler's side of each cause at fixed points.

use std::path::Path;

use essaim_data::{ReadOptions, read};

use crate::oracle::{CheckStats, check_against_reference};
use crate::random_models::DRAW_COUNT;

#[track_caller]
fn check_stored_model(seed: u64) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/compiler/regressions/seed-{seed}"));
    let text = std::fs::read_to_string(directory.join("model.bug")).unwrap();
    let data = read(directory.join("data.json"), &ReadOptions::default()).unwrap();
    let mut stats = CheckStats::default();
    assert_eq!(check_against_reference(&text, &data, DRAW_COUNT, seed, &mut stats), Ok(()));
    assert!(stats.density_count > 0 && stats.skipped_model_count == 0, "{stats:?}");
}

/// The Weibull shape is 8e7, so the log survival function at the truncation bound is −∞.
#[test]
fn draws_truncated_weibull_with_large_shape() {
    check_stored_model(830);
}

/// The Weibull shapes are below 1e-3, so the exact draws exceed `f64::MAX`.
#[test]
fn accepts_overflow_of_weibull_draws_with_small_shape() {
    check_stored_model(7251);
    check_stored_model(10978);
}

/// The second shape of `dbetabin` is 1e-26, and the count equals the number of trials.
#[test]
fn evaluates_beta_binomial_with_small_shape() {
    check_stored_model(1820);
}

/// The censoring interval of `p7[2]` contains its truncation bound, where the log survival function is −1e12.
#[test]
fn differentiates_censored_weibull_truncated_in_far_tail() {
    check_stored_model(11241);
}

/// A logistic distribution is truncated 1e24 scale units from its location.
#[test]
fn detects_cancellation_in_truncated_density() {
    check_stored_model(10276);
}

/// `b8 * u9[i]` is within 4e-13 of 1, and the product prevents fusion of the probit link.
#[test]
fn detects_cancellation_in_unfused_probability() {
    check_stored_model(16705);
}

/// `r5 < 0.37 * r5 + (1 - 0.37) * r5` is false in real arithmetic, but can be true in the interpreter's.
#[test]
fn detects_comparison_decided_by_rounding() {
    check_stored_model(14035);
}

/// Given `b2 = 0`, the full conditional of `p4` is its flat prior, so `p4` must not be marginalized.
#[test]
fn detects_improper_full_conditional() {
    check_stored_model(13298);
}

/// `r5` is censored at `r6`, which is also its mean, and both are marginalized.
#[test]
fn marginalizes_variable_censored_at_marginalized_parent() {
    check_stored_model(6091);
}

/// A censored Poisson count has a mean of 587.
#[test]
fn enumerates_count_with_large_mean() {
    check_stored_model(6555);
}

/// `p4` is censored at `p6`, which is not its parent, and both are marginalized.
#[test]
fn marginalizes_variables_censored_at_shared_bound() {
    check_stored_model(8055);
}
