//! Evaluates the relations of a definition as a block of its own, with its parameters bound to values.

use std::sync::LazyLock;

use essaim_data::Data;
use essaim_ir::{Expr, ExprGraph};
use essaim_syntax::{Diagnostic, Span, Statement, UserDefinition};

use crate::dialect::Dialect;
use crate::graph::InstanceId;
use crate::lower::prior_draws::bind_prior_draws;
use crate::lower::{DefinitionMap, EvalError, EvalResult, Instance, Lowerer, LoweringOptions, Task, TaskState};
use crate::resolve::{RelationBody, ResolvedExpr, ResolvedModel, UserScope};
use crate::shape::{Extents, Items, Value, describe_shape};

/// A body starts at this evaluation depth, so that it defers its tasks early and uses little of its caller's stack.
const INITIAL_RECURSION_DEPTH: usize = 100;

/// The first instance is a dummy, which defines every variable that is bound to a value.
const BINDING_INSTANCE: InstanceId = 0;

static NO_DATA: LazyLock<Data> = LazyLock::new(Data::default);

struct BodyParameter {
    name: String,
    /// `None` if the body does not read it.
    variable: Option<usize>,
    rank: usize,
}

pub struct Body {
    name: String,
    model: ResolvedModel,
    parameters: Vec<BodyParameter>,
    /// The random variable of a distribution.
    value: BodyParameter,
}

/// A variable of the body that its callers read.
pub struct Output {
    variable: usize,
    span: Span,
    /// The relations that it depends on and that define an entire variable, each after those that it reads. They are
    /// evaluated directly, since their layout would evaluate them a second time.
    direct_relations: Vec<usize>,
}

impl Body {
    pub fn new(
        definition: &UserDefinition,
        statements: &[Statement],
        dialect: Dialect,
        scope: &UserScope,
    ) -> Result<Self, Diagnostic> {
        let model = ResolvedModel::new(&[], statements, dialect, scope.clone());
        if let Some(error) = &model.first_error {
            return Err(error.clone());
        }
        let describe = |name: &str, rank: usize| BodyParameter {
            name: name.to_owned(),
            variable: model.find_variable(name),
            rank,
        };
        let parameters =
            definition.parameters.iter().map(|parameter| describe(&parameter.name.text, parameter.rank)).collect();
        let value = describe(&definition.value.name.text, definition.value.extents.len());
        Ok(Self { name: definition.name.text.clone(), model, parameters, value })
    }

    pub fn has_only_scalar_parameters(&self) -> bool {
        self.parameters.iter().all(|parameter| parameter.rank == 0)
    }

    /// Returns `None` unless a relation defines `name`.
    pub fn find_output(&self, name: &str) -> Option<Output> {
        let (variable, relations) = (self.model.find_variable(name)?, &self.model.relations);
        let mut relations_by_variable = vec![Vec::new(); self.model.names.len()];
        relations
            .iter()
            .enumerate()
            .for_each(|(index, relation)| relations_by_variable[relation.target.variable].push(index));
        let span = relations[*relations_by_variable[variable].first()?].span;

        let (mut direct_relations, mut is_visited) = (Vec::new(), vec![false; self.model.names.len()]);
        let mut pending = vec![(variable, false)];
        while let Some((variable, are_parents_done)) = pending.pop() {
            let indices = &relations_by_variable[variable];
            if are_parents_done {
                direct_relations.extend(indices.iter().filter(|&&index| {
                    indices.len() == 1
                        && relations[index].loops.is_empty()
                        && relations[index].target.indices.is_empty()
                }));
            } else if !std::mem::replace(&mut is_visited[variable], true) {
                pending.push((variable, true));
                let parents = indices.iter().flat_map(|&index| relations[index].collect_read_variables());
                pending.extend(parents.map(|parent| (parent, false)));
            }
        }
        Some(Output { variable, span, direct_relations })
    }

    /// Evaluates `output`, with new variates for the `~` relations. `value` is that of a distribution's variable.
    pub fn evaluate_output<'t>(
        &self,
        graph: &'t ExprGraph,
        output: &Output,
        arguments: &[Value<'t>],
        value: Option<&Value<'t>>,
    ) -> Result<Value<'t>, Diagnostic> {
        let mut lowerer = Lowerer::new(graph, &self.model, &NO_DATA, &NO_DATA, LoweringOptions::default());
        lowerer.recursion_depth = INITIAL_RECURSION_DEPTH;
        lowerer.instances.push(Instance { relation_index: 0, counter_offset: 0, state: TaskState::Done });
        for (parameter, argument) in
            self.parameters.iter().zip(arguments).chain(value.map(|value| (&self.value, value)))
        {
            let extents = self.restore_extents(parameter, argument)?;
            if let Some(variable) = parameter.variable {
                lowerer.bind_variable(variable, extents, &argument.items);
            }
        }
        let mut result = loop {
            match lowerer.evaluate_output(output) {
                Ok(result) => break result,
                Err(EvalError::Deferred(task)) => lowerer.run_to_completion(task),
                Err(EvalError::Unreported(error)) => return Err(*error),
                Err(EvalError::Reported) => return Err(lowerer.errors.swap_remove(0)),
            }
        };
        if !lowerer.graph.latent_nodes.is_empty() {
            result.items = graph.substitute(&result.items, &bind_prior_draws(&lowerer)?).into();
        }
        Ok(result)
    }

    /// As [`Self::evaluate_output`], for an output that must be one value.
    pub fn evaluate_scalar<'t>(
        &self,
        graph: &'t ExprGraph,
        output: &Output,
        arguments: &[Value<'t>],
        value: Option<&Value<'t>>,
    ) -> Result<Expr<'t>, Diagnostic> {
        let result = self.evaluate_output(graph, output, arguments, value)?;
        result.as_scalar().ok_or_else(|| self.diagnose_shape(output, &[], &result))
    }

    pub fn diagnose_shape(&self, output: &Output, expected_extents: &[usize], actual: &Value) -> Diagnostic {
        let name = &self.model.names[output.variable];
        let (expected, actual) = (describe_shape(expected_extents), describe_shape(&actual.extents));
        Diagnostic::error(format!("in {}, {name} must be {expected}, but is {actual}", self.name)).at(output.span)
    }

    /// Values drop their extents of 1. Those that `parameter` lacks are taken to be the last.
    fn restore_extents(&self, parameter: &BodyParameter, argument: &Value) -> Result<Extents, Diagnostic> {
        let mut extents =
            if argument.extents.len() == parameter.rank { argument.extents.clone() } else { argument.shape() };
        if extents.len() > parameter.rank {
            let (name, shape) = (&parameter.name, describe_shape(&extents));
            let message = format!(
                "the {name} of {} is declared with {} indices, but is given {shape}",
                self.name, parameter.rank
            );
            let declaration = format!("{name}[{}]", ", ".repeat(extents.len() - 1));
            return Err(
                Diagnostic::error(message).help(format!("to accept it, declare the parameter as {declaration}"))
            );
        }
        extents.resize(parameter.rank.max(1), 1);
        Ok(extents)
    }
}

impl<'a, 't> Lowerer<'a, 't> {
    /// Gives every element of `variable` a value, and a definition that has already been lowered.
    fn bind_variable(&mut self, variable: usize, extents: Extents, items: &[Expr<'t>]) {
        let entry = &mut self.variables[variable];
        (entry.extents, entry.layout_state) = (extents, TaskState::Done);
        entry.stochastic_definitions = DefinitionMap(vec![BINDING_INSTANCE; items.len()]);
        entry.values = items.iter().map(|item| item.affine).collect();
    }

    fn evaluate_output(&mut self, output: &Output) -> EvalResult<Value<'t>> {
        for &index in &output.direct_relations {
            let relation = &self.model.relations[index];
            if let RelationBody::Deterministic(expr) = &relation.body {
                self.define_directly(relation.target.variable, expr)?;
            }
        }
        self.require_task(Task::Layout(output.variable))?;
        let extents = self.variables[output.variable].extents.clone();
        let mut items = Items::new();
        for offset in 0..extents.iter().product() {
            let item = if extents.is_empty() { None } else { self.read_element(output.variable, offset)? };
            items.push(item.ok_or_else(|| {
                let name = self.format_element_name(output.variable, offset);
                Diagnostic::error(format!("no relation defines {name}"))
                    .at(output.span)
                    .help("check the ranges of the loops")
            })?);
        }
        Ok(Value::array(&extents, items))
    }

    fn define_directly(&mut self, variable: usize, expr: &'a ResolvedExpr) -> EvalResult<()> {
        if self.variables[variable].layout_state == TaskState::Pending {
            let Value { extents, items } = self.evaluate_expr(expr, &[])?;
            // Layout reports an empty range.
            if !items.is_empty() {
                self.bind_variable(variable, if extents.is_empty() { [1].into() } else { extents }, &items);
            }
        }
        Ok(())
    }
}
