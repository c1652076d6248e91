//! The kernels of all operations other than sums.

use std::iter::zip;

use essaim_ir::{ExternalFunction, MAX_CHECKED_EXPONENT, Op, SeriesOutput, Unary, evaluate_series};
use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{f64x8, mask64x8};
use essaim_math::{Lanes, SimdLevel, Stream, vector};
use smallvec::SmallVec;

use super::scalar::evaluate_per_lane;
use super::{Batch, RegisterFile, for_each_instruction};
use crate::allocate::SCRATCH_REGISTERS;

/// Densities take differences of ln Γ. Above this argument they are rounding error, which could be mistaken for a high
/// density, so ln Γ is NaN.
const MAX_LN_GAMMA_ARGUMENT: f64 = 1e12;
/// A gather from up to this many elements is a chain of SIMD selects. A longer one is evaluated lane by lane.
const MAX_SIMD_GATHER_LENGTH: usize = 8;
/// The bounds on the factors and partial products of `LnProduct`, within which one multiplication cannot overflow.
const MIN_FACTOR: f64 = 1e-100;
const MAX_FACTOR: f64 = 1e100;
/// Factors above this are multiplied in groups of four, which cannot underflow.
const MIN_GROUPED_FACTOR: f64 = 1e-50;

/// Evaluates `$body` for each instruction, which has `$arity` operands. They are loaded with their scales and offsets.
macro_rules! map_operands {
    ($file:ident, $batch:ident, $arity:literal, |$($operand:ident),*| $body:expr) => {{
        let batch = Batch { register_count: $arity + 1, immediate_count: 2 * $arity, ..$batch };
        for_each_instruction!($file, batch, |registers, immediates| {
            let mut loaded_count = 0;
            $(
                loaded_count += 1;
                let $operand = $file.load_operand(registers, immediates, loaded_count - 1);
            )*
            $body
        })
    }};
}

#[inline(always)]
fn is_within_factor_range<S: Simd>(value: f64x8<S>) -> mask64x8<S> {
    value.simd_gt(MIN_FACTOR) & value.simd_lt(MAX_FACTOR)
}

impl<S: Simd> RegisterFile<'_, S> {
    #[inline(always)]
    pub fn execute_unary(&mut self, batch: Batch, function: Unary) {
        match function {
            Unary::Exp => self.execute_exponentials::<false>(batch, vector::MAX_EXP_ARGUMENT, f64::INFINITY),
            Unary::CheckedExp => self.execute_exponentials::<false>(batch, MAX_CHECKED_EXPONENT, f64::NAN),
            Unary::Logistic => self.execute_exponentials::<true>(batch, vector::MAX_EXP_ARGUMENT, f64::INFINITY),
            Unary::Ln => map_operands!(self, batch, 1, |x| vector::ln(x)),
            Unary::Sqrt => map_operands!(self, batch, 1, |x| x.sqrt()),
            Unary::Recip => map_operands!(self, batch, 1, |x| self.splat(1.0) / x),
            Unary::Square => map_operands!(self, batch, 1, |x| x * x),
            Unary::Abs => map_operands!(self, batch, 1, |x| x.abs()),
            Unary::Floor => map_operands!(self, batch, 1, |x| x.floor()),
            Unary::NanFlag => map_operands!(self, batch, 1, |x| x.simd_eq(x).select(self.splat(0.0), x)),
            Unary::Softplus => map_operands!(self, batch, 1, |x| vector::softplus(x)),
            Unary::LnSoftplus => map_operands!(self, batch, 1, |x| vector::ln_softplus(x)),
            Unary::LnSoftplusDerivative => map_operands!(self, batch, 1, |x| vector::ln_softplus_derivative(x)),
            Unary::Logit => map_operands!(self, batch, 1, |x| vector::ln(x / (-x + 1.0))),
            Unary::ExpM1 => map_operands!(self, batch, 1, |x| vector::exp_m1(x)),
            Unary::Ln1mExp => map_operands!(self, batch, 1, |x| vector::ln_1m_exp(x)),
            Unary::LnGamma => map_operands!(self, batch, 1, |x| {
                x.simd_gt(MAX_LN_GAMMA_ARGUMENT).select(self.splat(f64::NAN), vector::ln_gamma(x))
            }),
            Unary::Digamma => map_operands!(self, batch, 1, |x| vector::digamma(x)),
            Unary::Phi => map_operands!(self, batch, 1, |x| vector::phi(x)),
            Unary::LnPhi => map_operands!(self, batch, 1, |x| vector::ln_phi(x)),
            Unary::InverseMills => map_operands!(self, batch, 1, |x| vector::inverse_mills(x)),
            _ => map_operands!(self, batch, 1, |x| Lanes::from(x).map(|x| function.evaluate(x)).load(self.simd)),
        }
    }

    /// Executes eˣ, or 1 / (1 + e⁻ˣ). Each stage runs over many instructions, because the chain of dependent operations
    /// of one exponential is too long for a processor to overlap with the next.
    #[inline(always)]
    fn execute_exponentials<const IS_LOGISTIC: bool>(&mut self, batch: Batch, limit: f64, overflow_value: f64) {
        let mut first_immediate = 0;
        for instructions in batch.registers.as_chunks::<2>().0.chunks(SCRATCH_REGISTERS.len()) {
            for (registers, scratch) in zip(instructions, SCRATCH_REGISTERS) {
                let x = self.load_operand(registers, &batch.immediates[first_immediate..][..2], 0);
                let [r, scale] = vector::reduce_exp_argument(if IS_LOGISTIC { -x } else { x }, limit, overflow_value);
                self.store(registers[1], r);
                self.store(scratch, scale);
                first_immediate += batch.stride;
            }
            for (&[_, destination], scratch) in zip(instructions, SCRATCH_REGISTERS) {
                let value = vector::exp_reduced([self.load(destination), self.load(scratch)]);
                self.store(destination, if IS_LOGISTIC { self.splat(1.0) / (value + 1.0) } else { value });
            }
        }
    }

    #[inline(always)]
    pub fn execute_products(&mut self, batch: Batch) {
        for &[left, right, destination] in batch.registers.as_chunks().0 {
            self.store(destination, self.multiply_absorbing_zero(self.load(left), self.load(right)));
        }
    }

    /// Executes any `op` other than a sum, a unary function or a series.
    #[inline(always)]
    pub fn execute_operation(
        &mut self,
        batch: Batch,
        op: Op,
        functions: &[&dyn ExternalFunction],
        stream: &mut Option<&mut Stream>,
    ) {
        let (zero, one, neg_infinity) = (self.splat(0.0), self.splat(1.0), self.splat(f64::NEG_INFINITY));
        let operand_count = batch.register_count - 1;
        match op {
            Op::Mul => map_operands!(self, batch, 2, |a, b| self.multiply_absorbing_zero(a, b)),
            Op::Div => map_operands!(self, batch, 2, |a, b| a / b),
            Op::Max => map_operands!(self, batch, 2, |a, b| (a.simd_lt(b) | !b.simd_eq(b)).select(b, a)),
            Op::Less | Op::ContinuousLess => map_operands!(self, batch, 2, |a, b| a.simd_lt(b).select(one, zero)),
            Op::LessOrEqual => map_operands!(self, batch, 2, |a, b| a.simd_le(b).select(one, zero)),
            Op::Equal => map_operands!(self, batch, 2, |a, b| a.simd_eq(b).select(one, zero)),
            Op::FiniteOr => map_operands!(self, batch, 2, |a, b| a.abs().simd_le(f64::MAX).select(a, b)),
            Op::Select => map_operands!(self, batch, 3, |condition, a, b| condition.simd_eq(0.0).select(b, a)),
            Op::LogIndicator => map_operands!(self, batch, 1, |x| x.simd_ge(0.0).select(zero, neg_infinity)),
            Op::LogIndicatorPositive => map_operands!(self, batch, 1, |x| x.simd_gt(0.0).select(zero, neg_infinity)),
            Op::SoftmaxWeight => map_operands!(self, batch, 2, |a, b| self.exp_difference(a, b)),
            Op::LnRisingFactorial => map_operands!(self, batch, 2, |ln_a, n| vector::ln_rising_factorial(ln_a, n)),
            Op::LnRisingFactorialDerivative => {
                map_operands!(self, batch, 2, |ln_a, n| vector::ln_rising_factorial_derivative(ln_a, n))
            }
            Op::LogSumExp if operand_count == 2 => map_operands!(self, batch, 2, |a, b| {
                let (a, b) = (a.simd_eq(a).select(a, neg_infinity), b.simd_eq(b).select(b, neg_infinity));
                let (max, min) = (a.simd_lt(b).select(b, a), a.simd_lt(b).select(a, b));
                max + vector::ln_unchecked(self.exp_difference(min, max) + 1.0)
            }),
            Op::LogSumExp => for_each_instruction!(self, batch, |registers, immediates| {
                let (mut max, mut sum) = (neg_infinity, zero);
                for index in 0..operand_count {
                    let operand = self.load_operand(registers, immediates, index);
                    max = operand.simd_gt(max).select(operand, max);
                }
                for index in 0..operand_count {
                    sum += self.exp_difference(self.load_operand(registers, immediates, index), max);
                }
                max + vector::ln_unchecked(sum)
            }),
            Op::LnProduct => for_each_instruction!(self, batch, |registers, immediates| {
                self.ln_product(&registers[..operand_count], immediates)
            }),
            Op::Categorical => for_each_instruction!(self, batch, |registers, immediates| {
                let (mut remaining, mut category) = (self.load_operand(registers, immediates, 0), self.splat(f64::NAN));
                // If rounding leaves a remainder of the uniform variate, the last nonzero weight is selected.
                for index in 1..operand_count {
                    let weight = self.load_operand(registers, immediates, index);
                    let is_candidate = remaining.simd_gt(0.0) & weight.simd_gt(0.0);
                    category = is_candidate.select(self.splat((index - 1) as f64), category);
                    remaining -= weight;
                }
                category
            }),
            Op::Gather if operand_count <= 1 + MAX_SIMD_GATHER_LENGTH => {
                for_each_instruction!(self, batch, |registers, immediates| {
                    let (selector, mut result) = (self.load_operand(registers, immediates, 0), self.splat(f64::NAN));
                    for index in 1..operand_count {
                        let element = self.load_operand(registers, immediates, index);
                        result = selector.simd_eq(index as f64).select(element, result);
                    }
                    result
                })
            }
            _ => for_each_instruction!(self, batch, |registers, immediates| {
                let sources = &registers[..operand_count];
                evaluate_per_lane(op, self.values, sources, immediates, functions, stream).load(self.simd)
            }),
        }
    }

    #[inline(always)]
    pub fn execute_series(&mut self, batch: Batch, output: SeriesOutput, numerator_count: u32, simd_level: SimdLevel) {
        let mut operands: SmallVec<Lanes, 16> = SmallVec::new();
        for_each_instruction!(self, batch, |registers, immediates| {
            operands.clear();
            for index in 0..batch.register_count - 1 {
                operands.push(self.load_operand(registers, immediates, index).into());
            }
            evaluate_series(simd_level, output, numerator_count, &operands).load(self.simd)
        });
    }

    #[inline(always)]
    fn ln_product(&self, sources: &[u32], immediates: &[f64]) -> f64x8<S> {
        let (mut product, mut logarithm) = (self.splat(1.0), self.splat(0.0));
        let mut grouped_count = 0;
        for (sources, immediates) in zip(sources.as_chunks::<4>().0, immediates.as_chunks::<8>().0) {
            let (a, b) = (self.load_operand(sources, immediates, 0), self.load_operand(sources, immediates, 1));
            let (c, d) = (self.load_operand(sources, immediates, 2), self.load_operand(sources, immediates, 3));
            let (next_product, min_factor) = ((a * b) * (c * d) * product, a.min(b).min(c.min(d)));
            if !(min_factor.simd_gt(MIN_GROUPED_FACTOR) & is_within_factor_range(next_product)).all_true() {
                break;
            }
            (product, grouped_count) = (next_product, grouped_count + 4);
        }
        for (&source, &[scale, offset]) in zip(&sources[grouped_count..], &immediates.as_chunks().0[grouped_count..]) {
            let factor = self.load(source).mul_add(scale, offset);
            let next_product = product * factor;
            if is_within_factor_range(next_product).all_true() {
                product = next_product;
                continue;
            }
            logarithm +=
                is_within_factor_range(factor).select(vector::ln_unchecked(next_product), self.splat(f64::NAN));
            product = self.splat(1.0);
        }
        logarithm + vector::ln_unchecked(product)
    }

    /// Returns exp(a − b), or 0 where that is NaN.
    #[inline(always)]
    fn exp_difference(&self, a: f64x8<S>, b: f64x8<S>) -> f64x8<S> {
        let difference = a - b;
        difference.simd_eq(difference).select(vector::exp(difference), self.splat(0.0))
    }
}
