//! Formulas for shape parameters that may be arbitrarily large or small, as under a vague prior on their logarithm.
//!
//! A distribution tends to a limit as its shape grows, so the posterior can have mass at shapes that overflow. These
//! formulas use only the logarithm of a shape, which the simplifier derives without forming the shape.

use essaim_ir::Expr;

use super::combinatorics::ln_rising_factorial;

/// Up to this shape, the textbook formulas lose at most 7 digits.
const MAX_MODERATE_SHAPE: f64 = 1e6;
/// Here the distance from the limiting distribution and the rounding error of the density are both about 10⁻⁸.
const MAX_DEGREES_OF_FREEDOM: f64 = 1e9;
/// Below this residual, the Taylor series of a log density to the fourth power has a relative error of 10⁻¹⁰.
const MAX_SERIES_RESIDUAL: f64 = 1e-3;

/// Whether `shape` may be too large for the textbook formulas. An integer keeps them, since passes match factorials.
pub fn is_unbounded_shape(shape: Expr) -> bool {
    let is_count = shape.node().is_some() && shape.is_integer();
    shape.interval().upper > MAX_MODERATE_SHAPE && !is_count
}

/// Replaces degrees of freedom that are effectively infinite by a finite number that has the same effect.
pub fn saturate_df(df: Expr) -> Expr {
    df.min(df.constant(MAX_DEGREES_OF_FREEDOM))
}

/// ln Γ(shape + n) − ln Γ(shape), for any shape.
pub fn ln_gamma_ratio<'t>(shape: Expr<'t>, n: Expr<'t>) -> Expr<'t> {
    if is_unbounded_shape(shape) { shape.ln().ln_rising_factorial_of_exp(n) } else { ln_rising_factorial(shape, n) }
}

/// ln (1 + eˣ)^−shape, where x is `ln_odds`. It tends to −shape × eˣ.
pub fn ln_zero_count_mass<'t>(shape: Expr<'t>, ln_odds: Expr<'t>) -> Expr<'t> {
    -(shape.ln() + ln_odds.ln_softplus()).exp()
}

/// ln Γ(a) − a ln a + a, which varies only as ln a does.
fn ln_gamma_excess(ln_shape: Expr) -> Expr {
    let clamped = ln_shape.min(ln_shape.constant(MAX_MODERATE_SHAPE.ln()));
    clamped.exp().ln_gamma() + clamped.exp() * (1.0 - clamped) - (ln_shape - clamped) * 0.5
}

/// Selects `series` where `residual` is so small that `direct` would cancel.
fn select_series<'t>(residual: Expr<'t>, series: Expr<'t>, direct: Expr<'t>) -> Expr<'t> {
    residual.abs().continuous_less(residual.constant(MAX_SERIES_RESIDUAL)).select(series, direct)
}

/// The log density of the logarithm of a gamma variate, at a distance `residual` from its mode.
pub fn ln_log_gamma_density<'t>(residual: Expr<'t>, shape: Expr<'t>) -> Expr<'t> {
    let series = shape * residual.square() * (0.5 + residual * (residual / 24.0 + 1.0 / 6.0));
    -select_series(residual, series, shape * (residual.exp_m1() - residual)) - ln_gamma_excess(shape.ln())
}

/// The log density of the logit of a beta variate, at a distance `residual` from its mode.
pub fn ln_logit_beta_density<'t>(residual: Expr<'t>, a: Expr<'t>, b: Expr<'t>) -> Expr<'t> {
    let mode = a.ln() - b.ln();
    let (p, q) = (mode.logistic(), (-mode).logistic());
    let polynomial = 0.5 + residual * ((q - p) / 6.0 + residual * (1.0 - p * q * 6.0) / 24.0);
    let series = a * residual.square() * (q * polynomial);
    let direct = (a + b) * ((mode + residual).softplus() - mode.softplus() - p * residual);
    let ln_normalizer = ln_gamma_excess(a.ln()) + ln_gamma_excess(b.ln()) - ln_gamma_excess(b.ln() + mode.softplus());
    -select_series(residual, series, direct) - ln_normalizer
}

/// ln E(xⁿ exp(−m x)), where x is dgamma(shape, rate), n is `count` and m is `exposure`.
pub fn ln_gamma_moment<'t>(shape: Expr<'t>, rate: Expr<'t>, count: Expr<'t>, exposure: Expr<'t>) -> Expr<'t> {
    let ln_odds = exposure.ln() - rate.ln();
    ln_gamma_ratio(shape, count) + ln_zero_count_mass(shape, ln_odds) - count * (rate.ln() + ln_odds.softplus())
}

/// ln E(Π xᵢ^countᵢ), where x is Dirichlet with these `shapes`.
pub fn ln_dirichlet_moment<'t>(shapes: &[Expr<'t>], counts: &[Expr<'t>]) -> Expr<'t> {
    let graph = shapes[0].graph;
    let (shape_sum, count_sum) = (graph.sum(shapes.iter().copied()), graph.sum(counts.iter().copied()));
    let ln_denominator = if is_unbounded_shape(shape_sum) {
        let ln_shapes: Vec<Expr> = shapes.iter().map(|shape| shape.ln()).collect();
        graph.log_sum_exp(&ln_shapes).ln_rising_factorial_of_exp(count_sum)
    } else {
        ln_rising_factorial(shape_sum, count_sum)
    };
    graph.sum(shapes.iter().zip(counts).map(|(&shape, &count)| ln_gamma_ratio(shape, count))) - ln_denominator
}
