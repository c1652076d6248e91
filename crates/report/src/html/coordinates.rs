//! The coordinates of a mark, encoded in an attribute that `plots.js` decodes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use essaim_statistics::Bins;
use maud::Render;

use crate::binning::find_finite_range;

/// The code of a value that is not finite. The lower codes quantize the range of the finite values uniformly.
const NON_FINITE_CODE: u16 = u16::MAX;

/// The coordinates of a mark along one axis.
#[derive(Clone, Copy)]
pub(super) enum Coordinates<'a> {
    /// An arithmetic sequence as long as the mark, encoded as `first step`.
    Sequence { first: f64, step: f64 },
    /// Arbitrary values, encoded as `min max codes`, with 16-bit little-endian codes in base64.
    Values(&'a [f64]),
}

impl Coordinates<'_> {
    /// The sequence 1, 2, 3 and so on.
    pub const ONE_BASED_INDICES: Self = Self::Sequence { first: 1.0, step: 1.0 };

    pub fn from_constant(value: f64) -> Self {
        Self::Sequence { first: value, step: 0.0 }
    }

    pub fn from_bin_centers(bins: Bins) -> Self {
        Self::Sequence { first: bins.centre(0), step: bins.width }
    }
}

impl Render for Coordinates<'_> {
    fn render_to(&self, buffer: &mut String) {
        match *self {
            Self::Sequence { first, step } => write_pair(buffer, first, step),
            Self::Values(values) => {
                let (min, max) = find_finite_range(values);
                let scale = f64::from(NON_FINITE_CODE - 1) / (max - min);
                let quantize =
                    |value: f64| if value.is_finite() { ((value - min) * scale + 0.5) as u16 } else { NON_FINITE_CODE };
                let codes: Vec<[u8; 2]> = values.iter().map(|&value| quantize(value).to_le_bytes()).collect();
                write_pair(buffer, min, max);
                buffer.push(' ');
                STANDARD.encode_string(codes.as_flattened(), buffer);
            }
        }
    }
}

fn write_pair(buffer: &mut String, first: f64, second: f64) {
    let mut digits = zmij::Buffer::new();
    buffer.push_str(digits.format(first));
    buffer.push(' ');
    buffer.push_str(digits.format(second));
}
