//! The growth of standard deviations over consecutive windows, which shows an improper posterior.

use crate::thresholds::growth;

#[derive(Clone, Copy)]
struct Growth {
    last_std_dev: f64,
    /// The factor by which the standard deviation has grown since it last failed to grow.
    cumulative_factor: f64,
}

/// The growth of each traced coordinate.
#[derive(Default)]
pub(super) struct GrowthTracker(Vec<Growth>);

impl GrowthTracker {
    /// Records a window, and returns true if one of the first `continuous_count` coordinates grew rapidly in it.
    pub fn record_window(&mut self, std_devs: &[f64], continuous_count: usize) -> bool {
        self.0.resize(std_devs.len(), Growth { last_std_dev: f64::INFINITY, cumulative_factor: 1.0 });
        let mut is_expanding = false;
        for (index, (Growth { last_std_dev, cumulative_factor }, &std_dev)) in
            self.0.iter_mut().zip(std_devs).enumerate()
        {
            is_expanding |= index < continuous_count && std_dev > growth::MAX_WINDOW_RATIO * *last_std_dev;
            let has_grown = std_dev > *last_std_dev && *last_std_dev > 0.0;
            *cumulative_factor = if has_grown { *cumulative_factor * std_dev / *last_std_dev } else { 1.0 };
            *last_std_dev = std_dev;
        }
        is_expanding
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_stable(&self) -> bool {
        self.0.iter().all(|growth| growth.cumulative_factor < growth::MAX_STABLE_FACTOR)
    }

    pub fn should_abort(&self) -> bool {
        self.0.iter().any(|growth| growth.cumulative_factor > growth::ABORT_FACTOR)
    }

    /// Returns the index of the first traced coordinate that drifts without bound. A short fixed warm-up cannot tell.
    pub fn find_drifting_index(&self, fixed_warmup_length: Option<usize>) -> Option<usize> {
        if fixed_warmup_length.is_some_and(|length| length < growth::MIN_FIXED_WARMUP) {
            return None;
        }
        self.0.iter().position(|growth| growth.cumulative_factor > growth::DRIFT_FACTOR)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detects_sustained_growth_and_resets_on_decrease() {
        let mut tracker = GrowthTracker::default();
        assert_eq!([1.0, 2.0, 1e7].map(|std_dev| tracker.record_window(&[1.0, std_dev], 2)), [false, false, true]);
        assert_eq!([None, Some(100)].map(|length| tracker.find_drifting_index(length)), [Some(1), None]);
        assert!(!tracker.is_stable() && !tracker.should_abort());
        assert!(!tracker.record_window(&[1.0, 1e40], 1) && tracker.should_abort());
        tracker.record_window(&[1.0, 1e39], 2);
        assert!(tracker.is_stable());
    }
}
