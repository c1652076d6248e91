//! User-defined functions and distributions. Each call lowers the body into the caller's graph, so that the passes
//! and the gradients see only ordinary expressions.

mod body;
mod distribution;
mod validate;

use std::cell::OnceCell;
use std::sync::{Mutex, PoisonError};

use essaim_ir::{Expr, ExprGraph};
use essaim_syntax::{Diagnostic, File, Statement, UserDefinition, UserDefinitionKind};

use crate::dialect::Dialect;
use crate::library::functions::{UserFunction, broadcast};
use crate::resolve::{ResolvedModel, UserFunctionEntry, UserScope};
use crate::shape::Value;
use body::{Body, Output};

/// Resolves a block of `file`, with its user-defined functions and distributions in scope.
pub fn resolve_block(
    file: &File,
    statements: &[Statement],
    dialect: Dialect,
) -> Result<ResolvedModel, Vec<Diagnostic>> {
    let scope = intern_definitions(&file.definitions, dialect).map_err(|error| vec![error])?;
    Ok(ResolvedModel::new(&file.declarations, statements, dialect, scope))
}

/// Like the built-in ones, compiled definitions live as long as the process. Equal ones are compiled once.
fn intern_definitions(definitions: &[UserDefinition], dialect: Dialect) -> Result<UserScope, Diagnostic> {
    static SCOPES: Mutex<Vec<(Vec<UserDefinition>, Dialect, UserScope)>> = Mutex::new(Vec::new());
    if definitions.is_empty() {
        return Ok(UserScope::default());
    }
    let mut scopes = SCOPES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((.., scope)) = scopes.iter().find(|entry| entry.1 == dialect && entry.0 == definitions) {
        return Ok(scope.clone());
    }
    let mut scope = UserScope::default();
    for definition in validate::validate_definitions(definitions)? {
        match definition.kind {
            UserDefinitionKind::Function => scope.functions.push(define_function(definition, dialect, &scope)?),
            UserDefinitionKind::Distribution { is_integer } => {
                scope.distributions.push(distribution::define_distribution(definition, is_integer, dialect, &scope)?)
            }
        }
    }
    scopes.push((definitions.to_vec(), dialect, scope.clone()));
    Ok(scope)
}

struct InlinedFunction {
    body: Body,
    result: Output,
}

fn define_function(
    definition: &UserDefinition,
    dialect: Dialect,
    scope: &UserScope,
) -> Result<UserFunctionEntry, Diagnostic> {
    let body = Body::new(definition, &definition.body, dialect, scope)?;
    let result = body.find_output(&definition.value.name.text).expect("validation found the result");
    let parameters = definition.parameters.iter().map(|parameter| &*parameter.name.text.clone().leak());
    Ok(UserFunctionEntry {
        name: definition.name.text.clone().leak(),
        parameters: parameters.collect::<Vec<_>>().leak(),
        function: Box::leak(Box::new(InlinedFunction { body, result })),
    })
}

impl UserFunction for InlinedFunction {
    fn is_elementwise(&self) -> bool {
        self.body.has_only_scalar_parameters()
    }

    fn call<'t>(&self, graph: &'t ExprGraph, arguments: &[Value<'t>]) -> Result<Value<'t>, Diagnostic> {
        if !self.is_elementwise() || arguments.iter().all(|argument| argument.items.len() == 1) {
            return self.body.evaluate_output(graph, &self.result, arguments, None);
        }
        let first_error = OnceCell::new();
        let evaluate_element = |items: &[Expr<'t>]| {
            let scalars: Vec<Value> = items.iter().copied().map(Value::scalar).collect();
            self.body.evaluate_scalar(graph, &self.result, &scalars, None).unwrap_or_else(|error| {
                first_error.get_or_init(|| error);
                graph.constant(f64::NAN)
            })
        };
        let value = broadcast(arguments, evaluate_element).map_err(Diagnostic::error)?;
        first_error.into_inner().map_or(Ok(value), Err)
    }
}
