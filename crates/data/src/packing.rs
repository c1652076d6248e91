//! The lossless binary form of an array's values. Most data have few decimals, and are stored as scaled integers.
//!
//! A chunk is the width of its values in bytes, their number of decimals, and the values in little-endian order.

/// The values in a chunk, which share a width and a scale.
pub(crate) const CHUNK_LENGTH: usize = 2048;
const SCALES: [f64; 10] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9];
/// Adding this rounds a value below 2⁵¹ to an integer, which is then in the low bits of the sum.
const ROUNDING_OFFSET: f64 = 1.5 * (1u64 << 52) as f64;
/// The values that the smallest integers of each width stand for.
const SPECIAL_VALUES: [f64; 2] = [f64::NAN, -0.0];

/// Replaces the content of `bytes` by the chunk of `values`.
pub(crate) fn pack_chunk(values: &[f64], bytes: &mut Vec<u8>) {
    bytes.clear();
    let fits_scale = |values: &[f64], scale: f64| {
        let is_exact = |value: f64| (value * scale + ROUNDING_OFFSET - ROUNDING_OFFSET) / scale == value;
        values.iter().fold(true, |fits, &value| fits & (is_exact(value) | value.is_nan()))
    };
    let decimal_count = SCALES.iter().position(|&scale| values.chunks(64).all(|part| fits_scale(part, scale)));
    let max_magnitude = values.iter().fold(0.0, |max, value| if value.abs() > max { value.abs() } else { max });
    match decimal_count.map(|decimal_count| (decimal_count, max_magnitude * SCALES[decimal_count])) {
        Some((decimal_count, ..=125.0)) => pack_integers::<1>(values, decimal_count, bytes),
        Some((decimal_count, ..=32_000.0)) => pack_integers::<2>(values, decimal_count, bytes),
        Some((decimal_count, ..=2e9)) => pack_integers::<4>(values, decimal_count, bytes),
        _ => {
            bytes.extend([8, 0]);
            bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        }
    }
}

fn pack_integers<const WIDTH: usize>(values: &[f64], decimal_count: usize, bytes: &mut Vec<u8>) {
    let min_integer = -1i64 << (8 * WIDTH - 1);
    bytes.extend([WIDTH as u8, decimal_count as u8]);
    bytes.extend(values.iter().flat_map(|&value| {
        let integer = match value {
            _ if value.is_nan() => min_integer,
            _ if value.to_bits() == SPECIAL_VALUES[1].to_bits() => min_integer + 1,
            _ => (value * SCALES[decimal_count] + ROUNDING_OFFSET).to_bits() as i64,
        };
        std::array::from_fn::<u8, WIDTH, _>(|index| integer.to_le_bytes()[index])
    }));
}

/// Appends the values of a chunk. Returns `None` if it is malformed.
pub(crate) fn unpack_chunk(bytes: &[u8], values: &mut Vec<f64>) -> Option<()> {
    let (&[width, decimal_count], body) = bytes.split_first_chunk()?;
    let (width, scale) = (usize::from(width), *SCALES.get(usize::from(decimal_count))?);
    if !matches!(width, 1 | 2 | 4 | 8) || !body.len().is_multiple_of(width) {
        return None;
    }
    values.extend(body.chunks_exact(width).map(|encoded| {
        let mut word = [0; 8];
        word[8 - width..].copy_from_slice(encoded);
        if width == 8 {
            return f64::from_le_bytes(word);
        }
        let integer = i64::from_le_bytes(word) >> (64 - 8 * width);
        let rank = integer - (-1i64 << (8 * width - 1));
        SPECIAL_VALUES.get(rank as usize).copied().unwrap_or(integer as f64 / scale)
    }));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restores_every_bit_at_smallest_width() {
        let cases: [(&[f64], usize); 9] = [
            (&[0.0, -0.0, 1.0, -125.0, f64::NAN], 1),
            (&[-127.0, -128.0], 2),
            (&[-0.616, 31.999, -0.0, f64::NAN], 2),
            (&[-32.768, 0.1], 4),
            (&[1e-9, -1.999_999_999, f64::NAN, -0.0], 4),
            (&[-2_147_483_648.0], 8),
            (&[0.1 + 0.2, 1.0], 8),
            (&[f64::INFINITY, 1.0], 8),
            (&[1e300, 5e-324, -0.0], 8),
        ];
        for (values, width) in cases {
            let (mut bytes, mut restored) = (Vec::new(), Vec::new());
            pack_chunk(values, &mut bytes);
            unpack_chunk(&bytes, &mut restored).unwrap();
            let to_bits = |values: &[f64]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
            assert_eq!((to_bits(&restored), bytes.len()), (to_bits(values), 2 + width * values.len()), "{values:?}");
        }
    }

    #[test]
    fn rejects_malformed_chunks() {
        for bytes in [&[][..], &[0, 0], &[3, 0, 1, 2, 3], &[2, 0, 1], &[1, 10, 1]] {
            assert_eq!(unpack_chunk(bytes, &mut Vec::new()), None, "{bytes:?}");
        }
    }
}
