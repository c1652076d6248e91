//! A proposal for posteriors that no small mixture of ellipses covers: a mixture of sparse triangular transport maps.
//!
//! In one map, each coordinate is a location plus a scale times a residual. The location and the log scale are sparse
//! polynomials of earlier coordinates (Baptista, Marzouk and Zahm 2024), which follow ridges and funnels. The residuals
//! are independent mixtures of normals, which follow skewness and modes that form a product. Other modes get a map each.
//!
//! Every part is selected by a penalized likelihood, so a few hundred effective draws fit dozens of coordinates.

mod clustering;
mod map;
mod ordering;
mod regression;
mod residual;
mod sample;

use std::iter::zip;

use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use serde::{Deserialize, Serialize};

use crate::log_space::add_log_terms;
use crate::particles::ParticleSet;
use crate::resampling::draw_index;
use map::TriangularMap;
use sample::ColumnSample;

/// The cost of evaluating one map, for each coordinate of a group.
const COORDINATE_COST_NS: f64 = 120.0;
/// The cost of a fit, for each pair of coordinates of a group.
const FIT_COST_NS: f64 = 100.0;

/// A normalized distribution on continuous coordinates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Flow {
    dimension: usize,
    weights: Vec<f64>,
    maps: Vec<TriangularMap>,
}

impl Flow {
    /// Fits equally weighted `points`, which are worth `ess` independent draws. Also returns the points of each map.
    pub fn fit(points: &ParticleSet, ess: f64) -> (Self, Vec<ParticleSet>) {
        let clusters = clustering::fit_clusters(ColumnSample::from_particles(points, ess));
        let weights = clusters.iter().map(|cluster| cluster.weight).collect();
        let (maps, members) = clusters.into_iter().map(|cluster| (cluster.map, cluster.sample.to_particles())).unzip();
        (Self { dimension: points.dimension, weights, maps }, members)
    }

    pub fn map_count(&self) -> usize {
        self.maps.len()
    }

    pub fn estimate_fit_cost(points: &ParticleSet) -> f64 {
        FIT_COST_NS * (points.group_count * points.dimension * points.dimension) as f64
    }

    /// The cost of evaluating the density at one group.
    pub fn density_cost(&self) -> f64 {
        COORDINATE_COST_NS * (self.dimension * self.maps.len()) as f64
    }

    pub fn evaluate_group(&self, point: &[Lanes]) -> Lanes {
        add_log_terms(&mut self.evaluate_maps(point).0)
    }

    /// Returns the log of each map's term of the density, and the residuals of `point` under each map.
    fn evaluate_maps(&self, point: &[Lanes]) -> (Vec<Lanes>, Vec<Vec<Lanes>>) {
        let evaluate_map = |(map, weight): (&TriangularMap, &f64)| {
            let mut residuals = vec![Lanes::ZERO; self.dimension];
            (map.evaluate_group(point, &mut residuals) + weight.ln(), residuals)
        };
        zip(&self.maps, &self.weights).map(evaluate_map).unzip()
    }

    /// Writes independent draws to `lanes` of `point`.
    pub fn draw_group(&self, point: &mut [Lanes], lanes: Mask, stream: &mut Stream) {
        let indices = std::array::from_fn(|_| draw_index(self.weights.iter().copied(), stream));
        self.transform_lanes(point, lanes, indices, |index, lanes| self.maps[index].draw_residuals(lanes, stream));
    }

    /// Moves `point` by a preconditioned Crank-Nicolson step (Cotter et al. 2013), which is reversible with respect to
    /// the flow. Its `step_size` is between 0 and 1, and 1 gives an independent draw.
    pub fn move_group(&self, point: &mut [Lanes], step_size: f64, stream: &mut Stream) {
        if step_size >= 1.0 {
            return self.draw_group(point, Mask::ALL, stream);
        }
        let (mut terms, mut residuals) = self.evaluate_maps(point);
        add_log_terms(&mut terms);
        let indices = std::array::from_fn(|lane| draw_index(terms.iter().map(|term| term[lane]), stream));
        self.transform_lanes(point, Mask::ALL, indices, |index, lanes| {
            self.maps[index].move_residuals(&mut residuals[index], lanes, step_size, stream);
            std::mem::take(&mut residuals[index])
        });
    }

    /// Writes to each of `lanes` the image of its residuals under the map at its element of `indices`.
    fn transform_lanes(
        &self,
        point: &mut [Lanes],
        mut lanes: Mask,
        indices: [usize; LANES],
        mut get_residuals: impl FnMut(usize, Mask) -> Vec<Lanes>,
    ) {
        while let Some(lane) = lanes.lanes().next() {
            let members = lanes & Mask::from_fn(|other| indices[other] == indices[lane]);
            let image = self.maps[indices[lane]].transform_residuals(&get_residuals(indices[lane], members));
            columns::copy_where(point, members, &image);
            lanes = lanes & !members;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A funnel in the first two coordinates, and a ridge or a separate blob in the third.
    fn draw_points(group_count: usize, stream: &mut Stream) -> ParticleSet {
        let mut points = ParticleSet::zeros(3, group_count);
        for index in 0..points.particle_count() {
            let [a, b, c] = [(); 3].map(|()| stream.normal());
            let point = if stream.uniform() < 0.25 { [a + 30.0, b, c] } else { [a * b.exp(), b, b * b + 0.1 * c] };
            columns::set_lane(points.group_mut(index / LANES), index % LANES, &point);
        }
        points
    }

    fn compute_mean_log_density(flow: &Flow, points: &ParticleSet) -> f64 {
        let sum: f64 = points.values.chunks(3).map(|point| flow.evaluate_group(point).sum()).sum();
        sum / points.particle_count() as f64
    }

    #[test]
    fn fits_held_out_points_nearly_as_well_as_their_distribution() {
        let mut stream = Stream::new(1);
        let (flow, _) = Flow::fit(&draw_points(250, &mut stream), 2000.0);
        let normal_entropy = 0.5 * (std::f64::consts::TAU * std::f64::consts::E).ln();
        let entropy = 3.0 * normal_entropy + 0.75 * 0.1f64.ln() - 0.25 * 0.25f64.ln() - 0.75 * 0.75f64.ln();
        let divergence = -compute_mean_log_density(&flow, &draw_points(2000, &mut stream)) - entropy;
        assert!((-0.05..0.25).contains(&divergence), "{divergence}");
    }

    #[test]
    fn moves_preserve_its_distribution() {
        let mut stream = Stream::new(2);
        let (flow, _) = Flow::fit(&draw_points(250, &mut stream), 2000.0);
        let mut points = ParticleSet::zeros(3, 2000);
        points.values.chunks_mut(3).for_each(|point| flow.draw_group(point, Mask::ALL, &mut stream));
        let expected = compute_mean_log_density(&flow, &points);
        for _ in 0..10 {
            points.values.chunks_mut(3).for_each(|point| flow.move_group(point, 0.5, &mut stream));
        }
        // The standard error of the difference is about 0.02.
        assert!((compute_mean_log_density(&flow, &points) - expected).abs() < 0.08);
    }
}
