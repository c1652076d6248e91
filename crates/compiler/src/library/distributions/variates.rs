//! Random variates that several distributions use. Each call creates a new, independent variate.

use essaim_ir::{Expr, ExprGraph, Variate};
use essaim_math::vector::MAX_LN_SHAPE;

use super::shapes::{is_unbounded_shape, saturate_df};

pub fn draw_standard_normal(graph: &ExprGraph) -> Expr<'_> {
    graph.variate(Variate::Normal, &[])
}

pub fn draw_standard_uniform(graph: &ExprGraph) -> Expr<'_> {
    graph.variate(Variate::Uniform, &[])
}

/// The logarithm of a gamma variate with rate 1.
pub fn draw_ln_gamma(shape: Expr) -> Expr {
    draw_shifted_ln_gamma(shape, shape.constant(0.0))
}

/// [`draw_ln_gamma`] for the shape `shape` + `increment`, of which the first may overflow or underflow.
pub fn draw_shifted_ln_gamma<'t>(shape: Expr<'t>, increment: Expr<'t>) -> Expr<'t> {
    if !is_unbounded_shape(shape) {
        return shape.graph.variate(Variate::LnGamma, &[shape + increment]);
    }
    let clamped = shape.ln().min(shape.constant(MAX_LN_SHAPE)).max(shape.constant(-MAX_LN_SHAPE));
    let ln_excess = (shape.ln() - MAX_LN_SHAPE).max(shape.constant(0.0));
    // The logarithm of the variate is about ln(U) / shape for a tiny shape, and ln(shape) for a huge one.
    shape.graph.variate(Variate::LnGamma, &[clamped.exp() + increment]) + ln_excess
}

/// A chi-square variate divided by its degrees of freedom.
pub fn draw_reduced_chi_square(df: Expr) -> Expr {
    let df = saturate_df(df);
    draw_ln_gamma(df * 0.5).exp() * 2.0 / df
}

pub fn draw_beta<'t>(a: Expr<'t>, b: Expr<'t>) -> Expr<'t> {
    (draw_ln_gamma(a) - draw_ln_gamma(b)).logistic()
}

pub fn draw_poisson(mean: Expr) -> Expr {
    mean.graph.variate(Variate::Poisson, &[mean])
}

pub fn draw_binomial<'t>(probability: Expr<'t>, trials: Expr<'t>) -> Expr<'t> {
    trials.graph.variate(Variate::Binomial, &[probability, trials])
}

/// A 1-based index into `weights`, with probability proportional to its weight.
pub fn draw_categorical<'t>(weights: &[Expr<'t>]) -> Expr<'t> {
    let log_weights: Vec<Expr> = weights.iter().map(|weight| weight.ln()).collect();
    weights[0].graph.categorical(&log_weights) + 1.0
}
