//! Partial evaluation of an expression at every value of an integer input.
//!
//! Tables are run-length encoded. Each row of a change-point model has two runs however many positions the change point
//! can take, so n rows are tabulated in O(n log n) and not O(n²).

use std::ops::Range;

use smallvec::SmallVec;

use crate::expr::Operands;
use crate::{Expr, ExprGraph, NodeId, Op};

/// Over a domain up to this size, a sum is built at each index and not through a segment tree.
const MAX_POINTWISE_DOMAIN_SIZE: usize = 4;
/// A sum with up to this many operands is flattened into the sum that contains it.
const MAX_FLATTENED_OPERAND_COUNT: usize = 8;

/// A piecewise-constant function of the indices `0..count`.
#[derive(Clone, Default)]
pub struct RunLengthTable<'g> {
    /// The first index of each run, in ascending order, and its value.
    runs: SmallVec<(usize, Expr<'g>), 2>,
}

impl<'g> RunLengthTable<'g> {
    /// The value at `index`.
    pub fn value_at(&self, index: usize) -> Expr<'g> {
        self.runs[self.runs.partition_point(|&(start, _)| start <= index) - 1].1
    }

    fn push(&mut self, start: usize, value: Expr<'g>) {
        if self.runs.last().is_none_or(|(_, last_value)| !last_value.is_identical(value)) {
            self.runs.push((start, value));
        }
    }
}

/// A summand that is constant on the indices `start..end`.
#[derive(Clone, Copy)]
struct Segment<'g> {
    start: usize,
    end: usize,
    value: Expr<'g>,
}

/// The values of `input`: `value_count` consecutive integers from `min_value`.
#[derive(Clone, Copy)]
struct Domain {
    input: NodeId,
    min_value: f64,
    value_count: usize,
}

impl<'g> Expr<'g> {
    /// Tabulates the expression as `input` takes `value_count` consecutive integers from `min_value`. Each run that is
    /// read is subtracted from `budget`, and the result is `None` if that is exhausted.
    pub fn tabulate(
        self,
        input: NodeId,
        min_value: f64,
        value_count: usize,
        budget: &mut usize,
    ) -> Option<RunLengthTable<'g>> {
        let (graph, domain) = (self.graph, Domain { input, min_value, value_count });
        let slice = graph.slice_between(&[input], &[self]);
        let input_runs = (0..value_count).map(|index| (index, self.constant(min_value + index as f64)));
        let mut tables = vec![RunLengthTable { runs: input_runs.collect() }];
        let build_table = |tables: &[RunLengthTable<'g>], expr: Self| {
            let runs = match slice.index_of(expr.affine.node) {
                Some(index) => {
                    tables[index].runs.iter().map(|&(start, value)| (start, expr.with_node(value))).collect()
                }
                None => SmallVec::from([(0, expr)]),
            };
            RunLengthTable { runs }
        };
        for &node in &slice.nodes()[1..] {
            let op = graph.arena().op(node);
            let operands = graph.node(node).operands();
            if let Some(table) = tabulate_comparison(op, &operands, domain) {
                tables.push(table);
                continue;
            }
            let operand_tables: SmallVec<RunLengthTable, 3> =
                operands.iter().map(|&operand| build_table(&tables, operand)).collect();
            *budget = budget.checked_sub(operand_tables.iter().map(|table| table.runs.len()).sum())?;
            tables.push(match op {
                Op::Sum if value_count > MAX_POINTWISE_DOMAIN_SIZE => graph.sum_tables(&operand_tables, value_count),
                _ => graph.apply_to_tables(op, &operand_tables),
            });
        }
        Some(build_table(&tables, self))
    }
}

/// Tabulates a comparison of the input with a constant, which can change only next to the index where they are equal.
fn tabulate_comparison<'g>(op: Op, operands: &[Expr<'g>], domain: Domain) -> Option<RunLengthTable<'g>> {
    let (Op::Less | Op::LessOrEqual | Op::Equal, &[left, right]) = (op, operands) else { return None };
    let (variable, threshold) =
        if left.affine.node == domain.input { (left, right.value()?) } else { (right, left.value()?) };
    if variable.affine.node != domain.input {
        return None;
    }
    let crossing = ((threshold - variable.affine.offset) / variable.affine.scale - domain.min_value).floor();
    let mut table = RunLengthTable::default();
    for index in [0.0, crossing - 1.0, crossing, crossing + 1.0, crossing + 2.0] {
        let index = (index as usize).min(domain.value_count - 1);
        let input_value = left.constant(domain.min_value + index as f64);
        let evaluate =
            |operand: Expr<'g>| if operand.value().is_some() { operand } else { operand.with_node(input_value) };
        table.push(index, left.graph.apply(op, &[evaluate(left), evaluate(right)]));
    }
    Some(table)
}

impl ExprGraph {
    fn apply_to_tables<'g>(&'g self, op: Op, operands: &[RunLengthTable<'g>]) -> RunLengthTable<'g> {
        let runs = operands.iter().flat_map(|table| &table.runs);
        let mut starts: SmallVec<usize, 8> = runs.map(|&(start, _)| start).collect();
        starts.sort_unstable();
        starts.dedup();
        let mut result = RunLengthTable::default();
        for start in starts {
            // A gather at a constant index reads one element, of which there may be thousands.
            let gather_index = operands[0].value_at(start).value().filter(|_| op == Op::Gather);
            let value = match gather_index {
                Some(index) if index >= 1.0 && index.fract() == 0.0 && (index as usize) < operands.len() => {
                    operands[index as usize].value_at(start)
                }
                Some(_) => self.constant(f64::NAN),
                None => self.apply(op, &operands.iter().map(|table| table.value_at(start)).collect::<Operands>()),
            };
            result.push(start, value);
        }
        result
    }

    fn sum_tables<'g>(&'g self, summands: &[RunLengthTable<'g>], value_count: usize) -> RunLengthTable<'g> {
        let mut segments = Vec::new();
        for RunLengthTable { runs } in summands {
            let ends = runs.iter().skip(1).map(|&(start, _)| start).chain([value_count]);
            let table_segments = runs.iter().zip(ends).map(|(&(start, value), end)| Segment { start, end, value });
            segments.extend(table_segments.filter(|segment| !segment.value.equals_constant(0.0)));
        }
        let mut result = RunLengthTable::default();
        self.sum_segments(&mut segments, 0..value_count, self.constant(0.0), &mut result);
        result
    }

    /// Adds the segments that cover `indices` to `parent_sum`, and recurses on each half with the others, as in a
    /// segment tree. Nothing is subtracted, so an infinite summand affects only its own indices.
    fn sum_segments<'g>(
        &'g self,
        segments: &mut [Segment<'g>],
        indices: Range<usize>,
        parent_sum: Expr<'g>,
        result: &mut RunLengthTable<'g>,
    ) {
        let covering_count =
            partition_in_place(segments, |segment| segment.start <= indices.start && segment.end >= indices.end);
        let (covering, partial) = segments.split_at_mut(covering_count);
        let summands = covering.iter().map(|segment| segment.value).chain([parent_sum]);
        let sum = self.sum(summands.flat_map(flatten_short_sum));
        if partial.is_empty() {
            return result.push(indices.start, sum);
        }
        let midpoint = indices.start.midpoint(indices.end);
        for half in [indices.start..midpoint, midpoint..indices.end] {
            let overlap_count =
                partition_in_place(partial, |segment| segment.start < half.end && segment.end > half.start);
            self.sum_segments(&mut partial[..overlap_count], half, sum, result);
        }
    }
}

/// Returns the summands of a short sum, so that rows of an exponential family add up to its sufficient statistics.
fn flatten_short_sum(sum: Expr) -> Operands {
    if sum.op() != Some(Op::Sum) || sum.graph.arena().operands(sum.affine.node).len() > MAX_FLATTENED_OPERAND_COUNT {
        return SmallVec::from([sum]);
    }
    let mut summands = sum.operands();
    summands.iter_mut().for_each(|summand| *summand = *summand * sum.affine.scale);
    summands[0] = summands[0] + sum.affine.offset;
    summands
}

/// Moves the `items` that satisfy `predicate` to the start, and returns their number.
fn partition_in_place<T>(items: &mut [T], predicate: impl Fn(&T) -> bool) -> usize {
    let mut match_count = 0;
    for index in 0..items.len() {
        if predicate(&items[index]) {
            items.swap(match_count, index);
            match_count += 1;
        }
    }
    match_count
}
