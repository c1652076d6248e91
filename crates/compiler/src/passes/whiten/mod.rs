//! Standardises hierarchical effects by their approximate conditional mean and covariance.
//!
//! The effects are x = P⁻¹c + P^(−1/2) e. The priors, or their Gaussian approximations, contribute to P and c as
//! functions of the hyperparameters. The likelihood contributes a constant, from its curvature in the bulk of the
//! posterior. Weak data thus give the non-centred form and strong data the centred one. Any P gives a valid change of
//! variables, so the approximation affects only speed.

mod deflation;
mod density;
mod discrete;
mod long_sums;
mod problem;
mod remainder;
mod rotations;
mod search;
mod selection;
mod sparsify;
mod transform;

use essaim_ir::{Bindings, Expr, Interval, NodeId, Subgraph};
use essaim_math::{Lanes, Stream};
use essaim_vm::{Interpreter, Program};

use self::density::WhitenedDensity;
use self::discrete::DiscreteAscent;
use self::long_sums::LongSums;
use self::problem::{FactorPartition, WhiteningProblem};
use self::rotations::RotatedSquares;
use self::search::{ExpansionSearch, find_start};
use self::selection::MAX_UNROLLED_EFFECT_COUNT;
use self::transform::WhiteningTransform;
use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::codegen::create_executor;
use crate::factor_graph::{Coordinate, FactorGraph, GaussianApproximation, Parameterization, is_step_op};
use crate::gaussian::merge_sparse_squares;
use crate::initialize::Initializer;
use crate::library::distributions::{Family, ValueKind};

/// The contribution of a flat prior to P, which would be singular if the data were uninformative too.
const FLAT_PRECISION: f64 = 1e-8;
/// The most products of an unrolled factorisation.
const MAX_UNROLLED_PRODUCT_COUNT: usize = 500_000;
/// Rotations do not separate long sums, so above this many effects they yield to a factorisation that does.
const MAX_DENSE_ROTATION_SIZE: usize = 150;

/// The coordinates to whiten.
struct WhiteningCandidates<'t> {
    effects: Subgraph<'t>,
    /// Added to the log density, these replace each non-Gaussian prior by its Gaussian approximation.
    prior_corrections: Vec<Expr<'t>>,
}

/// Whitens the hierarchical effects. If that fails and some are vectors, such as a large spatial field, retries
/// without the vectors.
pub fn whiten_effects<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &mut Parameterization<'t>,
    context: &mut PassContext<'_, 't>,
) -> PassResult {
    let mut result = PassResult::default();
    let is_vector = |scalar: usize| graph.latent_node(scalar).distribution.kind() == ValueKind::Vector;
    let has_vectors = parameterization.coordinates.iter().any(|coordinate| is_vector(coordinate.scalar));
    // The reason for each scalar, from the last attempt that included it.
    let mut failures = vec![None; graph.scalars.len()];
    for includes_vectors in [true, false] {
        let Some(candidates) = select_candidates(graph, parameterization, includes_vectors, &mut failures) else {
            break;
        };
        let selected =
            parameterization.coordinates.iter().filter(|coordinate| candidates.effects.contains(coordinate.input));
        let scalars: Vec<usize> = selected.map(|coordinate| coordinate.scalar).collect();
        let failure = whiten_candidates(graph, parameterization, &candidates, context).err();
        for &scalar in &scalars {
            failures[scalar] = failure;
        }
        if failure.is_none() {
            result.record_rewrite(Rewrite::Whiten, graph, &scalars);
        }
        if failure.is_none() || !has_vectors {
            break;
        }
    }
    for (scalar, failure) in failures.into_iter().enumerate() {
        if let Some(reason) = failure {
            result.record_failure(reason, graph, &[scalar]);
        }
    }
    result
}

fn is_gaussian_when_unconstrained(graph: &FactorGraph, scalar: usize) -> bool {
    graph.has_gaussian_prior(scalar)
        || (graph.family(scalar) == Family::LogNormal && graph.scalars[scalar].has_bounds(0.0, f64::INFINITY))
}

/// A quadratic approximation of the log prior of `coordinate`, if that is hierarchical and not Gaussian.
fn approximate_log_prior<'t>(
    graph: &FactorGraph<'_, 't>,
    coordinate: &Coordinate<'t>,
    sampled_inputs: &Subgraph,
) -> Option<Expr<'t>> {
    let node = graph.latent_node(coordinate.scalar);
    if !node.is_hierarchical() || is_gaussian_when_unconstrained(graph, coordinate.scalar) {
        return None;
    }
    let GaussianApproximation { mean, precision } = GaussianApproximation::from_prior(graph, coordinate.scalar)?;
    let parents = graph.exprs.subgraph(node.distribution.parents());
    let are_parents_sampled = parents.inputs().all(|parent| sampled_inputs.contains(parent));
    are_parents_sampled.then(|| precision * (graph.exprs.node(coordinate.input) - mean).square() * -0.5)
}

/// The coordinates in which every hierarchical log prior is exactly or approximately quadratic, or `None` if none of
/// them is hierarchical. Writes the reason for each rejected hierarchical scalar to `failures`.
fn select_candidates<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &Parameterization<'t>,
    includes_vectors: bool,
    failures: &mut [Option<FailureReason>],
) -> Option<WhiteningCandidates<'t>> {
    let exprs = graph.exprs;
    let sampled_inputs = graph.collect_input_set(&graph.select_sampled(|_, _| true));
    let mut candidate_inputs: Vec<NodeId> = Vec::new();
    let mut hierarchical_candidates: Vec<&Coordinate> = Vec::new();
    let (mut log_priors, mut corrections) = (Vec::new(), Vec::new());
    for coordinate in &parameterization.coordinates[..parameterization.continuous_count] {
        let node = graph.latent_node(coordinate.scalar);
        if graph.scalars[coordinate.scalar].is_noncentered || !includes_vectors && !node.distribution.kind().is_scalar()
        {
            continue;
        }
        let approximation = approximate_log_prior(graph, coordinate, &sampled_inputs);
        let is_candidate = approximation.is_some() || is_gaussian_when_unconstrained(graph, coordinate.scalar);
        if is_candidate {
            candidate_inputs.push(coordinate.input);
        }
        if node.is_hierarchical() {
            log_priors.push(approximation.unwrap_or(node.log_prior));
            if is_candidate {
                hierarchical_candidates.push(coordinate);
            } else {
                failures[coordinate.scalar] = Some(FailureReason::NoGaussianApproximation);
            }
        }
        if let Some(approximation) = approximation {
            let log_prior = graph.expanded_priors.get(&coordinate.scalar).unwrap_or(&node.log_prior);
            corrections.push((coordinate.input, approximation - *log_prior - coordinate.log_jacobian));
        }
        if graph.family(coordinate.scalar) == Family::Flat {
            corrections.push((coordinate.input, exprs.node(coordinate.input).square() * (-0.5 * FLAT_PRECISION)));
        }
    }
    if hierarchical_candidates.is_empty() {
        return None;
    }
    log_priors.dedup_by(|a, b| a.is_identical(*b));
    let to_coordinate_factors = |summands: &[Expr<'t>]| {
        let summands = exprs.substitute(summands, &graph.solved_inputs);
        exprs.split_summands(exprs.substitute(&summands, &parameterization.scalar_values)).1
    };
    let effects = exprs.find_quadratic_subset(&to_coordinate_factors(&log_priors), &candidate_inputs);
    let effects = Subgraph::from_nodes(exprs, effects);
    for coordinate in hierarchical_candidates.extract_if(.., |coordinate| !effects.contains(coordinate.input)) {
        failures[coordinate.scalar] = Some(FailureReason::NotQuadratic);
    }
    if hierarchical_candidates.is_empty() {
        return None;
    }
    let corrections: Vec<Expr> = corrections
        .into_iter()
        .filter_map(|(input, correction)| effects.contains(input).then_some(correction))
        .collect();
    Some(WhiteningCandidates { effects, prior_corrections: to_coordinate_factors(&corrections) })
}

/// Leaves `parameterization` unchanged on failure.
fn whiten_candidates<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &mut Parameterization<'t>,
    candidates: &WhiteningCandidates<'t>,
    context: &mut PassContext<'_, 't>,
) -> Result<(), FailureReason> {
    let exprs = graph.exprs;
    let coordinates = &parameterization.coordinates;
    let (effect_indices, other_indices): (Vec<usize>, Vec<usize>) =
        (0..coordinates.len()).partition(|&index| candidates.effects.contains(coordinates[index].input));
    let (effect_count, continuous_count) = (effect_indices.len(), parameterization.continuous_count);
    let order = [&effect_indices[..], &other_indices[..]].concat();
    let inputs: Vec<NodeId> = order.iter().map(|&index| coordinates[index].input).collect();
    let effects = &inputs[..effect_count];
    let corrected_factors = parameterization.factors.iter().chain(&candidates.prior_corrections).copied();
    let (_, factors) = exprs.split_summands(corrected_factors);
    let partition = FactorPartition::new(exprs, &factors, effects, &inputs[continuous_count..]);
    // Without a continuous hyperparameter there is no funnel, and whitening would only rule out Gibbs sampling.
    let has_funnel = || {
        exprs
            .compute_degrees(&partition.quadratic, &inputs[effect_count..continuous_count])
            .iter()
            .any(|&degree| degree > 0)
    };
    let ordered_coordinates: Vec<Coordinate> = order.iter().map(|&index| coordinates[index]).collect();
    let mut discrete = (continuous_count == inputs.len() || has_funnel())
        .then(|| DiscreteAscent::new(graph, &parameterization.factors, &ordered_coordinates, continuous_count))
        .flatten()
        .ok_or(FailureReason::DiscreteCoordinateRemains)?;
    let mut rotated_squares = RotatedSquares::new(graph, parameterization, &partition.quadratic, effects);
    let is_dense_allowed = rotated_squares.is_some() && effect_count <= MAX_DENSE_ROTATION_SIZE;
    let long_sums = LongSums::find(exprs, if is_dense_allowed { &[] } else { &factors }, effects);
    rotated_squares.take_if(|_| !long_sums.nodes.is_empty());
    // Behind a block, every coordinate would count as one in which the density is discontinuous.
    let has_steps =
        || exprs.slice_between(effects, &factors).nodes().iter().any(|&node| is_step_op(exprs.arena().op(node)));
    let is_unrolled = long_sums.nodes.is_empty() && (effect_count <= MAX_UNROLLED_EFFECT_COUNT || has_steps());
    drop(factors);

    let log_density = exprs.collect_like_terms(merge_sparse_squares(exprs, &parameterization.factors, effects));
    let mut original = Interpreter::from(Program::with_gradient(log_density, &inputs, continuous_count));
    original.set_executor(create_executor(context.thread_count));
    let gradient_cost = original.cost();
    let mut initializer = Initializer::new(graph, parameterization, context.initial_values, &[]);
    let draw_point = |init_scale: f64, stream: &mut Stream| {
        let mut point = vec![Lanes::ZERO; order.len()];
        initializer.draw_point(&mut point, init_scale, init_scale <= 1.0, stream);
        order.iter().map(|&index| point[index]).collect()
    };
    let mut point = find_start(
        &mut original,
        &mut discrete,
        effect_count,
        partition.is_generalized_linear,
        draw_point,
        context.stream,
    )
    .ok_or(FailureReason::ModeSearchFailed)?;
    drop(initializer);
    let mut problem = WhiteningProblem::new(exprs, partition, &inputs, effect_count, long_sums, gradient_cost)?;
    let mut density =
        WhitenedDensity::new(original, &problem.quadratic.weights, &inputs, effect_count, continuous_count);
    let approximation = ExpansionSearch {
        problem: &mut problem,
        density: &mut density,
        discrete: &mut discrete,
        stream: context.stream,
    }
    .find_approximation(&mut point)?;

    let noise: Vec<Expr> = (0..effect_count).map(|_| exprs.add_input(Interval::ALL, false)).collect();
    let weights = &problem.quadratic.weights;
    let rotate = |squares: RotatedSquares<'t>| squares.build_transform(&approximation.expansion, &noise, gradient_cost);
    let unroll = || {
        is_unrolled.then(|| WhiteningTransform::unroll(&approximation, weights, &noise, MAX_UNROLLED_PRODUCT_COUNT))?
    };
    let transform = rotated_squares.and_then(rotate).or_else(unroll).unwrap_or_else(|| {
        let operation = &approximation.operation;
        let correction = (approximation.is_incomplete || problem.has_long_sums())
            .then(|| deflation::find_correction(&mut density, operation, &point, context.stream))
            .flatten();
        let operation =
            correction.map_or_else(|| operation.clone(), |correction| operation.with_correction(&correction));
        WhiteningTransform::from_operation(&operation, weights, &noise)
    });
    drop((problem, density, approximation));

    let bindings: Bindings =
        effects.iter().zip(&transform.effects).map(|(&input, effect)| (input, effect.affine)).collect();
    let log_density =
        transform.log_density.unwrap_or_else(|| log_density.substitute(&bindings)) + transform.log_jacobian;
    let whitened_coordinates = (effect_indices.iter().zip(noise)).map(|(&index, noise)| Coordinate {
        input: noise.affine.node,
        inverse: None,
        ..coordinates[index]
    });
    let mut new_coordinates: Vec<Coordinate> = ordered_coordinates[effect_count..].to_vec();
    new_coordinates.splice(continuous_count - effect_count..continuous_count - effect_count, whitened_coordinates);
    parameterization.coordinates = new_coordinates;
    parameterization.whitened_count = effect_count;
    parameterization.scalar_values.extend(bindings);
    let (constant, factors) = exprs.split_summands([log_density]);
    parameterization.constant += constant;
    parameterization.factors = factors;
    Ok(())
}
