//! Dense matrix operations and their adjoints, on one state at a time. It has no notion of expressions.
//!
//! A [`Factorization`] costs O(n³), and every [`Operation`] on it but the inverse costs O(n²), as does its adjoint with
//! respect to vectors. Symmetric matrices are *packed*: the lower triangle, column by column. An off-diagonal entry of
//! a packed adjoint is the derivative with respect to the entry and its transpose together.

mod adjoint;
mod factorization;
mod operation;
mod product;
mod triangular;

pub use adjoint::MatrixAdjoint;
pub use factorization::{Factorization, FactorizationKind, count_packed_entries, iter_packed_positions};
pub use operation::{Intermediates, Operation};
pub use product::ProductShape;
