//! `dinterval`, `dround`, `dsum` and `sum` on the right of `~`. An unobserved element is a deterministic node, and an
//! observed one is a constraint.

use essaim_ir::Expr;
use essaim_syntax::Diagnostic;

use super::{EvalResult, LValue, Lowerer, fail_at};
use crate::graph::{Constraint, Equality, InstanceId};
use crate::resolve::{ObservableFunction, ResolvedExpr, ResolvedRelation};
use crate::shape::{Value, format_number};

/// The tolerance on the difference between a constant function value and its datum. It is relative for data above 1.
const MATCH_TOLERANCE: f64 = 1e-9;
/// The tolerance on the distance of a rounded datum from a multiple of the rounding unit, in units.
const ROUNDING_TOLERANCE: f64 = 1e-6;

impl<'a, 't> Lowerer<'a, 't> {
    pub(super) fn lower_observable(
        &mut self,
        instance: InstanceId,
        relation: &'a ResolvedRelation,
        function: ObservableFunction,
        call: &'a ResolvedExpr,
        lvalue: &LValue,
        counters: &[i32],
    ) -> EvalResult<()> {
        let ResolvedExpr::Call(callee, arguments, span) = call else {
            // Resolution failed, and evaluation returns its error.
            return self.evaluate_expr(call, counters).map(drop);
        };
        let arguments = self.evaluate_arguments(arguments.iter(), counters, *span)?;
        let value = callee.call(self.exprs, &arguments).or_else(|message| fail_at(*span, message))?;
        self.check_shapes(relation, lvalue, &value.extents)?;
        let observed = self.read_observed_values(relation, lvalue)?;
        if observed.iter().any(|item| item.affine.offset.is_nan()) {
            self.assign_value(relation, lvalue, &value)?;
        }
        for (index, item) in observed.iter().enumerate() {
            let datum = item.affine.offset;
            if datum.is_nan() {
                continue;
            }
            let select_item = |argument: &Value<'t>| argument.items[index % argument.items.len()];
            let residual = value.items[index] - datum;
            let indicator = match function {
                _ if residual.value().is_some() => {
                    (MATCH_TOLERANCE * datum.abs().max(1.0) - residual.abs()).log_indicator()
                }
                ObservableFunction::Interval => {
                    log_interval_indicator(arguments[0].items[0], &arguments[1].items, datum)
                }
                ObservableFunction::Round => {
                    log_rounding_indicator(select_item(&arguments[0]), select_item(&arguments[1]), datum)
                }
                ObservableFunction::Sum => residual.log_indicator() + (-residual).log_indicator(),
            };
            if indicator.equals_constant(f64::NEG_INFINITY) {
                let name = self.format_element_name(relation.target.variable, lvalue.offsets[index]);
                return Err(diagnose_mismatch(function, &name, datum, value.items[index]).at(relation.span).into());
            }
            match function {
                _ if indicator.equals_constant(0.0) => {}
                ObservableFunction::Sum => self.graph.equalities.push(Equality { instance, residual }),
                _ => self.graph.constraints.push(Constraint { instance, indicator }),
            }
        }
        Ok(())
    }
}

/// The error for an element `name` whose `datum` cannot equal `value`.
fn diagnose_mismatch(function: ObservableFunction, name: &str, datum: f64, value: Expr) -> Diagnostic {
    let conflict = match value.value() {
        Some(constant) => format!("gives {}", format_number(constant)),
        None => "can never give that".to_owned(),
    };
    let error = Diagnostic::error(format!("{name} is {}, but its formula {conflict}", format_number(datum)));
    match function {
        ObservableFunction::Interval => {
            error.help("dinterval counts the cutpoints that lie below the value: 0 if it is at most the first")
        }
        _ => error,
    }
}

/// The log indicator that `cutpoints` are ordered and that exactly `below_count` of them are less than `x`.
fn log_interval_indicator<'t>(x: Expr<'t>, cutpoints: &[Expr<'t>], below_count: f64) -> Expr<'t> {
    if below_count.fract() != 0.0 || below_count < 0.0 || below_count > cutpoints.len() as f64 {
        return x.constant(f64::NEG_INFINITY);
    }
    let below_count = below_count as usize;
    let lower_indicator = below_count.checked_sub(1).map(|index| (x - cutpoints[index]).log_indicator_positive());
    let upper_indicator = cutpoints.get(below_count).map(|&cutpoint| (cutpoint - x).log_indicator());
    let distinct_pairs = cutpoints.windows(2).filter(|pair| !pair[0].is_identical(pair[1]));
    let order_indicators = distinct_pairs.map(|pair| (pair[1] - pair[0]).log_indicator());
    x.graph.sum(lower_indicator.into_iter().chain(upper_indicator).chain(order_indicators))
}

/// The log indicator that `x`, rounded to `digits` decimal places, is `datum`.
fn log_rounding_indicator<'t>(x: Expr<'t>, digits: Expr<'t>, datum: f64) -> Expr<'t> {
    let unit = x.constant(10.0).pow(-digits);
    let unit_count = (datum / unit).value().unwrap_or(0.0);
    if (unit_count - unit_count.round()).abs() > ROUNDING_TOLERANCE {
        return x.constant(f64::NEG_INFINITY);
    }
    // Ties round to even, so only an even multiple includes the ends of its interval.
    let is_even = unit_count.round() % 2.0 == 0.0;
    let log_indicator = if is_even { Expr::log_indicator } else { Expr::log_indicator_positive };
    log_indicator(x - datum + unit * 0.5) + log_indicator(datum - x + unit * 0.5)
}
