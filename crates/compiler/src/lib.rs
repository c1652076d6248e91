//! The compiler from a BUGS model and its data to a posterior.
//!
//! The model is unrolled into expressions (`lower`) and collected into a factor graph (`factor_graph`). The `passes`
//! transform that graph in the order that `pipeline` lists, and `codegen` compiles it into programs. Nothing here
//! depends on how a posterior is sampled.

mod codegen;
mod compile;
mod compiled_model;
mod count_chains;
mod dense;
mod describe;
mod dialect;
mod disambiguate;
mod domain_violations;
mod draw_function;
mod factor_graph;
mod gaussian;
mod graph;
mod heap;
mod initialize;
mod library;
mod lower;
mod observed_values;
mod obstacles;
mod options;
mod outputs;
mod passes;
mod pipeline;
mod plate;
mod pointwise;
mod predict;
mod resolve;
mod scalar_prior;
mod shape;
mod stored_draws;
mod symmetric_matrix;
mod user_options;
mod validate;

pub use compile::{compile, compile_with_progress};
pub use compiled_model::{CompiledModel, Description, Output, Role, VariableDescription};
pub use dialect::Dialect;
pub use draw_function::{
    DrawFunction, DrawFunctionError, DrawRequest, LogTerms, ObservationSite, ParameterSet, compile_draw_function,
};
pub use essaim_ir::monitor::{self, Progress};
pub use library::reference::{format_distribution_table, format_function_table};
pub use observed_values::collect_observed_values;
pub use options::{CompileOptions, NodeTerms, OptimizationLevel, PlateMode};
pub use passes::{FailureReason, PassOutcome, PassReport, Rewrite};
pub use predict::{
    CompiledPrediction, FitInputs, JOINT_LOG_DENSITY, SuppliedParameter, find_label_sources, find_supplied_parameters,
};
pub use scalar_prior::ScalarPrior;
pub use stored_draws::DrawProgram;
