//! The checksums that tie the files of a results directory to one run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

const READ_BUFFER_SIZE: usize = 1 << 16;

/// An entry of a directory's manifest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FileChecksum {
    pub name: String,
    pub checksum: u32,
}

/// Computes the CRC-32 of what it writes.
pub(super) struct ChecksumWriter<W> {
    sink: W,
    hasher: crc32fast::Hasher,
}

impl<W: Write> ChecksumWriter<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, hasher: crc32fast::Hasher::new() }
    }

    pub fn finish(self) -> u32 {
        self.hasher.finalize()
    }
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written_count = self.sink.write(bytes)?;
        self.hasher.update(&bytes[..written_count]);
        Ok(written_count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}

/// The CRC-32 of a text file without its carriage returns, which a transfer or a checkout on Windows may add.
pub(super) fn hash_text_file(path: &Path) -> io::Result<u32> {
    let mut reader = BufReader::with_capacity(READ_BUFFER_SIZE, File::open(path)?);
    let mut hasher = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        bytes.split(|&byte| byte == b'\r').for_each(|segment| hasher.update(segment));
        let byte_count = bytes.len();
        reader.consume(byte_count);
    }
    Ok(hasher.finalize())
}
