//! Elementary and special functions of eight values in registers.
//!
//! Every function is inlined, so that it inherits the instruction set of the kernel that calls it.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, SQRT_2};

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, u64x8};

/// ln 2 in two parts, the first with so few bits that its product with an exponent is exact.
const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() & !0xffff_ffff);
const LN_2_LOW: f64 = 4.749_325_039_031_672_6e-7;
const TWO_TO_52: f64 = 4_503_599_627_370_496.0;
/// ln √(2π)
pub const LN_SQRT_2PI: f64 = 0.918_938_533_204_672_8;

/// The same value in every lane, with the instruction set of `template`.
#[inline(always)]
pub fn splat<S: Simd>(template: f64x8<S>, value: f64) -> f64x8<S> {
    f64x8::splat(template.simd, value)
}

/// Horner's rule on the even and the odd powers separately, which halves the chain of dependent instructions.
#[inline(always)]
fn evaluate_polynomial<S: Simd, const N: usize>(x: f64x8<S>, coefficients: &[f64; N]) -> f64x8<S> {
    const { assert!(N.is_multiple_of(2)) };
    let square = x * x;
    let (mut even, mut odd) = (splat(x, coefficients[N - 2]), splat(x, coefficients[N - 1]));
    for pair in (0..N / 2 - 1).rev() {
        even = even.mul_add(square, coefficients[2 * pair]);
        odd = odd.mul_add(square, coefficients[2 * pair + 1]);
    }
    odd.mul_add(x, even)
}

/// (eʳ − 1 − r) / r² for |r| ≤ ln 2 / 2, from scripts/coefficients.py.
const EXP_COEFFICIENTS: [f64; 10] = [
    0.5000000000000001,
    0.16666666666666669,
    0.041666666666624164,
    0.008333333333330065,
    0.0013888888917196719,
    0.00019841269863040545,
    2.4801521322368692e-05,
    2.7557268480310024e-06,
    2.7620075879983367e-07,
    2.5100375832561234e-08,
];

/// eˣ to 2 ulp. Results below 10⁻³⁰⁷ are 0, since subnormal numbers slow everything that reads them.
#[inline(always)]
pub fn exp<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    exp_reduced(reduce_exp_argument(x, MAX_EXP_ARGUMENT, f64::INFINITY))
}

/// eˣ overflows above this.
pub const MAX_EXP_ARGUMENT: f64 = 709.78;

/// The first stage of [`exp`]: r and s with eˣ = 2 s eʳ. Above `limit`, which is at most [`MAX_EXP_ARGUMENT`], s is
/// `overflow_value`.
#[inline(always)]
pub fn reduce_exp_argument<S: Simd>(x: f64x8<S>, limit: f64, overflow_value: f64) -> [f64x8<S>; 2] {
    // Adding this leaves the biased exponent of 2^(k − 1) in the low bits. That is finite where 2^k is not.
    const ROUNDING_BIAS: f64 = 1.5 * TWO_TO_52 + 1022.0;
    let shifted = x.mul_add(LOG2_E, ROUNDING_BIAS);
    let k = shifted - ROUNDING_BIAS;
    let r = k.mul_add(-LN_2_LOW, k.mul_add(-LN_2_HIGH, x));
    let scale = f64x8::from_bits(shifted.to_bits() << 52);
    if x.abs().simd_le(limit.min(708.0)).all_true() {
        return [r, scale];
    }
    let (underflows, overflows, zero) = (x.simd_lt(-708.0), x.simd_gt(limit), splat(x, 0.0));
    [
        (underflows | overflows).select(zero, r),
        underflows.select(zero, overflows.select(splat(x, overflow_value), scale)),
    ]
}

/// The second stage of [`exp`].
#[inline(always)]
pub fn exp_reduced<S: Simd>([r, scale]: [f64x8<S>; 2]) -> f64x8<S> {
    const DOUBLED_EXP_COEFFICIENTS: [f64; 12] = {
        let (mut terms, mut n) = ([2.0; 12], 2);
        while n < 12 {
            terms[n] *= EXP_COEFFICIENTS[n - 2];
            n += 1;
        }
        terms
    };
    evaluate_polynomial(r, &DOUBLED_EXP_COEFFICIENTS) * scale
}

/// eˣ − 1
#[inline(always)]
pub fn exp_m1<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    x.abs().simd_lt(0.5 * LN_2).select(evaluate_polynomial(x, &EXP_COEFFICIENTS).mul_add(x * x, x), exp(x) - 1.0)
}

/// k ln 2 + ln(1 + f) for √½ ≤ 1 + f ≤ √2, by the series of 2 artanh(f / (2 + f)).
#[inline(always)]
fn reduced_ln<S: Simd>(k: f64x8<S>, f: f64x8<S>) -> f64x8<S> {
    const SERIES: [f64; 10] = {
        let (mut terms, mut n) = ([0.0; 10], 0);
        while n < 10 {
            terms[n] = 2.0 / (2 * n + 3) as f64;
            n += 1;
        }
        terms
    };
    let s = f / (f + 2.0);
    let square = s * s;
    let correction = s.mul_add(evaluate_polynomial(square, &SERIES).mul_add(square, -f), k * LN_2_LOW);
    k.mul_add(LN_2_HIGH, f + correction)
}

/// ln x for normal, positive, finite x.
#[inline(always)]
pub fn ln_unchecked<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const LOWER_BOUND_BITS: u64 = FRAC_1_SQRT_2.to_bits();
    let bits: u64x8<S> = x.to_bits() + (1f64.to_bits() - LOWER_BOUND_BITS);
    let k = f64x8::from_bits((bits >> 52) | TWO_TO_52.to_bits()) - (TWO_TO_52 + 1023.0);
    reduced_ln(k, f64x8::from_bits((bits & ((1 << 52) - 1)) + LOWER_BOUND_BITS) - 1.0)
}

/// ln x to 2 ulp.
#[inline(always)]
pub fn ln<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    let is_normal = x.simd_ge(f64::MIN_POSITIVE) & x.simd_le(f64::MAX);
    let value = ln_unchecked(x);
    if is_normal.all_true() {
        return value;
    }
    is_normal.select(value, f64x8::load_array(x.simd, ln_scalar_fallback(x.to_array())))
}

#[cold]
fn ln_scalar_fallback(values: [f64; 8]) -> [f64; 8] {
    values.map(|x| {
        if x == 0.0 {
            f64::NEG_INFINITY
        } else if x > 0.0 {
            x.ln()
        } else {
            f64::NAN
        }
    })
}

/// ln(1 + f) for −½ ≤ f ≤ 1.
#[inline(always)]
fn ln_1p_restricted<S: Simd>(f: f64x8<S>) -> f64x8<S> {
    let (high, low) = (f.simd_gt(SQRT_2 - 1.0), f.simd_lt(FRAC_1_SQRT_2 - 1.0));
    let k = high.select(splat(f, 1.0), low.select(splat(f, -1.0), splat(f, 0.0)));
    reduced_ln(k, high.select(f.mul_add(0.5, -0.5), low.select(f.mul_add(2.0, 1.0), f)))
}

/// ln(1 − eˣ), after Mächler (2012).
#[inline(always)]
pub fn ln_1m_exp<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    let near_zero = x.simd_gt(-LN_2);
    near_zero.select(ln(near_zero.select(-exp_m1(x), splat(x, 1.0))), ln_1p_restricted(-exp(x)))
}

/// max(x, 0), propagating NaN.
#[inline(always)]
pub fn positive_part<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    x.simd_lt(0.0).select(splat(x, 0.0), x)
}

/// ln(1 + eˣ)
#[inline(always)]
pub fn softplus<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    positive_part(x) + ln_1p_restricted(exp(-x.abs()))
}

/// Below this x, ln(1 + eˣ) is eˣ to rounding.
pub const MIN_SOFTPLUS_ARGUMENT: f64 = -40.0;

/// ln ln(1 + eˣ)
#[inline(always)]
pub fn ln_softplus<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    let is_linear = x.simd_lt(MIN_SOFTPLUS_ARGUMENT);
    is_linear.select(x, ln(softplus(is_linear.select(splat(x, 0.0), x))))
}

/// The derivative of [`ln_softplus`].
#[inline(always)]
pub fn ln_softplus_derivative<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    x.simd_lt(MIN_SOFTPLUS_ARGUMENT).select(splat(x, 1.0), logistic(x) / softplus(x))
}

/// 1 / (1 + e⁻ˣ)
#[inline(always)]
pub fn logistic<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    splat(x, 1.0) / (exp(-x) + 1.0)
}

/// Below this, Stirling's series is reached by the recurrence Γ(x + 1) = x Γ(x).
const MIN_STIRLING_ARGUMENT: f64 = 10.0;

/// ln Γ(x) for x ≥ 0, to 10⁻¹⁴ absolute or relative.
#[inline(always)]
pub fn ln_gamma<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const SERIES: [f64; 6] = [1.0 / 12.0, -1.0 / 360.0, 1.0 / 1260.0, -1.0 / 1680.0, 1.0 / 1188.0, -691.0 / 360_360.0];
    let is_small = x.simd_lt(MIN_STIRLING_ARGUMENT);
    // x (x + 1) … (x + 9), with the factors paired from both ends.
    let pair = x * (x + 9.0);
    let rising_factorial = pair * (pair + 8.0) * ((pair + 14.0) * (pair + 18.0)) * (pair + 20.0);
    let z = is_small.select(x + MIN_STIRLING_ARGUMENT, x);
    let inverse = splat(x, 1.0) / z;
    let series = evaluate_polynomial(inverse * inverse, &SERIES).mul_add(inverse, LN_SQRT_2PI - 0.5);
    let value = (z - 0.5).mul_add(ln_unchecked(z) - 1.0, series) - ln(is_small.select(rising_factorial, splat(x, 1.0)));
    x.simd_ge(0.0).select(value, splat(x, f64::NAN))
}

/// The derivative of ln Γ for x > 0.
#[inline(always)]
pub fn digamma<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    const SERIES: [f64; 6] = [1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0, -691.0 / 32_760.0];
    let is_small = x.simd_lt(MIN_STIRLING_ARGUMENT);
    // 1/x + … + 1/(x + 9) as one fraction, paired in the same way.
    let pair = x * (x + 9.0);
    let (mut numerator, mut denominator) = (splat(x, 1.0), pair);
    for shift in [8.0, 14.0, 18.0, 20.0] {
        numerator = numerator.mul_add(pair + shift, denominator);
        denominator *= pair + shift;
    }
    let recurrence = is_small.select(x.mul_add(2.0, 9.0) * numerator / denominator, splat(x, 0.0));
    let z = is_small.select(x + MIN_STIRLING_ARGUMENT, x);
    let inverse = splat(x, 1.0) / z;
    let value =
        ln_unchecked(z) - evaluate_polynomial(inverse * inverse, &SERIES).mul_add(inverse, 0.5) * inverse - recurrence;
    x.simd_gt(0.0).select(value, splat(x, f64::NAN))
}

/// Beyond this magnitude of ln a, the logarithm of a rising factorial is linear in ln a to rounding.
pub const MAX_LN_SHAPE: f64 = 200.0;
/// From this ln a on, a rising factorial uses Stirling's series, since a difference of ln Γ would cancel.
const MIN_ASYMPTOTIC_LN_SHAPE: f64 = 8.0;

/// e^`ln_a`, with `ln_a` clamped to ±[`MAX_LN_SHAPE`].
#[inline(always)]
fn exp_clamped<S: Simd>(ln_a: f64x8<S>) -> f64x8<S> {
    let is_extreme = ln_a.abs().simd_gt(MAX_LN_SHAPE);
    exp(is_extreme.select(splat(ln_a, MAX_LN_SHAPE).copysign(ln_a), ln_a))
}

/// ln(1 + x) for x ≥ 0.
#[inline(always)]
fn ln_1p<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    x.simd_le(1.0).select(ln_1p_restricted(x), ln(x + 1.0))
}

/// ln Γ(a + n) − ln Γ(a), for any ln a and n ≥ 0.
#[inline(always)]
pub fn ln_rising_factorial<S: Simd>(ln_a: f64x8<S>, n: f64x8<S>) -> f64x8<S> {
    let (a, is_large) = (exp_clamped(ln_a), ln_a.simd_gt(MIN_ASYMPTOTIC_LN_SHAPE));
    let mut value = ln_gamma(a + n) - ln_gamma(a) - positive_part(-ln_a - MAX_LN_SHAPE);
    if is_large.any_true() {
        let asymptotic = (a + n - 0.5) * ln_1p(n / a) + n * (ln_a - 1.0) - n / (a * (a + n) * 12.0);
        value = is_large.select(asymptotic, value);
    }
    n.simd_eq(0.0).select(n, value)
}

/// The derivative of [`ln_rising_factorial`] with respect to ln a.
#[inline(always)]
pub fn ln_rising_factorial_derivative<S: Simd>(ln_a: f64x8<S>, n: f64x8<S>) -> f64x8<S> {
    let (a, is_large) = (exp_clamped(ln_a), ln_a.simd_gt(MIN_ASYMPTOTIC_LN_SHAPE));
    let value = a * (digamma(a + n) - digamma(a));
    if !is_large.any_true() {
        return value;
    }
    let fraction = n / (a + n);
    is_large.select(a * ln_1p(n / a) + fraction * ((-fraction + 2.0) / (a * 12.0) + 0.5), value)
}

/// exp(x²) erfc(x) for x ≥ 0, in the form of Shepherd and Laframboise (1981).
#[inline(always)]
fn scaled_erfc<S: Simd>(x: f64x8<S>) -> f64x8<S> {
    /// From scripts/coefficients.py.
    const COEFFICIENTS: [f64; 24] = [
        1.2329951186255526,
        -0.1396211168405625,
        0.015379652102610162,
        0.0680970542546862,
        -0.10103906603585294,
        0.09373283499865172,
        -0.06633036582050367,
        0.0371675155318432,
        -0.01619773397992426,
        0.005031970032548695,
        -0.0007577737141838885,
        -0.00019925700412184815,
        0.0001506231178516207,
        -2.439811794207995e-05,
        -1.1225140354449658e-05,
        5.707239573693257e-06,
        2.980596055322769e-07,
        -8.218020654813044e-07,
        7.111912428010423e-08,
        1.0683442926744586e-07,
        -1.6357383982124768e-08,
        -1.2544825403855518e-08,
        1.5712153638319064e-09,
        9.655408225482863e-10,
    ];
    evaluate_polynomial(splat(x, 1.0) - splat(x, 8.0) / (x + 4.0), &COEFFICIENTS) / x.mul_add(2.0, 1.0)
}

/// The normal tail beyond |z|, as a factor and an exponent: factor × exp(exponent).
#[inline(always)]
fn factor_normal_tail<S: Simd>(z: f64x8<S>) -> (f64x8<S>, f64x8<S>) {
    (scaled_erfc(z.abs() * FRAC_1_SQRT_2) * 0.5, z * -0.5 * z)
}

/// The normal distribution function Φ.
#[inline(always)]
pub fn phi<S: Simd>(z: f64x8<S>) -> f64x8<S> {
    let (factor, exponent) = factor_normal_tail(z);
    let tail = factor * exp(exponent);
    z.simd_lt(0.0).select(tail, -tail + 1.0)
}

/// ln Φ(z)
#[inline(always)]
pub fn ln_phi<S: Simd>(z: f64x8<S>) -> f64x8<S> {
    let (factor, exponent) = factor_normal_tail(z);
    z.simd_lt(0.0).select(ln_unchecked(factor) + exponent, ln_1p_restricted(-factor * exp(exponent)))
}

/// φ(z) / Φ(z), the derivative of ln Φ.
#[inline(always)]
pub fn inverse_mills<S: Simd>(z: f64x8<S>) -> f64x8<S> {
    const INVERSE_SQRT_2PI: f64 = 0.398_942_280_401_432_7;
    let (factor, exponent) = factor_normal_tail(z);
    let (is_negative, gaussian) = (z.simd_lt(0.0), exp(exponent));
    is_negative.select(splat(z, 1.0), gaussian) * INVERSE_SQRT_2PI
        / is_negative.select(factor, (-factor).mul_add(gaussian, 1.0))
}
