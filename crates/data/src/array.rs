//! A rectangular array of numbers.

use serde::{Deserialize, Serialize};

/// Which index of an array changes fastest when its values are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The first index, as in R and JAGS: a matrix is listed column by column.
    ColumnMajor,
    /// The last index, as in WinBUGS: a matrix is listed row by row.
    RowMajor,
}

/// Numbers with a shape. The first index is fastest, and NaN is a missing value.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    /// The length of each dimension; `[1]` for a scalar.
    pub extents: Vec<usize>,
    /// As many values as the product of the extents.
    #[serde(with = "exact")]
    pub values: Vec<f64>,
}

impl Array {
    /// One number.
    pub fn scalar(value: f64) -> Self {
        Self::vector(vec![value])
    }

    /// An array of one dimension.
    pub fn vector(values: Vec<f64>) -> Self {
        Self { extents: vec![values.len()], values }
    }

    /// An array from values listed in the given order.
    ///
    /// # Panics
    /// If there are not as many values as the product of the extents.
    pub fn from_listed(extents: Vec<usize>, flat_values: Vec<f64>, order: Order) -> Self {
        assert_eq!(count_elements(&extents), Some(flat_values.len()), "the values must fill the extents");
        if order == Order::ColumnMajor || !is_order_sensitive(&extents) || flat_values.is_empty() {
            return Self { extents, values: flat_values };
        }
        let strides = compute_strides(&extents);
        let mut values = vec![0.0; flat_values.len()];
        let (mut index, mut offset) = (vec![0; extents.len()], 0);
        let last_axis = extents.len() - 1;
        for row in flat_values.chunks_exact(extents[last_axis]) {
            for (position, &value) in row.iter().enumerate() {
                values[offset + position * strides[last_axis]] = value;
            }
            for axis in (0..last_axis).rev() {
                index[axis] += 1;
                offset += strides[axis];
                if index[axis] < extents[axis] {
                    break;
                }
                index[axis] = 0;
                offset -= strides[axis] * extents[axis];
            }
        }
        Self { extents, values }
    }
}

/// The number of elements, unless it overflows.
pub(crate) fn count_elements(extents: &[usize]) -> Option<usize> {
    extents.iter().try_fold(1_usize, |size, &extent| size.checked_mul(extent))
}

/// The storage stride of each axis.
pub(crate) fn compute_strides(extents: &[usize]) -> Vec<usize> {
    extents
        .iter()
        .scan(1_usize, |stride, &extent| Some(std::mem::replace(stride, stride.saturating_mul(extent))))
        .collect()
}

/// Whether the two orders list the values differently.
pub(crate) fn is_order_sensitive(extents: &[usize]) -> bool {
    extents.iter().filter(|&&extent| extent > 1).count() > 1
}

/// Arrays are equal if they have one shape, the same numbers and the same missing values.
impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        let non_missing = |value: &f64| (!value.is_nan()).then_some(*value);
        self.extents == other.extents && self.values.iter().map(non_missing).eq(other.values.iter().map(non_missing))
    }
}

/// Text formats have no NaN or infinity, so there these are written as strings. Binary formats hold packed chunks.
mod exact {
    use serde::de::{DeserializeSeed, Error, SeqAccess, Visitor};
    use serde::ser::SerializeSeq;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::packing::{CHUNK_LENGTH, pack_chunk, unpack_chunk};

    /// Appends a chunk, a plain number as older files hold, or a sequence of either.
    struct Appender<'a>(&'a mut Vec<f64>);

    impl<'de> DeserializeSeed<'de> for Appender<'_> {
        type Value = ();

        fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
            deserializer.deserialize_any(self)
        }
    }

    impl<'de> Visitor<'de> for Appender<'_> {
        type Value = ();

        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("the values of an array")
        }

        fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
            self.0.push(value);
            Ok(())
        }

        fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<(), E> {
            unpack_chunk(bytes, self.0).ok_or_else(|| E::custom("a chunk of values is malformed"))
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
            while items.next_element_seed(Appender(self.0))?.is_some() {}
            Ok(())
        }
    }

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum TextValue {
        Finite(f64),
        NonFinite(String),
    }

    pub fn serialize<S: Serializer>(values: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            let mut chunks = serializer.serialize_seq(Some(values.len().div_ceil(CHUNK_LENGTH)))?;
            let mut bytes = Vec::new();
            for chunk in values.chunks(CHUNK_LENGTH) {
                pack_chunk(chunk, &mut bytes);
                chunks.serialize_element(serde_bytes::Bytes::new(&bytes))?;
            }
            return chunks.end();
        }
        let encode = |&value: &f64| {
            if value.is_finite() { TextValue::Finite(value) } else { TextValue::NonFinite(value.to_string()) }
        };
        serializer.collect_seq(values.iter().map(encode))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<f64>, D::Error> {
        if !deserializer.is_human_readable() {
            let mut values = Vec::new();
            return Appender(&mut values).deserialize(deserializer).map(|()| values);
        }
        let value = |encoded| match encoded {
            TextValue::Finite(value) => Ok(value),
            TextValue::NonFinite(text) => text.parse().map_err(D::Error::custom),
        };
        Vec::deserialize(deserializer)?.into_iter().map(value).collect()
    }
}
