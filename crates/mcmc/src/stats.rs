//! Counters of evaluations, acceptances and cost.

use std::iter::Sum;
use std::ops::AddAssign;

use essaim_math::{LANES, Lanes, Mask, Stream};
use essaim_target::Target;
use serde::{Deserialize, Serialize};

const METROPOLIS_TEST_COST: f64 = 25.0;

/// The counters of a kernel. Every count is summed over lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KernelStats {
    /// The number of proposals that could have been rejected.
    pub proposal_count: u64,
    /// The number of accepted proposals. NUTS adds its mean acceptance probability.
    pub accepted_count: f64,
    /// The number of proposals whose log density is NaN.
    pub undefined_count: u64,
    /// The number of trajectories that diverged, even when retried with a smaller step size.
    pub divergence_count: u64,
    /// The number of points at which the log density, or a part of it, was evaluated.
    pub density_count: u64,
    /// The number of points at which the gradient was evaluated.
    pub gradient_count: u64,
    /// The estimated cost, in about nanoseconds.
    pub cost: f64,
}

impl KernelStats {
    /// Accepts each lane with probability min(1, exp(`log_ratio`)), and never if that is NaN.
    pub fn accept_or_reject(&mut self, log_ratio: Lanes, stream: &mut Stream) -> Mask {
        let accepted = stream.ln_uniforms().simd_lt(log_ratio);
        self.proposal_count += LANES as u64;
        self.accepted_count += accepted.count() as f64;
        self.undefined_count += log_ratio.mask_where(f64::is_nan).count() as u64;
        self.cost += METROPOLIS_TEST_COST;
        accepted
    }

    /// Evaluates the log density, and counts the evaluation.
    pub fn evaluate_log_density(&mut self, target: &mut dyn Target, point: &[Lanes]) -> Lanes {
        self.count_density(target.space().density_cost);
        target.log_density(point)
    }

    /// Counts one evaluation of a log density in eight lanes.
    pub fn count_density(&mut self, cost: f64) {
        self.density_count += LANES as u64;
        self.cost += cost;
    }

    /// Counts `call_count` evaluations of the gradient in eight lanes.
    pub fn count_gradients(&mut self, target: &dyn Target, call_count: usize) {
        self.gradient_count += (call_count * LANES) as u64;
        self.cost += call_count as f64 * target.space().gradient_cost.unwrap_or(0.0);
    }

    /// The fraction of proposals that were accepted, if there were any.
    pub fn acceptance_rate(&self) -> Option<f64> {
        (self.proposal_count > 0).then(|| self.accepted_count / self.proposal_count as f64)
    }
}

impl AddAssign for KernelStats {
    fn add_assign(&mut self, other: Self) {
        self.proposal_count += other.proposal_count;
        self.accepted_count += other.accepted_count;
        self.undefined_count += other.undefined_count;
        self.divergence_count += other.divergence_count;
        self.density_count += other.density_count;
        self.gradient_count += other.gradient_count;
        self.cost += other.cost;
    }
}

impl Sum for KernelStats {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.for_each(|term| sum += term);
        sum
    }
}
