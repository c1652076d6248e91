//! The dense factorisations that Essaim needs, from nalgebra.

use nalgebra::{Cholesky, DMatrix, DVector, SymmetricEigen};

/// A dense matrix, stored column by column.
pub type Matrix = DMatrix<f64>;
/// A dense column vector.
pub type Vector = DVector<f64>;

/// The lower triangular L with L Lᵀ = `a`, if `a` is positive definite.
pub fn cholesky(a: Matrix) -> Option<Matrix> {
    Cholesky::new(a).map(Cholesky::unpack).filter(|factor| factor.iter().all(|entry| entry.is_finite()))
}

/// The inverse of a lower triangular matrix with no zero on its diagonal.
pub fn invert_lower(lower: &Matrix) -> Matrix {
    let mut inverse = Matrix::identity(lower.nrows(), lower.nrows());
    lower.solve_lower_triangular_unchecked_mut(&mut inverse);
    inverse
}

/// The upper triangular R with RᵀR = AᵀA, found without forming either product. It has no more rows than columns.
pub fn compute_qr_triangle(a: Matrix) -> Matrix {
    a.qr().unpack_r()
}

/// The same in row-major order, for a matrix with these `rows`. They are taken in blocks that fit in cache.
pub fn triangularize_rows(rows: impl Iterator<Item: std::ops::Deref<Target = [f64]>>, column_count: usize) -> Vec<f64> {
    const MIN_BLOCK_ROW_COUNT: usize = 256;
    const BLOCK_ROWS_PER_COLUMN: usize = 5;
    let triangularize = |entries: Vec<f64>| match entries.len() / column_count {
        0 | 1 => entries,
        row_count => {
            compute_qr_triangle(Matrix::from_row_slice(row_count, column_count, &entries)).transpose().data.into()
        }
    };
    let block_length = column_count * MIN_BLOCK_ROW_COUNT.max(BLOCK_ROWS_PER_COLUMN * column_count);
    let append_row = |mut entries: Vec<f64>, row: &[f64]| {
        entries.extend_from_slice(row);
        if entries.len() >= block_length { triangularize(entries) } else { entries }
    };
    triangularize(rows.fold(Vec::new(), |entries, row| append_row(entries, &row)))
}

/// Orthonormal columns that span those of `a`.
pub fn orthonormalize(a: Matrix) -> Matrix {
    a.qr().q()
}

/// The eigenvalues of a symmetric matrix and its eigenvectors, as columns. `None` unless every entry is finite.
pub fn decompose_symmetric(a: Matrix) -> Option<(Vector, Matrix)> {
    const MAX_ITERATIONS_PER_ROW: usize = 100;
    let is_finite = a.iter().all(|entry| entry.is_finite());
    let max_iterations = MAX_ITERATIONS_PER_ROW * a.nrows();
    let decomposition = is_finite.then(|| SymmetricEigen::try_new(a, f64::EPSILON, max_iterations))??;
    Some((decomposition.eigenvalues, decomposition.eigenvectors))
}

/// The symmetric matrix with the eigenvectors of `a`, and `f` of its eigenvalues.
pub fn map_eigenvalues(a: Matrix, f: impl Fn(f64) -> f64) -> Option<Matrix> {
    let (values, vectors) = decompose_symmetric(a)?;
    Some(&vectors * Matrix::from_diagonal(&values.map(f)) * vectors.transpose())
}
