//! The most recent rounds, weighted as if drawn from the average of their proposals (Cornuet et al. 2012).

use std::collections::VecDeque;
use std::iter::zip;

use essaim_math::{LANES, Lanes, columns};

use crate::Mixture;
use crate::particles::{ParticleSet, find_max, flatten_groups, sum_groups};
use crate::weights::{compute_log_weights, compute_relative_weights};

const MAX_STORED_ROUND_COUNT: usize = 4;

/// One round's draws.
pub(crate) struct Sample {
    pub points: ParticleSet,
    pub log_target: Vec<Lanes>,
    pub log_proposal: Vec<Lanes>,
}

impl Sample {
    pub fn compute_log_weights(&self) -> Vec<Lanes> {
        compute_log_weights(&self.log_target, &self.log_proposal)
    }
}

struct StoredRound {
    proposal: Mixture,
    points: ParticleSet,
    log_target: Vec<Lanes>,
    /// The log density of each stored round's proposal, at this round's points.
    log_proposals: VecDeque<Vec<Lanes>>,
}

#[derive(Default)]
pub(super) struct SampleHistory {
    rounds: VecDeque<StoredRound>,
}

/// The weighted points to which a mixture is fitted.
pub(super) struct WeightedSample {
    pub points: ParticleSet,
    pub log_target: Vec<Lanes>,
    /// The log density of the average proposal.
    pub log_proposal: Vec<Lanes>,
    /// They sum to 1.
    pub weights: Vec<Lanes>,
    pub ess: f64,
    /// The log of the mean weight before normalization.
    pub log_mean_weight: f64,
    /// Whether the largest weights were clipped. The sample then represents a distribution between the proposal and
    /// the target.
    pub is_clipped: bool,
}

impl SampleHistory {
    pub fn clear(&mut self) {
        self.rounds.clear();
    }

    pub fn push_round(&mut self, proposal: &Mixture, sample: Sample) {
        if self.rounds.len() == MAX_STORED_ROUND_COUNT {
            self.rounds.pop_front();
            for round in &mut self.rounds {
                round.log_proposals.pop_front();
            }
        }
        let Sample { points, mut log_target, mut log_proposal } = sample;
        // A draw that violates a sum constraint is counted, with a weight of zero.
        for (log_target, log_proposal) in zip(&mut log_target, &mut log_proposal) {
            let is_feasible = log_proposal.mask_where(f64::is_finite);
            *log_target = is_feasible.select(*log_target, Lanes::splat(f64::NEG_INFINITY));
            *log_proposal = is_feasible.select(*log_proposal, Lanes::ZERO);
        }
        let mut log_proposals = VecDeque::with_capacity(MAX_STORED_ROUND_COUNT);
        for round in &mut self.rounds {
            log_proposals.push_back(evaluate_mixture(&round.proposal, &points));
            round.log_proposals.push_back(evaluate_mixture(proposal, &round.points));
        }
        log_proposals.push_back(log_proposal);
        self.rounds.push_back(StoredRound { proposal: proposal.clone(), points, log_target, log_proposals });
    }

    /// Returns all stored points, with weights clipped to reach `min_ess`, or `None` if every weight is zero.
    pub fn pool_rounds(&self, min_ess: f64) -> Option<WeightedSample> {
        let mut points = ParticleSet::zeros(self.rounds.front()?.points.dimension, 0);
        let group_count: usize = self.rounds.iter().map(|round| round.points.group_count).sum();
        let (mut log_target, mut log_proposal) = (Vec::with_capacity(group_count), Vec::with_capacity(group_count));
        for round in &self.rounds {
            points.append(&round.points);
            log_target.extend_from_slice(&round.log_target);
            log_proposal.extend(self.average_proposals(&round.log_proposals, group_count));
        }
        let ClippedWeights { weights, ess, log_mean_weight, is_clipped } =
            clip_weights(&compute_log_weights(&log_target, &log_proposal), min_ess)?;
        Some(WeightedSample { points, log_target, log_proposal, weights, ess, log_mean_weight, is_clipped })
    }

    /// Returns the log of the proposals' average, in which each is weighted by its fraction of `group_count`.
    fn average_proposals(&self, log_proposals: &VecDeque<Vec<Lanes>>, group_count: usize) -> Vec<Lanes> {
        let mut maxima = log_proposals[0].clone();
        if log_proposals.len() == 1 {
            return maxima;
        }
        for values in log_proposals {
            zip(&mut maxima, values).for_each(|(max, &value)| *max = max.simd_lt(value).select(value, *max));
        }
        let mut sums = vec![Lanes::ZERO; maxima.len()];
        for (round, values) in zip(&self.rounds, log_proposals) {
            let mut terms: Vec<Lanes> = zip(values, &maxima).map(|(&value, &max)| value - max).collect();
            columns::exp(&mut terms);
            columns::add_scaled(&mut sums, Lanes::splat(round.points.group_count as f64 / group_count as f64), &terms);
        }
        columns::ln(&mut sums);
        zip(sums, maxima).map(|(log_sum, max)| log_sum + max).collect()
    }
}

/// Returns the log density of `mixture` at each group of `points`.
pub(super) fn evaluate_mixture(mixture: &Mixture, points: &ParticleSet) -> Vec<Lanes> {
    let mut log_densities = vec![Lanes::ZERO; points.group_count];
    mixture.log_densities(&points.values, &mut log_densities);
    log_densities
}

/// The fields are those of [`WeightedSample`].
struct ClippedWeights {
    weights: Vec<Lanes>,
    ess: f64,
    log_mean_weight: f64,
    is_clipped: bool,
}

/// Clips the largest 2, 4, 8... weights to a common value until the ESS reaches `min_ess`, or all positive weights are
/// equal (Koblents and Míguez 2015). Returns `None` if every weight is zero.
fn clip_weights(log_weights: &[Lanes], min_ess: f64) -> Option<ClippedWeights> {
    let draw_count = log_weights.len() * LANES;
    let (mut log_cap, mut cap_rank) = (find_max(log_weights).value, 0);
    loop {
        let mut weights = compute_relative_weights(log_weights, log_cap);
        let weight_sum = sum_groups(&weights);
        let ess = weight_sum * weight_sum / columns::dot(&weights, &weights).sum();
        let next_rank = (2 * cap_rank + 1).min(draw_count - 1);
        if ess < min_ess && next_rank > cap_rank {
            let next_log_cap = *flatten_groups(log_weights).select_nth_unstable_by(next_rank, |a, b| b.total_cmp(a)).1;
            if next_log_cap.is_finite() {
                (log_cap, cap_rank) = (next_log_cap, next_rank);
                continue;
            }
        }
        columns::scale(&mut weights, Lanes::splat(weight_sum.recip()));
        let log_mean_weight = log_cap + (weight_sum / draw_count as f64).ln();
        return log_cap.is_finite().then_some(ClippedWeights {
            weights,
            ess,
            log_mean_weight,
            is_clipped: cap_rank > 0,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clips_weights_only_below_min_ess() {
        let log_weights = [Lanes::from_fn(|lane| if lane == 0 { 10.0 } else { 0.0 })];
        assert!(!clip_weights(&log_weights, 1.0).unwrap().is_clipped);
        let clipped = clip_weights(&log_weights, 4.0).unwrap();
        assert!(clipped.is_clipped);
        assert_eq!(clipped.weights, [Lanes::splat(0.125)]);
        assert!(clip_weights(&[Lanes::splat(f64::NEG_INFINITY)], 4.0).is_none());
    }
}
