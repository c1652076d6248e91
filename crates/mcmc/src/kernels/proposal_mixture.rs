//! A proposal that is mostly a Student t distribution near its centre, and mostly a random walk in its tails.
//!
//! An independence sampler alone sticks wherever the posterior reaches further than warm-up saw. All points here are
//! standardised by the moments of the warm-up draws.

use std::f64::consts::PI;

use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use serde::{Deserialize, Serialize};

/// The probability of a random-walk step is the first at the centre, and the second in the tails. It is the second
/// everywhere if independent proposals are accepted less often than the third, as when other coordinates constrain these.
const MIN_WALK_PROBABILITY: f64 = 0.05;
const MAX_WALK_PROBABILITY: f64 = 0.85;
const MIN_INDEPENDENCE_ACCEPTANCE: f64 = 0.12;
/// The probability is halfway at a squared radius of the first plus the second for each dimension.
const TAIL_BASE_SQUARED_RADIUS: f64 = 4.0;
const TAIL_SQUARED_RADIUS_PER_DIMENSION: f64 = 2.0;
/// At 4, the normalising constant of the Student distribution needs no gamma function of it.
const DEGREES_OF_FREEDOM: f64 = 4.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ProposalMixture {
    is_mostly_random_walk: bool,
    /// The independent proposals of warm-up, and how many were accepted. Earlier windows count less.
    proposal_count: f64,
    accepted_count: f64,
}

impl ProposalMixture {
    fn compute_walk_probability(&self, squared_radius: f64, dimension: usize) -> f64 {
        let threshold = TAIL_BASE_SQUARED_RADIUS + TAIL_SQUARED_RADIUS_PER_DIMENSION * dimension as f64;
        let center_weight =
            if self.is_mostly_random_walk { 0.0 } else { 1.0 / (1.0 + (squared_radius / threshold).powi(3)) };
        MAX_WALK_PROBABILITY - (MAX_WALK_PROBABILITY - MIN_WALK_PROBABILITY) * center_weight
    }

    /// Turns normal `noise` into a proposal from `current`. Returns the Hastings correction and the random-walk lanes.
    pub fn draw_proposal(
        &self,
        current: &[Lanes],
        noise: &mut [Lanes],
        walk_scale: f64,
        stream: &mut Stream,
    ) -> (Lanes, Mask) {
        let (dimension, current_radii) = (current.len(), columns::dot(current, current));
        let is_walk =
            Mask::from_fn(|lane| stream.uniform() < self.compute_walk_probability(current_radii[lane], dimension));
        let half_df = 0.5 * DEGREES_OF_FREEDOM;
        let student_scales = Lanes::from_fn(|_| (half_df / stream.ln_gamma(half_df).exp()).sqrt());
        let mut squared_steps = Lanes::ZERO;
        for (value, &start) in noise.iter_mut().zip(current) {
            *value = is_walk.select(start + *value * walk_scale, *value * student_scales);
            squared_steps = squared_steps + (*value - start) * (*value - start);
        }
        let proposed_radii = columns::dot(noise, noise);
        let correction = Lanes::from_fn(|lane| {
            let variance = walk_scale * walk_scale;
            let walk_density =
                (-0.5 * squared_steps[lane] / variance).exp() / (2.0 * PI * variance).powf(0.5 * dimension as f64);
            let compute_density = |from: f64, to: f64| {
                let probability = self.compute_walk_probability(from, dimension);
                probability * walk_density + (1.0 - probability) * compute_student_density(to, dimension)
            };
            let (from, to) = (current_radii[lane], proposed_radii[lane]);
            (compute_density(to, from) / compute_density(from, to)).ln()
        });
        (correction, is_walk)
    }

    pub fn record_step(&mut self, is_walk: Mask, accepted: Mask) {
        self.proposal_count += (LANES - is_walk.count()) as f64;
        self.accepted_count += (accepted & !is_walk).count() as f64;
    }

    pub fn end_window(&mut self) {
        self.is_mostly_random_walk = self.accepted_count < MIN_INDEPENDENCE_ACCEPTANCE * self.proposal_count;
        self.proposal_count *= 0.5;
        self.accepted_count *= 0.5;
    }
}

fn compute_student_density(squared_radius: f64, dimension: usize) -> f64 {
    let half_dimension = 0.5 * dimension as f64;
    // Γ(2 + d / 2), by recurrence from Γ(2) or Γ(5 / 2).
    let base = if dimension.is_multiple_of(2) { 1.0 } else { 0.75 * PI.sqrt() };
    let gamma = (1..=dimension / 2).fold(base, |product, step| product * (2.0 + half_dimension - step as f64));
    let kernel = (1.0 + squared_radius / DEGREES_OF_FREEDOM).powf(-0.5 * DEGREES_OF_FREEDOM - half_dimension);
    gamma / (DEGREES_OF_FREEDOM * PI).powf(half_dimension) * kernel
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn student_density_integrates_to_one() {
        for (dimension, sphere_area) in [(1, 2.0), (2, 2.0 * PI), (3, 4.0 * PI), (4, 2.0 * PI * PI)] {
            let radii = (0..20_000).map(|index| 0.01 * (f64::from(index) + 0.5));
            let shells = radii
                .map(|radius| radius.powi(dimension as i32 - 1) * compute_student_density(radius * radius, dimension));
            assert!((0.01 * sphere_area * shells.sum::<f64>() - 1.0).abs() < 1e-4, "{dimension}");
        }
    }

    #[test]
    fn prefers_random_walk_in_tails_and_after_low_acceptance() {
        let mut mixture = ProposalMixture::default();
        mixture.record_step(Mask(0b11), Mask(0b111));
        mixture.end_window();
        assert!(mixture.compute_walk_probability(2.0, 2) < 0.1 && mixture.compute_walk_probability(30.0, 2) > 0.8);
        mixture.record_step(Mask::NONE, Mask::NONE);
        mixture.end_window();
        assert_eq!(mixture.compute_walk_probability(0.0, 2), MAX_WALK_PROBABILITY);
    }
}
