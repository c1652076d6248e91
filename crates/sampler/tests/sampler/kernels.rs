use essaim_math::{Lanes, Stream, columns};
use essaim_sampler::{Method, Settings};

use crate::mock_target::MockTarget;
use crate::support::*;

#[test]
fn continuous_kernels_sample_skewed_correlated_pair() {
    for kernel in ["hmc", "nuts", "slice", "one-at-a-time", "random-walk", "independent"] {
        println!("{kernel}");
        let mut sampler = warm_up(&build_skewed_pair(), &build_mcmc_settings(&[kernel]));
        assert_skewed_pair(&sampler.advance(3000));
        assert_eq!(collect_kernel_names(&sampler), [kernel]);
        assert_eq!(sampler.diagnostics(), []);
    }
}

#[test]
fn composes_kernels_in_sweep() {
    let mut sampler = warm_up(&build_skewed_pair(), &build_mcmc_settings(&["nuts:x[1]", "slice"]));
    assert_skewed_pair(&sampler.advance(3000));
    assert_eq!(collect_kernel_names(&sampler), ["nuts", "slice"]);
}

#[test]
fn gibbs_samples_correlated_normal_pair() {
    let mut target =
        MockTarget::new(2, |x, _| -(x[0] * x[0] - 1.6 * x[0] * x[1] + x[1] * x[1]) / 0.72).without_gradient();
    target.correlation = Some(0.8);
    let mut sampler = warm_up(&target, &build_mcmc_settings(&[]));
    assert_moments(&sampler.advance(2000), 1, 0.0, 1.0);
    assert_eq!(collect_kernel_names(&sampler), ["gibbs"]);
}

#[test]
fn hastings_ratio_corrects_asymmetric_proposal() {
    let measure_z_score = |declared_shift| {
        let mut target = build_standard_normal(1);
        target.proposal_shifts = Some((0.4, declared_shift));
        compute_z_score(&warm_up(&target, &build_mcmc_settings(&[])).advance(2000), 0, |x| x, 0.0)
    };
    assert!(measure_z_score(0.4) < TOLERANCE);
    assert!(measure_z_score(0.3) > TOLERANCE);
}

#[test]
fn samples_integer_distributions_within_bounds() {
    // A Poisson count, a Bernoulli variable, and a categorical variable with weights 1 to 6.
    let target = MockTarget::new(0, |x, _| compute_poisson_log_pmf(x[0], 40.0) + x[2].ln()).with_integers(&[
        (0.0, f64::INFINITY),
        (0.0, 1.0),
        (1.0, 6.0),
    ]);
    for kernels in [&[][..], &["slice"], &["one-at-a-time"], &["random-walk"], &["independent"]] {
        println!("{kernels:?}");
        let batch = warm_up(&target, &build_mcmc_settings(kernels)).advance(2000);
        assert_moments(&batch, 0, 40.0, 40.0);
        assert!(compute_z_score(&batch, 1, |x| x, 0.5) < TOLERANCE);
        assert_moments(&batch, 2, 13.0 / 3.0, 20.0 / 9.0);
        assert!(
            pool_chains(&batch, 2).iter().all(|category| (1.0..=6.0).contains(category) && category.fract() == 0.0)
        );
    }
}

#[test]
fn samples_mixed_continuous_and_integer_target() {
    // An exponential rate on the log scale, and a Poisson count with that rate, which is then geometric.
    let target = MockTarget::new(1, |x, gradient| {
        gradient[0] = 1.0 + x[1] - 2.0 * x[0].exp();
        x[0] - x[0].exp() + compute_poisson_log_pmf(x[1], x[0].exp())
    });
    for method in [Method::Mcmc, Method::Auto] {
        let batch = warm_up(
            &target.clone().with_integers(&[(0.0, f64::INFINITY)]),
            &Settings { method, ..build_mcmc_settings(&[]) },
        )
        .advance(4000);
        assert_moments(&batch, 0, LOG_EXPONENTIAL_MOMENTS.0, LOG_EXPONENTIAL_MOMENTS.1);
        assert_moments(&batch, 1, 1.0, 2.0);
    }
}

#[test]
fn samples_density_without_gradient() {
    for method in [Method::Mcmc, Method::Auto] {
        assert_skewed_pair(
            &warm_up(&build_skewed_pair().without_gradient(), &Settings { method, ..build_mcmc_settings(&[]) })
                .advance(2000),
        );
    }
}

#[test]
fn selects_independence_sampler_for_expensive_gradient_free_density() {
    let mut sampler = warm_up(&build_skewed_pair().with_gradient_cost(1e5).without_gradient(), &Settings::default());
    assert_skewed_pair(&sampler.advance(3000));
    assert_eq!(collect_kernel_names(&sampler), ["independent"]);
}

#[test]
fn adapts_metric_to_heterogeneous_scales() {
    let get_scale = |coordinate: usize| 10_f64.powi(coordinate as i32 % 7 - 3);
    let target = MockTarget::new(60, move |x, gradient| {
        let compute_term = |coordinate: usize| {
            let value = x[coordinate] / get_scale(coordinate);
            gradient[coordinate] = (1.0 - value.exp()) / get_scale(coordinate);
            value - value.exp()
        };
        (0..x.len()).map(compute_term).sum()
    });
    for kernel in ["hmc", "nuts"] {
        let batch = warm_up(&target, &build_mcmc_settings(&[kernel])).advance(400);
        (0..7).for_each(|coordinate| {
            assert_moments(
                &batch,
                coordinate,
                LOG_EXPONENTIAL_MOMENTS.0 * get_scale(coordinate),
                LOG_EXPONENTIAL_MOMENTS.1 * get_scale(coordinate).powi(2),
            )
        });
    }
}

#[test]
fn adapts_low_rank_metric_to_stiff_direction() {
    // Standard normals whose sum is also observed as 0, with a standard deviation of 0.1.
    let mut target = MockTarget::new(200, |x, gradient| {
        let sum: f64 = x.iter().sum();
        gradient.iter_mut().zip(x).for_each(|(derivative, x)| *derivative = -x - 100.0 * sum);
        x.iter().map(|x| -0.5 * x * x).sum::<f64>() - 50.0 * sum * sum
    });
    target.space.output_count = 2;
    let mut sampler = warm_up(&target, &build_mcmc_settings(&[]));
    let before = sampler.statistics().gradients;
    assert_moments(&sampler.advance(300), 0, 0.0, 1.0 - 100.0 / 20_001.0);
    // A diagonal metric would need about 150 gradients for each draw.
    assert!(sampler.statistics().gradients - before < 300 * 8 * 20, "{:?}", sampler.plan());
}

#[test]
fn does_not_count_support_boundary_as_divergence() {
    let mut target = MockTarget::new(1, |x, gradient| {
        gradient[0] = -x[0];
        if x[0] > 0.0 { -0.5 * x[0] * x[0] } else { f64::NEG_INFINITY }
    });
    target.space.has_support_boundary = true;
    for kernel in ["hmc", "nuts"] {
        let mut sampler = warm_up(&target, &build_mcmc_settings(&[kernel]));
        assert_moments(
            &sampler.advance(3000),
            0,
            std::f64::consts::FRAC_2_PI.sqrt(),
            1.0 - std::f64::consts::FRAC_2_PI,
        );
        assert_eq!((sampler.statistics().divergences, sampler.diagnostics()), (0, vec![]));
    }
}

#[test]
fn rejects_and_counts_undefined_densities() {
    let target = MockTarget::new(1, |x, _| x[0].ln() - x[0]).without_gradient();
    for kernel in ["slice", "random-walk", "one-at-a-time"] {
        let mut sampler = warm_up(&target, &build_mcmc_settings(&[kernel]));
        assert_moments(&sampler.advance(3000), 0, 2.0, 2.0);
        assert!(sampler.statistics().undefined > 0);
    }
}

#[test]
fn delayed_rejection_samples_funnel_neck() {
    let target = MockTarget::new(3, |x, gradient| {
        let (precision, squares) = ((-2.0 * x[0]).exp(), x[1] * x[1] + x[2] * x[2]);
        gradient.copy_from_slice(&[precision * squares - 2.0 - x[0], -precision * x[1], -precision * x[2]]);
        -0.5 * (x[0] * x[0] + precision * squares) - 2.0 * x[0]
    });
    let batch = warm_up(&target, &build_mcmc_settings(&["hmc"])).advance(4000);
    assert_moments(&batch, 0, 0.0, 1.0);
    assert!(compute_z_score(&batch, 0, |x| f64::from(x < -2.0), 0.022_750_131_948) < TOLERANCE);
}

#[test]
fn fill_normal_generates_uncorrelated_standard_normals() {
    let mut values = vec![Lanes::ZERO; 100_001];
    columns::fill_normal(&mut values, &mut Stream::new(3));
    let count = 8.0 * values.len() as f64;
    for (power, moment, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
        let mean = values.iter().map(|value| value.map(|x| x.powi(power)).sum()).sum::<f64>() / count;
        assert!((mean - moment).abs() < TOLERANCE * (variance / count).sqrt(), "moment {power} is {mean}");
    }
    assert!(columns::dot(&values[1..], &values).sum().abs() < TOLERANCE * count.sqrt());
    assert!(values.iter().map(|value| value[0] * value[1]).sum::<f64>().abs() < TOLERANCE * (count / 8.0).sqrt());
}
