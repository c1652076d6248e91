//! The standard normal distribution function and its inverse.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, SQRT_2};

use crate::{LN_SQRT_2PI, ln_1m_exp};

/// Slightly below this z, Φ underflows.
const ASYMPTOTIC_THRESHOLD: f64 = -36.0;

pub(crate) fn ln_normal_density(z: f64) -> f64 {
    -0.5 * z * z - LN_SQRT_2PI
}

/// Φ(z) / φ(z) in the far tail (DLMF 7.12.1).
fn mills_ratio(z: f64) -> f64 {
    let inverse_square = (z * z).recip();
    [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(1.0, |sum, odd| 1.0 - odd * inverse_square * sum) / -z
}

/// ln Φ(z)
pub fn ln_phi(z: f64) -> f64 {
    if z < ASYMPTOTIC_THRESHOLD {
        return ln_normal_density(z) + mills_ratio(z).ln();
    }
    let tail_probability = 0.5 * libm::erfc(z.abs() * FRAC_1_SQRT_2);
    if z < 0.0 { tail_probability.ln() } else { (-tail_probability).ln_1p() }
}

/// φ(z) / Φ(z), the derivative of ln Φ, given ln Φ(z).
pub(crate) fn ln_phi_derivative(z: f64, ln_phi: f64) -> f64 {
    if z < ASYMPTOTIC_THRESHOLD { mills_ratio(z).recip() } else { (ln_normal_density(z) - ln_phi).exp() }
}

/// The z at which ln Φ(z) is `ln_p`.
pub fn probit_of_ln(ln_p: f64) -> f64 {
    if ln_p == -LN_2 {
        0.0
    } else if ln_p < -LN_2 {
        negative_probit(ln_p)
    } else {
        -negative_probit(ln_1m_exp(ln_p))
    }
}

fn negative_probit(ln_p: f64) -> f64 {
    let t = SQRT_2 * (-ln_p).sqrt();
    if t > 1e10 {
        return -t;
    }
    // Three decimals from Abramowitz and Stegun 26.2.23, and each of Halley's steps triples them.
    let mut z =
        (2.515_517 + t * (0.802_853 + t * 0.010_328)) / (1.0 + t * (1.432_788 + t * (0.189_269 + t * 0.001_308))) - t;
    for _ in 0..2 {
        let ln_cdf = ln_phi(z);
        let derivative = ln_phi_derivative(z, ln_cdf);
        let newton_step = (ln_cdf - ln_p) / derivative;
        z -= newton_step / (1.0 + 0.5 * newton_step * (z + derivative));
    }
    z
}
