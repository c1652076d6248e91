//! The first sheet of an xlsx workbook, as rows of text.

use std::io::{Cursor, Read};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx, XlsxError};

use super::{Dialect, Row, Table, TableKind};
use crate::text::check_size;
use crate::{DataError, limits};

pub(crate) fn read_workbook(source: impl Read, kind: TableKind) -> Result<Table, DataError> {
    let mut bytes = Vec::new();
    source.take(limits::WHOLE_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64, limits::WHOLE_FILE_BYTES)?;
    check_size(sum_uncompressed_sizes(&bytes), limits::DATA_BYTES)?;
    let convert_error = |error: XlsxError| DataError::new(format!("this is not a readable .xlsx workbook ({error})"));
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(convert_error)?;
    let sheets = workbook.sheets_metadata().iter();
    let names: Vec<String> = sheets
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect();
    let name = names.first().ok_or_else(|| DataError::new("the workbook has no visible sheet"))?;
    let mut reader = workbook.worksheet_cells_reader(name).map_err(convert_error)?;

    let mut next_cell = || -> Result<_, DataError> {
        while let Some(cell) = reader.next_cell_with_formula().map_err(convert_error)? {
            let text = format_cell(cell.value, cell.formula);
            if !text.is_empty() {
                return Ok(Some((cell.pos.0 as usize + 1, cell.pos.1 as usize, text)));
            }
        }
        Ok(None)
    };
    let (mut pending, mut row_count, mut width) = (next_cell()?, 0, 0);
    let table = Table::read(Dialect::Sheet, kind, |row: &mut Row| {
        let Some((line, ..)) = pending else { return Ok(false) };
        row_count += 1;
        row.line = line;
        row.cells.clear();
        while let Some((_, column, text)) = pending.take_if(|cell| cell.0 == line) {
            width = width.max(column + 1);
            if width.saturating_mul(row_count) > limits::IMPLIED_VALUES {
                return Err(DataError::at(line, format!("the sheet spans more than {} cells", limits::IMPLIED_VALUES)));
            } else if column < row.cells.len() {
                return Err(DataError::at(
                    line,
                    "the cells of this row are stored out of order; save the workbook again",
                ));
            }
            (row.cells.len()..column).for_each(|_| row.cells.push_field(""));
            row.cells.push_field(&text);
            pending = next_cell()?;
        }
        Ok(true)
    });
    let sheet_note = format!("only the first sheet, {name:?}, is read");
    match table {
        Ok(mut table) if names.len() > 1 => {
            table.notes.push(sheet_note);
            Ok(table)
        }
        Err(error) if names.len() > 1 => {
            Err(DataError { message: format!("{} ({sheet_note})", error.message), ..error })
        }
        table => table,
    }
}

/// The uncompressed size that the archive declares. A corrupt archive counts as empty here, and is reported when it is
/// opened.
fn sum_uncompressed_sizes(bytes: &[u8]) -> u64 {
    zip::ZipArchive::new(Cursor::new(bytes)).map_or(0, |mut archive| {
        let sizes = (0..archive.len()).filter_map(|entry_index| Some(archive.by_index_raw(entry_index).ok()?.size()));
        sizes.fold(0, u64::saturating_add)
    })
}

/// The stored value as text, from which a number reads back exactly.
fn format_cell(value: DataRef, formula: Option<String>) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => format_unambiguous_decimal(number),
        DataRef::DateTime(date) => format_unambiguous_decimal(date.as_f64()),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text,
        DataRef::SharedString(text) => text.to_owned(),
        DataRef::Error(error) => error.to_string(),
        // A formula that was never calculated must not be read as a missing value.
        DataRef::Empty => formula.map_or_default(|formula| format!("={formula}")),
    }
}

/// A stored 1.234 is formatted as `1.2340`, so that only text cells can have an ambiguous separator.
fn format_unambiguous_decimal(number: f64) -> String {
    let text = number.to_string();
    if crate::cell::is_ambiguous_separator(&text, '.') { text + "0" } else { text }
}
