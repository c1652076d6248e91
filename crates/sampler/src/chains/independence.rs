//! Independence Metropolis-Hastings (Tierney 1994) with a proposal fitted by PMC.

use essaim_math::{LANES, Lanes};
use essaim_mcmc::{ChainState, KernelStats};
use essaim_pmc::Mixture;
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use crate::thresholds::independence::{BUFFER_LENGTH, DIAGNOSED_PROPOSAL_COUNTS, MAX_WEIGHT_RATIO};

/// The proposals of eight chains, and their importance weights. No proposal depends on the state, so they are drawn
/// and evaluated [`BUFFER_LENGTH`] at a time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct IndependenceSampler {
    points: Vec<Lanes>,
    target_log_densities: Vec<Lanes>,
    proposal_log_densities: Vec<Lanes>,
    next_index: usize,
    /// The log weight of the current point, unless another kernel has moved it.
    pub current_log_weight: Option<Lanes>,
    /// The log weights of the first proposals.
    log_weights: Vec<f64>,
    /// Whether the weights have a heavy tail, so that this kernel alone is unreliable.
    pub needs_local_kernel: bool,
    pub stats: KernelStats,
}

impl IndependenceSampler {
    /// Returns the log of the target's density over the proposal's, at the current point.
    pub fn compute_log_weight(&mut self, proposal: &Mixture, target: &mut dyn Target, state: &mut ChainState) -> Lanes {
        let mut proposal_log_density = [Lanes::ZERO];
        proposal.log_densities(state.point(), &mut proposal_log_density);
        self.stats.cost += proposal.cost();
        state.get_log_density(target, &mut self.stats) - proposal_log_density[0]
    }

    /// Returns true if a weight is more than `ratio` times the mean weight of the proposals.
    pub fn exceeds_mean_weight(&self, log_weight: f64, ratio: f64) -> bool {
        let relative_weights = self.log_weights.iter().map(|other| (other - log_weight).exp());
        ratio * relative_weights.filter(|weight| !weight.is_nan()).sum::<f64>() < self.log_weights.len() as f64
    }

    /// Whether a chain would stay at some proposal so far for more than [`MAX_WEIGHT_RATIO`] iterations.
    pub fn has_outlying_weight(&self) -> bool {
        self.exceeds_mean_weight(self.log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max), MAX_WEIGHT_RATIO)
    }

    pub fn apply_transition(&mut self, proposal: &Mixture, target: &mut dyn Target, state: &mut ChainState) {
        if self.next_index == self.target_log_densities.len() {
            self.refill_buffer(proposal, target, state);
            self.diagnose_weights();
        }
        let current = self.current_log_weight.unwrap_or_else(|| self.compute_log_weight(proposal, target, state));
        let (index, dimension) = (self.next_index, state.point().len());
        let (point, log_density) = (&self.points[index * dimension..][..dimension], self.target_log_densities[index]);
        let proposed = log_density - self.proposal_log_densities[index];
        let accepted = state.apply_metropolis_test(point, log_density, proposed - current, &mut self.stats);
        self.current_log_weight = Some(accepted.select(proposed, current));
        self.next_index += 1;
    }

    fn refill_buffer(&mut self, proposal: &Mixture, target: &mut dyn Target, state: &mut ChainState) {
        self.points.resize(BUFFER_LENGTH * state.point().len(), Lanes::ZERO);
        self.target_log_densities.resize(BUFFER_LENGTH, Lanes::ZERO);
        self.proposal_log_densities.resize(BUFFER_LENGTH, Lanes::ZERO);
        proposal.draw_and_evaluate(
            target,
            &mut self.points,
            [&mut self.target_log_densities, &mut self.proposal_log_densities],
            &mut state.stream,
        );
        for _ in 0..BUFFER_LENGTH {
            self.stats.count_density(target.space().density_cost + proposal.cost());
        }
        self.next_index = 0;
    }

    /// Records the weights of a new buffer, and checks their tail whenever their number has doubled.
    fn diagnose_weights(&mut self) {
        let proposal_count = self.log_weights.len() / LANES + BUFFER_LENGTH;
        if proposal_count > *DIAGNOSED_PROPOSAL_COUNTS.end() {
            return;
        }
        for (&target, &proposal) in self.target_log_densities.iter().zip(&self.proposal_log_densities) {
            self.log_weights.extend((target - proposal).0);
        }
        if DIAGNOSED_PROPOSAL_COUNTS.contains(&proposal_count) && proposal_count.is_power_of_two() {
            self.needs_local_kernel |=
                self.has_outlying_weight() && essaim_pmc::diagnose_weights(&self.log_weights).is_some();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compares_weight_with_mean_weight() {
        let sampler = IndependenceSampler { log_weights: vec![0.0, 3_f64.ln()], ..Default::default() };
        assert_eq!([39_f64, 41.0].map(|weight| sampler.exceeds_mean_weight(weight.ln(), 20.0)), [false, true]);
    }
}
