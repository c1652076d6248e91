use crate::*;

#[test]
fn lists_inapplicable_race_entrants() {
    let directory = TestDirectory::with_example("coal");
    let race = directory
        .run_json(&format!("race {COAL_ARGUMENTS} --with auto --with slice --with pmc --with nuts:k --seed 1"));
    assert!(race["agree"] == true && race["entrants"].as_array().unwrap().len() == 3);
    assert_eq!(race["refused"][0][0], "nuts:k");
    assert_mean(&race["entrants"][1], "k", 40.071);
}

#[test]
fn converges_to_binomial_marginal_under_sum_constraint() {
    let directory = TestDirectory::new();
    directory.write_file("m.bug", "model { for (i in 1:3) { x[i] ~ dpois(i) }; s ~ sum(x) }");
    let convergence = directory.run_json("converge m.bug --set s=20 --monitor x --seed 2");
    assert!(convergence["variable"] == "x[3]" && convergence["limit"]["exact"] == true);
    assert!(
        (to_f64(&convergence["limit"]["mean"]) - 10.0).abs() + (to_f64(&convergence["limit"]["variance"]) - 5.0).abs()
            < 1e-9
    );
    assert!(to_f64(&convergence["laws"][0]["distance"]) > 0.2 && to_f64(&convergence["suggested_warmup"]) > 4.0);
    // The mean square of 2000 normal errors has a relative error of 3%, and the asymptotic variance about twice that.
    assert!((to_f64(&convergence["error_variance"]) / to_f64(&convergence["asymptotic_variance"])).ln().abs() < 0.3);
    assert!(directory.read_file("converge.html").contains("x[3]"));
}

#[test]
fn reports_unconverged_kernel() {
    let directory = TestDirectory::with_example("binomial");
    let command_line = "converge binomial/model.bug --data binomial/data.json --monitor p --steps 64 --seed 3";
    assert_eq!(directory.run_json(&format!("{command_line} --proposal 'p ~ dunif(0, 1)'"))["limit"]["exact"], true);
    directory.assert_stderr_contains(
        &format!("{command_line} --proposal 'p ~ dnorm(p, 1e10)'"),
        3,
        &["did not reach its limit"],
    );
}

#[test]
fn rejects_invalid_page_name_before_reading_model() {
    TestDirectory::new().assert_stderr_contains(
        "converge absent.bug --monitor p --out plots.txt",
        2,
        &["must end in .html"],
    );
}

#[test]
fn reports_unreliable_stationary_distribution_on_page() {
    let directory = TestDirectory::new();
    directory.write_file("m.bug", "model { heavy_tailed ~ dpar(0.5, 1) }");
    directory.assert_stderr_contains(
        "converge m.bug --monitor heavy_tailed --steps 16 --seed 1",
        3,
        &["in the limit's run", "no mean"],
    );
    let page = directory.read_file("converge.html");
    assert!(page.contains("banner failed") && page.contains("no mean"));
}

#[test]
fn recovers_parameter_from_simulated_data() {
    let directory = TestDirectory::new();
    directory.write_file(
        "m.bug",
        "model { for (i in 1:n) { for (j in 1:2) { y[i, j] ~ dnorm(mu * j, 1) } }; mu ~ dunif(10, 20) }",
    );
    assert_mean(
        &directory.run_json("simulate m.bug --set n=200 --write-data y.json --write-truth truth.json --seed 4"),
        "mu",
        15.0,
    );
    let truth: Value = serde_json::from_str(&directory.read_file("truth.json")).unwrap();
    let row = &directory.run_json("run m.bug --data y.json --seed 5")["parameters"][0];
    assert!(to_f64(&row["sd"]) < 0.04);
    assert_within_error(&row["mean"], &row["sd"], to_f64(&truth["mu"]));
    directory.assert_stderr_contains("simulate m.bug --set n=200 --write-data y.json", 1, &["cannot write y.json"]);

    directory.write_file("missing.json", r#"{"n": 2, "y": [[0, null], [0, 0]]}"#);
    directory.run_successfully("simulate m.bug --data missing.json --write-data resimulated.json --seed 6");
    let resimulated: Value = serde_json::from_str(&directory.read_file("resimulated.json")).unwrap();
    assert!(resimulated["y"][0][1].is_null() && to_f64(&resimulated["y"][1][1]) > 15.0);
}
