//! Prediction from stored draws, labels, and simulation at supplied parameters.

use essaim::{Data, Extension, Fit, Method, Model, Options, PredictOptions, unwatched};

use crate::*;

const GROUP_MODEL: &str = "model {
  for (i in 1:N) { y[i] ~ dnorm(mu[i], 4); mu[i] <- u[site[i]] + b * x[i] + e[i]; e[i] ~ dnorm(0, 2) }
  for (j in 1:J) { u[j] ~ dnorm(a, 1) }
  a ~ dnorm(0, 0.1); b ~ dnorm(0, 0.1)
}";

fn build_rows(assignments: &[&str], sites: &str) -> Data {
    let mut data = parse_data(assignments);
    data.insert_text("site", sites.split(' '));
    data
}

fn fit_model(text: &str, data: &Data, monitor: &[&str], method: Method) -> Fit {
    let monitor = monitor.iter().map(ToString::to_string).collect();
    Model::parse(text).unwrap().run(data, &Options { monitor, method, ess: Some(4000.0), ..build_options(1) }).unwrap()
}

fn fit_groups(monitor: &[&str], method: Method) -> Fit {
    let data = build_rows(&["N=6", "J=3", "x=c(0, 1, 2, 3, 1, 0)", "y=c(-3, 0.6, 4.1, 0.4, -0.4, 1.8)"], "b c d b c d");
    fit_model(GROUP_MODEL, &data, monitor, method)
}

fn try_predict(fit: &Fit, data: &Data, monitor: &[&str]) -> Result<Fit, essaim::Error> {
    fit.predict(
        data,
        &PredictOptions { monitor: monitor.iter().map(ToString::to_string).collect(), seed: Some(2), out: None },
    )
}

#[track_caller]
fn assert_same_summaries(predicted: &Fit, refitted: &Fit) {
    assert_eq!(predicted.summaries().len(), refitted.summaries().len());
    for (actual, expected) in predicted.summaries().iter().zip(refitted.summaries()) {
        let is_close = (actual.mean - expected.mean).abs() <= 4.5 * actual.mcse.hypot(expected.mcse);
        assert!(is_close && (actual.sd / expected.sd - 1.0).abs() < 0.07, "{actual:?}\n{expected:?}");
    }
}

#[test]
fn matches_refit_with_missing_responses() {
    let all_rows = ["N=9", "J=4", "x=c(0, 1, 2, 3, 1, 0, 4, 1, -1)", "y=c(-3, 0.6, 4.1, 0.4, -0.4, 1.8, NA, NA, NA)"];
    let refitted = fit_model(GROUP_MODEL, &build_rows(&all_rows, "b c d b c d d a c"), &["y[7:9]"], Method::Auto);
    for method in [Method::Auto, Method::Pmc] {
        let fit = Fit::from_bytes(&fit_groups(&[], method).to_bytes().unwrap()).unwrap();
        // The new label sorts first, the held-out responses are ignored, and the counts are inferred or corrected.
        for assignments in [&["x=c(4, 1, -1)"][..], &["x=c(4, 1, -1)", "y=c(9, 9, 9)", "J=3", "N=3"]] {
            let predicted = try_predict(&fit, &build_rows(assignments, "d a c"), &[]).unwrap();
            assert_reliable(&predicted);
            assert_same_summaries(&predicted, &refitted);
        }
    }
}

#[test]
fn keeps_effects_of_unchanged_rows_and_labels() {
    let fit = fit_groups(&["a", "b", "u", "e", "mu"], Method::Auto);
    let same_rows = try_predict(&fit, &Data::default(), &["mu[2]"]).unwrap();
    assert!(
        same_rows.column("mu[2]").unwrap().iter().zip(fit.column("mu[2]").unwrap()).all(|(a, b)| (a - b).abs() < 1e-9)
    );
    let predicted = try_predict(&fit, &build_rows(&["x=0"], "a"), &["u", "mu"]).unwrap();
    assert_eq!(predicted.format_labeled_names(), ["u[b]", "u[c]", "u[d]", "u[a]", "mu"]);
    assert_eq!(predicted.column("u[3]"), fit.column("u[3]"));
    assert!(predicted.notes().contains(&"drawn where they are new: u, e".to_owned()), "{:?}", predicted.notes());
}

#[test]
fn keeps_summaries_of_fitted_covariates() {
    for (before, mean) in [
        ("", "for (i in 1:N) { mu[i] <- b * (x[i] - mean(x[])) }"),
        ("", "total <- sum(x[1:N]); center <- total / N; for (i in 1:N) { mu[i] <- b * (x[i] - center) }"),
        ("", "mu <- b * (x - mean(x))"),
        ("data { for (i in 1:N) { z[i] <- x[i] - sum(x) / length(x) } }", "for (i in 1:N) { mu[i] <- b * z[i] }"),
    ] {
        let text = format!("{before} model {{ {mean}; for (i in 1:N) {{ y[i] ~ dnorm(mu[i], 1) }}; b ~ dnorm(0, 1) }}");
        let fit = fit_model(&text, &parse_data(&["N=3", "x=c(1, 2, 6)", "y=c(-2, -1, 3)"]), &["b"], Method::Auto);
        let predicted = try_predict(&fit, &parse_data(&["x=c(4, 10)"]), &["mu"]).unwrap();
        assert!((predicted.summaries()[0].mean - fit.summaries()[0].mean).abs() < 1e-9, "{text}");
    }
}

#[test]
fn forecasts_time_series() {
    let text = "model {
      level[1] ~ dnorm(0, 1); for (t in 2:T) { level[t] ~ dnorm(level[t - 1], 4) }
      for (t in 2:T) { y[t] ~ dnorm(level[t] + 0.5 * y[t - 1], 1) }
    }";
    let fit = fit_model(text, &parse_data(&["T=4", "y=c(1, 2, 4, 5)"]), &[], Method::Auto);
    let refitted = fit_model(text, &parse_data(&["T=6", "y=c(1, 2, 4, 5, NA, NA)"]), &["y[5:6]"], Method::Auto);
    assert_same_summaries(&try_predict(&fit, &parse_data(&["T=6"]), &["y[5:6]"]).unwrap(), &refitted);
    let warnings = try_predict(&fit, &parse_data(&["y=c(3, 3, NA)"]), &["y[3]"]).unwrap().warnings().concat();
    assert!(warnings.contains("level starts anew") && warnings.contains("y[2] does not inform"), "{warnings}");
}

#[test]
fn redraws_quantities_that_no_data_inform() {
    let text = "model { y ~ dnorm(b, 100); b ~ dnorm(0, 1); forecast ~ dnorm(b * dose, 1) }";
    let fit = fit_model(text, &parse_data(&["y=1.01", "dose=1"]), &[], Method::Auto);
    assert_mean(&try_predict(&fit, &parse_data(&["dose=5"]), &["forecast"]).unwrap(), "forecast", 5.0);
}

#[test]
fn redraws_states_of_compound_distributions() {
    let text = "model { for (i in 1:N) { y[i, 1:2] ~ dOcc_s(psi[i], p) }; p ~ dbeta(1, 1) }";
    let data = parse_data(&["N=2", "psi=c(0.5, 0.5)", "y=structure(c(1, 1, 0, 1), dim = c(2L, 2L))"]);
    let fit = fit_model(text, &data, &[], Method::Auto);
    assert_mean(&try_predict(&fit, &parse_data(&["psi=c(0.3, 0.9)"]), &["y"]).unwrap(), "y[1,1]", 0.3 * 2.0 / 3.0);
}

#[test]
fn rejects_what_it_cannot_predict() {
    let (fit, new_rows) = (fit_groups(&[], Method::Auto), build_rows(&["x=c(4, 1)"], "d c"));
    assert_error_contains(
        try_predict(&fit_groups(&["a", "b"], Method::Auto), &new_rows, &[]),
        "with --monitor u added",
    );
    assert_error_contains(try_predict(&fit, &parse_data(&["x=c(4, 1)"]), &[]), "the new data lack site");
    let mut text_rows = new_rows.clone();
    text_rows.insert_text("x", ["low", "high"]);
    assert_error_contains(try_predict(&fit, &text_rows, &[]), "x holds labels, but the fit had numbers");
    let predicted = Fit::from_bytes(&try_predict(&fit, &new_rows, &[]).unwrap().to_bytes().unwrap()).unwrap();
    assert_error_contains(predicted.extend(&Extension::default(), &mut unwatched), "a prediction cannot be extended");
    assert_error_contains(try_predict(&predicted, &new_rows, &[]), "not a prediction");
}

#[test]
fn inherits_unreliability() {
    let model = Model::parse("model { y ~ dnorm(a, 1); a ~ dt(0, 1, 3) }").unwrap();
    let fit =
        model.run(&parse_data(&["y=1"]), &Options { draws: Some(100), ess: Some(1e6), ..build_options(1) }).unwrap();
    assert_eq!(try_predict(&fit, &Data::default(), &[]).unwrap().verdict().reasons, fit.verdict().reasons);
    assert!(!fit.verdict().is_reliable());
}

#[test]
fn recodes_subsets_that_read_as_numbers() {
    let (mut fitted, mut new_data) = (Data::default(), Data::default());
    fitted.insert_text("sex", ["M", "F"]);
    new_data.insert_cells("sex", vec![2], &["F", "F"]);
    assert_eq!(new_data.recode_like(&fitted).get("sex").unwrap().unwrap().values, [1.0, 1.0]);
}

#[test]
fn simulates_at_supplied_parameters() {
    let model =
        Model::parse("model { for (i in 1:2) { y[i] ~ dnorm(a + x[i], 1e6); x[i] ~ dnorm(0, 1) }; a ~ dnorm(0, 1) }")
            .unwrap();
    let data = parse_data(&["a=50", "x=c(1, 2)", "y=c(0, 0)"]);
    assert_mean(&model.simulate(&data, &build_options(1), &mut unwatched).unwrap(), "y[2]", 52.0);
    let simulation = model.simulate_data(&data, &[], Some(1)).unwrap();
    assert_eq!(simulation.data.names().collect::<Vec<_>>(), ["x", "y"]);
    assert_eq!(simulation.truth.get("a").unwrap().unwrap().values, [50.0]);
    assert!((simulation.data.get("y").unwrap().unwrap().values[0] - 51.0).abs() < 0.01);
}
