//! Diagnostics from the running moments of every coordinate, whether or not it is monitored.

use essaim_math::{LANES, Lanes, columns};
use essaim_optimize::MIN_MODE_SEPARATION;
use essaim_target::ParameterSpace;
use serde::{Deserialize, Serialize};

use crate::Diagnostic;
use crate::lanes::{compute_range, find_max};
use crate::names::CoordinateNames;
use crate::thresholds::diagnostics;

/// The moments of each coordinate in each of eight chains, about the first retained draw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct RunningMoments {
    origin: Vec<Lanes>,
    sums: Vec<Lanes>,
    square_sums: Vec<Lanes>,
    draw_count: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Anomaly {
    UnboundedDrift,
    Frozen,
    SeparateModes,
}

impl RunningMoments {
    pub fn add_draw(&mut self, point: &[Lanes]) {
        if self.draw_count == 0.0 {
            self.origin = point.to_vec();
            self.sums = vec![Lanes::ZERO; point.len()];
            self.square_sums = vec![Lanes::ZERO; point.len()];
        }
        columns::add_moments(&mut self.sums, &mut self.square_sums, point, &self.origin);
        self.draw_count += 1.0;
    }

    fn detect_anomaly(&self, coordinate: usize, is_continuous: bool) -> Option<Anomaly> {
        let (origin, square_sums) = (self.origin[coordinate], self.square_sums[coordinate]);
        let offsets = self.sums[coordinate] / self.draw_count;
        let mean_range = compute_range(offsets + origin);
        let max_std_dev = find_max(square_sums / self.draw_count - offsets * offsets).max(0.0).sqrt();
        let is_bounded = |value: f64| value.abs() < diagnostics::DRIFT_MAGNITUDE;
        let constant_lane_count = square_sums.mask_where(|sum| sum == 0.0).count();
        // An integer on which all chains agree may have a posterior probability of 1.
        let is_frozen =
            if is_continuous { constant_lane_count > 0 } else { constant_lane_count == LANES && mean_range > 0.0 };
        if !(is_bounded(max_std_dev) && origin.0.into_iter().all(is_bounded)) {
            Some(Anomaly::UnboundedDrift)
        } else if is_frozen {
            Some(Anomaly::Frozen)
        } else if mean_range > MIN_MODE_SEPARATION * max_std_dev && (is_continuous || mean_range > 1.0) {
            Some(Anomaly::SeparateModes)
        } else {
            None
        }
    }

    /// If `has_labels`, the integers are variables that would otherwise be summed out. Their values may be permuted
    /// between chains, so only the continuous coordinates show separate modes.
    pub fn collect_diagnostics(
        &self,
        space: &ParameterSpace,
        names: &CoordinateNames,
        has_labels: bool,
    ) -> Vec<Diagnostic> {
        if self.draw_count < diagnostics::MIN_DRAW_COUNT {
            return Vec::new();
        }
        let (mut drifting, mut frozen, mut separated) = (None, Vec::new(), Vec::new());
        for coordinate in 0..space.dimension() {
            match self.detect_anomaly(coordinate, coordinate < space.continuous_count) {
                Some(Anomaly::UnboundedDrift) => drifting = drifting.or(Some(coordinate)),
                Some(Anomaly::Frozen) => frozen.push(coordinate),
                Some(Anomaly::SeparateModes) if has_labels && coordinate >= space.continuous_count => {}
                Some(Anomaly::SeparateModes) => separated.push(coordinate),
                None => {}
            }
        }
        let is_persistent = self.draw_count > diagnostics::PERSISTENT_DRAW_COUNT;
        let mut found = Vec::new();
        if let Some(coordinate) = drifting {
            found.push(Diagnostic::UnboundedDrift { parameter: names.get(coordinate).to_owned() });
        }
        if !frozen.is_empty() {
            found.push(Diagnostic::Frozen { parameters: names.collect_names(&frozen), is_persistent });
        }
        if !separated.is_empty() {
            found.push(Diagnostic::SeparateModes { parameters: names.collect_names(&separated), is_persistent });
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Classifies chains that alternate between `lane × lane_gap` and that plus `step`.
    fn classify_chains(lane_gap: f64, step: f64, is_continuous: bool) -> Option<Anomaly> {
        let mut moments = RunningMoments::default();
        for index in 0..50 {
            moments.add_draw(&[Lanes::from_fn(|lane| lane as f64 * lane_gap + f64::from(index % 2) * step)]);
        }
        moments.detect_anomaly(0, is_continuous)
    }

    #[test]
    fn classifies_drift_freezing_and_separation() {
        assert_eq!(classify_chains(0.1, 1.0, true), None);
        assert_eq!(classify_chains(1.0, 1.0, true), Some(Anomaly::SeparateModes));
        assert_eq!(classify_chains(0.0, 1e120, true), Some(Anomaly::UnboundedDrift));
        assert_eq!(classify_chains(0.0, 0.0, true), Some(Anomaly::Frozen));
    }

    #[test]
    fn accepts_constant_integer_only_if_chains_agree() {
        assert_eq!([0.0, 1.0].map(|lane_gap| classify_chains(lane_gap, 0.0, false)), [None, Some(Anomaly::Frozen)]);
    }
}
