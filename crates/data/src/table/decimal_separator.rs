//! Decides whether `1,234` and `1.234` contain a decimal separator, from the other numbers of the table.

use super::Dialect;
use crate::error::quote_text;
use crate::{DataError, cell};

/// The evidence in one column about one separator character.
#[derive(Default)]
struct SeparatorEvidence {
    is_decimal: bool,
    /// The line and text of the first number in which the character could be a thousands separator.
    first_ambiguous: Option<Box<(usize, String)>>,
}

impl SeparatorEvidence {
    #[inline]
    fn observe_number(&mut self, number: &str, separator: char, line: usize) {
        if self.is_decimal || !number.bytes().any(|byte| byte == separator as u8) {
            return;
        }
        self.is_decimal = !cell::is_ambiguous_separator(number, separator);
        if self.is_decimal {
            self.first_ambiguous = None;
        } else {
            self.first_ambiguous.get_or_insert_with(|| Box::new((line, number.to_owned())));
        }
    }
}

/// Parses one column's numbers, and records their separators.
#[derive(Default)]
pub(super) struct SeparatorDetector {
    point: SeparatorEvidence,
    comma: SeparatorEvidence,
}

impl SeparatorDetector {
    #[inline]
    pub fn parse_cell(&mut self, text: &str, line: usize) -> Option<f64> {
        match cell::parse_number(text) {
            Some(value) => {
                self.point.observe_number(text, '.', line);
                Some(value)
            }
            None => cell::parse_comma_number(text).inspect(|_| self.comma.observe_number(text, ',', line)),
        }
    }

    /// Rejects a column with a separator that neither it nor the rest of the table proves to be decimal.
    pub fn check_ambiguity(&self, name: &str, separators: DecimalSeparators) -> Result<(), DataError> {
        let candidates = [(&self.point, separators.point), (&self.comma, separators.comma)];
        let Some((line, number)) = candidates
            .iter()
            .find_map(|(evidence, is_decimal)| evidence.first_ambiguous.as_deref().filter(|_| !is_decimal))
        else {
            return Ok(());
        };
        let message = format!(
            "{name} holds {}, whose mark could be a decimal one or separate thousands; \
             save the table with one decimal mark and no separator of thousands",
            quote_text(number)
        );
        Err(DataError::at(*line, message))
    }
}

/// Which characters are decimal separators in the entire table.
#[derive(Clone, Copy)]
pub(super) struct DecimalSeparators {
    point: bool,
    comma: bool,
}

impl DecimalSeparators {
    pub fn from_columns<'m>(columns: impl Iterator<Item = &'m SeparatorDetector>, dialect: Dialect) -> Self {
        let (mut has_decimal_point, mut has_decimal_comma) = (false, false);
        for detector in columns {
            has_decimal_point |= detector.point.is_decimal;
            has_decimal_comma |= detector.comma.is_decimal;
        }
        // A semicolon delimiter implies a decimal comma, unless a number has a decimal point.
        has_decimal_comma |= dialect == Dialect::Semicolons && !has_decimal_point;
        Self { point: !has_decimal_comma, comma: has_decimal_comma && !has_decimal_point }
    }
}
