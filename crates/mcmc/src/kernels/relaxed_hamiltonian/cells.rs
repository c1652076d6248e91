//! A partition of real space into one cell for each integer point.
//!
//! With the negated Hessian of the counts as L D Lᵀ, the cells are unit cubes in the coordinates Lᵀ x (Babai's
//! nearest-plane rounding). The counts are nearly independent there, and a sum that the data determine precisely is
//! rounded once, not once for each of its parts. Any unit triangular L gives a valid partition.

use std::collections::BTreeMap;

use essaim_math::Lanes;
use serde::{Deserialize, Serialize};

/// An entry is dropped if it is below this fraction of the geometric mean of its diagonal entries.
const DROP_TOLERANCE: f64 = 0.02;
/// The Hessian need not be definite. These fractions of its diagonal are added in turn, until every pivot retains half
/// of what was added.
const DIAGONAL_SHIFTS: [f64; 5] = [0.01, 0.03, 0.1, 0.3, 1.0];
/// Only the largest entries of a column are retained.
const MAX_COLUMN_LENGTH: usize = 24;
const MIN_DIAGONAL: f64 = 1e-12;

/// The lower triangle of a symmetric matrix, by columns, each from its diagonal entry.
pub type SparseColumns = Vec<BTreeMap<usize, f64>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cells {
    /// The rows and values of the entries of L below its diagonal.
    columns: Vec<Vec<(usize, f64)>>,
}

impl Cells {
    /// Factorizes `precision` incompletely, and also returns D.
    pub fn factorize(precision: &SparseColumns) -> (Self, Vec<f64>) {
        let get_diagonal = |(index, column): (usize, &BTreeMap<usize, f64>)| {
            column.get(&index).map_or(0.0, |entry| entry.abs()).max(MIN_DIAGONAL)
        };
        let diagonal: Vec<f64> = precision.iter().enumerate().map(get_diagonal).collect();
        let factors =
            DIAGONAL_SHIFTS.into_iter().find_map(|shift| Self::factorize_shifted(precision.clone(), &diagonal, shift));
        factors.unwrap_or_else(|| (Self { columns: vec![Vec::new(); diagonal.len()] }, diagonal))
    }

    fn factorize_shifted(mut precision: SparseColumns, diagonal: &[f64], shift: f64) -> Option<(Self, Vec<f64>)> {
        for (index, column) in precision.iter_mut().enumerate() {
            column.insert(index, (1.0 + shift) * diagonal[index]);
        }
        let (mut columns, mut pivots) = (Vec::new(), Vec::new());
        for index in 0..precision.len() {
            let mut column = std::mem::take(&mut precision[index]);
            let pivot = column.remove(&index).filter(|&pivot| pivot >= 0.5 * shift * diagonal[index])?;
            let compute_strength = |&(row, entry): &(usize, f64)| entry.abs() / (pivot * diagonal[row]).sqrt();
            let mut entries: Vec<(usize, f64)> =
                column.into_iter().filter(|entry| compute_strength(entry) > DROP_TOLERANCE).collect();
            entries.sort_by(|a, b| compute_strength(b).total_cmp(&compute_strength(a)));
            entries.truncate(MAX_COLUMN_LENGTH);
            for &(first, first_entry) in &entries {
                for &(second, second_entry) in entries.iter().filter(|&&(second, _)| second >= first) {
                    *precision[first].entry(second).or_default() -= first_entry * second_entry / pivot;
                }
            }
            columns.push(entries.into_iter().map(|(row, entry)| (row, entry / pivot)).collect());
            pivots.push(pivot);
        }
        Some((Self { columns }, pivots))
    }

    pub fn count_entries(&self) -> usize {
        self.columns.iter().map(Vec::len).sum()
    }

    #[inline]
    fn dot_column(&self, index: usize, values: &[Lanes]) -> Lanes {
        self.columns[index].iter().fold(Lanes::ZERO, |sum, &(row, entry)| sum + values[row] * entry)
    }

    /// Overwrites x with Lᵀ x.
    pub fn convert_from_counts(&self, values: &mut [Lanes]) {
        for index in 0..values.len() {
            values[index] = values[index] + self.dot_column(index, values);
        }
    }

    /// Overwrites Lᵀ x with x.
    pub fn convert_to_counts(&self, values: &mut [Lanes]) {
        for index in (0..values.len()).rev() {
            values[index] = values[index] - self.dot_column(index, values);
        }
    }

    /// Overwrites Lᵀ x with the integer point whose cell contains x.
    pub fn round_to_counts(&self, values: &mut [Lanes]) {
        for index in (0..values.len()).rev() {
            values[index] = (values[index] - self.dot_column(index, values) + 0.5).map(f64::floor);
        }
    }

    /// Overwrites a gradient in x with the gradient in Lᵀ x.
    pub fn convert_gradient(&self, gradient: &mut [Lanes]) {
        for (index, column) in self.columns.iter().enumerate() {
            let derivative = gradient[index];
            column.iter().for_each(|&(row, entry)| gradient[row] = gradient[row] - derivative * entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three counts of precision 0.1, whose sum has precision 4.
    fn factorize_precise_sum() -> (Cells, Vec<f64>) {
        let build_column = |column| (column..3).map(|row| (row, if row == column { 4.1 } else { 4.0 })).collect();
        Cells::factorize(&(0..3).map(build_column).collect())
    }

    #[test]
    fn confines_precise_sum_to_one_pivot() {
        let (_, pivots) = factorize_precise_sum();
        assert!(pivots[0] > 4.0 && pivots[1..].iter().all(|pivot| (0.1..0.3).contains(pivot)), "{pivots:?}");
    }

    #[test]
    fn rounds_whole_cell_to_its_point() {
        let (cells, _) = factorize_precise_sum();
        let counts = [7.0, 0.0, 31.0].map(Lanes::splat);
        let mut values = counts;
        cells.convert_from_counts(&mut values);
        for (index, value) in values.iter_mut().enumerate() {
            *value = *value + Lanes::from_fn(|lane| if lane >> index & 1 == 0 { -0.499 } else { 0.499 });
        }
        cells.round_to_counts(&mut values);
        assert_eq!(values, counts);
    }
}
