//! Reading a results directory, and checking that its files are of one run.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use serde::Deserialize;

use super::archive::{DecodedArchive, decode_archive};
use super::checksum::{FileChecksum, hash_text_file};
use super::directory::{CHECKPOINT_FILE, STATE_FILE, SUMMARY_FILE, is_results_directory, list_tables};
use super::table::read_table;
use super::transaction::locate_file;
use crate::fit::FitMetadata;
use crate::{Draws, Error};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReadPurpose {
    /// A run with no draws yet does not hide earlier results.
    Load,
    /// It does.
    Resume,
}

/// The latest state of the run in a directory.
pub(crate) fn read_directory(directory: &Path, purpose: ReadPurpose) -> Result<(FitMetadata, Draws), Error> {
    check_results_directory(directory)?;
    let [checkpoint_path, state_path] = [CHECKPOINT_FILE, STATE_FILE].map(|name| locate_file(directory, name));
    if checkpoint_path.exists() {
        let DecodedArchive { metadata, draws, .. } = read_archive(&checkpoint_path)?;
        if purpose == ReadPurpose::Resume || draws.length() > 0 || !state_path.exists() {
            return Ok((metadata, draws));
        }
    }
    let DecodedArchive { metadata, mut draws, manifest } = read_archive(&state_path)?;
    for (name, columns) in list_tables(&metadata.outputs) {
        read_table(&locate_file(directory, name), &mut draws, columns)?;
    }
    if manifest.is_empty() {
        verify_against_summary(directory, &metadata, &draws)?;
    }
    manifest.iter().try_for_each(|entry| verify_checksum(directory, entry))?;
    Ok((metadata, draws))
}

pub(super) fn check_results_directory(directory: &Path) -> Result<(), Error> {
    fs::read_dir(directory).map_err(Error::from_io("read the directory", directory))?;
    if is_results_directory(directory) {
        return Ok(());
    }
    Err(Error::Results(format!("{} holds no results of Essaim's: it has no {STATE_FILE}", directory.display())))
}

pub(super) fn read_archive(path: &Path) -> Result<DecodedArchive, Error> {
    let bytes = fs::read(path).map_err(Error::from_io("read", path))?;
    let mut decoded = decode_archive(&bytes, &path.display().to_string())?;
    decoded.metadata.options.threads = None;
    Ok(decoded)
}

/// A missing file is no error here: the tables have been read, and the fit does not need the others.
fn verify_checksum(directory: &Path, entry: &FileChecksum) -> Result<(), Error> {
    let path = locate_file(directory, &entry.name);
    match hash_text_file(&path) {
        Ok(checksum) if checksum != entry.checksum => Err(mismatch_error(directory, &entry.name)),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::from_io("read", &path)(error)),
        _ => Ok(()),
    }
}

/// Format 1 has no manifest, but its summary has the seed of the archive and the means of the draws.
fn verify_against_summary(directory: &Path, metadata: &FitMetadata, draws: &Draws) -> Result<(), Error> {
    /// Relative to the sd and the mean: far above the rounding of a sum, and far below any Monte Carlo error.
    const TOLERANCE: f64 = 1e-8;
    #[derive(Deserialize)]
    struct StoredSummary {
        seed: Option<u64>,
        parameters: Vec<StoredMoments>,
    }
    #[derive(Deserialize)]
    struct StoredMoments {
        mean: Option<f64>,
        sd: Option<f64>,
    }
    let bytes = fs::read(directory.join(SUMMARY_FILE)).unwrap_or_default();
    let Ok(summary) = serde_json::from_slice::<StoredSummary>(&bytes) else { return Ok(()) };
    if summary.seed != metadata.options.seed || summary.parameters.len() != metadata.monitor_count() {
        return Err(mismatch_error(directory, SUMMARY_FILE));
    }
    let weights = draws.compute_weights();
    for (column, moments) in summary.parameters.iter().enumerate() {
        let (mean, _) = draws.column_sample(column, weights.as_ref()).mean_and_variance();
        if let Some((stored_mean, sd)) = moments.mean.zip(moments.sd)
            && (mean - stored_mean).abs() > TOLERANCE * (sd + stored_mean.abs())
        {
            return Err(mismatch_error(directory, "draws.csv"));
        }
    }
    Ok(())
}

fn mismatch_error(directory: &Path, name: &str) -> Error {
    Error::Results(format!(
        "{} is not as Essaim wrote it: it was edited, or is from another run than {STATE_FILE}; restore the file, or \
         run the model again",
        directory.join(name).display()
    ))
}
