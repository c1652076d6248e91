//! Writes the log density as an inner product of functions of two blocks of coordinates.

use essaim_ir::{AffineValue, Expr, ExprGraph, NodeId, Op, Subgraph, Unary};
use essaim_math::Lanes;
use essaim_target::LowRankLogDensity;
use essaim_vm::{Interpreter, Program};

use super::TargetSpec;

struct LowRankProgram {
    /// Computes the functions of the first block, then those of the second.
    interpreter: Interpreter,
    outputs: Vec<Lanes>,
}

impl LowRankLogDensity for LowRankProgram {
    fn rank(&self) -> usize {
        self.outputs.len() / 2
    }

    fn evaluate_factors(&mut self, point: &[Lanes], first_factors: &mut [Lanes], second_factors: &mut [Lanes]) {
        self.interpreter.run(point, &mut self.outputs);
        let (first_outputs, second_outputs) = self.outputs.split_at(self.rank());
        first_factors.copy_from_slice(first_outputs);
        second_factors.copy_from_slice(second_outputs);
    }
}

/// The factorisation of lower rank, if the log density is linear in functions of `first_block` or of its complement.
pub fn factorize_log_density(
    exprs: &ExprGraph,
    spec: &TargetSpec,
    first_block: &[usize],
) -> Option<Box<dyn LowRankLogDensity>> {
    let log_density = exprs.sum(spec.collect_factors(exprs)) + spec.constant;
    let first_inputs = Subgraph::from_nodes(exprs, spec.collect_inputs(first_block));
    let second_inputs: Vec<NodeId> =
        spec.inputs.iter().copied().filter(|&input| !first_inputs.contains(input)).collect();
    let linear_in_second = extract_linear_form(log_density, &second_inputs, first_inputs.nodes())
        .map(|(features, coefficients)| (coefficients, features));
    let linear_in_first = extract_linear_form(log_density, first_inputs.nodes(), &second_inputs);
    let (first_factors, second_factors) =
        linear_in_first.into_iter().chain(linear_in_second).min_by_key(|(factors, _)| factors.len())?;
    let outputs = [first_factors, second_factors].concat();
    let interpreter = Program::new(exprs, &spec.inputs, &outputs).into();
    Some(Box::new(LowRankProgram { interpreter, outputs: vec![Lanes::ZERO; outputs.len()] }))
}

/// Returns features, which depend only on `block`, and coefficients whose inner product with them is `log_density`.
fn extract_linear_form<'t>(
    log_density: Expr<'t>,
    block: &[NodeId],
    complement: &[NodeId],
) -> Option<(Vec<Expr<'t>>, Vec<Expr<'t>>)> {
    let exprs = log_density.graph;
    let block_dependents = exprs.slice_between(block, &[log_density]);
    let complement_dependents = exprs.slice_between(complement, &[log_density]);
    let mixed_nodes = block_dependents
        .nodes()
        .iter()
        .filter(|&&node| complement_dependents.contains(node))
        .map(|&node| exprs.node(node));
    let mut feature_nodes: Vec<NodeId> = (mixed_nodes.clone().flat_map(|node| node.operands()))
        .filter_map(Expr::node)
        .filter(|&node| block_dependents.contains(node) && !complement_dependents.contains(node))
        .collect();
    feature_nodes.sort_unstable();
    feature_nodes.dedup();
    // The simplifier stores a product of two positive factors as exp(a + b), which this analysis does not separate.
    let has_mixed_exponential = mixed_nodes.clone().any(|node| node.op() == Some(Op::Unary(Unary::Exp)));
    if has_mixed_exponential || exprs.compute_degrees(&[log_density], &feature_nodes)[0] > 1 {
        return None;
    }
    let origin = feature_nodes.iter().map(|&node| (node, AffineValue::constant(0.0))).collect();
    let features = feature_nodes.iter().map(|&node| exprs.node(node)).chain([exprs.constant(1.0)]).collect();
    let mut coefficients = log_density.gradient(&feature_nodes);
    coefficients.push(log_density.substitute(&origin));
    Some((features, coefficients))
}
