//! The set of values of one coordinate.

use essaim_math::{Lanes, Mask, Stream};
use essaim_target::ParameterSpace;

/// The minimum scale of [`draw_integer_step`] at which steps of 2 stay likely, for supports with gaps.
pub(crate) const MIN_INTEGER_SCALE: f64 = 0.7;
/// Integers up to this magnitude are exact in `f64`, with a margin for sums.
pub(crate) const MAX_EXACT_INTEGER: f64 = 1e15;

/// A finite interval of reals or integers.
#[derive(Clone, Copy)]
pub(crate) struct Domain {
    pub min: f64,
    pub max: f64,
    pub is_integer: bool,
}

impl Domain {
    pub fn new(space: &ParameterSpace, coordinate: usize) -> Self {
        match coordinate.checked_sub(space.continuous_count) {
            Some(index) => {
                let (min, max) = space.discrete_bounds[index];
                Self { min: min.max(f64::MIN), max: max.min(f64::MAX), is_integer: true }
            }
            None => Self { min: f64::MIN, max: f64::MAX, is_integer: false },
        }
    }

    /// Rounds `values` if the domain is of integers. The result may be out of bounds.
    pub fn quantize(self, values: Lanes) -> Lanes {
        if self.is_integer { values.map(|value| (value + 0.5).floor()) } else { values }
    }

    /// Adds uniform noise on the unit interval around 0 if the domain is of integers.
    pub fn dequantize(self, values: Lanes, stream: &mut Stream) -> Lanes {
        if self.is_integer { values.map(|value| value + stream.uniform() - 0.5) } else { values }
    }

    pub fn contains(self, values: Lanes) -> Mask {
        values.mask_where(|value| self.min <= value && value <= self.max)
    }
}

/// Draws a nonzero integer from a symmetric distribution.
pub(crate) fn draw_integer_step(scale: f64, stream: &mut Stream) -> f64 {
    let step = stream.normal() * scale;
    (step as i64) as f64 + step.signum()
}
