//! Draws that other engines wrote.

mod coda;
mod diagnostics;
mod stan;
mod table;

use std::fs;
use std::path::{Path, PathBuf};

use super::directory::is_results_directory;
use crate::fit::{DrawShape, FitMetadata};
use crate::problem::Problem;
use crate::variables::parse_output_name;
use crate::{DataError, Diagnostic, Draws, Ending, Error, Fit, Options};

/// One chain, as it was read.
#[derive(Default)]
struct ImportedChain {
    names: Vec<String>,
    /// The draws under each name. They are all of one length.
    columns: Vec<Vec<f64>>,
    log_weights: Option<Vec<f64>>,
    divergence_count: u64,
}

impl Fit {
    /// Reads a results directory, or the draws of another engine, and diagnoses them as a run of fixed length.
    ///
    /// Those are CODA files, Stan's CSV files, or CSV files in the layout of `draws.csv`. Give the files, or a directory
    /// that holds them.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let paths: Vec<&Path> = paths.iter().map(AsRef::as_ref).collect();
        let files = match paths[..] {
            [] => return Err(Error::Usage("give a results directory, or files of draws".into())),
            [path] if is_results_directory(path) => return Self::load(path),
            [path] if path.is_dir() => list_draw_files(path)?,
            _ => paths.iter().map(|&path| path.to_owned()).collect(),
        };
        let chains = if files.iter().any(|file| coda::is_index_file(file)) {
            coda::read_chains(&files)?
        } else {
            let tables: Vec<_> = files.iter().map(|file| table::read_chains(file)).collect::<Result<_, _>>()?;
            tables.into_iter().flatten().collect()
        };
        build_fit(chains, paths[0])
    }
}

/// The CODA files in a directory if it has an index, and otherwise its CSV files.
fn list_draw_files(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let list_entries = || fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut files = list_entries().map_err(Error::from_io("read the directory", directory))?;
    files.sort();
    if files.iter().any(|file| coda::is_index_file(file)) {
        files.retain(|file| coda::is_index_file(file) || coda::is_chain_file(file));
    } else {
        files.retain(|file| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv")));
    }
    if files.is_empty() {
        return Err(import_error(
            directory,
            None,
            "this directory holds no results of Essaim's, no CODA files and no CSV files",
        ));
    }
    Ok(files)
}

fn build_fit(chains: Vec<ImportedChain>, origin: &Path) -> Result<Fit, Error> {
    let chain_length = |chain: &ImportedChain| chain.columns.first().map_or(0, Vec::len);
    let min_length = chains.iter().map(chain_length).min().unwrap_or(0);
    if min_length == 0 {
        return Err(import_error(origin, None, "there are no draws"));
    }
    let is_weighted = chains[0].log_weights.is_some();
    if chains.iter().any(|chain| chain.names != chains[0].names || chain.log_weights.is_some() != is_weighted) {
        return Err(import_error(origin, None, "the chains do not all hold the same variables"));
    }
    if let Some([first, second]) = find_duplicate_chains(&chains) {
        let message = format!(
            "chains {} and {} hold the same draws; give each chain once, with its own seed",
            first + 1,
            second + 1
        );
        return Err(import_error(origin, None, message));
    }
    let options = Options { draws: Some(min_length), ..Options::default() };
    let mut metadata = FitMetadata::new(Problem::Imported { path: origin.display().to_string() }, options);
    metadata.ending = Some(Ending::Complete);
    metadata.outputs = chains[0].names.iter().map(|name| parse_output_name(name)).collect();
    metadata.sampler.statistics.divergences = chains.iter().map(|chain| chain.divergence_count).sum();
    if chains.iter().any(|chain| chain_length(chain) > min_length) {
        metadata.warnings.push(Diagnostic::TruncatedChains { draw_count: min_length }.to_string());
    }
    let transition_count = chains.iter().map(chain_length).sum::<usize>() as u64;
    let divergences = diagnostics::diagnose_divergences(metadata.sampler.statistics.divergences, transition_count);
    match divergences {
        Some(warning) if warning.is_warning() => metadata.add_warning(&warning),
        reason => metadata.sampler.diagnostics.extend(reason),
    }
    let chain_count = if is_weighted { 1 } else { chains.len() };
    let shape = DrawShape {
        column_count: metadata.outputs.len(),
        chain_count,
        length: min_length * chains.len() / chain_count,
        is_weighted,
    };
    let mut draws = Draws::zeroed(shape)?;
    for (index, chain) in chains.into_iter().enumerate() {
        for (column, values) in chain.columns.iter().chain(&chain.log_weights).enumerate() {
            draws.column_mut(column)[index * min_length..][..min_length].copy_from_slice(&values[..min_length]);
        }
    }
    metadata.sampler.diagnostics.extend(diagnostics::diagnose_draws(&draws, &metadata.outputs));
    Ok(Fit::from_draws(metadata, draws, None))
}

/// The indices of two equal chains that are not constant. A copy would double the ESS and hide non-convergence.
fn find_duplicate_chains(chains: &[ImportedChain]) -> Option<[usize; 2]> {
    let is_varying =
        |chain: &ImportedChain| chain.columns.iter().any(|values| values.iter().any(|&value| value != values[0]));
    let mut pairs = (0..chains.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
    pairs.find(|&[first, second]| chains[first].columns == chains[second].columns && is_varying(&chains[first]))
}

fn import_error(path: &Path, line: Option<usize>, message: impl Into<String>) -> Error {
    DataError { file: Some(path.display().to_string()), line, message: message.into() }.into()
}

fn parse_number(text: &str, path: &Path, line: usize) -> Result<f64, Error> {
    match text.trim() {
        "NA" => Ok(f64::NAN),
        text => text.parse().map_err(|_| import_error(path, Some(line), format!("{text:.40?} is not a number"))),
    }
}
