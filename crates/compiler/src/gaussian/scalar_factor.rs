//! The numeric LDLᵀ factorisation at one value of the weights.

use super::{FactorPattern, Term};

/// The factors of a matrix P. All arrays are indexed by the positions and entries of the pattern.
pub struct ScalarFactor<'p> {
    pattern: &'p FactorPattern,
    /// The diagonal of P.
    pub diagonal: Vec<f64>,
    /// The diagonal of D. A column of L whose pivot is not positive is 0.
    pub pivots: Vec<f64>,
    pub entries: Vec<f64>,
}

impl<'p> ScalarFactor<'p> {
    /// A left-looking factorisation. It ignores the terms outside the dimension of `pattern`.
    pub fn new(pattern: &'p FactorPattern, terms: &[Term], weights: &[f64]) -> Self {
        let dimension = pattern.dimension();
        let (mut diagonal, mut entries) = (vec![0.0; dimension], vec![0.0; pattern.rows.len()]);
        for term in terms.iter().filter(|term| (term.row as usize) < dimension) {
            let [row, column] = [term.row, term.column].map(|variable| pattern.positions[variable as usize]);
            let entry =
                if row == column { &mut diagonal[row as usize] } else { &mut entries[pattern.find_entry(row, column)] };
            *entry += term.coefficient * weights[term.weight as usize];
        }
        let (mut pivots, mut workspace) = (diagonal.clone(), vec![0.0; dimension]);
        // Each finished column is in the linked list of the row of its next entry.
        let (mut list_heads, mut list_links) = (vec![None; dimension], vec![None; dimension]);
        let mut next_entries: Vec<usize> = (0..dimension).map(|column| pattern.get_range(column).start).collect();
        for column in 0..dimension {
            let mut pending: Option<usize> = list_heads[column];
            while let Some(source) = pending {
                let range = next_entries[source]..pattern.get_range(source).end;
                let multiplier = entries[range.start] * pivots[source];
                if multiplier != 0.0 {
                    for (&row, entry) in pattern.rows[range.clone()].iter().zip(&entries[range.clone()]) {
                        workspace[row as usize] += entry * multiplier;
                    }
                }
                pending = list_links[source];
                next_entries[source] += 1;
                if range.len() > 1 {
                    list_links[source] = list_heads[pattern.rows[range.start + 1] as usize].replace(source);
                }
            }
            pivots[column] -= workspace[column];
            for (&row, entry) in pattern.get_rows(column).iter().zip(&mut entries[pattern.get_range(column)]) {
                let reduced = *entry - std::mem::take(&mut workspace[row as usize]);
                *entry = if pivots[column] > 0.0 { reduced / pivots[column] } else { 0.0 };
            }
            if let Some(parent) = pattern.get_parent(column) {
                list_links[column] = list_heads[parent].replace(column);
            }
        }
        Self { pattern, diagonal, pivots, entries }
    }

    /// Whether each pivot exceeds `min_ratio` times its diagonal entry. A small ratio indicates cancellation.
    pub fn has_pivots_above(&self, min_ratio: f64) -> bool {
        self.pivots.iter().zip(&self.diagonal).all(|(&pivot, diagonal)| pivot > min_ratio * diagonal.abs())
    }

    /// Returns P⁻¹ `rhs`. Both are indexed by variable.
    pub fn solve(&self, rhs: &[f64]) -> Vec<f64> {
        let pattern = self.pattern;
        let iter_entries = |column| pattern.get_rows(column).iter().zip(&self.entries[pattern.get_range(column)]);
        let mut values: Vec<f64> = pattern.order.iter().map(|&variable| rhs[variable as usize]).collect();
        for column in 0..values.len() {
            let value = values[column];
            iter_entries(column).for_each(|(&row, entry)| values[row as usize] -= entry * value);
        }
        for column in (0..values.len()).rev() {
            let solved_sum: f64 = iter_entries(column).map(|(&row, entry)| entry * values[row as usize]).sum();
            values[column] = values[column] / self.pivots[column] - solved_sum;
        }
        pattern.positions.iter().map(|&position| values[position as usize]).collect()
    }
}
