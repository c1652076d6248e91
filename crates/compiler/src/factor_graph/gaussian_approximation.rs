//! A Gaussian approximation of a prior on the unconstrained scale.

use essaim_ir::{Expr, Unary};
use essaim_target::IntervalBijector;

use super::FactorGraph;

/// A bound within this distance of the end of the support is treated as that end.
const SUPPORT_TOLERANCE: f64 = 0.01;
/// Added to the squared mode to approximate the precision of the log distance from a truncation bound.
const TRUNCATED_PRECISION_OFFSET: f64 = 0.7;

/// Used only to choose a change of variables, which is exact however large the approximation error is.
#[derive(Clone, Copy)]
pub struct GaussianApproximation<'t> {
    pub mean: Expr<'t>,
    pub precision: Expr<'t>,
}

impl<'t> GaussianApproximation<'t> {
    /// Returns `None` if the distribution has no approximate precision, or is truncated other than on one side of the
    /// real line by a constant.
    pub fn from_prior(graph: &FactorGraph<'_, 't>, scalar: usize) -> Option<Self> {
        let bounds = graph.scalars[scalar].bounds;
        let prior = &graph.latent_node(scalar).distribution;
        let (implementation, arguments) = (prior.distribution.implementation, prior.arguments());
        let precision = implementation.approximate_precision(arguments)?;
        let location = implementation.location(arguments);
        let support = implementation.support(arguments);
        let is_at_support_end = |(end, bound): (&Expr<'t>, Expr<'t>)| {
            end.is_identical(bound) || (*end - bound).abs().interval().upper <= SUPPORT_TOLERANCE
        };
        if support.iter().zip(bounds).all(is_at_support_end) {
            return Some(Self { mean: IntervalBijector(support).unconstrain(location), precision });
        }
        let is_infinite = |bound: &Expr| bound.affine.offset.is_infinite();
        let is_one_sided = support.iter().all(is_infinite) && is_infinite(&bounds[0]) != is_infinite(&bounds[1]);
        let (sign, bound) = if is_infinite(&bounds[1]) { (1.0, bounds[0]) } else { (-1.0, bounds[1]) };
        if !is_one_sided || bound.value().is_none() {
            return None;
        }
        // In standard deviations, the mode of the log distance from the bound is at r, where r² − z_score × r = 1.
        let z_score = (location - bound) * precision.sqrt() * sign;
        let log_mode = (z_score * 0.5).unary(Unary::Asinh);
        let mean = log_mode - precision.ln() * 0.5;
        Some(Self { mean, precision: (log_mode * 2.0).exp() + TRUNCATED_PRECISION_OFFSET })
    }
}
