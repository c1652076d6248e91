//! Writing a results directory. Nothing but Essaim's own files is ever replaced.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use essaim_compiler::Output;
use serde::Serialize;

use super::archive::{DrawValues, encode_archive};
use super::directory::{
    CHECKPOINT_FILE, COMMITTED_DIRECTORY, INSTALLING_DIRECTORY, LABELS_FILE, REPORT_FILE, STAGING_DIRECTORY,
    STATE_FILE, SUMMARY_FILE, is_result_file_name, is_results_directory, list_tables,
};
use super::lock::{DirectoryLock, LOCK_FILE};
use super::reader::{ReadPurpose, check_results_directory, read_archive, read_directory};
use super::transaction::{Durability, PARTIAL_SUFFIX, Transaction, list_file_names, recover_transaction, replace_file};
use super::{coda, table};
use crate::fit::FitMetadata;
use crate::{Draws, Error, Fit};

/// What file browsers leave in any directory that they show.
const IGNORED_FILES: [&str; 3] = [".DS_Store", "Thumbs.db", "desktop.ini"];
const INTERNAL_FILES: [&str; 4] = [LOCK_FILE, STAGING_DIRECTORY, COMMITTED_DIRECTORY, INSTALLING_DIRECTORY];

/// A results directory that this process has locked.
pub(crate) struct OutputDirectory {
    path: PathBuf,
    lock: Option<DirectoryLock>,
    is_new: bool,
}

impl OutputDirectory {
    /// Creates and locks a directory. It must hold only Essaim's results, and no draws of an unfinished run unless
    /// `resumed_run` continues them.
    pub fn lock(path: &Path, resumed_run: Option<&FitMetadata>) -> Result<Self, Error> {
        let directory = Self::acquire(path)?;
        let get_state =
            |metadata: &FitMetadata| metadata.checkpoint.as_ref().map(|checkpoint| checkpoint.state.clone());
        if let Ok(unfinished) = read_archive(&path.join(CHECKPOINT_FILE))
            && unfinished.draws.length() > 0
            && resumed_run.and_then(get_state) != get_state(&unfinished.metadata)
        {
            return Err(Error::Results(format!(
                "{} holds an unfinished run; resume it, delete it, or choose another directory",
                path.display()
            )));
        }
        Ok(directory)
    }

    /// Reads a run to resume it in place. The lock comes first, so that no other run replaces it in between.
    pub fn lock_and_read(path: &Path) -> Result<(FitMetadata, Draws, Self), Error> {
        check_results_directory(path)?;
        let directory = Self::acquire(path)?;
        let (metadata, draws) = read_directory(path, ReadPurpose::Resume)?;
        Ok((metadata, draws, directory))
    }

    fn acquire(path: &Path) -> Result<Self, Error> {
        let is_new = !path.exists();
        if is_new {
            fs::create_dir_all(path).map_err(Error::from_io("create the directory", path))?;
        } else {
            check_only_results(path)?;
        }
        let lock = DirectoryLock::acquire(path)?;
        recover_transaction(path)?;
        Ok(Self { path: path.to_owned(), lock: Some(lock), is_new })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn write_checkpoint(&self, metadata: &FitMetadata, draws: &Draws) -> Result<(), Error> {
        let durability = if metadata.checkpoint.is_some() { Durability::Synced } else { Durability::Buffered };
        replace_file(&self.path.join(CHECKPOINT_FILE), durability, |file| {
            encode_archive(metadata, draws, DrawValues::Included, file)
        })
    }

    /// For a run that could not start. A checkpoint that cannot be removed has no draws, and does no harm.
    pub fn remove_checkpoint(&self) {
        fs::remove_file(self.path.join(CHECKPOINT_FILE)).ok();
    }

    /// Replaces the directory's results and its checkpoint, as one transaction.
    pub fn write_results(&self, fit: &Fit) -> Result<(), Error> {
        let draws = fit.draws();
        let mut transaction = Transaction::begin(&self.path)?;
        let mut manifest = Vec::new();
        for (name, columns) in list_tables(fit.outputs()) {
            let names: Vec<String> = fit.outputs()[columns.clone()].iter().map(Output::name).collect();
            let write_table =
                |file: &mut dyn Write| table::write_table(draws, columns, &names, fit.thread_count(), file);
            manifest.push(transaction.add_file(name, write_table)?);
        }
        if fit.options().coda && fit.weights().is_none() {
            manifest.push(transaction.add_file(coda::INDEX_FILE, |file| coda::write_index(fit, file))?);
            for chain in 0..draws.chains() {
                let name = coda::format_chain_file_name(chain);
                manifest.push(transaction.add_file(&name, |file| coda::write_chain(fit, chain, file))?);
            }
        }
        let labels = BTreeMap::from_iter(fit.label_codings());
        if !labels.is_empty() {
            manifest.push(transaction.add_file(LABELS_FILE, |file| write_json(&labels, file))?);
        }
        manifest.push(transaction.add_file(SUMMARY_FILE, |file| write_json(&fit.redact_results(), file))?);
        // The manifest leaves out the report, which `essaim report` may write again.
        transaction.add_file(REPORT_FILE, |file| file.write_all(fit.report().as_bytes()))?;
        let values = DrawValues::External(&manifest);
        transaction.add_file(STATE_FILE, |file| encode_archive(&fit.metadata, draws, values, file))?;
        transaction.commit()
    }
}

impl Drop for OutputDirectory {
    fn drop(&mut self) {
        drop(self.lock.take());
        if self.is_new {
            // This succeeds only if a failed run left it empty.
            fs::remove_dir(&self.path).ok();
        }
    }
}

fn check_only_results(path: &Path) -> Result<(), Error> {
    let names = list_file_names(path).map_err(Error::from_io("use the directory", path))?;
    // Another program's draws.csv has no archive beside it.
    let has_archive = is_results_directory(path);
    let is_expected = |name: &str| match name.strip_suffix(PARTIAL_SUFFIX) {
        Some(final_name) => is_result_file_name(final_name),
        None => {
            IGNORED_FILES.contains(&name)
                || INTERNAL_FILES.contains(&name)
                || (has_archive && is_result_file_name(name))
        }
    };
    match names.iter().filter(|name| !is_expected(name)).min() {
        Some(name) => Err(Error::Results(format!(
            "{} holds other files, such as {name}, so it is left as it is; choose a new or empty directory",
            path.display()
        ))),
        None => Ok(()),
    }
}

fn write_json(value: &impl Serialize, file: &mut dyn Write) -> io::Result<()> {
    file.write_all((serde_json::to_string_pretty(value)? + "\n").as_bytes())
}
