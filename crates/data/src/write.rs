//! Writes data as JSON that reads back exactly.

use std::io::{self, BufWriter, Write};

use crate::Data;
use crate::array::compute_strides;

/// Writes one variable a line: a missing value as `null`, infinities as `"Inf"` and `"-Inf"`, and text as its codes.
/// Variables that hold an error are omitted.
pub fn write_json(data: &Data, writer: impl Write) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    writer.write_all(b"{")?;
    let arrays = data.names().filter_map(|name| Some((name, data.get(name)?.ok()?)));
    for (position, (name, array)) in arrays.enumerate() {
        writer.write_all(if position == 0 { b"\n " } else { b",\n " })?;
        serde_json::to_writer(&mut writer, name)?;
        writer.write_all(b": ")?;
        let extents: &[usize] = if array.extents == [1] { &[] } else { &array.extents };
        write_nested(&mut writer, &array.values, 0, extents, &compute_strides(extents))?;
    }
    writer.write_all(b"\n}\n")?;
    writer.flush()
}

fn write_nested(
    writer: &mut impl Write,
    values: &[f64],
    offset: usize,
    extents: &[usize],
    strides: &[usize],
) -> io::Result<()> {
    let Some((&extent, inner_extents)) = extents.split_first() else {
        return write_number(writer, values[offset]);
    };
    writer.write_all(b"[")?;
    for index in 0..extent {
        if index > 0 {
            writer.write_all(b", ")?;
        }
        write_nested(writer, values, offset + index * strides[0], inner_extents, &strides[1..])?;
    }
    writer.write_all(b"]")
}

fn write_number(writer: &mut impl Write, value: f64) -> io::Result<()> {
    let mut buffer = zmij::Buffer::new();
    let text = match value {
        f64::INFINITY => "\"Inf\"",
        f64::NEG_INFINITY => "\"-Inf\"",
        _ if value.is_nan() => "null",
        _ => buffer.format_finite(value).trim_end_matches(".0"),
    };
    writer.write_all(text.as_bytes())
}
