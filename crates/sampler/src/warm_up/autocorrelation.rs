//! Estimates of mixing in one window.

use essaim_math::{LANES, Lanes};
use essaim_mcmc::Autocorrelations;

use crate::lanes::{compute_lane_mean, compute_range, find_max};
use crate::thresholds::trace;

/// One series for each traced coordinate, then one for the log density.
pub(super) struct Trace {
    series: Vec<Vec<Lanes>>,
}

/// The worst case over the traced series.
#[derive(Clone, Debug, Default)]
pub(super) struct MixingStats {
    pub autocorrelations: Autocorrelations,
    /// The same with less correction for selection bias, since a short window hides slow components.
    pub conservative_autocorrelations: Autocorrelations,
    /// The number of iterations for each effective draw, of the coordinates and of the log density.
    pub autocorrelation_time: f64,
    /// The same, with each lane centered on its own mean.
    pub within_lane_time: f64,
    /// The index of the traced coordinate with the longest autocorrelation time.
    pub slowest_index: usize,
    /// Whether the means of some lanes are far apart, as they are in separate modes.
    pub are_lanes_separated: bool,
    /// The standard deviation of each traced coordinate.
    pub std_devs: Vec<f64>,
    /// The mean log density of each lane in the second half of the window.
    pub mean_log_densities: Lanes,
}

fn compute_mean(values: &[Lanes]) -> Lanes {
    values.iter().fold(Lanes::ZERO, |sum, &value| sum + value) / values.len() as f64
}

fn compute_variance(values: &[Lanes], center: Lanes) -> Lanes {
    values.iter().fold(Lanes::ZERO, |sum, &value| sum + (value - center) * (value - center)) / values.len() as f64
}

/// Converts the autocorrelation time of a first-order autoregression to its lag-one autocorrelation.
fn to_autocorrelation(time: f64) -> f64 {
    (time - 1.0) / (time + 1.0)
}

/// Returns the autocorrelation time of one series about `center`: the usual estimate, then the conservative one.
///
/// The lag-one estimate is precise but misses slow components, and batch means are the reverse, so this is the larger
/// of the two. Each is corrected for the selection bias of a maximum over `series_count` estimates.
fn estimate_autocorrelation_time(values: &[Lanes], center: Lanes, series_count: usize) -> [f64; 2] {
    let variance = compute_lane_mean(compute_variance(values, center));
    if variance == 0.0 || values.len() < trace::MIN_LENGTH {
        return [1.0; 2];
    }
    let selection_bias = (2.0 * (series_count as f64).ln()).sqrt();
    let squared_jumps =
        values.windows(2).fold(Lanes::ZERO, |sum, pair| sum + (pair[1] - pair[0]) * (pair[1] - pair[0]));
    let autocorrelation = 1.0 - compute_lane_mean(squared_jumps) / (2.0 * (values.len() - 1) as f64 * variance);
    let autocorrelation = autocorrelation.clamp(trace::MIN_AUTOCORRELATION, 1.0 - trace::EPSILON);

    let batch_count =
        if values.len() < trace::LONG_SERIES_LENGTH { trace::SHORT_BATCH_COUNT } else { trace::LONG_BATCH_COUNT };
    let batch_length = values.len() / batch_count;
    let batch_means: Vec<Lanes> = values.chunks_exact(batch_length).map(compute_mean).collect();
    let between_variance = compute_lane_mean(compute_variance(&batch_means, center));
    let batch_time =
        batch_length as f64 * between_variance / (variance - between_variance).max(trace::EPSILON * variance);
    let batch_relative_error = (2.0 / (LANES * batch_count) as f64).sqrt();
    [1.0, trace::CONSERVATIVE_BIAS_FRACTION].map(|fraction| {
        let lag_bias = trace::LAG_BIAS_MULTIPLIER * fraction * selection_bias / ((LANES * values.len()) as f64).sqrt();
        let corrected = (autocorrelation.atanh() - lag_bias).tanh();
        let lag_time = (1.0 + corrected) / (1.0 - corrected);
        let batch_bias = trace::BATCH_BIAS_MULTIPLIER * fraction * (1.0 + selection_bias) * batch_relative_error;
        let time = lag_time.max(batch_time / (1.0 + batch_bias));
        if time.is_finite() { time } else { trace::FALLBACK_TIME }
    })
}

impl Trace {
    pub fn new(coordinate_count: usize, capacity: usize) -> Self {
        Self { series: (0..=coordinate_count).map(|_| Vec::with_capacity(capacity)).collect() }
    }

    pub fn push(&mut self, values: impl Iterator<Item = Lanes>) {
        self.series.iter_mut().zip(values).for_each(|(series, value)| series.push(value));
    }

    /// Only the first `continuous_count` series are folded: one rare value makes a folded integer series look slow.
    pub fn estimate_mixing(&self, continuous_count: usize) -> MixingStats {
        let series_count = self.series.len();
        let estimate_time = |values: &[Lanes], center| estimate_autocorrelation_time(values, center, series_count);
        let [mut bulk_time, mut conservative_time, mut folded_time, mut within_lane_time] = [0.0_f64; 4];
        let (mut log_density_time, mut are_lanes_separated, mut slowest_index) = (0.0, false, 0);
        let (mut std_devs, mut deviations) = (Vec::new(), Vec::new());
        for (index, values) in self.series.iter().enumerate() {
            let lane_means = compute_mean(values);
            let center = Lanes::splat(compute_lane_mean(lane_means));
            let [time, conservative] = estimate_time(values, center);
            let lane_time = if time > trace::MAX_POOLED_TIME { estimate_time(values, lane_means)[0] } else { time };
            within_lane_time = within_lane_time.max(lane_time);
            if index + 1 == series_count {
                log_density_time = time;
                continue;
            }
            if time > bulk_time {
                (bulk_time, slowest_index) = (time, index);
            }
            conservative_time = conservative.max(conservative_time);
            std_devs.push(compute_lane_mean(compute_variance(values, center)).sqrt());
            if index < continuous_count {
                let max_std_dev = find_max(compute_variance(values, lane_means)).sqrt();
                are_lanes_separated |= compute_range(lane_means) > essaim_optimize::MIN_MODE_SEPARATION * max_std_dev;
                deviations.clear();
                deviations.extend(values.iter().map(|&value| (value - center).map(f64::abs)));
                let mean_deviation = Lanes::splat(compute_lane_mean(compute_mean(&deviations)));
                folded_time = folded_time.max(estimate_time(&deviations, mean_deviation)[0]);
            }
        }
        let (log_densities, folded) = (&self.series[series_count - 1], to_autocorrelation(folded_time));
        MixingStats {
            autocorrelations: Autocorrelations { bulk: to_autocorrelation(bulk_time), folded },
            conservative_autocorrelations: Autocorrelations { bulk: to_autocorrelation(conservative_time), folded },
            autocorrelation_time: bulk_time.max(trace::LOG_DENSITY_TIME_WEIGHT * log_density_time),
            within_lane_time,
            slowest_index,
            are_lanes_separated,
            std_devs,
            mean_log_densities: compute_mean(&log_densities[log_densities.len() / 2..]),
        }
    }
}

#[cfg(test)]
mod tests {
    use essaim_math::Stream;

    use super::*;

    fn simulate_autoregression(coefficient: f64, lane_gap: f64) -> MixingStats {
        let (mut trace, mut stream, mut value) = (Trace::new(1, 2000), Stream::new(1), Lanes::ZERO);
        for _ in 0..2000 {
            value = value.map(|previous| coefficient * previous + stream.normal());
            trace.push([value + Lanes::from_fn(|lane| lane_gap * lane as f64), Lanes::ZERO].into_iter());
        }
        trace.estimate_mixing(1)
    }

    #[test]
    fn estimates_time_of_autoregression() {
        let mixing = simulate_autoregression(0.8, 0.0);
        assert!((7.5..12.0).contains(&mixing.autocorrelation_time) && !mixing.are_lanes_separated, "{mixing:?}");
    }

    #[test]
    fn detects_separated_lanes_that_mix_locally() {
        let mixing = simulate_autoregression(0.0, 10.0);
        assert!(mixing.are_lanes_separated && mixing.autocorrelation_time > 1e3 && mixing.within_lane_time < 2.0);
    }
}
