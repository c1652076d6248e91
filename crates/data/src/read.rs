//! Opens a file and dispatches to the reader of its format.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::quote_text;
use crate::format::{self, Format};
use crate::scanner::Scanner;
use crate::table::{self, Matrix, Table, TableKind};
use crate::text::{CHUNK_SIZE, TextReader, check_size};
use crate::{Data, DataError, Order, json, limits, r};

/// Options that a file's content does not determine.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The order of the arrays in a `list(…)`, overriding the one inferred from its syntax.
    pub order: Option<Order>,
    /// Reads a table, or a bare JSON array, as one matrix of this name.
    pub as_matrix: Option<String>,
}

/// Reads a file of data or starting values, in any format.
pub fn read(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Data, DataError> {
    let name = options.as_matrix.as_deref();
    let kind = if name.is_some() { TableKind::Matrix } else { TableKind::Columns };
    with_file(path.as_ref(), limits::DATA_BYTES, |file, source| {
        let data = match (parse_file(file, kind, options.order, name)?, name) {
            (ParsedFile::Table(table), None) => table.into_columns(),
            (ParsedFile::Table(table), Some(name)) => table.into_named_matrix(name)?,
            (ParsedFile::Variables(data), Some(name)) if !data.names().eq([name]) => {
                return Err(DataError::new(format!(
                    "only a table can be read as the matrix {name}; this file names its own variables"
                )));
            }
            (ParsedFile::Variables(data), _) => data,
        };
        Ok(data.with_source(source))
    })
}

/// Reads a table of numbers with its row and column names, or a file whose only variable is a matrix.
/// Cells of a table may be fractions such as `1/3`.
pub fn read_matrix(path: impl AsRef<Path>) -> Result<Matrix, DataError> {
    with_file(path.as_ref(), limits::DATA_BYTES, |file, _| {
        let data = match parse_file(file, TableKind::LabeledMatrix, None, Some("matrix"))? {
            ParsedFile::Table(table) => return table.into_matrix(),
            ParsedFile::Variables(data) => data,
        };
        match data.names().filter_map(|name| data.get(name)).collect::<Vec<_>>()[..] {
            [Ok(array)] if array.extents.len() == 2 => {
                Ok(Matrix { array: array.clone(), row_names: None, column_names: None })
            }
            [Err(error)] => Err(error.clone()),
            _ => Err(DataError::new("expected a table, or one matrix and no other variable")),
        }
    })
}

/// Reads a text file in any common encoding. Its lines end in `\n`.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, DataError> {
    with_file(path.as_ref(), limits::WHOLE_FILE_BYTES, |file, _| {
        let (mut text, mut content) = (TextReader::new(file, limits::WHOLE_FILE_BYTES), String::new());
        text.read_to_string(&mut content)?;
        text.check_error().map(|()| content)
    })
}

/// Reads one variable given as `N=12` or `dose=c(1, 2, 4)`. Its source is `--set`.
pub fn parse_assignment(assignment: &str) -> Result<Data, DataError> {
    let mut text = TextReader::new(assignment.as_bytes(), limits::WHOLE_FILE_BYTES);
    let data = r::read_r(&mut Scanner::new(&mut text), None)
        .ok()
        .filter(|data| matches!(data.names().collect::<Vec<_>>()[..], [name] if matches!(data.get(name), Some(Ok(_)))));
    data.map(|data| data.with_source("--set")).ok_or_else(|| {
        DataError::new(format!(
            "{} is not a name and a number; write it as N=12 or dose=c(1,2.5,4)",
            quote_text(assignment)
        ))
    })
}

fn with_file<T>(
    path: &Path,
    limit: u64,
    read: impl FnOnce(File, &str) -> Result<T, DataError>,
) -> Result<T, DataError> {
    let source = path.display().to_string();
    let open_and_read = || {
        let file = File::open(path)?;
        check_size(file.metadata()?.len(), limit)?;
        read(file, &source)
    };
    open_and_read().map_err(|error| error.with_file_name(&source))
}

enum ParsedFile {
    Variables(Data),
    Table(Table),
}

/// Never seeks, so `file` may be a pipe.
fn parse_file(
    mut file: File,
    kind: TableKind,
    order: Option<Order>,
    array_name: Option<&str>,
) -> Result<ParsedFile, DataError> {
    let mut signature = Vec::new();
    file.by_ref().take(format::SIGNATURE_LENGTH).read_to_end(&mut signature)?;
    let bytes = signature.as_slice().chain(file);
    if format::is_workbook(&signature)? {
        return table::read_workbook(bytes, kind).map(ParsedFile::Table);
    }
    let mut text = TextReader::new(bytes, limits::DATA_BYTES);
    let parsed = format::detect_text_format(text.peek_bytes(CHUNK_SIZE)).and_then(|(format, title_count)| {
        let mut scanner = Scanner::new(&mut text);
        (0..title_count).for_each(|_| scanner.skip_line());
        match format {
            Format::Json => json::read_json(&mut scanner, array_name).map(ParsedFile::Variables),
            Format::R => r::read_r(&mut scanner, order).map(ParsedFile::Variables),
            Format::Table => table::read_delimited(&mut text, kind).map(ParsedFile::Table),
        }
    });
    text.check_error().and(parsed)
}
