//! Hamiltonian dynamics: the metric, the integrator, and the two ways to build a trajectory.

pub mod delayed_rejection;
pub mod integrator;
pub mod metric;
pub mod nuts;

/// The base-2 logarithm of [`MAX_STEP_COUNT`].
pub const MAX_TREE_DEPTH: u32 = 10;
/// The maximum number of leapfrog steps in a trajectory.
pub const MAX_STEP_COUNT: usize = 1 << MAX_TREE_DEPTH;
