//! Differential tests of compiled random expressions against scalar arithmetic.

use std::sync::Arc;

use essaim_ir::{
    AdjointArguments, BlockKernel, BlockOperation, BlockUsage, Expr, ExprGraph, Interval, KernelContext, NodeId,
    SparseSymmetricMatrix,
};
use essaim_math::matrix::{Matrix, Vector};
use essaim_math::{LANES, Lanes, SimdLevel, Stream};
use essaim_vm::{Interpreter, Program};

/// An expression and its reference values at eight points.
#[derive(Clone, Copy)]
struct TestCase<'g>(Expr<'g>, Lanes);

/// Four inputs, of which the last is an integer from 1 to 3, and random expressions in them.
struct Fixture<'g> {
    inputs: Vec<NodeId>,
    point: Vec<Lanes>,
    cases: Vec<TestCase<'g>>,
}

type Operation = (for<'g> fn(Expr<'g>, Expr<'g>) -> Expr<'g>, fn(f64, f64) -> f64);

const OPERATIONS: [Operation; 18] = [
    (|a, b| a + b, |a, b| a + b),
    (|a, b| a - b * 0.7, |a, b| a - b * 0.7),
    (|a, b| a * b, |a, b| a * b),
    (|a, b| a / b, |a, b| a / b),
    (|a, b| a.abs().pow(b), |a, b| a.abs().powf(b)),
    (|a, b| a.max(b + 0.13), |a, b| a.max(b + 0.13)),
    (|a, b| (a * b).ln(), |a, b| (a * b).ln()),
    (|a, b| (a.exp() + b.exp()).ln(), |a, b| (a.exp() + b.exp()).ln()),
    (|a, b| a.less(b * 0.83 + 0.11).select(a, b), |a, b| if a < b * 0.83 + 0.11 { a } else { b }),
    (|a, _| 1.0 - a, |a, _| 1.0 - a),
    (|a, _| a * -1.5, |a, _| a * -1.5),
    (|a, _| a.exp(), |a, _| a.exp()),
    (|a, _| a.ln(), |a, _| a.ln()),
    (|a, _| a.sqrt(), |a, _| a.sqrt()),
    (|a, _| a.square(), |a, _| a * a),
    (|a, _| a.recip(), |a, _| a.recip()),
    (|a, _| a.logistic(), |a, _| (1.0 + (-a).exp()).recip()),
    (|a, _| a.softplus(), |a, _| a.exp().ln_1p()),
];

impl<'g> Fixture<'g> {
    fn new(graph: &'g ExprGraph, seed: u64) -> Self {
        let mut stream = Stream::new(seed);
        let intervals = [Interval::ALL, Interval::POSITIVE, Interval::UNIT.to_open(), Interval::new(1.0, 3.0)];
        let draws: [fn(&mut Stream) -> f64; 4] =
            [Stream::normal, |stream| stream.normal().exp(), Stream::uniform, |stream| 1.0 + stream.below(3) as f64];
        let point = draws.map(|draw| Lanes::from_fn(|_| draw(&mut stream))).to_vec();
        let mut cases: Vec<TestCase> =
            (0..4).map(|index| TestCase(graph.add_input(intervals[index], index == 3), point[index])).collect();
        let inputs = cases.iter().map(|case| case.0.affine.node).collect();
        while cases.len() < 40 {
            let (symbolic, reference) = OPERATIONS[stream.below(OPERATIONS.len())];
            let [a, b] = [(); 2].map(|()| cases[stream.below(cases.len())]);
            let values = Lanes::from_fn(|lane| reference(a.1[lane], b.1[lane]));
            // The reference arithmetic is accurate only for moderate values.
            if values.0.iter().all(|value| (1e-3..1e2).contains(&value.abs())) {
                cases.push(TestCase(symbolic(a.0, b.0), values));
            }
        }
        Self { inputs, point, cases }
    }

    fn evaluate_all(&self, outputs: &[Expr<'g>], simd_level: SimdLevel) -> Vec<Lanes> {
        let mut values = vec![Lanes::ZERO; outputs.len()];
        let program = Program::new(outputs[0].graph, &self.inputs, outputs);
        Interpreter::from(program).with_simd_level(simd_level).run(&self.point, &mut values);
        values
    }

    fn evaluate(&self, expr: Expr<'g>) -> Lanes {
        self.evaluate_all(&[expr], SimdLevel::selected())[0]
    }

    fn collect_exprs(&self) -> Vec<Expr<'g>> {
        self.cases.iter().map(|case| case.0).collect()
    }
}

fn check_random_graphs(check: impl Fn(&ExprGraph, Fixture, u64)) {
    for seed in 0..200 {
        let graph = ExprGraph::default();
        check(&graph, Fixture::new(&graph, seed), seed);
        assert_eq!(graph.verify(), Ok(()), "seed {seed}");
    }
}

#[track_caller]
fn assert_close(actual: Lanes, expected: Lanes, tolerance: f64, seed: u64) {
    let is_close = |lane: usize| (actual[lane] - expected[lane]).abs() <= tolerance * (1.0 + expected[lane].abs());
    assert!((0..LANES).all(is_close), "seed {seed}: got {actual:?}, expected {expected:?}");
}

#[test]
fn matches_reference_values_at_every_simd_level() {
    check_random_graphs(|_, fixture, seed| {
        for simd_level in SimdLevel::detect_available() {
            for (actual, case) in
                fixture.evaluate_all(&fixture.collect_exprs(), simd_level).into_iter().zip(&fixture.cases)
            {
                assert_close(actual, case.1, 1e-9, seed);
            }
        }
    });
}

#[test]
fn infers_intervals_that_contain_values() {
    check_random_graphs(|_, fixture, seed| {
        for TestCase(expr, values) in fixture.cases {
            let Interval { lower, upper } = expr.interval();
            assert_close(values.map(|value| value.max(lower).min(upper)), values, 1e-9, seed);
            assert_close(if expr.is_integer() { values.map(f64::round) } else { values }, values, 1e-9, seed);
        }
    });
}

#[test]
fn matches_gradient_to_finite_differences() {
    check_random_graphs(|_, mut fixture, seed| {
        let (expr, step) = (fixture.cases[39].0, 1e-7);
        let gradient = fixture.evaluate_all(&expr.gradient(&fixture.inputs[..3]), SimdLevel::selected());
        for (input, derivative) in gradient.into_iter().enumerate() {
            let center = fixture.point[input];
            let [left, right] = [-step, step].map(|step| {
                fixture.point[input] = center + step;
                fixture.evaluate(expr)
            });
            fixture.point[input] = center;
            assert_close(derivative, (right - left).map(|difference| difference / (2.0 * step)), 1e-4, seed);
        }
    });
}

#[test]
fn preserves_sum_when_collecting_like_terms() {
    check_random_graphs(|graph, fixture, seed| {
        let (mut stream, mut rows) = (Stream::new(seed), Vec::new());
        for _ in 0..60 {
            let [a, b, c] = [(); 3].map(|()| fixture.cases[36 + stream.below(4)].0);
            let (x, y) = (stream.normal(), stream.normal());
            rows.push([(a + b * x - y).square(), (a + x) * (b + y), c * (a - y).square()][stream.below(3)] * -0.5);
        }
        let (constant, log_factors) = graph.split_factors(rows.iter().copied());
        let expected = fixture.evaluate(graph.sum(rows.iter().copied()));
        assert_close(fixture.evaluate(graph.collect_like_terms(rows)), expected, 1e-8, seed);
        assert_close(fixture.evaluate(graph.sum(log_factors) + constant), expected, 1e-8, seed);
    });
}

#[test]
fn tabulates_expression_at_each_integer() {
    check_random_graphs(|graph, fixture, seed| {
        let sum = graph.sum(fixture.collect_exprs());
        let table = sum.tabulate(fixture.inputs[3], 1.0, 3, &mut 1_000_000).unwrap();
        let cells = [0, 1, 2].map(|index| fixture.evaluate(table.value_at(index)));
        assert_close(
            Lanes::from_fn(|lane| cells[fixture.point[3][lane] as usize - 1][lane]),
            fixture.evaluate(sum),
            1e-9,
            seed,
        );
    });
}

#[test]
fn matches_sparse_ldl_to_dense_solver() {
    check_random_graphs(|graph, fixture, seed| {
        let (dimension, mut stream) = (7, Stream::new(seed));
        let (mut sparse, mut dense) =
            (SparseSymmetricMatrix::new(graph, dimension), Matrix::zeros(dimension, dimension));
        let scale = fixture.cases[1];
        for row in 0..dimension {
            let (column, entry) = ((row + 1 + stream.below(dimension - 1)) % dimension, stream.uniform());
            sparse.add_entry(row, row, scale.0 * 9.0);
            sparse.add_entry(row.max(column), row.min(column), scale.0 * entry);
            for (index, entry) in [((row, row), 9.0), ((row, column), entry), ((column, row), entry)] {
                dense[index] += scale.1[0] * entry;
            }
        }
        let (factors, linear) = (sparse.factorize(10_000).unwrap(), &fixture.cases[..dimension]);
        let solution = factors.solve(&linear.iter().map(|case| case.0).collect::<Vec<_>>(), None);
        let expected = dense.clone().lu().solve(&Vector::from_fn(dimension, |row, _| linear[row].1[0])).unwrap();
        let pairs = solution.into_iter().zip(expected.iter().copied());
        for (expr, expected) in pairs.chain([(factors.ln_determinant(), dense.determinant().ln())]) {
            assert_close(Lanes::splat(fixture.evaluate(expr)[0]), Lanes::splat(expected), 1e-9, seed);
        }
    });
}

/// Outputs Σ xᵢ² and Π xᵢ, with a vector-Jacobian product.
struct SquaresAndProduct;

impl BlockOperation for SquaresAndProduct {
    fn output_count(&self) -> usize {
        2
    }

    fn estimate_cost(&self, _: &BlockUsage) -> f64 {
        1000.0
    }

    fn create_kernel(self: Arc<Self>, _: &BlockUsage) -> Box<dyn BlockKernel> {
        Box::new(Self)
    }
}

impl BlockKernel for SquaresAndProduct {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], _: &mut KernelContext) {
        outputs[0] = inputs.iter().fold(Lanes::ZERO, |sum, &input| sum + input * input);
        outputs[1] = inputs.iter().fold(Lanes::splat(1.0), |product, &input| product * input);
    }

    fn evaluate_adjoint(&mut self, arguments: AdjointArguments, _: &mut KernelContext) {
        let AdjointArguments { inputs, outputs, output_adjoints, input_adjoints } = arguments;
        for (adjoint, &input) in input_adjoints.iter_mut().zip(inputs) {
            *adjoint = output_adjoints[0] * (input + input) + output_adjoints[1] * outputs[1] / input;
        }
    }
}

#[test]
fn differentiates_block_operation_like_its_unrolled_form() {
    let graph = ExprGraph::default();
    let Fixture { inputs, point, .. } = Fixture::new(&graph, 1);
    let [x, y] = [0, 1].map(|index| graph.node(inputs[index]));
    let arguments = [x * 2.0 + 0.3, y.sqrt(), graph.constant(1.5), x * y];
    let block = graph.apply_block(Arc::new(SquaresAndProduct), &arguments);
    let unrolled = [graph.dot(&arguments, &arguments), graph.product(arguments)];
    let [actual, expected] = [[block.block_output(0), block.block_output(1)], unrolled].map(|[squares, product]| {
        let mut outputs = [Lanes::ZERO; 3];
        let program = Program::with_gradient(squares.ln() * product + x, &inputs, 2);
        Interpreter::from(program).clone().run(&point, &mut outputs);
        outputs
    });
    for (actual, expected) in actual.iter().zip(&expected) {
        assert!((0..LANES).all(|lane| (actual[lane] - expected[lane]).abs() < 1e-10), "{actual:?} {expected:?}");
    }
    assert!(graph.jacobian(&[block.block_output(0)], &inputs[..2], usize::MAX).is_none());
    assert_eq!(graph.verify(), Ok(()));
}

#[test]
fn reads_data_inputs_like_constants() {
    fn build_outputs<'g>(parameters: &[Expr<'g>], data: &[Expr<'g>]) -> Vec<Expr<'g>> {
        let graph = parameters[0].graph;
        let mut outputs: Vec<Expr> = data.chunks(parameters.len()).map(|row| graph.dot(row, parameters)).collect();
        outputs.push((data[1] - 2.0) * (parameters[0] + 3.0) + data[2] * -0.5 + parameters[1]);
        outputs.push(data[0] * parameters[4] + data[3] * data[4]);
        outputs.extend([data[5] * 3.0, (data[6] * parameters[2]).exp(), parameters[3].max(data[7] + 0.1)]);
        outputs
    }
    let (graph, mut stream) = (ExprGraph::default(), Stream::new(2));
    let create_inputs = |count: usize| (0..count).map(|_| graph.add_input(Interval::ALL, false)).collect::<Vec<_>>();
    let (parameters, data_inputs) = (create_inputs(5), create_inputs(30));
    let [inputs, data_nodes] =
        [&parameters, &data_inputs].map(|exprs| Vec::from_iter(exprs.iter().filter_map(|expr| expr.node())));
    let outputs = build_outputs(&parameters, &data_inputs);
    let mut interpreter = Interpreter::from(Program::with_data(&graph, &inputs, &data_nodes, &outputs, None));
    for is_last_infinite in [false, true] {
        let mut point: Vec<Lanes> = (0..5).map(|_| Lanes::from_fn(|_| stream.normal())).collect();
        let mut data: Vec<f64> = (0..30).map(|_| stream.normal()).collect();
        if is_last_infinite {
            point[4] = Lanes::splat(f64::NEG_INFINITY);
            data[0] = 0.0;
            data.chunks_mut(5).for_each(|row| row[4] = 0.0);
        }
        let constants: Vec<Expr> = data.iter().map(|&datum| graph.constant(datum)).collect();
        let (mut actual, mut expected) = (vec![Lanes::ZERO; outputs.len()], vec![Lanes::ZERO; outputs.len()]);
        Interpreter::from(Program::new(&graph, &inputs, &build_outputs(&parameters, &constants)))
            .run(&point, &mut expected);
        point.reverse();
        interpreter.run_gathered(&point, &[4, 3, 2, 1, 0], &data, None);
        interpreter.scatter_outputs(0, &Vec::from_iter(0..outputs.len() as u32), &mut actual);
        for (actual, expected) in actual.iter().zip(&expected) {
            assert!((0..LANES).all(|lane| (actual[lane] - expected[lane]).abs() < 1e-10), "{actual:?} {expected:?}");
        }
    }
}

/// The products underflow several times, and one lane has a factor that is out of range.
#[test]
fn sums_logarithms_in_linear_space_or_returns_nan() {
    let graph = ExprGraph::default();
    let (x, count) = (graph.add_input(Interval::NON_NEGATIVE, false), 150);
    let log_product = graph.sum((1..=count).map(|index| (x * f64::from(index) + 1e-200).ln()));
    let mixture = graph.log_sum_exp(&[log_product * 0.001, graph.constant(-1.0)]);
    let point = [Lanes([1e-120, 1e-60, 1e-30, 1e-9, 1e-2, 1.0, 1e9, 1e40])];
    let expected = point[0].map(|x| (1..=count).map(|index| (x * f64::from(index)).ln()).sum());
    let mut actual = [Lanes::ZERO; 2];
    let outputs = [log_product, mixture].map(Expr::to_linear_space);
    Interpreter::from(Program::new(&graph, &[x.affine.node], &outputs)).run(&point, &mut actual);
    let expected_mixture = expected.map(|sum| ((0.001 * sum).exp() + (-1f64).exp()).ln());
    for (mut actual, expected) in actual.into_iter().zip([expected, expected_mixture]) {
        assert!(std::mem::replace(&mut actual[0], expected[0]).is_nan());
        assert_close(actual, expected, 1e-12, 0);
    }
}
