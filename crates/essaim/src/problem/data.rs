//! Reading data as the command line names it, and describing how it was read.

use std::collections::HashSet;
use std::path::Path;

use essaim_compiler::Description;
use essaim_data::{Data, Order, ReadOptions, parse_assignment, read};

use crate::Error;

/// Reads and merges data files, and assignments such as `N=12`. A name that is given twice is an error.
///
/// A file given as `X=design.csv` is read as one matrix called `X`. `order` is that of the arrays in a `list(…)`, in
/// place of the one that its spelling suggests.
pub fn read_data(files: &[impl AsRef<Path>], assignments: &[String], order: Option<Order>) -> Result<Data, Error> {
    let mut data = Data::default();
    for file in files.iter().map(AsRef::as_ref) {
        let named_matrix = file
            .to_str()
            .and_then(|text| text.split_once('='))
            .filter(|(name, _)| is_identifier(name) && !file.exists());
        let path = named_matrix.map_or(file, |(_, path)| Path::new(path));
        data.merge(read(path, &ReadOptions { order, as_matrix: named_matrix.map(|(name, _)| name.to_owned()) })?)?;
    }
    for assignment in assignments {
        data.merge(parse_assignment(assignment)?)?;
    }
    Ok(data)
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && text.chars().all(|character| character.is_alphanumeric() || "._".contains(character))
}

/// The variables that the model reads and that were given as labels, each with the label of 1, 2, 3 and so on.
pub(crate) fn find_label_codings<'a>(
    data: &'a Data,
    unused: &'a [String],
) -> impl Iterator<Item = (&'a str, &'a [String])> {
    let unused: HashSet<&str> = unused.iter().map(String::as_str).collect();
    let used = data.names().filter(move |name| !unused.contains(name));
    used.filter_map(|name| Some((name, data.levels(name)?)))
}

/// The choices made in reading, in plain sentences.
pub(crate) fn describe_reading(data: &Data, description: &Description) -> Vec<String> {
    const MAX_LISTED_LABELS: usize = 12;
    let describe_coding = |(name, labels): (&str, &[String])| {
        let codes: Vec<String> =
            (1..).zip(labels).take(MAX_LISTED_LABELS).map(|(code, label)| format!("{code} = {label:?}")).collect();
        let suffix =
            if labels.len() > MAX_LISTED_LABELS { format!(", and so on to {}", labels.len()) } else { String::new() };
        format!("{name} is coded {}{suffix}", codes.join(", "))
    };
    let codings = find_label_codings(data, &description.unused_data).map(describe_coding);
    data.notes()
        .iter()
        .cloned()
        .chain(codings)
        .chain(description.dialect_notes.iter().chain(&description.prediction_notes).cloned())
        .collect()
}
