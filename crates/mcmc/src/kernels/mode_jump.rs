//! Jumps between the modes of a block of coordinates, by the affine map from one normal approximation to another.
//!
//! The map preserves a point's standardized position, so the acceptance rate depends on how alike the modes are, and
//! neither on the dimension nor on how normal they are (Tjelmeland and Hegstad 2001; Pompe et al. 2020).

use std::iter::zip;

use essaim_math::matrix::{Matrix, Vector};
use essaim_math::{LANES, Lanes, Stream};
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use crate::{ChainState, KernelStats, Transition};

/// The probability that is divided equally among the destinations, since their masses are only estimates.
const UNIFORM_PROBABILITY: f64 = 0.3;
/// Points are assigned to modes by Student densities, whose heavy tails make the assignment tolerant.
const DEGREES_OF_FREEDOM: f64 = 4.0;
/// The cost of one mode in eight lanes is a base plus a term for each entry of its covariance.
const BASE_COST_PER_MODE: f64 = 500.0;
const COST_PER_MATRIX_ENTRY: f64 = 8.0;

/// A normal approximation of one region of a block.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JumpRegion {
    /// The mean.
    pub center: Vec<f64>,
    /// The lower Cholesky factor of the covariance.
    pub covariance_factor: Matrix,
    /// The estimated log mass, up to a constant.
    pub log_mass: f64,
}

impl JumpRegion {
    fn compute_log_determinant(&self) -> f64 {
        (0..self.center.len()).map(|row| self.covariance_factor[(row, row)].ln()).sum()
    }

    fn standardize_point(&self, values: &Vector) -> Vector {
        let mut offsets = Vector::from_fn(values.len(), |row, _| values[row] - self.center[row]);
        self.covariance_factor.solve_lower_triangular_unchecked_mut(&mut offsets);
        offsets
    }
}

/// A Metropolis-Hastings step that moves a block of coordinates to another of its regions.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModeJump {
    coordinates: Vec<usize>,
    regions: Vec<JumpRegion>,
    log_determinants: Vec<f64>,
    destination_probabilities: Vec<f64>,
}

impl ModeJump {
    /// A kernel for continuous `coordinates`, with at least two `regions`.
    pub fn new(coordinates: Vec<usize>, regions: Vec<JumpRegion>) -> Self {
        let masses = normalize_log_weights(regions.iter().map(|region| region.log_mass).collect());
        let add_floor = |mass: &f64| (1.0 - UNIFORM_PROBABILITY) * mass + UNIFORM_PROBABILITY / regions.len() as f64;
        Self {
            coordinates,
            log_determinants: regions.iter().map(JumpRegion::compute_log_determinant).collect(),
            destination_probabilities: masses.iter().map(add_floor).collect(),
            regions,
        }
    }

    /// The number of regions.
    pub fn region_count(&self) -> usize {
        self.regions.len()
    }

    /// Returns the coordinates whose standard deviation differs between two regions by more than `min_ratio`.
    pub fn find_multiscale_coordinates(&self, min_ratio: f64) -> Vec<usize> {
        let is_multiscale = |&row: &usize| {
            let std_devs = self.regions.iter().map(|region| region.covariance_factor.row(row).norm());
            std_devs.clone().fold(0.0, f64::max) > min_ratio * std_devs.fold(f64::INFINITY, f64::min)
        };
        (0..self.coordinates.len()).filter(is_multiscale).map(|row| self.coordinates[row]).collect()
    }

    /// Returns the probability that `values` are assigned to each region.
    fn compute_responsibilities(&self, values: &Vector) -> Vec<f64> {
        let exponent = 0.5 * (DEGREES_OF_FREEDOM + values.len() as f64);
        let log_weights = zip(&self.regions, &self.log_determinants).map(|(region, log_determinant)| {
            let squared_distance = region.standardize_point(values).norm_squared();
            region.log_mass - log_determinant - exponent * (squared_distance / DEGREES_OF_FREEDOM).ln_1p()
        });
        normalize_log_weights(log_weights.collect())
    }

    /// Returns proposed values and the log Hastings ratio, Jacobian included, or `None` if the chain stays.
    fn propose_jump(&self, values: &Vector, stream: &mut Stream) -> Option<(Vector, f64)> {
        let responsibilities = self.compute_responsibilities(values);
        let source = draw_index(&responsibilities, stream);
        let destination = draw_index(&self.destination_probabilities, stream);
        if source == destination {
            return None;
        }
        let region = &self.regions[destination];
        let mut proposed = &region.covariance_factor * self.regions[source].standardize_point(values);
        zip(&mut proposed, &region.center).for_each(|(value, center)| *value += center);
        let forward = responsibilities[source] * self.destination_probabilities[destination];
        let backward = self.compute_responsibilities(&proposed)[destination] * self.destination_probabilities[source];
        let log_ratio = (backward / forward).ln() + self.log_determinants[destination] - self.log_determinants[source];
        log_ratio.is_finite().then_some((proposed, log_ratio))
    }
}

fn normalize_log_weights(mut weights: Vec<f64>) -> Vec<f64> {
    let max = weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    weights.iter_mut().for_each(|weight| *weight = (*weight - max).exp());
    let sum: f64 = weights.iter().sum();
    weights.iter_mut().for_each(|weight| *weight /= sum);
    weights
}

fn draw_index(probabilities: &[f64], stream: &mut Stream) -> usize {
    let mut remainder = stream.uniform();
    let index = probabilities.iter().position(|probability| {
        remainder -= probability;
        remainder < 0.0
    });
    index.unwrap_or(probabilities.len() - 1)
}

impl Transition for ModeJump {
    fn name(&self) -> &'static str {
        "mode-jump"
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        format!("Metropolis-Hastings jumps move {parameters} between {} modes or plateaus.", self.regions.len())
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        let current_log_density = state.get_log_density(target, stats);
        let (mut point, mut corrections) = (state.point.clone(), Lanes::splat(f64::NEG_INFINITY));
        for lane in 0..LANES {
            let values = Vector::from_fn(self.coordinates.len(), |row, _| point[self.coordinates[row]][lane]);
            if let Some((proposed, correction)) = self.propose_jump(&values, &mut state.stream) {
                zip(&self.coordinates, &proposed).for_each(|(&coordinate, &value)| point[coordinate][lane] = value);
                corrections[lane] = correction;
            }
        }
        let log_density = stats.evaluate_log_density(target, &point);
        state.apply_metropolis_test(&point, log_density, log_density - current_log_density + corrections, stats);
        let entry_count = self.coordinates.len().pow(2);
        stats.cost += self.regions.len() as f64 * (BASE_COST_PER_MODE + COST_PER_MATRIX_ENTRY * entry_count as f64);
    }
}
