//! Kernel assignment, warm-up, and the one [`Sampler`] that a run drives, whatever the method.
//!
//! [`Sampler::warm_up`] selects and adapts the kernels. [`Sampler::advance`] then returns draws, which depend only on
//! the target and the [`Settings`]: not on the number of threads, on how the calls are split, or on a restart from a
//! [`Checkpoint`].
//!
//! Every tuning constant is in `thresholds.rs`. Costs are estimates from a static model, in about nanoseconds.

mod batch;
mod chains;
mod checkpoint;
mod context;
mod count_marginal;
mod error;
mod initialization;
mod kernel_assignment;
mod lanes;
mod names;
mod numerical_limits;
mod particles;
mod plan;
mod sampler;
mod settings;
mod statistics;
mod thresholds;
mod warm_up;

pub use batch::Batch;
pub use chains::has_excess_divergences;
pub use checkpoint::Checkpoint;
pub use context::{Progress, ProgressCallback};
pub use count_marginal::{CountPmf, compute_count_marginal};
pub use error::Error;
pub use essaim_diagnostics::Diagnostic;
pub use essaim_mcmc::KernelKind;
pub use essaim_pmc::{Resampling, Round, Scheme, diagnose_weights};
pub use initialization::InitStrategy;
pub use plan::describe_plan;
pub use sampler::Sampler;
pub use settings::{KernelChoice, Method, Settings};
pub use statistics::{Evidence, KernelStatistics, Statistics};
pub use thresholds::pmc::{MAX_EFFECTIVE_WEIGHT, MAX_HEAVY_WEIGHT_EXTENSION};
