//! Replacing files so that a crash or a full disk leaves the old ones or the new ones, and never a mixture.
//!
//! A set of files is written in a staging subdirectory, whose renaming commits it. All old files are then removed
//! before any new file is moved up, so no other program ever sees files of two runs. Each phase has its own name for
//! the subdirectory, so that readers and the next writer can tell where a crash left it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::checksum::{ChecksumWriter, FileChecksum};
use super::directory::{COMMITTED_DIRECTORY, INSTALLING_DIRECTORY, STAGING_DIRECTORY, is_result_file_name};
use crate::Error;

/// The suffix of a single file that is still being written.
pub(super) const PARTIAL_SUFFIX: &str = ".partial";

/// Whether to wait for the disk, so that a write survives a power failure.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Durability {
    Synced,
    Buffered,
}

/// Replaces one file atomically.
pub(super) fn replace_file(
    path: &Path,
    durability: Durability,
    write_content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<(), Error> {
    let mut partial_path = path.as_os_str().to_owned();
    partial_path.push(PARTIAL_SUFFIX);
    let write_and_rename = || {
        let mut file = File::create(&partial_path)?;
        write_content(&mut file)?;
        if durability == Durability::Synced {
            file.sync_data()?;
        }
        drop(file);
        fs::rename(&partial_path, path)
    };
    write_and_rename().map_err(|error| {
        fs::remove_file(&partial_path).ok();
        Error::from_io("write", path)(error)
    })
}

/// A new set of result files. It is removed unless it is committed.
pub(super) struct Transaction<'a> {
    directory: &'a Path,
    staging_path: PathBuf,
    files: Vec<File>,
}

impl<'a> Transaction<'a> {
    pub fn begin(directory: &'a Path) -> Result<Self, Error> {
        let staging_path = directory.join(STAGING_DIRECTORY);
        fs::create_dir(&staging_path).map_err(Error::from_io("write in", directory))?;
        Ok(Self { directory, staging_path, files: Vec::new() })
    }

    pub fn add_file(
        &mut self,
        name: &str,
        write_content: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<FileChecksum, Error> {
        /// Syncing files together lets the file system commit its journal once, but each holds a descriptor.
        const MAX_OPEN_FILES: usize = 16;
        let write_file = || {
            let mut file = File::create(self.staging_path.join(name))?;
            let mut writer = ChecksumWriter::new(&mut file);
            write_content(&mut writer)?;
            let checksum = writer.finish();
            self.files.push(file);
            if self.files.len() == MAX_OPEN_FILES {
                self.sync_files()?;
            }
            Ok(FileChecksum { name: name.to_owned(), checksum })
        };
        write_file().map_err(|error| Error::from_io("write", &self.directory.join(name))(error))
    }

    pub fn commit(mut self) -> Result<(), Error> {
        let mut commit_and_install = || {
            self.sync_files()?;
            sync_directory(&self.staging_path);
            fs::rename(&self.staging_path, self.directory.join(COMMITTED_DIRECTORY))?;
            // The commit must reach the disk before the removal of the old files does.
            sync_directory(self.directory);
            install_committed(self.directory)
        };
        commit_and_install().map_err(Error::from_io("write in", self.directory))
    }

    fn sync_files(&mut self) -> io::Result<()> {
        self.files.drain(..).try_for_each(|file| file.sync_data())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.files.clear();
        fs::remove_dir_all(&self.staging_path).ok();
    }
}

/// Completes a transaction that a crash interrupted after its commit, and discards one that was not committed.
pub(super) fn recover_transaction(directory: &Path) -> Result<(), Error> {
    fs::remove_dir_all(directory.join(STAGING_DIRECTORY)).ok();
    install_committed(directory).map_err(Error::from_io("write in", directory))
}

/// Where a result file is, in whichever phase a transaction stands.
pub(super) fn locate_file(directory: &Path, name: &str) -> PathBuf {
    let committed_path = directory.join(COMMITTED_DIRECTORY);
    let installing_path = directory.join(INSTALLING_DIRECTORY).join(name);
    if committed_path.exists() {
        committed_path.join(name)
    } else if installing_path.exists() {
        installing_path
    } else {
        directory.join(name)
    }
}

fn install_committed(directory: &Path) -> io::Result<()> {
    let [committed_path, installing_path] =
        [COMMITTED_DIRECTORY, INSTALLING_DIRECTORY].map(|name| directory.join(name));
    if committed_path.exists() {
        for name in list_file_names(directory)? {
            if is_result_file_name(name.strip_suffix(PARTIAL_SUFFIX).unwrap_or(&name)) {
                fs::remove_file(directory.join(name))?;
            }
        }
        fs::rename(committed_path, &installing_path)?;
    }
    if installing_path.exists() {
        for name in list_file_names(&installing_path)? {
            fs::rename(installing_path.join(&name), directory.join(&name))?;
        }
        fs::remove_dir(installing_path)?;
    }
    Ok(())
}

pub(super) fn list_file_names(directory: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// Windows and some network file systems cannot sync a directory, so a failure is ignored.
fn sync_directory(path: &Path) {
    File::open(path).and_then(|directory| directory.sync_all()).ok();
}
