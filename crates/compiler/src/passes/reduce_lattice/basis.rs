//! Lattice basis reduction (Lenstra, Lenstra and Lovász 1982) under the norm of a precision matrix.

use essaim_math::matrix::{Matrix, cholesky, invert_lower};

/// Two neighbouring vectors are exchanged if that reduces a squared Gram-Schmidt length to this fraction.
const LOVASZ_FRACTION: f64 = 0.99;
/// The most iterations, over the squared dimension. The basis is valid after any number.
const MAX_ITERATIONS_PER_ENTRY: usize = 200;
/// Single-site updates suffice unless a marginal variance is this many times the conditional one.
const MIN_VARIANCE_INFLATION: f64 = 30.0;
/// Sums of products of smaller entries and counts are exact in `f64`.
const MAX_ENTRY: f64 = 1e7;

/// A basis of the integer lattice whose vectors are short and nearly orthogonal.
pub(super) struct ReducedBasis {
    /// Each column is a basis vector.
    pub vectors: Matrix,
    /// The inverse of `vectors`, which is also an integer matrix.
    pub inverse: Matrix,
    /// The upper triangular R for which RᵀR is the precision in this basis.
    pub triangle: Matrix,
}

impl ReducedBasis {
    /// Returns `None` if `precision` is not positive definite, or if the standard basis is good enough.
    pub fn from_precision(precision: Matrix) -> Option<Self> {
        let (dimension, diagonal) = (precision.nrows(), precision.diagonal());
        let lower = cholesky(precision)?;
        let inverse_lower = invert_lower(&lower);
        let compute_inflation = |index: usize| diagonal[index] * inverse_lower.column(index).norm_squared();
        if (0..dimension).all(|index| compute_inflation(index) < MIN_VARIANCE_INFLATION) {
            return None;
        }
        let identity = Matrix::identity(dimension, dimension);
        let mut basis = Self { vectors: identity.clone(), inverse: identity, triangle: lower.transpose() };
        let mut index = 1;
        for _ in 0..MAX_ITERATIONS_PER_ENTRY * dimension * dimension {
            if index == dimension {
                break;
            }
            basis.reduce_size(index);
            index = if basis.exchange_if_shorter(index) { (index - 1).max(1) } else { index + 1 };
        }
        (basis.vectors.amax().max(basis.inverse.amax()) < MAX_ENTRY).then_some(basis)
    }

    /// Subtracts from the vector at `index` the nearest integer multiple of each earlier vector.
    fn reduce_size(&mut self, index: usize) {
        for earlier in (0..index).rev() {
            let multiple = (self.triangle[(earlier, index)] / self.triangle[(earlier, earlier)]).round();
            if multiple == 0.0 {
                continue;
            }
            for other in 0..self.vectors.nrows() {
                self.triangle[(other, index)] -= multiple * self.triangle[(other, earlier)];
                self.vectors[(other, index)] -= multiple * self.vectors[(other, earlier)];
                self.inverse[(earlier, other)] += multiple * self.inverse[(index, other)];
            }
        }
    }

    /// Exchanges the vector at `index` with its predecessor if they violate the Lovász condition.
    fn exchange_if_shorter(&mut self, index: usize) -> bool {
        let previous = index - 1;
        let (above, diagonal) = (self.triangle[(previous, index)], self.triangle[(index, index)]);
        let length = above.hypot(diagonal);
        if length.powi(2) >= LOVASZ_FRACTION * self.triangle[(previous, previous)].powi(2) {
            return false;
        }
        self.triangle.swap_columns(previous, index);
        self.vectors.swap_columns(previous, index);
        self.inverse.swap_rows(previous, index);
        // A Givens rotation restores the triangle.
        let (cosine, sine) = (above / length, diagonal / length);
        for column in previous..self.triangle.ncols() {
            let (upper, lower) = (self.triangle[(previous, column)], self.triangle[(index, column)]);
            self.triangle[(previous, column)] = cosine * upper + sine * lower;
            self.triangle[(index, column)] = cosine * lower - sine * upper;
        }
        self.triangle[(index, previous)] = 0.0;
        true
    }
}

#[cfg(test)]
mod tests {
    use essaim_math::matrix::Vector;

    use super::*;

    fn build_precision(total_precision: f64) -> Matrix {
        let weights = Vector::from_vec(vec![101.0, 103.0, 107.0]);
        Matrix::identity(3, 3) * 0.1 + &weights * weights.transpose() * total_precision
    }

    #[test]
    fn finds_shortest_vector_that_preserves_weighted_total() {
        let basis = ReducedBasis::from_precision(build_precision(100.0)).unwrap();
        assert_eq!(basis.vectors.column(0).abs().as_slice(), [2.0, 3.0, 1.0]);
        assert_eq!(&basis.vectors * &basis.inverse, Matrix::identity(3, 3));
        let expected = basis.vectors.transpose() * build_precision(100.0) * &basis.vectors;
        assert!((basis.triangle.transpose() * &basis.triangle - expected).amax() < 1e-5);
    }

    #[test]
    fn retains_standard_basis_for_imprecise_total() {
        assert!(ReducedBasis::from_precision(build_precision(1e-5)).is_none());
    }
}
