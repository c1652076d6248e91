//! Hypergeometric series, which marginalize a count that has no upper bound.
//!
//! The terms are t₀ = 1 and tₙ₊₁ = tₙ x Π(a + n) / Π(b + n). That ratio must decrease to 0 as n grows, so that the terms
//! are unimodal. They are summed until they fall below the rounding error, so there is no truncation error.

use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::{LANES, Lanes, SimdLevel, vector};
use essaim_special::{ln_gamma, probit_of_ln};
use smallvec::SmallVec;

use crate::{Expr, ExprGraph, Op, SeriesOutput, Variate};

/// Summation starts at t₀ if the mode precedes this term and t₁ / t₀ is moderate. Otherwise it starts near the mode.
const MAX_MODE_FROM_ORIGIN: f64 = 64.0;
const MAX_INITIAL_RATIO: f64 = 1e4;
/// The distance from the first summed term to the mode, in standard deviations.
const TAIL_STD_DEVS: f64 = 9.0;
/// From this variance on, a normal density approximates the terms to about one part in ten million.
const MIN_NORMAL_VARIANCE: f64 = 1e6;
/// Summation stops at a term below this fraction of the sum.
const SUM_TOLERANCE: f64 = 1e-16;
/// Callers subtract about the mode from the log sum. Beyond this one, the difference is rounding error, so it is NaN.
const MAX_MODE: f64 = 1e11;
const TERMS_PER_CONVERGENCE_CHECK: usize = 4;
const MAX_NEWTON_ITERATIONS: usize = 100;
const MODE_ABSOLUTE_TOLERANCE: f64 = 0.01;
const MODE_RELATIVE_TOLERANCE: f64 = 1e-14;

impl ExprGraph {
    /// Builds one `output` of the series in x with numerator parameters `a` and denominator parameters `b`.
    pub fn hypergeometric_series<'g>(
        &'g self,
        output: SeriesOutput,
        ln_x: Expr<'g>,
        a: &[Expr<'g>],
        b: &[Expr<'g>],
    ) -> Expr<'g> {
        let uniform =
            if output == SeriesOutput::Draw { self.variate(Variate::Uniform, &[]) } else { self.constant(0.0) };
        self.apply(Op::Series(output, a.len() as u32), &[&[ln_x, uniform], a, b].concat())
    }

    pub(crate) fn apply_series<'g>(
        &'g self,
        output: SeriesOutput,
        numerator_count: u32,
        operands: &[Expr<'g>],
    ) -> Expr<'g> {
        if operands[0].equals_constant(f64::NEG_INFINITY) {
            return self.constant(0.0);
        }
        let constants: Option<Vec<f64>> = operands.iter().map(|operand| operand.value()).collect();
        let Some(constants) = constants else {
            return self.intern_exprs(Op::Series(output, numerator_count), operands);
        };
        let values: Vec<Lanes> = constants.into_iter().map(Lanes::splat).collect();
        self.constant(evaluate_series(SimdLevel::selected(), output, numerator_count, &values)[0])
    }
}

/// Evaluates [`Op::Series`] on the values of its `operands`.
pub fn evaluate_series(simd_level: SimdLevel, output: SeriesOutput, numerator_count: u32, operands: &[Lanes]) -> Lanes {
    let (numerators, denominators) = operands[2..].split_at(numerator_count as usize);
    let series = Series { ln_x: operands[0], numerators, denominators };
    dispatch!(simd_level.dispatch_token(), simd => series.compute_output(simd, output, operands[1]))
}

struct Series<'a> {
    ln_x: Lanes,
    numerators: &'a [Lanes],
    denominators: &'a [Lanes],
}

impl Series<'_> {
    /// Returns tₙ₊₁ / tₙ.
    #[inline(always)]
    fn compute_ratio<S: Simd>(&self, x: f64x8<S>, n: f64x8<S>) -> f64x8<S> {
        let (mut numerator, mut denominator) = (x, vector::splat(x, 1.0));
        for a in self.numerators {
            numerator *= a.load(x.simd) + n;
        }
        for b in self.denominators {
            denominator *= b.load(x.simd) + n;
        }
        numerator / denominator
    }

    #[inline(always)]
    fn compute_output<S: Simd>(&self, simd: S, output: SeriesOutput, uniform: Lanes) -> Lanes {
        let (x, zero) = (vector::exp(self.ln_x.load(simd)), f64x8::splat(simd, 0.0));
        let has_early_mode = self.compute_ratio(x, zero + MAX_MODE_FROM_ORIGIN).simd_lt(1.0);
        let starts_at_origin = (has_early_mode & self.compute_ratio(x, zero).simd_lt(MAX_INITIAL_RATIO)).all_true();
        let lane_count = if starts_at_origin { 0 } else { LANES };
        let locations: SmallVec<TermLocation, LANES> = (0..lane_count).map(|lane| self.locate_terms(lane)).collect();
        let gather_field =
            |get_field: fn(&TermLocation) -> f64| Lanes::from_fn(|lane| locations.get(lane).map_or(0.0, get_field));
        let start = gather_field(|location| location.start).load(simd);
        // With x = 0, a lane that uses the normal approximation converges at once.
        let x = gather_field(|location| location.variance).load(simd).simd_lt(MIN_NORMAL_VARIANCE).select(x, zero);

        let (mut term, mut step_count) = (zero + 1.0, 0.0);
        let (mut sum, mut first_moment, mut second_moment) = (term, zero, zero);
        while term.simd_gt(sum * SUM_TOLERANCE).any_true() {
            for _ in 0..TERMS_PER_CONVERGENCE_CHECK {
                term *= self.compute_ratio(x, start + step_count);
                step_count += 1.0;
                sum += term;
                first_moment = term.mul_add(step_count, first_moment);
                second_moment = term.mul_add(step_count * step_count, second_moment);
            }
        }
        let summed = Lanes::from(match output {
            SeriesOutput::LnSum => vector::ln(sum) + gather_field(|location| location.ln_first_term).load(simd),
            SeriesOutput::Mean => start + first_moment / sum,
            SeriesOutput::Variance => (second_moment - first_moment * first_moment / sum) / sum,
            SeriesOutput::Draw => {
                let (mut term, mut n) = (zero + 1.0, start);
                let mut remaining = sum * uniform.load(simd) - term;
                for step in 0..step_count as usize {
                    if !remaining.simd_gt(0.0).any_true() {
                        break;
                    }
                    term *= self.compute_ratio(x, start + step as f64);
                    n = remaining.simd_gt(0.0).select(n + 1.0, n);
                    remaining -= term;
                }
                sum.simd_eq(sum).select(n, sum)
            }
        });
        if starts_at_origin {
            return summed;
        }
        Lanes::from_fn(|lane| match &locations[lane] {
            location if location.variance < MIN_NORMAL_VARIANCE => summed[lane],
            location => location.approximate_output(output, uniform[lane]),
        })
    }

    #[cold]
    fn locate_terms(&self, lane: usize) -> TermLocation {
        // Σ f(a) − Σ f(b)
        let sum_signed = |f: &dyn Fn(f64) -> f64| {
            let sum = |parameters: &[Lanes]| parameters.iter().map(|parameter| f(parameter[lane])).sum::<f64>();
            sum(self.numerators) - sum(self.denominators)
        };
        let ln_ratio = |n: f64| self.ln_x[lane] + sum_signed(&|parameter| (parameter + n).ln());
        let variance_at = |n: f64| -sum_signed(&|parameter| (parameter + n).recip()).recip();
        // The log ratio is nearly linear in ln(n + 1), so Newton's method on that scale needs few iterations.
        let (mut mode, mut bracket, mut previous_step) = (0.0, [0.0, f64::INFINITY], f64::INFINITY);
        for _ in 0..MAX_NEWTON_ITERATIONS {
            let newton_step = ln_ratio(mode) * variance_at(mode) / (mode + 1.0);
            bracket[usize::from(newton_step < 0.0)] = mode;
            // Many factorials make the log ratio S-shaped, and Newton's method alone can then cycle.
            let is_stalled = newton_step.abs() > 0.5 * previous_step && bracket[1].is_finite();
            previous_step = newton_step.abs();
            let next = if is_stalled {
                ((bracket[0] + 1.0) * (bracket[1] + 1.0)).sqrt() - 1.0
            } else {
                ((mode + 1.0) * newton_step.exp() - 1.0).max(bracket[0]).min(bracket[1])
            };
            let change = (next - mode).abs();
            mode = next;
            if change < MODE_ABSOLUTE_TOLERANCE + MODE_RELATIVE_TOLERANCE * mode || change.is_nan() {
                break;
            }
        }
        let variance = if mode == 0.0 { 0.0 } else { variance_at(mode) };
        let start = if variance < MIN_NORMAL_VARIANCE {
            (mode - TAIL_STD_DEVS * variance.sqrt()).floor().max(0.0)
        } else {
            mode + 0.5
        };
        let ln_pochhammer = sum_signed(&|parameter| ln_gamma(parameter + start) - ln_gamma(parameter));
        let ln_first_term = match start {
            0.0 => 0.0,
            MAX_MODE.. => f64::NAN,
            _ => start * self.ln_x[lane] + ln_pochhammer,
        };
        TermLocation { start, variance, ln_first_term }
    }
}

/// The location of the significant terms in one lane.
struct TermLocation {
    /// The index of the first significant term, or the mode of the normal approximation.
    start: f64,
    /// The logarithm of the term at `start`.
    ln_first_term: f64,
    variance: f64,
}

impl TermLocation {
    /// Computes `output` from the normal approximation.
    fn approximate_output(&self, output: SeriesOutput, uniform: f64) -> f64 {
        match output {
            SeriesOutput::LnSum => self.ln_first_term + vector::LN_SQRT_2PI + 0.5 * self.variance.ln(),
            SeriesOutput::Mean => self.start + 0.5,
            SeriesOutput::Variance => self.variance,
            SeriesOutput::Draw => (self.start + 0.5 + self.variance.sqrt() * probit_of_ln(uniform.ln())).round(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The series of a binomial size with 15 observations, on which an unbracketed Newton iteration cycles.
    #[test]
    fn sums_series_whose_mode_is_far_from_origin() {
        let numerators = [137.0; 14];
        let denominators = [11.0, 1.0, 19.0, 18.0, 22.0, 15.0, 11.0, 18.0, 19.0, 8.0, 16.0, 15.0, 14.0, 16.0, 16.0];
        for ln_x in (-20..8).map(|index| 0.25 * f64::from(index)) {
            let (mut ln_term, mut ln_sum) = (0.0, 0.0);
            for n in (0..3000).map(f64::from) {
                let multiply = |parameters: &[f64]| parameters.iter().map(|parameter| parameter + n).product::<f64>();
                ln_term += ln_x + (multiply(&numerators) / multiply(&denominators)).ln();
                ln_sum = essaim_special::ln_add_exp(ln_sum, ln_term);
            }
            let operands: Vec<Lanes> =
                [&[ln_x, 0.0][..], &numerators, &denominators].concat().into_iter().map(Lanes::splat).collect();
            let actual = evaluate_series(SimdLevel::selected(), SeriesOutput::LnSum, 14, &operands)[0];
            assert!((actual - ln_sum).abs() < 1e-8, "{actual} at {ln_x}, expected {ln_sum}");
        }
    }
}
