//! Piecewise linear interpolation.

use std::sync::Arc;

use essaim_ir::{BlockKernel, BlockOperation, BlockUsage, Expr, ExprGraph, Interval, KernelContext};
use essaim_math::{LANES, Lanes};

use crate::library::ode::find_placeholders;

/// From this many knots, a binary search costs less than a term for each segment.
const MIN_TABLE_KNOT_COUNT: usize = 24;
/// The cost of one step of the search, in all lanes.
const SEARCH_STEP_COST_NS: f64 = 12.0;
const VALUE_OUTPUT: u32 = 0;
const DERIVATIVE_OUTPUT: u32 = 1;

/// Evaluates the piecewise linear function through the knots (`x`, `y`) at `point`.
pub fn interpolate_linear<'t>(graph: &'t ExprGraph, point: Expr<'t>, x: &[Expr<'t>], y: &[Expr<'t>]) -> Expr<'t> {
    match (KnotTable::new(x, y), point.value()) {
        (Some(table), Some(point)) => graph.constant(table.interpolate_point(point).0),
        // The solver of a differential equation finds its breakpoints among the comparisons of the unrolled form.
        (Some(table), None) if find_placeholders(graph, &[point]).is_empty() => {
            graph.apply_block(Arc::new(table), &[point]).block_output(VALUE_OUTPUT)
        }
        _ => sum_segments(graph, point, x, y),
    }
}

fn sum_segments<'t>(graph: &'t ExprGraph, point: Expr<'t>, x: &[Expr<'t>], y: &[Expr<'t>]) -> Expr<'t> {
    let compute_increment = |k: usize| {
        let fraction = (point - x[k - 1]) / (x[k] - x[k - 1]);
        let is_before_end = point.continuous_less(x[k]);
        let non_negative_fraction = x[k - 1].continuous_less(point).select(fraction, graph.constant(0.0));
        is_before_end.select(non_negative_fraction, graph.constant(1.0)) * (y[k] - y[k - 1])
    };
    graph.sum((1..x.len()).map(compute_increment)) + y[0]
}

/// Many constant knots, such as a calibration curve.
struct KnotTable {
    x: Vec<f64>,
    y: Vec<f64>,
}

impl KnotTable {
    /// Returns `None` unless there are enough knots, all are finite constants, and `x` is in ascending order.
    fn new(x: &[Expr], y: &[Expr]) -> Option<Self> {
        let read_constants = |items: &[Expr]| -> Option<Vec<f64>> {
            items.iter().map(|item| item.value().filter(|value| value.is_finite())).collect()
        };
        (x.len() >= MIN_TABLE_KNOT_COUNT).then_some(())?;
        Some(Self { x: read_constants(x).filter(|x| x.is_sorted())?, y: read_constants(y)? })
    }

    /// Returns the value and the derivative.
    fn interpolate_point(&self, point: f64) -> (f64, f64) {
        let Self { x, y } = self;
        match x.partition_point(|&knot| knot <= point) {
            _ if point.is_nan() => (point, point),
            0 => (y[0], 0.0),
            end if end == x.len() => (y[end - 1], 0.0),
            end => {
                let derivative = (y[end] - y[end - 1]) / (x[end] - x[end - 1]);
                (y[end - 1] + derivative * (point - x[end - 1]), derivative)
            }
        }
    }
}

impl BlockOperation for KnotTable {
    fn output_count(&self) -> usize {
        1
    }

    fn output_range(&self, output: u32) -> (Interval, bool) {
        let range = self.y.iter().map(|&value| Interval::new(value, value)).reduce(Interval::join);
        (range.filter(|_| output == VALUE_OUTPUT).unwrap_or(Interval::ALL), false)
    }

    fn partial_derivatives(&self, output: u32) -> Option<Vec<(u32, u32)>> {
        Some(Vec::from_iter((output == VALUE_OUTPUT).then_some((0, DERIVATIVE_OUTPUT))))
    }

    fn estimate_cost(&self, _: &BlockUsage) -> f64 {
        SEARCH_STEP_COST_NS * (self.x.len() as f64).log2()
    }

    fn create_kernel(self: Arc<Self>, _: &BlockUsage) -> Box<dyn BlockKernel> {
        Box::new(InterpolationKernel(self))
    }
}

struct InterpolationKernel(Arc<KnotTable>);

impl BlockKernel for InterpolationKernel {
    fn evaluate(&mut self, inputs: &[Lanes], outputs: &mut [Lanes], _: &mut KernelContext) {
        for lane in 0..LANES {
            let results: [f64; 2] = self.0.interpolate_point(inputs[0][lane]).into();
            outputs.iter_mut().zip(results).for_each(|(output, result)| output[lane] = result);
        }
    }
}
