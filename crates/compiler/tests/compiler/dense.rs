//! Models with dense matrices: the operations and their passes against the reference interpreter.

use essaim_compiler::{CompileOptions, CompiledModel, PassOutcome};
use essaim_data::{Array, Data};
use essaim_math::{LANES, Lanes, Stream};

use crate::compile_model;
use crate::oracle::{CheckStats, check_against_reference};

/// Just above the dimension from which operations are blocks.
const SITE_COUNT: usize = 21;
const COVARIANCE: &str =
    "for (i in 1:n) { m[i] <- a; for (j in 1:n) { K[i, j] <- s * exp(-D[i, j] / r) + 0.1 * equals(i, j) } }
    a ~ dnorm(0, 1); s ~ dunif(0.5, 2); r ~ dunif(0.1, 1)";
const COUNTS: &str = "for (i in 1:n) { k[i] ~ dpois(exp(w[i] + b * y[i])) } b ~ dnorm(0, 4)";

fn build_data(site_count: usize) -> Data {
    let (mut data, mut stream) = (Data::default(), Stream::new(1));
    let sites: Vec<f64> = (0..site_count).map(|_| 3.0 * stream.uniform()).collect();
    let distances = sites.iter().flat_map(|first| sites.iter().map(move |second| (first - second).abs())).collect();
    let y: Vec<f64> = sites.iter().map(|site| site.sin() + 0.3 * stream.normal()).collect();
    let with_gaps = y.iter().enumerate().map(|(index, &value)| if index == 4 { f64::NAN } else { value });
    data.insert("n", Array::scalar(site_count as f64));
    data.insert("D", Array { extents: vec![site_count; 2], values: distances });
    data.insert(
        "Y",
        Array { extents: vec![site_count; 2], values: (0..site_count.pow(2)).map(|_| stream.normal()).collect() },
    );
    data.insert("k", Array::vector(y.iter().map(|value| (3.0 * value.exp()).round()).collect()));
    data.insert("gaps", Array::vector(with_gaps.collect()));
    data.insert("y", Array::vector(y));
    data
}

fn compile_relations(relations: &str, site_count: usize) -> CompiledModel {
    compile_model(
        &format!("model {{ {COVARIANCE}; {relations} }}"),
        &build_data(site_count),
        &CompileOptions::default(),
    )
    .unwrap()
}

#[track_caller]
fn check_relations(relations: &str, site_count: usize, draw_count: usize) {
    let (text, mut stats) = (format!("model {{ {COVARIANCE}; {relations} }}"), CheckStats::default());
    assert_eq!(
        check_against_reference(&text, &build_data(site_count), draw_count, 1, &mut stats),
        Ok(()),
        "{relations}"
    );
    assert!(stats.density_count >= LANES && stats.derivative_count > 0, "{relations}: {stats:?}");
}

#[track_caller]
fn assert_applied(model: &CompiledModel, pass: &str) {
    let mut reports = model.pass_reports.iter().filter(|report| report.pass == pass);
    assert!(reports.any(|report| matches!(report.outcome, PassOutcome::Applied(_))), "{:?}", model.pass_reports);
}

#[test]
fn operations_match_reference() {
    for relations in [
        "y ~ dmnorm(m, inverse(K))",
        "y ~ dmnorm(m, inverse(K) * (1 + a^2))",
        "y ~ dmnorm(m, K)",
        "y ~ dmt(m, inverse(K), 4)",
        "y ~ dmnorm(m, inverse(s * exp(-D)))",
        "P[1:n, 1:n] <- inverse(K); y[1] ~ dt(a + P[2, 1] + P[3, 3] + logdet(K) + 0.5 * logdet(P), 1, 4)",
        "P[1:n, 1:n] <- K %*% (D * a + Y); y[1] ~ dt(P[2, 1] - P[3, 7] + logdet(K %*% K) / n, 1, 4)",
    ] {
        check_relations(relations, SITE_COUNT, 0);
    }
}

#[test]
fn draws_from_prior() {
    for prior in ["dmnorm.vcov(m, K)", "dmnorm(m, K)"] {
        check_relations(&format!("w[1:n] ~ {prior}; y[1] ~ dt(a * s * r, 1, 4)"), SITE_COUNT, 40);
    }
}

#[test]
fn whitens_field_with_covariance_or_precision() {
    for prior in ["dmnorm(m, inverse(K))", "dmnorm(m, K)"] {
        let relations = format!("w[1:n] ~ {prior}; {COUNTS}");
        check_relations(&relations, SITE_COUNT, 0);
        let model = compile_relations(&relations, SITE_COUNT);
        assert_applied(&model, "whiten_dense_fields");
        let space = model.target.space();
        let slow_names: Vec<String> =
            space.slow_coordinates.iter().map(|&index| model.target.coordinate_name(index)).collect();
        assert_eq!((space.standardised.len(), slow_names.join(" ").as_str()), (SITE_COUNT, "s r"));
    }
}

#[test]
fn integrates_field_with_normal_likelihood() {
    for relations in [
        "w[1:n] ~ dmnorm.vcov(m, K); for (i in 2:n) { y[i] ~ dnorm(2 * w[i] + a, 3 * s) }",
        "w[1:n] ~ dmnorm(m, K); for (i in 1:n) { y[i] ~ dnorm(w[i], 3 * s) } Y[1, 1] ~ dnorm(w[2], 1)",
        "gaps ~ dmnorm(m, inverse(K))",
    ] {
        check_relations(relations, SITE_COUNT, 40);
        let model = compile_relations(relations, SITE_COUNT);
        assert_applied(&model, "marginalize_dense_fields");
        assert_eq!(model.target.space().dimension(), 3);
    }
}

#[test]
fn unrolls_quadratic_forms_of_replicates() {
    let relations = "for (row in 1:n) { Y[row, ] ~ dmnorm.vcov(m, K) }";
    check_relations(relations, SITE_COUNT, 0);
    assert_applied(&compile_relations(relations, SITE_COUNT), "unroll_replicates");
}

/// A cached factorisation, a second thread and the fast view must all leave the values unchanged.
#[test]
fn evaluations_do_not_depend_on_cache_or_threads() {
    let relations = format!("w[1:n] ~ dmnorm.vcov(m, K); {COUNTS}");
    let [mut target, mut threaded] = [(); 2].map(|()| compile_relations(&relations, 90).target);
    threaded.set_thread_count(3);
    let (space, mut stream) = (target.space().clone(), Stream::new(2));
    let [mut point, mut other, mut gradient, mut actual] = [(); 4].map(|()| vec![Lanes::ZERO; space.dimension()]);
    target.initialize_point(&mut point, 1.0, &mut stream);
    threaded.initialize_point(&mut other, 1.0, &mut stream);
    other.iter_mut().zip(&point).for_each(|(other, values)| other.0[..3].copy_from_slice(&values.0[5..]));
    threaded.log_density(&other);
    let log_density = target.log_density_and_gradient(&point, &mut gradient);
    assert_eq!((threaded.log_density_and_gradient(&point, &mut actual), &actual), (log_density, &gradient));

    let fast_log_density = threaded.get_fast_view().unwrap().log_density_and_gradient(&point, &mut actual);
    space.slow_coordinates.iter().for_each(|&index| gradient[index] = Lanes::ZERO);
    for (actual, expected) in actual.iter().zip(&gradient).chain([(&fast_log_density, &log_density)]) {
        assert!((0..LANES).all(|lane| (actual[lane] - expected[lane]).abs() < 1e-9 * (1.0 + expected[lane].abs())));
    }
}

#[test]
fn indefinite_covariance_is_undefined_in_its_lane_only() {
    let text = "model { c ~ dnorm(0, 1); y ~ dmnorm.vcov(rep(0, n), equals(D, 0) * (1 - c) + c) }";
    let mut target = compile_model(text, &build_data(SITE_COUNT), &CompileOptions::default()).unwrap().target;
    let point = [Lanes([0.5, -0.06, 0.0, -0.04, 1.1, 0.9, 0.2, 0.3])];
    let undefined = target.log_density(&point).mask_where(f64::is_nan);
    assert_eq!(Vec::from_iter(undefined.lanes()), [1, 4]);
    assert_eq!(target.find_domain_violations(&point).undefined, undefined);
}
