//! Templates: expressions that are detached from their graph, and can be rebuilt on other values in any graph.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{AffineValue, BlockOperation, Expr, ExprGraph, ExternalFunction, NodeId, Op, Subgraph};

/// A function from parameters to roots. The `node` of each value is an index: the parameters first, then `nodes`.
pub struct Template {
    nodes: Vec<(Op, SmallVec<AffineValue, 2>)>,
    roots: Vec<AffineValue>,
    external_functions: Vec<&'static dyn ExternalFunction>,
    block_operations: Vec<Arc<dyn BlockOperation>>,
}

impl Template {
    /// Every input that `roots` depend on must be reached through one of `parameters`, which may be any nodes.
    pub fn new<'g>(graph: &'g ExprGraph, parameters: &[NodeId], roots: &[Expr<'g>]) -> Self {
        let (mut subgraph, arena) = (Subgraph::from_nodes(graph, parameters.iter().copied()), graph.arena());
        subgraph.extend(roots.iter().map(|root| root.affine));
        let renumber = |value: &AffineValue| match subgraph.index_of(value.node) {
            Some(index) => AffineValue { node: index as NodeId, ..*value },
            None => *value,
        };
        let copy_node = |&node: &NodeId| {
            assert_ne!(arena.op(node), Op::Input, "%{node} is not a parameter of the template");
            (arena.op(node), arena.operands(node).iter().map(renumber).collect())
        };
        Self {
            nodes: subgraph.nodes()[parameters.len()..].iter().map(copy_node).collect(),
            roots: roots.iter().map(|root| renumber(&root.affine)).collect(),
            external_functions: arena.external_functions().to_vec(),
            block_operations: arena.block_operations().to_vec(),
        }
    }

    /// The number of nodes, not counting the parameters.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Builds the roots, simplified, with `arguments` for the parameters. Each call draws independent variates.
    pub fn instantiate<'g>(
        &self,
        graph: &'g ExprGraph,
        arguments: impl IntoIterator<Item = Expr<'g>>,
    ) -> Vec<Expr<'g>> {
        let mut values: Vec<Expr> = arguments.into_iter().collect();
        values.reserve(self.nodes.len());
        let resolve = |values: &[Expr<'g>], value: &AffineValue| match values.get(value.node as usize) {
            Some(&node) => graph.expr(*value).with_node(node),
            None => graph.expr(*value),
        };
        let mut operands = Vec::new();
        for (op, template_operands) in &self.nodes {
            operands.clear();
            operands.extend(template_operands.iter().map(|operand| resolve(&values, operand)));
            values.push(match *op {
                Op::Variate(distribution, _) => graph.variate(distribution, &operands),
                Op::Call(index) => graph.call(self.external_functions[index as usize], &operands),
                Op::Block(index) => graph.apply_block(self.block_operations[index as usize].clone(), &operands),
                op => graph.apply(op, &operands),
            });
        }
        self.roots.iter().map(|root| resolve(&values, root)).collect()
    }
}
