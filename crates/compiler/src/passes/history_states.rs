//! Sums out finite variables whose factors depend on a summary of all earlier ones, such as a product or a running sum.
//!
//! The variables are assigned in order. The state after each is what remains of the factors that it left incomplete.
//! Expressions simplify and are hash-consed, so histories with the same summary reach the same state, and the sum is
//! a dynamic program on those states.

use essaim_ir::{AffineValue, Bindings, Expr, ExprGraph, NodeId};
use rustc_hash::FxHashMap;

use super::FailureReason;
use crate::factor_graph::FiniteVariable;

/// The most states after one variable: a base plus a number for each value of each variable so far, up to a maximum.
/// States that multiply, because nothing summarises the history, exceed it within a few steps.
const BASE_STATE_COUNT: usize = 6;
const MAX_STATE_COUNT: usize = 128;
/// The most values of one variable.
const MAX_VALUE_COUNT: usize = 16;
/// The most summaries and variables in one factor.
const MAX_SUMMARY_COUNT: usize = 4;

/// The result of assigning one value in one state.
#[derive(Clone, Copy)]
struct Edge<'t> {
    /// The factors that the assignment completes.
    log_weight: Expr<'t>,
    next_state: usize,
}

/// As `sum_out_variables` of variable elimination, for factors whose scopes are too large for that.
pub fn sum_over_histories<'t>(
    exprs: &'t ExprGraph,
    factors: &[Expr<'t>],
    variables: &[FiniteVariable],
    needs_draws: bool,
    budget: &mut usize,
) -> Result<(Expr<'t>, Vec<Expr<'t>>), FailureReason> {
    let inputs: Vec<NodeId> = variables.iter().map(|variable| variable.input).collect();
    if variables.iter().any(|variable| variable.value_count > MAX_VALUE_COUNT)
        || !has_summaries(exprs, factors, &inputs)
    {
        return Err(FailureReason::ScopeTooLarge);
    }
    let layers = build_layers(exprs, factors, variables, &inputs, budget)?;
    let mut draws = vec![exprs.constant(f64::NAN); variables.len()];
    let mut value_indices: Vec<Vec<Expr>> = vec![Vec::new(); variables.len()];
    let mut log_sums = vec![exprs.constant(0.0)];
    for (index, edges) in layers.iter().enumerate().rev() {
        let compute_log_weight = |edge: &Option<Edge<'t>>| match edge {
            Some(edge) => edge.log_weight + log_sums[edge.next_state],
            None => exprs.constant(f64::NEG_INFINITY),
        };
        let log_weights: Vec<Expr> = edges.iter().map(compute_log_weight).collect();
        let rows = log_weights.chunks(variables[index].value_count);
        if needs_draws {
            value_indices[index] = rows.clone().map(|row| exprs.categorical(row)).collect();
        }
        log_sums = rows.map(|row| exprs.log_sum_exp(row)).collect();
    }
    let mut state = exprs.constant(0.0);
    for (index, edges) in layers.iter().enumerate().filter(|_| needs_draws) {
        let FiniteVariable { input, min_value, value_count } = variables[index];
        draws[index] = (state + 1.0).gather(&value_indices[index]) + min_value;
        let next_states = edges.iter().map(|edge| exprs.constant(edge.map_or(0, |edge| edge.next_state) as f64));
        let edge_index = state * value_count as f64 + (exprs.node(input) - min_value);
        state = (edge_index + 1.0).gather(&next_states.collect::<Vec<_>>());
    }
    Ok((log_sums[0], draws))
}

/// Whether each factor reads `inputs` through a few integer-valued expressions.
fn has_summaries<'t>(exprs: &'t ExprGraph, factors: &[Expr<'t>], inputs: &[NodeId]) -> bool {
    let slice = exprs.slice_between(inputs, factors);
    let summaries: Vec<NodeId> = slice.nodes().iter().copied().filter(|&node| exprs.node(node).is_integer()).collect();
    exprs.find_scopes(factors, &summaries, MAX_SUMMARY_COUNT).iter().all(Option::is_some)
}

/// For each of `inputs`, the factors that depend on it and on no earlier one.
fn group_by_first_input<'t>(exprs: &'t ExprGraph, factors: &[Expr<'t>], inputs: &[NodeId]) -> Vec<Vec<Expr<'t>>> {
    let (slice, arena) = (exprs.slice_between(inputs, factors), exprs.arena());
    let mut first_inputs: Vec<usize> = (0..inputs.len()).collect();
    for &node in &slice.nodes()[inputs.len()..] {
        let operands = arena.operands(node).iter().filter_map(|operand| slice.index_of(operand.node));
        first_inputs.push(operands.map(|index| first_inputs[index]).min().unwrap_or(0));
    }
    let mut groups = vec![Vec::new(); inputs.len()];
    for &factor in factors {
        groups[slice.index_of(factor.affine.node).map_or(0, |index| first_inputs[index])].push(factor);
    }
    groups
}

/// Returns, for each variable, the edge of each of its values in each state. An impossible value has none.
fn build_layers<'t>(
    exprs: &'t ExprGraph,
    factors: &[Expr<'t>],
    variables: &[FiniteVariable],
    inputs: &[NodeId],
    budget: &mut usize,
) -> Result<Vec<Vec<Option<Edge<'t>>>>, FailureReason> {
    let (mut states, mut layers) = (vec![exprs.constant(0.0)], Vec::new());
    let mut max_state_count = BASE_STATE_COUNT;
    for (index, new_factors) in group_by_first_input(exprs, factors, inputs).into_iter().enumerate() {
        let FiniteVariable { input, min_value, value_count } = variables[index];
        max_state_count = (max_state_count + value_count).min(MAX_STATE_COUNT);
        let (mut next_states, mut state_indices, mut edges) = (Vec::new(), FxHashMap::default(), Vec::new());
        for &state in &states {
            let pending = exprs.sum(new_factors.iter().copied().chain([state]));
            let cost = value_count * exprs.slice_between(&inputs[index..], &[pending]).cost();
            *budget = budget.checked_sub(cost).ok_or(FailureReason::BudgetExceeded)?;
            for value_index in 0..value_count {
                let assignment = Bindings::from_iter([(input, AffineValue::constant(min_value + value_index as f64))]);
                let (constant, summands) = exprs.split_summands([pending.substitute(&assignment)]);
                if !constant.is_finite() {
                    edges.push(None);
                    continue;
                }
                let dependents = exprs.slice_between(&inputs[index + 1..], &summands);
                let (incomplete, complete): (Vec<Expr>, Vec<Expr>) =
                    summands.into_iter().partition(|summand| dependents.contains(summand.affine.node));
                let remainder = exprs.sum(incomplete);
                let key = (remainder.affine.node, remainder.affine.scale.to_bits());
                let next_state = *state_indices.entry(key).or_insert_with(|| {
                    next_states.push(remainder);
                    next_states.len() - 1
                });
                edges.push(Some(Edge { log_weight: exprs.sum(complete) + constant, next_state }));
            }
            if next_states.len() > max_state_count {
                return Err(FailureReason::ScopeTooLarge);
            }
        }
        if next_states.is_empty() {
            return Err(FailureReason::NonFiniteDensity);
        }
        layers.push(edges);
        states = next_states;
    }
    Ok(layers)
}
