//! The mean and covariance of a Metropolis proposal, estimated from the draws of a window.

use essaim_math::matrix::{self, Matrix};
use essaim_math::{LANES, Lanes, Mask, columns};
use serde::{Deserialize, Serialize};

use super::{compute_packed_length, to_packed_index};

/// The maximum dimension for which correlations are estimated.
const MAX_DENSE_DIMENSION: usize = 100;
/// Correlations are halved when there are this many accepted proposals for each dimension.
const SHRINKAGE_ACCEPTANCES_PER_DIMENSION: f64 = 3.0;
/// Keeps the correlation matrix positive definite.
const MIN_SHRINKAGE: f64 = 1e-10;

/// The location and the scale matrix of a proposal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProposalMoments {
    pub means: Vec<f64>,
    pub std_devs: Vec<f64>,
    /// The transposed Cholesky factor of the correlation matrix, and its inverse.
    pub correlation_factors: Option<(Matrix, Matrix)>,
}

impl ProposalMoments {
    pub fn identity(dimension: usize) -> Self {
        Self { means: vec![0.0; dimension], std_devs: vec![1.0; dimension], correlation_factors: None }
    }
}

/// Sums over a window of the draws' offsets from `origin`, in units of the proposal's standard deviations.
pub struct CovarianceEstimator {
    origin: Vec<f64>,
    offsets: Vec<Lanes>,
    sums: Vec<Lanes>,
    square_sums: Vec<Lanes>,
    /// A packed triangle. Empty above [`MAX_DENSE_DIMENSION`].
    product_sums: Vec<Lanes>,
    draw_count: f64,
    pub accepted_count: f64,
}

impl CovarianceEstimator {
    pub fn new(origin: Vec<f64>) -> Self {
        let dimension = origin.len();
        let product_count = if dimension <= MAX_DENSE_DIMENSION { compute_packed_length(dimension) } else { 0 };
        Self {
            origin,
            offsets: vec![Lanes::ZERO; dimension],
            sums: vec![Lanes::ZERO; dimension],
            square_sums: vec![Lanes::ZERO; dimension],
            product_sums: vec![Lanes::ZERO; product_count],
            draw_count: 0.0,
            accepted_count: 0.0,
        }
    }

    pub fn add_draw(&mut self, values: impl Iterator<Item = Lanes>, proposal: &ProposalMoments, accepted: Mask) {
        for (index, value) in values.enumerate() {
            let offset = (value - self.origin[index]) / proposal.std_devs[index];
            self.offsets[index] = offset;
            self.sums[index] = self.sums[index] + offset;
            self.square_sums[index] = self.square_sums[index] + offset * offset;
        }
        if !self.product_sums.is_empty() {
            columns::add_outer_product(&mut self.product_sums, Lanes::splat(1.0), &self.offsets);
        }
        self.draw_count += LANES as f64;
        self.accepted_count += accepted.count() as f64;
    }

    /// Writes the estimates to `proposal` and returns true, unless they are not finite. No standard deviation is
    /// multiplied by less than `min_ratio`. With `is_within_lanes`, each lane is centered on its own mean.
    pub fn update_proposal(&self, proposal: &mut ProposalMoments, min_ratio: f64, is_within_lanes: bool) -> bool {
        let dimension = self.origin.len();
        let means: Vec<f64> = self.sums.iter().map(|sum| sum.sum() / self.draw_count).collect();
        let compute_covariance = |product_sum: Lanes, row: usize, column: usize| {
            if is_within_lanes {
                let mean_product = self.sums[row] * self.sums[column] * (LANES as f64 / self.draw_count);
                (product_sum - mean_product).sum() / self.draw_count
            } else {
                product_sum.sum() / self.draw_count - means[row] * means[column]
            }
        };
        let compute_ratio = |index| compute_covariance(self.square_sums[index], index, index).sqrt().max(min_ratio);
        let ratios: Vec<f64> = (0..dimension).map(compute_ratio).collect();
        if !ratios.iter().all(|ratio| ratio.is_finite()) {
            return false;
        }
        for index in 0..dimension {
            proposal.means[index] = self.origin[index] + means[index] * proposal.std_devs[index];
            proposal.std_devs[index] *= ratios[index];
        }
        if dimension > 1 && !self.product_sums.is_empty() {
            let shrinkage = (SHRINKAGE_ACCEPTANCES_PER_DIMENSION * dimension as f64 / self.accepted_count).powi(2);
            let weight = 1.0 / (1.0 + shrinkage + MIN_SHRINKAGE);
            let correlations = Matrix::from_fn(dimension, dimension, |row, column| {
                if row == column {
                    return 1.0;
                }
                let covariance = compute_covariance(self.product_sums[to_packed_index(row, column)], row, column);
                weight * covariance / (ratios[row] * ratios[column])
            });
            proposal.correlation_factors = matrix::cholesky(correlations)
                .map(|factor| (factor.transpose(), matrix::invert_lower(&factor).transpose()));
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use essaim_math::Stream;

    use super::*;

    /// Fits 8,000 draws with standard deviations 3 and 5 and correlation 0.6, around the given means of the first.
    fn fit_proposal(lane_means: Lanes, is_within_lanes: bool) -> ProposalMoments {
        let (mut proposal, mut stream) = (ProposalMoments::identity(2), Stream::new(1));
        let mut estimator = CovarianceEstimator::new(vec![0.0; 2]);
        for _ in 0..1000 {
            let [first, second] = [(); 2].map(|()| Lanes::from_fn(|_| stream.normal()));
            let values = [lane_means + first * 3.0, first * 3.0 + second * 4.0];
            estimator.add_draw(values.into_iter(), &proposal, Mask::ALL);
        }
        assert!(estimator.update_proposal(&mut proposal, 0.1, is_within_lanes));
        proposal
    }

    #[test]
    fn recovers_mean_scale_and_correlation() {
        let proposal = fit_proposal(Lanes::splat(7.0), false);
        assert!((proposal.means[0] - 7.0).abs() < 0.15 && (proposal.std_devs[1] - 5.0).abs() < 0.18, "{proposal:?}");
        assert!((proposal.correlation_factors.unwrap().0[(0, 1)] - 0.6).abs() < 0.035);
    }

    #[test]
    fn excludes_between_lane_variance_on_request() {
        let lane_means = Lanes::from_fn(|lane| 100.0 * lane as f64);
        assert!((fit_proposal(lane_means, true).std_devs[0] - 3.0).abs() < 0.11);
        assert!(fit_proposal(lane_means, false).std_devs[0] > 100.0);
    }
}
