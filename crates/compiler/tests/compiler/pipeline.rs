//! The reports of the pass pipeline, for passes that apply and for passes that cannot.

use essaim_compiler::FailureReason::*;
use essaim_compiler::PassOutcome::{self, Applied, Disabled, Failed, NoCandidates};
use essaim_compiler::{CompileOptions, CompiledModel, OptimizationLevel, Rewrite, compile};
use essaim_data::{Data, parse_assignment};

const DATA: [&str; 3] = ["y = c(0.3, 1.9, -0.4, 2.6, 1.1)", "k = c(2, 0, 3, 1, 0)", "b = c(1, 0, 0, 1, 0)"];
const HIERARCHY: &str = "s ~ dgamma(2, 1); for (i in 1:5) { u[i] ~ dnorm(0, s); b[i] ~ dbern(ilogit(u[i])) }";

fn compile_relations(relations: &str, options: &CompileOptions) -> CompiledModel {
    let mut data = Data::default();
    for assignment in DATA {
        data.merge(parse_assignment(assignment).unwrap()).unwrap();
    }
    compile(&essaim_syntax::parse(&format!("model {{ {relations} }}")).unwrap(), &data, options).unwrap()
}

/// Asserts that `pass` has exactly one report, with this outcome and these variables.
#[track_caller]
fn assert_report(model: &CompiledModel, pass: &str, outcome: PassOutcome, variables: &[&str]) {
    let reports = model.pass_reports.iter().filter(|report| report.pass == pass);
    let actual: Vec<_> = reports.map(|report| (report.outcome, report.variables.join(" "))).collect();
    assert_eq!(actual, [(outcome, variables.join(" "))], "{pass}");
}

#[track_caller]
fn assert_default_report(relations: &str, pass: &str, outcome: PassOutcome, variables: &[&str]) {
    assert_report(&compile_relations(relations, &CompileOptions::default()), pass, outcome, variables);
}

#[test]
fn reports_applied_rewrites_with_their_variables() {
    let gaussian = "a ~ dnorm(0, 1); y[1] ~ dnorm(a, 1); new ~ dnorm(a, 1)";
    assert_default_report(gaussian, "prune", Applied(Rewrite::Prune), &["new"]);
    assert_default_report(gaussian, "marginalize_gaussian", Applied(Rewrite::MarginalizeGaussian), &["a"]);
    let conjugate = "r ~ dgamma(2, 1); k[1] ~ dpois(r)";
    assert_default_report(conjugate, "marginalize_conjugate", Applied(Rewrite::MarginalizeConjugate), &["r"]);
    let abundance = "n ~ dpois(3); k[1] ~ dbin(0.4, n)";
    assert_default_report(abundance, "marginalize_counts", Applied(Rewrite::MarginalizeCounts), &["n"]);
    let mixture = "z ~ dbern(0.5); y[1] ~ dnorm(z, 1)";
    assert_default_report(mixture, "variable_elimination", Applied(Rewrite::MarginalizeDiscrete), &["z"]);
    assert_default_report(HIERARCHY, "whiten", Applied(Rewrite::Whiten), &["u"]);
}

#[test]
fn reports_reason_for_failed_marginalization() {
    assert_default_report(HIERARCHY, "marginalize_gaussian", Failed(NotQuadratic), &["u"]);
    assert_default_report(HIERARCHY, "marginalize_conjugate", Failed(HasContinuousChildren), &["s"]);
    let shifted_rate = "r ~ dgamma(2, 1); k[1] ~ dpois(r + 0.1)";
    assert_default_report(shifted_rate, "marginalize_conjugate", Failed(NotConjugate), &["r"]);
    let coupled_labels = "for (j in 1:30) { z[j] ~ dbern(0.5) }; y[1] ~ dt(sqrt(inprod(z, 1:30)), 1, 4)";
    assert_default_report(coupled_labels, "variable_elimination", Failed(ScopeTooLarge), &["z"]);
    let count = "n ~ dpois(3e4); y[1] ~ dnorm(n / 3e4, 1)";
    assert_default_report(count, "marginalize_chains", Failed(CountsTooLarge), &["n"]);
    assert_default_report(count, "marginalize_counts", Failed(NotHypergeometric), &["n"]);
    assert_default_report(count, "variable_elimination", Failed(DomainTooLarge), &["n"]);
}

#[test]
fn reports_reason_for_failed_whitening() {
    let with_count = format!("{HIERARCHY}; n ~ dpois(3e4); y[1] ~ dnorm(n / 3e4, 1)");
    assert_default_report(&with_count, "whiten", Applied(Rewrite::Whiten), &["u"]);
    let with_labels =
        format!("{HIERARCHY}; for (j in 1:40) {{ z[j] ~ dbern(0.5) }}; y[1] ~ dt(sqrt(inprod(z, 1:40)), 1, 4)");
    assert_default_report(&with_labels, "whiten", Failed(DiscreteCoordinateRemains), &["u"]);
    let truncated = HIERARCHY.replace("dnorm(0, s)", "dnorm(0, s) T(-1, 1)");
    assert_default_report(&truncated, "whiten", Failed(NoGaussianApproximation), &["u"]);
}

#[test]
fn names_variables_that_remain_sampled_and_relation_that_is_the_cause() {
    let assert_obstacle = |relations: &str, expected: String| {
        assert_eq!(compile_relations(relations, &CompileOptions::default()).description.obstacles, [expected]);
    };
    assert_obstacle(
        "for (j in 1:2) { n[j] ~ dpois(3); k[j] ~ dbin(0.5, n[j]) }; y[2] ~ dnorm(n[1] * n[2], 1)",
        format!("n: not summed out, because {CoupledCounts} (see the relation of y[2])"),
    );
    assert_obstacle(
        "n ~ dpois(3); m ~ dnegbin(0.5, n + 1); k[1] ~ dbin(0.5, m)",
        format!("n, m: not summed out, because {NotCountChain} (see the relation of m)"),
    );
    assert_obstacle(
        &HIERARCHY.replace("dnorm(0, s)", "dnorm(0, s) T(-1, 1)"),
        format!("u: not whitened, because {NoGaussianApproximation} (see the relation of u[1])"),
    );
    assert!(compile_relations(HIERARCHY, &CompileOptions::default()).description.obstacles.is_empty());
}

#[test]
fn reports_success_and_failure_of_one_pass_separately() {
    let relations = "r ~ dgamma(2, 1); q ~ dgamma(2, 1); k[1] ~ dpois(r); k[3] ~ dpois(q)";
    let options = CompileOptions { pinned: vec!["r".to_owned()], ..CompileOptions::default() };
    let model = compile_relations(relations, &options);
    let reports = model.pass_reports.iter().filter(|report| report.pass == "marginalize_conjugate");
    let expected = [
        "marginalize_conjugate (r): not applied: a variable is pinned",
        "marginalize_conjugate (q): applied: conjugate given the rest, so they are integrated out and drawn exactly",
    ];
    assert_eq!(reports.map(ToString::to_string).collect::<Vec<_>>(), expected);
}

#[test]
fn distinguishes_disabled_passes_from_passes_without_candidates() {
    let optimized = compile_relations(HIERARCHY, &CompileOptions::default());
    let options = CompileOptions { optimization_level: OptimizationLevel::AsWritten, ..CompileOptions::default() };
    let unoptimized = compile_relations(HIERARCHY, &options);
    for pass in ["marginalize_censored", "marginalize_counts", "variable_elimination"] {
        assert_report(&optimized, pass, NoCandidates, &[]);
        assert_report(&unoptimized, pass, Disabled, &[]);
    }
    assert_report(&unoptimized, "whiten", Disabled, &[]);
}
