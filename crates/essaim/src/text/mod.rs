//! Formats results as the `essaim` command prints them.

mod fit;
mod markov;
mod reweight;
mod tools;

pub use fit::{format_fit, format_fit_with_names};
pub use markov::format_markov_study;
pub use reweight::{format_cross_validation, format_sensitivity};
pub use tools::{format_check, format_comparison, format_convergence, format_race, format_race_series};
