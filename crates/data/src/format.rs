//! Detects a file's format from its first bytes.

use crate::{DataError, r, rectangle};

/// The number of bytes that identify a binary format.
pub(crate) const SIGNATURE_LENGTH: u64 = 8;
/// The maximum number of title lines above data copied from a document.
const MAX_TITLE_LINES: usize = 3;

/// Whether the file is a workbook. An unsupported binary format is an error with a conversion hint.
pub(crate) fn is_workbook(signature: &[u8]) -> Result<bool, DataError> {
    let message = match signature {
        [b'P', b'K', 3, 4, ..] => return Ok(true),
        [0x1F, 0x8B, ..]
        | [0xFD, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
        | [b'R', b'D', b'X' | b'A', b'2' | b'3', b'\n', ..]
        | [b'X', b'\n', 0, ..] => {
            "this is a compressed file, or R's .rds or .RData. Unpack it, or convert it in R with \
             `d <- readRDS(file); dump(\"d\", \"data.R\")` or `dump(load(file), \"data.R\")`"
        }
        [0xD0, 0xCF, 0x11, 0xE0, ..] => {
            "this is an old .xls or a locked workbook; save it as .xlsx or CSV with no password"
        }
        [b'C', b'D', b'O', b'o', ..] => "this is a WinBUGS .odc document; save its text as a plain .txt file",
        _ => return Ok(false),
    };
    Err(DataError::new(message))
}

pub(crate) enum Format {
    Json,
    /// An R dump, a list or a WinBUGS rectangle.
    R,
    Table,
}

/// The format of a text, and the number of leading lines to skip if that format has no syntax for titles.
pub(crate) fn detect_text_format(head: &[u8]) -> Result<(Format, usize), DataError> {
    let (mut rest, mut title_count) = (head, 0);
    for (line_index, line) in head.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let text = rest.trim_ascii_start();
        rest = &rest[line.len()..];
        if matches!(line.trim_ascii(), [] | [b'#', ..]) {
            continue;
        }
        let is_json = match text {
            [b'{', content @ ..] => title_count == 0 || content.trim_ascii_start().starts_with(b"\""),
            [b'[', content @ ..] => title_count == 0 && !content.first().is_some_and(u8::is_ascii_alphabetic),
            _ => false,
        };
        if is_json {
            return Ok((Format::Json, line_index));
        }
        let is_separator_hint = matches!(line.trim_ascii_end(), [b's', b'e', b'p', b'=', _] | b"sep=");
        let is_dump = title_count == 0 && r::is_assignment_start(text) && !is_separator_hint;
        if is_dump || r::is_list_start(text) || rectangle::is_rectangle_start(text) {
            return Ok((Format::R, line_index));
        }
        title_count += 1;
        if title_count > MAX_TITLE_LINES {
            break;
        }
    }
    if title_count == 0 { Err(DataError::new("the file is empty")) } else { Ok((Format::Table, 0)) }
}
