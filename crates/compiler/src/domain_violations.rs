//! Counts the operations of a log density whose arguments are outside their domains.

use essaim_ir::{Expr, Op, Unary};

use crate::dense::{DenseNode, Operation};

/// An argument that is outside its domain by less than this may be so because of rounding.
const ROUNDING_MARGIN: f64 = 1e-9;
pub const VIOLATION_KIND_COUNT: usize = 3;

/// Returns the numbers of invalid arguments, of counts outside their support, and of violated constraints.
pub fn count_violations(log_density: Expr<'_>) -> [Expr<'_>; VIOLATION_KIND_COUNT] {
    let exprs = log_density.graph;
    let (mut invalid_arguments, mut invalid_counts, mut violated_constraints) = (vec![], vec![], vec![]);
    let nodes = exprs.subgraph([log_density]).nodes().to_vec();
    for node in nodes.into_iter().map(|node| exprs.node(node)) {
        let Some((op, &x)) = node.op().zip(node.operands().first()) else { continue };
        let is_negative = |value| Expr::less(value, x.constant(-ROUNDING_MARGIN));
        match op {
            // A count outside its support is an impossible state, although its factorial is NaN.
            Op::LogIndicator | Op::Unary(Unary::Ln | Unary::LnGamma) if x.is_integer() => {
                invalid_counts.push(is_negative(x));
            }
            Op::LogIndicator => violated_constraints.push(x.less(x.constant(0.0))),
            Op::LogIndicatorPositive => violated_constraints.push(x.less_or_equal(x.constant(0.0))),
            Op::Unary(Unary::Ln | Unary::Sqrt | Unary::LnGamma) => invalid_arguments.push(is_negative(x)),
            Op::Unary(Unary::Ln1mExp) => invalid_arguments.push(is_negative(-x)),
            Op::Unary(Unary::Logit) => invalid_arguments.extend([is_negative(x), is_negative(1.0 - x)]),
            Op::Unary(Unary::Asin) => invalid_arguments.push(is_negative(1.0 - x.abs())),
            Op::Gather => {
                let element_count = (node.operands().len() - 1) as f64;
                invalid_arguments.extend([is_negative(x - 1.0), is_negative(element_count - x)]);
            }
            Op::Block(_) => {
                let flag = DenseNode::from_node(node).map(|dense| dense.apply_to_matrix(Operation::IsIndefinite));
                invalid_arguments.extend(flag.map(|flag| flag.block_output(0)));
            }
            _ => {}
        }
    }
    [invalid_arguments, invalid_counts, violated_constraints].map(|flags| exprs.sum(flags))
}
