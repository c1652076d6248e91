//! Evaluation of subscripts to element offsets.

use essaim_ir::Expr;
use smallvec::SmallVec;

use super::{EvalResult, LValue, Lowerer, Offsets, Task, TaskState, fail_at};
use crate::resolve::{Access, ResolvedExpr};
use crate::shape::{Extents, MAX_ELEMENT_COUNT, Value, describe_shape, to_integer};

/// The 0-based positions that one subscript selects.
pub enum Selection<'t> {
    Range {
        start: usize,
        length: usize,
    },
    List(Vec<usize>),
    /// One position, whose 1-based index depends on a latent variable.
    Dynamic(Expr<'t>),
}

impl Selection<'_> {
    pub fn len(&self) -> usize {
        match self {
            Self::Range { length, .. } => *length,
            Self::List(positions) => positions.len(),
            Self::Dynamic(_) => 1,
        }
    }

    #[inline]
    fn get_position(&self, index: usize) -> usize {
        match self {
            Self::Range { start, .. } => start + index,
            Self::List(positions) => positions[index],
            Self::Dynamic(_) => 0,
        }
    }
}

pub type Selections<'t> = SmallVec<Selection<'t>, 4>;

/// The offsets of the Cartesian product of `selections`, in column-major order. A dynamic index counts as position 0.
#[inline]
pub fn compute_offsets(selections: &[Selection], extents: &[usize]) -> Offsets {
    let mut offsets = Offsets::with_capacity(selections.iter().map(Selection::len).product());
    offsets.push(0);
    let mut stride = 1;
    for (selection, extent) in selections.iter().zip(extents) {
        let inner_count = offsets.len();
        for index in 1..selection.len() {
            for inner_index in 0..inner_count {
                offsets.push(offsets[inner_index] + stride * selection.get_position(index));
            }
        }
        for offset in &mut offsets[..inner_count] {
            *offset += stride * selection.get_position(0);
        }
        stride *= extent;
    }
    offsets
}

impl<'a, 't> Lowerer<'a, 't> {
    /// Evaluates a subset whose indices must be constant, such as the left side of a relation.
    pub(super) fn evaluate_lvalue(&mut self, access: &'a Access, counters: &[i32]) -> EvalResult<LValue> {
        if let Some(offset) = self.try_compute_scalar_offset(access, counters) {
            return Ok(LValue { shape: Extents::new(), offsets: SmallVec::from([offset]) });
        }
        let selections = self.with_layout_mode(|lowerer| lowerer.evaluate_indices(access, counters))?;
        if selections.iter().any(|selection| matches!(selection, Selection::Dynamic(_))) {
            let message = "its indices must be fixed by the data, and one depends on a latent variable";
            return fail_at(access.span, message.to_owned());
        }
        let shape = selections.iter().map(Selection::len).filter(|&extent| extent != 1).collect();
        Ok(LValue { shape, offsets: compute_offsets(&selections, &self.variables[access.variable].extents) })
    }

    /// The fast path for the common access, whose indices are all loop counters or literals, and in range.
    #[inline]
    pub(super) fn try_compute_scalar_offset(&self, access: &Access, counters: &[i32]) -> Option<usize> {
        let variable = &self.variables[access.variable];
        let has_extents =
            (variable.data.is_some() || variable.layout_state == TaskState::Done) && !variable.extents.is_empty();
        let is_scalar = access.indices.is_empty() && variable.extents[..] == [1];
        if !has_extents || !(is_scalar || access.indices.len() == variable.extents.len()) {
            return None;
        }
        access.indices.iter().zip(&variable.extents).rev().try_fold(0, |offset, (index, &extent)| {
            let position = match index.as_ref()? {
                ResolvedExpr::Counter(depth) => counters[*depth] as usize,
                ResolvedExpr::Number(value) if value.fract() == 0.0 => *value as usize,
                _ => return None,
            };
            (1..=extent).contains(&position).then(|| offset * extent + position - 1)
        })
    }

    /// Returns the selection in each dimension, laying out the variable if necessary.
    pub(super) fn evaluate_indices(&mut self, access: &'a Access, counters: &[i32]) -> EvalResult<Selections<'t>> {
        let variable = access.variable;
        if self.variables[variable].data.is_none() {
            self.require_task(Task::Layout(variable))?;
            if self.variables[variable].extents.is_empty() {
                self.check_data_readable(variable, access.span)?;
                return Err(self.diagnose_undefined_variable(access).into());
            }
        }
        let extents = self.variables[variable].extents.clone();
        if extents.contains(&0) {
            return fail_at(access.span, format!("the data give {} no elements", self.model.names[variable]));
        }
        if access.indices.is_empty() {
            return Ok(extents.iter().map(|&extent| Selection::Range { start: 0, length: extent }).collect());
        }
        self.check_rank(access, &extents)?;
        let mut selections = Selections::new();
        for (dimension, (index, &extent)) in access.indices.iter().zip(&extents).enumerate() {
            selections.push(match index {
                None => Selection::Range { start: 0, length: extent },
                Some(index) => {
                    let value = self.evaluate_expr(index, counters)?;
                    self.build_selection(access, counters, dimension, extent, &value)?
                }
            });
        }
        let element_count = selections.iter().map(Selection::len).fold(1, usize::saturating_mul);
        if element_count > MAX_ELEMENT_COUNT {
            let message = format!("this subset is too large: the limit is {MAX_ELEMENT_COUNT} elements");
            return fail_at(access.span, message);
        }
        Ok(selections)
    }

    /// Validates `value`, the subscript of `access` in `dimension`, against `extent`.
    #[inline]
    pub(super) fn build_selection(
        &mut self,
        access: &'a Access,
        counters: &[i32],
        dimension: usize,
        extent: usize,
        value: &Value<'t>,
    ) -> EvalResult<Selection<'t>> {
        let name = &self.model.names[access.variable];
        let mut to_position = |item: &Expr| {
            let Some(constant) = item.value() else {
                let message = "an index that depends on a latent variable must be a single value";
                return fail_at(access.span, message.to_owned());
            };
            match to_integer(constant) {
                Some(index) if index >= 1 && index as usize <= extent => Ok(index as usize - 1),
                _ => Err(self.diagnose_invalid_index(access, counters, dimension, constant).into()),
            }
        };
        match &value.items[..] {
            [] => fail_at(access.span, format!("this range of {name} is empty: its end is below its start")),
            [item] if item.value().is_none() => Ok(Selection::Dynamic(*item)),
            [item] => Ok(Selection::Range { start: to_position(item)?, length: 1 }),
            _ if value.shape().len() > 1 => {
                fail_at(access.span, format!("an index cannot be {}", describe_shape(&value.extents)))
            }
            items => Ok(Selection::List(items.iter().map(to_position).collect::<EvalResult<_>>()?)),
        }
    }
}
