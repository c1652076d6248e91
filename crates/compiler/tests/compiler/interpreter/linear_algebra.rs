//! Small square matrices, stored in column-major order.

use essaim_math::matrix::Matrix;

fn to_matrix(entries: &[f64]) -> Matrix {
    Matrix::from_column_slice(entries.len().isqrt(), entries.len().isqrt(), entries)
}

/// NaN unless the matrix is positive definite.
pub fn ln_determinant(entries: &[f64]) -> f64 {
    to_matrix(entries).cholesky().map_or(f64::NAN, |factor| factor.determinant().ln())
}

pub fn inverse(entries: &[f64]) -> Vec<f64> {
    to_matrix(entries).try_inverse().map_or(vec![f64::NAN; entries.len()], |inverse| inverse.as_slice().to_vec())
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// xᵀ A x
pub fn quadratic_form(entries: &[f64], x: &[f64]) -> f64 {
    entries.chunks(x.len()).zip(x).map(|(column, weight)| dot(column, x) * weight).sum()
}
