//! Evaluation of resolved expressions, and of the elements that they read.

use essaim_ir::Expr;
use essaim_syntax::{Diagnostic, Operator, Span};
use smallvec::SmallVec;

use super::indexing::{Selection, compute_offsets};
use super::{EvalError, EvalResult, Lowerer, Task, TaskState, fail_at};
use crate::dialect::Dialect;
use crate::library::functions::{Callee, NodeFunction, apply_operator};
use crate::resolve::{Access, RelationBody, ResolvedExpr, find_constant};
use crate::shape::{Extents, Items, Value, announce_items, squeeze_extents};

/// The evaluation depth at which `cumulative` or `density` fails, since a chain of them cannot be deferred.
const MAX_NODE_FUNCTION_DEPTH: usize = 300;

/// A 1-based index that depends on a latent variable, with the extent and stride of its dimension.
#[derive(Clone, Copy)]
pub struct DynamicIndex<'t> {
    pub index: Expr<'t>,
    pub extent: usize,
    pub stride: usize,
}

impl<'a, 't> Lowerer<'a, 't> {
    #[inline]
    pub(super) fn evaluate_expr(&mut self, expr: &'a ResolvedExpr, counters: &[i32]) -> EvalResult<Value<'t>> {
        if self.template.is_some()
            && let Some(value) = self.evaluate_in_template(expr, counters)?
        {
            return Ok(value);
        }
        let constant = match expr {
            ResolvedExpr::Number(value) => *value,
            ResolvedExpr::Counter(depth) => counters[*depth].into(),
            _ => {
                self.recursion_depth += 1;
                let value = self.evaluate_compound(expr, counters);
                self.recursion_depth -= 1;
                return value;
            }
        };
        Ok(Value::scalar(self.exprs.constant(constant)))
    }

    fn evaluate_compound(&mut self, expr: &'a ResolvedExpr, counters: &[i32]) -> EvalResult<Value<'t>> {
        let map_items = |mut value: Value<'t>, function: fn(Expr<'t>) -> Expr<'t>| {
            value.items.iter_mut().for_each(|item| *item = function(*item));
            value
        };
        match expr {
            ResolvedExpr::Number(_) | ResolvedExpr::Counter(_) => self.evaluate_expr(expr, counters),
            ResolvedExpr::Read(access) => self.read_subset(access, counters),
            ResolvedExpr::Shape(access) => {
                let extents: Extents = self.evaluate_indices(access, counters)?.iter().map(Selection::len).collect();
                // `length` and `dim` read the extents only.
                Ok(Value { extents, ..Value::scalar(self.exprs.constant(0.0)) })
            }
            ResolvedExpr::Call(callee, arguments, span) => {
                if let Callee::Node(function) = callee
                    && let Some(value) = self.evaluate_node_function(*function, arguments, counters, *span)?
                {
                    return Ok(Value::scalar(value));
                }
                if let Some(value) = self.evaluate_repeated_reduction(callee, arguments, counters)? {
                    return Ok(Value::scalar(value));
                }
                let arguments = self.evaluate_arguments(arguments.iter(), counters, *span)?;
                if let Callee::User(function) = callee {
                    return Ok(function.call(self.exprs, &arguments).map_err(|error| error.called_at(*span))?);
                }
                callee.call(self.exprs, &arguments).or_else(|message| fail_at(*span, message))
            }
            ResolvedExpr::Negate(operand) => Ok(map_items(self.evaluate_expr(operand, counters)?, |item| -item)),
            ResolvedExpr::Not(operand) => {
                Ok(map_items(self.evaluate_expr(operand, counters)?, |item| 1.0 - item.not_zero()))
            }
            ResolvedExpr::Chain(first, rest, span)
                if matches!(rest[0].0, Operator::MatrixProduct | Operator::Remainder) =>
            {
                self.evaluate_product_chain(first, rest, counters, *span)
            }
            ResolvedExpr::Chain(first, rest, span) => self.evaluate_chain(first, rest, counters, *span),
            ResolvedExpr::LoopInvariant { cache_slot, loop_depth, expr } => {
                let key = &counters[..*loop_depth];
                if let Some((cached_key, value)) = &self.invariant_cache[*cache_slot]
                    && cached_key[..] == *key
                {
                    announce_items(value.items.len());
                    return Ok(value.clone());
                }
                let value = self.evaluate_compound(expr, counters)?;
                announce_items(value.items.len());
                self.invariant_cache[*cache_slot] = Some((key.into(), value.clone()));
                Ok(value)
            }
            ResolvedExpr::Invalid(error) => Err(EvalError::Unreported(error.clone())),
        }
    }

    /// Returns `None` unless `arguments` are a node with a scalar distribution and a scalar.
    fn evaluate_node_function(
        &mut self,
        function: NodeFunction,
        arguments: &'a [ResolvedExpr],
        counters: &[i32],
        span: Span,
    ) -> EvalResult<Option<Expr<'t>>> {
        let [node, x] = arguments else { return Ok(None) };
        let node = if let ResolvedExpr::LoopInvariant { expr, .. } = node { &**expr } else { node };
        let ResolvedExpr::Read(access) = node else { return Ok(None) };
        if self.recursion_depth > MAX_NODE_FUNCTION_DEPTH {
            return fail_at(span, "too many distributions depend on each other through this function".to_owned());
        }
        self.require_task(Task::Layout(access.variable))?;
        let [offset] = self.evaluate_lvalue(access, counters)?.offsets[..] else { return Ok(None) };
        let Some(instance) = self.variables[access.variable].stochastic_definitions.get(offset) else {
            return Ok(None);
        };
        let RelationBody::Stochastic(stochastic) = &self.get_relation(instance).body else { return Ok(None) };
        // This detects a distribution whose arguments depend on this call.
        self.require_task(Task::Instance(instance))?;
        let (distribution, _) = self.evaluate_distribution(stochastic, &self.get_counters(instance))?;
        let x = self.evaluate_expr(x, counters)?.as_scalar().filter(|_| distribution.kind().is_scalar());
        Ok(x.map(|x| function.evaluate_at(&distribution, x)))
    }

    /// Evaluates the arguments of a call, none of which may be an empty range.
    pub(super) fn evaluate_arguments(
        &mut self,
        arguments: impl Iterator<Item = &'a ResolvedExpr>,
        counters: &[i32],
        span: Span,
    ) -> EvalResult<SmallVec<Value<'t>, 2>> {
        let mut values = SmallVec::new();
        for argument in arguments {
            let value = self.evaluate_expr(argument, counters)?;
            if value.items.is_empty() {
                return fail_at(span, "an argument is an empty range: its end is below its start".to_owned());
            }
            values.push(value);
        }
        Ok(values)
    }

    fn evaluate_chain(
        &mut self,
        first: &'a ResolvedExpr,
        rest: &'a [(Operator, ResolvedExpr)],
        counters: &[i32],
        span: Span,
    ) -> EvalResult<Value<'t>> {
        let mut value = self.evaluate_expr(first, counters)?;
        // Scalar summands are collected into one n-ary sum instead of nested binary sums.
        let mut summands: SmallVec<Expr, 8> = SmallVec::new();
        for (operator, operand) in rest {
            let operand = self.evaluate_expr(operand, counters)?;
            match (operator, operand.as_scalar()) {
                (Operator::Add, Some(scalar)) => summands.push(scalar),
                (Operator::Subtract, Some(scalar)) => summands.push(-scalar),
                _ => {
                    let result = apply_operator(self.exprs, *operator, value, operand);
                    value = result.or_else(|message| fail_at(span, message))?;
                }
            }
        }
        if !summands.is_empty() {
            for item in &mut value.items {
                *item = self.exprs.sum([*item].into_iter().chain(summands.iter().copied()));
            }
        }
        Ok(value)
    }

    fn read_subset(&mut self, access: &'a Access, counters: &[i32]) -> EvalResult<Value<'t>> {
        if let Some(offset) = self.try_compute_scalar_offset(access, counters) {
            let item = self.read_element(access.variable, offset)?;
            return item.map(Value::scalar).ok_or_else(|| self.diagnose_undefined_element(access, offset).into());
        }
        let variable = &self.variables[access.variable];
        let is_undefined = variable.data.is_none() && variable.relation_indices.is_empty();
        if is_undefined
            && variable.extents.is_empty()
            && access.indices.is_empty()
            && let Some(value) = find_constant(&self.model.names[access.variable])
            // In the other dialects, an undefined `pi` is more likely a probability that lacks its prior.
            && (value != std::f64::consts::PI || matches!(self.options.declared_dialect, None | Some(Dialect::Nimble)))
        {
            return Ok(Value::scalar(self.exprs.constant(value)));
        }
        let selections = self.evaluate_indices(access, counters)?;
        let extents = &self.variables[access.variable].extents;
        let mut dynamic_indices = SmallVec::<DynamicIndex, 2>::new();
        let mut stride = 1;
        for (selection, &extent) in selections.iter().zip(extents) {
            if let Selection::Dynamic(index) = *selection {
                dynamic_indices.push(DynamicIndex { index, extent, stride });
            }
            stride *= extent;
        }
        announce_items(selections.iter().map(Selection::len).product());
        let offsets = compute_offsets(&selections, extents);
        let mut items = Items::with_capacity(offsets.len());
        let read = |lowerer: &mut Self, offset: usize| lowerer.read_element(access.variable, offset);
        for offset in offsets {
            match self.gather_element(offset, &dynamic_indices, &read)? {
                Some(item) => items.push(item),
                None => return Err(self.diagnose_undefined_element(access, offset).into()),
            }
        }
        let selected_extents: Extents = selections.iter().map(Selection::len).collect();
        Ok(Value { extents: squeeze_extents(&selected_extents), items })
    }

    /// Reads the element that `dynamic_indices` select from `base_offset` on. An undefined candidate becomes NaN.
    #[inline]
    pub(super) fn gather_element(
        &mut self,
        base_offset: usize,
        dynamic_indices: &[DynamicIndex<'t>],
        read: &impl Fn(&mut Self, usize) -> EvalResult<Option<Expr<'t>>>,
    ) -> EvalResult<Option<Expr<'t>>> {
        let Some((&DynamicIndex { index, extent, stride }, remaining_indices)) = dynamic_indices.split_first() else {
            return read(self, base_offset);
        };
        let interval = index.interval();
        let min_index = interval.lower.ceil().max(1.0) as usize;
        let max_index = interval.upper.min(extent as f64) as usize;
        let mut candidates = Vec::with_capacity((max_index + 1).saturating_sub(min_index));
        for position in min_index..=max_index {
            let candidate = self.gather_element(base_offset + (position - 1) * stride, remaining_indices, read)?;
            candidates.push(candidate.unwrap_or(index.constant(f64::NAN)));
        }
        if candidates.is_empty() {
            return Ok(Some(index.constant(f64::NAN)));
        }
        Ok(Some((index - (min_index - 1) as f64).gather(&candidates)))
    }

    /// Reads an element, lowering its definition if necessary. Returns `None` if it is undefined.
    #[inline]
    pub(super) fn read_element(&mut self, variable: usize, offset: usize) -> EvalResult<Option<Expr<'t>>> {
        let datum = self.variables[variable].get_datum(offset).map(|value| self.exprs.constant(value));
        if datum.is_some() && (!self.options.prior_only || self.is_evaluating_layout) {
            return Ok(datum);
        }
        if self.variables[variable].layout_state != TaskState::Done {
            self.require_task(Task::Layout(variable))?;
        }
        let Some(instance) = self.variables[variable].get_definition(offset) else { return Ok(datum) };
        self.require_task(Task::Instance(instance))?;
        Ok(Some(self.exprs.expr(self.variables[variable].values[offset])))
    }

    /// Returns the offset and value of each defined element of a subset from outside the model, such as a monitor.
    pub fn evaluate_elements(&mut self, access: &'a Access) -> Result<Vec<(usize, Expr<'t>)>, Diagnostic> {
        let lvalue = self.evaluate_lvalue(access, &[]).map_err(EvalError::into_diagnostic)?;
        let pair_with_value = |&offset: &usize| Some((offset, self.evaluate_element(access.variable, offset)?));
        Ok(lvalue.offsets.iter().filter_map(pair_with_value).collect())
    }

    /// Returns the value of an element after lowering, or `None` if it is undefined.
    pub fn evaluate_element(&mut self, variable: usize, offset: usize) -> Option<Expr<'t>> {
        self.complete(|lowerer| lowerer.read_element(variable, offset)).ok().flatten()
    }
}
