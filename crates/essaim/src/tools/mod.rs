//! Tools built on runs: model comparison, sampler benchmarks, convergence experiments, prediction, simulation, finite Markov
//! chains and the bundled examples.

pub mod benchmark;
pub mod compare;
pub mod converge;
pub mod examples;
pub mod jags;
pub mod markov;
pub mod predict;
pub mod reweight;
pub mod simulate;
