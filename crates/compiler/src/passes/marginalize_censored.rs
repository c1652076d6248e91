//! Replaces a value that is only known to lie in an interval by the probability of that interval.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use essaim_ir::{AffineValue, Expr, NodeId};
use rustc_hash::FxHashMap;

use super::linear_bound::{Bound, is_indicator, solve_for_bound};
use super::{PassOutcome, PassResult, Rewrite};
use crate::factor_graph::{CensoredNode, FactorGraph};

/// Returns the factors that represent the model's constraints: the remaining indicators, then the log probabilities.
/// Unless `is_enabled`, every indicator remains.
pub fn marginalize_censored<'t>(graph: &mut FactorGraph<'_, 't>, is_enabled: bool) -> (Vec<Expr<'t>>, PassResult) {
    let exprs = graph.exprs;
    let mut result = if is_enabled { PassResult::default() } else { PassOutcome::Disabled.into() };
    let (constant, indicators) =
        exprs.split_summands(graph.model.constraints.iter().map(|constraint| constraint.indicator));
    graph.constant += constant;
    if indicators.is_empty() || !is_enabled {
        return (indicators, result);
    }
    let mut factors = Vec::new();
    let mut intervals = BTreeMap::new();
    let unbounded = [f64::NEG_INFINITY, f64::INFINITY].map(|bound| exprs.constant(bound));
    for (&indicator, censoring) in indicators.iter().zip(match_censoring_bounds(graph, &indicators)) {
        let Some((scalar, bound)) = censoring else {
            factors.push(indicator);
            continue;
        };
        let [lower, upper] = intervals.entry(scalar).or_insert(unbounded);
        match bound {
            Bound::Lower(limit) => *lower = lower.max(limit),
            Bound::Upper(limit) => *upper = upper.min(limit),
        }
    }
    for (scalar, interval) in intervals {
        factors.push(marginalize_scalar(graph, scalar, interval));
        result.record_rewrite(Rewrite::MarginalizeCensored, graph, &[scalar]);
    }
    (factors, result)
}

/// For each indicator, the scalar that it censors and the bound, if nothing else depends on that scalar.
fn match_censoring_bounds<'t>(graph: &FactorGraph<'_, 't>, indicators: &[Expr<'t>]) -> Vec<Option<(usize, Bound<'t>)>> {
    let exprs = graph.exprs;
    let mut referenced = exprs.subgraph(
        (graph.iter_observation_densities())
            .chain(graph.model.equalities.iter().map(|equality| equality.residual))
            .chain(graph.iter_active_nodes().flat_map(|node| node.distribution.parents().chain(node.log_divisor))),
    );
    let candidates = graph.select_sampled(|index, scalar| {
        let prior = &graph.latent_node(index).distribution;
        !referenced.contains(scalar.input) && !scalar.is_pinned && prior.kind().is_scalar() && prior.has_cdf()
    });
    let candidates: FxHashMap<NodeId, usize> =
        candidates.into_iter().map(|scalar| (graph.scalars[scalar].input, scalar)).collect();
    let indicator_inputs: Vec<Vec<NodeId>> =
        indicators.iter().map(|&indicator| exprs.subgraph([indicator]).inputs().collect()).collect();
    let mut use_counts: FxHashMap<NodeId, usize> = FxHashMap::default();
    for &input in indicator_inputs.iter().flatten() {
        *use_counts.entry(input).or_default() += 1;
    }

    // An indicator bounds only the candidate that the fewest indicators use. Its other inputs must stay sampled.
    let mut matches = Vec::new();
    for (&indicator, inputs) in indicators.iter().zip(&indicator_inputs) {
        let candidate_inputs = inputs.iter().filter(|input| candidates.contains_key(input));
        let selected = candidate_inputs.min_by_key(|&input| (use_counts[input], Reverse(input)));
        let censoring = selected.filter(|_| is_indicator(indicator)).and_then(|input| {
            let scalar = candidates[input];
            Some((scalar, solve_for_bound(indicator, &graph.scalars[scalar])?))
        });
        let other_inputs = inputs.iter().filter(|&input| censoring.is_none() || Some(input) != selected);
        referenced.extend(other_inputs.map(|&input| AffineValue::from_node(input)));
        matches.push(censoring);
    }
    for censoring in &mut matches {
        censoring.take_if(|(scalar, _)| referenced.contains(graph.scalars[*scalar].input));
    }
    matches
}

/// Eliminates `scalar`, and returns the log probability that it lies in `interval`.
fn marginalize_scalar<'t>(graph: &mut FactorGraph<'_, 't>, scalar: usize, interval: [Expr<'t>; 2]) -> Expr<'t> {
    let (exprs, node) = (graph.exprs, graph.latent_node(scalar));
    let truncated = node.distribution.truncate(interval);
    let log_divisor = node.log_divisor.unwrap_or(exprs.constant(0.0));
    let log_mass = node.distribution.ln_conditional_mass(&truncated);
    let log_probability = exprs.sum([log_mass, node.distribution.log_validity_indicator(), -log_divisor]);
    graph.censored_nodes.push(CensoredNode { latent_index: graph.scalars[scalar].latent_index, log_probability });
    let draws = truncated.draw_elements().expect("a distribution with a CDF can be drawn from");
    graph.eliminate_scalar(scalar, draws[0]);
    log_probability
}
