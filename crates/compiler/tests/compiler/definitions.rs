//! User-defined functions and distributions.

use essaim_compiler::{CompileOptions, OptimizationLevel};
use essaim_math::Stream;

use crate::probe::*;
use crate::{compile_model, draw_outputs, parse_data};

const DEFINITIONS: &str = "
function y <- hill(x, k, n) { y <- r / (1 + r); r <- pow(x / k, n) }
function total <- accumulate(v[]) {
  total[1] <- v[1]
  for (i in 2:length(v)) { total[i] <- total[i - 1] + v[i] }
}
function y <- trace(A[, ]) { for (i in 1:dim(A)[1]) { d[i] <- A[i, i] }; y <- sum(d) }
distribution x ~ dmyweib(shape, rate) {
  support <- c(0, Inf)
  logdensity <- log(shape * rate) + (shape - 1) * log(x) - hazard
  hazard <- rate * pow(x, shape)
  cdf <- 1 - exp(-hazard)
}
distribution integer x ~ dzip(zero, mean) {
  support <- c(0, Inf)
  logdensity <- log(zero * (x == 0) + (1 - zero) * dpois(x, mean))
  present ~ dbern(1 - zero)
  count ~ dpois(mean)
  draw <- present * count
}
distribution x[length(mu)] ~ diid(mu[]) { logdensity <- sum(logdensity.norm(x, mu, 1)) }
distribution x ~ dabove(bound) { support <- c(bound, Inf); logdensity <- bound - x }";

fn with_definitions(relations: &str) -> String {
    format!("{DEFINITIONS}\nmodel {{ {relations} }}")
}

#[test]
fn inlines_functions() {
    let data = "v = c(1, 2, 4); A = structure(1:4, dim = c(2L, 2L))";
    for (expression, expected) in [
        ("hill(-2, 1, 2)", &[0.8][..]),
        ("hill(n = 1, v, 2)", &[1.0 / 3.0, 0.5, 2.0 / 3.0]),
        ("accumulate(accumulate(v))", &[1.0, 4.0, 11.0]),
        ("c(accumulate(v[2]), trace(A), sum(accumulate(1:2000)[1999:2000]))", &[2.0, 5.0, 4e6]),
        ("c(pmyweib(1, 2, log(2)), qmyweib(0.5, 2, log(2)), dzip(-1, 0.5, 1))", &[0.5, 1.0, 0.0]),
    ] {
        assert_close(&evaluate_x(&with_definitions(&format!("x <- {expression}")), data), expected, 1e-9, expression);
    }
    let text = "data { x <- twice(3) } model { a ~ dnorm(x, 1) } function y <- twice(x) { y <- 2 * x }";
    assert_eq!(evaluate_x(text, ""), [6.0]);
}

#[test]
fn distributions_match_built_in_ones() {
    for (relation, reference) in [
        ("for (i in 1:2) { y[i] ~ dmyweib(rate = b, a) }", "for (i in 1:2) { y[i] ~ dweib(a, b) }"),
        ("y[1] ~ dmyweib(a, b) T(0.2, 3)", "y[1] ~ dweib(a, b) T(0.2, 3)"),
        ("s ~ dmyweib(a, b); y[1] ~ dnorm(0, s)", "s ~ dweib(a, b); y[1] ~ dnorm(0, s)"),
        (
            "m ~ diid(c(a, b)); y ~ diid(m)",
            "m[1] ~ dnorm(a, 1); m[2] ~ dnorm(b, 1); for (i in 1:2) { y[i] ~ dnorm(m[i], 1) }",
        ),
        ("s ~ dabove(a); y[1] ~ dnorm(s, b)", "s ~ dexp(1) T(a, ); y[1] ~ dnorm(s, b)"),
    ] {
        let [text, reference] =
            [relation, reference].map(|text| with_definitions(&format!("a ~ dexp(1); b ~ dexp(1); {text}")));
        assert_same_posterior(&text, &reference, "y = c(0.5, 2)", 1e-9);
    }
}

#[test]
fn rewrites_apply_to_definitions() {
    let text = "distribution integer x ~ dcount(mean) { logdensity <- x * log(mean) - mean - logfact(x) }
        model { for (i in 1:2) { y[i] ~ dcount(rate) }; rate ~ dgamma(1, 1) }";
    let mut model = try_compile(text, "y = c(0, 1)", &[], OptimizationLevel::Full).unwrap();
    assert_eq!(model.target.space().dimension(), 0);
    assert_close(&[model.target.log_density(&[])[0].exp()], &[1.0 / 9.0], 1e-12, "the evidence");
}

#[test]
fn draws_independently_from_definition_or_cdf() {
    let text =
        with_definitions("for (i in 1:2) { n[i] ~ dzip(0.25, 4) }; w ~ dmyweib(1, 0.5); x <- c(n[1], n[1] * n[2], w)");
    let (mut model, mut stream, mut means) = (compile_as_written(&text, "", &["x"]), Stream::new(1), [0.0; 3]);
    for _ in 0..250 {
        means
            .iter_mut()
            .zip(draw_outputs(&mut model, &[], &mut stream))
            .for_each(|(mean, draws)| *mean += draws.sum() / 2000.0);
    }
    // The tolerance is at least 4 standard errors.
    assert_close(&means, &[3.0, 9.0, 2.0], 0.12, "the means");
}

#[test]
fn warns_of_missing_replicates() {
    let options = CompileOptions { replicates: true, ..CompileOptions::default() };
    let text = with_definitions("a ~ dnorm(0, 1); y ~ dabove(-exp(a)); n ~ dzip(0.5, exp(a))");
    let model = compile_model(&text, &parse_data("y = 1; n = 2"), &options).unwrap();
    assert_eq!(model.outputs.iter().map(|output| output.name()).collect::<Vec<_>>(), ["a", "n"]);
    assert_eq!(model.warnings[0].message, "y is left out of the replicates and of pD, because dabove has no draw");
}

#[test]
fn locates_errors_in_definition_and_call() {
    let pick = "function y <- pick(v[], k) {\n y <- v[k] }\n";
    assert_rejected(
        &format!("{pick}model {{\n x <- pick(c(1, 2), 3) }}"),
        "",
        &["only goes up to 2", "model.bug:2:7", "in this call", "model.bug:4:7"],
    );
    for body in ["logdensity <- log(p[x])", "logdensity <- 0; draw <- p[3]"] {
        let text =
            format!("distribution integer x ~ dpick2(p[]) {{\n {body} }}\nmodel {{\n y ~ dpick2(c(0.5, 0.5)) }}");
        assert_rejected(&text, "y = 3", &["only goes up to 2", "model.bug:2:", "model.bug:4:6"]);
    }
    for (definition, expected) in [
        ("function y <- f(x) { y <- g(x) } function y <- g(x) { y <- f(x) }", "f is recursive: f calls g calls f"),
        ("distribution x ~ dfoo() { logdensity <- logdensity.foo(x) }", "dfoo is recursive"),
        ("function y <- f(x) { y <- x * n }", "n is not defined in f"),
        ("function y <- f(x) { z <- x }", "f does not define y"),
        ("function y <- f(x) { y <- exq(x) }", "did you mean exp?"),
        ("function y <- f(x) { y ~ dnorm(x, 1) }", "cannot hold `~`"),
        ("function y <- f(x) { x <- 1; y <- x }", "cannot define a variable that its header names"),
        ("function y <- f(x) { y <- z; z <- y + x }", "defined in terms of itself"),
        ("function y <- f(x) { y[2] <- x }", "no relation defines y[1]"),
        ("function y <- f(x, z) { y <- x }", "f is not given z"),
        ("function y <- exp(x) { y <- x }", "exp is built in"),
        ("function f(x) { f <- x }", "a definition starts with the relation"),
        ("distribution x ~ dfoo() { u ~ dunif(0, 1); logdensity <- u }", "cannot depend on u, which is random"),
        ("distribution x ~ dfoo() { logdensity <- 0; draw <- x }", "cannot depend on its variable x"),
    ] {
        assert_rejected(&format!("{definition} model {{ a <- f(1) }}"), "n = 1", &[expected]);
    }
}

#[test]
fn limits_inlining() {
    let build_chain = |depth: usize, call_count: usize| {
        let define = |level: usize| {
            format!(
                "function y <- f{level}(x) {{ y <- {} }}\n",
                vec![format!("f{}(x)", level + 1); call_count].join(" + ")
            )
        };
        format!(
            "{} function y <- f{depth}(x) {{ y <- x }} model {{ x <- f0(1) }}",
            (0..depth).map(define).collect::<String>()
        )
    };
    assert_eq!(evaluate_x(&build_chain(15, 1), ""), [1.0]);
    assert_rejected(&build_chain(900, 1), "", &["too large to inline"]);
    assert_rejected(&build_chain(10, 10), "", &["too large to inline"]);
}
