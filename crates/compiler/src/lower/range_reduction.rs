//! Reductions of long ranges that a loop reads many times, such as `sum(e[1:t])` or `mean(X[, j])` in a loop over rows.
//!
//! Evaluated one by one, they take quadratic time. So their results are memoized, and a part of a dimension is
//! assembled from aligned segments, as in a segment tree. Prefixes, suffixes and windows then cost a logarithm each.

use std::ops::Range;

use essaim_ir::Expr;
use essaim_syntax::Operator;
use rustc_hash::FxHashMap;

use super::{EvalResult, Lowerer, TaskState};
use crate::library::functions::{Callee, evaluate_range};
use crate::resolve::{Access, ResolvedExpr};
use crate::shape::{Value, to_integer};

/// Shorter ranges keep the flat form that the passes match.
const MIN_RANGE_LENGTH: usize = 64;
/// So do all ranges of a variable, until reductions have read its elements this many times on average.
const MAX_UNCACHED_READ_COUNT: usize = 8;
/// The segments in a segment of the next level.
const BRANCHING_FACTOR: usize = 4;

/// Equally spaced elements of a variable.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Line {
    variable: usize,
    first_offset: usize,
    stride: usize,
    length: usize,
}

/// The memoized reductions. Like all cached expressions, they are valid in one expression graph.
#[derive(Default)]
pub(super) struct ReductionCache<'t> {
    /// The elements that reductions have read of each variable.
    read_counts: FxHashMap<usize, usize>,
    results: FxHashMap<(&'static str, Line, Range<usize>), Expr<'t>>,
}

impl<'a, 't> Lowerer<'a, 't> {
    /// Returns `None` unless the call reduces a long range of a variable that is read repeatedly, and is valid.
    pub(super) fn evaluate_repeated_reduction(
        &mut self,
        callee: &Callee,
        arguments: &'a [ResolvedExpr],
        counters: &[i32],
    ) -> EvalResult<Option<Expr<'t>>> {
        let (Callee::Builtin(function), [argument]) = (callee, arguments) else { return Ok(None) };
        if self.template.is_some() {
            return Ok(None);
        }
        let argument = if let ResolvedExpr::LoopInvariant { expr, .. } = argument { &**expr } else { argument };
        let ResolvedExpr::Read(access) = argument else { return Ok(None) };
        let name @ ("sum" | "prod" | "max" | "min" | "mean" | "sd") = function.names[0] else { return Ok(None) };
        let variable = &self.variables[access.variable];
        let element_count: usize = variable.extents.iter().product();
        if element_count < MIN_RANGE_LENGTH || (variable.data.is_none() && variable.layout_state != TaskState::Done) {
            return Ok(None);
        }
        let Some((line, range)) = self.evaluate_line(access, counters)? else { return Ok(None) };
        let read_count = self.reduction_cache.read_counts.entry(access.variable).or_default();
        *read_count += range.len();
        if *read_count <= MAX_UNCACHED_READ_COUNT * element_count {
            return Ok(None);
        }
        let length = range.len();
        match name {
            _ if name == "sd" || length == line.length => self.reduce_range(name, line, range, 1),
            "mean" => Ok(self.reduce_range("sum", line, range, usize::MAX)?.map(|sum| sum / length as f64)),
            _ => self.reduce_range(name, line, range, usize::MAX),
        }
    }

    /// Returns the line and the positions in it, if `access` has one long range and otherwise valid constant indices.
    fn evaluate_line(&mut self, access: &'a Access, counters: &[i32]) -> EvalResult<Option<(Line, Range<usize>)>> {
        let extents = self.variables[access.variable].extents.clone();
        if access.indices.len() != extents.len() {
            return Ok(None);
        }
        let (mut first_offset, mut stride, mut selected) = (0, 1, None);
        for (index, &extent) in access.indices.iter().zip(&extents) {
            let bounds = match index {
                None => Some(1..=extent as i64),
                Some(ResolvedExpr::Chain(first, rest, _)) if let [(Operator::Sequence, last)] = &rest[..] => {
                    evaluate_range(&self.evaluate_expr(first, counters)?, &self.evaluate_expr(last, counters)?).ok()
                }
                Some(index) => {
                    let position = self.evaluate_expr(index, counters)?.as_scalar().and_then(Expr::value);
                    position.and_then(to_integer).map(|position| position..=position)
                }
            };
            let bounds = bounds.filter(|bounds| !bounds.is_empty() && *bounds.start() >= 1);
            let Some(range) = bounds.map(|bounds| *bounds.start() as usize - 1..*bounds.end() as usize) else {
                return Ok(None);
            };
            match range.len() {
                _ if range.end > extent => return Ok(None),
                1 => first_offset += stride * range.start,
                MIN_RANGE_LENGTH.. if selected.is_none() => selected = Some((stride, extent, range)),
                _ => return Ok(None),
            }
            stride *= extent;
        }
        let variable = access.variable;
        Ok(selected.map(|(stride, length, range)| (Line { variable, first_offset, stride, length }, range)))
    }

    /// Reduces `range` over its longest aligned segments, up to `max_segment_length`. `None` if an element is undefined.
    fn reduce_range(
        &mut self,
        name: &'static str,
        line: Line,
        range: Range<usize>,
        max_segment_length: usize,
    ) -> EvalResult<Option<Expr<'t>>> {
        let key = (name, line, range.clone());
        if let Some(&result) = self.reduction_cache.results.get(&key) {
            return Ok(Some(result));
        }
        let mut items = Vec::new();
        let mut start = range.start;
        while start < range.end {
            let length = choose_segment_length(start, max_segment_length.min(range.end - start).min(range.len() - 1));
            let item = match length {
                1 => self.read_element(line.variable, line.first_offset + line.stride * start)?,
                _ => self.reduce_range(name, line, start..start + length, max_segment_length)?,
            };
            let Some(item) = item else { return Ok(None) };
            items.push(item);
            start += length;
        }
        let value = Callee::from_name(name).and_then(|callee| callee.call(self.exprs, &[Value::vector(items)]).ok());
        let result = value.and_then(|value| value.as_scalar());
        self.reduction_cache.results.extend(result.map(|result| (key, result)));
        Ok(result)
    }
}

/// The largest power of [`BRANCHING_FACTOR`] that divides `start` and is at most `max_length`, or else 1.
fn choose_segment_length(start: usize, max_length: usize) -> usize {
    let mut length = 1;
    while length * BRANCHING_FACTOR <= max_length && start.is_multiple_of(length * BRANCHING_FACTOR) {
        length *= BRANCHING_FACTOR;
    }
    length
}
