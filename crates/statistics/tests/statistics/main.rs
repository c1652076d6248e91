//! The statistics against R's posterior and loo, and against exact answers.

mod comparison;
mod diagnostics;
mod draws;
mod marginal;
mod summary;
mod weights;

use serde::de::DeserializeOwned;

/// One section of the values that `reference/generate.R` wrote.
fn load_reference<T: DeserializeOwned>(section: &str) -> Vec<T> {
    let mut sections: serde_json::Value = serde_json::from_str(include_str!("../reference/values.json")).unwrap();
    serde_json::from_value(sections[section].take()).unwrap()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}
