//! The kernels of sums, which are most of the instructions of a program.

use essaim_math::fearless_simd::f64x8;
use essaim_math::fearless_simd::prelude::*;

use super::{Batch, RegisterFile, for_each_instruction};
use crate::instruction::{Opcode, SumShape};

impl<S: Simd> RegisterFile<'_, S> {
    /// Executes a batch of sums. The most frequent short shapes get specialized loops with constant lengths.
    #[inline(always)]
    pub fn dispatch_sums(&mut self, batch: Batch, shape: SumShape) {
        macro_rules! specialize {
            ($(($has_offsets:literal, $linear_count:literal, $product_count:literal)),*) => {
                match (shape.has_offsets, shape.linear_count, shape.product_count) {
                    $(($has_offsets, $linear_count, $product_count) => {
                        let (has_offsets, linear_count, product_count) = ($has_offsets, $linear_count, $product_count);
                        self.execute_sums(batch, SumShape { has_offsets, linear_count, product_count, ..shape })
                    })*
                    (_, _, 0) => self.execute_sums(batch, SumShape { product_count: 0, has_offsets: false, ..shape }),
                    _ => self.execute_sums(batch, shape),
                }
            };
        }
        specialize!(
            (false, 1, 0),
            (false, 2, 0),
            (false, 3, 0),
            (false, 4, 0),
            (false, 1, 1),
            (false, 2, 1),
            (false, 0, 2),
            (false, 0, 3),
            (true, 1, 1),
            (true, 0, 2)
        )
    }

    #[inline(always)]
    fn execute_sums(&mut self, batch: Batch, shape: SumShape) {
        let (opcode, linear_count) = (Opcode::Sum(shape), shape.linear_count as usize);
        let batch =
            Batch { register_count: opcode.register_count(), immediate_count: opcode.immediate_count(), ..batch };
        for_each_instruction!(self, batch, |registers, immediates| {
            let initial = if shape.accumulates { self.load(registers[registers.len() - 1]) } else { self.splat(0.0) };
            let (scales, product_immediates) = immediates.split_at(linear_count);
            let (linear_sources, product_sources) = registers.split_at(linear_count);
            let sum = self.add_linear_terms(initial, linear_sources, scales, shape.has_data);
            let pairs = product_sources.as_chunks::<2>().0;
            match (shape.product_count, shape.has_offsets) {
                (0, _) => sum,
                (_, false) => self.add_products::<1>(sum, pairs, product_immediates),
                (_, true) => self.add_products::<3>(sum, pairs, product_immediates),
            }
        });
    }

    #[inline(always)]
    fn add_linear_terms(&self, initial: f64x8<S>, sources: &[u32], scales: &[f64], has_data: bool) -> f64x8<S> {
        let mut sum = initial;
        let (source_chunks, remaining_sources) = sources.as_chunks::<4>();
        let (scale_chunks, remaining_scales) = scales.as_chunks::<4>();
        if sources.len() > 4 {
            // Four independent accumulators hide the latency of an addition.
            let mut accumulators = [initial, self.splat(0.0), self.splat(0.0), self.splat(0.0)];
            for (sources, scales) in source_chunks.iter().zip(scale_chunks) {
                for index in 0..4 {
                    accumulators[index] = self.load(sources[index]).mul_add(scales[index], accumulators[index]);
                }
            }
            sum = (accumulators[0] + accumulators[1]) + (accumulators[2] + accumulators[3]);
        }
        let (remaining_sources, remaining_scales) =
            if sources.len() > 4 { (remaining_sources, remaining_scales) } else { (sources, scales) };
        for (&source, &scale) in remaining_sources.iter().zip(remaining_scales) {
            sum = self.load(source).mul_add(scale, sum);
        }
        if has_data && self.has_nan(sum) { self.add_nonzero_terms(initial, sources, scales) } else { sum }
    }

    /// Recomputes a sum whose NaN may have come from a scale of 0 times ∞.
    #[inline(always)]
    fn add_nonzero_terms(&self, mut sum: f64x8<S>, sources: &[u32], scales: &[f64]) -> f64x8<S> {
        for (&source, &scale) in sources.iter().zip(scales) {
            sum += self.multiply_absorbing_zero(self.load(source), self.splat(scale));
        }
        sum
    }

    /// The `N` immediates of a product are its scale and, if `N` is 3, the offsets of its two factors.
    #[inline(always)]
    fn load_factors<const N: usize>(&self, pair: &[u32; 2], immediates: &[f64; N]) -> (f64x8<S>, f64x8<S>) {
        let (a, b) = (self.load(pair[0]), self.load(pair[1]));
        if N == 1 { (a * immediates[0], b) } else { ((a + immediates[N / 2]) * immediates[0], b + immediates[N - 1]) }
    }

    #[inline(always)]
    fn add_products<const N: usize>(&self, initial: f64x8<S>, pairs: &[[u32; 2]], immediates: &[f64]) -> f64x8<S> {
        let immediates = immediates.as_chunks::<N>().0;
        // Two accumulators alternate, which hides the latency of an addition.
        let (mut current, mut next) = (initial, self.splat(0.0));
        for (pair, immediates) in pairs.iter().zip(immediates) {
            let (a, b) = self.load_factors(pair, immediates);
            (current, next) = (next, a.mul_add(b, current));
        }
        let mut sum = current + next;
        if self.has_nan(sum) {
            // The NaN may have come from 0 × ∞, which must be 0.
            sum = initial;
            for (pair, immediates) in pairs.iter().zip(immediates) {
                let (a, b) = self.load_factors(pair, immediates);
                sum += self.multiply_absorbing_zero(a, b);
            }
        }
        sum
    }
}
