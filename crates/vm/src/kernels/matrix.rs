//! The kernel of a matrix-vector product: linear sums of the same registers.

use essaim_math::fearless_simd::f64x8;
use essaim_math::fearless_simd::prelude::*;

use super::{Batch, RegisterFile};
use crate::instruction::{MatrixLayout, SumShape};

/// The scales of a product, which are immediates or data.
#[derive(Clone, Copy)]
struct StridedMatrix<'a> {
    values: &'a [f64],
    layout: MatrixLayout,
    multiplier: f64,
}

impl<'a> StridedMatrix<'a> {
    #[inline(always)]
    fn new(values: &'a [f64], layout: MatrixLayout, multiplier: f64, row_count: usize, column_count: usize) -> Self {
        let (last_row, last_column) = (row_count - 1, column_count - 1);
        let corners = [(0, 0), (last_row, 0), (0, last_column), (last_row, last_column)];
        assert!(corners.iter().all(|&(row, column)| layout.locate(row, column) < values.len()));
        Self { values, layout, multiplier }
    }

    /// `row` and `column` must be below the counts that it was created with.
    #[inline(always)]
    fn get(self, row: usize, column: usize) -> f64 {
        // SAFETY: the index is affine in `row` and `column`, and `new` checked it at the corners.
        unsafe { *self.values.get_unchecked(self.layout.locate(row, column)) }
    }
}

impl<S: Simd> RegisterFile<'_, S> {
    /// Executes a batch whose scales are its immediates, in row-major order.
    #[inline(always)]
    pub fn execute_matrix_product(&mut self, batch: Batch, shape: SumShape) {
        let (sources, destinations) = batch.registers.split_at(batch.immediate_count);
        let layout = MatrixLayout { first_index: 0, row_stride: sources.len() as i32, column_stride: 1 };
        let matrix = StridedMatrix::new(batch.immediates, layout, 1.0, destinations.len(), sources.len());
        self.multiply_matrix(matrix, sources, destinations, shape);
    }

    /// Executes a batch whose scales are a multiple of `data`. Reading them in place lets the loads overlap the products.
    #[inline(always)]
    pub fn execute_data_product(&mut self, batch: Batch, shape: SumShape, data: &[f64]) {
        let Some((&words, registers)) = batch.registers.split_first_chunk() else { return };
        let (sources, destinations) = registers.split_at(batch.immediate_count);
        let layout = MatrixLayout::from_words(words);
        let matrix = StridedMatrix::new(data, layout, batch.immediates[0], destinations.len(), sources.len());
        self.multiply_matrix(matrix, sources, destinations, shape);
    }

    /// Takes four rows at a time, so that they load each register once.
    #[inline(always)]
    fn multiply_matrix(&mut self, matrix: StridedMatrix, sources: &[u32], destinations: &[u32], shape: SumShape) {
        let (blocks, remainder) = destinations.as_chunks::<4>();
        for (index, block) in blocks.iter().enumerate() {
            self.multiply_rows(matrix, 4 * index, sources, block, shape);
        }
        for (index, &destination) in remainder.iter().enumerate() {
            self.multiply_rows(matrix, 4 * blocks.len() + index, sources, &[destination], shape);
        }
    }

    #[inline(always)]
    fn multiply_rows<const N: usize>(
        &mut self,
        matrix: StridedMatrix,
        first_row: usize,
        sources: &[u32],
        destinations: &[u32; N],
        shape: SumShape,
    ) {
        let mut sums = [self.splat(0.0); N];
        for (column, &source) in sources.iter().enumerate() {
            let operand = self.load(source);
            for (row, sum) in sums.iter_mut().enumerate() {
                *sum = operand.mul_add(matrix.get(first_row + row, column), *sum);
            }
        }
        let mut total = sums[0];
        for &sum in &sums[1..] {
            total += sum;
        }
        if shape.has_data && self.has_nan(total) {
            for (row, sum) in sums.iter_mut().enumerate() {
                *sum = self.multiply_row_absorbing_zero(matrix, first_row + row, sources);
            }
        }
        for (&destination, sum) in destinations.iter().zip(sums) {
            let initial = if shape.accumulates { self.load(destination) } else { self.splat(0.0) };
            self.store(destination, sum.mul_add(matrix.multiplier, initial));
        }
    }

    #[inline(always)]
    fn multiply_row_absorbing_zero(&self, matrix: StridedMatrix, row: usize, sources: &[u32]) -> f64x8<S> {
        let mut sum = self.splat(0.0);
        for (column, &source) in sources.iter().enumerate() {
            sum += self.multiply_absorbing_zero(self.load(source), self.splat(matrix.get(row, column)));
        }
        sum
    }
}
