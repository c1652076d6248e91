//! Finds the scalars on which the data do not depend given some discrete values, as under a pseudo-prior.

use essaim_ir::{Bindings, Expr, Subgraph};

use crate::factor_graph::FactorGraph;

/// For each scalar, whether its posterior given `assignment` is its prior. Only sampled continuous scalars with a
/// proper univariate prior qualify.
pub fn find_unused_scalars(graph: &FactorGraph, assignment: &Bindings) -> Vec<bool> {
    let (exprs, model) = (graph.exprs, graph.model);
    let is_eligible = |index: usize| {
        let node = graph.latent_node(index);
        !graph.scalars[index].is_discrete
            && node.distribution.kind().is_scalar()
            && node.log_divisor.is_none()
            && !graph.is_improper[graph.scalars[index].latent_index]
    };
    // The prior of each scalar, then its bounds.
    let mut priors: Vec<Expr> = Vec::with_capacity(3 * graph.scalars.len());
    let mut evidence: Vec<Expr> = (graph.iter_observation_densities())
        .chain(model.constraints.iter().map(|constraint| constraint.indicator))
        .chain(model.equalities.iter().map(|equality| equality.residual))
        .collect();
    for (index, scalar) in graph.scalars.iter().enumerate() {
        let dependencies = [graph.latent_node(index).log_prior, scalar.bounds[0], scalar.bounds[1]];
        priors.extend(dependencies);
        if !is_eligible(index) {
            evidence.extend(dependencies);
            evidence.push(exprs.node(scalar.input));
        }
    }
    let priors = exprs.substitute(&priors, assignment);
    let evidence = exprs.substitute(&evidence, assignment);
    let inputs = Subgraph::from_nodes(exprs, graph.scalars.iter().map(|scalar| scalar.input));
    let used = exprs.subgraph(evidence).extend_transitively(|input| {
        let dependencies = priors.as_chunks::<3>().0[inputs.index_of(input)?];
        Some(dependencies.map(|dependency| dependency.affine))
    });
    let is_unused = |index: usize| {
        graph.scalars[index].is_sampled && is_eligible(index) && !used.contains(graph.scalars[index].input)
    };
    (0..graph.scalars.len()).map(is_unused).collect()
}
