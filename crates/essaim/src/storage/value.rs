//! The stored form of a model, of data and of options: the format, then MessagePack with named fields.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::format1;
use crate::{Data, Error, FORMAT, Model, Options, VERSION};

/// An input of a run that a binding stores on its own, as Python's pickles do. It opens in every later release.
pub trait Storable: Serialize + DeserializeOwned {
    /// Rewrites a value of format 1 in the current format.
    #[doc(hidden)]
    const MIGRATE_FORMAT_1: fn(&[u8]) -> Option<Vec<u8>>;

    /// Its bytes, for [`Storable::from_bytes`].
    fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![FORMAT as u8];
        rmp_serde::encode::write_named(&mut bytes, self)
            .map_err(|error| Error::Results(format!("cannot encode this value: {error}")))?;
        Ok(bytes)
    }

    /// Reads what [`Storable::to_bytes`] wrote, in this release or an earlier one.
    fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let value = bytes.split_first().and_then(|(&format, body)| match u32::from(format) {
            1 => rmp_serde::from_slice(&Self::MIGRATE_FORMAT_1(body)?).ok(),
            FORMAT => rmp_serde::from_slice(body).ok(),
            _ => None,
        });
        value.ok_or_else(|| {
            Error::Results(format!("this stored value is damaged, or in a format that Essaim {VERSION} cannot read"))
        })
    }
}

impl Storable for Model {
    const MIGRATE_FORMAT_1: fn(&[u8]) -> Option<Vec<u8>> = format1::migrate_value::<format1::Model>;
}

impl Storable for Data {
    const MIGRATE_FORMAT_1: fn(&[u8]) -> Option<Vec<u8>> = format1::migrate_value::<format1::Data>;
}

impl Storable for Options {
    const MIGRATE_FORMAT_1: fn(&[u8]) -> Option<Vec<u8>> = format1::migrate_value::<format1::Options>;
}
