//! The cost model, in approximate nanoseconds with AVX-512.
//!
//! Planning uses these static estimates and never a clock, so that a seed reproduces its run. Changing one can change
//! the plans and the draws of seeded runs.

use essaim_ir::{Op, Unary, Variate};

use crate::instruction::{BatchHeader, Opcode};

/// The fixed cost of one run of a program.
const RUN_OVERHEAD: f64 = 10.0;
/// The fixed cost that is attributed to the function of a program that also computes derivatives.
const FUNCTION_OVERHEAD: f64 = 20.0;
/// The cost of dispatching one batch.
const BATCH_OVERHEAD: f64 = 3.0;
/// The cost of copying one input or output.
const COPY_COST: f64 = 0.5;
/// The cost of copying one datum into the immediates.
pub const DATUM_COST: f64 = 0.2;
/// The cost of a mathematical function that has no SIMD kernel.
const SCALAR_FUNCTION_COST: f64 = 150.0;

/// Estimates the cost of one run that copies `copy_count` inputs and outputs.
pub fn estimate_program_cost(batches: &[BatchHeader], copy_count: usize) -> f64 {
    let estimate_batch_cost = |batch: &BatchHeader| {
        BATCH_OVERHEAD + estimate_instruction_cost(batch.opcode) * f64::from(batch.instruction_count)
    };
    let batch_cost: f64 = batches.iter().map(estimate_batch_cost).sum();
    RUN_OVERHEAD + batch_cost + COPY_COST * copy_count as f64
}

/// Estimates the cost of a function of `input_count` inputs, excluding its instructions.
pub fn estimate_function_overhead(input_count: usize) -> f64 {
    FUNCTION_OVERHEAD + COPY_COST * input_count as f64
}

pub fn estimate_instruction_cost(opcode: Opcode) -> f64 {
    match opcode {
        Opcode::Sum(shape) => 1.0 + 0.35 * f64::from(shape.linear_count) + 0.7 * f64::from(shape.product_count),
        Opcode::Product => estimate_op_cost(Op::Mul, 2.0),
        Opcode::Apply(op, operand_count) => estimate_op_cost(op, f64::from(operand_count)),
        Opcode::Block(_, operand_count) => COPY_COST * f64::from(operand_count),
        Opcode::BlockOutput => COPY_COST,
    }
}

fn estimate_op_cost(op: Op, operand_count: f64) -> f64 {
    match op {
        Op::Unary(function) => estimate_unary_cost(function),
        Op::LogSumExp => 4.0 + 4.0 * operand_count,
        Op::LnProduct => 4.0 + operand_count,
        Op::SoftmaxWeight => 4.0,
        Op::LnRisingFactorial | Op::LnRisingFactorialDerivative => 35.0,
        Op::Gather => 6.0,
        Op::Pow => SCALAR_FUNCTION_COST,
        Op::Series(..) => 30.0 + 12.0 * operand_count,
        Op::Call(_) => 2000.0,
        Op::Variate(Variate::Uniform | Variate::Normal, _) => 15.0,
        Op::Variate(..) => 250.0,
        _ => 0.6 * operand_count,
    }
}

fn estimate_unary_cost(function: Unary) -> f64 {
    use Unary::*;
    match function {
        Square | Abs | Floor | RoundEven | NanFlag => 0.8,
        Recip | Sqrt => 2.0,
        Exp | CheckedExp | Ln | ExpM1 | Logistic => 4.0,
        Softplus | Ln1mExp | Logit => 8.0,
        LnSoftplus | LnSoftplusDerivative => 12.0,
        LnGamma | Digamma | Phi | LnPhi | InverseMills => 15.0,
        Trigamma | ProbitOfLn | Sin | Cos | Asin | Atan | Asinh => SCALAR_FUNCTION_COST,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instruction::{BatchEncoding, SumShape};

    #[test]
    fn orders_operations_by_cost() {
        let unary_ops =
            [Unary::Square, Unary::Sqrt, Unary::Exp, Unary::Softplus, Unary::LnGamma, Unary::Sin].map(Op::Unary);
        let ops = unary_ops.into_iter().chain([Op::Call(0)]);
        let costs: Vec<f64> = ops.map(|op| estimate_instruction_cost(Opcode::from_op(op, 1))).collect();
        assert!(costs.is_sorted_by(|earlier, later| earlier < later), "{costs:?}");
    }

    #[test]
    fn charges_less_for_fused_products_than_for_separate_ones() {
        let estimate_sum_cost = |linear_count, product_count| {
            let shape = SumShape { linear_count, product_count, ..SumShape::default() };
            estimate_instruction_cost(Opcode::Sum(shape))
        };
        let product_cost = estimate_instruction_cost(Opcode::from_op(Op::Mul, 2));
        assert!(estimate_sum_cost(8, 0) < estimate_sum_cost(0, 8));
        assert!(estimate_sum_cost(0, 8) < estimate_sum_cost(8, 0) + 8.0 * product_cost);
    }

    #[test]
    fn charges_overhead_once_per_batch_and_once_per_run() {
        let opcode = Opcode::from_op(Op::Unary(Unary::Exp), 1);
        let create_batch = |instruction_count| BatchHeader {
            opcode,
            instruction_count,
            encoding: BatchEncoding::Unshared,
            register_length: 0,
            immediate_length: 0,
        };
        let merged_cost = estimate_program_cost(&[create_batch(10)], 4);
        assert_eq!(
            merged_cost,
            RUN_OVERHEAD + BATCH_OVERHEAD + 10.0 * estimate_instruction_cost(opcode) + 4.0 * COPY_COST
        );
        assert_eq!(estimate_program_cost(&[create_batch(4), create_batch(6)], 4), merged_cost + BATCH_OVERHEAD);
    }
}
