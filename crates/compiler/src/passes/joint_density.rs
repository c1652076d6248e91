//! Builds the joint density. Equalities become substitutions and linear inequalities become bounds, so that samplers
//! meet no support boundary.

use essaim_ir::{Expr, NodeId, Op};
use rustc_hash::FxHashMap;

use super::linear_bound::{Bound, is_indicator, solve_for_bound};
use super::{PassResult, Rewrite};
use crate::factor_graph::{FactorGraph, SumConstraint};
use crate::graph::{Equality, InstanceId};
use crate::library::distributions::ValueKind;

/// An equality constraint that has no solution, or none that can be derived.
pub struct UnsolvableEquality(pub InstanceId);

/// Sets the factors of `graph` to the sum of `factors`, the priors and the observations.
///
/// If `may_eliminate`, one of two counts with an observed sum is solved for, and so is a count that can only be 0. More
/// counts with an observed sum form a sum constraint.
pub fn build_joint_density<'t>(
    graph: &mut FactorGraph<'_, 't>,
    mut factors: Vec<Expr<'t>>,
    may_eliminate: bool,
) -> Result<PassResult, UnsolvableEquality> {
    let (exprs, model) = (graph.exprs, graph.model);
    let mut has_prior_factor = graph.is_active.clone();
    for censored in &graph.censored_nodes {
        has_prior_factor[censored.latent_index] = false;
    }
    let mut equalities = Vec::new();
    for (node, _) in model.latent_nodes.iter().zip(has_prior_factor).filter(|&(_, has_factor)| has_factor) {
        factors.push(node.log_prior);
        let prior = &node.distribution;
        if let Some(sum) = prior.distribution.implementation.required_sum(prior.arguments()) {
            let residual = exprs.sum(node.values.iter().copied()) - sum;
            equalities.push(Equality { instance: node.instance, residual });
            if prior.kind() == ValueKind::Vector {
                // A random walk has the density of its increments, whose Jacobian in n − 1 of the n values is n.
                graph.constant += (node.values.len() as f64).ln();
            }
        }
    }
    factors.extend(graph.iter_observation_densities());
    equalities.extend(&model.equalities);

    let scalar_indices = graph.scalars.iter().enumerate().map(|(index, scalar)| (scalar.input, index)).collect();
    let mut builder = DensityBuilder { graph, scalar_indices, factors, result: PassResult::default() };
    builder.solve_equalities(&equalities, if may_eliminate { 3 } else { 2 })?;
    builder.commit_factors();
    if may_eliminate {
        builder.solve_impossible_counts();
    }
    builder.tighten_bounds();
    Ok(builder.result)
}

/// Matches a count times the logarithm of a probability or a rate of 0, which is finite only if the count is 0.
fn match_impossible_count(factor: Expr<'_>) -> Option<Expr<'_>> {
    let multiplier = (factor.op()? == Op::Mul).then(|| factor.operand(1).value())??;
    (multiplier.is_infinite() && factor.operand(0).is_integer()).then(|| factor.operand(0))
}

struct DensityBuilder<'a, 'm, 't> {
    graph: &'a mut FactorGraph<'m, 't>,
    /// The index of each scalar, by input.
    scalar_indices: FxHashMap<NodeId, usize>,
    /// The factors that are not yet in `graph`.
    factors: Vec<Expr<'t>>,
    result: PassResult,
}

impl<'t> DensityBuilder<'_, '_, 't> {
    /// The independent scalar that `summand` is a multiple of.
    fn find_scalar(&self, summand: Expr) -> Option<usize> {
        let scalar = *self.scalar_indices.get(&summand.affine.node)?;
        self.graph.is_independent_scalar(scalar).then_some(scalar)
    }

    fn solve_equalities(
        &mut self,
        equalities: &[Equality<'t>],
        min_sum_constraint_size: usize,
    ) -> Result<(), UnsolvableEquality> {
        let exprs = self.graph.exprs;
        let equality_inputs: Vec<Vec<NodeId>> =
            equalities.iter().map(|equality| exprs.subgraph([equality.residual]).inputs().collect()).collect();
        let mut use_counts: FxHashMap<NodeId, usize> = FxHashMap::default();
        for &input in equality_inputs.iter().flatten() {
            *use_counts.entry(input).or_default() += 1;
        }
        for (&Equality { instance, residual }, inputs) in equalities.iter().zip(equality_inputs) {
            let is_disjoint = inputs.iter().all(|input| use_counts[input] == 1);
            let residual = if is_disjoint { residual } else { residual.substitute(&self.graph.solved_inputs) };
            let residual = exprs.flatten_sum([residual]);
            let (constant, summands) = exprs.split_summands([residual]);
            let match_count = |&summand: &Expr| {
                let scalar = self.find_scalar(summand)?;
                (self.graph.scalars[scalar].is_discrete && summand.affine.scale == 1.0).then_some(scalar)
            };
            if let Some(counts) = summands.iter().map(match_count).collect::<Option<Vec<usize>>>()
                && is_disjoint
                && counts.len() >= min_sum_constraint_size
            {
                self.add_sum_constraint(counts, constant);
                continue;
            }
            match self.select_solvable_scalar(residual, &summands) {
                Some((scalar, summand)) => self.solve_for_scalar(scalar, summand, residual),
                None if residual.equals_constant(0.0) => {}
                None if residual.is_integer() && residual.value().is_none() => {
                    self.factors.push(residual.log_indicator() + (-residual).log_indicator());
                }
                None => return Err(UnsolvableEquality(instance)),
            }
        }
        Ok(())
    }

    /// Adds the constraint that the sum of `counts` plus `constant` is 0, and the upper bounds that it implies.
    fn add_sum_constraint(&mut self, counts: Vec<usize>, constant: f64) {
        let min_sum: f64 = counts.iter().map(|&count| self.graph.scalars[count].bounds[0].affine.offset).sum();
        for &count in &counts {
            let scalar = &mut self.graph.scalars[count];
            scalar.bounds[1] = scalar.bounds[1].min(scalar.bounds[0] - constant - min_sum);
            scalar.is_pinned = true;
        }
        self.result.record_rewrite(Rewrite::ConstrainSum, self.graph, &counts);
        self.graph.sum_constraints.push(SumConstraint { scalars: counts, sum: -constant });
    }

    /// The last scalar that `residual` = 0 can be solved for, with its summand.
    fn select_solvable_scalar(&self, residual: Expr<'t>, summands: &[Expr<'t>]) -> Option<(usize, Expr<'t>)> {
        let is_solvable = |&(scalar, summand): &(usize, Expr<'t>)| {
            let has_integer_solution = residual.is_integer() && summand.affine.scale.abs() == 1.0;
            (!self.graph.scalars[scalar].is_discrete || has_integer_solution)
                && !self.graph.exprs.flatten_sum([residual, -summand]).depends_on(&[summand.affine.node])
        };
        let mut candidates: Vec<_> =
            summands.iter().filter_map(|&summand| Some((self.find_scalar(summand)?, summand))).collect();
        candidates.sort_by_key(|&(scalar, _)| scalar);
        candidates.into_iter().rfind(is_solvable)
    }

    fn solve_for_scalar(&mut self, scalar: usize, summand: Expr<'t>, residual: Expr<'t>) {
        let coefficient = summand.affine.scale;
        let value = self.graph.exprs.flatten_sum([residual, -summand]) / -coefficient;
        self.graph.scalars[scalar].is_sampled = false;
        self.graph.solved_inputs.insert(summand.affine.node, value.affine);
        let [lower, upper] = self.graph.scalars[scalar].bounds;
        let support_indicator = (value - lower).log_indicator() + (upper - value).log_indicator();
        self.factors.push(support_indicator - coefficient.abs().ln());
        self.result.record_rewrite(Rewrite::SolveEquality, self.graph, &[scalar]);
    }

    fn solve_impossible_counts(&mut self) {
        let counts: Vec<Expr> =
            self.graph.factors.iter().filter_map(|&factor| match_impossible_count(factor)).collect();
        let solved_count = self.graph.solved_inputs.len();
        for count in counts {
            let residual = self.graph.exprs.flatten_sum([count.substitute(&self.graph.solved_inputs)]);
            let (_, summands) = self.graph.exprs.split_summands([residual]);
            if let Some((scalar, summand)) = self.select_solvable_scalar(residual, &summands)
                && !self.graph.scalars[scalar].is_pinned
            {
                self.solve_for_scalar(scalar, summand, residual);
            }
        }
        if self.graph.solved_inputs.len() > solved_count {
            self.factors.append(&mut self.graph.factors);
            self.commit_factors();
        }
    }

    /// Substitutes the solved inputs into the factors and bounds, and moves the factors into the graph.
    fn commit_factors(&mut self) {
        let graph = &mut *self.graph;
        let mut factors = std::mem::take(&mut self.factors);
        if !graph.solved_inputs.is_empty() {
            factors = graph.exprs.substitute(&factors, &graph.solved_inputs);
            let bounds: Vec<Expr> = graph.scalars.iter().flat_map(|scalar| scalar.bounds).collect();
            let bounds = graph.exprs.substitute(&bounds, &graph.solved_inputs);
            for (scalar, bounds) in graph.scalars.iter_mut().zip(bounds.as_chunks::<2>().0) {
                scalar.bounds = *bounds;
            }
        }
        graph.replace_factors([], factors);
    }

    /// Converts inequalities to bounds, and pins every scalar that a bound depends on.
    fn tighten_bounds(&mut self) {
        let mut factors = std::mem::take(&mut self.graph.factors);
        factors.retain(|&factor| !self.convert_to_bound(factor));
        self.graph.factors = factors;
        let bound_dependencies = self.graph.find_bound_dependencies();
        for scalar in &mut self.graph.scalars {
            scalar.is_pinned |= bound_dependencies.contains(scalar.input);
        }
    }

    /// If `factor` is an inequality that is linear in its last scalar, bounds that scalar by it. Returns whether
    /// `factor` is then redundant.
    fn convert_to_bound(&mut self, factor: Expr<'t>) -> bool {
        if !is_indicator(factor) || !matches!(factor.operand(0).op(), Some(Op::Input | Op::Sum)) {
            return false;
        }
        let last_input = self.graph.exprs.subgraph([factor]).inputs().max();
        let Some(&index) = last_input.and_then(|input| self.scalar_indices.get(&input)) else { return false };
        let scalar = self.graph.scalars[index];
        let Some(bound @ (Bound::Lower(limit) | Bound::Upper(limit))) = solve_for_bound(factor, &scalar) else {
            return false;
        };
        if !self.graph.is_independent_scalar(index) || (scalar.is_discrete && limit.value().is_none()) {
            return false;
        }
        let [mut lower, mut upper] = scalar.bounds;
        match bound {
            Bound::Lower(_) => lower = lower.max(if scalar.is_discrete { limit.ceil() } else { limit }),
            Bound::Upper(_) => upper = upper.min(if scalar.is_discrete { limit.floor() } else { limit }),
        }
        self.graph.scalars[index].bounds = [lower, upper];
        self.result.record_rewrite(Rewrite::TightenBounds, self.graph, &[index]);
        // If the interval is empty the indicator remains, so that the error can name the datum that it comes from.
        let is_empty = (upper - lower).interval().upper < 0.0;
        !is_empty
    }
}
