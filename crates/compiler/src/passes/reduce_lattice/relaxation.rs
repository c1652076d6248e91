//! A Gaussian approximation of coupled counts, from the extension of their density to real values.

use essaim_ir::{Bindings, Expr, Interval, NodeId};
use essaim_math::matrix::{Matrix, Vector, cholesky};
use essaim_math::{LANES, Lanes, columns};
use essaim_vm::{Interpreter, Program};
use rustc_hash::FxHashMap;

use crate::factor_graph::{FactorGraph, Parameterization, is_indicator_op};

const MAX_EVALUATION_COUNT: usize = 300;
const CONVERGENCE_TOLERANCE: f64 = 1e-3;
/// The steps of the finite differences, tried in order until the precision is positive definite. Large counts need
/// the first against rounding error, and a narrow non-Gaussian likelihood needs the others against truncation error.
const DIFFERENCE_STEPS: [f64; 3] = [1e-4, 1e-6, 1e-8];
/// The logarithmic barrier at each bound has this weight, and lies this far outside the bound.
const BARRIER_WEIGHT: f64 = 0.25;
const BARRIER_OFFSET: f64 = 0.5;
/// The variance that replaces an equality. Any value far below 1 gives the same basis.
const EQUALITY_VARIANCE: f64 = 1e-3;

/// Counts that share factors.
pub(super) struct CountGroup {
    pub coordinates: Vec<usize>,
    pub factor_indices: Vec<usize>,
}

/// Returns the mode and the precision of each group, given the other coordinates of the first lane of `point`.
pub(super) fn approximate_groups<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &Parameterization<'t>,
    groups: &[CountGroup],
    point: &[Lanes],
) -> Option<Vec<(Vector, Matrix)>> {
    let exprs = graph.exprs;
    let factor_indices = groups.iter().flat_map(|group| &group.factor_indices);
    let mut factors = smooth_indicators(factor_indices.map(|&index| parameterization.factors[index]));
    let (mut inputs, mut values, mut bindings) = (Vec::new(), Vec::new(), Bindings::default());
    for &index in groups.iter().flat_map(|group| &group.coordinates) {
        let (coordinate, real) = (&parameterization.coordinates[index], exprs.add_input(Interval::ALL, false));
        let [lower, upper] = graph.scalars[coordinate.scalar].bounds;
        let distances = [real - lower, upper - real].into_iter().filter(|distance| distance.affine.offset.is_finite());
        factors.extend(distances.map(|distance| (distance + BARRIER_OFFSET).ln() * BARRIER_WEIGHT));
        bindings.insert(coordinate.input, real.affine);
        inputs.push(real.affine.node);
        values.push(point[index]);
    }
    let count = inputs.len();
    inputs.extend(parameterization.collect_inputs());
    values.extend(columns::splat(&columns::extract_lane(point, 0)));
    let log_density = exprs.sum(factors).substitute(&bindings);
    let mut interpreter = Interpreter::from(Program::with_gradient(log_density, &inputs, count));
    let evaluate = |point: &[Lanes], gradient: &mut [Lanes]| interpreter.evaluate_scalar(point, gradient);
    let maxima = essaim_optimize::maximize(evaluate, count, &mut values, MAX_EVALUATION_COUNT, CONVERGENCE_TOLERANCE);
    let best_lane = maxima.mask_where(f64::is_finite).lanes().max_by(|&a, &b| maxima[a].total_cmp(&maxima[b]))?;
    let mode = columns::extract_lane(&values, best_lane);
    let mut approximations = estimate_precisions(&mut interpreter, &mode, groups, DIFFERENCE_STEPS[0]);
    for &step in &DIFFERENCE_STEPS[1..] {
        let mut indefinite = (0..groups.len()).collect::<Vec<_>>();
        indefinite.retain(|&index| cholesky(approximations[index].1.clone()).is_none());
        if !indefinite.is_empty() {
            let retried = estimate_precisions(&mut interpreter, &mode, groups, step);
            indefinite.into_iter().for_each(|index| approximations[index].clone_from(&retried[index]));
        }
    }
    Some(approximations)
}

/// Replaces each pair of indicators that confines an expression to an interval by a Gaussian of the same variance, and
/// drops the other indicators.
fn smooth_indicators<'t>(factors: impl Iterator<Item = Expr<'t>>) -> Vec<Expr<'t>> {
    let mut smooth = Vec::new();
    let mut first_margins: FxHashMap<NodeId, Expr> = FxHashMap::default();
    for factor in factors {
        if !factor.op().is_some_and(is_indicator_op) {
            smooth.push(factor);
            continue;
        }
        let margin = factor.operand(0);
        let first = *first_margins.entry(margin.affine.node).or_insert(margin);
        if first.affine.scale * margin.affine.scale < 0.0 {
            let [start, end] = [first, margin].map(|margin| -margin.affine.offset / margin.affine.scale);
            let variance = (end - start).powi(2) / 12.0 + EQUALITY_VARIANCE / margin.affine.scale.powi(2);
            smooth.push((margin.base_node() - 0.5 * (start + end)).square() * (-0.5 / variance));
        }
    }
    smooth
}

/// Differentiates the gradient at `mode`, whose first values are the counts of `groups` in order. The groups are
/// independent, so each lane displaces one count of every group.
fn estimate_precisions(
    interpreter: &mut Interpreter,
    mode: &[f64],
    groups: &[CountGroup],
    step_size: f64,
) -> Vec<(Vector, Matrix)> {
    let (mut ranges, mut count) = (Vec::new(), 0);
    for group in groups {
        ranges.push(count..count + group.coordinates.len());
        count += group.coordinates.len();
    }
    let mut precisions: Vec<Matrix> = ranges.iter().map(|range| Matrix::zeros(range.len(), range.len())).collect();
    let max_size = ranges.iter().map(ExactSizeIterator::len).max().unwrap_or(0);
    let mut gradient = vec![Lanes::ZERO; count];
    for first_column in (0..max_size).step_by(LANES) {
        for step in [step_size, -step_size] {
            let mut point = columns::splat(mode);
            for range in &ranges {
                for (lane, index) in range.clone().skip(first_column).take(LANES).enumerate() {
                    point[index][lane] += step;
                }
            }
            interpreter.evaluate_scalar(&point, &mut gradient);
            for (precision, range) in precisions.iter_mut().zip(&ranges) {
                for (lane, column) in (first_column..range.len()).take(LANES).enumerate() {
                    for (row, derivative) in gradient[range.clone()].iter().enumerate() {
                        precision[(row, column)] -= derivative[lane] / (2.0 * step);
                    }
                }
            }
        }
    }
    let symmetric = precisions.into_iter().map(|precision| (precision.transpose() + precision) * 0.5);
    ranges.into_iter().map(|range| Vector::from_column_slice(&mode[range])).zip(symmetric).collect()
}
