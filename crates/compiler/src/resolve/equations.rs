//! OpenBUGS's notation for differential equations, in terms of ordinary variables.
//!
//! `D(y[k], t) <- formula` defines the element k of a variable called `D(y)`, and makes `y[k]` and `t` placeholders.

use essaim_syntax::{
    Call, DERIVATIVE, Definition, Diagnostic, Expression, ExpressionKind, Name, Relation, Span, Statement, Subset,
    iter_relations,
};

use crate::library::functions::internal::{PLACEHOLDER, SELECT_PIECE, SOLVE_EQUATIONS, SOLVE_PIECEWISE_EQUATIONS};

/// The placeholder for the number of the current piece of `ode.block`.
const PIECE_VARIABLE: &str = "piecewise()";

/// Returns the formula and the time variable of `D(state, time) <- formula`.
pub fn match_derivative(relation: &Relation) -> Option<(&Expression, &Subset)> {
    match &relation.definition {
        Definition::Formula(Expression { kind: ExpressionKind::Call(call), .. }) if call.name.text == DERIVATIVE => {
            Some((&call.arguments[0].value, call.arguments[1].value.as_subset()?))
        }
        _ => None,
    }
}

fn name_scalar(name: &str, span: Span) -> Subset {
    Subset { name: Name { text: name.to_owned(), span }, indices: Vec::new(), span }
}

fn define_formula(target: Subset, formula: Expression, span: Span) -> Statement {
    Statement::Relation(Box::new(Relation { target, definition: Definition::Formula(formula), span }))
}

fn name_derivative(state: &Subset) -> Subset {
    Subset { name: Name { text: format!("D({})", state.name.text), span: state.name.span }, ..state.clone() }
}

/// The time variables of a block, without duplicates. Each is one scalar, whatever indices it is written with.
pub fn find_time_variables(statements: &[Statement]) -> Vec<Name> {
    let mut names: Vec<Name> = Vec::new();
    for (_, time) in iter_relations(statements).filter_map(match_derivative) {
        if names.iter().all(|name| name.text != time.name.text) {
            names.push(time.name.clone());
        }
    }
    names
}

/// The relations that make placeholders of the time variables and of the piece.
pub fn define_shared_placeholders(time_variables: &[Name]) -> Vec<Statement> {
    let piece = time_variables.first().map(|time| (PIECE_VARIABLE, time.span));
    let names = time_variables.iter().map(|time| (time.text.as_str(), time.span)).chain(piece);
    let define =
        |(name, span)| define_formula(name_scalar(name, span), Expression::from_call(PLACEHOLDER, [], span), span);
    names.map(define).collect()
}

/// Returns the relations for `D(state, time) <- formula`.
pub fn expand_derivative(relation: &Relation) -> Option<Vec<Statement>> {
    let ((formula, _), state, span) = (match_derivative(relation)?, &relation.target, relation.span);
    // A range of states takes the shape of its indices.
    let range = state.indices.iter().flatten().find(|index| index.as_range().is_some());
    Some(vec![
        define_formula(name_derivative(state), formula.clone(), span),
        define_formula(state.clone(), Expression::from_call(PLACEHOLDER, range.cloned(), span), span),
    ])
}

/// Rewrites a call of `ode`, `ode.block` or `piecewise` as one of an internal function.
pub fn expand_solver_call(call: &Call, time_variables: &[Name]) -> Option<Result<Expression, Diagnostic>> {
    let (name, span) = (call.name.text.as_str(), call.span);
    let function = match name {
        "ode" | "ode.solution" => SOLVE_EQUATIONS,
        "ode.block" => SOLVE_PIECEWISE_EQUATIONS,
        "piecewise" => SELECT_PIECE,
        _ => return None,
    };
    let piece = Expression::from_subset(name_scalar(PIECE_VARIABLE, span));
    let mut arguments: Vec<Expression> = call.arguments.iter().map(|argument| argument.value.clone()).collect();
    let is_positional = call.arguments.iter().all(|argument| argument.name.is_none());
    if function == SELECT_PIECE && arguments.len() == 1 && !time_variables.is_empty() {
        return Some(Ok(Expression::from_call(function, arguments.into_iter().chain([piece]), span)));
    }
    if let [_, _, Expression { kind: ExpressionKind::Call(system), .. }, _, _] = &arguments[..]
        && let ("D", [states, time]) = (system.name.text.as_str(), &system.arguments[..])
        && let (Some(states), Some(time)) = (states.value.as_subset(), time.value.as_subset())
        && time_variables.iter().any(|variable| variable.text == time.name.text)
        && is_positional
        && function != SELECT_PIECE
    {
        let subsets = [name_derivative(states), states.clone(), name_scalar(&time.name.text, time.span)];
        arguments.splice(2..3, subsets.map(Expression::from_subset));
        arguments.extend((function == SOLVE_PIECEWISE_EQUATIONS).then_some(piece));
        return Some(Ok(Expression::from_call(function, arguments, span)));
    }
    let error = Diagnostic::error(format!("this call of {name} does not match a system of differential equations"))
        .help(
            "write `solution[1:n, 1:2] <- ode(initial[], times[], D(y[1:2], t), origin, tolerance)`, and define each \
         derivative as `D(y[1], t) <- ...`",
        );
    Some(Err(error.at(span)))
}
