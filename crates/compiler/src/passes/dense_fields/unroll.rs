//! Unrolls the quadratic forms of many short observed vectors with one covariance, so that they can be compressed.

use essaim_ir::{Expr, NodeId, Op};
use rustc_hash::FxHashMap;

use crate::dense::{self, DenseNode, Operation};
use crate::factor_graph::FactorGraph;
use crate::passes::{PassContext, PassOutcome, PassResult, Rewrite};
use crate::symmetric_matrix::SymmetricMatrix;

/// It must precede compression.
pub fn unroll_replicates<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    if graph.exprs.arena().block_operations().is_empty() {
        return PassResult::default();
    }
    let to_quadratic_form = |summand: Expr<'t>| {
        let node = DenseNode::from_node((summand.op() == Some(Op::BlockOutput(0))).then(|| summand.operand(0))?)?;
        let is_short = node.dimension() <= dense::MAX_UNROLLED_DIMENSION;
        (is_short && node.operation() == Operation::InverseQuadraticForm)
            .then(|| (node.apply_to_matrix(Operation::Inverse).affine.node, summand, node))
    };
    let (_, summands) = graph.exprs.split_summands(graph.iter_observation_densities());
    let forms: Vec<_> = summands.into_iter().filter_map(to_quadratic_form).collect();
    let mut row_counts: FxHashMap<NodeId, usize> = FxHashMap::default();
    forms.iter().for_each(|(inverse, ..)| *row_counts.entry(*inverse).or_default() += 1);
    let factors: FxHashMap<NodeId, f64> =
        graph.factors.iter().map(|factor| (factor.affine.node, factor.affine.scale)).collect();
    let mut added = Vec::new();
    for (inverse, summand, node) in &forms {
        // The inverse costs about as much as this many solves.
        if row_counts[inverse] >= node.dimension() && factors.get(&summand.affine.node) == Some(&summand.affine.scale) {
            let [_, residuals] = node.split_inputs();
            let unrolled = SymmetricMatrix::new(&node.invert_matrix()).quadratic_form(&residuals);
            added.extend([-*summand, unrolled * summand.affine.scale]);
        }
    }
    if added.is_empty() {
        return PassResult::default();
    }
    graph.replace_factors([], added);
    PassOutcome::Applied(Rewrite::UnrollQuadraticForms).into()
}
