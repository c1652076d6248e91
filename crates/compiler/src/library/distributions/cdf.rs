//! Log tail probabilities that several distributions use.

use std::f64::consts::LN_2;

use essaim_ir::{Expr, ExternalFunction, Interval};
use essaim_special::{self as special, Tail};

/// 1 for the lower tail and −1 for the upper tail: the factor that reflects a symmetric distribution.
pub fn to_sign(tail: Tail) -> f64 {
    if tail == Tail::Lower { 1.0 } else { -1.0 }
}

/// Converts a log probability between the upper tail and `tail`, in either direction.
pub fn convert_upper_tail(tail: Tail, ln_p: Expr) -> Expr {
    if tail == Tail::Upper { ln_p } else { ln_p.ln_1m_exp() }
}

/// The log probability of `tail` where the upper tail is exp(−`hazard`), even if `hazard` underflows.
pub fn ln_tail_from_hazard(tail: Tail, hazard: Expr) -> Expr {
    /// Below this log hazard, the lower tail equals the hazard to rounding.
    const MIN_LN_HAZARD: f64 = -100.0;
    if tail == Tail::Upper {
        return -hazard;
    }
    let ln_shortfall = (hazard.ln() - MIN_LN_HAZARD).min(hazard.constant(0.0));
    (-hazard.max(hazard.constant(MIN_LN_HAZARD.exp()))).ln_1m_exp() + ln_shortfall
}

/// A log tail probability that is evaluated outside the expression graph.
struct LnTailFunction {
    tail: Tail,
    evaluate: fn(Tail, &[f64]) -> f64,
}

impl ExternalFunction for LnTailFunction {
    fn call(&self, arguments: &[f64]) -> f64 {
        (self.evaluate)(self.tail, arguments)
    }

    fn interval(&self) -> Interval {
        Interval::new(f64::NEG_INFINITY, 0.0)
    }
}

/// Defines functions on expressions, each of which builds a call to a numeric log tail probability.
macro_rules! define_tail_functions {
    ($($name:ident($first:ident $(, $argument:ident)*) = $function:expr;)*) => {$(
        pub fn $name<'t>(tail: Tail, $first: Expr<'t> $(, $argument: Expr<'t>)*) -> Expr<'t> {
            fn evaluate(tail: Tail, values: &[f64]) -> f64 {
                let &[$first $(, $argument)*] = values else { return f64::NAN };
                $function(tail, $first $(, $argument)*)
            }
            static FUNCTIONS: [LnTailFunction; 2] =
                [LnTailFunction { tail: Tail::Lower, evaluate }, LnTailFunction { tail: Tail::Upper, evaluate }];
            $first.graph.call(&FUNCTIONS[usize::from(tail == Tail::Upper)], &[$first $(, $argument)*])
        }
    )*};
}

define_tail_functions! {
    ln_gamma_tail(shape, x) = special::ln_gamma_tail;
    ln_beta_tail(a, b, x) = |tail, a, b, x: f64| special::ln_beta_tail(tail, a, b, x.clamp(0.0, 1.0));
    ln_t_tail(z, df) = evaluate_ln_t_tail;
    ln_noncentral_t_tail(x, df, noncentrality) = special::ln_noncentral_t_tail;
    ln_noncentral_chi_square_tail(x, df, noncentrality) = special::ln_noncentral_chi_square_tail;
}

fn evaluate_ln_t_tail(tail: Tail, z: f64, df: f64) -> f64 {
    // The smaller of the two complementary ratios avoids cancellation.
    let ln_two_sided = if z * z < df {
        special::ln_beta_tail(Tail::Upper, 0.5, 0.5 * df, z * z / (df + z * z))
    } else {
        special::ln_beta_tail(Tail::Lower, 0.5 * df, 0.5, df / (df + z * z))
    };
    let ln_one_sided = ln_two_sided - LN_2;
    if z * to_sign(tail) < 0.0 { ln_one_sided } else { special::ln_1m_exp(ln_one_sided) }
}
