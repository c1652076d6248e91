//! The choice between unrolled and dense operations.

use essaim_dense::iter_packed_positions;
use essaim_ir::Expr;

use super::unrolled::SymmetricMatrix;
use crate::dense::{self, DenseMatrix, DenseNormal, MatrixRole, match_inverse};

/// A precision is sparse, and its quadratic form is unrolled, unless at least one entry in this many is not 0.
const MAX_ENTRIES_PER_NONZERO: usize = 4;

impl<'t> SymmetricMatrix<'_, 't> {
    fn to_dense(self) -> DenseMatrix<'t> {
        DenseMatrix::new(
            &iter_packed_positions(self.dimension).map(|(row, column)| self.entry(row, column)).collect::<Vec<_>>(),
        )
    }

    /// Whether it is block diagonal with small blocks, so that its inverse is too.
    fn has_small_blocks(self) -> bool {
        let (mut block_end, mut block_start) = (self.dimension, self.dimension);
        (0..self.dimension).rev().all(|row| {
            if row < block_start {
                block_end = row + 1;
            }
            block_start = block_start.min(self.find_first_nonzero(row));
            block_end - block_start < dense::MIN_DIMENSION
        })
    }

    fn is_sparse(self) -> bool {
        MAX_ENTRIES_PER_NONZERO * self.items.iter().filter(|item| !item.equals_constant(0.0)).count() < self.items.len()
    }

    /// Whether [`Self::factorize_ldl`] builds few expressions.
    pub fn has_cheap_factorization(self) -> bool {
        self.is_banded() || self.is_multiple_of_constants()
    }

    /// NaN unless the matrix is positive definite.
    pub fn ln_determinant(self) -> Expr<'t> {
        if self.has_cheap_factorization() {
            return self.factorize_ldl().ln_determinant();
        }
        match_inverse(self.items).map_or_else(|| self.to_dense().ln_determinant(), |inverse| -inverse.ln_determinant())
    }

    /// The entries of the inverse, which are NaN unless the matrix is positive definite.
    pub fn invert(self) -> Vec<Expr<'t>> {
        if self.has_small_blocks() || self.is_multiple_of_constants() {
            self.factorize_ldl().inverse()
        } else {
            self.to_dense().invert()
        }
    }
}

/// The covariance or the precision of a normal vector with mean 0.
#[derive(Clone, Copy)]
pub struct NormalMatrix<'a, 't> {
    pub matrix: SymmetricMatrix<'a, 't>,
    pub role: MatrixRole,
}

impl<'a, 't> NormalMatrix<'a, 't> {
    pub fn from_covariance(matrix: SymmetricMatrix<'a, 't>) -> Self {
        Self { matrix, role: MatrixRole::Covariance }
    }

    pub fn from_precision(matrix: SymmetricMatrix<'a, 't>) -> Self {
        Self { matrix, role: MatrixRole::Precision }
    }

    /// The dense form, which has the covariance in place of a precision that is its inverse.
    fn to_dense(self) -> DenseNormal<'t> {
        let covariance = (self.role == MatrixRole::Precision).then(|| match_inverse(self.matrix.items)).flatten();
        match covariance {
            Some(matrix) => DenseNormal { matrix, role: MatrixRole::Covariance },
            None => DenseNormal { matrix: self.matrix.to_dense(), role: self.role },
        }
    }

    /// The dense form, if the density of `x` uses it. Otherwise its quadratic form is unrolled, where passes can
    /// compress it, find its conjugacy or use its sparsity.
    pub fn select_dense_form(self, x: &[Expr]) -> Option<DenseNormal<'t>> {
        let Self { matrix, role } = self;
        if matrix.has_small_blocks() || (role == MatrixRole::Precision && matrix.is_sparse()) {
            return None;
        }
        let is_latent = x.iter().all(|element| element.value().is_none());
        if matrix.is_multiple_of_constants() && !(is_latent && matrix.dimension > dense::MAX_UNROLLED_DIMENSION) {
            return None;
        }
        let dense = self.to_dense();
        (dense.matrix.has_few_parameters() && (is_latent || dense.role == MatrixRole::Covariance)).then_some(dense)
    }

    /// Returns the log determinant of the precision, and the squared Mahalanobis distance of `x` from `mean`.
    pub fn evaluate_terms(self, x: &[Expr<'t>], mean: &[Expr<'t>]) -> [Expr<'t>; 2] {
        let residuals: Vec<Expr> = x.iter().zip(mean).map(|(&x, &mean)| x - mean).collect();
        match (self.select_dense_form(x), self.role) {
            (Some(dense), _) => [dense.ln_precision_determinant(), dense.mahalanobis_squared(&residuals)],
            (None, MatrixRole::Precision) => [self.matrix.ln_determinant(), self.matrix.quadratic_form(&residuals)],
            (None, MatrixRole::Covariance) => {
                [-self.matrix.ln_determinant(), SymmetricMatrix::new(&self.matrix.invert()).quadratic_form(&residuals)]
            }
        }
    }

    /// Transforms independent standard normals into a draw.
    pub fn correlate_noise(self, noise: impl Iterator<Item = Expr<'t>>) -> Vec<Expr<'t>> {
        let Self { matrix, role } = self;
        match role {
            MatrixRole::Precision if matrix.is_banded() => matrix.factorize_ldl().correlate_noise(noise),
            MatrixRole::Covariance if matrix.has_small_blocks() => {
                SymmetricMatrix::new(&matrix.invert()).factorize_ldl().correlate_noise(noise)
            }
            _ => self.to_dense().correlate_noise(&noise.collect::<Vec<_>>()),
        }
    }
}
