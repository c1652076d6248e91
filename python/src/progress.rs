//! Runs without the GIL, and acquires it periodically to check for signals and report progress.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use essaim::{Error, Progress, Watcher};
use pyo3::prelude::*;

use crate::classes::Fit;
use crate::errors::{attach_fit, to_exception};

/// Acquiring the GIL may block on another thread, so a run shorter than this never does.
const CALLBACK_INTERVAL: Duration = Duration::from_millis(100);

/// Returns the result of `task`, and the exception that interrupted it, if any.
fn run_interruptibly<T: Send>(
    py: Python,
    observer: &Py<PyAny>,
    task: impl FnOnce(&mut Watcher) -> Result<T, Error> + Send,
) -> (Result<T, Error>, Option<PyErr>) {
    py.detach(|| {
        let mut last_callback = Instant::now();
        let mut exception = None;
        let result = task(&mut |progress: &Progress| {
            if exception.is_none() && last_callback.elapsed() >= CALLBACK_INTERVAL {
                exception = notify_observer(observer, progress).err();
                last_callback = Instant::now();
            }
            if exception.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        (result, exception)
    })
}

fn notify_observer(observer: &Py<PyAny>, progress: &Progress) -> PyResult<()> {
    let remaining_seconds = progress.remaining.map(|remaining| remaining.as_secs_f64());
    let arguments = (progress.stage, progress.fraction, remaining_seconds, progress.warnings);
    Python::attach(|py| {
        py.check_signals()?;
        observer.call1(py, arguments).map(drop)
    })
}

/// Runs `task`, and reports to `observer(stage, fraction, remaining, warnings)`. An exception or a signal aborts it.
pub fn run_with_progress<T: Send>(
    py: Python,
    observer: &Py<PyAny>,
    task: impl FnOnce(&mut Watcher) -> Result<T, Error> + Send,
) -> PyResult<T> {
    match run_interruptibly(py, observer, task) {
        (result, None) => result.map_err(to_exception),
        (_, Some(exception)) => Err(exception),
    }
}

/// Like [`run_with_progress`], but attaches the partial fit to the exception that interrupts the run.
pub fn sample_with_progress(
    py: Python,
    observer: &Py<PyAny>,
    sample: impl FnOnce(&mut Watcher) -> Result<essaim::Fit, Error> + Send,
) -> PyResult<Fit> {
    match run_interruptibly(py, observer, sample) {
        (result, None) => result.map(Fit).map_err(to_exception),
        (Ok(fit), Some(exception)) => Err(attach_fit(exception, fit)),
        (Err(_), Some(exception)) => Err(exception),
    }
}
