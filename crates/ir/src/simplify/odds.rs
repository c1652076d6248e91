//! Probabilities of the form a / (a + b), whose complement cannot be computed by subtraction once b is small.

use crate::{AffineValue, Expr, Op, Unary};

/// The rounding error that is tolerated in the logarithm of a scale that should be 1.
const LN_SCALE_TOLERANCE: f64 = 1e-13;

impl Expr<'_> {
    /// Returns a and b if this is a / (a + b), and neither can be negative.
    pub(super) fn match_fraction(self) -> Option<[Self; 2]> {
        let AffineValue { scale, offset, .. } = self.affine;
        let match_parts = |numerator: Self, reciprocal: Self| {
            let denominator = reciprocal.match_unary(Unary::Recip)?;
            let numerator = numerator * (scale * reciprocal.affine.scale);
            let parts = [numerator, self.graph.flatten_sum([denominator, -numerator])];
            parts.iter().all(|part| part.interval().lower >= 0.0).then_some(parts)
        };
        match self.op().filter(|_| offset == 0.0)? {
            Op::Mul => {
                match_parts(self.operand(0), self.operand(1)).or_else(|| match_parts(self.operand(1), self.operand(0)))
            }
            _ => match_parts(self.constant(1.0), self.base_node()),
        }
    }

    /// Returns ln(p / (1 − p)) for this p, if it can be computed without forming 1 − p.
    pub(super) fn simplify_logit(self) -> Option<Self> {
        let AffineValue { scale, offset, .. } = self.affine;
        if offset == 1.0 && scale < 0.0 {
            return Some(-(1.0 - self).simplify_logit()?);
        }
        if let Some([numerator, complement]) = self.match_fraction() {
            return Some(numerator.ln() - complement.ln());
        }
        match self.op().filter(|_| offset == 0.0)? {
            Op::Unary(Unary::Logistic) if (scale - 1.0).abs() < LN_SCALE_TOLERANCE => Some(self.operand(0)),
            Op::Unary(Unary::Exp | Unary::Phi) => Some(self.ln() - (1.0 - self).ln()),
            Op::Mul => {
                // 1 / (eˣ + c) has become a logistic function, and e⁻ᵘ logistic(u) is logistic(−u).
                let exponent = self.operand(0).match_unary(Unary::Exp)?;
                let argument = self.operand(1).match_unary(Unary::Logistic)?;
                ((exponent + argument + scale.ln()).value()?.abs() < LN_SCALE_TOLERANCE).then(|| -argument)
            }
            _ => None,
        }
    }

    /// Returns the log odds of `self / divisor` if `divisor` is a eˣ + b and `self` is one of those positive summands.
    pub(super) fn match_logistic(self, divisor: Self) -> Option<Self> {
        let AffineValue { scale, offset, .. } = divisor.affine;
        if divisor.op() != Some(Op::Unary(Unary::Exp)) || scale <= 0.0 || offset <= 0.0 {
            return None;
        }
        let ln_odds = divisor.operand(0) + (scale / offset).ln();
        if self.equals_constant(offset) {
            Some(-ln_odds)
        } else {
            divisor.is_identical(self + offset).then_some(ln_odds)
        }
    }
}
