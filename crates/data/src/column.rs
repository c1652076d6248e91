//! Collects one variable's values, which may be numbers, labels or an invalid mix of both.

use crate::array::{Order, is_order_sensitive};
use crate::error::quote_text;
use crate::levels::LevelEncoder;
use crate::variable::Variable;
use crate::{Array, DataError, cell};

/// The capacity of a column whose values are only counted.
const DISCARD_BUFFER_LENGTH: usize = 1024;

#[derive(Default)]
pub(crate) struct Column {
    values: Vec<f64>,
    /// The values that were discarded because memory ran out.
    discarded_count: usize,
    has_numbers: bool,
    labels: Option<Box<Labels>>,
}

struct Labels {
    levels: LevelEncoder,
    first_label: String,
    first_position: usize,
    first_line: usize,
}

impl Column {
    pub fn len(&self) -> usize {
        self.values.len() + self.discarded_count
    }

    #[inline]
    pub fn push_number(&mut self, value: f64) {
        self.has_numbers |= !value.is_nan();
        self.push_value(value);
    }

    #[inline]
    fn push_value(&mut self, value: f64) {
        if self.values.len() == self.values.capacity() {
            self.grow_or_discard();
        }
        self.values.push(value);
    }

    #[cold]
    fn grow_or_discard(&mut self) {
        let length = self.values.len();
        let has_grown = self.discarded_count == 0
            && (self.values.try_reserve(1).is_ok() || self.values.try_reserve_exact(1 + length / 8).is_ok());
        if !has_grown {
            self.discarded_count += length;
            self.values.clear();
            self.values.shrink_to(DISCARD_BUFFER_LENGTH);
        }
    }

    pub fn push_label(&mut self, label: &str, line: usize) {
        let first_position = self.values.len();
        let labels = self.labels.get_or_insert_with(|| {
            Box::new(Labels {
                levels: LevelEncoder::default(),
                first_label: label.to_owned(),
                first_position,
                first_line: line,
            })
        });
        let is_missing = self.has_numbers || cell::is_missing_marker(label);
        let code = if is_missing { f64::NAN } else { labels.levels.encode_label(label) };
        self.push_value(code);
    }

    /// Adds a string, as a number if it parses as one.
    pub fn push_text(&mut self, text: &str, line: usize) {
        match cell::parse_number(text.trim()) {
            Some(value) => self.push_number(value),
            None => self.push_label(text.trim(), line),
        }
    }

    pub fn finish_vector(self, name: &str) -> Variable {
        let extents = vec![self.len()];
        self.finish(name, extents, Order::ColumnMajor)
    }

    /// The variable, from values pushed in the given order. No extents at all make a scalar, which cannot be text.
    pub fn finish(mut self, name: &str, extents: Vec<usize>, order: Order) -> Variable {
        self.values.shrink_to_fit();
        let needs_copy = order == Order::RowMajor && is_order_sensitive(&extents);
        if self.discarded_count > 0 || (needs_copy && Vec::<f64>::new().try_reserve_exact(self.len()).is_err()) {
            let megabytes = (self.len() * size_of::<f64>()) as f64 * if needs_copy { 2e-6 } else { 1e-6 };
            let message =
                format!("{name} has {} values, and the {megabytes:.0} MB to read them are not available", self.len());
            return Err(DataError::new(message)).into();
        }
        let mut levels = None;
        if let Some(labels) = self.labels {
            let Labels { levels: encoder, first_label, first_position, first_line } = *labels;
            let element_name = format_element_name(name, &extents, first_position, order);
            let make_error = |reason: &str| {
                Err(DataError::at(
                    first_line,
                    format!("{element_name} is the text {}, {reason}", quote_text(&first_label)),
                ))
            };
            if self.has_numbers {
                return make_error("among numbers; write a number, or NA if it is missing").into();
            } else if extents.is_empty() {
                return make_error("not a number").into();
            }
            let sorted_labels = encoder.finish(&mut self.values);
            if let Some(formula_error) = sorted_labels.iter().find(|label| cell::is_formula_error(label)) {
                let message = format!(
                    "{name} holds {} in place of a value; recalculate and save the sheet",
                    quote_text(formula_error)
                );
                return Err(DataError::at(first_line, message)).into();
            } else if sorted_labels.is_empty() {
                // Every label was a missing-value marker.
            } else if sorted_labels.iter().all(|label| cell::is_formatted_number(label)) {
                return make_error(
                    "not a plain number; remove units and separators, or start group names with a letter",
                )
                .into();
            } else if sorted_labels.iter().all(|label| label == "F" || label == "T") {
                let code_of_false = f64::from(sorted_labels[0] == "F");
                self.values.iter_mut().for_each(|code| *code -= code_of_false);
            } else {
                levels = Some(sorted_labels);
            }
        }
        let extents = if extents.is_empty() { vec![1] } else { extents };
        Variable { content: Ok(Array::from_listed(extents, self.values, order)), levels, source: None }
    }
}

/// Formats the name of the element at flat index `position`: `y[3]`, `X[2,1]`.
fn format_element_name(name: &str, extents: &[usize], mut position: usize, order: Order) -> String {
    let mut indices = vec![String::new(); extents.len()];
    for step in 0..extents.len() {
        let axis = if order == Order::ColumnMajor { step } else { extents.len() - 1 - step };
        indices[axis] = (position % extents[axis] + 1).to_string();
        position /= extents[axis];
    }
    if indices.is_empty() { name.to_owned() } else { format!("{name}[{}]", indices.join(",")) }
}
