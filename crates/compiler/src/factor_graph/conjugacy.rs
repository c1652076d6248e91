//! Detection of conjugate full conditionals from the structure of the log density.

use essaim_ir::{AffineValue, Bindings, Expr, Interval, NodeId};

use super::FactorGraph;
use crate::library::distributions::{BETA, DIRICHLET, DistributionInstance, GAMMA, INVERSE_GAMMA, NORMAL, ValueKind};
use crate::shape::Value;

/// The exponential families that a full conditional is matched against.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ConjugateFamily {
    Normal,
    Gamma,
    Beta,
    Dirichlet,
}

/// One scalar, or the scalars of a simplex, and the family that its full conditional may belong to.
#[derive(Clone)]
pub struct ConjugateCandidate {
    pub family: ConjugateFamily,
    pub scalars: Vec<usize>,
}

/// The sampled scalars whose support is that of a conjugate family.
pub fn find_candidates(graph: &FactorGraph) -> Vec<ConjugateCandidate> {
    let classify_block = |scalars: &[usize]| {
        let first = &graph.scalars[scalars[0]];
        let family = match graph.latent_node(scalars[0]).distribution.kind() {
            ValueKind::Simplex => ConjugateFamily::Dirichlet,
            ValueKind::PositiveDefinite => return None,
            _ if first.has_bounds(0.0, f64::INFINITY) => ConjugateFamily::Gamma,
            _ if first.has_bounds(0.0, 1.0) => ConjugateFamily::Beta,
            _ if graph.has_gaussian_prior(scalars[0]) => ConjugateFamily::Normal,
            _ => return None,
        };
        Some(ConjugateCandidate { family, scalars: scalars.to_vec() })
    };
    let continuous = graph.select_sampled(|_, scalar| !scalar.is_discrete);
    continuous.chunk_by(|&a, &b| graph.are_in_same_block(a, b)).filter_map(classify_block).collect()
}

/// The nodes in which a conjugate log density is linear: the logarithms, then the inputs.
pub fn build_sufficient_statistics(graph: &FactorGraph, candidate: &ConjugateCandidate) -> Vec<NodeId> {
    let inputs = graph.collect_inputs(&candidate.scalars);
    let x = graph.exprs.node(inputs[0]);
    let logarithms: Vec<Expr> = match candidate.family {
        ConjugateFamily::Normal => Vec::new(),
        ConjugateFamily::Gamma => vec![x.ln()],
        ConjugateFamily::Beta => vec![x.ln(), (1.0 - x).ln()],
        ConjugateFamily::Dirichlet => inputs.iter().map(|&input| graph.exprs.node(input).ln()).collect(),
    };
    logarithms.iter().map(|logarithm| logarithm.affine.node).chain(inputs).collect()
}

/// The full conditionals of `candidates`, if `log_density` makes them independent and conjugate.
pub fn derive_full_conditionals<'t>(
    graph: &FactorGraph<'_, 't>,
    candidates: &[&ConjugateCandidate],
    log_density: Expr<'t>,
) -> Option<Vec<DistributionInstance<'t>>> {
    let exprs = graph.exprs;
    if let [ConjugateCandidate { family: ConjugateFamily::Normal, scalars }] = candidates {
        return Some(vec![derive_normal_conditional(graph.scalars[scalars[0]].input, log_density)?]);
    }
    let statistics: Vec<Vec<NodeId>> =
        candidates.iter().map(|candidate| build_sufficient_statistics(graph, candidate)).collect();
    let all_statistics = statistics.concat();
    if exprs.compute_degrees(&[log_density], &all_statistics)[0] > 1 {
        return None;
    }
    let mut gradient = log_density.gradient(&all_statistics).into_iter();
    let mut conditionals = Vec::new();
    for (candidate, statistics) in candidates.iter().zip(&statistics) {
        let coefficients: Vec<Expr> = gradient.by_ref().take(statistics.len()).collect();
        let (log_coefficients, linear_coefficients) = coefficients.split_at(statistics.len() - candidate.scalars.len());
        let shapes: Vec<Expr> = log_coefficients.iter().map(|&coefficient| coefficient + 1.0).collect();
        let has_linear_term = linear_coefficients.iter().any(|coefficient| !coefficient.equals_constant(0.0));
        conditionals.push(match (candidate.family, has_linear_term) {
            (ConjugateFamily::Gamma, true) => {
                DistributionInstance::from_scalars(exprs, &GAMMA, &[shapes[0], -linear_coefficients[0]])
            }
            (ConjugateFamily::Beta, false) => DistributionInstance::from_scalars(exprs, &BETA, &shapes),
            (ConjugateFamily::Dirichlet, false) => {
                DistributionInstance::new(exprs, &DIRICHLET, [Value::vector(shapes)].into_iter().collect()).ok()?.0
            }
            _ => return None,
        });
    }
    let is_invalid =
        |conditional: &DistributionInstance| conditional.log_validity_indicator().equals_constant(f64::NEG_INFINITY);
    (!conditionals.iter().any(is_invalid)).then_some(conditionals)
}

/// The full conditional of a positive scalar, such as a variance, if that of its reciprocal is a gamma distribution.
pub fn derive_inverse_gamma_conditional<'t>(
    graph: &FactorGraph<'_, 't>,
    candidate: &ConjugateCandidate,
    log_density: Expr<'t>,
) -> Option<DistributionInstance<'t>> {
    let (exprs, input) = (graph.exprs, graph.scalars[candidate.scalars[0]].input);
    (candidate.family == ConjugateFamily::Gamma).then_some(())?;
    // With x = exp(−u), every power of x simplifies to an exponential, and every logarithm to a multiple of u.
    let log_reciprocal = exprs.add_input(Interval::ALL, false);
    let in_logarithms = log_density.substitute(&Bindings::from_iter([(input, (-log_reciprocal).exp().affine)]));
    let statistics = [log_reciprocal.affine.node, log_reciprocal.exp().affine.node];
    let coefficients = in_logarithms.gradient(&statistics);
    let is_linear = exprs.compute_degrees(&[in_logarithms], &statistics)[0] == 1;
    (is_linear && !coefficients[1].equals_constant(0.0))
        .then(|| DistributionInstance::from_scalars(exprs, &INVERSE_GAMMA, &[coefficients[0] - 1.0, -coefficients[1]]))
}

fn derive_normal_conditional(input: NodeId, log_density: Expr<'_>) -> Option<DistributionInstance<'_>> {
    let exprs = log_density.graph;
    if exprs.compute_degrees(&[log_density], &[input])[0] != 2 {
        return None;
    }
    let derivative = log_density.gradient(&[input])[0];
    let precision = -derivative.gradient(&[input])[0];
    let origin = Bindings::from_iter([(input, AffineValue::constant(0.0))]);
    let mean = derivative.substitute(&origin) / precision;
    Some(DistributionInstance::from_scalars(exprs, &NORMAL, &[mean, precision]))
}
