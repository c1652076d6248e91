//! Expands sampled gamma and beta priors about their modes, if their shapes can be huge.
//!
//! The textbook densities are sums of terms of the order of the shape, which cancel. They are kept otherwise, because
//! they compress into sufficient statistics and show conjugacy.

use essaim_ir::Expr;

use super::conjugate_moments::{cancel_normalizers, has_unbounded_shape, match_shapes};
use super::weight_range::has_wide_prior;
use super::{PassContext, PassResult, Rewrite};
use crate::factor_graph::conjugacy::ConjugateFamily;
use crate::factor_graph::{FactorGraph, GaussianApproximation};
use crate::library::distributions::{ln_log_gamma_density, ln_logit_beta_density};

/// It must precede compression, which would merge the terms that it replaces with other factors.
pub fn expand_priors<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    let mut result = PassResult::default();
    let candidates =
        graph.select_sampled(|index, _| graph.is_independent_scalar(index) && has_unbounded_shape(graph, index));
    let shapes = candidates.iter().filter_map(|&scalar| match_shapes(&graph.latent_node(scalar).distribution));
    if !graph.solved_inputs.is_empty() || !has_wide_prior(graph, shapes.flat_map(|(_, shapes)| shapes)) {
        return result;
    }
    let (mut removed_priors, mut added) = (Vec::new(), Vec::new());
    for scalar in candidates {
        let Some(log_prior) = build_expanded_prior(graph, scalar) else { continue };
        let original = graph.latent_node(scalar).log_prior;
        removed_priors.push(original);
        added.extend([log_prior, -original]);
        graph.expanded_priors.insert(scalar, log_prior);
        result.record_rewrite(Rewrite::ExpandPrior, graph, &[scalar]);
    }
    graph.replace_factors([], added);
    cancel_normalizers(graph, &removed_priors);
    result
}

/// The residual is that of the Gaussian approximation, so that whitening can substitute an accurate form of it.
fn build_expanded_prior<'t>(graph: &FactorGraph<'_, 't>, scalar: usize) -> Option<Expr<'t>> {
    let (prior, x) = (&graph.latent_node(scalar).distribution, graph.exprs.node(graph.scalars[scalar].input));
    let mode = GaussianApproximation::from_prior(graph, scalar)?.mean;
    let log_density = match match_shapes(prior)? {
        (ConjugateFamily::Gamma, shapes) => ln_log_gamma_density(x.ln() - mode, shapes[0]),
        (_, shapes) => ln_logit_beta_density(x.logit() - mode, shapes[0], *shapes.get(1)?) - (1.0 - x).ln(),
    };
    Some(log_density - x.ln() + prior.log_validity_indicator())
}
