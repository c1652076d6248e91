//! Targets written as scalar functions of one point.

use std::sync::Arc;

use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_target::{Conditional, CountFactors, ParameterSpace, Proposal, Target};

/// Returns the log density, and adds its gradient to zeros.
type LogDensityFn = dyn Fn(&[f64], &mut [f64]) -> f64 + Send + Sync;
type LogFactorFn = dyn Fn(usize, &[f64]) -> f64 + Send + Sync;

/// A target whose outputs are its first coordinates.
#[derive(Clone)]
pub struct MockTarget {
    pub space: ParameterSpace,
    density: Arc<LogDensityFn>,
    /// The integers of every initial point. If it is empty, they are drawn near their lower bounds.
    pub initial_integers: Vec<f64>,
    /// The log factor of each count of the first sum constraint, and whether the factors are constant.
    pub factors: Option<(Arc<LogFactorFn>, bool)>,
    /// The correlation of a standard normal pair, whose conditionals the target then provides.
    pub correlation: Option<f64>,
    /// A proposal for the first coordinate: its shift, and the shift that its density assumes.
    pub proposal_shifts: Option<(f64, f64)>,
}

impl MockTarget {
    pub fn new(continuous_count: usize, density: impl Fn(&[f64], &mut [f64]) -> f64 + Send + Sync + 'static) -> Self {
        let cost = 50.0 + 10.0 * continuous_count as f64;
        let space = ParameterSpace {
            continuous_count,
            output_count: continuous_count,
            density_cost: cost,
            gradient_cost: Some(2.0 * cost),
            ..ParameterSpace::default()
        };
        Self {
            space,
            density: Arc::new(density),
            initial_integers: Vec::new(),
            factors: None,
            correlation: None,
            proposal_shifts: None,
        }
    }

    pub fn with_integers(mut self, bounds: &[(f64, f64)]) -> Self {
        self.space.discrete_bounds = bounds.to_vec();
        self.space.output_count = self.space.dimension();
        self
    }

    pub fn without_gradient(mut self) -> Self {
        self.space.gradient_cost = None;
        self
    }

    pub fn with_gradient_cost(mut self, gradient_cost: f64) -> Self {
        (self.space.density_cost, self.space.gradient_cost) = (0.7 * gradient_cost, Some(gradient_cost));
        self
    }
}

impl Target for MockTarget {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }

    fn initialize_point(&mut self, point: &mut [Lanes], scale: f64, stream: &mut Stream) -> Mask {
        let (continuous, integers) = point.split_at_mut(self.space.continuous_count);
        stream.fill_normal(continuous);
        for (coordinate, value) in continuous.iter_mut().enumerate() {
            *value = *value * if self.space.standardised.contains(&coordinate) { 1.0 } else { scale };
        }
        for (index, (integer, &(lower_bound, upper_bound))) in
            integers.iter_mut().zip(&self.space.discrete_bounds).enumerate()
        {
            let given = self.initial_integers.get(index).copied();
            *integer =
                Lanes::from_fn(|_| given.unwrap_or_else(|| (lower_bound + stream.below(2) as f64).min(upper_bound)));
        }
        self.log_density(point).mask_where(f64::is_finite)
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        self.log_density_and_gradient(point, &mut vec![Lanes::ZERO; self.space.continuous_count])
    }

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        let mut lane_gradient = vec![0.0; gradient.len()];
        Lanes::from_fn(|lane| {
            lane_gradient.fill(0.0);
            let log_density = (self.density)(&columns::extract_lane(point, lane), &mut lane_gradient);
            columns::set_lane(gradient, lane, &lane_gradient);
            log_density
        })
    }

    fn write_outputs(&mut self, point: &[Lanes], _: &mut Stream, outputs: &mut [Lanes]) {
        outputs.copy_from_slice(&point[..outputs.len()]);
    }

    fn find_conditionals(&self, coordinates: &[usize]) -> Vec<Box<dyn Conditional>> {
        let build_conditional = |&coordinate: &usize| {
            Some(Box::new(NormalConditional([coordinate], self.correlation?)) as Box<dyn Conditional>)
        };
        coordinates.iter().filter_map(build_conditional).collect()
    }

    fn find_count_factors(&self, _: usize) -> Option<Box<dyn CountFactors>> {
        self.factors.clone().map(|(log_factor, are_constant)| Box::new(MockCountFactors(log_factor, are_constant)) as _)
    }

    fn proposals(&self) -> Vec<Box<dyn Proposal>> {
        self.proposal_shifts
            .iter()
            .map(|&(shift, declared_shift)| Box::new(ShiftedProposal { shift, declared_shift }) as _)
            .collect()
    }
}

#[derive(Clone)]
struct NormalConditional([usize; 1], f64);

impl Conditional for NormalConditional {
    fn coordinates(&self) -> &[usize] {
        &self.0
    }
    fn is_latent(&self) -> bool {
        false
    }
    fn draw(&mut self, point: &mut [Lanes], stream: &mut Stream) {
        let Self([coordinate], correlation) = *self;
        point[coordinate] = point[1 - coordinate]
            .map(|other| correlation * other + (1.0 - correlation.powi(2)).sqrt() * stream.normal());
    }
    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        let Self([coordinate], correlation) = *self;
        let variance = 1.0 - correlation.powi(2);
        (point[coordinate] - point[1 - coordinate] * correlation)
            .map(|x| -0.5 * (x * x / variance + (std::f64::consts::TAU * variance).ln()))
    }
    fn cost(&self) -> f64 {
        40.0
    }
    fn clone_box(&self) -> Box<dyn Conditional> {
        Box::new(self.clone())
    }
}

#[derive(Clone)]
struct MockCountFactors(Arc<LogFactorFn>, bool);

impl CountFactors for MockCountFactors {
    fn are_state_independent(&self) -> bool {
        self.1
    }
    fn log_densities(&mut self, point: &[Lanes], densities: &mut [Lanes]) {
        for lane in 0..LANES {
            let point = columns::extract_lane(point, lane);
            densities.iter_mut().enumerate().for_each(|(count, density)| density[lane] = self.0(count, &point));
        }
    }
    fn clone_box(&self) -> Box<dyn CountFactors> {
        Box::new(self.clone())
    }
}

#[derive(Clone)]
struct ShiftedProposal {
    shift: f64,
    declared_shift: f64,
}

impl Proposal for ShiftedProposal {
    fn coordinates(&self) -> &[usize] {
        &[0]
    }
    fn draw(&mut self, from: &[Lanes], to: &mut [Lanes], stream: &mut Stream) {
        to[0] = from[0].map(|from| from + self.shift + stream.normal());
    }
    fn log_density(&mut self, from: &[Lanes], to: &[Lanes]) -> Lanes {
        (to[0] - from[0] - self.declared_shift).map(|x| -0.5 * (x * x + std::f64::consts::TAU.ln()))
    }
    fn covers_support(&mut self, _: &[Lanes]) -> Mask {
        Mask::ALL
    }
    fn clone_box(&self) -> Box<dyn Proposal> {
        Box::new(self.clone())
    }
}
