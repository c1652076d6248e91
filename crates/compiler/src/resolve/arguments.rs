//! Matching of named arguments to parameters, and R's logical arguments of the d, p and q functions.

use essaim_syntax::{Argument, Call, Diagnostic, Expression, ExpressionKind};

use super::readings::RSignature;
use crate::library::distributions::match_keyword;

/// Returns the argument for each of the first `required_count` of `parameters`. The others are optional, and ignored.
pub fn match_arguments(call: &Call, parameters: &[&str], required_count: usize) -> Result<Vec<Expression>, Diagnostic> {
    let fail = |problem: String| {
        let name = &call.name.text;
        Diagnostic::error(format!("{name} {problem}"))
            .at(call.span)
            .help(format!("it is {name}({})", parameters.join(", ")))
    };
    let mut slots = vec![None; parameters.len()];
    let (named, positional): (Vec<_>, Vec<_>) = call.arguments.iter().partition(|argument| argument.name.is_some());
    for Argument { name, value } in named.into_iter().chain(positional) {
        let index = match name {
            Some(name) => match_keyword(&name.text, parameters.iter().copied())
                .and_then(|keyword| parameters.iter().position(|&parameter| parameter == keyword))
                .ok_or_else(|| fail(format!("has no argument called {}", name.text)))?,
            None => slots.iter().position(Option::is_none).ok_or_else(|| fail("is given too many arguments".into()))?,
        };
        if slots[index].replace(value).is_some() {
            return Err(fail(format!("is given {} twice", parameters[index])));
        }
    }
    let require = |(slot, parameter): (Option<&Expression>, &&str)| {
        slot.cloned().ok_or_else(|| fail(format!("is not given {parameter}")))
    };
    slots.into_iter().zip(parameters).take(required_count).map(require).collect()
}

/// Returns `call` with its arguments in the order of `parameters`, and without their names.
pub fn order_arguments(call: &Call, parameters: &[&str]) -> Result<Call, Diagnostic> {
    let values = match_arguments(call, parameters, parameters.len())?;
    let arguments = values.into_iter().map(|value| Argument { name: None, value }).collect();
    Ok(Call { name: call.name.clone(), arguments, span: call.span })
}

/// A call without its `log`, `log.p` and `lower.tail`.
pub struct FlaggedCall {
    pub call: Call,
    /// The keyword of each flag, and its value if that is a literal.
    pub flags: Vec<(String, Option<bool>)>,
}

/// Returns `None` if `call` has no such argument.
pub fn split_flags(call: &Call) -> Option<FlaggedCall> {
    let is_flag = |argument: &Argument| {
        argument.name.as_ref().is_some_and(|name| matches!(&*name.text, "log" | "log.p" | "lower" | "lower.tail"))
    };
    let has_positional_log = RSignature::find(&call.name.text)
        .is_some_and(|signature| signature.has_positional_log(call))
        && call.arguments.last().is_some_and(|argument| parse_flag(&argument.value).is_some());
    if !has_positional_log && !call.arguments.iter().any(is_flag) {
        return None;
    }
    let mut call = call.clone();
    let mut flags: Vec<Argument> = call.arguments.extract_if(.., |argument| is_flag(argument)).collect();
    if has_positional_log {
        flags.extend(call.arguments.pop());
    }
    let to_pair = |flag: Argument| (flag.name.map_or("log".to_owned(), |name| name.text), parse_flag(&flag.value));
    Some(FlaggedCall { call, flags: flags.into_iter().map(to_pair).collect() })
}

fn parse_flag(expression: &Expression) -> Option<bool> {
    match &expression.kind {
        &ExpressionKind::Number(value @ (0.0 | 1.0)) => Some(value == 1.0),
        ExpressionKind::Subset(subset) if matches!(&*subset.name.text, "TRUE" | "FALSE") => {
            Some(subset.name.text == "TRUE")
        }
        _ => None,
    }
}
