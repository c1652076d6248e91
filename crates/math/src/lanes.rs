//! One quantity in eight states, as stored in memory.

use std::ops::{Add, BitAnd, BitOr, Div, Index, IndexMut, Mul, Neg, Not, Sub};

use fearless_simd::{Simd, SimdBase, f64x8};
use serde::{Deserialize, Serialize};

/// The number of states evaluated in parallel. It is the same on every processor.
pub const LANES: usize = 8;

/// One value for each of eight chains, particles or starting points.
///
/// The operators are not dispatched to SIMD kernels. Loops over coordinates belong in [`crate::columns`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

impl Lanes {
    /// Zero in every lane.
    pub const ZERO: Self = Self::splat(0.0);

    /// The same value in every lane.
    #[inline]
    pub const fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    /// The value of `f` at each lane index.
    #[inline]
    pub fn from_fn(f: impl FnMut(usize) -> f64) -> Self {
        Self(std::array::from_fn(f))
    }

    /// `f` of each lane.
    #[inline]
    pub fn map(self, f: impl FnMut(f64) -> f64) -> Self {
        Self(self.0.map(f))
    }

    /// The sum over lanes.
    #[inline]
    pub fn sum(self) -> f64 {
        self.0.iter().sum()
    }

    /// The lanes whose value satisfies `predicate`.
    #[inline]
    pub fn mask_where(self, mut predicate: impl FnMut(f64) -> bool) -> Mask {
        Mask::from_fn(|lane| predicate(self[lane]))
    }

    /// The lanes that are less than `other`. A comparison with NaN is false.
    #[inline]
    pub fn simd_lt(self, other: Self) -> Mask {
        Mask::from_fn(|lane| self[lane] < other[lane])
    }

    /// Loads the lanes into registers.
    #[inline(always)]
    pub fn load<S: Simd>(&self, simd: S) -> f64x8<S> {
        f64x8::load_array_ref(simd, &self.0)
    }

    /// Overwrites the lanes from registers.
    #[inline(always)]
    pub fn store<S: Simd>(&mut self, value: f64x8<S>) {
        value.store_array(&mut self.0);
    }
}

impl<S: Simd> From<f64x8<S>> for Lanes {
    #[inline(always)]
    fn from(value: f64x8<S>) -> Self {
        Self(value.to_array())
    }
}

impl Index<usize> for Lanes {
    type Output = f64;
    #[inline]
    fn index(&self, lane: usize) -> &f64 {
        &self.0[lane]
    }
}

impl IndexMut<usize> for Lanes {
    #[inline]
    fn index_mut(&mut self, lane: usize) -> &mut f64 {
        &mut self.0[lane]
    }
}

impl Neg for Lanes {
    type Output = Self;
    #[inline]
    fn neg(self) -> Self {
        self.map(f64::neg)
    }
}

macro_rules! impl_arithmetic {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Lanes {
            type Output = Self;
            #[inline]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|lane| self[lane].$method(other[lane]))
            }
        }
        impl $operator<f64> for Lanes {
            type Output = Self;
            #[inline]
            fn $method(self, other: f64) -> Self {
                self.map(|value| value.$method(other))
            }
        }
    )*};
}
impl_arithmetic!(Add add, Sub sub, Mul mul, Div div);

/// A set of lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mask(pub u8);

impl Mask {
    /// Every lane.
    pub const ALL: Self = Self(u8::MAX);
    /// No lane.
    pub const NONE: Self = Self(0);

    /// The lanes whose index satisfies `predicate`.
    #[inline]
    pub fn from_fn(mut predicate: impl FnMut(usize) -> bool) -> Self {
        Self((0..LANES).fold(0, |bits, lane| bits | (u8::from(predicate(lane)) << lane)))
    }

    /// Whether `lane` is in the set.
    #[inline]
    pub fn contains(self, lane: usize) -> bool {
        (self.0 >> lane) & 1 == 1
    }

    /// Whether the set is non-empty.
    #[inline]
    pub fn any(self) -> bool {
        self != Self::NONE
    }

    /// The number of lanes in the set.
    #[inline]
    pub fn count(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The lanes in the set, in ascending order.
    #[inline]
    pub fn lanes(self) -> impl Iterator<Item = usize> {
        (0..LANES).filter(move |&lane| self.contains(lane))
    }

    /// `if_set` for the lanes in the set, `if_clear` for the others.
    #[inline]
    pub fn select(self, if_set: Lanes, if_clear: Lanes) -> Lanes {
        Lanes::from_fn(|lane| std::hint::select_unpredictable(self.contains(lane), if_set[lane], if_clear[lane]))
    }
}

impl BitAnd for Mask {
    type Output = Self;
    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Mask {
    type Output = Self;
    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Mask {
    type Output = Self;
    #[inline]
    fn not(self) -> Self {
        Self(!self.0)
    }
}
