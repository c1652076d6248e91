//! Low-dimensional blocks of a posterior, each of which is a target of its own for the mode search.

use std::collections::HashMap;
use std::iter::zip;

use essaim_math::{Lanes, Mask, Stream, columns};
use essaim_target::{Component, ParameterSpace, Prior, Target};

use crate::thresholds::modes;

/// The density of some coordinates, with all others fixed.
struct ConditionalDensity {
    target: Box<dyn Target>,
    coordinates: Vec<usize>,
    point: Vec<Lanes>,
    gradient: Vec<Lanes>,
}

impl Component for ConditionalDensity {
    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn log_density_and_gradient(&mut self, values: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        zip(&self.coordinates, values).for_each(|(&coordinate, &value)| self.point[coordinate] = value);
        let log_density = self.target.log_density_and_gradient(&self.point, &mut self.gradient);
        zip(&self.coordinates, gradient).for_each(|(&coordinate, derivative)| *derivative = self.gradient[coordinate]);
        log_density
    }

    fn cost(&self) -> f64 {
        self.target.space().gradient_cost.unwrap_or(0.0)
    }

    fn clone_box(&self) -> Box<dyn Component> {
        Box::new(Self {
            target: self.target.clone_box(),
            coordinates: self.coordinates.clone(),
            point: self.point.clone(),
            gradient: self.gradient.clone(),
        })
    }
}

/// Returns the conditional densities at `origin` of the blocks to search among the coordinates outside `components`.
pub(super) fn build_conditional_densities(
    target: &dyn Target,
    components: &[Box<dyn Component>],
    origin: &[f64],
) -> Vec<Box<dyn Component>> {
    let space = target.space();
    let mut is_candidate = vec![space.gradient_cost.is_some(); space.continuous_count];
    let covered = components.iter().flat_map(|component| component.coordinates()).chain(&space.discontinuous);
    covered.copied().chain(space.standardised.clone()).for_each(|coordinate| is_candidate[coordinate] = false);
    let mut coordinates: Vec<usize> = (0..space.continuous_count).filter(|&index| is_candidate[index]).collect();
    if coordinates.len() > modes::MAX_DIMENSION {
        coordinates.retain(|&coordinate| target.find_prior(coordinate).is_some());
        sort_by_variable_size(target, &mut coordinates);
    }
    let build_density = |block: &[usize]| -> Box<dyn Component> {
        Box::new(ConditionalDensity {
            target: target.clone_box(),
            coordinates: block.to_vec(),
            point: columns::splat(origin),
            gradient: vec![Lanes::ZERO; space.continuous_count],
        })
    };
    let block_cost = modes::GRADIENTS_PER_BLOCK * space.gradient_cost.unwrap_or(0.0);
    let block_count = (1.0 + modes::EXTRA_BLOCK_BUDGET / block_cost) as usize;
    coordinates.chunks(modes::MAX_DIMENSION).take(block_count).map(build_density).collect()
}

/// Puts scalars and short vectors first, since long vectors are mostly the coefficients of a linear predictor.
fn sort_by_variable_size(target: &dyn Target, coordinates: &mut [usize]) {
    let get_variable = |coordinate| target.coordinate_name(coordinate).split('[').next().unwrap_or("").to_owned();
    let mut sizes: HashMap<String, usize> = HashMap::new();
    coordinates.iter().for_each(|&coordinate| *sizes.entry(get_variable(coordinate)).or_default() += 1);
    coordinates.sort_by_cached_key(|&coordinate| sizes[&get_variable(coordinate)]);
}

/// A block as a target. It has no outputs.
pub(super) struct BlockTarget {
    space: ParameterSpace,
    density: Box<dyn Component>,
    priors: Vec<Option<Box<dyn Prior>>>,
    /// The chains' values, which are the first initial point. Later ones are around the centers of the priors.
    chain_values: Vec<Lanes>,
    has_used_chain_values: bool,
}

impl BlockTarget {
    pub fn new(parent: &dyn Target, density: Box<dyn Component>, chain_values: Vec<Lanes>) -> Self {
        let space = ParameterSpace {
            continuous_count: chain_values.len(),
            density_cost: density.cost(),
            gradient_cost: Some(density.cost()),
            ..ParameterSpace::default()
        };
        let priors = density.coordinates().iter().map(|&coordinate| parent.find_prior(coordinate)).collect();
        Self { space, density, priors, chain_values, has_used_chain_values: false }
    }
}

impl Target for BlockTarget {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(Self {
            space: self.space.clone(),
            density: self.density.clone_box(),
            priors: (0..self.priors.len()).map(|coordinate| self.find_prior(coordinate)).collect(),
            chain_values: self.chain_values.clone(),
            has_used_chain_values: self.has_used_chain_values,
        })
    }

    fn initialize_point(&mut self, point: &mut [Lanes], init_scale: f64, stream: &mut Stream) -> Mask {
        point.copy_from_slice(&self.chain_values);
        if std::mem::replace(&mut self.has_used_chain_values, true) {
            for (value, prior) in zip(&mut *point, &self.priors) {
                let center = prior.as_ref().map_or(*value, |prior| Lanes::splat(prior.center()));
                *value = center + Lanes::from_fn(|_| init_scale * stream.normal());
            }
        }
        self.log_density(point).mask_where(f64::is_finite)
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        self.density.log_density_and_gradient(point, &mut vec![Lanes::ZERO; point.len()])
    }

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        self.density.log_density_and_gradient(point, gradient)
    }

    fn write_outputs(&mut self, _: &[Lanes], _: &mut Stream, _: &mut [Lanes]) {}

    fn find_prior(&self, coordinate: usize) -> Option<Box<dyn Prior>> {
        self.priors[coordinate].as_ref().map(|prior| prior.clone_box())
    }
}
