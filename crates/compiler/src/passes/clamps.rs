//! Conjugate variables that the rest of the model reads only through `max` and `min` with constants.
//!
//! Between the limits, the integrand is that of the model without the clamp. Beyond each, the likelihood is constant,
//! so the integral there is a tail of the prior.

use essaim_ir::{AffineValue, Bindings, Expr, NodeId, Op};
use essaim_special::Tail;
use rustc_hash::FxHashMap;

use crate::factor_graph::FactorGraph;
use crate::library::distributions::DistributionInstance;

pub struct Clamp {
    /// Either may be infinite.
    limits: [f64; 2],
    /// The outermost node, and its value between the limits.
    binding: (NodeId, AffineValue),
}

/// The clamps of some scalars, by scalar.
#[derive(Default)]
pub struct Clamps(FxHashMap<usize, Clamp>);

impl Clamps {
    pub fn find(graph: &FactorGraph, scalars: &[usize]) -> Self {
        let exprs = graph.exprs;
        let slice = exprs.slice_between(&graph.collect_inputs(scalars), &graph.factors);
        if !slice.nodes().iter().any(|&node| exprs.arena().op(node) == Op::Max) {
            return Self::default();
        }
        // The factors do not tell the terms of a prior from those of a likelihood, but the relations do.
        let relations: Vec<Expr> = (graph.iter_observation_densities())
            .chain(graph.iter_active_nodes().flat_map(|node| node.distribution.parents().chain(node.log_divisor)))
            .chain(graph.model.constraints.iter().map(|constraint| constraint.indicator))
            .chain(graph.model.equalities.iter().map(|equality| equality.residual))
            .collect();
        let slice = exprs.slice_between(&graph.collect_inputs(scalars), &relations);
        // For each node, the one node that reads it, or `None` if several do or it is a root.
        let mut readers: FxHashMap<NodeId, Option<NodeId>> =
            relations.iter().map(|root| (root.affine.node, None)).collect();
        for &node in slice.nodes() {
            for operand in exprs.arena().operands(node) {
                readers.entry(operand.node).and_modify(|reader| *reader = None).or_insert(Some(node));
            }
        }
        let match_scalar = |&scalar: &usize| {
            let (node, input) = (graph.latent_node(scalar), graph.scalars[scalar].input);
            let prior = &node.distribution;
            let clamp = match_clamp(exprs.node(input), &readers)?;
            let is_replaced = |input| graph.draws.contains_key(&input) || graph.solved_inputs.contains_key(&input);
            let is_supported = prior.kind().is_scalar()
                && !prior.is_truncated()
                && node.log_divisor.is_none()
                && prior.has_cdf()
                && graph.scalars[scalar].bounds.iter().zip(prior.bounds()).all(|(a, b)| a.is_identical(b))
                && !exprs.subgraph(prior.parents()).inputs().any(is_replaced);
            is_supported.then_some((scalar, clamp))
        };
        Self(scalars.iter().filter_map(match_scalar).collect())
    }

    pub fn get(&self, scalar: usize) -> Option<&Clamp> {
        self.0.get(&scalar)
    }

    /// Returns `log_density` with the clamps of `scalars` removed.
    pub fn remove_from<'t>(&self, log_density: Expr<'t>, scalars: &[usize]) -> Expr<'t> {
        let bindings: Bindings = scalars.iter().filter_map(|&scalar| Some(self.get(scalar)?.binding)).collect();
        if bindings.is_empty() { log_density } else { log_density.substitute(&bindings) }
    }
}

/// Follows the only reader of `input`, for as long as that is a maximum with a constant.
fn match_clamp(input: Expr, readers: &FxHashMap<NodeId, Option<NodeId>>) -> Option<Clamp> {
    let (exprs, mut limits) = (input.graph, [f64::NEG_INFINITY, f64::INFINITY]);
    let (mut node, mut unclamped) = (input.affine.node, input);
    while let Some(&Some(reader)) = readers.get(&node)
        && exprs.arena().op(reader) == Op::Max
        && let [first, second] = exprs.node(reader).operands()[..]
        && let (Some(limit), operand) =
            if first.value().is_some() { (first.value(), second) } else { (second.value(), first) }
    {
        (node, unclamped) = (reader, unclamped * operand.affine.scale + operand.affine.offset);
        let limit = (limit - unclamped.affine.offset) / unclamped.affine.scale;
        if unclamped.affine.scale > 0.0 {
            limits[0] = limits[0].max(limit);
        } else {
            limits[1] = limits[1].min(limit);
        }
    }
    (node != input.affine.node && limits[0] < limits[1]).then_some(Clamp { limits, binding: (node, unclamped.affine) })
}

impl Clamp {
    /// Returns the log of the integral with the clamp over that without, and a draw of the variable. `conditional` is its
    /// full conditional without the clamp.
    pub fn correct_integral<'t>(
        &self,
        prior: &DistributionInstance<'t>,
        conditional: &DistributionInstance<'t>,
    ) -> (Expr<'t>, Expr<'t>) {
        let exprs = prior.truncation[0].graph;
        let (limits, infinity) = (self.limits.map(|limit| exprs.constant(limit)), exprs.constant(f64::INFINITY));
        let inside = conditional.truncate(limits);
        let (mut log_weights, mut pieces) = (vec![inside.ln_mass()], vec![inside]);
        for (tail, limit, interval) in
            [(Tail::Lower, limits[0], [-infinity, limits[0]]), (Tail::Upper, limits[1], [limits[1], infinity])]
        {
            if limit.affine.offset.is_finite() {
                // The likelihood over its integral is the conditional density over the prior density.
                let log_likelihood = conditional.ln_density_in_support(&[limit])
                    - prior.distribution.implementation.ln_density(prior.arguments(), limit);
                log_weights.push(log_likelihood + prior.ln_tail(tail, limit));
                pieces.push(prior.truncate(interval));
            }
        }
        let draw_piece = |piece: &DistributionInstance<'t>| piece.draw_elements().expect("it has a CDF")[0];
        let draws: Vec<Expr> = pieces.iter().map(draw_piece).collect();
        (exprs.log_sum_exp(&log_weights), (exprs.categorical(&log_weights) + 1.0).gather(&draws))
    }
}
