//! Changes the basis of counts that the data couple tightly, as a precisely measured total does.
//!
//! No such count can change alone. The new coordinates are the coefficients of a reduced basis of the integer lattice,
//! such as (2, −3, 1) for a total with weights (101, 103, 107), and are nearly independent. The map is a bijection of
//! the integers, so the approximation that selects it affects only mixing.

mod basis;
mod relaxation;

use essaim_ir::{Bindings, Expr, Interval, NodeId, Unary};
use essaim_math::Lanes;
use essaim_math::matrix::Vector;

use self::basis::ReducedBasis;
use self::relaxation::{CountGroup, approximate_groups};
use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::factor_graph::{FactorGraph, Parameterization};
use crate::initialize::Initializer;

/// The reduction takes about the fourth power of the size of a group in time.
const MAX_GROUP_SIZE: usize = 128;
/// A basis vector with several nonzero entries nearly always leaves a narrower range.
const MIN_RANGE_WIDTH: f64 = 2.0;
/// The `init_scale` of the point at which the other coordinates are held: near the centre of their priors.
const EXPANSION_INIT_SCALE: f64 = 0.01;
/// Many inequalities bind the counts of a chain, and block long basis vectors. Its basis changes only if most counts have
/// this conditional precision, at which a unit step is all but impossible.
const MIN_CHAIN_PRECISION: f64 = 25.0;
/// Initial points are within this many standard deviations of the mode, along each Gram-Schmidt direction.
const MAX_INITIAL_DEVIATION: f64 = 1.5;

pub fn reduce_lattices<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &mut Parameterization<'t>,
    context: &mut PassContext<'_, 't>,
) -> PassResult {
    let (exprs, mut result) = (graph.exprs, PassResult::default());
    let groups = find_groups(graph, parameterization);
    if groups.is_empty() {
        return result;
    }
    let scalars: Vec<usize> = parameterization.coordinates.iter().map(|coordinate| coordinate.scalar).collect();
    let collect_scalars = |group: &CountGroup| Vec::from_iter(group.coordinates.iter().map(|&index| scalars[index]));
    let mut point = vec![Lanes::ZERO; scalars.len()];
    let mut initializer = Initializer::new(graph, parameterization, context.initial_values, &[]);
    initializer.draw_point(&mut point, EXPANSION_INIT_SCALE, true, context.stream);
    let Some(approximations) = approximate_groups(graph, parameterization, &groups, &point) else {
        for group in &groups {
            result.record_failure(FailureReason::ModeSearchFailed, graph, &collect_scalars(group));
        }
        return result;
    };
    let mut bindings = Bindings::default();
    for (group, (mode, precision)) in groups.iter().zip(approximations) {
        let frozen_count = precision.diagonal().iter().filter(|&&entry| entry >= MIN_CHAIN_PRECISION).count();
        let may_reduce = 2 * frozen_count > precision.nrows() || !graph.has_count_chain(&collect_scalars(group));
        if may_reduce && let Some(basis) = ReducedBasis::from_precision(precision) {
            change_basis(graph, parameterization, group, &basis, &mode, &mut bindings);
            result.record_rewrite(Rewrite::ReduceLattice, graph, &collect_scalars(group));
        }
    }
    if !bindings.is_empty() {
        let (constant, factors) = exprs.split_summands(exprs.substitute(&parameterization.factors, &bindings));
        parameterization.constant += constant;
        parameterization.factors = factors;
        parameterization.scalar_values.extend(bindings);
    }
    result
}

/// The connected sets of counts in which some datum depends on several counts.
fn find_groups<'t>(graph: &FactorGraph<'_, 't>, parameterization: &Parameterization<'t>) -> Vec<CountGroup> {
    let (exprs, coordinates) = (graph.exprs, &parameterization.coordinates);
    let mut is_constrained = vec![false; graph.scalars.len()];
    for &scalar in graph.sum_constraints.iter().flat_map(|constraint| &constraint.scalars) {
        is_constrained[scalar] = true;
    }
    let is_count = |scalar: usize| !is_constrained[scalar] && graph.scalars[scalar].range_width() >= MIN_RANGE_WIDTH;
    let counts: Vec<usize> = (parameterization.continuous_count..coordinates.len())
        .filter(|&index| is_count(coordinates[index].scalar))
        .collect();
    if counts.len() < 2 {
        return Vec::new();
    }
    let inputs: Vec<NodeId> = counts.iter().map(|&index| coordinates[index].input).collect();
    let evidence: Vec<Expr> = (graph.iter_observation_densities())
        .chain(graph.model.constraints.iter().map(|constraint| constraint.indicator))
        .chain(graph.model.equalities.iter().map(|equality| equality.residual))
        .collect();
    let mut is_coupled = vec![false; counts.len()];
    for component in exprs.find_components(&exprs.substitute(&evidence, &graph.solved_inputs), &inputs) {
        component.leaves.iter().for_each(|&leaf| is_coupled[leaf] = component.leaves.len() > 1);
    }
    let components = exprs.find_components(&parameterization.factors, &inputs).into_iter();
    components
        .filter(|component| (2..=MAX_GROUP_SIZE).contains(&component.leaves.len()))
        .filter(|component| component.leaves.iter().any(|&leaf| is_coupled[leaf]))
        .map(|component| CountGroup {
            coordinates: component.leaves.iter().map(|&leaf| counts[leaf]).collect(),
            factor_indices: component.roots,
        })
        .collect()
}

/// Replaces the coordinates of `group` by coefficients of `basis`, and adds the counts to `bindings`.
fn change_basis<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &mut Parameterization<'t>,
    group: &CountGroup,
    basis: &ReducedBasis,
    mode: &Vector,
    bindings: &mut Bindings,
) {
    let exprs = graph.exprs;
    let counts: Vec<Expr> =
        group.coordinates.iter().map(|&index| exprs.node(parameterization.coordinates[index].input)).collect();
    let coefficients: Vec<Expr> = counts.iter().map(|_| exprs.add_input(Interval::ALL, true)).collect();
    let initial_coefficients = round_to_nearest_planes(basis, mode, &counts);
    for (row, &index) in group.coordinates.iter().enumerate() {
        let coordinate = &mut parameterization.coordinates[index];
        let value = combine_linearly(basis.vectors.row(row).iter(), &coefficients);
        // The factors assume that a count is within its bounds, so it is clamped where an indicator rejects it.
        let [lower, upper] = graph.scalars[coordinate.scalar].bounds;
        bindings.insert(coordinate.input, value.max(lower).min(upper).affine);
        let margins = [value - lower, upper - value].into_iter().filter(|margin| margin.affine.offset.is_finite());
        parameterization.factors.extend(margins.map(Expr::log_indicator));
        coordinate.input = coefficients[row].affine.node;
        coordinate.inverse = Some(initial_coefficients[row]);
    }
}

/// Maps `counts` to the coefficients of a nearby lattice point in the typical set (Babai 1986). The exact inverse
/// would start chains far from the total, where the bounds block every basis vector that approaches it.
fn round_to_nearest_planes<'t>(basis: &ReducedBasis, mode: &Vector, counts: &[Expr<'t>]) -> Vec<Expr<'t>> {
    let exprs = counts[0].graph;
    let (center, whitening) = (&basis.inverse * mode, &basis.triangle * &basis.inverse);
    let offsets: Vec<Expr> = counts.iter().zip(mode.iter()).map(|(&count, &mean)| count - mean).collect();
    let limit = exprs.constant(MAX_INITIAL_DEVIATION);
    let mut coefficients = vec![exprs.constant(0.0); counts.len()];
    let mut deviations = coefficients.clone();
    for row in (0..counts.len()).rev() {
        let standardized = combine_linearly(whitening.row(row).iter(), &offsets).max(-limit).min(limit);
        let residual = standardized - combine_linearly(basis.triangle.row(row).iter(), &deviations);
        coefficients[row] = (residual / basis.triangle[(row, row)] + center[row]).unary(Unary::RoundEven);
        deviations[row] = coefficients[row] - center[row];
    }
    coefficients
}

fn combine_linearly<'a, 't>(weights: impl Iterator<Item = &'a f64>, terms: &[Expr<'t>]) -> Expr<'t> {
    terms[0].graph.sum(weights.zip(terms).map(|(&weight, &term)| term * weight))
}
