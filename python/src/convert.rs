//! Conversion of values between Rust and Python.

use pyo3::PyClass;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::errors::{UsageError, to_exception};

/// A result as dicts and lists, and its text as the command line prints it.
pub type FormattedResult = (Py<PyAny>, String);

/// The return value of `__reduce__`: the class's `from_bytes`, and its argument.
pub type ReduceValue<'py> = (Bound<'py, PyAny>, (Bound<'py, PyBytes>,));

/// Deserializes keyword arguments. An error names the keyword.
pub fn from_keywords<T: DeserializeOwned>(keywords: &Bound<PyAny>) -> PyResult<T> {
    serde_path_to_error::deserialize(&mut pythonize::Depythonizer::from_object(keywords))
        .map_err(|error| UsageError::new_err(error.to_string()))
}

/// Serializes `value` as dicts and lists.
pub fn to_python(py: Python, value: &impl Serialize) -> PyResult<Py<PyAny>> {
    Ok(pythonize::pythonize(py, value)?.unbind())
}

pub fn to_python_with_text<T: Serialize>(py: Python, value: &T, format: fn(&T) -> String) -> PyResult<FormattedResult> {
    Ok((to_python(py, value)?, format(value)))
}

/// Builds the pickle of an instance of `C` from the result of its `to_bytes`.
pub fn to_reduce_value<C: PyClass>(py: Python, bytes: Result<Vec<u8>, essaim::Error>) -> PyResult<ReduceValue> {
    let bytes = bytes.map_err(to_exception)?;
    let constructor = py.get_type::<C>().getattr("from_bytes")?;
    Ok((constructor, (PyBytes::new(py, &bytes),)))
}
