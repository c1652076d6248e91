//! Removes latent nodes with no observed descendant. They are drawn from their priors, for retained iterations only.

use essaim_ir::{NodeId, Subgraph};

use super::{PassOutcome, PassResult, Rewrite};
use crate::factor_graph::{FactorGraph, Scalar};
use crate::graph::LatentNode;
use crate::library::distributions::ValueKind;

/// Adds to an empty `graph` the scalars of the nodes that the data depend on, and draws for the other nodes.
pub fn prune_latent_nodes(graph: &mut FactorGraph) -> PassResult {
    let model = graph.model;
    graph.is_improper = find_improper_priors(&model.latent_nodes);
    graph.is_active = find_evidence_ancestors(graph);
    let mut result = PassResult::default();
    for (latent_index, node) in model.latent_nodes.iter().enumerate() {
        if !graph.is_active[latent_index] {
            result.record_variable(PassOutcome::Applied(Rewrite::Prune), node.variable);
            if let Some(draws) = node.distribution.draw_elements() {
                graph.draws.extend(enumerate_inputs(node).map(|(element, input)| (input, draws[element].affine)));
                continue;
            }
        }
        add_scalars(graph, latent_index);
    }
    result
}

/// The index and the input of each unobserved element.
fn enumerate_inputs(node: &LatentNode) -> impl Iterator<Item = (usize, NodeId)> {
    node.values.iter().enumerate().filter_map(|(element_index, value)| Some((element_index, value.node()?)))
}

fn add_scalars(graph: &mut FactorGraph, latent_index: usize) {
    let (exprs, node) = (graph.exprs, &graph.model.latent_nodes[latent_index]);
    let (kind, prior_bounds) = (node.distribution.kind(), node.distribution.bounds());
    let mut previous_input = None;
    for (element_index, input) in enumerate_inputs(node) {
        // The upper triangle of a symmetric matrix repeats earlier inputs.
        if kind == ValueKind::PositiveDefinite && previous_input >= Some(input) {
            continue;
        }
        previous_input = Some(input);
        let interval = exprs.node(input).interval();
        let integer_bounds = [interval.lower, interval.upper].map(|bound| exprs.constant(bound));
        graph.scalars.push(Scalar {
            input,
            latent_index,
            element_index,
            is_discrete: kind.is_integer(),
            bounds: if kind.is_integer() { integer_bounds } else { prior_bounds },
            is_sampled: true,
            is_pinned: false,
            is_noncentered: false,
        });
    }
}

/// A prior is improper if it cannot be drawn from.
fn find_improper_priors(nodes: &[LatentNode]) -> Vec<bool> {
    // A formula for draws exists for all arguments or for none, so consecutive nodes of one distribution share a check.
    let have_same_distribution = |a: &LatentNode, b: &LatentNode| {
        std::ptr::eq(a.distribution.distribution, b.distribution.distribution)
            && !a.distribution.is_truncated()
            && !b.distribution.is_truncated()
    };
    let mut is_improper = Vec::new();
    for chunk in nodes.chunk_by(have_same_distribution) {
        let prior = &chunk[0].distribution;
        let has_formula =
            chunk.len() > 1 && prior.distribution.implementation.draw_elements(prior.arguments()).is_some();
        is_improper.extend(chunk.iter().map(|node| !has_formula && node.distribution.draw_elements().is_none()));
    }
    is_improper
}

/// For each latent node, whether evidence depends on it. Improper and partly observed nodes count as evidence.
fn find_evidence_ancestors(graph: &FactorGraph) -> Vec<bool> {
    let (exprs, model) = (graph.exprs, graph.model);
    let indexed_nodes = || model.latent_nodes.iter().enumerate();
    let (inputs, latent_indices): (Vec<NodeId>, Vec<usize>) =
        indexed_nodes().flat_map(|(index, node)| enumerate_inputs(node).map(move |(_, input)| (input, index))).unzip();
    let inputs = Subgraph::from_nodes(exprs, inputs);
    let evidence_nodes = indexed_nodes().filter(|&(index, node)| node.is_partly_observed || graph.is_improper[index]);
    let evidence = (graph.iter_observation_densities())
        .chain(model.constraints.iter().map(|constraint| constraint.indicator))
        .chain(model.equalities.iter().map(|equality| equality.residual))
        .chain(evidence_nodes.flat_map(|(_, node)| node.values.iter().copied()));
    let mut is_active = vec![false; model.latent_nodes.len()];
    exprs.subgraph(evidence).extend_transitively(|input| {
        let latent_index = latent_indices[inputs.index_of(input)?];
        let node = &model.latent_nodes[latent_index];
        let dependencies = node.distribution.parents().chain([node.log_prior]).map(|parent| parent.affine);
        let was_active = std::mem::replace(&mut is_active[latent_index], true);
        (!was_active).then_some(dependencies)
    });
    is_active
}
