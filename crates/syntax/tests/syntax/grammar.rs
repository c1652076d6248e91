//! Valid input and its syntax tree.

use essaim_syntax::*;

/// The expression with all its grouping made explicit.
fn format_expression(expression: &Expression) -> String {
    match &expression.kind {
        ExpressionKind::Number(value) => value.to_string(),
        ExpressionKind::Subset(Subset { name, indices, .. }) if indices.is_empty() => name.text.clone(),
        ExpressionKind::Subset(Subset { name, indices, .. }) => {
            format!("{}[{}]", name.text, indices.iter().map(format_optional).collect::<Vec<_>>().join(","))
        }
        ExpressionKind::Call(call) => format_call(call),
        ExpressionKind::Index(inner, indices) => {
            format!(
                "({})[{}]",
                format_expression(inner),
                indices.iter().map(format_optional).collect::<Vec<_>>().join(",")
            )
        }
        ExpressionKind::Negate(inner) => format!("(-{})", format_expression(inner)),
        ExpressionKind::Not(inner) => format!("(!{})", format_expression(inner)),
        ExpressionKind::Chain(first, rest) => {
            let rest: String =
                rest.iter().map(|(operator, next)| format!(" {operator:?} {}", format_expression(next))).collect();
            format!("({}{rest})", format_expression(first))
        }
    }
}

fn format_optional(expression: &Option<Expression>) -> String {
    expression.as_ref().map_or_default(format_expression)
}

fn format_call(call: &Call) -> String {
    let format_argument = |Argument { name, value }: &Argument| match name {
        Some(name) => format!("{}={}", name.text, format_expression(value)),
        None => format_expression(value),
    };
    format!("{}({})", call.name.text, call.arguments.iter().map(format_argument).collect::<Vec<_>>().join(","))
}

fn format_right_hand_side(relation: &str) -> String {
    match parse_relation(relation).unwrap().definition {
        Definition::Formula(formula) => format_expression(&formula),
        Definition::Distribution(call, None) => format_call(&call),
        Definition::Distribution(call, Some(Bounds { kind, lower, upper })) => {
            format!("{} {kind:?}({},{})", format_call(&call), format_optional(&lower), format_optional(&upper))
        }
    }
}

#[test]
fn matches_jags_operator_precedence() {
    for (text, expected) in [
        ("-2^2", "(-(2 Power 2))"),
        ("2^-1*3", "((2 Power (-1)) Multiply 3)"),
        ("a^b**c", "(a Power (b Power c))"),
        ("1:n+1", "((1 Sequence n) Add 1)"),
        ("-1:n^2", "((-1) Sequence (n Power 2))"),
        ("a-b+c*d/e", "(a Subtract b Add (c Multiply d Divide e))"),
        ("a*B%*%c%%2", "(a Multiply (B MatrixProduct c Remainder 2))"),
        ("a||b&&!c==d&e|f", "(a Or (b And (!(c Equal d)) And e) Or f)"),
        ("(a<=b)!=(c> -1)", "((a LessOrEqual b) NotEqual (c Greater (-1)))"),
        ("-(a+b)[1, ]^2", "(-(((a Add b))[1,] Power 2))"),
        ("+a - -b", "(a Subtract (-b))"),
        ("c(007, 5., .5, 1.E-2, 1e3)", "c(7,5,0.5,0.01,1000)"),
        ("P[z[t-1], ] /* note */ + x.y_2[] # note", "(P[z[(t Subtract 1)],] Add x.y_2[])"),
    ] {
        assert_eq!(format_right_hand_side(&format!("x <- {text}")), expected);
    }
}

#[test]
fn rewrites_links_to_inverses() {
    for (link, inverse) in [("log", "exp"), ("logit", "ilogit"), ("probit", "phi"), ("cloglog", "icloglog")] {
        assert_eq!(format_right_hand_side(&format!("{link}(p[i]) = a + b")), format!("{inverse}((a Add b))"));
    }
    assert_eq!(format_right_hand_side("log <- 1"), "1");
}

#[test]
fn normalizes_bounds_syntax() {
    for variant in ["d(1) T(0,)", "d(1); T(0,);", "d(1) %_% T(0,)", "T(d(1), 0, )", "T(d(1), 0)", "d(1)\nT (0,)"] {
        assert_eq!(format_right_hand_side(&format!("x ~ {variant}")), "d(1) Truncation(0,)");
    }
    assert_eq!(format_right_hand_side("x ~ d() %_% I(,u)"), "d() Interval(,u)");
    assert_eq!(format_right_hand_side("x ~ d(0, var = 2) C(l,u)"), "d(0,var=2) Censoring(l,u)");
}

#[test]
fn accepts_bounds_letters_as_variables() {
    let file = parse("model { x ~ d(1) T[1] ~ d(1) T <- 2 y ~ d(T); I ~ d(1) C[1] <- forest + index }").unwrap();
    assert_eq!(file.model.len(), 6);
}

#[test]
fn parses_declarations_data_and_model() {
    let text = "\u{feff}var a, b[N, 2];\r\ndata { z <- 1 };\r# note\rmodel; {; for (i in 1:N) { for (j in v) {}; a[i] <- 1;; } }";
    let file = parse(text).unwrap();
    assert_eq!(file.declarations.iter().map(|entry| entry.extents.len()).collect::<Vec<_>>(), [0, 2]);
    assert_eq!(file.data.len(), 1);
    let [Statement::For { counter, body, .. }] = &file.model[..] else { panic!("{file:?}") };
    assert_eq!((counter.text.as_str(), body.len()), ("i", 2));
}

#[test]
fn records_source_spans() {
    let text = " y[i, ] <- (a + b) * (c) ; ";
    let relation = parse_relation(text).unwrap();
    let Definition::Formula(formula) = &relation.definition else { panic!("{relation:?}") };
    let span_texts = [relation.span, relation.target.span, formula.span].map(|span| &text[span.start..span.end]);
    assert_eq!(span_texts, ["y[i, ] <- (a + b) * (c)", "y[i, ]", "(a + b) * (c)"]);
}

#[test]
fn rejects_incomplete_or_trailing_input() {
    assert_eq!(parse_subset("theta[1:3, ]").unwrap().indices.len(), 2);
    assert!(["", "a b", "a[1", "f(x)", "1"].iter().all(|text| parse_subset(text).is_err()));
    assert!(["", "a", "a ~ d() b ~ d()"].iter().all(|text| parse_relation(text).is_err()));
}
