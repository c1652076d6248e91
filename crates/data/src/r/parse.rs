//! The part of R's syntax that `dump`, `dput` and WinBUGS lists use. Nothing is evaluated.

use crate::error::quote_text;
use crate::scanner::{Scanner, is_word_byte};
use crate::{DataError, limits};

pub(super) enum Content {
    Numbers(Vec<f64>),
    /// A missing string is empty.
    Strings(Vec<String>),
    List(Vec<(String, Value)>),
    /// Not data; the text ends a sentence that starts with the variable's name.
    Unsupported(String),
}

pub(super) struct Value {
    pub content: Content,
    pub line: usize,
    pub dim: Option<Vec<f64>>,
    pub levels: Option<Vec<String>>,
    pub is_data_frame: bool,
}

pub(super) struct Parser<'s, 't, 'a> {
    pub scanner: &'s mut Scanner<'t, 'a>,
    /// Whether syntax was seen that R has and WinBUGS lacks.
    pub has_r_syntax: bool,
    /// Whether `.Data =` was seen, which R does not write.
    pub has_winbugs_syntax: bool,
    range_value_count: usize,
}

impl<'s, 't, 'a> Parser<'s, 't, 'a> {
    pub fn new(scanner: &'s mut Scanner<'t, 'a>) -> Self {
        Self { scanner, has_r_syntax: false, has_winbugs_syntax: false, range_value_count: 0 }
    }

    /// Consumes `name =` or `name <-` if it comes next.
    pub fn parse_tag(&mut self) -> Result<Option<String>, DataError> {
        // WinBUGS allows white space after the dot of `.Dim`.
        if let [b'.', b' ' | b'\t' | b'\n', rest @ ..] = self.scanner.peek_bytes()
            && rest.trim_ascii_start().starts_with(b"Dim")
            && self.scanner.eat(".")
            && self.scanner.eat("Dim")
        {
            return self.scanner.expect("=", "= after .Dim").map(|()| Some(".Dim".to_owned()));
        }
        if !is_assignment_start(self.scanner.peek_bytes()) {
            return Ok(None);
        }
        let name = if self.is_at_quote() { self.parse_string()? } else { self.scanner.take_while(is_word_byte) };
        let _ = self.scanner.eat("<-") || self.scanner.eat("=");
        Ok(Some(name))
    }

    pub fn parse_value(&mut self, depth: usize) -> Result<Value, DataError> {
        self.scanner.check_depth(depth)?;
        self.scanner.peek_bytes();
        let line = self.scanner.line;
        let mut numbers = Vec::new();
        let mut content = if self.parse_numbers(&mut numbers)? {
            Content::Numbers(numbers)
        } else if self.is_at_quote() {
            Content::Strings(vec![self.parse_string()?])
        } else if self.scanner.peek() == Some(b'~') {
            Content::Numbers(numbers)
        } else {
            let word = self.scanner.take_while(|byte| is_word_byte(byte) || byte == b'-');
            if word.is_empty() {
                return Err(self.scanner.make_unexpected_error("a value"));
            } else if !self.scanner.eat("(") {
                parse_constant(&word)
            } else {
                match word.as_str() {
                    "c" => self.parse_concatenation(depth)?,
                    "list" => Content::List(self.parse_arguments(depth)?),
                    "structure" => return self.parse_structure(depth, line),
                    "function" => {
                        self.skip_call()?;
                        self.skip_expression()?;
                        Content::Unsupported("is a function, not numbers".into())
                    }
                    _ => self.parse_other_call(&word, depth)?,
                }
            }
        };
        if self.scanner.eat("~") {
            self.skip_expression()?;
            content = Content::Unsupported("is a formula, not numbers".into());
        }
        Ok(Value { content, line, dim: None, levels: None, is_data_frame: false })
    }

    /// Consumes a number or a range if one comes next.
    #[inline]
    fn parse_numbers(&mut self, output: &mut Vec<f64>) -> Result<bool, DataError> {
        let Some(from) = self.parse_number() else { return Ok(false) };
        if !self.scanner.eat(":") {
            output.push(from);
            return Ok(true);
        }
        self.has_r_syntax = true;
        let to = self.parse_number().ok_or_else(|| self.scanner.make_unexpected_error("the end of the range"))?;
        let step_count = (to - from).abs() as usize;
        self.range_value_count = self.range_value_count.saturating_add(step_count);
        if self.range_value_count > limits::IMPLIED_VALUES {
            let message = format!("the ranges up to {from}:{to} pass the limit of {} values", limits::IMPLIED_VALUES);
            return Err(DataError::at(self.scanner.line, message));
        }
        output.extend((0..=step_count).map(|step| from + (step as f64).copysign(to - from)));
        Ok(true)
    }

    #[inline]
    fn parse_number(&mut self) -> Option<f64> {
        let mut value = self.scanner.scan_number()?;
        if value == 0.0 && (self.scanner.eat_adjacent("x") || self.scanner.eat_adjacent("X")) {
            value = self.parse_hexadecimal()?.copysign(value);
        }
        self.has_r_syntax |= self.scanner.eat_adjacent("L");
        Some(value)
    }

    /// Parses what follows `0x`, such as the `1.8p+1` that `dump` writes for exact values.
    #[cold]
    fn parse_hexadecimal(&mut self) -> Option<f64> {
        let digits = self.scanner.take_while(|byte| byte.is_ascii_hexdigit() || byte == b'.');
        let (integer, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        let mantissa = u128::from_str_radix(&format!("{integer}{fraction}"), 16).ok()?;
        let has_exponent = self.scanner.eat_adjacent("p") || self.scanner.eat_adjacent("P");
        let exponent = if has_exponent { self.scanner.scan_number()? } else { 0.0 };
        Some(mantissa as f64 / 16f64.powi(fraction.len() as i32) * exponent.exp2())
    }

    fn is_at_quote(&mut self) -> bool {
        matches!(self.scanner.peek(), Some(b'"' | b'\'' | b'`'))
    }

    fn parse_string(&mut self) -> Result<String, DataError> {
        let raw = self.scanner.scan_raw_string()?;
        let content = &raw[1..raw.len() - 1];
        // R's common escapes are JSON's; a string with any other is kept verbatim.
        Ok(serde_json::from_str(&format!("\"{content}\"")).unwrap_or_else(|_| content.to_owned()))
    }

    fn parse_arguments(&mut self, depth: usize) -> Result<Vec<(String, Value)>, DataError> {
        let mut arguments = Vec::new();
        while !self.scanner.eat(")") {
            arguments.push((self.parse_tag()?.unwrap_or_default(), self.parse_value(depth + 1)?));
            self.scanner.expect_separator(b')')?;
        }
        Ok(arguments)
    }

    fn parse_concatenation(&mut self, depth: usize) -> Result<Content, DataError> {
        let (mut numbers, mut strings, mut error) = (Vec::new(), Vec::new(), None);
        while !self.scanner.eat(")") {
            if !self.parse_numbers(&mut numbers)? {
                self.parse_tag()?;
                match self.parse_value(depth + 1)?.content {
                    Content::Numbers(items) => numbers.extend(items),
                    Content::Strings(items) => {
                        strings.extend(numbers.drain(..).map(format_number));
                        strings.extend(items);
                    }
                    Content::List(_) => error = error.or(Some("has a list inside c()".to_owned())),
                    Content::Unsupported(reason) => error = error.or(Some(reason)),
                }
            }
            self.scanner.expect_separator(b')')?;
        }
        Ok(match error {
            Some(reason) => Content::Unsupported(reason),
            None if strings.is_empty() => Content::Numbers(numbers),
            None => Content::Strings(strings.into_iter().chain(numbers.into_iter().map(format_number)).collect()),
        })
    }

    fn parse_structure(&mut self, depth: usize, line: usize) -> Result<Value, DataError> {
        let mut attributes = self.parse_arguments(depth)?;
        let position = attributes.iter().position(|(tag, _)| tag.is_empty() || tag == ".Data");
        let (tag, mut value) =
            attributes.remove(position.ok_or_else(|| DataError::at(line, "structure() has no data"))?);
        self.has_winbugs_syntax |= tag == ".Data";
        for (tag, attribute) in attributes {
            self.has_r_syntax |= tag == "dim" || tag == ".Names";
            match (tag.as_str(), attribute.content, &mut value.content) {
                ("dim" | ".Dim", Content::Numbers(dim), _) => value.dim = Some(dim),
                ("dim" | ".Dim", _, content) => {
                    *content = Content::Unsupported("has dimensions that are not numbers".into())
                }
                ("levels" | ".Label", Content::Strings(levels), _) => value.levels = Some(levels),
                ("class", Content::Strings(classes), _) => {
                    value.is_data_frame = classes.iter().any(|class| class == "data.frame");
                }
                ("names" | ".Names", Content::Strings(names), Content::List(items)) => {
                    items.iter_mut().zip(names).for_each(|(item, name)| item.0 = name);
                }
                _ => {}
            }
        }
        Ok(value)
    }

    fn parse_other_call(&mut self, function: &str, depth: usize) -> Result<Content, DataError> {
        let make_unusable = || {
            Content::Unsupported(format!(
                "is computed by {function}(), and only values are read; save it from R with dump()"
            ))
        };
        match function {
            // Old versions of R wrapped integers in these.
            "as.integer" | "as.numeric" | "as.double" => Ok(match &mut self.parse_arguments(depth)?[..] {
                [(_, Value { content: Content::Numbers(numbers), levels: None, .. })] => {
                    if function == "as.integer" {
                        numbers.iter_mut().for_each(|number| *number = number.trunc());
                    }
                    Content::Numbers(std::mem::take(numbers))
                }
                _ => make_unusable(),
            }),
            "integer" | "numeric" | "logical" | "character" if self.scanner.eat("0)") => {
                Ok(Content::Numbers(Vec::new()))
            }
            _ => self.skip_call().map(|()| make_unusable()),
        }
    }

    /// Skips code up to the end of its statement or argument.
    fn skip_expression(&mut self) -> Result<(), DataError> {
        let (mut depth, mut is_complete) = (0_usize, false);
        while let Some(byte) = self.scanner.peek_adjacent() {
            match byte {
                b',' | b';' | b')' if depth == 0 => break,
                b'\n' | b'#' if depth == 0 && is_complete => break,
                b'#' => self.scanner.skip_line(),
                b'"' | b'\'' | b'`' => {
                    self.scanner.scan_raw_string()?;
                    is_complete = true;
                }
                _ => {
                    self.scanner.next_byte();
                    depth += usize::from(b"([{".contains(&byte));
                    depth = depth.saturating_sub(usize::from(b")]}".contains(&byte)));
                    if !byte.is_ascii_whitespace() {
                        is_complete = is_word_byte(byte) || b")]}".contains(&byte);
                    }
                }
            }
        }
        if depth > 0 { Err(self.scanner.make_unexpected_error("a closing bracket")) } else { Ok(()) }
    }

    fn skip_call(&mut self) -> Result<(), DataError> {
        let mut depth = 1;
        while depth > 0 {
            if self.is_at_quote() {
                self.parse_string()?;
                continue;
            }
            match self.scanner.next_byte() {
                Some(b'(') => depth += 1,
                Some(b')') => depth -= 1,
                Some(_) => {}
                None => return Err(self.scanner.make_unexpected_error(")")),
            }
        }
        Ok(())
    }
}

/// Whether the text starts with a name, bare or quoted, and then `<-` or `=`.
pub(crate) fn is_assignment_start(text: &[u8]) -> bool {
    let length = match text {
        [quote @ (b'"' | b'\'' | b'`'), rest @ ..] => {
            rest.iter().position(|byte| byte == quote).map_or(0, |end| end + 2)
        }
        _ => text.iter().take_while(|&&byte| is_word_byte(byte)).count(),
    };
    length > 0 && matches!(text[length..].trim_ascii_start(), [b'<', b'-', ..] | [b'=', ..])
}

fn parse_constant(word: &str) -> Content {
    let value = match word {
        "NA_real_" | "NA_integer_" | "NA_character_" => Some(f64::NAN),
        "T" => Some(1.0),
        "F" => Some(0.0),
        _ => crate::cell::parse_number(word),
    };
    match value {
        Some(value) => Content::Numbers(vec![value]),
        None => Content::Unsupported(format!("holds {}, which is not a number", quote_text(word))),
    }
}

fn format_number(number: f64) -> String {
    if number.is_nan() { String::new() } else { number.to_string() }
}
