//! Converts a linear inequality to a bound on one input.

use essaim_ir::{Expr, Op};

use crate::factor_graph::{Scalar, is_indicator_op};

#[derive(Clone, Copy)]
pub enum Bound<'t> {
    Lower(Expr<'t>),
    Upper(Expr<'t>),
}

/// Whether `factor` is a log indicator with a positive coefficient.
pub fn is_indicator(factor: Expr) -> bool {
    factor.op().is_some_and(is_indicator_op) && factor.affine.scale > 0.0
}

/// The bound that `indicator` imposes on `scalar`, if its argument is linear in that scalar.
pub fn solve_for_bound<'t>(indicator: Expr<'t>, scalar: &Scalar) -> Option<Bound<'t>> {
    let (exprs, input) = (indicator.graph, scalar.input);
    let is_strict = indicator.op()? == Op::LogIndicatorPositive;
    let (constant, summands) = exprs.split_summands([indicator.operand(0)]);
    let coefficient = summands.iter().find(|summand| summand.affine.node == input)?.affine.scale;
    let remainder = exprs.sum(summands.into_iter().filter(|summand| summand.affine.node != input)) + constant;
    let limit = remainder / -coefficient;
    let excludes_limit = scalar.is_discrete && is_strict;
    let bound = if coefficient < 0.0 {
        Bound::Upper(if excludes_limit { limit.ceil() - 1.0 } else { limit })
    } else {
        Bound::Lower(if excludes_limit { limit.floor() + 1.0 } else { limit })
    };
    (!remainder.depends_on(&[input])).then_some(bound)
}
