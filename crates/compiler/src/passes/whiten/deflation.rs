//! Corrects an incomplete factor in the few directions where it is far from the true precision.
//!
//! With crossed effects those are the means of each set of effects, which trade off against each other and the intercept.

use essaim_math::matrix::{self, Matrix};
use essaim_math::{LANES, Lanes, Stream};

use super::density::{TransformState, WhitenedDensity};
use crate::gaussian::{GaussianOperation, LowRankUpdate};

/// The dimensions of the subspaces that are tried, until one has more directions than need a correction.
const SUBSPACE_DIMENSIONS: [usize; 2] = [LANES, 4 * LANES];
const ITERATION_COUNT: usize = 10;
/// The distance over which the gradient is differenced, in standard deviations of the approximation.
const PROBE_DISTANCE: f64 = 0.5;
/// A whitened precision within this factor of 1 is not worth the cost of correcting it.
const EIGENVALUE_CUTOFF: f64 = 2.2;
/// Below this the density is not concave, or is flat to rounding error.
const MIN_EIGENVALUE: f64 = 1e-6;

/// Returns the matrix that whitens the directions of extreme curvature at the hyperparameters of `point`, if any.
pub fn find_correction(
    density: &mut WhitenedDensity,
    operation: &GaussianOperation,
    point: &[Lanes],
    stream: &mut Stream,
) -> Option<LowRankUpdate> {
    let (effect_count, mut state, mut point) = (density.effect_count, TransformState::new(operation), point.to_vec());
    let [mut initial_gradient, mut gradient] = [(); 2].map(|()| vec![Lanes::ZERO; density.continuous_count]);
    point[..effect_count].fill(Lanes::ZERO);
    density.evaluate(&mut state, &point, &mut initial_gradient);
    let mut multiply_by_precision = |basis: &Matrix| {
        let mut product = basis.clone();
        for first_column in (0..basis.ncols()).step_by(LANES) {
            for (row, noise) in point[..effect_count].iter_mut().enumerate() {
                *noise = Lanes::from_fn(|lane| PROBE_DISTANCE * basis[(row, first_column + lane)]);
            }
            density.evaluate(&mut state, &point, &mut gradient);
            for (row, lane) in (0..LANES).flat_map(|lane| (0..effect_count).map(move |row| (row, lane))) {
                product[(row, first_column + lane)] =
                    (initial_gradient[row][lane] - gradient[row][lane]) / PROBE_DISTANCE;
            }
        }
        product
    };
    let mut correction = None;
    for dimension in SUBSPACE_DIMENSIONS.into_iter().filter(|&dimension| dimension < effect_count) {
        // Subspace iteration on the difference of the whitened precision from the identity.
        let mut basis = matrix::orthonormalize(Matrix::from_fn(effect_count, dimension, |_, _| stream.uniform() - 0.5));
        for _ in 0..ITERATION_COUNT {
            basis = matrix::orthonormalize(multiply_by_precision(&basis) - basis);
        }
        let projected = basis.tr_mul(&multiply_by_precision(&basis));
        let (values, vectors) = matrix::decompose_symmetric((&projected + projected.transpose()) * 0.5)?;
        let retained: Vec<usize> = (0..dimension).filter(|&index| needs_correction(values[index])).collect();
        let right = basis * vectors.select_columns(&retained);
        let left =
            &right * Matrix::from_diagonal(&values.select_rows(&retained).map(|value| value.sqrt().recip() - 1.0));
        correction = (!retained.is_empty()).then_some(LowRankUpdate { left, right });
        if retained.len() < dimension {
            break;
        }
    }
    correction
}

fn needs_correction(eigenvalue: f64) -> bool {
    eigenvalue > MIN_EIGENVALUE && eigenvalue.ln().abs() > EIGENVALUE_CUTOFF.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn corrects_only_positive_eigenvalues_far_from_one() {
        assert_eq!([-1.0, 0.01, 0.7, 1.5, 3.0].map(needs_correction), [false, true, false, false, true]);
    }
}
