//! The samplers against exact posteriors.

mod counts;
mod diagnostics;
mod kernels;
mod mock_target;
mod planning;
mod reproducibility;
mod support;
