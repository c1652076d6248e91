//! The n-step distribution and simulated paths.

use std::borrow::Cow;
use std::iter::zip;

use essaim_math::Stream;
use essaim_math::matrix::Matrix;

use crate::chain::validate_distribution;
use crate::reduction::add_scaled;
use crate::{Chain, Error};

/// The relative difference below which an entry of a matrix equals that of its square.
const IDEMPOTENCE_TOLERANCE: f64 = 1e-14;

/// The initial condition, at time 0.
#[derive(Clone, Copy, Debug)]
pub enum Start<'a> {
    /// In the state with this index.
    State(usize),
    /// In each state with these probabilities.
    Law(&'a [f64]),
}

impl Chain {
    /// The probability of each state after `steps` steps. The cost grows at most as the logarithm of `steps`.
    pub fn law_after(&self, start: Start, mut steps: u64) -> Result<Vec<f64>, Error> {
        let mut distribution = self.build_initial_distribution(start)?;
        let mut power = Cow::Borrowed(&self.transitions);
        // Squaring the matrix costs about as much as a quarter as many steps as there are states.
        while steps > 1 + self.state_count() as u64 / 2 {
            if steps % 2 == 1 {
                distribution = apply_transition(&distribution, &power);
            }
            let mut square = power.as_ref() * power.as_ref();
            square.as_mut_slice().chunks_mut(self.state_count()).for_each(normalize_distribution);
            // An idempotent matrix equals all its higher powers.
            let is_idempotent = zip(square.as_slice(), power.as_slice())
                .all(|(new, old)| (new - old).abs() <= IDEMPOTENCE_TOLERANCE * old);
            steps = if is_idempotent { 1 } else { steps / 2 };
            power = Cow::Owned(square);
        }
        Ok((0..steps).fold(distribution, |distribution, _| apply_transition(&distribution, &power)))
    }

    /// An infinite path, as indices of states. The first is the state at time 0.
    pub fn path(&self, start: Start, stream: &mut Stream) -> Result<impl Iterator<Item = usize>, Error> {
        let initial_sampler = CategoricalSampler::new(&self.build_initial_distribution(start)?);
        let mut samplers: Vec<Option<CategoricalSampler>> = vec![None; self.state_count()];
        let mut current: Option<usize> = None;
        Ok(std::iter::from_fn(move || {
            let sampler = match current {
                Some(state) => samplers[state].get_or_insert_with(|| CategoricalSampler::new(self.row(state))),
                None => &initial_sampler,
            };
            current = Some(sampler.draw_state(stream));
            current
        }))
    }

    fn build_initial_distribution(&self, start: Start) -> Result<Vec<f64>, Error> {
        let states = self.state_count();
        match start {
            Start::State(index) if index >= states => Err(Error::UnknownIndex { index, states }),
            Start::State(index) => Ok((0..states).map(|state| f64::from(state == index)).collect()),
            Start::Law(distribution) => validate_distribution(distribution, self.names()).map_err(Error::Start),
        }
    }
}

fn apply_transition(distribution: &[f64], transitions: &Matrix) -> Vec<f64> {
    let mut next = vec![0.0; distribution.len()];
    zip(distribution, transitions.as_slice().chunks(distribution.len()))
        .for_each(|(&mass, row)| add_scaled(&mut next, mass, row));
    normalize_distribution(&mut next);
    next
}

/// Stops the rounding error in the total from doubling with every squaring, and drops the subnormal numbers that would
/// slow the next one.
fn normalize_distribution(distribution: &mut [f64]) {
    let total: f64 = distribution.iter().sum();
    distribution.iter_mut().for_each(|mass| *mass = if *mass < f64::MIN_POSITIVE { 0.0 } else { *mass / total });
}

/// Draws a state by inverting the cumulative distribution.
#[derive(Clone)]
struct CategoricalSampler {
    cumulative: Vec<f64>,
}

impl CategoricalSampler {
    fn new(distribution: &[f64]) -> Self {
        let mut cumulative = distribution.to_vec();
        (1..distribution.len()).for_each(|state| cumulative[state] += cumulative[state - 1]);
        Self { cumulative }
    }

    fn draw_state(&self, stream: &mut Stream) -> usize {
        let threshold = stream.uniform() * self.cumulative[self.cumulative.len() - 1];
        self.cumulative.partition_point(|&total| total < threshold)
    }
}
