//! Each operation against its definition in another library, and each adjoint against finite differences.

use std::iter::zip;

use essaim_dense::{
    Factorization, Intermediates, MatrixAdjoint, Operation, ProductShape, count_packed_entries, iter_packed_positions,
};
use essaim_math::Stream;
use essaim_math::matrix::{Matrix, Vector};

/// Below a panel, on its boundary, and across faer's recursive blocks.
const DIMENSIONS: [usize; 4] = [3, 16, 21, 70];

#[derive(Clone)]
struct Arguments {
    entries: Vec<f64>,
    curvatures: Vec<f64>,
    vectors: Vec<f64>,
}

fn draw_values(count: usize, stream: &mut Stream) -> Vec<f64> {
    (0..count).map(|_| 2.0 * stream.uniform() - 1.0).collect()
}

fn draw_arguments(operation: Operation, dimension: usize, stream: &mut Stream) -> (Matrix, Arguments) {
    let root = Matrix::from_vec(dimension, dimension, draw_values(dimension * dimension, stream));
    let matrix = &root * root.transpose() / dimension as f64 + Matrix::identity(dimension, dimension) * 0.2;
    let curvatures = draw_values(operation.factorization_kind().count_curvatures(dimension), stream);
    let arguments = Arguments {
        entries: iter_packed_positions(dimension).map(|position| matrix[position]).collect(),
        curvatures: curvatures.iter().map(|value| 2.0 + value).collect(),
        vectors: draw_values(operation.count_vector_inputs(dimension), stream),
    };
    (matrix, arguments)
}

fn evaluate_operation(operation: Operation, arguments: &Arguments) -> (Vec<f64>, Factorization, Intermediates) {
    let (mut factors, mut state) = (Factorization::default(), Intermediates::default());
    let indices: Vec<u32> = (0..arguments.entries.len() as u32).collect();
    let kind = operation.factorization_kind();
    // A failure must leave nothing in the memory that the next factorisation reuses.
    factors.compute(kind, &vec![f64::NAN; indices.len()], &indices, &arguments.curvatures);
    factors.compute(kind, &arguments.entries, &indices, &arguments.curvatures);
    let mut outputs = vec![0.0; operation.count_outputs((2 * indices.len()).isqrt())];
    operation.evaluate(&factors, &arguments.vectors, &mut outputs, &mut state);
    (outputs, factors, state)
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (actual, expected) in zip(actual, expected) {
        assert!((actual - expected).abs() < tolerance * (1.0 + expected.abs()), "{actual}, expected {expected}");
    }
}

fn dot(first: &[f64], second: &[f64]) -> f64 {
    zip(first, second).map(|(first, second)| first * second).sum()
}

/// The derivative of `seeds` · `function` at `point` along `direction`.
fn differentiate(function: impl Fn(Vec<f64>) -> Vec<f64>, point: &[f64], direction: &[f64], seeds: &[f64]) -> f64 {
    const STEP: f64 = 1e-6;
    let project = |step: f64| dot(&function(zip(point, direction).map(|(x, d)| x + step * d).collect()), seeds);
    (project(STEP) - project(-STEP)) / (2.0 * STEP)
}

#[test]
fn operations_match_definitions() {
    let stream = &mut Stream::new(1);
    for dimension in DIMENSIONS {
        let (matrix, arguments) = draw_arguments(Operation::QuadraticForm, dimension, stream);
        let (inverse, x) = (matrix.clone().try_inverse().unwrap(), Vector::from_vec(arguments.vectors.clone()));
        let evaluate = |operation| evaluate_operation(operation, &arguments).0;
        assert_close(&evaluate(Operation::LnDeterminant), &[matrix.determinant().ln()], 1e-11);
        assert_close(&evaluate(Operation::QuadraticForm), &[x.dot(&(&matrix * &x))], 1e-11);
        assert_close(&evaluate(Operation::InverseQuadraticForm), &[x.dot(&(&inverse * &x))], 1e-11);
        let packed_inverse: Vec<f64> = iter_packed_positions(dimension).map(|position| inverse[position]).collect();
        assert_close(&evaluate(Operation::Inverse), &packed_inverse, 1e-11);

        let (given_count, drawn_count) = (dimension / 3, dimension - dimension / 3);
        let covariance = inverse.view((given_count, given_count), (drawn_count, drawn_count)).try_inverse().unwrap();
        let mean = -&covariance * inverse.view((given_count, 0), (drawn_count, given_count)) * x.rows(0, given_count);
        let expected = mean + covariance.cholesky().unwrap().l() * x.rows(given_count, drawn_count);
        assert_close(&evaluate(Operation::DrawConditional { given_count }), expected.as_slice(), 1e-10);
    }
}

#[test]
fn whitening_standardizes_conditional_distribution() {
    let stream = &mut Stream::new(2);
    for operation in [Operation::WhitenCovariance, Operation::WhitenPrecision] {
        for dimension in DIMENSIONS {
            let (matrix, arguments) = draw_arguments(operation, dimension, stream);
            let is_covariance = operation == Operation::WhitenCovariance;
            let prior_precision = if is_covariance { matrix.try_inverse().unwrap() } else { matrix };
            let precision = &prior_precision + Matrix::from_diagonal(&Vector::from_vec(arguments.curvatures.clone()));
            let (linear_terms, noise) = arguments.vectors.split_at(dimension);
            let outputs = evaluate_operation(operation, &arguments).0;
            let x = Vector::from_column_slice(&outputs[..dimension]);
            let offset = &x - precision.clone().try_inverse().unwrap() * Vector::from_column_slice(linear_terms);
            assert_close(&[offset.dot(&(&precision * &offset))], &[dot(noise, noise)], 1e-10);
            let twice_ln_density = match is_covariance {
                true => prior_precision.determinant().ln() - x.dot(&(&prior_precision * &x)),
                false => -x.dot(&(&precision * &x)),
            };
            assert_close(&outputs[dimension..], &[0.5 * (twice_ln_density - precision.determinant().ln())], 1e-10);
        }
    }
}

#[test]
fn adjoints_match_finite_differences() {
    use Operation::*;
    let stream = &mut Stream::new(3);
    for operation in [LnDeterminant, Inverse, QuadraticForm, InverseQuadraticForm, WhitenCovariance, WhitenPrecision] {
        for dimension in DIMENSIONS {
            let (_, arguments) = draw_arguments(operation, dimension, stream);
            let (outputs, factors, state) = evaluate_operation(operation, &arguments);
            let (seeds, mut matrix) = (draw_values(outputs.len(), stream), MatrixAdjoint::default());
            let mut vectors = vec![0.0; arguments.vectors.len()];
            operation.evaluate_adjoint(&factors, &state, &arguments.vectors, &seeds, &mut vectors, Some(&mut matrix));
            let mut check_part = |adjoints: &[f64], select_part: fn(&mut Arguments) -> &mut Vec<f64>| {
                let evaluate_at = |values: Vec<f64>| {
                    let mut changed = arguments.clone();
                    *select_part(&mut changed) = values;
                    evaluate_operation(operation, &changed).0
                };
                let point = select_part(&mut arguments.clone()).clone();
                let direction = draw_values(point.len(), stream);
                assert_close(
                    &[dot(adjoints, &direction)],
                    &[differentiate(evaluate_at, &point, &direction, &seeds)],
                    1e-6,
                );
            };
            check_part(&matrix.entries, |arguments| &mut arguments.entries);
            check_part(&matrix.curvatures, |arguments| &mut arguments.curvatures);
            check_part(&vectors, |arguments| &mut arguments.vectors);
        }
    }
}

#[test]
fn distinguishes_singular_from_indefinite_matrix() {
    for (off_diagonal, expected_flag) in [(1.0, 0.0), (1.001, 1.0), (f64::NAN, 1.0), (f64::INFINITY, 0.0)] {
        let mut entries = vec![1.0; count_packed_entries(2)];
        entries[1] = off_diagonal;
        let arguments = Arguments { entries, curvatures: Vec::new(), vectors: Vec::new() };
        assert!(evaluate_operation(Operation::LnDeterminant, &arguments).0[0].is_nan());
        assert_eq!(evaluate_operation(Operation::IsIndefinite, &arguments).0, [expected_flag]);
    }
}

#[test]
fn product_and_adjoint_match_definitions() {
    let (shape, stream) = (ProductShape { row_count: 5, inner_count: 23, column_count: 7 }, &mut Stream::new(4));
    let multiply = |inputs: Vec<f64>| {
        let mut outputs = vec![0.0; 35];
        shape.evaluate(&inputs, &mut outputs);
        outputs
    };
    let [inputs, direction, seeds, mut adjoints] = [276, 276, 35, 276].map(|count| draw_values(count, stream));
    let expected = Matrix::from_column_slice(5, 23, &inputs[..115]) * Matrix::from_column_slice(23, 7, &inputs[115..]);
    assert_close(&multiply(inputs.clone()), expected.as_slice(), 1e-12);
    shape.evaluate_adjoint(&inputs, &seeds, &mut adjoints);
    assert_close(&[dot(&adjoints, &direction)], &[differentiate(multiply, &inputs, &direction, &seeds)], 1e-6);
}
