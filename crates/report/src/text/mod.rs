//! The elements of terminal output: tables, lists, estimates and histograms.

pub(crate) mod histogram;
mod table;

use std::fmt::Display;

use essaim_statistics::Estimate;
pub use table::Table;

use crate::number::Number;

/// Formats `value ± se` with the digits that `se` supports. An `se` of zero or NaN is omitted.
pub fn format_with_error(value: f64, se: f64) -> String {
    let number = Number::with_error(value, se);
    if se == 0.0 || se.is_nan() { number.to_string() } else { format!("{number} ± {}", Number::with_error(se, se)) }
}

/// Formats an estimate as [`format_with_error`] does.
pub fn format_estimate(Estimate { estimate, se }: Estimate) -> String {
    format_with_error(estimate, se)
}

/// Formats indented lines under a heading. Returns `None` if there are no lines.
pub fn format_list(heading: &str, lines: impl IntoIterator<Item = impl Display>) -> Option<String> {
    let body: String = lines.into_iter().map(|line| format!("  {line}\n")).collect();
    (!body.is_empty()).then(|| format!("{heading}\n{body}"))
}

/// Joins the first `max_count` names with commas and counts the others, as in `a, b and 7 more`.
pub fn join_names<'a>(names: impl IntoIterator<Item = &'a str>, max_count: usize) -> String {
    let mut names = names.into_iter();
    let joined = names.by_ref().take(max_count).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => joined,
        omitted_count => format!("{joined} and {omitted_count} more"),
    }
}

/// Joins newline-terminated paragraphs with blank lines, skipping those that are `None`.
pub fn join_paragraphs(paragraphs: impl IntoIterator<Item = Option<String>>) -> String {
    paragraphs.into_iter().flatten().collect::<Vec<_>>().join("\n")
}
