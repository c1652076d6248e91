//! Scalar special functions for Essaim, accurate far into the tails.
//!
//! Probabilities are natural logarithms throughout, so that one of 10⁻¹⁰⁰⁰ or of 1 − 10⁻¹⁰⁰ keeps its precision. An
//! invalid argument gives NaN, and nothing panics. "DLMF" is the NIST Digital Library of Mathematical Functions.

mod bessel;
mod beta;
mod continued_fraction;
mod gamma;
mod hypergeometric;
mod incomplete_gamma;
mod logarithms;
mod noncentral_chi_square;
mod noncentral_t;
mod normal;
mod quadrature;
mod quantile;
mod tail;

pub use bessel::ln_scaled_bessel_k;
pub use beta::{ln_beta, ln_beta_tail};
pub use gamma::{digamma, ln_gamma, trigamma};
pub use hypergeometric::ln_hypergeometric_total;
pub use incomplete_gamma::ln_gamma_tail;
pub use logarithms::{ln_1m_exp, ln_add_exp};
pub use noncentral_chi_square::ln_noncentral_chi_square_tail;
pub use noncentral_t::ln_noncentral_t_tail;
pub use normal::{ln_phi, probit_of_ln};
pub use quantile::invert_tail;
pub use tail::Tail;

/// ln √(2π)
const LN_SQRT_2PI: f64 = 0.918_938_533_204_672_8;

fn is_positive_and_finite(x: f64) -> bool {
    x > 0.0 && x < f64::INFINITY
}
