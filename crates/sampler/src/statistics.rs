//! The counters of a sampler.

pub use essaim_pmc::Evidence;
use essaim_pmc::Round;
use serde::{Deserialize, Serialize};

/// The counters and estimates of a run so far.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Statistics {
    /// The warm-up iterations of each chain.
    pub warmup: usize,
    /// The iterations for each retained draw.
    pub thin: usize,
    /// The points at which the density, or a part of it, was computed without its gradient. It includes warm-up.
    pub densities: u64,
    /// The points at which the gradient was computed. It includes warm-up.
    pub gradients: u64,
    /// The trajectories that diverged after warm-up.
    pub divergences: u64,
    /// The proposals after warm-up that were rejected because their density is undefined.
    pub undefined: u64,
    /// Each kernel of the sweep, after warm-up.
    pub kernels: Vec<KernelStatistics>,
    /// Each round of PMC.
    pub rounds: Vec<Round>,
    /// The log evidence, if the method estimates it.
    pub log_evidence: Option<Evidence>,
}

/// The statistics of one kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelStatistics {
    /// The kernel's name.
    pub kernel: String,
    /// The parameters that it updates, such as `alpha, beta (12 elements)`.
    pub unknowns: String,
    /// The fraction of its proposals that were accepted, unless it never rejects.
    pub acceptance: Option<f64>,
}
