//! Keeping group labels, data values and directory names out of the files that users share.

use std::path::Path;

use super::{Fit, Results};
use crate::problem::{Problem, find_label_codings};

/// The options of the command whose value is a directory of results.
const DIRECTORY_OPTIONS: [&str; 1] = ["--out"];
/// Those whose value is `NAME=VALUES`.
const DATA_OPTIONS: [&str; 1] = ["--set"];
/// Those whose value is BUGS text, in which a slash divides.
const MODEL_TEXT_OPTIONS: [&str; 2] = ["--proposal", "--monitor"];

impl Fit {
    /// What `summary.json` holds: [`Fit::results`] without labels and directories.
    pub(crate) fn redact_results(&self) -> Results {
        Results { warnings: self.redact_warnings(), notes: self.redact_notes(), ..self.results() }
    }

    pub(super) fn redact_warnings(&self) -> Vec<String> {
        self.warnings().into_iter().map(|warning| self.redact_paths(warning)).collect()
    }

    /// The name of the model's file, or of the imported draws.
    pub(super) fn redact_title(&self) -> &str {
        match &self.metadata.problem {
            Problem::Imported { .. } => "imported draws",
            _ => strip_directory(self.title()),
        }
    }

    /// The variables that were given as labels, each with the label of 1, 2, 3 and so on.
    pub(crate) fn label_codings(&self) -> Vec<(&str, &[String])> {
        let Some((_, data)) = self.model() else { return Vec::new() };
        find_label_codings(data, &self.description().unused_data).collect()
    }

    fn redact_notes(&self) -> Vec<String> {
        let Some((_, data)) = self.model() else { return Vec::new() };
        // A reader quotes whatever text it takes from a file.
        let unquoted_notes = data.notes().iter().filter(|note| !note.contains('"'));
        let mut notes: Vec<String> = unquoted_notes.map(|note| self.redact_paths(note.clone())).collect();
        for (name, labels) in self.label_codings() {
            notes.push(format!("{name} is coded 1 to {}, as labels.json lists", labels.len()));
        }
        notes.extend_from_slice(&self.description().dialect_notes);
        notes.extend(self.description().prediction_notes.iter().cloned().chain(self.describe_fixed_variables()));
        notes
    }

    fn redact_paths(&self, mut message: String) -> String {
        let mut paths: Vec<&str> =
            self.metadata.problem.collect_input_paths().into_iter().flat_map(Path::to_str).collect();
        paths.push(self.title());
        // One path may be the end of another.
        paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
        for path in paths.into_iter().filter(|path| !path.is_empty()) {
            message = message.replace(path, strip_directory(path));
        }
        message
    }
}

/// The last component of a path, whichever system stored it.
fn strip_directory(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// A shell command with file names in place of paths, and placeholders for data values and directories.
pub(super) fn redact_command(command: &str) -> String {
    let arguments = shlex::split(command).unwrap_or_default();
    let mut redacted: Vec<String> = Vec::new();
    let mut pending_option = "";
    for argument in &arguments {
        let (option, value) = match argument.split_once('=') {
            Some((option, value)) if option.starts_with("--") => {
                redacted.push(option.to_owned());
                (option, value)
            }
            _ => (pending_option, argument.as_str()),
        };
        let value = redact_argument(option, value);
        let quoted = shlex::try_quote(&value).unwrap_or_default();
        match redacted.last_mut().filter(|_| argument.starts_with("--") && argument.contains('=')) {
            Some(inline_option) => *inline_option = format!("{inline_option}={quoted}"),
            None => redacted.push(quoted.into_owned()),
        }
        pending_option = argument;
    }
    redacted.join(" ")
}

fn redact_argument(option: &str, value: &str) -> String {
    let assignment = value.split_once('=').filter(|(name, _)| strip_directory(name) == *name);
    match assignment {
        _ if DIRECTORY_OPTIONS.contains(&option) => "DIR".to_owned(),
        _ if MODEL_TEXT_OPTIONS.contains(&option) => value.to_owned(),
        Some((name, _)) if DATA_OPTIONS.contains(&option) => format!("{name}=..."),
        Some((name, path)) => format!("{name}={}", strip_directory(path)),
        None => strip_directory(value).to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redacts_paths_and_values_in_every_spelling() {
        let command = "essaim run /home/a/m.bug --data X=trial/x.csv --data=arm=b/y.csv --set 'dose=c(1.7, 2)' \
            --set=n=12 --out=fits/ward --proposal 'p ~ dnorm(p / 2, sd=1)' --seed 1";
        let expected = [
            "essaim",
            "run",
            "m.bug",
            "--data",
            "X=x.csv",
            "--data=arm=y.csv",
            "--set",
            "dose=...",
            "--set=n=...",
            "--out=DIR",
            "--proposal",
            "p ~ dnorm(p / 2, sd=1)",
            "--seed",
            "1",
        ];
        assert_eq!(shlex::split(&redact_command(command)).unwrap(), expected);
    }
}
