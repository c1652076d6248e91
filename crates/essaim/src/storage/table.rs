//! Draws as CSV, in the layout of the R package posterior.

use core::fmt::NumBuffer;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use essaim_target::map_chunks;

use crate::{Draws, Error};

/// The values in a block of text: few enough on one thread that its buffer stays in the cache.
const BLOCK_VALUES: usize = 4096;
const THREAD_BLOCK_VALUES: usize = 200_000;
/// However wide the table, a block reads whole cache lines of each column.
const MIN_BLOCK_ROWS: usize = 16;

/// Writes the chain, the iteration, any log weight, and some columns under their names.
pub(super) fn write_table(
    draws: &Draws,
    columns: Range<usize>,
    names: &[String],
    thread_count: usize,
    file: &mut dyn Write,
) -> io::Result<()> {
    let mut text = Vec::with_capacity(24 * BLOCK_VALUES);
    text.extend_from_slice(b".chain,.iteration");
    for name in draws.log_weights().map(|_| ".log_weight").into_iter().chain(names.iter().map(String::as_str)) {
        let quote = if name.contains(',') { "\"" } else { "" };
        write!(text, ",{quote}{name}{quote}")?;
    }
    text.push(b'\n');

    let columns: Vec<&[f64]> =
        draws.log_weights().into_iter().chain(columns.map(|column| draws.column(column))).collect();
    let (row_count, width) = (draws.total(), columns.len() + 1);
    let is_parallel = thread_count > 1 && row_count * width > THREAD_BLOCK_VALUES;
    let block_rows = (if is_parallel { THREAD_BLOCK_VALUES } else { BLOCK_VALUES } / width).max(MIN_BLOCK_ROWS);
    let blocks: Vec<Range<usize>> =
        (0..row_count).step_by(block_rows).map(|first| first..row_count.min(first + block_rows)).collect();
    if !is_parallel {
        for block in blocks {
            format_rows(&columns, block, draws.length(), &mut text);
            file.write_all(&text)?;
            text.clear();
        }
        return file.write_all(&text);
    }
    file.write_all(&text)?;
    for concurrent_blocks in blocks.chunks(thread_count.min(16)) {
        let format_blocks = |blocks: &[Range<usize>]| {
            let mut text = Vec::with_capacity(20 * block_rows * width);
            blocks.iter().for_each(|block| format_rows(&columns, block.clone(), draws.length(), &mut text));
            vec![text]
        };
        map_chunks(concurrent_blocks, block_rows * width, thread_count, format_blocks)
            .iter()
            .try_for_each(|text| file.write_all(text))?;
    }
    Ok(())
}

fn format_rows(columns: &[&[f64]], rows: Range<usize>, length: usize, text: &mut Vec<u8>) {
    let (width, mut number_buffer) = (columns.len(), NumBuffer::new());
    let mut row_major = vec![0u64; width * rows.len()];
    for (index, column) in columns.iter().enumerate() {
        let slots = row_major[index..].iter_mut().step_by(width);
        slots.zip(&column[rows.clone()]).for_each(|(slot, value)| *slot = value.to_bits());
    }
    // The row before, and where it is in the text: a rejected proposal repeats it.
    let mut previous_row: Option<(&[u64], Range<usize>)> = None;
    for (index, row) in rows.enumerate() {
        text.extend_from_slice((row / length + 1).format_into(&mut number_buffer).as_bytes());
        text.push(b',');
        text.extend_from_slice((row % length + 1).format_into(&mut number_buffer).as_bytes());
        let (start, values) = (text.len(), &row_major[index * width..][..width]);
        match previous_row.filter(|(previous, _)| previous.iter().eq(values)) {
            Some((_, text_range)) => text.extend_from_within(text_range),
            None => values.iter().for_each(|&bits| {
                text.push(b',');
                write_number(f64::from_bits(bits), text);
            }),
        }
        previous_row = Some((values, start..text.len()));
        text.push(b'\n');
    }
}

/// Appends the shortest text that reads back to the same number, in R's spelling.
#[inline]
pub(crate) fn write_number(value: f64, text: &mut Vec<u8>) {
    let integer = value as i32;
    if f64::from(integer).to_bits() == value.to_bits() {
        match u8::try_from(integer) {
            Ok(digit @ 0..10) => text.push(b'0' + digit),
            _ => text.extend_from_slice(integer.format_into(&mut NumBuffer::new()).as_bytes()),
        }
    } else if value.is_finite() {
        text.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    } else {
        text.extend_from_slice(if value.is_nan() { b"NaN" } else { &b"-Inf"[usize::from(value > 0.0)..] });
    }
}

/// Reads what `write_table` wrote back into draws of the right shape.
pub(super) fn read_table(path: &Path, draws: &mut Draws, columns: Range<usize>) -> Result<(), Error> {
    let corruption_error = |detail: &dyn std::fmt::Display| {
        Error::Results(format!("{} is not as Essaim wrote it: {detail}", path.display()))
    };
    let shape = draws.shape();
    let columns: Vec<usize> = shape.is_weighted.then_some(shape.column_count).into_iter().chain(columns).collect();
    let mut reader = csv::Reader::from_reader(std::fs::File::open(path).map_err(Error::from_io("read", path))?);
    let (mut record, mut row, row_count) = (csv::StringRecord::new(), 0, draws.total());
    while reader.read_record(&mut record).map_err(|error| corruption_error(&error))? {
        if record.len() != columns.len() + 2 || row == row_count {
            return Err(corruption_error(&format!("it should have {row_count} rows of {} values", columns.len() + 2)));
        }
        for (&column, field) in columns.iter().zip(record.iter().skip(2)) {
            let value = field.parse().map_err(|_| corruption_error(&format!("line {} holds {field:?}", row + 2)))?;
            draws.column_mut(column)[row] = value;
        }
        row += 1;
    }
    if row == row_count { Ok(()) } else { Err(corruption_error(&format!("it has {row} rows, and not {row_count}"))) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn round_trips_numbers_exactly() {
        let edge_cases =
            [0.0, -0.0, 7.0, 10.0, -3.0, 0.1, 2147483648.0, -1e300, 5e-324, f64::INFINITY, f64::NEG_INFINITY];
        for value in edge_cases {
            let mut text = Vec::new();
            super::write_number(value, &mut text);
            assert_eq!(str::from_utf8(&text).unwrap().parse::<f64>().unwrap().to_bits(), value.to_bits());
        }
    }
}
