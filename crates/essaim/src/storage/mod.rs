//! Storing a fit: in a results directory, as bytes, or with its draws in a binding's own memory.

mod archive;
mod checksum;
mod coda;
mod directory;
mod format1;
mod import;
mod lock;
mod page;
mod reader;
mod table;
mod transaction;
mod value;
mod writer;

use std::path::Path;

use archive::{DrawValues, decode_archive, encode_archive};
pub use page::{page_name, write_page};
pub(crate) use reader::{ReadPurpose, read_directory};
pub(crate) use table::write_number;
pub use value::Storable;
pub(crate) use writer::OutputDirectory;

use crate::{Error, Fit};

/// What messages call a fit that is not in a file.
const IN_MEMORY_ORIGIN: &str = "the saved fit";

impl Fit {
    /// Writes a results directory. One that holds other files is refused.
    pub fn save(&self, directory: impl AsRef<Path>) -> Result<(), Error> {
        OutputDirectory::lock(directory.as_ref(), None)?.write_results(self)
    }

    /// Reads a results directory. That of a run in progress, or killed, gives the draws of its last checkpoint.
    pub fn load(directory: impl AsRef<Path>) -> Result<Self, Error> {
        let (metadata, draws) = read_directory(directory.as_ref(), ReadPurpose::Load)?;
        Ok(Self::from_draws(metadata, draws, None))
    }

    /// The full fit, for [`Fit::from_bytes`].
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        self.encode(DrawValues::Included)
    }

    /// Reads what [`Fit::to_bytes`] wrote, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let decoded = decode_archive(bytes, IN_MEMORY_ORIGIN)?;
        Ok(Self::from_draws(decoded.metadata, decoded.draws, None))
    }

    /// All but the values of the draws, for [`Fit::from_state`].
    pub fn state(&self) -> Result<Vec<u8>, Error> {
        self.encode(DrawValues::External(&[]))
    }

    /// Joins what [`Fit::state`] wrote to [`crate::Draws::values`] followed by any log weights.
    pub fn from_state(state: &[u8], values: &[f64]) -> Result<Self, Error> {
        let mut decoded = decode_archive(state, IN_MEMORY_ORIGIN)?;
        if decoded.draws.values_mut().len() != values.len() {
            return Err(Error::Results("these draws do not belong to the saved fit".into()));
        }
        decoded.draws.values_mut().copy_from_slice(values);
        Ok(Self::from_draws(decoded.metadata, decoded.draws, None))
    }

    fn encode(&self, values: DrawValues) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        encode_archive(&self.metadata, self.draws(), values, &mut bytes)
            .map_err(|error| Error::Results(format!("cannot encode the fit: {error}")))?;
        Ok(bytes)
    }
}
