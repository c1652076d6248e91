//! All generations of particles, weighted as draws from the average of their tempered distributions.

use std::iter::zip;

use essaim_math::{LANES, Lanes, columns};
use essaim_statistics::Weights;

use crate::log_space::add_log_terms;
use crate::particles::{ParticleSet, find_max, flatten_groups, sum_groups};
use crate::weights::{compute_log_weight, compute_relative_weights};

/// The smallest positive inverse temperature. It restricts the reference to the target's support.
const MIN_INVERSE_TEMPERATURE: f64 = 1e-200;
const BISECTION_COUNT: usize = 18;

/// Points with their log densities.
#[derive(Clone)]
pub(crate) struct Generation {
    pub points: ParticleSet,
    pub log_reference: Vec<Lanes>,
    /// The log of the target over the reference, which is the log likelihood if the reference is the prior.
    pub log_likelihood: Vec<Lanes>,
}

impl Generation {
    pub(super) fn new(points: ParticleSet, log_target: &[Lanes], log_reference: Vec<Lanes>) -> Self {
        let compute_ratio = |(&target, &reference)| compute_log_weight(target, reference);
        Self { points, log_likelihood: zip(log_target, &log_reference).map(compute_ratio).collect(), log_reference }
    }

    pub fn compute_log_target(&self) -> Vec<Lanes> {
        zip(&self.log_reference, &self.log_likelihood).map(|(&reference, &likelihood)| reference + likelihood).collect()
    }

    /// Copies the particles at `indices`, whose length must be a multiple of 8.
    pub fn select_particles(&self, indices: &[usize]) -> Self {
        let select_values = |values: &[Lanes]| -> Vec<Lanes> {
            let groups = indices.as_chunks::<LANES>().0.iter();
            groups.map(|group| Lanes(group.map(|index| values[index / LANES][index % LANES]))).collect()
        };
        Self {
            points: self.points.select_particles(indices),
            log_reference: select_values(&self.log_reference),
            log_likelihood: select_values(&self.log_likelihood),
        }
    }
}

pub(super) struct ParticleHistory {
    pub particles: Generation,
    /// The inverse temperature of each generation, and the log integral of its tempered density.
    temperatures: Vec<(f64, f64)>,
    /// For each particle, the log of the sum over generations of their normalized densities, over the reference's.
    log_density_sums: Vec<Lanes>,
}

/// Returns the log of a normalized tempered density, over the reference's.
fn compute_log_ratio(log_likelihood: Lanes, (inverse_temperature, log_integral): (f64, f64)) -> Lanes {
    if inverse_temperature == 0.0 { Lanes::ZERO } else { log_likelihood * inverse_temperature - log_integral }
}

impl ParticleHistory {
    /// `generation` holds draws from the reference.
    pub fn new(generation: Generation) -> Self {
        let log_density_sums = vec![Lanes::ZERO; generation.points.group_count];
        Self { particles: generation, temperatures: vec![(0.0, 0.0)], log_density_sums }
    }

    /// Adds a generation, which must have the size of the earlier ones.
    pub fn push_generation(&mut self, generation: Generation, inverse_temperature: f64, log_integral: f64) {
        let temperature = (inverse_temperature, log_integral);
        for (sum, &log_likelihood) in zip(&mut self.log_density_sums, &self.particles.log_likelihood) {
            *sum = add_log_terms(&mut [*sum, compute_log_ratio(log_likelihood, temperature)]);
        }
        self.temperatures.push(temperature);
        for &log_likelihood in &generation.log_likelihood {
            let terms = self.temperatures.iter().map(|&temperature| compute_log_ratio(log_likelihood, temperature));
            self.log_density_sums.push(add_log_terms(&mut Vec::from_iter(terms)));
        }
        self.particles.points.append(&generation.points);
        self.particles.log_reference.extend(generation.log_reference);
        self.particles.log_likelihood.extend(generation.log_likelihood);
    }

    fn compute_log_weights(&self, inverse_temperature: f64) -> Vec<Lanes> {
        let log_count = (self.temperatures.len() as f64).ln();
        zip(&self.particles.log_likelihood, &self.log_density_sums)
            .map(|(&log_likelihood, &sum)| log_likelihood * inverse_temperature - sum + log_count)
            .collect()
    }

    /// The weights for a positive `inverse_temperature`. Their mean estimates the integral of its density.
    pub fn compute_weights(&self, inverse_temperature: f64) -> Weights {
        Weights::from_logs(&flatten_groups(&self.compute_log_weights(inverse_temperature)))
    }

    fn compute_ess(&self, inverse_temperature: f64) -> f64 {
        let log_weights = self.compute_log_weights(inverse_temperature);
        let weights = compute_relative_weights(&log_weights, find_max(&log_weights).value);
        sum_groups(&weights).powi(2) / columns::dot(&weights, &weights).sum()
    }

    /// Returns the highest inverse temperature up to 1 whose weights have `min_ess`, and at least the current one.
    pub fn select_inverse_temperature(&self, min_ess: f64) -> f64 {
        if self.compute_ess(1.0) >= min_ess {
            return 1.0;
        }
        let current = self.temperatures.last().map_or(0.0, |last| last.0).max(MIN_INVERSE_TEMPERATURE);
        let (mut low, mut high) = (current, 1.0f64);
        for _ in 0..BISECTION_COUNT {
            let middle = low.sqrt() * high.sqrt();
            if self.compute_ess(middle) >= min_ess {
                low = middle;
            } else {
                high = middle;
            }
        }
        low
    }
}
