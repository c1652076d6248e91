//! Reading back the `null` that JSON holds in place of a number that is not finite.

use serde::{Deserialize, Deserializer};

pub(crate) fn deserialize_null_as_nan<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::NAN))
}
