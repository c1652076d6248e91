//! Estimation of the metric from draws and their gradients.
//!
//! The covariance Σ that brings a posterior nearest to a standard normal in Fisher divergence solves Σ G Σ = X, where
//! X and G are the covariances of the draws and of the gradients (as in nutpie). For a normal posterior that is exact
//! as soon as the draws span the space, whether or not the chains have converged.

use essaim_math::columns::{self, MatrixStructure};
use essaim_math::matrix::{self, Matrix};
use essaim_math::{LANES, Lanes};

use super::{compute_packed_length, to_packed_index};
use crate::dynamics::metric::{DENSE_COST_PER_ELEMENT, DenseBlock, LowRankCorrection, Metric};

/// A dense block up to this size is fitted whatever the budget.
const MAX_UNBUDGETED_BLOCK_SIZE: usize = 12;
/// Standardized coordinates join the block only with this many draws for each, since their correlations are small.
const MIN_DRAWS_PER_DENSE_COORDINATE: f64 = 6.0;
/// Fitting a block of size n to m draws costs n² (`FACTORIZATION_COST` × n + `OUTER_PRODUCT_COST` × m).
const FACTORIZATION_COST: f64 = 4.0;
const OUTER_PRODUCT_COST: f64 = 0.3;
/// These three are for each coordinate of each draw.
const DIAGONAL_FIT_COST: f64 = 2.0;
const LOW_RANK_BASE_COST: f64 = 4.0;
const LOW_RANK_COST_PER_RANK: f64 = 0.6;

/// The weight of the previous metric is (parameters for each coordinate / distinct draws) to this power.
const SHRINKAGE_EXPONENT: i32 = 4;
const DIAGONAL_PARAMETER_COUNT: f64 = 2.0;
const MIN_SCALE: f64 = 1e-140;
const MAX_SCALE: f64 = 1e140;
/// Off-diagonal differences are shrunk if this fraction of them is noise and their mean square is below the next.
const MIN_NOISE_FRACTION: f64 = 0.15;
const MAX_NOISE_MEAN_SQUARE: f64 = 0.1;
/// Eigenvalues are at least this fraction of the largest, or of the trace.
const RELATIVE_EIGENVALUE_FLOOR: f64 = 1e-14;

const MIN_RANK: usize = 2;
const MAX_RANK: usize = 32;
const MIN_DRAWS_PER_RANK: f64 = 13.0;
const SUBSPACE_ITERATION_COUNT: usize = 2;
/// An eigenvector whose eigenvalue is within this factor of 1 is not worth its cost.
const EIGENVALUE_CUTOFF: f64 = 1.4;
const MIN_EIGENVALUE: f64 = 1e-12;

/// A draw is transient if its log density is below the last median by more than both of these: a margin that grows
/// with √dimension, and a multiple of the dispersion between lanes.
const TRANSIENT_BASE_MARGIN: f64 = 6.0;
const TRANSIENT_MARGIN_PER_SQRT_DIMENSION: f64 = 3.0;
const TRANSIENT_DISPERSION_MULTIPLE: f64 = 5.0;

/// Snapshots of points and their gradients, each in the metric's order of coordinates.
#[derive(Clone, Default)]
pub struct MetricSample {
    points: Vec<Lanes>,
    gradients: Vec<Lanes>,
    /// One for each snapshot, or empty if the points are not draws.
    pub log_densities: Vec<Lanes>,
    pub distinct_count: f64,
}

/// The limits and assumptions of a fit.
#[derive(Clone, Copy)]
pub struct FitBudget {
    /// The maximum cost of the fit itself.
    pub max_fit_cost: f64,
    /// The maximum cost that the metric adds to each leapfrog step.
    pub max_step_cost: f64,
    /// The number of leading coordinates that are not known to be standardized.
    pub unstandardized_count: usize,
    /// The maximum ratio of a fitted variance to that of the draws. Gradients do not show a support boundary.
    pub max_variance_ratio: f64,
    /// Whether each lane is centered on its own mean.
    pub is_multimodal: bool,
}

impl FitBudget {
    /// Returns the size of the largest dense block within the budget, and the cost of fitting it.
    pub fn select_block(&self, dimension: usize, draw_count: f64) -> Option<(usize, f64)> {
        let estimate_cost = |size: f64| size * size * (FACTORIZATION_COST * size + OUTER_PRODUCT_COST * draw_count);
        let is_feasible = |&block_size: &usize| {
            let size = block_size as f64;
            let is_within_budget =
                estimate_cost(size) <= self.max_fit_cost && DENSE_COST_PER_ELEMENT * size * size <= self.max_step_cost;
            block_size > 1 && draw_count > size && (block_size <= MAX_UNBUDGETED_BLOCK_SIZE || is_within_budget)
        };
        let full_size = (draw_count > MIN_DRAWS_PER_DENSE_COORDINATE * dimension as f64).then_some(dimension);
        let block_size = full_size.into_iter().chain([self.unstandardized_count]).find(is_feasible)?;
        Some((block_size, estimate_cost(block_size as f64)))
    }

    /// Returns the largest rank of a correction that the budget and the number of distinct draws support.
    fn select_rank(&self, dimension: usize, draw_count: f64, distinct_count: f64) -> usize {
        let dimension = dimension as f64;
        let by_fit_cost = (self.max_fit_cost / (draw_count * dimension) - LOW_RANK_BASE_COST) / LOW_RANK_COST_PER_RANK;
        let by_cost = by_fit_cost.min(self.max_step_cost / dimension);
        (by_cost.min(distinct_count / MIN_DRAWS_PER_RANK).min(dimension / 2.0) as usize).min(MAX_RANK)
    }
}

impl MetricSample {
    pub fn push(&mut self, coordinates: &[usize], point: &[Lanes], gradient: &[Lanes]) {
        self.points.extend(coordinates.iter().map(|&coordinate| point[coordinate]));
        self.gradients.extend(coordinates.iter().map(|&coordinate| gradient[coordinate]));
    }

    /// Reserves exactly `value_count` more values of points and of gradients, which may be most of a run's memory.
    pub fn reserve(&mut self, value_count: usize) {
        self.points.reserve_exact(value_count);
        self.gradients.reserve_exact(value_count);
    }

    pub fn append(&mut self, other: &Self) {
        self.reserve(other.points.len());
        self.points.extend(&other.points);
        self.gradients.extend(&other.gradients);
        self.log_densities.extend(&other.log_densities);
        self.distinct_count += other.distinct_count;
    }

    /// Replaces the draws from before the chains reached the typical set, whose large gradients would dominate the fit.
    /// A snapshot in which most lanes are transient is removed.
    pub fn remove_transient_draws(&mut self, dimension: usize) {
        let Some(&last_log_densities) = self.log_densities.last() else { return };
        let threshold = compute_transient_threshold(last_log_densities, dimension);
        let (mut retained_count, mut typical_count) = (0, 0);
        for (index, log_densities) in self.log_densities.iter().enumerate() {
            let typical = log_densities.mask_where(|log_density| log_density > threshold);
            if typical.count() < LANES / 2 {
                continue;
            }
            for values in [&mut self.points, &mut self.gradients] {
                values.copy_within(index * dimension..(index + 1) * dimension, retained_count * dimension);
                let snapshot = &mut values[retained_count * dimension..][..dimension];
                for (destination, source) in (!typical).lanes().zip(typical.lanes()) {
                    snapshot.iter_mut().for_each(|value| value[destination] = value[source]);
                }
            }
            retained_count += 1;
            typical_count += typical.count();
        }
        self.points.truncate(retained_count * dimension);
        self.gradients.truncate(retained_count * dimension);
        self.distinct_count *= typical_count as f64 / (LANES * self.log_densities.len()) as f64;
        self.log_densities.clear();
    }

    /// Updates `metric`, and returns the cost of doing so.
    pub fn fit_metric(mut self, metric: &mut Metric, mut budget: FitBudget) -> f64 {
        let dimension = metric.dimension();
        let draw_count = (self.points.len() / dimension * LANES) as f64;
        if draw_count == 0.0 {
            return 0.0;
        }
        let block = budget.select_block(dimension, self.distinct_count);
        let block = block.filter(|&(block_size, _)| block_size >= metric.block_size());
        self.fit_diagonal(metric, budget, self.compute_shrinkage(DIAGONAL_PARAMETER_COUNT));
        let inverse_scales: Vec<f64> = metric.scales.iter().map(|scale| scale.recip()).collect();
        self.points.chunks_mut(dimension).for_each(|point| columns::scale_coordinates(point, &inverse_scales));
        self.gradients.chunks_mut(dimension).for_each(|gradient| columns::scale_coordinates(gradient, &metric.scales));
        if let Some(block) = &metric.block {
            self.whiten_block(dimension, &block.lower);
        }

        let mut cost = DIAGONAL_FIT_COST * draw_count * dimension as f64;
        if let Some((block_size, block_cost)) = block {
            self.fit_block(metric, block_size, budget.max_variance_ratio);
            cost += block_cost;
            budget.max_fit_cost -= block_cost;
        }
        if metric.block_size() == dimension {
            metric.low_rank = None;
            return cost;
        }
        let rank = budget.select_rank(dimension, draw_count, self.distinct_count);
        if rank >= metric.rank().max(MIN_RANK) {
            metric.low_rank = self.fit_low_rank(dimension, rank, budget.max_variance_ratio);
            cost += draw_count * dimension as f64 * (LOW_RANK_BASE_COST + LOW_RANK_COST_PER_RANK * rank as f64);
        }
        cost
    }

    fn compute_shrinkage(&self, parameter_count: f64) -> f64 {
        (parameter_count / self.distinct_count).powi(SHRINKAGE_EXPONENT).min(1.0)
    }

    /// Centers the sample and fits the scales outside the block. `shrinkage` is the weight of the previous scales.
    pub fn fit_diagonal(&mut self, metric: &mut Metric, budget: FitBudget, shrinkage: f64) {
        let dimension = metric.dimension();
        let point_variances = center_snapshots(&mut self.points, dimension, budget.is_multimodal);
        let gradient_variances = center_snapshots(&mut self.gradients, dimension, budget.is_multimodal);
        for index in metric.block_size()..dimension {
            let previous_variance = metric.scales[index].powi(2);
            let point_variance = point_variances[index] / previous_variance + shrinkage;
            let gradient_variance = gradient_variances[index] * previous_variance + shrinkage;
            let ratio = (point_variance / gradient_variance).sqrt().min(budget.max_variance_ratio * point_variance);
            let scale = (previous_variance * ratio).sqrt();
            if scale.is_normal() {
                metric.scales[index] = scale.clamp(MIN_SCALE, MAX_SCALE);
            }
        }
    }

    /// Transforms the leading coordinates to the units of the triangular factor `lower`.
    fn whiten_block(&mut self, dimension: usize, lower: &Matrix) {
        let (block_size, inverse) = (lower.nrows(), matrix::invert_lower(lower).transpose());
        let mut input = vec![Lanes::ZERO; block_size];
        for (values, factor, structure) in
            [(&mut self.points, &inverse, MatrixStructure::Upper), (&mut self.gradients, lower, MatrixStructure::Lower)]
        {
            for snapshot in values.chunks_mut(dimension) {
                input.copy_from_slice(&snapshot[..block_size]);
                columns::multiply_transposed(&mut snapshot[..block_size], factor, structure, &input);
            }
        }
    }

    /// Updates the dense block. Directions that the draws hardly span keep their previous scale.
    fn fit_block(&mut self, metric: &mut Metric, block_size: usize, max_variance_ratio: f64) {
        let dimension = metric.dimension();
        let shrinkage = self.compute_shrinkage(block_size as f64);
        let [point_moments, gradient_moments] = [&self.points, &self.gradients].map(|values| {
            let mut triangle = vec![Lanes::ZERO; compute_packed_length(block_size)];
            let weight = Lanes::splat(dimension as f64 / (values.len() * LANES) as f64);
            for snapshot in values.chunks(dimension) {
                columns::add_outer_product(&mut triangle, weight, &snapshot[..block_size]);
            }
            triangle
        });
        let noise_fraction = estimate_noise_fraction(&point_moments, &gradient_moments, block_size);
        let build_covariance = |moments: &[Lanes], other_moments: &[Lanes]| {
            Matrix::from_fn(block_size, block_size, |row, column| {
                let index = to_packed_index(row, column);
                let (value, other) = (moments[index].sum(), other_moments[index].sum());
                if row == column { value + shrinkage } else { value + 0.5 * noise_fraction * (other - value) }
            })
        };
        let point_covariance = build_covariance(&point_moments, &gradient_moments);
        let gradient_covariance = build_covariance(&gradient_moments, &point_moments);
        let Some(root) = solve_geometric_mean(point_covariance, gradient_covariance, max_variance_ratio) else {
            return;
        };
        let correction = matrix::compute_qr_triangle(root.transpose()).transpose();
        if !correction.diagonal().iter().all(|entry| entry.is_normal()) {
            return;
        }
        if block_size < dimension {
            self.whiten_block(dimension, &correction);
        }
        let mut lower = Matrix::identity(block_size, block_size);
        if let Some(previous) = &metric.block {
            lower.view_mut((0, 0), previous.lower.shape()).copy_from(&previous.lower);
        }
        let lower = lower * correction;
        metric.block = Some(DenseBlock { upper: lower.transpose(), lower });
    }

    /// Finds the few directions in which the variance of the whitened draws is far from 1.
    ///
    /// A point plus its gradient is 0 under a standard normal, so the principal components of those residuals span the
    /// directions. Noise inflates the draws and the gradients alike, and so cancels from the eigenvalues.
    fn fit_low_rank(self, dimension: usize, rank: usize, max_variance_ratio: f64) -> Option<LowRankCorrection> {
        let draw_count = self.points.len() / dimension * LANES;
        let [points, gradients] = [self.points, self.gradients].map(|values| to_draw_matrix(&values, dimension));
        let residuals = points + &gradients;
        let mut basis = Matrix::from_fn(dimension, rank, |row, column| residuals[(row, column * draw_count / rank)]);
        for _ in 0..SUBSPACE_ITERATION_COUNT {
            basis = matrix::orthonormalize(&residuals * (basis.transpose() * &residuals).transpose());
        }
        let transposed_basis = basis.transpose();
        let rank_per_draw = rank as f64 / draw_count as f64;
        let projected_gradients = &transposed_basis * gradients;
        let projected_points = &transposed_basis * residuals - &projected_gradients;
        let [point_covariance, gradient_covariance] = [projected_points, projected_gradients].map(|draws| {
            &draws * draws.transpose() / draw_count as f64 + Matrix::identity(rank, rank) * rank_per_draw.powi(2)
        });
        let root = solve_geometric_mean(point_covariance, gradient_covariance, max_variance_ratio)?;
        let (values, vectors) = matrix::decompose_symmetric(&root * root.transpose())?;
        let log_cutoff = EIGENVALUE_CUTOFF.ln() + rank_per_draw.sqrt();
        let retained: Vec<usize> = (0..rank).filter(|&index| values[index].ln().abs() > log_cutoff).collect();
        if retained.is_empty() {
            return None;
        }
        let eigenvectors = basis * vectors.select_columns(&retained);
        let eigenvalues = retained.iter().map(|&index| values[index].max(MIN_EIGENVALUE)).collect();
        Some(LowRankCorrection { transposed_eigenvectors: eigenvectors.transpose(), eigenvectors, eigenvalues })
    }
}

/// Returns the log density at or below which a draw is transient, given those of the last snapshot.
fn compute_transient_threshold(mut log_densities: Lanes, dimension: usize) -> f64 {
    log_densities.0.sort_by(f64::total_cmp);
    let median = log_densities[LANES / 2];
    // The lowest lanes may themselves be transient, so the dispersion is that of the upper ones.
    let dispersion = log_densities[LANES - 2] - log_densities[LANES / 2 - 1];
    let margin = TRANSIENT_BASE_MARGIN + TRANSIENT_MARGIN_PER_SQRT_DIMENSION * (dimension as f64).sqrt();
    median - margin.max(TRANSIENT_DISPERSION_MULTIPLE * dispersion)
}

/// Returns the fraction of the off-diagonal difference between two packed covariances that is to be treated as noise.
///
/// They are equal under a perfect metric, and a difference on which the lanes disagree is noise. That holds only for
/// many small differences: a large one is real even if a single lane has seen it.
fn estimate_noise_fraction(point_moments: &[Lanes], gradient_moments: &[Lanes], block_size: usize) -> f64 {
    let (mut pooled_square_sum, mut lane_square_sum) = (0.0, 0.0);
    for index in (0..block_size).flat_map(|row| (0..row).map(move |column| to_packed_index(row, column))) {
        let differences = point_moments[index] - gradient_moments[index];
        pooled_square_sum += differences.sum().powi(2);
        lane_square_sum += (differences * differences).sum();
    }
    let fraction = ((LANES as f64 * lane_square_sum / pooled_square_sum - 1.0) / (LANES - 1) as f64).min(1.0);
    let is_small = pooled_square_sum < MAX_NOISE_MEAN_SQUARE * (block_size * block_size) as f64;
    if fraction > MIN_NOISE_FRACTION && is_small { fraction } else { 0.0 }
}

/// Converts snapshots to a matrix with one column for each draw.
fn to_draw_matrix(values: &[Lanes], dimension: usize) -> Matrix {
    let mut draws = Matrix::zeros(dimension, values.len() / dimension * LANES);
    for (snapshot, entries) in values.chunks(dimension).zip(draws.as_mut_slice().chunks_mut(dimension * LANES)) {
        for (lane, column) in entries.chunks_mut(dimension).enumerate() {
            column.iter_mut().zip(snapshot).for_each(|(entry, value)| *entry = value[lane]);
        }
    }
    draws
}

/// Subtracts each coordinate's mean, in each lane if `is_per_lane`, and returns the variances.
fn center_snapshots(values: &mut [Lanes], dimension: usize, is_per_lane: bool) -> Vec<f64> {
    let snapshot_count = (values.len() / dimension) as f64;
    let origin: Vec<Lanes> =
        values[..dimension].iter().map(|&value| if is_per_lane { value } else { Lanes::splat(value[0]) }).collect();
    let (mut sums, mut square_sums) = (vec![Lanes::ZERO; dimension], vec![Lanes::ZERO; dimension]);
    values.chunks(dimension).for_each(|snapshot| columns::add_moments(&mut sums, &mut square_sums, snapshot, &origin));
    let (mut means, mut variances) = (origin, Vec::with_capacity(dimension));
    for index in 0..dimension {
        let lane_offsets = sums[index] / snapshot_count;
        let offset = if is_per_lane { lane_offsets } else { Lanes::splat(lane_offsets.sum() / LANES as f64) };
        means[index] = offset + means[index];
        variances.push(((square_sums[index] / snapshot_count - offset * offset).sum() / LANES as f64).max(0.0));
    }
    values.chunks_mut(dimension).for_each(|snapshot| columns::add_scaled(snapshot, Lanes::splat(-1.0), &means));
    variances
}

/// Returns a matrix A such that Σ = A Aᵀ solves Σ G Σ = X, and is at most `max_variance_ratio` times X.
fn solve_geometric_mean(
    point_covariance: Matrix,
    gradient_covariance: Matrix,
    max_variance_ratio: f64,
) -> Option<Matrix> {
    let dimension = point_covariance.nrows();
    let ridge = Matrix::identity(dimension, dimension) * (RELATIVE_EIGENVALUE_FLOOR * gradient_covariance.trace());
    let factor = matrix::cholesky(gradient_covariance + ridge)?;
    let (eigenvalues, mut eigenvectors) = matrix::decompose_symmetric(factor.transpose() * point_covariance * &factor)?;
    let min_eigenvalue = RELATIVE_EIGENVALUE_FLOOR * eigenvalues.max();
    for (mut eigenvector, eigenvalue) in eigenvectors.column_iter_mut().zip(eigenvalues.iter()) {
        let eigenvalue = eigenvalue.max(min_eigenvalue);
        eigenvector *= eigenvalue.sqrt().min(max_variance_ratio * eigenvalue).sqrt();
    }
    Some(matrix::invert_lower(&factor).transpose() * eigenvectors)
}

#[cfg(test)]
mod tests {
    use essaim_math::Stream;

    use super::*;

    const UNLIMITED_BUDGET: FitBudget = FitBudget {
        max_fit_cost: 1e12,
        max_step_cost: 1e12,
        unstandardized_count: 0,
        max_variance_ratio: 1e6,
        is_multimodal: false,
    };

    /// Returns 800 standard normal points, with the gradients of a normal whose precision matrix is I + `weight` 11ᵀ.
    fn build_sample(dimension: usize, weight: f64) -> MetricSample {
        let (mut sample, mut stream) = (MetricSample { distinct_count: 800.0, ..Default::default() }, Stream::new(1));
        let (coordinates, mut point) = (Vec::from_iter(0..dimension), vec![Lanes::ZERO; dimension]);
        for _ in 0..100 {
            columns::fill_normal(&mut point, &mut stream);
            let sum = point.iter().fold(Lanes::ZERO, |sum, &value| sum + value);
            let gradient: Vec<Lanes> = point.iter().map(|&value| -value - sum * weight).collect();
            sample.push(&coordinates, &point, &gradient);
        }
        sample
    }

    #[test]
    fn recovers_normal_covariance_from_unconverged_points() {
        let mut metric = Metric::identity(vec![0, 1]);
        build_sample(2, 2.0).fit_metric(&mut metric, UNLIMITED_BUDGET);
        let DenseBlock { lower, upper } = metric.block.unwrap();
        let unscaled = lower * upper;
        assert!((unscaled[(0, 0)] * metric.scales[0].powi(2) - 0.6).abs() < 1e-6);
        assert!((unscaled[(0, 1)] * metric.scales[0] * metric.scales[1] + 0.4).abs() < 1e-6);
    }

    #[test]
    fn finds_single_stiff_direction() {
        let correction = build_sample(50, 2.0).fit_low_rank(50, 4, 1e6).unwrap();
        assert_eq!(correction.eigenvalues.len(), 1);
        assert!((correction.eigenvalues[0] * 101.0 - 1.0).abs() < 0.01, "{:?}", correction.eigenvalues);
    }

    #[test]
    fn limits_block_and_rank_by_draws_and_budget() {
        let select_size = |budget: FitBudget, draw_count| budget.select_block(50, draw_count).map(|(size, _)| size);
        let budget = FitBudget { unstandardized_count: 5, ..UNLIMITED_BUDGET };
        assert_eq!([4.0, 100.0, 400.0].map(|draw_count| select_size(budget, draw_count)), [None, Some(5), Some(50)]);
        assert_eq!(select_size(FitBudget { max_fit_cost: 0.0, ..budget }, 400.0), Some(5));
        assert_eq!([39.0, 1e4].map(|distinct_count| budget.select_rank(100, 1e4, distinct_count)), [3, MAX_RANK]);
    }

    #[test]
    fn removes_transient_snapshots_and_replaces_transient_lanes() {
        let mut sample = MetricSample { distinct_count: 24.0, ..Default::default() };
        for transient_count in [8, 1, 0] {
            let log_densities = Lanes::from_fn(|lane| if lane < transient_count { -100.0 } else { 0.0 });
            sample.push(&[0], &[log_densities], &[log_densities]);
            sample.log_densities.push(log_densities);
        }
        sample.remove_transient_draws(1);
        assert_eq!(sample.points.iter().map(|values| values.sum()).collect::<Vec<_>>(), [0.0, 0.0]);
        assert_eq!(sample.distinct_count, 15.0);
    }

    #[test]
    fn treats_only_small_inconsistent_differences_as_noise() {
        let estimate = |differences| estimate_noise_fraction(&[differences; 3], &[Lanes::ZERO; 3], 2);
        let build_single_lane = |value| Lanes::from_fn(|lane| if lane == 0 { value } else { 0.0 });
        assert_eq!([Lanes::splat(0.01), build_single_lane(0.5), build_single_lane(4.0)].map(estimate), [0.0, 1.0, 0.0]);
    }
}
