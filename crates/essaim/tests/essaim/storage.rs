//! What any release stored opens in full, and can be extended.

use std::fs;
use std::path::{Path, PathBuf};

use essaim::{Data, Diagnostic, Extension, FORMAT, Fit, Method, Model, Options, Storable, unwatched};
use serde_json::Value;

use crate::*;

const HIERARCHICAL_MODEL: &str = "model {
  for (j in 1:4) { y[j] ~ dpois(exp(u[j])); u[j] ~ dnorm(mu, pow(sigma, -2)) }
  mu ~ dnorm(0, 0.25); sigma ~ dunif(0, 3)
}";

fn run_hierarchical_model(options: &Options) -> Fit {
    let mut data = parse_data(&["y=c(4, 0, 7, 2)"]);
    data.insert_text("comment", ["a", "b"]);
    Model::parse(HIERARCHICAL_MODEL).unwrap().run(&data, options).unwrap()
}

fn locate_fixture(format: u32, name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/essaim/stored/{format}/{name}"))
}

fn list_fixtures(format: u32) -> Vec<PathBuf> {
    let paths = fs::read_dir(locate_fixture(format, "")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_dir()).collect()
}

fn extend_by(fit: &Fit, draw_count: usize) -> Fit {
    fit.extend(&Extension { draws: Some(draw_count), ..Extension::default() }, &mut unwatched).unwrap()
}

fn has_repeated_warmup(fit: &Fit, draw_count: usize) -> bool {
    fit.warnings().contains(&Diagnostic::WarmupRepeated { draw_count }.to_string())
}

/// Compares every field that `stored` has. Sums may round differently on other vector instructions.
#[track_caller]
fn assert_json_matches(stored: &Value, actual: &Value, location: &str) {
    match (stored, actual) {
        (Value::Object(fields), _) => {
            fields
                .iter()
                .for_each(|(key, value)| assert_json_matches(value, &actual[key], &format!("{location}.{key}")));
        }
        (Value::Array(items), Value::Array(actual_items)) if items.len() == actual_items.len() => {
            items.iter().zip(actual_items).for_each(|(item, actual)| assert_json_matches(item, actual, location));
        }
        (Value::Number(expected), Value::Number(actual)) => {
            let [expected, actual] = [expected, actual].map(|number| number.as_f64().unwrap());
            assert!((actual - expected).abs() <= 1e-9 * expected.abs(), "{location}: {actual}, expected {expected}");
        }
        _ => assert_eq!(stored, actual, "{location}"),
    }
}

#[track_caller]
fn assert_starts_with_draws(extended: &Fit, original: &Fit) {
    let (length, extended_length) = (original.draws().length(), extended.draws().length());
    assert_eq!(extended.outputs().len(), original.outputs().len());
    let prefixes = extended.draws().values().chunks(extended_length).flat_map(|chain| &chain[..length]);
    assert!(prefixes.eq(original.draws().values()));
}

#[test]
#[ignore = "writes the fixtures of a new format"]
fn write_fixtures() {
    let short_run = Options { chains: Some(2), draws: Some(12), ..build_options(1) };
    let fixtures = [
        ("whitened", Options { log_likelihood: true, inits: vec![parse_data(&["mu=0.5"])], ..short_run }),
        ("weighted", Options { method: Method::Pmc, particles: Some(100), draws: Some(100), ..build_options(1) }),
    ];
    for (name, options) in fixtures {
        run_hierarchical_model(&options).save(locate_fixture(FORMAT, name)).unwrap();
        fs::remove_file(locate_fixture(FORMAT, name).join("report.html")).unwrap();
    }
}

#[test]
fn opens_fixtures_with_their_stored_summaries() {
    for directory in (1..=FORMAT).flat_map(list_fixtures) {
        // An unfinished run has no summary.json, so what its release printed is stored beside it.
        let summary = fs::read(directory.join("summary.json")).or_else(|_| fs::read(directory.with_extension("json")));
        let mut stored: Value = serde_json::from_slice(&summary.unwrap()).unwrap();
        let fit = Fit::load(&directory).unwrap();
        // Wording is free to change.
        let reason_count = stored["reasons"].as_array().unwrap().len();
        assert_eq!(fit.verdict().reasons.len(), reason_count, "{directory:?}");
        for key in ["format", "version", "reasons", "warnings", "notes"] {
            stored.as_object_mut().unwrap().remove(key);
        }
        assert_json_matches(&stored, &serde_json::to_value(fit.results()).unwrap(), &directory.to_string_lossy());
        assert_same_draws(&Fit::from_bytes(&fit.to_bytes().unwrap()).unwrap(), &fit);
    }
}

#[test]
fn migrates_model_data_and_options_of_format_1() {
    let fit = Fit::load(locate_fixture(1, "whitened")).unwrap();
    let (model, data) = fit.model().unwrap();
    assert!(model.name() == "model.bug" && model.text().contains("dpois(exp(u[site[i]]))"));
    assert_eq!(data.get("y").unwrap().unwrap().values, [3.0, 5.0, 1.0, 0.0, 7.0, 4.0, 2.0, 3.0]);
    assert_eq!(data.levels("site").unwrap(), ["east", "north", "south", "west"]);
    assert_eq!(data.get("comment").unwrap().unwrap_err().file.as_deref(), Some("counts.csv"));
    let options = fit.options();
    assert_eq!(options.inits[0].get("mu").unwrap().unwrap().values, [0.5]);
    assert!(options.coda && options.dic && options.predictive && options.command.is_some());
    assert_eq!(options.dialect, Some(essaim::Dialect::Format1));
}

#[test]
fn extends_fixtures_and_keeps_their_draws() {
    for directory in (1..=FORMAT).flat_map(list_fixtures) {
        let fit = Fit::load(&directory).unwrap();
        // The unfinished run retains one iteration in 30,000.
        let added_count = if fit.thin() > 1000 { 2 } else { 1000 };
        let extended = extend_by(&fit, added_count);
        assert_eq!(extended.draws().length(), fit.draws().length() + added_count, "{directory:?}");
        assert_starts_with_draws(&extended, &fit);
        assert!(extended.evaluations() > fit.evaluations());
        assert_eq!((extended.first_iteration(), extended.thin()), (fit.first_iteration(), fit.thin()));
        assert!(!directory.starts_with(locate_fixture(1, "")) || has_repeated_warmup(&extended, fit.draws().length()));

        let Some(mu) = extended.summary("mu") else { continue };
        let (model, data) = fit.model().unwrap();
        let options = Options { method: Method::Pmc, ess: Some(20_000.0), ..build_options(2) };
        let reference = model.run(data, &options).unwrap();
        let reference_mu = reference.summary("mu").unwrap();
        assert!((mu.mean - reference_mu.mean).abs() < 4.5 * mu.mcse.hypot(reference_mu.mcse), "{directory:?}");
        if let Some((evidence, expected)) = extended.log_evidence().zip(reference.log_evidence()) {
            assert!((evidence.estimate - expected.estimate).abs() < 4.5 * evidence.se.hypot(expected.se));
        }
        assert_eq!(extended.log_evidence().is_some(), fit.log_evidence().is_some());
    }
}

#[test]
fn warms_up_again_only_once_and_with_new_random_numbers() {
    let fit = Fit::load(locate_fixture(1, "whitened")).unwrap();
    let extended = extend_by(&fit, 12);
    let mu = extended.column("mu").unwrap();
    assert!(mu[12..24].iter().all(|draw| !mu[..12].contains(draw)));
    let extended_twice = extend_by(&extended, 5);
    assert!(!has_repeated_warmup(&extended_twice, 24));
    assert_same_draws(&extended_twice, &extend_by(&fit, 17));
}

#[test]
fn keeps_diagnostics_of_draws_before_repeated_warmup() {
    let fit = Fit::load(locate_fixture(1, "flagged")).unwrap();
    assert_diagnostic!(extend_by(&fit, 10), Diagnostic::Migrated { text } if text.contains("different modes of x"));
}

#[test]
fn resumes_unfinished_directory_of_format_1() {
    let directory = tempfile::tempdir().unwrap();
    let checkpoint_path = directory.path().join("checkpoint.bin");
    fs::copy(locate_fixture(1, "unfinished/checkpoint.bin"), &checkpoint_path).unwrap();
    let unfinished = Fit::load(directory.path()).unwrap();
    Fit::resume(directory.path(), &Extension { draws: Some(1), ..Extension::default() }, &mut unwatched).unwrap();
    assert!(!checkpoint_path.exists());
    assert_starts_with_draws(&Fit::load(directory.path()).unwrap(), &unfinished);
}

#[test]
fn rejects_mixed_directory_of_format_1() {
    let directory = tempfile::tempdir().unwrap();
    for name in ["slice/state.bin", "slice/summary.json", "written/draws.csv"].map(Path::new) {
        fs::copy(locate_fixture(1, "").join(name), directory.path().join(name.file_name().unwrap())).unwrap();
    }
    assert_error_contains(Fit::load(directory.path()), "from another run");
}

/// Applies an edit to stored bytes, and restores their checksum.
fn edit_archive(mut bytes: Vec<u8>, edit: impl FnOnce(&mut [u8])) -> Vec<u8> {
    let (body, checksum) = bytes.split_last_chunk_mut().unwrap();
    edit(body);
    *checksum = crc32fast::hash(body).to_le_bytes();
    bytes
}

fn replace_text(bytes: &mut [u8], old: &str, new: &str) {
    let offset = bytes.windows(old.len()).position(|window| window == old.as_bytes()).unwrap();
    bytes[offset..][..old.len()].copy_from_slice(new.as_bytes());
}

#[test]
fn warms_up_again_when_coordinates_or_checkpoint_fields_change() {
    let fit = run_hierarchical_model(&Options { draws: Some(20), ..build_options(1) });
    // The first edit keeps every count of coordinates, but changes what sigma's coordinate means.
    let edits = [("dunif(0, 3)", "dunif(0, 4)", true), ("retry_count", "retry_total", true), ("0.25", ".250", false)];
    for (old, new, expects_warmup) in edits {
        let bytes = edit_archive(fit.to_bytes().unwrap(), |body| replace_text(body, old, new));
        let extended = extend_by(&Fit::from_bytes(&bytes).unwrap(), 10);
        assert_eq!(has_repeated_warmup(&extended, 20), expects_warmup, "{new}");
        assert_starts_with_draws(&extended, &fit);
    }
}

#[test]
fn asks_for_upgrade_on_later_format() {
    let bytes = fs::read(locate_fixture(FORMAT, "whitened/state.bin")).unwrap();
    assert_error_contains(Fit::from_bytes(&edit_archive(bytes, |body| body[b"essaim fit\n".len()] += 1)), "upgrade");
}

#[test]
fn round_trips_stored_values() {
    let data = Data::from_bytes(&parse_data(&["y=c(1, NA, Inf)"]).to_bytes().unwrap()).unwrap();
    assert_eq!(format!("{:?}", data.get("y").unwrap().unwrap().values), "[1.0, NaN, inf]");
    let model = Model::from_bytes(&Model::parse(HIERARCHICAL_MODEL).unwrap().to_bytes().unwrap()).unwrap();
    assert_eq!(model.text(), HIERARCHICAL_MODEL);
    assert_eq!(Options::from_bytes(&build_options(9).to_bytes().unwrap()).unwrap().seed, Some(9));
    assert_error_contains(Options::from_bytes(&[99]), "cannot read");
}
