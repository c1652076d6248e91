//! Integrates out a continuous variable that the model only compares with a threshold, as `step(time - limit)` does to
//! express censoring. The likelihood is constant on each side, so the integral has one term for each tail of the prior.

use essaim_ir::{AffineValue, Bindings, Expr, NodeId, Op};
use essaim_special::Tail;

use super::conjugate_moments::cancel_normalizers;
use super::{PassContext, PassResult, Rewrite};
use crate::factor_graph::{FactorGraph, find_dependent_factors, is_indicator_op};

/// A node that takes one value below a threshold and another above it.
struct Comparison<'t> {
    node: NodeId,
    threshold: Expr<'t>,
    values: [f64; 2],
}

/// Matches `node` as a comparison whose operands differ by a linear function of `input`.
fn match_comparison(node: Expr<'_>, input: NodeId) -> Option<Comparison<'_>> {
    let (margin, [if_negative, if_positive]) = match node.op()? {
        Op::Less | Op::LessOrEqual => (node.operand(1) - node.operand(0), [0.0, 1.0]),
        op if is_indicator_op(op) => (node.operand(0), [f64::NEG_INFINITY, 0.0]),
        _ => return None,
    };
    let (constant, mut summands) = node.graph.split_summands([margin]);
    let coefficient = summands.remove(summands.iter().position(|summand| summand.affine.node == input)?).affine.scale;
    let threshold = (node.graph.sum(summands) + constant) / -coefficient;
    let values = if coefficient > 0.0 { [if_negative, if_positive] } else { [if_positive, if_negative] };
    (!threshold.depends_on(&[input])).then_some(Comparison { node: node.affine.node, threshold, values })
}

pub fn is_comparison_op(op: Op) -> bool {
    matches!(op, Op::Less | Op::LessOrEqual) || is_indicator_op(op)
}

/// It must precede compression, which merges the summands of the priors with others.
pub fn marginalize_thresholds<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    let (exprs, mut result) = (graph.exprs, PassResult::default());
    let observed = exprs.subgraph(graph.iter_observation_densities());
    let nodes = observed.nodes().iter().map(|&node| exprs.node(node));
    let compared = exprs.subgraph(nodes.filter(|node| node.op().is_some_and(is_comparison_op)));
    let mut candidates = graph.select_sampled(|index, scalar| {
        let node = graph.latent_node(index);
        let has_prior_bounds = || scalar.bounds.iter().zip(node.distribution.bounds()).all(|(a, b)| a.is_identical(b));
        !scalar.is_discrete
            && !scalar.is_pinned
            && compared.contains(scalar.input)
            && node.distribution.kind().is_scalar()
            && !node.distribution.is_truncated()
            && node.log_divisor.is_none()
            && has_prior_bounds()
            && node.distribution.has_cdf()
    });
    if candidates.is_empty() {
        return result;
    }
    let parents = graph.iter_active_nodes().flat_map(|node| node.distribution.parents());
    let other_uses = exprs.subgraph(parents.chain(graph.solved_inputs.values().map(|&value| exprs.expr(value))));
    candidates.retain(|&scalar| !other_uses.contains(graph.scalars[scalar].input));

    let mut is_removed = vec![false; graph.factors.len()];
    let (mut added, mut removed_priors) = (Vec::new(), Vec::new());
    let factors_by_scalar = find_dependent_factors(exprs, &graph.factors, &graph.collect_inputs(&candidates));
    for (scalar, indices) in candidates.into_iter().zip(factors_by_scalar) {
        if indices.iter().any(|&index| is_removed[index]) {
            continue;
        }
        let Some(log_integral) = marginalize_scalar(graph, scalar, graph.collect_factors(&indices)) else { continue };
        added.push(log_integral);
        removed_priors.push(graph.latent_node(scalar).log_prior);
        indices.into_iter().for_each(|index| is_removed[index] = true);
        result.record_rewrite(Rewrite::MarginalizeThreshold, graph, &[scalar]);
    }
    graph.replace_factors((0..is_removed.len()).filter(|&index| is_removed[index]), added);
    cancel_normalizers(graph, &removed_priors);
    result
}

/// Eliminates `scalar`, and returns what replaces `factors`, which are all that depend on it.
fn marginalize_scalar<'t>(graph: &mut FactorGraph<'_, 't>, scalar: usize, factors: Vec<Expr<'t>>) -> Option<Expr<'t>> {
    let (exprs, input, node) = (graph.exprs, graph.scalars[scalar].input, graph.latent_node(scalar));
    let is_replaced = |input: NodeId| graph.draws.contains_key(&input) || graph.solved_inputs.contains_key(&input);
    (!exprs.subgraph([node.log_prior]).inputs().any(is_replaced)).then_some(())?;
    let (constant, summands) = exprs.split_summands([node.log_prior]);
    let (kernel, mut normalizers): (Vec<Expr>, Vec<Expr>) =
        summands.into_iter().partition(|summand| summand.depends_on(&[input]));
    normalizers.retain(|summand| !summand.op().is_some_and(is_indicator_op));
    let log_likelihood = exprs.flatten_sum([exprs.sum(factors), -exprs.sum(kernel)]);

    let slice = exprs.slice_between(&[input], &[log_likelihood]);
    let comparisons: Vec<Comparison> =
        slice.nodes().iter().filter_map(|&node| match_comparison(exprs.node(node), input)).collect();
    let threshold = comparisons.first()?.threshold;
    comparisons.iter().all(|comparison| comparison.threshold.is_identical(threshold)).then_some(())?;
    let log_weights = [(0, Tail::Lower), (1, Tail::Upper)].map(|(side, tail)| {
        let bind = |comparison: &Comparison| (comparison.node, AffineValue::constant(comparison.values[side]));
        let log_likelihood = log_likelihood.substitute(&Bindings::from_iter(comparisons.iter().map(bind)));
        (!log_likelihood.depends_on(&[input])).then(|| log_likelihood + node.distribution.ln_tail(tail, threshold))
    });
    let log_weights = [log_weights[0]?, log_weights[1]?];

    let infinity = exprs.constant(f64::INFINITY);
    let draw_within = |interval| Some(node.distribution.truncate(interval).draw_elements()?[0]);
    let (below, above) = (draw_within([-infinity, threshold])?, draw_within([threshold, infinity])?);
    graph.eliminate_scalar(scalar, exprs.categorical(&log_weights).select(above, below));
    Some(exprs.log_sum_exp(&log_weights) - exprs.sum(normalizers) - constant)
}
