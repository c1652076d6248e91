//! The product of two general matrices.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

/// The extents of a product. Its inputs are the left and then the right matrix, and all are in column-major order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProductShape {
    /// The rows of the left matrix.
    pub row_count: usize,
    /// The columns of the left matrix, and the rows of the right one.
    pub inner_count: usize,
    /// The columns of the right matrix.
    pub column_count: usize,
}

impl ProductShape {
    fn view_operands(self, inputs: &[f64]) -> [MatRef<'_, f64>; 2] {
        let (left, right) = inputs.split_at(self.row_count * self.inner_count);
        [
            MatRef::from_column_major_slice(left, self.row_count, self.inner_count),
            MatRef::from_column_major_slice(right, self.inner_count, self.column_count),
        ]
    }

    /// Writes the product.
    pub fn evaluate(self, inputs: &[f64], outputs: &mut [f64]) {
        let [left, right] = self.view_operands(inputs);
        multiply_matrices(MatMut::from_column_major_slice_mut(outputs, self.row_count, self.column_count), left, right);
    }

    /// Writes the adjoints of both operands.
    pub fn evaluate_adjoint(self, inputs: &[f64], output_adjoints: &[f64], input_adjoints: &mut [f64]) {
        let Self { row_count, inner_count, column_count } = self;
        let [left, right] = self.view_operands(inputs);
        let seeds = MatRef::from_column_major_slice(output_adjoints, row_count, column_count);
        let (left_adjoint, right_adjoint) = input_adjoints.split_at_mut(row_count * inner_count);
        let left_adjoint = MatMut::from_column_major_slice_mut(left_adjoint, row_count, inner_count);
        let right_adjoint = MatMut::from_column_major_slice_mut(right_adjoint, inner_count, column_count);
        multiply_matrices(left_adjoint, seeds, right.transpose());
        multiply_matrices(right_adjoint, left.transpose(), seeds);
    }
}

pub(crate) fn multiply_matrices(product: MatMut<f64>, left: MatRef<f64>, right: MatRef<f64>) {
    matmul(product, Accum::Replace, left, right, 1.0, Par::Seq);
}
