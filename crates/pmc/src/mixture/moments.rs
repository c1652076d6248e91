//! Initial components, by moment matching on unweighted points.

use std::iter::zip;

use essaim_math::LANES;
use essaim_math::matrix::{self, Matrix, Vector};

use super::component::Component;
use super::layout::Layout;
use crate::particles::{Moments, ParticleSet};

/// The standard deviation of a coordinate that is constant in the sample.
pub(crate) const FALLBACK_STD_DEV: f64 = 1.0;
/// Keeps the correlation matrix positive definite.
const MAX_CORRELATION_FACTOR: f64 = 1.0 - 1e-14;
/// The minimum fraction of a conditional coordinate's variance that the regression leaves unexplained.
const MIN_RESIDUAL_VARIANCE: f64 = 0.01;

impl Component {
    /// A component with independent coordinates. `moments` is indexed by the target's coordinates.
    pub fn from_marginals(layout: &Layout, moments: &Moments) -> Self {
        let mut dense_std_devs = layout.gather_values(&moments.std_devs);
        let conditional_std_devs = dense_std_devs.split_off(layout.dense_count);
        let lower_factor = Matrix::from_diagonal(&Vector::from_vec(dense_std_devs));
        let coefficients = Matrix::zeros(layout.dense_count, conditional_std_devs.len());
        Self::new(layout, layout.gather_values(&moments.means), &lower_factor, coefficients, conditional_std_devs)
    }

    /// The component with the moments of `points`. Correlations are shrunk according to the sample size.
    pub fn from_particles(layout: &Layout, points: &ParticleSet) -> Self {
        let Moments { means, std_devs } = points.compute_moments(FALLBACK_STD_DEV);
        let (sample_size, dense_count) = (points.particle_count() as f64, layout.dense_count);
        let standardize_columns = |coordinates: &[usize]| {
            Matrix::from_fn(points.particle_count(), coordinates.len(), |index, column| {
                let coordinate = coordinates[column];
                let offset = points.group(index / LANES)[coordinate][index % LANES] - means[coordinate];
                offset / (std_devs[coordinate] * sample_size.sqrt())
            })
        };
        let dense_columns = standardize_columns(layout.dense_coordinates());
        let conditional_columns = standardize_columns(&layout.coordinates[dense_count..]);

        let correlations = shrink_correlations(dense_columns.transpose() * &dense_columns, sample_size);
        let mut lower_factor =
            matrix::cholesky(correlations).unwrap_or_else(|| Matrix::identity(dense_count, dense_count));
        let mut coefficients = dense_columns.transpose() * conditional_columns;
        lower_factor.solve_lower_triangular_unchecked_mut(&mut coefficients);

        let std_devs = layout.gather_values(&std_devs);
        zip(lower_factor.row_iter_mut(), &std_devs).for_each(|(mut row, &std_dev)| row *= std_dev);
        let mut residual_std_devs = Vec::with_capacity(layout.conditional_count());
        for (mut column, &std_dev) in zip(coefficients.column_iter_mut(), &std_devs[dense_count..]) {
            let explained_variance = column.norm_squared();
            let shrinkage_factor = (1.0 - dense_count as f64 / sample_size / explained_variance).max(0.0);
            column *= shrinkage_factor * std_dev;
            let residual_variance = 1.0 - shrinkage_factor * shrinkage_factor * explained_variance;
            residual_std_devs.push(std_dev * residual_variance.max(MIN_RESIDUAL_VARIANCE).sqrt());
        }
        Self::new(layout, layout.gather_values(&means), &lower_factor, coefficients, residual_std_devs)
    }
}

/// Shrinks toward the identity (Ledoit and Wolf 2004), with the variance that a correlation has under normality.
fn shrink_correlations(mut correlations: Matrix, sample_size: f64) -> Matrix {
    correlations.fill_diagonal(0.0);
    let variance_sum = correlations.iter().map(|r| (1.0 - r * r).powi(2)).sum::<f64>() - correlations.nrows() as f64;
    let shrinkage_factor = 1.0 - variance_sum / sample_size / correlations.norm_squared();
    correlations *= if shrinkage_factor > 0.0 { shrinkage_factor.min(MAX_CORRELATION_FACTOR) } else { 0.0 };
    correlations.fill_diagonal(1.0);
    correlations
}
