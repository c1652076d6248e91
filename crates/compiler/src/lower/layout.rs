//! Layout of a variable: unrolls its loops to find its extents and the instance that defines each element.

use std::iter::zip;
use std::ops::Range;

use essaim_ir::{Expr, monitor};
use essaim_syntax::{Diagnostic, Operator, Span};
use smallvec::SmallVec;

use super::indexing::{Selection, Selections, compute_offsets};
use super::{Counters, EvalResult, Instance, Lowerer, TaskState, fail_at};
use crate::graph::InstanceId;
use crate::library::functions::evaluate_range;
use crate::resolve::{Declaration, RelationBody, ResolvedExpr, ResolvedRelation};
use crate::shape::{
    Extents, MAX_ELEMENT_COUNT, Value, describe_shape, format_number, join_integers, squeeze_extents, to_integer,
};

/// The limit on the product of the lengths of nested loops, which rejects a huge nest before it is unrolled. The margin
/// over `MAX_ELEMENT_COUNT` allows for ragged loops.
const MAX_PROJECTED_INSTANCE_COUNT: usize = 20 * MAX_ELEMENT_COUNT;
/// The limit on the loop iterations of one variable plus the instances of all earlier variables.
const MAX_ITERATION_COUNT: usize = 2 * MAX_ELEMENT_COUNT;

/// The consecutive 0-based positions that an instance defines in one dimension.
#[derive(Clone, Copy)]
struct IndexRange {
    start: u32,
    length: u32,
}

/// The instances of one variable's relations, before they are appended to those of the `Lowerer`.
#[derive(Default)]
struct UnrolledRelations {
    instances: Vec<Instance>,
    counters: Vec<i32>,
    /// One range for each dimension of each instance.
    index_ranges: Vec<IndexRange>,
    /// The iterations of all loops so far, including those that produced no instance.
    iteration_count: usize,
}

impl<'a, 't> Lowerer<'a, 't> {
    pub(super) fn lay_out_variable(&mut self, variable: usize) -> EvalResult<()> {
        let declared_extents = self.evaluate_declared_extents(variable)?;
        let known_extents =
            declared_extents.or_else(|| self.variables[variable].data.map(|array| array.extents[..].into()));
        let mut extents = known_extents.clone().unwrap_or_default();
        // The error for an index that is out of range names the known extent.
        self.variables[variable].extents = extents.clone();
        let mut unrolled = UnrolledRelations::default();
        for relation_index in self.variables[variable].relation_indices.clone() {
            let relation = &self.model.relations[relation_index];
            self.check_data_readable(variable, relation.target.span)?;
            let mut visit_instance = |lowerer: &mut Self, counters: &[i32], unrolled: &mut UnrolledRelations| {
                let ranges = lowerer.evaluate_index_ranges(relation, counters, known_extents.as_ref())?;
                lowerer.extend_shape(relation, &mut extents, &ranges)?;
                unrolled.index_ranges.extend(ranges);
                Ok(())
            };
            self.unroll_loops(relation_index, &mut Counters::new(), 1, &mut unrolled, &mut visit_instance)?;
        }
        self.variables[variable].extents = extents;
        self.record_definitions(variable, unrolled)
    }

    fn evaluate_declared_extents(&mut self, variable: usize) -> EvalResult<Option<Extents>> {
        let declaration = self.model.declarations.iter().find(|declaration| declaration.variable == variable);
        let Some(&Declaration { extents: ref extent_exprs, span, .. }) = declaration else { return Ok(None) };
        let name = &self.model.names[variable];
        let mut extents = Extents::new();
        for expr in extent_exprs {
            match self.evaluate_integers(expr, &[], span, "a declared size")?[..] {
                [extent] if extent >= 1 => extents.push(extent as usize),
                _ => return fail_at(span, format!("each size of {name} must be one integer, 1 or more")),
            }
        }
        if extents.is_empty() {
            extents.push(1);
        }
        check_element_count(name, &extents, span)?;
        if let Some(array) = self.variables[variable].data
            && squeeze_extents(&array.extents) != squeeze_extents(&extents)
        {
            let (declared_shape, data_shape) = (describe_shape(&extents), describe_shape(&array.extents));
            return fail_at(span, format!("{name} is declared as {declared_shape}, but the data give {data_shape}"));
        }
        Ok(Some(extents))
    }

    /// Calls `action` with `is_evaluating_layout` set.
    #[inline]
    pub(super) fn with_layout_mode<T>(&mut self, action: impl FnOnce(&mut Self) -> T) -> T {
        let previous_mode = std::mem::replace(&mut self.is_evaluating_layout, true);
        let result = action(self);
        self.is_evaluating_layout = previous_mode;
        result
    }

    /// Evaluates an expression that determines the structure of the model.
    fn evaluate_layout_expr(&mut self, expr: &'a ResolvedExpr, counters: &[i32]) -> EvalResult<Value<'t>> {
        self.with_layout_mode(|lowerer| lowerer.evaluate_expr(expr, counters))
    }

    /// Evaluates `expr` to constant 32-bit integers. `subject` names it in an error.
    fn evaluate_integers(
        &mut self,
        expr: &'a ResolvedExpr,
        counters: &[i32],
        span: Span,
        subject: &str,
    ) -> EvalResult<SmallVec<i64, 2>> {
        let require_integer = |item: &Expr| {
            let Some(value) = item.value() else {
                let message = format!("{subject} must be fixed by the data, and this one depends on a latent variable");
                return fail_at(span, message);
            };
            match to_integer(value) {
                Some(integer) if i32::try_from(integer).is_ok() => Ok(integer),
                _ => fail_at(span, format!("{subject} must be an integer below 2³¹, not {}", format_number(value))),
            }
        };
        self.evaluate_layout_expr(expr, counters)?.items.iter().map(require_integer).collect()
    }

    /// Visits each instance of a relation whose outer loops have the values in `counters`. `projected_count` is the
    /// product of the lengths of those loops.
    fn unroll_loops(
        &mut self,
        relation_index: usize,
        counters: &mut Counters,
        projected_count: usize,
        unrolled: &mut UnrolledRelations,
        visit_instance: &mut impl FnMut(&mut Self, &[i32], &mut UnrolledRelations) -> EvalResult<()>,
    ) -> EvalResult<()> {
        let relation = &self.model.relations[relation_index];
        let Some(&loop_index) = relation.loops.get(counters.len()) else {
            unrolled.instances.push(Instance {
                relation_index: relation_index as u32,
                counter_offset: unrolled.counters.len() as u32,
                state: TaskState::Pending,
            });
            unrolled.counters.extend_from_slice(counters);
            let result = visit_instance(self, counters, unrolled);
            return result.map_err(|error| self.attach_counters(error, relation, counters));
        };
        let header = &self.model.loops[loop_index];
        let (range, list) = self
            .evaluate_loop_values(&header.values, counters, header.span)
            .map_err(|error| self.attach_counters(error, relation, counters))?;
        let loop_length = range.clone().count() + list.len();
        let projected_count = projected_count.saturating_mul(loop_length);
        unrolled.iteration_count += loop_length;
        if projected_count > MAX_PROJECTED_INSTANCE_COUNT {
            let message = format!(
                "these loops are too long: their lengths multiply to {projected_count}, and the limit is \
                 {MAX_PROJECTED_INSTANCE_COUNT}"
            );
            return fail_at(header.span, message);
        }
        if unrolled.iteration_count + self.instances.len() > MAX_ITERATION_COUNT {
            let message =
                format!("these loops are too long: the limit is {MAX_ITERATION_COUNT} iterations in the model");
            return fail_at(header.span, message);
        }
        monitor::require_memory(loop_length * size_of::<(Instance, i32)>());
        for value in range.chain(list) {
            monitor::record_work(1);
            counters.push(value as i32);
            let result = self.unroll_loops(relation_index, counters, projected_count, unrolled, visit_instance);
            counters.pop();
            result?;
        }
        Ok(())
    }

    /// Returns the values of a loop as a range if they are written `a:b`, and otherwise as a list. The other is empty.
    fn evaluate_loop_values(
        &mut self,
        values: &'a ResolvedExpr,
        counters: &[i32],
        span: Span,
    ) -> EvalResult<(Range<i64>, SmallVec<i64, 2>)> {
        if let ResolvedExpr::Chain(first, rest, _) = values
            && let [(Operator::Sequence, last)] = &rest[..]
        {
            let first = self.evaluate_layout_expr(first, counters)?;
            let last = self.evaluate_layout_expr(last, counters)?;
            let range = evaluate_range(&first, &last).or_else(|message| fail_at(span, message))?;
            if range.start().unsigned_abs().max(range.end().unsigned_abs()) <= i32::MAX as u64 {
                return Ok((*range.start()..range.end() + 1, SmallVec::new()));
            }
        }
        Ok((0..0, self.evaluate_integers(values, counters, span, "the range of a loop")?))
    }

    /// Returns the range that one instance defines in each dimension. `known_extents` come from `var` or the data.
    fn evaluate_index_ranges(
        &mut self,
        relation: &'a ResolvedRelation,
        counters: &[i32],
        known_extents: Option<&Extents>,
    ) -> EvalResult<SmallVec<IndexRange, 4>> {
        let target = &relation.target;
        let name = &self.model.names[target.variable];
        if known_extents.is_some_and(|extents| extents.contains(&0)) {
            return fail_at(target.span, format!("the data give {name} no elements, so there is none to define"));
        }
        if target.indices.is_empty() {
            let mut extents = match known_extents {
                Some(extents) => extents.clone(),
                None => self.infer_right_side_extents(relation, counters)?,
            };
            if extents.contains(&0) {
                let message = "the right side is an empty range: its end is below its start";
                return fail_at(relation.span, message.to_owned());
            }
            if extents.is_empty() {
                extents.push(1);
            }
            return Ok(extents.iter().map(|&extent| IndexRange { start: 0, length: extent as u32 }).collect());
        }
        if let Some(extents) = known_extents {
            self.check_rank(target, extents)?;
        }
        let mut ranges = SmallVec::new();
        for (dimension, index) in target.indices.iter().enumerate() {
            let (first, length) = match (index, known_extents) {
                (None, Some(extents)) => (1, extents[dimension]),
                (None, None) => {
                    let message = format!("the size of {name} is not known, so an index on the left cannot be empty");
                    return Err(Diagnostic::error(message).at(target.span).help("write the range, as in 1:N").into());
                }
                (Some(ResolvedExpr::Counter(depth)), _) => (counters[*depth].into(), 1),
                (Some(ResolvedExpr::Number(value)), _) if *value == f64::from(*value as i32) => (*value as i64, 1),
                (Some(index), _) => {
                    let values = self.evaluate_integers(index, counters, target.span, "an index on the left")?;
                    if values.is_empty() {
                        return fail_at(target.span, format!("this range of {name} is empty"));
                    }
                    if values.windows(2).any(|pair| pair[1] != pair[0] + 1) {
                        let message = "an index on the left must be a number or a range such as 2:5";
                        return fail_at(target.span, message.to_owned());
                    }
                    (values[0], values.len())
                }
            };
            let last = first + length as i64 - 1;
            let max_index = known_extents.map_or(i64::MAX, |extents| extents[dimension] as i64);
            if first < 1 || last > max_index {
                let invalid_index = if first < 1 { first } else { last };
                return Err(self.diagnose_invalid_index(target, counters, dimension, invalid_index as f64).into());
            }
            ranges.push(IndexRange { start: first as u32 - 1, length: length as u32 });
        }
        Ok(ranges)
    }

    fn infer_right_side_extents(&mut self, relation: &'a ResolvedRelation, counters: &[i32]) -> EvalResult<Extents> {
        match &relation.body {
            RelationBody::Deterministic(expr) | RelationBody::Observable(_, expr) => {
                Ok(self.evaluate_expr(expr, counters)?.extents)
            }
            RelationBody::Stochastic(stochastic) => match stochastic.distribution {
                Ok(distribution) if distribution.kind.is_scalar() => Ok(Extents::new()),
                _ => Ok(self.evaluate_distribution(stochastic, counters)?.1),
            },
        }
    }

    /// Grows `extents` to contain `ranges`.
    fn extend_shape(
        &self,
        relation: &ResolvedRelation,
        extents: &mut Extents,
        ranges: &[IndexRange],
    ) -> EvalResult<()> {
        let (name, span) = (&self.model.names[relation.target.variable], relation.target.span);
        if extents.is_empty() {
            extents.resize(ranges.len(), 0);
        }
        if extents.len() != ranges.len() {
            return fail_at(span, format!("{name} has {} indices here and {} elsewhere", ranges.len(), extents.len()));
        }
        for (extent, range) in extents.iter_mut().zip(ranges) {
            *extent = (*extent).max(range.start as usize + range.length as usize);
        }
        check_element_count(name, extents, span)
    }

    /// Appends the instances of `variable`, and records the one that defines each element.
    fn record_definitions(&mut self, variable: usize, unrolled: UnrolledRelations) -> EvalResult<()> {
        let extents = self.variables[variable].extents.clone();
        let element_count = extents.iter().product();
        let initial_instance_count = self.instances.len();
        let counter_base = self.instance_counters.len() as u32;
        monitor::require_memory(size_of_val(&unrolled.instances[..]) + size_of_val(&unrolled.counters[..]));
        self.instances.reserve(unrolled.instances.len());
        self.instance_counters.extend(unrolled.counters);
        for (instance, ranges) in unrolled.instances.iter().zip(unrolled.index_ranges.chunks(extents.len().max(1))) {
            monitor::record_work(1);
            let instance_id = self.instances.len() as InstanceId;
            self.instances.push(Instance { counter_offset: counter_base + instance.counter_offset, ..*instance });
            let to_selection =
                |range: &IndexRange| Selection::Range { start: range.start as usize, length: range.length as usize };
            let relation = self.get_relation(instance_id);
            let mut record = |offset| self.record_definition(relation, instance_id, offset, element_count);
            let result = if ranges.iter().all(|range| range.length == 1) {
                record(zip(ranges, &extents).rfold(0, |offset, (range, extent)| offset * extent + range.start as usize))
            } else {
                let selections: Selections = ranges.iter().map(to_selection).collect();
                compute_offsets(&selections, &extents).into_iter().try_for_each(record)
            };
            if let Err(error) = result {
                let error = self.attach_counters(error, relation, &self.get_counters(instance_id));
                self.instances.truncate(initial_instance_count);
                return Err(error);
            }
        }
        Ok(())
    }

    fn record_definition(
        &mut self,
        relation: &ResolvedRelation,
        instance: InstanceId,
        offset: usize,
        element_count: usize,
    ) -> EvalResult<()> {
        let target = &relation.target;
        let variable = &mut self.variables[target.variable];
        let is_deterministic = matches!(relation.body, RelationBody::Deterministic(_));
        if is_deterministic && variable.get_datum(offset).is_some() {
            let name = self.format_element_name(target.variable, offset);
            let error = Diagnostic::error(format!("{name} has a formula, so the data cannot give it a value"));
            return Err(error.at(target.span).help("remove it from the data, or rename one of the two").into());
        }
        let definitions = match is_deterministic {
            true => &mut variable.deterministic_definitions,
            false => &mut variable.stochastic_definitions,
        };
        let Some(previous) = definitions.insert(offset, element_count, instance) else { return Ok(()) };
        let help = if std::ptr::eq(self.get_relation(previous), relation) {
            "each iteration of the loop defines it again: give it the loop's index, or move it out of the loop"
        } else {
            "a model is not a program: each element has one relation, so give one of the two another name"
        };
        let name = self.format_element_name(target.variable, offset);
        Err(Diagnostic::error(format!("{name} is defined twice")).at(target.span).help(help).into())
    }
}

fn check_element_count(name: &str, extents: &[usize], span: Span) -> EvalResult<()> {
    if extents.iter().copied().fold(1, usize::saturating_mul) <= MAX_ELEMENT_COUNT {
        return Ok(());
    }
    let shape = join_integers(extents, " × ");
    fail_at(span, format!("{name} would have {shape} elements, which is too large: the limit is {MAX_ELEMENT_COUNT}"))
}
