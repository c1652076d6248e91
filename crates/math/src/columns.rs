//! Arithmetic on points in lanes: slices with one [`Lanes`] for each coordinate.

use std::iter::zip;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8, mask64x8, u64x8};
use rand::Rng;

use crate::matrix::Matrix;
use crate::{LANES, Lanes, Mask, SimdLevel, Stream, vector};

/// Compiles a block once for each instruction set, and runs the selected one.
macro_rules! dispatch_simd {
    ($simd:ident => $body:expr) => {
        dispatch!(SimdLevel::selected().dispatch_token(), $simd => $body)
    };
}

/// y += a x
pub fn add_scaled(y: &mut [Lanes], a: Lanes, x: &[Lanes]) {
    dispatch_simd!(simd => for (y, x) in zip(y, x) {
        y.store(x.load(simd).mul_add(a.load(simd), y.load(simd)));
    });
}

/// y *= a
pub fn scale(y: &mut [Lanes], a: Lanes) {
    dispatch_simd!(simd => for y in y {
        y.store(y.load(simd) * a.load(simd));
    });
}

/// Multiplies each coordinate by its own factor.
pub fn scale_coordinates(y: &mut [Lanes], factors: &[f64]) {
    dispatch_simd!(simd => for (y, &factor) in zip(y, factors) {
        y.store(y.load(simd) * factor);
    });
}

/// y = x + sign × point, the same point in every lane.
pub fn add_broadcast(y: &mut [Lanes], x: &[Lanes], sign: f64, point: &[f64]) {
    dispatch_simd!(simd => for ((y, x), &shift) in zip(zip(y, x), point) {
        y.store(x.load(simd) + sign * shift);
    });
}

/// The inner product in each lane.
pub fn dot(x: &[Lanes], y: &[Lanes]) -> Lanes {
    dispatch_simd!(simd => {
        // Four accumulators hide the latency of the additions.
        let mut sums = [f64x8::splat(simd, 0.0); 4];
        let ((x_chunks, x_rest), (y_chunks, y_rest)) = (x.as_chunks::<4>(), y[..x.len()].as_chunks::<4>());
        for (x, y) in zip(x_chunks, y_chunks) {
            for k in 0..4 {
                sums[k] = x[k].load(simd).mul_add(y[k].load(simd), sums[k]);
            }
        }
        for (x, y) in zip(x_rest, y_rest) {
            sums[0] = x.load(simd).mul_add(y.load(simd), sums[0]);
        }
        Lanes::from((sums[0] + sums[1]) + (sums[2] + sums[3]))
    })
}

/// Copies the lanes of `mask` from `source`.
pub fn copy_where(target: &mut [Lanes], mask: Mask, source: &[Lanes]) {
    if !mask.any() {
        return;
    }
    dispatch_simd!(simd => {
        let mask = mask64x8::from_bitmask(simd, mask.0.into());
        for (target, source) in zip(target, source) {
            target.store(mask.select(source.load(simd), target.load(simd)));
        }
    });
}

/// Replaces each value by its exponential.
pub fn exp(values: &mut [Lanes]) {
    dispatch_simd!(simd => for value in values {
        value.store(vector::exp(value.load(simd)));
    });
}

/// Replaces each value by its logarithm.
pub fn ln(values: &mut [Lanes]) {
    dispatch_simd!(simd => for value in values {
        value.store(vector::ln(value.load(simd)));
    });
}

/// Which entries of a matrix can differ from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixStructure {
    /// Any.
    Full,
    /// Those on and below the diagonal.
    Lower,
    /// Those on and above the diagonal.
    Upper,
}

/// y = Aᵀ x. The transpose reads each column of A contiguously.
pub fn multiply_transposed(y: &mut [Lanes], a: &Matrix, structure: MatrixStructure, x: &[Lanes]) {
    let row_count = a.nrows();
    let computed_count =
        if structure == MatrixStructure::Full { multiply_transposed_blocked(y, a, &x[..row_count]) } else { 0 };
    dispatch_simd!(simd => for (j, y) in y.iter_mut().enumerate().skip(computed_count) {
        let row_range = match structure {
            MatrixStructure::Full => 0..row_count,
            MatrixStructure::Lower => j..row_count,
            MatrixStructure::Upper => 0..j + 1,
        };
        let column = &a.as_slice()[j * row_count..][row_range.clone()];
        let ((a_pairs, a_rest), (x_pairs, x_rest)) = (column.as_chunks::<2>(), x[row_range].as_chunks::<2>());
        let (mut even, mut odd) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
        for (a, x) in zip(a_pairs, x_pairs) {
            even = x[0].load(simd).mul_add(a[0], even);
            odd = x[1].load(simd).mul_add(a[1], odd);
        }
        for (&a, x) in zip(a_rest, x_rest) {
            even = x.load(simd).mul_add(a, even);
        }
        y.store(even + odd);
    });
}

/// The first entries of Aᵀ x, four at a time so that each x is loaded once for all four. Returns their number.
fn multiply_transposed_blocked(y: &mut [Lanes], a: &Matrix, x: &[Lanes]) -> usize {
    let chunks = y.as_chunks_mut::<4>().0;
    dispatch_simd!(simd => for (block, y) in chunks.iter_mut().enumerate() {
        let columns = [0, 1, 2, 3].map(|k| &a.as_slice()[(4 * block + k) * x.len()..][..x.len()]);
        let mut sums = [f64x8::splat(simd, 0.0); 4];
        for (row, x) in x.iter().enumerate() {
            let x = x.load(simd);
            for k in 0..4 {
                sums[k] = x.mul_add(columns[k][row], sums[k]);
            }
        }
        for k in 0..4 {
            y[k].store(sums[k]);
        }
    });
    4 * chunks.len()
}

/// Adds weight × x xᵀ to a lower triangle that is stored row by row.
pub fn add_outer_product(triangle: &mut [Lanes], weight: Lanes, x: &[Lanes]) {
    dispatch_simd!(simd => {
        let mut rest = triangle;
        for (i, row_value) in x.iter().enumerate() {
            let (row, remaining_rows) = rest.split_at_mut(i + 1);
            let factor = row_value.load(simd) * weight.load(simd);
            for (entry, x) in zip(row, x) {
                entry.store(x.load(simd).mul_add(factor, entry.load(simd)));
            }
            rest = remaining_rows;
        }
    });
}

/// The point in one lane.
pub fn extract_lane(points: &[Lanes], lane: usize) -> Vec<f64> {
    points.iter().map(|coordinate| coordinate[lane]).collect()
}

/// Writes a point to one lane.
pub fn set_lane(points: &mut [Lanes], lane: usize, point: &[f64]) {
    for (coordinate, &value) in zip(points, point) {
        coordinate[lane] = value;
    }
}

/// The same point in every lane.
pub fn splat(point: &[f64]) -> Vec<Lanes> {
    point.iter().copied().map(Lanes::splat).collect()
}

/// `y[i] += a × factors[i] × x[indices[i]]`
pub fn add_gathered(y: &mut [Lanes], a: Lanes, factors: &[f64], x: &[Lanes], indices: &[usize]) {
    dispatch_simd!(simd => for ((y, &factor), &index) in zip(zip(y, factors), indices) {
        y.store(x[index].load(simd).mul_add(a.load(simd) * factor, y.load(simd)));
    });
}

/// `y[indices[i]] += a × factors[i] × x[i]`
pub fn add_scattered(y: &mut [Lanes], indices: &[usize], a: Lanes, factors: &[f64], x: &[Lanes]) {
    dispatch_simd!(simd => for ((x, &factor), &index) in zip(zip(x, factors), indices) {
        let y = &mut y[index];
        y.store(x.load(simd).mul_add(a.load(simd) * factor, y.load(simd)));
    });
}

/// `y[indices[i]] += x[i]`, for the indices that `y` has.
pub fn add_indexed(y: &mut [Lanes], indices: &[u32], x: &[Lanes]) {
    dispatch_simd!(simd => for (x, &index) in zip(x, indices) {
        if let Some(y) = y.get_mut(index as usize) {
            y.store(y.load(simd) + x.load(simd));
        }
    });
}

/// Adds each x − origin to `sums`, and its square to `squares`.
pub fn add_moments(sums: &mut [Lanes], squares: &mut [Lanes], x: &[Lanes], origin: &[Lanes]) {
    dispatch_simd!(simd => for ((sum, square), (x, origin)) in zip(zip(sums, squares), zip(x, origin)) {
        let offset = x.load(simd) - origin.load(simd);
        sum.store(sum.load(simd) + offset);
        square.store(offset.mul_add(offset, square.load(simd)));
    });
}

/// Fills `values` with standard normals, several times faster than [`Stream::fill_normal`] for all but short slices.
///
/// Eight xoshiro256++ generators, seeded from `stream`, feed the Box-Muller transform.
pub fn fill_normal(values: &mut [Lanes], stream: &mut Stream) {
    if values.len() < 4 {
        return stream.fill_normal(values);
    }
    dispatch_simd!(simd => {
        let mut state = [(); 4].map(|()| [(); LANES].map(|()| stream.next_u64())).map(|bits| u64x8::load_array(simd, bits));
        for pair in values.chunks_mut(2) {
            let radius = (vector::ln_unchecked(draw_uniforms(&mut state)) * -2.0).sqrt();
            // Taylor series on a quarter of the angle, which is then doubled twice.
            let angle = (draw_uniforms(&mut state) - 0.5) * std::f64::consts::FRAC_PI_2;
            let (mut sine, mut cosine) = (f64x8::splat(simd, 1.0), f64x8::splat(simd, 1.0));
            for k in [14.0, 12.0, 10.0, 8.0, 6.0, 4.0, 2.0] {
                sine = sine.mul_add(angle * angle * (-1.0 / (k * (k + 1.0))), 1.0);
                cosine = cosine.mul_add(angle * angle * (-1.0 / (k * (k - 1.0))), 1.0);
            }
            sine *= angle;
            for _ in 0..2 {
                (sine, cosine) = (sine * cosine * 2.0, (cosine - sine) * (cosine + sine));
            }
            pair[0].store(radius * sine);
            if let Some(second) = pair.get_mut(1) {
                second.store(radius * cosine);
            }
        }
    });
}

/// Uniforms on the open interval (0, 1).
#[inline(always)]
fn draw_uniforms<S: Simd>([a, b, c, d]: &mut [u64x8<S>; 4]) -> f64x8<S> {
    let sum = *a + *d;
    let bits = ((sum << 23) | (sum >> 41)) + *a;
    let shifted = *b << 17;
    *c ^= *a;
    *d ^= *b;
    *b ^= *c;
    *a ^= *d;
    *c ^= shifted;
    *d = (*d << 45) | (*d >> 19);
    f64x8::from_bits((bits >> 12) | 1f64.to_bits()) - (1.0 - 0.5 * f64::EPSILON)
}
