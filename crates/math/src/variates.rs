//! The classic ways to turn uniforms into other variates, and simple Monte Carlo integration.
//!
//! The caller's functions may fail, and their first error aborts the simulation. The samplers do not use these methods:
//! [`Stream::normal`] is faster.

use std::f64::consts::TAU;

use crate::Stream;

/// F⁻¹(U), where `quantile` is F⁻¹. It is never called with 0 or 1.
pub fn by_inversion<T, E>(stream: &mut Stream, quantile: impl FnOnce(f64) -> Result<T, E>) -> Result<T, E> {
    quantile(stream.uniform())
}

/// Two independent standard normals, after Box and Muller (1958).
pub fn box_muller(stream: &mut Stream) -> [f64; 2] {
    let radius = (-2.0 * (-stream.uniform()).ln_1p()).sqrt();
    let (sine, cosine) = (TAU * stream.uniform()).sin_cos();
    [radius * cosine, radius * sine]
}

/// Twelve uniforms minus 6. It has mean 0 and variance 1 but is not normal: its tails are too light, and end at ±6.
pub fn sum_of_twelve(stream: &mut Stream) -> f64 {
    (0..12).map(|_| stream.uniform()).sum::<f64>() - 6.0
}

/// Why a simulation stopped.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error<E> {
    /// One of the caller's functions failed.
    #[error(transparent)]
    Function(E),
    /// The constant of accept-reject is unusable.
    #[error("the constant C must be positive and finite, but is {0}")]
    InvalidConstant(f64),
    /// A density is negative, infinite or NaN.
    #[error("the density {name} is {value} at {at}, but must be finite and not negative")]
    InvalidDensity {
        /// `f` or `g`.
        name: char,
        /// The proposal.
        at: f64,
        /// What the density returned.
        value: f64,
    },
    /// C g does not cover f, so the draws would not follow f.
    #[error("f exceeds C g at {at}: C must be at least {needed}")]
    EnvelopeTooLow {
        /// The proposal.
        at: f64,
        /// f / g there.
        needed: f64,
    },
    /// [`MAX_REJECTIONS`] proposals in a row were rejected.
    #[error("{MAX_REJECTIONS} proposals in a row were rejected: C is far too large, or g misses the mass of f")]
    NothingAccepted,
    /// `count` is less than 2.
    #[error("a standard error needs at least 2 draws")]
    TooFewDraws,
    /// A value to be averaged is infinite or NaN.
    #[error("draw {draw} gave {value}, which cannot be averaged")]
    NotFinite {
        /// Its index, from 1.
        draw: u64,
        /// The value.
        value: f64,
    },
}

/// Accept-reject aborts after this many consecutive rejections.
pub const MAX_REJECTIONS: u64 = 10_000_000;

/// The outcome of [`accept_reject`].
#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    /// Independent draws from f.
    pub draws: Vec<f64>,
    /// The number of proposals, accepted or rejected.
    pub proposals: u64,
}

impl Accepted {
    /// The fraction of proposals that were accepted, which estimates 1 / C if f and g both integrate to 1.
    pub fn acceptance_rate(&self) -> f64 {
        self.draws.len() as f64 / self.proposals as f64
    }
}

/// `count` draws from the density `f`. Each proposal y comes from `draw_from_g`, and is accepted with probability
/// f(y) / (`constant` g(y)). Neither density need integrate to 1.
pub fn accept_reject<E>(
    stream: &mut Stream,
    count: usize,
    mut f: impl FnMut(f64) -> Result<f64, E>,
    mut g: impl FnMut(f64) -> Result<f64, E>,
    mut draw_from_g: impl FnMut(&mut Stream) -> Result<f64, E>,
    constant: f64,
) -> Result<Accepted, Error<E>> {
    /// With the best constant the envelope touches f, where rounding may make f / g exceed it.
    const ROUNDING_FACTOR: f64 = 1.0 + 1e-12;
    if !(constant > 0.0 && constant.is_finite()) {
        return Err(Error::InvalidConstant(constant));
    }
    let mut accepted = Accepted { draws: Vec::new(), proposals: 0 };
    let mut last_accepted = 0;
    while accepted.draws.len() < count {
        if accepted.proposals - last_accepted == MAX_REJECTIONS {
            return Err(Error::NothingAccepted);
        }
        let at = draw_from_g(stream).map_err(Error::Function)?;
        let validate_density = |name, density: Result<f64, E>| match density.map_err(Error::Function)? {
            value if value >= 0.0 && value.is_finite() => Ok(value),
            value => Err(Error::InvalidDensity { name, at, value }),
        };
        let ratio = validate_density('f', f(at))? / validate_density('g', g(at))?;
        if ratio > constant * ROUNDING_FACTOR {
            return Err(Error::EnvelopeTooLow { at, needed: ratio });
        }
        accepted.proposals += 1;
        if stream.uniform() * constant < ratio {
            accepted.draws.push(at);
            last_accepted = accepted.proposals;
        }
    }
    Ok(accepted)
}

/// A Monte Carlo estimate of an expectation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Average {
    /// The estimate.
    pub mean: f64,
    /// Its standard error, which is valid only if the variance is finite.
    pub standard_error: f64,
}

/// The average of `count` independent values of h(X), each of which is one call of `draw_h`.
pub fn monte_carlo<E>(
    stream: &mut Stream,
    count: u64,
    mut draw_h: impl FnMut(&mut Stream) -> Result<f64, E>,
) -> Result<Average, Error<E>> {
    if count < 2 {
        return Err(Error::TooFewDraws);
    }
    // Welford's updates, which stay accurate when the mean is large relative to the standard deviation.
    let (mut mean, mut sum_of_squares) = (0.0, 0.0);
    for draw in 1..=count {
        let value = draw_h(stream).map_err(Error::Function)?;
        if !value.is_finite() {
            return Err(Error::NotFinite { draw, value });
        }
        let deviation = value - mean;
        mean += deviation / draw as f64;
        sum_of_squares += deviation * (value - mean);
    }
    Ok(Average { mean, standard_error: (sum_of_squares / (count - 1) as f64 / count as f64).sqrt() })
}
