//! Sums out a count with no upper bound, such as the abundance at a site, as a hypergeometric series.
//!
//! Under Poisson and binomial distributions, the log density is linear in the count except for log factorials.

use essaim_ir::{AffineValue, Bindings, Expr, NodeId, Op, SeriesOutput, Unary};

use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::factor_graph::{FactorGraph, Scalar};

/// The most log factorials of one count. A product of more could overflow.
const MAX_FACTORIAL_COUNT: usize = 40;

/// A log density in a count n: Σ `other_terms` + Σ ln Γ(n + a) − Σ ln Γ(n + b), for the numerator shifts a and the
/// denominator shifts b, both in descending order.
#[derive(Default)]
struct FactorialForm<'t> {
    other_terms: Vec<Expr<'t>>,
    numerator_shifts: Vec<f64>,
    denominator_shifts: Vec<f64>,
}

impl<'t> FactorialForm<'t> {
    fn from_factors(factors: &[Expr<'t>], input: NodeId) -> Option<Self> {
        let mut form = Self::default();
        for &factor in factors {
            let Some(Op::Unary(function @ (Unary::LnGamma | Unary::Ln))) = factor.op() else {
                form.other_terms.push(factor);
                continue;
            };
            let AffineValue { node, scale, offset } = factor.operand(0).affine;
            let exponent = factor.affine.scale;
            let is_small_integer = exponent.fract() == 0.0 && exponent.abs() <= MAX_FACTORIAL_COUNT as f64;
            if node != input || scale != 1.0 || !is_small_integer {
                return None;
            }
            if function == Unary::Ln {
                // ln x = ln Γ(x + 1) − ln Γ(x)
                form.add_factorial(offset + 1.0, exponent);
                form.add_factorial(offset, -exponent);
            } else {
                form.add_factorial(offset, exponent);
            }
        }
        form.numerator_shifts.sort_by(|a, b| b.total_cmp(a));
        form.denominator_shifts.sort_by(|a, b| b.total_cmp(a));
        Some(form)
    }

    fn add_factorial(&mut self, shift: f64, exponent: f64) {
        let shifts = if exponent > 0.0 { &mut self.numerator_shifts } else { &mut self.denominator_shifts };
        shifts.extend(std::iter::repeat_n(shift, exponent.abs() as usize));
    }

    /// Whether the ratio of successive masses decreases monotonically to 0 from `min_value`.
    fn is_unimodal(&self, min_value: f64) -> bool {
        let (numerator, denominator) = (&self.numerator_shifts, &self.denominator_shifts);
        (numerator.len() + 1..=MAX_FACTORIAL_COUNT).contains(&denominator.len())
            && denominator.iter().all(|shift| shift + min_value > 0.0)
            && numerator.iter().rev().zip(denominator.iter().rev()).all(|(a, b)| b <= a)
    }
}

/// Sums out each unbounded count that shares no factor with another.
pub fn marginalize_counts<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    let counts =
        graph.select_sampled(|_, scalar| scalar.is_discrete && scalar.bounds[1].equals_constant(f64::INFINITY));
    let mut result = PassResult::default();
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for component in graph.exprs.find_components(&graph.factors, &graph.collect_inputs(&counts)) {
        let scalars: Vec<usize> = component.leaves.iter().map(|&leaf| counts[leaf]).collect();
        let series = match scalars[..] {
            [scalar] => sum_series(&graph.scalars[scalar], graph.collect_factors(&component.roots)),
            _ => Err(FailureReason::SharedFactor),
        };
        match series {
            Ok((log_sum, draw)) => {
                added.push(log_sum);
                removed.extend(component.roots);
                graph.eliminate_scalar(scalars[0], draw);
                result.record_rewrite(Rewrite::MarginalizeCounts, graph, &scalars);
            }
            Err(reason) => result.record_failure(reason, graph, &scalars),
        }
    }
    graph.replace_factors(removed, added);
    result
}

/// Whether the sum of exp(Σ `factors`) over the values of `scalar` is a series that this pass accepts.
pub fn is_series<'t>(scalar: &Scalar<'t>, factors: &[Expr<'t>]) -> bool {
    sum_series(scalar, factors.to_vec()).is_ok()
}

/// Returns the log of the sum of exp(Σ `factors`) over the values of `scalar`, and a draw of `scalar`.
fn sum_series<'t>(scalar: &Scalar<'t>, factors: Vec<Expr<'t>>) -> Result<(Expr<'t>, Expr<'t>), FailureReason> {
    if scalar.is_pinned {
        return Err(FailureReason::Pinned);
    }
    let (exprs, input, lower_bound) = (scalar.bounds[0].graph, scalar.input, scalar.bounds[0].affine.offset);
    // A positive observation of a Poisson child excludes a count of 0, although the bounds do not.
    let excludes_lower_bound = |factor: &Expr| {
        factor.op() == Some(Op::Unary(Unary::Ln))
            && factor.affine.scale > 0.0
            && factor.operand(0).is_identical(exprs.node(input) - lower_bound)
    };
    let min_value = lower_bound + f64::from(factors.iter().any(excludes_lower_bound));
    let form = FactorialForm::from_factors(&factors, input)
        .filter(|form| min_value.is_finite() && form.is_unimodal(min_value))
        .ok_or(FailureReason::NotHypergeometric)?;
    let linear_part = exprs.sum(form.other_terms);
    let at_min_value = Bindings::from_iter([(input, AffineValue::constant(min_value))]);
    let log_first_term = exprs.sum(factors).substitute(&at_min_value);
    if exprs.compute_degrees(&[linear_part], &[input])[0] > 1 {
        return Err(FailureReason::NotHypergeometric);
    }
    if !log_first_term.affine.offset.is_finite() {
        return Err(FailureReason::NonFiniteDensity);
    }
    let log_argument = linear_part.gradient(&[input])[0];
    let [numerator, denominator] = [form.numerator_shifts, form.denominator_shifts]
        .map(|shifts| shifts.iter().map(|shift| exprs.constant(shift + min_value)).collect::<Vec<_>>());
    let build_series = |output| exprs.hypergeometric_series(output, log_argument, &numerator, &denominator);
    let log_sum = log_first_term + build_series(SeriesOutput::LnSum);
    Ok((log_sum, build_series(SeriesOutput::Draw) + min_value))
}
