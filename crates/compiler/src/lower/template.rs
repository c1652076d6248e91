//! Lowers many rows at once. The relations are evaluated as for the first row, but each read is made for all of them,
//! and gives a column, a gather, or the template of the formula that defines the elements.
//!
//! Evaluation stops wherever the rows differ in structure, with a partition of them, and starts again on each part.

use std::hash::Hash;
use std::rc::Rc;

use essaim_ir::{Expr, monitor};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::evaluate::DynamicIndex;
use super::tasks::MAX_RECURSION_DEPTH;
use super::variable_classes::VariableClasses;
use super::{EvalError, EvalResult, LValue, Lowerer, TaskState};
use crate::graph::{InstanceId, ModelGraph};
use crate::library::functions::Callee;
use crate::passes::FailureReason;
use crate::plate::{Partition, RowTable};
use crate::resolve::{Access, RelationBody, ResolvedExpr, ResolvedRelation};
use crate::shape::{Extents, Items, Value, squeeze_extents, to_integer};

/// A formula is evaluated in the model's graph, and not in each row, if this many rows share each of its instances.
const MIN_FORMULA_SHARING: usize = 4;

/// Rows whose ranges have more distinct lengths than this are unrolled. Cumulative sums would take quadratic time.
const MAX_SHAPE_COUNT: usize = 256;

/// One number for each row, or one for all.
type RowOffsets = Vec<u32>;

/// Why evaluation stopped.
pub enum Interruption {
    Split(Partition),
    Failure(FailureReason),
}

/// One instance of a relation for each row.
pub struct Frame<'t> {
    pub instances: Vec<InstanceId>,
    is_running: bool,
    /// The first offset that each instance defines. Empty if they define one element each.
    first_offsets: Vec<u32>,
    /// The offsets that the first instance defines, and their values.
    offsets: Vec<usize>,
    pub values: Items<'t>,
}

pub struct TemplateState<'t> {
    pub table: RowTable<'t>,
    classes: Rc<VariableClasses>,
    /// The members of the rows come first.
    pub frames: Vec<Frame<'t>>,
    /// By the instance of the first row.
    frame_indices: FxHashMap<InstanceId, SmallVec<usize, 1>>,
    /// The running frames, outermost first.
    frame_stack: Vec<usize>,
    /// The most distinct values of a gather. With more, the latent variables cost more than the rows.
    max_gather_size: usize,
    /// The graph that the lowerer is not adding to: the model's during evaluation, and afterwards that of a row.
    pub graph: ModelGraph<'t>,
    pub interruption: Interruption,
}

impl<'t> TemplateState<'t> {
    pub fn new(table: RowTable<'t>, classes: Rc<VariableClasses>, max_gather_size: usize) -> Self {
        Self {
            table,
            classes,
            frames: Vec::new(),
            frame_indices: FxHashMap::default(),
            frame_stack: Vec::new(),
            max_gather_size,
            graph: ModelGraph::default(),
            interruption: Interruption::Failure(FailureReason::NoTemplate),
        }
    }

    pub fn add_frame(&mut self, instances: Vec<InstanceId>) -> usize {
        self.frame_indices.entry(instances[0]).or_default().push(self.frames.len());
        self.frames.push(Frame {
            instances,
            is_running: false,
            first_offsets: Vec::new(),
            offsets: Vec::new(),
            values: Items::new(),
        });
        self.frames.len() - 1
    }

    pub fn current_frame(&mut self) -> &mut Frame<'t> {
        &mut self.frames[*self.frame_stack.last().expect("a frame is running")]
    }

    /// Splits the rows unless all `keys` are equal.
    fn require_equal<K: Hash + Eq + Copy>(&mut self, keys: impl Iterator<Item = K> + Clone) -> EvalResult<()> {
        let first = keys.clone().next();
        if keys.clone().all(|key| Some(key) == first) {
            return Ok(());
        }
        self.interruption = Interruption::Split(Partition::new(keys));
        Err(EvalError::Reported)
    }
}

impl<'a, 't> Lowerer<'a, 't> {
    /// Lowers the frames that `state` has. On success, `state.graph` is the graph of one row.
    pub(super) fn lower_template(&mut self, mut state: TemplateState<'t>) -> Result<TemplateState<'t>, Interruption> {
        let member_count = state.frames.len();
        std::mem::swap(&mut self.graph, &mut state.graph);
        self.template = Some(Box::new(state));
        let result = (0..member_count).try_for_each(|frame_index| self.require_frame(frame_index));
        let mut state = *self.template.take().expect("it was set above");
        std::mem::swap(&mut self.graph, &mut state.graph);
        // `cumulative` and `density` can lower a member by itself, which must not then be counted twice.
        let mut members = state.frames[..member_count].iter().flat_map(|frame| &frame.instances);
        let are_pending = members.all(|&instance| self.instances[instance as usize].state == TaskState::Pending);
        if result.is_ok() && are_pending { Ok(state) } else { Err(state.interruption) }
    }

    /// Fails in a template, so that its rows are unrolled and an error can name one of them.
    pub(super) fn require_no_template(&self) -> EvalResult<()> {
        if self.template.is_some() { Err(EvalError::Reported) } else { Ok(()) }
    }

    fn state(&mut self) -> &mut TemplateState<'t> {
        self.template.as_mut().expect("a template is being lowered")
    }

    /// Calls `action` as if no template were being lowered, with the instances of the current frame.
    fn outside_template<T>(&mut self, action: impl FnOnce(&mut Self, &[InstanceId]) -> T) -> T {
        let mut state = self.template.take().expect("a template is being lowered");
        let recursion_depth = std::mem::take(&mut self.recursion_depth);
        std::mem::swap(&mut self.graph, &mut state.graph);
        let result = action(self, &state.current_frame().instances);
        std::mem::swap(&mut self.graph, &mut state.graph);
        (self.template, self.recursion_depth) = (Some(state), recursion_depth);
        result
    }

    fn require_frame(&mut self, frame_index: usize) -> EvalResult<()> {
        let is_too_deep = self.recursion_depth > MAX_RECURSION_DEPTH;
        let state = self.state();
        let frame = &mut state.frames[frame_index];
        if frame.is_running || is_too_deep {
            return Err(EvalError::Reported);
        } else if !frame.offsets.is_empty() {
            return Ok(());
        }
        frame.is_running = true;
        let instance = frame.instances[0];
        state.frame_stack.push(frame_index);
        let (relation, counters) = (self.get_relation(instance), self.get_counters(instance));
        let lvalue = self.evaluate_template_lvalue(relation)?;
        self.recursion_depth += 1;
        let result = self.lower_relation(instance, relation, &lvalue, &counters);
        self.recursion_depth -= 1;
        result?;
        let state = self.state();
        state.frame_stack.pop();
        (state.frames[frame_index].is_running, state.frames[frame_index].offsets) = (false, lvalue.offsets.to_vec());
        Ok(())
    }

    /// Returns the left side of the first row. The other rows must have its shape.
    fn evaluate_template_lvalue(&mut self, relation: &'a ResolvedRelation) -> EvalResult<LValue> {
        let is_element = is_element_access(&relation.target);
        let mut extremes = Vec::new();
        let lvalue = self.outside_template(|lowerer, instances| {
            let mut evaluate = |instance: InstanceId| {
                let counters = lowerer.get_counters(instance);
                lowerer.complete(|lowerer| lowerer.evaluate_lvalue(&relation.target, &counters))
            };
            for &instance in instances.iter().filter(|_| !is_element) {
                let offsets = evaluate(instance)?.offsets;
                extremes.push((offsets[0] as u32, (offsets.len(), offsets[offsets.len() - 1] - offsets[0])));
            }
            evaluate(instances[0])
        })?;
        self.state().require_equal(extremes.iter().map(|&(_, shape)| shape))?;
        self.state().current_frame().first_offsets = extremes.into_iter().map(|(first, _)| first).collect();
        Ok(lvalue)
    }

    /// Evaluates `expr` for all rows. Returns `None` if that takes only the evaluation of its operands.
    #[cold]
    pub(super) fn evaluate_in_template(
        &mut self,
        expr: &'a ResolvedExpr,
        counters: &[i32],
    ) -> EvalResult<Option<Value<'t>>> {
        let classes = self.state().classes.clone();
        let evaluate_row = |lowerer: &mut Self, counters: &[i32]| lowerer.evaluate_expr(expr, counters);
        let evaluate_once = |lowerer: &mut Self| {
            lowerer.outside_template(|lowerer, _| lowerer.complete(|lowerer| evaluate_row(lowerer, counters)))
        };
        Ok(Some(match expr {
            ResolvedExpr::Number(_) => return Ok(None),
            ResolvedExpr::Call(Callee::Node(_), ..) => return Err(EvalError::Reported),
            _ if !classes.reads_states(expr) && !self.varies_between_rows(expr) => evaluate_once(self)?,
            ResolvedExpr::Counter(depth) => Value::scalar(self.add_counter_column(*depth)),
            ResolvedExpr::Read(access) if self.is_plain_data_access(access) => {
                self.read_template_subset(access, counters)?
            }
            // Data are computed as in an unrolled model, with the same rounding.
            _ if classes.is_constant_expr(expr) => self.collect_columns(evaluate_row)?,
            ResolvedExpr::Read(access) => self.read_template_subset(access, counters)?,
            ResolvedExpr::LoopInvariant { expr, .. } => self.evaluate_expr(expr, counters)?,
            _ => return Ok(None),
        }))
    }

    /// The value of the loop counter at `depth` in each row of the current frame.
    fn iter_counter_values(&self, depth: usize) -> impl Iterator<Item = i32> {
        let state = self.template.as_ref().expect("a template is being lowered");
        let instances = &state.frames[state.frame_stack[state.frame_stack.len() - 1]].instances;
        let get_offset = |&instance: &InstanceId| self.instances[instance as usize].counter_offset as usize;
        instances.iter().map(get_offset).map(move |offset| self.instance_counters[offset + depth])
    }

    fn varies_between_rows(&self, expr: &ResolvedExpr) -> bool {
        expr.contains(&|expr| match *expr {
            ResolvedExpr::Counter(depth) => {
                let mut values = self.iter_counter_values(depth);
                values.next().is_some_and(|first| values.any(|value| value != first))
            }
            _ => false,
        })
    }

    fn add_counter_column(&mut self, depth: usize) -> Expr<'t> {
        let values = self.iter_counter_values(depth).map(f64::from).collect();
        self.state().table.add_column(values)
    }

    /// Whether `access` has an index for each dimension of a variable that only the data define.
    fn is_plain_data_access(&self, access: &Access) -> bool {
        let variable = &self.variables[access.variable];
        variable.data.is_some()
            && variable.relation_indices.is_empty()
            && access.indices.len() == variable.extents.len()
    }

    /// The observed values of the current frame.
    pub(super) fn read_template_observations(&mut self, relation: &'a ResolvedRelation) -> EvalResult<Items<'t>> {
        let read_row = |lowerer: &mut Self, counters: &[i32]| {
            let lvalue = lowerer.evaluate_lvalue(&relation.target, counters)?;
            Ok(Value { items: lowerer.read_observed_values(relation, &lvalue)?, extents: lvalue.shape })
        };
        Ok(self.collect_columns(read_row)?.items)
    }

    /// Makes a column of each element of the constant value that `evaluate_row` gives for the counters of a row.
    fn collect_columns(
        &mut self,
        evaluate_row: impl Fn(&mut Self, &[i32]) -> EvalResult<Value<'t>>,
    ) -> EvalResult<Value<'t>> {
        let (mut columns, mut shapes, mut shape_indices) = (Vec::<Vec<f64>>::new(), Vec::<Extents>::new(), Vec::new());
        self.outside_template(|lowerer, instances| {
            for &instance in instances {
                let counters = lowerer.get_counters(instance);
                let value = lowerer.complete(|lowerer| evaluate_row(lowerer, &counters))?;
                monitor::record_work(value.items.len());
                if shapes.is_empty() {
                    monitor::require_memory(value.items.len() * instances.len() * size_of::<f64>());
                    columns.resize_with(value.items.len(), || Vec::with_capacity(instances.len()));
                }
                for (column, item) in columns.iter_mut().zip(&value.items) {
                    column.push(item.value().ok_or(EvalError::Reported)?);
                }
                let shape_index = shapes.iter().position(|shape| *shape == value.extents).unwrap_or(shapes.len());
                shapes.extend((shape_index == shapes.len()).then_some(value.extents));
                shape_indices.push(shape_index as u32);
                if shape_index == MAX_SHAPE_COUNT {
                    return Err(EvalError::Reported);
                }
            }
            Ok(())
        })?;
        self.state().require_equal(shape_indices.iter())?;
        let items = columns.into_iter().map(|column| self.add_data_column(column)).collect::<EvalResult<_>>()?;
        Ok(Value { extents: shapes.swap_remove(0), items })
    }

    /// An infinite datum, such as a bound, must be a constant of its template.
    fn add_data_column(&mut self, values: Vec<f64>) -> EvalResult<Expr<'t>> {
        self.state().require_equal(values.iter().map(|value| (!value.is_finite()).then_some(value.to_bits())))?;
        Ok(self.state().table.add_column(values))
    }

    fn read_template_subset(&mut self, access: &'a Access, counters: &[i32]) -> EvalResult<Value<'t>> {
        let extents = self.variables[access.variable].extents.clone();
        if extents.is_empty() || !(access.indices.is_empty() || access.indices.len() == extents.len()) {
            return Err(EvalError::Reported);
        }
        let (mut elements, mut shape, mut stride) = (vec![RowOffsets::from([0])], Extents::new(), 1);
        let mut dynamic_indices = Vec::new();
        for (dimension, &extent) in extents.iter().enumerate() {
            let positions: Vec<RowOffsets> = match access.indices.get(dimension) {
                Some(Some(index)) => match self.evaluate_expr(index, counters)? {
                    Value { items, .. } if items.len() == 1 && self.state().table.get_column(items[0]).is_none() => {
                        dynamic_indices.push(DynamicIndex { index: items[0], extent, stride });
                        vec![vec![0]]
                    }
                    value if value.items.is_empty() || value.shape().len() > 1 => return Err(EvalError::Reported),
                    value => value
                        .items
                        .iter()
                        .map(|&item| self.evaluate_positions(item, extent))
                        .collect::<EvalResult<_>>()?,
                },
                _ => (0..extent as u32).map(|position| vec![position]).collect(),
            };
            let add_position = |position| elements.iter().map(move |offsets| add_offsets(offsets, position, stride));
            elements = positions.iter().flat_map(add_position).collect();
            shape.push(positions.len());
            stride *= extent;
        }
        let mut items = Items::new();
        for offsets in &elements {
            let read = |lowerer: &mut Self, shift: usize| {
                lowerer.read_template_element(access.variable, add_offsets(offsets, &vec![shift as u32], 1))
            };
            items.push(self.gather_element(0, &dynamic_indices, &read)?.ok_or(EvalError::Reported)?);
        }
        Ok(Value { extents: squeeze_extents(&shape), items })
    }

    /// Converts a 1-based index that is a column or a constant.
    fn evaluate_positions(&mut self, index: Expr<'t>, extent: usize) -> EvalResult<RowOffsets> {
        let to_position = |value: f64| {
            to_integer(value).filter(|index| (1..=extent as i64).contains(index)).map(|index| index as u32 - 1)
        };
        let positions = self.state().table.get_column(index).and_then(|values| values.map(to_position).collect());
        positions.ok_or(EvalError::Reported)
    }

    /// Reads one element for each row. Returns `None` if they are undefined.
    fn read_template_element(&mut self, variable: usize, mut offsets: RowOffsets) -> EvalResult<Option<Expr<'t>>> {
        let (row_count, is_local) = (self.state().table.row_count, self.state().classes.depends_on_states[variable]);
        if let [offset] = offsets[..] {
            if !is_local {
                return Ok(self.outside_template(|lowerer, _| lowerer.evaluate_element(variable, offset as usize)));
            }
            offsets.resize(row_count, offset);
        }
        monitor::record_work(row_count);
        let entry = &self.variables[variable];
        let data: Vec<f64> = match entry.data {
            Some(array) => offsets.iter().map(|&offset| array.values[offset as usize]).collect(),
            None => vec![f64::NAN; row_count],
        };
        if data.iter().all(|datum| datum.is_finite()) {
            return Ok(Some(self.state().table.add_column(data)));
        }
        let definitions: Vec<Option<InstanceId>> =
            offsets.iter().map(|&offset| entry.get_definition(offset as usize)).collect();
        let sources =
            data.iter().zip(&definitions).map(|(datum, definition)| datum.is_nan().then_some(definition.is_some()));
        self.state().require_equal(sources)?;
        if !data[0].is_nan() {
            return self.add_data_column(data).map(Some);
        }
        let Some(instances) = definitions.into_iter().collect::<Option<Vec<InstanceId>>>() else { return Ok(None) };
        if !is_local && !self.should_inline(&instances) {
            return self.gather_from_model(variable, &offsets).map(Some);
        }
        let relation_indices: Vec<u32> =
            instances.iter().map(|&id| self.instances[id as usize].relation_index).collect();
        self.state().require_equal(relation_indices.iter())?;
        let is_formula = matches!(self.get_relation(instances[0]).body, RelationBody::Deterministic(_));
        let state = self.state();
        let candidates = state.frame_indices.get(&instances[0]).cloned().unwrap_or_default();
        let frame_index = match candidates.iter().find(|&&index| state.frames[index].instances == instances) {
            Some(&index) => index,
            None if is_formula => state.add_frame(instances),
            None => {
                // A state is a member of the row, but not the same member of every row.
                let member = state.frames[*candidates.first().ok_or(EvalError::Reported)?].instances.clone();
                state.require_equal(member.iter().zip(&instances).map(|(a, b)| a == b))?;
                return Err(EvalError::Reported);
            }
        };
        self.require_frame(frame_index)?;
        let state = self.state();
        let first_offsets = state.frames[frame_index].first_offsets.clone();
        state.require_equal(offsets.iter().zip(&first_offsets).map(|(offset, first)| offset - first))?;
        let frame = &state.frames[frame_index];
        let index = frame.offsets.binary_search(&(offsets[0] as usize)).map_err(|_| EvalError::Reported)?;
        frame.values.get(index).copied().map(Some).ok_or(EvalError::Reported)
    }

    /// Whether `instances` are formulas that each row should compute for itself.
    fn should_inline(&self, instances: &[InstanceId]) -> bool {
        let Some(state) = &self.template else { return false };
        let relation = self.get_relation(instances[0]);
        // A recurrence would be inlined once for each of its steps.
        let is_running = |&frame: &usize| std::ptr::eq(self.get_relation(state.frames[frame].instances[0]), relation);
        if !matches!(relation.body, RelationBody::Deterministic(_)) || state.frame_stack.iter().any(is_running) {
            return false;
        }
        // A formula for an array is repeated by each row that reads one element of it.
        let max_shared_count = if is_element_access(&relation.target) {
            instances.len() / MIN_FORMULA_SHARING
        } else {
            instances.len() - 1
        };
        instances.is_sorted_by(|a, b| a < b) || Partition::with_limit(instances, max_shared_count).is_none()
    }

    fn gather_from_model(&mut self, variable: usize, offsets: &[u32]) -> EvalResult<Expr<'t>> {
        let Some(partition) = Partition::with_limit(offsets, self.state().max_gather_size) else {
            self.state().interruption = Interruption::Failure(FailureReason::RowsHaveOwnUnknowns);
            return Err(EvalError::Reported);
        };
        let values: Option<Vec<Expr>> = self.outside_template(|lowerer, _| {
            partition
                .first_rows
                .iter()
                .map(|&row| lowerer.evaluate_element(variable, offsets[row as usize] as usize))
                .collect()
        });
        Ok(self.state().table.add_gather(Rc::new(partition), &values.ok_or(EvalError::Reported)?))
    }
}

/// Whether the text of `access` shows that it is one element.
fn is_element_access(access: &Access) -> bool {
    let is_range = |expr: &ResolvedExpr| match expr {
        ResolvedExpr::Number(_) | ResolvedExpr::Counter(_) => false,
        ResolvedExpr::Read(access) => !is_element_access(access),
        ResolvedExpr::Chain(_, rest, _) => rest[0].0 == essaim_syntax::Operator::Sequence,
        _ => true,
    };
    !access.indices.is_empty()
        && access.indices.iter().all(|index| index.as_ref().is_some_and(|index| !index.contains(&is_range)))
}

/// Returns `offsets + stride × positions`.
fn add_offsets(offsets: &RowOffsets, positions: &RowOffsets, stride: usize) -> RowOffsets {
    let stride = stride as u32;
    match (&offsets[..], &positions[..]) {
        ([offset], _) => positions.iter().map(|position| offset + stride * position).collect(),
        (_, [position]) => offsets.iter().map(|offset| offset + stride * position).collect(),
        _ => offsets.iter().zip(positions).map(|(offset, position)| offset + stride * position).collect(),
    }
}
