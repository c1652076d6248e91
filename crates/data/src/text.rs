//! Bytes to UTF-8 with `\n` line ends, a chunk at a time.

use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Decoder;

use crate::DataError;

/// Bytes read at a time.
pub(crate) const CHUNK_SIZE: usize = 1 << 16;
/// The detector is slow once it is past ASCII, so it receives at most this many words.
const MAX_DETECTOR_WORDS: usize = 500;

/// Decoded text. An error ends it early, and [`TextReader::check_error`] then returns that error.
pub(crate) struct TextReader<'a> {
    source: Box<dyn Read + 'a>,
    limit: u64,
    bytes_read: u64,
    /// Chosen at the first byte that is not ASCII.
    decoder: Option<Decoder>,
    buffer: Vec<u8>,
    start: usize,
    follows_carriage_return: bool,
    is_finished: bool,
    error: Option<DataError>,
}

impl<'a> TextReader<'a> {
    pub fn new(source: impl Read + 'a, limit: u64) -> Self {
        Self {
            source: Box::new(source),
            limit,
            bytes_read: 0,
            decoder: None,
            buffer: Vec::new(),
            start: 0,
            follows_carriage_return: false,
            is_finished: false,
            error: None,
        }
    }

    /// The unread text: at least `length` bytes, unless fewer remain.
    #[inline]
    pub fn peek_bytes(&mut self, length: usize) -> &[u8] {
        while self.buffer.len() - self.start < length && !self.is_finished {
            self.refill_buffer();
        }
        &self.buffer[self.start..]
    }

    #[inline]
    pub fn consume(&mut self, length: usize) {
        self.start += length;
    }

    /// Returns the error that ended the text early, if any. It takes precedence over a parse error caused by the
    /// truncation.
    pub fn check_error(&mut self) -> Result<(), DataError> {
        self.error.take().map_or(Ok(()), Err)
    }

    #[cold]
    fn refill_buffer(&mut self) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        match self.decode_chunk() {
            Ok(chunk) => self.append_chunk(&chunk),
            Err(error) => (self.error, self.is_finished) = (Some(error), true),
        }
    }

    fn decode_chunk(&mut self) -> Result<Vec<u8>, DataError> {
        let mut bytes = Vec::with_capacity(CHUNK_SIZE);
        self.read_chunk(&mut bytes)?;
        if self.decoder.is_none() && !bytes.is_ascii() {
            // The first such byte may be the chunk's last, which is too little to detect an encoding.
            self.read_chunk(&mut bytes)?;
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            let words = bytes.split_inclusive(|byte| b" \t\r\n,;".contains(byte));
            for word in words.filter(|word| !word.is_ascii()).take(MAX_DETECTOR_WORDS) {
                detector.feed(word, false);
            }
            self.decoder = Some(detector.guess(None, Utf8Detection::Allow).new_decoder());
        }
        if let Some(decoder) = &mut self.decoder {
            let capacity =
                decoder.max_utf8_buffer_length(bytes.len()).expect("the decoded length of a chunk fits in usize");
            let mut decoded = String::with_capacity(capacity);
            let _ = decoder.decode_to_string(&bytes, &mut decoded, self.is_finished);
            bytes = decoded.into_bytes();
        }
        if bytes.contains(&0) {
            return Err(DataError::new("this is a binary file, not text; save it as plain text (UTF-8)"));
        }
        Ok(bytes)
    }

    fn read_chunk(&mut self, bytes: &mut Vec<u8>) -> Result<(), DataError> {
        if !self.is_finished {
            let length = self.source.by_ref().take(CHUNK_SIZE as u64).read_to_end(bytes)?;
            self.is_finished = length < CHUNK_SIZE;
            self.bytes_read += length as u64;
        }
        check_size(self.bytes_read, self.limit)
    }

    fn append_chunk(&mut self, chunk: &[u8]) {
        if !self.follows_carriage_return && !chunk.contains(&b'\r') {
            return self.buffer.extend_from_slice(chunk);
        }
        for &byte in chunk {
            if !(self.follows_carriage_return && byte == b'\n') {
                self.buffer.push(if byte == b'\r' { b'\n' } else { byte });
            }
            self.follows_carriage_return = byte == b'\r';
        }
    }
}

impl Read for TextReader<'_> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let length = self.peek_bytes(1).read(output)?;
        self.consume(length);
        Ok(length)
    }
}

pub(crate) fn check_size(byte_count: u64, limit: u64) -> Result<(), DataError> {
    if byte_count > limit {
        return Err(DataError::new(format!("the file is larger than the limit of {} MiB", limit >> 20)));
    }
    Ok(())
}
