//! The diagnostics of proposals whose density is not a number.

use essaim::{Diagnostic, Method, Model, Options};

use crate::*;

fn run_model(relations: &str, method: Method) -> Fit {
    let model = Model::parse(&format!("model {{ {relations} }}")).unwrap();
    model.run(&parse_data(&["y=c(4, 6, 5, 3, 5)"]), &Options { method, ..build_options(1) }).unwrap()
}

fn warns_of_undefined_proposals(fit: &Fit) -> bool {
    fit.diagnostics().iter().any(|diagnostic| matches!(diagnostic, Diagnostic::UndefinedProposals { .. }))
}

#[test]
fn reports_arithmetic_failure_beside_posterior_mass() {
    // The difference of log-gammas tends to 0, but cannot be computed at a large argument.
    let relations = "l ~ dnorm(0, 0.001); for (i in 1:5) { y[i] ~ dpois(5 * exp(loggam(exp(l) + 1.5) - loggam(exp(l)) - 1.5 * l)) }";
    for method in [Method::Auto, Method::Pmc] {
        let fit = run_model(relations, method);
        assert!(fit.diagnostics().contains(&Diagnostic::NumericalLimit { parameters: vec!["l".into()] }), "{method:?}");
        assert!(!fit.verdict().is_reliable());
    }
}

#[test]
fn omits_warning_for_impossible_counts() {
    let relations = "n[1] ~ dpois(8); for (i in 2:5) { n[i] <- alive[i] + born[i]; alive[i] ~ dbin(0.8, n[i - 1]); born[i] ~ dpois(2) }
                     for (i in 1:5) { y[i] ~ dpois((n[i] + n[1]) / 2) }";
    let fit = run_model(relations, Method::Mcmc);
    assert!(fit.statistics().undefined > 0 && !warns_of_undefined_proposals(&fit), "{:?}", fit.diagnostics());
}

#[test]
fn warns_where_model_is_undefined() {
    let fit = run_model("a ~ dnorm(0, 1); for (i in 1:5) { y[i] ~ dnorm(sqrt(a), 0.001) }", Method::Mcmc);
    assert!(warns_of_undefined_proposals(&fit), "{:?}", fit.diagnostics());
    assert_reliable(&fit);
}
