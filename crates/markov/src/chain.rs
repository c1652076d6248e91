//! A validated transition matrix.

use std::collections::HashSet;

use essaim_math::matrix::Matrix;

use crate::MAX_STATES;
use crate::error::{DistributionError, Error};

/// How far from 1 a row may sum, which lets thirds be written with six decimals. Rows are then scaled to sum to 1.
pub const SUM_TOLERANCE: f64 = 2e-6;

/// A Markov chain on finitely many named states, which are indexed from 0.
#[derive(Clone, Debug)]
pub struct Chain {
    names: Vec<String>,
    /// Column i is the transition distribution of state i, so that it is contiguous.
    pub(crate) transitions: Matrix,
}

impl Chain {
    /// Validates a matrix whose entry `rows[i][j]` is the probability of a step from i to j. Without names, the states
    /// are called 1, 2, …
    pub fn new(rows: &[impl AsRef<[f64]>], names: Option<Vec<String>>) -> Result<Self, Error> {
        let state_count = rows.len();
        if state_count == 0 {
            return Err(Error::Empty);
        }
        if state_count > MAX_STATES {
            return Err(Error::TooManyStates { states: state_count });
        }
        let names = names.unwrap_or_else(|| (1..=state_count).map(|number| number.to_string()).collect());
        if names.len() != state_count {
            return Err(Error::NameCount { names: names.len(), states: state_count });
        }
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::RepeatedName { name: name.clone() });
        }
        let mut entries = Vec::new();
        for (row, name) in rows.iter().zip(&names) {
            entries.extend(validate_distribution(row.as_ref(), &names).map_err(|cause| match cause {
                DistributionError::Sum { .. } if is_column_stochastic(rows) => {
                    Error::Transposed { state: name.clone(), cause }
                }
                _ => Error::Row { state: name.clone(), cause },
            })?);
        }
        Ok(Self { names, transitions: Matrix::from_vec(state_count, state_count, entries) })
    }

    /// The names of the states, in the order of the rows.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The index of the state with this name.
    pub fn state(&self, name: &str) -> Result<usize, Error> {
        self.names
            .iter()
            .position(|candidate| candidate == name)
            .ok_or_else(|| Error::UnknownName { name: name.to_owned() })
    }

    pub(crate) fn state_count(&self) -> usize {
        self.names.len()
    }

    /// The transition distribution of a state.
    pub(crate) fn row(&self, from: usize) -> &[f64] {
        &self.transitions.as_slice()[from * self.state_count()..][..self.state_count()]
    }

    /// The states that can follow `from`.
    pub(crate) fn successors(&self, from: usize) -> impl Iterator<Item = usize> {
        self.row(from).iter().enumerate().filter(|&(_, &probability)| probability > 0.0).map(|(to, _)| to)
    }
}

/// Validates `values` as a distribution over `names`, and scales them to sum to 1.
pub(crate) fn validate_distribution(values: &[f64], names: &[String]) -> Result<Vec<f64>, DistributionError> {
    if values.len() != names.len() {
        return Err(DistributionError::Length { entries: values.len(), states: names.len() });
    }
    if let Some((&value, state)) = values.iter().zip(names).find(|&(&value, _)| !(value >= 0.0 && value.is_finite())) {
        return Err(DistributionError::Entry { state: state.clone(), value });
    }
    let sum: f64 = values.iter().sum();
    if !is_one(sum) {
        return Err(DistributionError::Sum { sum });
    }
    Ok(values.iter().map(|value| value / sum).collect())
}

fn is_one(sum: f64) -> bool {
    (sum - 1.0).abs() <= SUM_TOLERANCE
}

fn is_column_stochastic(rows: &[impl AsRef<[f64]>]) -> bool {
    (0..rows.len()).all(|column| is_one(rows.iter().filter_map(|row| row.as_ref().get(column)).sum()))
}
