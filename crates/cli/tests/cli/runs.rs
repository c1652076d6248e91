use crate::*;

#[test]
fn matches_exact_coal_posterior_with_every_method() {
    let directory = TestDirectory::with_example("coal");
    for method in ["auto", "mcmc", "pmc"] {
        let results =
            directory.run_json(&format!("run {COAL_ARGUMENTS} --method {method} --seed 1 --ess 4000 --estimates"));
        for (name, expected) in [("theta", 3.0642), ("lambda", 0.9224), ("k", 40.071)] {
            assert_mean(&results, name, expected);
        }
        let change_point = results["estimates"].as_array().unwrap().iter().find(|row| row["name"] == "k").unwrap();
        assert_eq!(change_point["mode"]["value"], 41.0);
        if method == "pmc" {
            assert_within_error(&results["log_evidence"]["estimate"], &results["log_evidence"]["se"], -177.8042);
        }
    }
}

#[test]
fn runs_printed_command_of_every_example() {
    for example in essaim::EXAMPLES {
        let directory = TestDirectory::new();
        let instructions = directory.run_successfully(&format!("example {}", example.name));
        let output =
            directory.run_command(&format!("{} --seed 1", instructions.split("essaim ").nth(1).unwrap().trim()));
        let is_clean = output.status == 0 && !output.stderr.contains("does not use");
        assert!(is_clean, "{}: {}", example.name, output.stderr);
    }
}

#[test]
fn produces_same_draws_for_any_thread_count() {
    let directory = TestDirectory::with_example("occupancy");
    for method_arguments in ["--method auto", "--method mcmc --chains 20", "--method pmc"] {
        let draws = [1, 2, 7].map(|thread_count| {
            directory.run_successfully(&format!(
                "run occupancy/model.bug --data occupancy/data.json {method_arguments} --seed 2 --threads {thread_count} --out fit"
            ));
            directory.read_file("fit/draws.csv")
        });
        assert!(draws[0] == draws[1] && draws[0] == draws[2], "{method_arguments}");
    }
}

#[test]
fn records_reproducing_command_in_report() {
    let directory = TestDirectory::with_example("coal");
    let seed = directory.run_json(&format!("run {COAL_ARGUMENTS} --out fit"))["seed"].clone();
    let (command, draws) =
        (format!("run {COAL_ARGUMENTS} --out fit --json --seed {seed}"), directory.read_file("fit/draws.csv"));
    let redacted_command = command.replace("coal/", "").replace("--out fit", "--out DIR");
    assert!(directory.read_file("fit/report.html").contains(&redacted_command));
    directory.run_successfully(&command);
    assert!(directory.read_file("fit/draws.csv") == draws);
}

#[test]
fn accepts_constants_and_warns_about_nan_draws() {
    let directory = TestDirectory::new();
    directory.write_file("m.bug", "model { x ~ dnorm(0, 1); root <- sqrt(x); two <- 2 }");
    directory.assert_stderr_contains(
        "run m.bug --monitor two --monitor root --monitor x --seed 3 --out fit",
        0,
        &["root are NaN"],
    );
    assert!(directory.read_file("fit/draws.csv").contains(",2,NaN,"));
}

#[test]
fn reports_row_names_and_label_codes() {
    let directory = TestDirectory::new();
    directory.write_file("d.csv", "y,site\na,1.5,north\nb,2.5,south\nc,1.2,north\n");
    directory.write_file(
        "m.bug",
        "model { for (i in 1:3) { y[i] ~ dnorm(m[site[i]], 1) }; for (j in 1:2) { m[j] ~ dnorm(0, 1) } }",
    );
    for command_line in ["check m.bug --data d.csv", "run m.bug --data d.csv --out fit", "summary fit"] {
        directory.assert_stderr_contains(
            command_line,
            0,
            &["taken for row names", r#"site is coded 1 = "north", 2 = "south""#],
        );
    }
    assert!(directory.read_file("fit/labels.json").contains("south"));
    assert!(!directory.read_file("fit/report.html").contains("south"));
    for command_line in ["report fit --report-labels", "run m.bug --data d.csv --out fit --report-labels"] {
        directory.run_successfully(command_line);
        assert!(directory.read_file("fit/report.html").contains("south"));
    }
}

#[test]
fn prints_exact_evidence_without_standard_error() {
    let directory = TestDirectory::with_example("coal");
    assert!(
        directory
            .run_successfully(&format!("run {COAL_ARGUMENTS} --seed 1 --out fit"))
            .contains("Log evidence: -177.804 (exact)")
    );
    assert!(directory.read_file("fit/report.html").contains("<b>-177.804</b> (exact)"));
}

#[test]
fn rejects_invalid_probability_before_sampling() {
    TestDirectory::new().assert_stderr_contains("run absent.bug --estimates=95", 2, &["from 0.01 to 1"]);
}

#[test]
fn reports_truncation_of_round_table() {
    let directory = TestDirectory::with_example("binomial");
    let output =
        directory.run_command("run binomial/model.bug --data binomial/data.json --scheme local --rounds 70 --seed 1");
    assert!(output.stdout.contains("These are the first 60 of"), "{}", output.stdout);
}

#[test]
fn prints_single_observation_loo_without_standard_error() {
    let directory = TestDirectory::with_example("binomial");
    let table = directory
        .run_successfully("run binomial/model.bug --data binomial/data.json --log-likelihood --seed 1 --out fit");
    assert!(table.contains("LOO") && !table.contains("± –") && !directory.read_file("fit/report.html").contains("± –"));
}
