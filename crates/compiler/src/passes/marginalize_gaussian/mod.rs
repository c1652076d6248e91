//! Marginalises the scalars in which the log density is quadratic, which are Gaussian given the rest.

mod numeric;

use essaim_ir::{
    AffineValue, Bindings, Expr, NodeId, SparseLdl, SparseSymmetricMatrix, SquareDecomposition, Subgraph, SumOfSquares,
    Variate,
};
use essaim_math::vector::LN_SQRT_2PI;

use self::numeric::{MIN_PIVOT_RATIO, NumericBlock};
use super::weight_range::has_wide_prior;
use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::factor_graph::FactorGraph;
use crate::initialize::estimate_maxima;

/// A block with more scalars is factorised numerically if possible, and not unrolled.
const MAX_UNROLLED_SIZE: usize = 48;
/// Limits on the joint values of the discrete scalars that a block depends on, before and after they are summed out.
const MAX_LOCAL_STATE_COUNT: f64 = 16.0;
const MAX_GLOBAL_STATE_COUNT: f64 = (1u64 << 40) as f64;
/// The most iterations of removing the parents of non-candidates from the candidates.
const MAX_SELECTION_ITERATIONS: usize = 8;
/// Each budget, in products, is a base plus a multiple of the cost of the block's log density.
const HESSIAN_BASE_BUDGET: usize = 100_000;
const HESSIAN_BUDGET_PER_COST: usize = 100;
const FACTORIZATION_BASE_BUDGET: usize = 50_000;
const FACTORIZATION_BUDGET_PER_COST: usize = 20;
/// Rotations are the only accurate method where they are used, so they get this multiple of that budget.
const GIVENS_BUDGET_MULTIPLIER: usize = 5;

/// A connected set of conditionally Gaussian scalars.
struct GaussianBlock<'t> {
    scalars: Vec<usize>,
    factor_indices: Vec<usize>,
    precision: SparseLdl<'t>,
    linear_terms: Vec<Expr<'t>>,
}

/// Marginalises the blocks that depend on few discrete values, so that those can still be summed out afterwards.
pub fn marginalize_local_blocks<'t>(graph: &mut FactorGraph<'_, 't>, context: &mut PassContext<'_, 't>) -> PassResult {
    marginalize_blocks(graph, context, MAX_LOCAL_STATE_COUNT)
}

pub fn marginalize_all_blocks<'t>(graph: &mut FactorGraph<'_, 't>, context: &mut PassContext<'_, 't>) -> PassResult {
    marginalize_blocks(graph, context, MAX_GLOBAL_STATE_COUNT)
}

fn marginalize_blocks<'t>(
    graph: &mut FactorGraph<'_, 't>,
    context: &mut PassContext<'_, 't>,
    max_state_count: f64,
) -> PassResult {
    let mut result = PassResult::default();
    let (blocks, numeric_blocks) = factorize_blocks(graph, context, max_state_count, &mut result);
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    for block in numeric_blocks {
        added.push(block.marginalize(graph));
        result.record_rewrite(Rewrite::MarginalizeGaussian, graph, &block.scalars);
        removed.extend(block.factor_indices);
    }
    if blocks.is_empty() {
        graph.replace_factors(removed, added);
        return result;
    }
    let pivot_ratios: Vec<Expr> = blocks.iter().flat_map(|block| block.precision.pivot_ratios()).collect();
    let pivot_ratios = estimate_maxima(graph, context.initial_values, &pivot_ratios, context.stream);
    let mut pivot_ratios = pivot_ratios.into_iter();
    let decompositions: Vec<_> = blocks.iter().map(|block| decompose_block(graph, block)).collect();
    let squares = decompositions.iter().flatten().flat_map(|decomposition| &decomposition.squares);
    let has_wide_weights = has_wide_prior(graph, squares.map(|square| square.weight));
    for (block, decomposition) in blocks.into_iter().zip(decompositions) {
        let dimension = block.scalars.len();
        let accurate_count = pivot_ratios.by_ref().take(dimension).filter(|&ratio| ratio > MIN_PIVOT_RATIO).count();
        let is_accurate = accurate_count == dimension;
        // Under an improper prior, a small pivot may mean that the precision is singular.
        let needs_rotations = if is_accurate { has_wide_weights } else { !graph.has_improper_prior(&block.scalars) };
        let log_integral = decomposition
            .filter(|_| needs_rotations)
            .and_then(|decomposition| marginalize_by_rotations(graph, &block, &decomposition))
            .or_else(|| is_accurate.then(|| marginalize_block(graph, &block)));
        let Some(log_integral) = log_integral else {
            result.record_failure(FailureReason::IllConditioned, graph, &block.scalars);
            continue;
        };
        added.push(log_integral);
        result.record_rewrite(Rewrite::MarginalizeGaussian, graph, &block.scalars);
        removed.extend(block.factor_indices);
    }
    graph.replace_factors(removed, added);
    result
}

/// The largest set in which the density is quadratic and that has no other continuous child. Marginalising a parent
/// alone would couple all its children.
fn select_candidates(graph: &FactorGraph, result: &mut PassResult) -> Vec<usize> {
    let mut reject_scalars = |candidates: &mut Vec<usize>, reason, is_rejected: &dyn Fn(usize) -> bool| {
        let rejected: Vec<usize> = candidates.extract_if(.., |scalar| is_rejected(*scalar)).collect();
        result.record_failure(reason, graph, &rejected);
        rejected.len()
    };
    let mut candidates = graph.select_sampled(|index, _| graph.has_gaussian_prior(index));
    reject_scalars(&mut candidates, FailureReason::Pinned, &|scalar| graph.scalars[scalar].is_pinned);
    if !candidates.is_empty() {
        let quadratic = graph.exprs.find_quadratic_subset(&graph.factors, &graph.collect_inputs(&candidates));
        let quadratic = Subgraph::from_nodes(graph.exprs, quadratic);
        let is_nonquadratic = |scalar: usize| !quadratic.contains(graph.scalars[scalar].input);
        reject_scalars(&mut candidates, FailureReason::NotQuadratic, &is_nonquadratic);
    }
    for _ in 0..MAX_SELECTION_ITERATIONS {
        let members = graph.collect_input_set(&candidates);
        let others = graph.select_sampled(|_, scalar| !scalar.is_discrete && !members.contains(scalar.input));
        let parents = graph.find_prior_dependencies(&others);
        let is_parent = |scalar: usize| parents.contains(graph.scalars[scalar].input);
        if reject_scalars(&mut candidates, FailureReason::HasContinuousChildren, &is_parent) == 0 {
            return candidates;
        }
    }
    result.record_failure(FailureReason::BudgetExceeded, graph, &candidates);
    Vec::new()
}

fn factorize_blocks<'t>(
    graph: &FactorGraph<'_, 't>,
    context: &mut PassContext<'_, 't>,
    max_state_count: f64,
    result: &mut PassResult,
) -> (Vec<GaussianBlock<'t>>, Vec<NumericBlock<'t>>) {
    let exprs = graph.exprs;
    let candidates = select_candidates(graph, result);
    let domain_sizes = graph.compute_domain_sizes();
    let (mut blocks, mut numeric_blocks) = (Vec::new(), Vec::new());
    for component in exprs.find_components(&graph.factors, &graph.collect_inputs(&candidates)) {
        let scalars: Vec<usize> = component.leaves.iter().map(|&leaf| candidates[leaf]).collect();
        let factors = graph.collect_factors(&component.roots);
        let parent_domain_sizes = graph.select_domain_sizes(&factors, &domain_sizes);
        if parent_domain_sizes.iter().product::<f64>() > max_state_count {
            result.record_failure(FailureReason::TooManyDiscreteParents, graph, &scalars);
            continue;
        }
        if scalars.len() > MAX_UNROLLED_SIZE && parent_domain_sizes.is_empty() {
            match NumericBlock::new(graph, &scalars, &component.roots, context) {
                Ok(block) => {
                    numeric_blocks.push(block);
                    continue;
                }
                // Rotations may still be accurate.
                Err(FailureReason::IllConditioned) => {}
                Err(reason) => {
                    result.record_failure(reason, graph, &scalars);
                    continue;
                }
            }
        }
        match factorize_quadratic(exprs.sum(factors), &graph.collect_inputs(&scalars)) {
            Some((precision, linear_terms)) => {
                // Variable elimination would treat a discrete state with a singular precision as impossible.
                let may_diverge = !parent_domain_sizes.is_empty()
                    && graph.has_improper_prior(&scalars)
                    && !graph.select_domain_sizes(&[precision.ln_determinant()], &domain_sizes).is_empty();
                if may_diverge {
                    result.record_failure(FailureReason::IntegralMayDiverge, graph, &scalars);
                    continue;
                }
                blocks.push(GaussianBlock { scalars, factor_indices: component.roots, precision, linear_terms });
            }
            None => result.record_failure(FailureReason::BudgetExceeded, graph, &scalars),
        }
    }
    (blocks, numeric_blocks)
}

/// The factorised precision matrix and the linear terms, or `None` if a budget is exceeded.
fn factorize_quadratic<'t>(quadratic: Expr<'t>, inputs: &[NodeId]) -> Option<(SparseLdl<'t>, Vec<Expr<'t>>)> {
    let cost = quadratic.graph.slice_between(inputs, &[quadratic]).cost();
    let hessian_budget = HESSIAN_BASE_BUDGET + HESSIAN_BUDGET_PER_COST * cost;
    let (precision, linear_terms) = extract_quadratic_form(quadratic, inputs, hessian_budget)?;
    let factorization = precision.factorize(FACTORIZATION_BASE_BUDGET + FACTORIZATION_BUDGET_PER_COST * cost)?;
    Some((factorization, linear_terms))
}

/// The precision matrix and the linear terms of `quadratic`, or `None` if they take more than `budget` products.
fn extract_quadratic_form<'t>(
    quadratic: Expr<'t>,
    inputs: &[NodeId],
    budget: usize,
) -> Option<(SparseSymmetricMatrix<'t>, Vec<Expr<'t>>)> {
    let exprs = quadratic.graph;
    let gradient = quadratic.gradient(inputs);
    let mut precision = SparseSymmetricMatrix::new(exprs, inputs.len());
    for (row, entries) in exprs.jacobian(&gradient, inputs, budget)?.into_iter().enumerate() {
        for (column, entry) in entries.into_iter().filter(|&(column, _)| column as usize <= row) {
            precision.add_entry(row, column as usize, -entry);
        }
    }
    let origin: Bindings = inputs.iter().map(|&input| (input, AffineValue::constant(0.0))).collect();
    Some((precision, exprs.substitute(&gradient, &origin)))
}

fn decompose_block<'t>(graph: &FactorGraph<'_, 't>, block: &GaussianBlock<'t>) -> Option<SquareDecomposition<'t>> {
    graph.exprs.decompose_squares(&graph.collect_factors(&block.factor_indices), &graph.collect_inputs(&block.scalars))
}

/// As [`marginalize_block`], but accurate for any weights. Returns `None` if a budget is exceeded.
fn marginalize_by_rotations<'t>(
    graph: &mut FactorGraph<'_, 't>,
    block: &GaussianBlock<'t>,
    decomposition: &SquareDecomposition<'t>,
) -> Option<Expr<'t>> {
    let (exprs, inputs) = (graph.exprs, graph.collect_inputs(&block.scalars));
    let cost = exprs.slice_between(&inputs, &graph.collect_factors(&block.factor_indices)).cost();
    let budget = GIVENS_BUDGET_MULTIPLIER * (FACTORIZATION_BASE_BUDGET + FACTORIZATION_BUDGET_PER_COST * cost);
    let factorization = SumOfSquares::new(decomposition, &inputs, budget)?.eliminate_variables(budget)?;
    let noise: Vec<Expr> = inputs.iter().map(|_| exprs.variate(Variate::Normal, &[])).collect();
    for (&scalar, draw) in block.scalars.iter().zip(factorization.solve(&noise)) {
        graph.eliminate_scalar(scalar, draw);
    }
    Some(factorization.ln_integral())
}

/// Eliminates the scalars of `block`, and returns the log of its integral.
fn marginalize_block<'t>(graph: &mut FactorGraph<'_, 't>, block: &GaussianBlock<'t>) -> Expr<'t> {
    let exprs = graph.exprs;
    // The density at the mean has second-order error in the mean, unlike the usual difference of squares.
    let means = block.precision.solve(&block.linear_terms, None);
    let inputs = graph.collect_inputs(&block.scalars);
    let at_mean: Bindings = inputs.into_iter().zip(means.iter().map(|mean| mean.affine)).collect();
    let max_log_density = exprs.collect_like_terms(graph.collect_factors(&block.factor_indices)).substitute(&at_mean);
    let log_integral =
        max_log_density - block.precision.ln_determinant() * 0.5 + block.scalars.len() as f64 * LN_SQRT_2PI;
    let noise: Vec<Expr> = block.scalars.iter().map(|_| exprs.variate(Variate::Normal, &[])).collect();
    for (&scalar, draw) in block.scalars.iter().zip(block.precision.solve(&block.linear_terms, Some(&noise))) {
        graph.eliminate_scalar(scalar, draw);
    }
    log_integral
}
