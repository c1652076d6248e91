//! The text of the compiler's errors and warnings.

use essaim_compiler::CompileOptions;

use crate::{compile_model, parse_data};

/// Renders the data and the compile errors of each case, which is a pair of relations and data assignments.
fn render_errors(cases: &[(&str, &str)]) -> String {
    let render_case = |&(relations, assignments): &(&str, &str)| {
        let result =
            compile_model(&wrap_in_model_block(relations), &parse_data(assignments), &CompileOptions::default());
        let Err(errors) = result else { panic!("expected a compile error for: {relations}") };
        let heading = format!("## {assignments}");
        format!("{}\n{errors}", heading.trim())
    };
    cases.iter().map(render_case).collect::<Vec<_>>().join("\n")
}

fn wrap_in_model_block(relations: &str) -> String {
    format!("model {{\n  {}\n}}\n", relations.replace("; ", "\n  "))
}

#[track_caller]
fn assert_error_contains(relations: &str, options: &CompileOptions, expected: &str) {
    let errors = compile_model(&wrap_in_model_block(relations), &parse_data(""), options)
        .err()
        .expect("expected a compile error");
    assert!(errors.contains(expected), "{errors}");
}

#[test]
fn reports_undefined_names() {
    insta::assert_snapshot!(render_errors(&[
        ("sigma ~ dexp(1); y ~ dnorm(0, sgima)", "y = 1"),
        ("y ~ dnorm(mu, 1)", "y = 1"),
        ("y ~ dnrom(0, 1)", ""),
        ("y ~ dskewnormal(0, 1, 2)", ""),
        ("y <- sqr(2)", ""),
        ("a ~ dexp(1); y <- cut(a)", ""),
        ("y ~ dnorm(mean = 0, sigma = 1)", ""),
        ("mu ~ dnorm(0, 1); y ~ dnorm(mu, 1)", "Y = 1"),
        ("for (i in 1:length(y)) { y[i] ~ dexp(1) }", "Y = c(1, 2)"),
        ("n <- length(y); for (i in 1:n) { y[i] ~ dexp(1) }", ""),
    ]));
}

#[test]
fn reports_invalid_definitions() {
    insta::assert_snapshot!(render_errors(&[
        ("for (i in 1:3) { mu <- i }", ""),
        ("x[1] ~ dexp(1); x[1] ~ dexp(2)", ""),
        ("a ~ dnorm(b, 1); b <- 2 * a", ""),
        ("a ~ dexp(1); b <- a; b ~ dexp(1)", ""),
        ("mu <- 1", "mu = 2"),
        ("x[1] ~ dexp(1); x[3] ~ dexp(1); s <- sum(x)", ""),
        ("for (i in 1:2) { y[i] ~ dnorm(x[i], 1) }", "x = c(1, NA); y = c(1, 2)"),
        ("n ~ dpois(3); for (i in 1:n) { y[i] ~ dexp(1) }", ""),
    ]));
}

#[test]
fn reports_invalid_indices_and_shapes() {
    insta::assert_snapshot!(render_errors(&[
        ("for (i in 1:3) { y[i] ~ dexp(1) }", "y = c(1, 2)"),
        ("for (i in 1:2) { a[i] ~ dexp(1); y[i] ~ dexp(a[g[i]]) }", "g = c(1, 0); y = c(1, 2)"),
        ("y <- x[1.5]", "x = c(1, 2)"),
        ("y <- x[1, 1]", "x = c(1, 2)"),
        ("y[1:3] <- x", "x = c(1, 2)"),
        ("y[] <- x", "x = c(1, 2)"),
        ("y <- inprod(x, 1:3)", "x = c(1, 2)"),
        ("y <- sum(x[2:1])", "x = c(1, 2)"),
        ("y ~ dnorm(x, 1)", "x = c(1, 2)"),
        ("y ~ dnorm(0)", ""),
        ("y[1:2] ~ ddirch(x) T(0, 1)", "x = c(1, 2)"),
    ]));
}

#[test]
fn reports_data_outside_support() {
    insta::assert_snapshot!(render_errors(&[
        ("p ~ dbeta(1, 1); for (i in 1:2) { cured[i] ~ dbin(p, n[i]) }", "cured = c(3, 27); n = c(9, 21)"),
        ("r ~ dexp(1); y ~ dpois(r)", "y = 2.5"),
        ("r ~ dexp(1); y ~ dgamma(2, r)", "y = -999"),
        ("a ~ dexp(1); y ~ dbeta(a, a)", "y = 1"),
        ("b ~ dnorm(0, 1); y ~ dnorm(b * log(dose), 1)", "dose = 0; y = 1"),
        ("b ~ dnorm(0, 1); y ~ dnorm(b, 1 / se^2)", "se = 0; y = 1"),
        ("p[1:2] ~ ddirch(c(1, 1)); y[1:2] ~ dmulti(p, 5)", "y = c(1, 2)"),
        ("a ~ dgamma(0, 1); y ~ dexp(a)", "y = 1"),
        ("u ~ dunif(0, 1); y ~ dunif(0, u)", "y = 2"),
        ("t ~ dexp(1); late ~ dinterval(t, 3)", "t = 5; late = 0"),
        ("a ~ dbern(0.5); b ~ dbern(0.5); s ~ dsum(a, b)", "s = 3"),
        ("a ~ dnorm(0, 1); y ~ dbern(step(-1 - a^2 - sin(a)))", "y = 1"),
    ]));
}

#[test]
fn reports_independent_errors_together() {
    insta::assert_snapshot!(render_errors(&[("a ~ dnrom(0, 1); y ~ dpois(1); z <- exp(w); v <- a + z", "y = -1")]));
}

#[test]
fn reports_exceeded_size_limits() {
    insta::assert_snapshot!(render_errors(&[
        ("for (i in 1:1e12) { x[i] <- 1 }", ""),
        ("for (i in 1:1e5) { for (j in 1:1e5) { x[i, j] <- 1 } }", ""),
        ("x[2000000000, 2000000000] <- 1", ""),
        ("x[1e10] <- 1", ""),
        ("x <- sum(rep(1, 1e9))", ""),
        ("x <- sum(1:1e9)", ""),
        ("for (i in 1:3001) { x[i] ~ dexp(1) }; r <- rank(x)", ""),
    ]));
}

#[test]
fn reports_warnings() {
    let cases = [
        ("y ~ dexp(1)", "y = 1; spare = 2"),
        ("a ~ dgamma(0, 1)", ""),
        ("a ~ dexp(1); b ~ dnorm(0, 1) I(a, )", ""),
        ("a ~ dexp(1); y ~ dexp(a) C(2, )", "y = 1"),
        ("a ~ dexp(1); y[1:2] ~ ddirch(c(a, 1))", "y = c(0.5, 0.4)"),
    ];
    let warnings = cases.map(|(relations, assignments)| {
        let text = wrap_in_model_block(relations);
        let warnings = compile_model(&text, &parse_data(assignments), &CompileOptions::default()).unwrap().warnings;
        assert_eq!(warnings.len(), 1, "{relations}");
        warnings[0].render("model.bug", &text)
    });
    insta::assert_snapshot!(warnings.join("\n\n"));
}

#[test]
fn reports_invalid_options() {
    let to_list = |text: &str| vec![text.to_owned()];
    let cases = [
        CompileOptions { monitors: to_list("rat"), ..CompileOptions::default() },
        CompileOptions { monitors: to_list("rate[3]"), ..CompileOptions::default() },
        CompileOptions { inits: vec![parse_data("rate = c(1, 2, 3)")], ..CompileOptions::default() },
        CompileOptions { proposals: to_list("rate[1] ~ dpois(1)"), ..CompileOptions::default() },
        CompileOptions { proposals: to_list("y[1] ~ dpois(1)"), ..CompileOptions::default() },
    ];
    let text = wrap_in_model_block("for (i in 1:2) { rate[i] ~ dlnorm(0, 1); y[i] ~ dpois(rate[i]) }");
    let errors = cases.map(|options| compile_model(&text, &parse_data("y = c(1, 2)"), &options).err().unwrap());
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn compiles_long_backward_recurrence_without_stack_overflow() {
    let text =
        wrap_in_model_block("y ~ dnorm(x[1], 1); for (i in 1:49999) { x[i] <- sin(x[i + 1]) }; x[50000] ~ dnorm(0, 1)");
    assert_eq!(
        compile_model(&text, &parse_data("y = 0"), &CompileOptions::default()).unwrap().target.space().dimension(),
        1
    );
}

#[test]
fn reports_name_of_empty_data_array() {
    let mut empty_array_data = parse_data("");
    empty_array_data.insert("e", essaim_data::Array { extents: vec![0], values: Vec::new() });
    for relations in ["a ~ dnorm(sum(e), 1)", "e ~ dnorm(0, 1)"] {
        let errors = compile_model(&wrap_in_model_block(relations), &empty_array_data, &CompileOptions::default())
            .err()
            .unwrap();
        assert!(errors.contains("the data give e no elements"), "{errors}");
    }
}

#[test]
fn rejects_assignment_of_empty_range() {
    assert_error_contains("x <- 2:1", &CompileOptions::default(), "the right side is an empty range");
}

#[test]
fn includes_empty_index_in_subset_size_limit() {
    let relations = "for (i in 1:10000) { x[i, 1] <- i }; y <- sum(x[, rep(1, 20000)])";
    assert_error_contains(relations, &CompileOptions::default(), "this subset is too large");
}

#[test]
fn rejects_monitor_with_latent_index() {
    let options = CompileOptions { monitors: vec!["mu[k]".to_owned()], ..CompileOptions::default() };
    let relations = "k ~ dcat(c(1, 1)); for (i in 1:2) { mu[i] ~ dnorm(0, 1) }";
    assert_error_contains(relations, &options, "cannot monitor mu[k]: its indices must be fixed");
}

#[test]
fn validates_named_arguments_of_array_proposal() {
    let options =
        CompileOptions { proposals: vec!["mu ~ dnorm(mu, sigma = 1)".to_owned()], ..CompileOptions::default() };
    assert_error_contains("for (i in 1:2) { mu[i] ~ dnorm(0, 1) }", &options, "dnorm has no argument called sigma");
}

#[test]
fn accepts_length_of_loop_counter() {
    let text = wrap_in_model_block("for (i in 1:2) { x[i] ~ dexp(length(i)) }");
    assert_eq!(compile_model(&text, &parse_data(""), &CompileOptions::default()).err(), None);
}
