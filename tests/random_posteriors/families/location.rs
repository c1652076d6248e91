//! Location and scale models, whose data may be far from the prior.

use super::super::case::{Case, Hint, Parameter};
use super::super::densities::{Kernel, log_add_exp, log_normal, log_normal_sample, saturating_exp};
use super::super::priors::{ScalePrior, draw_real_prior, draw_vague_precision};
use super::super::random::{Random, round_to_digits};
use super::{compute_cross_product, compute_mean, format_loop};

pub fn generate_normal(random: &mut Random) -> Case {
    let (center, sd) = (random.draw_offset(), random.draw_log_uniform(0.01, 100.0));
    let y = random.draw_vector(&[3, 5, 10, 30, 100, 300], |random| random.draw_normal(center, sd));
    let mean = draw_real_prior(random, "mu", compute_mean(&y), sd);
    build_normal(y, mean, ScalePrior::draw(random, sd))
}

pub fn build_normal(y: Vec<f64>, mean: Parameter, scale: ScalePrior) -> Case {
    let (count, sample_mean, square_sum) = (y.len() as f64, compute_mean(&y), compute_cross_product(&y, &y));
    let ScalePrior { parameter, exponent } = scale.with_residual(sample_mean - mean.hints[0].center);
    Case::new(format_loop("y[i] ~ dnorm(mu, tau)"), [parameter, mean], move |x| {
        log_normal_sample(count, square_sum + count * (x[1] - sample_mean).powi(2), exponent * x[0])
    })
    .with_conditional_hint(move |x| Hint { center: sample_mean, scale: saturating_exp(exponent * x[0]) / count.sqrt() })
    .with_data("y", y)
}

fn draw_robust_kernel(random: &mut Random) -> Kernel {
    use Kernel::{Laplace, Logistic, Student};
    random.choose(&[Student(1.0), Student(2.0), Student(4.0), Student(4.0), Student(10.0), Laplace, Logistic])
}

/// Returns data in up to three clusters, each of spread `sd`.
fn draw_clusters(random: &mut Random, sd: f64, lengths: &[usize]) -> Vec<f64> {
    let offset = random.draw_offset();
    let separation = sd * random.draw_log_uniform(3.0, 1000.0);
    let centers = random.draw_vector(&[1, 1, 2, 3], |random| random.draw_normal(offset, separation));
    random.draw_vector(lengths, |random| {
        let center = random.choose(&centers);
        random.draw_normal(center, sd)
    })
}

pub fn generate_robust_location(random: &mut Random) -> Case {
    let sd = random.draw_log_uniform(0.01, 10.0);
    let y = draw_clusters(random, sd, &[2, 3, 5, 8, 20]);
    let location = draw_real_prior(random, "mu", y[0], sd);
    build_robust_location(y, location, draw_robust_kernel(random), round_to_digits(sd.powi(-2), 2))
}

pub fn build_robust_location(y: Vec<f64>, location: Parameter, kernel: Kernel, precision: f64) -> Case {
    let (log_density, scale, values) = (kernel.build_log_density(), precision.powf(-0.5), y.clone());
    let location = y.iter().fold(location, |location, &value| location.with_hint(value, scale));
    let relations = format_loop(&format!("y[i] ~ {}", kernel.format_distribution("mu", &format!("{precision:?}"))));
    Case::new(relations, [location], move |x| values.iter().map(|y| log_density((y - x[0]) / scale) - scale.ln()).sum())
        .with_data("y", y)
}

pub fn generate_robust_scale(random: &mut Random) -> Case {
    let sd = random.draw_log_uniform(0.01, 100.0);
    let y = draw_clusters(random, sd, &[4, 6, 10]);
    let (kernel, values) = (draw_robust_kernel(random), y.clone());
    let mut location = draw_real_prior(random, "mu", y[0], sd);
    for &value in &y {
        if location.hints.iter().all(|hint| (hint.center - value).abs() > 3.0 * sd) {
            location = location.with_hint(value, sd);
        }
    }
    let ScalePrior { parameter, exponent } = ScalePrior::draw(random, sd)
        .with_residual(y[0] - location.hints[0].center)
        .with_residual(compute_cross_product(&y, &y).sqrt());
    let log_density = kernel.build_log_density();
    let relations = format_loop(&format!("y[i] ~ {}", kernel.format_distribution("mu", "tau")));
    // Scales below 1e-9 sd have no mass, and their modes in `mu` are narrower than the spacing of `f64`.
    let min_log_scale = (1e-9 * sd).ln();
    Case::new(relations, [parameter, location], move |x| {
        let log_scale = exponent * x[0];
        if log_scale < min_log_scale {
            return f64::NEG_INFINITY;
        }
        let inverse_scale = (-log_scale).exp();
        values.iter().map(|y| log_density((y - x[1]) * inverse_scale) - log_scale).sum()
    })
    .with_data("y", y)
}

/// A line with an uncentered covariate. The intercept has a normal prior, and is integrated in closed form.
pub fn generate_regression(random: &mut Random) -> Case {
    let (origin, spread) = random.choose(&[(0.0, 1.0), (50.0, 10.0), (2000.0, 10.0), (1e4, 3e3), (0.0, 0.01)]);
    let covariate = random.draw_vector(&[4, 8, 30, 100], |random| random.draw_normal(origin, spread));
    let (level, sd) = (random.draw_offset(), random.draw_log_uniform(0.05, 50.0));
    let true_slope = random.draw_sign() * sd / spread * random.draw_log_uniform(0.1, 100.0);
    let y: Vec<f64> = covariate.iter().map(|x| random.draw_normal(level + true_slope * (x - origin), sd)).collect();

    let (count, x_mean, y_mean) = (y.len() as f64, compute_mean(&covariate), compute_mean(&y));
    let x_square_sum = compute_cross_product(&covariate, &covariate);
    let estimate = compute_cross_product(&covariate, &y) / x_square_sum;
    let residuals: Vec<f64> = covariate.iter().zip(&y).map(|(x, y)| y - estimate * x).collect();
    let square_sum = compute_cross_product(&residuals, &residuals);
    let precision = draw_vague_precision(random);
    let slope = draw_real_prior(random, "b", estimate, sd / spread);
    let ScalePrior { parameter, exponent } = ScalePrior::draw(random, sd)
        .with_residual(y_mean)
        .with_residual((estimate - slope.hints[0].center) * spread)
        .with_residual((estimate - y_mean / x_mean) * spread);
    let log_mean_sd = move |log_sd: f64| 0.5 * log_add_exp(-precision.ln(), 2.0 * log_sd - count.ln());
    let relations = format!("{}\na ~ dnorm(0, {precision:?})", format_loop("y[i] ~ dnorm(a + b * x[i], tau)"));
    Case::new(relations, [parameter, slope], move |x| {
        let log_sd = exponent * x[0];
        log_normal_sample(count - 1.0, square_sum + x_square_sum * (x[1] - estimate).powi(2), log_sd) - 0.5 * count.ln()
            + log_normal(y_mean - x[1] * x_mean, log_mean_sd(log_sd))
    })
    .with_conditional_hint(move |x| {
        let log_sd = (exponent * x[0]).clamp(-100.0, 100.0);
        let (slope_weight, mean_weight) = (x_square_sum * (-2.0 * log_sd).exp(), (-2.0 * log_mean_sd(log_sd)).exp());
        let total = slope_weight + mean_weight * x_mean * x_mean;
        Hint { center: (slope_weight * estimate + mean_weight * x_mean * y_mean) / total, scale: total.powf(-0.5) }
    })
    .with_integrated("a")
    .with_data("x", covariate)
    .with_data("y", y)
}

pub fn generate_hierarchical(random: &mut Random) -> Case {
    let (center, unit) = (random.draw_offset(), random.draw_log_uniform(0.05, 50.0));
    let group_sd = unit * random.choose(&[0.01, 0.5, 1.5, 5.0]);
    let errors = random.draw_vector(&[3, 5, 8, 12], |random| random.draw_log_uniform(0.5 * unit, 2.0 * unit));
    let y: Vec<f64> = errors.iter().map(|error| random.draw_normal(center, error.hypot(group_sd))).collect();
    let mean = draw_real_prior(random, "mu", compute_mean(&y), unit);
    build_hierarchical(y, errors, mean, ScalePrior::draw(random, unit.max(group_sd)))
}

/// Group means with known errors. The group effects are integrated in closed form.
pub fn build_hierarchical(y: Vec<f64>, errors: Vec<f64>, mean: Parameter, scale: ScalePrior) -> Case {
    let ScalePrior { parameter, exponent } = scale.with_residual(compute_mean(&y) - mean.hints[0].center);
    let groups: Vec<(f64, f64)> = y.iter().zip(&errors).map(|(&y, error)| (y, error * error)).collect();
    let relations = format_loop("y[i] ~ dnorm(theta[i], pow(s[i], -2)); theta[i] ~ dnorm(mu, tau)");
    Case::new(relations, [parameter, mean], move |x| {
        let log_variance = 2.0 * exponent * x[0];
        let group_variance = saturating_exp(log_variance);
        let terms = groups.iter().map(|(y, error_variance)| {
            let variance = group_variance + error_variance;
            (std::f64::consts::TAU * variance).ln() + (log_variance - 300.0).max(0.0) + (y - x[1]).powi(2) / variance
        });
        -0.5 * terms.sum::<f64>()
    })
    .with_data("y", y)
    .with_data("s", errors)
}

/// Two normal components with unknown means and latent labels. Under a vague prior, one may be empty.
pub fn generate_mixture(random: &mut Random) -> Case {
    let (center, weight) = (random.draw_offset() / 100.0, random.choose(&[0.5, 0.3, 0.1]));
    let separation = random.choose(&[0.0, 2.0, 5.0, 20.0]);
    let y = random.draw_vector(&[4, 8, 12], |random| {
        let shift = if random.draw_bool(weight) { separation } else { 0.0 };
        random.draw_normal(center + shift, 1.0)
    });
    let means =
        ["mu[1]", "mu[2]"].map(|name| draw_real_prior(random, name, center, 1.0).with_hint(center + separation, 1.0));
    let (values, log_weights) = (y.clone(), [(1.0 - weight).ln(), weight.ln()]);
    let relations = format_loop(&format!("z[i] ~ dbern({weight}); y[i] ~ dnorm(mu[z[i] + 1], 1)"));
    let constant = y.len() as f64 * log_normal(0.0, 0.0);
    Case::new(relations, means, move |x| {
        let log_component = |y: f64, index: usize| log_weights[index] - 0.5 * (y - x[index]).powi(2);
        constant + values.iter().map(|&y| log_add_exp(log_component(y, 0), log_component(y, 1))).sum::<f64>()
    })
    .with_data("y", y)
}
