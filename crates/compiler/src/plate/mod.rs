//! Plates: rows of observations that share one formula, which is compiled once.
//!
//! Lowering gives the log density of a class of rows as one expression, whose inputs are the columns and gathers of a
//! [`RowTable`]. What can be reduced to sufficient statistics goes into the model's graph, where the passes see it.
//! The remainder becomes a [`Section`] of a [`PlateDensity`], a block operation that runs it over blocks of rows.

mod density;
mod draws;
mod hessian;
mod jobs;
mod partition;
mod quadratic;
mod reduce;
mod section;
mod table;
mod terms;

pub use density::PlateDensity;
pub use draws::apply_draws;
pub use partition::Partition;
pub use reduce::reduce_rows;
pub use section::{OperandList, Section};
pub use table::{RowInput, RowTable};
