//! Snapshots of rendered syntax errors.

use essaim_syntax::{Diagnostic, Span, parse};

fn render_errors(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let render_text = |text: &str| {
        let errors = parse(text).expect_err(text);
        errors.iter().map(|error| error.render("model.bug", text) + "\n").collect::<String>()
    };
    texts.into_iter().map(|text| render_text(text.as_ref())).collect::<Vec<_>>().join("\n")
}

/// Each invalid statement is inserted between two valid relations, which must cause no further error.
fn render_statement_errors<const N: usize>(statements: [&str; N]) -> String {
    render_errors(statements.map(|statement| format!("model {{\n  a ~ dexp(1)\n  {statement}\n  b[1] ~ dexp(1)\n}}\n")))
}

#[test]
fn reports_invalid_relations() {
    insta::assert_snapshot!(render_statement_errors([
        "x ~ dnorm(0, 0.001",
        "x[i ~ dnorm(0, 1)",
        "x <- (1 + 2))",
        "x ~ dnorm(0 1)",
        "x ~ dnorm(0, )",
        "x ~ dnorm",
        "x ~ 2 * dnorm(0, 1)",
        "x ~ dnorm(0, 1) + 2",
        "x ~ dnorm(0, 1) T(0)",
        "x ~ dnorm(0, 1) T[0, ]",
        "x <- 2a",
        "x <- 2(a + 1)",
        "x <- 0,5",
        "x <- a +",
        "x <- step(a<-1)",
        "x <- ifelse(a[1] = 1, 2, 3)",
        "x <- 0 < a < 1",
        "x <- y[1:2:9]",
        "x <- y[1][2]",
        "x += 1",
        "sqrt(x) <- a",
        "log(x) ~ dnorm(0, 1)",
        "var <- 1 / a",
        "Priors",
    ]));
}

#[test]
fn reports_invalid_characters() {
    insta::assert_snapshot!(render_statement_errors([
        "x <- −1",
        "x ∼ dexp(1)",
        "x <- equals(sex, “male”)",
        "μ ~ dnorm(0, 1)",
        "x <- table$y",
        "x <- a\u{200b}",
        "// priors",
        "/* priors",
    ]));
}

#[test]
fn reports_invalid_control_flow() {
    insta::assert_snapshot!(render_statement_errors([
        "if (a > ) {\n    x <- 1\n  } else if (a > 0) {\n    x <- 2\n  } else {\n    x <- 3\n  }",
        "x <- if (a > 1) 1 else 2",
        "while (a > 1) { x <- 1 }",
        "f <- function(x) { y <- x }",
        "for (i = 1:N) { x[i] <- 1 }",
        "for i in 1:N { x[i] <- 1 }",
        "for (i in 1:N { x[i] <- 1 }",
        "for (i in 1:N) (x[i] <- 1)",
        "for (i in 1:N) {\n    x[i] <- 1",
        "}",
    ]));
}

#[test]
fn reports_invalid_files() {
    insta::assert_snapshot!(render_errors([
        "# nothing yet\n",
        "model {\n}",
        "PK\u{3}\u{4}\0\0",
        "y ~ dnorm(0, 1)",
        "model\n  y ~ dnorm(0, 1)\n}",
        "model {\n  y ~ dnorm(0, 1)\n",
        "data {\n  z <- 1\nmodel { y ~ dexp(z) }",
        "model { y ~ dexp(1) }\nlist(y = 1)",
        "model { y ~ dexp(z) }\ndata { z <- 1 }",
        "list(y = c(1, 2))",
        "code <- nimbleCode({\n  y ~ dexp(1)\n})",
        "data { int<lower=0> N; }\nparameters { real mu; }\nmodel { mu ~ normal(0, 1); }",
    ]));
}

#[test]
fn reports_name_of_empty_file() {
    let output = render_errors([""]);
    assert!(output.contains("the model is empty") && output.contains("model.bug"), "{output}");
}

#[test]
fn reports_independent_errors_together() {
    let text = "var x[;\nmodel {\n  for (i in 1:N) {\n    y[i] ~ dnorm(mu[i], tau\n    mu[i] <- a + * b\n  }\n  a ~ dnorm(0 0,\n    sd = 1)\n  tau dgamma(1, 1)\n}";
    insta::assert_snapshot!(render_errors([text]));
}

#[test]
fn renders_diagnostic_excerpts() {
    let long_line = format!("{}oops{}", "a + ".repeat(100), " + b".repeat(100));
    let warning = Diagnostic::warning("something is odd").label("when i = 3").help("look again");
    let render_at = |start, end, text| warning.clone().at(Span { start, end }).render("model.bug", text);
    let output = [
        warning.render("model.bug", ""),
        render_at(3, 20, "\n\t x <- f(1,\n2)"),
        render_at(400, 404, &long_line),
        render_at(9, 9, "x"),
    ];
    insta::assert_snapshot!(output.join("\n\n"));
}
