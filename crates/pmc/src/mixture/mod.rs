//! The proposal: a mixture of heavy-tailed elliptical distributions, drawn and evaluated eight points at a time.

mod component;
mod cost;
mod discrete_logistic;
mod layout;
mod moments;
mod radial;
mod responsibilities;

use std::iter::zip;

use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::vector::{exp, ln};
use essaim_math::{LANES, Lanes, Mask, SimdLevel, Stream, columns};
use serde::{Deserialize, Serialize};

pub(crate) use component::Component;
pub(crate) use layout::Layout;
pub(crate) use moments::FALLBACK_STD_DEV;
pub(crate) use radial::{LAYER_COUNT, RadialDistribution};
pub(crate) use responsibilities::{ComponentTerm, Responsibilities};

use crate::flow::Flow;
use crate::grid::Grid;
use crate::log_space::add_log_terms;

const GRID_WEIGHT: f64 = 0.9;
/// Normal variates are generated faster in batches of about this many groups.
const NORMAL_BATCH_SIZE: usize = 64;
/// A component below this responsibility in every lane is omitted from the gradient.
const MIN_GRADIENT_RESPONSIBILITY: f64 = 1e-9;

/// A normalized distribution on a target's coordinates, discrete ones included.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mixture {
    pub(crate) layout: Layout,
    pub(crate) radial: RadialDistribution,
    pub(crate) components: Vec<Component>,
    /// It has [`GRID_WEIGHT`], and the components are then only defensive. Adaptation and gradients ignore it.
    pub(crate) grid: Option<Grid>,
    /// A flow with its weight, in place of a grid. The components have the remaining weight.
    pub(crate) flow: Option<(f64, Flow)>,
}

impl Mixture {
    /// Normalizes the weights of `components`.
    pub(crate) fn new(layout: Layout, components: Vec<Component>) -> Self {
        let mut mixture =
            Self { radial: RadialDistribution::new(layout.dense_count), layout, components, grid: None, flow: None };
        mixture.normalize_weights();
        mixture
    }

    pub(crate) fn normalize_weights(&mut self) {
        let weight_sum: f64 = self.components.iter().map(|component| component.weight).sum();
        self.components.iter_mut().for_each(|component| component.weight /= weight_sum);
    }

    /// The number of components.
    pub fn component_count(&self) -> usize {
        self.components.len()
    }

    /// Whether most draws come from a grid, and not from the components.
    pub fn has_grid(&self) -> bool {
        self.grid.is_some()
    }

    /// Whether most draws come from a flow, and not from the components.
    pub fn has_flow(&self) -> bool {
        self.flow.is_some()
    }

    /// Draws `log_densities.len()` groups of points, with their log densities. Discrete coordinates are within their
    /// bounds. A lane that violates a sum constraint has a log density of +∞, and so a weight of 0.
    pub fn draw(&self, points: &mut [Lanes], log_densities: &mut [Lanes], stream: &mut Stream) {
        let layout = &self.layout;
        let mut scratch = Responsibilities::new(self);
        let continuous_count = layout.continuous_count();
        let groups_per_batch = (NORMAL_BATCH_SIZE / continuous_count.max(1)).clamp(1, log_densities.len().max(1));
        let mut normals = vec![Lanes::ZERO; continuous_count * groups_per_batch];
        for (group, log_density) in log_densities.iter_mut().enumerate() {
            let point = &mut points[group * layout.dimension..][..layout.dimension];
            if group % groups_per_batch == 0 {
                columns::fill_normal(&mut normals, stream);
            }
            let noise = &mut normals[group % groups_per_batch * continuous_count..][..continuous_count];
            let scale = Lanes::from_fn(|_| self.radial.draw_scale(stream));
            noise[..layout.dense_count].iter_mut().for_each(|z| *z = *z * scale);
            let indices: [usize; LANES] = std::array::from_fn(|_| self.draw_component_index(stream));
            let mut remaining_lanes = !(self.draw_from_grid(point, stream) | self.draw_from_flow(point, stream));
            while let Some(lane) = remaining_lanes.lanes().next() {
                let lanes = remaining_lanes & Mask::from_fn(|other| indices[other] == indices[lane]);
                let component = &self.components[indices[lane]];
                component.transform_noise(layout, (noise, &mut scratch.offsets), lanes, point, stream);
                remaining_lanes = remaining_lanes & !lanes;
            }
            let is_infeasible = layout.apply_sum_constraints(point);
            let log_mixture = self.evaluate_group::<false>(point, &mut scratch);
            *log_density = is_infeasible.select(Lanes::splat(f64::INFINITY), log_mixture);
        }
    }

    /// Returns the lanes of `point` that it wrote.
    fn draw_from_grid(&self, point: &mut [Lanes], stream: &mut Stream) -> Mask {
        let Some(grid) = &self.grid else { return Mask::NONE };
        let lanes = Lanes::from_fn(|_| stream.uniform()).mask_where(|uniform| uniform < GRID_WEIGHT);
        lanes
            .lanes()
            .for_each(|lane| columns::set_lane(point, lane, &grid.draw_point(stream)[..self.layout.dimension]));
        lanes
    }

    /// Returns the lanes of `point` that it wrote.
    fn draw_from_flow(&self, point: &mut [Lanes], stream: &mut Stream) -> Mask {
        let Some((weight, flow)) = &self.flow else { return Mask::NONE };
        let lanes = Lanes::from_fn(|_| stream.uniform()).mask_where(|uniform| uniform < *weight);
        flow.draw_group(point, lanes, stream);
        lanes
    }

    fn draw_component_index(&self, stream: &mut Stream) -> usize {
        let last_index = self.components.len() - 1;
        let mut remainder = if last_index == 0 { 0.0 } else { stream.uniform() };
        let index = self.components[..last_index].iter().position(|component| {
            remainder -= component.weight;
            remainder < 0.0
        });
        index.unwrap_or(last_index)
    }

    /// Writes the log densities of consecutive groups of points.
    pub fn log_densities(&self, points: &[Lanes], log_densities: &mut [Lanes]) {
        let dimension = self.layout.dimension;
        let mut scratch = Responsibilities::new(self);
        for (group, log_density) in log_densities.iter_mut().enumerate() {
            *log_density = self.evaluate_group::<false>(&points[group * dimension..][..dimension], &mut scratch);
        }
    }

    /// Returns the log density at one point.
    pub(crate) fn evaluate_point(&self, point: &[f64]) -> f64 {
        self.evaluate_group::<false>(&columns::splat(point), &mut Responsibilities::new(self))[0]
    }

    /// Returns the log density, and writes the contribution of each component and radial layer.
    pub(crate) fn compute_responsibilities(&self, point: &[Lanes], responsibilities: &mut Responsibilities) -> Lanes {
        self.evaluate_group::<true>(point, responsibilities)
    }

    /// Adds `factor` times the gradient at the point of `responsibilities`, whose whitened coordinates it overwrites.
    pub(crate) fn add_gradient(&self, responsibilities: &mut Responsibilities, factor: f64, gradient: &mut [Lanes]) {
        let Responsibilities { whitened, terms, offsets: derivatives, .. } = responsibilities;
        let coordinate_count = self.layout.coordinates.len();
        let continuous_coordinates = &self.layout.coordinates[..self.layout.continuous_count()];
        for (index, (component, term)) in zip(&self.components, &*terms).enumerate() {
            if term.responsibility.mask_where(|responsibility| responsibility > MIN_GRADIENT_RESPONSIBILITY).any() {
                component.write_gradient(
                    term,
                    &mut whitened[index * coordinate_count..][..coordinate_count],
                    derivatives,
                );
                for (&coordinate, &derivative) in zip(continuous_coordinates, &*derivatives) {
                    gradient[coordinate] = gradient[coordinate] + derivative * factor;
                }
            }
        }
    }

    /// Without `E_STEP`, `output` is only a scratch buffer.
    fn evaluate_group<const E_STEP: bool>(&self, point: &[Lanes], output: &mut Responsibilities) -> Lanes {
        let token = SimdLevel::selected().dispatch_token();
        let log_components: Lanes =
            dispatch!(token, simd => self.evaluate_simd::<_, E_STEP>(simd, point, output).into());
        if let Some((weight, flow)) = self.flow.as_ref().filter(|_| !E_STEP) {
            return add_log_terms(&mut [flow.evaluate_group(point) + weight.ln(), log_components + (-weight).ln_1p()]);
        }
        let Some(grid) = self.grid.as_ref().filter(|_| !E_STEP) else { return log_components };
        Lanes::from_fn(|lane| match grid.evaluate_density(|coordinate| point[coordinate][lane]) {
            0.0 => log_components[lane] + (1.0 - GRID_WEIGHT).ln(),
            density => (GRID_WEIGHT * density + (1.0 - GRID_WEIGHT) * log_components[lane].exp()).ln(),
        })
    }

    #[inline(always)]
    fn evaluate_simd<S: Simd, const E_STEP: bool>(
        &self,
        simd: S,
        point: &[Lanes],
        output: &mut Responsibilities,
    ) -> f64x8<S> {
        let coordinate_count = self.layout.coordinates.len();
        let mut max_log_scale = f64x8::splat(simd, f64::MIN);
        for (index, (component, term)) in zip(&self.components, &mut output.terms).enumerate() {
            let whitened = &mut output.whitened[index * coordinate_count..][..coordinate_count];
            let (squared_distance, log_nonradial) =
                component.whiten_point(simd, &self.layout, point, (&mut output.offsets, whitened));
            let radial = self.radial.evaluate_layers(squared_distance);
            let log_scale = radial.log_scale + log_nonradial;
            max_log_scale = max_log_scale.max(log_scale);
            term.scale.store(log_scale);
            term.responsibility.store(radial.layers[0] + radial.layers[1] + radial.layers[2]);
            if E_STEP {
                term.precision_weight.store(radial.precision_weight);
                term.squared_distance.store(squared_distance);
                for (destination, layer) in zip(&mut term.layers, radial.layers) {
                    destination.store(layer);
                }
            }
        }
        let mut sum = f64x8::splat(simd, 0.0);
        for (component, term) in zip(&self.components, &mut output.terms) {
            let scale = exp(term.scale.load(simd) - max_log_scale) * component.weight;
            sum = term.responsibility.load(simd).mul_add(scale, sum);
            term.scale.store(scale);
        }
        if E_STEP {
            let inverse_sum = f64x8::splat(simd, 1.0) / sum;
            output.layers = Default::default();
            for term in &mut output.terms {
                let scale = term.scale.load(simd) * inverse_sum;
                term.responsibility.store(term.responsibility.load(simd) * scale);
                term.precision_weight.store(term.precision_weight.load(simd) * scale);
                for (layer_sum, layer) in zip(&mut output.layers, &term.layers) {
                    layer_sum.store(layer.load(simd).mul_add(scale, layer_sum.load(simd)));
                }
            }
        }
        max_log_scale + ln(sum)
    }
}
