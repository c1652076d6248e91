//! Very large and malformed input.

use essaim_syntax::{Diagnostic, MAX_NESTING, Span, parse};

fn build_nested_models(depth: usize) -> Vec<String> {
    let formulas = [
        ("(", ")"),
        ("-", ""),
        ("+", ""),
        ("!", ""),
        ("2^", ""),
        ("f(", ")"),
        ("a[", "]"),
        ("a||b&&c<d+e*f%%g:(", ")"),
    ];
    let formulas = formulas.map(|(open, close)| format!("x <- {}1{}", open.repeat(depth), close.repeat(depth)));
    let loops = format!("{} x <- 1 {}", "for (i in v) {".repeat(depth), "}".repeat(depth));
    formulas.into_iter().chain([loops]).map(|body| format!("model {{ {body} }}")).collect()
}

#[test]
fn accepts_nesting_at_limit() {
    for text in build_nested_models(MAX_NESTING) {
        parse(&text).unwrap();
    }
}

#[test]
fn reports_one_error_beyond_nesting_limit() {
    for text in [MAX_NESTING + 1, 100_000].into_iter().flat_map(build_nested_models) {
        let [error] = &parse(&text).unwrap_err()[..] else { panic!("more than one error") };
        assert!(error.message.contains("nested more than 200"));
        assert!(error.render("model.bug", &text).len() < 1000);
    }
    assert!(parse(&format!("model {}", "{".repeat(100_000))).is_err());
}

#[test]
fn parses_long_sum_without_nesting() {
    parse(&format!("model {{ x <- 1{} }}", " + a * b".repeat(100_000))).unwrap();
}

#[test]
fn limits_error_count() {
    let errors = parse(&format!("model {{\n{}}}", "x ~ 1\n".repeat(1000))).unwrap_err();
    assert_eq!((errors.len(), errors[20].message.as_str()), (21, "stopped after 20 errors"));
}

#[test]
fn parses_or_diagnoses_every_single_edit() {
    let model = "var y[N]; data { z <- 1 }\nmodel {\n for (i in 1:N) {\n  logit(p[i]) <- -a^2 /* c */\n  y[i] ~ d(p[i], sd = 1) T(0, )\n }\n}";
    for offset in 0..model.len() {
        let (before, after) = model.split_at(offset);
        let insertions = ["{", "}", "(", ")", "[", "é", "/*", " else ", " for ", "\r", ";", "~", "\u{200b}", "\t"];
        let insertions = insertions.map(|extra| format!("{before}{extra}{after}"));
        for text in insertions.into_iter().chain([before.to_owned(), format!("{before}{}", &after[1..])]) {
            if let Err(errors) = parse(&text) {
                assert!(!errors.is_empty(), "{text}");
                assert!(errors.iter().all(|error| error.render("m", &text).starts_with("error: ")));
            }
        }
    }
}

#[test]
fn renders_location_in_long_line() {
    let text = format!("a\r\nb\r{}x{}", "é".repeat(5000), "y".repeat(5000));
    let start = text.find('x').unwrap();
    let rendered = Diagnostic::warning("look").at(Span { start, end: usize::MAX }).render("m.bug", &text);
    assert!(rendered.contains("m.bug:3:5001") && rendered.len() < 1000, "{rendered}");
}
