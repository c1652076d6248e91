//! Validation errors for a transition matrix or an initial distribution.

use crate::MAX_STATES;

/// An invalid input.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the error messages document the variants")]
pub enum Error {
    #[error("the transition matrix has no rows")]
    Empty,
    #[error("the matrix has {states} rows, but at most {MAX_STATES} states can be analysed")]
    TooManyStates { states: usize },
    #[error("there are {names} state names for {states} rows")]
    NameCount { names: usize, states: usize },
    #[error("two states are named `{name}`")]
    RepeatedName { name: String },
    #[error("no state is named `{name}`")]
    UnknownName { name: String },
    #[error("there is no state at index {index}: the chain has {states} states")]
    UnknownIndex { index: usize, states: usize },
    #[error("row `{state}` {cause}")]
    Row { state: String, cause: DistributionError },
    #[error("row `{state}` {cause}; the columns do sum to 1, so the matrix may need transposing")]
    Transposed { state: String, cause: DistributionError },
    #[error("the initial distribution {0}")]
    Start(DistributionError),
}

/// Why a vector is not a distribution over the states.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the error messages document the variants")]
pub enum DistributionError {
    #[error("has length {entries}, but there are {states} states")]
    Length { entries: usize, states: usize },
    #[error("gives state `{state}` the value {value}, which is not a probability")]
    Entry { state: String, value: f64 },
    #[error("sums to {}, not to 1", round_for_display(*.sum))]
    Sum { sum: f64 },
}

/// Rounds to 12 significant digits, to display 0.7 + 0.2 as 0.9.
fn round_for_display(sum: f64) -> f64 {
    format!("{sum:.11e}").parse().unwrap_or(sum)
}
