//! The linear change of variables under which a posterior is close to a standard normal.

use essaim_math::columns::{self, MatrixStructure};
use essaim_math::matrix::Matrix;
use essaim_math::{Lanes, Stream};
use serde::{Deserialize, Serialize};

const STEP_BASE_COST: f64 = 20.0;
const DIAGONAL_COST_PER_COORDINATE: f64 = 2.0;
/// The cost that each element of the dense block adds to a leapfrog step.
pub const DENSE_COST_PER_ELEMENT: f64 = 0.4;
const ONE: Lanes = Lanes::splat(1.0);

/// An estimate of the posterior covariance, B (I + U (Λ − I) Uᵀ) Bᵀ.
///
/// B is diagonal except for a triangular block on the leading coordinates, and U has a few orthonormal columns.
/// Momenta are stored in the units of B, so that their magnitudes stay near 1 however badly the model is scaled.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Metric {
    /// The target's coordinate for each index of the metric.
    pub coordinates: Vec<usize>,
    /// The diagonal of B. Within the block it multiplies the rows of the block's factor.
    pub scales: Vec<f64>,
    pub block: Option<DenseBlock>,
    pub low_rank: Option<LowRankCorrection>,
}

/// A triangular factor and its transpose.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DenseBlock {
    pub lower: Matrix,
    pub upper: Matrix,
}

/// U, Uᵀ and the diagonal of Λ.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LowRankCorrection {
    pub eigenvectors: Matrix,
    pub transposed_eigenvectors: Matrix,
    pub eigenvalues: Vec<f64>,
}

/// Buffers for the intermediate results of a metric's products.
#[derive(Default)]
pub struct MetricScratch {
    gathered: Vec<Lanes>,
    block_product: Vec<Lanes>,
    projection: Vec<Lanes>,
    velocity: Vec<Lanes>,
}

impl LowRankCorrection {
    /// output = input + U (transform(Λ) − I) Uᵀ input
    fn apply(
        &self,
        output: &mut [Lanes],
        input: &[Lanes],
        transform: impl Fn(f64) -> f64,
        projection: &mut Vec<Lanes>,
    ) {
        projection.resize(self.eigenvalues.len(), Lanes::ZERO);
        columns::multiply_transposed(projection, &self.eigenvectors, MatrixStructure::Full, input);
        for (component, &eigenvalue) in projection.iter_mut().zip(&self.eigenvalues) {
            *component = *component * (transform(eigenvalue) - 1.0);
        }
        columns::multiply_transposed(output, &self.transposed_eigenvectors, MatrixStructure::Full, projection);
        columns::add_scaled(output, ONE, input);
    }
}

impl Metric {
    pub fn identity(coordinates: Vec<usize>) -> Self {
        Self { scales: vec![1.0; coordinates.len()], coordinates, block: None, low_rank: None }
    }

    /// The metric of all coordinates whose covariance has the lower Cholesky `factor`.
    pub fn from_covariance_factor(factor: &Matrix) -> Self {
        let scales: Vec<f64> = factor.row_iter().map(|row| row.norm()).collect();
        let lower = factor.map_with_location(|row, _, entry| entry / scales[row]);
        let block = Some(DenseBlock { upper: lower.transpose(), lower });
        Self { coordinates: (0..scales.len()).collect(), scales, block, low_rank: None }
    }

    pub fn dimension(&self) -> usize {
        self.coordinates.len()
    }

    pub fn block_size(&self) -> usize {
        self.block.as_ref().map_or(0, |block| block.lower.nrows())
    }

    pub fn rank(&self) -> usize {
        self.low_rank.as_ref().map_or(0, |correction| correction.eigenvalues.len())
    }

    /// Returns the cost of one momentum update and one position update.
    pub fn estimate_step_cost(&self) -> f64 {
        STEP_BASE_COST
            + self.dimension() as f64 * (DIAGONAL_COST_PER_COORDINATE + self.rank() as f64)
            + DENSE_COST_PER_ELEMENT * self.block_size().pow(2) as f64
    }

    /// momentum += time × Bᵀ gradient
    pub fn update_momentum(
        &self,
        momentum: &mut [Lanes],
        time: Lanes,
        gradient: &[Lanes],
        scratch: &mut MetricScratch,
    ) {
        let block_size = self.block_size();
        let (scales, coordinates) = (&self.scales[block_size..], &self.coordinates[block_size..]);
        columns::add_gathered(&mut momentum[block_size..], time, scales, gradient, coordinates);
        if let Some(block) = &self.block {
            let MetricScratch { gathered, block_product, .. } = scratch;
            gathered.clear();
            gathered.resize(block_size, Lanes::ZERO);
            block_product.resize(block_size, Lanes::ZERO);
            columns::add_gathered(gathered, ONE, &self.scales, gradient, &self.coordinates);
            columns::multiply_transposed(block_product, &block.lower, MatrixStructure::Lower, gathered);
            columns::add_scaled(momentum, time, block_product);
        }
    }

    /// point += time × B × the velocity of `momentum`
    pub fn update_position(&self, point: &mut [Lanes], time: Lanes, momentum: &[Lanes], scratch: &mut MetricScratch) {
        let MetricScratch { block_product, projection, velocity, .. } = scratch;
        let (block_size, velocity) = (self.block_size(), self.compute_velocity_in(momentum, velocity, projection));
        let (scales, coordinates) = (&self.scales[block_size..], &self.coordinates[block_size..]);
        columns::add_scattered(point, coordinates, time, scales, &velocity[block_size..]);
        if let Some(block) = &self.block {
            block_product.resize(block_size, Lanes::ZERO);
            columns::multiply_transposed(block_product, &block.upper, MatrixStructure::Upper, velocity);
            columns::add_scattered(point, &self.coordinates, time, &self.scales, block_product);
        }
    }

    /// Returns the gradient of the kinetic energy.
    pub fn compute_velocity<'a>(&self, momentum: &'a [Lanes], scratch: &'a mut MetricScratch) -> &'a [Lanes] {
        self.compute_velocity_in(momentum, &mut scratch.velocity, &mut scratch.projection)
    }

    fn compute_velocity_in<'a>(
        &self,
        momentum: &'a [Lanes],
        buffer: &'a mut Vec<Lanes>,
        projection: &mut Vec<Lanes>,
    ) -> &'a [Lanes] {
        let Some(correction) = &self.low_rank else { return momentum };
        buffer.resize(momentum.len(), Lanes::ZERO);
        correction.apply(buffer, momentum, |eigenvalue| eigenvalue, projection);
        buffer
    }

    pub fn compute_kinetic_energy(&self, momentum: &[Lanes], scratch: &mut MetricScratch) -> Lanes {
        columns::dot(momentum, self.compute_velocity(momentum, scratch)) * 0.5
    }

    /// Draws a momentum, and returns its kinetic energy.
    pub fn draw_momentum(&self, momentum: &mut Vec<Lanes>, stream: &mut Stream, scratch: &mut MetricScratch) -> Lanes {
        momentum.resize(self.dimension(), Lanes::ZERO);
        columns::fill_normal(momentum, stream);
        let energy = columns::dot(momentum, momentum) * 0.5;
        if let Some(correction) = &self.low_rank {
            scratch.velocity.clone_from(momentum);
            let inverse_sqrt = |eigenvalue: f64| eigenvalue.sqrt().recip();
            correction.apply(momentum, &scratch.velocity, inverse_sqrt, &mut scratch.projection);
        }
        energy
    }
}
