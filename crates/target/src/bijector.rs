//! The bijection between the real line and an interval.

use essaim_math::Real;

/// Maps the real line onto the interval with these lower and upper bounds, either of which may be infinite.
#[derive(Clone, Copy)]
pub struct IntervalBijector<T>(pub [T; 2]);

impl<T: Real> IntervalBijector<T> {
    fn finite_bounds(self) -> [Option<T>; 2] {
        self.0.map(|bound| (!bound.is_infinite()).then_some(bound))
    }

    /// Returns the value in the interval and the log Jacobian.
    pub fn constrain(self, unconstrained: T) -> (T, T) {
        match self.finite_bounds() {
            [None, None] => (unconstrained, unconstrained.zero_like()),
            [Some(lower), None] => (lower + unconstrained.exp(), unconstrained),
            [None, Some(upper)] => (upper - unconstrained.exp(), unconstrained),
            [Some(lower), Some(upper)] => unconstrained.interpolate_logistic(lower, upper),
        }
    }

    /// The inverse of [`Self::constrain`].
    pub fn unconstrain(self, value: T) -> T {
        match self.finite_bounds() {
            [None, None] => value,
            [Some(lower), None] => (value - lower).ln(),
            [None, Some(upper)] => (upper - value).ln(),
            [Some(lower), Some(upper)] => (value - lower).ln() - (upper - value).ln(),
        }
    }
}

impl IntervalBijector<f64> {
    /// The gradient in `unconstrained` of a log density plus the log Jacobian, from the density's `gradient` in the value.
    pub fn pull_back_gradient(self, unconstrained: f64, gradient: f64) -> f64 {
        let jacobian = self.constrain(unconstrained).1.exp();
        match self.finite_bounds() {
            [None, None] => gradient,
            [Some(_), None] => 1.0 + gradient * jacobian,
            [None, Some(_)] => 1.0 - gradient * jacobian,
            [Some(_), Some(_)] => gradient * jacobian - (0.5 * unconstrained).tanh(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inverts_and_differentiates_each_kind_of_interval() {
        const STEP: f64 = 1e-6;
        let infinity = f64::INFINITY;
        for bijector in [[-infinity, infinity], [2.0, infinity], [-infinity, -1.0], [-3.0, 5.0]].map(IntervalBijector) {
            for unconstrained in [-2.5, 0.0, 0.7] {
                let [below, (value, log_jacobian), above] =
                    [-STEP, 0.0, STEP].map(|offset| bijector.constrain(unconstrained + offset));
                assert!((bijector.unconstrain(value) - unconstrained).abs() < 1e-12);
                assert!((((above.0 - below.0) / (2.0 * STEP)).abs().ln() - log_jacobian).abs() < 1e-7);
                // The log density is 3 times the value.
                let expected = (3.0 * (above.0 - below.0) + above.1 - below.1) / (2.0 * STEP);
                assert!((bijector.pull_back_gradient(unconstrained, 3.0) - expected).abs() < 1e-6);
            }
        }
    }
}
