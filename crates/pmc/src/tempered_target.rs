//! The geometric path between a mixture and a target, as a [`Target`].

use std::iter::zip;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use essaim_math::{Lanes, Mask, Stream, columns};
use essaim_target::{IndependentSites, ParameterSpace, Target};

use crate::Mixture;
use crate::mixture::Responsibilities;

/// The cost of the mixture's gradient, or of its per-site terms, relative to that of its density.
const GRADIENT_COST_FACTOR: f64 = 2.0;

/// The density πᵝ q¹⁻ᵝ, with inverse temperature β. At β = 2, its integral is the second moment of the weights.
pub(crate) struct TemperedTarget {
    target: Box<dyn Target>,
    space: ParameterSpace,
    reference: Reference,
}

/// The reference distribution q and β, which a tempered target shares with its site partitions.
struct Reference {
    mixture: Arc<Mixture>,
    inverse_temperature_bits: Arc<AtomicU64>,
    responsibilities: Responsibilities,
}

impl Reference {
    fn inverse_temperature(&self) -> f64 {
        f64::from_bits(self.inverse_temperature_bits.load(Ordering::Relaxed))
    }

    /// Returns a handle on the same mixture and β, with separate scratch buffers.
    fn clone_shared(&self) -> Self {
        Self {
            mixture: self.mixture.clone(),
            inverse_temperature_bits: self.inverse_temperature_bits.clone(),
            responsibilities: Responsibilities::new(&self.mixture),
        }
    }

    /// Returns ln q, and updates `responsibilities`.
    fn evaluate_mixture(&mut self, point: &[Lanes]) -> Lanes {
        self.mixture.compute_responsibilities(point, &mut self.responsibilities)
    }

    fn temper_log_density(&self, log_target: Lanes, log_mixture: Lanes) -> Lanes {
        let inverse_temperature = self.inverse_temperature();
        log_target * inverse_temperature + log_mixture * (1.0 - inverse_temperature)
    }
}

impl TemperedTarget {
    pub fn new(target: &dyn Target, mixture: Arc<Mixture>, inverse_temperature: f64) -> Self {
        let mut space = target.space().clone();
        space.density_cost += mixture.density_cost();
        space.gradient_cost = space.gradient_cost.map(|cost| cost + GRADIENT_COST_FACTOR * mixture.density_cost());
        let reference = Reference {
            inverse_temperature_bits: Arc::new(AtomicU64::new(inverse_temperature.to_bits())),
            responsibilities: Responsibilities::new(&mixture),
            mixture,
        };
        Self { target: target.clone_box(), space, reference }
    }

    pub fn mixture(&self) -> &Mixture {
        &self.reference.mixture
    }

    pub fn set_inverse_temperature(&mut self, inverse_temperature: f64) {
        self.reference.inverse_temperature_bits.store(inverse_temperature.to_bits(), Ordering::Relaxed);
    }

    /// Returns ln π and ln q.
    pub fn evaluate_endpoints(&mut self, point: &[Lanes]) -> (Lanes, Lanes) {
        (self.target.log_density(point), self.reference.evaluate_mixture(point))
    }
}

/// A clone has an independent inverse temperature.
impl Clone for TemperedTarget {
    fn clone(&self) -> Self {
        Self::new(&*self.target, self.reference.mixture.clone(), self.reference.inverse_temperature())
    }
}

impl Target for TemperedTarget {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }

    fn initialize_point(&mut self, point: &mut [Lanes], init_scale: f64, stream: &mut Stream) -> Mask {
        self.target.initialize_point(point, init_scale, stream)
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        let (log_target, log_mixture) = self.evaluate_endpoints(point);
        self.reference.temper_log_density(log_target, log_mixture)
    }

    fn log_densities(&mut self, points: &[Lanes], log_densities: &mut [Lanes]) {
        let mut log_mixtures = vec![Lanes::ZERO; log_densities.len()];
        self.reference.mixture.log_densities(points, &mut log_mixtures);
        self.target.log_densities(points, log_densities);
        for (log_density, log_mixture) in zip(log_densities, log_mixtures) {
            *log_density = self.reference.temper_log_density(*log_density, log_mixture);
        }
    }

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        let log_target = self.target.log_density_and_gradient(point, gradient);
        let log_mixture = self.reference.evaluate_mixture(point);
        let inverse_temperature = self.reference.inverse_temperature();
        columns::scale(gradient, Lanes::splat(inverse_temperature));
        self.reference.mixture.add_gradient(&mut self.reference.responsibilities, 1.0 - inverse_temperature, gradient);
        self.reference.temper_log_density(log_target, log_mixture)
    }

    fn write_outputs(&mut self, point: &[Lanes], stream: &mut Stream, outputs: &mut [Lanes]) {
        self.target.write_outputs(point, stream, outputs);
    }

    /// The mixture must have one component, and `coordinates` must be conditional coordinates of its layout.
    fn partition_sites(&self, coordinates: &[usize]) -> Vec<Box<dyn IndependentSites>> {
        let mut position_by_coordinate = vec![0; self.space.dimension()];
        for (position, &coordinate) in self.mixture().layout.coordinates.iter().enumerate() {
            position_by_coordinate[coordinate] = position;
        }
        let temper_sites = |sites: Box<dyn IndependentSites>| {
            let positions = sites.coordinates().iter().map(|&coordinate| position_by_coordinate[coordinate]).collect();
            Box::new(TemperedSites { sites, positions, reference: self.reference.clone_shared() }) as _
        };
        self.target.partition_sites(coordinates).into_iter().map(temper_sites).collect()
    }
}

struct TemperedSites {
    sites: Box<dyn IndependentSites>,
    /// The position of each site in the mixture's layout.
    positions: Vec<usize>,
    reference: Reference,
}

impl IndependentSites for TemperedSites {
    fn coordinates(&self) -> &[usize] {
        self.sites.coordinates()
    }

    fn log_densities(&mut self, point: &[Lanes], log_densities: &mut [Lanes]) {
        self.sites.log_densities(point, log_densities);
        self.reference.evaluate_mixture(point);
        let Reference { mixture, responsibilities, .. } = &self.reference;
        let whitened = responsibilities.whitened(0);
        for (log_density, &position) in zip(log_densities, &self.positions) {
            let log_mixture = mixture.components[0].evaluate_conditional(&mixture.layout, position, point, whitened);
            *log_density = self.reference.temper_log_density(*log_density, log_mixture);
        }
    }

    fn cost(&self) -> f64 {
        self.sites.cost() + GRADIENT_COST_FACTOR * self.reference.mixture.density_cost()
    }

    fn clone_box(&self) -> Box<dyn IndependentSites> {
        Box::new(Self {
            sites: self.sites.clone_box(),
            positions: self.positions.clone(),
            reference: self.reference.clone_shared(),
        })
    }
}
