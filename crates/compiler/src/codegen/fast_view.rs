//! The posterior with a gradient in only those coordinates that need no new factorisation of a dense matrix.

use std::sync::Arc;

use essaim_ir::{Executor, Expr, Interval, NodeId};
use essaim_math::{Lanes, Mask, Stream};
use essaim_target::{ParameterSpace, Target};
use essaim_vm::{Interpreter, Program};

use super::replace_poles_with_nan;
use crate::dense::DenseNode;

/// The factorisations must be at least this fraction of the cost of the density.
const MIN_FACTORIZATION_FRACTION: f64 = 0.3;
/// With more slow coordinates than this, their gradient is worth its cost.
const MAX_SLOW_COORDINATE_COUNT: usize = 8;

/// It only evaluates the density. Initial points and outputs come from the posterior itself.
#[derive(Clone)]
pub struct FastView {
    space: Arc<ParameterSpace>,
    gradient: Interpreter,
}

impl FastView {
    /// Returns `None` unless `log_density` has slow coordinates, which it then sets in `space`, and fast ones.
    pub fn new(log_density: Expr, inputs: &[NodeId], space: &mut ParameterSpace) -> Option<Self> {
        let (exprs, nodes) = (log_density.graph, DenseNode::find_all(log_density));
        let factorization_cost: f64 = nodes.iter().map(DenseNode::estimate_factorization_cost).sum();
        if factorization_cost <= MIN_FACTORIZATION_FRACTION * space.density_cost {
            return None;
        }
        let dependencies =
            exprs.subgraph(nodes.iter().flat_map(|node| node.split_inputs().into_iter().next()).flatten());
        let (slow, fast): (Vec<usize>, Vec<usize>) =
            (0..space.continuous_count).partition(|&index| dependencies.contains(inputs[index]));
        if fast.is_empty() || !(1..=MAX_SLOW_COORDINATE_COUNT).contains(&slow.len()) {
            return None;
        }
        // The derivative in an unused input is 0.
        let mut leaves = inputs[..space.continuous_count].to_vec();
        slow.iter().for_each(|&index| leaves[index] = exprs.add_input(Interval::ALL, false).affine.node);
        let outputs = [vec![log_density], log_density.gradient(&leaves)].concat();
        let gradient = Interpreter::from(Program::compile_in_order_of(log_density, inputs, &outputs));
        space.slow_coordinates = slow;
        let [density_cost, gradient_cost] =
            [gradient.function_cost(), gradient.cost()].map(|cost| cost - factorization_cost);
        let space =
            ParameterSpace { density_cost, gradient_cost: Some(gradient_cost), output_count: 0, ..space.clone() };
        Some(Self { space: Arc::new(space), gradient })
    }

    pub fn set_executor(&mut self, executor: Option<Arc<dyn Executor>>) {
        self.gradient.set_executor(executor);
    }
}

impl Target for FastView {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }

    fn initialize_point(&mut self, _: &mut [Lanes], _: f64, _: &mut Stream) -> Mask {
        Mask::NONE
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        self.log_density_and_gradient(point, &mut [])
    }

    fn write_outputs(&mut self, _: &[Lanes], _: &mut Stream, _: &mut [Lanes]) {}

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        replace_poles_with_nan(self.gradient.evaluate_scalar(point, gradient))
    }
}
