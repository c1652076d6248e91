//! Sums out finite discrete variables by variable elimination, and draws them in reverse order.
//!
//! Mixture labels, occupancy, change points, bounded abundance and hidden Markov chains are all this one computation.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use essaim_ir::{Expr, ExprGraph, NodeId, Scope, eliminate_greedily};

use super::history_states::sum_over_histories;
use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::factor_graph::{FactorGraph, FiniteVariable, Scalar};

/// The most variables, and the most joint values, in one elimination step.
pub const MAX_SCOPE_SIZE: usize = 5;
const MAX_TABLE_SIZE: usize = 4096;
/// The most values of one variable.
const MAX_DOMAIN_SIZE: f64 = 1e6;
/// The budget for all table cells and tabulation steps of a model.
const ELIMINATION_BUDGET: usize = 40_000_000;
/// The budget for the nodes that all sums over histories substitute into.
const HISTORY_BUDGET: usize = 100_000_000;

/// A log factor at each joint value of its scope, whose first variable has stride 1.
struct FactorTable<'t> {
    scope: Scope,
    cells: Vec<Expr<'t>>,
}

/// Sums out each connected set of discrete scalars entirely or not at all, because a partial sum only slows the
/// sampling of the rest. Draws are generated only for the sets that an output depends on.
pub fn eliminate_discrete<'t>(graph: &mut FactorGraph<'_, 't>, context: &mut PassContext<'_, 't>) -> PassResult {
    let exprs = graph.exprs;
    let find_definition =
        |node: NodeId| graph.draws.get(&node).or(graph.solved_inputs.get(&node)).map(|&value| [value]);
    let output_dependencies =
        context.outputs.map(|outputs| exprs.subgraph(outputs.iter().copied()).extend_transitively(find_definition));
    let is_recorded = |variable: &FiniteVariable| {
        output_dependencies.as_ref().is_none_or(|dependencies| dependencies.contains(variable.input))
    };
    let discrete =
        graph.select_sampled(|index, scalar| scalar.is_discrete && !graph.branch_indicators.contains(&index));
    let mut result = PassResult::default();
    let (mut budget, mut history_budget) = (ELIMINATION_BUDGET, HISTORY_BUDGET);
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for component in exprs.find_components(&graph.factors, &graph.collect_inputs(&discrete)) {
        let scalars: Vec<usize> = component.leaves.iter().map(|&leaf| discrete[leaf]).collect();
        let mut sum_component = || {
            let variables: Vec<FiniteVariable> =
                scalars.iter().map(|&scalar| to_finite_variable(&graph.scalars[scalar])).collect::<Result<_, _>>()?;
            let factors = graph.collect_factors(&component.roots);
            let needs_draws = variables.iter().any(is_recorded);
            let (log_sum, draws) = match sum_out_variables(exprs, &factors, &variables, needs_draws, &mut budget) {
                Err(FailureReason::ScopeTooLarge) => {
                    sum_over_histories(exprs, &factors, &variables, needs_draws, &mut history_budget)?
                }
                result => result?,
            };
            // A set with zero mass stays sampled, so that initialisation can name the impossible datum.
            if !log_sum.affine.offset.is_finite() {
                return Err(FailureReason::NonFiniteDensity);
            }
            Ok((log_sum, draws))
        };
        match sum_component() {
            Ok((log_sum, draws)) => {
                removed.extend(component.roots);
                added.push(log_sum);
                for (&scalar, draw) in scalars.iter().zip(draws) {
                    graph.eliminate_scalar(scalar, draw);
                }
                result.record_rewrite(Rewrite::MarginalizeDiscrete, graph, &scalars);
            }
            Err(reason) => result.record_failure(reason, graph, &scalars),
        }
    }
    graph.replace_factors(removed, added);
    result
}

fn to_finite_variable(scalar: &Scalar) -> Result<FiniteVariable, FailureReason> {
    let [min_value, max_value] = scalar.bounds.map(|bound| bound.affine.offset);
    let width = max_value - min_value;
    if scalar.is_pinned {
        Err(FailureReason::Pinned)
    } else if (0.0..MAX_DOMAIN_SIZE).contains(&width) {
        Ok(FiniteVariable { input: scalar.input, min_value, value_count: width as usize + 1 })
    } else if width < 0.0 {
        Err(FailureReason::NonFiniteDensity)
    } else {
        Err(FailureReason::DomainTooLarge)
    }
}

/// Returns the log of the sum of exp(Σ `factors`) over all values of `variables`. If `needs_draws`, also returns a draw
/// of each variable given those that are eliminated after it; otherwise the draws are NaN.
fn sum_out_variables<'t>(
    exprs: &'t ExprGraph,
    factors: &[Expr<'t>],
    variables: &[FiniteVariable],
    needs_draws: bool,
    budget: &mut usize,
) -> Result<(Expr<'t>, Vec<Expr<'t>>), FailureReason> {
    let inputs: Vec<NodeId> = variables.iter().map(|variable| variable.input).collect();
    let mut factors_by_scope: BTreeMap<Scope, Vec<Expr>> = BTreeMap::new();
    for (&factor, scope) in factors.iter().zip(exprs.find_scopes(factors, &inputs, MAX_SCOPE_SIZE)) {
        factors_by_scope.entry(scope.ok_or(FailureReason::ScopeTooLarge)?).or_default().push(factor);
    }
    let order = find_elimination_order(variables, factors_by_scope.keys(), budget)?;
    let mut ranks = vec![0; variables.len()];
    for (rank, &variable) in order.iter().enumerate() {
        ranks[variable as usize] = rank;
    }
    // A table is in the bucket of the first of its variables to be eliminated. The last bucket is for empty scopes.
    let mut buckets: Vec<Vec<FactorTable>> = (0..=order.len()).map(|_| Vec::new()).collect();
    let find_bucket =
        |scope: &Scope| scope.iter().map(|&variable| ranks[variable as usize]).min().unwrap_or(order.len());
    for (scope, factors) in factors_by_scope {
        let mut cells = Vec::new();
        tabulate_factor(exprs.sum(factors), &scope, variables, &mut cells, budget)
            .ok_or(FailureReason::BudgetExceeded)?;
        buckets[find_bucket(&scope)].push(FactorTable { scope, cells });
    }
    let mut draws = vec![exprs.constant(f64::NAN); variables.len()];
    for (rank, &variable) in order.iter().enumerate() {
        let (scope, rows) = join_tables(exprs, variable, &std::mem::take(&mut buckets[rank]), variables);
        if needs_draws {
            let index = draw_value_index(exprs, &scope, &rows, variables);
            draws[variable as usize] = index + variables[variable as usize].min_value;
        }
        let cells = rows.iter().map(|row| exprs.log_sum_exp(row)).collect();
        buckets[find_bucket(&scope)].push(FactorTable { scope, cells });
    }
    Ok((exprs.sum(buckets[order.len()].iter().map(|table| table.cells[0])), draws))
}

/// A greedy elimination order, smallest table first.
pub fn find_elimination_order<'a>(
    variables: &[FiniteVariable],
    scopes: impl Iterator<Item = &'a Scope>,
    budget: &mut usize,
) -> Result<Vec<u32>, FailureReason> {
    let mut adjacency = vec![BTreeSet::new(); variables.len()];
    for scope in scopes {
        for &variable in scope {
            let others = scope.iter().filter(|&&other| other != variable);
            adjacency[variable as usize].extend(others.map(|&other| other as usize));
        }
    }
    let compute_priority = |variable: usize, neighbors: &BTreeSet<usize>| {
        let value_counts = neighbors.iter().map(|&neighbor| variables[neighbor].value_count);
        let table_size = if neighbors.len() >= MAX_SCOPE_SIZE {
            usize::MAX
        } else {
            value_counts.fold(variables[variable].value_count, usize::saturating_mul)
        };
        // Ties go to the last variable, so that a Markov chain is summed from its end and equal suffixes are shared.
        (table_size, Reverse(variable))
    };
    let mut order = Vec::new();
    for (variable, (table_size, _), neighbors) in eliminate_greedily(adjacency, compute_priority) {
        if !neighbors.is_empty() && table_size > MAX_TABLE_SIZE {
            return Err(FailureReason::ScopeTooLarge);
        }
        *budget = budget.checked_sub(table_size).ok_or(FailureReason::BudgetExceeded)?;
        order.push(variable as u32);
    }
    Ok(order)
}

/// Appends the value of `factor` at each joint value of `scope` to `cells`. Returns `None` if `budget` is exceeded.
pub fn tabulate_factor<'t>(
    factor: Expr<'t>,
    scope: &[u32],
    variables: &[FiniteVariable],
    cells: &mut Vec<Expr<'t>>,
    budget: &mut usize,
) -> Option<()> {
    let Some((&last, remaining)) = scope.split_last() else {
        let is_impossible = factor.value().is_some_and(|value| !value.is_finite());
        cells.push(if is_impossible { factor.constant(f64::NEG_INFINITY) } else { factor });
        return Some(());
    };
    let FiniteVariable { input, min_value, value_count } = variables[last as usize];
    let table = factor.tabulate(input, min_value, value_count, budget)?;
    (0..value_count).try_for_each(|index| tabulate_factor(table.value_at(index), remaining, variables, cells, budget))
}

/// Returns the neighbours of `eliminated`, and for each of their joint values a row of log weights of its values.
fn join_tables<'t>(
    exprs: &'t ExprGraph,
    eliminated: u32,
    tables: &[FactorTable<'t>],
    variables: &[FiniteVariable],
) -> (Scope, Vec<Vec<Expr<'t>>>) {
    let mut scope: Scope =
        tables.iter().flat_map(|table| &table.scope).copied().filter(|&variable| variable != eliminated).collect();
    scope.sort_unstable();
    scope.dedup();
    let count_values = |variable: u32| variables[variable as usize].value_count;
    let read_cell = |table: &FactorTable<'t>, row: usize, column: usize| {
        let find_value_index = |variable: u32| {
            if variable == eliminated {
                return column;
            }
            let stride: usize =
                scope.iter().copied().take_while(|&other| other != variable).map(count_values).product();
            row / stride % count_values(variable)
        };
        let append_digit =
            |offset: usize, &variable: &u32| offset * count_values(variable) + find_value_index(variable);
        table.cells[table.scope.iter().rev().fold(0, append_digit)]
    };
    // The tables of `eliminated` alone are added once, and not in every row.
    let (unary_tables, joint_tables): (Vec<_>, Vec<_>) = tables.iter().partition(|table| table.scope.len() == 1);
    let sum_unary_cells = |column: usize| exprs.sum(unary_tables.iter().map(|table| table.cells[column]));
    let unary_sums: Vec<Expr> = (0..count_values(eliminated)).map(sum_unary_cells).collect();
    let build_row = |row: usize| {
        let sum_cells = |column: usize| {
            exprs.sum(joint_tables.iter().map(|table| read_cell(table, row, column)).chain([unary_sums[column]]))
        };
        (0..count_values(eliminated)).map(sum_cells).collect()
    };
    let row_count: usize = scope.iter().copied().map(count_values).product();
    let rows = (0..row_count).map(build_row).collect();
    (scope, rows)
}

/// A zero-based index, drawn with the row of log weights that the values of `scope` select.
fn draw_value_index<'t>(
    exprs: &'t ExprGraph,
    scope: &Scope,
    rows: &[Vec<Expr<'t>>],
    variables: &[FiniteVariable],
) -> Expr<'t> {
    let mut row_index = exprs.constant(0.0);
    for &neighbor in scope.iter().rev() {
        let FiniteVariable { input, min_value, value_count } = variables[neighbor as usize];
        row_index = row_index * value_count as f64 + (exprs.node(input) - min_value);
    }
    (row_index + 1.0).gather(&rows.iter().map(|row| exprs.categorical(row)).collect::<Vec<_>>())
}
