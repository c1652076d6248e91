//! Name resolution, so that lowering never looks a name up.
//!
//! An error becomes a node that fails when it is evaluated, because the body of an empty loop is not checked.

mod arguments;
mod compound;
mod dependencies;
mod equations;
mod mutual_bounds;
pub mod readings;
mod suggestions;
mod tree;
mod user_scope;

use essaim_syntax::{self as syntax, Definition, Diagnostic, Expression, ExpressionKind, Operator, Statement};
use rustc_hash::FxHashMap;

pub use dependencies::{Dependencies, ScopedRelation, collect_scoped_relations};
pub use equations::match_derivative;
pub use mutual_bounds::defer_mutual_bounds;
pub use suggestions::{find_similar_name, undefined_name_error};
pub use tree::{
    Access, Argument, Bounds, Declaration, Loop, ObservableFunction, RelationBody, ResolvedExpr, ResolvedRelation,
    StochasticRelation,
};
pub use user_scope::{UserFunctionEntry, UserScope};

use crate::dialect::Dialect;
use crate::library::distributions::{find_distribution, iter_distributions};
use crate::library::functions::internal::PLACEHOLDER;
use crate::library::functions::{Callee, iter_functions};
use arguments::{order_arguments, split_flags};
use compound::{expand_compound, iter_compound_names};
use readings::{RSignature, convert_hypergeometric, regroup_range};

/// A `model` or `data` block after name resolution.
#[derive(Default)]
pub struct ResolvedModel {
    /// The name of each variable. A variable is identified by its index here.
    pub names: Vec<String>,
    variable_indices: FxHashMap<String, usize>,
    pub relations: Vec<ResolvedRelation>,
    pub loops: Vec<Loop>,
    pub declarations: Vec<Declaration>,
    /// The number of `LoopInvariant` nodes.
    pub cache_slot_count: usize,
    /// The loops that enclose the statement being resolved, outermost first.
    loop_stack: Vec<usize>,
    /// Decides the ambiguous spellings, which the resolved tree no longer has.
    dialect: Dialect,
    pub user_scope: UserScope,
    /// The time variables of the differential equations.
    time_variables: Vec<syntax::Name>,
    /// The first of the errors that the tree holds.
    pub first_error: Option<Diagnostic>,
}

/// The value of a name that neither the model nor the data define.
pub fn find_constant(name: &str) -> Option<f64> {
    match name {
        "Inf" => Some(f64::INFINITY),
        "pi" => Some(std::f64::consts::PI),
        "TRUE" => Some(1.0),
        "FALSE" => Some(0.0),
        _ => None,
    }
}

/// Whether a call of `name` has a meaning without a user's definition.
pub fn is_builtin_name(name: &str) -> bool {
    let is_special = matches!(name, "ode" | "ode.solution" | "ode.block" | "piecewise" | "D" | "T");
    is_special || Callee::from_name(name).is_some() || find_distribution(name).is_some() || is_compound_name(name)
}

/// Whether `name` is a distribution that stands for several relations.
fn is_compound_name(name: &str) -> bool {
    iter_compound_names().any(|candidate| candidate == name)
}

/// The *loop depth* of an expression is the number of enclosing loops up to the innermost whose counter it uses.
impl ResolvedModel {
    pub fn new(
        declarations: &[syntax::Declaration],
        statements: &[Statement],
        dialect: Dialect,
        user_scope: UserScope,
    ) -> Self {
        let time_variables = equations::find_time_variables(statements);
        let mut model = Self { dialect, user_scope, time_variables, ..Self::default() };
        model.add_statements(statements);
        model.add_statements(&equations::define_shared_placeholders(&model.time_variables));
        for declaration in declarations {
            let extents = declaration.extents.iter().map(|extent| model.resolve_expr(extent).0).collect();
            let variable = model.intern_variable(&declaration.name.text);
            model.declarations.push(Declaration { variable, extents, span: declaration.name.span });
        }
        model
    }

    pub fn find_variable(&self, name: &str) -> Option<usize> {
        self.variable_indices.get(name).copied()
    }

    /// Whether the block has differential equations.
    pub fn has_equations(&self) -> bool {
        !self.time_variables.is_empty()
    }

    /// Returns `error` in the form in which the tree holds it.
    fn defer_error(&mut self, error: Diagnostic) -> Box<Diagnostic> {
        self.first_error.get_or_insert_with(|| error.clone());
        Box::new(error)
    }

    /// Whether the right side of any relation reads `variable`.
    pub fn is_read(&self, variable: usize) -> bool {
        self.relations.iter().any(|relation| relation.collect_read_variables().contains(&variable))
    }

    fn intern_variable(&mut self, name: &str) -> usize {
        self.find_variable(name).unwrap_or_else(|| {
            let variable = self.names.len();
            self.variable_indices.insert(name.to_owned(), variable);
            self.names.push(name.to_owned());
            variable
        })
    }

    fn add_statements(&mut self, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::For { counter, values, body } => {
                    let (resolved_values, _) = self.resolve_expr(values);
                    self.loop_stack.push(self.loops.len());
                    self.loops.push(Loop { counter: counter.text.clone(), values: resolved_values, span: values.span });
                    self.add_statements(body);
                    self.loop_stack.pop();
                }
                Statement::Relation(relation) => self.add_relation(relation),
            }
        }
    }

    fn add_relation(&mut self, relation: &syntax::Relation) {
        let expansion =
            equations::expand_derivative(relation).map(Ok).or_else(|| expand_compound(relation, self.dialect));
        let resolved = match expansion {
            None => self.resolve_relation(relation),
            Some(Ok(statements)) => return self.add_statements(&statements),
            Some(Err(error)) => {
                let distribution = Err(self.defer_error(error));
                let stochastic =
                    StochasticRelation { distribution, arguments: Vec::new(), bounds: None, span: relation.span };
                ResolvedRelation { body: RelationBody::Stochastic(stochastic), ..self.resolve_relation(relation) }
            }
        };
        self.relations.push(resolved);
    }

    /// Resolves a relation without adding it to the block.
    pub fn resolve_relation(&mut self, relation: &syntax::Relation) -> ResolvedRelation {
        let (target, _) = self.resolve_subset(&relation.target);
        let body = match &relation.definition {
            Definition::Formula(expression) => RelationBody::Deterministic(self.resolve_expr(expression).0),
            Definition::Distribution(call, bounds) => match (find_observable_function(&call.name.text), bounds) {
                (Some(function), None) => RelationBody::Observable(function, self.resolve_call(call).0),
                _ => RelationBody::Stochastic(self.resolve_stochastic(call, bounds.as_ref())),
            },
        };
        ResolvedRelation { loops: self.loop_stack.clone(), target, body, span: relation.span }
    }

    fn resolve_stochastic(&mut self, call: &syntax::Call, bounds: Option<&syntax::Bounds>) -> StochasticRelation {
        let converted = (self.dialect == Dialect::Bugs).then(|| convert_hypergeometric(call)).flatten();
        let call = converted.as_ref().unwrap_or(call);
        let user_defined = self.user_scope.find_distribution(&call.name.text);
        let ordered = user_defined.map(|distribution| {
            order_arguments(call, &distribution.parameters.iter().map(|parameter| parameter.name).collect::<Vec<_>>())
        });
        let distribution = match &ordered {
            Some(Err(error)) => Err(error.clone()),
            _ => user_defined.or_else(|| find_distribution(&call.name.text)).ok_or_else(|| {
                let distributions = iter_distributions().chain(self.user_scope.distributions.iter().copied());
                let candidates = distributions.flat_map(|distribution| distribution.names).copied();
                undefined_name_error("distribution", &call.name.text, candidates.chain(iter_compound_names()))
                    .at(call.name.span)
            }),
        };
        let distribution = distribution.map_err(|error| self.defer_error(error));
        let call = if let Some(Ok(ordered)) = &ordered { ordered } else { call };
        let resolve_argument = |argument: &syntax::Argument| Argument {
            name: argument.name.as_ref().map(|name| name.text.clone()),
            value: self.resolve_expr(&argument.value).0,
        };
        let arguments = call.arguments.iter().map(resolve_argument).collect();
        let bounds = bounds.map(|bounds| Bounds {
            kind: bounds.kind,
            lower: bounds.lower.as_ref().map(|lower| self.resolve_expr(lower).0),
            upper: bounds.upper.as_ref().map(|upper| self.resolve_expr(upper).0),
        });
        StochasticRelation { distribution, arguments, bounds, span: call.span }
    }

    /// Returns the resolved subset and its loop depth.
    pub fn resolve_subset(&mut self, subset: &syntax::Subset) -> (Access, usize) {
        let mut loop_depth = 0;
        let resolve_index = |index: &Option<Expression>| Some(self.resolve_operand(index.as_ref()?, &mut loop_depth));
        let mut indices: Vec<_> = subset.indices.iter().map(resolve_index).collect();
        if self.time_variables.iter().any(|time| time.text == subset.name.text) {
            indices.clear();
        }
        let variable = self.intern_variable(&subset.name.text);
        (Access { variable, indices, span: subset.span }, loop_depth)
    }

    /// If `subset` is the name of a loop counter, returns the position of its loop in `loop_stack`.
    fn find_counter(&self, subset: &syntax::Subset) -> Option<usize> {
        let depth = self.loop_stack.iter().rposition(|&index| self.loops[index].counter == subset.name.text);
        depth.filter(|_| subset.indices.is_empty())
    }

    /// Resolves a subexpression, and raises `parent_loop_depth` to at least its loop depth.
    fn resolve_operand(&mut self, expression: &Expression, parent_loop_depth: &mut usize) -> ResolvedExpr {
        let (expr, loop_depth) = self.resolve_expr(expression);
        *parent_loop_depth = loop_depth.max(*parent_loop_depth);
        expr
    }

    /// Returns the resolved expression and its loop depth.
    fn resolve_expr(&mut self, expression: &Expression) -> (ResolvedExpr, usize) {
        if self.dialect == Dialect::Bugs
            && let Some(range) = regroup_range(expression)
        {
            return self.resolve_expr(&range);
        }
        let mut loop_depth = 0;
        let expr = match &expression.kind {
            ExpressionKind::Number(value) => ResolvedExpr::Number(*value),
            ExpressionKind::Subset(subset) => {
                if let Some(depth) = self.find_counter(subset) {
                    return (ResolvedExpr::Counter(depth), depth + 1);
                }
                let access;
                (access, loop_depth) = self.resolve_subset(subset);
                ResolvedExpr::Read(access)
            }
            ExpressionKind::Call(call) => {
                let expr;
                (expr, loop_depth) = self.resolve_call(call);
                expr
            }
            ExpressionKind::Index(array, indices) => {
                let callee = Callee::Index { is_empty: indices.iter().map(Option::is_none).collect() };
                let operands = std::iter::once(&**array).chain(indices.iter().flatten());
                let arguments = operands.map(|operand| self.resolve_operand(operand, &mut loop_depth)).collect();
                ResolvedExpr::Call(callee, arguments, expression.span)
            }
            ExpressionKind::Negate(operand) => {
                ResolvedExpr::Negate(Box::new(self.resolve_operand(operand, &mut loop_depth)))
            }
            ExpressionKind::Not(operand) => ResolvedExpr::Not(Box::new(self.resolve_operand(operand, &mut loop_depth))),
            ExpressionKind::Chain(first, rest) => {
                let first = Box::new(self.resolve_operand(first, &mut loop_depth));
                let rest =
                    rest.iter().map(|(operator, operand)| (*operator, self.resolve_operand(operand, &mut loop_depth)));
                ResolvedExpr::Chain(first, rest.collect(), expression.span)
            }
        };
        // Each evaluation of a placeholder makes a new one.
        let is_placeholder = matches!(&expression.kind, ExpressionKind::Call(call) if call.name.text == PLACEHOLDER);
        let is_loop_invariant = loop_depth < self.loop_stack.len() && !is_placeholder;
        if !is_loop_invariant || !is_expensive(&expr) {
            return (expr, loop_depth);
        }
        let cache_slot = self.cache_slot_count;
        self.cache_slot_count += 1;
        (ResolvedExpr::LoopInvariant { cache_slot, loop_depth, expr: Box::new(expr) }, loop_depth)
    }

    /// Returns the resolved call and its loop depth, which is `usize::MAX` for an error so that it is never cached.
    fn resolve_call(&mut self, call: &syntax::Call) -> (ResolvedExpr, usize) {
        self.try_resolve_call(call).unwrap_or_else(|error| (ResolvedExpr::Invalid(self.defer_error(error)), usize::MAX))
    }

    /// Returns the function that `call` refers to, and the call in the form that it takes if that differs.
    fn find_callee(&self, call: &syntax::Call) -> Result<(Callee, Option<syntax::Call>), Diagnostic> {
        if let Some(entry) = self.user_scope.find_function(&call.name.text) {
            return Ok((Callee::User(entry.function), Some(order_arguments(call, entry.parameters)?)));
        }
        let (unflagged, flags) = split_flags(call).map_or((None, Vec::new()), |split| (Some(split.call), split.flags));
        let call = unflagged.as_ref().unwrap_or(call);
        let has_r_parameters = |signature: &&RSignature| {
            let is_r_call = self.dialect == Dialect::Nimble || !flags.is_empty();
            signature.requires_r_reading(call) || (is_r_call && signature.is_ambiguous(call))
        };
        let signature = RSignature::find(&call.name.text).filter(has_r_parameters);
        let converted = signature.map(|signature| signature.convert_call(call));
        let call = converted.as_ref().unwrap_or(call);
        let name = call.name.text.as_str();
        let fail = |message: String| Err(Diagnostic::error(message).at(call.name.span));
        let find_user_defined =
            || Callee::derive_from_distribution(name, || self.user_scope.distributions.iter().copied());
        let Some(mut callee) = Callee::from_name(name).or_else(find_user_defined) else {
            let candidates = iter_functions().flat_map(|function| function.names).copied();
            let candidates = candidates.chain(self.user_scope.functions.iter().map(|entry| entry.name));
            return Err(undefined_name_error("function", name, candidates).at(call.name.span));
        };
        for (keyword, value) in &flags {
            let Some(value) = *value else { return fail(format!("the {keyword} of {name} must be TRUE or FALSE")) };
            if !callee.apply_flag(keyword, value) {
                return fail(format!("the function {name} has no argument called {keyword}"));
            }
        }
        if call.arguments.iter().any(|argument| argument.name.is_some()) {
            let Callee::Distribution { keywords, .. } = &mut callee else {
                return fail(format!("the function {name} takes no named arguments"));
            };
            if call.arguments[0].name.is_some() {
                return fail(format!("the first argument of {name} cannot be named"));
            }
            *keywords = call.arguments[1..].iter().map(|argument| Some(argument.name.as_ref()?.text.clone())).collect();
        }
        Ok((callee, converted.or(unflagged)))
    }

    fn try_resolve_call(&mut self, call: &syntax::Call) -> Result<(ResolvedExpr, usize), Diagnostic> {
        if let Some(expanded) = equations::expand_solver_call(call, &self.time_variables) {
            return Ok(self.resolve_expr(&expanded?));
        }
        let (callee, converted) = self.find_callee(call)?;
        let call = converted.as_ref().unwrap_or(call);
        let name = call.name.text.as_str();
        let uses_shape_only = matches!(name, "length" | "dim");
        let mut loop_depth = 0;
        let resolve_argument = |argument: &syntax::Argument| match &argument.value.kind {
            ExpressionKind::Subset(subset) if uses_shape_only && self.find_counter(subset).is_none() => {
                let access;
                (access, loop_depth) = self.resolve_subset(subset);
                ResolvedExpr::Shape(access)
            }
            _ => self.resolve_operand(&argument.value, &mut loop_depth),
        };
        let arguments = call.arguments.iter().map(resolve_argument).collect();
        Ok((ResolvedExpr::Call(callee, arguments, call.span), loop_depth))
    }
}

/// Whether `name` is a function that may stand on the right of `~`.
pub fn is_observable_name(name: &str) -> bool {
    find_observable_function(name).is_some()
}

fn find_observable_function(name: &str) -> Option<ObservableFunction> {
    match name {
        "dinterval" => Some(ObservableFunction::Interval),
        "dround" => Some(ObservableFunction::Round),
        "dsum" | "sum" => Some(ObservableFunction::Sum),
        _ => None,
    }
}

/// Whether evaluating `expr` costs more than a cache lookup.
fn is_expensive(expr: &ResolvedExpr) -> bool {
    match expr {
        ResolvedExpr::Read(access) => {
            let is_trivial = |index: &_| matches!(index, Some(ResolvedExpr::Counter(_) | ResolvedExpr::Number(_)));
            access.indices.is_empty() || !access.indices.iter().all(is_trivial)
        }
        ResolvedExpr::Call(..) => true,
        // A range stays visible, so that a loop can iterate over it without materialising its values.
        ResolvedExpr::Chain(_, rest, _) => rest.iter().all(|(operator, _)| *operator != Operator::Sequence),
        _ => false,
    }
}
