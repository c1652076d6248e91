//! Translations of the WinBUGS and NIMBLE readings of ambiguous spellings into unambiguous syntax.

use essaim_syntax::{Argument, Call, Expression, ExpressionKind, Name, Operator, Span};

fn build_chain(first: Expression, rest: Vec<(Operator, Expression)>) -> Expression {
    let Some((_, last)) = rest.last() else { return first };
    let span = Span { start: first.span.start, end: last.span.end };
    Expression { kind: ExpressionKind::Chain(Box::new(first), rest), span, is_parenthesized: true }
}

/// If `expression` is arithmetic around exactly one range without parentheses, as in `1:n + 1`, returns that range.
pub fn find_embedded_range(expression: &Expression) -> Option<&Expression> {
    find_range_operand(expression).map(|(_, range)| range)
}

/// Returns the index of the operand that is or contains the range, and the range.
fn find_range_operand(expression: &Expression) -> Option<(usize, &Expression)> {
    let ExpressionKind::Chain(first, rest) = &expression.kind else { return None };
    if !matches!(rest[0].0, Operator::Add | Operator::Subtract | Operator::Multiply | Operator::Divide) {
        return None;
    }
    let operands = std::iter::once(&**first).chain(rest.iter().map(|(_, operand)| operand));
    let mut ranges = operands.enumerate().filter_map(|(index, operand)| match &operand.kind {
        _ if operand.is_parenthesized => None,
        ExpressionKind::Chain(_, rest) if rest[0].0 == Operator::Sequence => Some((index, operand)),
        _ => Some((index, find_embedded_range(operand)?)),
    });
    ranges.next().filter(|_| ranges.next().is_none())
}

/// Returns everything before the `:` and everything after it. `expression` must be or embed a range.
fn split_at_colon(expression: &Expression) -> (Expression, Expression) {
    let ExpressionKind::Chain(first, rest) = &expression.kind else { unreachable!("a range is a chain") };
    let Some((index, _)) = find_range_operand(expression) else { return ((**first).clone(), rest[0].1.clone()) };
    let (before, after) = rest.split_at(index);
    let (lower, upper) = match before.split_last() {
        None => split_at_colon(first),
        Some(((operator, operand), earlier)) => {
            let (lower, upper) = split_at_colon(operand);
            (build_chain((**first).clone(), earlier.iter().cloned().chain([(*operator, lower)]).collect()), upper)
        }
    };
    (lower, build_chain(upper, after.to_vec()))
}

/// Regroups an embedded range as WinBUGS does, where `:` binds more loosely than arithmetic: `1:n + 1` is `1:(n + 1)`.
pub fn regroup_range(expression: &Expression) -> Option<Expression> {
    find_embedded_range(expression)?;
    let (lower, upper) = split_at_colon(expression);
    Some(Expression { span: expression.span, ..build_chain(lower, vec![(Operator::Sequence, upper)]) })
}

/// Converts OpenBUGS's `dhyper(white, drawn, total, odds)` to `dhyper(white, black, drawn, odds)`.
pub fn convert_hypergeometric(call: &Call) -> Option<Call> {
    let ("dhyper", [white, drawn, total, odds]) = (call.name.text.as_str(), &call.arguments[..]) else { return None };
    let difference = build_chain(total.value.clone(), vec![(Operator::Subtract, white.value.clone())]);
    let black = Argument { name: total.name.clone(), value: Expression { span: total.value.span, ..difference } };
    Some(Call { arguments: vec![white.clone(), black, drawn.clone(), odds.clone()], ..call.clone() })
}

/// The parameters of R's `dfoo`, `pfoo` and `qfoo`, which NIMBLE uses in expressions.
pub struct RSignature {
    /// The `foo`.
    stem: &'static str,
    /// The keyword of each parameter after the point of evaluation, with its default.
    parameters: &'static [(&'static str, Option<f64>)],
    /// The keywords of the positional arguments in JAGS. Empty if they are those of `parameters`.
    pub jags_keywords: &'static [&'static str],
}

const fn define_signature(
    stem: &'static str,
    parameters: &'static [(&'static str, Option<f64>)],
    jags_keywords: &'static [&'static str],
) -> RSignature {
    RSignature { stem, parameters, jags_keywords }
}

static R_SIGNATURES: [RSignature; 17] = [
    define_signature("norm", &[("mean", Some(0.0)), ("sd", Some(1.0))], &["mean", "tau"]),
    define_signature("lnorm", &[("meanlog", Some(0.0)), ("sdlog", Some(1.0))], &["meanlog", "taulog"]),
    define_signature("logis", &[("location", Some(0.0)), ("scale", Some(1.0))], &["location", "rate"]),
    define_signature("dexp", &[("location", Some(0.0)), ("scale", Some(1.0))], &["location", "rate"]),
    define_signature("weibull", &[("shape", None), ("scale", Some(1.0))], &["shape", "lambda"]),
    define_signature("binom", &[("size", None), ("prob", None)], &["prob", "size"]),
    define_signature("nbinom", &[("size", None), ("prob", None)], &["prob", "size"]),
    define_signature("geom", &[("prob", None)], &["probability"]),
    define_signature("t", &[("df", None), ("mu", Some(0.0)), ("tau", Some(1.0))], &[]),
    define_signature("exp", &[("rate", Some(1.0))], &[]),
    define_signature("gamma", &[("shape", None), ("rate", Some(1.0))], &[]),
    define_signature("invgamma", &[("shape", None), ("scale", Some(1.0))], &[]),
    define_signature("unif", &[("min", Some(0.0)), ("max", Some(1.0))], &[]),
    define_signature("beta", &[("shape1", None), ("shape2", None)], &[]),
    define_signature("chisq", &[("df", None)], &[]),
    define_signature("pois", &[("lambda", None)], &[]),
    define_signature("cat", &[("prob", None)], &[]),
];

impl RSignature {
    /// Finds the signature of a function that has the same name in R or NIMBLE.
    pub fn find(name: &str) -> Option<&'static Self> {
        let stem = name.strip_prefix(['d', 'p', 'q'])?;
        R_SIGNATURES.iter().find(|signature| signature.stem == stem)
    }

    /// Whether `call` omits or names arguments, which JAGS cannot.
    pub fn requires_r_reading(&self, call: &Call) -> bool {
        let omits_arguments = match self.stem {
            // R's t has no location or precision, so a call with one of the two is a mistake.
            "t" => call.arguments.len() == 2,
            _ => (1..=self.parameters.len()).contains(&call.arguments.len()),
        };
        omits_arguments || (self.stem != "t" && call.arguments.iter().any(|argument| argument.name.is_some()))
    }

    /// Whether `call` is a density with one positional argument after all its parameters, where R has `log`.
    pub fn has_positional_log(&self, call: &Call) -> bool {
        let is_positional = call.arguments.iter().all(|argument| argument.name.is_none());
        let has_fixed_arity = !matches!(self.stem, "t" | "gamma" | "invgamma" | "beta" | "chisq");
        call.name.text.starts_with('d')
            && is_positional
            && has_fixed_arity
            && call.arguments.len() == 2 + self.parameters.len()
    }

    /// Whether `call` is valid in both JAGS and NIMBLE, and may differ between them.
    pub fn is_ambiguous(&self, call: &Call) -> bool {
        let is_complete = call.arguments.len() == 1 + self.parameters.len() && !self.requires_r_reading(call);
        // A scale of 1 is also a precision or a rate of 1.
        let has_unit_scale = matches!(self.parameters.last(), Some((_, Some(_))))
            && call.arguments.last().is_some_and(|argument| argument.value.kind == ExpressionKind::Number(1.0));
        is_complete && !self.jags_keywords.is_empty() && !has_unit_scale
    }

    /// Names the positional arguments of `call` as R matches them, and adds the defaults.
    pub fn convert_call(&self, call: &Call) -> Call {
        let mut converted = call.clone();
        if self.stem == "geom" {
            // R counts the failures before the first success.
            converted.name.text.push('0');
        }
        let keywords: Vec<&str> =
            call.arguments.iter().filter_map(|argument| Some(&*argument.name.as_ref()?.text)).collect();
        let unbound_count = self.parameters.len().saturating_sub(keywords.len());
        let is_bound = |parameter: &str| keywords.iter().any(|keyword| parameter.starts_with(keyword));
        let mut unbound = self.parameters.iter().filter(|(parameter, _)| !is_bound(parameter)).take(unbound_count);
        let build_name = |keyword: &str| Some(Name { text: keyword.to_owned(), span: call.name.span });
        let positional = converted.arguments.iter_mut().skip(1).filter(|argument| argument.name.is_none());
        for (argument, (keyword, _)) in positional.zip(&mut unbound) {
            argument.name = build_name(keyword);
        }
        converted.arguments.extend(unbound.filter_map(|&(keyword, default)| {
            let value = Expression { kind: ExpressionKind::Number(default?), span: call.span, is_parenthesized: false };
            Some(Argument { name: build_name(keyword), value })
        }));
        converted
    }
}
