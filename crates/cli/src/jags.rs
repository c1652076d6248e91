//! The `jags` program: a script from a file, or commands from the standard input.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::Path;

use essaim::jags::{Console, Interpreter};
use essaim::{Error, Options, Progress};

use crate::ExitStatus;
use crate::arguments::{JagsArgs, SeedAndThreadArgs};
use crate::terminal::{log_message, print_text};

const STANDARD_INPUT: &str = "the standard input";

/// Whether `program` has a name under which JAGS is installed.
pub fn is_jags_program(program: &Path) -> bool {
    program.file_stem().is_some_and(|name| ["jags", "jags-terminal"].iter().any(|it| name.eq_ignore_ascii_case(it)))
}

/// It installs no signal handlers, since JAGS keeps nothing of an interrupted script.
struct TerminalConsole;

impl Console for TerminalConsole {
    fn print_line(&mut self, line: &str) {
        // The results are in files, so a closed standard output is no reason to stop.
        print_text(&format!("{line}\n")).ok();
    }

    fn report_warning(&mut self, warning: &str) {
        log_message("warning", warning);
    }

    fn report_progress(&mut self, _: &Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// As in JAGS, an error ends a script file, but not the commands of the standard input.
pub fn run_script(arguments: &JagsArgs) -> Result<ExitStatus, Error> {
    let SeedAndThreadArgs { seed, threads } = arguments.seed_and_threads;
    let options = Options { seed, threads, ..Options::default() };
    let mut console = TerminalConsole;
    let mut interpreter = Interpreter::new(&mut console, options);
    if let Some(script) = &arguments.script {
        return interpreter.run_file(script).map(|_| ExitStatus::Success);
    }
    let (mut status, mut line) = (ExitStatus::Success, String::new());
    for line_number in 1.. {
        if io::stdin().is_terminal() {
            print_text(". ")?;
        }
        line.clear();
        let read_error = |source| Error::File { action: "read", path: STANDARD_INPUT.into(), source };
        if io::stdin().read_line(&mut line).map_err(read_error)? == 0 {
            break;
        }
        match interpreter.run_line(&line, STANDARD_INPUT, line_number) {
            Ok(ControlFlow::Continue(())) => {}
            Ok(ControlFlow::Break(())) => break,
            Err(error) => {
                log_message("error", error);
                status = ExitStatus::InputError;
            }
        }
    }
    Ok(status)
}
