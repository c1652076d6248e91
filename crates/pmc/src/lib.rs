//! Population Monte Carlo on any [`essaim_target::Target`].
//!
//! - [`Population`] runs a [`Scheme`], and returns weighted draws and the evidence.
//!   Where no mixture fits, it anneals a population from the prior and fits a flow to that.
//! - [`fit_proposal`] only adapts a [`Mixture`], for use as the proposal of independence Metropolis-Hastings.
//! - [`fit_grid_proposal`] tabulates an irregular posterior of one or two coordinates, for the same use.
//! - [`estimate_evidence_by_annealing`] uses draws from Markov chains, for a posterior that no proposal covers.
//!
//! A *group* is eight particles, one in each SIMD lane. A *block* is up to 32 groups that share a random stream.
//! A *cost* is a static estimate in nanoseconds, never a measured time, so results do not depend on the machine.

mod adaptation;
mod annealing;
mod block;
mod context;
mod draws;
mod error;
mod flow;
mod grid;
mod log_space;
mod mixture;
mod particles;
mod persistent;
mod population;
mod resampling;
mod roundoff_filter;
mod schemes;
mod serde_float_bits;
mod settings;
mod tempered_target;
mod weights;

pub use adaptation::{FittedProposal, build_laplace_proposal, fit_grid_proposal, fit_proposal};
pub use annealing::{AnnealingResult, estimate_evidence_by_annealing};
pub use context::Context;
pub use draws::WeightedDraws;
pub use error::Error;
pub use essaim_diagnostics::WeightDiagnostic;
pub use grid::needs_grid;
pub use mixture::Mixture;
pub use population::Population;
pub use resampling::Resampling;
pub use settings::{AdaptationTarget, Scheme, Settings};
pub use weights::{Evidence, Round, diagnose_weights};
