//! The radial distribution of every component. It is a scale mixture of three *layers*: a normal, a Student t, and a
//! wide defensive Student t that bounds the weights.

use std::f64::consts::{LN_2, PI};

use essaim_math::Stream;
use essaim_math::fearless_simd::f64x8;
use essaim_math::fearless_simd::prelude::*;
use essaim_math::vector::{exp, ln_unchecked, splat};
use serde::{Deserialize, Serialize};

/// The normal, Student and defensive layers, in that order.
pub(crate) const LAYER_COUNT: usize = 3;
const INITIAL_LAYER_WEIGHTS: [f64; LAYER_COUNT] = [0.8, 0.15, 0.05];
/// The Student layer has this many more degrees of freedom than the dimension, rounded down to an even number. Its
/// scale then varies about as much as the radius of the normal layer.
const EXTRA_DEGREES_OF_FREEDOM: usize = 6;
/// The squared scale of the defensive layer, which has two degrees of freedom.
const DEFENSIVE_SQUARED_SCALE: f64 = 2.25;
/// Larger and NaN distances are replaced by this, so that their logarithm is finite.
const MAX_SQUARED_DISTANCE: f64 = 1e300;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RadialDistribution {
    pub layer_weights: [f64; LAYER_COUNT],
    dimension: f64,
    /// Of the Student layer.
    degrees_of_freedom: f64,
    log_normalizers: [f64; LAYER_COUNT],
}

/// The radial density at one group of distances.
pub(super) struct RadialDensity<S: Simd> {
    /// The log density of the defensive layer. The ratio of another layer to it cannot overflow.
    pub log_scale: f64x8<S>,
    /// Each layer's term of the density, relative to that.
    pub layers: [f64x8<S>; LAYER_COUNT],
    /// The sum of the terms, each times its expected precision: a point's weight in EM for Student t distributions.
    pub precision_weight: f64x8<S>,
}

impl RadialDistribution {
    pub fn new(dimension: usize) -> Self {
        let half_dimension = dimension as f64 / 2.0;
        let compute_log_normalizer = |half_df: usize, squared_scale: f64| {
            let log_product: f64 = (1..half_df).map(|k| (1.0 + half_dimension / k as f64).ln()).sum();
            let log_gamma_ratio = log_product + ln_half_factorial(dimension);
            log_gamma_ratio - half_dimension * (2.0 * half_df as f64 * PI * squared_scale).ln()
        };
        let half_df = (dimension + EXTRA_DEGREES_OF_FREEDOM) / 2;
        Self {
            layer_weights: INITIAL_LAYER_WEIGHTS,
            dimension: dimension as f64,
            degrees_of_freedom: 2.0 * half_df as f64,
            log_normalizers: [
                -half_dimension * (2.0 * PI).ln(),
                compute_log_normalizer(half_df, 1.0),
                compute_log_normalizer(1, DEFENSIVE_SQUARED_SCALE),
            ],
        }
    }

    /// Draws the factor that turns a standard normal vector into a draw of this distribution.
    pub(super) fn draw_scale(&self, stream: &mut Stream) -> f64 {
        let uniform = stream.uniform();
        if uniform < self.layer_weights[0] {
            1.0
        } else if uniform < self.layer_weights[0] + self.layer_weights[1] {
            let half_df = 0.5 * self.degrees_of_freedom;
            half_df.sqrt() * (-0.5 * stream.ln_gamma(half_df)).exp()
        } else {
            (DEFENSIVE_SQUARED_SCALE / stream.exponential()).sqrt()
        }
    }

    /// The expectation of a point's precision weight.
    pub fn mean_precision(&self) -> f64 {
        self.layer_weights[0] + self.layer_weights[1] + self.layer_weights[2] / DEFENSIVE_SQUARED_SCALE
    }

    #[inline(always)]
    pub(super) fn evaluate_layers<S: Simd>(&self, squared_distance: f64x8<S>) -> RadialDensity<S> {
        let max_square = splat(squared_distance, MAX_SQUARED_DISTANCE);
        let square = squared_distance.simd_lt(MAX_SQUARED_DISTANCE).select(squared_distance, max_square);
        let student_base = square.mul_add(self.degrees_of_freedom.recip(), 1.0);
        let student_exponent = 0.5 * (self.degrees_of_freedom + self.dimension);
        let defensive_base = square.mul_add(0.5 / DEFENSIVE_SQUARED_SCALE, 1.0);
        let defensive_exponent = 0.5 * (2.0 + self.dimension);

        let log_normal = square.mul_add(-0.5, self.log_normalizers[0]);
        let log_student = ln_unchecked(student_base).mul_add(-student_exponent, self.log_normalizers[1]);
        let log_scale = ln_unchecked(defensive_base).mul_add(-defensive_exponent, self.log_normalizers[2]);
        let layers = [
            exp(log_normal - log_scale) * self.layer_weights[0],
            exp(log_student - log_scale) * self.layer_weights[1],
            splat(square, self.layer_weights[2]),
        ];
        let student_precision = layers[1] * (2.0 * student_exponent / self.degrees_of_freedom) / student_base;
        let defensive_precision = layers[2] * (defensive_exponent / DEFENSIVE_SQUARED_SCALE) / defensive_base;
        RadialDensity { log_scale, layers, precision_weight: layers[0] + student_precision + defensive_precision }
    }
}

/// ln Γ(1 + n/2)
fn ln_half_factorial(n: usize) -> f64 {
    let odd_term = if n % 2 == 1 { 0.5 * PI.ln() - LN_2 } else { 0.0 };
    odd_term + (2..=n).rev().step_by(2).map(|k| (0.5 * k as f64).ln()).sum::<f64>()
}
