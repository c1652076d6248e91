//! Exact values at extreme points, and the numerical limits that docs/testing.md states.

use std::f64::consts::{LN_2, SQRT_2, TAU};

use essaim_compiler::{CompileOptions, CompiledModel, OptimizationLevel};
use essaim_math::{LANES, Lanes, Stream};

use crate::{compile_model, draw_outputs, parse_data};

/// The bound on a rounding error, relative to the largest term that cancels.
const RELATIVE_ROUNDOFF: f64 = 8.0 * f64::EPSILON;
const BATCH_COUNT: usize = 500;

fn compile_relations(relations: &str, assignments: &str, optimization_level: OptimizationLevel) -> CompiledModel {
    let options = CompileOptions { optimization_level, ..CompileOptions::default() };
    compile_model(&format!("model {{ {relations} }}"), &parse_data(assignments), &options).unwrap()
}

/// Builds a point from the unconstrained value of each named coordinate.
fn build_point(model: &CompiledModel, coordinates: &[(&str, f64)]) -> Vec<Lanes> {
    assert_eq!(model.target.space().dimension(), coordinates.len());
    let find_value = |name: String| coordinates.iter().find(|(candidate, _)| *candidate == name).unwrap().1;
    (0..coordinates.len()).map(|index| Lanes::splat(find_value(model.target.coordinate_name(index)))).collect()
}

fn evaluate_log_density(model: &mut CompiledModel, coordinates: &[(&str, f64)]) -> f64 {
    let point = build_point(model, coordinates);
    model.target.log_density(&point)[0]
}

/// Draws `x` from a model without observations.
fn draw_from_prior(relations: &str) -> Vec<f64> {
    let options = CompileOptions { monitors: vec!["x".to_owned()], ..CompileOptions::default() };
    let mut model = compile_model(&format!("model {{ {relations} }}"), &parse_data(""), &options).unwrap();
    let mut stream = Stream::new(1);
    (0..BATCH_COUNT).flat_map(|_| draw_outputs(&mut model, &[], &mut stream)[0].0).collect()
}

#[test]
fn truncated_draw_equals_bound_when_log_tail_overflows() {
    for distribution in ["dweib(shape, 1) T(2.5, )", "dweib(shape, 1) T(2.5, 4)", "dgen.gamma(2, 1, shape) T(2.5, )"] {
        for draw in draw_from_prior(&format!("shape ~ dunif(1e7, 1e8); x ~ {distribution}")) {
            assert_eq!(draw, 2.5, "{distribution}");
        }
    }
}

#[test]
fn draw_is_infinite_with_probability_of_exceeding_f64_range() {
    let draws = draw_from_prior("x ~ dweib(0.001, 1)");
    let actual = draws.iter().filter(|&&draw| draw == f64::INFINITY).count() as f64 / draws.len() as f64;
    let expected = (-f64::MAX.powf(0.001)).exp();
    let standard_error = (expected * (1.0 - expected) / draws.len() as f64).sqrt();
    assert!(
        (actual - expected).abs() < 5.0 * standard_error,
        "{actual} of the draws are infinite, expected {expected}"
    );
}

#[test]
fn beta_binomial_mass_tends_to_one_as_second_shape_vanishes() {
    let relations = "a ~ dflat(); n ~ dbetabin(1, exp(a), 3); y ~ dnorm(n, 1)";
    let mut model = compile_relations(relations, "y = 3", OptimizationLevel::AsWritten);
    for log_shape in [-20.0f64, -35.0, -60.0] {
        // P(n = 3) = 3! / ((1 + b) (2 + b) (3 + b)), for the second shape b.
        let log_mass: f64 = [1.0, 2.0, 3.0].iter().map(|k| -(log_shape.exp() / k).ln_1p()).sum();
        let expected = log_mass - 0.5 * TAU.ln();
        let actual = evaluate_log_density(&mut model, &[("a", log_shape), ("n", 3.0)]);
        assert!((actual - expected).abs() < 1e-12, "at a = {log_shape}: {actual}, expected {expected}");
    }
}

/// The survival function at `lower` is exp(−rate · 1.9^shape), so `t` is below 3 with probability 1 in `f64`.
#[test]
fn censoring_probability_is_exact_when_truncation_bound_is_in_far_tail() {
    let relations = "shape ~ dflat(); rate ~ dflat(); lower ~ dflat()
                     t ~ dweib(exp(shape), exp(rate)) T(exp(lower), ); y ~ dinterval(t, c(0.8, 3))";
    let mut model = compile_relations(relations, "y = 1", OptimizationLevel::PreserveParameters);
    for shape in (20..200).map(f64::from) {
        let point = build_point(&model, &[("shape", shape.ln()), ("rate", -0.03), ("lower", 1.9f64.ln())]);
        let mut gradient = [Lanes::ZERO; 3];
        let log_density = model.target.log_density_and_gradient(&point, &mut gradient)[0];
        assert_eq!((log_density, gradient.map(|lanes| lanes[0])), (0.0, [0.0; 3]), "at shape = {shape}");
    }
}

#[test]
fn truncated_density_error_is_proportional_to_cancelled_terms() {
    let relations = "a ~ dflat(); y ~ dlogis(a, 1) T(-2.5, 2.3)";
    let mut model = compile_relations(relations, "y = 1.7", OptimizationLevel::AsWritten);
    // Far below its location, the logistic density is proportional to exp(y).
    let expected = 1.7 - (2.3f64.exp() - (-2.5f64).exp()).ln();
    for location in [1e2, 1e6, 1e10] {
        let error = evaluate_log_density(&mut model, &[("a", location)]) - expected;
        assert!(error.abs() < RELATIVE_ROUNDOFF * location, "the error at a = {location} is {error}");
    }
}

#[test]
fn unfused_probability_error_is_inversely_proportional_to_complement() {
    let relations = "a ~ dflat(); z ~ dbern(0.5); y ~ dbern(z * phi(a))";
    let mut model = compile_relations(relations, "y = 0", OptimizationLevel::AsWritten);
    for a in [1.0, 5.0, 7.3] {
        let complement = 0.5 * libm::erfc(a / SQRT_2);
        let error = evaluate_log_density(&mut model, &[("a", a), ("z", 1.0)]) - (complement.ln() - LN_2);
        assert!(error.abs() < RELATIVE_ROUNDOFF / complement, "the error at a = {a} is {error}");
    }
}

#[test]
fn comparison_is_simplified_in_real_arithmetic() {
    let relations = "a ~ dnorm(0, 1); y ~ dconstraint(a < 0.37 * a + (1 - 0.37) * a); w ~ dnorm(a, 1)";
    let mut model = compile_relations(relations, "y = 0; w = 0", OptimizationLevel::AsWritten);
    let values = (1..1000).map(|index| f64::from(index) / 500.0 - 1.0);
    let rounded_up: Vec<f64> = values.filter(|&a| a < 0.37 * a + (1.0 - 0.37) * a).collect();
    assert!(!rounded_up.is_empty());
    for a in rounded_up {
        assert!(evaluate_log_density(&mut model, &[("a", a)]).is_finite(), "at a = {a}");
    }
}

#[test]
fn improper_full_conditional_leaves_coordinate_unchanged() {
    let relations = "rate ~ dhalfflat(); z ~ dbern(0.5); y ~ dpois(z * rate)";
    let model = compile_relations(relations, "y = 0", OptimizationLevel::AsWritten);
    for (z, is_improper) in [(0.0, true), (1.0, false)] {
        let mut point = build_point(&model, &[("rate", 0.3), ("z", z)]);
        // Continuous coordinates come first, so coordinate 0 is `rate`.
        model.target.find_conditionals(&[0])[0].draw(&mut point, &mut Stream::new(1));
        assert_eq!(point[0].0 == [0.3; LANES], is_improper, "given z = {z}: {:?}", point[0]);
    }
}

/// Asserts that the log density of `relations` in `l` is flat, and equals that of `limit`, at each of `log_scales`.
#[track_caller]
fn assert_limit(relations: &str, limit: &str, log_scales: &[f64]) {
    let data = "k = c(4, 0, 7); y = c(0.3, 0.9, 0.5)";
    let compile_rows = |rows: &str| {
        let relations = format!("l ~ dnorm(0, 1e-6); r <- exp(l); for (i in 1:3) {{ {rows} }}");
        let assignments: Vec<&str> =
            data.split("; ").filter(|assignment| rows.contains(&format!("{}[", &assignment[..1]))).collect();
        compile_relations(&relations, &assignments.join("; "), OptimizationLevel::Full)
    };
    let (mut model, mut limit) = (compile_rows(relations), compile_rows(limit));
    let limit_value = evaluate_log_density(&mut limit, &[]);
    for &l in log_scales {
        let expected = limit_value - 0.5e-6 * l * l + 0.5 * (1e-6 / TAU).ln();
        let mut gradient = [Lanes::ZERO];
        let point = build_point(&model, &[("l", l)]);
        let actual = model.target.log_density_and_gradient(&point, &mut gradient)[0];
        assert!((actual - expected).abs() < 1e-6, "{relations} at l = {l}: {actual}, expected {expected}");
        assert!((gradient[0][0] + 1e-6 * l).abs() < 1e-6, "{relations} at l = {l}: the derivative is {gradient:?}");
    }
}

#[test]
fn densities_reach_their_limits_at_any_shape() {
    let (poisson, binomial) = ("k[i] ~ dpois(5)", "k[i] ~ dbin(0.3, 10)");
    for (relations, limit) in [
        ("k[i] ~ dnegbin(r / (r + 5), r)", poisson),
        ("k[i] ~ dnegbin(1 / (1 + 5 / r), r)", poisson),
        ("k[i] ~ dnegbin(1 - 5 / (r + 5), r)", poisson),
        ("k[i] ~ dpois(u[i]); u[i] ~ dgamma(0.3 * r, 0.06 * r)", poisson),
        ("k[i] ~ dbetabin(0.3 * r, 0.7 * r, 10)", binomial),
        ("k[i] ~ dbin(u[i], 10); u[i] ~ dbeta(0.3 * r, 0.7 * r)", binomial),
        ("y[i] ~ dt(0, 2, r)", "y[i] ~ dnorm(0, 2)"),
        ("y[i] ~ dnorm(0, 1 / r) T(0, 1)", "y[i] ~ dunif(0, 1)"),
        ("y[i] ~ dexp(1 / r) T(, 1)", "y[i] ~ dunif(0, 1)"),
        ("y[i] ~ dnorm(u[i], 2); u[i] ~ dnorm(0.4, r)", "y[i] ~ dnorm(0.4, 2)"),
    ] {
        assert_limit(relations, limit, &[40.0, 300.0, 3000.0]);
    }
}

#[test]
fn gaussian_integral_is_exact_at_any_standard_deviation() {
    let relations =
        "l ~ dnorm(0, 1e-6); m ~ dnorm(0, 1); for (i in 1:2) { u[i] ~ dnorm(m, exp(-2 * l)); y[i] ~ dnorm(u[i], 1) }";
    let mut model = compile_relations(relations, "y = c(1, 3)", OptimizationLevel::Full);
    for l in [-3000.0, -40.0, -15.0, 0.5, 40.0, 300.0] {
        // The sum and the difference of the observations are independent.
        let variance = 1.0 + f64::exp(2.0 * l);
        let log_likelihood = -0.5 * (variance.ln() + (variance + 2.0).ln()) - 1.0 / variance - 4.0 / (variance + 2.0);
        let expected = log_likelihood - TAU.ln() - 0.5e-6 * l * l + 0.5 * (1e-6 / TAU).ln();
        let actual = evaluate_log_density(&mut model, &[("l", l)]);
        assert!((actual - expected).abs() < 1e-9, "at l = {l}: {actual}, expected {expected}");
    }
}

/// As their spread vanishes, whitened effects leave the likelihood and keep a density of their own.
#[test]
fn whitened_density_reaches_its_limit() {
    for prior in ["dnorm(m, exp(l))", "dt(m, exp(l), 4)", "dgamma(exp(l), exp(l) / m)", "dbeta(m * exp(l), exp(l))"] {
        let relations = format!(
            "l ~ dnorm(0, 1e-6); m ~ dunif(1, 2); for (i in 1:3) {{ u[i] ~ {prior}; k[i] ~ dpois(exp(u[i])) }}"
        );
        let mut model = compile_relations(&relations, "k = c(4, 2, 3)", OptimizationLevel::Full);
        let [reference, others @ ..] = [50.0, 100.0, 3000.0].map(|l| {
            let coordinates = [("l", l), ("m", 0.3), ("u[1]", 0.5), ("u[2]", -1.0), ("u[3]", 2.0)];
            evaluate_log_density(&mut model, &coordinates) + 0.5e-6 * l * l
        });
        assert!(others.iter().all(|other| (other - reference).abs() < 1e-6), "{prior}: {reference}, {others:?}");
    }
}

#[test]
fn truncated_density_has_no_spurious_mode() {
    for relation in ["y ~ dpois(exp(a)) T(, 10)", "y ~ dnorm(exp(a), 1) T(0, 10)"] {
        let mut model = compile_relations(&format!("a ~ dflat(); {relation}"), "y = 4", OptimizationLevel::Full);
        for a in (10..200).map(f64::from) {
            let log_density = evaluate_log_density(&mut model, &[("a", a)]);
            assert!(log_density.is_nan() || log_density < -40.0, "{relation} at a = {a}: {log_density}");
        }
    }
}
