//! The arithmetic that numbers and symbolic expressions share, so that a formula is written once for both.

use std::ops::{Add, Sub};

/// A real number, or an expression that stands for one.
pub trait Real: Copy + Add<Output = Self> + Sub<Output = Self> {
    /// Zero, in the same context as `self`.
    fn zero_like(self) -> Self;
    /// Whether it is known to be ±∞.
    fn is_infinite(self) -> bool;
    /// eˣ
    fn exp(self) -> Self;
    /// ln x
    fn ln(self) -> Self;
    /// The point between `lower` and `upper` whose log odds are `self`, and the logarithm of its derivative.
    fn interpolate_logistic(self, lower: Self, upper: Self) -> (Self, Self);
}

impl Real for f64 {
    fn zero_like(self) -> Self {
        0.0
    }

    fn is_infinite(self) -> bool {
        f64::is_infinite(self)
    }

    fn exp(self) -> Self {
        f64::exp(self)
    }

    fn ln(self) -> Self {
        f64::ln(self)
    }

    fn interpolate_logistic(self, lower: Self, upper: Self) -> (Self, Self) {
        // Measured from the nearer bound, so that values close to either keep their digits.
        let odds = (-self.abs()).exp();
        let (fraction, width) = (odds / (1.0 + odds), upper - lower);
        let value = if self < 0.0 { lower + width * fraction } else { upper - width * fraction };
        (value, (width * fraction * (1.0 - fraction)).ln())
    }
}
