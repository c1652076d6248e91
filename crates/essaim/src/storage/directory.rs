//! The names of the files in a results directory.

use std::ops::Range;
use std::path::Path;

use essaim_compiler::{Output, Role};

use super::coda;

pub(super) const SUMMARY_FILE: &str = "summary.json";
pub(super) const REPORT_FILE: &str = "report.html";
pub(super) const LABELS_FILE: &str = "labels.json";
/// The archive of a run that has ended. Its draws are in the tables.
pub(super) const STATE_FILE: &str = "state.bin";
/// The archive and the draws of a run that has not.
pub(super) const CHECKPOINT_FILE: &str = "checkpoint.bin";
const TABLE_FILES: [&str; 4] = ["draws.csv", "log_likelihood.csv", "replicates.csv", "deviance.csv"];

/// The subdirectories that a new set of files passes through, in order: see `transaction`.
pub(super) const STAGING_DIRECTORY: &str = ".staging";
pub(super) const COMMITTED_DIRECTORY: &str = ".committed";
pub(super) const INSTALLING_DIRECTORY: &str = ".installing";

pub(super) fn is_result_file_name(name: &str) -> bool {
    [SUMMARY_FILE, REPORT_FILE, LABELS_FILE, STATE_FILE, CHECKPOINT_FILE, coda::INDEX_FILE].contains(&name)
        || TABLE_FILES.contains(&name)
        || coda::is_chain_file_name(name)
}

/// Whether Essaim wrote this directory.
pub(super) fn is_results_directory(path: &Path) -> bool {
    [STATE_FILE, CHECKPOINT_FILE, COMMITTED_DIRECTORY, INSTALLING_DIRECTORY].iter().any(|name| path.join(name).exists())
}

/// The tables of a directory, and the columns in each.
pub(super) fn list_tables(outputs: &[Output]) -> impl Iterator<Item = (&'static str, Range<usize>)> {
    let to_table_index = |output: &Output| match output.role {
        Role::Monitor => 0,
        Role::Pointwise(_) => 1,
        Role::Replicate(_) => 2,
        Role::Deviance | Role::Penalty => 3,
    };
    let find_start = move |table: usize| outputs.partition_point(|output| to_table_index(output) < table);
    let tables = (0..).zip(TABLE_FILES).map(move |(table, name)| (name, find_start(table)..find_start(table + 1)));
    tables.filter(|(name, columns)| *name == TABLE_FILES[0] || !columns.is_empty())
}
