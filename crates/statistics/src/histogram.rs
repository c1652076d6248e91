//! Histograms, and the kernel densities that smooth them.

use std::iter::zip;

use essaim_math::SimdLevel;
use fearless_simd::dispatch;

use crate::draws::Draws;

/// Bins of equal width, each of which holds its lower edge.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bins {
    /// The lower edge of the first.
    pub start: f64,
    /// The width of each.
    pub width: f64,
    /// The number of bins.
    pub count: usize,
}

impl Bins {
    /// `count` bins whose range just contains both `low` and `high`.
    pub fn spanning(low: f64, high: f64, count: usize) -> Self {
        let width = (high / count as f64 - low / count as f64) * (1.0 + 1e-9);
        if width.is_normal() {
            return Self { start: low, width, count };
        }
        let width = low.abs().max(1.0) / count as f64;
        Self { start: low - width * ((count / 2) as f64 + 0.5), width, count }
    }

    /// At most `max_count` bins for the integers from `low` to `high`. Each holds equally many integers: one if
    /// possible.
    pub fn for_integers(low: f64, high: f64, max_count: usize) -> Self {
        let (low, integer_count) = (low.floor(), high.ceil() - low.floor() + 1.0);
        let width = (integer_count / max_count as f64).ceil();
        Self { start: low - 0.5, width, count: ((integer_count / width).ceil() as usize).min(max_count) }
    }

    /// The middle of a bin.
    pub fn centre(self, bin: usize) -> f64 {
        self.start + self.width * (bin as f64 + 0.5)
    }

    /// Calls `add` with each value's index and slot: 0 below the bins or for NaN, then one for each, then one above.
    #[inline]
    fn for_each_slot(self, values: &[f64], mut add: impl FnMut(usize, usize)) {
        const BLOCK_SIZE: usize = 64;
        // Adding this leaves the nearest integer in the low bits, which vectorises where a cast would not.
        const ROUNDING_BIAS: f64 = (3u64 << 51) as f64;
        let (scale, last) = (self.width.recip(), (self.count + 1) as f64);
        let mut slots = [0u32; BLOCK_SIZE];
        dispatch!(SimdLevel::selected().dispatch_token(), _simd => {
            for (block, values) in values.chunks(BLOCK_SIZE).enumerate() {
                for (slot, value) in zip(&mut slots, values) {
                    let position = (value - self.start) * scale + 1.0;
                    let position = if position > 0.0 { position } else { 0.0 };
                    let position = if position < last { position } else { last };
                    let rounded = position + ROUNDING_BIAS;
                    *slot = rounded.to_bits() as u32 - u32::from(rounded - ROUNDING_BIAS > position);
                }
                for (offset, &slot) in slots[..values.len()].iter().enumerate() {
                    add(block * BLOCK_SIZE + offset, slot as usize);
                }
            }
        });
    }
}

/// The probability of each bin under a sample.
#[derive(Clone, Debug)]
pub struct Histogram {
    bins: Bins,
    slots: Vec<f64>,
}

impl Histogram {
    /// Bins the draws in one pass.
    pub fn new(draws: Draws, bins: Bins) -> Self {
        match draws {
            Draws::Chains(chains) => {
                let mut counts = vec![0usize; bins.count + 2];
                bins.for_each_slot(chains.pooled(), |_, slot| counts[slot] += 1);
                let weight = (chains.pooled().len().max(1) as f64).recip();
                Self { bins, slots: counts.iter().map(|&count| count as f64 * weight).collect() }
            }
            Draws::Weighted(values, weights) => Self::from_masses(values, weights.normalised(), bins),
        }
    }

    /// Bins values that have the given probabilities.
    pub fn from_masses(values: &[f64], masses: &[f64], bins: Bins) -> Self {
        let mut slots = vec![0.0; bins.count + 2];
        bins.for_each_slot(&values[..values.len().min(masses.len())], |index, slot| slots[slot] += masses[index]);
        Self { bins, slots }
    }

    /// The average of histograms on the same bins, such as one for each chain. None if there are none.
    pub fn average(histograms: &[Self]) -> Option<Self> {
        let mut slots = vec![0.0; histograms.first()?.slots.len()];
        let weight = (histograms.len() as f64).recip();
        for histogram in histograms {
            zip(&mut slots, &histogram.slots).for_each(|(total, mass)| *total += weight * mass);
        }
        Some(Self { bins: histograms[0].bins, slots })
    }

    /// The bins.
    pub fn bins(&self) -> Bins {
        self.bins
    }

    /// The probability of each bin.
    pub fn masses(&self) -> &[f64] {
        &self.slots[1..=self.bins.count]
    }

    /// The probabilities below the bins (NaN included) and above them.
    pub fn outside_masses(&self) -> [f64; 2] {
        [self.slots[0], self.slots[self.bins.count + 1]]
    }

    /// The Gaussian kernel density at the centre of each bin. Bins should be narrower than the bandwidth.
    ///
    /// The kernel is reflected at both ends, so a density that stops at a bound is not halved there.
    pub fn estimate_density(&self, bandwidth: f64) -> Vec<f64> {
        let (masses, count) = (self.masses(), self.bins.count);
        let bandwidth_in_bins = (bandwidth / self.bins.width).max(1e-3);
        let radius = ((4.0 * bandwidth_in_bins) as usize).min(count);
        let kernel: Vec<f64> =
            (0..=radius).map(|offset| (-0.5 * (offset as f64 / bandwidth_in_bins).powi(2)).exp()).collect();
        let area = (2.0 * kernel.iter().sum::<f64>() - 1.0) * self.bins.width;
        let mirrored = masses[..radius].iter().rev().chain(masses).chain(masses[count - radius..].iter().rev());
        let mirrored: Vec<f64> = mirrored.copied().collect();
        let mut density = vec![0.0; count];
        for shift in 0..=2 * radius {
            let kernel_weight = kernel[shift.abs_diff(radius)] / area;
            zip(&mut density, &mirrored[shift..]).for_each(|(total, mass)| *total += kernel_weight * mass);
        }
        density
    }

    /// Silverman's (1986) bandwidth for an effective sample size of `ess`, from their sd and the binned quartiles.
    pub fn choose_bandwidth(&self, sd: f64, ess: f64) -> f64 {
        let cumulative = self.slots.iter().scan(0.0, |total, mass| {
            *total += mass;
            Some(*total)
        });
        let interquartile_bin_count = cumulative.filter(|total| (0.25..0.75).contains(total)).count().max(1);
        0.9 * sd.min(interquartile_bin_count as f64 * self.bins.width / 1.34) * ess.max(1.0).powf(-0.2)
    }
}
