//! Interval arithmetic, from which the simplifier infers signs and removes checks that cannot fail.

/// Bounds on the values of an expression in exact arithmetic, ignoring NaN.
///
/// An open bound is stored as a nearby interior value, so a positive quantity has the lower bound [`Interval::TINY`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// The lower bound.
    pub lower: f64,
    /// The upper bound.
    pub upper: f64,
}

impl Interval {
    /// Represents an open lower bound at 0.
    pub const TINY: f64 = 1e-300;
    /// [−∞, ∞]
    pub const ALL: Self = Self { lower: f64::NEG_INFINITY, upper: f64::INFINITY };
    /// (0, ∞]
    pub const POSITIVE: Self = Self { lower: Self::TINY, upper: f64::INFINITY };
    /// [0, ∞]
    pub const NON_NEGATIVE: Self = Self { lower: 0.0, upper: f64::INFINITY };
    /// [0, 1]
    pub const UNIT: Self = Self { lower: 0.0, upper: 1.0 };

    /// Creates an interval. A NaN bound means unbounded.
    #[inline]
    pub fn new(lower: f64, upper: f64) -> Self {
        Self { lower: lower.max(f64::NEG_INFINITY), upper: upper.min(f64::INFINITY) }
    }

    /// Excludes the finite endpoints.
    pub fn to_open(self) -> Self {
        let open_lower_bound = |bound: f64| match bound {
            0.0 => Self::TINY,
            f64::NEG_INFINITY => bound,
            _ => bound.next_up(),
        };
        Self::new(open_lower_bound(self.lower), -open_lower_bound(-self.upper))
    }

    /// Returns the intersection.
    pub fn meet(self, other: Self) -> Self {
        Self { lower: self.lower.max(other.lower), upper: self.upper.min(other.upper) }
    }

    /// Returns the smallest interval that contains both.
    pub fn join(self, other: Self) -> Self {
        Self { lower: self.lower.min(other.lower), upper: self.upper.max(other.upper) }
    }

    pub(crate) fn clamp_to_positive(self) -> Self {
        Self { lower: self.lower.max(Self::TINY), upper: self.upper.max(2.0 * Self::TINY) }
    }

    pub(crate) fn clamp_to_open_unit(self) -> Self {
        let Self { lower, upper } = self.clamp_to_positive();
        Self { lower: lower.min(1.0 - f64::EPSILON), upper: upper.min(1f64.next_down()) }
    }

    /// Widens the bounds by the rounding error of one division.
    pub(crate) fn round_outward(self) -> Self {
        let rounding_error = |bound: f64| 2.0 * f64::EPSILON * bound.abs();
        Self::new(self.lower - rounding_error(self.lower), self.upper + rounding_error(self.upper))
    }

    #[inline]
    pub(crate) fn add(self, other: Self) -> Self {
        Self::new(self.lower + other.lower, self.upper + other.upper)
    }

    #[inline]
    pub(crate) fn map_affine(self, scale: f64, offset: f64) -> Self {
        let lower_image = multiply_bounds(self.lower, scale) + offset;
        let upper_image = multiply_bounds(self.upper, scale) + offset;
        if scale < 0.0 { Self::new(upper_image, lower_image) } else { Self::new(lower_image, upper_image) }
    }

    pub(crate) fn mul(self, other: Self) -> Self {
        self.map_affine(other.lower, 0.0).join(self.map_affine(other.upper, 0.0))
    }

    pub(crate) fn abs(self) -> Self {
        Self::new(self.lower.max(-self.upper).max(0.0), self.upper.max(-self.lower))
    }

    pub(crate) fn recip(self) -> Self {
        if self.lower >= 0.0 {
            let upper = if self.lower <= Self::TINY { f64::INFINITY } else { self.lower.recip() };
            Self::new(self.upper.recip(), upper).clamp_to_positive()
        } else if self.upper < 0.0 {
            self.map_affine(-1.0, 0.0).recip().map_affine(-1.0, 0.0)
        } else {
            Self::ALL
        }
    }
}

/// Multiplies two bounds. The product is 0 only if a factor is, and an open bound at 0 remains one.
#[inline]
fn multiply_bounds(a: f64, b: f64) -> f64 {
    let (product, min_magnitude) = (a * b, a.abs().min(b.abs()));
    if min_magnitude == 0.0 {
        0.0
    } else if product.abs() < Interval::TINY || (min_magnitude <= Interval::TINY && product.is_finite()) {
        Interval::TINY.copysign(product)
    } else {
        product
    }
}
