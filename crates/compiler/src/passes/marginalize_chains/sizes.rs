//! Estimates how large the counts of chains are, which decides whether summing them is cheaper than sampling them.

use essaim_ir::{Expr, NodeId};
use essaim_math::{LANES, Lanes};
use essaim_vm::{Interpreter, Program};

use super::structure::{Chain, ChainState};
use crate::factor_graph::FactorGraph;
use crate::initialize::PriorSampler;
use crate::passes::PassContext;

/// The likelihood is evaluated at 0 and at the powers of 2 below this exponent.
const MAX_EXPONENT: i32 = 20;
/// A count is large enough for the data if its log-likelihood is within this distance of the largest.
const MAX_LOG_LIKELIHOOD_DEFICIT: f64 = 3.0;
const INIT_SCALE: f64 = 0.5;

/// Returns a typical count for each state of each chain: the least that its data and the prior of its chain allow.
pub fn estimate_typical_counts<'t>(
    graph: &FactorGraph<'_, 't>,
    chains: &[&Chain<'t>],
    count: Expr<'t>,
    context: &mut PassContext<'_, 't>,
) -> Vec<Vec<f64>> {
    let exprs = graph.exprs;
    let states = || chains.iter().flat_map(|chain| &chain.states);
    let build_likelihood = |state: &ChainState<'t>| exprs.sum(state.log_likelihood.iter().copied());
    let first_states = chains.iter().map(|chain| exprs.node(chain.states[0].node));
    let roots: Vec<Expr> = first_states.chain(states().map(build_likelihood)).collect();
    let mut sampler = PriorSampler::new(graph, context.initial_values, &roots);
    let inputs: Vec<NodeId> = sampler.inputs.iter().copied().chain([count.affine.node]).collect();
    let mut interpreter = Interpreter::from(Program::new(exprs, &inputs, &roots));
    let mut point = sampler.draw_scalars(INIT_SCALE, true, context.stream);
    point.push(Lanes::ZERO);

    let grid: Vec<f64> = [0.0].into_iter().chain((0..MAX_EXPONENT).map(|exponent| 2f64.powi(exponent))).collect();
    let evaluate_at = |&value: &f64| {
        let mut outputs = vec![Lanes::ZERO; roots.len()];
        point[inputs.len() - 1] = Lanes::splat(value);
        interpreter.run(&point, &mut outputs);
        outputs
    };
    let table: Vec<Vec<Lanes>> = grid.iter().map(evaluate_at).collect();
    let mut columns = chains.len()..;
    let mut estimate_chain = |(index, chain): (usize, &&Chain)| {
        let prior_count = table[0][index].0.into_iter().fold(f64::INFINITY, f64::min);
        let estimate_state = |(state, column): (&ChainState, usize)| {
            let mut counts: [f64; LANES] = std::array::from_fn(|lane| {
                grid[find_first_plausible(&Vec::from_iter(table.iter().map(|row| row[column][lane])))]
            });
            counts.sort_by(f64::total_cmp);
            counts[LANES / 2 - 1].max(state.min_count).max(prior_count).min(state.max_count)
        };
        chain.states.iter().zip(&mut columns).map(estimate_state).collect()
    };
    chains.iter().enumerate().map(&mut estimate_chain).collect()
}

fn find_first_plausible(log_likelihoods: &[f64]) -> usize {
    let max = log_likelihoods.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    log_likelihoods.iter().position(|&value| value >= max - MAX_LOG_LIKELIHOOD_DEFICIT).unwrap_or(0)
}

/// The number of counts from the lowest possible one, and the number that are retained, for a `typical_count`.
pub fn estimate_window_widths(state: &ChainState, typical_count: f64) -> [f64; 2] {
    const MIN_WIDTH: f64 = 12.0;
    const STANDARD_DEVIATION_COUNT: f64 = 7.0;
    let range = state.max_count - state.min_count + 1.0;
    let tail_width = MIN_WIDTH + STANDARD_DEVIATION_COUNT * typical_count.sqrt();
    let width = if range.is_finite() { range } else { typical_count - state.min_count + tail_width };
    [width, tail_width.min(range)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_first_plausible_count_of_saturating_or_peaked_likelihood() {
        assert_eq!(find_first_plausible(&[f64::NEG_INFINITY, -9.0, -2.0, -0.1, 0.0, 0.0]), 2);
        assert_eq!(find_first_plausible(&[f64::NAN, -90.0, -40.0, -1.0, -70.0]), 3);
    }
}
