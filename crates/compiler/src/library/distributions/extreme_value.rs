//! The extreme value distributions of OpenBUGS, and the heavy-tailed distributions of runjags's module.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use essaim_ir::{Expr, Unary};
use essaim_special::Tail;

use super::cdf::{convert_upper_tail, ln_tail_from_hazard};

/// Below this product of shape and argument, a cubic Taylor polynomial has a relative error of 10⁻¹².
const MAX_SERIES_ARGUMENT: f64 = 1e-3;

fn is_series_accurate(product: Expr) -> Expr {
    product.abs().continuous_less(product.constant(MAX_SERIES_ARGUMENT))
}

/// ln(1 + shape z) / shape, which is z at a shape of 0. Where 1 + shape z is below `min_base`, that replaces it.
fn apply_generalized_ln<'t>(z: Expr<'t>, shape: Expr<'t>, min_base: f64) -> Expr<'t> {
    let product = shape * z;
    let series = z * (1.0 - product * (0.5 - product * (1.0 / 3.0 - product * 0.25)));
    is_series_accurate(product).select(series, (1.0 + product).max(z.constant(min_base)).ln() / shape)
}

/// The inverse of [`apply_generalized_ln`].
fn apply_generalized_exp<'t>(y: Expr<'t>, shape: Expr<'t>) -> Expr<'t> {
    let product = shape * y;
    let series = y * (1.0 + product * (0.5 + product * (1.0 / 6.0 + product / 24.0)));
    is_series_accurate(product).select(series, product.exp_m1() / shape)
}

/// The log density at the standardised value `z`. The end of the support that the shape sets is an indicator, since
/// it is finite for one sign of the shape only.
fn ln_generalized_pareto_density<'t>(z: Expr<'t>, scale: Expr<'t>, shape: Expr<'t>) -> Expr<'t> {
    let ln_kernel = -(1.0 + shape) * apply_generalized_ln(z, shape, f64::MIN_POSITIVE);
    ln_kernel - scale.ln() + (1.0 + shape * z).log_indicator_positive()
}

/// The Pareto distribution of type IV with location 0, of which the other types are special cases.
struct Pareto<'t> {
    shape: Expr<'t>,
    scale: Expr<'t>,
    inequality: Expr<'t>,
}

impl<'t> Pareto<'t> {
    fn new(shape: Option<Expr<'t>>, scale: Expr<'t>, inequality: Option<Expr<'t>>) -> Self {
        let one = scale.constant(1.0);
        Self { shape: shape.unwrap_or(one), scale, inequality: inequality.unwrap_or(one) }
    }

    /// ln(1 + (x / scale)^(1 / inequality))
    fn ln_base(&self, x: Expr<'t>) -> Expr<'t> {
        ((x.ln() - self.scale.ln()) / self.inequality).softplus()
    }

    fn ln_density(&self, x: Expr<'t>) -> Expr<'t> {
        let ln_power = (self.inequality.recip() - 1.0) * (x.ln() - self.scale.ln());
        self.shape.ln() - self.inequality.ln() - self.scale.ln() + ln_power - (self.shape + 1.0) * self.ln_base(x)
    }

    fn ln_tail(&self, tail: Tail, x: Expr<'t>) -> Expr<'t> {
        convert_upper_tail(tail, -self.shape * self.ln_base(x))
    }

    fn quantile(&self, tail: Tail, ln_p: Expr<'t>) -> Expr<'t> {
        self.scale * (-convert_upper_tail(tail, ln_p) / self.shape).exp_m1().pow(self.inequality)
    }
}

define_distributions! {
    EXTREME_VALUE ["dgev"] "P(X ≤ x) = exp(−(1 + ξz)^(−1/ξ)), for shape ξ and z = (x − location)/scale"
    Real (location: Real, scale: Positive, shape: Real) {
        ln_density(x) {
            let z = (x - location) / scale;
            ln_generalized_pareto_density(z, scale, shape) - (-apply_generalized_ln(z, shape, f64::MIN_POSITIVE)).exp()
        };
        ln_tail(tail, x) ln_tail_from_hazard(tail.opposite(), (-apply_generalized_ln((x - location) / scale, shape, 0.0)).exp());
        quantile(tail, ln_p) location + scale * apply_generalized_exp(-(-convert_upper_tail(tail.opposite(), ln_p)).ln(), shape);
        location() location;
    }
    GENERALIZED_PARETO ["dgpar"] "P(X > x) = (1 + ξz)^(−1/ξ), for shape ξ and z = (x − location)/scale ≥ 0"
    Real (location: Real, scale: Positive, shape: Real) {
        support() (location, f64::INFINITY);
        ln_density(x) ln_generalized_pareto_density((x - location) / scale, scale, shape);
        ln_tail(tail, x) convert_upper_tail(tail, -apply_generalized_ln((x - location) / scale, shape, 0.0));
        quantile(tail, ln_p) location + scale * apply_generalized_exp(-convert_upper_tail(tail, ln_p), shape);
        location() location + scale * apply_generalized_exp(scale.constant(1.0), shape);
    }
    GENERALIZED_PARETO_BY_SCALE ["dgenpar"] "dgpar(location, scale, shape)" Real (scale: Positive, location: Real, shape: Real) {
        support() (location, f64::INFINITY);
        ln_density(x) ln_generalized_pareto_density((x - location) / scale, scale, shape);
        ln_tail(tail, x) convert_upper_tail(tail, -apply_generalized_ln((x - location) / scale, shape, 0.0));
        quantile(tail, ln_p) location + scale * apply_generalized_exp(-convert_upper_tail(tail, ln_p), shape);
        location() location + scale * apply_generalized_exp(scale.constant(1.0), shape);
    }
    PARETO_IV ["dpar4"] "P(X > x) = (1 + z^(1/inequality))^−shape, for z = (x − location)/scale ≥ 0"
    Real (shape: Positive, scale: Positive, location: Real, inequality: Positive) {
        support() (location, f64::INFINITY);
        ln_density(x) Pareto::new(Some(shape), scale, Some(inequality)).ln_density(x - location);
        ln_tail(tail, x) Pareto::new(Some(shape), scale, Some(inequality)).ln_tail(tail, x - location);
        quantile(tail, ln_p) location + Pareto::new(Some(shape), scale, Some(inequality)).quantile(tail, ln_p);
        location() location + scale;
    }
    PARETO_III ["dpar3"] "dpar4(1, scale, location, inequality)" Real (scale: Positive, location: Real, inequality: Positive) {
        support() (location, f64::INFINITY);
        ln_density(x) Pareto::new(None, scale, Some(inequality)).ln_density(x - location);
        ln_tail(tail, x) Pareto::new(None, scale, Some(inequality)).ln_tail(tail, x - location);
        quantile(tail, ln_p) location + Pareto::new(None, scale, Some(inequality)).quantile(tail, ln_p);
        location() location + scale;
    }
    PARETO_II ["dpar2"] "dpar4(shape, scale, location, 1)" Real (shape: Positive, scale: Positive, location: Real) {
        support() (location, f64::INFINITY);
        ln_density(x) Pareto::new(Some(shape), scale, None).ln_density(x - location);
        ln_tail(tail, x) Pareto::new(Some(shape), scale, None).ln_tail(tail, x - location);
        quantile(tail, ln_p) location + Pareto::new(Some(shape), scale, None).quantile(tail, ln_p);
        location() location + scale / shape;
    }
    LOMAX ["dlomax"] "dpar4(shape, scale, 0, 1)" Real (shape: Positive, scale: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) Pareto::new(Some(shape), scale, None).ln_density(x);
        ln_tail(tail, x) Pareto::new(Some(shape), scale, None).ln_tail(tail, x);
        quantile(tail, ln_p) Pareto::new(Some(shape), scale, None).quantile(tail, ln_p);
        location() scale / shape;
    }
    DUMOUCHEL ["dmouch"] "scale / (x + scale)² for x ≥ 0" Real (scale: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) Pareto::new(None, scale, None).ln_density(x);
        ln_tail(tail, x) Pareto::new(None, scale, None).ln_tail(tail, x);
        quantile(tail, ln_p) Pareto::new(None, scale, None).quantile(tail, ln_p);
        location() scale;
    }
    HALF_CAUCHY ["dhalfcauchy"] "2 scale / (π (x² + scale²)) for x ≥ 0" Real (scale: Positive) {
        support() (0.0, f64::INFINITY);
        ln_density(x) scale.ln() - (x.square() + scale.square()).ln() + FRAC_2_PI.ln();
        ln_tail(tail, x) ((if tail == Tail::Lower { x / scale } else { scale / x }).unary(Unary::Atan) * FRAC_2_PI).ln();
        quantile(tail, ln_p) {
            let [sine, cosine] = [Unary::Sin, Unary::Cos].map(|function| (ln_p.exp() * FRAC_PI_2).unary(function));
            scale * if tail == Tail::Lower { sine / cosine } else { cosine / sine }
        };
        location() scale;
    }
}
