//! The extrapolated linearly implicit Euler method, for stiff systems (Hairer and Wanner 1996, IV.9).
//!
//! Its order does not depend on an exact Jacobian, so the sensitivities use that of the states.

use essaim_math::Lanes;

use super::system::{Proposal, Step, System};

/// The order of the method: the step is taken in 1, 2, and so on up to this many substeps.
const ORDER: usize = 5;

#[derive(Default)]
pub struct ImplicitStepper {
    jacobian: Vec<Lanes>,
    /// The LU factors of I − hJ, row by row, with the reciprocal of each pivot on the diagonal.
    factors: Vec<Lanes>,
    increments: Vec<Lanes>,
    /// The last row of the Aitken-Neville table.
    table: [Vec<Lanes>; ORDER],
}

impl ImplicitStepper {
    pub fn propose_step(&mut self, system: &mut System, step: &Step, state: &[Lanes], proposal: &mut Proposal) {
        let state_count = system.state_count;
        self.jacobian.resize(state_count * state_count, Lanes::ZERO);
        self.increments.resize(state.len(), Lanes::ZERO);
        system.state_mut().copy_from_slice(state);
        system.evaluate_jacobian(step.interpolate_time(0.0), &mut self.jacobian);
        for substep_count in 1..=ORDER {
            let substep_size = step.size / substep_count as f64;
            self.factorize_iteration_matrix(state_count, substep_size);
            system.state_mut().copy_from_slice(state);
            for substep in 1..=substep_count {
                // With the time at the end of the substep, a fast state follows a forcing term without a lag.
                let time = step.interpolate_time(substep as f64 / substep_count as f64);
                system.evaluate_derivatives(time, &mut self.increments);
                self.increments.chunks_mut(state_count).for_each(|block| solve_factorized(&self.factors, block));
                for (value, &increment) in system.state_mut().iter_mut().zip(&self.increments) {
                    *value = *value + substep_size * increment;
                }
            }
            proposal.state.copy_from_slice(system.state_mut());
            self.extrapolate(substep_count, &mut proposal.state);
        }
        for (index, error) in proposal.errors.iter_mut().enumerate() {
            *error = proposal.state[index] - self.table[ORDER - 2][index];
        }
    }

    /// There is no pivoting: if the elimination is unstable, the error estimate shortens the step until it is not.
    fn factorize_iteration_matrix(&mut self, dimension: usize, step_size: Lanes) {
        self.factors.clear();
        // An infinite derivative, as of a square root at 0, is left to the error control.
        let entries = self.jacobian.iter().map(|entry| entry.map(|value| if value.is_finite() { value } else { 0.0 }));
        self.factors.extend(entries.map(|entry| -entry * step_size));
        for pivot in 0..dimension {
            let (pivot_row, lower_rows) = self.factors[pivot * dimension..].split_at_mut(dimension);
            pivot_row[pivot] = (pivot_row[pivot] + 1.0).map(f64::recip);
            for row in lower_rows.chunks_mut(dimension) {
                row[pivot] = row[pivot] * pivot_row[pivot];
                (pivot + 1..dimension).for_each(|column| row[column] = row[column] - row[pivot] * pivot_row[column]);
            }
        }
    }

    /// Adds the result of `substep_count` substeps to the table, and replaces it by the best extrapolation.
    fn extrapolate(&mut self, substep_count: usize, estimate: &mut [Lanes]) {
        for order in 1..substep_count {
            let weight = (substep_count - order) as f64 / order as f64;
            for (value, stored) in estimate.iter_mut().zip(&mut self.table[order - 1]) {
                let previous = std::mem::replace(stored, *value);
                *value = *value + (*value - previous) * weight;
            }
        }
        estimate.clone_into(&mut self.table[substep_count - 1]);
    }
}

fn solve_factorized(factors: &[Lanes], vector: &mut [Lanes]) {
    let dimension = vector.len();
    for (index, row) in factors.chunks(dimension).enumerate() {
        vector[index] = (0..index).fold(vector[index], |sum, column| sum - row[column] * vector[column]);
    }
    for (index, row) in factors.chunks(dimension).enumerate().rev() {
        let sum = (index + 1..dimension).fold(vector[index], |sum, column| sum - row[column] * vector[column]);
        vector[index] = sum * row[index];
    }
}
