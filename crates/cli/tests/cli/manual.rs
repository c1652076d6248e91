//! Checks the pages under `docs/` against the executable.

use std::path::Path;

use crate::*;

const DOCS_DIRECTORY: &str = "../../docs";

fn read_page(name: &str) -> String {
    fs::read_to_string(Path::new(DOCS_DIRECTORY).join(name)).unwrap()
}

/// Returns each substring of `text` between the delimiters `open` and `close`.
fn extract_delimited<'a>(text: &'a str, open: &str, close: &str) -> Vec<&'a str> {
    let matches: Vec<&str> = text.split(open).skip(1).map(|rest| rest.split_once(close).unwrap().0).collect();
    assert!(!matches.is_empty(), "the delimiter {open} is missing");
    matches
}

#[test]
#[cfg(unix)]
fn runs_documented_commands() {
    for name in ["commands.md", "reweighting.md", "tutorial.md"] {
        let (directory, script) = (TestDirectory::new(), extract_delimited(&read_page(name), "```sh", "```").concat());
        let output = Command::new("sh")
            .args(["-exc", &format!("essaim() {{ \"$ESSAIM\" \"$@\"; }}\n{script}")])
            .env("ESSAIM", env!("CARGO_BIN_EXE_essaim"))
            .current_dir(&directory.0)
            .output()
            .unwrap();
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn matches_exact_tutorial_results() {
    let tutorial = read_page("tutorial.md");
    let rows: Vec<&str> = tutorial.lines().filter(|line| line.starts_with("| `")).collect();
    assert_eq!(rows.len(), 9);
    for row in rows {
        let cells: Vec<&str> = row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
        let (example, variable, mean, log_evidence) = (cells[1], cells[2], cells[3], cells[6]);
        let (directory, data) =
            (TestDirectory::with_example(example), essaim::Example::named(example).unwrap().data_file);
        for method in ["auto", "mcmc", "pmc"] {
            let fit = directory
                .run_json(&format!("run {example}/model.bug --data {example}/{data} --method {method} --seed 1"));
            assert_mean(&fit, variable, mean.parse().unwrap());
            if method == "pmc" {
                let evidence = &fit["log_evidence"];
                assert_within_error(&evidence["estimate"], &evidence["se"], log_evidence.parse().unwrap());
            }
        }
    }
}

#[test]
fn samples_likelihood_without_evidence_under_flat_prior() {
    let directory = TestDirectory::new();
    directory.write_file("m.bug", "model { y ~ dpois(rate); rate ~ dhalfflat() }");
    let fit = directory.run_json("run m.bug --set y=4 --method pmc --seed 1");
    assert_mean(&fit, "rate", 5.0);
    assert!(fit["log_evidence"].is_null() && fit["evidence_note"].is_string());
}

#[test]
fn runs_models_of_definitions_page() {
    let directory = TestDirectory::new();
    for model in extract_delimited(&read_page("definitions.md"), "```bugs", "```") {
        directory.write_file("m.bug", model);
        directory.run_successfully("run m.bug --set 'y=c(3, 8, 26)' --set 'x=c(1, 2, 3)' --seed 1");
    }
}

#[test]
fn predicts_with_labels() {
    let directory = TestDirectory::new();
    let model = "model { for (i in 1:N) { y[i] ~ dpois(rate[site[i]]) }; for (j in 1:J) { rate[j] ~ dgamma(2, 1) } }";
    directory.write_file("m.bug", model);
    directory.write_file("old.csv", "site,y\nnorth,0\nsouth,10\n");
    directory.write_file("new.csv", "site\nsouth\neast\nsouth\n");
    assert_mean(
        &directory.run_json("run m.bug --data old.csv --set N=2 --set J=2 --seed 1 --out fit --labels"),
        "rate[south]",
        6.0,
    );
    let prediction =
        directory.run_json("predict fit --data new.csv --monitor y --monitor rate --labels --seed 1 --out new");
    for (name, mean) in [("y[1]", 6.0), ("y[2]", 2.0), ("y[3]", 6.0), ("rate[north]", 1.0), ("rate[east]", 2.0)] {
        assert_mean(&prediction, name, mean);
    }
    assert!(!(directory.read_file("new/summary.json") + &directory.read_file("new/report.html")).contains("south"));
    assert!(directory.run_successfully("summary new --labels").contains("rate[east]"));
}

#[test]
fn validates_language_page_model_and_tables() {
    let (directory, original) = (TestDirectory::new(), read_page("language.md"));
    directory.write_file("m.bug", extract_delimited(&original, "```bugs", "```")[0]);
    directory.run_successfully("check m.bug --set 'y=c(1, 4)' --set 'x=c(0, 1)'");

    let mut current = original.clone();
    for (marker, table) in [
        ("<!-- distributions -->", essaim_compiler::format_distribution_table()),
        ("<!-- functions -->", essaim_compiler::format_function_table()),
    ] {
        let old_table = extract_delimited(&original, marker, "<!-- end -->")[0];
        current = current.replace(&format!("{marker}{old_table}"), &format!("{marker}\n\n{table}\n"));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(Path::new(DOCS_DIRECTORY).join("language.md"), current).unwrap();
    } else {
        assert!(current == original, "docs/language.md is stale: run this test with UPDATE_DOCS=1");
    }
}

#[test]
fn finds_tests_linked_from_methods_page() {
    for link in extract_delimited(&read_page("methods.md"), "| [`", ") |") {
        let (test, file) = link.split_once("`](").unwrap();
        assert!(read_page(file).contains(&format!("fn {test}(")), "{file} has no test {test}");
    }
}
