//! The operations on a factorised matrix.

use std::iter::zip;

use crate::factorization::{Factorization, FactorizationKind, count_packed_entries, iter_packed_positions};
use crate::triangular::pad_length;

/// A function of a symmetric matrix A and of vectors, which are concatenated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// ln det A
    LnDeterminant,
    /// A⁻¹, packed.
    Inverse,
    /// xᵀ A x
    QuadraticForm,
    /// xᵀ A⁻¹ x
    InverseQuadraticForm,
    /// From a linear term g and noise e, the vector x = C g + C^½ e with C = (A⁻¹ + W)⁻¹, and then the log density of x
    /// under the covariance A plus the log Jacobian, without the constant.
    WhitenCovariance,
    /// From g and e, the vector x = C g + C^½ e with C = (A + W)⁻¹, and then the log Jacobian minus xᵀ (A + W) x / 2.
    WhitenPrecision,
    /// A draw of the last elements of a normal vector with mean 0 and covariance A. The input is its first
    /// `given_count` elements, then standard normal noise. It has no adjoint.
    DrawConditional {
        /// The number of elements that it conditions on.
        given_count: usize,
    },
    /// 1 if A is undefined or clearly not positive definite, else 0. It has no adjoint.
    IsIndefinite,
}

/// The padded vectors that an evaluation leaves for its adjoint.
#[derive(Default)]
pub struct Intermediates {
    /// L⁻¹ x or Lᵀ x of a quadratic form. In whitening, the standardised mean c = R⁻¹ Lᵀ g.
    pub(crate) projection: Vec<f64>,
    /// z = c + e
    pub(crate) standardized: Vec<f64>,
    /// u = R⁻ᵀ z
    pub(crate) solution: Vec<f64>,
}

impl Operation {
    /// The factorisation that it needs.
    pub fn factorization_kind(self) -> FactorizationKind {
        match self {
            Self::WhitenCovariance => FactorizationKind::ConditionalCovariance,
            Self::WhitenPrecision => FactorizationKind::ConditionalPrecision,
            Self::IsIndefinite => FactorizationKind::Jittered,
            _ => FactorizationKind::Plain,
        }
    }

    /// The number of input values besides the matrix and the curvatures.
    pub fn count_vector_inputs(self, dimension: usize) -> usize {
        match self {
            Self::LnDeterminant | Self::Inverse | Self::IsIndefinite => 0,
            Self::QuadraticForm | Self::InverseQuadraticForm | Self::DrawConditional { .. } => dimension,
            Self::WhitenCovariance | Self::WhitenPrecision => 2 * dimension,
        }
    }

    /// The number of outputs.
    pub fn count_outputs(self, dimension: usize) -> usize {
        match self {
            Self::LnDeterminant | Self::QuadraticForm | Self::InverseQuadraticForm | Self::IsIndefinite => 1,
            Self::Inverse => count_packed_entries(dimension),
            Self::WhitenCovariance | Self::WhitenPrecision => dimension + 1,
            Self::DrawConditional { given_count } => dimension - given_count,
        }
    }

    /// Writes the outputs, which are NaN unless the matrix is positive definite.
    pub fn evaluate(self, factors: &Factorization, vectors: &[f64], outputs: &mut [f64], state: &mut Intermediates) {
        let &Factorization { dimension, ref lower, ref inner, ln_factor_determinant, .. } = factors;
        let Intermediates { projection, standardized, solution } = state;
        match self {
            Self::IsIndefinite => outputs[0] = f64::from(!factors.is_valid && !factors.has_infinite_entry),
            _ if !factors.is_valid => outputs.fill(f64::NAN),
            Self::LnDeterminant => outputs[0] = 2.0 * ln_factor_determinant,
            Self::Inverse => {
                let inverse = factors.invert();
                zip(outputs, iter_packed_positions(dimension))
                    .for_each(|(output, position)| *output = inverse[position]);
            }
            Self::QuadraticForm => {
                lower.multiply_transposed(copy_padded(projection, vectors));
                outputs[0] = sum_squares(projection);
            }
            Self::InverseQuadraticForm => {
                lower.solve(copy_padded(projection, vectors));
                outputs[0] = sum_squares(projection);
            }
            Self::DrawConditional { given_count } => {
                lower.solve(copy_padded(projection, vectors));
                projection[given_count..dimension].copy_from_slice(&vectors[given_count..]);
                lower.multiply(projection);
                outputs.copy_from_slice(&projection[given_count..dimension]);
            }
            Self::WhitenCovariance | Self::WhitenPrecision => {
                let (linear_terms, noise) = vectors.split_at(dimension);
                let is_covariance = self == Self::WhitenCovariance;
                let inner = if is_covariance { inner } else { lower };
                copy_padded(projection, linear_terms);
                if is_covariance {
                    lower.multiply_transposed(projection);
                }
                inner.solve(projection);
                zip(copy_padded(standardized, noise), &*projection).for_each(|(value, mean)| *value += mean);
                inner.solve_transposed(copy_padded(solution, standardized));
                let squared_norm = sum_squares(if is_covariance { solution } else { standardized });
                outputs[dimension] = -0.5 * squared_norm - ln_factor_determinant;
                let mut effects = solution.clone();
                if is_covariance {
                    lower.multiply(&mut effects);
                }
                outputs[..dimension].copy_from_slice(&effects[..dimension]);
            }
        }
    }
}

/// Replaces `buffer` by `values` and their padding.
pub(crate) fn copy_padded<'a>(buffer: &'a mut Vec<f64>, values: &[f64]) -> &'a mut [f64] {
    values.clone_into(buffer);
    buffer.resize(pad_length(values.len()), 0.0);
    buffer
}

fn sum_squares(values: &[f64]) -> f64 {
    values.iter().map(|value| value * value).sum()
}
