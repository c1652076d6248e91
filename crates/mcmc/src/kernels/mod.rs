//! The implementations of [`Transition`](crate::Transition), one for each module.

pub mod adaptive_metropolis;
pub mod collapsed_gibbs;
pub mod gibbs;
pub mod hamiltonian;
pub mod metropolis_hastings;
pub mod mode_jump;
pub mod pair_exchange;
mod proposal_mixture;
pub mod relaxed_hamiltonian;
pub mod single_site_metropolis;
pub mod slice;
pub mod unit_transfer;
