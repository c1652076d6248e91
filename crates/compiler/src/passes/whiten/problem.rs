//! The Gaussian approximation of the effects given the other coordinates, with a factorisation that is affordable.

use essaim_ir::{Bindings, Expr, ExprGraph, Interval, NodeId, Op};
use essaim_math::{Lanes, Stream};

use super::long_sums::LongSums;
use super::remainder::{CurvatureAccuracy, Expansion, REMAINDER_SOURCE, Remainder};
use super::selection::FactorSelector;
use crate::gaussian::{
    BilinearForms, FactorizationPlan, GaussianOperation, QuadraticForm, ScalarFactor, Term, UNIT_WEIGHT,
};
use crate::passes::FailureReason;

/// The budget for expanding the quadratic factors, in products: a base plus a multiple of the cost of a gradient.
const EXPANSION_BASE_BUDGET: f64 = 1e6;
const EXPANSION_BUDGET_PER_COST: f64 = 100.0;

/// The factors that depend on the effects.
pub struct FactorPartition<'t> {
    pub quadratic: Vec<Expr<'t>>,
    remainder: Vec<Expr<'t>>,
    /// Whether the remainder is a sum of functions of linear forms, and therefore probably unimodal.
    pub is_generalized_linear: bool,
}

impl<'t> FactorPartition<'t> {
    /// A factor that depends on `discrete_inputs` belongs to the remainder, so that the transform does not.
    pub fn new(exprs: &'t ExprGraph, factors: &[Expr<'t>], effects: &[NodeId], discrete_inputs: &[NodeId]) -> Self {
        let dependents = exprs.slice_between(effects, factors);
        let discrete_dependents = exprs.slice_between(discrete_inputs, factors);
        // A product of two effects is part of a likelihood, and is concave only together with the rest of it.
        let is_effect_product = |factor: Expr| {
            factor.op() == Some(Op::Mul)
                && factor.operands().iter().all(|operand| dependents.contains(operand.affine.node))
        };
        let (mut quadratic, mut remainder) = (Vec::new(), Vec::new());
        for (&factor, degree) in factors.iter().zip(exprs.compute_degrees(factors, effects)) {
            match degree {
                0 => {}
                1 | 2 if !is_effect_product(factor) && !discrete_dependents.contains(factor.affine.node) => {
                    quadratic.push(factor);
                }
                _ => remainder.push(factor),
            }
        }
        let get_arguments = |factor: &Expr<'t>| {
            let block = matches!(factor.op(), Some(Op::BlockOutput(0))).then(|| factor.operand(0));
            let is_concave = |block: &Expr| block.block_operation().is_some_and(|operation| operation.is_concave());
            block.filter(is_concave).unwrap_or(*factor).operands()
        };
        let arguments: Vec<Expr> = remainder.iter().flat_map(get_arguments).collect();
        let is_generalized_linear = exprs.compute_degrees(&arguments, effects).iter().all(|&degree| degree <= 1);
        Self { quadratic, remainder, is_generalized_linear }
    }
}

/// A map from standard normal noise to the effects.
pub struct Approximation {
    pub operation: GaussianOperation,
    /// Its curvature is the one that `terms` include.
    pub expansion: Expansion,
    /// The quadratic form in the offsets from the centre of `operation`.
    pub terms: Vec<Term>,
    /// Whether `terms` omit some coupling between the effects.
    pub is_incomplete: bool,
}

pub struct WhiteningProblem<'t> {
    effect_count: usize,
    /// Its variables are the effects and then the long sums. Its terms are in order of weight.
    pub quadratic: QuadraticForm<'t>,
    remainder: Remainder,
    long_sums: LongSums,
    selector: FactorSelector,
}

impl<'t> WhiteningProblem<'t> {
    /// The effects are the first `effect_count` of `inputs`.
    pub fn new(
        exprs: &'t ExprGraph,
        factors: FactorPartition<'t>,
        inputs: &[NodeId],
        effect_count: usize,
        long_sums: LongSums,
        gradient_cost: f64,
    ) -> Result<Self, FailureReason> {
        let sum_inputs: Vec<Expr> = long_sums.nodes.iter().map(|_| exprs.add_input(Interval::ALL, false)).collect();
        let bindings: Bindings =
            long_sums.nodes.iter().zip(&sum_inputs).map(|(&sum, input)| (sum, input.affine)).collect();
        let mut inputs = inputs.to_vec();
        inputs.splice(effect_count..effect_count, sum_inputs.iter().map(|input| input.affine.node));
        let variables = &inputs[..effect_count + sum_inputs.len()];
        let budget = (EXPANSION_BASE_BUDGET + EXPANSION_BUDGET_PER_COST * gradient_cost) as usize;
        let squares =
            if bindings.is_empty() { factors.quadratic } else { exprs.substitute(&factors.quadratic, &bindings) };
        let forms = BilinearForms::extract(exprs, &squares, variables, budget);
        drop(squares);
        let mut quadratic = forms.ok_or(FailureReason::BudgetExceeded)?.expand_products(&vec![0.0; variables.len()]);
        quadratic.remove_constant_terms();
        let remainder = exprs.sum(factors.remainder.iter().copied()).substitute(&bindings);
        let remainder = Remainder::new(remainder, &inputs, variables.len(), gradient_cost);
        let selector = FactorSelector::new(effect_count, gradient_cost, long_sums.nodes.is_empty());
        Ok(Self { effect_count, quadratic, remainder, long_sums, selector })
    }

    pub fn has_long_sums(&self) -> bool {
        !self.long_sums.nodes.is_empty()
    }

    /// Expands the remainder at the lanes of `point`, whose hyperparameters give the quadratic part its `weights`.
    pub fn approximate_at(
        &mut self,
        point: &[Lanes],
        weights: &[f64],
        stream: &mut Stream,
    ) -> Result<Approximation, FailureReason> {
        let effect_count = self.effect_count;
        let (effects, others) = point.split_at(effect_count);
        let point = [effects, &self.long_sums.evaluate_sums(effects), others].concat();
        let mut expansion = self.remainder.expand_at(&point, stream).ok_or(FailureReason::NonFiniteDensity)?;
        let is_matrix_term = |term: &&Term| (term.row as usize) < self.quadratic.dimension;
        let (matrix, border): (Vec<Term>, Vec<Term>) = (expansion.curvature.iter())
            .chain(self.quadratic.terms.iter().filter(is_matrix_term))
            .partition(|term| (term.row as usize) < effect_count);
        let (mut terms, pattern) =
            self.selector.select_terms(&matrix, expansion.accuracy == CurvatureAccuracy::Exact, weights);
        let is_incomplete = terms.len() < matrix.len() || expansion.accuracy == CurvatureAccuracy::Diagonal;
        expansion.curvature = terms.iter().filter(|term| term.source == REMAINDER_SOURCE).copied().collect();

        let is_exact = self.selector.is_exact_plan_affordable(&pattern);
        let (mut projection, mut derivatives, mut origin) =
            (None, expansion.gradient.clone(), expansion.center.clone());
        // An exact solve may start from 0, where most priors have no linear terms.
        if is_exact && !is_incomplete && !self.has_long_sums() {
            for &Term { row, column, coefficient, .. } in &expansion.curvature {
                derivatives[row as usize] += coefficient * origin[column as usize];
                derivatives[column as usize] += if row == column { 0.0 } else { coefficient * origin[row as usize] };
            }
            origin.fill(0.0);
        }
        let mut linear_terms = self.quadratic.recenter_linear_terms(&origin);
        if self.has_long_sums() {
            projection =
                self.long_sums.build_projection(&ScalarFactor::new(&pattern, &terms, weights), &border, weights);
            let mut gradient = expansion.gradient.clone();
            for term in &linear_terms {
                gradient[term.column as usize] -= term.coefficient * weights[term.weight as usize];
            }
            let pulled_back = self.long_sums.pull_back_gradient(&gradient, projection.as_ref());
            (0..effect_count).for_each(|effect| derivatives[effect] += pulled_back[effect] - gradient[effect]);
        }
        let row = effect_count as u32;
        linear_terms.retain(|term| term.column < row);
        terms.extend(linear_terms.into_iter().map(|term| Term { row, ..term }));
        terms.extend((0..row).zip(derivatives).map(|(column, derivative)| Term {
            row,
            column,
            weight: UNIT_WEIGHT,
            source: UNIT_WEIGHT,
            coefficient: -derivative,
        }));
        let plan = if is_exact {
            FactorizationPlan::new_exact(pattern, &terms, weights.len())
        } else {
            FactorizationPlan::new_frozen(&pattern, &terms, weights).ok_or(FailureReason::IllConditioned)?
        };
        origin.truncate(effect_count);
        let operation = GaussianOperation::new(plan, origin, projection);
        Ok(Approximation { operation, expansion, terms, is_incomplete })
    }
}
