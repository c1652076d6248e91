//! Finite Markov chains, from a transition matrix.

use std::path::Path;

use essaim_data::Matrix;
pub use essaim_markov::{Absorption, Analysis, Chain, Class, Equilibrium, Start, State};
use essaim_math::Stream;
use serde::{Deserialize, Serialize};

use crate::options::{check_range, generate_seed};
use crate::{DataError, Error};

const MAX_PATH_LENGTH: usize = 10_000_000;

/// What [`study`] computes in addition to the structural analysis.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Questions {
    /// The name of the state at time 0. Without it or `initial_law`, the chain starts in the first state.
    pub start: Option<String>,
    /// The probability of each state at time 0.
    pub initial_law: Option<Vec<f64>>,
    /// The numbers of steps after which to compute the distribution.
    pub steps: Vec<u64>,
    /// The number of steps of a path to simulate.
    pub path: Option<usize>,
    /// The seed of the path. Without one, a random seed is drawn and recorded.
    pub seed: Option<u64>,
}

/// The result of [`study`].
#[derive(Clone, Debug, Serialize)]
pub struct Study {
    /// The communicating classes, the states and the invariant distributions.
    #[serde(flatten)]
    pub analysis: Analysis,
    /// The distribution after each requested number of steps.
    pub laws: Vec<Law>,
    /// The simulated path, as indices of states from time 0 on. Empty if no path was requested.
    pub path: Vec<usize>,
    /// The seed of the path.
    pub seed: Option<u64>,
}

/// The distribution of the state after a number of steps.
#[derive(Clone, Debug, Serialize)]
pub struct Law {
    /// The number of steps.
    pub steps: u64,
    /// The probability of each state.
    pub probabilities: Vec<f64>,
}

/// Reads a transition matrix. Its header, or else its first column, may name the states.
pub fn read(path: impl AsRef<Path>) -> Result<Chain, Error> {
    let path = path.as_ref();
    let create_error = |message: String| DataError { file: Some(path.display().to_string()), line: None, message };
    let Matrix { array, row_names, column_names } = essaim_data::read_matrix(path)?;
    if row_names.is_some() && column_names.is_some() && row_names != column_names {
        return Err(create_error("the rows and the columns must name the same states, in the same order".into()).into());
    }
    let state_count = array.extents[0];
    let extract_row = |index: usize| array.values[index..].iter().step_by(state_count).copied().collect::<Vec<f64>>();
    let rows: Vec<Vec<f64>> = (0..state_count).map(extract_row).collect();
    Ok(Chain::new(&rows, column_names.or(row_names)).map_err(|error| create_error(error.to_string()))?)
}

/// Analyzes `chain`, and computes the distributions and the path that `questions` requests.
pub fn study(chain: &Chain, questions: &Questions) -> Result<Study, Error> {
    check_range("the length of the path", questions.path, 0, MAX_PATH_LENGTH)?;
    let start = match (&questions.start, &questions.initial_law) {
        (Some(_), Some(_)) => {
            return Err(Error::Usage("give a starting state or an initial distribution, not both".into()));
        }
        (Some(name), None) => Start::State(chain.state(name)?),
        (None, Some(probabilities)) => Start::Law(probabilities),
        (None, None) => Start::State(0),
    };
    let compute_distribution = |&steps: &u64| Ok(Law { steps, probabilities: chain.law_after(start, steps)? });
    let distributions = questions.steps.iter().map(compute_distribution).collect::<Result<_, Error>>()?;
    let (mut path, mut seed) = (Vec::new(), None);
    if let Some(step_count) = questions.path {
        let path_seed = questions.seed.map_or_else(generate_seed, Ok)?;
        seed = Some(path_seed);
        let mut stream = Stream::new(path_seed);
        path.extend(chain.path(start, &mut stream)?.take(step_count + 1));
    }
    Ok(Study { analysis: chain.analyse(), laws: distributions, path, seed })
}

impl From<essaim_markov::Error> for Error {
    fn from(error: essaim_markov::Error) -> Self {
        Self::Data(DataError::new(error.to_string()))
    }
}
