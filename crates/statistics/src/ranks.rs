//! Rank normalisation of split chains, bulk and folded, from a single sort (Vehtari et al. 2021, section 4).

use std::hint::select_unpredictable;

use crate::chains::split_chains;
use crate::normal_scores::NormalScores;
use crate::series::CenteredChains;
use crate::sort::SortOrder;

/// The draws grouped into *levels*, one for each distinct value, so that repeats are scored once.
#[derive(Default)]
pub(crate) struct Ranks {
    level_of_draw: Vec<u32>,
    /// The value of each level, increasing.
    values: Vec<f64>,
    /// The number of split-chain draws below each level, followed by their total.
    cumulative_counts: Vec<u32>,
    /// The latest score of each level.
    scores: Vec<f64>,
    normal_scores: NormalScores,
}

impl Ranks {
    /// Groups the draws, of which there is at least one, from chains of `length` draws each.
    pub fn group_draws(&mut self, order: &SortOrder, length: usize) {
        let draw_count = order.sorted().len();
        self.level_of_draw.resize(draw_count, 0);
        self.values.resize(draw_count, 0.0);
        self.cumulative_counts.resize(draw_count + 1, 0);
        let (level_of_draw, values, inclusive_counts) =
            (&mut self.level_of_draw[..], &mut self.values[..], &mut self.cumulative_counts[1..]);
        let (mut level, mut previous) = (0, order.sorted()[0]);
        for ((&value, &index), draw_number) in order.sorted().iter().zip(order.indices()).zip(1..) {
            level += usize::from(value != previous);
            previous = value;
            values[level] = value;
            inclusive_counts[level] = draw_number;
            level_of_draw[index as usize] = level as u32;
        }
        self.values.truncate(level + 1);
        self.cumulative_counts.truncate(level + 2);
        if length % 2 == 1 {
            self.exclude_middle_draws(length);
        }
        self.scores.resize(level + 1, 0.0);
        self.normal_scores.prepare(self.cumulative_counts[level + 1] as usize, level + 1);
    }

    /// Loads the split chains of `length` draws into `series`, each draw replaced by the latest score of its level.
    pub fn load_scores(&self, series: &mut CenteredChains, length: usize) {
        let scores = &self.scores[..];
        series.load(split_chains(&self.level_of_draw, length), |level| scores[level as usize]);
    }

    /// Scores each level by its rank.
    pub fn score_ranks(&mut self) {
        for (score, bounds) in self.scores.iter_mut().zip(self.cumulative_counts.windows(2)) {
            *score = self.normal_scores.get_score(bounds[0] as usize + bounds[1] as usize);
        }
    }

    /// Scores each level by the rank of its distance to `median`. The levels on each side are already in order of
    /// distance, so the two sides only need merging.
    pub fn score_folded(&mut self, median: f64) {
        let (values, cumulative_counts, scores) = (&self.values[..], &self.cumulative_counts[..], &mut self.scores[..]);
        let distance = |level: usize| values.get(level).map_or(f64::NAN, |value| (value - median).abs());
        // The levels in `left..right` are scored.
        let mut right = values.partition_point(|&value| value < median);
        let mut left = right;
        if !median.is_finite() {
            scores.fill(f64::NAN);
            return;
        }
        while right - left < values.len() {
            let (outer_left, outer_right) = (left.wrapping_sub(1), right);
            let (left_distance, right_distance) = (distance(outer_left), distance(outer_right));
            let is_left_nearer = (left_distance < right_distance) | (right == values.len());
            let nearest = select_unpredictable(is_left_nearer, outer_left, outer_right);
            let (previous_left, previous_right) = (left, right);
            left -= usize::from(is_left_nearer);
            right += usize::from(!is_left_nearer);

            let current_distance = distance(nearest);
            let nearer_count = (cumulative_counts[previous_right] - cumulative_counts[previous_left]) as usize;
            if distance(left.wrapping_sub(1)) == current_distance || distance(right) == current_distance {
                while distance(left.wrapping_sub(1)) == current_distance {
                    left -= 1;
                }
                while distance(right) == current_distance {
                    right += 1;
                }
                let score = self
                    .normal_scores
                    .get_score(nearer_count + (cumulative_counts[right] - cumulative_counts[left]) as usize);
                scores[left..previous_left].fill(score);
                scores[previous_right..right].fill(score);
            } else {
                scores[nearest] = self
                    .normal_scores
                    .get_score(nearer_count + (cumulative_counts[right] - cumulative_counts[left]) as usize);
            }
        }
    }

    /// Splitting drops the middle draw of a chain of odd length: it counts for quantiles, but takes no rank.
    fn exclude_middle_draws(&mut self, length: usize) {
        let mut dropped: Vec<u32> = self.level_of_draw.iter().skip(length / 2).step_by(length).copied().collect();
        dropped.sort_unstable();
        dropped.push(self.values.len() as u32);
        for (bounds, count) in dropped.windows(2).zip(1..) {
            self.cumulative_counts[bounds[0] as usize + 1..bounds[1] as usize + 1]
                .iter_mut()
                .for_each(|cumulative_counts| *cumulative_counts -= count);
        }
    }
}
