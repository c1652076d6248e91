use essaim_report::{
    CentralLimit, Comparison, Convergence, LabelCoding, PredictiveCheck, Report, Round, StationaryDistribution,
    StepDistribution,
};
use essaim_statistics::{Chains, Dic, Estimate, Pointwise, choose_geometric_lengths, compute_gelman_rubin};

use crate::browser::load_page;
use crate::fixtures::{TestFit, simulate_ar1};

const MODEL: &str = "model {\n  # The rate changes after year k.\n  for (i in 1:n) {\n    y[i] ~ dpois(ifelse(i <= k, \
                     theta, lambda))\n  }\n  theta ~ dgamma(0.5, 1)\n}\n";

#[test]
#[ignore = "needs Chromium"]
fn renders_every_section_for_chains() {
    let fit = TestFit::with_chain_count(8).with_standard_variables(0.5);
    let (observed, means) = (simulate_ar1(60, 20, 0.0), simulate_ar1(4000, 21, 0.3));
    let compute_log_likelihood =
        |y: &f64| means.iter().map(|mean| -0.92 - 0.5 * (y - 0.13 * mean).powi(2)).collect::<Vec<_>>();
    let compute_score = |y| Pointwise::new(Chains { values: &compute_log_likelihood(y), count: 8 }.into());
    let pointwise: Vec<Pointwise> = observed.iter().map(compute_score).collect();
    let deviance: Vec<f64> = means.iter().map(|mean| 170.0 + mean * mean).collect();
    let dic = Some(Dic::from_variance(Chains { values: &deviance, count: 8 }.into()));
    let to_counts = |values: Vec<f64>| values.iter().map(|x| (1.0 + 0.5 * x).exp().floor()).collect::<Vec<_>>();
    let conditioning = "The likelihood is conditional on the group effects b.";
    let page = Report {
        title: "coal/model.bug",
        metadata: &[("Method", "MCMC".into()), ("Draws", "8 chains of 500".into()), ("Seed", "7".into())],
        reliable: true,
        variables: &fit.variables(),
        comparison: Some(Comparison {
            conditioning,
            conditioned_states: &[],
            pointwise: &pointwise,
            dic,
            plummer_dic: None,
        }),
        checks: &[
            PredictiveCheck {
                name: "y",
                observed: &observed,
                replicated: &simulate_ar1(60 * 200, 22, 0.0),
                discrete: false,
            },
            PredictiveCheck {
                name: "n",
                observed: &[99.0],
                replicated: &to_counts(simulate_ar1(200, 23, 0.0)),
                discrete: true,
            },
        ],
        plan: &["theta, lambda  conjugate gamma draws".into(), "k              exact draw among 112 values".into()],
        codings: &[LabelCoding { name: "site", labels: &["Durham", "Kent", "Fife"].map(String::from) }],
        model: MODEL,
        command: "essaim run model.bug --data coal.csv --seed 7",
        ..Report::default()
    };
    let state = load_page("chains", &page.render_html(), 1280);
    for text in ["passed their checks", conditioning, "WAIC", "DIC", "\t0.00\n", "exact draw", "Fife", "--seed 7"] {
        assert!(state.text.contains(text), "{text}");
    }
    for plot in ["Posterior", "Trace", "Running mean", "Autocorrelation", "Ranks", "Gelman-Rubin"] {
        state.find_plot(&format!("theta: {plot}"));
        state.find_plot(&format!("k: {plot}"));
    }
    assert!(state.find_plot("b[5]: Trace").saved_text.contains(&"chain (500 draws each)".into()));
    assert!(state.plots.iter().any(|plot| plot.caption == "b" && plot.y_values[1].len() == 5));
    let pair = state.find_plot("Correlation");
    assert!(["theta", "lambda"].iter().all(|&name| pair.saved_text.contains(&name.into())), "{pair:?}");

    let summary = fit.variables()[4].summary;
    assert!((state.find_plot("z: Posterior").y_values[0][1].unwrap() - summary.mean).abs() < 1e-4);
    assert!((state.find_plot("z: Running mean").y_values[2].last().unwrap().unwrap() - summary.mean).abs() < 1e-4);
    // The standard error of a first autocorrelation is √((1 − ρ²) / n).
    assert!(
        (state.find_plot("theta: Autocorrelation").y_values[0][1].unwrap() - 0.5).abs()
            < 4.0 * (0.75f64 / 4000.0).sqrt()
    );
}

#[test]
#[ignore = "needs Chromium"]
fn applies_weights_in_plots() {
    let mut log_weights: Vec<f64> = simulate_ar1(4000, 5, 0.0).iter().map(|x| 0.6 * x - 0.1 * x * x).collect();
    log_weights[0] = f64::NEG_INFINITY;
    let mut fit = TestFit::from_log_weights(&log_weights).with_standard_variables(0.0);
    fit.add_variable("partly_nan", [f64::NAN].into_iter().chain(simulate_ar1(3999, 30, 0.0)));
    let rounds = [(90.0, -178.3), (420.0, -177.75), (610.0, -177.83), (680.0, -177.8)]
        .map(|(ess, log_evidence)| Round { particles: 1000, ess, log_evidence, ..Round::default() });
    let log_evidence = Some(Estimate { estimate: -177.80421, se: 0.0031 });
    let variables = &fit.variables();
    let page = Report { title: "coal", reliable: true, variables, rounds: &rounds, log_evidence, ..Report::default() };
    let state = load_page("weighted", &page.render_html(), 500);
    assert!(state.text.contains("-177.804 ± 0.003") && !state.text.contains("R-hat"));
    assert!(!state.plots.iter().any(|plot| plot.caption.contains("Trace")));
    assert!((state.find_plot("z: Posterior").y_values[0][1].unwrap() - variables[4].summary.mean).abs() < 1e-4);
    assert!(state.find_plot("partly_nan: Running mean").y_values[2].iter().all(Option::is_some));
    for plot in ["ESS", "Log evidence", "Weights", "theta: Weight"] {
        state.find_plot(plot);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn lists_worst_of_many_variables_first() {
    let mut fit = TestFit::with_chain_count(4);
    fit.add_variable("mu", simulate_ar1(400, 0, 0.0));
    for index in 1..=5000 {
        let compute_offset = |draw: usize| if index == 4321 && draw >= 300 { 4.0 } else { 0.0 };
        let values = simulate_ar1(400, index, if index % 1000 == 0 { 0.9 } else { 0.0 });
        fit.add_variable(&format!("u[{index}]"), values.iter().enumerate().map(|(draw, x)| x + compute_offset(draw)));
    }
    let reasons = &["The chains of u[4321] disagree. Run longer, or look for a second mode.".into()];
    let page = Report { title: "many", reasons, ess_target: 100.0, variables: &fit.variables(), ..Report::default() }
        .render_html();
    assert!(page.len() < 500_000, "{} bytes", page.len());
    let state = load_page("many", &page, 1280);
    assert!(state.text.contains("Do not trust") && state.text.contains("R-hat\nu[4321]\t"));
    assert!(state.plots[0].caption.starts_with("u[4321]"));
    state.find_plot("mu: Trace");
    // The last chain lies above the rest, so it has almost none of its half below the pooled median.
    assert!(state.find_plot("u[4321]: Ranks").y_values[1][3 * 21 + 10].unwrap() < -0.45);
}

#[test]
#[ignore = "needs Chromium"]
fn escapes_markup_in_all_text() {
    let add_markup = |field: &str| format!("{field}</script><b data-injected=\"1\">&amp;'");
    let mut fit = TestFit::with_chain_count(2);
    for index in 1..=2 {
        fit.add_variable(&format!("{}[{index}]", add_markup("name")), simulate_ar1(200, index, 0.0));
    }
    let variables = fit.variables();
    let page = Report {
        title: &add_markup("title"),
        metadata: &[(&add_markup("fact"), add_markup("value"))],
        reasons: &[add_markup("reason")],
        variables: &variables,
        comparison: Some(Comparison { conditioning: &add_markup("given"), ..Comparison::default() }),
        checks: &[PredictiveCheck {
            name: &add_markup("y"),
            observed: &[1.0],
            replicated: &[1.0, 2.0],
            discrete: true,
        }],
        plan: &[add_markup("plan")],
        codings: &[LabelCoding { name: &add_markup("column"), labels: &[add_markup("group")] }],
        model: &format!("model {{ # {}\n}}", add_markup("comment")),
        command: &add_markup("command"),
        ..Report::default()
    };
    let state = load_page("markup", &page.render_html(), 1280);
    for field in "title fact value reason name given y plan column group comment command".split(' ') {
        assert!(state.text.contains(&add_markup(field)), "{field}");
    }
    assert!(state.find_plot(&add_markup("name")).saved_text.contains(&format!("{}[1]", add_markup("name"))));
    // The array's plot has its name on the axis, and that of an element on each row.
    let array = state.plots.iter().find(|plot| plot.caption == add_markup("name")).unwrap();
    assert!(array.saved_text.iter().filter(|row| row.starts_with("name</script><b d")).count() >= 2);
}

#[test]
#[ignore = "needs Chromium"]
fn renders_degenerate_draws() {
    for (chain_count, length) in [(0, 0), (1, 1), (1, 2), (2, 1), (3, 5), (700, 3), (1, 300), (4, 100)] {
        let mut fit = TestFit::with_chain_count(chain_count);
        let transforms: [fn(usize, f64) -> f64; 10] = [
            |_, _| 2.5,
            |_, _| f64::NAN,
            |draw, x| if draw == 0 { f64::INFINITY } else { x },
            |draw, _| (draw / 100) as f64,
            |draw, _| f64::from(draw == 1),
            |_, x| 1e9 + 1e-6 * x,
            |_, x| 1e-150 * x,
            |_, x| 1e150 * x,
            |_, x| 1e307 * x,
            |_, x| x.powi(-5),
        ];
        for (index, transform) in transforms.iter().enumerate() {
            let values =
                simulate_ar1(chain_count * length, 1, 0.5).into_iter().enumerate().map(|(draw, x)| transform(draw, x));
            fit.add_variable(&format!("x[{index}]"), values);
        }
        let page = Report { variables: &fit.variables(), ..Report::default() }.render_html();
        assert!(page.contains("x[9]"));
        if length == 5 || length == 100 {
            load_page("degenerate", &page, 1280).find_plot("x[9]: Trace");
        }
    }
    assert!(!Convergence::default().render_html().contains("<figure"));
}

#[test]
#[ignore = "needs Chromium"]
fn renders_all_convergence_experiments() {
    // An AR(1) process with autocorrelation 0.8 that starts at 6, whose asymptotic variance is 1.8 / 0.2.
    let simulate_chain = |seed| {
        let stationary_chain = simulate_ar1(256, seed, 0.8);
        (0..256)
            .map(|step| stationary_chain[step] + (6.0 - stationary_chain[0]) * 0.8f64.powi(step as i32))
            .collect::<Vec<_>>()
    };
    let chains: Vec<Vec<f64>> = (0..2000).map(simulate_chain).collect();
    let errors: Vec<f64> = (0..2000).map(|seed| simulate_ar1(256, seed, 0.8).iter().sum::<f64>() / 16.0).collect();
    let lengths = choose_geometric_lengths(4, 2000, 30);
    let factors = compute_gelman_rubin(Chains { values: &simulate_ar1(16_000, 1, 0.8), count: 8 }, &lengths);
    for is_discrete in [false, true] {
        let transform = |x: f64| if is_discrete { (2.0 * x).round() } else { x };
        let step_counts = [1, 4, 16, 64, 255];
        let states = step_counts.map(|step| chains.iter().map(|chain| transform(chain[step])).collect::<Vec<_>>());
        let to_distribution =
            |(step_count, values)| StepDistribution { step_count, values, distance: 0.8f64.powi(step_count as i32) };
        let independent: Vec<f64> = simulate_ar1(20_000, 2, 0.0).into_iter().map(transform).collect();
        let page = Convergence {
            title: "gaussian/model.bug",
            variable_name: "mu",
            is_discrete,
            stationary: StationaryDistribution {
                origin: "The limit comes from a long run.",
                values: &independent,
                ..StationaryDistribution::default()
            },
            chain: &simulate_ar1(20_000, 3, 0.8),
            independent_draws: &independent,
            step_distributions: &step_counts
                .into_iter()
                .zip(states.iter().map(Vec::as_slice))
                .map(to_distribution)
                .collect::<Vec<_>>(),
            suggested_warmup: Some(64),
            central_limit: CentralLimit { step_count: 256, errors: &errors, asymptotic_variance: 9.0 },
            gelman_rubin: &lengths.iter().copied().zip(factors.iter().copied()).collect::<Vec<_>>(),
            ..Convergence::default()
        };
        let state = load_page(if is_discrete { "converge-discrete" } else { "converge" }, &page.render_html(), 1280);
        assert!(state.text.contains("after 64 steps") && state.text.contains("long run"));
        for plot in ["After 1 step", "After 255 steps", "Distance", "Gelman-Rubin"] {
            state.find_plot(plot);
        }
        let average = state.find_plot("Average").y_values[1].last().unwrap().unwrap();
        assert!((average - independent.iter().sum::<f64>() / 20_000.0).abs() < 1e-3);
        let max_density =
            state.find_plot("Error").y_values[1].iter().flatten().fold(0.0, |max, &density| density.max(max));
        assert!((max_density - (9.0 * std::f64::consts::TAU).sqrt().recip()).abs() < 1e-3);
    }
}
