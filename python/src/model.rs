//! A parsed model, and the commands that take one.

use std::path::PathBuf;

use essaim::Storable;
use essaim::text;
use pyo3::prelude::*;

use crate::classes::{Data, Fit, Model, Options};
use crate::convert::{FormattedResult, ReduceValue, from_keywords, to_python_with_text, to_reduce_value};
use crate::errors::{run_detached, to_exception};
use crate::progress::{run_with_progress, sample_with_progress};

#[pymethods]
impl Model {
    #[staticmethod]
    fn parse(py: Python, text: &str) -> PyResult<Self> {
        run_detached(py, || essaim::Model::parse(text)).map(Self)
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf) -> PyResult<Self> {
        run_detached(py, || essaim::Model::read(path)).map(Self)
    }

    fn get_text(&self) -> &str {
        self.0.text()
    }

    fn run(&self, py: Python, data: &Data, options: &Options, observer: Py<PyAny>) -> PyResult<Fit> {
        sample_with_progress(py, &observer, |callback| self.0.run_watched(&data.0, &options.0, callback))
    }

    fn simulate(&self, py: Python, data: &Data, options: &Options, observer: Py<PyAny>) -> PyResult<Fit> {
        sample_with_progress(py, &observer, |callback| self.0.simulate(&data.0, &options.0, callback))
    }

    fn check(&self, py: Python, data: &Data, options: &Options, observer: Py<PyAny>) -> PyResult<FormattedResult> {
        let check = run_with_progress(py, &observer, |callback| self.0.check_watched(&data.0, &options.0, callback))?;
        to_python_with_text(py, &check, text::format_check)
    }

    fn race(
        &self,
        py: Python,
        data: &Data,
        options: &Options,
        entrants: Vec<String>,
        observer: Py<PyAny>,
    ) -> PyResult<FormattedResult> {
        let race = run_with_progress(py, &observer, |callback| self.0.race(&data.0, &options.0, &entrants, callback))?;
        to_python_with_text(py, &race, text::format_race)
    }

    fn race_series(
        &self,
        data: &Data,
        options: &Options,
        entrants: Vec<String>,
        series: (String, Vec<usize>),
        observer: &Bound<PyAny>,
    ) -> PyResult<FormattedResult> {
        let (py, (setting, values)) = (observer.py(), series);
        let series = run_with_progress(py, observer.as_unbound(), |callback| {
            self.0.race_series(&data.0, &options.0, &entrants, (&setting, &values), callback)
        })?;
        to_python_with_text(py, &series, text::format_race_series)
    }

    /// Returns the results of the convergence experiments, and their HTML report.
    fn converge(
        &self,
        data: &Data,
        options: &Options,
        sizes: &Bound<PyAny>,
        observer: Py<PyAny>,
    ) -> PyResult<(FormattedResult, String)> {
        let (py, sizes) = (sizes.py(), from_keywords(sizes)?);
        let study = run_with_progress(py, &observer, |callback| self.0.converge(&data.0, &options.0, sizes, callback))?;
        Ok((to_python_with_text(py, &study, text::format_convergence)?, study.html()))
    }

    /// Returns the simulated data, the true parameter values and the seed.
    fn simulate_data(
        &self,
        py: Python,
        data: &Data,
        observed: Vec<String>,
        options: &Options,
    ) -> PyResult<(Data, Data, u64)> {
        let simulation = run_detached(py, || {
            self.0.simulate_data_in_dialect(&data.0, &observed, options.0.seed, options.0.dialect)
        })?;
        Ok((Data(simulation.data), Data(simulation.truth), simulation.seed))
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        essaim::Model::from_bytes(bytes).map(Self).map_err(to_exception)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<ReduceValue<'py>> {
        to_reduce_value::<Self>(py, self.0.to_bytes())
    }
}
