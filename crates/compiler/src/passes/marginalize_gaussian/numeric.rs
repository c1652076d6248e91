//! Marginalises a large Gaussian block with a numeric sparse factorisation.

use essaim_ir::{Expr, Variate};
use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{LANES, columns};

use crate::factor_graph::FactorGraph;
use crate::gaussian::{
    BilinearForms, FactorPattern, FactorizationPlan, GaussianOperation, LeafElimination, ScalarFactor,
};
use crate::initialize::draw_typical_values;
use crate::passes::weight_range::has_wide_prior;
use crate::passes::{FailureReason, PassContext};

/// A pivot below this fraction of its diagonal entry has lost too many digits.
pub const MIN_PIVOT_RATIO: f64 = 1e-11;
/// Each budget, in products, is a base plus a multiple of the cost of the block's log density. Whitening is faster than
/// a factorisation above its budget.
const EXPANSION_BASE_BUDGET: usize = 100_000;
const EXPANSION_BUDGET_PER_COST: usize = 100;
const FACTORIZATION_BASE_BUDGET: usize = 300_000;
const FACTORIZATION_BUDGET_PER_COST: usize = 5;

/// A connected set of conditionally Gaussian scalars, as offsets from their mean at typical hyperparameters.
pub struct NumericBlock<'t> {
    pub scalars: Vec<usize>,
    pub factor_indices: Vec<usize>,
    center: Vec<f64>,
    leaves: LeafElimination<'t>,
    operation: GaussianOperation,
}

impl<'t> NumericBlock<'t> {
    /// Fails with [`FailureReason::IllConditioned`] where an LDLᵀ factorisation may be inaccurate.
    pub fn new(
        graph: &FactorGraph<'_, 't>,
        scalars: &[usize],
        factor_indices: &[usize],
        context: &mut PassContext<'_, 't>,
    ) -> Result<Self, FailureReason> {
        let (exprs, dimension) = (graph.exprs, scalars.len());
        let (factors, inputs) = (graph.collect_factors(factor_indices), graph.collect_inputs(scalars));
        let cost = exprs.slice_between(&inputs, &factors).cost();
        let budget = FACTORIZATION_BASE_BUDGET + FACTORIZATION_BUDGET_PER_COST * cost;
        let mut forms =
            BilinearForms::extract(exprs, &factors, &inputs, EXPANSION_BASE_BUDGET + EXPANSION_BUDGET_PER_COST * cost)
                .ok_or(FailureReason::BudgetExceeded)?;
        let form = forms.expand_products(&vec![0.0; dimension]);
        let pattern =
            FactorPattern::analyze(dimension, &form.terms, budget, budget).ok_or(FailureReason::BudgetExceeded)?;
        if has_wide_prior(graph, forms.collect_square_weights()) {
            return Err(FailureReason::IllConditioned);
        }
        // About the origin, the maximum of the density would be the difference of two much larger numbers.
        let weights = draw_typical_values(graph, context.initial_values, &form.weights, context.stream);
        let solve_for_mean = |lane: usize| {
            let weights = columns::extract_lane(&weights, lane);
            let mut rhs = vec![0.0; dimension + 1];
            for term in form.terms.iter().filter(|term| term.row as usize == dimension) {
                rhs[term.column as usize] -= term.coefficient * weights[term.weight as usize];
            }
            let factor = ScalarFactor::new(&pattern, &form.terms, &weights);
            let mean = factor.has_pivots_above(MIN_PIVOT_RATIO).then(|| factor.solve(&rhs))?;
            mean.iter().all(|value| value.is_finite()).then_some(mean)
        };
        let center = (0..LANES).find_map(solve_for_mean).ok_or(FailureReason::IllConditioned)?;
        drop(form);

        let leaves = LeafElimination::new(forms.expand_products(&center));
        let reduced = &leaves.reduced;
        let pattern = if reduced.dimension == dimension {
            Some(pattern)
        } else {
            FactorPattern::analyze(reduced.dimension, &reduced.terms, budget, usize::MAX)
        };
        let plan = FactorizationPlan::new_exact(
            pattern.ok_or(FailureReason::BudgetExceeded)?,
            &reduced.terms,
            reduced.weights.len(),
        );
        let operation = GaussianOperation::new(plan, vec![0.0; reduced.dimension], None);
        Ok(Self { scalars: scalars.to_vec(), factor_indices: factor_indices.to_vec(), center, leaves, operation })
    }

    /// Eliminates the scalars, and returns the log of the integral over them.
    pub fn marginalize(&self, graph: &mut FactorGraph<'_, 't>) -> Expr<'t> {
        let (exprs, reduced) = (graph.exprs, &self.leaves.reduced);
        let draw_noise = || exprs.variate(Variate::Normal, &[]);
        let noise: Vec<Expr> = (0..reduced.dimension).map(|_| draw_noise()).collect();
        let retained = self.operation.apply(&reduced.weights, &noise).build_variables();
        let offsets = self.leaves.complete_draw(&retained, draw_noise);
        for ((&scalar, offset), &center) in self.scalars.iter().zip(offsets).zip(&self.center) {
            graph.eliminate_scalar(scalar, offset + center);
        }
        let outputs = self.operation.apply(&reduced.weights, &[]);
        let ln_determinant = outputs.build_ln_determinant() + self.leaves.ln_determinant;
        outputs.build_max_log_density() - ln_determinant * 0.5 + self.scalars.len() as f64 * LN_SQRT_2PI
    }
}
