//! The passes. Each leaves the posterior unchanged, and matches the structure of expressions, never variable names.
//!
//! To add a pass, write a module with a function of type [`PassFn`], add its [`Rewrite`] and any new
//! [`FailureReason`], and list it in `pipeline.rs`.

pub mod align_branches;
mod clamps;
pub mod compress;
mod conjugate_moments;
pub mod dense_fields;
pub mod expand_labels;
pub mod expand_priors;
mod history_states;
pub mod joint_density;
mod linear_bound;
pub mod marginalize_censored;
pub mod marginalize_chains;
pub mod marginalize_conjugate;
pub mod marginalize_counts;
pub mod marginalize_gaussian;
pub mod marginalize_thresholds;
mod mode_search;
pub mod noncenter_mixture;
pub mod prune;
pub mod reduce_lattice;
mod report;
pub mod unconstrain;
mod unused_scalars;
pub mod variable_elimination;
mod weight_range;
pub mod whiten;

use essaim_ir::Expr;
use essaim_math::{Lanes, Stream};

pub use report::{FailureReason, PassOutcome, PassReport, PassResult, Rewrite};

use crate::factor_graph::{FactorGraph, Parameterization};

/// What a pass can use besides the factor graph.
pub struct PassContext<'a, 't> {
    /// The user's initial values by scalar, with NaN in the lanes that have none.
    pub initial_values: &'a [(usize, Lanes)],
    /// The expressions that will be recorded, or `None` if more will be added after the passes.
    pub outputs: Option<&'a [Expr<'t>]>,
    pub stream: &'a mut Stream,
    pub thread_count: usize,
}

/// A pass that changes the coordinates.
pub type CoordinatePassFn =
    for<'t> fn(&FactorGraph<'_, 't>, &mut Parameterization<'t>, &mut PassContext<'_, 't>) -> PassResult;

/// A pass over the factor graph.
pub type PassFn = for<'t> fn(&mut FactorGraph<'_, 't>, &mut PassContext<'_, 't>) -> PassResult;
