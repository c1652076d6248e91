use crate::*;

fn record_transcript(directory: &TestDirectory, command_lines: &[&str]) -> String {
    let format_entry = |command_line: &&str| {
        let CommandOutput { status, stdout, stderr } = directory.run_command(command_line);
        format!("$ essaim {command_line}\n{stdout}{stderr}[status {status}]\n\n")
    };
    command_lines.iter().map(format_entry).collect()
}

#[test]
fn prints_help() {
    let commands = "run check resume summary report compare race converge simulate markov jags example";
    let command_lines: Vec<String> = commands.split(' ').map(|command| format!("{command} --help")).collect();
    let command_lines: Vec<&str> =
        ["--help", "example"].into_iter().chain(command_lines.iter().map(String::as_str)).collect();
    insta::assert_snapshot!(record_transcript(&TestDirectory::new(), &command_lines));
}

#[test]
#[cfg(unix)]
fn prints_errors() {
    let directory = TestDirectory::with_example("binomial");
    directory.write_file("broken.bug", "model {\n  x ~ dbin(p, n\n}\n");
    directory.write_file("short.csv", "a,b\n0.5,0.4\n0.5,0.5\n");
    directory.write_file("binomial/data.json", "{\"x\": 39, \"n\": 100}");
    insta::assert_snapshot!(record_transcript(
        &directory,
        &[
            "run absent.bug",
            "run broken.bug",
            "run binomial/model.bug --set x=27 --set n=21",
            "run binomial/model.bug --data binomial/data.json --set n=21",
            "run binomial/model.bug --data binomial/data.json --monitor q",
            "run binomial/model.bug --data binomial/data.json --out binomial",
            "run binomial/model.bug --data binomial/data.json --out broken.bug/fit",
            "run binomial/model.bug --ess 0",
            "run binomial/model.bug --max-time soon",
            "run binomial/model.bug --method pcm",
            "run binomial/model.bug --kernel gibs",
            "run binomial/model.bug --method mcmc --particles 100",
            "race binomial/model.bug --with stan",
            "resume binomial",
            "summary binomial",
            "markov short.csv",
            "example cole",
            "example binomial",
        ]
    ));
}

#[test]
fn prints_absorbing_chain_analysis() {
    let directory = TestDirectory::new();
    directory.write_file("ruin.csv", "broke,one,two,rich\n1,0,0,0\n0.5,0,0.5,0\n0,0.5,0,0.5\n0,0,0,1\n");
    insta::assert_snapshot!(record_transcript(&directory, &["markov ruin.csv --start one --steps 1,2"]));
}
