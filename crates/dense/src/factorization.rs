//! The Cholesky factors that operations share.

use std::iter::zip;

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, Mat, MatMut, MatRef, Par};

use crate::triangular::LowerTriangle;

/// The relative increase of the diagonal after which a matrix that cannot be factorised is indefinite, and not merely
/// singular to rounding.
const INDEFINITENESS_JITTER: f64 = 1e-9;

/// The number of entries of a packed matrix.
pub fn count_packed_entries(dimension: usize) -> usize {
    dimension * (dimension + 1) / 2
}

/// The row and column of each entry of a packed matrix.
pub fn iter_packed_positions(dimension: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..dimension).flat_map(move |column| (column..dimension).map(move |row| (row, column)))
}

/// What is factorised, given a symmetric matrix A and a diagonal matrix W of curvatures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FactorizationKind {
    /// A = L Lᵀ. There is no W.
    Plain,
    /// The same with a slightly larger diagonal.
    Jittered,
    /// A + W = L Lᵀ.
    ConditionalPrecision,
    /// A = L Lᵀ and I + Lᵀ W L = R Rᵀ, so that (A⁻¹ + W)⁻¹ = (L R⁻ᵀ)(L R⁻ᵀ)ᵀ without inverting A.
    ConditionalCovariance,
}

impl FactorizationKind {
    /// The number of curvatures that it takes.
    pub fn count_curvatures(self, dimension: usize) -> usize {
        if matches!(self, Self::Plain | Self::Jittered) { 0 } else { dimension }
    }
}

/// The factors of one matrix. Its memory is reused by the next [`Self::compute`].
#[derive(Default)]
pub struct Factorization {
    pub(crate) dimension: usize,
    pub(crate) is_valid: bool,
    pub(crate) has_infinite_entry: bool,
    pub(crate) lower: LowerTriangle,
    /// R, for [`FactorizationKind::ConditionalCovariance`].
    pub(crate) inner: LowerTriangle,
    pub(crate) curvatures: Vec<f64>,
    /// That of R if there is one, else that of L.
    pub(crate) ln_factor_determinant: f64,
}

impl Factorization {
    /// Factorises the packed matrix whose entry `i` is `values[indices[i]]`.
    pub fn compute(&mut self, kind: FactorizationKind, values: &[f64], indices: &[u32], curvatures: &[f64]) {
        let dimension = (2 * indices.len()).isqrt();
        self.dimension = dimension;
        curvatures.clone_into(&mut self.curvatures);
        self.is_valid = self.lower.factorize(dimension, &mut |mut matrix| {
            let mut indices = indices;
            #[expect(clippy::needless_range_loop, reason = "only one kind has curvatures")]
            for column in 0..dimension {
                let entries = &mut get_column_mut(matrix.as_mut(), column)[column..];
                let column_indices = indices.split_off(..entries.len()).expect("the indices fill a triangle");
                zip(&mut *entries, column_indices).for_each(|(entry, &index)| *entry = values[index as usize]);
                match kind {
                    FactorizationKind::Jittered => entries[0] *= 1.0 + INDEFINITENESS_JITTER,
                    FactorizationKind::ConditionalPrecision => entries[0] += self.curvatures[column],
                    _ => {}
                }
            }
        });
        self.has_infinite_entry = !self.is_valid && values.iter().any(|value| value.is_infinite());
        let mut last_factor = &self.lower;
        if kind == FactorizationKind::ConditionalCovariance && self.is_valid {
            let weighted = self.weight_lower_factor();
            self.is_valid = self.inner.factorize(dimension, &mut |mut matrix| {
                multiply_transposed_triangles(matrix.as_mut(), self.lower.view(), weighted.as_ref());
                (0..dimension).for_each(|index| matrix[(index, index)] += 1.0);
            });
            last_factor = &self.inner;
        }
        self.ln_factor_determinant = last_factor.ln_determinant();
    }

    /// Whether the matrix is positive definite. If not, every operation gives NaN.
    pub fn is_valid(&self) -> bool {
        self.is_valid
    }

    /// An entry of L on or below the diagonal.
    pub fn get_factor_entry(&self, row: usize, column: usize) -> f64 {
        self.lower.get_column(column)[row - column]
    }

    /// W L
    pub(crate) fn weight_lower_factor(&self) -> Mat<f64> {
        let mut weighted = Mat::zeros(self.dimension, self.dimension);
        for column in 0..self.dimension {
            let factors = zip(self.lower.get_column(column), &self.curvatures[column..]);
            for (entry, (factor, curvature)) in zip(&mut weighted.col_as_slice_mut(column)[column..], factors) {
                *entry = factor * curvature;
            }
        }
        weighted
    }

    /// The lower triangle of (L Lᵀ)⁻¹.
    pub(crate) fn invert(&self) -> Mat<f64> {
        let [mut factor_inverse, mut inverse] = [(); 2].map(|()| Mat::zeros(self.dimension, self.dimension));
        invert_lower_triangular(factor_inverse.as_mut(), self.lower.view(), Par::Seq);
        multiply_transposed_triangles(inverse.as_mut(), factor_inverse.as_ref(), factor_inverse.as_ref());
        inverse
    }
}

fn get_column_mut(matrix: MatMut<'_, f64>, column: usize) -> &mut [f64] {
    matrix.col_mut(column).try_as_col_major_mut().expect("columns are contiguous").as_slice_mut()
}

/// Writes the lower triangle of `left`ᵀ `right`, and reads only the lower triangles of both.
pub(crate) fn multiply_transposed_triangles(product: MatMut<f64>, left: MatRef<f64>, right: MatRef<f64>) {
    use BlockStructure::{TriangularLower as Lower, TriangularUpper as Upper};
    matmul(product, Lower, Accum::Replace, left.transpose(), Upper, right, Lower, 1.0, Par::Seq);
}
