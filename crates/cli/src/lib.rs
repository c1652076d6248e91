//! The `essaim` command, as a function. It only parses arguments, calls [`essaim`] and prints.

mod arguments;
mod commands;
mod jags;
mod terminal;

use std::ffi::OsString;

use clap::Parser;
use essaim::Error;

#[derive(Clone, Copy, PartialEq)]
enum ExitStatus {
    Success = 0,
    InputError = 1,
    UsageError = 2,
    Unreliable = 3,
}

impl From<&Error> for ExitStatus {
    fn from(error: &Error) -> Self {
        match error {
            Error::Usage(_) => Self::UsageError,
            Error::Cancelled => Self::Unreliable,
            _ => Self::InputError,
        }
    }
}

/// Runs the command, and returns its exit status. The first argument is the program's name: under the name
/// `jags`, the program is `essaim jags`.
///
/// From the first report of progress, it handles SIGINT and SIGTERM for the rest of the process.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let mut command_line: Vec<OsString> = arguments.into_iter().map(Into::into).collect();
    if command_line.first().is_some_and(|program| jags::is_jags_program(program.as_ref())) {
        command_line.insert(1, "jags".into());
    }
    let status = match arguments::Command::try_parse_from(&command_line) {
        Ok(command) => commands::run_command(command, &command_line).unwrap_or_else(|error| {
            terminal::log_message("error", &error);
            ExitStatus::from(&error)
        }),
        // Clap also returns `--help` and `--version` as errors.
        Err(error) => {
            error.print().ok();
            if error.use_stderr() { ExitStatus::UsageError } else { ExitStatus::Success }
        }
    };
    status as u8
}
