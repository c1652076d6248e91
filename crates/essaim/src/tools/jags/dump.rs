//! The text of JAGS's output files.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::storage::write_number;
use crate::{Array, Error};

/// Creates or replaces the file at `path`.
pub(super) fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let write_all = || {
        let mut file = BufWriter::new(File::create(path)?);
        write(&mut file)?;
        file.flush()
    };
    write_all().map_err(Error::from_io("write", path))
}

/// Appends `value` as R reads it, with NaN as a missing value.
pub(super) fn append_value(value: f64, text: &mut Vec<u8>) {
    if value.is_nan() { text.extend_from_slice(b"NA") } else { write_number(value, text) }
}

/// Writes one variable in R's dump format.
pub(super) fn write_variable(name: &str, array: &Array, file: &mut dyn Write) -> io::Result<()> {
    let mut values = Vec::new();
    for &value in &array.values {
        append_value(value, &mut values);
        values.push(b',');
    }
    values.pop();
    let values = String::from_utf8_lossy(&values);
    match &array.extents[..] {
        [1] => writeln!(file, "`{name}` <- \n{values}"),
        [_] => writeln!(file, "`{name}` <- \nc({values})"),
        extents => {
            let extents = Vec::from_iter(extents.iter().map(|extent| format!("{extent}L"))).join(",");
            writeln!(file, "`{name}` <- \nstructure(c({values}), .Dim = c({extents}))")
        }
    }
}
