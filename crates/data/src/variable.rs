//! One variable of a data set: its array or deferred error, its factor levels and its source.

use serde::{Deserialize, Serialize};

use crate::{Array, DataError};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Variable {
    /// An error is deferred: only a variable that the model reads has to be valid.
    pub content: Result<Array, DataError>,
    pub levels: Option<Vec<String>>,
    pub source: Option<String>,
}

impl From<Result<Array, DataError>> for Variable {
    fn from(content: Result<Array, DataError>) -> Self {
        Self { content, levels: None, source: None }
    }
}
