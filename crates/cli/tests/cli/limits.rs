//! Runs under a limit on the address space, which must end in a result or an error and never abort.

use std::process::Command;

use crate::TestDirectory;

/// Returns the exit status and the standard error of `essaim arguments` with `megabytes` of address space.
fn run_with_memory_limit(directory: &TestDirectory, arguments: &str, megabytes: usize) -> (Option<i32>, String) {
    let script = format!("ulimit -c 0 && ulimit -v {} && exec \"$0\" {arguments}", megabytes << 10);
    let mut command = Command::new("sh");
    let output =
        command.args(["-c", &script, env!("CARGO_BIN_EXE_essaim")]).current_dir(&directory.0).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn rejects_model_that_exceeds_address_space() {
    let directory = TestDirectory::new();
    for relations in [
        "for (i in 1:1000000) { x[i] ~ dnorm(0, 1) }",
        "for (i in 1:7000) { for (j in 1:7000) { x[i, j] ~ dnorm(0, 1) } }",
        "x[40000000] ~ dnorm(0, 1)",
        "a ~ dnorm(0, 1); x <- sum(rep(a, 40000000))",
        "a ~ dnorm(0, 1); x <- sum(exp(a * (1:40000000)))",
        // Few relations, whose expressions grow with the square of their number.
        "for (i in 1:9000) { e[i] ~ dt(0, 1, 3); s[i] <- sum(exp(e[] * i)) }",
    ] {
        directory.write_file("model.bug", &format!("model {{ {relations} }}"));
        let (status, stderr) = run_with_memory_limit(&directory, "check model.bug", 250);
        let names_limit = stderr.contains("needs at least") && stderr.contains("limited to 262 MB (ulimit -v)");
        assert!(status == Some(1) && names_limit, "{relations}: {status:?} {stderr}");
    }
}

#[test]
fn rejects_chains_that_exceed_address_space() {
    let directory = TestDirectory::new();
    directory.write_file("model.bug", "model { for (i in 1:500) { x[i] ~ dt(0, 1, 3) } y ~ dt(sum(x), 1, 3) }");
    let (status, stderr) = run_with_memory_limit(&directory, "run model.bug --set y=1 --chains 20000", 250);
    assert!(status == Some(1) && stderr.contains("sampling 500 parameters"), "{status:?} {stderr}");
    assert_eq!(run_with_memory_limit(&directory, "check model.bug --set y=1", 250).0, Some(0));
}
