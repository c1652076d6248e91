//! One calibration test for each kernel, PMC scheme and compiler pass.

use super::models::*;
use super::{DEFAULT_REPLICATION_COUNT, assert_calibrated};

/// Each case gives a model, its `Options` as JSON, and text in the plan that shows that the tested feature is used.
macro_rules! define_cases {
    ($($test_name:ident: $model:expr, $options_json:expr, $expected_plan:expr;)*) => {$(
        #[test]
        fn $test_name() {
            assert_calibrated(&$model, $options_json, $expected_plan, DEFAULT_REPLICATION_COUNT);
        }
    )*};
}

define_cases! {
    calibrates_gibbs: NORMAL, r#"{"kernel": ["gibbs"]}"#, "Gibbs";
    calibrates_gibbs_with_latent_data: CENSORED_TIMES, r#"{"kernel": ["gibbs"]}"#, "Gibbs";
    calibrates_random_walk: NORMAL, r#"{"kernel": ["random-walk"]}"#, "random walk";
    calibrates_single_site_metropolis: NORMAL, r#"{"kernel": ["one-at-a-time"]}"#, "one at a time";
    calibrates_independence_sampler: NORMAL, r#"{"kernel": ["independent"]}"#, "Student proposal";
    calibrates_slice: NORMAL, r#"{"kernel": ["slice"]}"#, "Slice";
    calibrates_nuts: NORMAL, r#"{"kernel": ["nuts"]}"#, "NUTS";
    calibrates_hmc: NORMAL, r#"{"kernel": ["hmc"]}"#, "Hamiltonian";
    calibrates_user_proposal:
        NORMAL, r#"{"proposal": ["mu ~ dnorm(mu / 2, 1)", "tau ~ dlnorm(log(tau), 1)"]}"#, "proposals given";
    calibrates_fitted_proposal: BIMODAL, "{}", "PMC fitted";
    calibrates_mode_proposal: BIMODAL, r#"{"method": "mcmc"}"#, "modes";
    calibrates_unit_transfer: INDEPENDENT_COUNTS, "{}", "Unit transfers";
    calibrates_pair_exchange: DEPENDENT_COUNTS, "{}", "Exchanges";
    calibrates_collapsed_gibbs: TOPICS, r#"{"kernel": ["collapsed-gibbs"], "ess": 100, "rhat": 1.1}"#, "Collapsed Gibbs";
    calibrates_mixture_pmc: STUDENT_T, r#"{"scheme": "mixture"}"#, "mixture";
    calibrates_importance_sampling: STUDENT_T, r#"{"scheme": "importance"}"#, "Importance";
    calibrates_local_pmc_systematic: STUDENT_T, r#"{"scheme": "local", "resampling": "systematic"}"#, "each particle";
    calibrates_local_pmc_stratified: STUDENT_T, r#"{"scheme": "local", "resampling": "stratified"}"#, "each particle";
    calibrates_completion_pmc:
        CENSORED_TIMES, r#"{"scheme": "completion", "resampling": "multinomial"}"#, "full conditionals";
    calibrates_rao_blackwell_pmc:
        CENSORED_TIMES, r#"{"scheme": "rao-blackwell", "resampling": "residual"}"#, "Rao-Blackwellised";
    calibrates_pruning: PREDICTION, "{}", "drawn forward";
    calibrates_fusion_and_compression: DOSE_RESPONSE, "{}", "sufficient statistics";
    calibrates_gaussian_marginalization: REGRESSION, "{}", "normal given the rest";
    calibrates_variable_elimination: HIDDEN_MARKOV, "{}", "summed out";
    calibrates_count_marginalization: N_MIXTURE, "{}", "as series";
    calibrates_count_windows: DETECTED_COUNTS, "{}", "values that have mass";
    calibrates_count_chain: COUNT_CHAIN, "{}", "values that have mass";
    calibrates_history_states: ENTRY_HISTORY, "{}", "discrete unknowns are summed out";
    calibrates_conjugate_marginalization: CONJUGATE_HIERARCHY, "{}", "conjugate";
    calibrates_clamps: CLAMPED_RATES, r#"{"ess": 100, "rhat": 1.1}"#, "limits of a clamp";
    calibrates_thresholds: DETECTION_TIMES, r#"{"ess": 100, "rhat": 1.1}"#, "compared with a threshold";
    calibrates_censoring: CENSORED_TIMES, "{}", "censored";
    calibrates_bounds_and_sum_constraints: BOUNDED, "{}", "";
    calibrates_simplex_and_matrix_bijectors: COVARIANCE, "{}", "";
    calibrates_whitening: RANDOM_EFFECTS, "{}", "conditional standard deviations";
    calibrates_mixture_noncentering: SPIKE_AND_SLAB, "{}", "discrete parents can switch";
    calibrates_gibbs_after_marginalization: SAMPLED_COUNT, "{}", "normal given the rest";
}

/// The kernel starts only after several windows of warm-up, so its fits are expensive.
#[test]
fn calibrates_relaxed_counts() {
    assert_calibrated(&POPULATION, r#"{"method": "mcmc", "ess": 100, "rhat": 1.1}"#, "are rounded", 40);
}
