//! Absorption probabilities and mean absorption times of transient states.

use std::iter::{once, zip};

use serde::Serialize;

use crate::Chain;
use crate::graph::sort_by_distance;
use crate::reduction::{add_scaled, eliminate_states};

/// The absorption of a chain that starts in a transient state.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Absorption {
    /// The probability of ending in each closed class, indexed as [`crate::Analysis::classes`].
    pub probabilities: Vec<f64>,
    /// The mean number of steps until it enters one.
    pub mean_time: f64,
}

/// Each transient state, with its absorption into the `closed` classes.
pub(crate) fn compute_absorptions(chain: &Chain, closed: &[&[usize]], transient: &[usize]) -> Vec<(usize, Absorption)> {
    // In this order, no probability of leaving can underflow.
    let order = sort_by_distance(chain, &closed.concat(), transient);
    let row = |&from: &usize| {
        let transitions = chain.row(from);
        let class_probabilities = closed.iter().map(|class| class.iter().map(|&to| transitions[to]).sum());
        once(1.0).chain(class_probabilities).chain(order.iter().map(|&to| transitions[to])).collect()
    };
    let mut rows: Vec<Vec<f64>> = order.iter().map(row).collect();
    eliminate_states(&mut rows, closed.len());

    // A solution is the mean time followed by the probabilities, like the first columns of a row.
    let mut solutions: Vec<Vec<f64>> = Vec::new();
    for row in rows {
        let (direct, indirect) = row.split_at(1 + closed.len());
        let mut solution = direct.to_vec();
        zip(indirect, &solutions)
            .for_each(|(&probability, earlier_solution)| add_scaled(&mut solution, probability, earlier_solution));
        solutions.push(solution);
    }
    let to_absorption = |mut solution: Vec<f64>| Absorption { mean_time: solution.remove(0), probabilities: solution };
    zip(order, solutions.into_iter().map(to_absorption)).collect()
}
