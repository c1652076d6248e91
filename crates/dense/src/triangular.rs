//! A Cholesky factor, and its products and solves with one vector.
//!
//! faer's routines for these are written for many right-hand sides. A sampler needs them one at a time, many times for
//! each factorisation, so they run here on panels of eight columns.

use std::array;

use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::{LANES, SimdLevel};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::{Mat, MatMut, MatRef, Par};

const PANEL_WIDTH: usize = LANES;

type Block = [f64; PANEL_WIDTH];

/// The length to which vectors are padded with zeros.
pub fn pad_length(dimension: usize) -> usize {
    dimension.next_multiple_of(PANEL_WIDTH)
}

/// A lower triangular matrix L, padded with the identity to whole panels. Its methods take padded vectors.
pub struct LowerTriangle {
    storage: Mat<f64>,
    dimension: usize,
}

impl Default for LowerTriangle {
    fn default() -> Self {
        Self { storage: Mat::new(), dimension: 0 }
    }
}

impl LowerTriangle {
    /// Factorises the matrix whose lower triangle `fill` writes. Returns false unless it is positive definite.
    pub fn factorize(&mut self, dimension: usize, fill: &mut dyn FnMut(MatMut<f64>)) -> bool {
        if self.dimension != dimension {
            *self = Self { storage: Mat::identity(pad_length(dimension), pad_length(dimension)), dimension };
        }
        let mut matrix = self.storage.submatrix_mut(0, 0, dimension, dimension);
        fill(matrix.as_mut());
        let mut buffer = MemBuffer::new(cholesky_in_place_scratch::<f64>(dimension, Par::Seq, Default::default()));
        let stack = MemStack::new(&mut buffer);
        let is_factorized = cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default()).is_ok();
        // faer may overwrite the upper triangle, and panels read it in their diagonal blocks.
        for column in 0..dimension {
            self.storage.col_as_slice_mut(column)[column - column % PANEL_WIDTH..column].fill(0.0);
        }
        is_factorized && (0..dimension).all(|index| self.storage[(index, index)].is_finite())
    }

    /// The matrix without padding. Its upper triangle is arbitrary.
    pub fn view(&self) -> MatRef<'_, f64> {
        self.storage.submatrix(0, 0, self.dimension, self.dimension)
    }

    /// The entries of a column from the diagonal down.
    pub fn get_column(&self, column: usize) -> &[f64] {
        &self.storage.col_as_slice(column)[column..self.dimension]
    }

    pub fn ln_determinant(&self) -> f64 {
        (0..self.dimension).map(|index| self.storage[(index, index)].ln()).sum()
    }

    /// The columns of a panel, from its diagonal block down.
    #[inline(always)]
    fn get_panel(&self, panel: usize) -> [&[Block]; PANEL_WIDTH] {
        array::from_fn(|index| &self.storage.col_as_slice(panel * PANEL_WIDTH + index).as_chunks().0[panel..])
    }

    /// x ← L x
    pub fn multiply(&self, x: &mut [f64]) {
        let blocks = x.as_chunks_mut().0;
        dispatch!(SimdLevel::selected().dispatch_token(), simd => for panel in (0..blocks.len()).rev() {
            let weights = std::mem::take(&mut blocks[panel]);
            add_columns(simd, &mut blocks[panel..], self.get_panel(panel), weights);
        });
    }

    /// x ← Lᵀ x
    pub fn multiply_transposed(&self, x: &mut [f64]) {
        let blocks = x.as_chunks_mut().0;
        dispatch!(SimdLevel::selected().dispatch_token(), simd => for panel in 0..blocks.len() {
            blocks[panel] = dot_columns(simd, &blocks[panel..], self.get_panel(panel));
        });
    }

    /// x ← L⁻¹ x
    pub fn solve(&self, x: &mut [f64]) {
        let blocks: &mut [Block] = x.as_chunks_mut().0;
        dispatch!(SimdLevel::selected().dispatch_token(), simd => for panel in 0..blocks.len() {
            let (columns, mut solution) = (self.get_panel(panel), blocks[panel]);
            for column in 0..PANEL_WIDTH {
                solution[column] *= columns[column][0][column].recip();
                for row in column + 1..PANEL_WIDTH {
                    solution[row] -= columns[column][0][row] * solution[column];
                }
            }
            blocks[panel] = solution;
            add_columns(simd, &mut blocks[panel + 1..], columns.map(|column| &column[1..]), solution.map(|value| -value));
        });
    }

    /// x ← L⁻ᵀ x
    pub fn solve_transposed(&self, x: &mut [f64]) {
        let blocks: &mut [Block] = x.as_chunks_mut().0;
        dispatch!(SimdLevel::selected().dispatch_token(), simd => for panel in (0..blocks.len()).rev() {
            let (columns, mut solution) = (self.get_panel(panel), blocks[panel]);
            let products = dot_columns(simd, &blocks[panel + 1..], columns.map(|column| &column[1..]));
            for column in (0..PANEL_WIDTH).rev() {
                solution[column] -= products[column];
                for row in (column + 1..PANEL_WIDTH).rev() {
                    solution[column] -= columns[column][0][row] * solution[row];
                }
                solution[column] *= columns[column][0][column].recip();
            }
            blocks[panel] = solution;
        });
    }
}

/// y += Σ weights[k] columns[k]
#[inline(always)]
fn add_columns<S: Simd>(simd: S, y: &mut [Block], columns: [&[Block]; PANEL_WIDTH], weights: Block) {
    for (index, block) in y.iter_mut().enumerate() {
        let mut sum = f64x8::load_array_ref(simd, block);
        for (column, &weight) in columns.iter().zip(&weights) {
            sum = f64x8::load_array_ref(simd, &column[index]).mul_add(weight, sum);
        }
        sum.store_array(block);
    }
}

/// The inner product of `x` with each of `columns`.
#[inline(always)]
fn dot_columns<S: Simd>(simd: S, x: &[Block], columns: [&[Block]; PANEL_WIDTH]) -> Block {
    let mut sums = [f64x8::splat(simd, 0.0); PANEL_WIDTH];
    for (index, block) in x.iter().enumerate() {
        let block = f64x8::load_array_ref(simd, block);
        for (sum, column) in sums.iter_mut().zip(&columns) {
            *sum = f64x8::load_array_ref(simd, &column[index]).mul_add(block, *sum);
        }
    }
    let mut totals = [0.0; PANEL_WIDTH];
    for (total, sum) in totals.iter_mut().zip(sums) {
        let [a, b, c, d, e, f, g, h] = sum.to_array();
        *total = ((a + e) + (c + g)) + ((b + f) + (d + h));
    }
    totals
}
