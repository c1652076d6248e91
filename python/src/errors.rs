//! Conversion of the engine's errors to Python exceptions.

use essaim::Error;
use pyo3::import_exception;
use pyo3::prelude::*;

use crate::classes::Fit;

import_exception!(essaim._errors, DataError);
import_exception!(essaim._errors, FileError);
import_exception!(essaim._errors, ModelError);
import_exception!(essaim._errors, ResultsError);
import_exception!(essaim._errors, SamplingError);
import_exception!(essaim._errors, UsageError);

/// Converts an error. An exception from a user's callback is returned unchanged.
pub fn to_exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Model(_) => ModelError::new_err(message),
        Error::Data(_) => DataError::new_err(message),
        Error::Usage(_) => UsageError::new_err(message),
        Error::File { .. } => FileError::new_err(message),
        Error::Results(_) => ResultsError::new_err(message),
        Error::Callback(cause) => {
            cause.downcast().map_or_else(|_| SamplingError::new_err(message), |exception| *exception)
        }
        Error::Unsaved { fit, cause } => attach_fit(to_exception(*cause), *fit),
        _ => SamplingError::new_err(message),
    }
}

/// Stores `fit` on `exception`, so that its draws are not lost.
pub fn attach_fit(exception: PyErr, fit: essaim::Fit) -> PyErr {
    let result = Python::attach(|py| {
        let module = py.import("essaim._fit")?;
        module.call_method1("attach_partial_fit", (exception.value(py), Fit(fit))).map(drop)
    });
    result.err().unwrap_or(exception)
}

/// Runs `task` without the GIL, and converts its error.
pub fn run_detached<T: Send>(py: Python, task: impl FnOnce() -> Result<T, Error> + Send) -> PyResult<T> {
    py.detach(task).map_err(to_exception)
}
