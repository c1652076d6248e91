//! A posterior given as Python functions. `essaim.Density` validates the shapes of their results.

use essaim::CallbackError;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::classes::{Density, Fit, Options};
use crate::progress::sample_with_progress;

#[pymethods]
impl Density {
    #[new]
    fn new(
        dimension: usize,
        log_density: Py<PyAny>,
        gradient: Option<Py<PyAny>>,
        start: Option<Py<PyAny>>,
        bounds: Option<Vec<(f64, f64)>>,
        names: Option<Vec<String>>,
        cost: Option<f64>,
    ) -> Self {
        let gradient_functions = gradient.map(|gradient| (Python::attach(|py| log_density.clone_ref(py)), gradient));
        let mut density =
            essaim::Density::new(dimension, move |points, output| evaluate_batch(&log_density, points, output));
        if let Some((log_density, gradient)) = gradient_functions {
            density = density.gradient(move |points, densities, gradients| {
                evaluate_batch(&log_density, points, densities)?;
                evaluate_batch(&gradient, points, gradients)
            });
        }
        if let Some(start) = start {
            density =
                density.start(move |seed, points| fill_from_callback(points, |py, size| start.call1(py, (seed, size))));
        }
        density = bounds.into_iter().fold(density, essaim::Density::bounds);
        density = names.into_iter().fold(density, essaim::Density::names);
        Self(cost.into_iter().fold(density, essaim::Density::cost))
    }

    fn with_prior(&self, log_prior: Py<PyAny>, draw: Py<PyAny>) -> Self {
        Self(self.0.clone().prior(
            move |points, output| evaluate_batch(&log_prior, points, output),
            move |seed, points| fill_from_callback(points, |py, size| draw.call1(py, (seed, size))),
        ))
    }

    fn with_periodic(&self, indices: Vec<usize>) -> Self {
        Self(self.0.clone().periodic(indices))
    }

    fn run(&self, py: Python, options: &Options, observer: Py<PyAny>) -> PyResult<Fit> {
        sample_with_progress(py, &observer, |callback| self.0.run_watched(&options.0, callback))
    }
}

/// `function` receives a copy of `points`, which it may retain or modify.
fn evaluate_batch(function: &Py<PyAny>, points: &[f64], output: &mut [f64]) -> Result<(), CallbackError> {
    fill_from_callback(output, |py, _| function.call1(py, (PyArray1::from_slice(py, points),)))
}

fn fill_from_callback(
    output: &mut [f64],
    call: impl FnOnce(Python, usize) -> PyResult<Py<PyAny>>,
) -> Result<(), CallbackError> {
    let result = Python::attach(|py| {
        let returned = call(py, output.len())?;
        let values: PyReadonlyArray1<f64> = returned.extract(py)?;
        let values = values.as_slice()?;
        if values.len() != output.len() {
            return Err(PyValueError::new_err(format!("expected {} values, not {}", output.len(), values.len())));
        }
        output.copy_from_slice(values);
        Ok(())
    });
    Ok(result?)
}
