//! Models whose discrete variables cannot change alone, against their exact posteriors.

use essaim::{Diagnostic, Fit, Method, Model, Options};

use crate::{assert_diagnostic, assert_mean, assert_reliable, build_options, parse_data};

fn run_model(relations: &str, assignments: &[&str], monitor: &str, method: Method) -> Fit {
    let options = Options { method, monitor: vec![monitor.into()], ..build_options(1) };
    Model::parse(&format!("model {{ {relations} }}")).unwrap().run(&parse_data(assignments), &options).unwrap()
}

/// Asserts the mean of `name` by every method, and the log evidence by PMC.
#[track_caller]
fn assert_exact(relations: &str, assignments: &[&str], name: &str, mean: f64, log_evidence: f64) {
    for method in [Method::Auto, Method::Mcmc, Method::Pmc] {
        let fit = run_model(relations, assignments, name, method);
        assert_reliable(&fit);
        assert_mean(&fit, name, mean);
        if method == Method::Pmc {
            let evidence = fit.log_evidence().unwrap();
            assert!((evidence.estimate - log_evidence).abs() < 4.5 * evidence.se + 1e-6, "{evidence:?}");
        }
    }
}

#[test]
fn weighs_models_whatever_their_pseudo_priors() {
    let relations = "z ~ dbern(0.97)
        for (i in 1:20) { y[i] ~ dpois((1 - z) * a * x[i] + z * b * x[i]^2) }
        a ~ dgamma(ifelse(z, pseudo[1], 0.001), ifelse(z, pseudo[2], 0.001))
        b ~ dgamma(ifelse(z, 0.001, pseudo[3]), ifelse(z, 0.001, pseudo[4]))";
    let y = "y=c(0, 7, 1, 0, 12, 3, 0, 2, 9, 1, 0, 5, 4, 0, 1, 8, 2, 0, 3, 6)";
    let x = "x=c(1, 3.8, 0.67, 0.4, 6.8, 1.83, 0.29, 2.07, 4.13, 0.83, 1.19, 2.33, 1.39, 0.53, 1.6, 3.48, 1, 0.83, 1.39, 3.18)";
    // Both marginal likelihoods are gamma-Poisson integrals.
    for pseudo in ["pseudo=c(64, 38.7, 64, 125.2)", "pseudo=c(64, 5, 64, 900)", "pseudo=c(0.1, 0.1, 0.1, 0.1)"] {
        assert_exact(relations, &[x, y, pseudo], "z", 0.527_469_508, -42.420_269);
    }
}

#[test]
fn weighs_models_that_share_parameter() {
    let relations = "k ~ dcat(w[]); a ~ dnorm(0, 0.01); for (i in 1:4) { y[i] ~ dt(a * x[i]^k, 1 / 0.09, 4) }";
    let data = ["x=c(20, 20.2, 19.9, 20.1)", "y=c(40.1, 40.6, 39.6, 40.3)", "w=c(0.086167118, 0.913832882)"];
    // By quadrature over `a`.
    assert_exact(relations, &data, "k", 1.4, -8.846_681);
}

#[test]
fn weighs_models_with_and_without_random_effects() {
    let relations = "k ~ dcat(w[]); m ~ dnorm(0, 0.01); s ~ dunif(0, 2)
        for (j in 1:15) { u[j] ~ dnorm(0, 1 / s^2); y[j] ~ dpois(exp(m + (k - 1) * u[j])) }";
    let fit = run_model(
        relations,
        &["y=c(4, 3, 5, 1, 6, 6, 2, 3, 9, 9, 10, 4, 6, 6, 4)", "w=c(0.243745511, 0.756254489)"],
        "k",
        Method::Auto,
    );
    assert_reliable(&fit);
    // By nested quadrature.
    assert_mean(&fit, "k", 1.5);
}

#[test]
fn weighs_models_with_latent_labels() {
    let relations = "k ~ dcat(w[]); psi ~ dunif(0, 1); p[1] <- ilogit(t[1]); p[2] <- icloglog(t[2])
        for (j in 1:2) { t[j] ~ dnorm(ifelse(k == j, 0, pseudo[j]), ifelse(k == j, 1 / 9, 400)) }
        for (i in 1:40) { z[i] ~ dbern(psi); y[i] ~ dbin(z[i] * p[k], 5) }";
    let y = "y=c(0, 0, 2, 2, 3, 0, 0, 2, 2, 3, 2, 2, 2, 0, 0, 0, 2, 0, 0, 3, 0, 1, 0, 1, 0, 0, 1, 0, 0, 3, 1, 0, 1, 0, 2, 2, 2, 1, 2, 4)";
    // By quadrature over `psi` and `t`.
    assert_exact(relations, &[y, "pseudo=c(4, -5)", "w=c(0.254578212, 0.745421788)"], "k", 1.7, -58.623_813);
}

#[test]
fn moves_counts_under_precise_total() {
    // By enumeration.
    let relations = "for (i in 1:3) { n[i] ~ dpois(10) }; total ~ dnorm(inprod(size, n), 100)";
    assert_exact(relations, &["size=c(101, 103, 107)", "total=3110"], "n[1]", 9.907_594_317, -4.086_413);
    let relations = "for (i in 1:3) { n[i] ~ dpois(25) }; total ~ dsum(31 * n[1], 37 * n[2], 41 * n[3])";
    assert_exact(relations, &["total=2700"], "n[1]", 24.657_364_122, -6.662_427);
}

#[test]
fn reports_indicators_frozen_by_total() {
    let relations = "for (i in 1:16) { z[i] ~ dbern(0.5) }; total ~ dnorm(inprod(size, z), 100)";
    let size = "size=c(543, 722, 665, 545, 774, 514, 171, 291, 106, 620, 297, 565, 155, 856, 758, 251)";
    for method in [Method::Auto, Method::Mcmc] {
        let fit = run_model(relations, &[size, "total=4000"], "z[1]", method);
        assert_diagnostic!(fit, Diagnostic::Frozen { .. });
    }
}

/// A topic model whose sparse priors make the density hard once the labels are summed out.
fn build_topic_problem() -> (Model, essaim::Data) {
    let relations = "for (k in 1:3) { topic[k, 1:12] ~ ddirch(rep(0.05, 12)) }
        for (d in 1:6) {
          share[d, 1:3] ~ ddirch(rep(0.1, 3))
          for (i in 1:10) { z[d, i] ~ dcat(share[d, ]); word[10 * d + i - 10] ~ dcat(topic[z[d, i], ]) }
        }
        overlap <- inprod(share[1, ], share[2, ])";
    let words: Vec<String> = (0..60).map(|index| (1 + (index / 10 * 2 + index * index % 5) % 12).to_string()).collect();
    let data = parse_data(&[&format!("word=c({})", words.join(","))]);
    (Model::parse(&format!("model {{ {relations} }}")).unwrap(), data)
}

#[test]
fn undoes_marginalization_that_is_slower_than_gibbs_sampling() {
    let (model, data) = build_topic_problem();
    let options = Options { monitor: vec!["overlap".into()], draws: Some(400), ..build_options(1) };
    let fit = model.run(&data, &options).unwrap();
    assert!(fit.plan().iter().any(|sentence| sentence.starts_with("Collapsed Gibbs")), "{:?}", fit.plan());
    let first_half = model.run(&data, &Options { draws: Some(200), ..options }).unwrap();
    let extension = essaim::Extension { draws: Some(200), ..Default::default() };
    crate::assert_same_draws(
        &first_half.extend(&extension, &mut |_| std::ops::ControlFlow::Continue(())).unwrap(),
        &fit,
    );
}

#[test]
fn reports_plan_when_stopped_in_warm_up() {
    let ((model, data), mut warnings) = (build_topic_problem(), Vec::new());
    let mut report_count = 0;
    let mut callback = |progress: &essaim::Progress| {
        warnings = progress.warnings.to_vec();
        report_count += usize::from(progress.stage == "tuning the kernels");
        if report_count > 20 { std::ops::ControlFlow::Break(()) } else { std::ops::ControlFlow::Continue(()) }
    };
    assert!(matches!(model.run_watched(&data, &build_options(1), &mut callback), Err(essaim::Error::Cancelled)));
    let expected = ["z: discrete unknowns are summed out", "Hamiltonian Monte Carlo moves", "mixed most slowly"];
    assert!(matches!(&warnings[..], [warning] if expected.iter().all(|text| warning.contains(text))), "{warnings:?}");
}

#[test]
fn resumes_run_that_was_stopped_in_warm_up() {
    let ((model, data), directory) = (build_topic_problem(), tempfile::tempdir().unwrap());
    let options = Options { kernel: vec!["collapsed-gibbs".into()], draws: Some(50), ..build_options(1) };
    let mut stop_in_warm_up = |progress: &essaim::Progress| match progress.stage {
        "tuning the kernels" => std::ops::ControlFlow::Break(()),
        _ => std::ops::ControlFlow::Continue(()),
    };
    let stored_options = Options { out: Some(directory.path().to_owned()), ..options.clone() };
    assert!(matches!(model.run_watched(&data, &stored_options, &mut stop_in_warm_up), Err(essaim::Error::Cancelled)));
    let resumed = Fit::resume(directory.path(), &essaim::Extension::default(), &mut essaim::unwatched).unwrap();
    crate::assert_same_draws(&resumed, &model.run(&data, &options).unwrap());
}

#[test]
fn moves_counts_together_with_their_rate() {
    // In the second case, the counts are often at their bounds.
    for (prior_rate, detection) in [(0.1, 0.02), (1.5, 0.2)] {
        let relations = format!(
            "rate ~ dgamma(4, {prior_rate}) T(0.01, ); total <- sum(kept)
            for (j in 1:12) {{
              for (k in 1:2) {{ born[j, k] ~ dpois(rate) }}
              kept[j] ~ dbin(0.5, born[j, 1] + born[j, 2]); y[j] ~ dbin({detection}, kept[j])
            }}"
        );
        // Each y is Poisson with mean `detection` × rate, so the rate is gamma with shape 4 + 12.
        let mean = 16.0 / (prior_rate + 12.0 * detection);
        let options = Options {
            method: Method::Mcmc,
            monitor: vec!["rate".into(), "total".into()],
            ess: Some(4000.0),
            ..build_options(1)
        };
        let data = parse_data(&["y=c(1, 0, 2, 1, 1, 0, 3, 1, 0, 1, 2, 0)"]);
        let fit = Model::parse(&format!("model {{ {relations} }}")).unwrap().run(&data, &options).unwrap();
        assert!(fit.plan().iter().any(|sentence| sentence.contains("are rounded")), "{:?}", fit.plan());
        assert_reliable(&fit);
        assert_mean(&fit, "rate", mean);
        assert_mean(&fit, "total", 12.0 + 12.0 * (1.0 - detection) * mean);
        // The standard error of a standard deviation is about 1.2% at this ESS.
        assert!((fit.summary("rate").unwrap().sd / (0.25 * mean) - 1.0).abs() < 0.055, "{:?}", fit.summary("rate"));
    }
}
