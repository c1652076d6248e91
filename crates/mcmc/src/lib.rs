//! Markov kernels that advance eight chains in lockstep. They see only a [`Target`](essaim_target::Target).
//!
//! A [`Sweep`] applies its [`Kernel`]s in order to a [`ChainBatch`]. Kernels adapt during the [`AdaptationWindow`]s of
//! warm-up, from all lanes together. After warm-up a kernel is constant and all mutable state is in the batch, so one
//! sweep serves any number of batches, and a deserialized batch resumes exactly.
//!
//! To add a kernel, implement [`Transition`] in a module of `kernels/`, and add an entry to `registry.rs`.
//!
//! Every cost is an estimate from a static model, in about nanoseconds for eight lanes, so it never depends on timing.

mod adaptation;
mod cache;
mod domain;
mod dynamics;
mod efficiency;
mod kernels;
mod registry;
mod state;
mod stats;
mod sweep;
mod transition;

pub use adaptation::AdaptationWindow;
pub use efficiency::{Autocorrelations, EfficiencyModel, ThinningCost};
pub use kernels::adaptive_metropolis::AdaptiveMetropolis;
pub use kernels::collapsed_gibbs::CollapsedGibbs;
pub use kernels::gibbs::Gibbs;
pub use kernels::hamiltonian::Hamiltonian;
pub use kernels::metropolis_hastings::MetropolisHastings;
pub use kernels::mode_jump::{JumpRegion, ModeJump};
pub use kernels::pair_exchange::PairExchange;
pub use kernels::relaxed_hamiltonian::RelaxedHamiltonian;
pub use kernels::single_site_metropolis::SingleSiteMetropolis;
pub use kernels::slice::Slice;
pub use kernels::unit_transfer::UnitTransfer;
pub use registry::{Kernel, KernelKind};
pub use state::ChainState;
pub use stats::KernelStats;
pub use sweep::{ChainBatch, Sweep};
pub use transition::{Transition, UnsupportedCoordinate};
