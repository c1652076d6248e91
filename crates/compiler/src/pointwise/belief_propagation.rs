//! The sums of a group's density without each of its observations, by belief propagation on a bucket tree.
//!
//! One upward and one downward pass give them all, so the cost is linear in the number of observations.

use std::collections::BTreeMap;

use essaim_ir::{Expr, ExprGraph, NodeId, Scope};

use crate::factor_graph::FiniteVariable;
use crate::passes::variable_elimination::{MAX_SCOPE_SIZE, find_elimination_order, tabulate_factor};

/// The logarithms of a group's density, summed over its finite variables.
pub struct LogMarginals<'t> {
    pub joint: Expr<'t>,
    /// For each observation, the sum without its factor.
    pub leave_one_out: Vec<Expr<'t>>,
}

/// A log factor at each joint value of `scope`, whose first variable has stride 1.
struct Table<'t> {
    scope: Scope,
    cells: Vec<Expr<'t>>,
    source: Source,
}

#[derive(Clone, Copy)]
enum Source {
    /// The factors that are never left out.
    Fixed,
    Observation(usize),
    /// The upward message of the bucket with this index.
    Bucket(usize),
}

/// The joint values of an eliminated variable and its neighbours.
struct Cluster<'a> {
    scope: Scope,
    variables: &'a [FiniteVariable],
}

impl<'a> Cluster<'a> {
    fn from_tables(tables: &[Table], variables: &'a [FiniteVariable]) -> Self {
        let mut scope: Scope = tables.iter().flat_map(|table| &table.scope).copied().collect();
        scope.sort_unstable();
        scope.dedup();
        Self { scope, variables }
    }

    fn count_cells(&self, scope: &[u32]) -> usize {
        scope.iter().map(|&variable| self.variables[variable as usize].value_count).product()
    }

    /// For each cell of the cluster, its index in a table over `scope`, which is a subset of the cluster's.
    fn project_cells(&self, scope: &[u32]) -> Vec<usize> {
        let (mut indices, mut stride) = (vec![0], 1);
        for variable in &self.scope {
            let value_count = self.variables[*variable as usize].value_count;
            let step = if scope.contains(variable) { stride } else { 0 };
            indices =
                (0..value_count).flat_map(|value| indices.iter().map(move |index| index + value * step)).collect();
            stride = stride.max(step * value_count);
        }
        indices
    }

    fn broadcast_table<'t>(&self, table: &Table<'t>) -> Vec<Expr<'t>> {
        self.project_cells(&table.scope).into_iter().map(|index| table.cells[index]).collect()
    }

    /// Sums `cells` over the variables that are not in `scope`.
    fn marginalize_cells<'t>(&self, exprs: &'t ExprGraph, cells: &[Expr<'t>], scope: &[u32]) -> Vec<Expr<'t>> {
        let mut groups = vec![Vec::new(); self.count_cells(scope)];
        for (index, &cell) in self.project_cells(scope).into_iter().zip(cells) {
            groups[index].push(cell);
        }
        groups.iter().map(|group| exprs.log_sum_exp(group)).collect()
    }
}

/// Sums exp(Σ `fixed_factors` + Σ `observations`) over `variables`. Returns `None` if `budget` is exceeded.
pub fn sum_leave_one_out<'t>(
    exprs: &'t ExprGraph,
    fixed_factors: &[Expr<'t>],
    observations: &[Expr<'t>],
    variables: &[FiniteVariable],
    mut budget: usize,
) -> Option<LogMarginals<'t>> {
    let factors = group_factors(exprs, fixed_factors, observations, variables)?;
    let order = find_elimination_order(variables, factors.iter().map(|(scope, ..)| scope), &mut budget).ok()?;
    let mut ranks = vec![0; variables.len()];
    for (rank, &variable) in order.iter().enumerate() {
        ranks[variable as usize] = rank;
    }
    // The root is the last bucket, which holds the tables with empty scopes.
    let root = order.len();
    let find_bucket = |scope: &Scope| scope.iter().map(|&variable| ranks[variable as usize]).min().unwrap_or(root);
    let mut buckets: Vec<Vec<Table>> = (0..=root).map(|_| Vec::new()).collect();
    for (scope, factor, source) in factors {
        let mut cells = Vec::new();
        tabulate_factor(factor, &scope, variables, &mut cells, &mut budget)?;
        buckets[find_bucket(&scope)].push(Table { scope, cells, source });
    }

    for (rank, &eliminated) in order.iter().enumerate() {
        let cluster = Cluster::from_tables(&buckets[rank], variables);
        let cell_count = cluster.count_cells(&cluster.scope);
        budget = budget.checked_sub(cell_count * buckets[rank].len())?;
        let rows: Vec<Vec<Expr>> = buckets[rank].iter().map(|table| cluster.broadcast_table(table)).collect();
        let sums: Vec<Expr> = (0..cell_count).map(|cell| exprs.sum(rows.iter().map(|row| row[cell]))).collect();
        let scope: Scope = cluster.scope.iter().copied().filter(|&variable| variable != eliminated).collect();
        let cells = cluster.marginalize_cells(exprs, &sums, &scope);
        buckets[find_bucket(&scope)].push(Table { scope, cells, source: Source::Bucket(rank) });
    }
    let joint = exprs.sum(buckets[root].iter().map(|table| table.cells[0]));

    let mut leave_one_out = vec![joint; observations.len()];
    while let Some(tables) = buckets.pop() {
        let cluster = Cluster::from_tables(&tables, variables);
        let rows: Vec<Vec<Expr>> = tables.iter().map(|table| cluster.broadcast_table(table)).collect();
        for (Table { scope, source, .. }, others) in tables.into_iter().zip(sum_other_rows(exprs, &rows)) {
            match source {
                Source::Fixed => {}
                Source::Observation(index) => leave_one_out[index] = exprs.log_sum_exp(&others),
                Source::Bucket(child) => {
                    let cells = cluster.marginalize_cells(exprs, &others, &scope);
                    buckets[child].push(Table { scope, cells, source: Source::Fixed });
                }
            }
        }
    }
    Some(LogMarginals { joint, leave_one_out })
}

/// Returns one factor for each observation and for each scope of `fixed_factors`, or `None` if a scope is too large.
fn group_factors<'t>(
    exprs: &'t ExprGraph,
    fixed_factors: &[Expr<'t>],
    observations: &[Expr<'t>],
    variables: &[FiniteVariable],
) -> Option<Vec<(Scope, Expr<'t>, Source)>> {
    let inputs: Vec<NodeId> = variables.iter().map(|variable| variable.input).collect();
    let (constant, summands) = exprs.split_summands(fixed_factors.iter().copied());
    let mut summands_by_scope = BTreeMap::from([(Scope::new(), vec![exprs.constant(constant)])]);
    for (&summand, scope) in summands.iter().zip(exprs.find_scopes(&summands, &inputs, MAX_SCOPE_SIZE)) {
        summands_by_scope.entry(scope?).or_default().push(summand);
    }
    // A variable with a constant prior may be in no other scope, and still has to be summed over.
    for variable in 0..variables.len() as u32 {
        summands_by_scope.entry(Scope::from([variable])).or_default();
    }
    let mut factors: Vec<_> =
        summands_by_scope.into_iter().map(|(scope, summands)| (scope, exprs.sum(summands), Source::Fixed)).collect();
    for (index, scope) in exprs.find_scopes(observations, &inputs, MAX_SCOPE_SIZE).into_iter().enumerate() {
        factors.push((scope?, observations[index], Source::Observation(index)));
    }
    Some(factors)
}

/// For each row, the cell-wise sum of all other rows. Prefix and suffix sums avoid subtracting −∞.
fn sum_other_rows<'t>(exprs: &'t ExprGraph, rows: &[Vec<Expr<'t>>]) -> Vec<Vec<Expr<'t>>> {
    let add_rows = |first: &[Expr<'t>], second: &[Expr<'t>]| -> Vec<Expr<'t>> {
        first.iter().zip(second).map(|(&a, &b)| exprs.sum([a, b])).collect()
    };
    let zeros = vec![exprs.constant(0.0); rows.first().map_or(0, Vec::len)];
    let mut sums = vec![zeros.clone()];
    for index in 1..rows.len() {
        sums.push(add_rows(&sums[index - 1], &rows[index - 1]));
    }
    let mut suffix = zeros;
    for index in (1..rows.len()).rev() {
        suffix = add_rows(&suffix, &rows[index]);
        sums[index - 1] = add_rows(&sums[index - 1], &suffix);
    }
    sums
}
