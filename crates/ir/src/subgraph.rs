//! Reachability: the nodes that some roots depend on, in topological order.

use crate::{AffineValue, Expr, ExprGraph, NodeArena, NodeId, Op, monitor};

/// A set of nodes in topological order.
///
/// It is a sparse set (Briggs and Torczon 1993), so a small subgraph is cheap however large the graph is.
pub struct Subgraph<'g> {
    graph: &'g ExprGraph,
    nodes: Vec<NodeId>,
    /// The index in `nodes` of each member. The entries of other nodes are arbitrary.
    indices: Vec<u32>,
}

impl Drop for Subgraph<'_> {
    fn drop(&mut self) {
        self.graph.index_buffer_pool.borrow_mut().push(std::mem::take(&mut self.indices));
    }
}

impl<'g> Subgraph<'g> {
    /// Creates the set of `nodes`, in the order given.
    pub fn from_nodes(graph: &'g ExprGraph, nodes: impl IntoIterator<Item = NodeId>) -> Self {
        let mut indices = graph.index_buffer_pool.borrow_mut().pop().unwrap_or_default();
        indices.resize(graph.arena().nodes.len(), 0);
        let mut subgraph = Self { graph, nodes: Vec::new(), indices };
        nodes.into_iter().for_each(|node| subgraph.push(node));
        subgraph
    }

    fn push(&mut self, node: NodeId) {
        self.indices[node as usize] = self.nodes.len() as u32;
        self.nodes.push(node);
    }

    /// The nodes, in order.
    pub fn nodes(&self) -> &[NodeId] {
        &self.nodes
    }

    /// The index of `node` in [`Self::nodes`].
    #[inline]
    pub fn index_of(&self, node: NodeId) -> Option<usize> {
        let index = *self.indices.get(node as usize)? as usize;
        (self.nodes.get(index) == Some(&node)).then_some(index)
    }

    /// Whether `node` is a member.
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.index_of(node).is_some()
    }

    /// The members that are inputs.
    pub fn inputs(&self) -> impl Iterator<Item = NodeId> {
        self.nodes.iter().copied().filter(|&node| self.graph.arena().op(node) == Op::Input)
    }

    /// The number of nodes and operands, as an estimate of the evaluation cost.
    pub fn cost(&self) -> usize {
        let arena = self.graph.arena();
        self.nodes.iter().map(|&node| arena.operands(node).len() + 1).sum()
    }

    /// Adds every node that `roots` depend on. The roots must have been built before this subgraph was created.
    pub fn extend(&mut self, roots: impl IntoIterator<Item = AffineValue>) {
        let arena = self.graph.arena();
        self.visit_postorder(roots, |node| Some(arena.operands(node)));
    }

    /// Extends by the roots that `get_dependencies` returns for each member, including the members that this adds.
    pub fn extend_transitively<I: IntoIterator<Item = AffineValue>>(
        mut self,
        mut get_dependencies: impl FnMut(NodeId) -> Option<I>,
    ) -> Self {
        let mut next_index = 0;
        while let Some(&node) = self.nodes.get(next_index) {
            next_index += 1;
            if let Some(roots) = get_dependencies(node) {
                self.extend(roots);
            }
        }
        self
    }

    /// Adds the nodes reachable from `roots` by depth-first search. `get_children` returns `None` to exclude a node.
    pub(crate) fn visit_postorder<'a>(
        &mut self,
        roots: impl IntoIterator<Item = AffineValue>,
        get_children: impl Fn(NodeId) -> Option<&'a [AffineValue]>,
    ) {
        let mut stack: Vec<(NodeId, &[AffineValue])> = Vec::new();
        let mut visit_count = 0;
        for root in roots {
            let mut next = root.node;
            loop {
                visit_count += 1;
                if next != AffineValue::NO_NODE && !self.contains(next) {
                    stack.extend(get_children(next).map(|children| (next, children)));
                }
                while let Some(&(node, [])) = stack.last() {
                    self.push(node);
                    stack.pop();
                }
                let Some((_, unvisited)) = stack.last_mut() else { break };
                (next, *unvisited) = (unvisited[0].node, &unvisited[1..]);
            }
        }
        monitor::record_work(visit_count);
    }
}

/// A constant-time test that excludes most nodes that do not depend on some leaves.
pub(crate) struct DependencyFilter {
    input_filter: u64,
    min_leaf: NodeId,
}

impl DependencyFilter {
    pub fn new(arena: &NodeArena, leaves: impl IntoIterator<Item = NodeId>) -> Self {
        let mut filter = Self { input_filter: 0, min_leaf: NodeId::MAX };
        for leaf in leaves {
            filter.input_filter |= arena.input_filter(leaf);
            filter.min_leaf = filter.min_leaf.min(leaf);
        }
        filter
    }

    #[inline]
    pub fn may_depend(&self, arena: &NodeArena, node: NodeId) -> bool {
        node >= self.min_leaf && arena.input_filter(node) & self.input_filter != 0
    }
}

impl ExprGraph {
    /// Returns every node that `roots` depend on.
    pub fn subgraph<'g>(&'g self, roots: impl IntoIterator<Item = Expr<'g>>) -> Subgraph<'g> {
        // The iterator may build nodes, so it runs before the arena is borrowed.
        let roots: Vec<AffineValue> = roots.into_iter().map(|root| root.affine).collect();
        self.find_reachable(&roots, |_| true)
    }

    /// Returns the nodes reachable from `roots`, following the operands of only those that `should_descend` accepts.
    pub(crate) fn find_reachable(&self, roots: &[AffineValue], should_descend: impl Fn(Op) -> bool) -> Subgraph<'_> {
        let (mut subgraph, arena) = (Subgraph::from_nodes(self, []), self.arena());
        let get_children = |node| Some(if should_descend(arena.op(node)) { arena.operands(node) } else { &[] });
        subgraph.visit_postorder(roots.iter().copied(), get_children);
        subgraph
    }

    /// Returns `leaves`, in the order given, and then the nodes on paths from them to `roots`. A leaf may be any node.
    pub fn slice_between<'g>(&'g self, leaves: &[NodeId], roots: &[Expr<'g>]) -> Subgraph<'g> {
        let (mut candidates, arena) = (Subgraph::from_nodes(self, leaves.iter().copied()), self.arena());
        let filter = DependencyFilter::new(&arena, leaves.iter().copied());
        let get_children = |node| filter.may_depend(&arena, node).then(|| arena.operands(node));
        candidates.visit_postorder(roots.iter().map(|root| root.affine), get_children);

        let mut slice = Subgraph::from_nodes(self, leaves.iter().copied());
        for &node in &candidates.nodes[leaves.len()..] {
            if arena.operands(node).iter().any(|operand| slice.contains(operand.node)) {
                slice.push(node);
            }
        }
        slice
    }
}
