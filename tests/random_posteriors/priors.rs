//! Priors for real, positive and probability parameters: conventional vague ones, and informative ones that may conflict
//! with the data.

use std::f64::consts::LN_2;

use super::case::{Hint, Parameter, Transform};
use super::densities::{Kernel, log_beta_function, log_gamma_of_log, log_logistic, saturating_exp};
use super::random::{Random, round_to_digits};

const UNBOUNDED: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// Returns an unbounded parameter with no hint. An empty `distribution` leaves its prior to the case.
pub fn build_parameter(
    name: &str,
    distribution: &str,
    transform: Transform,
    log_prior: impl Fn(f64) -> f64 + 'static,
) -> Parameter {
    let relations = if distribution.is_empty() { String::new() } else { format!("{name} ~ {distribution}") };
    let log_prior = Box::new(log_prior);
    Parameter { name: name.to_owned(), relations, transform, bounds: UNBOUNDED, hints: Vec::new(), log_prior }
}

pub fn build_discrete(
    name: &str,
    distribution: &str,
    bounds: [f64; 2],
    log_prior: impl Fn(f64) -> f64 + 'static,
) -> Parameter {
    Parameter { bounds, ..build_parameter(name, distribution, Transform::Discrete, log_prior) }
}

pub fn build_bernoulli(name: &str, probability: f64) -> Parameter {
    let log_prior = move |value| if value == 1.0 { probability.ln() } else { (-probability).ln_1p() };
    build_discrete(name, &format!("dbern({probability:?})"), [0.0, 1.0], log_prior)
}

pub fn build_symmetric(name: &str, kernel: Kernel, location: f64, precision: f64) -> Parameter {
    let distribution = kernel.format_distribution(&format!("{location:?}"), &format!("{precision:?}"));
    let (log_density, scale) = (kernel.build_log_density(), precision.powf(-0.5));
    let log_scale = scale.ln();
    build_parameter(name, &distribution, Transform::Identity, move |x| log_density((x - location) / scale) - log_scale)
        .with_hint(location, scale)
}

pub fn build_uniform(name: &str, lower: f64, upper: f64) -> Parameter {
    let log_density = -(upper - lower).ln();
    let parameter =
        build_parameter(name, &format!("dunif({lower:?}, {upper:?})"), Transform::Identity, move |_| log_density);
    Parameter { bounds: [lower, upper], ..parameter }
}

pub fn build_gamma(name: &str, shape: f64, rate: f64) -> Parameter {
    let distribution = format!("dgamma({shape:?}, {rate:?})");
    build_parameter(name, &distribution, Transform::Log, move |x| log_gamma_of_log(x, shape, rate))
        .with_hint((shape / rate).ln(), shape.max(1.0).powf(-0.5))
}

fn build_half(name: &str, kernel: Kernel, precision: f64) -> Parameter {
    let distribution = kernel.format_distribution("0", &format!("{precision:?}")) + " T(0,)";
    let (log_density, log_scale) = (kernel.build_log_density(), -0.5 * precision.ln());
    let log_prior = move |x: f64| LN_2 + log_density(saturating_exp(x - log_scale)) + (x - log_scale).min(300.0);
    // Beyond the upper bound `saturating_exp` would flatten the density.
    let parameter = build_parameter(name, &distribution, Transform::Log, log_prior).with_hint(log_scale, 1.0);
    Parameter { bounds: [f64::NEG_INFINITY, 200.0], ..parameter }
}

/// Defines `name` by `link(name) <- parameter`. The coordinate is the same as if `name` had the prior.
pub fn add_link(name: &str, link: &str, parameter: Parameter) -> Parameter {
    Parameter { relations: format!("{link}({name}) <- {}\n{}", parameter.name, parameter.relations), ..parameter }
}

pub fn draw_vague_precision(random: &mut Random) -> f64 {
    random.choose(&[1e-2, 1e-3, 1e-3, 1e-4, 1e-6])
}

fn draw_kernel(random: &mut Random) -> Kernel {
    use Kernel::{Laplace, Logistic, Normal, Student};
    random.choose(&[Normal, Normal, Normal, Student(1.0), Student(4.0), Student(7.0), Laplace, Logistic])
}

/// Returns a prior for a real parameter that the data put within about `scale` of `estimate`.
pub fn draw_real_prior(random: &mut Random, name: &str, estimate: f64, scale: f64) -> Parameter {
    let parameter = match random.draw_index(10) {
        0..4 => build_symmetric(name, Kernel::Normal, 0.0, draw_vague_precision(random)),
        4..6 => build_symmetric(name, draw_kernel(random), 0.0, random.choose(&[1.0, 0.16, 0.01])),
        6 => {
            let bound = round_to_digits((estimate.abs() + scale) * random.draw_log_uniform(2.0, 1e4), 1);
            build_uniform(name, -bound, bound)
        }
        _ => {
            let prior_scale = scale * random.draw_log_uniform(0.1, 10.0);
            let distance = random.choose(&[0.0, 3.0, 10.0, 30.0]) * random.draw_sign() * prior_scale.max(scale);
            let location = random.draw_normal(estimate + distance, prior_scale);
            build_symmetric(name, draw_kernel(random), location, round_to_digits(prior_scale.powi(-2), 2))
        }
    };
    parameter.with_hint(estimate, scale)
}

/// Returns a vague prior for a logarithm or a logit that the data put near `estimate`.
pub fn draw_wide_prior(random: &mut Random, name: &str, estimate: f64) -> Parameter {
    let parameter = match random.draw_index(6) {
        0..4 => build_symmetric(name, Kernel::Normal, 0.0, draw_vague_precision(random)),
        4 => build_symmetric(name, Kernel::Student(random.choose(&[3.0, 7.0])), 0.0, random.choose(&[0.16, 0.01])),
        _ => {
            let bound = random.choose(&[10.0, 20.0, 50.0, 100.0]) + estimate.abs().round();
            build_uniform(name, -bound, bound)
        }
    };
    parameter.with_hint(estimate, 1.0)
}

/// Returns a prior for a positive parameter that the data put near `estimate`. Its coordinate is the logarithm.
pub fn draw_positive_prior(random: &mut Random, name: &str, estimate: f64) -> Parameter {
    let parameter = match random.draw_index(12) {
        0..3 => {
            let shape = random.choose(&[0.001, 0.001, 0.01, 0.1]);
            build_gamma(name, shape, shape)
        }
        3 => {
            let shape = random.choose(&[1.0, 2.0, 20.0]);
            build_gamma(name, shape, round_to_digits(shape / estimate * random.draw_log_uniform(1e-3, 1e3), 2))
        }
        4 | 5 => {
            let upper = round_to_digits(estimate * random.draw_log_uniform(2.0, 1e4), 1);
            let parameter =
                build_parameter(name, &format!("dunif(0, {upper:?})"), Transform::Log, move |x| x - upper.ln());
            Parameter { bounds: [f64::NEG_INFINITY, upper.ln()], ..parameter }
        }
        6 => build_half(name, Kernel::Student(random.choose(&[1.0, 3.0])), random.choose(&[1.0, 0.04, 0.0016])),
        7 => build_half(name, Kernel::Normal, random.choose(&[1.0, 1e-2, 1e-4])),
        8 => {
            let precision = random.choose(&[1.0, 0.1, 1e-2, 1e-3]);
            let relations = format!("{name} ~ dlnorm(0, {precision:?})");
            Parameter { relations, transform: Transform::Log, ..build_symmetric(name, Kernel::Normal, 0.0, precision) }
        }
        _ => return add_link(name, "log", draw_wide_prior(random, &format!("log.{name}"), estimate.ln())),
    };
    parameter.with_hint(estimate.ln(), 1.0)
}

/// Returns a prior for a probability that the data put near `estimate`. Its coordinate is the logit.
pub fn draw_probability_prior(random: &mut Random, name: &str, estimate: f64) -> Parameter {
    let logit = Transform::Logit.apply(estimate);
    if random.draw_bool(0.6) {
        return add_link(name, "logit", draw_wide_prior(random, &format!("logit.{name}"), logit));
    }
    let (first, second) = random.choose(&[(1.0, 1.0), (0.5, 0.5), (0.1, 0.1), (0.01, 0.01), (1.0, 50.0), (40.0, 2.0)]);
    let constant = log_beta_function(first, second);
    let log_prior = move |x: f64| first * log_logistic(x) + second * log_logistic(-x) - constant;
    build_parameter(name, &format!("dbeta({first:?}, {second:?})"), Transform::Logit, log_prior)
        .with_hint((first / second).ln(), 1.0)
        .with_hint(logit, 1.0)
}

/// A parameter that defines the precision `tau`.
pub struct ScalePrior {
    pub parameter: Parameter,
    /// The log standard deviation divided by the coordinate.
    pub exponent: f64,
}

impl ScalePrior {
    /// Returns a prior on the precision or on the standard deviation, which the data put near `sd`.
    pub fn draw(random: &mut Random, sd: f64) -> Self {
        if random.draw_bool(0.5) {
            return Self { parameter: draw_positive_prior(random, "tau", sd.powi(-2)), exponent: -0.5 };
        }
        let mut parameter = draw_positive_prior(random, "sigma", sd);
        parameter.relations += "\ntau <- pow(sigma, -2)";
        Self { parameter, exponent: 1.0 }
    }

    /// Adds a hint at the standard deviation that would explain a residual of `distance`.
    pub fn with_residual(mut self, distance: f64) -> Self {
        if distance != 0.0 {
            self.parameter.hints.push(Hint { center: distance.abs().ln() / self.exponent, scale: 1.0 });
        }
        self
    }
}
