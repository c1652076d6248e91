//! Each pass on models to which it must apply, and on similar ones to which it must not.
//!
//! The oracle compares every compiled model with the reference interpreter.

use essaim_compiler::{CompileOptions, CompiledModel, OptimizationLevel};
use essaim_data::{Array, Data};
use essaim_math::{LANES, Lanes, Stream};

use crate::oracle::{CheckStats, check_against_reference};
use crate::{compile_model, parse_data};

const SMALL_DATA: &str = "N = 5; x = c(-1, 0.5, 0, 1.5, 0.5); g = c(1, 2, 1, 3, 2); y = c(0.3, 1.9, -0.4, 2.6, 1.1);
    k = c(2, 0, 3, 1, 0); b = c(1, 0, 0, 1, 0); t = c(0.7, NA, 1.2, NA, 0.1); late = c(0, 1, 0, 1, 0)";
/// The number of draws of eliminated variables times the number of rows.
const DRAW_BUDGET: usize = 10_000;

fn compile_at_level(relations: &str, inputs: &Data, level: OptimizationLevel) -> CompiledModel {
    compile_model(
        &format!("model {{ {relations} }}"),
        inputs,
        &CompileOptions { optimization_level: level, ..CompileOptions::default() },
    )
    .unwrap()
}

/// Checks a model against the reference interpreter, and returns it fully optimized.
#[track_caller]
fn check_and_compile(relations: &str, inputs: &Data) -> CompiledModel {
    let mut stats = CheckStats::default();
    let draw_count = DRAW_BUDGET / inputs.get("N").unwrap().unwrap().values[0] as usize;
    assert_eq!(
        check_against_reference(&format!("model {{ {relations} }}"), inputs, draw_count, 1, &mut stats),
        Ok(()),
        "{relations}"
    );
    let min_density_count = if stats.aligned_model_count > 0 { LANES } else { 2 * LANES };
    assert!(stats.density_count >= min_density_count && stats.skipped_model_count == 0, "{stats:?}");
    compile_at_level(relations, inputs, OptimizationLevel::Full)
}

/// Asserts that the variables with coordinates after full optimization are `expected`.
#[track_caller]
fn assert_sampled_variables(relations: &str, expected: &[&str]) {
    let target = check_and_compile(relations, &parse_data(SMALL_DATA)).target;
    let names = (0..target.space().dimension()).map(|coordinate| target.coordinate_name(coordinate));
    let mut variables: Vec<String> = names.map(|name| name.split('[').next().unwrap().to_owned()).collect();
    variables.sort();
    variables.dedup();
    assert_eq!(variables, expected, "{relations}");
}

fn has_rewrite(model: &CompiledModel, rewrite: &str) -> bool {
    model.description.rewrites.iter().any(|(name, _)| name == rewrite)
}

#[test]
fn prunes_variables_without_observed_descendants() {
    assert_sampled_variables(
        "m ~ dt(0, 1, 4); y[1] ~ dnorm(m, 1); s ~ dexp(1); new ~ dlogis(m, s); more ~ dpois(exp(-new^2))",
        &["m"],
    );
    assert_sampled_variables("r ~ dlnorm(0, 1); for (i in 1:N) { t[i] ~ dweib(2, r) }", &["r"]);
}

#[test]
fn retains_variables_that_affect_likelihood() {
    assert_sampled_variables("u ~ dunif(2, 4); y[1] ~ dnorm(0, 1) T(, u)", &["u"]);
    assert_sampled_variables("m ~ dlogis(0, 1); w ~ dt(m, 1, 4) C(1, )", &["m"]);
    assert_sampled_variables("w ~ dt(0, 1, 4); b[1] ~ dconstraint(w^3 > 0.1)", &["w"]);
    assert_sampled_variables(
        "m ~ dlogis(0, 1); t[1:2] ~ dmt(c(0, m), A, 4); A[1:2, 1] <- c(2, 1); A[1:2, 2] <- c(1, 2)",
        &["m", "t"],
    );
}

/// Returns the log density and its derivative in the only latent variable, `a`, which has a flat prior.
fn evaluate_with_derivative(relations: &str, a: f64) -> (f64, f64) {
    let mut target = compile_at_level(
        &format!("a ~ dflat(); {relations}"),
        &parse_data(SMALL_DATA),
        OptimizationLevel::PreserveLatentVariables,
    )
    .target;
    let mut gradient = [Lanes::ZERO];
    (target.log_density_and_gradient(&[Lanes::splat(a)], &mut gradient)[0], gradient[0][0])
}

#[test]
fn fuses_links_without_rounding_to_zero_or_one() {
    // ln Φ(−40) and its derivative, from the asymptotic series of Mills's ratio.
    let series = 1.0 - 1.0 / 1600.0 + 3.0 / 1600f64.powi(2) - 15.0 / 1600f64.powi(3);
    let probit = (-800.0 + (series / (40.0 * std::f64::consts::TAU.sqrt())).ln(), -40.0 / series);
    let cases = [
        ("b[2] ~ dbern(ilogit(a))", 800.0, (-800.0, -1.0)),
        ("logit(p) <- a; b[1] ~ dbin(p, 1)", -800.0, (-800.0, 1.0)),
        ("b[2] ~ dbern(exp(a) / (1 + exp(a)))", 800.0, (-800.0, -1.0)),
        ("b[2] ~ dbern(1 / (1 + exp(-a)))", 800.0, (-800.0, -1.0)),
        ("b[2] ~ dbern(phi(a))", 40.0, probit),
        ("cloglog(p) <- a; b[2] ~ dbern(p)", 7.0, (-7f64.exp(), -7f64.exp())),
        ("b[1] ~ dpois(exp(a))", -800.0, (-800.0, 1.0)),
        ("k[1] ~ dcat(c(exp(a), 1))", 800.0, (-800.0, -1.0)),
        ("k[1] ~ dordered.logit(a, c(0, 1e3))", -800.0, (-800.0, 1.0)),
    ];
    for (relations, a, expected) in cases {
        let actual = evaluate_with_derivative(relations, a);
        let is_close = |actual: f64, expected: f64| (actual / expected - 1.0).abs() < 1e-9;
        assert!(is_close(actual.0, expected.0) && is_close(actual.1, expected.1), "{relations}: {actual:?}");
    }
}

#[test]
fn differentiates_quantile_in_far_tail() {
    let evaluate = |a: f64| evaluate_with_derivative("y[1] ~ dnorm(0, qgamma(1 - exp(-a), 2, 1))", a);
    assert!((evaluate(20.0).1 - (evaluate(20.01).0 - evaluate(19.99).0) / 0.02).abs() < 1e-4);
}

#[test]
fn does_not_fuse_modified_links() {
    for probability in ["0.9 * ilogit(a)", "exp(a) / (2 + exp(a))", "exp(a) / (1 + exp(a + 1))", "0.1 + 0.5 * phi(a)"] {
        assert_sampled_variables(&format!("a ~ dnorm(0, 1); for (i in 1:N) {{ b[i] ~ dbern({probability}) }}"), &["a"]);
    }
    // Both factors may be negative, so the logarithm of their product is not a sum of logarithms.
    assert_sampled_variables("a ~ dnorm(0, 1); c ~ dnorm(a, 4); k[1] ~ dpois(a * c)", &["a", "c"]);
}

/// Simulates regression data, in which `group` has three distinct values and `x` is continuous.
fn simulate_regression_data(row_count: usize) -> Data {
    let (mut inputs, mut stream) = (parse_data(&format!("N = {row_count}")), Stream::new(1));
    inputs.insert("x", Array::vector((0..row_count).map(|_| stream.normal()).collect()));
    inputs.insert("y", Array::vector((0..row_count).map(|_| 3.0 + stream.normal()).collect()));
    inputs.insert("group", Array::vector((0..row_count).map(|row| (row % 3) as f64).collect()));
    inputs.insert("hit", Array::vector((0..row_count).map(|_| stream.below(2) as f64).collect()));
    inputs
}

/// Returns the ratio of the density's cost at 1,000 rows to its cost at 100.
fn compute_cost_ratio(row: &str) -> f64 {
    let relations = format!("a ~ dt(0, 1, 4); c ~ dt(0, 1, 4); s ~ dlnorm(0, 1); for (i in 1:N) {{ {row} }}");
    let [small_model, large_model] = [100, 1000]
        .map(|row_count| compile_at_level(&relations, &simulate_regression_data(row_count), OptimizationLevel::Full));
    check_and_compile(&relations, &simulate_regression_data(100));
    large_model.target.space().density_cost / small_model.target.space().density_cost
}

#[test]
fn compresses_rows_to_sufficient_statistics() {
    for row in [
        "y[i] ~ dnorm(a + c * x[i], s)",
        "y[i] ~ dnorm(a + c * x[i], s * (1 + group[i]))",
        "hit[i] ~ dbern(ilogit(a + c * group[i]))",
        "hit[i] ~ dpois(s * exp(x[i]))",
    ] {
        assert!(compute_cost_ratio(row) < 1.2, "{row}");
    }
}

#[test]
fn retains_rows_without_sufficient_statistics() {
    for row in ["y[i] ~ dt(a + c * x[i], s, 4)", "y[i] ~ dnorm(a, s + x[i]^2)", "hit[i] ~ dbern(ilogit(a + c * x[i]))"]
    {
        assert!(compute_cost_ratio(row) > 3.0, "{row}");
    }
}

#[test]
fn compresses_large_plate() {
    let inputs = simulate_regression_data(3500);
    for row in ["m[i] <- a + c * x[i]; y[i] ~ dnorm(m[i], s)", "hit[i] ~ dbern(ilogit(a + c * group[i] + s))"] {
        let relations = format!("a ~ dnorm(3, 1); c ~ dt(0, 99, 4); s ~ dlnorm(0, 99); for (i in 1:N) {{ {row} }}");
        assert!(has_rewrite(&check_and_compile(&relations, &inputs), "compress"), "{row}");
    }
}

#[test]
fn retains_large_plate_without_sufficient_statistics() {
    let relations = "a ~ dnorm(3, 1); c ~ dt(0, 99, 4); for (i in 1:N) { y[i] ~ dt(a + c * x[i], 1, 4) }";
    assert!(!has_rewrite(&check_and_compile(relations, &simulate_regression_data(3500)), "compress"));
}

#[test]
fn compression_preserves_state_with_probability_one() {
    let relations = "z ~ dbern(0.4); for (i in 1:2) { c[i] ~ dbin(1 - 0.3 * z, 3); y[i] ~ dt(c[i], 1, 4) }";
    let mut target =
        compile_at_level(relations, &parse_data(SMALL_DATA), OptimizationLevel::PreserveLatentVariables).target;
    let point: Vec<Lanes> = (0..3)
        .map(|coordinate| Lanes::splat(if target.coordinate_name(coordinate) == "z" { 0.0 } else { 3.0 }))
        .collect();
    assert!(target.log_density(&point)[0].is_finite());
    assert_sampled_variables(relations, &[]);
}

#[test]
fn compression_preserves_precision_of_data_with_large_mean() {
    let mut inputs = simulate_regression_data(50);
    let shifted = inputs.get("y").unwrap().unwrap().values.iter().map(|y| y + 1e7).collect();
    inputs.insert("y", Array::vector(shifted));
    let relations = "a ~ dnorm(1e7, 0.1); s ~ dlnorm(0, 1); for (i in 1:N) { y[i] ~ dnorm(a, s) }";
    let [mut as_written, mut optimized] = [OptimizationLevel::AsWritten, OptimizationLevel::PreserveLatentVariables]
        .map(|level| compile_at_level(relations, &inputs, level).target);
    let mut point = [Lanes::ZERO; 2];
    as_written.initialize_point(&mut point, 1.0, &mut Stream::new(1));
    assert!(
        (as_written.log_density(&point) - optimized.log_density(&point))
            .0
            .iter()
            .all(|difference| difference.abs() < 1e-5)
    );
}

#[test]
fn marginalizes_discrete_variables() {
    let mixture = "m[1] ~ dt(0, 1, 4); m[2] ~ dt(2, 1, 4); w ~ dbeta(2, 2)
                   for (i in 1:N) { z[i] ~ dcat(c(w, 1 - w)); y[i] ~ dnorm(m[z[i]], 2) }";
    assert_sampled_variables(mixture, &["m", "w"]);
    let occupancy = "logit(p) <- a; a ~ dnorm(0, 1); for (i in 1:N) { z[i] ~ dbern(0.6); k[i] ~ dbin(z[i] * p, 4) }";
    assert_sampled_variables(occupancy, &["a"]);
    let change_point = "c ~ dcat(rep(1, N)); a ~ dnorm(0, 1); for (i in 1:N) { k[i] ~ dpois(exp(a * step(i - c))) }";
    assert_sampled_variables(change_point, &["a"]);
    let abundance = "p ~ dbeta(2, 2); for (i in 1:N) { n[i] ~ dpois(3) T(, 12); k[i] ~ dbin(p, n[i]) }";
    assert_sampled_variables(abundance, &["p"]);
    assert_sampled_variables(&abundance.replace(" T(, 12)", ""), &["p"]);
    let hidden_states = "for (s in 1:2) { P[s, 1:2] ~ ddirch(c(2, 3)) }; z[1] ~ dcat(c(1, 1))
                         for (i in 2:N) { z[i] ~ dcat(P[z[i - 1], ]) }; for (i in 1:N) { t[i] ~ dexp(z[i]) }";
    assert_sampled_variables(hidden_states, &["P"]);
}

#[test]
fn samples_discrete_variables_with_large_joint_factor() {
    assert_sampled_variables("for (j in 1:30) { z[j] ~ dbern(0.5) }; y[1] ~ dt(sqrt(inprod(z, 1:30)), 1, 4)", &["z"]);
}

#[test]
fn marginalizes_unbounded_count_under_any_likelihood() {
    for row in [
        "n[i] ~ dpois(3); k[i] ~ dbin(p, n[i]); y[i] ~ dnorm(n[i], 1)",
        "n[i] ~ dpois(3); k[i] ~ dpois(n[i] + p)",
        "n[i] ~ dpois(2 * p); k[i] ~ dbin(1 - pow(1 - p, n[i]), 4)",
        "n[i] ~ dnegbin(0.4, 2 * p); k[i] ~ dbin(p, n[i])",
        "z[i] ~ dbern(0.7); n[i] ~ dpois(3 * z[i]); b[i] ~ dbern(1 - pow(1 - p, n[i]))",
        // The likelihood has modes at 2 and at 10.
        "n[i] ~ dpois(5); y[i] ~ dnorm((n[i] - 6)^2 - 16, p)",
    ] {
        assert_sampled_variables(&format!("p ~ dbeta(2, 2) T(0.2, ); for (i in 1:N) {{ {row} }}"), &["p"]);
    }
}

#[test]
fn marginalizes_chain_of_counts() {
    for transition in [
        "s ~ dbin(p, n); r ~ dpois(f); m <- s + r",
        "s ~ dbin(p, n); r ~ dpois(0.3 * f * n); m <- s + r",
        "m ~ dpois(f * n * exp(-0.2 * n))",
        "m ~ dbin(p, n)",
    ] {
        let priors = "p ~ dbeta(2, 2) T(0.2, 0.8); f ~ dunif(0.5, 1.5); n ~ dpois(f)";
        let relations = format!("{priors}; {transition}; k[1] ~ dbin(p, n); k[4] ~ dpois(f * m)");
        assert_sampled_variables(&relations, &["f", "p"]);
    }
}

#[test]
fn samples_coupled_unbounded_counts() {
    let row = "n[i] ~ dpois(3); k[i] ~ dbin(p, n[i] + n[1 + i %% N])";
    assert_sampled_variables(&format!("p ~ dbeta(2, 2) T(0.2, ); for (i in 1:N) {{ {row} }}"), &["n", "p"]);
}

#[test]
fn marginalizes_states_that_depend_on_summary_of_history() {
    for summary in ["prod(1 - z[1:(i - 1)])", "(1 - max(z[1:(i - 1)]))", "exp(-sum(z[1:(i - 1)]))"] {
        let relations = format!(
            "p ~ dbeta(2, 2); z[1] ~ dbern(0.3); for (i in 2:8) {{ z[i] ~ dbern(0.6 * z[i - 1] + 0.4 * p * {summary}) }}
             for (i in 1:N) {{ y[i] ~ dnorm(z[i + 3], 1) }}"
        );
        assert_sampled_variables(&relations, &["p"]);
    }
}

#[test]
fn retains_gradient_of_formula_that_is_continuous_at_its_switch() {
    for (mean, is_continuous) in [
        ("ifelse(a > 1.4, log(a / 1.4), 0)", true),
        ("ifelse(x[i] <= a, 2 * x[i], 2 * a + 3 * (x[i] - a))", true),
        ("c * step(x[i] - a) * (x[i] - a)", true),
        ("(a - c) * (a > c)", true),
        ("ifelse(a > 1.4, log(a / 1.3), 0)", false),
        ("c * step(x[i] - a) * x[i]", false),
    ] {
        let relations = format!("a ~ dlnorm(0, 1); c ~ dlogis(1, 1); for (i in 1:N) {{ y[i] ~ dt({mean}, c^2, 4) }}");
        let target = check_and_compile(&relations, &parse_data(SMALL_DATA)).target;
        assert_eq!(target.space().discontinuous.is_empty(), is_continuous, "{mean}");
    }
}

#[test]
fn marginalizes_gaussian_variables() {
    let linear_model =
        "a ~ dnorm(0, 0.1); c ~ dflat(); s ~ dunif(0, 5); for (i in 1:N) { y[i] ~ dnorm(a + c * x[i], 1 / s^2) }";
    assert_sampled_variables(linear_model, &["s"]);
    let effects = "m ~ dnorm(0, 0.1); s ~ dunif(0, 5); for (j in 1:3) { u[j] ~ dnorm(m, 1 / s^2) }
                   for (i in 1:N) { y[i] ~ dnorm(u[g[i]], 2) }";
    assert_sampled_variables(effects, &["s"]);
    let states = "r ~ dunif(-1, 1); h[1] ~ dnorm(0, 1); for (i in 2:N) { h[i] ~ dnorm(r * h[i - 1], 2) }
                  for (i in 1:N) { y[i] ~ dnorm(h[i], 3) }";
    assert_sampled_variables(states, &["r"]);
    let random_walk = "s ~ dlnorm(0, 1); h[1:N] ~ drw1(s, 1:N); for (i in 1:N) { y[i] ~ dnorm(h[i], 3) }";
    assert_sampled_variables(random_walk, &["s"]);
}

#[test]
fn samples_variables_with_non_gaussian_conditionals() {
    for row in ["dt(a, 1, 4)", "dnorm(a^2, 1)", "dnorm(a, exp(a))", "dnorm(a, 1) T(-1, )", "dnorm(max(a, 0), 1)"] {
        assert_sampled_variables(&format!("a ~ dnorm(0, 1); for (i in 1:N) {{ y[i] ~ {row} }}"), &["a"]);
    }
    assert_sampled_variables("a ~ dnorm(0, 1) T(0, ); for (i in 1:N) { y[i] ~ dnorm(a, 1) }", &["a"]);
}

#[test]
fn marginalizes_conjugate_variables() {
    assert_sampled_variables(
        "s ~ dlnorm(0, 1); for (i in 1:N) { r[i] ~ dgamma(s, 2); k[i] ~ dpois(r[i] * exp(x[i])) }",
        &["s"],
    );
    assert_sampled_variables("s ~ dlnorm(0, 1); for (i in 1:N) { p[i] ~ dbeta(s, 2); k[i] ~ dbin(p[i], 4) }", &["s"]);
    assert_sampled_variables("w[1:3] ~ ddirch(c(1, 2, 3)); for (i in 1:N) { g[i] ~ dcat(w) }", &[]);
    assert_sampled_variables("s ~ dgamma(2, 1); for (i in 1:N) { y[i] ~ dnorm(1, s) }", &[]);
    assert_sampled_variables("p ~ dunif(0, 1); for (i in 1:N) { k[i] ~ dnegbin(p, 2) }", &[]);
}

#[test]
fn samples_non_conjugate_variables() {
    assert_sampled_variables("r ~ dgamma(2, 1); for (i in 1:N) { k[i] ~ dpois(r + 0.1) }", &["r"]);
    assert_sampled_variables("r ~ dgamma(2, 1) T(, 3); for (i in 1:N) { k[i] ~ dpois(r) }", &["r"]);
    assert_sampled_variables("r ~ dgamma(2, 1); for (i in 1:N) { k[i] ~ dpois(r) T(, 5) }", &["r"]);
    assert_sampled_variables("r ~ dgamma(2, 1); t[1] ~ dunif(0, r)", &["r"]);
    assert_sampled_variables("p ~ dbeta(2, 1); for (i in 1:N) { k[i] ~ dbin(0.9 * p, 4) }", &["p"]);
    assert_sampled_variables("p ~ dbeta(2, 1); for (i in 1:N) { k[i] ~ dpois(p) }", &["p"]);
    assert_sampled_variables("w[1:3] ~ ddirch(c(1, 2, 3)); for (i in 1:N) { g[i] ~ dcat(w * c(1, 2, 1)) }", &["w"]);
}

#[test]
fn does_not_marginalize_improper_variable_whose_likelihood_can_vanish() {
    // Given z = 0, the integral over `a` is infinite.
    for relations in ["a ~ dflat(); y[1] ~ dnorm(z * a, 1)", "a ~ dhalfflat(); k[2] ~ dpois(z * a)"] {
        assert_sampled_variables(&format!("z ~ dbern(0.5); {relations}"), &["a"]);
    }
    assert_sampled_variables("z ~ dbern(0.5); a ~ dflat(); y[1] ~ dnorm(z + a, 1)", &[]);
    assert_sampled_variables("z ~ dbern(0.5); a ~ dnorm(0, 1); y[1] ~ dnorm(z * a, 1)", &[]);
}

#[test]
fn replaces_censored_values_with_interval_probability() {
    assert_sampled_variables(
        "s ~ dlnorm(0, 1); for (i in 1:N) { t[i] ~ dweib(s, 1); late[i] ~ dinterval(t[i], 1.5) }",
        &["s"],
    );
    assert_sampled_variables("s ~ dlnorm(0, 1); for (i in 1:N) { w[i] ~ dt(0, s, 4); y[i] ~ dround(w[i], 1) }", &["s"]);
    assert_sampled_variables("s ~ dlnorm(0, 1); n ~ dpois(s) T(1, ); late[2] ~ dinterval(n, 3)", &["s"]);
}

#[test]
fn truncated_censored_count_has_no_spurious_mode() {
    let relations = "u ~ dunif(0, 0.81); a ~ dscaled.gamma(1.37, 5.9)
                     for (i in 1:2) {
                       s[i] ~ dscaled.gamma(a, 3.5); r[i] ~ dscaled.gamma(s[i], 3 + s[i])
                       n[i] ~ dnegbin(u^s[i], r[i]) T(1, 5); late[2 * i] ~ dinterval(n[i], 1.37)
                     }";
    let (mut target, mut stream) =
        (compile_at_level(relations, &parse_data(SMALL_DATA), OptimizationLevel::Full).target, Stream::new(1));
    for _ in 0..5000 {
        let point = [(); 6].map(|()| Lanes::from_fn(|_| 25.0 * stream.normal()));
        let log_densities = target.log_density(&point);
        assert!(!log_densities.mask_where(|log_density| log_density > 0.0).any(), "{log_densities:?} at {point:?}");
    }
}

#[test]
fn samples_censored_value_with_other_dependents() {
    assert_sampled_variables("w ~ dweib(2, 1); late[2] ~ dinterval(w, 1.5); y[1] ~ dnorm(w, 1)", &["w"]);
    assert_sampled_variables("w ~ dt(0, 1, 4); late[2] ~ dinterval(w^3, 1.5)", &["w"]);
}

#[test]
fn does_not_draw_parent_of_marginalized_variable_from_prior() {
    // The count cannot be marginalized, so the other variables are candidates for Gibbs sampling.
    let count_model = "for (j in 1:2) { n[j] ~ dpois(3) }; y[2] ~ dt(sqrt(n[1] * n[2]), 1, 4); m ~ dt(0, 1, 4)";
    assert_sampled_variables(&format!("{count_model}; u ~ dnorm(m, 1); y[1] ~ dnorm(u, 1)"), &["m", "n"]);
    assert_sampled_variables(&format!("{count_model}; w ~ dlogis(m, 1); late[2] ~ dinterval(w, 1.5)"), &["m", "n"]);
    assert_sampled_variables(&format!("{count_model}; z ~ dbern(phi(m)); y[1] ~ dnorm(z, 4)"), &["m", "n"]);
}

#[test]
fn full_conditional_reads_variable_solved_from_sum_constraint() {
    let relations = "h[1:3] ~ drw1(1, 1:3); w ~ dlogis(h[3], 1); late[2] ~ dinterval(w, 1.5)";
    assert_sampled_variables(relations, &["h"]);
}

#[test]
fn bounds_and_sum_constraints_leave_no_support_boundary() {
    for relations in [
        "u ~ dexp(1); for (i in 1:N) { y[i] ~ dunif(-1, u) }",
        "a ~ dt(0, 1, 4); c ~ dt(0, 1, 4) T(a, ); y[1] ~ dt(a + c, 1, 4)",
        "a ~ dt(0, 1, 4); c ~ dlogis(0, 1); y[1] ~ dsum(a, c)",
    ] {
        assert!(
            !check_and_compile(relations, &parse_data(SMALL_DATA)).target.space().has_support_boundary,
            "{relations}"
        );
    }
    assert!(
        check_and_compile("u ~ dt(0, 1, 4); y[1] ~ dunif(-1, u^2)", &parse_data(SMALL_DATA))
            .target
            .space()
            .has_support_boundary
    );
}

#[test]
fn whitens_hierarchical_effects() {
    for prior in ["dnorm(m, s)", "dlnorm(m, s)", "dt(m, s, 4)", "dgamma(s, exp(m))", "dnorm(m, s) T(-1, )"] {
        let relations = format!(
            "m ~ dnorm(0, 1); s ~ dgamma(2, 1); for (j in 1:3) {{ u[j] ~ {prior} }}
             for (i in 1:N) {{ b[i] ~ dbern(ilogit(u[g[i]])) }}"
        );
        let model = check_and_compile(&relations, &parse_data(SMALL_DATA));
        assert!(has_rewrite(&model, "reparameterise") && model.target.space().standardised.len() >= 3, "{prior}");
    }
}

#[test]
fn does_not_whiten_doubly_truncated_or_fixed_effects() {
    for prior in ["dnorm(0, s) T(-1, 1)", "dnorm(0, 1)"] {
        let relations = format!(
            "s ~ dgamma(2, 1); for (j in 1:3) {{ u[j] ~ {prior} }}
             for (i in 1:N) {{ b[i] ~ dbern(ilogit(s * u[g[i]])) }}"
        );
        assert!(!has_rewrite(&check_and_compile(&relations, &parse_data(SMALL_DATA)), "reparameterise"), "{prior}");
    }
}

#[test]
fn whitening_preserves_feasible_point_of_improper_posterior() {
    for relations in [
        "a ~ dflat(); c ~ dflat(); m ~ dnorm(0, 1); u ~ dnorm(m, 1); y[1] ~ dnorm(u + 0.7 * a - 0.3 * c, exp(m))",
        "s ~ dhalfflat(); r ~ dgamma(3, s); for (j in 1:3) { w[j] ~ dgamma(2, r) }; for (i in 1:N) { g[i] ~ dcat(w) }",
    ] {
        for seed in 0..40 {
            let result = compile_model(
                &format!("model {{ {relations} }}"),
                &parse_data(SMALL_DATA),
                &CompileOptions { seed, ..CompileOptions::default() },
            );
            assert!(result.is_ok(), "{relations}, with seed {seed}");
        }
    }
}

fn format_mixture_model(prior: &str) -> String {
    format!(
        "for (j in 1:3) {{ z[j] ~ dbern(0.4); u[j] ~ {prior} }}; for (i in 1:N) {{ b[i] ~ dbern(ilogit(u[g[i]])) }}"
    )
}

#[test]
fn noncenters_separated_mixture_components() {
    for prior in ["dnorm(0, ifelse(z[j], 1, 1e4))", "dnorm(2 * z[j], 100)", "dgamma(400, 400 / (1 + 2 * z[j]))"] {
        let model = check_and_compile(&format_mixture_model(prior), &parse_data(SMALL_DATA));
        assert!(has_rewrite(&model, "reparameterise") && model.target.space().discrete_bounds.len() == 3, "{prior}");
    }
}

#[test]
fn marginalizes_indicator_of_overlapping_components() {
    let model = check_and_compile(&format_mixture_model("dnorm(z[j], ifelse(z[j], 1, 4))"), &parse_data(SMALL_DATA));
    assert!(model.target.space().discrete_bounds.is_empty());
}

#[test]
fn does_not_marginalize_pinned_variable() {
    let text = "model { r ~ dgamma(2, 1); a ~ dnorm(0, 1); k[1] ~ dpois(r); y[1] ~ dnorm(a, 1) }";
    let target = compile_model(
        text,
        &parse_data(SMALL_DATA),
        &CompileOptions { pinned: vec!["r".to_owned()], ..CompileOptions::default() },
    )
    .unwrap()
    .target;
    assert_eq!((target.space().dimension(), target.coordinate_name(0)), (1, "r".to_owned()));
}

#[test]
fn marginalizes_variables_that_are_only_compared_with_threshold() {
    let detection = "r ~ dlnorm(0, 4); psi ~ dt(0, 1, 4)
        for (i in 1:N) { z[i] ~ dbern(ilogit(psi)); t[i] ~ dexp(r); late[i] ~ dbern(z[i] * step(t[i] - 1.5) + 1 - z[i]) }";
    assert_sampled_variables(detection, &["psi", "r"]);
    let misclassified = "m ~ dt(0, 1, 4); c ~ dt(0, 4, 4)
        for (i in 1:2) { w[i] ~ dlogis(m, 2); b[i] ~ dbern(ifelse(2 * w[i] < c + x[i], 0.2, 0.7)) }";
    assert_sampled_variables(misclassified, &["c", "m"]);
    // Two thresholds, and a use beside the comparison.
    assert_sampled_variables("w ~ dlogis(0, 2); b[1] ~ dbern(0.2 + 0.3 * step(w) + 0.3 * step(w - 1))", &["w"]);
    assert_sampled_variables("w ~ dlogis(0, 2); y[1] ~ dnorm(w + step(w), 1)", &["w"]);
}

#[test]
fn marginalizes_conjugate_variables_behind_clamp() {
    let proportions = "m ~ dunif(0.3, 0.7); for (i in 1:2) { p[i] ~ dbeta(9 * m, 9 - 9 * m); k[i] ~ dbin(min(0.6, max(0.3, p[i])), 4) }";
    assert_sampled_variables(proportions, &["m"]);
    let rates = "m ~ dunif(2, 4); for (i in 1:2) { r[i] ~ dgamma(m, 2); k[i] ~ dpois(max(3 * r[i], 2.5)) }";
    assert_sampled_variables(rates, &["m"]);
    let mixture = "m ~ dunif(2, 4); z ~ dcat(c(1, 2)); p ~ dbeta(m, 3); q[1] <- 0.4; q[2] <- max(0.2, min(p, 0.5))
        k[1] ~ dbin(q[z], 3)";
    assert_sampled_variables(mixture, &["m"]);
    // The variable is also read without its clamp, and a limit is not constant.
    assert_sampled_variables("p ~ dbeta(2, 3); k[1] ~ dbin(max(0.3, p), 4); k[3] ~ dbin(p, 4)", &["p"]);
    assert_sampled_variables("p ~ dbeta(2, 3); m ~ dunif(0.1, 0.4); k[1] ~ dbin(max(m, p), 4)", &["m", "p"]);
}

#[test]
fn fixes_count_whose_probability_is_zero() {
    let relations = "p ~ dlogis(0, 1); n ~ dbin(0, 5); m ~ dbin(ilogit(p), 6); k[3] ~ dsum(n, m)";
    assert_sampled_variables(relations, &["p"]);
}

#[test]
fn separates_components_of_sampled_labels() {
    let relations = "for (j in 1:4) { m[j] ~ dnorm(j, 1); s[j] ~ dgamma(3, 2) }
        for (i in 1:2) { z[i] ~ dcat(c(1, 0, 2, 1)); y[i] ~ dnorm(m[z[i]], s[z[i]]) }";
    let data = parse_data(SMALL_DATA);
    check_and_compile(relations, &data);
    let target = compile_at_level(relations, &data, OptimizationLevel::PreserveLatentVariables).target;
    // The labels, the means and the precisions.
    assert_eq!(target.find_conditionals(&Vec::from_iter(0..target.space().dimension())).len(), 3);
}
