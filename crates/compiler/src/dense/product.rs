//! The product of two dense matrices as a block.

use std::sync::Arc;

use essaim_dense::ProductShape;
use essaim_ir::{AdjointArguments, BlockKernel, BlockOperation, BlockUsage, Expr, KernelContext};
use essaim_math::{LANES, Lanes};

use super::MIN_DIMENSION;
use super::lanes::{read_lane, run_jobs, write_lanes};

/// The nanoseconds for one lane of a multiplication, and of transposing one value.
const MULTIPLICATION_COST: f64 = 0.03;
const COPY_COST: f64 = 1.0;
/// An operand is sparse, and its product is unrolled, unless at least one entry in this many is not 0.
const MAX_ENTRIES_PER_NONZERO: usize = 4;
/// A product with a constant operand is linear, which passes can use, so it is unrolled up to this many terms.
const MAX_UNROLLED_LINEAR_TERM_COUNT: usize = 1_000_000;

/// Returns the entries of `left` times `right`, unless the product is small or sparse and should be unrolled.
pub fn build_product<'t>(left: &[Expr<'t>], right: &[Expr<'t>], inner_count: usize) -> Option<Vec<Expr<'t>>> {
    let (row_count, column_count) = (left.len() / inner_count, right.len() / inner_count);
    let is_sparse = |items: &[Expr]| {
        MAX_ENTRIES_PER_NONZERO * items.iter().filter(|item| !item.equals_constant(0.0)).count() < items.len()
    };
    if row_count.min(inner_count).min(column_count) < MIN_DIMENSION || is_sparse(left) || is_sparse(right) {
        return None;
    }
    let (exprs, inputs) = (left[0].graph, [left, right].concat());
    let (shape, output_count) = (ProductShape { row_count, inner_count, column_count }, row_count * column_count);
    // The scalar product takes 0 times ∞ as 0, and faer does not.
    if inputs.iter().any(|input| !input.affine.offset.is_finite()) {
        return None;
    }
    if let Some(values) = inputs.iter().map(|input| input.value()).collect::<Option<Vec<f64>>>() {
        let mut product = vec![0.0; output_count];
        shape.evaluate(&values, &mut product);
        return Some(product.into_iter().map(|value| exprs.constant(value)).collect());
    }
    let is_linear = [left, right].iter().any(|items| items.iter().all(|item| item.value().is_some()));
    if is_linear && output_count * inner_count <= MAX_UNROLLED_LINEAR_TERM_COUNT {
        return None;
    }
    let node = exprs.apply_block(Arc::new(Product(shape)), &inputs);
    Some((0..output_count as u32).map(|index| node.block_output(index)).collect())
}

#[derive(Clone, Copy)]
struct Product(ProductShape);

impl Product {
    fn estimate_lane_cost(self) -> f64 {
        let ProductShape { row_count, inner_count, column_count } = self.0;
        let value_count = (row_count + column_count) * inner_count + self.output_count();
        MULTIPLICATION_COST * (self.output_count() * inner_count) as f64 + COPY_COST * value_count as f64
    }

    /// Writes `results`, lane by lane, from that lane of `inputs`.
    fn map_lanes(
        self,
        inputs: &[Lanes],
        results: &mut [Lanes],
        context: &KernelContext,
        compute: impl Fn(usize, &[f64], &mut [f64]) + Sync,
    ) {
        let mut jobs: Vec<_> = (0..LANES).map(|lane| (lane, vec![0.0; results.len()])).collect();
        run_jobs(context, self.estimate_lane_cost(), &mut jobs, |(lane, lane_results)| {
            let mut values = Vec::new();
            read_lane(inputs, *lane, &mut values);
            compute(*lane, &values, lane_results);
        });
        write_lanes(results, jobs.iter().map(|(_, lane_results)| &lane_results[..]));
    }
}

impl BlockOperation for Product {
    fn output_count(&self) -> usize {
        self.0.row_count * self.0.column_count
    }

    fn estimate_cost(&self, usage: &BlockUsage) -> f64 {
        let product_count = if usage.adjoint_inputs.is_empty() { 1.0 } else { 3.0 };
        LANES as f64 * product_count * self.estimate_lane_cost()
    }

    fn create_kernel(self: Arc<Self>, _: &BlockUsage) -> Box<dyn BlockKernel> {
        Box::new(*self)
    }
}

impl BlockKernel for Product {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], context: &mut KernelContext) {
        self.map_lanes(inputs, outputs, context, |_, values, product| self.0.evaluate(values, product));
    }

    fn evaluate_adjoint(&mut self, arguments: AdjointArguments, context: &mut KernelContext) {
        self.map_lanes(arguments.inputs, arguments.input_adjoints, context, |lane, values, adjoints| {
            let mut seeds = Vec::new();
            read_lane(arguments.output_adjoints, lane, &mut seeds);
            self.0.evaluate_adjoint(values, &seeds, adjoints);
        });
    }
}
