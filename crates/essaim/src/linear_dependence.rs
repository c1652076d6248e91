//! Finding a linear combination of vectors that almost vanishes.

use std::ops::Range;

use essaim_math::matrix::Vector;

/// The coefficients of the first combination of `vectors` whose norm, relative to that of its last vector, is within
/// `relative_norms`. That vector's coefficient is 1. A vector whose residual is smaller still is skipped.
pub(crate) fn find_linear_dependence(
    vectors: impl ExactSizeIterator<Item = Vector>,
    relative_norms: Range<f64>,
) -> Option<Vector> {
    let vector_count = vectors.len();
    // Gram-Schmidt, with each unit vector beside its coefficients.
    let mut basis: Vec<(Vector, Vector)> = Vec::new();
    for (index, mut residual) in vectors.enumerate() {
        let norm = residual.norm();
        let mut coefficients = Vector::from_fn(vector_count, |row, _| f64::from(row == index));
        for (unit_vector, unit_coefficients) in &basis {
            let projection = unit_vector.dot(&residual);
            residual.axpy(-projection, unit_vector, 1.0);
            coefficients.axpy(-projection, unit_coefficients, 1.0);
        }
        let residual_norm = residual.norm();
        if relative_norms.contains(&(residual_norm / norm)) {
            return Some(coefficients);
        } else if residual_norm / norm >= relative_norms.end {
            basis.push((residual / residual_norm, coefficients / residual_norm));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_coefficients_of_dependent_vector() {
        let vectors =
            [[1.0, 0.0, 1.0], [0.0, 1.0, 1.0], [2.0, -1.0, 1.0]].map(|values| Vector::from_row_slice(&values));
        let coefficients = find_linear_dependence(vectors.iter().cloned(), 0.0..1e-9).unwrap();
        assert!((coefficients - Vector::from_row_slice(&[-2.0, 1.0, 1.0])).amax() < 1e-12);
        assert_eq!(find_linear_dependence(vectors[..2].iter().cloned(), 0.0..1e-9), None);
    }
}
