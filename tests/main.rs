//! End-to-end tests of the engine: simulation-based calibration, and comparison with exact posteriors and with JAGS.

mod calibration;
mod improper;
mod models;
mod random_posteriors;
