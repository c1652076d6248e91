//! Expansion of logarithms towards the leaves.
//!
//! This fuses a link function with its distribution: a probability that would round to 0 or 1 is never formed, and the
//! log density of an exponential family becomes a sum.

use crate::{AffineValue, Expr, Op, Unary};

/// The recursion limit of one expansion. Results are cached, so a recurrence that is built in order expands further.
const MAX_EXPANSION_DEPTH: u32 = 24;
/// A longer sum is not tested for being constant.
const MAX_FOLDED_SUM_LENGTH: usize = 64;

impl Expr<'_> {
    pub(super) fn expand_ln(self) -> Self {
        self.expand_ln_to_depth(MAX_EXPANSION_DEPTH)
    }

    fn expand_ln_to_depth(self, depth: u32) -> Self {
        if let Some(value) = self.value() {
            return self.constant(value.ln());
        }
        let AffineValue { scale, offset, .. } = self.affine;
        if offset == 0.0 && scale.abs() != 1.0 {
            return (self.base_node() * scale.signum()).expand_ln_to_depth(depth) + scale.abs().ln();
        }
        if let Some(exponent) = self.match_unary(Unary::Exp).filter(|_| scale > 0.0) {
            return exponent;
        }
        if let Some(&cached) = self.graph.logarithm_cache.borrow().get(&self.affine.key()) {
            return self.graph.expr(cached);
        }
        let expansion = match depth {
            0 => None,
            _ if let Some(total) = self.fold_constant_sum() => Some(self.constant(total.ln())),
            _ if offset == 0.0 => self.expand_ln_of_signed_node(depth - 1),
            _ => self.expand_ln_with_offset(depth - 1),
        };
        let logarithm = expansion.unwrap_or_else(|| self.intern_unary(Unary::Ln));
        self.graph.logarithm_cache.borrow_mut().insert(self.affine.key(), logarithm.affine);
        logarithm
    }

    /// The value of a sum of products that cancel, such as a row of transition probabilities φ p₁ + φ p₂ + (1 − φ).
    fn fold_constant_sum(self) -> Option<f64> {
        let is_product = |operand: &&Self| operand.op() == Some(Op::Mul);
        let operands = (self.op()? == Op::Sum && self.affine.offset != 0.0).then(|| self.operands())?;
        let is_candidate = operands.len() <= MAX_FOLDED_SUM_LENGTH && operands.iter().filter(is_product).count() >= 2;
        is_candidate.then(|| self.graph.collect_like_terms([self]).value())?
    }

    /// Returns 1 if this is never negative, and −1 if it is never positive.
    fn infer_sign(self) -> Option<f64> {
        let interval = self.interval();
        if interval.lower >= 0.0 { Some(1.0) } else { (interval.upper <= 0.0).then_some(-1.0) }
    }

    /// Returns the sign if it is known and this is never 0.
    fn infer_strict_sign(self) -> Option<f64> {
        self.infer_sign().filter(|&sign| (self * sign).interval().lower > 0.0)
    }

    /// Expands ln(±node).
    fn expand_ln_of_signed_node(self, depth: u32) -> Option<Self> {
        let (sign, operands) = (self.affine.scale, self.operands());
        let ln = |argument: Self| argument.expand_ln_to_depth(depth);
        Some(match (self.op()?, &operands[..]) {
            (op @ (Op::Mul | Op::Div), &[left, right]) => {
                // Wherever the logarithm is defined, one strict sign determines the other.
                let left_sign = match (left.infer_sign(), right.infer_sign()) {
                    (Some(left_sign), Some(_)) => left_sign,
                    _ => left.infer_strict_sign().or_else(|| Some(right.infer_strict_sign()? * sign))?,
                };
                let right_power = if op == Op::Mul { 1.0 } else { -1.0 };
                ln(left * left_sign) + ln(right * (left_sign * sign)) * right_power
            }
            (Op::Unary(Unary::Recip), &[argument]) => -ln(argument * sign),
            (Op::Select | Op::Gather, _) => self.expand_ln_of_branches(depth),
            (Op::Sum, &[left, right]) => (left * sign).expand_ln_of_pair(right * sign)?,
            _ if sign < 0.0 => return None,
            (Op::Unary(Unary::Square), &[argument]) => ln(argument * argument.infer_sign()?) * 2.0,
            (Op::Unary(Unary::Sqrt), &[argument]) => ln(argument) * 0.5,
            (Op::Unary(Unary::Logistic), &[argument]) => -(-argument).softplus(),
            (Op::Unary(Unary::Phi), &[argument]) => argument.ln_phi(),
            (Op::Less, &[left, right]) => (right - left).log_indicator_positive(),
            (Op::LessOrEqual, &[left, right]) => (right - left).log_indicator(),
            _ => return None,
        })
    }

    /// Expands ln(scale × node + offset) as ln(ratio × node + 1) + ln offset.
    fn expand_ln_with_offset(self, depth: u32) -> Option<Self> {
        let AffineValue { scale, offset, .. } = self.affine;
        let ratio = scale / offset;
        let ln_normalized = match self.op()? {
            Op::Select | Op::Gather => return Some(self.expand_ln_of_branches(depth)),
            _ if offset < 0.0 => return None,
            Op::Unary(Unary::Exp) if ratio > 0.0 => (self.operand(0) + ratio.ln()).softplus(),
            Op::Unary(Unary::Exp) => (self.operand(0) + (-ratio).ln()).ln_1m_exp(),
            _ if ratio != -1.0 => return None,
            Op::Unary(Unary::Logistic) => -self.operand(0).softplus(),
            Op::Unary(Unary::Phi) => (-self.operand(0)).ln_phi(),
            Op::Less => (self.operand(0) - self.operand(1)).log_indicator(),
            Op::LessOrEqual => (self.operand(0) - self.operand(1)).log_indicator_positive(),
            _ => return None,
        };
        Some(ln_normalized + offset.ln())
    }

    /// Moves the logarithm into each branch of a `Select` or `Gather`.
    fn expand_ln_of_branches(self, depth: u32) -> Self {
        let mut operands = self.operands();
        for branch in &mut operands[1..] {
            *branch = self.with_node(*branch).expand_ln_to_depth(depth);
        }
        self.graph.apply(self.op().expect("the caller matched Select or Gather"), &operands)
    }

    /// Expands the logarithm of a sum of two exponentials, or of a difference of two logistics as in an ordinal model.
    fn expand_ln_of_pair(self, other: Self) -> Option<Self> {
        let (first, second) = if self.affine.scale > 0.0 { (self, other) } else { (other, self) };
        let (first_scale, second_scale) = (first.affine.scale, second.affine.scale);
        if let (Some(a), Some(b)) = (first.match_unary(Unary::Exp), second.match_unary(Unary::Exp)) {
            return (second_scale > 0.0)
                .then(|| self.graph.log_sum_exp(&[a + first_scale.ln(), b + second_scale.ln()]));
        }
        let (upper, lower) = (first.match_unary(Unary::Logistic)?, second.match_unary(Unary::Logistic)?);
        (first_scale == -second_scale).then(|| {
            let difference = self.graph.flatten_sum([lower - upper]);
            difference.ln_1m_exp() - (-upper).softplus() - lower.softplus() + first_scale.ln()
        })
    }
}
