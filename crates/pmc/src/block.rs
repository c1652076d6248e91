//! Blocks of weighted particles: the unit of parallelism.

use std::ops::Range;

use essaim_math::{Lanes, Stream, columns};
use essaim_target::Target;

use crate::context::GROUPS_PER_BLOCK;
use crate::particles::{ParticleSet, find_max};

/// A log weight this far below the block's maximum is replaced by −∞.
const NEGLIGIBLE_LOG_WEIGHT_GAP: f64 = 100.0;

/// Weighted points with a random stream, whose outputs are written together.
pub(crate) struct Block {
    pub points: ParticleSet,
    pub log_weights: Vec<Lanes>,
    pub stream: Stream,
    pub outputs: ParticleSet,
    pub evaluation_count: u64,
}

impl Block {
    /// Allocates the blocks for a range of a round's groups, and splits a stream off `stream` for each.
    pub fn allocate_range(groups: Range<usize>, dimension: usize, stream: &mut Stream) -> Vec<Self> {
        let allocate_block = |first_group: usize| {
            let group_count = GROUPS_PER_BLOCK.min(groups.end - first_group);
            Self {
                points: ParticleSet::zeros(dimension, group_count),
                log_weights: vec![Lanes::ZERO; group_count],
                stream: stream.split(),
                outputs: ParticleSet::default(),
                evaluation_count: 0,
            }
        };
        groups.clone().step_by(GROUPS_PER_BLOCK).map(allocate_block).collect()
    }

    /// Allocates blocks that cover `groups`, which starts in the current round and may extend into later ones. A block
    /// is truncated only at the end of a round, so the draws do not depend on how they are divided among calls.
    pub fn allocate_rounds(
        groups: Range<usize>,
        groups_per_round: usize,
        dimension: usize,
        stream: &mut Stream,
    ) -> Vec<Self> {
        let mut blocks = Vec::new();
        let (mut start, mut remaining_count) = (groups.start, groups.len());
        while remaining_count > 0 {
            let end = groups_per_round.min(start + remaining_count.next_multiple_of(GROUPS_PER_BLOCK));
            blocks.extend(Self::allocate_range(start..end, dimension, stream));
            remaining_count = remaining_count.saturating_sub(end - start);
            start = 0;
        }
        blocks
    }

    /// Writes the outputs. A point of negligible weight may be outside the support, or so extreme that an output
    /// overflows and makes every weighted sum NaN, so the point of maximum weight replaces it.
    pub fn write_outputs(&mut self, target: &mut dyn Target) {
        let max = find_max(&self.log_weights);
        self.outputs = ParticleSet::zeros(target.space().output_count, self.points.group_count);
        if max.value == f64::NEG_INFINITY {
            return;
        }
        let replacement = columns::splat(&self.points.extract_particle(max.index));
        for (group, log_weight) in self.log_weights.iter_mut().enumerate() {
            let is_significant = log_weight.mask_where(|value| value >= max.value - NEGLIGIBLE_LOG_WEIGHT_GAP);
            *log_weight = is_significant.select(*log_weight, Lanes::splat(f64::NEG_INFINITY));
            columns::copy_where(self.points.group_mut(group), !is_significant, &replacement);
            target.write_outputs(self.points.group(group), &mut self.stream, self.outputs.group_mut(group));
        }
    }
}

pub(crate) fn concatenate_points(blocks: &[Block]) -> ParticleSet {
    let mut points = ParticleSet::zeros(blocks[0].points.dimension, 0);
    blocks.iter().for_each(|block| points.append(&block.points));
    points
}

pub(crate) fn concatenate_log_weights(blocks: &[Block]) -> Vec<Lanes> {
    blocks.iter().flat_map(|block| block.log_weights.iter().copied()).collect()
}
