//! The public API, as its users call it.

mod density;
mod directory;
mod discrete;
mod evidence;
mod gaussian_process;
mod import;
mod live_model;
mod merge;
mod modes;
mod numerical_limits;
mod pointwise;
mod predict;
mod privacy;
mod reweight;
mod stopping;
mod storage;
mod verdict;

use std::ops::ControlFlow;
use std::path::Path;

use essaim::{Data, Density, Fit, Options, Progress, read_data};

fn build_options(seed: u64) -> Options {
    Options { seed: Some(seed), threads: Some(1), ..Options::default() }
}

fn parse_data(assignments: &[&str]) -> Data {
    let assignments: Vec<String> = assignments.iter().map(ToString::to_string).collect();
    read_data(&[] as &[&Path], &assignments, None).unwrap()
}

/// A density written for one point at a time.
fn build_density(dimension: usize, log_density: impl Fn(&[f64]) -> f64 + Send + Sync + 'static) -> Density {
    Density::new(dimension, move |points, densities| {
        points.chunks(dimension).zip(densities).for_each(|(point, density)| *density = log_density(point));
        Ok(())
    })
}

/// Independent normals with means 1 and 2 and sd 1, whose integral is 2π.
fn build_normals() -> Density {
    build_density(2, |x| -0.5 * ((x[0] - 1.0).powi(2) + (x[1] - 2.0).powi(2)))
}

fn stop_after(draw_count: usize) -> impl FnMut(&Progress) -> ControlFlow<()> {
    move |progress| if progress.draws >= draw_count { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

#[track_caller]
fn assert_mean(fit: &Fit, name: &str, expected: f64) {
    let summary = fit.summary(name).unwrap();
    assert!((summary.mean - expected).abs() < 4.5 * summary.mcse, "{name}: {summary:?}, expected {expected}");
}

#[track_caller]
fn assert_reliable(fit: &Fit) {
    assert!(fit.verdict().is_reliable(), "{:?}", fit.verdict());
}

#[track_caller]
fn assert_error_contains<T: std::fmt::Debug>(result: Result<T, essaim::Error>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "{message:?} does not contain {expected:?}");
}

#[track_caller]
fn assert_same_draws(first: &Fit, second: &Fit) {
    assert_eq!(first.draws().length(), second.draws().length());
    assert!(first.draws().values() == second.draws().values());
    assert!(first.draws().log_weights() == second.draws().log_weights());
}

/// Asserts that some diagnostic of a fit matches a pattern.
macro_rules! assert_diagnostic {
    ($fit:expr, $pattern:pat $(if $guard:expr)?) => {{
        let fit = &$fit;
        let is_found = fit.diagnostics().iter().any(|diagnostic| matches!(diagnostic, $pattern $(if $guard)?));
        assert!(is_found, "{:#?}", fit.diagnostics());
    }};
}
use assert_diagnostic;
