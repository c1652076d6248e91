//! Distributions on the real line or on an interval given by the arguments.

use std::f64::consts::{LN_2, PI};

use essaim_ir::{Expr, Unary};
use essaim_math::vector::LN_SQRT_2PI;
use essaim_special::Tail;

use super::cdf::{ln_noncentral_t_tail, ln_t_tail, to_sign};
use super::shapes::{ln_gamma_ratio, saturate_df};
use super::variates::{draw_categorical, draw_reduced_chi_square, draw_standard_normal, draw_standard_uniform};

pub fn ln_normal_density<'t>(x: Expr<'t>, mean: Expr<'t>, precision: Expr<'t>) -> Expr<'t> {
    x.graph.sum([precision.ln() * 0.5, precision * (x - mean).square() * -0.5]) - LN_SQRT_2PI
}

/// The log density of Student's t with location 0.
pub fn ln_t_density<'t>(x: Expr<'t>, precision: Expr<'t>, df: Expr<'t>) -> Expr<'t> {
    let df = saturate_df(df);
    let ln_kernel = (1.0 + precision / df * x.square()).ln() * (df + 1.0) * -0.5;
    ln_kernel + (precision.ln() - df.ln()) * 0.5 + ln_gamma_ratio(df * 0.5, x.constant(0.5)) - 0.5 * PI.ln()
}

/// The log ratio of the noncentral to the central t density: ln(exp(−δ²/2) E exp(cR)), where δ is `noncentrality`
/// and R has a chi distribution with `df` + 1 degrees of freedom.
///
/// The expectation uses the trapezoidal rule in ln R. Its nodes are centred on the mode of the integrand, and their
/// spacing grows along the long left tail.
fn ln_noncentral_ratio<'t>(z: Expr<'t>, noncentrality: Expr<'t>, df: Expr<'t>) -> Expr<'t> {
    const STEP_SIZE: f64 = 0.35;
    const NODE_INDICES: std::ops::RangeInclusive<i32> = -30..=20;
    let c = z * noncentrality * (df + z.square()).sqrt().recip();
    let chi_df = df + 1.0;
    // The mode solves r² − c r = df + 1. This form avoids cancellation for either sign of c.
    let ln_mode = chi_df.ln() * 0.5 + (c * chi_df.sqrt().recip() * 0.5).unary(Unary::Asinh);
    let scale = ((ln_mode * 2.0).exp() + chi_df).sqrt().recip();
    let evaluate_node = |index: i32| {
        let t = STEP_SIZE * f64::from(index);
        let tail_offset = (-0.5 * t - 1.5).exp();
        let ln_r = ln_mode + scale * (t - tail_offset);
        let ln_weight = (STEP_SIZE * (1.0 + 0.5 * tail_offset)).ln();
        chi_df * ln_r + ln_r.exp() * (c - ln_r.exp() * 0.5) + ln_weight
    };
    let ln_summands: Vec<Expr> = NODE_INDICES.map(evaluate_node).collect();
    let ln_integral = z.graph.log_sum_exp(&ln_summands) + scale.ln();
    ln_integral - noncentrality.square() * 0.5 - (chi_df * 0.5 - 1.0) * LN_2 - (chi_df * 0.5).ln_gamma()
}

/// ln(Σ wₖ exp(ln_component(k)) / Σ wₖ)
fn ln_weighted_mean<'t>(weights: &[Expr<'t>], ln_component: impl Fn(usize) -> Expr<'t>) -> Expr<'t> {
    let graph = weights[0].graph;
    let ln_summands: Vec<Expr> = weights.iter().enumerate().map(|(k, weight)| weight.ln() + ln_component(k)).collect();
    graph.log_sum_exp(&ln_summands) - graph.sum(weights.iter().copied()).ln()
}

define_distributions! {
    NORMAL as Normal ["dnorm"] "√(τ/2π) exp(−τ(x−μ)²/2), for mean μ and precision τ" Real (mean: Real, precision: Positive) {
        ln_density(x) ln_normal_density(x, mean, precision);
        ln_tail(tail, x) ((x - mean) * precision.sqrt() * to_sign(tail)).ln_phi();
        quantile(tail, ln_p) mean + ln_p.unary(Unary::ProbitOfLn) * to_sign(tail) / precision.sqrt();
        draw_scalar() mean + draw_standard_normal(mean.graph) / precision.sqrt();
        location() mean;
        approximate_precision() precision;
    }
    STUDENT_T ["dt"] "Student's t, with this location and scale 1/√precision" Real (location: Real, precision: Positive, df: Positive) {
        ln_density(x) ln_t_density(x - location, precision, df);
        ln_tail(tail, x) ln_t_tail(tail, (x - location) * precision.sqrt(), saturate_df(df));
        draw_scalar() location + draw_standard_normal(location.graph) / (precision * draw_reduced_chi_square(df)).sqrt();
        location() location;
        approximate_precision() precision * saturate_df(df) / (saturate_df(df) + 2.0);
    }
    NONCENTRAL_T ["dnt"] "the distribution of U/√V, where U is dnorm(mean, precision) and V is dgamma(df/2, df/2)"
    Real (mean: Real, precision: Positive, df: Positive) {
        ln_density(x) ln_t_density(x, precision, df)
            + ln_noncentral_ratio(x * precision.sqrt(), mean * precision.sqrt(), saturate_df(df));
        ln_tail(tail, x) ln_noncentral_t_tail(tail, x * precision.sqrt(), saturate_df(df), mean * precision.sqrt());
        draw_scalar() (mean + draw_standard_normal(mean.graph) / precision.sqrt()) / draw_reduced_chi_square(df).sqrt();
        location() mean;
    }
    LOGISTIC ["dlogis"] "rate · eᶻ/(1+eᶻ)², where z = rate (x − location)" Real (location: Real, rate: Positive) {
        ln_density(x) rate.ln() + rate * (x - location) - (rate * (x - location)).softplus() * 2.0;
        ln_tail(tail, x) -(rate * (location - x) * to_sign(tail)).softplus();
        quantile(tail, ln_p) location + (ln_p - ln_p.ln_1m_exp()) * to_sign(tail) / rate;
        location() location;
        approximate_precision() rate.square() / 3.0;
    }
    LAPLACE ["ddexp", "dlaplace"] "rate · exp(−rate · abs(x − location))/2" Real (location: Real, rate: Positive) {
        ln_density(x) rate.ln() - rate * (x - location).abs() - LN_2;
        ln_tail(tail, x) {
            let z = rate * (x - location) * to_sign(tail);
            z.continuous_less(x.constant(0.0)).select(z - LN_2, (-z - LN_2).ln_1m_exp())
        };
        quantile(tail, ln_p) {
            let z = ln_p.continuous_less(ln_p.constant(-LN_2)).select(ln_p + LN_2, -ln_p.ln_1m_exp() - LN_2);
            location + z * to_sign(tail) / rate
        };
        location() location;
        approximate_precision() rate.square() * 0.6;
    }
    UNIFORM ["dunif"] "1/(upper − lower) between the two" Real (lower: Real, upper: Real) {
        support() (lower, upper);
        parameter_constraint() ((upper - lower).log_indicator_positive(), "its lower bound must be below its upper bound");
        ln_density(x) -(upper - lower).ln();
        ln_tail(tail, x) (if tail == Tail::Lower { x - lower } else { upper - x }).ln() - (upper - lower).ln();
        quantile(tail, ln_p) (if tail == Tail::Lower { lower } else { upper }) + (upper - lower) * ln_p.exp() * to_sign(tail);
        location() (lower + upper) * 0.5;
    }
    NORMAL_MIXTURE ["dnormmix"] "a mixture of normals" Real (means: RealVector, precisions: PositiveVector, weights: Weights) {
        infer_extents() match means.len() == precisions.len() && means.len() == weights.len() {
            true => Ok(Default::default()),
            false => Err(format!("its vectors have lengths {}, {} and {}", means.len(), precisions.len(), weights.len())),
        };
        ln_density(x) ln_weighted_mean(weights, |k| ln_normal_density(x, means[k], precisions[k]));
        ln_tail(tail, x) ln_weighted_mean(weights, |k| ((x - means[k]) * precisions[k].sqrt() * to_sign(tail)).ln_phi());
        draw_scalar() {
            let component = draw_categorical(weights);
            component.gather(means) + draw_standard_normal(component.graph) / component.gather(precisions).sqrt()
        };
        location() means[0];
    }
    TWO_POINT ["dpick"] "first with the given probability, else second" TwoPoint (probability: Probability, first: Real, second: Real) {
        support() (first.min(second), first.max(second));
        ln_density(x) (x.equal(first) * probability + x.equal(second) * (1.0 - probability)).ln();
        ln_tail(tail, x) {
            let cdf = first.less_or_equal(x) * probability + second.less_or_equal(x) * (1.0 - probability);
            (if tail == Tail::Lower { cdf } else { 1.0 - cdf }).ln()
        };
        draw_scalar() draw_standard_uniform(first.graph).less(probability).select(first, second);
    }
    FLAT as Flat ["dflat"] "1 on the real line: improper" Real () {}
    HALF_FLAT ["dhalfflat"] "1 for x ≥ 0: improper" Real () {
        support() (0.0, f64::INFINITY);
        location() 1.0;
    }
    LOG_LIKELIHOOD ["dloglik"] "exp(value), for any observed value" Potential (value: ExtendedReal) {
        ln_density(x) value;
    }
}
