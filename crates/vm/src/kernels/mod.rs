//! The SIMD kernels, and what they operate on: the register file and one batch of instructions.

mod matrix;
mod operations;
mod scalar;
mod sums;

use essaim_math::Lanes;
use essaim_math::fearless_simd::f64x8;
use essaim_math::fearless_simd::prelude::*;

/// The slices of the bytecode that belong to one batch.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// The number of registers of one instruction. The last is its destination.
    pub register_count: usize,
    /// The number of immediates of one instruction.
    pub immediate_count: usize,
    /// The distance between the immediates of consecutive instructions, which is 0 if they are shared.
    pub stride: usize,
    pub registers: &'a [u32],
    pub immediates: &'a [f64],
}

/// Evaluates `$body` on the registers and immediates of each instruction, and stores its value in the destination.
macro_rules! for_each_instruction {
    ($file:ident, $batch:ident, |$registers:ident, $immediates:ident| $body:expr) => {{
        let (mut remaining, mut first_immediate) = ($batch.registers, 0);
        while let Some(($registers, tail)) = remaining.split_at_checked($batch.register_count) {
            let immediate_range = first_immediate..first_immediate + $batch.immediate_count;
            debug_assert!(immediate_range.end <= $batch.immediates.len());
            // SAFETY: the bytecode has `immediate_count` immediates at each multiple of `stride`, one for each instruction.
            let $immediates = unsafe { $batch.immediates.get_unchecked(immediate_range) };
            (remaining, first_immediate) = (tail, first_immediate + $batch.stride);
            let value = $body;
            $file.store($registers[$batch.register_count - 1], value);
        }
    }};
}
use for_each_instruction;

/// The registers of an interpreter. `values` has the register count of the program that is running.
pub struct RegisterFile<'a, S> {
    pub simd: S,
    pub values: &'a mut [Lanes],
}

impl<S: Simd> RegisterFile<'_, S> {
    #[inline(always)]
    fn load(&self, register: u32) -> f64x8<S> {
        debug_assert!((register as usize) < self.values.len());
        // SAFETY: `register` comes from the bytecode, in which each is below the register count, the length of `values`.
        unsafe { self.values.get_unchecked(register as usize) }.load(self.simd)
    }

    #[inline(always)]
    pub fn store(&mut self, register: u32, value: f64x8<S>) {
        debug_assert!((register as usize) < self.values.len());
        // SAFETY: as in `load`.
        unsafe { self.values.get_unchecked_mut(register as usize) }.store(value);
    }

    #[inline(always)]
    fn splat(&self, value: f64) -> f64x8<S> {
        f64x8::splat(self.simd, value)
    }

    /// Loads the operand at `index` of an instruction, and applies its scale and offset.
    #[inline(always)]
    pub fn load_operand(&self, registers: &[u32], immediates: &[f64], index: usize) -> f64x8<S> {
        self.load(registers[index]).mul_add(immediates[2 * index], immediates[2 * index + 1])
    }

    #[inline(always)]
    fn has_nan(&self, value: f64x8<S>) -> bool {
        !value.simd_eq(value).all_true()
    }

    /// Returns a × b, where zero times anything, even ∞ or NaN, is zero.
    #[inline(always)]
    fn multiply_absorbing_zero(&self, a: f64x8<S>, b: f64x8<S>) -> f64x8<S> {
        let product = a * b;
        if product.simd_eq(product).all_true() {
            return product;
        }
        (a.simd_eq(0.0) | b.simd_eq(0.0)).select(self.splat(0.0), product)
    }
}
