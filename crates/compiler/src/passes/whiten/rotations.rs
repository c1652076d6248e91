//! Whitening by Givens rotations, for priors under which a standard deviation can be negligible beside the effects.
//!
//! The difference of an effect and its mean is then rounding error, so the density takes it from the rotations.

use essaim_ir::{
    Bindings, Expr, GivensFactorization, NodeId, Op, SparseSymmetricMatrix, SquareDecomposition, SumOfSquares, Unary,
};
use rustc_hash::FxHashMap;

use super::remainder::Expansion;
use super::sparsify::{ABSOLUTE_JITTER, RELATIVE_JITTER};
use super::transform::WhiteningTransform;
use crate::factor_graph::{Coordinate, FactorGraph, Parameterization};
use crate::passes::weight_range::has_wide_prior;

/// The budget in products is a base plus a multiple of the cost of a gradient.
const BASE_BUDGET: f64 = 25_000.0;
const BUDGET_PER_COST: f64 = 15.0;
/// The fallback with diagonal curvature gets a larger budget, because without it the density is inaccurate.
const FALLBACK_BUDGET_MULTIPLIER: usize = 5;
/// A pivot below this multiple of its jitter represents no curvature.
const MIN_PIVOT_JITTERS: f64 = 10.0;

/// The quadratic factors of a whitening problem, as weighted squares.
pub struct RotatedSquares<'t> {
    effects: Vec<NodeId>,
    decomposition: SquareDecomposition<'t>,
    /// For each quadratic factor, whether it is a factor of the density and not the approximation of a prior.
    is_exact: Vec<bool>,
    /// The log density without the squares of the exact factors.
    remainder: Expr<'t>,
}

fn to_key(residual: Expr) -> (NodeId, u64, u64) {
    // Adding 0 normalises −0.
    (residual.affine.node, residual.affine.scale.to_bits(), (residual.affine.offset + 0.0).to_bits())
}

impl<'t> RotatedSquares<'t> {
    /// Returns `None` if an LDLᵀ factorisation is accurate enough, or if the factors are not weighted squares.
    pub fn new(
        graph: &FactorGraph<'_, 't>,
        parameterization: &Parameterization<'t>,
        quadratic_factors: &[Expr<'t>],
        effects: &[NodeId],
    ) -> Option<Self> {
        let exprs = graph.exprs;
        let decomposition = exprs.decompose_squares(quadratic_factors, effects)?;
        let bind_to_scalars = |coordinate: &Coordinate| {
            let inverse = coordinate.inverse?.affine;
            (inverse.node != coordinate.input).then_some((coordinate.input, inverse))
        };
        let inverses: Bindings = parameterization.coordinates.iter().filter_map(bind_to_scalars).collect();
        let weights: Vec<Expr> = decomposition.squares.iter().map(|square| square.weight).collect();
        has_wide_prior(graph, exprs.substitute(&weights, &inverses)).then_some(())?;

        let mut factors = parameterization.factors.clone();
        let indices: FxHashMap<NodeId, usize> =
            factors.iter().enumerate().map(|(index, factor)| (factor.affine.node, index)).collect();
        let mut is_exact = Vec::new();
        for (&factor, &remainder) in quadratic_factors.iter().zip(&decomposition.remainders) {
            let index = indices.get(&factor.affine.node).filter(|&&index| factors[index].is_identical(factor));
            is_exact.push(index.is_some());
            if let Some(&index) = index {
                factors[index] = remainder;
            }
        }
        Some(Self { effects: effects.to_vec(), decomposition, is_exact, remainder: exprs.sum(factors) })
    }

    /// Uses all the curvature of `expansion` if that is affordable, and otherwise its diagonal.
    pub fn build_transform(
        &self,
        expansion: &Expansion,
        noise: &[Expr<'t>],
        gradient_cost: f64,
    ) -> Option<WhiteningTransform<'t>> {
        let budget = (BASE_BUDGET + BUDGET_PER_COST * gradient_cost) as usize;
        let factorization = (self.factorize_expansion(expansion, expansion.curvature.len(), budget))
            .or_else(|| self.factorize_expansion(expansion, noise.len(), FALLBACK_BUDGET_MULTIPLIER * budget))?;
        let (effects, log_density) = self.transform_density(&factorization, noise);
        let log_jacobian = factorization.ln_determinant() * -0.5;
        Some(WhiteningTransform { effects, log_jacobian, log_density: Some(log_density) })
    }

    /// Adds `expansion`, with the first `term_count` terms of its curvature, to the squares.
    fn factorize_expansion(
        &self,
        expansion: &Expansion,
        term_count: usize,
        budget: usize,
    ) -> Option<GivensFactorization<'t>> {
        let exprs = self.remainder.graph;
        let mut curvature = SparseSymmetricMatrix::new(exprs, self.effects.len());
        for term in &expansion.curvature[..term_count] {
            let jitter =
                if term.row == term.column { ABSOLUTE_JITTER + RELATIVE_JITTER * term.coefficient } else { 0.0 };
            curvature.add_entry(term.row as usize, term.column as usize, exprs.constant(term.coefficient + jitter));
        }
        let is_jitter = |pivot, diagonal| pivot < MIN_PIVOT_JITTERS * (ABSOLUTE_JITTER + RELATIVE_JITTER * diagonal);
        let mut quadratic = SumOfSquares::new(&self.decomposition, &self.effects, FALLBACK_BUDGET_MULTIPLIER * budget)?;
        quadratic.add_expansion(&expansion.center, &expansion.gradient, &curvature.factorize(budget)?, is_jitter);
        quadratic.eliminate_variables(budget)
    }

    /// Returns the effects and the log density as functions of `noise`, without the Jacobian.
    fn transform_density(
        &self,
        factorization: &GivensFactorization<'t>,
        noise: &[Expr<'t>],
    ) -> (Vec<Expr<'t>>, Expr<'t>) {
        let effects = factorization.solve(noise);
        let mut bindings: Bindings =
            self.effects.iter().zip(&effects).map(|(&input, effect)| (input, effect.affine)).collect();
        let (mut summands, mut scaled_residuals) = (Vec::new(), FxHashMap::default());
        let residuals = factorization.build_standardized_residuals(noise);
        for (square, standardized) in self.decomposition.squares.iter().zip(residuals) {
            let residual = square.residual;
            if self.is_exact[square.factor_index] {
                summands.push(standardized.square() * -0.5);
            } else if matches!(residual.op(), Some(Op::Sum | Op::Input)) && square.weight.node().is_some() {
                // The prior that this square approximates, such as Student's t, contains the same residual.
                scaled_residuals.insert(to_key(residual), (standardized, square.weight.ln()));
                let value = standardized * (square.weight.ln() * -0.5).exp();
                bindings
                    .insert(residual.affine.node, ((value - residual.affine.offset) / residual.affine.scale).affine);
            }
        }
        // A precision may overflow while the squared residual underflows, so their product is bound as a whole.
        let exprs = self.remainder.graph;
        let nodes = exprs.subgraph([self.remainder]).nodes().to_vec();
        for product in nodes.into_iter().map(|node| exprs.node(node)).filter(|node| node.op() == Some(Op::Mul)) {
            for (multiplier, power) in [(0, 1), (1, 0)].map(|(i, j)| (product.operand(i), product.operand(j))) {
                if let Some(Op::Unary(function @ (Unary::Square | Unary::Abs))) = power.op()
                    && power.is_identical(power.base_node())
                    && multiplier.interval().lower > 0.0
                    && let residual = power.operand(0)
                    && let Some(&(standardized, ln_weight)) =
                        (scaled_residuals.get(&to_key(residual))).or_else(|| scaled_residuals.get(&to_key(-residual)))
                {
                    let exponent = if function == Unary::Square { 1.0 } else { 0.5 };
                    let value = (multiplier.ln() - ln_weight * exponent).exp() * standardized.unary(function);
                    bindings.insert(product.affine.node, value.affine);
                }
            }
        }
        summands.push(self.remainder.substitute(&bindings));
        (effects, exprs.collect_like_terms(summands))
    }
}
