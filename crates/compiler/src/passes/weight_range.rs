//! Detects priors under which the weights of a Gaussian density range too widely for an LDLᵀ factorisation.

use essaim_ir::{Bindings, Expr, NodeId, Op, Unary};
use essaim_math::{Lanes, Stream};
use essaim_vm::{Interpreter, Program};
use rustc_hash::FxHashMap;

use crate::factor_graph::FactorGraph;
use crate::library::distributions::{DistributionInstance, GAMMA, ValueKind};

/// The number of draws from the prior, in units of one for each lane.
const BATCH_COUNT: usize = 8;
/// The largest interdecile range of a log weight. That of a normal prior with a standard deviation of 3 on the log
/// scale is just below it, and such a prior has no mass where LDLᵀ fails, at a distance of about 30.
const MAX_INTERDECILE_RANGE: f64 = 16.0;

/// Whether the prior spreads any of `weights` over many orders of magnitude.
pub fn has_wide_prior<'t>(graph: &FactorGraph<'_, 't>, weights: impl IntoIterator<Item = Expr<'t>>) -> bool {
    let exprs = graph.exprs;
    let mut weights: Vec<Expr> = weights.into_iter().filter(|weight| weight.node().is_some()).collect();
    weights.sort_by_key(|weight| weight.affine.node);
    weights.dedup_by_key(|weight| weight.affine.node);
    if weights.is_empty() {
        return false;
    }
    let ln_weights: Vec<Expr> = weights.iter().map(|weight| weight.ln()).collect();
    let ln_weights = exprs.substitute(&ln_weights, &bind_prior_draws(graph, &weights));
    let mut interpreter = Interpreter::from(Program::new(exprs, &[], &ln_weights));
    // A fixed seed makes the choice of factorisation a property of the model.
    let mut stream = Stream::new(0);
    let mut batches = vec![Lanes::ZERO; BATCH_COUNT * weights.len()];
    for batch in batches.chunks_mut(weights.len()) {
        interpreter.run_with_stream(&[], &mut stream, batch);
    }
    let collect_draws = |index: usize| batches[index..].iter().step_by(weights.len()).flat_map(|lanes| lanes.0);
    (0..weights.len()).any(|index| is_wide(collect_draws(index).collect()))
}

fn is_wide(mut ln_weights: Vec<f64>) -> bool {
    ln_weights.retain(|ln_weight| !ln_weight.is_nan());
    ln_weights.sort_by(f64::total_cmp);
    let tail_count = ln_weights.len() / 10;
    matches!(ln_weights[tail_count..ln_weights.len() - tail_count], [lower, .., upper] if upper - lower > MAX_INTERDECILE_RANGE)
}

/// Binds each scalar that `weights` depend on to an approximate draw from its prior.
fn bind_prior_draws<'t>(graph: &FactorGraph<'_, 't>, weights: &[Expr<'t>]) -> Bindings {
    let exprs = graph.exprs;
    let dependencies = exprs.subgraph(weights.iter().copied());
    let nodes = dependencies.nodes().iter().map(|&node| exprs.node(node));
    let inverted = exprs.subgraph(nodes.filter(|node| matches!(node.op(), Some(Op::Unary(Unary::Recip | Unary::Exp)))));
    let scalar_indices: FxHashMap<NodeId, usize> =
        graph.scalars.iter().enumerate().map(|(index, scalar)| (scalar.input, index)).collect();
    let mut pending: Vec<NodeId> = dependencies.inputs().collect();
    let mut bindings = Bindings::default();
    while let Some(input) = pending.pop() {
        let Some(&index) = scalar_indices.get(&input).filter(|_| !bindings.contains_key(&input)) else { continue };
        let (scalar, prior) = (graph.scalars[index], &graph.latent_node(index).distribution);
        // A vague gamma prior on a precision is wide only towards 0, where the density of the data vanishes.
        let is_gamma_precision = std::ptr::eq(prior.distribution, &GAMMA) && !inverted.contains(input);
        // A truncated draw may need numerical inversion, which is slow, so the draw is reflected instead.
        let truncation = [f64::NEG_INFINITY, f64::INFINITY].map(|bound| exprs.constant(bound));
        let draws = (prior.kind() == ValueKind::Real && !is_gamma_precision)
            .then(|| DistributionInstance { truncation, ..prior.clone() }.draw_elements())
            .flatten();
        let value = match draws {
            Some(draws) if prior.is_truncated() => {
                let [lower, upper] = prior.bounds();
                let reflected =
                    if lower.affine.offset.is_finite() { lower + (draws[0] - lower).abs() } else { draws[0] };
                reflected.min(upper)
            }
            Some(draws) => draws[0],
            None if scalar.is_discrete => exprs.constant(1.0).max(scalar.bounds[0]).min(scalar.bounds[1]),
            None => prior.distribution.implementation.element_locations(prior.arguments())[scalar.element_index],
        };
        pending.extend(exprs.subgraph([value]).inputs());
        bindings.insert(input, value.affine);
    }
    bindings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn measures_range_between_deciles() {
        let create_draws = |step: f64| Vec::from_iter((0..64).map(|index| step * f64::from(index)));
        assert!(is_wide(create_draws(0.5)) && !is_wide(create_draws(0.25)));
        assert!(!is_wide([create_draws(0.25), vec![1e3, f64::NAN]].concat()));
        assert!(!is_wide(Vec::new()));
    }
}
