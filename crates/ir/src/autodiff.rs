//! Automatic differentiation. Derivatives are expressions of the same graph.

use essaim_math::vector::{LN_SQRT_2PI, MAX_LN_SHAPE};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{AffineValue, Expr, ExprGraph, NodeId, Op, SeriesOutput, Unary};

/// The step of a central difference, relative to the scale of the argument.
const CENTRAL_DIFFERENCE_STEP: f64 = 1e-6;
/// The minimum scale of a probability relative to its value, which keeps the step nonzero at 1.
const MIN_PROBABILITY_SCALE: f64 = 1e-9;
/// The relative step of the forward difference that differentiates the trigamma function.
const TRIGAMMA_STEP: f64 = 1e-5;

/// The nonzero derivatives of one root, with the indices of their leaves in ascending order.
pub type JacobianRow<'g> = SmallVec<(u32, Expr<'g>), 2>;

/// The contributions to the adjoint of each node, as linked lists in one array.
struct Adjoints<'g> {
    graph: &'g ExprGraph,
    heads: Vec<u32>,
    /// A contribution, and the index of the next link.
    links: Vec<(AffineValue, u32)>,
}

impl<'g> Adjoints<'g> {
    const END_OF_LIST: u32 = u32::MAX;

    fn new(graph: &'g ExprGraph, node_count: usize) -> Self {
        Self { graph, heads: vec![Self::END_OF_LIST; node_count], links: Vec::new() }
    }

    fn add_contribution(&mut self, index: usize, contribution: Expr<'g>) {
        self.links.push((contribution.affine, self.heads[index]));
        self.heads[index] = self.links.len() as u32 - 1;
    }

    fn sum_contributions(&self, index: usize) -> Expr<'g> {
        let head = self.links.get(self.heads[index] as usize);
        let links = std::iter::successors(head, |&&(_, next)| self.links.get(next as usize));
        self.graph.sum(links.map(|&(contribution, _)| self.graph.expr(contribution)))
    }
}

impl Expr<'_> {
    /// Returns the derivatives with respect to `leaves`, treated as independent variables, in reverse mode.
    pub fn gradient(self, leaves: &[NodeId]) -> Vec<Self> {
        let graph = self.graph;
        let slice = graph.slice_between(leaves, &[self]);
        let mut adjoints = Adjoints::new(graph, slice.nodes().len());
        if let Some(index) = slice.index_of(self.affine.node) {
            adjoints.add_contribution(index, self.constant(self.affine.scale));
        }
        let mut block_adjoints: FxHashMap<NodeId, Vec<(u32, Self)>> = FxHashMap::default();
        for (index, &id) in slice.nodes().iter().enumerate().skip(leaves.len()).rev() {
            let (node, op) = (graph.node(id), graph.arena().op(id));
            if let Op::Block(_) | Op::BlockAdjoint = op {
                let operands = node.operands();
                let is_active = |input: u32| slice.contains(operands[input as usize].affine.node);
                let output_adjoints = block_adjoints.remove(&id).unwrap_or_default();
                for (input, contribution) in node.differentiate_block(&output_adjoints, is_active) {
                    let AffineValue { node: operand, scale, .. } = operands[input as usize].affine;
                    adjoints.add_contribution(slice.index_of(operand).expect("it is active"), contribution * scale);
                }
                continue;
            }
            let adjoint = adjoints.sum_contributions(index);
            if adjoint.equals_constant(0.0) {
                continue;
            }
            let operands = node.operands();
            if let Op::BlockOutput(output) = op {
                block_adjoints.entry(operands[0].affine.node).or_default().push((output, adjoint));
                continue;
            }
            for (position, operand) in operands.iter().enumerate() {
                let Some(operand_index) = slice.index_of(operand.affine.node) else { continue };
                let contribution = match op {
                    Op::Sum => adjoint,
                    // In this order, the adjoint from ln(logistic) cancels the first factor.
                    Op::Unary(Unary::Logistic) => adjoint * node * (1.0 - node),
                    _ => adjoint * node.differentiate_node(op, &operands, position),
                };
                adjoints.add_contribution(operand_index, contribution * operand.affine.scale);
            }
        }
        (0..leaves.len()).map(|index| adjoints.sum_contributions(index)).collect()
    }

    /// Returns contributions to the adjoints of the active inputs of this block node, given those of some outputs.
    fn differentiate_block(self, output_adjoints: &[(u32, Self)], is_active: impl Fn(u32) -> bool) -> Vec<(u32, Self)> {
        let (operation, input_count) = (self.block_operation(), self.graph.arena().operands(self.affine.node).len());
        let active_inputs = || (0..input_count as u32).filter(|&input| is_active(input));
        let output_count = operation.as_ref().map_or(0, |operation| operation.output_count());
        let (mut contributions, mut adjoint_operands) = (Vec::new(), Vec::new());
        for &(output, adjoint) in output_adjoints {
            if let Some(partials) = operation.as_ref().and_then(|operation| operation.partial_derivatives(output)) {
                let partials = partials.into_iter().filter(|&(input, _)| is_active(input));
                contributions.extend(partials.map(|(input, partial)| (input, adjoint * self.block_output(partial))));
            } else if (output as usize) < output_count {
                adjoint_operands.resize(1 + output_count, self.constant(0.0));
                adjoint_operands[1 + output as usize] = adjoint;
            } else {
                // The operation has no derivative of this order, and 0 would be silently wrong.
                contributions.extend(active_inputs().map(|input| (input, self.constant(f64::NAN))));
            }
        }
        if let Some(first) = adjoint_operands.first_mut() {
            *first = self;
            let adjoint_node = self.graph.intern_exprs(Op::BlockAdjoint, &adjoint_operands);
            contributions.extend(active_inputs().map(|input| (input, adjoint_node.block_output(input))));
        }
        contributions
    }

    /// Returns the partial derivative of this unscaled node, `op(operands)`, with respect to the operand at `position`.
    fn differentiate_node(self, op: Op, operands: &[Self], position: usize) -> Self {
        let x = operands[position];
        match (op, position) {
            (Op::Sum, _) => self.constant(1.0),
            (Op::Mul, _) => operands[1 - position],
            (Op::Div, 0) => operands[1].recip(),
            (Op::Div, _) => -self * x.recip(),
            (Op::Pow, 0) => operands[1] * x.pow(operands[1] - 1.0),
            (Op::Max, 0) => 1.0 - x.less(operands[1]),
            (Op::Max, _) => operands[0].less(x),
            (Op::Select, 1) => operands[0].not_zero(),
            (Op::Select, 2) => 1.0 - operands[0].not_zero(),
            (Op::Gather, 1..) => operands[0].equal(self.constant(position as f64)),
            (Op::LogSumExp, _) => x.to_softmax_weight(self),
            (Op::LnProduct, _) => x.intern_unary(Unary::Recip),
            (Op::SoftmaxWeight, 0) => self,
            (Op::SoftmaxWeight, _) => -self,
            (Op::LnRisingFactorial, 0) => self.graph.apply(Op::LnRisingFactorialDerivative, operands),
            (Op::LnRisingFactorial, _) => {
                let ln_shape = operands[0].min(self.constant(MAX_LN_SHAPE));
                (ln_shape.exp() + x).unary(Unary::Digamma) + (operands[0] - ln_shape)
            }
            (Op::LnRisingFactorialDerivative, _) => differentiate_numerically(op, operands, position),
            (Op::Unary(function), _) => self.differentiate_unary(function, x),
            (Op::Series(SeriesOutput::LnSum, numerator_count), 0) => {
                self.graph.apply(Op::Series(SeriesOutput::Mean, numerator_count), operands)
            }
            (Op::Series(SeriesOutput::Mean, numerator_count), 0) => {
                self.graph.apply(Op::Series(SeriesOutput::Variance, numerator_count), operands)
            }
            (Op::Call(_) | Op::Series(SeriesOutput::LnSum | SeriesOutput::Mean, _), _) if !x.is_integer() => {
                differentiate_numerically(op, operands, position)
            }
            _ => self.constant(0.0),
        }
    }

    /// Returns the derivative of `function` at `x`, where `self` is `function(x)`.
    fn differentiate_unary(self, function: Unary, x: Self) -> Self {
        match function {
            Unary::Exp | Unary::CheckedExp => self,
            Unary::Ln => x.recip(),
            Unary::Sqrt => self.recip() * 0.5,
            Unary::Recip => -self.square(),
            Unary::Square => x * 2.0,
            Unary::Abs => 1.0 - x.less(self.constant(0.0)) * 2.0,
            Unary::Floor | Unary::RoundEven | Unary::NanFlag => self.constant(0.0),
            Unary::Logistic => self * (1.0 - self),
            Unary::Softplus => x.logistic(),
            Unary::LnSoftplus => x.unary(Unary::LnSoftplusDerivative),
            Unary::LnSoftplusDerivative => self * (1.0 - x.logistic() - self),
            Unary::Logit => (x * (1.0 - x)).recip(),
            Unary::ExpM1 => self + 1.0,
            Unary::Ln1mExp => -(-x).exp_m1().recip(),
            Unary::LnGamma => x.unary(Unary::Digamma),
            Unary::Digamma => x.unary(Unary::Trigamma),
            Unary::Trigamma => ((x * (1.0 + TRIGAMMA_STEP)).unary(function) - self) / (x * TRIGAMMA_STEP),
            Unary::Phi => (x.square() * -0.5 - LN_SQRT_2PI).exp(),
            Unary::LnPhi => x.unary(Unary::InverseMills),
            Unary::InverseMills => -self * (x + self),
            Unary::ProbitOfLn => self.unary(Unary::InverseMills).recip(),
            Unary::Sin => x.unary(Unary::Cos),
            Unary::Cos => -x.unary(Unary::Sin),
            Unary::Asin => (1.0 - x.square()).sqrt().recip(),
            Unary::Atan => (1.0 + x.square()).recip(),
            Unary::Asinh => (1.0 + x.square()).sqrt().recip(),
        }
    }
}

/// Builds the central difference of `op(operands)` in the operand at `position`.
fn differentiate_numerically<'g>(op: Op, operands: &[Expr<'g>], position: usize) -> Expr<'g> {
    let x = operands[position];
    // A relative step preserves the sign of an argument whose sign is fixed, and keeps a probability below 1.
    let scale = match x.interval() {
        interval if interval.upper <= 0.0 => x,
        interval if interval.lower < 0.0 => x.abs() + 1.0,
        interval if interval.upper <= 1.0 => x * (1.0 - x) + MIN_PROBABILITY_SCALE * x,
        _ => x,
    };
    let step = scale * CENTRAL_DIFFERENCE_STEP;
    let apply_perturbed = |perturbation: Expr<'g>| {
        let mut arguments = operands.to_vec();
        arguments[position] = x + perturbation;
        x.graph.apply(op, &arguments)
    };
    (apply_perturbed(step) - apply_perturbed(-step)) * (step * 2.0).recip()
}

impl ExprGraph {
    /// Returns the nonzero derivatives of each root, in forward mode.
    ///
    /// Returns `None` after more than `budget` products, or at the output of a block that has no partial derivatives.
    pub fn jacobian<'g>(
        &'g self,
        roots: &[Expr<'g>],
        leaves: &[NodeId],
        mut budget: usize,
    ) -> Option<Vec<JacobianRow<'g>>> {
        let slice = self.slice_between(leaves, roots);
        let unit_row = |leaf: u32| JacobianRow::from(&[(leaf, self.constant(1.0))][..]);
        let mut rows: Vec<JacobianRow> = (0..leaves.len() as u32).map(unit_row).collect();
        let mut contributions: Vec<(u32, Expr)> = Vec::new();
        for &id in &slice.nodes()[leaves.len()..] {
            let (node, op) = (self.node(id), self.arena().op(id));
            contributions.clear();
            let mut add_operand = |operand: Expr<'g>, differentiate: &dyn Fn() -> Expr<'g>| {
                let Some(row) = slice.index_of(operand.affine.node).map(|index| &rows[index]) else { return Some(()) };
                let partial = differentiate() * operand.affine.scale;
                if !partial.equals_constant(0.0) {
                    budget = budget.checked_sub(row.len())?;
                    contributions.extend(row.iter().map(|&(leaf, tangent)| (leaf, partial * tangent)));
                }
                Some(())
            };
            match op {
                Op::Block(_) | Op::BlockAdjoint => {}
                Op::BlockOutput(output) => {
                    let block = node.operand(0);
                    for (input, partial) in block.block_operation()?.partial_derivatives(output)? {
                        add_operand(block.operand(input as usize), &|| block.block_output(partial))?;
                    }
                }
                _ => {
                    let operands = node.operands();
                    for (position, &operand) in operands.iter().enumerate() {
                        add_operand(operand, &|| node.differentiate_node(op, &operands, position))?;
                    }
                }
            }
            contributions.sort_by_key(|&(leaf, _)| leaf);
            let groups = contributions.chunk_by(|a, b| a.0 == b.0);
            let entries = groups.map(|group| (group[0].0, self.sum(group.iter().map(|&(_, term)| term))));
            rows.push(entries.filter(|(_, derivative)| !derivative.equals_constant(0.0)).collect());
        }
        let get_row = |root: &Expr| match slice.index_of(root.affine.node) {
            Some(index) => rows[index].iter().map(|&(leaf, entry)| (leaf, entry * root.affine.scale)).collect(),
            None => JacobianRow::new(),
        };
        Some(roots.iter().map(get_row).collect())
    }
}
