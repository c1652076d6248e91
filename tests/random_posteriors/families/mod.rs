//! The families of models. Each `generate_*` function draws data and priors, and states the likelihood twice: in BUGS
//! and in Rust. A `build_*` function does the latter for given data, where the oracle's validation needs it.

pub mod counts;
pub mod discrete;
pub mod location;
pub mod nonlinear;

use super::case::Case;
use super::random::Random;

type Generator = fn(&mut Random) -> Case;

const FAMILIES: [(&str, Generator); 20] = [
    ("normal", location::generate_normal),
    ("robust-location", location::generate_robust_location),
    ("robust-scale", location::generate_robust_scale),
    ("regression", location::generate_regression),
    ("hierarchical", location::generate_hierarchical),
    ("mixture", location::generate_mixture),
    ("rate", counts::generate_rate),
    ("negative-binomial", counts::generate_negative_binomial),
    ("occupancy", counts::generate_occupancy),
    ("generalized-linear", counts::generate_generalized_linear),
    ("roots", nonlinear::generate_roots),
    ("frequency", nonlinear::generate_frequency),
    ("saturation", nonlinear::generate_saturation),
    ("product", nonlinear::generate_product),
    ("survival", nonlinear::generate_survival),
    ("pseudo-prior", discrete::generate_pseudo_prior),
    ("selection", discrete::generate_selection),
    ("change-point", discrete::generate_change_point),
    ("population-size", discrete::generate_population_size),
    ("weighted-total", discrete::generate_weighted_total),
];

/// Returns the name of a family and one of its cases. Consecutive seeds cycle through the families.
pub fn generate_case(seed: u64) -> (&'static str, Case) {
    let (name, generate) = FAMILIES[seed as usize % FAMILIES.len()];
    (name, generate(&mut Random::new(seed)))
}

fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// Returns the sum of the products of the deviations from the means.
fn compute_cross_product(first: &[f64], second: &[f64]) -> f64 {
    let (first_mean, second_mean) = (compute_mean(first), compute_mean(second));
    first.iter().zip(second).map(|(x, y)| (x - first_mean) * (y - second_mean)).sum()
}

/// Returns `relations` in a loop over the indices of `y`.
fn format_loop(relations: &str) -> String {
    format!("for (i in 1:length(y)) {{ {relations} }}")
}
