//! The symbolic LDLᵀ factorization of a sparse symmetric matrix of expressions.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use crate::{AffineValue, Expr, ExprGraph, eliminate_greedily};

/// A symmetric matrix under assembly. Each entry is a list of summands.
pub struct SparseSymmetricMatrix<'g> {
    graph: &'g ExprGraph,
    diagonal: Vec<Vec<AffineValue>>,
    /// The entries of each row to the left of the diagonal, by column.
    lower_triangle: Vec<BTreeMap<usize, SmallVec<AffineValue, 1>>>,
}

/// One step of the elimination.
pub(crate) struct Pivot<'g> {
    pub row: usize,
    /// The diagonal entry before any elimination.
    pub original_diagonal: Expr<'g>,
    pub value: Expr<'g>,
    /// The entries in the rows that are eliminated later, not divided by `value`.
    pub column: Vec<(usize, Expr<'g>)>,
}

/// The factors of a [`SparseSymmetricMatrix`] P.
pub struct SparseLdl<'g> {
    pub(crate) graph: &'g ExprGraph,
    pub(crate) pivots: Vec<Pivot<'g>>,
}

impl<'g> SparseSymmetricMatrix<'g> {
    /// Creates the zero matrix with `dimension` rows and columns.
    pub fn new(graph: &'g ExprGraph, dimension: usize) -> Self {
        Self { graph, diagonal: vec![Vec::new(); dimension], lower_triangle: vec![BTreeMap::new(); dimension] }
    }

    /// Adds `value` to an entry, and thus to the transposed entry.
    pub fn add_entry(&mut self, row: usize, column: usize, value: Expr<'g>) {
        if row == column {
            self.diagonal[row].push(value.affine);
        } else if !value.equals_constant(0.0) {
            self.lower_triangle[row.max(column)].entry(row.min(column)).or_default().push(value.affine);
        }
    }

    /// Returns the rows in minimum-degree order, each with the neighbors that remain when it is eliminated, or `None` if
    /// the factorization would need more than `budget` products.
    pub(crate) fn order_by_minimum_degree(&self, mut budget: usize) -> Option<Vec<(usize, Vec<usize>)>> {
        let mut neighbors: Vec<BTreeSet<usize>> =
            self.lower_triangle.iter().map(|entries| entries.keys().copied().collect()).collect();
        for (row, entries) in self.lower_triangle.iter().enumerate() {
            for &column in entries.keys() {
                neighbors[column].insert(row);
            }
        }
        let mut order = Vec::new();
        for (row, degree, clique) in eliminate_greedily(neighbors, |_, neighbors| neighbors.len()) {
            budget = budget.checked_sub(degree * (degree + 1) / 2)?;
            order.push((row, clique));
        }
        Some(order)
    }

    /// Factorizes the matrix, unless that needs more than `budget` products.
    pub fn factorize(mut self, budget: usize) -> Option<SparseLdl<'g>> {
        let graph = self.graph;
        let sum = |summands: &[AffineValue]| graph.sum(summands.iter().map(|&summand| graph.expr(summand)));
        let original_diagonal: Vec<Expr> = self.diagonal.iter().map(|summands| sum(summands)).collect();
        let mut pivots = Vec::new();
        for (row, neighbors) in self.order_by_minimum_degree(budget)? {
            let value = sum(&std::mem::take(&mut self.diagonal[row]));
            let mut column: Vec<(usize, Expr)> = Vec::with_capacity(neighbors.len());
            for neighbor in neighbors {
                let summands = self.lower_triangle[row.max(neighbor)].remove(&row.min(neighbor)).unwrap_or_default();
                column.push((neighbor, sum(&summands)));
            }
            let reciprocal = value.recip();
            for (index, &(first_row, first_entry)) in column.iter().enumerate() {
                let multiplier = -first_entry * reciprocal;
                for &(second_row, second_entry) in &column[index..] {
                    self.add_entry(first_row, second_row, multiplier * second_entry);
                }
            }
            pivots.push(Pivot { row, original_diagonal: original_diagonal[row], value, column });
        }
        Some(SparseLdl { graph, pivots })
    }
}

impl<'g> SparseLdl<'g> {
    /// ln det P
    pub fn ln_determinant(&self) -> Expr<'g> {
        self.graph.sum(self.pivots.iter().map(|pivot| pivot.value.ln()))
    }

    /// Each pivot divided by its original diagonal entry. A small ratio indicates cancellation.
    pub fn pivot_ratios(&self) -> Vec<Expr<'g>> {
        self.pivots.iter().map(|pivot| pivot.value * pivot.original_diagonal.recip()).collect()
    }

    /// Returns P⁻¹ `rhs`. If `noise` is given and standard normal, the result is normal with that mean and precision P.
    pub fn solve(&self, rhs: &[Expr<'g>], noise: Option<&[Expr<'g>]>) -> Vec<Expr<'g>> {
        let mut summands: Vec<SmallVec<Expr, 2>> = rhs.iter().map(|entry| [*entry][..].into()).collect();
        let mut solution = rhs.to_vec();
        for Pivot { row, value, column, .. } in &self.pivots {
            solution[*row] = self.graph.sum(std::mem::take(&mut summands[*row]));
            let multiplier = -solution[*row] * value.recip();
            column.iter().for_each(|&(other_row, entry)| summands[other_row].push(entry * multiplier));
        }
        for Pivot { row, value, column, .. } in self.pivots.iter().rev() {
            let solved_terms = column.iter().map(|&(other_row, entry)| -entry * solution[other_row]);
            let noise_term = noise.map(|noise| noise[*row] * value.sqrt());
            solution[*row] = self.graph.sum(solved_terms.chain([solution[*row]]).chain(noise_term)) * value.recip();
        }
        solution
    }
}
