//! Running a sampler, and comparing its averages with exact values.

use std::ops::ControlFlow;

use essaim_sampler::{Batch, Error, Method, Sampler, Settings};
use essaim_statistics::{Chains, estimate_raw_ess};

use crate::mock_target::MockTarget;

/// In standard errors.
pub const TOLERANCE: f64 = 4.5;

pub fn build_mcmc_settings(kernels: &[&str]) -> Settings {
    let kernels = kernels.iter().map(|choice| choice.parse().unwrap()).collect();
    Settings { method: Method::Mcmc, kernels, seed: 1, ..Settings::default() }
}

pub fn try_warm_up(target: &MockTarget, settings: &Settings) -> Result<Sampler, Error> {
    Sampler::warm_up(target, settings, 1, &mut |_| ControlFlow::Continue(()))
}

pub fn warm_up(target: &MockTarget, settings: &Settings) -> Sampler {
    try_warm_up(target, settings).unwrap()
}

pub fn collect_kernel_names(sampler: &Sampler) -> Vec<String> {
    sampler.statistics().kernels.into_iter().map(|kernel| kernel.kernel).collect()
}

pub fn pool_chains(batch: &Batch, output: usize) -> Vec<f64> {
    (0..batch.chains()).flat_map(|chain| batch.column(output, chain)).copied().collect()
}

/// The error of the mean of `transform`, in standard errors. The chains must have mixed well enough for a reliable standard error.
pub fn compute_z_score(batch: &Batch, output: usize, transform: impl Fn(f64) -> f64, expected: f64) -> f64 {
    let values: Vec<f64> = pool_chains(batch, output).into_iter().map(transform).collect();
    let ess = estimate_raw_ess(Chains { values: &values, count: batch.chains() });
    assert!(ess > 300.0, "output {output} has an ESS of {ess}");
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64;
    (mean - expected).abs() / (variance / ess).sqrt()
}

#[track_caller]
pub fn assert_moments(batch: &Batch, output: usize, mean: f64, variance: f64) {
    let errors =
        [compute_z_score(batch, output, |x| x, mean), compute_z_score(batch, output, |x| (x - mean).powi(2), variance)];
    assert!(errors.iter().all(|&error| error < TOLERANCE), "output {output} is off by {errors:?} standard errors");
}

/// The log of an exponential variable has this mean and variance.
pub const LOG_EXPONENTIAL_MOMENTS: (f64, f64) = (-std::f64::consts::EULER_GAMMA, 1.644_934_066_848_226_4);

/// The log of an exponential variable, and a normal with 100 times that as its mean and a standard deviation of 50.
pub fn build_skewed_pair() -> MockTarget {
    MockTarget::new(2, |x, gradient| {
        let residual = (x[1] - 100.0 * x[0]) / 50.0;
        (gradient[0], gradient[1]) = (1.0 - x[0].exp() + 2.0 * residual, -residual / 50.0);
        x[0] - x[0].exp() - 0.5 * residual * residual
    })
}

#[track_caller]
pub fn assert_skewed_pair(batch: &Batch) {
    let (mean, variance) = LOG_EXPONENTIAL_MOMENTS;
    assert_moments(batch, 0, mean, variance);
    assert_moments(batch, 1, 100.0 * mean, 1e4 * variance + 2500.0);
}

pub fn build_standard_normal(dimension: usize) -> MockTarget {
    MockTarget::new(dimension, |x, gradient| {
        gradient.iter_mut().zip(x).for_each(|(derivative, x)| *derivative = -x);
        x.iter().map(|x| -0.5 * x * x).sum()
    })
}

pub fn compute_poisson_log_pmf(count: f64, rate: f64) -> f64 {
    count * rate.ln() - rate - libm::lgamma(count + 1.0)
}
