//! Constant low-rank updates of the identity.

use essaim_math::columns::{self, MatrixStructure};
use essaim_math::fearless_simd::dispatch;
use essaim_math::fearless_simd::prelude::*;
use essaim_math::matrix::Matrix;
use essaim_math::{Lanes, SimdLevel};
use smallvec::SmallVec;

/// The matrix I + `left` `right`ᵀ.
#[derive(Clone)]
pub struct LowRankUpdate {
    pub left: Matrix,
    pub right: Matrix,
}

impl LowRankUpdate {
    pub fn apply(&self, values: &mut [Lanes]) {
        add_product(values, &self.left, &self.right);
    }

    pub fn apply_transposed(&self, values: &mut [Lanes]) {
        add_product(values, &self.right, &self.left);
    }

    /// The logarithm of the absolute determinant.
    pub fn compute_ln_determinant(&self) -> f64 {
        let rank = self.left.ncols();
        (Matrix::identity(rank, rank) + self.right.tr_mul(&self.left)).determinant().abs().ln()
    }

    /// The update whose row at each index is the row of this one at that entry of `order`.
    pub(super) fn permute_rows(&self, order: &[u32]) -> Self {
        let rows: Vec<usize> = order.iter().map(|&row| row as usize).collect();
        Self { left: self.left.select_rows(&rows), right: self.right.select_rows(&rows) }
    }
}

/// `values` += `left` `right`ᵀ `values`
fn add_product(values: &mut [Lanes], left: &Matrix, right: &Matrix) {
    let mut projection: SmallVec<Lanes, 8> = std::iter::repeat_n(Lanes::ZERO, right.ncols()).collect();
    columns::multiply_transposed(&mut projection, right, MatrixStructure::Full, values);
    let (row_count, entries) = (left.nrows(), left.as_slice());
    dispatch!(SimdLevel::selected().dispatch_token(), simd => for (row, value) in values.iter_mut().enumerate() {
        let mut sum = value.load(simd);
        for (column, component) in projection.iter().enumerate() {
            sum = component.load(simd).mul_add(entries[column * row_count + row], sum);
        }
        value.store(sum);
    });
}
