//! Proofs that a formula is continuous where a comparison in it changes. Such a comparison becomes
//! [`Op::ContinuousLess`], which has the same effect and does not count as a step.

use crate::{AffineValue, Bindings, Expr, Op};

/// Two formulas agree if every coefficient of their difference is below this multiple of their own.
const RELATIVE_TOLERANCE: f64 = 1e-12;
/// A comparison is sought among the factors of this many nested products.
const MAX_PRODUCT_DEPTH: u32 = 3;

impl<'g> Expr<'g> {
    /// As [`Self::select`]. The result has no step if `then` and `otherwise` agree where this comparison changes.
    pub fn select_continuously(self, then: Self, otherwise: Self) -> Self {
        let is_continuous = self.is_real_comparison() && self.agree_at_threshold(then, otherwise);
        if is_continuous { self.with_node(self.to_continuous()) } else { self }.select(then, otherwise)
    }

    /// The product, which has no step if one factor holds a comparison and the other is 0 where that changes.
    #[inline]
    pub fn multiply_continuously(self, other: Self) -> Self {
        if self.value().is_some() || other.value().is_some() {
            return self * other;
        }
        for (gate, cofactor) in [(self, other), (other, self)] {
            if let Some(comparison) = gate.find_comparison_factor(MAX_PRODUCT_DEPTH)
                && comparison.agree_at_threshold(cofactor, self.constant(0.0))
            {
                let replacement = Bindings::from_iter([(comparison.affine.node, comparison.to_continuous().affine)]);
                return gate.substitute(&replacement) * cofactor;
            }
        }
        self * other
    }

    fn is_real_comparison(self) -> bool {
        matches!(self.op(), Some(Op::Less | Op::LessOrEqual))
            && !(self.operand(0).is_integer() && self.operand(1).is_integer())
    }

    fn find_comparison_factor(self, depth: u32) -> Option<Self> {
        match self.op()? {
            Op::Mul if depth > 0 => (0..2).find_map(|index| self.operand(index).find_comparison_factor(depth - 1)),
            _ => self.is_real_comparison().then_some(self),
        }
    }

    fn to_continuous(self) -> Self {
        self.operand(0).continuous_less(self.operand(1))
    }

    /// Whether `first` and `second` are provably equal where the operands of this comparison are.
    fn agree_at_threshold(self, first: Self, second: Self) -> bool {
        let (left, right) = (self.operand(0), self.operand(1));
        [(left, right), (right, left)].into_iter().any(|(solved, threshold)| {
            let AffineValue { node, scale, offset } = solved.affine;
            if solved.value().is_some() || threshold.depends_on(&[node]) {
                return false;
            }
            let solution = Bindings::from_iter([(node, ((threshold - offset) * scale.recip()).affine)]);
            let values = self.graph.substitute(&[first, second], &solution);
            let magnitude = find_max_coefficient([values[0]]).max(find_max_coefficient([first])).max(1.0);
            magnitude.is_finite() && find_max_coefficient([values[0], -values[1]]) <= RELATIVE_TOLERANCE * magnitude
        })
    }
}

/// The largest magnitude of the constant and the scales in the sum of `terms`, or ∞ if one is NaN.
fn find_max_coefficient<const COUNT: usize>(terms: [Expr; COUNT]) -> f64 {
    let (constant, summands) = terms[0].graph.split_summands(terms);
    let coefficients = summands.iter().map(|summand| summand.affine.scale).chain([constant]);
    coefficients.map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).fold(0.0, f64::max)
}
