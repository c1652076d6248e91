//! Metropolis-Hastings steps that update several coordinates together.

use essaim_math::columns::{self, MatrixStructure};
use essaim_math::{LANES, Lanes, Mask, Stream};
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use super::proposal_mixture::ProposalMixture;
use crate::adaptation::covariance::{CovarianceEstimator, ProposalMoments};
use crate::adaptation::robbins_monro::RobbinsMonro;
use crate::cache::Cache;
use crate::domain::Domain;
use crate::{AdaptationWindow, ChainState, KernelStats, Transition};

/// The number of windows in which an independence sampler runs as a random walk, to locate the mass.
const RANDOM_WALK_WINDOW_COUNT: usize = 4;
/// The optimal acceptance rate falls from 0.44 in one dimension to 0.234 in many (Gelman, Roberts and Gilks 1996).
const ASYMPTOTIC_ACCEPTANCE: f64 = 0.234;
const UNIVARIATE_EXCESS_ACCEPTANCE: f64 = 0.206;
/// The optimal scale for a normal target is this over the square root of the dimension.
const OPTIMAL_SCALE: f64 = 2.38;
/// A coordinate that did not move retains this fraction of its step, so that its standard deviation is never 0.
const MIN_STEP_FRACTION: f64 = 0.1;
/// The number of accepted proposals that the terminal window needs to replace an independence proposal.
const MIN_TERMINAL_ACCEPTED_COUNT: f64 = 100.0;
const BASE_DEGREES_OF_FREEDOM: f64 = 4.0;
const DEGREES_OF_FREEDOM_PER_DIMENSION: f64 = 0.5;
const STUDENT_PROPOSAL_COST: f64 = 400.0;
const PROPOSAL_COST_PER_COORDINATE: f64 = 30.0;

/// A proposal with the covariance of the warm-up draws: a normal random walk (Haario, Saksman and Tamminen 2001), or
/// a Student t distribution that does not depend on the state (Tierney 1994).
///
/// An integer is treated as a real that is uniform on the unit interval around it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdaptiveMetropolis {
    coordinates: Vec<usize>,
    is_independence_requested: bool,
    is_independence_active: bool,
    /// Present if an independence sampler takes some of its steps as a random walk.
    mixture: Option<ProposalMixture>,
    proposal: ProposalMoments,
    scale: RobbinsMonro,
    step_count: usize,
    /// Present during a window.
    #[serde(skip)]
    estimator: Cache<CovarianceEstimator>,
    #[serde(skip)]
    buffers: Buffers,
}

/// All but `proposed_point` are indexed like the kernel's coordinates.
#[derive(Clone, Debug, Default)]
struct Buffers {
    noise: Vec<Lanes>,
    correlated_noise: Vec<Lanes>,
    /// The center of the proposal.
    origin: Vec<Lanes>,
    proposed_point: Vec<Lanes>,
}

impl Buffers {
    /// Turns normal `noise` into Student t noise, and replaces the current values in `origin` by the proposal's mean.
    /// Returns the Hastings correction.
    fn prepare_independence_proposal(&mut self, proposal: &ProposalMoments, stream: &mut Stream) -> Lanes {
        let noise = &mut self.noise;
        let dimension = noise.len() as f64;
        let df = BASE_DEGREES_OF_FREEDOM + DEGREES_OF_FREEDOM_PER_DIMENSION * dimension;
        let compute_log_kernel = |whitened: &[Lanes]| {
            columns::dot(whitened, whitened).map(|squared_norm| -0.5 * (df + dimension) * (squared_norm / df).ln_1p())
        };
        let mixing_scales = Lanes::from_fn(|_| (0.5 * df / stream.ln_gamma(0.5 * df).exp()).sqrt());
        columns::scale(noise, mixing_scales);
        let noise_log_kernel = compute_log_kernel(noise);
        compute_log_kernel(self.standardize_origin(proposal).0) - noise_log_kernel
    }

    /// Replaces the current values in `origin` by the proposal's mean. Returns them standardized, and the noise.
    fn standardize_origin(&mut self, proposal: &ProposalMoments) -> (&[Lanes], &mut [Lanes]) {
        let Self { noise, correlated_noise: standardized, origin, .. } = self;
        for (index, value) in origin.iter_mut().enumerate() {
            *value = (*value - proposal.means[index]) / proposal.std_devs[index];
        }
        match &proposal.correlation_factors {
            Some((_, inverse)) => columns::multiply_transposed(standardized, inverse, MatrixStructure::Upper, origin),
            None => standardized.copy_from_slice(origin),
        }
        origin.iter_mut().zip(&proposal.means).for_each(|(value, &mean)| *value = Lanes::splat(mean));
        (standardized, noise)
    }
}

fn compute_target_acceptance(dimension: usize) -> f64 {
    ASYMPTOTIC_ACCEPTANCE + UNIVARIATE_EXCESS_ACCEPTANCE / dimension as f64
}

impl AdaptiveMetropolis {
    pub(crate) const RANDOM_WALK_NAME: &str = "random-walk";
    /// The name of the independence sampler.
    pub const INDEPENDENCE_NAME: &str = "independent";

    /// A random walk.
    pub fn random_walk(coordinates: Vec<usize>) -> Self {
        let dimension = coordinates.len();
        Self {
            coordinates,
            is_independence_requested: false,
            is_independence_active: false,
            mixture: None,
            proposal: ProposalMoments::identity(dimension),
            scale: RobbinsMonro::new(1.0 / (dimension as f64).sqrt()),
            step_count: 1,
            estimator: Cache::default(),
            buffers: Buffers::default(),
        }
    }

    /// An independence sampler.
    pub fn independence_sampler(coordinates: Vec<usize>) -> Self {
        Self { is_independence_requested: true, ..Self::random_walk(coordinates) }
    }

    /// An independence sampler that takes random-walk steps where its proposals would rarely be accepted.
    pub fn mixed_sampler(coordinates: Vec<usize>) -> Self {
        Self { mixture: Some(ProposalMixture::default()), ..Self::independence_sampler(coordinates) }
    }

    /// The same kernel, with `step_count` proposals in each iteration.
    pub fn with_step_count(self, step_count: usize) -> Self {
        Self { step_count, ..self }
    }

    /// Makes one proposal, and returns the lanes that accepted it and those in which it was a random-walk step.
    fn apply_proposal(
        &mut self,
        target: &mut dyn Target,
        state: &mut ChainState,
        stats: &mut KernelStats,
    ) -> [Mask; 2] {
        let (dimension, buffers) = (self.coordinates.len(), &mut self.buffers);
        let current_log_density = state.get_log_density(target, stats);
        for buffer in [&mut buffers.noise, &mut buffers.correlated_noise, &mut buffers.origin] {
            buffer.resize(dimension, Lanes::ZERO);
        }
        let space = target.space();
        for (value, &coordinate) in buffers.origin.iter_mut().zip(&self.coordinates) {
            *value = Domain::new(space, coordinate).dequantize(state.point[coordinate], &mut state.stream);
        }

        columns::fill_normal(&mut buffers.noise, &mut state.stream);
        stats.cost += if self.is_independence_active { STUDENT_PROPOSAL_COST } else { 0.0 };
        let (correction, is_walk) = if !self.is_independence_active {
            columns::scale(&mut buffers.noise, Lanes::splat(self.scale.value));
            (Lanes::ZERO, Mask::ALL)
        } else if let Some(mixture) = &self.mixture {
            let (current, noise) = buffers.standardize_origin(&self.proposal);
            mixture.draw_proposal(current, noise, self.scale.value, &mut state.stream)
        } else {
            (buffers.prepare_independence_proposal(&self.proposal, &mut state.stream), Mask::NONE)
        };
        let Buffers { noise, correlated_noise, origin, proposed_point } = buffers;
        match &self.proposal.correlation_factors {
            Some((factor, _)) => columns::multiply_transposed(correlated_noise, factor, MatrixStructure::Upper, noise),
            None => correlated_noise.copy_from_slice(noise),
        }

        proposed_point.clone_from(&state.point);
        let mut all_in_bounds = Mask::ALL;
        for (index, &coordinate) in self.coordinates.iter().enumerate() {
            let domain = Domain::new(space, coordinate);
            let value = domain.quantize(origin[index] + correlated_noise[index] * self.proposal.std_devs[index]);
            let in_bounds = domain.contains(value);
            proposed_point[coordinate] = in_bounds.select(value, proposed_point[coordinate]);
            all_in_bounds = all_in_bounds & in_bounds;
        }
        let log_density = stats.evaluate_log_density(target, proposed_point);
        let log_ratio =
            all_in_bounds.select(log_density - current_log_density + correction, Lanes::splat(f64::NEG_INFINITY));
        let accepted = state.apply_metropolis_test(proposed_point, log_density, log_ratio, stats);
        stats.cost += PROPOSAL_COST_PER_COORDINATE * dimension as f64;
        [accepted, is_walk]
    }

    fn adapt_to_draw(&mut self, point: &[Lanes], [accepted, is_walk]: [Mask; 2]) {
        let Some(estimator) = &mut self.estimator.0 else { return };
        if is_walk.any() {
            let [acceptance, walk_fraction] =
                [accepted & is_walk, is_walk].map(|lanes| lanes.count() as f64 / LANES as f64);
            self.scale.update(acceptance - walk_fraction * compute_target_acceptance(self.coordinates.len()));
        }
        self.mixture.iter_mut().for_each(|mixture| mixture.record_step(is_walk, accepted));
        estimator.add_draw(self.coordinates.iter().map(|&coordinate| point[coordinate]), &self.proposal, accepted);
    }
}

impl Transition for AdaptiveMetropolis {
    fn name(&self) -> &'static str {
        if self.is_independence_requested { Self::INDEPENDENCE_NAME } else { Self::RANDOM_WALK_NAME }
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        if self.mixture.is_some() {
            format!("Metropolis-Hastings updates {parameters}, with a fitted Student proposal or a random walk.")
        } else if self.is_independence_requested {
            format!("Independent Metropolis-Hastings updates {parameters} with a Student proposal fitted in warm-up.")
        } else {
            format!("A random walk with the covariance of the warm-up draws updates {parameters}.")
        }
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        for _ in 0..self.step_count {
            let outcome = self.apply_proposal(target, state, stats);
            self.adapt_to_draw(&state.point, outcome);
        }
    }

    fn begin_window(&mut self, _: &AdaptationWindow, _: &mut dyn Target, state: &mut ChainState, _: &mut KernelStats) {
        let origin = self.coordinates.iter().map(|&coordinate| state.point[coordinate][0]).collect();
        self.estimator.0 = Some(CovarianceEstimator::new(origin));
    }

    fn end_window(&mut self, window: &AdaptationWindow, _: f64, _: &mut KernelStats) {
        let Some(estimator) = self.estimator.0.take() else { return };
        let is_random_walk = !self.is_independence_requested;
        self.is_independence_active =
            !is_random_walk && (window.is_last || window.index + 1 >= RANDOM_WALK_WINDOW_COUNT);
        self.mixture.iter_mut().for_each(ProposalMixture::end_window);
        // The terminal window is too short to improve on the moments of a mixture, and has adapted its scale.
        if window.is_last
            && (is_random_walk || self.mixture.is_some() || estimator.accepted_count < MIN_TERMINAL_ACCEPTED_COUNT)
        {
            return;
        }
        let min_ratio = self.scale.value.min(1.0) * MIN_STEP_FRACTION;
        if estimator.update_proposal(&mut self.proposal, min_ratio, window.is_multimodal && is_random_walk) {
            self.scale = RobbinsMonro::new(OPTIMAL_SCALE / (self.coordinates.len() as f64).sqrt());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interpolates_optimal_acceptance_rates() {
        assert!((compute_target_acceptance(1) - 0.44).abs() < 1e-12);
        assert!((compute_target_acceptance(1000) - 0.234).abs() < 1e-3);
    }
}
