//! Comparisons, selections, constraints and sums over alternatives.

use crate::expr::Operands;
use crate::{Expr, ExprGraph, Op, Variate};

/// A category whose constant probability is at most this cannot be drawn.
const NEGLIGIBLE_PROBABILITY: f64 = 1e-18;

impl Expr<'_> {
    /// Builds a comparison, unless interval analysis has decided it.
    fn build_comparison(self, op: Op, other: Self, is_always_true: bool, is_always_false: bool) -> Self {
        let has_nan = self.affine.offset.is_nan() || other.affine.offset.is_nan();
        if is_always_false || has_nan {
            self.constant(0.0)
        } else if is_always_true {
            self.constant(1.0)
        } else {
            self.graph.intern(op, &[self.affine, other.affine])
        }
    }

    fn build_strict_inequality(self, op: Op, other: Self) -> Self {
        let (left, right) = (self.interval(), other.interval());
        let is_always_false = left.lower >= right.upper || self.is_identical(other);
        self.build_comparison(op, other, left.upper < right.lower, is_always_false)
    }

    /// 1 if `self < other`, else 0.
    pub fn less(self, other: Self) -> Self {
        self.build_strict_inequality(Op::Less, other)
    }

    /// As [`Self::less`], for selecting between formulas that agree where `self == other`.
    pub fn continuous_less(self, other: Self) -> Self {
        self.build_strict_inequality(Op::ContinuousLess, other)
    }

    /// `value` where this log indicator is 0, else `otherwise`.
    pub fn guard(self, value: Self, otherwise: f64) -> Self {
        self.constant(-1.0).continuous_less(self).select(value, self.constant(otherwise))
    }

    /// 1 if `self <= other`, else 0.
    pub fn less_or_equal(self, other: Self) -> Self {
        let (left, right) = (self.interval(), other.interval());
        let is_always_true = left.upper <= right.lower || self.is_identical(other);
        self.build_comparison(Op::LessOrEqual, other, is_always_true, left.lower > right.upper)
    }

    /// 1 if `self == other`, else 0.
    pub fn equal(self, other: Self) -> Self {
        let (left, right) = (self.interval(), other.interval());
        let are_disjoint = left.upper < right.lower || left.lower > right.upper;
        self.build_comparison(Op::Equal, other, self.is_identical(other), are_disjoint)
    }

    /// 1 if `self != 0`, else 0.
    pub fn not_zero(self) -> Self {
        let interval = self.interval();
        let is_boolean = self.is_integer() && interval.lower >= 0.0 && interval.upper <= 1.0;
        if is_boolean { self } else { 1.0 - self.equal(self.constant(0.0)) }
    }

    /// The maximum, or NaN if either operand is NaN.
    pub fn max(self, other: Self) -> Self {
        let (left, right) = (self.interval(), other.interval());
        if self.affine.offset.is_nan() || other.affine.offset.is_nan() {
            self.constant(f64::NAN)
        } else if left.lower >= right.upper || self.is_identical(other) {
            self
        } else if right.lower >= left.upper {
            other
        } else {
            self.graph.intern(Op::Max, &[self.affine, other.affine])
        }
    }

    /// The minimum, or NaN if either operand is NaN.
    pub fn min(self, other: Self) -> Self {
        -(-self).max(-other)
    }

    /// `then` if `self != 0`, else `otherwise`. The branch that is not selected may be NaN.
    pub fn select(self, then: Self, otherwise: Self) -> Self {
        match self.value() {
            Some(0.0) => otherwise,
            Some(_) => then,
            None if then.is_identical(otherwise) => then,
            None => self.graph.intern(Op::Select, &[self.affine, then.affine, otherwise.affine]),
        }
    }

    /// `self` where it is finite, else `otherwise`. The result is not differentiable.
    pub fn finite_or(self, otherwise: Self) -> Self {
        match self.value() {
            Some(value) if value.is_finite() => self,
            Some(_) => otherwise,
            None => self.graph.intern(Op::FiniteOr, &[self.affine, otherwise.affine]),
        }
    }

    /// The element at this 1-based index, or NaN if the index is invalid.
    pub fn gather(self, elements: &[Self]) -> Self {
        let interval = self.interval();
        let is_in_bounds = interval.lower >= 1.0 && interval.upper <= elements.len() as f64 && self.is_integer();
        match self.value() {
            Some(index) if is_in_bounds => elements[index as usize - 1],
            Some(_) => self.constant(f64::NAN),
            None if is_in_bounds && elements.iter().all(|element| element.is_identical(elements[0])) => elements[0],
            None => {
                let operands: Operands = [self].iter().chain(elements).copied().collect();
                self.graph.intern_exprs(Op::Gather, &operands)
            }
        }
    }

    /// 0 if `self >= 0`, else −∞.
    pub fn log_indicator(self) -> Self {
        let interval = self.interval();
        // Rounding or overflow can take a / (a + b) above 1.
        let is_complement = || self.affine.offset == 1.0 && (1.0 - self).match_fraction().is_some();
        self.build_constraint(Op::LogIndicator, interval.lower >= 0.0 || is_complement(), interval.upper < 0.0)
    }

    /// 0 if `self > 0`, else −∞.
    pub fn log_indicator_positive(self) -> Self {
        let interval = self.interval();
        self.build_constraint(Op::LogIndicatorPositive, interval.lower > 0.0, interval.upper <= 0.0)
    }

    fn build_constraint(self, op: Op, is_always_true: bool, is_always_false: bool) -> Self {
        if is_always_true {
            self.constant(0.0)
        } else if is_always_false || self.value().is_some() {
            self.constant(f64::NEG_INFINITY)
        } else {
            self.graph.intern(op, &[self.affine])
        }
    }

    /// exp(`self` − `ln_sum`), where `self` is one operand of the log-sum-exp `ln_sum`.
    pub(crate) fn to_softmax_weight(self, ln_sum: Self) -> Self {
        match (self.value(), ln_sum.value()) {
            (Some(ln_weight), _) if ln_weight.is_nan() || ln_weight == f64::NEG_INFINITY => self.constant(0.0),
            (Some(ln_weight), Some(ln_sum)) => self.constant((ln_weight - ln_sum).exp()),
            _ if self.is_identical(ln_sum) => self.constant(1.0),
            _ => self.graph.intern(Op::SoftmaxWeight, &[self.affine, ln_sum.affine]),
        }
    }
}

impl ExprGraph {
    /// Builds ln Σ exp, in which NaN counts as −∞.
    pub fn log_sum_exp<'g>(&'g self, ln_terms: &[Expr<'g>]) -> Expr<'g> {
        let constants = || ln_terms.iter().filter_map(|term| term.value()).filter(|value| *value > f64::NEG_INFINITY);
        let max_constant = constants().fold(f64::NEG_INFINITY, f64::max);
        let scaled_sum: f64 = constants().map(|value| (value - max_constant).exp()).sum();
        let mut operands: Operands = ln_terms.iter().copied().filter(|term| term.value().is_none()).collect();
        if operands.is_empty() || max_constant > f64::NEG_INFINITY {
            operands.push(self.constant(max_constant + scaled_sum.ln()));
        }
        if operands.len() == 1 { operands[0] } else { self.intern_exprs(Op::LogSumExp, &operands) }
    }

    /// Builds a random 0-based index with probabilities proportional to exp(`ln_weights`).
    pub fn categorical<'g>(&'g self, ln_weights: &[Expr<'g>]) -> Expr<'g> {
        let ln_sum = self.log_sum_exp(ln_weights);
        let weights: Vec<Expr> = ln_weights.iter().map(|ln_weight| ln_weight.to_softmax_weight(ln_sum)).collect();
        // Negligible categories at either end are dropped: a well-identified change point has few others.
        let is_possible = |weight: &Expr| weight.value().is_none_or(|value| value > NEGLIGIBLE_PROBABILITY);
        let (Some(first), Some(last)) = (weights.iter().position(is_possible), weights.iter().rposition(is_possible))
        else {
            return self.constant(f64::NAN);
        };
        if first == last {
            return self.constant(first as f64);
        }
        let uniform = self.variate(Variate::Uniform, &[]);
        let operands: Operands = [uniform].iter().chain(&weights[first..=last]).copied().collect();
        self.intern_exprs(Op::Categorical, &operands) + first as f64
    }
}
