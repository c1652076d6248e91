//! Models with discrete parameters, whose states a single-site update may be unable to connect.

use super::super::case::{Case, Transform};
use super::super::densities::{
    lgamma, log_beta_function, log_choose, log_factorial, log_gamma_of_log, log_logistic, log_normal,
    log_normal_sample, saturating_exp,
};
use super::super::priors::{
    ScalePrior, build_bernoulli, build_discrete, build_parameter, draw_real_prior, draw_vague_precision,
};
use super::super::random::{Random, round_to_digits};
use super::{compute_cross_product, compute_mean, format_loop};

/// The log of the integral of `rate^total * exp(-rate * exposure)` under a gamma prior.
fn integrate_gamma_poisson([shape, rate]: [f64; 2], total: f64, exposure: f64) -> f64 {
    shape * rate.ln() - lgamma(shape) + lgamma(shape + total) - (shape + total) * (rate + exposure).ln()
}

/// Returns a prior probability that offsets `log_bayes_factor`, as users of pseudo-priors choose it.
fn draw_balancing_probability(random: &mut Random, log_bayes_factor: f64) -> f64 {
    let logit = random.draw_uniform(-2.0, 2.0) - log_bayes_factor;
    round_to_digits(log_logistic(logit.clamp(-12.0, 12.0)).exp(), 7)
}

/// Carlin and Chib's choice between two models, each of which has one parameter.
pub fn generate_pseudo_prior(random: &mut Random) -> Case {
    let covariate = random.draw_vector(&[5, 20, 50], |random| random.draw_log_uniform(0.3, 5.0));
    // The precision of each pseudo-prior, relative to that of the posterior.
    let concentration = random.choose(&[1.0, 1.0, 0.2, 3.0]);
    if random.draw_bool(0.5) {
        return generate_normal_choice(random, covariate, concentration);
    }
    let rate = random.draw_log_uniform(0.5, 10.0);
    let mut y: Vec<f64> = covariate.iter().map(|x| random.draw_poisson(rate * x.powf(1.5))).collect();
    y[0] = y[0].max(1.0);
    let (total, prior) = (y.iter().sum::<f64>(), [random.choose(&[0.001, 0.001, 0.1, 1.0]); 2]);
    let exposures = [1, 2].map(|power| covariate.iter().map(|x| x.powi(power)).sum::<f64>());
    let pseudo_priors =
        exposures.map(|exposure| [total, exposure].map(|value| round_to_digits(concentration * value, 3)));
    let [first, second] = exposures.map(|exposure| integrate_gamma_poisson(prior, total, exposure));
    let log_bayes_factor = second - first + covariate.iter().zip(&y).map(|(x, y)| y * x.ln()).sum::<f64>();
    let probability = draw_balancing_probability(random, log_bayes_factor);
    build_poisson_choice(y, covariate, probability, [[prior, pseudo_priors[0]], [pseudo_priors[1], prior]])
}

/// `priors[j][z]` holds the shape and the rate of the prior of `rate[j + 1]` given `z`.
pub fn build_poisson_choice(y: Vec<f64>, covariate: Vec<f64>, probability: f64, priors: [[[f64; 2]; 2]; 2]) -> Case {
    let total: f64 = y.iter().sum();
    let exposures = [1, 2].map(|power| covariate.iter().map(|x| x.powi(power)).sum::<f64>());
    let constants = [1.0, 2.0]
        .map(|power| covariate.iter().zip(&y).map(|(x, &y)| power * y * x.ln() - log_factorial(y)).sum::<f64>());
    let [first, second] = [0, 1].map(|index| {
        build_parameter(&format!("rate[{}]", index + 1), "", Transform::Log, |_| 0.0)
            .with_hint((total / exposures[index]).ln(), total.powf(-0.5))
    });
    let relations = format_loop("y[i] ~ dpois((1 - z) * rate[1] * x[i] + z * rate[2] * pow(x[i], 2))")
        + "\nfor (j in 1:2) { rate[j] ~ dgamma(shape[j, z + 1], inverse.scale[j, z + 1]) }";
    let select = |index: usize| priors.map(|row| row.map(|prior| prior[index]).to_vec()).to_vec();
    Case::new(relations, [build_bernoulli("z", probability), first, second], move |x| {
        let state = x[0] as usize;
        let log_priors =
            [0, 1].map(|index| log_gamma_of_log(x[index + 1], priors[index][state][0], priors[index][state][1]));
        log_priors[0] + log_priors[1] + constants[state] + total * x[state + 1]
            - exposures[state] * saturating_exp(x[state + 1])
    })
    .with_data("shape", select(0))
    .with_data("inverse.scale", select(1))
    .with_data("x", covariate)
    .with_data("y", y)
}

fn generate_normal_choice(random: &mut Random, covariate: Vec<f64>, concentration: f64) -> Case {
    let (slope, precision) = (random.draw_sign() * random.draw_log_uniform(0.5, 100.0), draw_vague_precision(random));
    let data_precision = round_to_digits((slope * random.draw_log_uniform(0.3, 3.0)).powi(-2), 2);
    let (sd, count) = (data_precision.powf(-0.5), covariate.len() as f64);
    let y: Vec<f64> = covariate.iter().map(|x| random.draw_normal(slope * x.powf(1.5), sd)).collect();
    // Each model's least-squares estimate, sum of squared covariates, and residual sum of squares.
    let fits = [1, 2].map(|power| {
        let rows = covariate.iter().map(|x| x.powi(power)).zip(&y);
        let weight: f64 = rows.clone().map(|(x, _)| x * x).sum();
        let estimate = rows.clone().map(|(x, y)| x * y).sum::<f64>() / weight;
        (estimate, weight, rows.map(|(x, y)| (y - estimate * x).powi(2)).sum::<f64>())
    });
    let (mut means, mut precisions) = ([[0.0; 2]; 2], [[precision; 2]; 2]);
    for (index, (estimate, weight, _)) in fits.into_iter().enumerate() {
        means[index][1 - index] = round_to_digits(estimate, 3);
        precisions[index][1 - index] = round_to_digits(concentration * weight * data_precision, 2);
    }
    let [first, second] = [0, 1].map(|index| {
        build_parameter(&format!("b[{}]", index + 1), "", Transform::Identity, |_| 0.0)
            .with_hint(fits[index].0, sd / fits[index].1.sqrt())
    });
    let indicator =
        build_bernoulli("z", draw_balancing_probability(random, 0.5 * data_precision * (fits[0].2 - fits[1].2)));
    let relations = format_loop(&format!("y[i] ~ dnorm(b[z + 1] * pow(x[i], z + 1), {data_precision:?})"))
        + "\nfor (j in 1:2) { b[j] ~ dnorm(center[j, z + 1], precision[j, z + 1]) }";
    Case::new(relations, [indicator, first, second], move |x| {
        let state = x[0] as usize;
        let (estimate, weight, square_sum) = fits[state];
        let log_priors =
            [0, 1].map(|index| log_normal(x[index + 1] - means[index][state], -0.5 * precisions[index][state].ln()));
        log_priors[0]
            + log_priors[1]
            + log_normal_sample(count, square_sum + weight * (x[state + 1] - estimate).powi(2), sd.ln())
    })
    .with_data("center", means.map(Vec::from).to_vec())
    .with_data("precision", precisions.map(Vec::from).to_vec())
    .with_data("x", covariate)
    .with_data("y", y)
}

/// An indicator that multiplies an effect, or that chooses between a spike and a slab for its prior.
pub fn generate_selection(random: &mut Random) -> Case {
    let (sd, length) = (random.draw_log_uniform(0.05, 50.0), random.choose(&[5, 20, 100]));
    let (count, error) = (length as f64, sd / (length as f64).sqrt());
    let effect = random.draw_sign() * random.draw_uniform(0.0, 6.0) * error;
    let y = random.draw_vector(&[length], |random| random.draw_normal(effect, sd));
    let (mean, square_sum) = (compute_mean(&y), compute_cross_product(&y, &y));
    let log_likelihood =
        move |effect: f64, log_sd| log_normal_sample(count, square_sum + count * (effect - mean).powi(2), log_sd);
    let indicator = build_bernoulli("z", random.choose(&[0.5, 0.5, 0.1, 0.99]));
    let ScalePrior { parameter, exponent } = ScalePrior::draw(random, sd);
    let case = if random.draw_bool(0.6) {
        let effect = draw_real_prior(random, "b", mean, error);
        let scale = ScalePrior { parameter, exponent }.with_residual(mean - effect.hints[0].center);
        Case::new(format_loop("y[i] ~ dnorm(z * b, tau)"), [indicator, scale.parameter, effect], move |x| {
            log_likelihood(x[0] * x[2], exponent * x[1])
        })
    } else {
        let spike = round_to_digits((error * random.draw_log_uniform(1e-3, 0.5)).powi(-2), 1);
        let precisions = [spike, draw_vague_precision(random)];
        let effect = build_parameter("b", "dnorm(0, precision[z + 1])", Transform::Identity, |_| 0.0)
            .with_hint(0.0, spike.powf(-0.5))
            .with_hint(mean, error);
        Case::new(format_loop("y[i] ~ dnorm(b, tau)"), [indicator, parameter, effect], move |x| {
            log_likelihood(x[2], exponent * x[1]) + log_normal(x[2], -0.5 * precisions[x[0] as usize].ln())
        })
        .with_data("precision", precisions.to_vec())
    };
    case.with_data("y", y)
}

/// One change of a Poisson rate, in counts that have none, one or two. The rates are integrated in closed form.
pub fn generate_change_point(random: &mut Random) -> Case {
    let (length, rate) = (random.choose(&[12, 30, 90]), random.draw_log_uniform(0.5, 500.0));
    let (changed_rate, segment_count) = (rate * random.choose(&[1.0, 1.3, 3.0]), random.choose(&[2, 3]));
    let rates = (0..length).map(|index| if index * segment_count / length == 1 { changed_rate } else { rate });
    let y: Vec<f64> = rates.map(|rate| random.draw_poisson(rate)).collect();
    let prior @ [shape, inverse_scale] = random.choose(&[[0.001, 0.001], [0.1, 0.1], [1.0, 1.0], [1.0, 0.01]]);
    let (values, constant) = (y.clone(), y.iter().copied().map(log_factorial).sum::<f64>());
    let relations = format_loop("y[i] ~ dpois(rate[1 + step(i - k - 0.5)])")
        + &format!("\nfor (j in 1:2) {{ rate[j] ~ dgamma({shape:?}, {inverse_scale:?}) }}");
    let change = build_discrete("k", "dcat(weight[])", [1.0, length as f64], move |_| -(length as f64).ln());
    Case::new(relations, [change], move |x| {
        let integrate = |segment: &[f64]| integrate_gamma_poisson(prior, segment.iter().sum(), segment.len() as f64);
        let (before, after) = values.split_at(x[0] as usize);
        integrate(before) + integrate(after) - constant
    })
    .with_integrated("rate")
    .with_data("weight", vec![1.0 / length as f64; length])
    .with_data("y", y)
}

/// Binomial counts with unknown size and probability. The probability is integrated in closed form.
pub fn generate_population_size(random: &mut Random) -> Case {
    let (size, probability) = (random.draw_log_uniform(10.0, 300.0).round(), random.draw_uniform(0.1, 0.9));
    let y = random.draw_vector(&[2, 5, 15], |random| random.draw_binomial(size, probability));
    let (first, second) = random.choose(&[(1.0, 1.0), (0.5, 0.5), (2.0, 8.0), (30.0, 3.0)]);
    let (mean, lower) = ((size * random.draw_log_uniform(0.3, 10.0)).round(), y.iter().copied().fold(0.0, f64::max));
    let prior = if random.draw_bool(0.5) {
        let bounds = [lower, 3.0 * (mean + lower) + 50.0];
        build_discrete("N", &format!("dpois({mean})"), bounds, move |n| n * mean.ln() - mean - log_factorial(n))
    } else {
        let success = round_to_digits(1.0 / (1.0 + mean), 2);
        let log_prior = move |n: f64| success.ln() + n * (-success).ln_1p();
        build_discrete("N", &format!("dnegbin({success:?}, 1)"), [lower, 3.0 * lower + 20.0 * mean], log_prior)
    };
    let (values, count, total) = (y.clone(), y.len() as f64, y.iter().sum::<f64>());
    Case::new(format!("{}\np ~ dbeta({first:?}, {second:?})", format_loop("y[i] ~ dbin(p, N)")), [prior], move |x| {
        values.iter().map(|&y| log_choose(x[0], y)).sum::<f64>() - log_beta_function(first, second)
            + log_beta_function(first + total, second + count * x[0] - total)
    })
    .with_integrated("p")
    .with_data("y", y)
}

pub fn generate_weighted_total(random: &mut Random) -> Case {
    let (mean, unit) = (random.draw_log_uniform(2.0, 12.0), random.choose(&[1.0, 10.0, 100.0]));
    let sizes = random.draw_vector(&[2, 3], |random| (unit + random.draw_uniform(0.0, 8.0)).round());
    let (exact_total, precision) =
        (sizes.iter().map(|size| size * random.draw_poisson(mean)).sum(), random.choose(&[100.0, 1.0, 0.04]));
    let total = random.draw_normal(exact_total, f64::powf(precision, -0.5));
    build_weighted_total(sizes, mean, total, precision)
}

/// Poisson counts whose weighted total is measured.
pub fn build_weighted_total(sizes: Vec<f64>, mean: f64, total: f64, precision: f64) -> Case {
    let upper = (mean + 8.0 * mean.sqrt() + 8.0).round();
    let counts = (1..=sizes.len()).map(|index| {
        let log_prior = move |n: f64| n * mean.ln() - mean - log_factorial(n);
        build_discrete(&format!("n[{index}]"), &format!("dpois({mean:?})"), [0.0, upper], log_prior)
    });
    let weights = sizes.clone();
    Case::new(format!("total ~ dnorm(inprod(size[], n[]), {precision:?})"), counts.collect::<Vec<_>>(), move |x| {
        log_normal(total - weights.iter().zip(x).map(|(size, count)| size * count).sum::<f64>(), -0.5 * precision.ln())
    })
    .with_data("size", sizes)
    .with_data("total", total)
}
