//! Handles that pair a value with its graph, so that formulas can be written with operators.

use smallvec::SmallVec;

use crate::arena::hash_node;
use crate::{AffineValue, ExprGraph, Interval, NodeId, Op, monitor};

/// The operands of a node.
pub type Operands<'g> = SmallVec<Expr<'g>, 4>;

/// An [`AffineValue`] and its graph. Arithmetic on it builds simplified nodes.
///
/// `Display` prints it as a formula of bounded size, and `Debug` as a complete listing.
#[derive(Clone, Copy)]
pub struct Expr<'g> {
    /// The graph that contains the node.
    pub graph: &'g ExprGraph,
    /// The node, scale and offset.
    pub affine: AffineValue,
}

impl<'g> Expr<'g> {
    /// The value, if this is a constant.
    #[inline]
    pub fn value(self) -> Option<f64> {
        self.affine.value()
    }

    /// Whether this is the constant `value`.
    #[inline]
    pub fn equals_constant(self, value: f64) -> bool {
        self.value() == Some(value)
    }

    /// The node, unless this is a constant.
    #[inline]
    pub fn node(self) -> Option<NodeId> {
        (self.affine.node != AffineValue::NO_NODE).then_some(self.affine.node)
    }

    /// Creates a constant in the same graph.
    #[inline]
    pub fn constant(self, value: f64) -> Self {
        self.graph.constant(value)
    }

    /// An interval that contains every possible value.
    #[inline]
    pub fn interval(self) -> Interval {
        self.graph.arena().interval(self.affine)
    }

    /// Whether this is provably integer-valued.
    #[inline]
    pub fn is_integer(self) -> bool {
        self.graph.arena().is_integer(self.affine)
    }

    /// The operation of the node, unless this is a constant.
    #[inline]
    pub fn op(self) -> Option<Op> {
        self.node().map(|node| self.graph.arena().op(node))
    }

    /// The operands of the node. A constant has none.
    pub fn operands(self) -> Operands<'g> {
        let arena = self.graph.arena();
        let operands = self.node().map_or(&[][..], |node| arena.operands(node));
        operands.iter().map(|&operand| self.graph.expr(operand)).collect()
    }

    /// The operand of the node at `index`.
    #[inline]
    pub fn operand(self, index: usize) -> Self {
        self.graph.expr(self.graph.arena().operands(self.affine.node)[index])
    }

    /// The node without its scale and offset.
    #[inline]
    pub fn base_node(self) -> Self {
        self.graph.node(self.affine.node)
    }

    /// Whether two expressions are structurally equal.
    #[inline]
    pub fn is_identical(self, other: Self) -> bool {
        self.affine.key() == other.affine.key()
    }

    /// Applies the scale and offset of this expression to `node`.
    #[inline]
    pub(crate) fn with_node(self, node: Self) -> Self {
        node * self.affine.scale + self.affine.offset
    }
}

impl ExprGraph {
    /// Wraps a value of this graph as an expression.
    #[inline]
    pub fn expr(&self, affine: AffineValue) -> Expr<'_> {
        Expr { graph: self, affine }
    }

    /// Wraps a node as an expression.
    #[inline]
    pub fn node(&self, node: NodeId) -> Expr<'_> {
        self.expr(AffineValue::from_node(node))
    }

    /// Creates a constant.
    #[inline]
    pub fn constant(&self, value: f64) -> Expr<'_> {
        self.expr(AffineValue::constant(value))
    }

    /// Adds an input whose values lie in `interval`.
    pub fn add_input(&self, interval: Interval, is_integer: bool) -> Expr<'_> {
        self.node(self.arena.borrow_mut().push_input(interval, is_integer))
    }

    /// Returns the unique node for `op` and `operands`, without simplification.
    pub(crate) fn intern(&self, op: Op, operands: &[AffineValue]) -> Expr<'_> {
        monitor::record_work(1 + operands.len());
        let hash = hash_node(op, operands);
        let mut arena = self.arena.borrow_mut();
        let Some(node) = arena.find_node(hash, op, operands) else {
            return self.node(arena.push_node(hash, op, operands));
        };
        // `assume_constant` leaves a sum with a degenerate interval.
        let Interval { lower, upper } = arena.nodes[node as usize].interval;
        if op == Op::Sum && lower == upper { self.constant(lower) } else { self.node(node) }
    }

    pub(crate) fn intern_exprs(&self, op: Op, operands: &[Expr]) -> Expr<'_> {
        let operands: SmallVec<AffineValue, 8> = operands.iter().map(|operand| operand.affine).collect();
        self.intern(op, &operands)
    }
}
