//! Functions that only the parser and name resolution call. A model cannot spell their names.

use essaim_syntax::CONDITIONAL;

use super::array::require_scalar;
use super::{Function, FunctionBody};
use crate::library::ode::{create_placeholder, solve_equations, solve_piecewise_equations};
use crate::shape::{Value, format_number};

pub const CHECK_INDEX: &str = "a distribution's argument";
pub const PLACEHOLDER: &str = "placeholder()";
pub const SOLVE_EQUATIONS: &str = "ode()";
pub const SOLVE_PIECEWISE_EQUATIONS: &str = "ode.block()";
pub const SELECT_PIECE: &str = "piecewise()";

define_array_functions! {
    ALL;
    [CONDITIONAL] ["condition"] "1 if the fixed condition holds, else 0" => |_, x| {
        let condition = require_scalar(&x[0])?;
        if condition.value().is_none() {
            return Err("the condition must be fixed by the data; to choose by a latent variable, use ifelse".to_owned());
        }
        Ok(Value::scalar(condition.not_zero()))
    };
    [CHECK_INDEX] ["index", "length"] "the index, if it is within the length" => |_, x| {
        let length = x[1].items[0].affine.offset;
        match x[0].items.iter().filter_map(|index| index.value()).find(|&index| index > length) {
            Some(index) => Err(format!("there are {} values, and {} are needed", format_number(length), format_number(index))),
            None => Ok(x[0].clone()),
        }
    };
    [PLACEHOLDER] ["[like]"] "new dummy variables of a differential equation" => |graph, x| {
        let Some(like) = x.first() else { return Ok(Value::scalar(create_placeholder(graph))) };
        Ok(Value { extents: like.extents.clone(), items: like.items.iter().map(|_| create_placeholder(graph)).collect() })
    };
    [SOLVE_EQUATIONS] ["initial", "times", "derivatives", "states", "time", "origin", "tolerance"]
    "the states at each time" => solve_equations;
    [SOLVE_PIECEWISE_EQUATIONS] ["increments", "times", "derivatives", "states", "time", "origins", "tolerance", "piece"]
    "the states at each time, with a new piece from each origin" => solve_piecewise_equations;
    [SELECT_PIECE] ["values", "piece"] "the value for the current piece" => |_, x| {
        Ok(Value::scalar(x[1].items[0].gather(&x[0].items)))
    };
}
