//! Particle storage, in groups of eight SIMD lanes.

use std::iter::zip;

use essaim_math::{LANES, Lanes, columns};
use serde::{Deserialize, Serialize};

/// A standard deviation below this fraction of the mean is rounding error.
const MIN_RELATIVE_STD_DEV: f64 = 1e-14;

/// Points stored group by group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ParticleSet {
    pub dimension: usize,
    pub group_count: usize,
    pub values: Vec<Lanes>,
}

/// The marginal moments of each coordinate.
pub(crate) struct Moments {
    pub means: Vec<f64>,
    pub std_devs: Vec<f64>,
}

impl ParticleSet {
    pub fn zeros(dimension: usize, group_count: usize) -> Self {
        Self { dimension, group_count, values: vec![Lanes::ZERO; dimension * group_count] }
    }

    pub fn particle_count(&self) -> usize {
        self.group_count * LANES
    }

    pub fn group(&self, group: usize) -> &[Lanes] {
        &self.values[group * self.dimension..][..self.dimension]
    }

    pub fn group_mut(&mut self, group: usize) -> &mut [Lanes] {
        &mut self.values[group * self.dimension..][..self.dimension]
    }

    pub fn extract_particle(&self, index: usize) -> Vec<f64> {
        columns::extract_lane(self.group(index / LANES), index % LANES)
    }

    /// Copies the particles at `indices`, whose length must be a multiple of 8.
    pub fn select_particles(&self, indices: &[usize]) -> Self {
        let mut selected = Self::zeros(self.dimension, indices.len() / LANES);
        for (slot, &index) in indices.iter().enumerate() {
            for (destination, source) in zip(selected.group_mut(slot / LANES), self.group(index / LANES)) {
                destination[slot % LANES] = source[index % LANES];
            }
        }
        selected
    }

    pub fn append(&mut self, other: &Self) {
        self.group_count += other.group_count;
        self.values.extend_from_slice(&other.values);
    }

    /// Computes unweighted moments. A coordinate that is constant or overflows gets `fallback_std_dev`.
    pub fn compute_moments(&self, fallback_std_dev: f64) -> Moments {
        let compute_mean = |coordinate: usize, transform: &dyn Fn(f64) -> f64| {
            let sum: f64 = (0..self.group_count).map(|group| self.group(group)[coordinate].map(transform).sum()).sum();
            sum / self.particle_count() as f64
        };
        let moments = (0..self.dimension).map(|coordinate| {
            let mean = compute_mean(coordinate, &|value| value);
            let std_dev = compute_mean(coordinate, &|value| (value - mean).powi(2)).sqrt();
            let is_valid = std_dev > MIN_RELATIVE_STD_DEV * mean.abs() && std_dev.is_finite();
            (mean, if is_valid { std_dev } else { fallback_std_dev })
        });
        let (means, std_devs) = moments.unzip();
        Moments { means, std_devs }
    }
}

/// Returns one value for each particle.
pub(crate) fn flatten_groups(groups: &[Lanes]) -> Vec<f64> {
    let mut values = Vec::with_capacity(LANES * groups.len());
    groups.iter().for_each(|group| values.extend(group.0));
    values
}

/// The maximum of one value for each particle, and the first particle that attains it.
#[derive(Clone, Copy)]
pub(crate) struct Maximum {
    pub value: f64,
    pub index: usize,
}

pub(crate) fn find_max(groups: &[Lanes]) -> Maximum {
    let mut max = Maximum { value: f64::NEG_INFINITY, index: 0 };
    for (group, values) in groups.iter().enumerate() {
        for lane in 0..LANES {
            if values[lane] > max.value {
                max = Maximum { value: values[lane], index: group * LANES + lane };
            }
        }
    }
    max
}

pub(crate) fn sum_groups(groups: &[Lanes]) -> f64 {
    groups.iter().fold(Lanes::ZERO, |sum, &group| sum + group).sum()
}
