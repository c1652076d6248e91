//! WinBUGS's rectangular format: headers such as `y[]` and `X[,2]`, rows of numbers, and `END`.

use std::collections::BTreeMap;

use crate::array::{compute_strides, count_elements};
use crate::column::Column;
use crate::scanner::{Scanner, is_word_byte};
use crate::variable::Variable;
use crate::{Array, Data, DataError, limits};

struct Field {
    name: String,
    /// The indices after the row's, from 1.
    indices: Vec<usize>,
    column: Column,
}

/// Whether the text starts with a header.
pub(crate) fn is_rectangle_start(text: &[u8]) -> bool {
    let length = text.iter().take_while(|&&byte| is_word_byte(byte)).count();
    let subscripts = text[length..].trim_ascii_start().strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
    length > 0 && matches!(subscripts, Some([b']' | b',', ..]))
}

pub(crate) fn read_rectangle(scanner: &mut Scanner, data: &mut Data) -> Result<(), DataError> {
    let mut fields = Vec::new();
    let header_line = scanner.line;
    while is_rectangle_start(scanner.peek_bytes()) && fields.len() < limits::COLUMNS {
        fields.push(parse_header(scanner)?);
    }
    let column_count = fields.len();
    let is_at_end = |scanner: &mut Scanner| scanner.peek().is_none() || scanner.peek_bytes().starts_with(b"END");
    while !is_at_end(scanner) {
        let line = scanner.line;
        let make_row_length_error = || {
            DataError::at(
                line,
                format!(
                    "this row does not have {column_count} values, one for each header; write NA for a missing one"
                ),
            )
        };
        for field in &mut fields {
            if is_at_end(scanner) {
                return Err(make_row_length_error());
            }
            field.column.push_text(&scanner.take_while(|byte| !matches!(byte, b' ' | b'\t' | b'\n')), scanner.line);
        }
        // A long row may wrap, but the next must start a line: otherwise a gap would shift every later value.
        let last_line = scanner.line;
        if !is_at_end(scanner) && scanner.line == last_line {
            return Err(make_row_length_error());
        }
    }
    scanner.eat("END");

    let mut fields_by_name: BTreeMap<String, Vec<Field>> = BTreeMap::new();
    for field in fields {
        fields_by_name.entry(field.name.clone()).or_default().push(field);
    }
    let mut remaining_missing_values = limits::IMPLIED_VALUES;
    for (name, fields) in fields_by_name {
        let variable = assemble_variable(&name, fields, header_line, &mut remaining_missing_values)
            .unwrap_or_else(|error| Err(error).into());
        data.add_variable(&name, header_line, variable);
    }
    Ok(())
}

fn parse_header(scanner: &mut Scanner) -> Result<Field, DataError> {
    let name = scanner.take_while(is_word_byte);
    scanner.expect("[", "a header such as y[]")?;
    let mut indices = Vec::new();
    while scanner.eat(",") {
        let index = scanner.take_while(|byte| byte.is_ascii_digit()).parse().ok().filter(|&index| index > 0);
        indices.push(index.ok_or_else(|| scanner.make_unexpected_error("an index from 1, as in X[,1]"))?);
        scanner.check_depth(indices.len())?;
    }
    scanner.expect("]", "a comma or ]")?;
    Ok(Field { name, indices, column: Column::default() })
}

/// Concatenates a variable's columns. Columns that no header names are missing.
fn assemble_variable(
    name: &str,
    mut fields: Vec<Field>,
    line: usize,
    remaining_missing_values: &mut usize,
) -> Result<Variable, DataError> {
    let make_error = |reason: &str| DataError::at(line, format!("the headers of {name} {reason}"));
    fields.sort_by(|a, b| a.indices.cmp(&b.indices));
    if fields.windows(2).any(|pair| pair[0].indices == pair[1].indices) {
        return Err(make_error("name one column twice"));
    }
    let (row_count, rank) = (fields[0].column.len(), fields[0].indices.len());
    if fields.iter().any(|field| field.indices.len() != rank) {
        return Err(make_error("differ in their number of indices"));
    } else if rank == 0 {
        return Ok(fields.remove(0).column.finish_vector(name));
    }
    let mut extents = vec![row_count];
    extents.extend((0..rank).filter_map(|axis| fields.iter().map(|field| field.indices[axis]).max()));
    let given_count = row_count * fields.len();
    let length = count_elements(&extents).filter(|length| length - given_count <= *remaining_missing_values);
    let length =
        length.ok_or_else(|| make_error(&format!("leave more gaps than the limit of {}", limits::IMPLIED_VALUES)))?;
    *remaining_missing_values -= length - given_count;

    let (mut values, strides) = (vec![f64::NAN; length], compute_strides(&extents));
    for field in fields {
        let offset: usize = field.indices.iter().zip(&strides[1..]).map(|(index, stride)| (index - 1) * stride).sum();
        let column = field.column.finish_vector(name);
        if column.levels.is_some() {
            return Err(make_error("include a column of text, which cannot be part of an array"));
        }
        values[offset..offset + row_count].copy_from_slice(&column.content?.values);
    }
    Ok(Ok(Array { extents, values }).into())
}
