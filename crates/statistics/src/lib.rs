//! Convergence diagnostics, summaries and model comparison for Monte Carlo draws.
//!
//! The crate is independent of the sampler. Draws are passed as [`Chains`], or as values with [`Weights`]; [`Draws`] is
//! either. A statistic that is undefined is NaN.
//!
//! | to get | use |
//! |---|---|
//! | a row of the results table | [`Summariser`] |
//! | other diagnostics | [`compute_gelman_rubin`], [`compute_autocorrelations`], [`estimate_tail_pareto_k`] |
//! | an ESS without sorting | [`estimate_raw_ess`], [`estimate_symmetrized_ess`] |
//! | Bayes estimates, highest-density intervals, likely values | [`Marginal`] |
//! | histograms and kernel densities | [`Histogram`] |
//! | PSIS-LOO and WAIC | [`Pointwise`] for each observation, then [`Criterion`] |
//! | DIC | [`Dic`] |
//! | Bayes factors and model probabilities | [`compare_evidence`] |

mod autocovariance;
mod chains;
mod dic;
mod draws;
mod ess;
mod estimate;
mod evidence;
mod gelman_rubin;
mod histogram;
mod lanes;
mod marginal;
mod normal_scores;
mod nullable;
mod pareto;
mod power_scaling;
mod predictive;
mod quantiles;
mod ranks;
mod series;
mod sort;
mod summary;
mod weights;

pub use chains::Chains;
pub use dic::Dic;
pub use draws::Draws;
pub use ess::{compute_autocorrelations, estimate_raw_ess, estimate_symmetrized_ess};
pub use estimate::Estimate;
pub use evidence::{ModelProbability, compare_evidence};
pub use gelman_rubin::{choose_geometric_lengths, compute_gelman_rubin};
pub use histogram::{Bins, Histogram};
pub use marginal::{BayesEstimate, Marginal};
pub use pareto::estimate_tail_pareto_k;
pub use power_scaling::PowerSensitivity;
pub use predictive::{Criterion, Pointwise};
pub use summary::{Summariser, Summary};
pub use weights::Weights;
