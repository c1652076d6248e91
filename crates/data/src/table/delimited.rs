//! Delimited text: detects the separator and splits the rows.
//!
//! General dialect sniffers start threads and compile regular expressions, which takes longer than the entire run of a
//! small model, and there are only four separators to choose from.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord, Terminator};

use super::{Dialect, Row, SAMPLE_ROW_COUNT, Table, TableKind};
use crate::text::{CHUNK_SIZE, TextReader};
use crate::{DataError, cell};

/// A sentinel appended to the text, which contains no NUL. An unclosed quote includes it in a field, where it is
/// detected.
const END_SENTINEL: &str = "\n\0";

pub(crate) fn read_delimited(text: &mut TextReader, kind: TableKind) -> Result<Table, DataError> {
    let head = text.peek_bytes(CHUNK_SIZE);
    let (separator, mut has_separator_hint) = match head {
        [b's', b'e', b'p', b'=', separator, b'\n', ..] if separator.is_ascii() => (*separator, true),
        _ => (detect_separator(head), false),
    };
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .terminator(Terminator::Any(b'\n'))
        .from_reader(text.chain(END_SENTINEL.as_bytes()));
    let dialect = if separator == b';' { Dialect::Semicolons } else { Dialect::Delimited };
    Table::read(dialect, kind, |row: &mut Row| {
        loop {
            let first_line = reader.position().line() as usize;
            let has_record =
                reader.read_record(&mut row.cells).map_err(|error| DataError::at(first_line, error.to_string()))?;
            if !has_record || row.cells.as_slice() == "\0" {
                return Ok(false);
            } else if row.cells.as_slice().ends_with('\0') {
                return Err(DataError::at(first_line, "a quote opens in this row and is never closed"));
            }
            row.line = reader.position().line() as usize - 1;
            if separator == b' ' {
                row.cells = row.cells.iter().filter(|cell| !cell.is_empty()).collect();
            } else if row.cells.len() == 1 && row.cells[0].is_empty() {
                // In a single-column table, `""` distinguishes a missing value from an empty row.
                row.cells = StringRecord::from(vec!["NA"]);
            }
            if !std::mem::take(&mut has_separator_hint) {
                return Ok(true);
            }
        }
    })
}

/// The separator that splits the longest run of lines into equally many fields.
fn detect_separator(head: &[u8]) -> u8 {
    let mut in_quotes = false;
    let is_record_end = |&byte: &u8| {
        in_quotes ^= byte == b'"';
        byte == b'\n' && !in_quotes
    };
    let is_content = |line: &&[u8]| !line.trim_ascii().is_empty() && !line.starts_with(b"# ");
    let lines: Vec<&[u8]> = head.split(is_record_end).filter(is_content).take(SAMPLE_ROW_COUNT).collect();
    let count_separators = |separator| lines.iter().map(move |line| count_unquoted(line, separator));
    let find_longest_run = |separator| {
        let counts: Vec<usize> = count_separators(separator).collect();
        counts.chunk_by(|a, b| a == b).filter(|run| run[0] > 0).map(<[usize]>::len).max().unwrap_or(0)
    };
    // Ties resolve to the last candidate, since commas also serve as decimal marks.
    let candidates = b",;\t".map(|separator| (find_longest_run(separator), separator));
    let (run, best_separator) = candidates.into_iter().max_by_key(|(run, _)| *run).unwrap_or((0, b','));

    let is_number = |line: &&[u8]| str::from_utf8(line).is_ok_and(|line| cell::parse_any_number(line.trim()).is_some());
    let is_single_column_header = |line: &&[u8]| count_unquoted(line, b',') == 0 && !is_number(line);
    if best_separator == b','
        && run > 0
        && lines.first().is_some_and(is_single_column_header)
        && lines[1..].iter().all(is_number)
    {
        // One column of decimal commas.
        b';'
    } else if run < lines.len().min(2) && lines.iter().all(|line| count_unquoted(line.trim_ascii(), b' ') > 0) {
        b' '
    } else {
        best_separator
    }
}

fn count_unquoted(line: &[u8], separator: u8) -> usize {
    line.split(|&byte| byte == b'"').step_by(2).flatten().filter(|&&byte| byte == separator).count()
}
