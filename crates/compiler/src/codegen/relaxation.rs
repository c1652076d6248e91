//! The extension of a log density from integer to real values of its counts, through the gamma function.

use essaim_ir::{AffineValue, Bindings, Expr, ExprGraph, NodeId, Op, Unary};
use essaim_target::SmoothCount;

use super::TargetSpec;
use crate::factor_graph::MIN_COUNT_RANGE;

/// A relaxed count stays this far above 0 in a logarithm.
pub const MIN_RELAXED_COUNT: f64 = 0.01;
/// Below an argument of 1, ln Γ continues as a parabola with its derivative there and this second derivative. Unlike a
/// pole, that turns a leapfrog step back.
const LN_GAMMA_DERIVATIVE: f64 = -std::f64::consts::EULER_GAMMA;
const LN_GAMMA_CURVATURE: f64 = 3.0;
/// A table with a larger second difference is not a smooth function of its index.
const MAX_TABLE_CURVATURE: f64 = 1.0;

/// A gather of constants by a count, which are smooth on a range and −∞ elsewhere, as in a `dcat` prior of a count.
struct SmoothTable {
    input: NodeId,
    bounds: (f64, f64),
    /// Within the bounds.
    values: Vec<f64>,
}

impl SmoothTable {
    fn from_node(node: Expr) -> Option<Self> {
        let operands = (node.op()? == Op::Gather).then(|| node.operands())?;
        let AffineValue { node: input, scale, offset } = operands[0].affine;
        let elements: Vec<f64> = operands[1..].iter().map(|element| element.value()).collect::<Option<_>>()?;
        let is_possible = |&element: &f64| element > f64::NEG_INFINITY;
        let (first, last) = (elements.iter().position(is_possible)?, elements.iter().rposition(is_possible)?);
        let values = elements[first..=last].to_vec();
        let is_smooth = values.array_windows().all(|[a, b, c]| (a - 2.0 * b + c).abs() <= MAX_TABLE_CURVATURE);
        let bounds = ((first + 1) as f64 - offset, (last + 1) as f64 - offset);
        (is_smooth && scale == 1.0 && operands[0].op() == Some(Op::Input)).then_some(Self { input, bounds, values })
    }

    fn interpolate<'t>(&self, exprs: &'t ExprGraph) -> Expr<'t> {
        let build_table = |values: &[f64]| Vec::from_iter(values.iter().map(|&value| exprs.constant(value)));
        let differences: Vec<f64> = self.values.array_windows().map(|[a, b]| b - a).collect();
        if differences.iter().all(|&difference| difference == 0.0) {
            return exprs.constant(self.values[0]);
        }
        let distance = exprs.node(self.input) - self.bounds.0;
        // The input is declared an integer, so its floor would be simplified away.
        let index = (distance * 1f64.next_up()).floor().max(exprs.constant(0.0));
        let index = index.min(exprs.constant(differences.len() as f64 - 1.0));
        (index + 1.0).gather(&build_table(&self.values))
            + (distance - index) * (index + 1.0).gather(&build_table(&differences))
    }
}

/// The discrete coordinates of wide range, outside sum constraints, that enter only operations that extend smoothly.
pub fn find_smooth_counts(exprs: &ExprGraph, spec: &TargetSpec) -> Vec<SmoothCount> {
    let space = &spec.space;
    let mut is_constrained = vec![false; space.dimension()];
    space.sum_constraints.iter().flatten().for_each(|&coordinate| is_constrained[coordinate] = true);
    let is_wide = |count: &SmoothCount| count.bounds.1 - count.bounds.0 >= MIN_COUNT_RANGE;
    let mut counts: Vec<SmoothCount> = ((space.continuous_count..).zip(&space.discrete_bounds))
        .map(|(coordinate, &bounds)| SmoothCount { coordinate, bounds })
        .filter(|count| is_wide(count) && !is_constrained[count.coordinate])
        .collect();
    if counts.is_empty() {
        return counts;
    }
    let inputs: Vec<NodeId> = counts.iter().map(|count| spec.inputs[count.coordinate]).collect();
    let slice = exprs.slice_between(&inputs, &[exprs.expr(spec.log_density)]);
    let mut integer_operands = Vec::new();
    for node in slice.nodes().iter().map(|&node| exprs.node(node)) {
        if let Some(table) = SmoothTable::from_node(node) {
            let bounds = &mut counts[slice.index_of(table.input).expect("the table depends on a count")].bounds;
            *bounds = (bounds.0.max(table.bounds.0), bounds.1.min(table.bounds.1));
            continue;
        }
        match node.op() {
            Some(Op::Select | Op::Gather) => integer_operands.push(node.operand(0)),
            Some(Op::Unary(Unary::Floor | Unary::RoundEven)) => integer_operands.push(node),
            Some(Op::Input | Op::Sum | Op::Mul | Op::Div | Op::Max | Op::LogSumExp | Op::Unary(_)) => {}
            Some(Op::LogIndicator | Op::LogIndicatorPositive | Op::ContinuousLess | Op::LnRisingFactorial) => {}
            _ => integer_operands.push(node),
        }
    }
    let integer_dependencies = exprs.subgraph(integer_operands);
    counts.retain(|count| is_wide(count) && !integer_dependencies.contains(spec.inputs[count.coordinate]));
    counts
}

/// Returns `log_density` with the smooth counts `inputs` as real numbers within their bounds. Each inequality between
/// counts becomes `penalize` of its margin. The log factorial of that margin penalizes a violation too.
pub fn relax_log_density<'t>(log_density: Expr<'t>, inputs: &[NodeId], penalize: fn(Expr<'t>) -> Expr<'t>) -> Expr<'t> {
    let exprs = log_density.graph;
    let relax_node = |node: Expr<'t>| {
        let operand = *node.operands().first()?;
        let may_be_below = |bound: f64| operand.is_integer() && operand.interval().lower < bound;
        match node.op()? {
            Op::Gather => Some(SmoothTable::from_node(node)?.interpolate(exprs)),
            Op::LogIndicator if may_be_below(0.0) => Some(penalize(operand)),
            Op::Unary(Unary::Ln) if may_be_below(0.0) => Some(operand.max(exprs.constant(MIN_RELAXED_COUNT)).ln()),
            Op::Unary(Unary::LnGamma) if may_be_below(1.0) => {
                let clamped = operand.max(exprs.constant(1.0));
                let excess = operand - clamped;
                Some(clamped.ln_gamma() + excess * (excess * (0.5 * LN_GAMMA_CURVATURE) + LN_GAMMA_DERIVATIVE))
            }
            _ => None,
        }
    };
    let slice = exprs.slice_between(inputs, &[log_density]);
    let bindings: Bindings =
        slice.nodes().iter().filter_map(|&node| Some((node, relax_node(exprs.node(node))?.affine))).collect();
    log_density.substitute(&bindings)
}
