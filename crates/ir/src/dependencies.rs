//! Dependency analysis: which roots depend on which leaves, in time linear in the subgraph between them.

use petgraph::unionfind::UnionFind;
use smallvec::SmallVec;

use crate::{Expr, ExprGraph, NodeId};

/// Indices of leaves, in ascending order.
pub type Scope = SmallVec<u32, 4>;

/// Leaves that are connected through shared roots, and those roots.
#[derive(Default)]
pub struct Component {
    /// The indices of the leaves, in ascending order.
    pub leaves: Vec<usize>,
    /// The indices of the roots, in ascending order.
    pub roots: Vec<usize>,
}

impl ExprGraph {
    /// Returns the leaves that each root depends on, or `None` for a root with more than `max_size` of them.
    pub fn find_scopes<'g>(&'g self, roots: &[Expr<'g>], leaves: &[NodeId], max_size: usize) -> Vec<Option<Scope>> {
        let (slice, arena) = (self.slice_between(leaves, roots), self.arena());
        let mut scopes: Vec<Option<Scope>> = (0..leaves.len() as u32).map(|leaf| Some(Scope::from([leaf]))).collect();
        for &node in &slice.nodes()[leaves.len()..] {
            let mut operand_indices = arena.operands(node).iter().filter_map(|operand| slice.index_of(operand.node));
            let scope = operand_indices.try_fold(Scope::new(), |mut scope, index| {
                scope.extend(scopes[index].as_ref()?);
                scope.sort_unstable();
                scope.dedup();
                (scope.len() <= max_size).then_some(scope)
            });
            scopes.push(scope);
        }
        let get_scope = |root: &Expr| match slice.index_of(root.affine.node) {
            Some(index) => scopes[index].clone(),
            None => Some(Scope::new()),
        };
        roots.iter().map(get_scope).collect()
    }

    /// Returns the connected components, ordered by their first leaves. A root that depends on no leaf is in none.
    pub fn find_components<'g>(&'g self, roots: &[Expr<'g>], leaves: &[NodeId]) -> Vec<Component> {
        let (slice, arena) = (self.slice_between(leaves, roots), self.arena());
        let mut sets = UnionFind::<usize>::new(slice.nodes().len());
        for (index, &node) in slice.nodes().iter().enumerate().skip(leaves.len()) {
            for operand_index in arena.operands(node).iter().filter_map(|operand| slice.index_of(operand.node)) {
                sets.union(operand_index, index);
            }
        }
        let labels = sets.into_labeling();
        let mut component_by_label = vec![None; labels.len()];
        let mut components: Vec<Component> = Vec::new();
        for (leaf, &label) in labels[..leaves.len()].iter().enumerate() {
            let component = *component_by_label[label].get_or_insert(components.len());
            if component == components.len() {
                components.push(Component::default());
            }
            components[component].leaves.push(leaf);
        }
        for (root_index, root) in roots.iter().enumerate() {
            if let Some(index) = slice.index_of(root.affine.node) {
                let component = component_by_label[labels[index]].expect("every node of a slice depends on a leaf");
                components[component].roots.push(root_index);
            }
        }
        components
    }
}

impl Expr<'_> {
    /// Whether this depends on any of `leaves`.
    pub fn depends_on(self, leaves: &[NodeId]) -> bool {
        self.graph.slice_between(leaves, &[self]).contains(self.affine.node)
    }
}
