//! Recognising a compiled target, so that a checkpoint is never resumed in other coordinates.
//!
//! A sampler's state is valid for any target with the same density as a function of the coordinates. That function
//! depends on the compiler's passes and cost model, so the fingerprint evaluates it.

use std::iter::zip;

use essaim_math::{Lanes, Stream};
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use super::Problem;

/// Allows for the rounding of other vector instructions, and is far below the effect of any reparameterisation.
const RELATIVE_TOLERANCE: f64 = 1e-9;
const PROBE_SEED: u64 = 0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TargetFingerprint {
    /// Covers the names, kinds and constraints of the coordinates.
    structure_checksum: u32,
    probe_values: Vec<f64>,
}

impl TargetFingerprint {
    pub fn new(problem: &Problem, target: &dyn Target) -> Self {
        let mut target = target.clone_box();
        let probe_values = match problem {
            Problem::Model { .. } => probe_log_density(&mut *target),
            // A user's closure may be slow or noisy, and only the bounds define its coordinates.
            _ => probe_outputs(&mut *target),
        };
        Self { structure_checksum: hash_structure(&*target), probe_values }
    }

    pub fn matches(&self, other: &Self) -> bool {
        let is_close = |(first, second): (&f64, &f64)| {
            first.total_cmp(second).is_eq() || (first / second - 1.0).abs() <= RELATIVE_TOLERANCE
        };
        self.structure_checksum == other.structure_checksum
            && self.probe_values.len() == other.probe_values.len()
            && zip(&self.probe_values, &other.probe_values).all(is_close)
    }
}

fn hash_structure(target: &dyn Target) -> u32 {
    let space = target.space();
    let mut hasher = crc32fast::Hasher::new();
    let layout = (space.continuous_count, &space.discrete_bounds, &space.sum_constraints, &space.standardised);
    hasher.update(format!("{layout:?}").as_bytes());
    for coordinate in 0..space.dimension() {
        hasher.update(target.coordinate_name(coordinate).as_bytes());
    }
    hasher.finalize()
}

/// The log density at eight seeded initial points, and a projection of the points themselves.
fn probe_log_density(target: &mut dyn Target) -> Vec<f64> {
    let mut point = vec![Lanes::ZERO; target.space().dimension()];
    target.initialize_point(&mut point, 1.0, &mut Stream::new(PROBE_SEED));
    let log_density = if target.space().gradient_cost.is_some() {
        // The gradient's program is already compiled, and that of the density alone may not be.
        let mut gradient = vec![Lanes::ZERO; target.space().continuous_count];
        target.log_density_and_gradient(&point, &mut gradient)
    } else {
        target.log_density(&point)
    };
    [log_density.0, project(&point).0].concat()
}

fn probe_outputs(target: &mut dyn Target) -> Vec<f64> {
    let point = vec![Lanes::from_fn(|lane| lane as f64); target.space().dimension()];
    let mut outputs = vec![Lanes::ZERO; target.space().output_count];
    target.write_outputs(&point, &mut Stream::new(PROBE_SEED), &mut outputs);
    project(&outputs).0.to_vec()
}

/// A sum with fixed pseudo-random weights.
fn project(values: &[Lanes]) -> Lanes {
    let mut stream = Stream::new(PROBE_SEED);
    values.iter().fold(Lanes::ZERO, |sum, &value| sum + value * stream.uniform())
}
