//! Vector-Jacobian products of the operations (Giles 2008; Murray 2016 for the Cholesky factor).

use std::iter::zip;

use faer::linalg::matmul::triangular::{self, BlockStructure};
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::{Accum, Mat, MatRef, Par};

use crate::factorization::{Factorization, iter_packed_positions, multiply_transposed_triangles};
use crate::operation::{Intermediates, Operation, copy_padded};
use crate::product::multiply_matrices;
use crate::triangular::LowerTriangle;

/// The adjoints of the matrix and of the curvatures.
#[derive(Default)]
pub struct MatrixAdjoint {
    /// Packed.
    pub entries: Vec<f64>,
    /// Empty if the operation takes none.
    pub curvatures: Vec<f64>,
}

impl MatrixAdjoint {
    /// Packs the symmetric adjoint whose lower triangle is `get_entry(row, column)`.
    fn pack(&mut self, dimension: usize, get_entry: impl Fn(usize, usize) -> f64) {
        self.entries.clear();
        for column in 0..dimension {
            self.entries.push(get_entry(column, column));
            self.entries.extend((column + 1..dimension).map(|row| 2.0 * get_entry(row, column)));
        }
    }
}

impl Operation {
    /// Writes the adjoints of the last evaluation's vectors, and of its matrix if `matrix_adjoint` is given.
    pub fn evaluate_adjoint(
        self,
        factors: &Factorization,
        state: &Intermediates,
        vectors: &[f64],
        output_adjoints: &[f64],
        vector_adjoints: &mut [f64],
        matrix_adjoint: Option<&mut MatrixAdjoint>,
    ) {
        let (dimension, seed) = (factors.dimension, output_adjoints[0]);
        if !factors.is_valid || matches!(self, Self::DrawConditional { .. } | Self::IsIndefinite) {
            vector_adjoints.fill(f64::NAN);
            if let Some(adjoint) = matrix_adjoint {
                adjoint.pack(dimension, |_, _| f64::NAN);
                adjoint.curvatures = vec![f64::NAN; factors.curvatures.len()];
            }
            return;
        }
        match (self, matrix_adjoint) {
            (Self::WhitenCovariance | Self::WhitenPrecision, matrix_adjoint) => {
                let whitening = Whitening { factors, state, is_covariance: self == Self::WhitenCovariance };
                whitening.evaluate_adjoint(&vectors[..dimension], output_adjoints, vector_adjoints, matrix_adjoint);
            }
            (Self::QuadraticForm | Self::InverseQuadraticForm, matrix_adjoint) => {
                let mut image = state.projection.clone();
                let (vector, weight) = if self == Self::QuadraticForm {
                    factors.lower.multiply(&mut image);
                    (vectors, seed)
                } else {
                    factors.lower.solve_transposed(&mut image);
                    (&image[..], -seed)
                };
                zip(vector_adjoints, &image).for_each(|(adjoint, value)| *adjoint = 2.0 * seed * value);
                if let Some(adjoint) = matrix_adjoint {
                    adjoint.pack(dimension, |row, column| weight * vector[row] * vector[column]);
                }
            }
            (Self::LnDeterminant, Some(adjoint)) => {
                let inverse = factors.invert();
                adjoint.pack(dimension, |row, column| seed * inverse[(row, column)]);
            }
            (Self::Inverse, Some(adjoint)) => {
                let [inverse, mut seeds] = [factors.invert(), Mat::zeros(dimension, dimension)];
                for ((row, column), &seed) in zip(iter_packed_positions(dimension), output_adjoints) {
                    seeds[(row, column)] = if row == column { seed } else { 0.5 * seed };
                }
                let [inverse, mut seeds] = [inverse, seeds].map(symmetrize);
                let mut half_product = Mat::zeros(dimension, dimension);
                multiply_matrices(half_product.as_mut(), inverse.as_ref(), seeds.as_ref());
                multiply_matrices(seeds.as_mut(), half_product.as_ref(), inverse.as_ref());
                adjoint.pack(dimension, |row, column| -seeds[(row, column)]);
            }
            _ => {}
        }
    }
}

/// In the notation of [`Intermediates`], with x = L u. For a precision, L is the identity and R is its only factor.
struct Whitening<'a> {
    factors: &'a Factorization,
    state: &'a Intermediates,
    is_covariance: bool,
}

impl Whitening<'_> {
    fn evaluate_adjoint(
        &self,
        linear_terms: &[f64],
        output_adjoints: &[f64],
        vector_adjoints: &mut [f64],
        matrix_adjoint: Option<&mut MatrixAdjoint>,
    ) {
        let &Factorization { dimension, ref lower, ref inner, .. } = self.factors;
        let Intermediates { projection: mean, standardized, solution } = self.state;
        let inner = if self.is_covariance { inner } else { lower };
        let (effect_adjoints, density_adjoint) = (&output_adjoints[..dimension], output_adjoints[dimension]);
        let subtract_density_term = |adjoints: &mut [f64], values: &[f64]| {
            zip(adjoints, values).for_each(|(adjoint, value)| *adjoint -= density_adjoint * value);
        };

        // `solved` is R⁻¹ ū, and the adjoint of z adds the direct term of a precision to it.
        let mut solved = Vec::new();
        copy_padded(&mut solved, effect_adjoints);
        if self.is_covariance {
            lower.multiply_transposed(&mut solved);
            subtract_density_term(&mut solved, solution);
        }
        inner.solve(&mut solved);
        let mut noise_adjoints = solved.clone();
        if !self.is_covariance {
            subtract_density_term(&mut noise_adjoints, standardized);
        }
        let mut projected_adjoints = noise_adjoints.clone();
        inner.solve_transposed(&mut projected_adjoints);
        let mut linear_adjoints = projected_adjoints.clone();
        if self.is_covariance {
            lower.multiply(&mut linear_adjoints);
        }
        vector_adjoints[..dimension].copy_from_slice(&linear_adjoints[..dimension]);
        vector_adjoints[dimension..].copy_from_slice(&noise_adjoints[..dimension]);
        let Some(adjoint) = matrix_adjoint else { return };

        let inner_adjoint = propagate_through_cholesky(
            inner,
            Mat::from_fn(dimension, dimension, |row, column| {
                let diagonal = if row == column { density_adjoint } else { 0.0 };
                -(standardized[row] * solved[column] + noise_adjoints[row] * mean[column] + diagonal)
            }),
        );
        if !self.is_covariance {
            adjoint.curvatures = (0..dimension).map(|index| inner_adjoint[(index, index)]).collect();
            return adjoint.pack(dimension, |row, column| inner_adjoint[(row, column)]);
        }

        let mut factor_adjoint = Mat::<f64>::zeros(dimension, dimension);
        let (triangle, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        let (product, right) = (factor_adjoint.as_mut(), inner_adjoint.as_ref());
        triangular::matmul(product, triangle, Accum::Replace, lower.view(), triangle, right, full, 1.0, Par::Seq);
        adjoint.curvatures = vec![0.0; dimension];
        for column in 0..dimension {
            let entries = zip(&mut factor_adjoint.col_as_slice_mut(column)[column..], lower.get_column(column));
            for (row, (entry, factor)) in zip(column.., entries) {
                adjoint.curvatures[row] += *entry * factor;
                *entry = 2.0 * self.factors.curvatures[row] * *entry
                    + effect_adjoints[row] * solution[column]
                    + linear_terms[row] * projected_adjoints[column];
            }
        }
        let mut product = inner_adjoint;
        multiply_transposed_triangles(product.as_mut(), lower.view(), factor_adjoint.as_ref());
        let matrix_adjoint = propagate_through_cholesky(lower, product);
        adjoint.pack(dimension, |row, column| matrix_adjoint[(row, column)]);
    }
}

/// Returns the symmetric adjoint of L Lᵀ, given the lower triangle of Lᵀ L̄.
fn propagate_through_cholesky(factor: &LowerTriangle, product: Mat<f64>) -> Mat<f64> {
    let (mut adjoint, upper): (_, MatRef<f64>) = (symmetrize(product), factor.view().transpose());
    solve_upper_triangular_in_place(upper, adjoint.as_mut(), Par::Seq);
    solve_upper_triangular_in_place(upper, adjoint.as_mut().transpose_mut(), Par::Seq);
    (0..adjoint.ncols()).for_each(|column| adjoint.col_as_slice_mut(column).iter_mut().for_each(|entry| *entry *= 0.5));
    adjoint
}

/// Copies the lower triangle to the upper one.
fn symmetrize(mut matrix: Mat<f64>) -> Mat<f64> {
    for (row, column) in iter_packed_positions(matrix.nrows()) {
        matrix[(column, row)] = matrix[(row, column)];
    }
    matrix
}
