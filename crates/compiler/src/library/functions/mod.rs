//! The built-in functions and operators.

#[macro_use]
mod macros;

mod array;
mod callee;
mod extensions;
mod general_matrix;
mod index;
pub mod internal;
mod interpolation;
mod operators;
mod scalar;
mod sorting;

use essaim_ir::{Expr, ExprGraph};
use smallvec::SmallVec;

pub use callee::{Callee, NodeFunction, UserFunction};
pub use operators::{apply_operator, compute_outer_product, evaluate_range};

use crate::shape::{Extents, Value, describe_shape};

/// A built-in function, other than those derived from a distribution.
pub struct Function {
    /// The canonical name, followed by its aliases.
    pub names: &'static [&'static str],
    /// The parameter names. A final `…` makes the function variadic, and a name in brackets is optional.
    pub parameters: &'static [&'static str],
    /// The meaning, as the language reference states it.
    pub description: &'static str,
    body: FunctionBody,
}

enum FunctionBody {
    /// Broadcast over the elements of the arguments.
    Scalar(for<'t> fn(&[Expr<'t>]) -> Expr<'t>),
    Array(for<'t> fn(&'t ExprGraph, &[Value<'t>]) -> Result<Value<'t>, String>),
}

/// Iterates over all functions, in the order of the language reference.
pub fn iter_functions() -> impl Iterator<Item = &'static Function> {
    [scalar::ALL, extensions::SCALAR_FUNCTIONS, array::ALL, extensions::ARRAY_FUNCTIONS].into_iter().flatten()
}

impl Function {
    fn call<'t>(&self, graph: &'t ExprGraph, arguments: &[Value<'t>]) -> Result<Value<'t>, String> {
        let name = self.names[0];
        let min_arity = self.parameters.iter().filter(|parameter| !parameter.starts_with(['[', '…'])).count();
        let max_arity = if self.parameters.last() == Some(&"…") { usize::MAX } else { self.parameters.len() };
        if !(min_arity..=max_arity).contains(&arguments.len()) {
            return Err(format!("{name}({}) cannot take {} arguments", self.parameters.join(", "), arguments.len()));
        }
        let result = match self.body {
            FunctionBody::Scalar(body) => broadcast(arguments, body),
            FunctionBody::Array(body) => body(graph, arguments),
        };
        result.map_err(|message| format!("in {}, {message}", name.trim_end_matches("()")))
    }
}

/// Applies a scalar `function` elementwise. All `arguments` other than scalars must have the same shape.
pub fn broadcast<'t>(arguments: &[Value<'t>], function: impl Fn(&[Expr<'t>]) -> Expr<'t>) -> Result<Value<'t>, String> {
    let mut arrays = arguments.iter().filter(|argument| argument.items.len() != 1);
    let (extents, element_count) = match arrays.next() {
        Some(first) => (first.shape(), first.items.len()),
        None => (Extents::new(), 1),
    };
    if let Some(mismatch) = arrays.find(|array| array.shape() != extents) {
        let (expected, actual) = (describe_shape(&extents), describe_shape(&mismatch.extents));
        return Err(format!("the shapes differ: {expected} against {actual}"));
    }
    let gather_operands = |offset: usize| -> SmallVec<Expr, 4> {
        arguments.iter().map(|argument| argument.items[offset.min(argument.items.len() - 1)]).collect()
    };
    let items = (0..element_count).map(|offset| function(&gather_operands(offset))).collect();
    Ok(Value { extents, items })
}
