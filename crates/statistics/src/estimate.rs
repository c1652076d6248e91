//! A number and its standard error.

use serde::{Deserialize, Serialize};

use crate::lanes::compute_mean_and_variance;
use crate::nullable::deserialize_null_as_nan;

/// A number and its standard error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The number.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub estimate: f64,
    /// Its standard error.
    #[serde(deserialize_with = "deserialize_null_as_nan")]
    pub se: f64,
}

impl Estimate {
    /// The difference from an estimate whose error is independent, such as one from another run.
    pub fn minus(self, other: Self) -> Self {
        Self { estimate: self.estimate - other.estimate, se: self.se.hypot(other.se) }
    }

    /// A multiple: −2 puts an expected log predictive density on the scale of the deviance.
    pub fn times(self, factor: f64) -> Self {
        Self { estimate: factor * self.estimate, se: factor.abs() * self.se }
    }

    /// The sum of independent terms.
    pub fn sum(terms: impl Iterator<Item = f64>) -> Self {
        let terms: Vec<f64> = terms.collect();
        Self { estimate: terms.iter().sum(), se: (compute_mean_and_variance(&terms).1 * terms.len() as f64).sqrt() }
    }
}
