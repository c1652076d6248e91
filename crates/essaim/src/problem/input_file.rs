//! Detecting that a model or data file has changed since a run began.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Error;

const READ_BUFFER_SIZE: usize = 1 << 16;

/// A file's absolute path, and the size and checksum of its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct InputFile {
    path: String,
    size: usize,
    checksum: u32,
}

impl InputFile {
    /// `None` for what cannot be read a second time, such as a pipe.
    pub fn from_path(path: &Path) -> Option<Self> {
        let mut reader = BufReader::with_capacity(READ_BUFFER_SIZE, path.is_file().then(|| File::open(path).ok())??);
        let (mut hasher, mut size) = (crc32fast::Hasher::new(), 0);
        while let bytes @ [_, ..] = reader.fill_buf().ok()? {
            hasher.update(bytes);
            let byte_count = bytes.len();
            size += byte_count;
            reader.consume(byte_count);
        }
        let path = std::path::absolute(path).ok()?.to_str()?.to_owned();
        Some(Self { path, size, checksum: hasher.finalize() })
    }

    /// A missing file is no error: the results directory holds its own copy of the model and the data.
    pub fn verify_unchanged(&self) -> Result<(), Error> {
        match Self::from_path(Path::new(&self.path)) {
            Some(current) if current != *self => Err(Error::Results(format!(
                "{} has changed since this run began, so the draws are not of what it now holds; \
                 start a new run, or restore the file",
                self.path
            ))),
            _ => Ok(()),
        }
    }
}
