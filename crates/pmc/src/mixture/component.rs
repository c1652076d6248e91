//! One component of a mixture.

use std::iter::zip;

use essaim_math::columns::{self, MatrixStructure};
use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::matrix::{self, Matrix};
use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{Lanes, Mask, SimdLevel, Stream};
use serde::{Deserialize, Serialize};

use super::discrete_logistic;
use super::layout::Layout;
use super::responsibilities::ComponentTerm;

/// With z from the radial distribution, the dense coordinates are `center` + Lz, and the conditional coordinates have
/// mean `center` + `coefficients`ᵀz.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Component {
    pub weight: f64,
    /// Whether it was initialized at a mode. Such a component is retained until its mass is known to be negligible.
    pub is_mode_component: bool,
    /// In the order of the layout's coordinates.
    pub center: Vec<f64>,
    /// Regression coefficients: one column for each conditional coordinate.
    pub coefficients: Matrix,
    /// The standard deviations of the conditional coordinates, given z.
    pub std_devs: Vec<f64>,
    /// Lᵀ, its inverse, and the inverse of L.
    upper_factor: Matrix,
    inverse_upper_factor: Matrix,
    inverse_lower_factor: Matrix,
    log_normalizer: f64,
}

impl Component {
    /// `lower_factor` is L. The centers of discrete coordinates are clamped to their bounds.
    pub fn new(
        layout: &Layout,
        mut center: Vec<f64>,
        lower_factor: &Matrix,
        coefficients: Matrix,
        mut std_devs: Vec<f64>,
    ) -> Self {
        let continuous_count = layout.continuous_count();
        let (normal_std_devs, discrete_std_devs) = std_devs.split_at_mut(continuous_count - layout.dense_count);
        let discrete_parameters = zip(&mut center[continuous_count..], discrete_std_devs);
        for ((mean, std_dev), &(lower_bound, upper_bound)) in zip(discrete_parameters, &layout.discrete_bounds) {
            *mean = mean.clamp(lower_bound, upper_bound);
            *std_dev = std_dev.max(discrete_logistic::MIN_STD_DEV);
        }
        let log_determinant: f64 =
            lower_factor.diagonal().iter().chain(&*normal_std_devs).map(|scale| scale.ln()).sum();
        let log_normalizer = -log_determinant - LN_SQRT_2PI * normal_std_devs.len() as f64;
        let inverse_lower_factor = matrix::invert_lower(lower_factor);
        Self {
            weight: 1.0,
            is_mode_component: false,
            center,
            coefficients,
            std_devs,
            upper_factor: lower_factor.transpose(),
            inverse_upper_factor: inverse_lower_factor.transpose(),
            inverse_lower_factor,
            log_normalizer,
        }
    }

    /// L
    pub fn lower_factor(&self) -> Matrix {
        self.upper_factor.transpose()
    }

    pub fn is_finite(&self) -> bool {
        let sum =
            self.log_normalizer + self.inverse_upper_factor.sum() + self.upper_factor.sum() + self.coefficients.sum();
        sum.is_finite() && self.center.iter().chain(&self.std_devs).all(|value| value.is_finite())
    }

    /// Writes draws to the `lanes` of `point`. `noise` holds z, then a standard normal variate for each continuous
    /// conditional coordinate. `offsets` is a scratch buffer.
    pub(super) fn transform_noise(
        &self,
        layout: &Layout,
        (noise, offsets): (&[Lanes], &mut [Lanes]),
        lanes: Mask,
        point: &mut [Lanes],
        stream: &mut Stream,
    ) {
        let (dense_count, continuous_count) = (layout.dense_count, layout.continuous_count());
        columns::multiply_transposed(&mut offsets[..dense_count], &self.upper_factor, MatrixStructure::Upper, noise);
        columns::multiply_transposed(&mut offsets[dense_count..], &self.coefficients, MatrixStructure::Full, noise);
        for (position, &coordinate) in layout.coordinates.iter().enumerate() {
            let mut value = offsets[position] + self.center[position];
            if position >= continuous_count {
                let std_dev = self.std_devs[position - dense_count];
                let bounds = layout.discrete_bounds[position - continuous_count];
                for lane in lanes.lanes() {
                    value[lane] = discrete_logistic::draw_variate(value[lane], std_dev, bounds, stream);
                }
            } else if position >= dense_count {
                value = value + noise[position] * self.std_devs[position - dense_count];
            }
            point[coordinate] = if lanes == Mask::ALL { value } else { lanes.select(value, point[coordinate]) };
        }
    }

    /// Writes this component's term of the gradient of the mixture's log density, and overwrites `whitened`. Discrete
    /// coordinates are approximated as normal, which is accurate enough for an optimizer or a proposal.
    pub(super) fn write_gradient(&self, term: &ComponentTerm, whitened: &mut [Lanes], gradient: &mut [Lanes]) {
        let dense_count = self.upper_factor.nrows();
        let (z, residuals) = whitened.split_at_mut(dense_count);
        columns::scale(z, -term.precision_weight);
        for (column, (residual, std_dev)) in zip(&*residuals, &self.std_devs).enumerate() {
            let mean_derivative = *residual * term.responsibility * std_dev.recip();
            gradient[dense_count + column] = -mean_derivative;
            zip(&mut *z, self.coefficients.column(column))
                .for_each(|(z, &coefficient)| *z = *z + mean_derivative * coefficient);
        }
        let dense_gradient = &mut gradient[..dense_count];
        columns::multiply_transposed(dense_gradient, &self.inverse_lower_factor, MatrixStructure::Lower, z);
    }

    /// Returns the term of the log density that depends on the conditional coordinate at `position`.
    pub fn evaluate_conditional(&self, layout: &Layout, position: usize, point: &[Lanes], whitened: &[Lanes]) -> Lanes {
        let residual = whitened[position];
        let Some(discrete_index) = position.checked_sub(layout.continuous_count()) else {
            return residual * residual * -0.5;
        };
        let value = &point[layout.coordinates[position]];
        let std_dev = self.std_devs[position - layout.dense_count];
        let bounds = layout.discrete_bounds[discrete_index];
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            discrete_logistic::log_pmf(simd, value, residual.load(simd) * std_dev, std_dev, bounds).into()
        })
    }

    /// Writes z and the standardized residuals of the conditional coordinates to `whitened`. Returns |z|², and the log
    /// density without its radial term. `offsets` is a scratch buffer.
    #[inline(always)]
    pub(super) fn whiten_point<S: Simd>(
        &self,
        simd: S,
        layout: &Layout,
        point: &[Lanes],
        (offsets, whitened): (&mut [Lanes], &mut [Lanes]),
    ) -> (f64x8<S>, f64x8<S>) {
        let (dense_count, continuous_count) = (layout.dense_count, layout.continuous_count());
        for ((offset, &coordinate), &center) in zip(zip(&mut *offsets, &layout.coordinates), &self.center) {
            offset.store(point[coordinate].load(simd) - center);
        }
        let (z, residuals) = whitened.split_at_mut(dense_count);
        columns::multiply_transposed(z, &self.inverse_upper_factor, MatrixStructure::Upper, offsets);
        let mut squared_distance = f64x8::splat(simd, 0.0);
        for z in &*z {
            squared_distance = z.load(simd).mul_add(z.load(simd), squared_distance);
        }
        let mut log_nonradial = f64x8::splat(simd, self.log_normalizer);
        if !residuals.is_empty() {
            columns::multiply_transposed(residuals, &self.coefficients, MatrixStructure::Full, z);
        }
        for ((position, residual), &std_dev) in zip(zip(dense_count.., residuals), &self.std_devs) {
            let offset = offsets[position].load(simd) - residual.load(simd);
            let standardized = offset * std_dev.recip();
            residual.store(standardized);
            log_nonradial += if position < continuous_count {
                standardized * standardized * -0.5
            } else {
                let value = &point[layout.coordinates[position]];
                let bounds = layout.discrete_bounds[position - continuous_count];
                discrete_logistic::log_pmf(simd, value, offset, std_dev, bounds)
            };
        }
        (squared_distance, log_nonradial)
    }
}
