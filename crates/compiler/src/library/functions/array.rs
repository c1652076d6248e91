//! Functions that take entire arrays.

use essaim_ir::{Expr, ExprGraph};

use super::general_matrix::{compute_determinant, invert_matrix, is_asymmetric, require_square};
use super::interpolation::interpolate_linear;
use super::sorting::{argsort, compute_ranks, sort_items};
use super::{Function, FunctionBody, broadcast};
use crate::shape::{Items, MAX_ELEMENT_COUNT, Value, announce_items, describe_shape, to_integer};
use crate::symmetric_matrix::SymmetricMatrix;

define_array_functions! {
    ALL;
    ["sum"] ["x", "…"] "the sum of all elements" => |graph, x| Ok(Value::scalar(graph.sum(iter_elements(x))));
    ["prod"] ["x", "…"] "the product of all elements" => |graph, x| Ok(Value::scalar(graph.product(iter_elements(x))));
    ["max"] ["x", "…"] "the maximum of all elements" => |_, x| {
        Ok(Value::scalar(iter_elements(x).fold(x[0].items[0], Expr::max)))
    };
    ["min"] ["x", "…"] "the minimum of all elements" => |_, x| {
        Ok(Value::scalar(iter_elements(x).fold(x[0].items[0], Expr::min)))
    };
    ["c"] ["x", "…"] "all elements as one vector" => |_, x| Ok(Value::vector(iter_elements(x)));
    ["mean"] ["x"] "the mean of the elements" => |graph, x| Ok(Value::scalar(compute_mean(graph, &x[0].items)));
    ["sd"] ["x"] "their standard deviation, with divisor n − 1" => |graph, x| {
        Ok(Value::scalar(compute_variance(graph, &x[0].items).sqrt()))
    };
    ["inprod", "inprod2"] ["x", "y"] "Σ xᵢ yᵢ" => |graph, x| {
        check_equal_lengths(&x[0], &x[1])?;
        Ok(Value::scalar(graph.dot(&x[0].items, &x[1].items)))
    };
    ["length"] ["x"] "the number of elements" => |graph, x| Ok(Value::scalar(graph.constant(x[0].extents.iter().product::<usize>() as f64)));
    ["dim"] ["x"] "the extents" => |graph, x| {
        let extents = if x[0].extents.is_empty() { &[1] } else { &x[0].extents[..] };
        Ok(Value::vector(extents.iter().map(|&extent| graph.constant(extent as f64))))
    };
    ["rep"] ["x", "times"] "x repeated `times` times; if `times` is a vector, each x[i] repeated times[i] times" => |_, x| {
        repeat_elements(&x[0], &x[1])
    };
    ["sort"] ["x"] "the elements in ascending order" => |graph, x| Ok(Value::vector(sort_items(graph, &x[0].items)?));
    ["rank"] ["x", "[k]"] "the rank of each element; with k, the number of elements that are at most x[k]" => |graph, x| {
        let Some(index) = x.get(1) else { return Ok(Value::vector(compute_ranks(graph, &x[0].items)?)) };
        let threshold = require_scalar(index)?.gather(&x[0].items);
        Ok(Value::scalar(graph.sum(x[0].items.iter().map(|item| item.less_or_equal(threshold)))))
    };
    ["ranked"] ["x", "k"] "the k-th smallest element" => |graph, x| {
        Ok(Value::scalar(require_scalar(&x[1])?.gather(&sort_items(graph, &x[0].items)?)))
    };
    ["order"] ["x"] "the indices that sort x" => |graph, x| Ok(Value::vector(argsort(graph, &x[0].items)?));
    ["interp.lin"] ["at", "x", "y"] "linear interpolation through increasing x, constant beyond the ends" => |graph, x| {
        check_equal_lengths(&x[1], &x[2])?;
        Ok(Value::scalar(interpolate_linear(graph, require_scalar(&x[0])?, &x[1].items, &x[2].items)))
    };
    ["t"] ["x"] "the transpose" => |_, x| transpose(&x[0]);
    ["inverse"] ["x"] "the inverse of a matrix, which must be positive definite if it is symmetric" => |_, x| {
        if is_asymmetric(&x[0]) {
            return invert_matrix(&x[0]);
        }
        Ok(Value::array(&x[0].extents, require_symmetric(&x[0])?.invert()))
    };
    ["logdet"] ["x"] "the logarithm of its determinant" => |_, x| {
        if is_asymmetric(&x[0]) {
            return Ok(Value::scalar(compute_determinant(require_square(&x[0])?).ln()));
        }
        Ok(Value::scalar(require_symmetric(&x[0])?.ln_determinant()))
    };
    ["dinterval"] ["x", "cutpoints"] "the number of cutpoints below x" => |graph, x| {
        let value = require_scalar(&x[0])?;
        Ok(Value::scalar(graph.sum(x[1].items.iter().map(|cutpoint| cutpoint.less(value)))))
    };
    ["dsum"] ["x", "…"] "the elementwise sum" => |graph, x| broadcast(x, |items| graph.sum(items.iter().copied()));
}

fn iter_elements<'t>(arguments: &[Value<'t>]) -> impl Iterator<Item = Expr<'t>> {
    arguments.iter().flat_map(|argument| argument.items.iter().copied())
}

pub fn require_scalar<'t>(value: &Value<'t>) -> Result<Expr<'t>, String> {
    value.as_scalar().ok_or_else(|| format!("an argument must be one value, not {}", describe_shape(&value.extents)))
}

pub fn require_symmetric<'a, 't>(value: &'a Value<'t>) -> Result<SymmetricMatrix<'a, 't>, String> {
    if !value.is_square_matrix() {
        return Err(format!("the argument must be a square matrix, not {}", describe_shape(&value.extents)));
    }
    let matrix = SymmetricMatrix::new(&value.items);
    if matrix.is_asymmetric() { Err("the matrix is not symmetric".to_owned()) } else { Ok(matrix) }
}

pub fn check_equal_lengths(first: &Value, second: &Value) -> Result<(), String> {
    let (first_length, second_length) = (first.items.len(), second.items.len());
    if first_length != second_length {
        return Err(format!("the lengths differ: {first_length} against {second_length}"));
    }
    Ok(())
}

fn compute_mean<'t>(graph: &'t ExprGraph, items: &[Expr<'t>]) -> Expr<'t> {
    graph.sum(items.iter().copied()) / items.len() as f64
}

pub fn compute_variance<'t>(graph: &'t ExprGraph, items: &[Expr<'t>]) -> Expr<'t> {
    let mean = compute_mean(graph, items);
    graph.sum(items.iter().map(|&item| (item - mean).square())) / (items.len() - 1) as f64
}

fn repeat_elements<'t>(x: &Value<'t>, times: &Value) -> Result<Value<'t>, String> {
    let to_count = |item: &Expr| usize::try_from(to_integer(item.value()?)?).ok();
    let counts: Option<Vec<usize>> = times.items.iter().map(to_count).collect();
    let counts = counts.ok_or("the counts must be fixed integers, 0 or more")?;
    let length = match counts[..] {
        [count] => count.saturating_mul(x.items.len()),
        _ => {
            check_equal_lengths(x, times)?;
            counts.iter().copied().fold(0, usize::saturating_add)
        }
    };
    if !(1..=MAX_ELEMENT_COUNT).contains(&length) {
        return Err(format!("the result would have {length} elements, and must have from 1 to {MAX_ELEMENT_COUNT}"));
    }
    announce_items(length);
    Ok(match counts[..] {
        [_] => Value::vector(x.items.iter().copied().cycle().take(length)),
        _ => Value::vector(x.items.iter().zip(counts).flat_map(|(&item, count)| std::iter::repeat_n(item, count))),
    })
}

fn transpose<'t>(x: &Value<'t>) -> Result<Value<'t>, String> {
    match x.shape()[..] {
        [] => Ok(x.clone()),
        [length] => Ok(Value { extents: [1, length].into(), items: x.items.clone() }),
        [row_count, column_count] => {
            let to_source_offset = |offset: usize| offset / column_count + row_count * (offset % column_count);
            let items: Items = (0..x.items.len()).map(|offset| x.items[to_source_offset(offset)]).collect();
            Ok(Value::array(&[column_count, row_count], items))
        }
        _ => Err(format!("the argument must be a matrix, not {}", describe_shape(&x.extents))),
    }
}
