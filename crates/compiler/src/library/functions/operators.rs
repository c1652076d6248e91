//! Binary operators.

use std::ops::RangeInclusive;

use essaim_ir::{Expr, ExprGraph};
use essaim_syntax::Operator;

use super::broadcast;
use crate::dense::build_product;
use crate::shape::{Items, MAX_ELEMENT_COUNT, Value, announce_items, describe_shape, format_number, to_integer};

#[inline]
pub fn apply_operator<'t>(
    graph: &'t ExprGraph,
    operator: Operator,
    left: Value<'t>,
    right: Value<'t>,
) -> Result<Value<'t>, String> {
    match (operator, left.as_scalar(), right.as_scalar()) {
        (Operator::Sequence, ..) => {
            let range = evaluate_range(&left, &right)?;
            announce_items(range.size_hint().0);
            Ok(Value::vector(range.map(|value| graph.constant(value as f64))))
        }
        (Operator::MatrixProduct, ..) => multiply_matrices(graph, &left, &right),
        (_, Some(left), Some(right)) => Ok(Value::scalar(apply_scalar_operator(operator, left, right))),
        _ => broadcast(&[left, right], |operands| apply_scalar_operator(operator, operands[0], operands[1])),
    }
}

/// Applies an operator other than `:` and `%*%`.
#[inline]
fn apply_scalar_operator<'t>(operator: Operator, a: Expr<'t>, b: Expr<'t>) -> Expr<'t> {
    match operator {
        Operator::Add => a + b,
        Operator::Subtract => a - b,
        Operator::Multiply => a.multiply_continuously(b),
        Operator::Divide => a / b,
        Operator::Power => a.pow(b),
        Operator::Remainder => a - b * (a / b).floor(),
        Operator::Less => a.less(b),
        Operator::LessOrEqual => a.less_or_equal(b),
        Operator::Greater => b.less(a),
        Operator::GreaterOrEqual => b.less_or_equal(a),
        Operator::Equal => a.equal(b),
        Operator::NotEqual => 1.0 - a.equal(b),
        Operator::And => a.not_zero() * b.not_zero(),
        Operator::Or => a.not_zero().max(b.not_zero()),
        Operator::Sequence | Operator::MatrixProduct => unreachable!("`:` and `%*%` are not elementwise"),
    }
}

/// Evaluates `first:last`, whose bounds must be constant integers.
pub fn evaluate_range(first: &Value, last: &Value) -> Result<RangeInclusive<i64>, String> {
    let (first, last) = (evaluate_range_bound(first)?, evaluate_range_bound(last)?);
    if last.saturating_sub(first) >= MAX_ELEMENT_COUNT as i64 {
        return Err(format!("the range {first}:{last} is too long: the limit is {MAX_ELEMENT_COUNT} values"));
    }
    Ok(first..=last)
}

fn evaluate_range_bound(bound: &Value) -> Result<i64, String> {
    let Some(scalar) = bound.as_scalar() else {
        return Err(format!("each end of a range must be one value, not {}", describe_shape(&bound.extents)));
    };
    let constant = scalar
        .value()
        .ok_or("the ends of a range must be fixed by the data, and this one depends on a latent variable")?;
    to_integer(constant).ok_or_else(|| format!("the ends of a range must be integers, not {}", format_number(constant)))
}

fn check_product_size(row_count: usize, column_count: usize) -> Result<(), String> {
    if row_count * column_count <= MAX_ELEMENT_COUNT {
        announce_items(row_count * column_count);
        return Ok(());
    }
    Err(format!("a {row_count} × {column_count} product is too large: the limit is {MAX_ELEMENT_COUNT} elements"))
}

/// Evaluates `column %*% row` for two vectors.
pub fn compute_outer_product<'t>(column: &Value<'t>, row: &Value<'t>) -> Result<Value<'t>, String> {
    let (row_count, column_count) = (column.items.len(), row.items.len());
    check_product_size(row_count, column_count)?;
    let items: Items = row.items.iter().flat_map(|&right| column.items.iter().map(move |&left| left * right)).collect();
    Ok(Value::array(&[row_count, column_count], items))
}

/// Evaluates `left %*% right`. A vector is a row on the left and a column on the right.
fn multiply_matrices<'t>(graph: &'t ExprGraph, left: &Value<'t>, right: &Value<'t>) -> Result<Value<'t>, String> {
    let (row_count, inner_dimension) = match left.shape()[..] {
        [row_count, column_count] => (row_count, column_count),
        // Only a column vector conforms with a scalar on the right.
        [length] if right.items.len() == 1 => (length, 1),
        _ => (1, left.items.len()),
    };
    let (right_row_count, column_count) = match right.shape()[..] {
        [row_count, column_count] => (row_count, column_count),
        [length] if inner_dimension == 1 => (1, length),
        _ => (right.items.len(), 1),
    };
    if inner_dimension != right_row_count || left.shape().len() > 2 || right.shape().len() > 2 {
        let (left_shape, right_shape) = (describe_shape(&left.extents), describe_shape(&right.extents));
        return Err(format!("%*% cannot multiply {left_shape} by {right_shape}"));
    }
    check_product_size(row_count, column_count)?;
    if let Some(items) = build_product(&left.items, &right.items, inner_dimension) {
        return Ok(Value::array(&[row_count, column_count], items));
    }
    let compute_entry = |offset: usize| {
        let (row, column) = (offset % row_count, offset / row_count);
        essaim_ir::monitor::record_work(inner_dimension);
        let multiply_pair = |k: usize| left.items[row + row_count * k] * right.items[k + inner_dimension * column];
        graph.sum((0..inner_dimension).map(multiply_pair))
    };
    let items: Items = (0..row_count * column_count).map(compute_entry).collect();
    Ok(Value::array(&[row_count, column_count], items))
}
