//! Why a run ended.

use serde::{Deserialize, Serialize};

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// It reached the requested precision.
    Precise,
    /// It reached the requested length.
    Complete,
    /// The progress callback stopped it.
    Interrupted,
    /// It reached its timeout.
    TimeLimit,
    /// It was aborted, because more draws brought no progress.
    Stalled,
    /// It was aborted, because the requested precision would cost too much.
    TooSlow,
    /// It was aborted, because the sampler reported a diagnostic that more draws would not remove.
    Doubtful,
}

impl Ending {
    /// Whether the caller or the clock stopped the run, and not its own stopping rule.
    pub fn is_external(self) -> bool {
        matches!(self, Self::Interrupted | Self::TimeLimit)
    }

    /// Whether the stopping rule aborted the run.
    pub fn is_aborted(self) -> bool {
        matches!(self, Self::Stalled | Self::TooSlow | Self::Doubtful)
    }
}
