//! The interface between posteriors and samplers. It has no notion of models.

mod bijector;
mod element_name;
mod memory;
mod retry;
mod space;
mod target;
mod thread_pool;

pub use bijector::IntervalBijector;
pub use element_name::{format_element_name, matches_subset, parse_element_name, split_element_name};
pub use memory::{MemoryBudget, MemoryShortage};
pub use retry::{INIT_CYCLE_LENGTH, retry_initial_points};
pub use space::ParameterSpace;
pub use target::{
    CollapsedLabels, Component, Conditional, CountFactors, DomainViolations, IndependentSites, Invariants, JointPrior,
    LowRankLogDensity, Prior, Proposal, RelaxedDensity, SitePartition, SmoothCount, Target,
};
pub use thread_pool::{LazyThreadPool, map_chunks, resolve_thread_count};
