//! Posteriors with exact evidence and means: curved, multimodal, funnel-shaped, heavy-tailed, truncated and discrete.

use std::collections::HashMap;
use std::f64::consts::PI;
use std::iter::zip;
use std::sync::Arc;

use essaim_math::vector::LN_SQRT_2PI;
use libm::lgamma;
use serde::Deserialize;

use crate::dual::Dual;
use crate::test_target::TestTarget;

#[derive(Deserialize)]
pub struct Case {
    pub log_evidence: f64,
    pub mean: f64,
    pub data: HashMap<String, Vec<f64>>,
}

pub fn load_case(name: &str) -> Case {
    serde_json::from_str::<HashMap<String, Case>>(include_str!("cases.json")).unwrap().remove(name).unwrap()
}

/// The model of a case in cases.json, whose density is given the named columns of its data.
fn build_from_case<const N: usize>(
    (name, continuous_count, cost): (&'static str, usize, f64),
    columns: [&str; N],
    density: impl Fn(&[Dual], &[Vec<f64>; N]) -> Dual + Send + Sync + 'static,
) -> TestTarget {
    let case = load_case(name);
    let data = columns.map(|column| case.data[column].clone());
    TestTarget::new(name, continuous_count, cost, move |x| density(x, &data))
        .with_exact_values(case.log_evidence, case.mean)
}

pub fn normal_log_pdf(offset: Dual, log_precision: impl Into<Dual>) -> Dual {
    let log_precision = log_precision.into();
    (log_precision - offset.square() * log_precision.exp()) * 0.5 - LN_SQRT_2PI
}

fn normal_log_pdf_sum(offsets: impl ExactSizeIterator<Item = Dual>, log_precision: Dual) -> Dual {
    let count = offsets.len() as f64;
    (log_precision * 0.5 - LN_SQRT_2PI) * count - offsets.map(Dual::square).sum::<Dual>() * log_precision.exp() * 0.5
}

/// The density of the logarithm of a gamma variate.
pub fn log_gamma_log_pdf(x: Dual, shape: f64, rate: f64) -> Dual {
    x * shape - x.exp() * rate + (shape * rate.ln() - lgamma(shape))
}

/// The density of the logit of a beta variate.
pub fn logit_beta_log_pdf(x: Dual, a: f64, b: f64) -> Dual {
    x.ln_logistic() * a + (-x).ln_logistic() * b + (lgamma(a + b) - lgamma(a) - lgamma(b))
}

pub fn ln_choose(n: f64, k: f64) -> f64 {
    lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0)
}

pub fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

pub fn build_near_boundary() -> TestTarget {
    let target = build_from_case(("against-a-bound", 3, 80.0), [], |x, []| {
        let [prevalence, false_positive_rate, sensitivity] = [0, 1, 2].map(|i| x[i].ln_logistic().exp());
        let q = prevalence * (sensitivity - false_positive_rate) + false_positive_rate;
        let prior = logit_beta_log_pdf(x[0], 1.0, 1.0)
            + logit_beta_log_pdf(x[1], 12.0, 388.0)
            + logit_beta_log_pdf(x[2], 45.0, 5.0);
        prior + q.ln() * 31.0 + (-q + 1.0).ln() * 1969.0 + ln_choose(2000.0, 31.0)
    });
    target.with_output(|x| logistic(x[0]))
}

pub fn build_banana() -> TestTarget {
    build_from_case(("banana", 3, 50.0), ["y"], |x, [y]| {
        let prior = normal_log_pdf(x[0], 0.25f64.ln())
            + normal_log_pdf(x[1] - 0.5, 0.25f64.ln())
            + log_gamma_log_pdf(x[2], 2.0, 2.0);
        prior + normal_log_pdf_sum(y.iter().map(|&y| x[0] + x[1].square() - y), x[2])
    })
}

/// A funnel, with its effects centred or not.
pub fn build_eight_schools(is_centered: bool) -> TestTarget {
    let target = build_from_case(("eight-schools", 10, 100.0), ["y", "se"], move |x, [y, se]| {
        let sigma = x[0].exp();
        let prior = x[0] - (sigma.square() / 25.0 + 1.0).ln() + (0.4 / PI).ln() + normal_log_pdf(x[1], 0.04f64.ln());
        let school_log_pdf = |(&b, (&y, se)): (&Dual, (&f64, &f64))| {
            let (effect, prior) = if is_centered {
                (b, normal_log_pdf(b - x[1], x[0] * -2.0))
            } else {
                (x[1] + sigma * b, normal_log_pdf(b, 0.0))
            };
            prior + normal_log_pdf(effect - y, -2.0 * se.ln())
        };
        prior + zip(&x[2..], zip(y, se)).map(school_log_pdf).sum::<Dual>()
    });
    target.with_output(|x| x[0].exp())
}

pub fn build_mixture_labels() -> TestTarget {
    build_from_case(("mixture-labels", 4, 600.0), ["y"], |x, [y]| {
        let prior = normal_log_pdf_sum(x[..2].iter().copied(), 0.04f64.ln().into())
            + logit_beta_log_pdf(x[2], 1.0, 1.0)
            + log_gamma_log_pdf(x[3], 2.0, 2.0);
        let (first, second, half_precision) = (x[2].ln_logistic(), (-x[2]).ln_logistic(), x[3].exp() * 0.5);
        let observation_log_pdf = |&y: &f64| {
            (first - (x[0] - y).square() * half_precision).ln_add(second - (x[1] - y).square() * half_precision)
        };
        prior + y.iter().map(observation_log_pdf).sum::<Dual>() + (x[3] * 0.5 - LN_SQRT_2PI) * y.len() as f64
    })
}

/// Three alternative regressions, with the indicator summed out or left as a coordinate.
pub fn build_model_indicator(is_marginalized: bool) -> TestTarget {
    let mut target = build_from_case(
        ("model-indicator", 7, 200.0),
        ["y", "X", "prior"],
        move |x, [y, covariates, prior_weights]| {
            let prior =
                normal_log_pdf_sum(x[..6].iter().copied(), 0.25f64.ln().into()) + log_gamma_log_pdf(x[6], 1.0, 1.0);
            let model_log_pdf = |m: usize| {
                let offsets = zip(y, covariates.chunks(3)).map(|(&y, row)| x[m] + x[3 + m] * row[m] - y);
                normal_log_pdf_sum(offsets, x[6]) + (prior_weights[m] / prior_weights.iter().sum::<f64>()).ln()
            };
            prior
                + if is_marginalized {
                    model_log_pdf(0).ln_add(model_log_pdf(1)).ln_add(model_log_pdf(2))
                } else {
                    model_log_pdf(x[7].0 as usize)
                }
        },
    );
    if !is_marginalized {
        let initialize_continuous = target.initializer.clone();
        target.space.discrete_bounds = vec![(0.0, 2.0)];
        target.initializer = Arc::new(move |init_scale, stream| {
            [initialize_continuous(init_scale, stream), vec![stream.below(3) as f64]].concat()
        });
    }
    target
}

/// Each effect is standardised by a normal approximation of its own likelihood.
pub fn build_random_effects() -> TestTarget {
    let case = load_case("random-effects-100");
    let approximate_likelihood = |(&n, &k): (&f64, &f64)| {
        let mut b = 0.0;
        for _ in 0..20 {
            b += (k - n * logistic(b) - 1.25 * (b + 0.66)) / (n * logistic(b) * logistic(-b) + 1.25);
        }
        let curvature = n * logistic(b) * logistic(-b);
        [n, k, curvature, curvature * b + k - n * logistic(b), ln_choose(n, k)]
    };
    let rows: Vec<[f64; 5]> = zip(&case.data["n"], &case.data["k"]).map(approximate_likelihood).collect();
    let mut target = TestTarget::new("random-effects-100", 102, 1500.0, move |x| {
        let log_precision = (x[0].ln_logistic() + 5f64.ln()) * -2.0;
        let precision = log_precision.exp();
        let effect = |(&e, &[n, k, curvature, linear, constant]): (&Dual, &[f64; 5])| {
            let log_scale = (precision + curvature).ln() * -0.5;
            let b = (precision * x[1] + linear) / (precision + curvature) + e * log_scale.exp();
            log_scale - (b - x[1]).square() * precision * 0.5 + b * k - b.ln_add(0.0) * n + constant
        };
        let prior = logit_beta_log_pdf(x[0], 1.0, 1.0)
            + normal_log_pdf(x[1], 0.01f64.ln())
            + (log_precision * 0.5 - LN_SQRT_2PI) * 100.0;
        prior + zip(&x[2..], &rows).map(effect).sum::<Dual>()
    });
    target.space.standardised = 2..102;
    target.with_exact_values(case.log_evidence, case.mean).with_output(|x| 5.0 * logistic(x[0]))
}

pub fn build_vague_regression() -> TestTarget {
    build_from_case(("regression-3-vague", 4, 50.0), ["y", "x1", "x2"], |x, [y, first, second]| {
        let prior =
            normal_log_pdf_sum(x[..3].iter().copied(), 1e-6f64.ln().into()) + log_gamma_log_pdf(x[3], 0.001, 0.001);
        prior
            + normal_log_pdf_sum(zip(y, zip(first, second)).map(|(&y, (&a, &b))| x[0] + x[1] * a + x[2] * b - y), x[3])
    })
}

/// The normal-gamma posterior of a regression with correlated coefficients.
pub fn build_regression(coefficients: usize, rows: f64, cost: f64) -> TestTarget {
    TestTarget::new("regression", coefficients + 1, cost, move |x| {
        let offset = |j: usize| if j == 0 { x[0] - 1.0 } else { x[j] - x[j - 1] * 0.7 };
        normal_log_pdf_sum((0..coefficients).map(offset), x[coefficients] + 4.0)
            + log_gamma_log_pdf(x[coefficients], rows / 2.0, rows / 2.0)
    })
    .with_exact_values(0.0, 1.0)
}

pub fn build_two_modes() -> TestTarget {
    build_from_case(("two-modes", 3, 60.0), ["y", "x"], |x, [y, covariate]| {
        let prior = normal_log_pdf(x[0], 0.0625f64.ln())
            + normal_log_pdf(x[1], 0.01f64.ln())
            + log_gamma_log_pdf(x[2], 1.0, 1.0);
        let slope = x[0].exp() - x[0];
        prior
            + normal_log_pdf_sum(
                zip(y, covariate).map(|(&y, &covariate_value)| x[1] + slope * covariate_value - y),
                x[2],
            )
    })
}

/// Counts that sum to `sum`, with the given upper bounds.
pub fn build_constrained_counts(mut target: TestTarget, sum: usize, upper_bounds: Vec<f64>) -> TestTarget {
    target.space.discrete_bounds = upper_bounds.iter().map(|&upper_bound| (0.0, upper_bound)).collect();
    target.space.sum_constraints = vec![(0..upper_bounds.len()).collect()];
    target.initializer = Arc::new(move |_, stream| {
        let mut counts = vec![0.0; upper_bounds.len()];
        while counts.iter().sum::<f64>() < sum as f64 {
            let category = stream.below(counts.len());
            counts[category] = upper_bounds[category].min(counts[category] + 1.0);
        }
        counts
    });
    target
}

pub fn build_fermi_binomial() -> TestTarget {
    let target = build_from_case(("fermi-binomial", 0, 200.0), ["sites", "energy"], |x, [sites, energy]| {
        let level_log_pmf =
            |(k, (&n, &e)): (&Dual, (&f64, &f64))| ln_choose(n, k.0) - e * k.0 + (n - k.0) * (-(-e).exp()).ln_1p();
        zip(x, zip(sites, energy)).map(level_log_pmf).sum::<f64>().into()
    });
    build_constrained_counts(target, 30, load_case("fermi-binomial").data["sites"].clone())
}

pub fn build_fermi_poisson() -> TestTarget {
    let target = build_from_case(("fermi-poisson", 0, 100.0), ["lambda"], |x, [rates]| {
        zip(x, rates).map(|(k, rate)| k.0 * rate.ln() - rate - lgamma(k.0 + 1.0)).sum::<f64>().into()
    });
    build_constrained_counts(target, 40, vec![f64::INFINITY; 8])
}

/// Two log rates and the year of the changepoint.
pub fn build_coal_changepoint() -> TestTarget {
    let constant: f64 = load_case("coal").data["disasters"].iter().map(|y| lgamma(y + 1.0)).sum::<f64>() + 112f64.ln();
    let mut target = build_from_case(("coal", 2, 200.0), ["disasters"], move |x, [years]| {
        let (early, late) = years.split_at(x[2].0 as usize);
        let segment_log_pdf =
            |x: Dual, years: &[f64]| x * (1.0 + years.iter().sum::<f64>()) - x.exp() * (1.0 + years.len() as f64);
        segment_log_pdf(x[0], early) + segment_log_pdf(x[1], late) - constant
    });
    target.space.discrete_bounds = vec![(1.0, 112.0)];
    target.initializer = Arc::new(|_, stream| vec![stream.normal(), stream.normal(), 1.0 + stream.below(112) as f64]);
    target.with_output(|x| x[2])
}

pub fn build_cauchy() -> TestTarget {
    let target =
        TestTarget::new("cauchy", 2, 30.0, |x| -(x[0].square() + 1.0).ln() - PI.ln() + normal_log_pdf(x[1], 0.0));
    target.with_output(|x| x[0].atan())
}

/// A normal truncated at 1 without a bijector, and a Laplace distribution, which is not differentiable at 0.
pub fn build_truncated_normal() -> TestTarget {
    let mut target = TestTarget::new("truncated-normal", 2, 30.0, |x| {
        if x[0].0 < 1.0 { f64::NEG_INFINITY.into() } else { normal_log_pdf(x[0], 0.0) - x[1].abs() - 2f64.ln() }
    });
    target.space.has_support_boundary = true;
    let mass = 0.5 * libm::erfc(0.5f64.sqrt());
    target.with_exact_values(mass.ln(), (-0.5 - LN_SQRT_2PI).exp() / mass)
}

/// Independent log-gamma coordinates, which are skewed when `shape` is small.
pub fn build_log_gamma_product(dimension: usize, shape: f64, cost: f64) -> TestTarget {
    let constant = log_gamma_log_pdf(0.0.into(), shape, shape).0 + shape;
    let target = TestTarget::new("log-gamma-product", dimension, cost, move |x| {
        x.iter().map(|&x| (x - x.exp()) * shape + constant).sum()
    });
    target.with_exact_values(0.0, 1.0).with_output(|x| x[0].exp())
}

/// The models on which the number of evaluations is measured.
pub fn build_evidence_cases() -> Vec<TestTarget> {
    vec![
        build_near_boundary(),
        build_banana(),
        build_eight_schools(false),
        build_mixture_labels(),
        build_model_indicator(true),
        build_random_effects(),
        build_vague_regression(),
        build_regression(50, 154.0, 600.0),
        build_two_modes(),
    ]
}

pub fn build_irregular_cases() -> Vec<TestTarget> {
    vec![
        build_fermi_binomial(),
        build_fermi_poisson(),
        build_coal_changepoint(),
        build_model_indicator(false),
        build_cauchy(),
        build_truncated_normal(),
        build_log_gamma_product(3, 0.3, 50.0),
    ]
}
