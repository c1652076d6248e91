//! A long sum of squares of sparse linear forms, as one block operation.
//!
//! With crossed effects no two rows have the same variables, so a QR factorisation cannot compress them.

use std::sync::Arc;

use essaim_ir::{
    AffineValue, BlockKernel, BlockOperation, BlockUsage, Expr, ExprGraph, Interval, KernelContext, NodeId, Op,
    Subgraph, Unary,
};
use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::{Lanes, columns};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A block needs this many squares, and this many for each variable, to be worth copying its inputs and outputs.
const MIN_SQUARE_COUNT: usize = 1000;
const MIN_SQUARES_PER_VARIABLE: usize = 4;
/// A job has at least this many coefficients, and this many for each entry of its own gradient.
const MIN_JOB_SIZE: usize = 20_000;
const MIN_JOB_SIZE_PER_VARIABLE: usize = 12;
/// A longer linear form is better shared with the other rows that read it.
const MAX_ROW_LENGTH: usize = 40;
const ROW_COST: f64 = 1.5;
const COEFFICIENT_COST: f64 = 1.2;

/// Output 0 is Σ (constant + Σ coefficient × input)², and output 1 + i is its derivative in input i.
#[derive(Default)]
struct SquareSum {
    input_count: usize,
    /// The constant of each row, and its number of coefficients.
    rows: Vec<(f64, u32)>,
    coefficients: Vec<(f64, u32)>,
}

/// Consecutive rows, with their sum and half its gradient.
struct Job {
    first_row: usize,
    row_count: usize,
    first_coefficient: usize,
    sum: Lanes,
    half_gradient: Vec<Lanes>,
}

struct SquareSumKernel {
    operation: Arc<SquareSum>,
    jobs: Vec<Job>,
}

impl BlockOperation for SquareSum {
    fn output_count(&self) -> usize {
        1
    }

    fn output_range(&self, output: u32) -> (Interval, bool) {
        (if output == 0 { Interval::NON_NEGATIVE } else { Interval::ALL }, false)
    }

    fn partial_derivatives(&self, output: u32) -> Option<Vec<(u32, u32)>> {
        (output == 0).then(|| (0..self.input_count as u32).map(|input| (input, 1 + input)).collect())
    }

    fn estimate_cost(&self, _: &BlockUsage) -> f64 {
        ROW_COST * self.rows.len() as f64 + COEFFICIENT_COST * self.coefficients.len() as f64
    }

    fn create_kernel(self: Arc<Self>, _: &BlockUsage) -> Box<dyn BlockKernel> {
        let max_job_count = self.coefficients.len() / MIN_JOB_SIZE.max(MIN_JOB_SIZE_PER_VARIABLE * self.input_count);
        let rows_per_job = self.rows.len().div_ceil(1 << max_job_count.max(1).ilog2());
        let (mut jobs, mut first_coefficient) = (Vec::new(), 0);
        for rows in self.rows.chunks(rows_per_job) {
            let (first_row, half_gradient) = (jobs.len() * rows_per_job, vec![Lanes::ZERO; self.input_count]);
            jobs.push(Job { first_row, row_count: rows.len(), first_coefficient, sum: Lanes::ZERO, half_gradient });
            first_coefficient += rows.iter().map(|&(_, count)| count as usize).sum::<usize>();
        }
        Box::new(SquareSumKernel { operation: self, jobs })
    }
}

impl BlockKernel for SquareSumKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext) {
        let (operation, simd_level) = (&*self.operation, context.simd_level);
        context.run_jobs(&mut self.jobs, |job| dispatch!(simd_level.dispatch_token(), simd => {
            let (gradient, mut remaining) = (&mut job.half_gradient[..], &operation.coefficients[job.first_coefficient..]);
            gradient.fill(Lanes::ZERO);
            let mut sum = f64x8::splat(simd, 0.0);
            for &(constant, count) in &operation.rows[job.first_row..][..job.row_count] {
                let (row, mut residual) = (&remaining[..count as usize], f64x8::splat(simd, constant));
                remaining = &remaining[count as usize..];
                for &(coefficient, input) in row {
                    residual = inputs[input as usize].load(simd).mul_add(coefficient, residual);
                }
                for &(coefficient, input) in row {
                    let derivative = &mut gradient[input as usize];
                    derivative.store(residual.mul_add(coefficient, derivative.load(simd)));
                }
                sum = residual.mul_add(residual, sum);
            }
            job.sum.store(sum);
        }));
        outputs.fill(Lanes::ZERO);
        for job in &self.jobs {
            outputs[0] = outputs[0] + job.sum;
            columns::add_scaled(&mut outputs[1..], Lanes::splat(2.0), &job.half_gradient);
        }
    }
}

/// Splits `factor` into a weight and the argument of a square, if it is their product.
fn match_weighted_square(factor: Expr) -> Option<(Expr, Expr)> {
    let is_square = |term: Expr| term.op() == Some(Op::Unary(Unary::Square)) && term.affine.offset == 0.0;
    let (weight, square) = match factor.op()? {
        _ if factor.affine.offset != 0.0 => return None,
        Op::Mul if is_square(factor.operand(0)) => (factor.operand(1) * factor.affine.scale, factor.operand(0)),
        Op::Mul => (factor.operand(0) * factor.affine.scale, factor.operand(1)),
        _ => (factor.constant(1.0), factor),
    };
    is_square(square).then(|| (weight * square.affine.scale, square.operand(0)))
}

impl SquareSum {
    /// Appends the row `multiplier` × `residual`, unless that is not a sum of multiples of `variables`.
    fn push_row(&mut self, multiplier: f64, residual: Expr, variables: &Subgraph) -> bool {
        let (arena, first_index) = (residual.graph.arena(), self.coefficients.len());
        let mut pending =
            SmallVec::<(NodeId, f64), 8>::from([(residual.affine.node, multiplier * residual.affine.scale)]);
        while let Some((node, scale)) = pending.pop() {
            match variables.index_of(node) {
                Some(index) => self.coefficients.push((scale, index as u32)),
                None if arena.op(node) == Op::Sum
                    && pending.len() + self.coefficients.len() - first_index + arena.operands(node).len()
                        <= MAX_ROW_LENGTH =>
                {
                    pending.extend(arena.operands(node).iter().map(|operand| (operand.node, scale * operand.scale)));
                }
                None => {
                    self.coefficients.truncate(first_index);
                    return false;
                }
            }
        }
        self.rows.push((multiplier * residual.affine.offset, (self.coefficients.len() - first_index) as u32));
        true
    }
}

/// Returns factors with the same sum, in which each large set of squares of sparse linear forms in `variables`, with
/// proportional weights, is one block node.
pub fn merge_sparse_squares<'t>(exprs: &'t ExprGraph, factors: &[Expr<'t>], variables: &[NodeId]) -> Vec<Expr<'t>> {
    let min_count = MIN_SQUARE_COUNT.max(MIN_SQUARES_PER_VARIABLE * variables.len());
    if factors.len() < min_count {
        return factors.to_vec();
    }
    let variable_set = Subgraph::from_nodes(exprs, variables.iter().copied());
    let (mut merged, mut groups, mut group_indices) = (Vec::new(), Vec::new(), FxHashMap::default());
    for &factor in factors {
        let Some((weight, residual)) = match_weighted_square(factor) else {
            merged.push(factor);
            continue;
        };
        let magnitude = weight.value().unwrap_or(weight.affine.scale).abs();
        let AffineValue { node, scale, offset } = weight.affine;
        let unit_weight = AffineValue { node, scale: scale / magnitude, offset: offset / magnitude };
        let index = *group_indices.entry(unit_weight.key()).or_insert(groups.len());
        if index == groups.len() {
            groups.push((unit_weight, SquareSum { input_count: variables.len(), ..SquareSum::default() }, Vec::new()));
        }
        let (_, sum, members) = &mut groups[index];
        if sum.push_row(magnitude.sqrt(), residual, &variable_set) { members.push(factor) } else { merged.push(factor) }
    }
    let inputs: Vec<Expr> = variables.iter().map(|&variable| exprs.node(variable)).collect();
    for (weight, sum, members) in groups {
        if members.len() < min_count {
            merged.extend(members);
        } else {
            merged.push(exprs.expr(weight) * exprs.apply_block(Arc::new(sum), &inputs).block_output(0));
        }
    }
    merged
}
