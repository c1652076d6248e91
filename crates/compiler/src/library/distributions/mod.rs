//! The built-in distributions. Each is defined once, as formulas on expressions. Validation, gradients, random draws,
//! the d/p/q functions and the reference tables are all derived from that definition.

#[macro_use]
mod macros;

mod cdf;
mod combinatorics;
mod definition;
mod discrete;
mod domain;
mod extreme_value;
mod instance;
mod multivariate;
mod named_arguments;
mod positive;
mod proper_car;
mod real;
mod shapes;
mod spatial;
mod variates;

pub use cdf::ln_gamma_tail;
pub use definition::{Arguments, Distribution, DistributionImpl, Family, Parameter, UserDistribution, ValueKind};
pub use discrete::BERNOULLI;
pub use domain::Domain;
pub use instance::{DistributionInstance, SUM_TOLERANCE};
pub use multivariate::{DIRICHLET, get_normal_matrix};
pub use named_arguments::{bind_named_arguments, has_default_arguments, match_keyword};
pub use positive::{BETA, GAMMA, INVERSE_GAMMA};
pub use proper_car::CarStructure;
pub use real::NORMAL;
pub use shapes::{
    is_unbounded_shape, ln_dirichlet_moment, ln_gamma_moment, ln_log_gamma_density, ln_logit_beta_density,
};
pub use variates::draw_shifted_ln_gamma;

/// Iterates over all distributions, in the order of the language reference.
pub fn iter_distributions() -> impl Iterator<Item = &'static Distribution> {
    [real::ALL, positive::ALL, extreme_value::ALL, discrete::ALL, multivariate::ALL, spatial::ALL, proper_car::ALL]
        .into_iter()
        .flatten()
        .copied()
}

/// Finds a distribution by its name or an alias.
pub fn find_distribution(name: &str) -> Option<&'static Distribution> {
    iter_distributions().find(|distribution| distribution.names.contains(&name))
}
