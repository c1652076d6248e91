//! Conjugate integrals as moments of the prior.
//!
//! Otherwise an integral is a ratio of the normalising constants of the prior and of the full conditional, whose
//! logarithms cancel at a large shape. That is where a vague prior puts its mass if the data show no overdispersion.

use std::ptr;

use essaim_ir::{AffineValue, Bindings, Expr, NodeId};
use rustc_hash::FxHashMap;

use crate::factor_graph::FactorGraph;
use crate::factor_graph::conjugacy::{self, ConjugateCandidate, ConjugateFamily};
use crate::library::distributions::{
    BETA, DIRICHLET, DistributionInstance, GAMMA, draw_shifted_ln_gamma, is_unbounded_shape, ln_dirichlet_moment,
    ln_gamma_moment,
};

/// A factor whose scale has fallen below this fraction of a subtracted one is the rounding error of that subtraction.
const CANCELLATION_TOLERANCE: f64 = 1e-9;

/// The family and the shapes of `prior`, if it is conjugate.
pub fn match_shapes<'t>(prior: &DistributionInstance<'t>) -> Option<(ConjugateFamily, Vec<Expr<'t>>)> {
    let (family, shape_count) = match prior.distribution {
        _ if prior.is_truncated() => return None,
        distribution if ptr::eq(distribution, &GAMMA) => (ConjugateFamily::Gamma, 1),
        distribution if ptr::eq(distribution, &BETA) => (ConjugateFamily::Beta, 2),
        distribution if ptr::eq(distribution, &DIRICHLET) => (ConjugateFamily::Dirichlet, 1),
        _ => return None,
    };
    let items = prior.arguments[..shape_count].iter().flat_map(|argument| argument.items.iter().copied());
    Some((family, items.filter(|shape| !shape.equals_constant(0.0)).collect()))
}

/// Whether the prior of `scalar` is conjugate and has a shape that may be arbitrarily large.
pub fn has_unbounded_shape(graph: &FactorGraph, scalar: usize) -> bool {
    let shapes = match_shapes(&graph.latent_node(scalar).distribution);
    shapes.is_some_and(|(_, shapes)| shapes.into_iter().any(is_unbounded_shape))
}

/// Eliminates `candidate`, and returns the log of the integral of `log_density`, which must be conjugate. Returns
/// `None` if the likelihood may decrease a parameter of the prior.
///
/// The result subtracts the normalising constant of the prior, for which [`cancel_normalizers`] must be called.
pub fn marginalize_as_moment<'t>(
    graph: &mut FactorGraph<'_, 't>,
    candidate: &ConjugateCandidate,
    log_density: Expr<'t>,
) -> Option<Expr<'t>> {
    let (exprs, node) = (graph.exprs, graph.latent_node(candidate.scalars[0]));
    let (family, shapes) = match_shapes(&node.distribution).filter(|(family, _)| *family == candidate.family)?;
    let statistics = conjugacy::build_sufficient_statistics(graph, candidate);
    (statistics.len() == shapes.len() + candidate.scalars.len()).then_some(())?;
    let log_likelihood = exprs.flatten_sum([log_density, -node.log_prior]);
    let coefficients: Vec<Expr> =
        log_likelihood.gradient(&statistics).into_iter().map(|entry| exprs.collect_like_terms([entry])).collect();
    let (counts, exposure) = (&coefficients[..shapes.len()], -coefficients[shapes.len()]);
    counts.iter().chain([&exposure]).all(|increment| increment.interval().lower >= 0.0).then_some(())?;

    let ln_variates: Vec<Expr> =
        shapes.iter().zip(counts).map(|(&shape, &count)| draw_shifted_ln_gamma(shape, count)).collect();
    let (log_moment, ln_divisor) = if family == ConjugateFamily::Gamma {
        let rate = node.distribution.arguments[1].items[0];
        (ln_gamma_moment(shapes[0], rate, counts[0], exposure), exprs.log_sum_exp(&[rate.ln(), exposure.ln()]))
    } else {
        (ln_dirichlet_moment(&shapes, counts), exprs.log_sum_exp(&ln_variates))
    };
    for (&scalar, ln_variate) in candidate.scalars.iter().zip(ln_variates) {
        graph.eliminate_scalar(scalar, (ln_variate - ln_divisor).exp());
    }
    let origin: Bindings = statistics.into_iter().map(|node| (node, AffineValue::constant(0.0))).collect();
    Some(log_likelihood.substitute(&origin) + log_moment + node.distribution.log_validity_indicator())
}

/// Removes what rounding has left of the summands of `log_priors`, after they were subtracted from the factors.
pub fn cancel_normalizers<'t>(graph: &mut FactorGraph<'_, 't>, log_priors: &[Expr<'t>]) {
    let (_, summands) = graph.exprs.split_summands(log_priors.iter().copied());
    let scales: FxHashMap<NodeId, f64> =
        summands.iter().map(|summand| (summand.affine.node, summand.affine.scale.abs())).collect();
    graph.factors.retain(|factor| {
        scales.get(&factor.affine.node).is_none_or(|scale| factor.affine.scale.abs() > CANCELLATION_TOLERANCE * scale)
    });
}
