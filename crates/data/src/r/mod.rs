//! R dumps and `list(…)` files, and the order of their arrays.

mod parse;

pub(crate) use parse::is_assignment_start;
use parse::{Content, Parser, Value};

use crate::array::{count_elements, is_order_sensitive};
use crate::column::Column;
use crate::scanner::Scanner;
use crate::variable::Variable;
use crate::{Array, Data, DataError, Order, limits, rectangle};

/// Whether the text starts with `list(` or `structure(`.
pub(crate) fn is_list_start(text: &[u8]) -> bool {
    let rest = text.strip_prefix(b"list").or_else(|| text.strip_prefix(b"structure"));
    rest.is_some_and(|rest| rest.trim_ascii_start().starts_with(b"("))
}

/// Reads assignments, lists and rectangles; WinBUGS users keep a list and a rectangle in one file.
pub(crate) fn read_r(scanner: &mut Scanner, requested_order: Option<Order>) -> Result<Data, DataError> {
    let mut data = Data::default();
    let mut parser = Parser::new(scanner);
    let (mut assignments, mut lists) = (Vec::new(), Vec::new());
    while parser.scanner.peek().is_some() {
        if let Some(name) = parser.parse_tag()? {
            assignments.push((name, parser.parse_value(0)?));
        } else if is_list_start(parser.scanner.peek_bytes()) {
            lists.push(parser.parse_value(0)?);
        } else if rectangle::is_rectangle_start(parser.scanner.peek_bytes()) {
            rectangle::read_rectangle(parser.scanner, &mut data)?;
        } else {
            return Err(parser.scanner.make_unexpected_error("name <- value, list(…) or the end of the file"));
        }
        parser.scanner.eat(";");
    }
    // A dump of one list or data frame is expanded to its members.
    if let [(_, Value { content: Content::List(_), .. })] = assignments[..] {
        lists.extend(assignments.pop().map(|(_, list)| list));
    }

    let list_order = match (requested_order, parser.has_r_syntax, parser.has_winbugs_syntax) {
        (Some(order), ..) => Some((order, "as asked")),
        (None, true, _) => Some((Order::ColumnMajor, "as R writes them")),
        (None, false, true) => Some((Order::RowMajor, "as WinBUGS writes them")),
        (None, false, false) => None,
    };
    add_members(&mut data, assignments, Some((Order::ColumnMajor, "as in every R dump")));
    for list in lists {
        let line = list.line;
        match list.content {
            Content::List(members) if members.iter().all(|(name, _)| !name.is_empty()) => {
                add_members(&mut data, members, list_order)
            }
            _ => {
                return Err(DataError::at(line, "expected a list in which every value has a name, as in list(N = 12)"));
            }
        }
    }
    Ok(data)
}

/// Replaces each data frame by its columns. A variable of the same name takes precedence over a column.
fn expand_data_frames(members: Vec<(String, Value)>) -> Vec<(String, Value)> {
    let (mut variables, mut columns) = (Vec::new(), Vec::new());
    for (name, value) in members {
        match value {
            Value { content: Content::List(frame_columns), is_data_frame: true, .. } => columns.extend(frame_columns),
            value => variables.push((name, value)),
        }
    }
    columns.retain(|(column_name, _)| variables.iter().all(|(name, _)| name != column_name));
    variables.extend(columns);
    variables
}

fn add_members(data: &mut Data, members: Vec<(String, Value)>, order: Option<(Order, &str)>) {
    let mut array_names = Vec::new();
    for (name, value) in expand_data_frames(members) {
        let line = value.line;
        let variable = build_variable(&name, value, order.map(|(order, _)| order))
            .unwrap_or_else(|reason| Err(DataError::at(line, format!("{name} {reason}"))).into());
        let is_order_dependent = variable.content.as_ref().is_ok_and(|array| is_order_sensitive(&array.extents));
        data.add_variable(&name, line, variable);
        array_names.extend(is_order_dependent.then_some(name));
    }
    if let (false, Some((order, reason))) = (array_names.is_empty(), order) {
        let description = match order {
            Order::ColumnMajor => "column by column (first index fastest)",
            Order::RowMajor => "row by row (last index fastest)",
        };
        data.add_note(format!("arrays ({}) were read {description}, {reason}", array_names.join(", ")));
    }
}

fn build_variable(name: &str, value: Value, order: Option<Order>) -> Result<Variable, String> {
    let resolve_shape = |length: usize| -> Result<_, String> {
        let Some(dim) = &value.dim else { return Ok((vec![length], Order::ColumnMajor)) };
        let extents: Vec<usize> = dim.iter().map(|&extent| extent as usize).collect();
        let is_integer = dim.iter().all(|extent| *extent >= 0.0 && extent.fract() == 0.0);
        if !is_integer || !(1..=limits::NESTING).contains(&extents.len()) || count_elements(&extents) != Some(length) {
            let dimensions: Vec<_> = dim.iter().take(limits::NESTING).map(f64::to_string).collect();
            return Err(format!("has {length} values, which do not fit its dimensions {}", dimensions.join(" × ")));
        }
        let order = order.or((!is_order_sensitive(&extents)).then_some(Order::ColumnMajor)).ok_or(
            "is an array, and nothing shows whether it is listed column by column (R) or row by row (WinBUGS); \
             state the array order",
        )?;
        Ok((extents, order))
    };
    match value.content {
        Content::Numbers(mut numbers) => {
            let (extents, order) = resolve_shape(numbers.len())?;
            numbers.shrink_to_fit();
            Ok(Variable {
                content: Ok(Array::from_listed(extents, numbers, order)),
                levels: value.levels,
                source: None,
            })
        }
        Content::Strings(strings) => {
            let (extents, order) = resolve_shape(strings.len())?;
            let mut column = Column::default();
            strings.iter().for_each(|string| column.push_text(string, value.line));
            Ok(column.finish(name, if extents == [1] { Vec::new() } else { extents }, order))
        }
        Content::List(_) => Err("is a list, not numbers; give each of its members at the top level".into()),
        Content::Unsupported(reason) => Err(reason),
    }
}
