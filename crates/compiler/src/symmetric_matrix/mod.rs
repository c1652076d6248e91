//! Symmetric matrices of expressions. Their operations are unrolled if they are small, sparse or constant up to a
//! factor, and are otherwise blocks of [`crate::dense`].

mod representation;
mod unrolled;

pub use representation::NormalMatrix;
pub use unrolled::SymmetricMatrix;
