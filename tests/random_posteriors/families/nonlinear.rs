//! Nonlinear models, with several modes, curved ridges or plateaus.

use super::super::case::{Case, Hint, Parameter};
use super::super::densities::{log_logistic, log_normal_sample, saturating_exp};
use super::super::priors::{build_uniform, draw_positive_prior, draw_real_prior};
use super::super::random::{Random, round_to_digits};
use super::{compute_cross_product, compute_mean, format_loop};

/// Normal observations of known precision, whose common mean is `expression` in BUGS and `compute` in Rust.
pub fn build_common_mean(
    y: Vec<f64>,
    precision: f64,
    priors: Vec<Parameter>,
    expression: &str,
    compute: impl Fn(&[f64]) -> f64 + 'static,
) -> Case {
    let (count, mean, square_sum) = (y.len() as f64, compute_mean(&y), compute_cross_product(&y, &y));
    Case::new(format_loop(&format!("y[i] ~ dnorm({expression}, {precision:?})")), priors, move |x| {
        log_normal_sample(count, square_sum + count * (compute(x) - mean).powi(2), -0.5 * precision.ln())
    })
    .with_data("y", y)
}

/// A mean that two or three values of the parameter attain.
pub fn generate_roots(random: &mut Random) -> Case {
    let (center, distance) = (random.draw_offset() / 100.0, random.draw_log_uniform(0.3, 100.0));
    let (form, center) = (random.draw_index(3), round_to_digits(center, 3));
    let (expression, compute, level, roots): (_, fn(f64) -> f64, f64, &[f64]) = match form {
        0 => ("abs(u)", f64::abs, 1.0, &[-1.0, 1.0]),
        1 => ("u * u", |u| u * u, 1.0, &[-1.0, 1.0]),
        _ => ("pow(u, 3) - 7 * u", |u| u.powi(3) - 7.0 * u, -6.0, &[-3.0, 1.0, 2.0]),
    };
    let sd = random.draw_log_uniform(0.001, 0.5);
    let y = random.draw_vector(&[2, 10, 50], |random| random.draw_normal(level, sd));
    let prior = draw_real_prior(random, "theta", center, 3.0 * distance);
    let mut prior = roots.iter().fold(prior, |prior, root| prior.with_hint(center + root * distance, sd * distance));
    prior.relations += &format!("\nu <- (theta - ({center:?})) / {distance:?}");
    let precision = round_to_digits(sd.powi(-2), 2);
    build_common_mean(y, precision, vec![prior], expression, move |x| compute((x[0] - center) / distance))
}

/// Only the product of two parameters is identified: a hyperbolic ridge with two branches.
pub fn generate_product(random: &mut Random) -> Case {
    let product = random.draw_sign() * random.draw_log_uniform(0.1, 1000.0);
    let sd = product.abs() * random.draw_log_uniform(0.05, 2.0);
    let y = random.draw_vector(&[2, 5, 20], |random| random.draw_normal(product, sd));
    let (root, mean, error) = (product.abs().sqrt(), compute_mean(&y), sd / (y.len() as f64).sqrt());
    let mut priors = Vec::from(["a", "b"].map(|name| draw_real_prior(random, name, root, root)));
    // The marginal of `a` has mass wherever `product / a` is plausible for `b`.
    for exponent in -6..=3 {
        let magnitude = root * 10.0_f64.powi(exponent);
        priors[0].hints.extend([-1.0, 1.0].map(|sign| Hint { center: sign * magnitude, scale: 0.0 }));
    }
    build_common_mean(y, round_to_digits(sd.powi(-2), 2), priors, "a * b", |x| x[0] * x[1]).with_conditional_hint(
        move |x| {
            let factor = x[0].abs().max(1e-30).copysign(x[0]);
            Hint { center: mean / factor, scale: error / factor.abs() }
        },
    )
}

pub fn generate_frequency(random: &mut Random) -> Case {
    let (upper, duration) = (random.choose(&[3.0, 10.0, 100.0]), random.choose(&[5.0, 20.0, 50.0]));
    let (frequency, sd) = (random.draw_uniform(0.05 * upper, upper), random.choose(&[0.2, 0.5, 1.0]));
    let times = random.draw_vector(&[6, 15, 40], |random| random.draw_uniform(0.0, duration));
    let y = times.iter().map(|time| random.draw_normal((frequency * time).sin(), sd)).collect();
    build_frequency(y, times, round_to_digits(sd.powi(-2), 2), upper)
}

/// A sinusoid at irregular times. Its likelihood has a mode about every 2π divided by the last time.
pub fn build_frequency(y: Vec<f64>, times: Vec<f64>, precision: f64, upper: f64) -> Case {
    let spacing = 2.0 / times.iter().copied().fold(0.0, f64::max);
    let mut prior = build_uniform("f", 0.0, upper);
    prior.hints.extend(
        (0..=(upper / spacing) as u32).map(|index| Hint { center: f64::from(index) * spacing, scale: spacing / 9.0 }),
    );
    let rows: Vec<(f64, f64)> = times.iter().copied().zip(y.iter().copied()).collect();
    Case::new(format_loop(&format!("y[i] ~ dnorm(sin(f * t[i]), {precision:?})")), [prior], move |x| {
        let square_sum = rows.iter().map(|(time, y)| (y - (x[0] * time).sin()).powi(2)).sum();
        log_normal_sample(rows.len() as f64, square_sum, -0.5 * precision.ln())
    })
    .with_data("t", times)
    .with_data("y", y)
}

/// A curve that rises to an asymptote. The likelihood is flat in a constant `k` far from the covariate's range.
pub fn generate_saturation(random: &mut Random) -> Case {
    // Each curve is a function of ln(x / k).
    let (expression, compute): (_, fn(f64) -> f64) = match random.draw_index(2) {
        0 => ("x[i] / (k + x[i])", |log_ratio| log_logistic(log_ratio).exp()),
        _ => ("(1 - exp(-x[i] / k))", |log_ratio| -(-saturating_exp(log_ratio)).exp_m1()),
    };
    let (unit, asymptote) = (random.draw_log_uniform(0.01, 1000.0), random.draw_log_uniform(0.5, 1000.0));
    let (constant, sd) = (unit * random.draw_log_uniform(0.1, 5.0), asymptote * random.draw_log_uniform(0.02, 0.3));
    let covariate = random.draw_vector(&[4, 6], |random| random.draw_log_uniform(0.3 * unit, 10.0 * unit));
    let y: Vec<f64> =
        covariate.iter().map(|x| random.draw_normal(asymptote * compute((x / constant).ln()), sd)).collect();
    let precision = round_to_digits(sd.powi(-2), 2);
    let rows: Vec<(f64, f64)> = covariate.iter().map(|x| x.ln()).zip(y.iter().copied()).collect();
    let priors = [draw_positive_prior(random, "k", constant), draw_real_prior(random, "top", asymptote, sd)];
    let hint_rows = rows.clone();
    Case::new(format_loop(&format!("y[i] ~ dnorm(top * {expression}, {precision:?})")), priors, move |x| {
        let square_sum = rows.iter().map(|(log_x, y)| (y - x[1] * compute(log_x - x[0])).powi(2)).sum();
        log_normal_sample(rows.len() as f64, square_sum, -0.5 * precision.ln())
    })
    .with_conditional_hint(move |x| {
        let fractions = hint_rows.iter().map(|(log_x, y)| (compute(log_x - x[0]).max(1e-100), y));
        let (cross, square) =
            fractions.fold((0.0, 0.0), |sums, (fraction, y)| (sums.0 + fraction * y, sums.1 + fraction * fraction));
        Hint { center: cross / square, scale: sd / square.sqrt() }
    })
    .with_data("x", covariate)
    .with_data("y", y)
}

/// Weibull times on any scale. In this parameterization the rate is the scale to the power `-shape`.
pub fn generate_survival(random: &mut Random) -> Case {
    let (shape, scale) = (random.draw_log_uniform(0.5, 8.0), random.draw_log_uniform(0.01, 1e4));
    let y = random
        .draw_vector(&[4, 8, 15], |random| round_to_digits(scale * random.draw_gamma(1.0, 1.0).powf(1.0 / shape), 5));
    let log_times: Vec<f64> = y.iter().map(|y| y.ln()).collect();
    let (count, log_mean) = (y.len() as f64, compute_mean(&log_times));
    let mut shape_prior = draw_positive_prior(random, "shape", shape).with_hint(-1.0, 1.0);
    // Larger shapes have no mass, since the times are distinct.
    shape_prior.bounds[1] = shape_prior.bounds[1].min(12.0);
    let priors = [shape_prior, draw_positive_prior(random, "rate", scale.powf(-shape))];
    Case::new(format_loop("y[i] ~ dweib(shape, rate)"), priors, move |x| {
        let shape = x[0].exp();
        let log_hazards = log_times.iter().map(|log_time| x[1] + shape * log_time);
        let terms =
            log_hazards.map(|log_hazard| log_hazard - saturating_exp(log_hazard) * (log_hazard - 299.0).max(1.0));
        count * (x[0] - log_mean) + terms.sum::<f64>()
    })
    .with_conditional_hint(move |x| Hint { center: -x[0].exp() * log_mean, scale: 1.0 })
    .with_data("y", y)
}
