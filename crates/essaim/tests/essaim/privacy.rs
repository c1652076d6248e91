//! What the files that users share do not hold.

use std::fs;

use essaim::{Model, Options, read_data};

use crate::*;

const MODEL: &str = "model {
  for (i in 1:4) { score[i] ~ dnorm(u[patient[i]] * dose[i], 1) }
  for (j in 1:3) { u[j] ~ dnorm(0, 1e-4) }
  censored ~ dnorm(u[1], 1) C(0, 5)
}";
const TABLE: &str = "patient,score,unused\nAlice Roe,11.2,0\nBob Doe,27.6,0\nalice roe,12.5,0\nBob Doe,25.5,0\n";

#[test]
fn keeps_labels_values_and_directories_out_of_shared_files() {
    let parent = tempfile::Builder::new().prefix("oncology-ward").tempdir().unwrap();
    let [model_path, table_path, out] =
        ["model.bug", "data.csv", "results-of-ward"].map(|name| parent.path().join(name));
    fs::write(&model_path, MODEL).unwrap();
    fs::write(&table_path, TABLE).unwrap();
    let assignments = ["dose=c(1.70171, 1, 1, 1)".to_owned(), "censored=8.31417".to_owned()];
    let data = read_data(&[&table_path], &assignments, None).unwrap();
    let command = format!("essaim run {model_path:?} --data {table_path:?} --set {:?} --out {out:?}", assignments[0]);
    let options = Options { out: Some(out.clone()), command: Some(command), ..build_options(1) };
    let model = Model::read(&model_path).unwrap();
    let fit = model.run(&data, &options).unwrap();

    let read_file = |name| fs::read_to_string(out.join(name)).unwrap();
    for name in ["report.html", "summary.json"] {
        for private_text in ["Roe", "Doe", "1.70171", "8.31417", "-ward"] {
            assert!(!read_file(name).contains(private_text), "{name} holds {private_text}");
        }
    }
    assert!(read_file("report.html").contains("essaim run model.bug --data data.csv"));
    let labels: serde_json::Value = serde_json::from_str(&read_file("labels.json")).unwrap();
    assert_eq!(labels["patient"], serde_json::json!(data.levels("patient")));
    assert!(fit.notes().iter().any(|note| note.contains("Bob Doe")));
    assert!(fit.report_with_labels().contains("Bob Doe"));

    model.run(&data, &Options { report_labels: true, ..options }).unwrap();
    assert!(read_file("report.html").contains("Bob Doe") && !read_file("summary.json").contains("Bob Doe"));
}
