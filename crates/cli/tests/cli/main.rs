//! End-to-end tests of the `essaim` executable.

mod comparison;
mod experiments;
mod jags;
#[cfg(target_os = "linux")]
mod limits;
mod manual;
mod messages;
mod resume;
mod runs;
mod schemes;
mod tools;
mod unreliable;

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// A temporary working directory for commands.
struct TestDirectory(TempDir);

struct CommandOutput {
    status: i32,
    stdout: String,
    stderr: String,
}

/// The arguments for the model and the data that `essaim example coal` writes.
const COAL_ARGUMENTS: &str = "coal/model.bug --data coal/coal.csv";

impl TestDirectory {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with_example(name: &str) -> Self {
        let directory = Self::new();
        directory.run_successfully(&format!("example {name}"));
        directory
    }

    fn write_file(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn build_command(&self, command_line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_essaim"));
        command
            .args(shlex::split(command_line).unwrap())
            .current_dir(&self.0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn run_command(&self, command_line: &str) -> CommandOutput {
        let output = self.build_command(command_line).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        CommandOutput { status: output.status.code().unwrap(), stdout, stderr }
    }

    #[track_caller]
    fn run_successfully(&self, command_line: &str) -> String {
        let output = self.run_command(command_line);
        assert_eq!(output.status, 0, "essaim {command_line}\n{}{}", output.stdout, output.stderr);
        output.stdout
    }

    /// Asserts the exit status, and that the standard error contains all of `expected_texts`.
    #[track_caller]
    fn assert_stderr_contains(&self, command_line: &str, expected_status: i32, expected_texts: &[&str]) {
        let output = self.run_command(command_line);
        let has_texts = expected_texts.iter().all(|text| output.stderr.contains(text));
        assert!(
            output.status == expected_status && has_texts,
            "essaim {command_line}: status {}\n{}",
            output.status,
            output.stderr
        );
    }

    #[track_caller]
    fn run_json(&self, command_line: &str) -> Value {
        serde_json::from_str(&self.run_successfully(&format!("{command_line} --json"))).unwrap()
    }
}

#[track_caller]
fn to_f64(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[track_caller]
fn assert_within_error(estimate: &Value, se: &Value, expected: f64) {
    // The exact values are given to four decimals.
    assert!((to_f64(estimate) - expected).abs() < 4.5 * to_f64(se) + 1e-4, "{estimate} ± {se}, not {expected}");
}

#[track_caller]
fn assert_mean(results: &Value, name: &str, expected: f64) {
    let row = results["parameters"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    assert_within_error(&row["mean"], &row["mcse"], expected);
}
