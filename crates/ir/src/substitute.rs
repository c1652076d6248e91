//! Substitution of values for nodes.

use rustc_hash::FxHashMap;

use crate::subgraph::DependencyFilter;
use crate::{AffineValue, Expr, ExprGraph, NodeId, Subgraph};

/// A map from nodes to the values that replace them.
pub type Bindings = FxHashMap<NodeId, AffineValue>;

impl ExprGraph {
    /// Replaces bound nodes in `roots` and simplifies. A binding may refer to other bound nodes, but not in a cycle.
    pub fn substitute<'g>(&'g self, roots: &[Expr<'g>], bindings: &Bindings) -> Vec<Expr<'g>> {
        let mut affected = Subgraph::from_nodes(self, []);
        let bound = Subgraph::from_nodes(self, bindings.keys().copied());
        {
            let arena = self.arena();
            let filter = DependencyFilter::new(&arena, bindings.keys().copied());
            affected.visit_postorder(roots.iter().map(|root| root.affine), |node| match bound.contains(node) {
                true => Some(std::slice::from_ref(&bindings[&node])),
                false => filter.may_depend(&arena, node).then(|| arena.operands(node)),
            });
        }
        let mut replacements: Vec<AffineValue> = Vec::with_capacity(affected.nodes().len());
        let rewrite = |replacements: &[AffineValue], original: Expr<'g>| match affected.index_of(original.affine.node) {
            Some(index) => original.with_node(self.expr(replacements[index])),
            None => original,
        };
        for &node in affected.nodes() {
            let replacement = if bound.contains(node) {
                rewrite(&replacements, self.expr(bindings[&node]))
            } else {
                let op = self.arena().op(node);
                let mut operands = self.node(node).operands();
                let mut has_changed = false;
                for operand in &mut operands {
                    let rewritten = rewrite(&replacements, *operand);
                    has_changed |= !rewritten.is_identical(*operand);
                    *operand = rewritten;
                }
                if has_changed { self.apply(op, &operands) } else { self.node(node) }
            };
            replacements.push(replacement.affine);
        }
        roots.iter().map(|&root| rewrite(&replacements, root)).collect()
    }
}

impl Expr<'_> {
    /// Replaces bound nodes and simplifies.
    pub fn substitute(self, bindings: &Bindings) -> Self {
        self.graph.substitute(&[self], bindings)[0]
    }
}
