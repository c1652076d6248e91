//! The formulas of a normal vector with mean 0 and a dense covariance or precision.

use std::iter::{repeat_n, zip};

use essaim_dense::Operation;
use essaim_ir::Expr;

use super::matrix::DenseMatrix;

/// What a matrix is to a normal vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixRole {
    Covariance,
    Precision,
}

#[derive(Clone)]
pub struct DenseNormal<'t> {
    pub matrix: DenseMatrix<'t>,
    pub role: MatrixRole,
}

/// A vector as a function of standard normal noise.
pub struct WhitenedVector<'t> {
    pub values: Vec<Expr<'t>>,
    /// The log density of `values` plus the log Jacobian, without the constant −n ln √(2π).
    pub log_density: Expr<'t>,
}

impl<'t> DenseNormal<'t> {
    pub fn ln_precision_determinant(&self) -> Expr<'t> {
        self.matrix.ln_determinant() * if self.role == MatrixRole::Precision { 1.0 } else { -1.0 }
    }

    pub fn mahalanobis_squared(&self, x: &[Expr<'t>]) -> Expr<'t> {
        let operation = match self.role {
            MatrixRole::Covariance => Operation::InverseQuadraticForm,
            MatrixRole::Precision => Operation::QuadraticForm,
        };
        self.matrix.apply(operation, x.iter().copied()).block_output(0)
    }

    /// Transforms independent standard normals into a draw.
    pub fn correlate_noise(&self, noise: &[Expr<'t>]) -> Vec<Expr<'t>> {
        let noise_inputs = noise.iter().copied();
        let node = match self.role {
            MatrixRole::Covariance => self.matrix.apply(Operation::DrawConditional { given_count: 0 }, noise_inputs),
            MatrixRole::Precision => {
                let zeros = repeat_n(noise[0].constant(0.0), 2 * noise.len());
                self.matrix.apply(Operation::WhitenPrecision, zeros.chain(noise_inputs))
            }
        };
        (0..noise.len() as u32).map(|index| node.block_output(index)).collect()
    }

    /// Standardises the vector x under the log likelihood Σ `linear_terms`ᵢ xᵢ − `curvatures`ᵢ xᵢ² / 2.
    pub fn whiten(&self, curvatures: &[Expr<'t>], linear_terms: &[Expr<'t>], noise: &[Expr<'t>]) -> WhitenedVector<'t> {
        let is_covariance = self.role == MatrixRole::Covariance;
        let operation = if is_covariance { Operation::WhitenCovariance } else { Operation::WhitenPrecision };
        let node = self.matrix.apply(operation, [curvatures, linear_terms, noise].concat());
        let values: Vec<Expr> = (0..noise.len() as u32).map(|index| node.block_output(index)).collect();
        let mut log_density = node.block_output(noise.len() as u32);
        if !is_covariance {
            let squares = zip(curvatures, &values).map(|(&curvature, value)| curvature * value.square());
            log_density = log_density + (node.graph.sum(squares) + self.matrix.ln_determinant()) * 0.5;
        }
        WhitenedVector { values, log_density }
    }
}
