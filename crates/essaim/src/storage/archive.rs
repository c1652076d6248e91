//! The binary form of a fit: a signature, the format, the version, the archive, the draws' values and a CRC-32.
//!
//! The archive is MessagePack with named fields. A new field with a default keeps the format. Renaming or removing a
//! field, here or in a type that the archive holds, needs a new format and a migration.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use essaim_compiler::{Description, Output};
use serde::{Deserialize, Serialize};

use super::checksum::{ChecksumWriter, FileChecksum};
use super::format1;
use crate::fit::{Checkpoint, DrawCounters, DrawShape, FitMetadata, SamplerReport};
use crate::problem::{InputFile, Problem};
use crate::{Diagnostic, Draws, Ending, Error, FORMAT, Options, VERSION};

const SIGNATURE: &[u8] = b"essaim fit\n";
const BUFFER_SIZE: usize = 1 << 16;

#[derive(Serialize, Deserialize)]
struct Archive<'a> {
    problem: Cow<'a, Problem>,
    options: Cow<'a, Options>,
    input_files: Cow<'a, [InputFile]>,
    outputs: Cow<'a, [Output]>,
    description: Cow<'a, Description>,
    warnings: Cow<'a, [String]>,
    counters: DrawCounters,
    sampler: Cow<'a, SamplerReport>,
    impropriety: Cow<'a, Option<Diagnostic>>,
    ending: Option<Ending>,
    part_count: usize,
    seconds: f64,
    checkpoint: Cow<'a, Option<Checkpoint>>,
    shape: DrawShape,
    /// The other files of its results directory.
    #[serde(default)]
    manifest: Cow<'a, [FileChecksum]>,
}

/// Where the values of the draws are stored.
#[derive(Clone, Copy)]
pub(super) enum DrawValues<'a> {
    /// After the archive.
    Included,
    /// In a binding's memory, or in the files of this manifest.
    External(&'a [FileChecksum]),
}

pub(super) struct DecodedArchive {
    pub metadata: FitMetadata,
    /// All zero if their values are external.
    pub draws: Draws,
    pub manifest: Vec<FileChecksum>,
}

pub(super) fn encode_archive(
    metadata: &FitMetadata,
    draws: &Draws,
    values: DrawValues,
    sink: &mut dyn Write,
) -> io::Result<()> {
    let archive = Archive {
        problem: Cow::Borrowed(&metadata.problem),
        options: Cow::Borrowed(&metadata.options),
        input_files: Cow::Borrowed(&metadata.input_files),
        outputs: Cow::Borrowed(&metadata.outputs),
        description: Cow::Borrowed(&metadata.description),
        warnings: Cow::Borrowed(&metadata.warnings),
        counters: metadata.counters,
        sampler: Cow::Borrowed(&metadata.sampler),
        impropriety: Cow::Borrowed(&metadata.impropriety),
        ending: metadata.ending,
        part_count: metadata.part_count,
        seconds: metadata.seconds,
        checkpoint: Cow::Borrowed(&metadata.checkpoint),
        shape: draws.shape(),
        manifest: Cow::Borrowed(if let DrawValues::External(manifest) = values { manifest } else { &[] }),
    };
    let mut writer = BufWriter::with_capacity(BUFFER_SIZE, ChecksumWriter::new(&mut *sink));
    writer.write_all(SIGNATURE)?;
    // This header is the same in every format, so that any release can name a format that it cannot read.
    writer.write_all(&postcard::to_vec(&(FORMAT, VERSION)).map_err(io::Error::other)?)?;
    rmp_serde::encode::write_named(&mut writer, &archive).map_err(io::Error::other)?;
    if let DrawValues::Included = values {
        draws.iter_series().flatten().try_for_each(|value| writer.write_all(&value.to_le_bytes()))?;
    }
    let checksum = writer.into_inner()?.finish();
    sink.write_all(&checksum.to_le_bytes())
}

/// Reads what `encode_archive` wrote, in this format or an earlier one. Messages name `origin`.
pub(super) fn decode_archive(bytes: &[u8], origin: &str) -> Result<DecodedArchive, Error> {
    let corruption_error = || Error::Results(format!("{origin} is damaged, or was not written by Essaim"));
    let (body, checksum) = bytes.split_last_chunk().ok_or_else(corruption_error)?;
    let is_intact = crc32fast::hash(body) == u32::from_le_bytes(*checksum);
    let body = body.strip_prefix(SIGNATURE).filter(|_| is_intact).ok_or_else(corruption_error)?;
    let ((format, version), mut body) =
        postcard::take_from_bytes::<(u32, &str)>(body).map_err(|_| corruption_error())?;
    let upgrade_error = || {
        Error::Results(format!(
            "{origin} was written by Essaim {version}, in a format that {VERSION} cannot read: upgrade Essaim"
        ))
    };
    let archive: Archive = match format {
        1 => {
            let migrated;
            (migrated, body) = format1::migrate_archive(body).ok_or_else(corruption_error)?;
            rmp_serde::from_slice(&migrated).map_err(|_| corruption_error())?
        }
        // The checksum holds, so a failure comes from an option or a diagnostic that a later release added.
        FORMAT => rmp_serde::from_read(&mut body).map_err(|_| upgrade_error())?,
        _ => return Err(upgrade_error()),
    };

    let shape = archive.shape;
    let byte_count = shape.series_count().saturating_mul(shape.length).saturating_mul(size_of::<f64>());
    if shape.column_count != archive.outputs.len() || ![0, byte_count].contains(&body.len()) {
        return Err(corruption_error());
    }
    let mut draws = Draws::zeroed(shape)?;
    for (value, bytes) in draws.values_mut().iter_mut().zip(body.as_chunks().0) {
        *value = f64::from_le_bytes(*bytes);
    }
    let metadata = FitMetadata {
        problem: archive.problem.into_owned(),
        options: archive.options.into_owned(),
        input_files: archive.input_files.into_owned(),
        outputs: archive.outputs.into_owned(),
        description: archive.description.into_owned(),
        warnings: archive.warnings.into_owned(),
        counters: archive.counters,
        sampler: archive.sampler.into_owned(),
        impropriety: archive.impropriety.into_owned(),
        ending: archive.ending,
        part_count: archive.part_count,
        seconds: archive.seconds,
        checkpoint: archive.checkpoint.into_owned(),
    };
    Ok(DecodedArchive { metadata, draws, manifest: archive.manifest.into_owned() })
}
