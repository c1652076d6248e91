//! Unary functions.

use essaim_math::vector::MAX_LN_SHAPE;
use essaim_special::{ln_beta, ln_gamma};

use super::MAX_EXPONENT_OFFSET;
use crate::{AffineValue, Expr, Op, Unary};

/// `exp(p ln x)` becomes `xᵖ` for these p, which need neither a logarithm nor an exponential.
const ALGEBRAIC_POWERS: [f64; 6] = [1.0, -1.0, 2.0, -2.0, 0.5, -0.5];

macro_rules! define_unary_methods {
    ($($(#[$doc:meta])* $method:ident $function:ident),*) => {$(
        $(#[$doc])*
        pub fn $method(self) -> Self {
            self.unary(Unary::$function)
        }
    )*};
}

impl Expr<'_> {
    define_unary_methods!(
        /// eˣ
        exp Exp,
        /// The natural logarithm, expanded where that is more accurate or exposes structure.
        ln Ln,
        /// √x
        sqrt Sqrt,
        /// 1 / x
        recip Recip,
        /// x²
        square Square,
        /// |x|
        abs Abs,
        /// ⌊x⌋
        floor Floor,
        /// 1 / (1 + e⁻ˣ)
        logistic Logistic,
        /// ln(1 + eˣ)
        softplus Softplus,
        /// ln ln(1 + eˣ)
        ln_softplus LnSoftplus,
        /// ln(x / (1 − x))
        logit Logit,
        /// eˣ − 1
        exp_m1 ExpM1,
        /// ln(1 − eˣ)
        ln_1m_exp Ln1mExp,
        /// ln Γ(x)
        ln_gamma LnGamma,
        /// ln Φ(x)
        ln_phi LnPhi
    );

    /// ⌈x⌉
    pub fn ceil(self) -> Self {
        -(-self).floor()
    }

    /// ln x!
    pub fn ln_factorial(self) -> Self {
        (self + 1.0).ln_gamma()
    }

    /// ln Γ(eˣ + n) − ln Γ(eˣ), which is accurate for any x. `n` must not be negative.
    pub fn ln_rising_factorial_of_exp(self, n: Self) -> Self {
        match (self.value(), n.value()) {
            (_, Some(0.0)) => n,
            (_, Some(1.0)) => self,
            (Some(ln_a), Some(n)) => {
                let clamped = ln_a.clamp(-MAX_LN_SHAPE, MAX_LN_SHAPE);
                let slope = if ln_a > 0.0 { n } else { 1.0 };
                self.constant(ln_gamma(n) - ln_beta(clamped.exp(), n) + slope * (ln_a - clamped))
            }
            _ => self.graph.intern(Op::LnRisingFactorial, &[self.affine, n.affine]),
        }
    }

    /// Applies any unary `function`, simplified.
    #[inline]
    pub fn unary(self, function: Unary) -> Self {
        match self.value() {
            Some(value) => self.constant(function.evaluate(value)),
            None => self.simplify_unary(function).unwrap_or_else(|| self.intern_unary(function)),
        }
    }

    /// Applies `function` without simplification.
    pub(crate) fn intern_unary(self, function: Unary) -> Self {
        self.graph.intern(Op::Unary(function), &[self.affine])
    }

    /// Returns `function(self)` if an identity applies.
    fn simplify_unary(self, function: Unary) -> Option<Self> {
        let AffineValue { scale, offset, .. } = self.affine;
        let inner_function = match self.op()? {
            Op::Unary(inner_function) => Some(inner_function),
            _ => None,
        };
        let argument = || self.operand(0);
        Some(match (function, inner_function) {
            (Unary::Ln, _) => self.expand_ln(),
            (Unary::Logit, _) => self.simplify_logit()?,
            (Unary::Exp, Some(Unary::Ln))
                if argument().interval().lower >= 0.0 && offset.abs() < MAX_EXPONENT_OFFSET =>
            {
                if !ALGEBRAIC_POWERS.contains(&scale) {
                    return None;
                }
                argument().pow(self.constant(scale)) * offset.exp()
            }
            (Unary::Sqrt | Unary::Recip | Unary::Square, Some(Unary::Exp)) if offset == 0.0 && scale > 0.0 => {
                let power = function.evaluate(4.0).log2() / 2.0;
                (argument() * power).exp() * function.evaluate(scale)
            }
            (Unary::Recip, Some(Unary::Exp)) if offset / scale > 0.0 => {
                (-argument() - (scale / offset).ln()).logistic() / offset
            }
            (Unary::Recip, Some(Unary::Recip)) if offset == 0.0 => argument() / scale,
            (Unary::Sqrt, Some(Unary::Square)) if offset == 0.0 => argument().abs() * scale.sqrt(),
            (Unary::Square, Some(Unary::Sqrt)) if offset == 0.0 && argument().interval().lower >= 0.0 => {
                argument() * (scale * scale)
            }
            (Unary::Square | Unary::Recip, _) if scale != 1.0 && (function == Unary::Square || offset == 0.0) => {
                let (factor, normalized) = self.split_scale();
                if factor == 1.0 {
                    return None;
                }
                normalized.unary(function) * function.evaluate(factor)
            }
            (Unary::Abs, _) if self.interval().lower >= 0.0 => self,
            (Unary::Abs, _) if self.interval().upper <= 0.0 => -self,
            (Unary::Floor | Unary::RoundEven, _) if self.is_integer() => self,
            // ln p and ln(1 − p) of one logistic then share their only expensive node.
            (Unary::Softplus, _) if scale < 0.0 => (-self).softplus() + self,
            _ => return None,
        })
    }
}
