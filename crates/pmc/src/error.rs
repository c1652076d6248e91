//! The errors that abort a run.

use thiserror::Error;

/// An error that aborts a run.
#[derive(Clone, Debug, Error, PartialEq)]
pub enum Error {
    /// [`crate::Context::progress_callback`] returned false.
    #[error("the run was cancelled")]
    Cancelled,
    /// The density is zero or undefined at every initial point.
    #[error("no starting point has a positive density")]
    NoFeasiblePoint,
    /// The scheme needs a full conditional that the target does not provide. It holds the coordinate's name.
    #[error("this scheme draws every unknown from its full conditional, and that of {0} has no known form")]
    NoConditional(String),
    /// A user's proposal does not cover the support. It holds the name of a coordinate that the proposal updates.
    #[error("the proposal for {0} cannot reach every value that {0} can take, so its weights would be wrong")]
    PartialProposal(String),
    /// The settings or arguments are out of range, or incompatible with the target.
    #[error("{0}")]
    InvalidSettings(String),
}
