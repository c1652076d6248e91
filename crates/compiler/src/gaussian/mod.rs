//! Sparse Gaussian densities whose precision matrix is a sum of constant matrices times weights.
//!
//! The weights are expressions of the hyperparameters, and everything else is numeric. So the expression graph holds one
//! block node for a factorisation of any size.

mod kernel;
mod leaves;
mod low_rank;
mod operation;
mod pattern;
mod plan;
mod quadratic_form;
mod scalar_factor;
mod square_sum;

pub use leaves::LeafElimination;
pub use low_rank::LowRankUpdate;
pub use operation::GaussianOperation;
pub use pattern::FactorPattern;
pub use plan::FactorizationPlan;
pub use quadratic_form::{BilinearForms, QuadraticForm, Term, UNIT_WEIGHT};
pub use scalar_factor::ScalarFactor;
pub use square_sum::merge_sparse_squares;
