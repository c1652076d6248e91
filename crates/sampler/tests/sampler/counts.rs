use std::sync::Arc;

use essaim_sampler::{InitStrategy, compute_count_marginal};

use crate::mock_target::MockTarget;
use crate::support::*;

/// Poisson counts whose initial values have all of `total` in the last. Given their sum they are multinomial.
/// `factors` is `None` for a target without count factors, and otherwise says whether they are constant.
pub fn build_poisson_counts(rates: &'static [f64], total: f64, factors: Option<bool>) -> MockTarget {
    let target = MockTarget::new(0, move |x, _| {
        x.iter().zip(rates).map(|(&count, &rate)| compute_poisson_log_pmf(count, rate)).sum()
    });
    let mut target = target.with_integers(&vec![(0.0, total); rates.len()]);
    target.space.sum_constraints = vec![(0..rates.len()).collect()];
    target.initial_integers = (1..=rates.len()).map(|count| if count == rates.len() { total } else { 0.0 }).collect();
    target.factors = factors.map(|are_constant| {
        (Arc::new(move |count: usize, x: &[f64]| compute_poisson_log_pmf(x[count], rates[count])) as _, are_constant)
    });
    target
}

#[test]
fn samples_multinomial_from_sum_constrained_poisson_counts() {
    let cases = [
        (30.0, Some(true), "unit-moves"),
        (30.0, Some(false), "trades"),
        (30.0, None, "trades"),
        (1e7, Some(true), "trades"),
    ];
    for (total, factors, kernel) in cases {
        println!("{total} {factors:?}");
        let mut sampler =
            warm_up(&build_poisson_counts(&[1.0, 2.0, 3.0, 4.0], total, factors), &build_mcmc_settings(&[]));
        let batch = sampler.advance(1000);
        assert_eq!(collect_kernel_names(&sampler), [kernel]);
        for (count, probability) in [(0, 0.1), (3, 0.4)] {
            assert_moments(&batch, count, total * probability, total * probability * (1.0 - probability));
        }
        assert_eq!((0..4).map(|count| batch.column(count, 5)[999]).sum::<f64>(), total);
    }
}

#[test]
fn unit_transfer_mixes_parity_of_equal_rate_counts() {
    let batch = warm_up(&build_poisson_counts(&[1.0, 1.0], 10.0, Some(true)), &build_mcmc_settings(&[])).advance(1000);
    assert!(compute_z_score(&batch, 0, |count| count % 2.0, 0.5) < TOLERANCE);
}

#[test]
fn matches_exact_marginal_of_bounded_counts() {
    // Binomial counts with one probability are hypergeometric given their total: 6 drawn from 4 + 5 + 6.
    const TRIAL_COUNTS: [f64; 3] = [4.0, 5.0, 6.0];
    let log_factor = |count: usize, x: &[f64]| {
        -libm::lgamma(x[count] + 1.0) - libm::lgamma(TRIAL_COUNTS[count] - x[count] + 1.0) - 40.0 * x[count]
    };
    let mut target = MockTarget::new(0, move |x, _| (0..3).map(|count| log_factor(count, x)).sum())
        .with_integers(&TRIAL_COUNTS.map(|trial_count| (0.0, trial_count)));
    (target.space.sum_constraints, target.initial_integers, target.factors) =
        (vec![vec![0, 1, 2]], vec![4.0, 2.0, 0.0], Some((Arc::new(log_factor) as _, true)));

    let expected = [462.0, 1848.0, 1980.0, 660.0, 55.0].map(|combination_count| combination_count / 5005.0);
    let convolved = compute_count_marginal(&target, "x[1]").unwrap();
    assert_eq!((convolved.min_value, convolved.probabilities.len()), (0.0, expected.len()));
    let batch = warm_up(&target, &build_mcmc_settings(&[])).advance(2000);
    for (value, (expected, convolved)) in expected.into_iter().zip(convolved.probabilities).enumerate() {
        assert!((convolved - expected).abs() < 1e-12);
        assert!(compute_z_score(&batch, 0, |count| f64::from(count == value as f64), expected) < TOLERANCE);
    }
}

#[test]
fn replicate_chains_converge_with_one_transfer_per_draw() {
    let sampler = warm_up(&build_poisson_counts(&[1.0, 3.0], 20.0, Some(true)), &build_mcmc_settings(&[]));
    let mut replicates = sampler.replicate_chains(2001, &InitStrategy::Common, 4).unwrap();
    assert!(pool_chains(&replicates.advance(1), 1).iter().all(|&count| count >= 19.0));
    replicates.skip(300);
    let last = pool_chains(&replicates.advance(1), 1);
    assert_eq!(last.len(), 2001);
    assert!((last.iter().sum::<f64>() / 2001.0 - 15.0).abs() < TOLERANCE * (3.75_f64 / 2001.0).sqrt());
}
