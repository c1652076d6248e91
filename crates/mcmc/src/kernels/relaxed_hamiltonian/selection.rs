//! The choice of the counts to relax, and of their cells, from a few states of the chains.

use std::collections::BTreeMap;

use essaim_math::{LANES, Lanes};
use essaim_target::{SmoothCount, Target};

use super::boundary::clamp_softly;
use super::cells::{Cells, SparseColumns};
use crate::KernelStats;

/// The Hessian takes one gradient for each count.
const MAX_COUNT_TOTAL: usize = 3000;
/// The variance that a count adds to the error of the surrogate's log density: always, at one of its own bounds, and
/// where a unit step would violate an inequality with other counts.
const BASE_ERROR_VARIANCE: f64 = 0.0005;
const BOUND_ERROR_VARIANCE: f64 = 0.06;
const INEQUALITY_ERROR_VARIANCE: f64 = 0.12;
/// The variance that rounding adds, over the square of the count's pivot: twice that of half a squared uniform offset.
const ROUNDING_VARIANCE_RATIO: f64 = 1.0 / 360.0;
/// Dropping a count changes the pivots of the others, so the selection is repeated up to this many times.
const MAX_ROUND_COUNT: usize = 3;
/// Counts move too little with their rates unless this fraction of them is relaxed.
const MIN_RELAXED_FRACTION: f64 = 0.3;
/// The step of the differences of the gradient. It is forward, so that it stays within a lower bound.
const DIFFERENCE_STEP: f64 = 0.25;

/// A count, with its mean over the states.
#[derive(Clone, Copy)]
struct Candidate {
    count: SmoothCount,
    mean: f64,
    /// The variance of the error from its boundaries.
    error_variance: f64,
    rounding_variance: f64,
}

impl Candidate {
    fn sum_variances(&self) -> f64 {
        self.error_variance + self.rounding_variance
    }
}

/// Returns the counts to relax, and their cells. `points` are states of the chains.
pub fn select_counts(
    target: &dyn Target,
    points: &[Vec<Lanes>],
    max_error_variance: f64,
    stats: &mut KernelStats,
) -> Option<(Vec<SmoothCount>, Cells)> {
    let mut candidates = measure_candidates(target, points, stats);
    let min_count = (MIN_RELAXED_FRACTION * candidates.len() as f64).max(1.0);
    let mut selection: Option<(Vec<SmoothCount>, Cells)> = None;
    for _ in 0..MAX_ROUND_COUNT {
        candidates = retain_within_budget(candidates, max_error_variance);
        if selection.as_ref().is_some_and(|(counts, _)| counts.len() == candidates.len()) {
            break;
        }
        (candidates.len() as f64 >= min_count).then_some(())?;
        let counts: Vec<SmoothCount> = candidates.iter().map(|candidate| candidate.count).collect();
        let (cells, pivots) = fit_cells(target, &counts, points.last()?, stats)?;
        for (candidate, pivot) in candidates.iter_mut().zip(pivots) {
            candidate.rounding_variance = ROUNDING_VARIANCE_RATIO * pivot * pivot;
        }
        selection = Some((counts, cells));
    }
    selection
}

/// Retains the counts of least error, largest first. The first counts of a sum absorb the rounding of the others, for
/// which they must be far from their bounds.
fn retain_within_budget(mut candidates: Vec<Candidate>, max_error_variance: f64) -> Vec<Candidate> {
    candidates.sort_by(|a, b| a.sum_variances().total_cmp(&b.sum_variances()).then(b.mean.total_cmp(&a.mean)));
    let mut error_variance = 0.0;
    candidates.retain(|candidate| {
        error_variance += candidate.sum_variances();
        error_variance <= max_error_variance
    });
    candidates.truncate(MAX_COUNT_TOTAL);
    candidates.sort_by(|a, b| b.mean.total_cmp(&a.mean));
    candidates
}

fn measure_candidates(target: &dyn Target, points: &[Vec<Lanes>], stats: &mut KernelStats) -> Vec<Candidate> {
    let to_entry = |count: SmoothCount| {
        (count.coordinate, Candidate { count, mean: 0.0, error_variance: BASE_ERROR_VARIANCE, rounding_variance: 0.0 })
    };
    let mut candidates: BTreeMap<usize, Candidate> = target.find_smooth_counts().into_iter().map(to_entry).collect();
    let state_weight = 1.0 / (LANES * points.len()) as f64;
    for mut class in target.partition_sites(&Vec::from_iter(candidates.keys().copied())) {
        let coordinates = class.coordinates().to_vec();
        let mut log_densities = vec![Lanes::ZERO; coordinates.len()];
        for (point, step) in points.iter().flat_map(|point| [(point, -1.0), (point, 1.0)]) {
            let mut displaced = point.clone();
            coordinates.iter().for_each(|&coordinate| displaced[coordinate] = point[coordinate] + step);
            class.log_densities(&displaced, &mut log_densities);
            stats.count_density(class.cost());
            for (&coordinate, log_density) in coordinates.iter().zip(&log_densities) {
                let candidate = candidates.get_mut(&coordinate).expect("the classes partition the candidates");
                let (lower, upper) = candidate.count.bounds;
                let is_beyond_bound = displaced[coordinate].mask_where(|value| value < lower || value > upper);
                let is_violation = !is_beyond_bound & !log_density.mask_where(f64::is_finite);
                candidate.mean += 0.5 * state_weight * point[coordinate].sum();
                candidate.error_variance += state_weight
                    * (BOUND_ERROR_VARIANCE * is_beyond_bound.count() as f64
                        + INEQUALITY_ERROR_VARIANCE * is_violation.count() as f64);
            }
        }
    }
    candidates.into_values().collect()
}

/// Factorizes the mean over the lanes of `point` of the negated Hessian of `counts`.
fn fit_cells(
    target: &dyn Target,
    counts: &[SmoothCount],
    point: &[Lanes],
    stats: &mut KernelStats,
) -> Option<(Cells, Vec<f64>)> {
    let mut density = target.relax_counts(&Vec::from_iter(counts.iter().map(|count| count.coordinate)))?;
    let mut point = point.to_vec();
    for &SmoothCount { coordinate, bounds } in counts {
        let clamp = |value: f64| clamp_softly(value, bounds).value.min(bounds.1 - DIFFERENCE_STEP);
        point[coordinate] = point[coordinate].map(clamp);
    }
    let continuous_count = target.space().continuous_count;
    let mut origin_gradient = vec![Lanes::ZERO; continuous_count + counts.len()];
    density.log_density_and_gradient(&point, &mut origin_gradient);
    let (mut gradient, mut precision) = (origin_gradient.clone(), SparseColumns::new());
    for (column, count) in counts.iter().enumerate() {
        let origin = point[count.coordinate];
        point[count.coordinate] = origin + DIFFERENCE_STEP;
        density.log_density_and_gradient(&point, &mut gradient);
        point[count.coordinate] = origin;
        let compute_entry = |row: usize| {
            let decreases = origin_gradient[continuous_count + row] - gradient[continuous_count + row];
            (row, decreases.sum() / (DIFFERENCE_STEP * LANES as f64))
        };
        precision.push((column..counts.len()).map(compute_entry).filter(|(_, entry)| entry.is_normal()).collect());
    }
    stats.cost += counts.len() as f64 * density.cost();
    Some(Cells::factorize(&precision))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retains_counts_of_least_error_in_descending_order_of_size() {
        let build_candidate = |(coordinate, (mean, error_variance))| Candidate {
            count: SmoothCount { coordinate, bounds: (0.0, f64::INFINITY) },
            mean,
            error_variance,
            rounding_variance: 0.0,
        };
        let candidates = [(5.0, 0.1), (0.2, 0.8), (90.0, 0.3), (20.0, 0.0)].into_iter().enumerate();
        let retained = retain_within_budget(candidates.map(build_candidate).collect(), 1.0);
        assert_eq!(Vec::from_iter(retained.iter().map(|candidate| candidate.count.coordinate)), [2, 3, 0]);
    }
}
