//! The index arrays with which a kernel assembles and factorises a precision matrix.
//!
//! A column of L is either recomputed at each value of the weights, or frozen at one reference value. A frozen column
//! costs one multiplication for each entry and not for each pair of entries, and only its pivot follows the weights.

use super::{FactorPattern, ScalarFactor, Term};

/// The costs of a factorisation with its adjoint, in the nanoseconds of the cost model.
const PIVOT_COST: f64 = 25.0;
const ENTRY_COST: f64 = 7.0;
const UPDATE_COST: f64 = 2.0;
const TERM_COST: f64 = 1.2;
const FROZEN_ENTRY_COST: f64 = 2.0;
/// The most columns in a group of leaves with equal rows, such as the intercept and the slopes of one subject.
const MAX_LEAF_GROUP_SIZE: usize = 6;

/// The kernel's values are the pivots, the right-hand side, the recomputed entries of L, and the constant term.
pub struct FactorizationPlan {
    pub(super) pattern: FactorPattern,
    /// The number of leading columns that are recomputed.
    pub(super) recomputed_count: usize,
    /// For each weight, the indices of the values that it contributes to, with its coefficients.
    pub(super) assembly: Vec<Vec<(u32, f64)>>,
    /// For each recomputed column, the entry that each pair of its rows updates if that entry is recomputed too.
    pub(super) update_targets: Vec<u32>,
    /// The index in `update_targets` of the start of each recomputed column.
    pub(super) target_starts: Vec<u32>,
    /// The entries of L at the reference weights, if some column is frozen.
    pub(super) frozen_entries: Vec<f64>,
    /// For each frozen column, its pivot over its diagonal entry after the recomputed columns are eliminated.
    pub(super) pivot_ratios: Vec<f64>,
}

impl FactorizationPlan {
    /// A plan that is exact for all weights. `terms` are those of a quadratic form with the dimension of `pattern`.
    pub fn new_exact(pattern: FactorPattern, terms: &[Term], weight_count: usize) -> Self {
        let recomputed_count = pattern.dimension();
        Self::new(pattern, recomputed_count, terms, weight_count)
    }

    /// A plan that is exact at `weights`, and recomputes only the leaves of the elimination tree. Returns `None`
    /// unless the matrix is positive definite.
    pub fn new_frozen(pattern: &FactorPattern, terms: &[Term], weights: &[f64]) -> Option<Self> {
        let is_leaf = find_leaves(pattern);
        let recomputed_count = is_leaf.iter().filter(|&&is_leaf| is_leaf).count();
        let mut plan = Self::new(pattern.move_to_front(&is_leaf), recomputed_count, terms, weights.len());
        let pattern = &plan.pattern;
        let factor = ScalarFactor::new(pattern, terms, weights);
        factor.has_pivots_above(0.0).then_some(())?;
        let ScalarFactor { mut diagonal, pivots, entries, .. } = factor;
        for (column, pivot) in pivots[..recomputed_count].iter().enumerate() {
            for (&row, entry) in pattern.get_rows(column).iter().zip(&entries[pattern.get_range(column)]) {
                diagonal[row as usize] -= entry * entry * pivot;
            }
        }
        plan.pivot_ratios = (recomputed_count..pivots.len()).map(|column| pivots[column] / diagonal[column]).collect();
        plan.frozen_entries = entries;
        Some(plan)
    }

    fn new(pattern: FactorPattern, recomputed_count: usize, terms: &[Term], weight_count: usize) -> Self {
        let dimension = pattern.dimension();
        let (mut update_targets, mut target_starts) = (Vec::new(), Vec::with_capacity(recomputed_count));
        for column in 0..recomputed_count {
            target_starts.push(update_targets.len() as u32);
            let rows = pattern.get_rows(column);
            for (index, &row) in rows.iter().enumerate().take_while(|&(_, &row)| (row as usize) < recomputed_count) {
                update_targets.extend(rows[index + 1..].iter().map(|&other| pattern.find_entry(row, other) as u32));
            }
        }
        let mut plan = Self {
            pattern,
            recomputed_count,
            assembly: vec![Vec::new(); weight_count],
            update_targets,
            target_starts,
            frozen_entries: Vec::new(),
            pivot_ratios: Vec::new(),
        };
        let constant_index = plan.count_values() - 1;
        for term in terms.iter().filter(|term| term.coefficient != 0.0) {
            let get_position = |variable: u32| plan.pattern.positions.get(variable as usize).copied();
            let (index, sign) = match (get_position(term.row), get_position(term.column)) {
                (_, None) => (constant_index, 1.0),
                (None, Some(column)) => (dimension + column as usize, -1.0),
                (Some(row), Some(column)) if row == column => (row as usize, 1.0),
                (Some(row), Some(column)) if (row.min(column) as usize) < recomputed_count => {
                    (2 * dimension + plan.pattern.find_entry(row, column), 1.0)
                }
                _ => continue,
            };
            plan.assembly[term.weight as usize].push((index as u32, sign * term.coefficient));
        }
        for contributions in &mut plan.assembly {
            contributions.sort_by_key(|&(index, _)| index);
            contributions.dedup_by(|later, earlier| {
                earlier.1 += if later.0 == earlier.0 { later.1 } else { 0.0 };
                later.0 == earlier.0
            });
        }
        plan
    }

    pub fn is_frozen(&self) -> bool {
        self.recomputed_count < self.pattern.dimension()
    }

    pub(super) fn count_values(&self) -> usize {
        2 * self.pattern.dimension() + self.count_recomputed_entries() + 1
    }

    fn count_recomputed_entries(&self) -> usize {
        self.recomputed_count.checked_sub(1).map_or(0, |last| self.pattern.get_range(last).end)
    }

    /// The cost of one evaluation with its adjoint.
    pub(super) fn estimate_cost(&self) -> f64 {
        let recomputed_count = self.count_recomputed_entries();
        PIVOT_COST * self.pattern.dimension() as f64
            + ENTRY_COST * recomputed_count as f64
            + FROZEN_ENTRY_COST * (self.pattern.rows.len() - recomputed_count) as f64
            + UPDATE_COST * self.update_targets.len() as f64
            + TERM_COST * self.assembly.iter().map(Vec::len).sum::<usize>() as f64
    }

    /// The cost that the off-diagonal entries of `pattern` add to an exact plan.
    pub fn estimate_exact_cost(pattern: &FactorPattern) -> f64 {
        (ENTRY_COST - UPDATE_COST) * pattern.rows.len() as f64 + UPDATE_COST * pattern.count_updates() as f64
    }

    /// The same for a frozen plan.
    pub fn estimate_frozen_cost(pattern: &FactorPattern) -> f64 {
        let get_entry_cost = |is_leaf: bool| if is_leaf { ENTRY_COST } else { FROZEN_ENTRY_COST };
        let columns = find_leaves(pattern).into_iter().enumerate();
        columns.map(|(column, is_leaf)| get_entry_cost(is_leaf) * pattern.get_range(column).len() as f64).sum()
    }

    /// The most entries, or updates, that a plan of this cost can have.
    pub fn compute_max_operation_count(cost: f64) -> usize {
        (cost / FROZEN_ENTRY_COST.min(UPDATE_COST)) as usize
    }
}

/// Marks the leaves of the elimination tree, each with the short chain of ancestors that have the same further rows.
fn find_leaves(pattern: &FactorPattern) -> Vec<bool> {
    let dimension = pattern.dimension();
    let (mut child_counts, mut group_sizes) = (vec![0u32; dimension], vec![1; dimension]);
    for column in 0..dimension {
        let Some(parent) = pattern.get_parent(column) else { continue };
        child_counts[parent] += 1;
        let extends_group =
            child_counts[parent] == 1 && pattern.get_range(parent).len() + 1 == pattern.get_range(column).len();
        group_sizes[parent] = if extends_group { group_sizes[column] + 1 } else { MAX_LEAF_GROUP_SIZE + 1 };
    }
    group_sizes.into_iter().map(|size| size <= MAX_LEAF_GROUP_SIZE).collect()
}
