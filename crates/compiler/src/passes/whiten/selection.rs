//! Chooses how much of the approximate precision matrix to factorise, by the cost model.
//!
//! The choices are, in order: an exact factor that is cheap; omitting weak couplings if that makes it cheap; an exact
//! factor that is affordable; a frozen one; and omitting couplings whatever their strength. The block-diagonal form
//! always exists.

use super::remainder::REMAINDER_SOURCE;
use super::sparsify::{Sparsity, enforce_concavity};
use crate::gaussian::{FactorPattern, FactorizationPlan, Term};

/// The cost that the entries of a factor may add to a gradient.
struct CostLimit {
    base: f64,
    per_gradient_cost: f64,
    per_effect: f64,
}

const CHEAP_LIMIT: CostLimit = CostLimit { base: 10_000.0, per_gradient_cost: 0.7, per_effect: 40.0 };
const EXACT_LIMIT: CostLimit = CostLimit { base: 250_000.0, per_gradient_cost: 1.5, per_effect: 40.0 };
const FROZEN_LIMIT: CostLimit = CostLimit { base: 100_000.0, per_gradient_cost: 0.5, per_effect: 130.0 };
/// The multiplications of the one factorisation of a frozen plan, for each nanosecond of its limit.
const MAX_FROZEN_UPDATES_PER_COST: f64 = 30.0;
/// Couplings are weak if the sum of their squared partial correlations is below a base, which a correction of low rank
/// absorbs, plus this much for each effect.
const WEAK_BASE_STRENGTH: f64 = 4.0;
const WEAK_STRENGTH_PER_EFFECT: f64 = 0.02;
/// The factorisation of at most this many effects is unrolled, and gets no correction of low rank.
pub const MAX_UNROLLED_EFFECT_COUNT: usize = 48;

/// What is known about the factor at one sparsity.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum CostClass {
    Cheap,
    Affordable,
    Unaffordable,
}

pub struct FactorSelector {
    effect_count: usize,
    gradient_cost: f64,
    /// False with long sums, whose projection needs the couplings of the intercept however weak they are.
    allows_omission: bool,
    /// By sparsity, the lowest class that earlier analyses have not excluded.
    min_classes: [CostClass; 2],
}

impl FactorSelector {
    pub fn new(effect_count: usize, gradient_cost: f64, allows_omission: bool) -> Self {
        Self { effect_count, gradient_cost, allows_omission, min_classes: [CostClass::Cheap; 2] }
    }

    /// Returns a concave and affordable version of `matrix`, and the pattern of its factor. The terms of the remainder
    /// come first, and `is_exact` says whether they are free of truncation error.
    pub fn select_terms(&mut self, matrix: &[Term], is_exact: bool, weights: &[f64]) -> (Vec<Term>, FactorPattern) {
        let (mut terms, mut pattern) = self.select_sparsity(matrix, weights);
        let quadratic_terms = terms.split_off(terms.partition_point(|term| term.source == REMAINDER_SOURCE));
        let curvature_count = terms.len();
        enforce_concavity(&mut terms, &pattern, is_exact);
        let has_removed_terms = terms.len() < curvature_count;
        terms.extend(quadratic_terms);
        if has_removed_terms
            && let Some(smaller) = FactorPattern::analyze(self.effect_count, &terms, pattern.rows.len(), usize::MAX)
        {
            pattern = smaller;
        }
        (terms, pattern)
    }

    fn select_sparsity(&mut self, matrix: &[Term], weights: &[f64]) -> (Vec<Term>, FactorPattern) {
        let mut terms = matrix.to_vec();
        for (index, sparser) in [Sparsity::PartlyBlockDiagonal, Sparsity::BlockDiagonal].into_iter().enumerate() {
            let mut sparser_terms = matrix.to_vec();
            let omitted_strength = sparser.remove_couplings(&mut sparser_terms, self.effect_count, weights);
            let is_weak = self.allows_omission
                && sparser_terms.len() < terms.len()
                && is_coupling_weak(omitted_strength, self.effect_count)
                && self.analyze_within(&sparser_terms, CostClass::Cheap).is_some();
            let max_class = if is_weak { CostClass::Cheap } else { CostClass::Affordable };
            if self.min_classes[index] <= max_class {
                if let Some(pattern) = self.analyze_within(&terms, max_class) {
                    return (terms, pattern);
                }
                self.min_classes[index] = if is_weak { CostClass::Affordable } else { CostClass::Unaffordable };
            }
            terms = sparser_terms;
        }
        let pattern =
            FactorPattern::analyze(self.effect_count, &terms, usize::MAX, usize::MAX).expect("it has no limit");
        (terms, pattern)
    }

    fn analyze_within(&self, terms: &[Term], max_class: CostClass) -> Option<FactorPattern> {
        let [cheap_cost, exact_cost, frozen_cost] =
            [CHEAP_LIMIT, EXACT_LIMIT, FROZEN_LIMIT].map(|limit| self.compute_max_cost(limit));
        if max_class == CostClass::Cheap {
            let max_count = FactorizationPlan::compute_max_operation_count(cheap_cost);
            let pattern = FactorPattern::analyze(self.effect_count, terms, max_count, max_count)?;
            return (FactorizationPlan::estimate_exact_cost(&pattern) <= cheap_cost).then_some(pattern);
        }
        let max_entry_count = FactorizationPlan::compute_max_operation_count(exact_cost.max(frozen_cost));
        let max_update_count = (MAX_FROZEN_UPDATES_PER_COST * frozen_cost) as usize;
        let pattern = FactorPattern::analyze(self.effect_count, terms, max_entry_count, max_update_count)?;
        (self.is_exact_plan_affordable(&pattern) || FactorizationPlan::estimate_frozen_cost(&pattern) <= frozen_cost)
            .then_some(pattern)
    }

    fn compute_max_cost(&self, limit: CostLimit) -> f64 {
        limit.base + limit.per_gradient_cost * self.gradient_cost + limit.per_effect * self.effect_count as f64
    }

    pub fn is_exact_plan_affordable(&self, pattern: &FactorPattern) -> bool {
        FactorizationPlan::estimate_exact_cost(pattern) <= self.compute_max_cost(EXACT_LIMIT)
    }
}

fn is_coupling_weak(strength: f64, effect_count: usize) -> bool {
    effect_count > MAX_UNROLLED_EFFECT_COUNT
        && strength <= WEAK_BASE_STRENGTH + WEAK_STRENGTH_PER_EFFECT * effect_count as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns whether the selection for a square lattice is complete, and whether it is exact.
    fn select_for_lattice(side: u32, correlation: f64) -> (bool, bool) {
        let create_term =
            |row, column, coefficient| Term { row, column, weight: 0, source: REMAINDER_SOURCE, coefficient };
        let mut matrix: Vec<Term> = (0..side * side).map(|cell| create_term(cell, cell, 1.0)).collect();
        for cell in 0..side * side {
            matrix.extend((cell % side > 0).then(|| create_term(cell, cell - 1, -correlation)));
            matrix.extend((cell >= side).then(|| create_term(cell, cell - side, -correlation)));
        }
        let mut selector = FactorSelector::new((side * side) as usize, f64::from(20 * side * side), true);
        let (terms, pattern) = selector.select_terms(&matrix, true, &[1.0]);
        (terms.len() == matrix.len(), selector.is_exact_plan_affordable(&pattern))
    }

    #[test]
    fn freezes_large_factor_and_omits_weak_couplings() {
        assert_eq!(select_for_lattice(20, 0.24), (true, true));
        assert_eq!(select_for_lattice(60, 0.24), (true, false));
        assert_eq!(select_for_lattice(60, 0.05), (false, true));
        assert_eq!(select_for_lattice(6, 0.05), (true, true));
    }
}
