//! Maps bounded scalars, simplexes and positive definite matrices to the real line.

use std::f64::consts::LN_2;

use essaim_ir::{Bindings, Expr, ExprGraph, Interval};
use essaim_target::IntervalBijector;

use super::{PassResult, Rewrite};
use crate::factor_graph::{Coordinate, FactorGraph, GaussianApproximation, Parameterization};
use crate::library::distributions::ValueKind;
use crate::symmetric_matrix::SymmetricMatrix;

/// The change of variables for one scalar, simplex or matrix.
struct BlockTransform<'t> {
    coordinates: Vec<Expr<'t>>,
    /// The scalars as functions of `coordinates`.
    values: Vec<Expr<'t>>,
    /// The coordinates as functions of the scalars.
    inverses: Vec<Expr<'t>>,
    log_jacobian: Expr<'t>,
}

/// Returns the parameterisation in which every continuous coordinate is unconstrained.
pub fn unconstrain_scalars<'t>(graph: &FactorGraph<'_, 't>) -> (Parameterization<'t>, PassResult) {
    let (exprs, zero) = (graph.exprs, graph.exprs.constant(0.0));
    let mut result = PassResult::default();
    let mut coordinates = Vec::new();
    let mut scalar_values = Bindings::default();
    let continuous = graph.select_sampled(|_, scalar| !scalar.is_discrete);
    for block in continuous.chunk_by(|&a, &b| graph.are_in_same_block(a, b)) {
        let elements: Vec<Expr> = block.iter().map(|&scalar| exprs.node(graph.scalars[scalar].input)).collect();
        let node = graph.latent_node(block[0]);
        let transform = match node.distribution.kind() {
            ValueKind::Simplex => unconstrain_simplex(&elements),
            ValueKind::PositiveDefinite => unconstrain_positive_definite(&node.values, elements.len()),
            _ => unconstrain_interval(graph, block[0]),
        };
        if graph.scalars[block[0]].is_noncentered {
            result.record_rewrite(Rewrite::Noncenter, graph, block);
        } else if !elements[0].is_identical(transform.values[0]) {
            result.record_rewrite(Rewrite::Unconstrain, graph, block);
        }
        let changed = elements.iter().zip(transform.values).filter(|(element, value)| !element.is_identical(*value));
        scalar_values.extend(changed.map(|(element, value)| (element.affine.node, value.affine)));
        for (index, (coordinate, inverse)) in transform.coordinates.into_iter().zip(transform.inverses).enumerate() {
            coordinates.push(Coordinate {
                input: coordinate.affine.node,
                scalar: block[index],
                inverse: Some(inverse),
                log_jacobian: if index == 0 { transform.log_jacobian } else { zero },
            });
        }
    }
    let continuous_count = coordinates.len();
    for scalar in graph.select_sampled(|_, scalar| scalar.is_discrete) {
        let input = graph.scalars[scalar].input;
        coordinates.push(Coordinate { input, scalar, inverse: Some(exprs.node(input)), log_jacobian: zero });
    }
    let log_jacobians = coordinates.iter().map(|coordinate| coordinate.log_jacobian);
    let summands: Vec<Expr> = log_jacobians.chain(graph.factors.iter().copied()).collect();
    let summands = exprs.substitute(&summands, &scalar_values);
    for (coordinate, &log_jacobian) in coordinates.iter_mut().zip(&summands) {
        coordinate.log_jacobian = log_jacobian;
    }
    let (constant, factors) = exprs.split_summands(summands);
    let constant = constant + graph.constant;
    (Parameterization { coordinates, continuous_count, whitened_count: 0, scalar_values, constant, factors }, result)
}

fn add_coordinates(exprs: &ExprGraph, coordinate_count: usize) -> Vec<Expr<'_>> {
    (0..coordinate_count).map(|_| exprs.add_input(Interval::ALL, false)).collect()
}

/// Applies the interval bijector, and for a non-centred scalar also the location and scale of its prior.
fn unconstrain_interval<'t>(graph: &FactorGraph<'_, 't>, index: usize) -> BlockTransform<'t> {
    let (exprs, scalar) = (graph.exprs, &graph.scalars[index]);
    let prior = if scalar.is_noncentered { GaussianApproximation::from_prior(graph, index) } else { None };
    let (mean, inverse_scale) = match prior {
        Some(GaussianApproximation { mean, precision }) => {
            (mean.substitute(&graph.solved_inputs), precision.substitute(&graph.solved_inputs).sqrt())
        }
        None => (exprs.constant(0.0), exprs.constant(1.0)),
    };
    let element = exprs.node(scalar.input);
    let is_identity = scalar.is_unbounded() && prior.is_none();
    let coordinates = if is_identity { vec![element] } else { add_coordinates(exprs, 1) };
    let bijector = IntervalBijector(scalar.bounds);
    let (value, log_jacobian) = bijector.constrain(mean + coordinates[0] / inverse_scale);
    let inverse = (bijector.unconstrain(element) - mean) * inverse_scale;
    let log_jacobian = log_jacobian - inverse_scale.ln();
    BlockTransform { coordinates, values: vec![value], inverses: vec![inverse], log_jacobian }
}

/// The additive log-ratio transform, with the last element as the reference.
fn unconstrain_simplex<'t>(elements: &[Expr<'t>]) -> BlockTransform<'t> {
    let (exprs, last) = (elements[0].graph, elements.len() - 1);
    let coordinates = add_coordinates(exprs, last);
    let logits: Vec<Expr> = coordinates.iter().copied().chain([exprs.constant(0.0)]).collect();
    let log_normalizer = exprs.log_sum_exp(&logits);
    let inverses = elements[..last].iter().map(|element| element.ln() - elements[last].ln()).collect();
    let values = logits.iter().map(|&logit| (logit - log_normalizer).exp()).collect();
    let log_jacobian = exprs.sum(logits.iter().map(|&logit| logit - log_normalizer));
    BlockTransform { coordinates, values, inverses, log_jacobian }
}

/// Writes the Cholesky factor as a positive diagonal times a unit lower triangle, so that the off-diagonal coordinates
/// do not depend on the scale of their row.
fn unconstrain_positive_definite<'t>(entries: &[Expr<'t>], coordinate_count: usize) -> BlockTransform<'t> {
    let exprs = entries[0].graph;
    let coordinates = add_coordinates(exprs, coordinate_count);
    let matrix = SymmetricMatrix::new(entries);
    let dimension = matrix.dimension;
    let lower_triangle: Vec<(usize, usize)> =
        (0..dimension).flat_map(|column| (column..dimension).map(move |row| (row, column))).collect();
    let get_coordinate = |row: usize, column: usize| {
        let column_start = column * dimension - column * column.saturating_sub(1) / 2;
        coordinates[column_start + row - column]
    };
    let get_unit_entry =
        |row: usize, column: usize| if row == column { exprs.constant(1.0) } else { get_coordinate(row, column) };
    let build_entry = |&(row, column): &(usize, usize)| {
        let scale = (get_coordinate(row, row) + get_coordinate(column, column)).exp();
        scale * exprs.sum((0..=column).map(|inner| get_unit_entry(row, inner) * get_unit_entry(column, inner)))
    };
    let factorization = matrix.factorize_ldl();
    let build_inverse = |&(row, column): &(usize, usize)| {
        if row == column {
            factorization.pivots[row].ln() * 0.5
        } else {
            factorization.cholesky_entry(row, column) / factorization.cholesky_entry(row, row)
        }
    };
    let log_diagonal_sum = exprs.sum((0..dimension).map(|row| get_coordinate(row, row)));
    let log_jacobian = log_diagonal_sum * (dimension + 1) as f64 + dimension as f64 * LN_2;
    let values = lower_triangle.iter().map(build_entry).collect();
    let inverses = lower_triangle.iter().map(build_inverse).collect();
    BlockTransform { coordinates, values, inverses, log_jacobian }
}
