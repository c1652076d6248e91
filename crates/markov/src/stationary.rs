//! The stationary distribution of a closed class.

use std::iter::{once, zip};

use serde::Serialize;

use crate::Chain;
use crate::graph::sort_by_distance;
use crate::reduction::eliminate_states;

/// Opposite flows that differ by less than this, relatively, are in balance.
const BALANCE_TOLERANCE: f64 = 1e-9;

/// The stationary distribution of a closed class.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Equilibrium {
    /// The probability of each of [`crate::Class::states`].
    pub invariant_law: Vec<f64>,
    /// Whether detailed balance holds: the imbalance is at most 10⁻⁹.
    pub reversible: bool,
    /// The maximum difference between the flows πᵢPᵢⱼ and πⱼPⱼᵢ, relative to the greater of the two.
    pub imbalance: f64,
}

/// `class` must be closed, and its states in ascending order.
pub(crate) fn compute_equilibrium(chain: &Chain, class: &[usize]) -> Equilibrium {
    // In this order, no probability of leaving can underflow.
    let order = [&class[..1], &sort_by_distance(chain, &class[..1], &class[1..])].concat();
    let row = |&from: &usize| once(1.0).chain(order.iter().map(|&to| chain.row(from)[to])).collect();
    let mut rows: Vec<Vec<f64>> = order.iter().map(row).collect();
    let exit_probabilities = eliminate_states(&mut rows, 0);

    let mut weights = vec![ExtendedFloat::new(1.0, 0)];
    for (state, &exit_probability) in exit_probabilities.iter().enumerate().skip(1) {
        let inflows: Vec<_> = zip(&weights, &rows).map(|(weight, row)| weight.multiply(row[1 + state])).collect();
        weights.push(ExtendedFloat::sum(&inflows).divide(ExtendedFloat::new(exit_probability, 0)));
    }
    let total = ExtendedFloat::sum(&weights);
    let mut masses: Vec<_> = zip(order, weights).collect();
    masses.sort_unstable_by_key(|&(state, _)| state);

    let imbalance = compute_imbalance(chain, &masses);
    Equilibrium {
        invariant_law: masses.iter().map(|(_, weight)| weight.divide(total).to_f64()).collect(),
        reversible: imbalance <= BALANCE_TOLERANCE,
        imbalance,
    }
}

fn compute_imbalance(chain: &Chain, masses: &[(usize, ExtendedFloat)]) -> f64 {
    let mut max_imbalance = 0f64;
    for (position, &(first, first_weight)) in masses.iter().enumerate() {
        for &(second, second_weight) in &masses[..position] {
            let (forward, backward) = (chain.row(first)[second], chain.row(second)[first]);
            if forward > 0.0 || backward > 0.0 {
                let ratio = first_weight.multiply(forward).divide(second_weight.multiply(backward)).to_f64();
                max_imbalance = max_imbalance.max(1.0 - ratio.min(ratio.recip()));
            }
        }
    }
    max_imbalance
}

/// A non-negative float with an extended exponent range. The weights of a random walk with drift span thousands of
/// powers of two, and may increase again after decreasing that far.
#[derive(Clone, Copy)]
struct ExtendedFloat {
    fraction: f64,
    exponent: i32,
}

impl ExtendedFloat {
    fn new(value: f64, exponent: i32) -> Self {
        let (fraction, value_exponent) = libm::frexp(value);
        Self { fraction, exponent: exponent + value_exponent }
    }

    fn to_f64(self) -> f64 {
        libm::scalbn(self.fraction, self.exponent)
    }

    fn multiply(self, factor: f64) -> Self {
        let factor = Self::new(factor, self.exponent);
        Self { fraction: self.fraction * factor.fraction, ..factor }
    }

    fn divide(self, divisor: Self) -> Self {
        Self::new(self.fraction / divisor.fraction, self.exponent - divisor.exponent)
    }

    fn sum(terms: &[Self]) -> Self {
        let max_exponent = terms.iter().filter(|term| term.fraction > 0.0).map(|term| term.exponent).max().unwrap_or(0);
        Self::new(
            terms.iter().map(|term| libm::scalbn(term.fraction, term.exponent - max_exponent)).sum(),
            max_exponent,
        )
    }
}
