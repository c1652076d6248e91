//! The weights of all retained draws, and the evidence that they estimate.

use essaim_math::{LANES, Lanes};
use essaim_statistics::Weights;
use serde::{Deserialize, Serialize};

use super::diagnosis::{self, LARGE_SQUARED_WEIGHT_FRACTION, MIN_TAIL_DRAW_COUNT, TAIL_RANK, TailAssumption};
use super::sums::WeightSums;
use super::{Round, filter_finite};
use crate::WeightDiagnostic;
use crate::draws::mask_unused_lanes;
use crate::particles::ParticleSet;

/// An estimate of the logarithm of the target's integral.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// The estimate.
    pub estimate: f64,
    /// Its standard error, which is 0 if it is exact.
    pub se: f64,
}

/// The weights of the retained draws.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WeightHistory {
    #[serde(with = "crate::serde_float_bits::list")]
    log_weights: Vec<f64>,
    round_sums: Vec<WeightSums>,
    total_sums: Option<WeightSums>,
}

impl WeightHistory {
    pub fn draw_count(&self) -> usize {
        self.log_weights.len()
    }

    /// Adds a block of draws, and returns their number. Lanes beyond the end of a round of `round_size` draws are masked.
    pub fn add_draws(&mut self, log_weights: &mut [Lanes], outputs: &ParticleSet, round_size: usize) -> usize {
        let count = (LANES * log_weights.len()).min(round_size - self.draw_count() % round_size);
        mask_unused_lanes(log_weights, count);
        self.log_weights.extend(log_weights.iter().flat_map(|group| group.0).take(count));
        let mut sums = WeightSums::new(log_weights, outputs);
        sums.draw_count = count;
        self.total_sums = Some(self.total_sums.take().map_or_else(|| sums.clone(), |total| total.merge(&sums)));
        match self.round_sums.pop_if(|last| last.draw_count < round_size) {
            Some(incomplete_round) => self.round_sums.push(incomplete_round.merge(&sums)),
            None => self.round_sums.push(sums),
        }
        count
    }

    /// Limits new `log_weights` to a multiple of the mean weight so far.
    pub fn truncate_weights(&self, log_weights: &mut [Lanes]) {
        let Some(sums) = self.total_sums.as_ref().filter(|sums| sums.ess() > 0.0) else { return };
        let limit = sums.log_mean_weight() + diagnosis::select_max_relative_weight(sums.draw_count).ln();
        log_weights.iter_mut().for_each(|group| *group = group.map(|log_weight| log_weight.min(limit)));
    }

    /// The Kish ESS per draw, if there are draws.
    pub fn efficiency(&self) -> Option<f64> {
        self.total_sums.as_ref().map(|sums| sums.ess().max(1.0) / sums.draw_count as f64)
    }

    /// Estimates the fraction of the posterior mass that a typical run of this length misses, because it lies in
    /// weights larger than any drawn.
    pub fn estimate_tail_mass(&self, assumption: TailAssumption) -> f64 {
        let may_be_heavy = assumption == TailAssumption::Heavy || self.has_large_weight();
        if self.draw_count() < MIN_TAIL_DRAW_COUNT || !may_be_heavy {
            return 0.0;
        }
        let weights = Weights::from_logs(&self.log_weights);
        let mut normalized = weights.normalised().to_vec();
        let (_, ranked_weight, _) = normalized.select_nth_unstable_by(TAIL_RANK - 1, |a, b| b.total_cmp(a));
        diagnosis::extrapolate_tail_mass(*ranked_weight, weights.pareto_k(), assumption)
    }

    /// The standard error assumes uncorrelated draws.
    pub fn estimate_evidence(&self) -> Evidence {
        let Some(sums) = &self.total_sums else { return Evidence { estimate: f64::NAN, se: f64::INFINITY } };
        Evidence { estimate: sums.log_mean_weight(), se: sums.estimate_log_mean_error() }
    }

    /// Whether one draw stands for more than `count` effective ones.
    pub fn has_draw_worth_over(&self, count: f64) -> bool {
        self.total_sums.as_ref().is_some_and(|sums| sums.has_squared_weight_above(count * count / sums.ess()))
    }

    fn has_large_weight(&self) -> bool {
        self.total_sums.as_ref().is_some_and(|sums| sums.has_squared_weight_above(LARGE_SQUARED_WEIGHT_FRACTION))
    }

    pub fn diagnose_weights(&self) -> Option<WeightDiagnostic> {
        self.has_large_weight().then(|| diagnosis::diagnose_weights(&self.log_weights))?
    }

    pub fn estimate_pareto_k(&self) -> f64 {
        Weights::from_logs(&self.log_weights).pareto_k()
    }

    pub fn summarize_rounds(&self) -> impl Iterator<Item = Round> {
        let mut remaining = &self.log_weights[..];
        let mut cumulative_sums = None::<WeightSums>;
        self.round_sums.iter().map(move |sums| {
            let weights = Weights::from_logs(remaining.split_off(..sums.draw_count).unwrap_or_default());
            let pooled = cumulative_sums.take().map_or_else(|| sums.clone(), |previous| previous.merge(sums));
            let pooled = cumulative_sums.insert(pooled);
            Round {
                kept: true,
                log_evidence: filter_finite(pooled.log_mean_weight()),
                log_evidence_se: filter_finite(pooled.estimate_log_mean_error()),
                means: pooled.means(),
                ..Round::from_weights(&weights)
            }
        })
    }
}
