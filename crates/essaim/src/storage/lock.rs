//! The lock that keeps two runs out of one results directory. The system releases it if its process dies.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::Error;

pub(super) const LOCK_FILE: &str = ".lock";

pub(super) struct DirectoryLock {
    path: PathBuf,
    handle: Handle,
}

impl DirectoryLock {
    /// Fails at once if another run holds the lock, or if the directory cannot be written.
    pub fn acquire(directory: &Path) -> Result<Self, Error> {
        let path = directory.join(LOCK_FILE);
        let busy_error = || {
            Error::Results(format!(
                "{} is in use by another run; wait for it to end, or choose another directory",
                directory.display()
            ))
        };
        let to_error = Error::from_io("write in", directory);
        let file = File::create(&path).map_err(&to_error)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(busy_error()),
            // Some cluster file systems have no locks. The manifest still detects files of two runs.
            Err(TryLockError::Error(error)) if error.kind() != ErrorKind::Unsupported => return Err(to_error(error)),
            _ => {}
        }
        let handle = Handle::from_file(file).map_err(&to_error)?;
        // The previous holder may have removed this file after it was opened here.
        if !Handle::from_path(&path).is_ok_and(|current| current == handle) {
            return Err(busy_error());
        }
        Ok(Self { path, handle })
    }
}

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        fs::remove_file(&self.path).ok();
        // A forked child shares the open file, so closing it would not release the lock.
        self.handle.as_file().unlock().ok();
    }
}
