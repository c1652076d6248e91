//! The tokens that JSON, R and WinBUGS share, with their line numbers.

use crate::error::quote_text;
use crate::text::TextReader;
use crate::{DataError, limits};

/// The maximum lookahead in bytes, which also limits the length of a number.
const MAX_LOOKAHEAD: usize = 1024;

pub(crate) struct Scanner<'t, 'a> {
    text: &'t mut TextReader<'a>,
    pub line: usize,
}

/// Whether the byte can be part of a bare name.
pub(crate) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_') || !byte.is_ascii()
}

/// Returns the finite number that `text` starts with, and its length.
#[inline]
fn parse_leading_number(text: &[u8]) -> Option<(f64, usize)> {
    // The sign of data is unpredictable, so it is handled without a branch.
    let is_negative = text.first() == Some(&b'-');
    let digits = &text[usize::from(is_negative)..];
    if matches!(digits.first(), Some(b'-' | b'+')) & is_negative {
        return None;
    }
    let (magnitude, length) = fast_float2::parse_partial::<f64, _>(digits).ok()?;
    let value = f64::from_bits(magnitude.to_bits() | u64::from(is_negative) << 63);
    (value.is_finite() && length < MAX_LOOKAHEAD - 1).then_some((value, length + usize::from(is_negative)))
}

impl<'t, 'a> Scanner<'t, 'a> {
    pub fn new(text: &'t mut TextReader<'a>) -> Self {
        Self { text, line: 1 }
    }

    /// The text from the next token on, past spaces and `#` comments.
    #[inline]
    pub fn peek_bytes(&mut self) -> &[u8] {
        loop {
            match self.text.peek_bytes(MAX_LOOKAHEAD) {
                [b' ' | b'\t', ..] => self.text.consume(1),
                [b'\n' | b'#', ..] => self.skip_line(),
                // A no-break space, as in text copied from a page.
                [0xC2, 0xA0, ..] => self.text.consume(2),
                _ => return self.text.peek_bytes(0),
            }
        }
    }

    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        self.peek_bytes().first().copied()
    }

    /// The next byte, even if it is a space or starts a comment.
    pub fn peek_adjacent(&mut self) -> Option<u8> {
        self.text.peek_bytes(1).first().copied()
    }

    pub fn skip_line(&mut self) {
        while self.next_byte().is_some_and(|byte| byte != b'\n') {}
    }

    pub fn next_byte(&mut self) -> Option<u8> {
        let byte = *self.text.peek_bytes(1).first()?;
        self.text.consume(1);
        self.line += usize::from(byte == b'\n');
        Some(byte)
    }

    /// Consumes `token` if it comes next.
    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        self.peek_bytes();
        self.eat_adjacent(token)
    }

    /// Consumes `token` if it comes next with no space before it.
    #[inline]
    pub fn eat_adjacent(&mut self, token: &str) -> bool {
        let is_match = self.text.peek_bytes(token.len()).starts_with(token.as_bytes());
        if is_match {
            self.text.consume(token.len());
        }
        is_match
    }

    pub fn expect(&mut self, token: &str, expected: &str) -> Result<(), DataError> {
        if self.eat(token) { Ok(()) } else { Err(self.make_unexpected_error(expected)) }
    }

    /// Consumes the comma after an item of a list, or stops at the list's closing bracket.
    #[inline]
    pub fn expect_separator(&mut self, closing_bracket: u8) -> Result<(), DataError> {
        if self.eat(",") || self.peek() == Some(closing_bracket) {
            return Ok(());
        }
        Err(self.make_unexpected_error(&format!("a comma or {}", closing_bracket as char)))
    }

    /// Consumes a finite decimal number if one comes next.
    #[inline]
    pub fn scan_number(&mut self) -> Option<f64> {
        let (value, length) = parse_leading_number(self.peek_bytes())?;
        self.text.consume(length);
        Some(value)
    }

    /// Consumes a run of finite numbers that each end in a comma, and passes them to `push`. Returns how many.
    ///
    /// It is the fast path for long arrays, and may stop before any number.
    #[inline]
    pub fn scan_number_run(&mut self, mut push: impl FnMut(f64)) -> usize {
        let buffer = self.peek_bytes();
        let (mut rest, mut count) = (buffer, 0);
        while let Some((value, length)) = parse_leading_number(rest) {
            rest = match &rest[length..] {
                [b',', b' ', rest @ ..] | [b',', rest @ ..] => rest,
                _ => break,
            };
            push(value);
            count += 1;
        }
        let length = buffer.len() - rest.len();
        self.text.consume(length);
        count
    }

    /// Consumes the bytes that satisfy `predicate`, from the next token on.
    pub fn take_while(&mut self, predicate: impl Fn(u8) -> bool) -> String {
        let lookahead = self.peek_bytes();
        let length = lookahead.iter().take(MAX_LOOKAHEAD).take_while(|&&byte| predicate(byte)).count();
        let token = String::from_utf8_lossy(&lookahead[..length]).into_owned();
        self.text.consume(length);
        token
    }

    /// Consumes the string whose opening quote comes next. Its quotes and escapes are preserved.
    pub fn scan_raw_string(&mut self) -> Result<String, DataError> {
        let mut raw = Vec::from_iter(self.next_byte());
        let line = self.line;
        while let Some(byte) = self.next_byte() {
            raw.push(byte);
            if byte == raw[0] {
                return Ok(String::from_utf8_lossy_owned(raw));
            } else if byte == b'\\' {
                raw.extend(self.next_byte());
            }
        }
        Err(DataError::at(line, "a quote opens here and is never closed"))
    }

    pub fn check_depth(&self, depth: usize) -> Result<(), DataError> {
        if depth > limits::NESTING {
            return Err(DataError::at(self.line, format!("brackets are nested past the limit of {}", limits::NESTING)));
        }
        Ok(())
    }

    pub fn make_unexpected_error(&mut self, expected: &str) -> DataError {
        self.peek_bytes();
        let rest = self.take_while(|byte| byte != b'\n');
        let found = if rest.is_empty() { "the end of the file".to_owned() } else { quote_text(&rest) };
        DataError::at(self.line, format!("expected {expected}, but found {found}"))
    }
}
