//! Dense matrices as block operations on `essaim_dense`.
//!
//! The entries of a covariance matrix are usually functions of a few parameters. Such entries are *outlined*: they get
//! their own programs inside the operation, whose inputs are then those parameters. Factorisations are cached by
//! these inputs, so an evaluation that changes only other coordinates costs O(n²).

mod cache;
mod entries;
mod lanes;
mod matrix;
mod normal;
mod operation;
mod product;

pub use essaim_dense::Operation;
pub use matrix::{DenseMatrix, DenseNode, match_inverse};
pub use normal::{DenseNormal, MatrixRole};
pub use product::build_product;

/// The dimension from which a factorisation or a product is one operation. Below it, unrolled code is as fast.
pub const MIN_DIMENSION: usize = 20;
/// The dimension up to which a quadratic form is unrolled where passes can then simplify it.
pub const MAX_UNROLLED_DIMENSION: usize = 48;
