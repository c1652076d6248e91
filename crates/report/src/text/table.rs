//! Aligned columns of text.

use std::fmt::{self, Display};
use std::iter;

use unicode_width::UnicodeWidthStr;

/// The number of spaces between columns.
const COLUMN_SPACING: usize = 2;

/// A table whose first column is left-aligned, and whose other columns are right-aligned. Rows may differ in length.
#[derive(Clone, Debug)]
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    /// Creates a table with its header row. `name_heading` is the heading of the first column.
    pub fn new(name_heading: &str, headings: impl IntoIterator<Item = impl Display>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.add_row(name_heading, headings);
        table
    }

    /// Appends a row with `name` in the first column.
    pub fn add_row(&mut self, name: &str, cells: impl IntoIterator<Item = impl Display>) {
        let mut row = vec![name.to_owned()];
        row.extend(cells.into_iter().map(|cell| cell.to_string()));
        self.rows.push(row);
    }

    fn compute_column_widths(&self) -> Vec<usize> {
        let column_count = self.rows.iter().map(Vec::len).max().unwrap_or(0);
        let mut widths = vec![0; column_count];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().max(*width);
            }
        }
        widths
    }
}

impl Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.compute_column_widths();
        let mut line = String::new();
        for row in &self.rows {
            line.clone_from(&row[0]);
            line.extend(iter::repeat_n(' ', widths[0] - row[0].width()));
            for (cell, width) in row.iter().zip(&widths).skip(1) {
                line.extend(iter::repeat_n(' ', COLUMN_SPACING + width - cell.width()));
                line.push_str(cell);
            }
            writeln!(formatter, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
