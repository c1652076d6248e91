//! The result of a run.

use std::path::PathBuf;

use essaim::{Output, Role, Variable};
use numpy::PyArray1;
use pyo3::prelude::*;
use serde::Serialize;

use crate::classes::{Data, Density, Fit};
use crate::convert::{FormattedResult, ReduceValue, from_keywords, to_python, to_python_with_text, to_reduce_value};
use crate::errors::run_detached;
use crate::progress::{run_with_progress, sample_with_progress};

/// The columns of a variable's recorded elements, and their offsets in its array.
#[derive(Serialize)]
struct Layout {
    name: String,
    extents: Vec<usize>,
    columns: Vec<usize>,
    offsets: Vec<usize>,
    is_integer: bool,
    /// For replicates, the observed value of each element.
    observed: Vec<f64>,
}

impl Layout {
    fn new(variable: Variable, outputs: &[Output]) -> Self {
        let mut is_integer = true;
        let mut observed = Vec::new();
        for &column in &variable.columns {
            let output = &outputs[column];
            is_integer &= output.whole && !matches!(output.role, Role::Pointwise(_));
            if let Role::Replicate(value) = output.role {
                observed.push(value);
            }
        }
        let Variable { name, extents, columns, places: offsets, .. } = variable;
        Self { name, extents, columns, offsets, is_integer, observed }
    }
}

#[pymethods]
impl Fit {
    #[staticmethod]
    fn open(py: Python, paths: Vec<PathBuf>) -> PyResult<Self> {
        run_detached(py, || essaim::Fit::open(&paths)).map(Self)
    }

    #[staticmethod]
    fn resume(py: Python, directory: PathBuf, extension: &Bound<PyAny>, observer: Py<PyAny>) -> PyResult<Self> {
        let extension = from_keywords(extension)?;
        sample_with_progress(py, &observer, |callback| essaim::Fit::resume(directory, &extension, callback))
    }

    #[staticmethod]
    fn merge(py: Python, parts: Vec<Py<Self>>) -> PyResult<Self> {
        let merged = run_detached(py, || {
            let fits: Vec<_> = parts.iter().map(|part| part.get().0.clone()).collect();
            essaim::Fit::merge(&fits)
        });
        merged.map(Self)
    }

    fn extend(&self, extension: &Bound<PyAny>, density: Option<&Density>, observer: Py<PyAny>) -> PyResult<Self> {
        let (py, extension) = (extension.py(), from_keywords(extension)?);
        sample_with_progress(py, &observer, |callback| {
            let Some(density) = density else { return self.0.extend(&extension, callback) };
            let mut fit = self.0.clone();
            fit.attach(density.0.clone())?;
            fit.extend(&extension, callback)
        })
    }

    fn predict(&self, new_data: &Data, options: &Bound<PyAny>) -> PyResult<Self> {
        let (py, options) = (options.py(), from_keywords(options)?);
        run_detached(py, || self.0.predict(&new_data.0, &options)).map(Self)
    }

    /// Returns `None` unless this is the fit of a model to data.
    fn compute_log_priors(&self, py: Python) -> PyResult<Option<Self>> {
        run_detached(py, || match self.0.compute_log_priors() {
            Err(essaim::Error::Results(_)) => Ok(None),
            result => result.map(|fit| Some(Self(fit))),
        })
    }

    fn find_labels(&self, py: Python) -> PyResult<Py<PyAny>> {
        to_python(py, &self.0.find_labels())
    }

    fn format_labeled_names(&self) -> Vec<String> {
        self.0.format_labeled_names()
    }

    fn update(&self, data: &Data, options: &Bound<PyAny>, observer: Py<PyAny>) -> PyResult<Self> {
        let (py, options) = (options.py(), from_keywords(options)?);
        sample_with_progress(py, &observer, |callback| self.0.update(&data.0, &options, callback))
    }

    fn measure_sensitivity(&self, py: Python, observer: Py<PyAny>) -> PyResult<FormattedResult> {
        let sensitivity = run_with_progress(py, &observer, |callback| self.0.measure_sensitivity(callback))?;
        to_python_with_text(py, &sensitivity, essaim::text::format_sensitivity)
    }

    fn cross_validate(&self, options: &Bound<PyAny>, observer: Py<PyAny>) -> PyResult<FormattedResult> {
        let (py, options) = (options.py(), from_keywords(options)?);
        let result = run_with_progress(py, &observer, |callback| self.0.cross_validate(&options, callback))?;
        to_python_with_text(py, &result, essaim::text::format_cross_validation)
    }

    fn save(&self, py: Python, directory: PathBuf) -> PyResult<()> {
        run_detached(py, || self.0.save(directory))
    }

    fn get_reasons(&self) -> &[String] {
        &self.0.verdict().reasons
    }

    fn get_warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn get_results(&self, py: Python) -> PyResult<Py<PyAny>> {
        to_python(py, &self.0.results())
    }

    fn compute_estimates(&self, py: Python, probability: f64) -> PyResult<Py<PyAny>> {
        to_python(py, &run_detached(py, || self.0.estimates(probability))?)
    }

    fn format_text(&self) -> String {
        essaim::text::format_fit(&self.0, None, false, None)
    }

    fn render_report(&self, py: Python, include_labels: bool) -> String {
        py.detach(|| if include_labels { self.0.report_with_labels() } else { self.0.report() })
    }

    /// Returns the number of chains, and the number of draws per chain.
    fn get_shape(&self) -> (usize, usize) {
        (self.0.draws().chains(), self.0.draws().length())
    }

    /// Returns the layouts of the monitored variables, the pointwise log-likelihoods and the replicates.
    fn get_layouts(&self, py: Python) -> PyResult<Py<PyAny>> {
        let to_layout = |variable| Layout::new(variable, self.0.outputs());
        let groups = [self.0.variables(), self.0.log_likelihood_variables(), self.0.replicate_variables()];
        to_python(py, &groups.map(|variables| variables.into_iter().map(to_layout).collect::<Vec<_>>()))
    }

    /// Returns these columns of the draws, concatenated.
    fn get_columns<'py>(&self, py: Python<'py>, columns: Vec<usize>) -> Bound<'py, PyArray1<f64>> {
        let columns: Vec<&[f64]> = columns.into_iter().map(|column| self.0.draws().column(column)).collect();
        PyArray1::from_vec(py, columns.concat())
    }

    fn get_weights<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray1<f64>>> {
        self.0.weights().map(|weights| PyArray1::from_slice(py, weights))
    }

    fn resample_indices<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyArray1<usize>>> {
        self.0.resampled().map(|indices| PyArray1::from_vec(py, indices))
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        run_detached(py, || essaim::Fit::from_bytes(bytes)).map(Self)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<ReduceValue<'py>> {
        to_reduce_value::<Self>(py, py.detach(|| self.0.to_bytes()))
    }
}
