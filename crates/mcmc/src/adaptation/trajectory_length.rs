//! The integration time of HMC.
//!
//! Each point on a trajectory shows the autocorrelation of a trajectory that ended there, so one window evaluates all
//! shorter lengths at once. While some coordinate mixes slowly, every other trajectory is longer than the current best.

use essaim_math::{LANES, Lanes, Mask, Stream};
use serde::{Deserialize, Serialize};

use super::step_size::MAX_STEP_SIZE;
use crate::dynamics::MAX_STEP_COUNT;
use crate::dynamics::integrator::{TransitionInfo, estimate_rejection_ratio};
use crate::{Autocorrelations, EfficiencyModel};

const BIN_COUNT: usize = 10;
/// The fraction of a bin's width by which a time on its upper edge is moved inside.
const BIN_EDGE_TOLERANCE: f64 = 0.01;
/// A bin with a smaller sum of acceptance probabilities is ignored.
const MIN_BIN_WEIGHT: f64 = 10.0;
const BIN_COST_PER_COORDINATE: usize = 25;
/// A trajectory with a lower acceptance probability is not recorded.
const MIN_RECORDED_ACCEPTANCE: f64 = 1e-3;
const CANDIDATE_COUNT: usize = 20;
/// The factor by which the step size may exceed the adapted one, to save the last step of a trajectory.
pub const MAX_STEP_SIZE_RATIO: f64 = 1.1;
/// Keeps rounding error from adding a step.
const STEP_COUNT_TOLERANCE: f64 = 1e-9;
/// Up to this time a trajectory of a standard normal cannot return to its start, so it needs no jitter.
const MAX_UNJITTERED_TIME: f64 = 2.3;
/// The maximum ratio of the longest jittered time to the shortest.
const MAX_JITTER_RATIO: f64 = 3.0;
/// The second candidate for the number of steps exceeds the minimum by one part in this many.
const EXTRA_STEP_DIVISOR: usize = 5;
const MAX_REJECTION_RATE: f64 = 0.9;
/// Rejections come in runs in the tails, so each has a weight of 1 + this / √dimension.
const REJECTION_CLUSTERING: f64 = 3.0;
/// A longer candidate may cost more than the cheapest by this times the bulk autocorrelation, up to the bound below.
const COST_TOLERANCE_PER_AUTOCORRELATION: f64 = 0.8;
const MAX_TOLERANCE_AUTOCORRELATION: f64 = 0.5;
/// A posterior is nearly normal if its step size exceeds this fraction of the maximum and it rejects less than this.
const NEAR_NORMAL_STEP_FRACTION: f64 = 0.95;
const NEAR_NORMAL_REJECTION_RATE: f64 = 0.27;
/// The lower bounds on the integration time, before the reduction for folded draws.
const MIN_TIME: f64 = 2.4;
const NEAR_NORMAL_MIN_TIME: f64 = 2.15;
const FOLDED_TIME_REDUCTION: f64 = 0.5;

/// The distribution of integration times. Beyond [`MAX_UNJITTERED_TIME`] it is uniform, so that no frequency resonates.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TrajectoryLength {
    pub max_time: f64,
}

impl TrajectoryLength {
    fn min_time(self) -> f64 {
        self.max_time.min(MAX_UNJITTERED_TIME).max(self.max_time / MAX_JITTER_RATIO)
    }

    pub fn mean(self) -> f64 {
        0.5 * (self.min_time() + self.max_time)
    }

    pub fn draw_time(self, stream: &mut Stream) -> f64 {
        self.min_time() + (self.max_time - self.min_time()) * stream.uniform()
    }
}

/// Returns the number and the size of the steps that cover `time`, within both limits.
pub fn discretize_time(time: f64, max_step_size: f64, max_step_count: usize) -> (usize, f64) {
    let step_count = ((time / max_step_size - STEP_COUNT_TOLERANCE).ceil() as usize).clamp(1, max_step_count);
    (step_count, (time / step_count as f64).min(max_step_size))
}

/// Weighted sums over pairs of values: one from the start of a trajectory, and one from a later point.
#[derive(Clone, Copy, Default)]
struct PairMoments {
    sum: f64,
    square_sum: f64,
    squared_jump_sum: f64,
}

impl PairMoments {
    fn add_pair(&mut self, weight: Lanes, start: Lanes, end: Lanes) {
        self.sum += (weight * (start + end)).sum();
        self.square_sum += (weight * (start * start + end * end)).sum();
        self.squared_jump_sum += (weight * (start - end) * (start - end)).sum();
    }

    fn estimate_correlation(self, weight: f64) -> f64 {
        let correlation = 1.0 - self.squared_jump_sum / (self.square_sum - self.sum * self.sum / (2.0 * weight));
        if correlation.is_nan() { 1.0 } else { correlation.clamp(-1.0, 1.0) }
    }
}

/// The statistics of one interval of integration time.
#[derive(Clone, Default)]
struct TimeBin {
    weight: f64,
    weighted_time: f64,
    /// The bulk and the folded moments of each traced coordinate.
    moments: Vec<[PairMoments; 2]>,
    /// The time and the centered values of the current trajectory's last point in this bin.
    pending_time: Option<f64>,
    pending_offsets: Vec<Lanes>,
}

/// Estimates the autocorrelation as a function of the integration time.
pub struct LengthEstimator {
    max_time: f64,
    traced_coordinates: Vec<usize>,
    means: Vec<f64>,
    start_offsets: Vec<Lanes>,
    bins: Vec<TimeBin>,
    trajectory_count: f64,
    out_of_support_count: f64,
    total_time: f64,
}

/// The inputs of the cost of an effective draw, other than the autocorrelations.
pub struct CostParams {
    pub dimension: usize,
    pub has_support_boundary: bool,
    /// The step size at which the rejection rate is `rejection_rate`.
    pub step_size: f64,
    pub rejection_rate: f64,
    pub step_cost: f64,
    /// The cost of an iteration, apart from its leapfrog steps.
    pub overhead_cost: f64,
    pub efficiency_model: EfficiencyModel,
}

impl CostParams {
    fn compute_effective_rejection_rate(&self) -> f64 {
        (1.0 + REJECTION_CLUSTERING / (self.dimension as f64).sqrt()) * self.rejection_rate
    }

    /// Under a fitted metric no coordinate gains from a shorter time than this, unless the support has a boundary.
    /// The bound is lower if the posterior is so nearly normal that one step suffices.
    fn compute_min_time(&self) -> f64 {
        if self.has_support_boundary {
            return 0.0;
        }
        let is_nearly_normal = self.step_size > NEAR_NORMAL_STEP_FRACTION * MAX_STEP_SIZE
            && self.compute_effective_rejection_rate() < NEAR_NORMAL_REJECTION_RATE;
        let min_time = if is_nearly_normal { NEAR_NORMAL_MIN_TIME } else { MIN_TIME };
        min_time - FOLDED_TIME_REDUCTION * self.efficiency_model.compute_folded_weight()
    }
}

/// A length with its best step size.
#[derive(Clone, Copy)]
pub struct LengthEstimate {
    pub length: TrajectoryLength,
    pub step_size: f64,
    /// The bulk autocorrelation of accepted trajectories. If it is positive, a longer trajectory may be better.
    pub autocorrelation: f64,
    effective_draw_cost: f64,
}

impl LengthEstimator {
    pub fn new(max_time: f64, traced_coordinates: Vec<usize>, point: &[Lanes]) -> Self {
        let bin = TimeBin { moments: vec![Default::default(); traced_coordinates.len()], ..TimeBin::default() };
        Self {
            max_time,
            means: traced_coordinates.iter().map(|&coordinate| point[coordinate].sum() / LANES as f64).collect(),
            traced_coordinates,
            start_offsets: Vec::new(),
            bins: vec![bin; BIN_COUNT],
            trajectory_count: 0.0,
            out_of_support_count: 0.0,
            total_time: 0.0,
        }
    }

    /// Returns the cost of recording one trajectory.
    pub fn estimate_recording_cost(&self, step_count: usize) -> f64 {
        (BIN_COST_PER_COORDINATE * step_count.min(BIN_COUNT) * self.traced_coordinates.len()) as f64
    }

    pub fn begin_trajectory(&mut self, point: &[Lanes]) {
        self.trajectory_count += LANES as f64;
        self.start_offsets.clear();
        for (&coordinate, mean) in self.traced_coordinates.iter().zip(&mut self.means) {
            *mean += (point[coordinate].sum() - LANES as f64 * *mean) / self.trajectory_count;
            self.start_offsets.push(point[coordinate] - *mean);
        }
    }

    pub fn record_step(&mut self, time: f64, point: &[Lanes]) {
        let bin_index = (time / self.max_time * BIN_COUNT as f64 - BIN_EDGE_TOLERANCE) as usize;
        let bin = &mut self.bins[bin_index.min(BIN_COUNT - 1)];
        let offsets =
            self.traced_coordinates.iter().zip(&self.means).map(|(&coordinate, &mean)| point[coordinate] - mean);
        bin.pending_time = Some(time);
        bin.pending_offsets.clear();
        bin.pending_offsets.extend(offsets);
    }

    /// Adds the recorded steps of `nominal_lanes`, which used the common step size, weighted by their acceptance.
    pub fn end_trajectory(&mut self, info: &TransitionInfo, nominal_lanes: Mask, time: f64) {
        self.out_of_support_count += info.out_of_support.count() as f64;
        self.total_time += time * LANES as f64;
        let recorded = nominal_lanes & info.acceptance.mask_where(|acceptance| acceptance > MIN_RECORDED_ACCEPTANCE);
        let weight = recorded.select(info.acceptance, Lanes::ZERO);
        for bin in &mut self.bins {
            let Some(step_time) = bin.pending_time.take() else { continue };
            bin.weight += weight.sum();
            bin.weighted_time += step_time * weight.sum();
            let pairs = self.start_offsets.iter().zip(&bin.pending_offsets);
            for ([bulk, folded], (&start, &end)) in bin.moments.iter_mut().zip(pairs) {
                let end = recorded.select(end, start);
                bulk.add_pair(weight, start, end);
                folded.add_pair(weight, start.map(f64::abs), end.map(f64::abs));
            }
        }
    }

    /// Returns the length with the cheapest effective draws, or `None` if too few trajectories were accepted.
    pub fn select_length(&self, params: &CostParams) -> Option<LengthEstimate> {
        let bins: Vec<&TimeBin> = self.bins.iter().filter(|bin| bin.weight >= MIN_BIN_WEIGHT).collect();
        let times: Vec<f64> = bins.iter().map(|bin| bin.weighted_time / bin.weight).collect();
        let spacing = times.last()? / CANDIDATE_COUNT as f64;
        let lengths: [_; CANDIDATE_COUNT] =
            std::array::from_fn(|index| TrajectoryLength { max_time: (index + 1) as f64 * spacing });

        let mut max_correlations = [[-1.0_f64; 2]; CANDIDATE_COUNT];
        for traced_index in 0..self.traced_coordinates.len() {
            let curve = interpolate_correlations(&times, spacing, |index| {
                bins[index].moments[traced_index].map(|moments| moments.estimate_correlation(bins[index].weight))
            });
            for (index, (length, maxima)) in lengths.iter().zip(&mut max_correlations).enumerate() {
                let first_index = ((length.min_time() / spacing).round() as usize).clamp(1, index + 1) - 1;
                let jitter_range = &curve[first_index..=index];
                for (kind, max) in maxima.iter_mut().enumerate() {
                    let sum: f64 = jitter_range.iter().map(|correlations| correlations[kind]).sum();
                    *max = max.max(sum / jitter_range.len() as f64);
                }
            }
        }

        // The maximum of many noisy correlations is too large by about this much, on Fisher's scale.
        let max_weight = bins.iter().map(|bin| bin.weight).fold(0.0, f64::max);
        let selection_bias = ((self.traced_coordinates.len() as f64).ln() / max_weight).sqrt();
        let min_time = params.compute_min_time();
        let first_index = lengths.iter().position(|length| length.max_time >= min_time).unwrap_or(CANDIDATE_COUNT - 1);
        let evaluate_candidate = |index: usize| {
            let length = TrajectoryLength { max_time: lengths[index].max_time.max(min_time) };
            let correlations = max_correlations[index].map(|max| (max.atanh() - selection_bias).tanh());
            self.evaluate_length(length, correlations, params)
        };
        let candidates: Vec<LengthEstimate> = (first_index..CANDIDATE_COUNT).map(evaluate_candidate).collect();
        select_longest_near_cheapest(&candidates)
    }

    /// Finds the best step size for `length`. `correlations` are the bulk and the folded ones of accepted trajectories.
    fn evaluate_length(&self, length: TrajectoryLength, correlations: [f64; 2], params: &CostParams) -> LengthEstimate {
        let in_support_rate = 1.0 - self.out_of_support_count / self.trajectory_count;
        let in_support_probability = in_support_rate.powf(length.mean() * self.trajectory_count / self.total_time);
        let max_step_size = MAX_STEP_SIZE_RATIO * params.step_size;
        let evaluate_step_count = |step_count: usize| {
            let step_size = (length.mean() / step_count as f64).min(max_step_size);
            let rejection_rate =
                params.compute_effective_rejection_rate() * estimate_rejection_ratio(step_size, params.step_size);
            let acceptance = (1.0 - rejection_rate.min(MAX_REJECTION_RATE)) * in_support_probability;
            let [bulk, folded] = correlations.map(|correlation| 1.0 - acceptance * (1.0 - correlation));
            let iteration_cost = step_count as f64 * params.step_cost + params.overhead_cost;
            let thinning = params.efficiency_model.optimize_thinning(Autocorrelations { bulk, folded }, iteration_cost);
            LengthEstimate { length, step_size, autocorrelation: correlations[0], effective_draw_cost: thinning.cost }
        };
        // More steps than the minimum are cost-effective when storing a draw costs more than generating it.
        let (min_count, _) = discretize_time(length.mean(), max_step_size, MAX_STEP_COUNT);
        let step_counts = [min_count, min_count + 1 + min_count / EXTRA_STEP_DIVISOR, 2 * min_count + 1];
        let estimates = step_counts.map(evaluate_step_count);
        find_cheapest(&estimates).unwrap_or(estimates[0])
    }
}

fn find_cheapest(estimates: &[LengthEstimate]) -> Option<LengthEstimate> {
    estimates.iter().copied().min_by(|left, right| left.effective_draw_cost.total_cmp(&right.effective_draw_cost))
}

/// The lag-one autocorrelation understates a slow component, so while it is positive, a near tie goes to the longer
/// trajectory. `candidates` are in ascending order of length.
fn select_longest_near_cheapest(candidates: &[LengthEstimate]) -> Option<LengthEstimate> {
    let cheapest = find_cheapest(candidates)?;
    let tolerance =
        1.0 + COST_TOLERANCE_PER_AUTOCORRELATION * cheapest.autocorrelation.clamp(0.0, MAX_TOLERANCE_AUTOCORRELATION);
    candidates.iter().copied().rfind(|candidate| {
        candidate.effective_draw_cost <= tolerance * cheapest.effective_draw_cost
            && candidate.autocorrelation <= cheapest.autocorrelation
    })
}

/// A point of the interpolated autocorrelation function.
#[derive(Clone, Copy, Default)]
struct Knot {
    time: f64,
    angle: f64,
    folded_residual: f64,
}

/// Returns the bulk and the folded correlations at multiples of `spacing`, from those measured at `times`.
///
/// Under a normal distribution the first is the cosine of an angle that is linear in time, and the second is about its
/// square. Interpolating the angle and the residual from that square is therefore accurate even between long steps.
fn interpolate_correlations(
    times: &[f64],
    spacing: f64,
    get_correlations: impl Fn(usize) -> [f64; 2],
) -> [[f64; 2]; CANDIDATE_COUNT] {
    let build_knot = |index: usize| {
        let [bulk, folded] = get_correlations(index);
        Knot { time: times[index], angle: bulk.acos(), folded_residual: folded - bulk * bulk }
    };
    let (mut left, mut right, mut next_index) = (Knot::default(), build_knot(0), 1);
    std::array::from_fn(|index| {
        let time = (index + 1) as f64 * spacing;
        while time > right.time && next_index < times.len() {
            (left, right, next_index) = (right, build_knot(next_index), next_index + 1);
        }
        let fraction = (time - left.time) / (right.time - left.time);
        let bulk = (left.angle + fraction * (right.angle - left.angle)).cos();
        let folded = bulk * bulk + left.folded_residual + fraction * (right.folded_residual - left.folded_residual);
        [bulk, folded.clamp(-1.0, 1.0)]
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discretizes_time_within_limits() {
        assert_eq!(discretize_time(1.0, 0.3, 100), (4, 0.25));
        assert_eq!(discretize_time(1.0, 0.3, 2), (2, 0.3));
    }

    #[test]
    fn interpolates_normal_autocorrelation_exactly() {
        let times = [1.0_f64, 2.0];
        let curve = interpolate_correlations(&times, 0.1, |index| [times[index].cos(), times[index].cos().powi(2)]);
        let [bulk, folded] = curve[14];
        assert!((bulk - 1.5_f64.cos()).abs() < 1e-12 && (folded - bulk * bulk).abs() < 1e-12);
    }

    #[test]
    fn prefers_longer_near_tie_only_under_positive_autocorrelation() {
        let select_time = |autocorrelation| {
            let candidates = [(1.0, 100.0), (2.0, 110.0), (3.0, 200.0)].map(|(max_time, effective_draw_cost)| {
                let length = TrajectoryLength { max_time };
                LengthEstimate { length, step_size: 0.5, autocorrelation, effective_draw_cost }
            });
            select_longest_near_cheapest(&candidates).unwrap().length.max_time
        };
        assert_eq!([select_time(-0.1), select_time(0.4)], [1.0, 2.0]);
    }

    #[test]
    fn lowers_min_time_for_normal_or_bounded_posterior() {
        let compute_min_time = |step_size, has_support_boundary| {
            let efficiency_model = EfficiencyModel { target_ess: 1000.0, storage_cost: 0.0 };
            let (dimension, rejection_rate, step_cost, overhead_cost) = (9, 0.1, 1.0, 0.0);
            CostParams {
                dimension,
                has_support_boundary,
                step_size,
                rejection_rate,
                step_cost,
                overhead_cost,
                efficiency_model,
            }
            .compute_min_time()
        };
        assert!(compute_min_time(MAX_STEP_SIZE, false) < compute_min_time(0.5, false));
        assert_eq!(compute_min_time(0.5, true), 0.0);
    }
}
