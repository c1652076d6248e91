//! The options with which published experiments are rerun, setting for setting.

use crate::*;

const COAL_LOG_EVIDENCE: f64 = -177.8042;

fn format_random_walks(std_dev: f64) -> String {
    ["theta", "lambda"].map(|name| format!("--proposal '{name} ~ dnorm({name}, sd={std_dev}) T(0,)'")).join(" ")
}

#[test]
fn reports_evidence_that_narrow_proposal_underestimates() {
    let command_line =
        format!("run {COAL_ARGUMENTS} --scheme local --particles 500 {} --seed 1", format_random_walks(0.1));
    TestDirectory::with_example("coal").assert_stderr_contains(&command_line, 3, &["independent estimate"]);
}

#[test]
fn converges_from_first_population_with_conditional_change_point() {
    let directory = TestDirectory::with_example("coal");
    directory.write_file("inits.json", r#"{"theta": 9, "lambda": 6, "k": 100}"#);
    let options = "--inits inits.json --scheme local --kernel gibbs:k --particles 500 --rounds 60 --seed 1 --out fit";
    let results = directory.run_json(&format!("run {COAL_ARGUMENTS} {options} {}", format_random_walks(0.5)));
    assert_mean(&results, "k", 40.071);
    assert_within_error(&results["log_evidence"]["estimate"], &results["log_evidence"]["se"], COAL_LOG_EVIDENCE);

    let rounds = results["rounds"].as_array().unwrap();
    assert!(rounds.len() == 60 && rounds.iter().all(|round| round["particles"] == 500));
    assert!(to_f64(&rounds[0]["means"][0]) > 6.0, "{}", rounds[0]);
    assert_eq!(results["draws"], 500 * rounds.iter().filter(|round| round["kept"] == true).count());
    assert!(directory.read_file("fit/report.html").contains("Mean of theta"));
}

#[test]
fn draws_exact_particle_count_with_every_scheme() {
    let directory = TestDirectory::with_example("coal");
    for (scheme, expected_count) in [("mixture", 301), ("importance", 903), ("rao-blackwell", 903)] {
        let output = directory
            .run_command(&format!("run {COAL_ARGUMENTS} --scheme {scheme} --particles 301 --rounds 3 --seed 1 --json"));
        let results: Value = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!(results["draws"], expected_count, "{scheme}");
        assert_mean(&results, "theta", 3.0642);
    }
}

#[test]
fn rejects_other_kernels_in_local_scheme() {
    let command_line = format!("run {COAL_ARGUMENTS} --scheme local --kernel slice:theta");
    TestDirectory::with_example("coal").assert_stderr_contains(&command_line, 2, &["no kernel but gibbs"]);
}

#[test]
fn draws_variance_from_inverse_gamma_conditional() {
    let directory = TestDirectory::new();
    for dispersion in ["1 / sigma2", "var = sigma2", "sd = sqrt(sigma2)", "pow(sigma2, -1)"] {
        let model = format!("model {{ for (i in 1:4) {{ y[i] ~ dnorm(1, {dispersion}) }}; sigma2 ~ dinvgamma(4, 3) }}");
        directory.write_file("m.bug", &model);
        // The posterior has shape 4 + 4 / 2 and scale 3 + 6 / 2.
        assert_mean(&directory.run_json("run m.bug --set 'y=c(0, 1, 2, 3)' --kernel gibbs --seed 1"), "sigma2", 1.2);
    }
    directory.write_file("m.bug", "model { y ~ dnorm(1, sd = sigma); sigma ~ dinvgamma(4, 3) }");
    directory.assert_stderr_contains("run m.bug --set y=0 --kernel gibbs", 1, &["sigma"]);
}

#[test]
fn does_not_thin_fixed_draws_of_user_kernel() {
    let directory = TestDirectory::with_example("binomial");
    let command_line = "run binomial/model.bug --data binomial/data.json --proposal 'p ~ dunif(0, p + 1)' --seed 1";
    assert_eq!(directory.run_json(&format!("{command_line} --draws 5000"))["thin"], 1);
    assert!(directory.run_successfully(command_line).contains("one iteration in"));
}

#[test]
fn races_entrants_with_own_options_over_sizes() {
    let directory = TestDirectory::with_example("binomial");
    let entrants = "--with gibbs --with 'local; particles=300; rounds=9; proposal=p ~ dbeta(4, 6)' --with pmc";
    let command_line = format!("race binomial/model.bug --data binomial/data.json {entrants} --seed 1");
    let series = directory.run_json(&format!("{command_line} --proposal 'p ~ dunif(0, p + 1)' --vary n=100,120"));
    for (race, expected) in series["races"].as_array().unwrap().iter().zip([40.0 / 102.0, 40.0 / 122.0]) {
        assert_eq!(race["entrants"].as_array().unwrap().len(), 3);
        race["entrants"].as_array().unwrap().iter().for_each(|entrant| assert_mean(entrant, "p", expected));
        assert!(to_f64(&race["entrants"][1]["ess"]) < 2700.0);
    }
    directory.assert_stderr_contains(&format!("{command_line} --vary size=1"), 2, &["to vary \"size\""]);
    directory.assert_stderr_contains(&format!("{command_line} --with 'pmc; speed=1'"), 2, &["no option \"speed\""]);
}

#[test]
fn tabulates_gelman_rubin_factor_for_given_chains_and_lengths() {
    let directory = TestDirectory::with_example("fermi-poisson");
    let inputs = "fermi-poisson/model.bug --data fermi-poisson/data.json --monitor x --replicates 200 --seed 1";
    let results = directory.run_json(&format!("converge {inputs} --chains 3 --length 5000 --lengths 10,5000"));
    assert_eq!(results["chain"].as_array().unwrap().len(), 5000);
    let table = &results["gelman_rubin"];
    assert_eq!([&table[0][0], &table[1][0]], [10, 5000]);
    assert!(to_f64(&table[1][1]) < 1.05);
}
