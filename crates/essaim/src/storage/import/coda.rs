//! CODA files, as JAGS, WinBUGS and OpenBUGS write them.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::{ImportedChain, import_error, parse_number};
use crate::Error;

fn to_lowercase_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(super) fn is_index_file(path: &Path) -> bool {
    let name = to_lowercase_name(path);
    name.ends_with("index.txt") || name.ends_with("index0.txt") || name.ends_with(".ind")
}

/// `CODAchain1.txt`, `coda1.txt` or `jags.out`.
pub(super) fn is_chain_file(path: &Path) -> bool {
    let name = to_lowercase_name(path);
    let stem = name.strip_suffix(".txt").filter(|stem| stem.ends_with(|character: char| character.is_ascii_digit()));
    name.ends_with(".out") || stem.is_some_and(|stem| stem.contains("chain") || stem.contains("coda"))
}

/// Whether JAGS wrote the file for monitors that are pooled over chains or iterations, such as pD. It holds no draws.
fn is_pooled_file(path: &Path, paths: &[PathBuf]) -> bool {
    let name = to_lowercase_name(path);
    let has_pooled_index =
        |stem: &str| paths.iter().any(|other| to_lowercase_name(other) == format!("{stem}index0.txt"));
    let numbered_stem = name.strip_suffix(".txt").map(|stem| stem.trim_end_matches(|c: char| c.is_ascii_digit()));
    name.ends_with("index0.txt")
        || name.strip_suffix("chain0.txt").is_some_and(has_pooled_index)
        || numbered_stem.is_some_and(|stem| stem.ends_with("table"))
}

/// `paths` are one index and the files of its chains, in any order.
pub(super) fn read_chains(paths: &[PathBuf]) -> Result<Vec<ImportedChain>, Error> {
    let (index_paths, mut chain_paths): (Vec<&PathBuf>, Vec<&PathBuf>) =
        paths.iter().filter(|path| !is_pooled_file(path, paths)).partition(|path| is_index_file(path));
    let index = match index_paths[..] {
        [index] => index,
        [] => {
            let message =
                "these CODA files hold only monitors that are pooled over chains, such as pD; add a trace monitor";
            return Err(import_error(&paths[0], None, message));
        }
        [first, second, ..] => {
            let message =
                format!("{} is a CODA index too; give one index and the files of its chains", second.display());
            return Err(import_error(first, None, message));
        }
    };
    if chain_paths.is_empty() {
        return Err(import_error(
            index,
            None,
            "a CODA index needs the files of its chains too, such as CODAchain1.txt",
        ));
    }
    // Chain 10 comes after chain 9.
    chain_paths.sort_by_key(|path| path.as_os_str().len());
    let (names, ranges): (Vec<String>, Vec<Range<usize>>) = read_index(index)?.into_iter().unzip();
    let read_chain = |path: &PathBuf| {
        let values = read_values(path)?;
        let extract_column = |(name, range): (&String, &Range<usize>)| {
            let format_message =
                || format!("the index puts {name} up to line {}, but there are {}", range.end, values.len());
            values.get(range.clone()).map(<[f64]>::to_vec).ok_or_else(|| import_error(path, None, format_message()))
        };
        let columns = names.iter().zip(&ranges).map(extract_column).collect::<Result<_, _>>()?;
        Ok(ImportedChain { names: names.clone(), columns, ..ImportedChain::default() })
    };
    chain_paths.into_iter().map(read_chain).collect()
}

fn split_nonempty_lines(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    let fields = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    (1..).zip(fields).filter(|(_, fields)| !fields.is_empty())
}

fn read_index(path: &Path) -> Result<Vec<(String, Range<usize>)>, Error> {
    let mut entries: Vec<(String, Range<usize>)> = Vec::new();
    for (line, fields) in split_nonempty_lines(&essaim_data::read_text(path)?) {
        let previous_end = entries.last().map_or(0, |(_, range)| range.end);
        let range = match fields[..] {
            [_, .., first, last] => first.parse::<usize>().ok().zip(last.parse().ok()),
            _ => None,
        };
        let Some((first, last)) = range.filter(|&(first, last)| previous_end < first && first <= last) else {
            return Err(import_error(
                path,
                Some(line),
                "expected a name, then its first and last line, after those above",
            ));
        };
        let (name, range) = (fields[..fields.len() - 2].concat().replace('"', ""), first - 1..last);
        if let Some((other, other_range)) = entries.first().filter(|(_, other)| other.len() != range.len()) {
            let message =
                format!("{name} has {} draws, but {other} has {}; they must be equal", range.len(), other_range.len());
            return Err(import_error(path, Some(line), message));
        }
        entries.push((name, range));
    }
    Ok(entries)
}

fn read_values(path: &Path) -> Result<Vec<f64>, Error> {
    let text = std::fs::read_to_string(path).map_err(Error::from_io("read", path))?;
    let parse_line = |(line, fields): (usize, Vec<&str>)| match fields[..] {
        [_, value] => parse_number(value, path, line),
        _ => Err(import_error(path, Some(line), "expected an iteration and a value")),
    };
    split_nonempty_lines(&text).map(parse_line).collect()
}
