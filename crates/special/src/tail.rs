//! The two tails of a distribution, and how one is found from the other.

use crate::ln_1m_exp;

/// A side of a distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tail {
    /// P(X ≤ x)
    Lower,
    /// P(X > x)
    Upper,
}

impl Tail {
    /// The other tail.
    #[must_use]
    pub fn opposite(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }

    /// The logarithm of this tail at a point where the tail `empty_tail` has probability 0.
    pub(crate) fn ln_at_boundary(self, empty_tail: Self) -> f64 {
        if self == empty_tail { f64::NEG_INFINITY } else { 0.0 }
    }

    /// The logarithm of this tail, from a function `ln_tail` that is accurate for either tail unless it is close to 1.
    /// `initial_tail` is evaluated first.
    pub(crate) fn evaluate_from_smaller(self, initial_tail: Self, ln_tail: impl Fn(Self) -> f64) -> f64 {
        /// Subtracting from 1 costs at most four digits.
        const MAX_LN_PROBABILITY: f64 = -1e-4;
        let (mut evaluated_tail, mut ln_probability) = (initial_tail, ln_tail(initial_tail));
        if ln_probability > MAX_LN_PROBABILITY {
            evaluated_tail = evaluated_tail.opposite();
            ln_probability = ln_tail(evaluated_tail).clamp(f64::NEG_INFINITY, 0.0);
        }
        if self == evaluated_tail { ln_probability } else { ln_1m_exp(ln_probability) }
    }
}
