//! Continuous distributions on the positive reals.

use essaim_ir::{Expr, SeriesOutput, Unary};
use essaim_special::Tail;

use super::cdf::{
    convert_upper_tail, ln_beta_tail, ln_gamma_tail, ln_noncentral_chi_square_tail, ln_tail_from_hazard, to_sign,
};
use super::combinatorics::ln_beta;
use super::real::{ln_normal_density, ln_t_density};
use super::shapes::{is_unbounded_shape, saturate_df};
use super::variates::{draw_beta, draw_ln_gamma, draw_poisson, draw_reduced_chi_square, draw_standard_normal};

/// The precision of the logarithm of an exponential variate, 6/π², rounded.
const LOG_EXPONENTIAL_PRECISION: f64 = 0.6;

fn ln_gamma_density<'t>(x: Expr<'t>, shape: Expr<'t>, rate: Expr<'t>) -> Expr<'t> {
    x.graph.sum([shape * rate.ln(), (shape - 1.0) * x.ln(), -rate * x, -shape.ln_gamma()])
}

/// The trigamma function, which is the variance of the logarithm of a gamma variate, is about 1/a + this/a².
const TRIGAMMA_COEFFICIENT: f64 = 0.7;

fn approximate_trigamma(shape: Expr) -> Expr {
    shape.recip() + shape.recip().square() * TRIGAMMA_COEFFICIENT
}

/// The reciprocal of [`approximate_trigamma`]. As a product, it has a logarithm even if `shape` overflows.
fn approximate_log_precision(shape: Expr) -> Expr {
    if !is_unbounded_shape(shape) {
        return approximate_trigamma(shape).recip();
    }
    shape * (shape.ln() - TRIGAMMA_COEFFICIENT.ln()).logistic()
}

/// The approximate precision of the logit of a beta variate.
fn approximate_logit_precision<'t>(a: Expr<'t>, b: Expr<'t>) -> Expr<'t> {
    if !is_unbounded_shape(a + b) {
        return (approximate_trigamma(a) + approximate_trigamma(b)).recip();
    }
    let [first, second] = [a, b].map(approximate_log_precision);
    first * (second.ln() - first.ln()).logistic()
}

define_distributions! {
    LOG_NORMAL as LogNormal ["dlnorm"] "the distribution of eʸ, where y is dnorm(mean, precision)" Real (mean: Real, precision: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) ln_normal_density(x.ln(), mean, precision) - x.ln();
        ln_tail(tail, x) ((x.ln() - mean) * precision.sqrt() * to_sign(tail)).ln_phi();
        quantile(tail, ln_p) (mean + ln_p.unary(Unary::ProbitOfLn) * to_sign(tail) / precision.sqrt()).exp();
        draw_scalar() (mean + draw_standard_normal(mean.graph) / precision.sqrt()).exp();
        location() mean.exp();
        approximate_precision() precision;
    }
    BETA ["dbeta"] "xᵃ⁻¹ (1−x)ᵇ⁻¹ / B(a, b)" Real (a: Positive, b: Positive) {
        support() (0.0, 1.0);
        ln_density(x) (a - 1.0) * x.ln() + (b - 1.0) * (1.0 - x).ln() - ln_beta(a, b);
        ln_tail(tail, x) ln_beta_tail(tail, a, b, x);
        draw_scalar() draw_beta(a, b);
        location() if is_unbounded_shape(a + b) { (a.ln() - b.ln()).logistic() } else { a / (a + b) };
        approximate_precision() approximate_logit_precision(a, b);
    }
    EXPONENTIAL ["dexp"] "rate · exp(−rate · x)" Real (rate: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) rate.ln() - rate * x;
        ln_tail(tail, x) ln_tail_from_hazard(tail, rate * x);
        quantile(tail, ln_p) -convert_upper_tail(tail, ln_p) / rate;
        location() rate.recip();
        approximate_precision() rate.constant(LOG_EXPONENTIAL_PRECISION);
    }
    GAMMA ["dgamma"] "λʳ xʳ⁻¹ exp(−λx) / Γ(r), for shape r and rate λ" Real (shape: Positive, rate: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) ln_gamma_density(x, shape, rate);
        ln_tail(tail, x) ln_gamma_tail(tail, shape, rate * x);
        draw_scalar() (draw_ln_gamma(shape) - rate.ln()).exp();
        location() shape / rate;
        approximate_precision() approximate_log_precision(shape);
    }
    INVERSE_GAMMA ["dinvgamma"] "the distribution of 1/y, where y is dgamma(shape, scale)" Real (shape: Positive, scale: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) ln_gamma_density(x.recip(), shape, scale) - x.ln() * 2.0;
        ln_tail(tail, x) ln_gamma_tail(tail.opposite(), shape, scale / x);
        draw_scalar() (scale.ln() - draw_ln_gamma(shape)).exp();
        location() scale / shape;
        approximate_precision() approximate_log_precision(shape);
    }
    GENERALIZED_GAMMA as GeneralizedGamma ["dgen.gamma", "dggamma", "gen.gamma"]
    "the distribution of y^(1/power) / rate, where y is dgamma(shape, 1)"
    Real (shape: Positive, rate: Positive, power: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) power.ln() + power * shape * rate.ln() + (power * shape - 1.0) * x.ln()
            - (rate * x).pow(power) - shape.ln_gamma();
        ln_tail(tail, x) ln_gamma_tail(tail, shape, (rate * x).pow(power));
        draw_scalar() (draw_ln_gamma(shape) / power).exp() / rate;
        location() shape.pow(power.recip()) / rate;
    }
    WEIBULL as GeneralizedGamma ["dweib", "dweibull"] "vλ xᵛ⁻¹ exp(−λxᵛ), for shape v and rate λ"
    Real (shape: Positive, rate: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) x.graph.sum([shape.ln(), rate.ln(), (shape - 1.0) * x.ln(), -rate * x.pow(shape)]);
        ln_tail(tail, x) ln_tail_from_hazard(tail, rate * x.pow(shape));
        quantile(tail, ln_p) (((-convert_upper_tail(tail, ln_p)).ln() - rate.ln()) / shape).exp();
        location() (-rate.ln() / shape).exp();
        approximate_precision() shape.square() * LOG_EXPONENTIAL_PRECISION;
    }
    CHI_SQUARE ["dchisqr", "dchisq"] "dgamma(df/2, 1/2)" Real (df: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) ln_gamma_density(x, df * 0.5, x.constant(0.5));
        ln_tail(tail, x) ln_gamma_tail(tail, df * 0.5, x * 0.5);
        draw_scalar() draw_ln_gamma(df * 0.5).exp() * 2.0;
        location() df;
    }
    NONCENTRAL_CHI_SQUARE ["dnchisqr", "dnchisq"] "dchisqr(df + 2j), where j is dpois(noncentrality/2)"
    Real (df: Positive, noncentrality: NonNegative) {
        support() (0.0, f64::INFINITY);
        ln_density(x) ln_gamma_density(x, df * 0.5, x.constant(0.5)) - noncentrality * 0.5
            + x.graph.hypergeometric_series(SeriesOutput::LnSum, (noncentrality * x * 0.25).ln(), &[], &[x.constant(1.0), df * 0.5]);
        ln_tail(tail, x) ln_noncentral_chi_square_tail(tail, x, df, noncentrality);
        draw_scalar() draw_ln_gamma(df * 0.5 + draw_poisson(noncentrality * 0.5)).exp() * 2.0;
        location() df + noncentrality;
    }
    FISHER_F ["df"] "Fisher's F with n and m degrees of freedom" Real (n: Positive, m: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) {
            let (n, m) = (saturate_df(n), saturate_df(m));
            n * 0.5 * (n.ln() - m.ln()) + (n * 0.5 - 1.0) * x.ln() - (n + m) * 0.5 * (1.0 + n / m * x).ln() - ln_beta(n * 0.5, m * 0.5)
        };
        ln_tail(tail, x) {
            let (n, m) = (saturate_df(n), saturate_df(m));
            match tail {
                Tail::Lower => ln_beta_tail(tail, n * 0.5, m * 0.5, n * x / (n * x + m)),
                Tail::Upper => ln_beta_tail(tail.opposite(), m * 0.5, n * 0.5, m / (n * x + m)),
            }
        };
        draw_scalar() draw_reduced_chi_square(n) / draw_reduced_chi_square(m);
        location() 1.0;
    }
    PARETO ["dpar", "dpar1"] "α cᵅ / xᵅ⁺¹ for x ≥ c, with shape α and minimum c" Real (shape: Positive, minimum: Positive) {
        support() (minimum, f64::INFINITY);
        ln_density(x) shape.ln() + shape * minimum.ln() - (shape + 1.0) * x.ln();
        ln_tail(tail, x) convert_upper_tail(tail, shape * (minimum.ln() - x.ln()));
        quantile(tail, ln_p) minimum * (-convert_upper_tail(tail, ln_p) / shape).exp();
        location() minimum * (1.0 + shape.recip());
    }
    SCALED_GAMMA ["dscaled.gamma"] "the distribution of a precision whose 1/√x is half-t with this scale"
    Real (scale: Positive, df: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) ln_t_density(x.sqrt().recip(), scale.square().recip(), df) - x.ln() * 1.5;
        ln_tail(tail, x) {
            let df = saturate_df(df);
            let ratio = df * scale.square() * x;
            match tail == Tail::Lower {
                true => ln_beta_tail(tail, df * 0.5, x.constant(0.5), ratio / (ratio + 1.0)),
                false => ln_beta_tail(tail.opposite(), x.constant(0.5), df * 0.5, (ratio + 1.0).recip()),
            }
        };
        draw_scalar() draw_reduced_chi_square(df) / (scale * draw_standard_normal(scale.graph)).square();
        location() scale.square().recip();
    }
}
