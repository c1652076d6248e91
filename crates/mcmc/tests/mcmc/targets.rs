//! Targets from which exact draws are easy.

use std::f64::consts::TAU;

use essaim_math::{Lanes, Mask, Stream};
use essaim_target::{Conditional, CountFactors, ParameterSpace, Proposal, Target};

/// The rates of the Poisson counts of [`Distribution::Multinomial`]. They sum to 1, so they are its probabilities too.
pub const RATES: [f64; 3] = [0.2, 0.3, 0.5];
pub const UNIT_COUNT: f64 = 12.0;
/// The offset of the mean of [`ShiftedProposal`] from the current value.
const PROPOSAL_SHIFT: f64 = 0.7;

#[derive(Clone, Copy)]
pub enum Distribution {
    /// x₀ is the log of a standard exponential, and x₁ is normal with mean x₀ and variance 1.
    SkewedPair,
    /// x₀ is 0 or 1 with equal probabilities, and x₁ is k in 1..=6 with probability k / 21.
    IntegerPair,
    /// Poisson counts with [`RATES`], given that their sum is [`UNIT_COUNT`].
    Multinomial,
}

#[derive(Clone)]
pub struct TestTarget {
    distribution: Distribution,
    space: ParameterSpace,
    pub has_count_factors: bool,
    /// The shift that the proposal's density assumes. A wrong value makes the Hastings correction wrong.
    pub declared_shift: f64,
}

fn compute_poisson_log_factor(values: Lanes, rate: f64) -> Lanes {
    values.map(|value| (1..=value as u32).map(|factor| (rate / f64::from(factor)).ln()).sum())
}

fn compute_normal_log_density(residuals: Lanes) -> Lanes {
    residuals.map(|residual| -0.5 * (residual * residual + TAU.ln()))
}

/// Draws an index with probability proportional to its weight.
fn draw_index(weights: &[f64], stream: &mut Stream) -> usize {
    let mut remainder = stream.uniform() * weights.iter().sum::<f64>();
    let index = weights.iter().position(|weight| {
        remainder -= weight;
        remainder < 0.0
    });
    index.unwrap_or(weights.len() - 1)
}

impl TestTarget {
    pub fn new(distribution: Distribution) -> Self {
        let mut space = ParameterSpace { density_cost: 100.0, ..ParameterSpace::default() };
        match distribution {
            Distribution::SkewedPair => (space.continuous_count, space.gradient_cost) = (2, Some(200.0)),
            Distribution::IntegerPair => space.discrete_bounds = vec![(0.0, 1.0), (1.0, 6.0)],
            Distribution::Multinomial => {
                space.discrete_bounds = vec![(0.0, UNIT_COUNT); 3];
                space.sum_constraints = vec![vec![0, 1, 2]];
            }
        }
        Self { distribution, space, has_count_factors: true, declared_shift: PROPOSAL_SHIFT }
    }

    /// Returns the mean and the variance of each coordinate.
    pub fn compute_moments(&self) -> Vec<(f64, f64)> {
        match self.distribution {
            Distribution::SkewedPair => {
                let (mean, variance) = (-std::f64::consts::EULER_GAMMA, TAU * TAU / 24.0);
                vec![(mean, variance), (mean, variance + 1.0)]
            }
            Distribution::IntegerPair => vec![(0.5, 0.25), (13.0 / 3.0, 20.0 / 9.0)],
            Distribution::Multinomial => RATES.map(|rate| (UNIT_COUNT * rate, UNIT_COUNT * rate * (1.0 - rate))).into(),
        }
    }

    /// Returns eight independent exact draws.
    pub fn draw_exact(&self, stream: &mut Stream) -> Vec<Lanes> {
        match self.distribution {
            Distribution::SkewedPair => {
                let first = stream.ln_uniforms().map(|log_uniform| (-log_uniform).ln());
                vec![first, first.map(|mean| mean + stream.normal())]
            }
            Distribution::IntegerPair => [&[1.0, 1.0][..], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0]]
                .map(|weights| Lanes::from_fn(|_| draw_index(weights, stream) as f64))
                .into(),
            Distribution::Multinomial => {
                let mut point = vec![Lanes::ZERO; RATES.len()];
                for lane in Mask::ALL.lanes() {
                    (0..UNIT_COUNT as usize).for_each(|_| point[draw_index(&RATES, stream)][lane] += 1.0);
                }
                point
            }
        }
    }
}

impl Target for TestTarget {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }

    fn initialize_point(&mut self, point: &mut [Lanes], _: f64, stream: &mut Stream) -> Mask {
        point.copy_from_slice(&self.draw_exact(stream));
        Mask::ALL
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        match self.distribution {
            Distribution::SkewedPair => {
                point[0] - point[0].map(f64::exp) + compute_normal_log_density(point[1] - point[0])
            }
            Distribution::IntegerPair => point[1].map(f64::ln),
            Distribution::Multinomial => point
                .iter()
                .zip(RATES)
                .fold(Lanes::ZERO, |sum, (&values, rate)| sum + compute_poisson_log_factor(values, rate)),
        }
    }

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        let residuals = point[1] - point[0];
        gradient.copy_from_slice(&[residuals - point[0].map(f64::exp) + 1.0, -residuals]);
        self.log_density(point)
    }

    fn write_outputs(&mut self, _: &[Lanes], _: &mut Stream, _: &mut [Lanes]) {}

    fn find_conditionals(&self, coordinates: &[usize]) -> Vec<Box<dyn Conditional>> {
        if coordinates.contains(&1) { vec![Box::new(NormalConditional)] } else { Vec::new() }
    }

    fn find_count_factors(&self, _: usize) -> Option<Box<dyn CountFactors>> {
        self.has_count_factors.then(|| Box::new(PoissonFactors) as _)
    }

    fn proposals(&self) -> Vec<Box<dyn Proposal>> {
        vec![Box::new(ShiftedProposal { declared_shift: self.declared_shift })]
    }
}

/// The conditional of x₁ in [`Distribution::SkewedPair`].
struct NormalConditional;

impl Conditional for NormalConditional {
    fn coordinates(&self) -> &[usize] {
        &[1]
    }
    fn is_latent(&self) -> bool {
        false
    }
    fn draw(&mut self, point: &mut [Lanes], stream: &mut Stream) {
        point[1] = point[0].map(|mean| mean + stream.normal());
    }
    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        compute_normal_log_density(point[1] - point[0])
    }
    fn cost(&self) -> f64 {
        40.0
    }
    fn clone_box(&self) -> Box<dyn Conditional> {
        Box::new(Self)
    }
}

struct PoissonFactors;

impl CountFactors for PoissonFactors {
    fn are_state_independent(&self) -> bool {
        true
    }
    fn log_densities(&mut self, point: &[Lanes], log_factors: &mut [Lanes]) {
        for (index, rate) in RATES.into_iter().enumerate() {
            log_factors[index] = compute_poisson_log_factor(point[index], rate);
        }
    }
    fn clone_box(&self) -> Box<dyn CountFactors> {
        Box::new(Self)
    }
}

/// An asymmetric proposal for x₀.
#[derive(Clone)]
struct ShiftedProposal {
    declared_shift: f64,
}

impl Proposal for ShiftedProposal {
    fn coordinates(&self) -> &[usize] {
        &[0]
    }
    fn draw(&mut self, current: &[Lanes], proposed: &mut [Lanes], stream: &mut Stream) {
        proposed[0] = current[0].map(|value| value + PROPOSAL_SHIFT + stream.normal());
    }
    fn log_density(&mut self, current: &[Lanes], proposed: &[Lanes]) -> Lanes {
        compute_normal_log_density(proposed[0] - current[0] - self.declared_shift)
    }
    fn covers_support(&mut self, _: &[Lanes]) -> Mask {
        Mask::ALL
    }
    fn clone_box(&self) -> Box<dyn Proposal> {
        Box::new(self.clone())
    }
}
