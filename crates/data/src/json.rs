//! JSON: an object of numbers and nested arrays, the outermost being the first index.
//!
//! `serde_json` reads only the strings. It rejects the bare `NaN` that Python writes, and cannot report the line of a deferred error.

use std::collections::BTreeMap;

use crate::column::Column;
use crate::scanner::{Scanner, is_word_byte};
use crate::variable::Variable;
use crate::{Data, DataError, Order, cell, limits};

const OBJECT_ERROR: &str = "holds an object, not numbers; give each of its entries at the top level, or from pandas use \
    to_json(orient=\"records\")";

/// Reads an object of variables, an array of records, or a bare array if there is a name for it.
pub(crate) fn read_json(scanner: &mut Scanner, array_name: Option<&str>) -> Result<Data, DataError> {
    let mut data = Data::default();
    match (scanner.peek(), array_name) {
        (_, None) if is_record_array_start(scanner.peek_bytes()) => parse_records(scanner, &mut data)?,
        (Some(b'['), Some(name)) => data.add_variable(name, scanner.line, parse_variable(scanner, name)?),
        _ => {
            scanner.expect("{", r#"an object with one entry for each variable, as in {"y": [1, 2]}"#)?;
            parse_members(scanner, |scanner, name| {
                data.add_variable(name, scanner.line, parse_variable(scanner, name)?);
                Ok(())
            })?;
        }
    }
    match scanner.peek() {
        None => Ok(data),
        Some(_) => Err(scanner.make_unexpected_error("the end of the file")),
    }
}

fn is_record_array_start(text: &[u8]) -> bool {
    text.strip_prefix(b"[").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"))
}

/// Reads a data frame with one object for each row. An omitted member is missing, as jsonlite writes `NA`.
fn parse_records(scanner: &mut Scanner, data: &mut Data) -> Result<(), DataError> {
    let pad_column =
        |column: &mut Column, length: usize| (column.len()..length).for_each(|_| column.push_number(f64::NAN));
    let mut columns: BTreeMap<String, Column> = BTreeMap::new();
    let (line, mut row_count) = (scanner.line, 0);
    scanner.expect("[", "an array of records")?;
    while !scanner.eat("]") {
        scanner.expect("{", "an object for each row")?;
        parse_members(scanner, |scanner, name| {
            if (row_count + 1) * (columns.len() + 1) > limits::IMPLIED_VALUES {
                return Err(DataError::at(
                    scanner.line,
                    format!("the records pass the limit of {} values", limits::IMPLIED_VALUES),
                ));
            }
            let column = columns.entry(name.to_owned()).or_default();
            if column.len() > row_count {
                return Err(DataError::at(scanner.line, format!("{name} is given twice in this record; remove one")));
            }
            pad_column(column, row_count);
            parse_scalar(scanner, name, column)
        })?;
        row_count += 1;
        scanner.expect_separator(b']')?;
    }
    for (name, mut column) in columns {
        pad_column(&mut column, row_count);
        data.add_variable(&name, line, column.finish_vector(&name));
    }
    Ok(())
}

/// Adds a number, a string, `null` or a boolean to `column`, which holds the variable `name`.
#[inline]
fn parse_scalar(scanner: &mut Scanner, name: &str, column: &mut Column) -> Result<(), DataError> {
    if let Some(value) = scanner.scan_number() {
        column.push_number(value);
    } else if scanner.peek() == Some(b'"') {
        column.push_text(&parse_string(scanner)?, scanner.line);
    } else {
        match scanner.take_while(|byte| is_word_byte(byte) || byte == b'-').as_str() {
            "" => return Err(scanner.make_unexpected_error("a value")),
            "null" => column.push_number(f64::NAN),
            word => {
                column.push_number(cell::parse_number(word).ok_or_else(|| {
                    DataError::at(scanner.line, format!("{name} holds {word}, which is not a number"))
                })?)
            }
        }
    }
    Ok(())
}

/// Calls `parse_value` after each key of an object whose `{` has been consumed.
fn parse_members(
    scanner: &mut Scanner,
    mut parse_value: impl FnMut(&mut Scanner, &str) -> Result<(), DataError>,
) -> Result<(), DataError> {
    while !scanner.eat("}") {
        if scanner.peek() != Some(b'"') {
            return Err(scanner.make_unexpected_error("a name in double quotes"));
        }
        let name = parse_string(scanner)?;
        scanner.expect(":", "a colon")?;
        parse_value(scanner, name.trim())?;
        scanner.expect_separator(b'}')?;
    }
    Ok(())
}

fn parse_string(scanner: &mut Scanner) -> Result<String, DataError> {
    let line = scanner.line;
    serde_json::from_str(&scanner.scan_raw_string()?)
        .map_err(|_| DataError::at(line, "a string has an invalid escape, or lacks its closing quote"))
}

fn parse_variable(scanner: &mut Scanner, name: &str) -> Result<Variable, DataError> {
    let mut reader =
        NestedArrayReader { name, column: Column::default(), extents: Vec::new(), rank: None, error: None };
    if scanner.eat("{") {
        reader.parse_indexed_column(scanner)?;
    } else {
        reader.parse_value(scanner, 0)?;
    }
    Ok(match reader.error {
        Some(error) => Err(error).into(),
        None => reader.column.finish(name, reader.extents.into_iter().flatten().collect(), Order::RowMajor),
    })
}

/// Nested arrays, flattened as they are read.
struct NestedArrayReader<'n> {
    name: &'n str,
    column: Column,
    /// The length of the first array to close at each depth.
    extents: Vec<Option<usize>>,
    /// The depth of the first value.
    rank: Option<usize>,
    error: Option<DataError>,
}

impl NestedArrayReader<'_> {
    fn parse_value(&mut self, scanner: &mut Scanner, depth: usize) -> Result<(), DataError> {
        if scanner.eat("[") {
            return self.parse_array(scanner, depth);
        }
        if self.rank != Some(depth) {
            if self.rank.is_some() || self.extents.len() != depth {
                self.record_mixed_depth_error(scanner.line);
            }
            self.rank.get_or_insert(depth);
        }
        if !scanner.eat("{") {
            return parse_scalar(scanner, self.name, &mut self.column);
        }
        scanner.check_depth(depth + 1)?;
        self.record_error(scanner.line, || OBJECT_ERROR.into());
        parse_members(scanner, |scanner, _| self.parse_value(scanner, depth + 1))
    }

    /// Reads a column as pandas writes it by default, `{"0": 1.5, "1": 2}`, after its `{`.
    fn parse_indexed_column(&mut self, scanner: &mut Scanner) -> Result<(), DataError> {
        let mut length = 0;
        self.extents.push(None);
        parse_members(scanner, |scanner, key| {
            if key.parse() != Ok(length) {
                self.record_error(scanner.line, || OBJECT_ERROR.into());
            }
            length += 1;
            self.parse_value(scanner, 1)
        })?;
        self.extents[0] = Some(length);
        Ok(())
    }

    fn parse_array(&mut self, scanner: &mut Scanner, depth: usize) -> Result<(), DataError> {
        scanner.check_depth(depth + 1)?;
        if self.rank.is_some_and(|rank| rank <= depth) {
            self.record_mixed_depth_error(scanner.line);
        }
        if self.extents.len() <= depth {
            self.extents.resize(depth + 1, None);
        }
        let mut length = 0;
        while !scanner.eat("]") {
            self.parse_value(scanner, depth + 1)?;
            length += 1;
            scanner.expect_separator(b']')?;
            if self.rank == Some(depth + 1) && scanner.peek() != Some(b']') {
                length += scanner.scan_number_run(|value| self.column.push_number(value));
            }
        }
        let expected_length = *self.extents[depth].get_or_insert(length);
        if length != expected_length {
            self.record_error(scanner.line, || {
                format!(
                    "is not rectangular: one row has {expected_length} values and another has {length}; pad with null"
                )
            });
        }
        Ok(())
    }

    fn record_mixed_depth_error(&mut self, line: usize) {
        self.record_error(line, || "is not rectangular: it mixes single values and arrays at one depth".into());
    }

    fn record_error(&mut self, line: usize, format_reason: impl FnOnce() -> String) {
        self.error.get_or_insert_with(|| DataError::at(line, format!("{} {}", self.name, format_reason())));
    }
}
