//! A [`Density`] as the samplers see it: in lanes, and in unconstrained coordinates.

use std::iter::zip;
use std::sync::Arc;

use essaim_math::{LANES, Lanes, Mask, Stream};
use essaim_target::{JointPrior, ParameterSpace, Target, retry_initial_points};
use rand::Rng;

use super::transform::CoordinateTransform;
use super::{CallbackErrorSlot, Density, EvaluationCounter, InitializerFn};

/// The cycles of retries for an initial point.
const RETRY_CYCLE_COUNT: usize = 8;

#[derive(Clone)]
pub(super) struct DensityTarget {
    density: Density,
    transform: Arc<CoordinateTransform>,
    names: Arc<[String]>,
    space: ParameterSpace,
    pub callback_error: CallbackErrorSlot,
    pub counter: EvaluationCounter,
    /// The points that are passed to a closure, and for each its group, its lane, and its log Jacobian plus log prior.
    rows: Vec<f64>,
    row_sources: Vec<(usize, usize, f64)>,
    densities: Vec<f64>,
    gradients: Vec<f64>,
}

impl DensityTarget {
    pub fn new(density: Density, transform: CoordinateTransform, names: Vec<String>) -> Self {
        let density_cost = density.cost * LANES as f64;
        let space = ParameterSpace {
            continuous_count: transform.dimension,
            output_count: density.dimension,
            density_cost,
            gradient_cost: density.gradient.is_some().then_some(2.0 * density_cost),
            output_cost: (5 * LANES * density.dimension) as f64,
            ..ParameterSpace::default()
        };
        let (callback_error, counter, rows, row_sources, densities, gradients) = Default::default();
        let (transform, names) = (Arc::new(transform), names.into());
        Self { density, transform, names, space, callback_error, counter, rows, row_sources, densities, gradients }
    }

    /// Lays out the lanes that are strictly within the bounds and the prior's support, and marks every lane as
    /// impossible for now.
    fn gather(&mut self, points: &[Lanes], densities: &mut [Lanes]) {
        self.rows.clear();
        self.row_sources.clear();
        for (group, point) in points.chunks_exact(self.transform.dimension).take(densities.len()).enumerate() {
            for lane in 0..LANES {
                if let Some(log_jacobian) = self.transform.push_row(point, lane, &mut self.rows) {
                    self.row_sources.push((group, lane, log_jacobian));
                }
            }
        }
        self.apply_prior();
        self.densities.clear();
        self.densities.resize(self.row_sources.len(), f64::NAN);
        densities.fill(Lanes::splat(f64::NEG_INFINITY));
    }

    /// Adds the log prior to each row's source, and removes the rows that it excludes.
    fn apply_prior(&mut self) {
        let Some(prior) = self.density.prior.as_ref().filter(|_| !self.rows.is_empty()) else { return };
        let mut log_priors = vec![f64::NAN; self.row_sources.len()];
        self.callback_error.try_call(|| (prior.log_density)(&self.rows, &mut log_priors));
        let (row_length, mut retained_count) = (self.transform.row_length(), 0);
        for (index, log_prior) in log_priors.into_iter().enumerate().filter(|(_, log_prior)| log_prior.is_finite()) {
            let (group, lane, log_jacobian) = self.row_sources[index];
            self.row_sources[retained_count] = (group, lane, log_jacobian + log_prior);
            self.rows.copy_within(index * row_length..(index + 1) * row_length, retained_count * row_length);
            retained_count += 1;
        }
        self.row_sources.truncate(retained_count);
        self.rows.truncate(retained_count * row_length);
    }

    fn scatter(&self, densities: &mut [Lanes]) {
        for (&(group, lane, log_offset), &density) in zip(&self.row_sources, &self.densities) {
            // A chain that reached +∞ could never leave it.
            densities[group][lane] = if density == f64::INFINITY { f64::NAN } else { density + log_offset };
        }
    }

    /// Overwrites `points` with the rows that `draw` writes, or else with uniform draws within the bounds.
    fn draw_rows(&self, draw: Option<&InitializerFn>, points: &mut [Lanes], stream: &mut Stream) {
        let (dimension, row_length) = (self.transform.dimension, self.transform.row_length());
        let mut rows = vec![f64::NAN; points.len() / dimension * LANES * row_length];
        if let Some(draw) = draw {
            let seed = stream.next_u64();
            self.callback_error.try_call(|| draw(seed, &mut rows));
        } else {
            for row in rows.chunks_mut(row_length) {
                zip(row, self.transform.iter_bounds())
                    .for_each(|(value, [lower, upper])| *value = lower + (upper - lower) * stream.uniform());
            }
        }
        for (index, row) in rows.chunks(row_length).enumerate() {
            self.transform.unconstrain_row(row, &mut points[index / LANES * dimension..], index % LANES, stream);
        }
    }

    fn get_prior_sampler(&self) -> Option<&InitializerFn> {
        self.density.prior.as_ref().map(|prior| &*prior.draw)
    }

    /// The log volume within the bounds.
    fn compute_log_volume(&self) -> f64 {
        self.transform.iter_bounds().map(|[lower, upper]| (upper - lower).ln()).sum()
    }
}

/// The user's prior, or else the uniform distribution within the bounds.
struct DensityPrior(DensityTarget);

impl JointPrior for DensityPrior {
    fn draw_points(&mut self, points: &mut [Lanes], stream: &mut Stream) {
        self.0.draw_rows(self.0.get_prior_sampler(), points, stream);
    }

    fn log_densities(&mut self, points: &[Lanes], densities: &mut [Lanes]) {
        let Self(target) = self;
        let log_constant = if target.density.prior.is_some() { 0.0 } else { -target.compute_log_volume() };
        target.gather(points, densities);
        target.densities.fill(log_constant);
        target.scatter(densities);
    }

    fn constrain_points(&self, points: &mut [Lanes]) {
        points
            .chunks_mut(self.0.transform.dimension)
            .for_each(|point| self.0.transform.constrain_bounded_values(point));
    }
}

impl Target for DensityTarget {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }

    fn initialize_point(&mut self, point: &mut [Lanes], init_scale: f64, stream: &mut Stream) -> Mask {
        retry_initial_points(point, RETRY_CYCLE_COUNT, |_, multiplier, candidate| {
            match self.density.initializer.as_deref().or(self.get_prior_sampler()) {
                Some(draw) => self.draw_rows(Some(draw), candidate, stream),
                None => {
                    candidate.fill_with(|| Lanes::from_fn(|_| init_scale * multiplier * (4.0 * stream.uniform() - 2.0)))
                }
            }
            self.log_density(candidate).mask_where(f64::is_finite)
        })
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        let mut density = [Lanes::ZERO];
        Target::log_densities(self, point, &mut density);
        density[0]
    }

    fn log_densities(&mut self, points: &[Lanes], densities: &mut [Lanes]) {
        self.gather(points, densities);
        if !self.rows.is_empty()
            && self.callback_error.try_call(|| (self.density.log_density)(&self.rows, &mut self.densities))
        {
            self.counter.add_densities(self.densities.len());
            self.scatter(densities);
        }
    }

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        gradient.fill(Lanes::splat(f64::NAN));
        let Some(evaluate) = self.density.gradient.clone() else { return self.log_density(point) };
        let mut density = [Lanes::ZERO];
        self.gather(point, &mut density);
        self.gradients.clear();
        self.gradients.resize(self.rows.len(), f64::NAN);
        if !self.rows.is_empty()
            && self.callback_error.try_call(|| evaluate(&self.rows, &mut self.densities, &mut self.gradients))
        {
            self.counter.add_gradients(self.densities.len());
            self.scatter(&mut density);
            for (&(_, lane, _), partials) in zip(&self.row_sources, self.gradients.chunks_exact(self.density.dimension))
            {
                self.transform.pull_back_gradient(point, lane, partials, gradient);
            }
        }
        density[0]
    }

    fn write_outputs(&mut self, point: &[Lanes], _: &mut Stream, outputs: &mut [Lanes]) {
        for (index, output) in outputs.iter_mut().enumerate() {
            *output = Lanes::from_fn(|lane| self.transform.constrain_value(point, lane, index).0);
        }
    }

    fn coordinate_name(&self, coordinate: usize) -> String {
        self.names[self.transform.find_source(coordinate)].clone()
    }

    /// Initial points from the user may lie in a small part of the bounds, which uniform draws would not find.
    fn find_joint_prior(&self) -> Option<Box<dyn JointPrior>> {
        let is_uniform = self.density.initializer.is_none() && self.compute_log_volume().is_finite();
        (self.density.prior.is_some() || is_uniform).then(|| Box::new(DensityPrior(self.clone())) as _)
    }
}
