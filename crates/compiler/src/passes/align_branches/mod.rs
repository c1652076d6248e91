//! Gives each joint value of a few discrete scalars, such as a model indicator, its own change of variables.
//!
//! A *branch* is the posterior given one joint value. Branches whose continuous scalars lie in different regions are
//! modes between which no kernel moves, whether the indicator is sampled or summed out. Each branch is therefore
//! standardised by its own Laplace approximation, as in automatic reversible jump (Green 2003), and the branches are
//! then summed. The result is near a standard normal, and is exact however large the error of the approximation is.
//!
//! A scalar on which the data do not depend in a branch is drawn from its prior there, so pseudo-priors have no effect
//! on mixing.

mod branch;
mod laplace;

use essaim_ir::{Bindings, Expr, ExprGraph, Interval};
use essaim_math::Stream;
use essaim_math::vector::LN_SQRT_2PI;
use rustc_hash::FxHashMap;

use self::branch::{Branch, enumerate_assignments};
use self::laplace::{Laplace, are_connected, fit_laplace};
use super::unconstrain::unconstrain_scalars;
use super::unused_scalars::find_unused_scalars;
use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::factor_graph::{Coordinate, FactorGraph, Parameterization};

/// The most branches if some have unused scalars, which shows a choice between models.
const MAX_BRANCH_COUNT: usize = 32;
/// The most values of a single indicator that are otherwise tested for overlap, at the cost of a mode search each.
const MAX_TESTED_BRANCH_COUNT: usize = 8;
/// A Laplace approximation is dense, so each branch costs the square of this in every evaluation.
const MAX_DIMENSION: usize = 100;

/// Selects the indicators for [`align_branches`], which other passes then treat as parameters.
pub fn select_branches<'t>(graph: &mut FactorGraph<'_, 't>, context: &mut PassContext<'_, 't>) -> PassResult {
    let mut result = PassResult::default();
    let discrete = graph.select_sampled(|_, scalar| scalar.is_discrete);
    let dimension = graph.select_sampled(|_, scalar| !scalar.is_discrete).len();
    if discrete.is_empty() || dimension == 0 || !graph.sum_constraints.is_empty() {
        return result;
    }
    if dimension > MAX_DIMENSION {
        result.record_failure(FailureReason::BudgetExceeded, graph, &discrete);
        return result;
    }
    if selects_model(graph, &discrete) || discrete.len() == 1 && are_branches_separate(graph, &discrete, context.stream)
    {
        graph.branch_indicators = discrete;
    } else if discrete.len() > 1 {
        graph.branch_indicators = find_model_indicators(graph, &discrete);
    }
    result.record_rewrite(Rewrite::SelectBranches, graph, &graph.branch_indicators);
    result
}

/// Whether `indicators` have few joint values, at one of which some continuous scalar is unused.
fn selects_model(graph: &FactorGraph, indicators: &[usize]) -> bool {
    let assignments = enumerate_assignments(graph, indicators, MAX_BRANCH_COUNT).unwrap_or_default();
    assignments.iter().any(|assignment| find_unused_scalars(graph, assignment).contains(&true))
}

/// The scalar variables among `discrete` that select a model. Arrays of labels are left to variable elimination.
fn find_model_indicators(graph: &FactorGraph, discrete: &[usize]) -> Vec<usize> {
    let mut element_counts: FxHashMap<usize, usize> = FxHashMap::default();
    for &scalar in discrete {
        *element_counts.entry(graph.latent_node(scalar).variable).or_default() += 1;
    }
    let mut indicators = discrete.to_vec();
    indicators
        .retain(|&scalar| element_counts[&graph.latent_node(scalar).variable] == 1 && selects_model(graph, &[scalar]));
    if enumerate_assignments(graph, &indicators, MAX_BRANCH_COUNT).is_some() { indicators } else { Vec::new() }
}

/// Whether all `discrete` scalars have very few joint values, whose posteriors do not overlap.
fn are_branches_separate(graph: &FactorGraph, discrete: &[usize], stream: &mut Stream) -> bool {
    let Some(assignments) = enumerate_assignments(graph, discrete, MAX_TESTED_BRANCH_COUNT) else { return false };
    let (parameterization, _) = unconstrain_scalars(graph);
    let branches = assignments.iter().filter_map(|assignment| Branch::new(graph, &parameterization, assignment));
    !are_connected(&Vec::from_iter(branches.filter_map(|branch| fit_laplace(graph, &branch, stream))))
}

/// Replaces all coordinates by standardised ones that the branches share, and sums the indicators out.
pub fn align_branches<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &mut Parameterization<'t>,
    context: &mut PassContext<'_, 't>,
) -> PassResult {
    let (exprs, indicators, mut result) = (graph.exprs, &graph.branch_indicators, PassResult::default());
    if indicators.is_empty() {
        return result;
    }
    if parameterization.coordinates.len() > parameterization.continuous_count + indicators.len() {
        result.record_failure(FailureReason::DiscreteCoordinateRemains, graph, indicators);
        return result;
    }
    let assignments = enumerate_assignments(graph, indicators, MAX_BRANCH_COUNT).unwrap_or_default();
    let branches: Vec<Branch> =
        assignments.iter().filter_map(|assignment| Branch::new(graph, parameterization, assignment)).collect();
    // With no possible branch the indicators stay sampled, so that initialisation can name the impossible datum.
    if branches.is_empty() {
        result.record_failure(FailureReason::NonFiniteDensity, graph, indicators);
        return result;
    }
    let scalars = graph.select_sampled(|_, _| true);
    let dimension = parameterization.continuous_count;
    let shared: Vec<Expr> = (0..dimension).map(|_| exprs.add_input(Interval::ALL, false)).collect();
    let (mut log_densities, mut values_by_branch) = (Vec::new(), Vec::new());
    for mut branch in branches {
        branch.whiten_effects(graph, context.stream);
        let laplace = fit_laplace(graph, &branch, context.stream)
            .unwrap_or_else(|| Laplace::standard(branch.parameterization.continuous_count));
        let (bindings, log_correction) = standardize_branch(exprs, parameterization, &branch, &laplace, &shared);
        log_densities.push(branch.build_log_density(graph).substitute(&bindings) + log_correction);
        values_by_branch.push(branch.build_scalar_values(graph, &scalars, &bindings));
    }

    let branch_number = exprs.categorical(&log_densities) + 1.0;
    for (position, &scalar) in scalars.iter().enumerate() {
        let values: Vec<Expr> = values_by_branch.iter().map(|values| values[position]).collect();
        parameterization.scalar_values.insert(graph.scalars[scalar].input, branch_number.gather(&values).affine);
    }
    parameterization.coordinates.truncate(dimension);
    for (coordinate, input) in parameterization.coordinates.iter_mut().zip(&shared) {
        *coordinate = Coordinate { input: input.affine.node, inverse: None, ..*coordinate };
    }
    parameterization.whitened_count = dimension;
    let (constant, factors) = exprs.split_summands([exprs.log_sum_exp(&log_densities)]);
    parameterization.constant += constant;
    parameterization.factors = factors;
    result.record_rewrite(Rewrite::AlignBranches, graph, indicators);
    result
}

/// Returns the coordinates of `branch` as functions of `shared`, and the log Jacobian plus the log density of a
/// standard normal in each shared coordinate that the branch does not use.
fn standardize_branch<'t>(
    exprs: &'t ExprGraph,
    joint: &Parameterization<'t>,
    branch: &Branch<'t>,
    laplace: &Laplace,
    shared: &[Expr<'t>],
) -> (Bindings, Expr<'t>) {
    let coordinates = &branch.parameterization.coordinates;
    let find_shared_index = |own: &Coordinate| joint.coordinates.iter().position(|other| other.scalar == own.scalar);
    let used: Vec<usize> = coordinates.iter().filter_map(find_shared_index).collect();
    let mut bindings = Bindings::default();
    for (row, coordinate) in coordinates.iter().enumerate() {
        let offsets = (0..=row).map(|column| shared[used[column]] * laplace.covariance_factor[(row, column)]);
        bindings.insert(coordinate.input, (exprs.sum(offsets) + laplace.mean[row]).affine);
    }
    let unused = (0..shared.len()).filter(|coordinate| !used.contains(coordinate));
    let padding = exprs.sum(unused.map(|coordinate| shared[coordinate].square() * -0.5 - LN_SQRT_2PI));
    (bindings, padding + laplace.compute_log_scale())
}
