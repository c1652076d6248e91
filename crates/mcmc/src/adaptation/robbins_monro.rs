//! Stochastic approximation of the scale that gives a target acceptance rate.

use serde::{Deserialize, Serialize};

const INITIAL_GAIN: f64 = 2.0;
/// The gain is `INITIAL_GAIN / (1 + GAIN_DECAY × sign changes)`.
const GAIN_DECAY: f64 = 0.5;
/// The fraction of the sign changes that [`RobbinsMonro::increase_gain`] retains.
const SIGN_CHANGE_RETENTION: f64 = 0.5;
/// Between these bounds the square of a scale is finite and nonzero.
const MIN_SCALE: f64 = 1e-150;
pub const MAX_SCALE: f64 = 1e150;

/// A scale under Robbins-Monro control. The gain decreases only when the error changes sign (Kesten 1958), so a scale
/// that is wrong by many orders of magnitude converges in a few dozen updates.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RobbinsMonro {
    pub value: f64,
    sign_change_count: f64,
    was_increasing: bool,
}

impl RobbinsMonro {
    pub fn new(value: f64) -> Self {
        Self { value, sign_change_count: 0.0, was_increasing: false }
    }

    /// Updates the scale. `error` is the acceptance rate minus its target.
    pub fn update(&mut self, error: f64) {
        let is_increasing = error > 0.0;
        self.sign_change_count += f64::from(is_increasing != self.was_increasing);
        self.was_increasing = is_increasing;
        let log_factor = error * INITIAL_GAIN / (1.0 + GAIN_DECAY * self.sign_change_count);
        self.value = (self.value * log_factor.exp()).clamp(MIN_SCALE, MAX_SCALE);
    }

    /// Increases the gain, for use after a change in the optimal scale.
    pub fn increase_gain(&mut self) {
        self.sign_change_count *= SIGN_CHANGE_RETENTION;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn converges_from_a_distant_scale() {
        for initial in [1e-12, 1e12] {
            let mut scale = RobbinsMonro::new(initial);
            (0..100).for_each(|_| scale.update(1.0 / (1.0 + scale.value) - 0.5));
            assert!((scale.value - 1.0).abs() < 0.01, "{scale:?}");
        }
    }

    #[test]
    fn takes_larger_steps_after_gain_increase() {
        let mut converged = RobbinsMonro::new(1.0);
        [0.1, -0.1, 0.1, -0.1].into_iter().for_each(|error| converged.update(error));
        let mut restarted = converged;
        restarted.increase_gain();
        converged.update(0.1);
        restarted.update(0.1);
        assert!(restarted.value > converged.value);
    }
}
