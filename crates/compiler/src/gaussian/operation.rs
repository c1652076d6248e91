//! The block operation that factorises a Gaussian density, and maps standard normal noise to a draw from it.

use std::sync::Arc;

use essaim_ir::{BlockKernel, BlockOperation, BlockUsage, Expr};

use super::kernel::{GaussianKernel, Transform};
use super::{FactorizationPlan, LowRankUpdate};

/// The cost of one entry of a low-rank update, in one application.
const LOW_RANK_ENTRY_COST: f64 = 0.8;
/// The fraction of the cost that an evaluation without the adjoint has.
const FORWARD_COST_FRACTION: f64 = 0.45;

/// Its inputs are the weights, then optionally one noise value for each variable. Its outputs are the variables, the log
/// determinant of the precision matrix, and the maximum of the log density.
#[derive(Clone)]
pub struct GaussianOperation(Arc<Transform>);

/// The outputs of a [`GaussianOperation`].
pub struct GaussianOutputs<'t> {
    block: Expr<'t>,
    dimension: u32,
}

impl<'t> GaussianOutputs<'t> {
    pub fn build_variables(&self) -> Vec<Expr<'t>> {
        (0..self.dimension).map(|variable| self.block.block_output(variable)).collect()
    }

    pub fn build_ln_determinant(&self) -> Expr<'t> {
        self.block.block_output(self.dimension)
    }

    /// It is NaN where cancellation has made it inaccurate.
    pub fn build_max_log_density(&self) -> Expr<'t> {
        self.block.block_output(self.dimension + 1)
    }
}

impl GaussianOperation {
    /// `plan` is for the offsets of the variables from `center`, and `projection` is applied to those last.
    pub fn new(plan: FactorizationPlan, center: Vec<f64>, projection: Option<LowRankUpdate>) -> Self {
        Self(Arc::new(Transform { plan: Arc::new(plan), center, projection, correction: None }))
    }

    /// Multiplies the square root of the covariance from the right by the symmetric matrix `correction`.
    pub fn with_correction(&self, correction: &LowRankUpdate) -> Self {
        let correction = Some(correction.permute_rows(&self.0.plan.pattern.order));
        Self(Arc::new(Transform { correction, ..Transform::clone(&self.0) }))
    }

    pub fn center(&self) -> &[f64] {
        &self.0.center
    }

    pub fn plan(&self) -> &FactorizationPlan {
        &self.0.plan
    }

    /// The part of the log Jacobian of the map from noise to variables that the log determinant omits.
    pub fn compute_constant_log_jacobian(&self) -> f64 {
        [&self.0.projection, &self.0.correction].into_iter().flatten().map(LowRankUpdate::compute_ln_determinant).sum()
    }

    /// Builds the block node. Empty `noise` gives the mean.
    pub fn apply<'t>(&self, weights: &[Expr<'t>], noise: &[Expr<'t>]) -> GaussianOutputs<'t> {
        let block = weights[0].graph.apply_block(Arc::new(self.clone()), &[weights, noise].concat());
        GaussianOutputs { block, dimension: self.0.center.len() as u32 }
    }

    /// A kernel that computes every output, for use without an interpreter.
    pub fn create_full_kernel(&self) -> impl BlockKernel + use<> {
        GaussianKernel::new(self.0.clone(), true)
    }
}

impl BlockOperation for GaussianOperation {
    fn output_count(&self) -> usize {
        self.0.center.len() + 2
    }

    fn estimate_cost(&self, usage: &BlockUsage) -> f64 {
        let count_entries = |update: &Option<LowRankUpdate>| update.as_ref().map_or(0, |update| update.left.len());
        let entry_count = 2 * count_entries(&self.0.projection) + 4 * count_entries(&self.0.correction);
        let cost = self.0.plan.estimate_cost() + LOW_RANK_ENTRY_COST * entry_count as f64;
        if usage.adjoint_inputs.is_empty() { FORWARD_COST_FRACTION * cost } else { cost }
    }

    fn create_kernel(self: Arc<Self>, usage: &BlockUsage) -> Box<dyn BlockKernel> {
        let needs_variables = usage.outputs.first().is_some_and(|&output| (output as usize) < self.0.center.len());
        Box::new(GaussianKernel::new(self.0.clone(), needs_variables))
    }
}
