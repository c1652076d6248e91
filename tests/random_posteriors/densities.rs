//! Log densities that take positive parameters by their logarithms, so that they hold on arbitrarily wide scales.

use std::f64::consts::{PI, TAU};

pub use libm::lgamma;

/// `exp`, saturated where its square is still finite. A density that it saturates is negligible or at its limit.
pub fn saturating_exp(exponent: f64) -> f64 {
    exponent.min(300.0).exp()
}

pub fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

pub fn log_logistic(x: f64) -> f64 {
    -softplus(-x)
}

pub fn log_add_exp(first: f64, second: f64) -> f64 {
    first.max(second) + (-(first - second).abs()).exp().ln_1p()
}

pub fn log_factorial(count: f64) -> f64 {
    lgamma(count + 1.0)
}

pub fn log_choose(total: f64, count: f64) -> f64 {
    log_factorial(total) - log_factorial(count) - log_factorial(total - count)
}

pub fn log_beta_function(first: f64, second: f64) -> f64 {
    lgamma(first) + lgamma(second) - lgamma(first + second)
}

pub fn log_normal(residual: f64, log_sd: f64) -> f64 {
    log_normal_sample(1.0, residual * residual, log_sd)
}

/// The log density of `count` normal residuals whose squares sum to `square_sum`.
pub fn log_normal_sample(count: f64, square_sum: f64, log_sd: f64) -> f64 {
    -count * (log_sd + 0.5 * TAU.ln()) - 0.5 * square_sum * saturating_exp(-2.0 * log_sd)
}

/// The density of the logarithm of a gamma variable.
pub fn log_gamma_of_log(log_value: f64, shape: f64, rate: f64) -> f64 {
    shape * (rate.ln() + log_value) - rate * saturating_exp(log_value) - lgamma(shape)
}

/// A symmetric location-scale family.
#[derive(Clone, Copy)]
pub enum Kernel {
    Normal,
    Student(f64),
    Laplace,
    Logistic,
}

impl Kernel {
    /// Returns the log density as a function of the standardized residual.
    pub fn build_log_density(self) -> impl Fn(f64) -> f64 {
        let constant = match self {
            Self::Normal => -0.5 * TAU.ln(),
            Self::Student(degrees) => lgamma((degrees + 1.0) / 2.0) - lgamma(degrees / 2.0) - 0.5 * (degrees * PI).ln(),
            Self::Laplace => 0.5_f64.ln(),
            Self::Logistic => 0.0,
        };
        move |z| match self {
            Self::Normal => constant - 0.5 * z * z,
            Self::Student(degrees) => constant - 0.5 * (degrees + 1.0) * (1.0 + z * z / degrees).ln(),
            Self::Laplace => constant - z.abs(),
            Self::Logistic => -z.abs() - 2.0 * softplus(-z.abs()),
        }
    }

    /// Returns the distribution in BUGS. `precision` is the inverse square of the scale.
    pub fn format_distribution(self, location: &str, precision: &str) -> String {
        match self {
            Self::Normal => format!("dnorm({location}, {precision})"),
            Self::Student(degrees) => format!("dt({location}, {precision}, {degrees})"),
            Self::Laplace => format!("ddexp({location}, sqrt({precision}))"),
            Self::Logistic => format!("dlogis({location}, sqrt({precision}))"),
        }
    }
}
