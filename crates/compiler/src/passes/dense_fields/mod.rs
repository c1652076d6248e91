//! Passes on normal vectors with a dense covariance or precision, such as Gaussian processes.
//!
//! Their densities are blocks, which the other passes cannot see into.

mod expansion;
mod field;
mod marginalize;
mod unroll;
mod whiten;

pub use marginalize::marginalize_fields;
pub use unroll::unroll_replicates;
pub use whiten::whiten_fields;
