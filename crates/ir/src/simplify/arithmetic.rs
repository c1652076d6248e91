//! Sums, products, quotients and powers.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{AffineValue, Expr, ExprGraph, Op, Unary};

/// The magnitudes of a scale that may be factored out. Along a recursion an extreme scale would grow without bound, and
/// the normalized expression would overflow or underflow although their product does not.
const FACTORABLE_SCALES: Range<f64> = 1e-40..1e40;
/// Integer powers up to this one are expanded by repeated squaring.
const MAX_EXPANDED_POWER: f64 = 64.0;

impl ExprGraph {
    /// Builds a sum. Summands that are sums remain separate nodes, since other expressions may share them.
    pub fn sum<'g>(&'g self, summands: impl IntoIterator<Item = Expr<'g>>) -> Expr<'g> {
        let mut offset = 0.0;
        let mut operands = SmallVec::<AffineValue, 16>::new();
        for Expr { affine: summand, .. } in summands {
            offset += summand.offset;
            if summand.node != AffineValue::NO_NODE {
                operands.push(AffineValue { offset: 0.0, ..summand });
            }
        }
        if !offset.is_finite() {
            return self.constant(offset);
        }
        if !operands.is_sorted_by(|earlier, later| earlier.node < later.node) {
            operands.sort_by_key(|operand| operand.node);
            operands.dedup_by(|later, earlier| {
                let is_duplicate = later.node == earlier.node;
                if is_duplicate {
                    earlier.scale += later.scale;
                }
                is_duplicate
            });
            operands.retain(|operand| operand.scale != 0.0);
        }
        match operands[..] {
            [] => self.constant(offset),
            [operand] => self.expr(AffineValue { offset, ..operand }),
            [first, ..] => {
                // A sum and its negation share one node.
                let sign = first.scale.signum();
                operands.iter_mut().for_each(|operand| operand.scale *= sign);
                self.intern(Op::Sum, &operands) * sign + offset
            }
        }
    }

    /// Builds the product of any number of factors.
    pub fn product<'g>(&'g self, factors: impl IntoIterator<Item = Expr<'g>>) -> Expr<'g> {
        factors.into_iter().fold(self.constant(1.0), Expr::build_product)
    }

    /// Builds Σ aᵢ bᵢ.
    pub fn dot<'g>(&'g self, a: &[Expr<'g>], b: &[Expr<'g>]) -> Expr<'g> {
        self.sum(a.iter().zip(b).map(|(&a, &b)| a * b))
    }
}

impl Expr<'_> {
    #[inline]
    pub(super) fn build_sum(self, other: Self) -> Self {
        let (base, addend) = match (self.value(), other.value()) {
            (_, Some(addend)) => (self, addend),
            (Some(addend), _) => (other, addend),
            _ => return self.graph.sum([self, other]),
        };
        let offset = base.affine.offset + addend;
        if offset.is_finite() { self.graph.expr(AffineValue { offset, ..base.affine }) } else { self.constant(offset) }
    }

    #[inline]
    pub(super) fn build_difference(self, other: Self) -> Self {
        self + -other
    }

    #[inline]
    pub(super) fn build_product(self, other: Self) -> Self {
        match (self.value(), other.value()) {
            (Some(0.0), _) | (_, Some(0.0)) => self.constant(0.0),
            (Some(left), Some(right)) => self.constant(left * right),
            (Some(factor), None) => other.scale_by(factor),
            (None, Some(factor)) => self.scale_by(factor),
            (None, None) => self.multiply_nodes(other),
        }
    }

    #[inline]
    fn scale_by(self, factor: f64) -> Self {
        let AffineValue { node, scale, offset } = self.affine;
        let scaled = AffineValue { node, scale: scale * factor, offset: offset * factor };
        if scaled.scale.is_normal() && scaled.offset.is_finite() {
            self.graph.expr(scaled)
        } else {
            self.multiply_by_extreme_constant(factor)
        }
    }

    /// Multiplies by a `factor` that cannot be folded into the scale.
    #[cold]
    fn multiply_by_extreme_constant(self, factor: f64) -> Self {
        let interval = self.interval();
        let may_be_zero = self.is_integer() && interval.lower <= 0.0 && interval.upper >= 0.0;
        if factor.is_finite() || (factor.is_infinite() && may_be_zero) {
            self.graph.intern(Op::Mul, &[self.affine, AffineValue::constant(factor)])
        } else if interval.lower >= 0.0 {
            self.constant(factor)
        } else {
            self.constant(if interval.upper <= 0.0 { -factor } else { f64::NAN })
        }
    }

    /// Splits into a factor and an expression with scale 1, so that multiples of a node share products and squares.
    ///
    /// The factor is 1 if the scale is extreme, or if splitting an integer-valued expression would be inexact.
    pub(super) fn split_scale(self) -> (f64, Self) {
        let AffineValue { node, scale, offset } = self.affine;
        let normalized_offset = offset / scale;
        let is_extreme = !FACTORABLE_SCALES.contains(&scale.abs()) || !normalized_offset.is_finite();
        if is_extreme || (offset != 0.0 && normalized_offset.fract() != 0.0 && self.base_node().is_integer()) {
            return (1.0, self);
        }
        (scale, self.graph.expr(AffineValue { node, scale: 1.0, offset: normalized_offset }))
    }

    /// Returns x if this is a multiple of `function(x)`.
    #[inline]
    pub(super) fn match_unary(self, function: Unary) -> Option<Self> {
        (self.affine.offset == 0.0 && self.op() == Some(Op::Unary(function))).then(|| self.operand(0))
    }

    fn multiply_nodes(self, other: Self) -> Self {
        let (left_scale, left) = self.split_scale();
        let (right_scale, right) = other.split_scale();
        let (left, right) = if left.affine.key() <= right.affine.key() { (left, right) } else { (right, left) };
        let cancels_left = |divisor: Self| divisor.is_identical(left) && left.interval().lower > 0.0;
        let product = if left.is_identical(right) {
            left.square()
        } else if let (Some(a), Some(b)) = (left.match_unary(Unary::Exp), right.match_unary(Unary::Exp)) {
            (a + b).exp()
        } else if right.match_unary(Unary::Recip).is_some_and(cancels_left) {
            self.constant(1.0)
        } else {
            self.graph.intern(Op::Mul, &[left.affine, right.affine])
        };
        product * (left_scale * right_scale)
    }

    pub(super) fn build_quotient(self, divisor: Self) -> Self {
        // The shift discards the sign and the exponent, which leaves the mantissa.
        let is_power_of_two = |value: f64| value.is_normal() && value.to_bits() << 12 == 0;
        match (self.value(), divisor.value()) {
            (Some(numerator), Some(denominator)) => self.constant(numerator / denominator),
            (_, Some(denominator)) if is_power_of_two(denominator) => self * denominator.recip(),
            // 49 × (1 / 49) is not 1, and a quotient of integers may be used as an index or in a comparison.
            _ if self.is_integer() && divisor.is_integer() => {
                self.graph.intern(Op::Div, &[self.affine, divisor.affine])
            }
            _ => match self.match_logistic(divisor) {
                Some(ln_odds) => ln_odds.logistic(),
                None => self * divisor.recip(),
            },
        }
    }

    /// Builds a power, with 0⁰ = 1.
    pub fn pow(self, exponent: Self) -> Self {
        match (self.value(), exponent.value()) {
            (Some(base), Some(power)) => self.constant(base.powf(power)),
            (_, Some(0.0)) => self.constant(1.0),
            (_, Some(1.0)) => self,
            (_, Some(0.5)) => self.sqrt(),
            (_, Some(-0.5)) => self.sqrt().recip(),
            (_, Some(power)) if power.fract() == 0.0 && power.abs() <= MAX_EXPANDED_POWER => {
                if power < 0.0 {
                    return self.pow(-exponent).recip();
                }
                let even_power = self.pow(self.constant((power / 2.0).floor())).square();
                if power % 2.0 == 0.0 { even_power } else { even_power * self }
            }
            _ if exponent.is_integer() && (self.is_integer() || self.interval().lower < 0.0) => {
                self.graph.intern(Op::Pow, &[self.affine, exponent.affine])
            }
            _ => (exponent * self.ln()).exp(),
        }
    }
}
