//! The distributions, functions and syntax of other dialects. Reference values are from SciPy.

use std::f64::consts::PI;

use essaim_compiler::OptimizationLevel;
use essaim_math::Stream;

use crate::draw_outputs;
use crate::probe::*;

/// Each distribution with arguments, a value, its log density there, and truncation bounds of substantial mass.
pub const DISTRIBUTION_CASES: [(&str, &str, f64, f64, &str); 13] = [
    ("dgev", "@0.3, @1.4, @0.2", 1.1, -1.5678799986397178, "0.5, 2"),
    ("dgev", "@0.3, @1.4, 0", 1.1, -1.4726189300575436, "0.5, 2"),
    ("dgev", "@0.3, @1.4, @-0.4", 1.1, -1.2484231423888665, "0.5, 2"),
    ("dgpar", "@0.3, @1.4, @0.2", 1.1, -0.9857537444626094, "0.5, 2"),
    ("dgpar", "@0.3, @1.4, @-0.3", 1.1, -0.7752607767947388, "0.5, 2"),
    ("dgenpar", "@1.4, @0.3, @-0.3", 1.1, -0.7752607767947388, "0.5, 2"),
    ("dpar4", "@2.5, @1.4, @0.3, @0.6", 1.1, -0.44377951095271645, "0.5, 2"),
    ("dpar3", "@1.4, @0.3, @0.6", 1.1, -0.862350340820571, "0.5, 2"),
    ("dpar2", "@2.5, @1.4, @0.3", 1.1, -1.0021294378477588, "0.5, 2"),
    ("dlomax", "@2.5, @1.4", 1.1, -1.4495462381323554, "0.5, 2"),
    ("dmouch", "@1.4", 1.1, -1.4961092271270973, "0.5, 2"),
    ("dhalfcauchy", "@1.4", 1.1, -1.2688420565574312, "0.5, 2"),
    ("dgampois", "@2.6, @1.5", 3.0, -2.091950045201992, "1, 3"),
];

const MATRICES: &str = "A = structure(c(0, 2, 4, 1), dim = c(2L, 2L)); S = structure(c(4, 2, 2, 10), dim = c(2L, 2L))
    ; U = structure(c(2, 0, 1, 3), dim = c(2L, 2L)); Q = structure(c(-0.7, 2, 0.7, -2), dim = c(2L, 2L)); v = c(1, 2)";
/// Three areas in a row, with the weights and variances of an average over the neighbours.
const MAP: &str = "adj = c(2, 1, 3, 2); C = c(1, 0.5, 0.5, 1); num = c(1, 2, 1); M = c(1, 0.5, 1); y = c(0.4, -1, 0.7)";

const VALUE_CASES: [(&str, &[f64]); 25] = [
    (
        "c(floor(-1.5), ceiling(-1.5), cube(-2), gamma(5), factorial(3), 2L, TRUE, FALSE, pi)",
        &[-2., -1., -8., 24., 6., 2., 1., 0., PI],
    ),
    ("c(log1p(1e-12), log1p(1), expm1(1e-12)) * c(1e12, 1 / log(2), 1e12)", &[1.0, 1.0, 1.0]),
    ("c(lgamma(3), lfactorial(2)) / log(2)", &[1.0, 1.0]),
    ("c(pmax(v, 1.5), pmin(v, 1.5), var(c(1, 2, 6)), inprod2(v, v))", &[1.5, 2.0, 1.0, 1.5, 7.0, 5.0]),
    ("gammap(2.5, 1.5)", &[0.3000141641213724]),
    ("c(besselI(2.5, 1.5), besselI(30, 0, 1), besselI(0, 0))", &[1.8732783888376194, 0.07314594648223727, 1.0]),
    (
        "c(besselK(2.5, 1.5), besselK(0.001, 0.3, 1), besselK(200, 40, 1))",
        &[0.091092320415614, 14.420961282245536, 4.725998905248589],
    ),
    ("stick_breaking(c(0.5, 0.2))", &[0.5, 0.1, 0.4]),
    ("c(diag(2), diag(v), diag(S))", &[1., 0., 0., 1., 1., 0., 0., 2., 4., 10.]),
    ("chol(S)", &[2.0, 0.0, 1.0, 3.0]),
    ("inverse(A)", &[-0.125, 0.25, 0.5, 0.0]),
    ("inverse.lu(A)[2, ]", &[0.25, 0.0]),
    ("c(det(A), exp(logdet(U)))", &[-8.0, 6.0]),
    ("c(solve(A, v), backsolve(U, v), forwardsolve(t(U), v))", &[0.875, 0.25, 1.0 / 6.0, 2.0 / 3.0, 0.5, 0.5]),
    ("mexp(Q)", &[0.7581643921917873, 0.6909588794520357, 0.24183560780821262, 0.30904112054796407]),
    ("log(correlation.exp(c(0, 3), c(0, 4), 0.4, 2))", &[0.0, -4.0, -4.0, 0.0]),
    ("correlation.disc(c(0, 1, 9), c(0, 0, 0), 2)[, 1]", &[1.0, 0.3910022189557706, 0.0]),
    ("c(min.bound(C, adj, num, M), max.bound(C, adj, num, M))", &[-1.0, 1.0]),
    (
        "c(cdf.exp(1, log(2)), pdf.bern(1, 0.3), dev.bern(1, exp(-1)), cdf.norm(0.5, 0, 4))",
        &[0.5, 0.3, 2.0, 0.8413447460685429],
    ),
    // A flag is R's, so the third argument is a standard deviation.
    (
        "exp(c(dnorm(0, 0, 2, log = TRUE), dnorm(0, 0, 2, 1), log(dnorm(0, 0, 2, log = FALSE)))) * sqrt(2 * pi)",
        &[0.5; 3],
    ),
    ("pexp(800, 1, lower.tail = FALSE, log.p = TRUE)", &[-800.0]),
    ("qexp(-800, 1, lower.tail = FALSE, log.p = TRUE)", &[800.0]),
    ("c(pnorm(3, m = 1, s = 2), pnorm(3, m = 1, 2))", &[0.8413447460685429; 2]),
    ("exp(dmnorm(v, v, cholesky = U, log = TRUE)) * 2 * pi", &[6.0]),
    ("exp(logdensity.cat(3, S))", &[2.0 / 18.0]),
];

/// Whether a case here calls `name`.
pub fn is_covered(name: &str) -> bool {
    let call = format!("{name}(");
    name == "car.proper"
        || DISTRIBUTION_CASES.iter().any(|case| case.0 == name)
        || VALUE_CASES.iter().any(|case| case.0.contains(&call))
}

#[test]
fn densities_and_gradients_match_reference() {
    for (name, arguments, value, expected, _) in DISTRIBUTION_CASES {
        let text = format!("x <- logdensity.{}({value}, {})", &name[1..], arguments.replace('@', ""));
        assert_close(&evaluate_x(&text, ""), &[expected], 1e-12, &text);
        let relation = format_with_latent_arguments("y", &format!("{name}({arguments})"));
        assert_gradient(&relation, &format!("y = {value}"));
    }
    // Here the shape is close enough to 0 for the series.
    assert_gradient("e ~ dnorm(0, 1); y ~ dgev(0.3, 1.4, e / 200)", "y = 1.1");
}

#[test]
fn functions_return_reference_values() {
    for (expression, expected) in VALUE_CASES {
        assert_close(
            &evaluate_x(&format!("x <- {expression}"), &format!("{MATRICES}; {MAP}")),
            expected,
            1e-10,
            expression,
        );
    }
}

#[test]
fn differentiates_matrix_functions() {
    for formula in [
        "inverse(A + a)[1, 2]",
        "det(A * a + b)",
        "mexp(Q * exp(a))[1, 2]",
        "besselK(2 + a, 1 + b)",
        "besselI(2 + a, 1 + b)",
    ] {
        assert_gradient(
            &format!("a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dnorm({formula} + b, 1)"),
            &format!("{MATRICES}; y = 1"),
        );
    }
    // The entries of this matrix are latent, and its upper triangle differs from the lower.
    let identity = evaluate_x(
        "a ~ dnorm(0, 1); B <- S + U * exp(a); y ~ dnorm(a, 1); x <- inverse(B) %*% B",
        &format!("{MATRICES}; y = 1"),
    );
    assert_close(&identity, &[1.0, 0.0, 0.0, 1.0], 1e-12, "inverse");
}

#[test]
fn parameterizations_match_their_definitions() {
    let precision =
        "for (i in 1:3) { for (j in 1:3) { P[i, j] <- exp(a) * (equals(i, j) / M[i] - b * equals(abs(i - j), 1)) } }
        y ~ dmnorm(mu, P)";
    let cases = [
        ("v ~ dmnorm(mu[1:2], cholesky = U * exp(a), prec_param = 0)", "v ~ dmnorm.vcov(mu[1:2], S * exp(2 * a))"),
        ("v ~ dmvt(mu[1:2], scale = S * exp(a), df = 4)", "v ~ dmt(mu[1:2], inverse(S) * exp(-a), 4)"),
        ("S ~ dwishart(cholesky = U * exp(a), df = 4 + b, scale_param = 0)", "S ~ dwish(S * exp(2 * a), 4 + b)"),
        ("y ~ car.proper(mu, C, adj, num, M, exp(a), b)", precision),
        ("y ~ car.proper(adj, C, num, mu, M, exp(a), b)", precision),
        ("y ~ dcar_proper(mu, adj = adj, num = num, tau = exp(a), gamma = b)", precision),
        (
            "v[1:2] ~ spatial.exp(mu[1:2], c(0, 3), c(0, 4), exp(a), 0.2, 1)",
            "v ~ dmnorm.vcov(mu[1:2], exp(diag(2) - 1 - a))",
        ),
        (
            "v[2] ~ dmstate(v[1], exp(a), Q); y[1] ~ dnorm(b, 1)",
            "v[2] ~ dcat(c(1 - p, p)); p <- 0.7 / 2.7 * (1 - exp(-2.7 * exp(a))); y[1] ~ dnorm(b, 1)",
        ),
        (
            "if (v[1] > 1) y[1] ~ dexp(1) else if (v[2] > 1) { y[2] ~ dnorm(a, 1) } else { y[3] ~ dnorm(b, 1) }",
            "y[2] ~ dnorm(a, 1)",
        ),
    ];
    for (relation, reference) in cases {
        let [text, reference] = [relation, reference]
            .map(|text| format!("a ~ dnorm(0, 1); b ~ dunif(-1, 1); mu <- 0 * a + c(1, 2, 3) * b; {text}"));
        assert_same_posterior(&text, &reference, &format!("{MATRICES}; {MAP}"), 1e-9);
    }
}

/// The likelihood of a model whose latent variables are all summed out.
fn compute_likelihood(text: &str, data: &str) -> f64 {
    let mut model = try_compile(text, data, &[], OptimizationLevel::Full).unwrap_or_else(|errors| panic!("{errors}"));
    assert_eq!(model.target.space().dimension(), 0, "{text}");
    model.target.log_density(&[])[0].exp()
}

#[test]
fn ecological_distributions_sum_out_their_states() {
    let transitions = "P = structure(c(0.9, 0.2, 0.1, 0.8), dim = c(2L, 2L)); G = structure(c(0, 1, 1, 0, 1, 1, 0, 0), dim = c(2L, 2L, 2L))";
    let cases = [
        ("y[1:3] ~ dOcc_s(probOcc = 0.6, probDetect = 0.5, len = 3)", "y = c(0, NA, 0)", 0.4 + 0.6 * 0.25),
        ("y[] ~ dOcc_v(0.6, p[2:3], 2)", "y = c(1, 0); p = c(0, 0.3, 0.2)", 0.6 * 0.3 * 0.8),
        (
            "y[2:4] ~ dCJS_vv(s[2:3], p[2:4], len = 3)",
            "y = c(0, 1, 1, 0); s = c(0, 0.8, 0.7); p = c(0, 0, 0.5, 0.4)",
            0.8 * 0.5 * (1.0 - 0.7 * 0.4),
        ),
        (
            "y[1:2] ~ dHMM(c(1, 0), probObs = P[1:2, 1:2], probTrans = 1 - P, len = 2)",
            "y = c(1, 2)",
            0.9 * (0.1 * 0.1 + 0.9 * 0.8),
        ),
        ("y[1:3] ~ dDHMM(c(1, 0), P, G[, , 1:2], 3)", "y = c(1, 2, 2)", 0.9 * 0.8 * 0.1),
        (
            "y[1:2, 1:2] ~ dDynOcc_ssv(0.6, 0.7, 0.2, p[1:2], start = c(1, 2), end = c(2, 2))",
            "y = structure(c(1, 1, 0, 0), dim = c(2L, 2L)); p = c(0.5, 0.4)",
            0.6 * 0.25 * (1.0 - 0.7 * 0.4),
        ),
        ("y[1:2] ~ dNmixture_s(2, 0.5, Nmin = -1, Nmax = -1, len = 2)", "y = c(1, 0)", 0.5 * (-1.5f64).exp()),
        ("y ~ dNmixture_BNB_oneObs(2, 1, 0.5)", "y = 1", 0.25),
        ("y[1:2] ~ dBetaBinom_v(3, c(1, 2), c(1, 1), 2)", "y = c(2, 3)", 0.25 * 0.4),
    ];
    for (text, data, expected) in cases {
        assert_close(&[compute_likelihood(text, &format!("{data}; {transitions}"))], &[expected], 1e-10, text);
    }
    assert_rejected(
        "y[1:3] ~ dOcc_v(0.5, p[1:2])",
        "y = c(0, 1, 0); p = c(0.1, 0.2, 0.3)",
        &["there are 2 values, and 3 are needed"],
    );
    assert_rejected("y[1] ~ dOcc_s(0.5, 0.5)", "y = c(0, 1)", &["must have one range"]);
    assert_rejected("y[1:2] ~ dCJS_ss(0.5)", "y = c(1, 1)", &["dCJS_ss is not given probCapture"]);
}

#[test]
fn lkj_correlations_have_their_variance() {
    let mut model = compile_as_written("U[1:4, 1:4] ~ dlkj_corr_cholesky(1.5, 4); x <- t(U) %*% U", "", &["x"]);
    let (mut stream, mut mean_squares, batch_count) = (Stream::new(1), [0.0; 16], 1000);
    for _ in 0..batch_count {
        for (mean, entry) in mean_squares.iter_mut().zip(draw_outputs(&mut model, &[], &mut stream)) {
            *mean += (entry * entry).sum() / f64::from(8 * batch_count);
        }
    }
    // Each correlation has the variance 1 / (2 eta + p − 1). The tolerance is 4.5 standard errors.
    let expected: Vec<f64> = (0..16).map(|offset| if offset % 5 == 0 { 1.0 } else { 1.0 / 6.0 }).collect();
    assert_close(&mean_squares, &expected, 0.056, "squared correlations");
}

#[test]
fn multivariate_car_has_its_quadratic_form() {
    let text = "F[1:2, 1:3] ~ mv.car(adj[], w[], num[], S[, ]); d <- F[, 2] - F[, 1]; e <- F[, 3] - F[, 2]
        x <- c(d %*% S %*% d + e %*% S %*% e - 4 * g[1] - 9 * g[2], sum(F[1, ]), sum(F[2, ]))
        for (k in 1:2) { g[k] <- sum((F.field[k, 2:3] - F.field[k, 1:2])^2) }";
    assert_close(&evaluate_x(text, &format!("{MATRICES}; {MAP}; w = c(1, 1, 1, 1)")), &[0.0; 3], 0.0, "mv.car");
}

#[test]
fn mutual_bounds_give_a_uniform_prior() {
    let likelihood = "y ~ dnorm(a[1] + 2 * a[2] + a[3], 1)";
    let reference = format!(
        "a[1] ~ dflat() C(0, a[2]); a[2] ~ dflat() C(a[1], 3); a[3] ~ dflat() C(-1, a[2]); {likelihood}; z ~ dloglik(-log(a[2] + 1)); implied ~ dconstraint(a[1] <= 3)"
    );
    for priors in
        ["a[1] ~ dunif(0, a[2]); a[2] ~ dunif(a[1], 3)", "a[1] ~ dflat() T(0, a[2]); a[2] ~ dflat() T(a[1], 3)"]
    {
        // The third element is not part of the cycle, so it keeps its normalising constant.
        assert_same_posterior(
            &format!("{priors}; a[3] ~ dunif(-1, a[2]); {likelihood}"),
            &reference,
            "y = 2; implied = 1",
            1e-9,
        );
    }
    assert_rejected("a ~ dunif(0, b); b ~ dnorm(a, 1)", "", &["defined in terms of itself"]);
}

#[test]
fn mutual_bounds_keep_every_coordinate_in_their_common_range() {
    let text = "x[1] ~ dunif(x[2], 9000); x[2] ~ dunif(max(x[3], x[4]), x[1]); x[3] ~ dunif(5000, x[2])
        x[4] ~ dunif(6000, x[2]); y ~ dnorm(sum(x), 1e-6)";
    let x = evaluate_x(text, "y = 30000");
    assert!(
        (5000.0..x[1]).contains(&x[2]) && (6000.0..x[1]).contains(&x[3]) && (x[1]..9000.0).contains(&x[0]),
        "{x:?}"
    );
}

#[test]
fn interpolates_long_table_as_it_does_each_segment() {
    // Some points lie beyond each end. Knots that are not constants take the unrolled form.
    let [table, segments] = ["0", "1e-300 * a[1]"].map(|offset| {
        format!(
            "for (k in 1:40) {{ knot[k] <- k^2 / 1600 - 0.5; level[k] <- sin(k) + {offset} }}
            for (j in 1:4) {{ a[j] ~ dnorm(0, 1); y[j] ~ dnorm(interp.lin(j * a[j], knot, level), 1) }}
            z ~ dnorm(a[1] + interp.lin(0.1, knot, level), 1)"
        )
    });
    assert_same_posterior(&table, &segments, "y = c(1, 0, -1, 2); z = 0", 1e-9);
}

#[test]
fn multibugs_distributions_match_their_expansions() {
    let prior = "a ~ dgamma(2, 2); b ~ dgamma(3, 1)";
    let [actual, expected] = ["dpois.conv(c(a, b))", "dpois(a + b)"].map(|count| format!("{prior}; y ~ {count}"));
    assert_same_posterior(&actual, &expected, "y = 3", 1e-12);
    let [actual, expected] =
        ["rand.walk(a)", "drw1(a, 1:4)"].map(|walk| format!("{prior}; u[2:5] ~ {walk}; y ~ dnorm(u[3], b)"));
    assert_same_posterior(&actual, &expected, "y = 3", 1e-12);
}

#[test]
fn rejects_unsupported_names_with_alternatives() {
    assert_rejected("z[1:3] ~ dCRP(1, size = 3)", "", &["dCRP is not supported", "stick_breaking"]);
    assert_rejected("a ~ dnorm(0, 1); if (a > 0) { x <- 1 }", "", &["must be fixed by the data", "ifelse"]);
    assert_rejected("x <- exp(1, log = TRUE)", "", &["no argument called log"]);
    assert_rejected(
        "y ~ car.proper(y, c(1, 1, 1, 1), adj, num, M, 1, 0.5)",
        MAP,
        &["C[2,1] M[1] must equal C[1,2] M[2]"],
    );
}
