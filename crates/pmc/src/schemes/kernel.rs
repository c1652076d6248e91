//! The random walk of the local scheme: a mixture of several scales, whose weights are adapted.

use std::iter::zip;

use essaim_math::{LANES, Lanes, Stream};
use essaim_optimize::select_dense_coordinates;
use essaim_target::ParameterSpace;
use serde::{Deserialize, Serialize};

use crate::Mixture;
use crate::mixture::{Component, FALLBACK_STD_DEV, Layout, Responsibilities};
use crate::particles::ParticleSet;

/// The step scales, in posterior standard deviations. With only a small one, the weights have infinite variance.
const SCALES: [f64; 4] = [0.5, 1.0, 1.5, 2.5];
/// The floor of each scale's weight (Cappé et al. 2004).
const MIN_SCALE_WEIGHT: f64 = 0.02;

/// The distribution of the step from a particle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct RandomWalkKernel {
    pub steps: Mixture,
    coordinates: Vec<usize>,
}

impl RandomWalkKernel {
    /// Steps in `coordinates`, with the covariance of the unweighted `particles`.
    pub fn new(space: &ParameterSpace, coordinates: Vec<usize>, particles: &ParticleSet) -> Self {
        let dense_coordinates: Vec<usize> =
            select_dense_coordinates(space).into_iter().filter(|coordinate| coordinates.contains(coordinate)).collect();
        let std_devs = particles.compute_moments(FALLBACK_STD_DEV).std_devs;
        let layout =
            Layout::new(space, &coordinates, &dense_coordinates, &particles.extract_particle(0), |coordinate| {
                std_devs[coordinate]
            })
            .into_increments();
        let unit_component = Component::from_particles(&layout, particles);
        let scale_component = |scale: f64| {
            let std_devs = unit_component.std_devs.iter().map(|std_dev| std_dev * scale).collect();
            Component::new(
                &layout,
                vec![0.0; layout.coordinates.len()],
                &(unit_component.lower_factor() * scale),
                &unit_component.coefficients * scale,
                std_devs,
            )
        };
        let components = SCALES.map(scale_component).into();
        Self { steps: Mixture::new(layout, components), coordinates }
    }

    /// Adds a step to each group of `points`, writes its log density, and returns the steps.
    pub fn apply_steps(
        &self,
        points: &mut ParticleSet,
        log_densities: &mut [Lanes],
        stream: &mut Stream,
    ) -> ParticleSet {
        let mut steps = ParticleSet::zeros(points.dimension, points.group_count);
        self.steps.draw(&mut steps.values, log_densities, stream);
        for group in 0..points.group_count {
            let (point, step) = (points.group_mut(group), steps.group(group));
            self.coordinates.iter().for_each(|&coordinate| point[coordinate] = point[coordinate] + step[coordinate]);
        }
        steps
    }

    /// Sets each scale's weight to the sum of its responsibilities, under the importance `weights` (Douc et al. 2007).
    pub fn update_weights(&mut self, steps: &ParticleSet, weights: &[f64]) {
        let (mut responsibilities, mut masses) = (Responsibilities::new(&self.steps), [0.0; SCALES.len()]);
        for (group, weights) in weights.as_chunks::<LANES>().0.iter().enumerate() {
            self.steps.compute_responsibilities(steps.group(group), &mut responsibilities);
            zip(&mut masses, &responsibilities.terms)
                .for_each(|(mass, term)| *mass += (term.responsibility * Lanes(*weights)).sum());
        }
        zip(&mut self.steps.components, masses)
            .for_each(|(component, mass)| component.weight = mass.max(MIN_SCALE_WEIGHT));
        self.steps.normalize_weights();
    }
}
