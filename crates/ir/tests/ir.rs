//! Structural tests of simplification, analyses and printing. `essaim-vm` tests numerical values.

use essaim_ir::{Bindings, Expr, ExprGraph, Interval, Op, SeriesOutput, Variate};

fn add_inputs<const N: usize>(graph: &ExprGraph) -> [Expr<'_>; N] {
    [(); N].map(|()| graph.add_input(Interval::ALL, false))
}

#[track_caller]
fn assert_identical<'g>(actual: Expr<'g>, expected: Expr<'g>) {
    assert!(actual.is_identical(expected), "got {actual}, expected {expected}");
    assert_eq!(actual.graph.verify(), Ok(()));
}

#[test]
fn shares_equal_nodes_but_not_variates() {
    let graph = ExprGraph::default();
    let [x, y] = add_inputs(&graph);
    assert_identical(x * y, y * x);
    assert_identical(x - y, -(y - x));
    assert!(!graph.variate(Variate::Normal, &[]).is_identical(graph.variate(Variate::Normal, &[])));
}

#[test]
fn fuses_logarithm_with_link_function() {
    let graph = ExprGraph::default();
    let [x] = add_inputs(&graph);
    assert_identical(x.exp().ln(), x);
    assert_identical((1.0 - x.logistic()).ln(), -x.softplus());
}

#[test]
fn removes_constraints_decided_by_intervals() {
    let graph = ExprGraph::default();
    let [x] = add_inputs(&graph);
    assert_eq!(x.exp().log_indicator_positive().value(), Some(0.0));
    assert_eq!(x.log_indicator().op(), Some(Op::LogIndicator));
}

#[test]
fn differentiates_and_substitutes_symbolically() {
    let graph = ExprGraph::default();
    let [x, y] = add_inputs(&graph);
    assert_identical((x.square() + x * y).gradient(&[x.affine.node])[0], x * 2.0 + y);
    let bindings = Bindings::from_iter([(x.affine.node, y.exp().affine)]);
    assert_identical(x.ln().substitute(&bindings), y);
}

#[test]
fn orders_components_by_first_leaf() {
    let graph = ExprGraph::default();
    let inputs @ [a, b, c, d] = add_inputs(&graph);
    let roots = [c.exp(), d * b, graph.constant(1.0), a * c];
    let components = graph.find_components(&roots, &inputs.map(|input| input.affine.node));
    let actual: Vec<_> = components.into_iter().map(|component| (component.leaves, component.roots)).collect();
    assert_eq!(actual, [(vec![0, 2], vec![0, 3]), (vec![1, 3], vec![1])]);
}

#[test]
fn computes_polynomial_degrees() {
    let graph = ExprGraph::default();
    let [x, y] = add_inputs(&graph);
    assert_eq!(graph.compute_degrees(&[y, x * y, x.square(), x.exp()], &[x.affine.node]), [0, 1, 2, 3]);
}

#[test]
fn compresses_squares_of_one_node() {
    let graph = ExprGraph::default();
    let [x] = add_inputs(&graph);
    let sum = graph.collect_like_terms((0..100).map(|row| (x - f64::from(row)).square()));
    assert_eq!(graph.subgraph([sum]).nodes().len(), 2);
}

#[test]
fn sums_exponential_series() {
    let graph = ExprGraph::default();
    for x in [3.0f64, 500.0] {
        let ln_sum =
            graph.hypergeometric_series(SeriesOutput::LnSum, graph.constant(x.ln()), &[], &[graph.constant(1.0)]);
        assert!((ln_sum.value().unwrap() - x).abs() < 1e-9, "got {ln_sum}, expected {x}");
    }
}

#[test]
fn prints_only_reachable_nodes() {
    let graph = ExprGraph::default();
    let [x, _unused, y] = add_inputs(&graph);
    let root = (x - y * 2.0).log_indicator() + 1.5;
    assert_eq!(root.to_string(), "log_indicator((%0 - 2*%2)) + 1.5");
    let expected = "\
%0 = input  ; real [-inf, inf]
%2 = input  ; real [-inf, inf]
%3 = %0 - 2*%2  ; real [-inf, inf]
%4 = log_indicator(%3)  ; real [-inf, 0]
return %4 + 1.5";
    assert_eq!(format!("{root:?}"), expected);
}

#[test]
fn proves_concavity_by_composition() {
    let graph = ExprGraph::default();
    let [x, y, datum] = add_inputs(&graph);
    let is_concave = |function: Expr| function.is_concave(&[x.affine.node, y.affine.node]);
    let predictor = x + datum * y;
    assert!(is_concave(predictor - predictor.softplus() - x.square() + y.ln_phi()));
    assert!(is_concave(-datum.exp() * predictor.exp()));
    for function in [predictor.softplus(), x * y, datum * x.exp(), -(x.exp() - 1.0).square(), -(-x.square()).exp()] {
        assert!(!is_concave(function), "{function}");
    }
}

#[test]
fn separates_exponentials_on_a_grid() {
    let graph = ExprGraph::default();
    let [x, y, scale] = add_inputs(&graph);
    let kernel = |row: i32, column: i32| {
        (-scale.square() * ((x - f64::from(row)).square() + (y - f64::from(column)).square())).exp()
    };
    let sum = graph.sum((0..25).map(|index| kernel(index / 5, index % 5)));
    let separated = sum.separate_exponentials();
    assert_eq!(graph.format_listing(&[separated]).matches("exp(").count(), 10);
    let point =
        [(x, 1.3), (y, 2.9), (scale, 0.7)].map(|(input, value)| (input.affine.node, graph.constant(value).affine));
    let [expected, actual] =
        [sum, separated].map(|function| function.substitute(&point.into_iter().collect()).value().unwrap());
    assert!((actual - expected).abs() < 1e-12, "{actual} {expected}");
}
