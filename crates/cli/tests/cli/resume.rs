use std::process::Child;
use std::thread::sleep;
use std::time::Duration;

use essaim::{Extension, Fit, unwatched};

use crate::*;

/// Waits for a checkpoint with more than `min_draw_count` draws in each chain, and returns that number.
fn wait_for_checkpoint(directory: &TestDirectory, child: &mut Child, min_draw_count: usize) -> usize {
    loop {
        assert!(child.try_wait().unwrap().is_none(), "the process exited before the checkpoint");
        match Fit::load(directory.0.path().join("fit")) {
            Ok(fit) if fit.draws().length() > min_draw_count => return fit.draws().length(),
            _ => sleep(Duration::from_millis(50)),
        }
    }
}

/// Returns a command that would run for hours, and retains few draws.
fn format_long_run_command() -> String {
    format!("run {COAL_ARGUMENTS} --kernel slice --thin 50 --ess 10000000 --seed 1 --threads 1 --out fit")
}

#[test]
fn resumes_killed_run_with_identical_draws() {
    let directory = TestDirectory::with_example("coal");
    let mut draw_count = 0;
    for command_line in [format_long_run_command(), "resume fit".to_owned()] {
        let mut child = directory.build_command(&command_line).spawn().unwrap();
        draw_count = wait_for_checkpoint(&directory, &mut child, draw_count);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    directory.assert_stderr_contains(&format_long_run_command(), 1, &["unfinished run"]);
    let length =
        &serde_json::from_str::<Value>(&directory.run_command("resume fit --draws 10 --json").stdout).unwrap()["draws"];
    directory
        .run_command(&format_long_run_command().replace("--out fit", &format!("--out uninterrupted --draws {length}")));
    assert!(directory.read_file("fit/draws.csv") == directory.read_file("uninterrupted/draws.csv"));
}

#[test]
#[cfg(unix)]
fn saves_draws_on_signal() {
    for signal in ["-INT", "-TERM"] {
        let directory = TestDirectory::with_example("coal");
        let mut child = directory.build_command(&format_long_run_command()).spawn().unwrap();
        let draw_count = wait_for_checkpoint(&directory, &mut child, 0);
        assert!(Command::new("sh").args(["-c", &format!("kill {signal} {}", child.id())]).status().unwrap().success());
        let output = child.wait_with_output().unwrap();
        assert!(output.status.code() == Some(3) && String::from_utf8_lossy(&output.stderr).contains("interrupted"));
        assert!(directory.read_file("fit/draws.csv").lines().count() > 8 * draw_count);
    }
}

#[test]
fn extends_finished_run_unless_input_files_changed() {
    let directory = TestDirectory::with_example("coal");
    directory.run_successfully(&format!("run {COAL_ARGUMENTS} --method mcmc --seed 2 --out fit"));
    let original_draws = directory.read_file("fit/draws.csv");
    directory.run_successfully("resume fit");
    assert!(directory.read_file("fit/draws.csv") == original_draws);
    let results = directory.run_json("resume fit --ess 5000");
    assert!(results["parameters"].as_array().unwrap().iter().all(|row| to_f64(&row["ess_bulk"]) >= 5000.0));
    assert!(directory.read_file("fit/draws.csv").lines().take(50).eq(original_draws.lines().take(50)));

    for file in ["coal/coal.csv", "coal/model.bug"] {
        let text = directory.read_file(file);
        directory.write_file(file, &text.replacen('1', "2", 1));
        directory.assert_stderr_contains("resume fit --ess 6000", 1, &[&file[5..], "has changed"]);
        directory.write_file(file, &text);
    }
    fs::remove_dir_all(directory.0.path().join("coal")).unwrap();
    directory.run_successfully("resume fit --ess 6000");
}

#[test]
fn extends_fit_with_different_monitors() {
    let directory = TestDirectory::with_example("coal");
    for method in ["auto", "mcmc", "pmc"] {
        directory
            .run_successfully(&format!("run {COAL_ARGUMENTS} --method {method} --monitor theta --seed 3 --out fit"));
        for (monitor, expected) in [(vec!["lambda"], 0.9224), (vec!["k", "theta"], 40.071)] {
            let names = monitor.iter().map(|&name| name.to_owned()).collect();
            let extension = Extension { discard: true, monitor: Some(names), ..Extension::default() };
            let fit = Fit::load(directory.0.path().join("fit")).unwrap().extend(&extension, &mut unwatched).unwrap();
            assert_mean(&serde_json::to_value(fit.results()).unwrap(), monitor[0], expected);
        }
    }
}
