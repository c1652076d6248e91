//! State reduction, after Grassmann, Taksar and Heyman (1985).
//!
//! States are removed from the last to the first, and their transitions are redistributed to the others. The
//! probability of leaving a state is a sum, never 1 minus the probability of staying. With no subtraction anywhere,
//! every result keeps its relative accuracy however weakly the parts of the chain are linked.

use std::iter::zip;

/// States removed in one pass over the matrix, few enough that their rows stay in the cache.
const PANEL_SIZE: usize = 32;

/// Reduces `rows` in place, and returns each state's probability of leaving when it was removed.
///
/// A row is the mean duration of a step, then the probabilities of stepping to each of `exit_count` absorbing classes,
/// then those of stepping to each state. Afterwards, up to its own column, row k describes the first move from k to an
/// exit or an earlier state. Beyond, it holds the probability of entering each later state when that one was removed.
pub(crate) fn eliminate_states(rows: &mut [Vec<f64>], exit_count: usize) -> Vec<f64> {
    let mut exit_probabilities = vec![0.0; rows.len()];
    for end in (1..=rows.len()).rev().step_by(PANEL_SIZE) {
        let start = end.saturating_sub(PANEL_SIZE);
        for state in (0..end).rev() {
            let (row, later_rows) = rows[state..].split_first_mut().expect("the state has a row");
            for removed in (start.max(state + 1)..end).rev() {
                let (leading_columns, rest) = row.split_at_mut(1 + exit_count + removed);
                add_scaled(leading_columns, rest[0], &later_rows[removed - state - 1]);
            }
            if state >= start {
                let outgoing = &mut row[..1 + exit_count + state];
                exit_probabilities[state] = outgoing[1..].iter().sum();
                outgoing.iter_mut().for_each(|value| *value /= exit_probabilities[state]);
            }
        }
    }
    exit_probabilities
}

/// Skipping a zero factor makes sparse chains fast, and keeps an infinite duration from turning into NaN.
pub(crate) fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    if factor != 0.0 {
        zip(sums, values).for_each(|(sum, value)| *sum += factor * value);
    }
}
