//! Polynomial degree analysis.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::{Expr, ExprGraph, NodeId, Op, Subgraph, Unary};

/// Represents any degree above 2, and any function that is not a polynomial.
const NON_QUADRATIC: u8 = 3;

impl ExprGraph {
    /// Returns the joint degree of each root in `leaves`: 0, 1, 2, or 3 for anything else.
    pub fn compute_degrees(&self, roots: &[Expr], leaves: &[NodeId]) -> Vec<u8> {
        let roots: Vec<Expr> = roots.iter().map(|root| self.expr(root.affine)).collect();
        let slice = self.slice_between(leaves, &roots);
        let degrees = self.compute_node_degrees(&slice, leaves.len());
        roots.iter().map(|root| slice.index_of(root.affine.node).map_or(0, |index| degrees[index])).collect()
    }

    /// Returns a large subset of `leaves` in which all `roots` are jointly quadratic.
    ///
    /// Of two leaves that multiply each other, the one that is a factor of more such products is excluded: the
    /// coefficient of an autoregression, not its states.
    pub fn find_quadratic_subset<'g>(&'g self, roots: &[Expr<'g>], leaves: &[NodeId]) -> Vec<NodeId> {
        let mut subset = leaves.to_vec();
        // Arguments of non-polynomial functions are excluded first, so that they do not constrain their cofactors.
        for constrains_products in [false, true] {
            let slice = self.slice_between(&subset, roots);
            let limits = self.propagate_degree_limits(&slice, subset.len(), constrains_products);
            subset = subset.iter().zip(limits).filter(|&(_, limit)| limit > 0).map(|(&leaf, _)| leaf).collect();
        }
        subset
    }

    /// Returns the degree of each node of `slice` in its first `leaf_count` nodes.
    pub(crate) fn compute_node_degrees(&self, slice: &Subgraph, leaf_count: usize) -> Vec<u8> {
        let arena = self.arena();
        let mut degrees = vec![1; leaf_count];
        for &node in &slice.nodes()[leaf_count..] {
            let operands = arena.operands(node);
            let get_degree =
                |position: usize| slice.index_of(operands[position].node).map_or(0, |index| degrees[index]);
            let degree = match arena.op(node) {
                Op::Select | Op::Gather if get_degree(0) > 0 => NON_QUADRATIC,
                Op::Sum | Op::Select | Op::Gather => (0..operands.len()).map(get_degree).max().unwrap_or(0),
                Op::Mul => get_degree(0) + get_degree(1),
                Op::Unary(Unary::Square) => 2 * get_degree(0),
                _ => NON_QUADRATIC,
            };
            degrees.push(degree.min(NON_QUADRATIC));
        }
        degrees
    }

    /// Returns the maximum degree of each node of `slice` for which the roots have at most degree 2.
    fn propagate_degree_limits(&self, slice: &Subgraph, leaf_count: usize, constrains_products: bool) -> Vec<u8> {
        let (degrees, arena) = (self.compute_node_degrees(slice, leaf_count), self.arena());
        let interior_nodes = &slice.nodes()[leaf_count..];
        let mut product_counts: FxHashMap<NodeId, u32> = FxHashMap::default();
        for &node in interior_nodes.iter().filter(|&&node| constrains_products && arena.op(node) == Op::Mul) {
            let factors = arena.operands(node);
            if factors.iter().all(|factor| slice.contains(factor.node)) {
                factors.iter().for_each(|factor| *product_counts.entry(factor.node).or_default() += 1);
            }
        }
        let mut limits = vec![2; slice.nodes().len()];
        for (index, &node) in interior_nodes.iter().enumerate().rev() {
            let (limit, operands) = (limits[leaf_count + index], arena.operands(node));
            let get_degree =
                |position: usize| slice.index_of(operands[position].node).map_or(0, |index| degrees[index]);
            let get_priority = |position: usize| {
                let factor = operands[position].node;
                let degree = if limit == 2 { get_degree(position) } else { 0 };
                (degree, Reverse(product_counts[&factor]), factor, position)
            };
            for (position, operand) in operands.iter().enumerate() {
                let Some(operand_index) = slice.index_of(operand.node) else { continue };
                let operand_limit = match arena.op(node) {
                    Op::Select | Op::Gather if position == 0 => 0,
                    Op::Sum | Op::Select | Op::Gather => limit,
                    Op::Mul if !constrains_products || get_degree(1 - position) == 0 => limit,
                    Op::Mul if limit == 2 && get_degree(0) == get_degree(1) => 1,
                    Op::Mul if get_priority(position) > get_priority(1 - position) => limit,
                    Op::Unary(Unary::Square) => limit / 2,
                    _ => 0,
                };
                limits[operand_index] = limits[operand_index].min(operand_limit);
            }
        }
        limits
    }
}
