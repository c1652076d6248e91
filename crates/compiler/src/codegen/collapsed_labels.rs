//! Collapsed Gibbs sampling of labels whose probabilities are Dirichlet or beta variables (Liu 1994). With those
//! integrated out, the weight of a label's value is a product of ratios of running counts.

use std::ops::Range;
use std::sync::Arc;

use essaim_ir::{Expr, NodeId};
use essaim_math::fearless_simd::prelude::*;
use essaim_math::fearless_simd::{dispatch, f64x8};
use essaim_math::{Lanes, SimdLevel, Stream};
use essaim_target::CollapsedLabels;
use essaim_vm::{Interpreter, Program};
use rustc_hash::FxHashMap;

use crate::factor_graph::conjugacy::{self, ConjugateCandidate, ConjugateFamily};
use crate::factor_graph::{FactorGraph, Parameterization, find_dependent_factors};

const MAX_VALUE_COUNT: f64 = 256.0;
const TABULATION_BUDGET: usize = 50_000_000;
/// The costs of a label, of each count that it reads, and of the gamma variates of one probability.
const COST_PER_LABEL: f64 = 12.0;
const COST_PER_COUNT: f64 = 1.5;
const COST_PER_PROBABILITY: f64 = 300.0;
/// Sweeps are repeated until they cost this multiple of the rest of an update, up to a maximum.
const SWEEP_COST_RATIO: f64 = 4.0;
const MAX_SWEEP_COUNT: usize = 32;

/// A finite scalar that shares no factor with another discrete one, and the summands of its log weight at each value.
struct TabulatedLabel<'t> {
    scalar: usize,
    summands: Vec<Vec<Expr<'t>>>,
    constants: Vec<f64>,
}

/// A Dirichlet or beta variable. Its coordinates are the log ratios of its probabilities to the last one.
struct Simplex {
    /// Its shapes in the counts. Their total follows them.
    shapes: Range<usize>,
    coordinates: Vec<usize>,
}

struct Label {
    coordinate: usize,
    min_value: f64,
    values: Range<usize>,
}

/// The weight of one value of a label is its base weight times a ratio of products of counts. Its numerator counts are
/// `count_indices[start..middle]`, and its denominator counts `count_indices[middle..end]`.
struct LabelValue {
    start: u32,
    middle: u32,
    end: u32,
}

#[derive(Default)]
struct Layout {
    simplexes: Vec<Simplex>,
    labels: Vec<Label>,
    values: Vec<LabelValue>,
    count_indices: Vec<u32>,
    coordinates: Vec<usize>,
    /// The number of shapes and totals.
    count_length: usize,
}

#[derive(Clone)]
pub struct CollapsedSampler {
    layout: Arc<Layout>,
    /// Computes the counts without the labels, then the base weight of each value.
    interpreter: Interpreter,
    sweep_count: usize,
    cost: f64,
    buffer: Vec<Lanes>,
    cumulative_weights: Vec<Lanes>,
}

/// Returns the labels, and for each factor whether it depends on one of them.
fn tabulate_labels<'t>(graph: &FactorGraph<'_, 't>) -> (Vec<TabulatedLabel<'t>>, Vec<bool>) {
    let (exprs, mut budget) = (graph.exprs, TABULATION_BUDGET);
    let discrete = graph.select_sampled(|_, scalar| scalar.is_discrete);
    let (mut labels, mut has_label) = (Vec::new(), vec![false; graph.factors.len()]);
    for component in exprs.find_components(&graph.factors, &graph.collect_inputs(&discrete)) {
        let [leaf] = component.leaves[..] else { continue };
        let scalar = &graph.scalars[discrete[leaf]];
        if scalar.is_pinned || !(0.0..MAX_VALUE_COUNT).contains(&scalar.range_width()) {
            continue;
        }
        let (min_value, value_count) = (scalar.bounds[0].affine.offset, scalar.range_width() as usize + 1);
        let log_density = exprs.sum(graph.collect_factors(&component.roots));
        let Some(table) = log_density.tabulate(scalar.input, min_value, value_count, &mut budget) else { break };
        let (constants, summands) = (0..value_count).map(|index| exprs.split_summands([table.value_at(index)])).unzip();
        labels.push(TabulatedLabel { scalar: discrete[leaf], summands, constants });
        component.roots.iter().for_each(|&root| has_label[root] = true);
    }
    (labels, has_label)
}

/// The logarithm of each probability of `candidate`.
fn list_log_probabilities(graph: &FactorGraph, candidate: &ConjugateCandidate) -> Vec<NodeId> {
    let mut statistics = conjugacy::build_sufficient_statistics(graph, candidate);
    statistics.truncate(statistics.len() - candidate.scalars.len());
    statistics
}

/// The variables that enter each weight of a label as at most one probability, with their shapes given no label.
fn select_simplexes<'t>(
    graph: &FactorGraph<'_, 't>,
    labels: &[TabulatedLabel<'t>],
    other_factors: &[Expr<'t>],
) -> Vec<(ConjugateCandidate, Vec<Expr<'t>>)> {
    let exprs = graph.exprs;
    let mut candidates = conjugacy::find_candidates(graph);
    candidates.retain(|candidate| matches!(candidate.family, ConjugateFamily::Beta | ConjugateFamily::Dirichlet));
    let mut owners = FxHashMap::default();
    for (index, candidate) in candidates.iter().enumerate() {
        owners.extend(list_log_probabilities(graph, candidate).into_iter().map(|node| (node, index)));
    }
    let (mut is_used, mut other_uses) = (vec![false; candidates.len()], Vec::new());
    for summands in labels.iter().flat_map(|label| &label.summands) {
        let mut seen = Vec::new();
        for &summand in summands {
            match owners.get(&summand.affine.node) {
                Some(&owner) if summand.affine.scale == 1.0 && !seen.contains(&owner) => seen.push(owner),
                _ => other_uses.push(summand),
            }
        }
        seen.into_iter().for_each(|owner| is_used[owner] = true);
    }
    let scalars: Vec<usize> = candidates.iter().flat_map(|candidate| &candidate.scalars).copied().collect();
    let mut factors_by_scalar =
        find_dependent_factors(exprs, other_factors, &graph.collect_inputs(&scalars)).into_iter();
    let mut selected = Vec::new();
    for (candidate, is_used) in candidates.into_iter().zip(is_used) {
        let mut indices: Vec<usize> = factors_by_scalar.by_ref().take(candidate.scalars.len()).flatten().collect();
        indices.sort_unstable();
        indices.dedup();
        let log_density = exprs.sum(indices.into_iter().map(|index| other_factors[index]));
        if is_used && let Some(conditionals) = conjugacy::derive_full_conditionals(graph, &[&candidate], log_density) {
            let arguments = conditionals[0].arguments.iter();
            let shapes: Vec<Expr> = arguments.flat_map(|argument| argument.items.iter().copied()).collect();
            other_uses.extend(&shapes);
            selected.push((candidate, shapes));
        }
    }
    let (other_uses, bound_uses) = (exprs.subgraph(other_uses), graph.find_bound_dependencies());
    let has_other_use = |&scalar: &usize| {
        let scalar = &graph.scalars[scalar];
        scalar.is_pinned || other_uses.contains(scalar.input) || bound_uses.contains(scalar.input)
    };
    selected.retain(|(candidate, _)| !candidate.scalars.iter().any(has_other_use));
    selected
}

impl CollapsedSampler {
    /// `parameterization` must be that of `unconstrain` alone. Returns `None` if no label has such probabilities.
    pub fn new<'t>(graph: &FactorGraph<'_, 't>, parameterization: &Parameterization<'t>) -> Option<Self> {
        let exprs = graph.exprs;
        let (labels, has_label) = tabulate_labels(graph);
        let other_factors = graph.factors.iter().zip(has_label).filter(|(_, has_label)| !has_label);
        let other_factors: Vec<Expr> = other_factors.map(|(&factor, _)| factor).collect();
        let coordinates: FxHashMap<usize, usize> = parameterization
            .coordinates
            .iter()
            .enumerate()
            .map(|(index, coordinate)| (coordinate.scalar, index))
            .collect();

        let (mut layout, mut outputs) = (Layout::default(), Vec::new());
        // The indices of the shape and of the total of each log probability.
        let mut count_indices: FxHashMap<NodeId, [u32; 2]> = FxHashMap::default();
        for (candidate, shapes) in select_simplexes(graph, &labels, &other_factors) {
            let range = outputs.len()..outputs.len() + shapes.len();
            let indices = range.clone().map(|index| [index as u32, range.end as u32]);
            count_indices.extend(list_log_probabilities(graph, &candidate).into_iter().zip(indices));
            outputs.extend(shapes.iter().copied().chain([exprs.sum(shapes.iter().copied())]));
            let coordinates = candidate.scalars.iter().filter_map(|scalar| coordinates.get(scalar).copied()).collect();
            layout.simplexes.push(Simplex { shapes: range, coordinates });
        }
        layout.count_length = outputs.len();
        let mut has_variable_weights = false;
        for label in &labels {
            let find_counts = |summand: &Expr| count_indices.get(&summand.affine.node).copied();
            let counts: Vec<Vec<[u32; 2]>> =
                label.summands.iter().map(|summands| summands.iter().filter_map(find_counts).collect()).collect();
            if counts.iter().all(Vec::is_empty) {
                continue;
            }
            let build_log_weight = |(summands, &constant): (&Vec<Expr<'t>>, &f64)| {
                exprs.sum(summands.iter().copied().filter(|summand| find_counts(summand).is_none())) + constant
            };
            let log_weights: Vec<Expr> = label.summands.iter().zip(&label.constants).map(build_log_weight).collect();
            has_variable_weights |= log_weights.iter().any(|log_weight| log_weight.value().is_none());
            let log_sum = exprs.log_sum_exp(&log_weights);
            outputs.extend(
                log_weights.iter().map(|&log_weight| (log_weight - log_sum).exp().finite_or(exprs.constant(0.0))),
            );
            layout.add_label(coordinates[&label.scalar], graph.scalars[label.scalar].bounds[0].affine.offset, &counts);
        }
        if layout.labels.is_empty() {
            return None;
        }
        let simplex_coordinates = layout.simplexes.iter().flat_map(|simplex| &simplex.coordinates).copied();
        layout.coordinates = simplex_coordinates.chain(layout.labels.iter().map(|label| label.coordinate)).collect();
        layout.coordinates.sort_unstable();

        let outputs = exprs.substitute(&outputs, &parameterization.scalar_values);
        let interpreter = Interpreter::from(Program::new(exprs, &parameterization.collect_inputs(), &outputs));
        let sweep_cost =
            COST_PER_LABEL * layout.labels.len() as f64 + COST_PER_COUNT * layout.count_indices.len() as f64;
        let other_cost = interpreter.cost() + COST_PER_PROBABILITY * layout.count_length as f64;
        // Labels with other parents mix no faster than those do.
        let max_sweep_count = if has_variable_weights { 1 } else { MAX_SWEEP_COUNT };
        let sweep_count = ((SWEEP_COST_RATIO * other_cost / sweep_cost) as usize).clamp(1, max_sweep_count);
        let (buffer, cost) = (vec![Lanes::ZERO; outputs.len()], other_cost + sweep_count as f64 * sweep_cost);
        Some(Self { layout: Arc::new(layout), interpreter, sweep_count, cost, buffer, cumulative_weights: Vec::new() })
    }
}

impl Layout {
    /// `counts` has the shape and the total of each probability of each value.
    fn add_label(&mut self, coordinate: usize, min_value: f64, counts: &[Vec<[u32; 2]>]) {
        self.labels.push(Label { coordinate, min_value, values: self.values.len()..self.values.len() + counts.len() });
        // A total that divides the weight of every value cancels, and the label never changes it.
        let is_common = |total: u32| counts.iter().all(|value| value.iter().any(|&[_, other]| other == total));
        for value in counts {
            let start = self.count_indices.len() as u32;
            self.count_indices.extend(value.iter().map(|&[shape, _]| shape));
            let middle = self.count_indices.len() as u32;
            self.count_indices.extend(value.iter().map(|&[_, total]| total).filter(|&total| !is_common(total)));
            self.values.push(LabelValue { start, middle, end: self.count_indices.len() as u32 });
        }
    }

    /// Adds `change` to the counts of the value at `value_index` of `label`.
    #[inline(always)]
    fn update_counts<S: Simd>(&self, label: &Label, value_index: f64x8<S>, change: f64, counts: &mut [Lanes]) {
        let simd = value_index.simd;
        for (value, index) in self.values[label.values.clone()].iter().zip(0..) {
            let change =
                value_index.simd_eq(f64::from(index)).select(f64x8::splat(simd, change), f64x8::splat(simd, 0.0));
            for &count in &self.count_indices[value.start as usize..value.end as usize] {
                let updated = counts[count as usize].load(simd) + change;
                counts[count as usize].store(updated);
            }
        }
    }

    /// Sets each total to the sum of its shapes.
    fn compute_totals(&self, counts: &mut [Lanes]) {
        for Simplex { shapes, .. } in &self.simplexes {
            counts[shapes.end] = counts[shapes.clone()].iter().fold(Lanes::ZERO, |sum, &shape| sum + shape);
        }
    }
}

impl CollapsedLabels for CollapsedSampler {
    fn coordinates(&self) -> &[usize] {
        &self.layout.coordinates
    }

    fn update(&mut self, point: &mut [Lanes], stream: &mut Stream) {
        let (layout, cumulative_weights) = (&*self.layout, &mut self.cumulative_weights);
        self.interpreter.run(point, &mut self.buffer);
        let (priors, base_weights) = self.buffer.split_at_mut(layout.count_length);
        // The counts are integers apart from the priors, since adding and subtracting 1 would round a tiny shape away.
        let mut counts = vec![Lanes::ZERO; layout.count_length];
        dispatch!(SimdLevel::selected().dispatch_token(), simd => {
            for label in &layout.labels {
                layout.update_counts(label, point[label.coordinate].load(simd) - label.min_value, 1.0, &mut counts);
            }
            layout.compute_totals(&mut counts);
            for label in (0..self.sweep_count).flat_map(|_| &layout.labels) {
                let (zero, current) = (f64x8::splat(simd, 0.0), point[label.coordinate].load(simd) - label.min_value);
                layout.update_counts(label, current, -1.0, &mut counts);
                cumulative_weights.resize(label.values.len().max(cumulative_weights.len()), Lanes::ZERO);
                let mut sum = zero;
                for (index, cumulative) in label.values.clone().zip(cumulative_weights.iter_mut()) {
                    let LabelValue { start, middle, end } = layout.values[index];
                    let mut products = [base_weights[index].load(simd), f64x8::splat(simd, 1.0)];
                    for (product, range) in products.iter_mut().zip([start..middle, middle..end]) {
                        for &count in &layout.count_indices[range.start as usize..range.end as usize] {
                            *product *= counts[count as usize].load(simd) + priors[count as usize].load(simd);
                        }
                    }
                    sum += products[0] / products[1];
                    cumulative.store(sum);
                }
                let threshold = Lanes::from_fn(|_| stream.uniform()).load(simd) * sum;
                let mut drawn = zero;
                for cumulative in &cumulative_weights[..label.values.len() - 1] {
                    drawn = cumulative.load(simd).simd_lt(threshold).select(drawn + 1.0, drawn);
                }
                let drawn = (sum.simd_gt(0.0) & sum.simd_le(f64::MAX)).select(drawn, current);
                layout.update_counts(label, drawn, 1.0, &mut counts);
                point[label.coordinate].store(drawn + label.min_value);
            }
        });
        for Simplex { shapes, coordinates } in &layout.simplexes {
            let mut draw_ln_gamma = |index: usize| (counts[index] + priors[index]).map(|shape| stream.ln_gamma(shape));
            let reference = draw_ln_gamma(shapes.end - 1);
            for (&coordinate, index) in coordinates.iter().zip(shapes.clone()) {
                let draw = draw_ln_gamma(index) - reference;
                point[coordinate] = draw.mask_where(f64::is_finite).select(draw, point[coordinate]);
            }
        }
    }

    fn cost(&self) -> f64 {
        self.cost
    }
}
