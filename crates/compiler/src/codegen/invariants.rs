//! Moves the work that does not depend on some coordinates out of their conditional densities, which a kernel evaluates
//! many times for each value of the other coordinates.

use essaim_ir::{AffineValue, Bindings, Expr, ExprGraph, NodeId, Op};
use essaim_math::Lanes;
use essaim_target::Invariants;
use essaim_vm::{Interpreter, Program};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

/// Fewer gathers from one table than this are cheaper than the frequencies of their indices.
const MIN_MERGED_GATHER_COUNT: usize = 8;

pub struct InvariantProgram {
    interpreter: Interpreter,
    /// They stand for its outputs, and follow the coordinates in a point.
    pub inputs: Vec<NodeId>,
}

impl Invariants for InvariantProgram {
    fn append_values(&mut self, point: &mut Vec<Lanes>) {
        let dimension = point.len();
        point.resize(dimension + self.inputs.len(), Lanes::ZERO);
        let (coordinates, values) = point.split_at_mut(dimension);
        self.interpreter.run(coordinates, values);
    }

    fn cost(&self) -> f64 {
        self.interpreter.cost()
    }
}

/// Replaces the largest subexpressions of `roots` that do not depend on `varying` by new inputs, and returns the program
/// that computes those from `coordinates`.
pub fn hoist_invariants<'t>(
    exprs: &'t ExprGraph,
    roots: &mut Vec<Expr<'t>>,
    varying: &[NodeId],
    coordinates: &[NodeId],
) -> InvariantProgram {
    let slice = exprs.slice_between(varying, roots);
    let operands = slice.nodes().iter().flat_map(|&node| exprs.node(node).operands());
    let is_computed = |operand: &Expr| operand.op().is_some_and(|op| op != Op::Input);
    let invariants: IndexSet<NodeId, FxBuildHasher> =
        operands.filter(is_computed).map(|operand| operand.affine.node).filter(|&node| !slice.contains(node)).collect();
    let values: Vec<Expr> = invariants.iter().map(|&node| exprs.node(node)).collect();
    let inputs: Vec<NodeId> =
        values.iter().map(|value| exprs.add_input(value.interval(), value.is_integer()).affine.node).collect();
    let bindings: Bindings = invariants.into_iter().zip(inputs.iter().copied().map(AffineValue::from_node)).collect();
    *roots = exprs.substitute(roots, &bindings);
    InvariantProgram { interpreter: Program::new(exprs, coordinates, &values).into(), inputs }
}

/// Replaces the `factors` that gather from one table, at indices that do not depend on `varying`, by each element times
/// its frequency. That is how the weights of a mixture enter the density of its labels.
pub fn merge_gathers<'t>(exprs: &'t ExprGraph, factors: Vec<Expr<'t>>, varying: &[NodeId]) -> Vec<Expr<'t>> {
    let slice = exprs.slice_between(varying, &factors);
    let (mut merged, mut groups) = (Vec::new(), IndexMap::<_, Vec<Expr>, FxBuildHasher>::default());
    for factor in factors {
        let is_gather = factor.op() == Some(Op::Gather) && factor.affine.offset == 0.0;
        if is_gather && slice.contains(factor.affine.node) && !slice.contains(factor.operand(0).affine.node) {
            let table = Vec::from_iter(factor.operands()[1..].iter().map(|element| element.affine.key()));
            groups.entry(table).or_default().push(factor);
        } else {
            merged.push(factor);
        }
    }
    for gathers in groups.into_values() {
        if gathers.len() < MIN_MERGED_GATHER_COUNT || gathers.iter().any(|gather| gather.affine.scale < 0.0) {
            merged.extend(gathers);
            continue;
        }
        for (&element, index) in gathers[0].operands()[1..].iter().zip(1..) {
            let count_use =
                |gather: &Expr<'t>| gather.operand(0).equal(exprs.constant(f64::from(index))) * gather.affine.scale;
            merged.push(exprs.sum(gathers.iter().map(count_use)) * element);
        }
    }
    merged
}
