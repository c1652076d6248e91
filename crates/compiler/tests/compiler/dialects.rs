//! Spellings whose meaning depends on the dialect, and the inference of the dialect.

use essaim_compiler::Dialect::{self, Bugs, Format1, Jags, Nimble};
use essaim_compiler::{CompileOptions, CompiledModel, OptimizationLevel};
use essaim_math::{Lanes, Stream};

use crate::{compile_model, draw_outputs, parse_data};

const DATA: &str = "n = 3; one = 1; v = c(1, 2, 4, 8, 16); y = c(4, 9)";
/// Φ(1/2) and Φ(√2).
const PHI_WITH_SD: f64 = 0.691_462_461_274_013;
const PHI_WITH_PRECISION: f64 = 0.921_350_396_474_857;

fn compile_in(dialect: Option<Dialect>, text: &str, monitor: &str) -> Result<CompiledModel, String> {
    let options = CompileOptions {
        dialect,
        monitors: vec![monitor.to_owned()],
        optimization_level: OptimizationLevel::AsWritten,
        ..CompileOptions::default()
    };
    let text = if text.contains("model") { text.to_owned() } else { format!("model {{ {text} }}") };
    compile_model(&text, &parse_data(DATA), &options)
}

/// The values of `monitor` where every coordinate is 0.
#[track_caller]
fn evaluate_monitor(dialect: Option<Dialect>, text: &str, monitor: &str) -> Vec<f64> {
    let mut model = compile_in(dialect, text, monitor).unwrap_or_else(|errors| panic!("{text}\n{errors}"));
    let point = vec![Lanes::ZERO; model.target.space().dimension()];
    draw_outputs(&mut model, &point, &mut Stream::new(1)).iter().map(|lanes| lanes[0]).collect()
}

#[track_caller]
fn assert_x(dialect: Option<Dialect>, text: &str, expected: &[f64]) {
    let actual = evaluate_monitor(dialect, text, "x");
    let is_close = actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-9);
    assert!(is_close, "{text} in {dialect:?}: x is {actual:?}, expected {expected:?}");
}

#[track_caller]
fn assert_error(dialect: Option<Dialect>, text: &str, expected: &str) {
    let errors = compile_in(dialect, text, "x").err().unwrap_or_else(|| panic!("{text} compiles in {dialect:?}"));
    assert!(errors.contains(expected), "{errors}");
}

#[test]
fn groups_ranges_by_dialect() {
    for (range, jags, bugs) in [
        ("1:n+1", &[2.0, 3.0, 4.0][..], &[1.0, 2.0, 3.0, 4.0][..]),
        ("1+1:n", &[2.0, 3.0, 4.0], &[2.0, 3.0]),
        ("7-2*n:4*1-1", &[0.0, -2.0], &[1.0, 2.0, 3.0]),
        ("(1:n)+1", &[2.0, 3.0, 4.0], &[2.0, 3.0, 4.0]),
        ("1+(1:2)+1", &[3.0, 4.0], &[3.0, 4.0]),
        ("(1):(n-1)*2", &[2.0, 4.0], &[1.0, 2.0, 3.0, 4.0]),
    ] {
        let text = format!("x <- {range}");
        assert_x(Some(Jags), &text, jags);
        assert_x(Some(Nimble), &text, jags);
        assert_x(Some(Bugs), &text, bugs);
    }
}

#[test]
fn infers_dialect_from_other_spellings() {
    let format_model = |marker: &str| format!("x <- sum(v[1:n+1]); {marker}");
    for marker in ["a ~ dnorm(0, 1) C(0, )", "a <- ranked(v[], 1)", "a ~ dflat(); y[1] ~ dnorm(a, 1)"] {
        assert_x(None, &format_model(marker), &[15.0]);
    }
    for marker in ["a <- 2^2", "a = 1", "a ~ dnorm(0, sd = 1)", "a ~ dflat(); y[1] ~ dnorm(a, sd = 1)"] {
        assert_x(None, &format_model(marker), &[14.0]);
    }
    assert_x(None, "model; { x <- sum(v[1:n+1]) }", &[15.0]);
    assert_x(None, "x <- pnorm(1, 0, 2); a ~ dnorm(0, sd = 1)", &[PHI_WITH_SD]);
    assert_x(None, "x <- pnorm(1, 0, 2); a ~ dnorm(0, 1) T(0, )", &[PHI_WITH_PRECISION]);

    let description = compile_in(None, "model; { x <- sum(v[1:n+1]) }", "x").unwrap().description;
    assert_eq!(description.dialect, Some(Bugs));
    let expected = "`1:n+1` is read as in WinBUGS/OpenBUGS, as `1:(n+1)`, because the model has `model;`";
    assert_eq!(description.dialect_notes, [expected]);
}

#[test]
fn takes_the_only_valid_reading() {
    assert_x(None, "x <- sum(v[1:n-1])", &[3.0]);
    assert_x(None, "x <- sum(v[1:n-1])^2", &[9.0]);
    assert_error(None, "model; { x[1:2] <- v[1:2+2] }", "because the model has");
    assert_x(None, "x[1:2] <- v[1:2+2]", &[4.0, 8.0]);
    assert_x(None, "x <- pbinom(0, 2, 0.25)", &[0.5625]);
    assert_x(None, "x <- pbinom(0, 0.25, 2)", &[0.5625]);
    assert_x(None, "k ~ dhyper(7, 11, 9, 1); x <- 1", &[1.0]);
    let notes = compile_in(None, "x <- sum(v[1:n-1])", "x").unwrap().description.dialect_notes;
    assert!(notes[0].contains("`1:(n-1)`, because no other reading"), "{notes:?}");
    assert_error(None, "x <- sum(v[1:n-1]); z <- typo", "typo is not defined");
}

#[test]
fn accepts_readings_that_agree() {
    assert_x(None, "x <- sum(v[1:n*one])", &[7.0]);
    assert_x(None, "x <- pnorm(0.5, 0, 1)", &[PHI_WITH_SD]);
    assert!(compile_in(None, "x ~ dnorm(0, 1); p <- pnorm(x, 0, one)", "x").is_ok());
}

#[test]
fn rejects_readings_that_differ() {
    assert_error(None, "x <- sum(v[1:n+1])", "`(1:n)+1` in JAGS, and `1:(n+1)` in WinBUGS/OpenBUGS");
    assert_error(None, "for (i in 1:n+1) { x[i] ~ dexp(1) }", "--dialect jags or --dialect bugs");
    assert_error(
        None,
        "x <- pnorm(1, 0, 2)",
        "`pnorm(1, mean = 0, tau = 2)` in JAGS, and `pnorm(1, mean = 0, sd = 2)`",
    );
    assert_error(None, "x ~ dhyper(7, 4, 8, 0.4)", "total = 8");
    assert_error(None, "data { x <- sum(v[1:n+1]) } model; { a <- 1 }", "is ambiguous");
    // Conflicting evidence decides nothing.
    assert_error(None, "x <- pnorm(1, 0, 2); a ~ dflat()", "is ambiguous");
    assert_error(None, "x <- pnorm(1, 0, 2); a ~ dnorm(0, sd = 1) T(0, )", "is ambiguous");
}

#[test]
fn gives_nimble_functions_the_parameters_of_r() {
    let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
    for (call, jags, nimble) in [
        ("pnorm(1, 0, 2)", PHI_WITH_PRECISION, PHI_WITH_SD),
        ("plnorm(exp(1), 0, 2)", PHI_WITH_PRECISION, PHI_WITH_SD),
        ("qlogis(ilogit(1), 0, 2)", 0.5, 2.0),
        ("ddexp(0, 0, 4)", 2.0, 0.125),
        ("pweibull(1, 2, 2)", 1.0 - (-2f64).exp(), 1.0 - (-0.25f64).exp()),
        ("dgeom(1, 0.25)", 0.25, 0.1875),
        ("pgamma(1, 1, 2)", 1.0 - (-2f64).exp(), 1.0 - (-2f64).exp()),
        ("pnorm(1, sd = 2)", PHI_WITH_SD, PHI_WITH_SD),
        ("pnorm(1, 0, tau = 2)", PHI_WITH_PRECISION, PHI_WITH_PRECISION),
        ("plogis(1)", logistic(1.0), logistic(1.0)),
        ("pt(1, 1)", 0.75, 0.75),
    ] {
        assert_x(Some(Jags), &format!("x <- {call}"), &[jags]);
        assert_x(Some(Nimble), &format!("x <- {call}"), &[nimble]);
    }
    assert_x(Some(Nimble), "x <- dnbinom(1, 2, 0.5)", &[0.25]);
    assert_x(Some(Nimble), "x <- pnorm(c(1, 2), 0, c(2, 4))", &[PHI_WITH_SD; 2]);
    assert_error(None, "x <- dnorm(1, 0, 1, shape = 1)", "no argument called shape");
}

#[test]
fn reads_hypergeometric_arguments_by_dialect() {
    let compute_deviance = |dialect, text| evaluate_monitor(Some(dialect), text, "deviance")[0];
    // C(7, 4) C(5, 2) / C(12, 6)
    let expected = -2.0 * (350.0f64 / 924.0).ln();
    assert!((compute_deviance(Jags, "y[1] ~ dhyper(7, 5, 6, 1)") - expected).abs() < 1e-9);
    assert!((compute_deviance(Bugs, "y[1] ~ dhyper(7, 6, 12, 1)") - expected).abs() < 1e-9);
}

#[test]
fn computes_outer_products() {
    let vectors = "u <- v[1:2]; K[1:2, 1] <- u; R[1, 1:2] <- u";
    for product in ["u %*% t(u)", "K %*% t(K)", "R[1, ] %*% t(R[1, ])", "u %*% (2 * t(u)) / 2", "-u %*% -t(u)"] {
        assert_x(None, &format!("{vectors}; x <- {product}"), &[1.0, 2.0, 2.0, 4.0]);
    }
    for product in ["u %*% u", "t(u) %*% u", "R %*% t(R)", "u %*% t(t(u))", "u %*% R"] {
        assert_x(None, &format!("{vectors}; x <- {product}"), &[5.0]);
    }
    assert_x(None, "x <- v[1:2] %*% t(v[1:3]) %*% v[1:3]", &[21.0, 42.0]);
    assert_error(Some(Jags), "x <- v %*% t(v)", "inprod");
}

#[test]
fn adds_censored_records_to_the_deviance() {
    let compute_deviance = |dialect, bounds| {
        let text = format!("a ~ dflat(); x ~ dexp(exp(a) / 2) {bounds}");
        let a = evaluate_monitor(dialect, &text, "a")[0];
        evaluate_monitor(dialect, &text, "deviance")[0] / a.exp()
    };
    for (dialect, bounds, expected) in [
        (None, "C(3, )", 3.0),
        (None, "I(3, )", 3.0),
        (None, "T(3, )", 0.0),
        (None, "I(3, ); z ~ dnorm(x, 1)", 0.0),
        (Some(Format1), "C(3, )", 0.0),
    ] {
        assert!((compute_deviance(dialect, bounds) - expected).abs() < 1e-9, "{bounds} in {dialect:?}");
    }
}

#[test]
fn rejects_a_constant_with_a_distribution() {
    for text in [
        "x[1] <- 0; for (j in 1:n) { x[j] ~ dnorm(0, 1) }",
        "k <- 2; x <- 3 * k; x ~ dnorm(0, 1)",
        "x[1] <- 1; for (j in 1:n) { x[j] ~ dbern(0.5) }",
        "x <- 1; x ~ dbern(0.5); y[1] ~ dnorm(x, 1)",
        "x <- 3; a ~ dexp(1); x ~ dpois(a)",
    ] {
        assert_error(None, text, "is set to a constant, and also has a distribution");
    }
    assert_x(None, "a ~ dunif(0, 1); x <- 0; x ~ dbern(step(a - 0.5))", &[0.0]);
    let transformed = "root <- sqrt(y[1]); x <- root + 1; x ~ dnorm(a, 1); a ~ dnorm(0, 1)";
    assert_x(None, transformed, &[3.0]);
    assert_x(Some(Bugs), transformed, &[3.0]);
    assert_error(Some(Jags), transformed, "which JAGS forbids");
    assert_error(Some(Nimble), transformed, "which NIMBLE forbids");
    assert_x(None, "a ~ dexp(1); for (i in 1:2) { x[i] <- 0; x[i] ~ dpois(a) }", &[0.0, 0.0]);
}

#[test]
fn keeps_the_semantics_of_format_1() {
    assert_x(Some(Format1), "x <- sum(v[1:n+1]); a ~ dnorm(0, 1) C(0, )", &[14.0]);
    assert_x(Some(Format1), "x <- pnorm(1, 0, 2); a ~ dnorm(0, sd = 1)", &[PHI_WITH_PRECISION]);
    assert_x(Some(Format1), "x <- v[1:2] %*% t(v[1:2])", &[5.0]);
    assert_x(Some(Format1), "x <- 2; x ~ dnorm(0, 1)", &[2.0]);
}

#[test]
fn checks_declarations_against_the_data() {
    assert_error(None, "var v[n]; model { x <- v[1] }", "v is declared as 3 values, but the data give 5 values");
    assert_error(None, "var v[n]; data { x <- v[1] } model { a <- 1 }", "v is declared as 3 values");
    assert_error(None, "var x[n]; model { for (i in 1:5) { x[i] <- 1 } }", "only goes up to 3");
    assert_x(None, "var v[m]; data { m <- n + 2 } model { x <- v[m] }", &[16.0]);
}

#[test]
fn accepts_spellings_of_one_dialect() {
    assert_x(None, "for (i in 1:2) for (j in 1:2) x[i, j] <- i + 2 * j", &[3.0, 4.0, 5.0, 6.0]);
    assert_x(None, "model { data[1] <- 2; model <- 3; x <- data[1] * model }", &[6.0]);
    assert_x(None, "x <- (v %*% v)[1, 1] + (2 * v)[3, 1] + (2 * v)[1, 2]", &[353.0]);
    assert_x(None, "x <- (v[1:2] %*% t(v))[, 3]", &[4.0, 8.0]);
    assert_error(None, "x <- (2 * v)[6, 1]", "must be from 1 to 5");
    assert_x(None, "y[1] ~ dnorm(3, 2); x <- cumulative(y[1], y[1])", &[PHI_WITH_PRECISION]);
    assert_x(None, "a ~ dunif(0, 4) T(2, ); x[1] <- cumulative(a, 3); x[2] <- density(a, 3)", &[0.5, 0.5]);
    assert_error(None, "x <- cumulative(n, 1)", "has a scalar distribution");
    assert_error(None, "y[1] ~ dnorm(x, 1); x <- cumulative(y[1], 1)", "in terms of itself");
    assert!(evaluate_monitor(None, "x ~ dflat() T(5, ); y[1] ~ dnorm(x, 1)", "x")[0] > 5.0);
}

#[test]
fn names_invalid_neighbours() {
    let format_model = |adjacent| format!("x[1:2] ~ car.normal({adjacent}, c(1, 1), c(1, 1), 1)");
    assert_error(None, &format_model("c(1, 1)"), "area 1 is listed as its own neighbour");
    assert_error(None, &format_model("c(3, 1)"), "the areas are 1 to 2");
}
