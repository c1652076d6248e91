//! Rows of cells, from delimited text or a sheet, to named columns or one matrix.

mod decimal_separator;
mod delimited;
mod header;
#[cfg(feature = "xlsx")]
mod workbook;

use csv::StringRecord;
use decimal_separator::{DecimalSeparators, SeparatorDetector};
pub(crate) use delimited::read_delimited;
#[cfg(feature = "xlsx")]
pub(crate) use workbook::read_workbook;

use crate::column::Column;
use crate::error::quote_text;
use crate::variable::Variable;
use crate::{Array, Data, DataError, cell, limits};

/// The number of rows used to detect the separator and the header.
const SAMPLE_ROW_COUNT: usize = 40;

#[cfg(not(feature = "xlsx"))]
pub(crate) fn read_workbook(_: impl std::io::Read, _: TableKind) -> Result<Table, DataError> {
    Err(DataError::new("this build cannot read workbooks; save the sheet as CSV"))
}

/// A table of numbers.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    /// Its extents are the rows and the columns.
    pub array: Array,
    /// The first column, if that holds names.
    pub row_names: Option<Vec<String>>,
    /// The header, if there is one.
    pub column_names: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TableKind {
    Columns,
    Matrix,
    /// A matrix whose row names are kept, and whose cells may be fractions.
    LabeledMatrix,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Delimited,
    Semicolons,
    /// Cells have explicit coordinates, so a row may be of any length.
    Sheet,
}

#[derive(Clone, Default)]
struct Row {
    line: usize,
    cells: StringRecord,
}

impl Row {
    #[inline]
    fn get_cell(&self, column: usize) -> &str {
        let text = self.cells.get(column).unwrap_or("");
        match text.as_bytes() {
            [b'-'..=b'9', .., b'0'..=b'9'] | [b'0'..=b'9'] => text,
            // The CSV reader leaves the quotes on a field that starts with a space.
            [b' ', b'"', .., b'"'] => text[2..text.len() - 1].trim(),
            _ => text.trim(),
        }
    }

    fn iter_trimmed(&self) -> impl Iterator<Item = &str> {
        (0..self.cells.len()).map(|column| self.get_cell(column))
    }

    fn iter_non_empty(&self) -> impl Iterator<Item = &str> {
        self.iter_trimmed().filter(|text| !text.is_empty())
    }
}

struct Field {
    position: usize,
    name: String,
    column: Column,
    detector: SeparatorDetector,
}

pub(crate) struct Table {
    dialect: Dialect,
    kind: TableKind,
    has_header: bool,
    /// The number of cells in a full row.
    width: usize,
    fields: Vec<Field>,
    /// The position of the column of row names, and those names if `kind` requires them.
    row_names: Option<(usize, Vec<String>)>,
    header_line: usize,
    notes: Vec<String>,
}

impl Table {
    /// `source` fills in the next row, or returns false at the end.
    fn read(
        dialect: Dialect,
        kind: TableKind,
        mut source: impl FnMut(&mut Row) -> Result<bool, DataError>,
    ) -> Result<Self, DataError> {
        let mut read_next_row = |row: &mut Row| -> Result<bool, DataError> {
            while source(row)? {
                if row.cells.len() > limits::COLUMNS {
                    return Err(DataError::at(row.line, format!("the row has more than {} columns", limits::COLUMNS)));
                } else if row.iter_non_empty().next().is_some() {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let (mut row, mut sample) = (Row::default(), Vec::new());
        while sample.len() < SAMPLE_ROW_COUNT && read_next_row(&mut row)? {
            if !(sample.is_empty() && row.get_cell(0).starts_with("# ") && dialect != Dialect::Sheet) {
                sample.push(row.clone());
            }
        }
        let (mut table, first_row) = Self::from_sample(&sample, dialect, kind)?;
        let body = &sample[first_row..];
        body.iter().try_for_each(|row| table.push_row(row))?;
        let mut last_row = body[body.len() - 1].clone();
        while read_next_row(&mut row)? {
            table.push_row(&row)?;
            std::mem::swap(&mut row, &mut last_row);
        }
        table.check_last_row(body, &last_row)?;
        Ok(table)
    }

    /// An empty table laid out like the sample, and the position there of its first row.
    fn from_sample(sample: &[Row], dialect: Dialect, kind: TableKind) -> Result<(Self, usize), DataError> {
        if sample.is_empty() {
            return Err(DataError::new("the table is empty"));
        }
        let layout = header::detect_layout(sample, dialect);
        let (body, has_header) = (&sample[layout.first_row..], layout.names.is_some());
        let header_line = sample[layout.first_row - usize::from(has_header)].line;
        if body.is_empty() {
            return Err(DataError::at(header_line, "the table has no rows of values below this line"));
        } else if !has_header && kind == TableKind::Columns {
            let hint = "the table has no header; add a first row of names, or give the table a name as one matrix";
            return Err(DataError::at(header_line, hint));
        }

        let is_used = |position: &usize| body.iter().any(|row| !row.get_cell(*position).is_empty());
        let names = layout.names.unwrap_or_else(|| {
            let max_width = body.iter().map(|row| row.cells.len()).max().unwrap_or(0);
            vec![String::new(); (0..max_width).rfind(is_used).map_or(0, |last| last + 1)]
        });
        let width = names.len();
        let first_column = (0..width).find(|position| !names[*position].is_empty() || is_used(position)).unwrap_or(0);
        let is_label = |row: &Row| {
            cell::parse_any_number(row.get_cell(first_column))
                .or(cell::parse_fraction(row.get_cell(first_column)))
                .is_none()
        };
        let has_row_names = (has_header && names[first_column].is_empty())
            || (kind != TableKind::Columns && first_column + 1 < width && body.iter().all(is_label));
        let fields = (names.into_iter().enumerate().skip(first_column + usize::from(has_row_names)))
            .filter(|(position, name)| {
                !name.is_empty() || !has_header || (kind != TableKind::Columns && is_used(position))
            })
            .map(|(position, name)| Field {
                position,
                name,
                column: Column::default(),
                detector: SeparatorDetector::default(),
            })
            .collect();

        let mut notes = Vec::new();
        if layout.has_short_header {
            notes.push("the header is one field short, so the first column was taken for row names".to_owned());
        }
        let row_names = has_row_names.then(|| (first_column, Vec::new()));
        Ok((Self { dialect, kind, has_header, width, fields, row_names, header_line, notes }, layout.first_row))
    }

    #[inline]
    fn push_row(&mut self, row: &Row) -> Result<(), DataError> {
        if row.cells.len() != self.width {
            self.check_row_length(row)?;
        }
        let is_labeled = self.kind == TableKind::LabeledMatrix;
        for field in &mut self.fields {
            let text = row.get_cell(field.position);
            match field
                .detector
                .parse_cell(text, row.line)
                .or_else(|| is_labeled.then(|| cell::parse_fraction(text))?)
            {
                Some(value) => field.column.push_number(value),
                None => field.column.push_label(text, row.line),
            }
        }
        if let (true, Some((position, names))) = (is_labeled, &mut self.row_names) {
            names.push(row.get_cell(*position).to_owned());
        }
        Ok(())
    }

    fn check_row_length(&self, row: &Row) -> Result<(), DataError> {
        let required_count = self.fields.last().map_or(0, |field| field.position + 1);
        let has_extra_cells = row.iter_trimmed().skip(self.width).any(|text| !text.is_empty());
        let hint = match self.dialect {
            Dialect::Sheet if self.has_header || !has_extra_cells => return Ok(()),
            _ if has_extra_cells => "put quotes around a value that holds the separator",
            _ if row.cells.len() < required_count => "write NA for a missing value, and remove notes below the table",
            _ => return Ok(()),
        };
        let field_count = row.cells.len();
        let plural = if field_count == 1 { "" } else { "s" };
        let message = format!(
            "this row has {field_count} field{plural}, but the table at line {} has {}; {hint}",
            self.header_line, self.width
        );
        Err(DataError::at(row.line, message))
    }

    /// Detects two errors that would otherwise parse as data: a row of totals, and empty rows skipped in a
    /// single-column table.
    fn check_last_row(&mut self, first_rows: &[Row], last: &Row) -> Result<(), DataError> {
        let is_total_label = |text: &&str| {
            ["total", "totals", "grand total", "sum"]
                .iter()
                .any(|word| text.trim_end_matches(':').eq_ignore_ascii_case(word))
        };
        let is_group_label = || {
            first_rows.iter().any(|row| row.line != last.line && row.iter_non_empty().any(|text| is_total_label(&text)))
        };
        if let Some(label) = last.iter_non_empty().find(is_total_label).filter(|_| !is_group_label()) {
            let message = format!(
                "the last row is labelled {}; remove it if it is a summary, or else rename it",
                quote_text(label)
            );
            return Err(DataError::at(last.line, message));
        }
        if let [field] = &self.fields[..]
            && last.line.abs_diff(first_rows[0].line) >= field.column.len()
        {
            self.notes.push("empty rows were skipped; write NA where a value is missing".to_owned());
        }
        Ok(())
    }

    fn take_variables(&mut self) -> impl Iterator<Item = (String, Variable)> + use<> {
        let separators = DecimalSeparators::from_columns(self.fields.iter().map(|field| &field.detector), self.dialect);
        std::mem::take(&mut self.fields).into_iter().map(move |Field { position, name, column, detector }| {
            let display_name = if name.is_empty() { &format!("column {}", position + 1) } else { &name };
            let variable = match detector.check_ambiguity(display_name, separators) {
                Ok(()) => column.finish_vector(display_name),
                Err(error) => Err(error).into(),
            };
            (name, variable)
        })
    }

    pub fn into_columns(mut self) -> Data {
        let mut data = Data::default();
        self.notes.drain(..).for_each(|note| data.add_note(note));
        self.take_variables().for_each(|(name, variable)| data.add_variable(&name, self.header_line, variable));
        data
    }

    pub fn into_matrix(mut self) -> Result<Matrix, DataError> {
        let extents = vec![self.fields.first().map_or(0, |field| field.column.len()), self.fields.len()];
        let (mut values, mut names) = (Vec::with_capacity(extents[0] * extents[1]), Vec::new());
        for (name, variable) in self.take_variables() {
            if let Some(levels) = variable.levels {
                let message =
                    format!("a matrix holds only numbers, but a column has the text {}", quote_text(&levels[0]));
                return Err(DataError::at(self.header_line, message));
            }
            values.extend(variable.content?.values);
            names.push(name);
        }
        let row_names = self.row_names.map(|(_, names)| names);
        Ok(Matrix { array: Array { extents, values }, row_names, column_names: self.has_header.then_some(names) })
    }

    pub fn into_named_matrix(mut self, name: &str) -> Result<Data, DataError> {
        let (mut data, line) = (Data::default(), self.header_line);
        self.notes.drain(..).for_each(|note| data.add_note(note));
        let Matrix { array, row_names, column_names } = self.into_matrix()?;
        let omitted = match (column_names, row_names) {
            (Some(_), Some(_)) => "without the header and the row names",
            (Some(_), None) => "without the header",
            (None, Some(_)) => "without the row names",
            (None, None) => "with no header",
        };
        data.add_note(format!("{name} has {} rows and {} columns, {omitted}", array.extents[0], array.extents[1]));
        data.add_variable(name, line, Ok(array).into());
        Ok(data)
    }
}
