//! Vector arithmetic, small matrices and random streams. The crate is independent of models.
//!
//! Essaim computes on [`Lanes`]: one quantity in eight states at once. The SIMD level is selected at run time, so one
//! binary runs at full width on any processor.

pub mod columns;
mod dispatch;
mod lanes;
pub mod matrix;
mod real;
mod rng;
pub mod variates;
pub mod vector;

pub use dispatch::SimdLevel;
pub use fearless_simd;
pub use lanes::{LANES, Lanes, Mask};
pub use real::Real;
pub use rng::Stream;
