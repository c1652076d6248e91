//! The classic variates and Monte Carlo integrals, on Python functions of one number.

use essaim::Stream;
use essaim::variates::{self, Error};
use essaim_statistics::{Draws, Summariser, Weights};
use numpy::PyArray1;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

use crate::errors::SamplingError;

type Vector<'py> = Bound<'py, PyArray1<f64>>;
/// A number and its standard error.
type Estimate = (f64, f64);

fn to_exception(error: Error<PyErr>) -> PyErr {
    match error {
        Error::Function(exception) => exception,
        error => SamplingError::new_err(error.to_string()),
    }
}

/// Checks for signals first, since a function written in C does not.
fn call_function(function: &Bound<PyAny>, value: f64) -> PyResult<f64> {
    function.py().check_signals()?;
    function.call1((value,))?.extract()
}

fn collect_draws(py: Python, size: usize, mut next: impl FnMut() -> PyResult<f64>) -> PyResult<Vector> {
    let mut values = Vec::new();
    values.try_reserve_exact(size).map_err(|_| PyMemoryError::new_err(format!("cannot allocate {size} draws")))?;
    for _ in 0..size {
        values.push(next()?);
    }
    Ok(PyArray1::from_vec(py, values))
}

#[pyfunction]
pub fn sample_by_inversion<'py>(quantile: &Bound<'py, PyAny>, size: usize, seed: u64) -> PyResult<Vector<'py>> {
    let mut stream = Stream::new(seed);
    collect_draws(quantile.py(), size, || {
        variates::by_inversion(&mut stream, |probability| call_function(quantile, probability))
    })
}

#[pyfunction]
pub fn sample_box_muller(py: Python, size: usize, seed: u64) -> PyResult<Vector> {
    let mut stream = Stream::new(seed);
    let mut normals = std::iter::repeat_with(|| variates::box_muller(&mut stream)).flatten();
    collect_draws(py, size, || Ok(normals.next().unwrap_or(f64::NAN)))
}

#[pyfunction]
pub fn sample_sum_of_twelve(py: Python, size: usize, seed: u64) -> PyResult<Vector> {
    let mut stream = Stream::new(seed);
    collect_draws(py, size, || Ok(variates::sum_of_twelve(&mut stream)))
}

/// Returns the draws and the acceptance rate.
#[pyfunction]
pub fn accept_reject<'py>(
    f: &Bound<'py, PyAny>,
    g: &Bound<'py, PyAny>,
    draw: &Bound<'py, PyAny>,
    constant: f64,
    size: usize,
    seed: u64,
) -> PyResult<(Vector<'py>, f64)> {
    let propose = |_: &mut Stream| draw.call0()?.extract();
    let accepted = variates::accept_reject(
        &mut Stream::new(seed),
        size,
        |y| call_function(f, y),
        |y| call_function(g, y),
        propose,
        constant,
    )
    .map_err(to_exception)?;
    let rate = accepted.acceptance_rate();
    Ok((PyArray1::from_vec(f.py(), accepted.draws), rate))
}

/// The user's functions have their own generator, so the stream is unused.
fn estimate_mean(size: usize, mut next: impl FnMut() -> PyResult<f64>) -> PyResult<Estimate> {
    let average = variates::monte_carlo(&mut Stream::new(0), size as u64, |_| next()).map_err(to_exception)?;
    Ok((average.mean, average.standard_error))
}

#[pyfunction]
pub fn estimate_by_monte_carlo(draw_h: &Bound<PyAny>, size: usize) -> PyResult<Estimate> {
    estimate_mean(size, || draw_h.call0()?.extract())
}

/// Returns the unnormalized and self-normalized estimates, the ESS and Pareto k.
///
/// `draw()` returns a value of h and its log weight.
#[pyfunction]
pub fn estimate_by_importance_sampling(draw: &Bound<PyAny>, size: usize) -> PyResult<(Estimate, Estimate, f64, f64)> {
    let pairs = (0..size).map(|_| draw.call0()?.extract::<(f64, f64)>());
    let (values, log_weights): (Vec<f64>, Vec<f64>) = pairs.collect::<PyResult<_>>()?;
    // Weights are divided by their maximum, since those of an unnormalized target may all overflow.
    let max_log_weight = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut terms =
        values.iter().zip(&log_weights).map(|(value, log_weight)| value * (log_weight - max_log_weight).exp());
    let (mean, se) = estimate_mean(size, || Ok(terms.next().unwrap_or(f64::NAN)))?;
    let weights = Weights::from_logs(&log_weights);
    let summary = Summariser::default().summarise(Draws::Weighted(&values, &weights));
    let max_weight = max_log_weight.exp();
    Ok(((mean * max_weight, se * max_weight), (summary.mean, summary.mcse), weights.ess(), weights.pareto_k()))
}
