//! Draws as CODA files: an index, and a file for each chain.

use core::fmt::NumBuffer;
use std::io::{self, Write};

use super::table::write_number;
use crate::Fit;

pub(super) const INDEX_FILE: &str = "CODAindex.txt";

pub(super) fn format_chain_file_name(chain: usize) -> String {
    format!("CODAchain{}.txt", chain + 1)
}

pub(super) fn is_chain_file_name(name: &str) -> bool {
    let number = name.strip_circumfix("CODAchain", ".txt");
    number.is_some_and(|number| number.parse::<usize>().is_ok())
}

/// Each scalar's name, with its first and last line in the files of the chains.
pub(super) fn write_index(fit: &Fit, file: &mut dyn Write) -> io::Result<()> {
    let length = fit.draws().length();
    let format_line = |(column, name): (usize, String)| {
        format!("{} {} {}\n", name.replace(' ', "_"), column * length + 1, (column + 1) * length)
    };
    file.write_all(fit.names().enumerate().map(format_line).collect::<String>().as_bytes())
}

pub(super) fn write_chain(fit: &Fit, chain: usize, file: &mut dyn Write) -> io::Result<()> {
    let (length, first_iteration, thin) = (fit.draws().length(), fit.first_iteration(), fit.thin());
    let mut text = Vec::new();
    for column in 0..fit.summaries().len() {
        for (index, &value) in fit.draws().column(column)[chain * length..][..length].iter().enumerate() {
            text.extend_from_slice((first_iteration + index * thin).format_into(&mut NumBuffer::new()).as_bytes());
            text.push(b' ');
            write_number(value, &mut text);
            text.push(b'\n');
        }
        file.write_all(&text)?;
        text.clear();
    }
    Ok(())
}
