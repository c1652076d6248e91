//! Count models, whose likelihoods have plateaus on the log and logit scales.

use super::super::case::{Case, Hint, Parameter};
use super::super::densities::{log_add_exp, log_choose, log_factorial, log_logistic, saturating_exp, softplus};
use super::super::priors::{draw_positive_prior, draw_probability_prior, draw_real_prior, draw_wide_prior};
use super::super::random::Random;
use super::{compute_mean, format_loop};

fn sum_log_factorials(counts: &[f64]) -> f64 {
    counts.iter().copied().map(log_factorial).sum()
}

/// One Poisson rate or binomial probability. The counts are often all at a bound.
pub fn generate_rate(random: &mut Random) -> Case {
    if random.draw_bool(0.5) {
        let (rate, exposure) = (random.draw_log_uniform(1e-3, 1e5), random.draw_log_uniform(1e-3, 1e3));
        let y = random.draw_vector(&[2, 5, 30], |random| random.draw_poisson(rate * exposure));
        let (count, total, constant) = (y.len() as f64, y.iter().sum::<f64>(), sum_log_factorials(&y));
        let prior = draw_positive_prior(random, "rate", (total + 0.5) / count / exposure);
        return Case::new(format_loop(&format!("y[i] ~ dpois(rate * {exposure:?})")), [prior], move |x| {
            total * (x[0] + exposure.ln()) - count * exposure * saturating_exp(x[0]) - constant
        })
        .with_data("y", y);
    }
    let (trial_count, probability) = (random.choose(&[1.0, 10.0, 1000.0]), random.choose(&[0.0, 1e-3, 0.3, 0.98, 1.0]));
    let y = random.draw_vector(&[2, 5, 30], |random| random.draw_binomial(trial_count, probability));
    let (total, success_count) = (trial_count * y.len() as f64, y.iter().sum::<f64>());
    let constant: f64 = y.iter().map(|&y| log_choose(trial_count, y)).sum();
    let prior = draw_probability_prior(random, "p", (success_count + 0.5) / (total + 1.0));
    Case::new(format_loop(&format!("y[i] ~ dbin(p, {trial_count})")), [prior], move |x| {
        constant + success_count * log_logistic(x[0]) + (total - success_count) * log_logistic(-x[0])
    })
    .with_data("y", y)
}

/// Counts that may be equidispersed, so that the likelihood is flat in a large size `r`.
pub fn generate_negative_binomial(random: &mut Random) -> Case {
    let (mean, size) = (random.draw_log_uniform(1.0, 12.0), random.choose(&[1.0, 5.0, 1e4, 1e4]));
    let mut y = random.draw_vector(&[8, 20, 60], |random| {
        let rate = random.draw_gamma(size, size / mean);
        random.draw_poisson(rate)
    });
    y[0] = y[0].max(1.0);
    let relations = random.choose(&[
        "y[i] ~ dnegbin(r / (r + m), r)",
        "y[i] ~ dnegbin(r / (r + m), r)",
        "y[i] ~ dpois(m * effect[i]); effect[i] ~ dgamma(r, r)",
    ]);
    let priors = [draw_positive_prior(random, "r", 5.0), draw_positive_prior(random, "m", compute_mean(&y))];
    let log_likelihood = build_negative_binomial_likelihood(&y);
    Case::new(format_loop(relations), priors, move |x| log_likelihood(x[0], x[1])).with_data("y", y)
}

/// Returns the log likelihood as a function of the log size and the log mean.
pub fn build_negative_binomial_likelihood(y: &[f64]) -> impl Fn(f64, f64) -> f64 + use<> {
    let (count, total, constant) = (y.len() as f64, y.iter().sum::<f64>(), sum_log_factorials(y));
    // Γ(r + y) / Γ(r) is the product of r + j over j < y.
    let exceedance_counts: Vec<f64> = (0..)
        .map(|j| y.iter().filter(|&&y| y > f64::from(j)).count() as f64)
        .take_while(|&count| count > 0.0)
        .collect();
    move |log_size, log_mean| {
        let log_size = log_size.min(300.0);
        let size = log_size.exp();
        let factors = exceedance_counts.iter().enumerate().skip(1).map(|(j, count)| count * (size + j as f64).ln());
        exceedance_counts[0] * log_size + factors.sum::<f64>() + total * log_logistic(log_mean - log_size)
            - count * size * softplus(log_mean - log_size)
            - constant
    }
}

/// Zero-inflated binomial or Poisson counts, with a latent indicator for each.
pub fn generate_occupancy(random: &mut Random) -> Case {
    let (occupancy, detection) = (random.choose(&[0.3, 0.6, 0.9, 1.0]), random.draw_uniform(0.1, 0.7));
    let (visit_count, is_binomial) = (random.choose(&[2.0, 3.0, 6.0]), random.draw_bool(0.6));
    let mut y = random.draw_vector(&[10, 30, 60], |random| match (random.draw_bool(occupancy), is_binomial) {
        (false, _) => 0.0,
        (true, true) => random.draw_binomial(visit_count, detection),
        (true, false) => random.draw_poisson(visit_count * detection),
    });
    y[0] = y[0].max(1.0);
    let occupancy_prior = draw_probability_prior(random, "psi", occupancy.min(0.9));
    if is_binomial {
        return build_occupancy(y, visit_count, [occupancy_prior, draw_probability_prior(random, "p", detection)]);
    }
    let (total, constant, log_mixture) = (y.iter().sum::<f64>(), sum_log_factorials(&y), build_zero_inflation(&y));
    let priors = [occupancy_prior, draw_positive_prior(random, "rate", visit_count * detection)];
    Case::new(format_loop("z[i] ~ dbern(psi); y[i] ~ dpois(rate * z[i])"), priors, move |x| {
        log_mixture(x[0], -saturating_exp(x[1])) + total * x[1] - constant
    })
    .with_data("y", y)
}

/// Returns the log likelihood, less each count's odds against 0, given the logit of `psi` and ln P(y = 0 | z = 1).
fn build_zero_inflation(y: &[f64]) -> impl Fn(f64, f64) -> f64 + use<> {
    let (count, zero_count) = (y.len() as f64, y.iter().filter(|&&y| y == 0.0).count() as f64);
    move |logit, log_zero| {
        let log_occupied_zero = log_logistic(logit) + log_zero;
        (count - zero_count) * log_occupied_zero + zero_count * log_add_exp(log_occupied_zero, log_logistic(-logit))
    }
}

pub fn build_occupancy(y: Vec<f64>, visit_count: f64, priors: [Parameter; 2]) -> Case {
    let constant: f64 = y.iter().map(|&y| log_choose(visit_count, y)).sum();
    let (total, log_mixture) = (y.iter().sum::<f64>(), build_zero_inflation(&y));
    Case::new(format_loop(&format!("z[i] ~ dbern(psi); y[i] ~ dbin(p * z[i], {visit_count})")), priors, move |x| {
        log_mixture(x[0], visit_count * log_logistic(-x[1])) + total * x[1] + constant
    })
    .with_data("y", y)
}

/// Logistic or Poisson regression on an uncentered covariate. The responses may be separated.
pub fn generate_generalized_linear(random: &mut Random) -> Case {
    let (origin, spread) = random.choose(&[(0.0, 1.0), (0.0, 1.0), (1.8, 0.1), (50.0, 10.0), (2000.0, 5.0)]);
    let covariate = random.draw_vector(&[4, 6, 8], |random| random.draw_normal(origin, spread));
    let (is_logistic, trial_count) = (random.draw_bool(0.6), random.choose(&[1.0, 5.0, 50.0]));
    let effect = random.draw_sign() * random.draw_log_uniform(0.3, if is_logistic { 20.0 } else { 3.0 });
    let level = random.draw_uniform(-2.0, if is_logistic { 2.0 } else { 6.0 });
    let predictors = covariate.iter().map(|x| level + effect * (x - origin) / spread);
    let y: Vec<f64> = if is_logistic {
        predictors.map(|predictor| random.draw_binomial(trial_count, log_logistic(predictor).exp())).collect()
    } else {
        predictors.map(|predictor| random.draw_poisson(predictor.exp())).collect()
    };
    let (relations, constant) = if is_logistic {
        let constant = y.iter().map(|&y| log_choose(trial_count, y)).sum();
        (format!("logit(p[i]) <- a + b * x[i]; y[i] ~ dbin(p[i], {trial_count})"), constant)
    } else {
        ("log(m[i]) <- a + b * x[i]; y[i] ~ dpois(m[i])".to_owned(), -sum_log_factorials(&y))
    };
    let slope = draw_real_prior(random, "b", effect / spread, 1.0 / spread).with_hint(0.0, 1.0 / spread);
    let intercept = draw_wide_prior(random, "a", level - effect * origin / spread);
    let rows: Vec<(f64, f64)> = covariate.iter().copied().zip(y.iter().copied()).collect();
    Case::new(format_loop(&relations), [slope, intercept], move |x| {
        let terms = rows.iter().map(|&(covariate, y)| {
            let predictor = x[1] + x[0] * covariate;
            // The linear term keeps a slope where the exponential saturates.
            let mean = || saturating_exp(predictor) * (predictor - 299.0).max(1.0);
            y * predictor - if is_logistic { trial_count * softplus(predictor) } else { mean() }
        });
        constant + terms.sum::<f64>()
    })
    .with_conditional_hint(move |x| Hint { center: level - x[0] * origin, scale: 1.0 + (x[0] * spread).abs() })
    .with_data("x", covariate)
    .with_data("y", y)
}
