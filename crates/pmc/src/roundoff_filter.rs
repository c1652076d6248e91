//! Rejects draws whose density is dominated by rounding error.
//!
//! Heavy tails reach points where a log density is the difference of huge terms, such as a gamma distribution of shape
//! 1e20. The result can exceed the true maximum by thousands, and one such draw would take all the weight.

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_optimize::Objective;
use essaim_target::Target;

use crate::Mixture;
use crate::particles::find_max;
use crate::weights::compute_log_weights;

/// The draw of maximum weight is not checked if most log weights are within this distance of it.
const OUTLIER_LOG_WEIGHT_GAP: f64 = 3.0;

/// Returns the index of the maximum log weight, if it is finite and far above at least half of the log weights.
fn find_outlier(log_weights: &[Lanes]) -> Option<usize> {
    let max = find_max(log_weights);
    let threshold = Lanes::splat(max.value - OUTLIER_LOG_WEIGHT_GAP);
    let near_max_count: usize = log_weights.iter().map(|&group| threshold.simd_lt(group).count()).sum();
    (1..=LANES * log_weights.len() / 2).contains(&near_max_count).then_some(max.index)
}

impl Mixture {
    /// Draws points as [`Mixture::draw`] does, and writes the target's log density at each. It is −∞ where rounding
    /// error causes an outlying weight. Returns the evaluation count.
    pub fn draw_and_evaluate(
        &self,
        target: &mut dyn Target,
        points: &mut [Lanes],
        [log_target, log_proposal]: [&mut [Lanes]; 2],
        stream: &mut Stream,
    ) -> u64 {
        self.draw(points, log_proposal, stream);
        target.log_densities(points, log_target);
        let mut objective = Objective::new(target);
        let dimension = self.layout.dimension;
        while let Some(index) = find_outlier(&compute_log_weights(log_target, log_proposal)) {
            let (group, lane) = (index / LANES, index % LANES);
            let point = columns::extract_lane(&points[group * dimension..][..dimension], lane);
            if !objective.is_dominated_by_roundoff(&point) {
                break;
            }
            log_target[group][lane] = f64::NEG_INFINITY;
        }
        (LANES * log_target.len()) as u64 + objective.evaluation_count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_outlier_only_far_above_most_weights() {
        let find_with_lane_5 = |value| find_outlier(&[Lanes::from_fn(|lane| if lane == 5 { value } else { 0.0 })]);
        assert_eq!(find_with_lane_5(3.1), Some(5));
        assert_eq!(find_with_lane_5(2.9), None);
        assert_eq!(find_outlier(&[Lanes::splat(f64::NEG_INFINITY)]), None);
    }
}
