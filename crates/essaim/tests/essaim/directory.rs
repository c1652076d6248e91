//! A results directory is one consistent set of files.

use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use essaim::{Error, Extension, Fit, Method, Options, Progress, unwatched};
use tempfile::{TempDir, tempdir};

use crate::*;

const DEFAULT_FILES: [&str; 4] = ["draws.csv", "report.html", "state.bin", "summary.json"];

fn build_output_options(directory: &Path, seed: u64) -> Options {
    Options { out: Some(directory.to_owned()), ..build_options(seed) }
}

/// A fit of fixed length, and the directory that holds it.
fn write_fit(seed: u64) -> (Fit, TempDir) {
    let directory = tempdir().unwrap();
    let options = Options { draws: Some(100), ..build_output_options(directory.path(), seed) };
    (build_normals().run(&options).unwrap(), directory)
}

fn list_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn reads_directory_back_exactly() {
    for (method, header) in
        [(Method::Mcmc, ".chain,.iteration,a,\"b[2,1]\"\n1,1,"), (Method::Pmc, ".chain,.iteration,.log_weight,a,")]
    {
        let directory = tempdir().unwrap();
        let density = build_normals().names(vec!["a".into(), "b[2,1]".into()]);
        let fit = density.run(&Options { method, ..build_output_options(directory.path(), 1) }).unwrap();
        assert_eq!(list_names(directory.path()), DEFAULT_FILES);
        assert!(fs::read_to_string(directory.path().join("draws.csv")).unwrap().starts_with(header));
        let loaded = Fit::load(directory.path()).unwrap();
        assert_same_draws(&fit, &loaded);
        let summary = fs::read_to_string(directory.path().join("summary.json")).unwrap();
        assert_eq!(summary.trim_end(), serde_json::to_string_pretty(&loaded.results()).unwrap());
    }
}

#[test]
fn writes_same_table_on_any_thread_count() {
    let write_table = |threads| {
        let directory = tempdir().unwrap();
        let options = Options { draws: Some(30_000), threads, ..build_output_options(directory.path(), 2) };
        build_normals().run(&options).unwrap();
        Fit::load(directory.path()).unwrap();
        fs::read(directory.path().join("draws.csv")).unwrap()
    };
    assert!(write_table(Some(1)) == write_table(Some(3)));
}

#[test]
fn refuses_directory_with_other_files() {
    for name in ["notes.txt", "draws.csv"] {
        let directory = tempdir().unwrap();
        fs::write(directory.path().join(name), "mine").unwrap();
        assert_error_contains(build_normals().run(&build_output_options(directory.path(), 3)), name);
        assert_eq!(list_names(directory.path()), [name]);
        assert_eq!(fs::read(directory.path().join(name)).unwrap(), b"mine");
    }
}

#[test]
fn leaves_no_directory_after_failed_run() {
    let parent = tempdir().unwrap();
    let options = build_output_options(&parent.path().join("fit"), 3);
    assert!(build_density(1, |_| f64::NEG_INFINITY).run(&options).is_err());
    assert!(list_names(parent.path()).is_empty());
}

#[test]
fn replaces_earlier_results_only_after_successful_write() {
    let directory = tempdir().unwrap();
    let path = directory.path();
    let first = build_normals().run(&Options { coda: true, ..build_output_options(path, 4) }).unwrap();
    assert!(build_density(1, |_| f64::NEG_INFINITY).run(&build_output_options(path, 5)).is_err());
    assert_same_draws(&Fit::load(path).unwrap(), &first);

    // A file with the staging directory's name makes the write fail, as a full disk would.
    let blocking_file = path.join(".staging");
    fs::write(&blocking_file, "").unwrap();
    let Err(Error::Unsaved { fit, .. }) = build_normals().run(&build_output_options(path, 5)) else {
        panic!("expected Error::Unsaved")
    };
    assert_same_draws(&Fit::load(path).unwrap(), &first);

    fs::remove_file(blocking_file).unwrap();
    fit.save(path).unwrap();
    assert_eq!(list_names(path), DEFAULT_FILES);
    assert_same_draws(&Fit::load(path).unwrap(), &fit);
}

#[test]
fn recovers_from_crash_in_each_phase_of_replacement() {
    // The subdirectory of the new files, how many old files remain, and how many new files were moved up.
    let phases =
        [(".staging", 4, 0), (".committed", 4, 0), (".committed", 1, 0), (".installing", 0, 0), (".installing", 0, 3)];
    for (subdirectory, old_file_count, installed_count) in phases {
        let [(old_fit, directory), (new_fit, new_directory)] = [1, 2].map(write_fit);
        let (path, pending_path) = (directory.path(), directory.path().join(subdirectory));
        fs::create_dir(&pending_path).unwrap();
        DEFAULT_FILES[old_file_count..].iter().for_each(|name| fs::remove_file(path.join(name)).unwrap());
        for (index, name) in DEFAULT_FILES.into_iter().enumerate() {
            let destination = if index < installed_count { path } else { &pending_path };
            fs::copy(new_directory.path().join(name), destination.join(name)).unwrap();
        }
        let expected = if subdirectory == ".staging" { old_fit } else { new_fit };
        assert_same_draws(&Fit::load(path).unwrap(), &expected);

        // The next writer completes the replacement, even if its own run then fails.
        assert!(build_density(1, |_| f64::NEG_INFINITY).run(&build_output_options(path, 3)).is_err());
        assert_eq!(list_names(path), DEFAULT_FILES);
        assert_same_draws(&Fit::load(path).unwrap(), &expected);
    }
}

#[test]
fn locks_directory_while_run_uses_it() {
    let (other_fit, directory) = write_fit(1);
    let options = build_output_options(directory.path(), 2);
    let mut attempt_count = 0;
    let mut try_other_writers = |_: &Progress| {
        assert_error_contains(build_normals().run(&options), "in use by another run");
        assert_error_contains(other_fit.save(directory.path()), "in use by another run");
        assert_error_contains(Fit::resume(directory.path(), &Extension::default(), &mut unwatched), "in use");
        attempt_count += 1;
        ControlFlow::Continue(())
    };
    let fit = build_normals().run_watched(&options, &mut try_other_writers).unwrap();
    assert!(attempt_count > 0);
    assert_same_draws(&Fit::load(directory.path()).unwrap(), &fit);
    other_fit.save(directory.path()).unwrap();
}

#[test]
fn rejects_files_from_two_runs() {
    for (replaced_name, reported_name) in
        [("draws.csv", "draws.csv"), ("summary.json", "summary.json"), ("state.bin", "draws.csv")]
    {
        let [(_, directory), (_, other_directory)] = [1, 2].map(write_fit);
        fs::copy(other_directory.path().join(replaced_name), directory.path().join(replaced_name)).unwrap();
        assert_error_contains(Fit::load(directory.path()), &format!("{reported_name} is not as Essaim wrote it"));
    }
}

#[test]
fn accepts_windows_line_endings_and_deleted_summary() {
    let (fit, directory) = write_fit(1);
    let table_path = directory.path().join("draws.csv");
    fs::write(&table_path, fs::read_to_string(&table_path).unwrap().replace('\n', "\r\n")).unwrap();
    fs::remove_file(directory.path().join("summary.json")).unwrap();
    assert_same_draws(&Fit::load(directory.path()).unwrap(), &fit);
}

#[test]
fn protects_unfinished_run_from_other_runs() {
    let directory = tempdir().unwrap();
    let [unfinished, other] = [7, 8].map(|seed| build_normals().run(&build_options(seed)).unwrap());
    fs::write(directory.path().join("checkpoint.bin"), unfinished.to_bytes().unwrap()).unwrap();
    let extension = Extension { draws: Some(10), out: Some(directory.path().to_owned()), ..Extension::default() };
    assert_error_contains(other.extend(&extension, &mut unwatched), "unfinished");
    assert_same_draws(&Fit::load(directory.path()).unwrap(), &unfinished);
    unfinished.extend(&extension, &mut unwatched).unwrap();
}

#[test]
fn detects_corruption() {
    let (fit, directory) = write_fit(6);
    let mut bytes = fit.to_bytes().unwrap();
    bytes[2000] ^= 1;
    assert_error_contains(Fit::from_bytes(&bytes), "damaged");
    assert_error_contains(Fit::from_bytes(&[]), "damaged");
    let table = fs::read_to_string(directory.path().join("draws.csv")).unwrap();
    fs::write(directory.path().join("draws.csv"), table.trim_end().rsplit_once('\n').unwrap().0).unwrap();
    assert_error_contains(Fit::load(directory.path()), "draws.csv is not as Essaim wrote it");
}
