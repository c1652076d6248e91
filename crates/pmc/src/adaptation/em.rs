//! One step of weighted EM (Cappé et al. 2008), in each component's whitened coordinates.
//!
//! Two techniques let a few hundred draws improve a fit in dozens of dimensions. The mixture's moments are known, so
//! they serve as a control variate, and the sampling noise vanishes as the fit becomes exact. And each update is shrunk
//! by the fraction of it that noise explains (James and Stein 1961).

use std::iter::zip;

use essaim_math::matrix::{self, Matrix, Vector};
use essaim_math::{Lanes, Mask, columns};

use super::sample_history::WeightedSample;
use crate::Mixture;
use crate::mixture::{Component, ComponentTerm, Layout, Responsibilities};

/// The effective sample size of a component's current parameters, as a prior.
const PRIOR_ESS: f64 = 3.0;
/// A draw with less mass in a component is omitted from its statistics.
const NEGLIGIBLE_MASS: f64 = 1e-9;
/// The control variate cannot reduce a component's mass below this fraction of the direct estimate.
const MIN_MASS_FRACTION: f64 = 0.25;
/// A component's ESS is at most this multiple of its mass times the sample's ESS.
const MAX_COMPONENT_ESS_RATIO: f64 = 4.0;
/// An update with a smaller step size is skipped.
const MIN_STEP_SIZE: f64 = 0.01;
/// The multiples of the step size that are tried until the covariance is positive definite.
const BACKTRACKING_FACTORS: [f64; 3] = [1.0, 0.5, 0.2];
/// A control variate can overshoot, so it may remove at most this fraction of the variance in any direction.
const MAX_CONTROLLED_VARIANCE_REDUCTION: f64 = 0.8;
/// The minimum ratio of a conditional coordinate's new variance to its current one.
const MIN_CONDITIONAL_VARIANCE_RATIO: f64 = 0.05;

/// Updates the parameters of every component, except its weight. Returns the estimated target mass of each.
pub(super) fn update_components(
    mixture: &mut Mixture,
    sample: &WeightedSample,
    uses_control_variate: bool,
) -> Vec<f64> {
    let statistics = accumulate_statistics(mixture, sample, uses_control_variate);
    let mean_precision = mixture.radial.mean_precision();
    let mut masses = Vec::with_capacity(statistics.len());
    for (component, statistics) in zip(&mut mixture.components, statistics) {
        let control_mass = if uses_control_variate { component.weight } else { 0.0 };
        let direct_mass = statistics.mass.sum();
        let mass = (control_mass + statistics.excess_mass.sum()).max(MIN_MASS_FRACTION * direct_mass);
        let ess =
            (direct_mass.powi(2) / statistics.squared_mass.sum()).min(MAX_COMPONENT_ESS_RATIO * mass * sample.ess);
        let estimator =
            UpdateEstimator::new(&statistics, mixture.layout.dense_count, mass, control_mass, mean_precision);
        let updated = estimator
            .estimate_update(ess / (ess + PRIOR_ESS))
            .map(|update| update.apply_to(component, &mixture.layout));
        if let Some(updated) = updated.filter(Component::is_finite) {
            *component = updated;
        }
        masses.push(if mass.is_finite() { mass } else { component.weight });
    }
    masses
}

/// The E step.
fn accumulate_statistics(
    mixture: &Mixture,
    sample: &WeightedSample,
    uses_control_variate: bool,
) -> Vec<SufficientStatistics> {
    let layout = &mixture.layout;
    let mut statistics: Vec<_> = mixture.components.iter().map(|_| SufficientStatistics::new(layout)).collect();
    let mut responsibilities = Responsibilities::new(mixture);
    let mut regressors = vec![Lanes::splat(1.0); layout.dense_count + 1];
    let uniform_weight = (sample.points.particle_count() as f64).recip();
    for (group, &weight) in sample.weights.iter().enumerate() {
        let log_density = mixture.compute_responsibilities(sample.points.group(group), &mut responsibilities);
        let mut control_ratio = [Lanes::ZERO];
        if uses_control_variate {
            control_ratio[0] = log_density - sample.log_proposal[group];
            columns::exp(&mut control_ratio);
        }
        let excess_weight = weight - control_ratio[0] * uniform_weight;
        for (index, (statistics, term)) in zip(&mut statistics, &responsibilities.terms).enumerate() {
            statistics.add_group(weight, excess_weight, term, responsibilities.whitened(index), &mut regressors);
        }
    }
    statistics
}

/// A component's weighted sums.
struct SufficientStatistics {
    /// The target's mass in the component, and the sum of its squared terms.
    mass: Lanes,
    squared_mass: Lanes,
    /// The mass minus that of the control variate.
    excess_mass: Lanes,
    /// The unnormalized sampling variances of a first and of a second moment.
    first_moment_variance: Lanes,
    second_moment_variance: Lanes,
    /// The packed lower triangle of the outer product of (1, z).
    products: Vec<Lanes>,
    /// For each conditional coordinate, its residual times (1, z), then its squared residual.
    residual_products: Vec<Lanes>,
}

impl SufficientStatistics {
    fn new(layout: &Layout) -> Self {
        let regressor_count = layout.dense_count + 1;
        Self {
            mass: Lanes::ZERO,
            squared_mass: Lanes::ZERO,
            excess_mass: Lanes::ZERO,
            first_moment_variance: Lanes::ZERO,
            second_moment_variance: Lanes::ZERO,
            products: vec![Lanes::ZERO; regressor_count * (regressor_count + 1) / 2],
            residual_products: vec![Lanes::ZERO; (regressor_count + 1) * layout.conditional_count()],
        }
    }

    /// `regressors` is a scratch buffer for (1, z), whose first element is already 1.
    fn add_group(
        &mut self,
        weight: Lanes,
        excess_weight: Lanes,
        term: &ComponentTerm,
        whitened: &[Lanes],
        regressors: &mut [Lanes],
    ) {
        let (mass, excess_mass) = (weight * term.responsibility, excess_weight * term.responsibility);
        let is_significant = Mask::from_fn(|lane| mass[lane] + excess_mass[lane].abs() > NEGLIGIBLE_MASS);
        if !is_significant.any() {
            return;
        }
        let [mass, excess_mass, precision] = [mass, excess_mass, excess_weight * term.precision_weight]
            .map(|value| is_significant.select(value, Lanes::ZERO));
        self.mass = self.mass + mass;
        self.squared_mass = self.squared_mass + mass * mass;
        self.excess_mass = self.excess_mass + excess_mass;

        let dense_count = regressors.len() - 1;
        let mean_square =
            if dense_count == 0 { Lanes::splat(1.0) } else { term.squared_distance * (dense_count as f64).recip() };
        self.first_moment_variance = self.first_moment_variance + precision * precision * mean_square;
        self.second_moment_variance =
            self.second_moment_variance + (precision * mean_square) * (precision * mean_square);

        regressors[1..].copy_from_slice(&whitened[..dense_count]);
        columns::add_outer_product(&mut self.products, precision, regressors);
        for (sums, &residual) in zip(self.residual_products.chunks_mut(dense_count + 2), &whitened[dense_count..]) {
            let weighted_residual = precision * residual;
            zip(&mut *sums, &*regressors).for_each(|(sum, &regressor)| *sum = *sum + weighted_residual * regressor);
            sums[dense_count + 1] = sums[dense_count + 1] + weighted_residual * residual;
        }
    }

    fn get_product(&self, row: usize, column: usize) -> f64 {
        let (row, column) = (row.max(column), row.min(column));
        self.products[row * (row + 1) / 2 + column].sum()
    }
}

/// Returns the fraction of the sum of squares of `estimates` that a sampling `variance` does not explain.
fn compute_shrinkage_factor<'a>(estimates: impl IntoIterator<Item = &'a f64>, variance: f64) -> f64 {
    let (estimate_count, square_sum) =
        estimates.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value * value));
    (1.0 - estimate_count * variance / square_sum).max(0.0)
}

/// The M step of one component.
struct UpdateEstimator<'a> {
    statistics: &'a SufficientStatistics,
    dense_count: usize,
    mass: f64,
    /// The known mass of the control variate, and its known sum of precision weights.
    control_mass: f64,
    control_precision: f64,
    precision_sum: f64,
    mean_variance: f64,
}

impl<'a> UpdateEstimator<'a> {
    fn new(
        statistics: &'a SufficientStatistics,
        dense_count: usize,
        mass: f64,
        control_mass: f64,
        mean_precision: f64,
    ) -> Self {
        let control_precision = control_mass * mean_precision;
        let precision_sum = statistics.get_product(0, 0) + control_precision;
        let mean_variance = statistics.first_moment_variance.sum() / (precision_sum * precision_sum);
        Self { statistics, dense_count, mass, control_mass, control_precision, precision_sum, mean_variance }
    }

    /// `max_step_size` is the largest fraction of the full update that is applied.
    fn estimate_update(&self, max_step_size: f64) -> Option<ComponentUpdate> {
        if !(self.precision_sum > 0.0 && max_step_size > MIN_STEP_SIZE) {
            return None;
        }
        let mean = Vector::from_fn(self.dense_count, |i, _| self.statistics.get_product(i + 1, 0) / self.precision_sum);
        let shift = &mean * (max_step_size * compute_shrinkage_factor(&mean, self.mean_variance));
        let covariance_change = self.estimate_covariance_change(&mean, &shift);
        let (lower_factor, step_size) = self.factorize_covariance(&covariance_change, max_step_size)?;
        let conditional = self.estimate_conditional_update(&mean, &lower_factor, step_size);
        Some(ComponentUpdate { shift, lower_factor, conditional })
    }

    /// Returns the shrunk scatter matrix about the new center `shift`, minus the identity.
    fn estimate_covariance_change(&self, mean: &Vector, shift: &Vector) -> Matrix {
        let Self { statistics, dense_count, mass, control_mass, precision_sum, .. } = *self;
        let offset = mean - shift;
        let mut change = Matrix::from_fn(dense_count, dense_count, |i, j| {
            let diagonal_term = if i == j { control_mass - mass } else { 0.0 };
            let centering_term = precision_sum * (offset[i] * offset[j] - mean[i] * mean[j]);
            (statistics.get_product(i + 1, j + 1) + diagonal_term + centering_term) / mass
        });
        let isotropic_change = change.trace() / dense_count.max(1) as f64;
        let diagonal_changes = change.diagonal().add_scalar(-isotropic_change);
        change.fill_diagonal(0.0);

        // A finer part is shrunk at least as much as a coarser one, which keeps the result positive definite.
        let variance = statistics.second_moment_variance.sum() / (mass * mass);
        let off_diagonal_factor = compute_shrinkage_factor(&change, variance * (1.0 - (dense_count as f64).recip()));
        let diagonal_factor = compute_shrinkage_factor(&diagonal_changes, 2.0 * variance).max(off_diagonal_factor);
        let isotropic_factor =
            compute_shrinkage_factor(&[isotropic_change], variance * 2.0 / dense_count as f64).max(diagonal_factor);
        change *= off_diagonal_factor;
        change.set_diagonal(&(diagonal_changes * diagonal_factor).add_scalar(isotropic_change * isotropic_factor));
        change
    }

    /// Returns the Cholesky factor of the new covariance, and the step size at which it is positive definite.
    fn factorize_covariance(&self, change: &Matrix, max_step_size: f64) -> Option<(Matrix, f64)> {
        let max_reduction = if self.control_mass > 0.0 { MAX_CONTROLLED_VARIANCE_REDUCTION } else { 1.0 };
        let build_identity = || Matrix::identity(self.dense_count, self.dense_count);
        BACKTRACKING_FACTORS.into_iter().find_map(|factor| {
            let step_size = factor * max_step_size;
            matrix::cholesky(change * step_size + build_identity() * max_reduction)?;
            Some((matrix::cholesky(change * step_size + build_identity())?, step_size))
        })
    }

    fn estimate_conditional_update(
        &self,
        dense_mean: &Vector,
        lower_factor: &Matrix,
        step_size: f64,
    ) -> ConditionalUpdate {
        let Self { dense_count, mass, control_precision, precision_sum, mean_variance, .. } = *self;
        let sums: Vec<&[Lanes]> = self.statistics.residual_products.chunks(dense_count + 2).collect();
        let means = Vector::from_fn(sums.len(), |j, _| sums[j][0].sum() / precision_sum);
        let mut coefficients = Matrix::from_fn(dense_count, sums.len(), |i, j| {
            (sums[j][i + 1].sum() - precision_sum * means[j] * dense_mean[i]) / mass
        });
        lower_factor.solve_lower_triangular_unchecked_mut(&mut coefficients);
        for mut row in coefficients.row_iter_mut() {
            row *= step_size * compute_shrinkage_factor(&row, mean_variance);
        }
        let shifts = &means * (step_size * compute_shrinkage_factor(&means, mean_variance));

        let variance_changes = Vector::from_fn(sums.len(), |j, _| {
            let mean_square = (sums[j][dense_count + 1].sum() + control_precision) / precision_sum;
            let explained = shifts[j] * (2.0 * means[j] - shifts[j]) + coefficients.column(j).norm_squared();
            mean_square - explained - 1.0
        });
        let isotropic_change = variance_changes.sum() / sums.len() as f64;
        let deviations = variance_changes.add_scalar(-isotropic_change);
        let shrinkage_factor = compute_shrinkage_factor(&deviations, 2.0 * mean_variance);
        let variance_ratios = deviations.map(|deviation| {
            (1.0 + step_size * (isotropic_change + shrinkage_factor * deviation)).max(MIN_CONDITIONAL_VARIANCE_RATIO)
        });
        ConditionalUpdate { shifts, coefficients, variance_ratios }
    }
}

/// A component's new parameters, in its current whitened coordinates.
struct ComponentUpdate {
    shift: Vector,
    lower_factor: Matrix,
    conditional: ConditionalUpdate,
}

struct ConditionalUpdate {
    shifts: Vector,
    /// The regression coefficients on the new z.
    coefficients: Matrix,
    variance_ratios: Vector,
}

impl ComponentUpdate {
    fn apply_to(self, current: &Component, layout: &Layout) -> Component {
        let ConditionalUpdate { shifts, mut coefficients, variance_ratios } = self.conditional;
        let lower_factor = current.lower_factor();
        let std_devs = Vector::from_column_slice(&current.std_devs);

        let dense_offsets = &lower_factor * &self.shift;
        let conditional_offsets = current.coefficients.tr_mul(&self.shift) + shifts.component_mul(&std_devs);
        let offsets = dense_offsets.iter().chain(&conditional_offsets);
        let center = zip(&current.center, offsets).map(|(value, offset)| value + offset).collect();

        zip(coefficients.column_iter_mut(), &std_devs).for_each(|(mut column, &std_dev)| column *= std_dev);
        let coefficients = self.lower_factor.tr_mul(&current.coefficients) + coefficients;
        let std_devs = zip(&std_devs, &variance_ratios).map(|(std_dev, ratio)| std_dev * ratio.sqrt()).collect();

        let mut updated = Component::new(layout, center, &(lower_factor * self.lower_factor), coefficients, std_devs);
        updated.weight = current.weight;
        updated.is_mode_component = current.is_mode_component;
        updated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shrinks_estimates_by_fraction_explained_by_noise() {
        assert_eq!([0.0, 1.0, 5.0].map(|variance| compute_shrinkage_factor(&[2.0, -2.0], variance)), [1.0, 0.75, 0.0]);
    }
}
