//! The latent nodes whose prior is a dense normal.

use essaim_ir::Expr;

use crate::dense::DenseNormal;
use crate::factor_graph::FactorGraph;
use crate::graph::LatentNode;
use crate::library::distributions::get_normal_matrix;

pub struct Field<'m, 't> {
    pub node: &'m LatentNode<'t>,
    /// Its unobserved elements, which are all sampled.
    pub scalars: Vec<usize>,
    pub normal: DenseNormal<'t>,
}

impl<'m, 't> Field<'m, 't> {
    /// The fields whose prior is still a term of the density as written.
    pub fn find_all(graph: &FactorGraph<'m, 't>) -> Vec<Self> {
        if graph.exprs.arena().block_operations().is_empty() {
            return Vec::new();
        }
        let sampled = graph.select_sampled(|_, _| true);
        let sampled_inputs = graph.collect_input_set(&sampled);
        let to_field = |scalars: &[usize]| {
            let node = graph.latent_node(scalars[0]);
            let normal = get_normal_matrix(&node.distribution)?.select_dense_form(&node.values)?;
            let is_free = |&index: &usize| {
                let scalar = &graph.scalars[index];
                scalar.is_unbounded() && !scalar.is_pinned && !scalar.is_noncentered
            };
            let is_intact = graph.exprs.subgraph([node.log_prior]).inputs().all(|input| sampled_inputs.contains(input));
            (is_intact && scalars.iter().all(is_free)).then(|| Self { node, scalars: scalars.to_vec(), normal })
        };
        let have_same_node = |&a: &usize, &b: &usize| graph.scalars[a].latent_index == graph.scalars[b].latent_index;
        sampled.chunk_by(have_same_node).filter_map(to_field).collect()
    }

    pub fn mean(&self) -> &'m [Expr<'t>] {
        &self.node.distribution.arguments[0].items
    }
}
