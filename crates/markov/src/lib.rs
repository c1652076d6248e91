//! Analysis of finite Markov chains.
//!
//! ```
//! use essaim_markov::{Chain, Start};
//!
//! let weather = Chain::new(&[[0.75, 0.25], [0.5, 0.5]], Some(vec!["dry".into(), "wet".into()]))?;
//! let analysis = weather.analyse();
//! assert!(analysis.ergodic);
//! assert_eq!(analysis.states[1].mean_return_time, Some(3.0));
//! assert_eq!(weather.law_after(Start::State(weather.state("wet")?), 2)?, [0.625, 0.375]);
//! # Ok::<(), essaim_markov::Error>(())
//! ```

mod absorption;
mod analysis;
mod chain;
mod error;
mod evolution;
mod graph;
mod reduction;
mod stationary;

pub use absorption::Absorption;
pub use analysis::{Analysis, Class, State};
pub use chain::{Chain, SUM_TOLERANCE};
pub use error::{DistributionError, Error};
pub use evolution::Start;
pub use stationary::Equilibrium;

/// The maximum number of states. Memory is quadratic in the state count, and time is cubic.
pub const MAX_STATES: usize = 10_000;
