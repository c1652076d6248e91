//! Sorting draws in linear time: two radix passes over a coarse key, then a comparison sort within runs of equal keys.

use essaim_math::SimdLevel;
use fearless_simd::dispatch;

const DIGIT_BITS: u32 = 11;
const RADIX: usize = 1 << DIGIT_BITS;

/// Below this, clearing and summing the digit counts costs more than comparing.
const MIN_RADIX_SORT_LENGTH: usize = 200;

/// The increasing order of some values, none of them NaN and fewer than 2³².
#[derive(Default)]
pub(crate) struct SortOrder {
    indices: Vec<u32>,
    sorted: Vec<f64>,
    keys: Vec<u32>,
    by_low_digit: Vec<u32>,
}

impl SortOrder {
    /// Whether [`SortOrder::sort`] accepts `values`: non-empty, without NaN, and fewer than 2³².
    pub fn can_sort(values: &[f64]) -> bool {
        let has_nan = values.iter().fold(false, |found, value| found | value.is_nan());
        !values.is_empty() && !has_nan && u32::try_from(values.len()).is_ok()
    }

    pub fn sort(&mut self, values: &[f64]) {
        self.indices.resize(values.len(), 0);
        self.sorted.resize(values.len(), 0.0);
        if values.len() < MIN_RADIX_SORT_LENGTH {
            self.indices.iter_mut().zip(0..).for_each(|(slot, index)| *slot = index);
            self.sort_by_comparison(values, 0, values.len());
        } else {
            self.assign_keys(values);
            self.sort_by_key(values);
            self.sort_equal_key_runs(values);
        }
    }

    /// The original index of each value, in ascending order of value.
    pub fn indices(&self) -> &[u32] {
        &self.indices
    }

    /// The values, smallest first.
    pub fn sorted(&self) -> &[f64] {
        &self.sorted
    }

    /// Keys never decrease with the value. They are linear in it near the centre of the draws and logarithmic
    /// further out, so that neither a heavy tail nor a large offset maps most draws to few keys.
    fn assign_keys(&mut self, values: &[f64]) {
        const MIDDLE_KEY: u32 = 1 << (2 * DIGIT_BITS - 1);
        // Of the 21 bits beside the sign, 3 hold an exponent and 18 a fraction.
        const DROPPED_BITS: u32 = f32::MANTISSA_DIGITS - 1 - 18;

        let mut sample: [f64; 15] = std::array::from_fn(|index| values[values.len() / 15 * index]);
        sample.sort_unstable_by(f64::total_cmp);
        let center = if sample[7].is_finite() { sample[7] } else { 0.0 };
        let scales = [sample[11] - sample[3], sample[14] - sample[0]].map(|range| 2.0 / range);
        let scale = scales.into_iter().find(|scale| scale.is_normal()).unwrap_or(1.0);

        self.keys.resize(values.len(), 0);
        dispatch!(SimdLevel::selected().dispatch_token(), _simd => {
            for (key, value) in self.keys.iter_mut().zip(values) {
                let offset = ((value - center) * scale) as f32;
                let magnitude = (((1.0 + offset.abs()).to_bits() - 1f32.to_bits()) >> DROPPED_BITS).min(MIDDLE_KEY - 1);
                *key = if offset < 0.0 { MIDDLE_KEY - magnitude } else { MIDDLE_KEY + magnitude };
            }
        });
    }

    fn sort_by_key(&mut self, values: &[f64]) {
        let low = |key: u32| key as usize % RADIX;
        let high = |key: u32| (key >> DIGIT_BITS) as usize % RADIX;
        self.by_low_digit.resize(values.len(), 0);
        let (keys, by_low_digit) = (&self.keys[..], &mut self.by_low_digit[..]);
        let (indices, sorted) = (&mut self.indices[..], &mut self.sorted[..]);

        let (mut next_low, mut next_high) = ([0u32; RADIX], [0u32; RADIX]);
        for &key in keys {
            next_low[low(key)] += 1;
            next_high[high(key)] += 1;
        }
        let (mut low_offset, mut high_offset) = (0, 0);
        for (low, high) in next_low.iter_mut().zip(&mut next_high) {
            low_offset += std::mem::replace(low, low_offset);
            high_offset += std::mem::replace(high, high_offset);
        }
        for (&key, index) in keys.iter().zip(0..) {
            let next = &mut next_low[low(key)];
            by_low_digit[*next as usize] = index;
            *next += 1;
        }
        for &index in by_low_digit.iter() {
            let next = &mut next_high[high(keys[index as usize])];
            indices[*next as usize] = index;
            *next += 1;
        }
        for (slot, &index) in sorted.iter_mut().zip(indices.iter()) {
            *slot = values[index as usize];
        }
    }

    /// Sorts each run of equal keys that holds values out of order.
    fn sort_equal_key_runs(&mut self, values: &[f64]) {
        let mut end = 0;
        while let Some(offset) = self.sorted[end..].windows(2).position(|pair| pair[0] > pair[1]) {
            let (before, after) = self.indices.split_at(end + offset);
            let key = self.keys[after[0] as usize];
            let has_same_key = |index: &&u32| self.keys[**index as usize] == key;
            let start = before.len() - before.iter().rev().take_while(has_same_key).count();
            end = before.len() + after.iter().take_while(has_same_key).count();
            self.sort_by_comparison(values, start, end);
        }
    }

    fn sort_by_comparison(&mut self, values: &[f64], start: usize, end: usize) {
        let indices = &mut self.indices[start..end];
        indices.sort_unstable_by(|&a, &b| values[a as usize].total_cmp(&values[b as usize]));
        for (slot, &index) in self.sorted[start..end].iter_mut().zip(indices.iter()) {
            *slot = values[index as usize];
        }
    }
}

/// The quantile that interpolates between order statistics (type 7 of Hyndman and Fan 1996, R's default).
pub(crate) fn interpolate_quantile(sorted: &[f64], probability: f64) -> f64 {
    let rank = 1.0 + (sorted.len() - 1) as f64 * probability;
    let (lower, upper) = (sorted[rank.floor() as usize - 1], sorted[rank.ceil() as usize - 1]);
    if lower == upper { lower } else { (1.0 - rank.fract()) * lower + rank.fract() * upper }
}
