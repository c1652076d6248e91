//! Each kernel against a distribution with known moments.

mod invariance;
mod registry;
mod targets;
