//! The weighted draws that a population returns.

use std::iter::zip;

use essaim_math::{LANES, Lanes};

/// Weighted draws, in groups of eight. The unused lanes of the last group have a weight of zero.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct WeightedDraws {
    /// The number of draws.
    pub count: usize,
    /// The unnormalized log weights of each group. Where one is −∞, the outputs are those of another draw.
    pub log_weights: Vec<Lanes>,
    /// What [`essaim_target::Target::write_outputs`] wrote, group by group.
    pub outputs: Vec<Lanes>,
}

impl WeightedDraws {
    /// Appends the draws of `other`, and leaves no unused lane before them.
    pub fn append(&mut self, other: &Self) {
        let (initial_count, group_count) = (self.count, (self.count + other.count).div_ceil(LANES));
        let output_count = other.outputs.len().checked_div(other.log_weights.len()).unwrap_or(0);
        self.count += other.count;
        // If the lanes are aligned, this is the result. Otherwise it only allocates.
        let added_group_count = group_count - self.log_weights.len();
        self.log_weights.extend_from_slice(&other.log_weights[..added_group_count]);
        self.outputs.extend_from_slice(&other.outputs[..added_group_count * output_count]);
        for index in (0..other.count).filter(|_| !initial_count.is_multiple_of(LANES)) {
            let (group, lane) = ((initial_count + index) / LANES, (initial_count + index) % LANES);
            self.log_weights[group][lane] = other.log_weights[index / LANES][index % LANES];
            let sources = &other.outputs[index / LANES * output_count..][..output_count];
            zip(&mut self.outputs[group * output_count..], sources)
                .for_each(|(destination, source)| destination[lane] = source[index % LANES]);
        }
        mask_unused_lanes(&mut self.log_weights, self.count);
    }
}

/// Gives a weight of zero to the lanes after the first `count`.
pub(crate) fn mask_unused_lanes(log_weights: &mut [Lanes], count: usize) {
    (count..LANES * log_weights.len()).for_each(|index| log_weights[index / LANES][index % LANES] = f64::NEG_INFINITY);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_unaligned_draws() {
        let build_draws = |first: usize, count: usize| {
            let groups =
                (0..count.div_ceil(LANES)).map(|group| Lanes::from_fn(|lane| (first + LANES * group + lane) as f64));
            WeightedDraws { count, log_weights: groups.clone().collect(), outputs: groups.collect() }
        };
        let mut draws = WeightedDraws::default();
        for (first, count) in [(0, 5), (5, 10), (15, 1), (16, 3)] {
            draws.append(&build_draws(first, count));
        }
        let expected = build_draws(0, 19);
        assert_eq!((draws.count, &draws.log_weights[..2]), (19, &expected.log_weights[..2]));
        assert_eq!(draws.outputs, expected.outputs);
        assert_eq!(draws.log_weights[2].0[2..4], [18.0, f64::NEG_INFINITY]);
    }
}
