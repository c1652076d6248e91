//! Sums of many effects, as in a sum-to-zero constraint or in centring by the mean, which would make the precision dense.
//!
//! Each is treated as a further variable that a linear constraint ties to the effects. The factorisation holds those
//! variables fixed, and its result is then projected onto the constraints along the directions of largest variance
//! (conditioning by kriging; Rue and Held 2005, section 2.3.3).

use essaim_ir::{Expr, ExprGraph, NodeId, Op, Subgraph};
use essaim_math::Lanes;
use essaim_math::columns::{self, MatrixStructure};
use essaim_math::matrix::{self, Matrix};

use crate::gaussian::{LowRankUpdate, ScalarFactor, Term};

const MIN_OPERAND_COUNT: usize = 40;
/// With more long sums than this, they are linear predictors, and the precision is dense whatever is done.
const MAX_SUM_COUNT: usize = 24;
/// The smallest eigenvalue of the marginal precision of the sums, relative to their conditional precision.
const MIN_RELATIVE_PRECISION: f64 = 1e-10;
/// A projection that changes volumes by more than this logarithm is too nearly singular.
const MAX_LN_DETERMINANT: f64 = 60.0;

pub struct LongSums {
    pub nodes: Vec<NodeId>,
    /// One row for each effect, and one column for each sum.
    coefficients: Matrix,
}

impl LongSums {
    /// Finds the long sums of `effects` in `factors`.
    pub fn find<'t>(exprs: &'t ExprGraph, factors: &[Expr<'t>], effects: &[NodeId]) -> Self {
        let effect_set = Subgraph::from_nodes(exprs, effects.iter().copied());
        let slice = exprs.slice_between(effects, factors);
        let arena = exprs.arena();
        let is_long_sum = |&node: &NodeId| {
            let operands = arena.operands(node);
            arena.op(node) == Op::Sum
                && operands.len() >= MIN_OPERAND_COUNT
                && operands.iter().all(|operand| effect_set.contains(operand.node))
        };
        let mut nodes: Vec<NodeId> = slice.nodes().iter().copied().filter(is_long_sum).collect();
        if nodes.len() > MAX_SUM_COUNT {
            nodes.clear();
        }
        let mut coefficients = Matrix::zeros(effects.len(), nodes.len());
        for (column, &node) in nodes.iter().enumerate() {
            for operand in arena.operands(node) {
                coefficients[(effect_set.index_of(operand.node).expect("it is an effect"), column)] = operand.scale;
            }
        }
        Self { nodes, coefficients }
    }

    pub fn evaluate_sums(&self, effects: &[Lanes]) -> Vec<Lanes> {
        let mut sums = vec![Lanes::ZERO; self.nodes.len()];
        columns::multiply_transposed(&mut sums, &self.coefficients, MatrixStructure::Full, effects);
        sums
    }

    /// Returns the gradient in the effects before `projection`, given that in the effects and then the sums.
    pub fn pull_back_gradient(&self, gradient: &[f64], projection: Option<&LowRankUpdate>) -> Vec<f64> {
        let (in_effects, in_sums) = gradient.split_at(self.coefficients.nrows());
        let to_column = |values: &[f64]| Matrix::from_column_slice(values.len(), 1, values);
        let mut total = to_column(in_effects) + &self.coefficients * to_column(in_sums);
        if let Some(projection) = projection {
            total += &projection.right * projection.left.tr_mul(&total);
        }
        total.as_slice().to_vec()
    }

    /// `factor` is that of the effects' block of the precision, and `border` has the terms in the rows of the sums.
    pub fn build_projection(&self, factor: &ScalarFactor, border: &[Term], weights: &[f64]) -> Option<LowRankUpdate> {
        let (effect_count, sum_count) = self.coefficients.shape();
        let (mut coupling, mut corner) = (Matrix::zeros(effect_count, sum_count), Matrix::zeros(sum_count, sum_count));
        for term in border {
            let (sum, value) = (term.row as usize - effect_count, term.coefficient * weights[term.weight as usize]);
            match (term.column as usize).checked_sub(effect_count) {
                None => coupling[(term.column as usize, sum)] += value,
                Some(other) => corner[(sum, other)] += value,
            }
        }
        corner.fill_upper_triangle_with_lower_triangle();
        let solve = |rhs: &Matrix| {
            let solutions = rhs.as_slice().chunks(effect_count).flat_map(|column| factor.solve(column));
            Matrix::from_iterator(effect_count, sum_count, solutions)
        };
        let (regression, covariance) = (-solve(&coupling), solve(&self.coefficients));
        let scales =
            Matrix::from_diagonal(&corner.diagonal().map(|entry| if entry > 0.0 { entry.sqrt().recip() } else { 1.0 }));
        let precision = &scales * (corner + coupling.tr_mul(&regression)) * &scales;
        let sum_covariance =
            &scales * matrix::map_eigenvalues(precision, |value| value.max(MIN_RELATIVE_PRECISION).recip())? * &scales;
        // The change in each constraint for a unit of each sum, if the effects follow their regression on the sums.
        let sensitivity = Matrix::identity(sum_count, sum_count) - regression.tr_mul(&self.coefficients);
        let weighted_sensitivity = sum_covariance * &sensitivity;
        let constraint_covariance = self.coefficients.tr_mul(&covariance) + sensitivity.tr_mul(&weighted_sensitivity);
        let left = (regression * weighted_sensitivity - covariance) * constraint_covariance.try_inverse()?;
        let projection = LowRankUpdate { left, right: self.coefficients.clone() };
        (projection.compute_ln_determinant().abs() < MAX_LN_DETERMINANT).then_some(projection)
    }
}
