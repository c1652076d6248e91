//! Scans a coordinate's whole prior finely, for a density with too many modes for a multi-start search.

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_target::Prior;

use crate::axis_scan::{Axis, AxisSample};
use crate::objective::Objective;

/// The grid has the same number of points between consecutive quantiles of the prior, which are estimated from draws.
const INTERVAL_COUNT: usize = 32;
const DRAWS_PER_INTERVAL: usize = 32;
/// The density oscillates if the sign of its derivative changes this often between quantiles. Noise gives about half
/// of `INTERVAL_COUNT`.
const MIN_SIGN_CHANGE_COUNT: usize = 7;
/// The limits on the median spacing of the grid: in standard deviations of a known mode, and in length scales of the
/// oscillation, since that mode may be atypically wide.
const MAX_SPACING_IN_STD_DEVS: f64 = 2.0;
const MAX_SPACING_IN_LENGTH_SCALES: f64 = 0.3;
/// The limit on the cost of one scan in nanoseconds, and the cost of one call beyond that of the density.
const MAX_SCAN_COST: f64 = 3e8;
const CALL_OVERHEAD: f64 = 100.0;
/// The number of the highest local maxima of the grid that are returned.
const PEAK_COUNT: usize = 2 * LANES;

/// The estimated quantiles of a prior, from its smallest draw to its largest.
pub(super) struct PriorGrid(Vec<f64>);

impl PriorGrid {
    /// Returns `None` if the prior is improper.
    pub fn new(prior: &mut dyn Prior, stream: &mut Stream) -> Option<Self> {
        let call_count = INTERVAL_COUNT * DRAWS_PER_INTERVAL / LANES;
        let mut draws: Vec<f64> =
            (0..call_count).flat_map(|_| prior.draw(stream).0).filter(|draw| draw.is_finite()).collect();
        draws.sort_by(f64::total_cmp);
        let last_index = draws.len().checked_sub(1)?;
        Some(Self((0..=INTERVAL_COUNT).map(|index| draws[index * last_index / INTERVAL_COUNT]).collect()))
    }

    /// If the density has many local maxima along `axis`, returns their length scale: the typical variation of the log
    /// density over its typical derivative.
    pub fn measure_oscillation(&self, objective: &mut Objective, axis: &Axis) -> Option<f64> {
        let mut samples = Vec::new();
        for &values in self.0.as_chunks::<LANES>().0 {
            samples.extend(axis.evaluate_offsets(objective, Lanes(values) - axis.origin[axis.coordinate]));
        }
        samples.retain(|sample| (sample.log_density + sample.derivative).is_finite());
        let is_increasing = |sample: &AxisSample| sample.derivative * sample.offset > 0.0;
        let sign_changes = samples.array_windows().filter(|[left, right]| is_increasing(left) != is_increasing(right));
        (sign_changes.count() >= MIN_SIGN_CHANGE_COUNT).then(|| {
            let variations = samples.array_windows().map(|[left, right]| (left.log_density - right.log_density).abs());
            compute_median(variations) / compute_median(samples.iter().map(|sample| sample.derivative.abs()))
        })
    }

    /// Returns the highest local maxima of the density on a grid along `axis`, and whether the grid was fine enough.
    pub fn find_peaks(&self, objective: &mut Objective, axis: &Axis, length_scale: f64) -> (Vec<f64>, bool) {
        let median_width = compute_median(self.0.array_windows().map(|[lower, upper]| upper - lower));
        let max_spacing = (MAX_SPACING_IN_STD_DEVS * axis.scale).min(MAX_SPACING_IN_LENGTH_SCALES * length_scale);
        let required_call_count = median_width / (max_spacing * LANES as f64);
        let call_cost = objective.target.space().density_cost + CALL_OVERHEAD;
        let max_call_count = MAX_SCAN_COST / (call_cost * INTERVAL_COUNT as f64);
        let call_count = (required_call_count.min(max_call_count).ceil() as usize).max(1);

        let mut point = columns::splat(axis.origin);
        // Each entry is a value of the coordinate and its log density.
        let (mut peaks, mut window) = (Vec::new(), [(f64::NAN, f64::NEG_INFINITY); 3]);
        for (&[lower, upper], call) in
            self.0.array_windows().flat_map(|ends| (0..call_count).map(move |call| (ends, call)))
        {
            let spacing = (upper - lower) / (call_count * LANES) as f64;
            point[axis.coordinate] = Lanes::from_fn(|lane| lower + spacing * (call * LANES + lane) as f64);
            let log_densities = objective.evaluate(&point);
            for lane in 0..LANES {
                window = [window[1], window[2], (point[axis.coordinate][lane], log_densities[lane])];
                if window[1].1 > window[0].1 && window[1].1 >= window[2].1 {
                    peaks.push(window[1]);
                }
            }
        }
        peaks.sort_by(|a, b| b.1.total_cmp(&a.1));
        (peaks.into_iter().take(PEAK_COUNT).map(|(value, _)| value).collect(), required_call_count <= max_call_count)
    }
}

/// `values` must not be empty.
fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
