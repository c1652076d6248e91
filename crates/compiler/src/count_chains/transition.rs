//! The probabilities of a count given the previous one: a binomial number of survivors plus a Poisson number of
//! recruits. Every recurrence here adds positive terms, so small probabilities keep their relative accuracy.

use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::{Lanes, SimdLevel, Stream, vector};

use super::function::{CHUNK_SIZE, Chunk, CountFunction, FunctionEvaluator};

/// The weights of the numbers of survivors are rescaled when one exceeds this.
const MAX_SURVIVOR_WEIGHT: f64 = 1e100;

pub struct Transition {
    /// The input that is the probability of survival.
    pub survival: usize,
    /// The function of the previous count that is the mean number of recruits. Its origin is 0.
    pub recruitment: usize,
    /// The index of its [`TransitionMatrix`]. Transitions of different chains may take turns in one.
    pub matrix: usize,
}

/// The rows and columns of a transition matrix that have been needed so far. Their values do not depend on its size.
#[derive(Default)]
pub struct TransitionMatrix {
    /// The transition whose values it holds.
    pub owner: Option<usize>,
    survival: Lanes,
    column_count: usize,
    /// The mean number of recruits in each row. A row with an invalid mean has no mass.
    pub means: Vec<Lanes>,
    /// Row by row. Each starts with a zero, for column −1.
    cells: Vec<Lanes>,
    /// The binomial probabilities of the last row, if the mean depends on the row.
    binomial: Vec<Lanes>,
    /// Poisson probabilities, after `CHUNK_SIZE` zeros.
    poisson: Vec<Lanes>,
}

impl TransitionMatrix {
    pub fn reset(&mut self, owner: usize, survival: Lanes) {
        (self.owner, self.survival, self.column_count) = (Some(owner), survival, 0);
        self.means.clear();
        self.cells.clear();
    }

    /// The row of the previous count `row`, from column −1.
    #[inline(always)]
    pub fn get_row(&self, row: usize) -> &[Lanes] {
        &self.cells[row * (self.column_count + 1)..][..self.column_count + 1]
    }

    pub fn compute_means(
        &mut self,
        row_count: usize,
        function: usize,
        functions: &[CountFunction],
        inputs: &[Lanes],
        evaluator: &mut FunctionEvaluator,
    ) {
        while self.means.len() < row_count {
            let mut means = [Lanes::ZERO; CHUNK_SIZE];
            evaluator.evaluate_chunk(functions, function, self.means.len(), inputs, &mut means);
            self.means.extend(means);
        }
    }

    /// Extends the matrix to at least this size. The means of the rows must have been computed.
    pub fn extend_to(&mut self, mut row_count: usize, column_count: usize, has_constant_mean: bool) {
        if column_count > self.column_count {
            // Smoothing reads the rows of earlier states again.
            row_count = row_count.max(self.cells.len() / (self.column_count + 1));
            self.column_count = column_count.max(self.column_count * 3 / 2).next_multiple_of(CHUNK_SIZE);
            self.cells.clear();
        }
        let stride = self.column_count + 1;
        let first_row = self.cells.len() / stride;
        if first_row >= row_count {
            return;
        }
        self.cells.resize(row_count * stride, Lanes::ZERO);
        dispatch!(SimdLevel::selected().dispatch_token(), simd => for row in first_row..row_count {
            if has_constant_mean && row > 0 {
                let (previous, current) = self.cells[(row - 1) * stride..][..2 * stride].split_at_mut(stride);
                let survival = self.survival.load(simd);
                let mortality = f64x8::splat(simd, 1.0) - survival;
                for (cell, [left, above]) in current[1..].iter_mut().zip(previous.array_windows()) {
                    cell.store(left.load(simd).mul_add(survival, above.load(simd) * mortality));
                }
            } else {
                self.convolve_row(simd, row);
            }
        });
    }

    #[inline(always)]
    fn convolve_row<S: Simd>(&mut self, simd: S, row: usize) {
        let (zero, survival) = (f64x8::splat(simd, 0.0), self.survival.load(simd));
        if row == 0 {
            self.binomial.clear();
            self.binomial.push(Lanes::splat(1.0));
        } else {
            self.binomial.push(Lanes::ZERO);
            let (mortality, mut left) = (f64x8::splat(simd, 1.0) - survival, zero);
            for cell in &mut self.binomial {
                let above = cell.load(simd);
                cell.store(left.mul_add(survival, above * mortality));
                left = above;
            }
        }
        let mean = self.means[row].load(simd);
        let is_valid = mean.simd_ge(0.0) & mean.simd_le(f64::MAX);
        let mean = is_valid.select(mean, zero);
        let mut probability = is_valid.select(vector::exp(-mean), zero);
        self.poisson.resize(CHUNK_SIZE + self.column_count, Lanes::ZERO);
        for (cell, count) in self.poisson[CHUNK_SIZE..].iter_mut().zip(1..) {
            cell.store(probability);
            probability *= mean * f64::from(count).recip();
        }
        let cells = &mut self.cells[row * (self.column_count + 1) + 1..][..self.column_count];
        for (chunk_index, chunk) in cells.as_chunks_mut::<CHUNK_SIZE>().0.iter_mut().enumerate() {
            let (first_column, mut sums) = (chunk_index * CHUNK_SIZE, [zero; CHUNK_SIZE]);
            for (survivor_count, weight) in self.binomial.iter().enumerate().take(first_column + CHUNK_SIZE) {
                let recruits = &self.poisson[CHUNK_SIZE + first_column - survivor_count..][..CHUNK_SIZE];
                for step in 0..CHUNK_SIZE {
                    sums[step] = recruits[step].load(simd).mul_add(weight.load(simd), sums[step]);
                }
            }
            for step in 0..CHUNK_SIZE {
                chunk[step].store(sums[step]);
            }
        }
    }

    /// Writes the probabilities of the counts from `first_column`, given `weights` of those from `first_row`.
    pub fn predict_chunk(&self, first_row: usize, weights: &[Lanes], first_column: usize, probabilities: &mut Chunk) {
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            let mut sums = [f64x8::splat(simd, 0.0); CHUNK_SIZE];
            for (weight, row) in weights.iter().zip(first_row..) {
                let cells = &self.get_row(row)[1 + first_column..][..CHUNK_SIZE];
                for step in 0..CHUNK_SIZE {
                    sums[step] = cells[step].load(simd).mul_add(weight.load(simd), sums[step]);
                }
            }
            for step in 0..CHUNK_SIZE {
                probabilities[step].store(sums[step]);
            }
        });
    }
}

/// Returns an index with probability proportional to its weight. Some weight must be positive.
pub fn draw_index(weights: &[f64], stream: &mut Stream) -> usize {
    let mut remaining = stream.uniform() * weights.iter().sum::<f64>();
    let is_selected = |&weight: &f64| {
        remaining -= weight;
        remaining < 0.0
    };
    let last_possible = || weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
    weights.iter().position(is_selected).unwrap_or_else(last_possible)
}

/// Draws the number of survivors of `previous_count`, given that they and the recruits are `count` in all.
pub fn draw_survivors(
    [previous_count, count]: [usize; 2],
    survival: f64,
    mean: f64,
    weights: &mut Vec<f64>,
    stream: &mut Stream,
) -> usize {
    let (max_count, odds) = (previous_count.min(count), survival / ((1.0 - survival) * mean));
    if survival == 0.0 {
        return 0;
    }
    if odds >= MAX_SURVIVOR_WEIGHT {
        return max_count;
    }
    weights.clear();
    weights.push(1.0);
    for survivor_count in 0..max_count {
        let ratio = ((previous_count - survivor_count) * (count - survivor_count)) as f64 / (survivor_count + 1) as f64;
        let next_weight = weights[survivor_count] * ratio * odds;
        weights.push(next_weight);
        if next_weight > MAX_SURVIVOR_WEIGHT {
            weights.iter_mut().for_each(|weight| *weight /= next_weight);
        }
    }
    draw_index(weights, stream)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retains_rows_when_columns_grow() {
        let mut matrix = TransitionMatrix::default();
        matrix.reset(0, Lanes::splat(0.5));
        matrix.means = vec![Lanes::splat(2.0); 20];
        matrix.extend_to(20, 24, true);
        let expected = matrix.get_row(19).to_vec();
        matrix.extend_to(3, 100, true);
        assert_eq!(matrix.get_row(19)[..expected.len()], expected);
    }
}
