//! What a front end needs to stand in for JAGS: a [`LiveModel`], and an [`Interpreter`] of the `jags` program's scripts.

mod command;
mod dump;
mod interpreter;
mod modules;
mod monitors;
mod session;

pub use essaim_compiler::NodeTerms;
pub use interpreter::{Console, Interpreter};
pub use modules::{FACTORIES, Factory, JAGS_VERSION, MODULES};

pub use crate::run::{LiveModel, MonitorLayout, NodeScore, NodeScores, SampleRequest, Samples};
