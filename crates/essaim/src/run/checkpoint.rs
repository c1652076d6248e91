//! The resumable state of a run, and its encoding.

use serde::{Deserialize, Serialize};

use super::stopping::StoppingRule;
use crate::fit::{Checkpoint, SamplerReport};
use crate::problem::TargetFingerprint;

/// The run loop's own mutable state. Counts are of the draws that each chain generated, retained or not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RunState {
    pub next_check: usize,
    pub expected_end: f64,
    pub stopping_rule: StoppingRule,
    /// What came before the sampler's warm-up, if that was repeated.
    pub earlier_segment: Option<EarlierSegment>,
}

/// The part of a run that a sampler generated whose checkpoint no longer matches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct EarlierSegment {
    pub report: SamplerReport,
    /// Its retained draws, in all chains.
    pub draw_count: usize,
}

impl EarlierSegment {
    /// The report on all `draw_count` draws of the run, from that on the draws after this segment.
    pub fn combine_reports(&self, later: SamplerReport, draw_count: usize) -> SamplerReport {
        let earlier = &self.report.statistics;
        let mut combined = later.clone();
        combined.accumulate(&self.report);
        // Iterations keep the numbers that they had.
        combined.statistics.warmup = earlier.warmup;
        combined.statistics.rounds = [&earlier.rounds[..], &later.statistics.rounds].concat();
        let later_count = draw_count.saturating_sub(self.draw_count);
        if self.draw_count > 0 {
            let pooled = SamplerReport::pool_evidence(&[(&self.report, self.draw_count), (&later, later_count)]);
            combined.statistics.log_evidence = pooled.filter(|_| later_count > 0).or(earlier.log_evidence);
        }
        combined
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct ResumeState {
    pub sampler: essaim_sampler::Checkpoint,
    pub run: RunState,
}

impl ResumeState {
    pub fn to_checkpoint(&self, fingerprint: &TargetFingerprint) -> Checkpoint {
        Checkpoint { fingerprint: Some(fingerprint.clone()), state: self.to_bytes() }
    }

    /// `None` if the checkpoint is of another target, or if any type in it has changed since it was written.
    pub fn from_checkpoint(checkpoint: &Checkpoint, fingerprint: &TargetFingerprint) -> Option<Self> {
        checkpoint.fingerprint.as_ref().filter(|stored| stored.matches(fingerprint))?;
        let state: Self = rmp_serde::from_slice(&checkpoint.state).ok()?;
        // The encoding names every field, so the round trip also detects a field that was removed or has a default.
        (state.to_bytes() == checkpoint.state).then_some(state)
    }

    fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).expect("a checkpoint holds only serialisable values")
    }
}
