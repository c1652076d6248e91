//! Finds a table's header below any titles, and whether its first column holds row names.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::{Dialect, Row};
use crate::cell;
use crate::scanner::is_word_byte;

pub(super) struct Layout {
    /// The position in the sample of the first row of values.
    pub first_row: usize,
    /// One name for each cell of a row, empty where there is none; `None` if the table has no header.
    pub names: Option<Vec<String>>,
    /// Whether the header is one field short, so that its names were moved one to the right.
    pub has_short_header: bool,
}

/// Counts of a row's cells that are not empty, and of those that are numbers or `NA`.
#[derive(Clone, Copy)]
struct CellTypeCounts {
    non_empty_count: usize,
    value_count: usize,
}

/// `sample` holds the first rows that are not empty; there is at least one.
pub(super) fn detect_layout(sample: &[Row], dialect: Dialect) -> Layout {
    let cell_counts: Vec<CellTypeCounts> = sample
        .iter()
        .map(|row| CellTypeCounts {
            non_empty_count: row.iter_non_empty().count(),
            value_count: row.iter_non_empty().filter(|text| is_value(text)).count(),
        })
        .collect();
    let width = cell_counts.iter().map(|row| row.non_empty_count).max().unwrap_or(0);
    let last_numeric_row =
        sample.iter().rposition(|row| row.iter_non_empty().filter_map(parse_number_or_fraction).any(f64::is_finite));

    // The header is the text row above the numbers with the most non-empty cells. Ties resolve to the first, since
    // units come below it.
    let text_rows = (0..last_numeric_row.unwrap_or(0)).filter(|&row| {
        let CellTypeCounts { non_empty_count, value_count } = cell_counts[row];
        let is_wide = non_empty_count + 1 >= width || (non_empty_count > 1 && 2 * non_empty_count >= width);
        value_count == 0
            && is_wide
            && cell_counts[..row].iter().all(|earlier_row| earlier_row.non_empty_count <= non_empty_count)
    });
    let is_title_text = |row: usize| width == 1 && !sample[row].iter_non_empty().all(is_name);
    let text_header_index =
        text_rows.min_by_key(|&row| (Reverse(cell_counts[row].non_empty_count), is_title_text(row)));
    let header_index = text_header_index.unwrap_or_else(|| {
        let is_title = |row: &CellTypeCounts| row.value_count == 0 && row.non_empty_count == 1 && width > 1;
        cell_counts
            .iter()
            .position(|row| {
                !is_title(row) && (row.value_count == row.non_empty_count || row.non_empty_count + 1 >= width)
            })
            .unwrap_or(0)
    });

    let (header, body) = (&sample[header_index], &sample[header_index + 1..]);
    let has_short_header = dialect != Dialect::Sheet && has_unnamed_row_names(header, body);
    if cell_counts[header_index].value_count > 0 && !has_short_header && !is_header_with_numbers(header, body) {
        return Layout { first_row: header_index, names: None, has_short_header };
    }
    let names = has_short_header.then_some("").into_iter().chain(header.iter_trimmed()).map(str::to_owned).collect();
    Layout { first_row: header_index + 1, names: Some(names), has_short_header }
}

fn parse_number_or_fraction(text: &str) -> Option<f64> {
    cell::parse_any_number(text).or_else(|| cell::parse_fraction(text))
}

/// `inf` is more often the name of a column than a value at the top of one.
fn is_value(text: &str) -> bool {
    parse_number_or_fraction(text).is_some_and(|value| !value.is_infinite())
}

fn is_name(text: &str) -> bool {
    text.bytes().all(is_word_byte)
}

/// R's `write.table` gives row names no header. They are all different, and unlike a separator at the end of each
/// row they make the last field non-empty.
fn has_unnamed_row_names(header: &Row, body: &[Row]) -> bool {
    let last = header.cells.len();
    let mut seen = HashSet::new();
    body.iter().all(|row| row.cells.len() == last + 1 && seen.insert(row.get_cell(0)))
        && body.iter().any(|row| !row.get_cell(last).is_empty())
}

/// Headers may be numbers, such as years or states: `site,2001,2002` or `,1,2,3`.
fn is_header_with_numbers(row: &Row, body: &[Row]) -> bool {
    let is_text = |text: &str| parse_number_or_fraction(text).is_none() && !cell::is_missing_marker(text);
    let has_numbers = |column| {
        body.iter()
            .any(|body_row| parse_number_or_fraction(body_row.get_cell(column)).is_some_and(|value| !value.is_nan()))
    };
    if row.iter_trimmed().enumerate().any(|(column, text)| is_text(text) && has_numbers(column)) {
        return true;
    }
    let first_cell = row.get_cell(0);
    let labels: Vec<&str> = row.iter_trimmed().skip(1).collect();
    let numbers: Option<Vec<f64>> = labels.iter().map(|label| cell::parse_number(label)).collect();
    let is_consecutive =
        numbers.is_some_and(|numbers| numbers.len() > 1 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0));
    let matches_row_names =
        labels.len() > 1 && labels.iter().zip(body).all(|(label, body_row)| *label == body_row.get_cell(0));
    let has_text_row_names = first_cell.is_empty() && body.iter().all(|body_row| is_text(body_row.get_cell(0)));
    !body.is_empty()
        && (first_cell.is_empty() || is_text(first_cell))
        && (is_consecutive || matches_row_names || has_text_row_names)
}
