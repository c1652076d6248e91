//! Posteriors whose mass is far from the usual initial values, against quadrature.

use std::f64::consts::TAU;

use essaim::{Diagnostic, Fit, Method, Model, Options, Stream};

use crate::*;

const METHODS: [Method; 3] = [Method::Auto, Method::Mcmc, Method::Pmc];
/// More coordinates than one mode search takes, none of which is conjugate.
const NUISANCE_RELATIONS: &str = "for (k in 1:length(v)) { u[k] ~ dlogis(0, 1); v[k] ~ dt(u[k], 1, 4) }";

fn run_model(relations: &str, vectors: &[(&str, &[f64])], method: Method) -> Fit {
    let format_vector = |(name, values): &(&str, &[f64])| {
        format!("{name}=c({})", values.iter().map(f64::to_string).collect::<Vec<_>>().join(","))
    };
    let assignments: Vec<String> = vectors.iter().map(format_vector).collect();
    let data = parse_data(&Vec::from_iter(assignments.iter().map(String::as_str)));
    let model = Model::parse(&format!("model {{ {relations} }}")).unwrap();
    let fit = model.run(&data, &Options { method, ..build_options(1) }).unwrap();
    assert_reliable(&fit);
    fit
}

/// Returns the mean and the log integral of an unnormalized density, by the midpoint rule.
fn integrate_density(lower: f64, upper: f64, log_density: impl Fn(f64) -> f64) -> (f64, f64) {
    const POINT_COUNT: usize = 40_000;
    let spacing = (upper - lower) / POINT_COUNT as f64;
    let points = (0..POINT_COUNT).map(|index| lower + spacing * (index as f64 + 0.5));
    let samples: Vec<(f64, f64)> = points.map(|x| (x, log_density(x))).collect();
    let max = samples.iter().map(|sample| sample.1).fold(f64::NEG_INFINITY, f64::max);
    let sum_moment = |power: i32| samples.iter().map(|(x, value)| x.powi(power) * (value - max).exp()).sum::<f64>();
    (sum_moment(1) / sum_moment(0), max + (sum_moment(0) * spacing).ln())
}

/// Values with exactly this mean and standard deviation, if `row_count` is even.
fn build_rows(row_count: usize, mean: f64, std_dev: f64) -> Vec<f64> {
    (0..row_count).map(|row| if row % 2 == 0 { mean - std_dev } else { mean + std_dev }).collect()
}

#[test]
fn weighs_prior_mode_against_data_mode_and_reports_conflict() {
    let relations =
        "for (i in 1:length(y)) { y[i] ~ dnorm(mu, tau) }; mu ~ dnorm(0, 0.001); tau ~ dgamma(0.001, 0.001)";
    // The mass is near the prior, in both modes, and near the data.
    for row_count in [80, 106, 200] {
        let half_count = row_count as f64 / 2.0;
        let log_density = |mu: f64| {
            -0.0005 * mu * mu - (half_count + 0.001) * (0.001 + half_count * (64.0 + (mu - 1013.0).powi(2))).ln()
        };
        for method in METHODS {
            let fit = run_model(relations, &[("y", &build_rows(row_count, 1013.0, 8.0))], method);
            assert_mean(&fit, "mu", integrate_density(-200.0, 1100.0, log_density).0);
            assert_diagnostic!(fit, Diagnostic::PriorConflict { parameters } if parameters == &["mu"]);
        }
    }
}

#[test]
fn reports_no_conflict_with_vague_priors() {
    let relations = "for (i in 1:length(y)) { y[i] ~ dnorm(mu, 1 / (sigma * sigma)); x[i] ~ dnorm(0, tau) }
        mu ~ dnorm(0, 1e-6); sigma ~ dunif(0, 1000); tau ~ dgamma(0.001, 0.001)";
    let vectors = [("y", &build_rows(20, 1013.0, 0.01)[..]), ("x", &build_rows(20, 0.0, 0.05))];
    assert_eq!(run_model(relations, &vectors, Method::Auto).verdict().warnings, [""; 0]);
}

#[test]
fn finds_data_mode_under_heavy_tailed_prior() {
    let rows = build_rows(4, -3e6, 0.5);
    let log_cauchy = |x: f64| -(0.5 * TAU * (1.0 + x * x)).ln();
    let log_density = |mu: f64| log_cauchy(mu) + rows.iter().map(|y| log_cauchy(y - mu)).sum::<f64>();
    let (mean, log_evidence) = integrate_density(-3e6 - 100.0, -3e6 + 100.0, log_density);
    for method in METHODS {
        let fit = run_model("for (i in 1:4) { y[i] ~ dt(mu, 1, 1) }; mu ~ dt(0, 1, 1)", &[("y", &rows)], method);
        assert_mean(&fit, "mu", mean);
        assert!(fit.log_evidence().is_none_or(|evidence| (evidence.estimate - log_evidence).abs() < 4.5 * evidence.se));
    }
}

#[test]
fn finds_narrow_frequency_among_thousands_of_modes() {
    let mut stream = Stream::new(1);
    let times: Vec<f64> = (0..40).map(|_| 200.0 * stream.uniform()).collect();
    let rows: Vec<f64> = times.iter().map(|time| (43.1 * time).sin() + 0.3 * stream.normal()).collect();
    let log_density = |f: f64| times.iter().zip(&rows).map(|(time, y)| -5.0 * (y - (f * time).sin()).powi(2)).sum();
    let relations = "for (i in 1:40) { y[i] ~ dnorm(sin(f * t[i]), 10) }; f ~ dunif(0, 60)";
    for method in METHODS {
        let fit = run_model(relations, &[("y", &rows), ("t", &times)], method);
        assert_mean(&fit, "f", integrate_density(43.0, 43.2, log_density).0);
    }
}

#[test]
fn moves_between_two_roots_in_high_dimension() {
    let (mean, _) = integrate_density(-8.0, 2.0, |x| -0.05 * x * x - 50.0 * (9.0 - (x + 3.0).powi(2)).powi(2));
    // The second precision connects `x` to every other coordinate, with a negligible effect.
    for precision in ["1", "1 + 1e-9 * x * x"] {
        let nuisance = NUISANCE_RELATIONS.replace("u[k], 1", &format!("u[k], {precision}"));
        let relations = format!("y[1] ~ dnorm((x + 3)^2, 100); x ~ dnorm(0, 0.1); {nuisance}");
        let fit = run_model(&relations, &[("y", &[9.0]), ("v", &build_rows(50, 0.0, 1.0))], Method::Auto);
        assert_mean(&fit, "x", mean);
    }
}

#[test]
fn reaches_plateau_under_vague_prior() {
    let log_density = |a: f64| -0.5e-6 * a * a - 50.0 * (0.6 - 1.0 / (1.0 + (-a).exp())).powi(2);
    let (mean, _) = integrate_density(-6000.0, 6000.0, log_density);
    let relations = "y[1] ~ dnorm(ilogit(a), 100); a ~ dnorm(0, 1e-6)";
    for method in METHODS {
        assert_mean(&run_model(relations, &[("y", &[0.6])], method), "a", mean);
    }
    let vectors = [("y", &[0.6][..]), ("v", &build_rows(50, 0.0, 1.0))];
    assert_mean(&run_model(&format!("{relations}; {NUISANCE_RELATIONS}"), &vectors, Method::Auto), "a", mean);
}

#[test]
fn proposes_from_mode_of_expensive_density() {
    let mut stream = Stream::new(1);
    let x: Vec<f64> = (0..20_000).map(|_| stream.normal()).collect();
    let hits: Vec<f64> = x.iter().map(|x| f64::from(stream.uniform() * (1.0 + (-0.5 * x).exp()) < 1.0)).collect();
    let relations = "for (i in 1:length(x)) { hit[i] ~ dbern(ilogit(b * x[i])) }; b ~ dt(0, 1, 3)";
    let fit = run_model(relations, &[("x", &x), ("hit", &hits)], Method::Auto);
    assert!(fit.plan().iter().any(|sentence| sentence.ends_with("at the mode.")), "{:?}", fit.plan());

    let log_density = |b: f64| {
        let log_likelihood: f64 = x.iter().zip(&hits).map(|(x, hit)| hit * b * x - (b * x).exp().ln_1p()).sum();
        log_likelihood - 2.0 * (b * b / 3.0).ln_1p()
    };
    let (slopes, reference) = ((0..100).map(|index| 0.3 + 0.004 * f64::from(index)), log_density(0.5));
    let weighted: Vec<(f64, f64)> = slopes.map(|b| (b, (log_density(b) - reference).exp())).collect();
    let sum_moment = |power: i32| weighted.iter().map(|(b, weight)| b.powi(power) * weight).sum::<f64>();
    assert_mean(&fit, "b", sum_moment(1) / sum_moment(0));
}

#[test]
fn frees_coordinates_that_each_have_their_own_trap() {
    // The curve is the identity, except for a bump near 0 that is a deep local mode for each date.
    let text = "model {
        for (k in 1:40) { knot[k] <- ifelse(k <= 3, 10 * (k - 1), 500 * (k - 3)); level[k] <- knot[k] + 200 * (k == 2) }
        for (i in 1:16) { date[i] ~ dunif(0, 18500); y[i] ~ dnorm(interp.lin(date[i], knot, level), 1 / 80^2) }
    }";
    let (model, data) =
        (essaim::Model::parse(text).unwrap(), parse_data(&[&format!("y=c({})", ["3500"; 16].join(", "))]));
    for seed in 1..=4 {
        let fit = model.run(&data, &build_options(seed)).unwrap();
        assert_reliable(&fit);
        (1..=16).for_each(|index| assert_mean(&fit, &format!("date[{index}]"), 3500.0));
    }
}
