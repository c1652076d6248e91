//! Lowering: unrolls the relations of a block, with its data, into a [`ModelGraph`] of expressions.
//!
//! Relations may appear in any order, so evaluation is demand-driven. Reading an element first lays out its variable,
//! which unrolls the loops that define it, and then lowers the one relation instance that defines the element.
//!
//! The rows of large plates are lowered first, one template for each class (`plates`), and are never unrolled.

mod data_block;
mod deferred_bounds;
mod diagnostics;
mod evaluate;
mod identical_rows;
mod indexing;
mod jags_nodes;
mod layout;
mod matrix_product;
mod memory_estimate;
mod observable;
mod placeholders;
mod plates;
mod prior_draws;
mod range_reduction;
mod row_states;
mod rows;
mod stochastic;
mod support_errors;
mod tasks;
mod template;
mod transformed_data;
mod user_definitions;
mod variable_classes;

use essaim_data::{Array, Data};
use essaim_ir::{AffineValue, ExprGraph, NodeId, monitor};
use essaim_syntax::{Diagnostic, Span};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use data_block::run_data_block;
pub use plates::PlateOptions;
pub use user_definitions::resolve_block;

use crate::dialect::Dialect;
use crate::graph::{InstanceId, ModelGraph};
use crate::passes::PassResult;
use crate::resolve::{RelationBody, ResolvedModel, ResolvedRelation};
use crate::shape::{Extents, Value, describe_shape, squeeze_extents};

const MAX_ERROR_COUNT: usize = 20;
/// The instances between two updates of the progress.
const PROGRESS_INTERVAL: usize = 1024;

/// The values of the enclosing loop counters, outermost first.
type Counters = SmallVec<i32, 4>;
type Offsets = SmallVec<usize, 4>;
type EvalResult<T> = Result<T, EvalError>;

/// The reason why an evaluation did not complete.
enum EvalError {
    Unreported(Box<Diagnostic>),
    /// A dependency failed, and its error has been recorded.
    Reported,
    /// The recursion is too deep. This task must run first, from an empty stack.
    Deferred(Task),
}

impl From<Diagnostic> for EvalError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Unreported(Box::new(diagnostic))
    }
}

fn fail_at<T>(span: Span, message: String) -> EvalResult<T> {
    Err(Diagnostic::error(message).at(span).into())
}

/// A unit of demand-driven evaluation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    /// Computes the extents of a variable and the definition of each of its elements.
    Layout(usize),
    /// Lowers one relation instance.
    Instance(InstanceId),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum TaskState {
    #[default]
    Pending,
    Running,
    Done,
    /// A template covers it. It runs only if something outside the plate reads its result.
    Templated,
    Failed,
}

/// A relation with one value for each enclosing loop counter.
#[derive(Clone, Copy)]
struct Instance {
    relation_index: u32,
    /// The position of its first counter in `Lowerer::instance_counters`.
    counter_offset: u32,
    state: TaskState,
}

/// The elements on the left side of a relation instance.
struct LValue {
    shape: Extents,
    offsets: Offsets,
}

/// Maps each element of a variable to the instance that defines it. Allocated on the first insertion.
#[derive(Default)]
struct DefinitionMap(Vec<InstanceId>);

impl DefinitionMap {
    const UNDEFINED: InstanceId = InstanceId::MAX;

    #[inline]
    fn get(&self, offset: usize) -> Option<InstanceId> {
        self.0.get(offset).copied().filter(|&instance| instance != Self::UNDEFINED)
    }

    /// Records that `instance` defines the element at `offset`, and returns its previous definition.
    fn insert(&mut self, offset: usize, element_count: usize, instance: InstanceId) -> Option<InstanceId> {
        let previous = self.get(offset);
        if self.0.is_empty() {
            monitor::require_memory(element_count * size_of::<InstanceId>());
            self.0.resize(element_count, Self::UNDEFINED);
        }
        self.0[offset] = instance;
        previous
    }
}

/// A variable of the block, with the definitions and values of its elements.
#[derive(Default)]
pub struct Variable<'a> {
    pub data: Option<&'a Array>,
    /// The relations that have the variable on their left side.
    relation_indices: Vec<usize>,
    /// Empty until layout, unless the data give them.
    pub extents: Extents,
    layout_state: TaskState,
    /// The `<-` instances.
    deterministic_definitions: DefinitionMap,
    /// The `~` instances.
    stochastic_definitions: DefinitionMap,
    values: Vec<AffineValue>,
}

impl Variable<'_> {
    /// False if its loops are empty, or if it has values only inside a differential equation.
    fn has_definitions(&self) -> bool {
        let is_hidden = self.stochastic_definitions.0.is_empty()
            && !self.deterministic_definitions.0.is_empty()
            && self.deterministic_definitions.0.iter().all(|&instance| instance == DefinitionMap::UNDEFINED);
        !self.extents.is_empty() && !is_hidden
    }

    /// The value that the data give for an element, unless it is missing.
    #[inline]
    fn get_datum(&self, offset: usize) -> Option<f64> {
        self.data.map(|array| array.values[offset]).filter(|value| !value.is_nan())
    }

    /// The instance that gives an element its value, unless the data do.
    #[inline]
    fn get_definition(&self, offset: usize) -> Option<InstanceId> {
        self.deterministic_definitions.get(offset).or_else(|| self.stochastic_definitions.get(offset))
    }
}

/// The role of an element in the model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeRole {
    Undefined,
    Constant,
    Observed,
    Latent,
    Derived,
}

#[derive(Clone, Copy, Default)]
pub struct LoweringOptions {
    /// Whether to build a posterior predictive draw for each observation.
    pub replicates: bool,
    /// Whether to treat observed nodes as latent.
    pub prior_only: bool,
    /// `None` unrolls every loop, so that each observation has its own expression.
    pub plates: Option<PlateOptions>,
    /// The dialect, if the user gave one. Only then are the spellings that it forbids errors.
    pub declared_dialect: Option<Dialect>,
    /// Whether this is the `data` block, whose results the declared sizes may depend on.
    pub is_data_block: bool,
}

/// The state of lowering one block. It outlives lowering, to evaluate monitors and proposals and to name elements.
pub struct Lowerer<'a, 't> {
    exprs: &'t ExprGraph,
    pub model: &'a ResolvedModel,
    data: &'a Data,
    options: LoweringOptions,
    pub variables: Vec<Variable<'a>>,
    instances: Vec<Instance>,
    /// The loop counters of all instances, concatenated.
    instance_counters: Vec<i32>,
    /// The last value of each loop-invariant subexpression, with the counters that it was computed for.
    invariant_cache: Vec<Option<(Counters, Value<'t>)>>,
    reduction_cache: range_reduction::ReductionCache<'t>,
    /// The running tasks, outermost first.
    task_stack: Vec<Task>,
    recursion_depth: usize,
    /// Whether a loop range or an index on the left is being evaluated. These read the data even with `prior_only`.
    is_evaluating_layout: bool,
    /// The instances whose `C` or `I` bounds are applied after every element has a value.
    deferred_bounds: Vec<InstanceId>,
    /// The class of rows that is being lowered, if any.
    template: Option<Box<template::TemplateState<'t>>>,
    /// For each state that a plate sums out, the block node and the output that draw it.
    state_draws: FxHashMap<InstanceId, (NodeId, u32)>,
    /// What became of the rows of each plate.
    pub plate_result: PassResult,
    pub graph: ModelGraph<'t>,
    errors: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
}

impl<'a, 't> Lowerer<'a, 't> {
    fn new(
        exprs: &'t ExprGraph,
        model: &'a ResolvedModel,
        data: &'a Data,
        computed_data: &'a Data,
        options: LoweringOptions,
    ) -> Self {
        let create_variable = |name: &String| {
            let array = computed_data.get(name).or(data.get(name)).and_then(Result::ok);
            let extents = array.map_or(Extents::new(), |array| array.extents[..].into());
            Variable { data: array, extents, ..Variable::default() }
        };
        let mut lowerer = Self {
            exprs,
            model,
            data,
            options,
            variables: model.names.iter().map(create_variable).collect(),
            instances: Vec::new(),
            instance_counters: Vec::new(),
            invariant_cache: vec![None; model.cache_slot_count],
            reduction_cache: Default::default(),
            task_stack: Vec::new(),
            recursion_depth: 0,
            is_evaluating_layout: false,
            deferred_bounds: Vec::new(),
            template: None,
            state_draws: FxHashMap::default(),
            plate_result: PassResult::default(),
            graph: ModelGraph::default(),
            errors: Vec::new(),
            warnings: Vec::new(),
        };
        for (relation_index, relation) in model.relations.iter().enumerate() {
            lowerer.variables[relation.target.variable].relation_indices.push(relation_index);
        }
        lowerer
    }

    /// Lowers a block. An array in `computed_data` shadows one of the same name in `data`.
    pub fn lower_block(
        exprs: &'t ExprGraph,
        model: &'a ResolvedModel,
        data: &'a Data,
        computed_data: &'a Data,
        mut options: LoweringOptions,
    ) -> Result<Self, Vec<Diagnostic>> {
        // A placeholder has no value for each row.
        options.plates = options.plates.filter(|_| !model.has_equations());
        let mut lowerer = Self::new(exprs, model, data, computed_data, options);
        // Layout checks a declaration against the data, also for a variable that no relation defines.
        for declaration in model.declarations.iter().filter(|_| !options.is_data_block) {
            if lowerer.variables[declaration.variable].data.is_some() {
                lowerer.run_to_completion(Task::Layout(declaration.variable));
            }
        }
        // A left side without indices takes its shape from the right side, which would unroll the rows that it reads.
        let is_ancestor = variable_classes::find_ancestors(&lowerer);
        let (derived, structural): (Vec<_>, Vec<_>) = model.relations.iter().partition(|relation| {
            let is_formula = matches!(relation.body, RelationBody::Deterministic(_));
            is_formula && relation.target.indices.is_empty() && !is_ancestor[relation.target.variable]
        });
        structural.iter().for_each(|relation| lowerer.run_to_completion(Task::Layout(relation.target.variable)));
        if let Some(plate_options) = options.plates.filter(|_| lowerer.errors.is_empty()) {
            lowerer.lower_plates(plate_options);
        }
        lowerer.require_unrolling_memory();
        derived.iter().for_each(|relation| lowerer.run_to_completion(Task::Layout(relation.target.variable)));
        for instance in 0..lowerer.instances.len() {
            if instance % PROGRESS_INTERVAL == 0 {
                monitor::set_progress("unrolling the model", instance, Some(lowerer.instances.len()));
            }
            if lowerer.instances[instance].state == TaskState::Pending {
                lowerer.run_to_completion(Task::Instance(instance as InstanceId));
            }
        }
        lowerer.validate_transformed_data();
        lowerer.validate_user_distributions();
        lowerer.apply_deferred_bounds();
        lowerer.hide_placeholders();
        if lowerer.errors.is_empty() {
            return Ok(lowerer);
        }
        lowerer.errors.sort_by_key(|error| error.span.map(|span| span.start));
        Err(lowerer.errors)
    }

    /// Records an unreported error, unless an earlier one has the same span or the same message.
    fn report_error(&mut self, error: EvalError) -> EvalError {
        let EvalError::Unreported(error) = error else { return error };
        let is_duplicate = self.errors.iter().any(|other| other.span == error.span || other.message == error.message);
        if !is_duplicate && self.errors.len() < MAX_ERROR_COUNT {
            self.errors.push(*error);
        }
        EvalError::Reported
    }

    /// Records a warning, unless an earlier one has the same span.
    pub fn add_warning(&mut self, warning: Diagnostic) {
        if self.warnings.iter().all(|other| other.span != warning.span) {
            self.warnings.push(warning);
        }
    }

    #[inline]
    fn get_relation(&self, instance: InstanceId) -> &'a ResolvedRelation {
        &self.model.relations[self.instances[instance as usize].relation_index as usize]
    }

    #[inline]
    fn get_counters(&self, instance: InstanceId) -> Counters {
        let counter_offset = self.instances[instance as usize].counter_offset as usize;
        Counters::from(&self.instance_counters[counter_offset..][..self.get_relation(instance).loops.len()])
    }

    /// Calls `action` with the relation and counters of `instance`, and labels any error with those counters.
    fn with_instance<T>(
        &mut self,
        instance: InstanceId,
        action: impl FnOnce(&mut Self, &'a ResolvedRelation, &[i32]) -> EvalResult<T>,
    ) -> EvalResult<T> {
        let (relation, counters) = (self.get_relation(instance), self.get_counters(instance));
        action(self, relation, &counters).map_err(|error| self.attach_counters(error, relation, &counters))
    }

    fn lower_instance(
        &mut self,
        instance: InstanceId,
        relation: &'a ResolvedRelation,
        counters: &[i32],
    ) -> EvalResult<()> {
        let lvalue = self.evaluate_lvalue(&relation.target, counters)?;
        match self.state_draws.get(&instance) {
            Some(&(block, output)) => {
                self.assign_value(relation, &lvalue, &Value::scalar(self.exprs.node(block).block_output(output)))
            }
            None => self.lower_relation(instance, relation, &lvalue, counters),
        }
    }

    fn lower_relation(
        &mut self,
        instance: InstanceId,
        relation: &'a ResolvedRelation,
        lvalue: &LValue,
        counters: &[i32],
    ) -> EvalResult<()> {
        match &relation.body {
            RelationBody::Deterministic(expr) => {
                let value = self.evaluate_expr(expr, counters)?;
                self.assign_value(relation, lvalue, &value)
            }
            RelationBody::Observable(function, call) => {
                self.lower_observable(instance, relation, *function, call, lvalue, counters)
            }
            RelationBody::Stochastic(stochastic) => {
                self.lower_stochastic(instance, relation, stochastic, lvalue, counters)
            }
        }
    }

    /// Stores `value` in the elements on the left side of a relation instance.
    fn assign_value(&mut self, relation: &ResolvedRelation, lvalue: &LValue, value: &Value<'t>) -> EvalResult<()> {
        self.check_shapes(relation, lvalue, &value.extents)?;
        if let Some(template) = &mut self.template {
            template.current_frame().values = value.items.clone();
            return Ok(());
        }
        let variable = &mut self.variables[relation.target.variable];
        let element_count: usize = variable.extents.iter().product();
        monitor::require_memory(element_count.saturating_sub(variable.values.len()) * size_of::<AffineValue>());
        variable.values.resize(element_count, AffineValue::constant(f64::NAN));
        for (&offset, item) in lvalue.offsets.iter().zip(&value.items) {
            variable.values[offset] = item.affine;
        }
        Ok(())
    }

    fn check_shapes(&self, relation: &ResolvedRelation, lvalue: &LValue, right_extents: &[usize]) -> EvalResult<()> {
        if lvalue.shape == squeeze_extents(right_extents) {
            return Ok(());
        }
        let name = self.format_subset_name(relation.target.variable, &lvalue.offsets);
        let (left_shape, right_shape) = (describe_shape(&lvalue.shape), describe_shape(right_extents));
        let error = Diagnostic::error(format!("{name} is {left_shape}, but the right side gives {right_shape}"))
            .at(relation.span)
            .help("both sides must have one shape; for one element at a time, write a loop");
        Err(error.into())
    }

    /// The variables that relations define, in source order.
    pub fn defined_variables(&self) -> Vec<usize> {
        let mut defined = Vec::new();
        for (relation_index, relation) in self.model.relations.iter().enumerate() {
            let variable = &self.variables[relation.target.variable];
            if variable.relation_indices[0] == relation_index && variable.has_definitions() {
                defined.push(relation.target.variable);
            }
        }
        defined
    }

    /// Whether a plate sums out elements of `variable`.
    pub fn has_summed_states(&self, variable: usize) -> bool {
        self.variables[variable].stochastic_definitions.0.iter().any(|instance| self.state_draws.contains_key(instance))
    }

    /// The role of an element. Its variable must have been laid out.
    pub fn element_role(&self, variable: usize, offset: usize) -> NodeRole {
        let variable = &self.variables[variable];
        let is_deterministic = variable.deterministic_definitions.get(offset).is_some();
        let has_datum = variable.get_datum(offset).is_some();
        match variable.stochastic_definitions.get(offset) {
            None if is_deterministic => NodeRole::Derived,
            None if has_datum => NodeRole::Constant,
            None => NodeRole::Undefined,
            Some(_) if is_deterministic || (has_datum && !self.options.prior_only) => NodeRole::Observed,
            Some(instance) => match self.get_relation(instance).body {
                RelationBody::Observable(..) => NodeRole::Derived,
                _ => NodeRole::Latent,
            },
        }
    }
}
