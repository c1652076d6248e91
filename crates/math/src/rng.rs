//! Random streams.

use std::convert::Infallible;

use rand::{Rng, RngExt, SeedableRng, TryRng};
use rand_distr::{Distribution, Exp1, Gamma, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::{Deserialize, Serialize};

use crate::Lanes;

/// A stream of random numbers. Each group of chains or block of particles owns one, and a thread never does, so
/// draws do not depend on the number of threads.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stream(Xoshiro256PlusPlus);

impl Stream {
    /// The stream of a seed.
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// A new stream, seeded from this one.
    pub fn split(&mut self) -> Self {
        Self::new(self.0.next_u64())
    }

    /// Uniform on the open interval (0, 1).
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        ((self.0.next_u64() >> 12) as f64 + 0.5) * f64::EPSILON
    }

    /// Uniform on `0..count`.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        self.0.random_range(0..count)
    }

    /// Standard normal.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    /// Exponential with mean 1.
    #[inline]
    pub fn exponential(&mut self) -> f64 {
        self.0.sample(Exp1)
    }

    /// The logarithm of a gamma variate with rate 1, or NaN for an invalid shape. The variate itself would underflow
    /// when the shape is small.
    pub fn ln_gamma(&mut self, shape: f64) -> f64 {
        if shape > 0.0 && shape < 1.0 {
            return self.ln_gamma(shape + 1.0) - self.exponential() / shape;
        }
        Gamma::new(shape, 1.0).map_or(f64::NAN, |gamma| gamma.sample(&mut self.0).ln())
    }

    /// Fills `values` with standard normals.
    pub fn fill_normal(&mut self, values: &mut [Lanes]) {
        for value in values {
            *value = Lanes::from_fn(|_| self.normal());
        }
    }

    /// The logarithm of a uniform in each lane, against which a Metropolis ratio is accepted.
    #[inline]
    pub fn ln_uniforms(&mut self) -> Lanes {
        Lanes::from_fn(|_| -self.exponential())
    }
}

impl TryRng for Stream {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.0.try_next_u32()
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.try_fill_bytes(bytes)
    }
}
