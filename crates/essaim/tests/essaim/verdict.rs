//! The verdict by variable, and the order in which variables are shown.

use essaim::text::format_fit;
use essaim::{Diagnostic, Method, Model, Options};

use crate::*;

#[test]
fn marks_only_means_of_derived_and_predicted_scalars() {
    let model = Model::parse(
        "model {
          for (i in 1:4) { y[i] ~ dt(mu, 1, 8) }
          mu ~ dnorm(0, 0.01); total <- 1 / (mu * mu); prediction ~ dt(mu, 1, 0.5)
        }",
    );
    let (model, data) = (model.unwrap(), parse_data(&["y=c(-0.5, 0.5, -1, 1)"]));
    for method in [Method::Auto, Method::Mcmc, Method::Pmc] {
        let monitor = ["mu", "total", "prediction"].map(String::from).into();
        let fit = model.run(&data, &Options { method, monitor, ess: Some(4000.0), ..build_options(1) }).unwrap();
        assert_reliable(&fit);
        assert_diagnostic!(fit, Diagnostic::DerivedWithoutMean { parameters } if parameters == &["total", "prediction"]);
        let marks: Vec<bool> = fit.results().parameters.iter().map(|row| row.mean_reliable).collect();
        assert_eq!(marks, [true, false, false]);
        assert!(fit.summary("prediction").unwrap().median.abs() < 0.3);

        let text = format_fit(&fit, None, false, None);
        let marked_rows: Vec<bool> = text.lines().skip(1).take(3).map(|line| line.contains('*')).collect();
        assert_eq!(marked_rows, [false, true, true], "{text}");
        assert_eq!(fit.report().matches("*</mark>").count(), 2);
    }
}

#[test]
fn shows_parameters_before_states_and_missing_data() {
    let model = Model::parse(
        "model {
          for (i in 1:28) { y[i] ~ dbern(p * z[1 + (i > 14)]) }
          for (j in 1:2) { z[j] ~ dbern(psi[j]); psi[j] ~ dbeta(1, 1) }
          p ~ dbeta(1, 1); occupied_count <- sum(z)
        }",
    );
    let data = parse_data(&[&format!("y=c(0, 0, {})", ["NA"; 26].join(", "))]);
    let fit = model.unwrap().run(&data, &build_options(1)).unwrap();
    let names: Vec<String> = fit.variables().into_iter().map(|variable| variable.name).collect();
    assert_eq!(names, ["psi", "p", "occupied_count", "z", "y"]);

    // There are more scalars than plots, so the report selects among them.
    let report = fit.report();
    let find_card = |column: usize| report.find(&format!("id=\"v{column}\""));
    let first_missing_card = (6..fit.summaries().len()).filter_map(find_card).min().unwrap();
    assert!((0..4).all(|column| find_card(column).unwrap() < first_missing_card));
}
