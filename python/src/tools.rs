//! The commands that take no model.

use std::ffi::OsString;
use std::path::PathBuf;

use essaim::markov::{Chain, study};
use essaim::{EXAMPLES, Example, text};
use pyo3::prelude::*;

use crate::classes::Fit;
use crate::convert::{FormattedResult, from_keywords, to_python_with_text};
use crate::errors::run_detached;

#[pyfunction]
pub fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| essaim_cli::main(arguments))
}

#[pyfunction]
pub fn compare_fits(py: Python, fits: Vec<(String, Py<Fit>)>) -> PyResult<FormattedResult> {
    let fits: Vec<_> = fits.iter().map(|(name, fit)| (name.as_str(), &fit.get().0)).collect();
    to_python_with_text(py, &run_detached(py, || essaim::compare(&fits))?, text::format_comparison)
}

#[pyfunction]
pub fn analyze_markov_matrix(
    rows: Vec<Vec<f64>>,
    names: Option<Vec<String>>,
    queries: &Bound<PyAny>,
) -> PyResult<FormattedResult> {
    let (py, queries) = (queries.py(), from_keywords(queries)?);
    to_python_with_text(
        py,
        &run_detached(py, || study(&Chain::new(&rows, names)?, &queries))?,
        text::format_markov_study,
    )
}

#[pyfunction]
pub fn analyze_markov_file(path: PathBuf, queries: &Bound<PyAny>) -> PyResult<FormattedResult> {
    let (py, queries) = (queries.py(), from_keywords(queries)?);
    to_python_with_text(
        py,
        &run_detached(py, || study(&essaim::markov::read(path)?, &queries))?,
        text::format_markov_study,
    )
}

/// Unlike `os.cpu_count`, it respects the affinity mask and the cgroup's quota.
#[pyfunction]
pub fn count_available_threads() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Returns the name and description of each example.
#[pyfunction]
pub fn list_examples() -> Vec<(&'static str, &'static str)> {
    EXAMPLES.iter().map(|example| (example.name, example.about)).collect()
}

/// Returns the paths of the model and of the data.
#[pyfunction]
pub fn write_example(py: Python, name: &str, directory: PathBuf) -> PyResult<(PathBuf, PathBuf)> {
    run_detached(py, || {
        let example = Example::named(name)?;
        example.write(&directory)?;
        Ok((directory.join(Example::MODEL_FILE), directory.join(example.data_file)))
    })
}

#[pyfunction]
pub fn write_page(py: Python, html: &str, path: PathBuf) -> PyResult<()> {
    run_detached(py, || essaim::write_page(html, path))
}
