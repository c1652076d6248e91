//! `essaim jags`. The R package's checks compare its files with those of JAGS.

use std::io::Write;

use crate::*;

const SETUP: &str = "model in m.bug\ndata in \"the data.R\"\ncompile, nchains(2)\nparameters in inits.R\ninitialize\n";

/// The posterior of `b[2]` is normal, with mean 1.5 and variance 1/4.
fn prepare_directory(script: &str) -> TestDirectory {
    let directory = TestDirectory::new();
    directory.write_file("m.bug", "model { for (i in 1:3) { y[i] ~ dnorm(b[2], 1) }; b[2] ~ dnorm(0, 1); b[3] <- 7 }");
    directory.write_file("the data.R", "\"y\" <- c(1, 2, 3)");
    directory.write_file("inits.R", "\".RNG.name\" <- \"base::Super-Duper\"\n\".RNG.seed\" <- 1");
    directory.write_file("script.cmd", &format!("{SETUP}{script}"));
    directory
}

fn read_column(directory: &TestDirectory, name: &str, column: usize) -> Vec<f64> {
    let text = directory.read_file(name);
    text.lines().map(|line| line.split_whitespace().nth(column).unwrap().parse().unwrap()).collect()
}

#[test]
fn numbers_iterations_of_monitors_with_different_schedules() {
    let directory = prepare_directory(
        "adapt 10\nupdate 20\nmonitor b, thin(3)\nmonitor absent\nupdate 4\nmonitor deviance\nupdate 3\ncoda *",
    );
    directory.assert_stderr_contains("jags script.cmd", 0, &["cannot monitor absent", "do not trust"]);
    assert_eq!(directory.read_file("CODAindex.txt"), "b[2] 1 3\nb[3] 4 6\ndeviance 7 9\n");
    assert_eq!(read_column(&directory, "CODAchain2.txt", 0), [31, 34, 37, 31, 34, 37, 35, 36, 37].map(f64::from));
    // Both monitors record iteration 37.
    let values = read_column(&directory, "CODAchain2.txt", 1);
    let deviance: f64 = [1.0, 2.0, 3.0].iter().map(|y| std::f64::consts::TAU.ln() + (y - values[2]).powi(2)).sum();
    assert!((values[8] - deviance).abs() < 1e-9);
}

#[test]
fn writes_tables_of_means_variances_and_penalties() {
    let directory = prepare_directory(
        "monitor b[2], type(mean)\nmonitor b[2], type(variance)\nmonitor pD, type(mean)\nmonitor pD\nupdate 10000\n\
         coda b[2], stem(half)\nupdate 10000\ncoda *, stem(all)",
    );
    directory.run_successfully("jags script.cmd");
    let is_close = |actual: Vec<f64>, expected: &[f64]| {
        actual.len() == expected.len() && actual.iter().zip(expected).all(|(left, right)| (left - right).abs() < 0.025)
    };
    assert!(is_close(read_column(&directory, "alltable1.txt", 1), &[1.5, 0.25]));
    assert!(is_close(read_column(&directory, "alltable0.txt", 1), &[0.25; 3]));
    assert_eq!(directory.read_file("allindex0.txt"), "pD 1 20000\n");
    assert!(!directory.0.path().join("halftable0.txt").exists());
}

#[test]
fn reads_back_its_dumps_and_repeats_seeded_runs() {
    let directory = prepare_directory("monitor b\nupdate 500\ncoda *\nparameters to end.R, chain(2)\ndata to data.R");
    let run = || directory.run_successfully("jags script.cmd") + &directory.read_file("CODAchain1.txt");
    let first = run();
    assert_eq!(run(), first);
    assert!(directory.read_file("end.R").contains("`b` <- \nc(NA,"));
    directory.write_file("the data.R", &directory.read_file("data.R"));
    directory.write_file("inits.R", &directory.read_file("end.R"));
    assert_ne!(run(), first);
}

#[test]
fn names_the_line_of_an_error() {
    let cases = [
        ("update 1\nsystem ls", "script.cmd, line 7: there is no command `system`"),
        ("parameters to x, chain(3)", "line 6: chain must be from 1 to 2"),
        ("run script.cmd", "nested more than 32 deep"),
        ("run absent.cmd", "line 6"),
        ("monitor b\nupdate 1e9\ncoda *", "line 8: b would record over"),
        ("model clear\nupdate 1", "line 7: Can't update. No model!"),
        ("/* exit", "a comment is not closed"),
    ];
    for (script, expected) in cases {
        prepare_directory(script).assert_stderr_contains("jags script.cmd", 1, &[expected]);
    }
}

#[test]
#[cfg(unix)]
fn reads_standard_input_under_the_name_jags() {
    let directory = prepare_directory("");
    let program = directory.0.path().join("jags");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_essaim"), &program).unwrap();
    let mut command = Command::new(program);
    command.current_dir(&directory.0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    write!(child.stdin.take().unwrap(), "{SETUP}unknown\nupdate 0\nmodel clear\nexit\nunread\n").unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(stdout.starts_with("Welcome to JAGS 4.3.1 ") && stdout.ends_with("Updating 0\nDeleting model\n"));
    assert_eq!(stderr, "error: the standard input, line 6: there is no command `unknown`\n");
    assert_eq!(output.status.code(), Some(1));
}
