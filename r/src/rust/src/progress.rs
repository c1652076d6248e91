//! Periodic callbacks into R, to check for interrupts and report progress.

use std::ops::ControlFlow;
use std::time::Duration;

use essaim::{Error, Progress, Watcher};
use savvy::{FunctionArgs, FunctionSexp, Sexp};

use crate::error::Result;
use crate::request::Request;

const CALLBACK_INTERVAL: Duration = Duration::from_millis(100);

/// Runs while `observer(stage, elapsed, remaining)` returns `TRUE`.
pub fn run_with_progress<T>(
    request: &Request,
    run: impl FnOnce(&mut Watcher) -> std::result::Result<T, Error>,
) -> Result<T> {
    let observer = FunctionSexp::try_from(request.get_field("observer"))?;
    let (mut last_callback, mut should_continue) = (Duration::ZERO, Ok(true));
    let result = run(&mut |progress: &Progress| {
        if matches!(should_continue, Ok(true)) && progress.elapsed >= last_callback + CALLBACK_INTERVAL {
            last_callback = progress.elapsed;
            should_continue = notify_observer(&observer, progress);
        }
        if matches!(should_continue, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    // Once R has begun to unwind, nothing may allocate R memory until the unwind resumes.
    should_continue?;
    Ok(result?)
}

fn notify_observer(observer: &FunctionSexp, progress: &Progress) -> savvy::Result<bool> {
    let mut arguments = FunctionArgs::new();
    arguments.add("", progress.stage)?;
    arguments.add("", progress.elapsed.as_secs_f64())?;
    arguments.add("", progress.remaining.map_or(f64::NAN, |remaining| remaining.as_secs_f64()))?;
    Sexp(observer.call(arguments)?.inner()).try_into()
}
