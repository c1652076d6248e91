//! Quantiles of any distribution, from its tail alone.

use crate::{Tail, ln_1m_exp};

/// The x in `support` at which `tail` has the logarithm `ln_p`, where `ln_tail` gives that logarithm at any x of the
/// support. With `is_integer`, it is the smallest integer x with P(X ≤ x) ≥ p, or with P(X > x) ≤ p.
///
/// It needs no starting point and no scale. It gives NaN if `ln_tail` does.
pub fn invert_tail(
    tail: Tail,
    ln_p: f64,
    support: (f64, f64),
    is_integer: bool,
    mut ln_tail: impl FnMut(f64) -> f64,
) -> f64 {
    let (low, high) = if is_integer { (support.0.ceil(), support.1.floor()) } else { support };
    if !(ln_p <= 0.0 && low <= high) {
        return f64::NAN;
    }
    if ln_p == 0.0 || ln_p == f64::NEG_INFINITY {
        return if (ln_p == 0.0) == (tail == Tail::Lower) { high } else { low };
    }
    let direction = if tail == Tail::Lower { 1.0 } else { -1.0 };
    // A rounded value of the distribution function must still map back to its integer.
    let tolerance =
        if is_integer { -INTEGER_TOLERANCE * ln_p + f64::EPSILON.min(-MAX_EPSILON_FRACTION * ln_p) } else { 0.0 };
    let target = linearize_tail(ln_p);
    let mut evaluate = |x: f64| {
        let ln_probability = ln_tail(x).clamp(f64::NEG_INFINITY, 0.0);
        Evaluation {
            reaches_target: direction * (ln_probability - ln_p) >= -tolerance,
            relative_error: ((ln_probability - ln_p) / ln_p).abs(),
            residual: linearize_tail(ln_probability) - target,
        }
    };

    // The search runs on magnitudes, so the sign is determined first.
    let mut is_negative = high <= 0.0 && !is_integer;
    if is_integer || (low < 0.0 && high > 0.0) {
        let pivot = 0f64.clamp(low, high);
        let pivot_evaluation = evaluate(pivot);
        if pivot_evaluation.relative_error.is_nan() {
            return f64::NAN;
        }
        if pivot_evaluation.relative_error <= ROUNDING_TOLERANCE
            || pivot == if pivot_evaluation.reaches_target { low } else { high }
        {
            return pivot;
        }
        is_negative = pivot_evaluation.reaches_target;
    }
    if !is_negative {
        return SecantSearch::new(low.max(0.0), high, is_integer).find_root(evaluate);
    }
    // The smallest x that reaches the target is one nearer to zero than the smallest magnitude that does not.
    let shift = f64::from(is_integer);
    let evaluate_mirrored = |magnitude: f64| {
        let evaluation = evaluate(-magnitude);
        Evaluation { reaches_target: !evaluation.reaches_target, ..evaluation }
    };
    shift - SecantSearch::new((-high).max(0.0), shift - low, is_integer).find_root(evaluate_mirrored)
}

/// The tolerance in `ln_p` for an integer quantile: relative, plus one epsilon unless that exceeds the given fraction.
const INTEGER_TOLERANCE: f64 = 1e-14;
const MAX_EPSILON_FRACTION: f64 = 1e-6;

/// The search has converged when both the step in ln x and the relative error are below these.
const STEP_TOLERANCE: f64 = 1e-14;
const MAX_CONVERGED_ERROR: f64 = 1e-6;

/// Keeps the square of the expansion factor finite.
const MAX_EXPANSION_FACTOR: f64 = 1e150;

/// A relative error attributable to rounding.
const ROUNDING_TOLERANCE: f64 = 2.0 * f64::EPSILON;

/// A scale on which light and heavy tails are both close to straight lines in ln x.
fn linearize_tail(ln_p: f64) -> f64 {
    (ln_p - ln_1m_exp(ln_p)).asinh()
}

/// The result of one evaluation of the tail.
#[derive(Clone, Copy)]
struct Evaluation {
    /// Whether the point is at or beyond the quantile.
    reaches_target: bool,
    /// The relative error in the logarithm of the tail.
    relative_error: f64,
    /// A smooth function whose root is the quantile.
    residual: f64,
}

/// The secant method on ln x, safeguarded by a bracket that is bisected whenever the method stalls.
struct SecantSearch {
    low: f64,
    high: f64,
    is_integer: bool,
    /// The factor by which to step towards zero or infinity. It is squared at each use.
    expansion_factor: f64,
}

impl SecantSearch {
    fn new(low: f64, high: f64, is_integer: bool) -> Self {
        // `abs` turns −0 into 0, whose bits are in order with those of the positive numbers.
        Self { low: low.abs(), high, is_integer, expansion_factor: 2.0 }
    }

    fn find_root(mut self, mut evaluate: impl FnMut(f64) -> Evaluation) -> f64 {
        let mut proposal = if self.low < 1.0 && self.high > 1.0 { 1.0 } else { self.split_bracket() };
        let mut previous: Option<(f64, f64)> = None;
        let mut steps = [f64::INFINITY; 2];
        while let Some(x) = self.clamp_to_interior(proposal) {
            let Evaluation { reaches_target, relative_error, residual } = evaluate(x);
            if relative_error.is_nan() {
                return f64::NAN;
            }
            if relative_error <= ROUNDING_TOLERANCE && !self.is_integer {
                return x;
            }
            *(if reaches_target { &mut self.high } else { &mut self.low }) = x;

            let step = previous.map_or(f64::NAN, |(previous_x, previous_residual)| {
                ln_ratio(x, previous_x) * residual / (previous_residual - residual)
            });
            if residual.is_finite() {
                previous = Some((x, residual));
            }
            proposal = if step.abs() < 0.5 { x + x * step.exp_m1() } else { x * step.exp() };
            let is_bracketed = (self.low..=self.high).contains(&proposal) && crate::is_positive_and_finite(proposal);
            if is_bracketed && !self.is_integer && step.abs() < STEP_TOLERANCE && relative_error < MAX_CONVERGED_ERROR {
                return proposal;
            }
            // Brent's safeguard: steps must halve every second time.
            if is_bracketed && step.abs() < 0.5 * steps[0] {
                steps = [steps[1], step.abs()];
            } else {
                proposal = self.split_bracket();
                steps = [ln_ratio(proposal, x).abs(); 2];
            }
        }
        if self.low == 0.0 && !self.is_integer { 0.0 } else { self.high }
    }

    /// The admissible point strictly inside the bracket that is nearest to `x`, if there is one.
    fn clamp_to_interior(&self, x: f64) -> Option<f64> {
        let (mut min, mut max, mut x) = (self.low.next_up(), self.high.next_down(), x);
        if self.is_integer {
            (min, max, x) = (min.ceil(), max.floor(), x.round());
        }
        (min <= max).then(|| x.clamp(min, max))
    }

    fn split_bracket(&mut self) -> f64 {
        if self.low > 0.0 && self.high < f64::INFINITY {
            // Halfway in the order of floating-point numbers, which is a geometric mean of distant ones.
            return f64::from_bits(self.low.to_bits().midpoint(self.high.to_bits()));
        }
        let x = if self.low > 0.0 { self.low * self.expansion_factor } else { self.high / self.expansion_factor };
        self.expansion_factor = (self.expansion_factor * self.expansion_factor).min(MAX_EXPANSION_FACTOR);
        x
    }
}

/// ln(x / y), accurate whether x and y are adjacent floats or 600 orders of magnitude apart.
fn ln_ratio(x: f64, y: f64) -> f64 {
    let relative_change = (x - y) / y;
    if relative_change.abs() < 0.5 { relative_change.ln_1p() } else { x.ln() - y.ln() }
}
