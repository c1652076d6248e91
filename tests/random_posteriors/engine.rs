//! Runs a case with default settings, through the library or through an `essaim` executable.

use std::path::Path;
use std::process::{Command, Stdio};

use essaim::{Ending, Error, Model, Options, read_data};
use serde_json::Value;

use super::case::Case;

/// The library's limit is on wall time, so it must allow for a loaded machine and the dev profile.
const LIBRARY_TIMEOUT_SECONDS: f64 = 120.0;
const DEFAULT_CPU_LIMIT_SECONDS: &str = "3";

/// The draws of a fit that passed its checks.
pub struct Sample {
    /// The draws of each of `Case::parameters`.
    pub columns: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
    /// The estimate and its standard error.
    pub log_evidence: Option<(f64, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    Right,
    /// Exit status 3.
    Flagged,
    /// An error, or a crash.
    Refused,
    TimedOut,
    /// Wrong at exit status 0.
    Wrong,
    /// The oracle failed its own error check.
    NoReference,
}

/// A sample, or the outcome and the message of a run that gave none.
type RunResult = Result<Sample, (Outcome, String)>;

pub fn write_case(case: &Case, directory: &Path) {
    std::fs::create_dir_all(directory).unwrap();
    std::fs::write(directory.join("model.bug"), case.format_model()).unwrap();
    std::fs::write(directory.join("data.json"), case.format_data()).unwrap();
}

/// Returns the arguments of `essaim` that run `case` in the directory of `write_case`.
pub fn list_arguments(case: &Case, method: &str, seed: u64) -> Vec<String> {
    let monitors: String = case.list_monitors().iter().map(|name| format!(" --monitor {name}")).collect();
    let arguments = format!("run model.bug --data data.json --threads 1 --method {method} --seed {seed}{monitors}");
    arguments.split(' ').map(str::to_owned).collect()
}

/// Runs the executable that `ESSAIM_BINARY` names, or else the library.
pub fn run_case(case: &Case, method: &str, seed: u64) -> RunResult {
    let directory = tempfile::tempdir().unwrap();
    write_case(case, directory.path());
    match std::env::var_os("ESSAIM_BINARY") {
        Some(binary) => {
            // Cargo runs tests in the package's directory, and a relative path starts at the repository's root.
            let binary = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(binary);
            assert!(binary.is_file(), "ESSAIM_BINARY is not a file: {}", binary.display());
            run_executable(&binary, case, &list_arguments(case, method, seed), directory.path())
        }
        None => run_library(case, method, seed, directory.path()),
    }
}

fn run_library(case: &Case, method: &str, seed: u64, directory: &Path) -> RunResult {
    let options = Options {
        monitor: case.list_monitors(),
        method: serde_json::from_value(method.into()).unwrap(),
        seed: Some(seed),
        threads: Some(1),
        max_time: Some(LIBRARY_TIMEOUT_SECONDS),
        ..Options::default()
    };
    let data = read_data(&[directory.join("data.json")], &[], None).unwrap();
    let fit = Model::parse(&case.format_model()).and_then(|model| model.run(&data, &options)).map_err(|error| {
        (if matches!(error, Error::Cancelled) { Outcome::TimedOut } else { Outcome::Refused }, error.to_string())
    })?;
    if !fit.verdict().is_reliable() {
        let outcome = if fit.ending() == Ending::TimeLimit { Outcome::TimedOut } else { Outcome::Flagged };
        return Err((outcome, fit.verdict().reasons.join(" ")));
    }
    Ok(Sample {
        columns: case.parameters.iter().map(|parameter| fit.column(&parameter.name).unwrap().to_vec()).collect(),
        weights: fit.weights().map_or_else(|| vec![1.0; fit.draws().total()], <[f64]>::to_vec),
        log_evidence: fit.log_evidence().map(|evidence| (evidence.estimate, evidence.se)),
    })
}

fn run_executable(binary: &Path, case: &Case, arguments: &[String], directory: &Path) -> RunResult {
    let cpu_limit = std::env::var("ESSAIM_CPU_LIMIT").unwrap_or_else(|_| DEFAULT_CPU_LIMIT_SECONDS.to_owned());
    // The soft limit raises SIGXCPU, which distinguishes a timeout from a crash.
    let script = r#"ulimit -c 0; ulimit -S -t "$0"; "$@"; s=$?; [ $s -gt 128 ] && kill -l $s >&2; exit $s"#;
    let mut command = Command::new("sh");
    command.args(["-c", script, &cpu_limit]).arg(binary).args(arguments).args(["--out", "fit"]);
    let output = command.current_dir(directory).stdout(Stdio::null()).output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
    match output.status.code() {
        Some(0) => Ok(read_sample(case, &directory.join("fit"))),
        Some(3) => Err((Outcome::Flagged, message)),
        _ if message.ends_with("XCPU") => Err((Outcome::TimedOut, format!("no answer in {cpu_limit} CPU seconds"))),
        _ => Err((Outcome::Refused, format!("{}: {message}", output.status))),
    }
}

fn read_sample(case: &Case, output_directory: &Path) -> Sample {
    let table = std::fs::read_to_string(output_directory.join("draws.csv")).unwrap();
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split(',').collect()).collect();
    let read_column = |name: &str| -> Option<Vec<f64>> {
        let index = rows[0].iter().position(|heading| heading.trim_matches('"') == name)?;
        Some(rows[1..].iter().map(|row| row[index].parse().unwrap_or(f64::NAN)).collect())
    };
    let log_weights = read_column(".log_weight").unwrap_or_else(|| vec![0.0; rows.len() - 1]);
    let max_log_weight = log_weights.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let summary: Value =
        serde_json::from_slice(&std::fs::read(output_directory.join("summary.json")).unwrap()).unwrap();
    Sample {
        columns: case.parameters.iter().map(|parameter| read_column(&parameter.name).unwrap()).collect(),
        weights: log_weights.iter().map(|log_weight| (log_weight - max_log_weight).exp()).collect(),
        log_evidence: summary["log_evidence"]["estimate"].as_f64().zip(summary["log_evidence"]["se"].as_f64()),
    }
}
