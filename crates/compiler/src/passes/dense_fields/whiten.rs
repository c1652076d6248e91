//! Standardises fields by their approximate distribution given the other coordinates.
//!
//! The prior is exact at every value of its hyperparameters, and the likelihood is a fixed quadratic. Any quadratic
//! gives a valid change of variables, so the search for one affects only speed.

use std::iter::zip;

use essaim_ir::{Bindings, Expr, ExprGraph, Interval, NodeId, Subgraph};
use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{Lanes, Stream, columns};
use essaim_vm::{Interpreter, Program};

use super::expansion::{ElementExpansion, Likelihood, draw_sign};
use super::field::Field;
use crate::factor_graph::{Coordinate, FactorGraph, Parameterization};
use crate::initialize::Initializer;
use crate::passes::{FailureReason, PassContext, PassResult, Rewrite};

/// The most coordinates that the conditional mean follows. Each adds a product for every element to an evaluation.
const MAX_COUPLED_COORDINATE_COUNT: usize = 50;
const INIT_SCALE: f64 = 0.3;
/// The most updates of the expansion. They stop once the noise at the mode has a mean square below the first
/// tolerance, and no hyperparameter has moved by as much as the second.
const MAX_ROUND_COUNT: usize = 12;
const MEAN_SQUARE_TOLERANCE: f64 = 0.02;
const HYPERPARAMETER_TOLERANCE: f64 = 0.3;
/// The hyperparameters move only after a round whose noise had a mean square below this. Until then the fields are far
/// from the data, and the hyperparameters would adapt to that.
const MAX_LOCATED_MEAN_SQUARE: f64 = 0.5;
/// The evaluations of one optimisation: at a fixed factorisation, and with a new one for each.
const MAX_FIELD_EVALUATION_COUNT: usize = 60;
const MAX_HYPERPARAMETER_EVALUATION_COUNT: usize = 20;
const GAIN_TOLERANCE: f64 = 0.05;

/// Leaves `parameterization` unchanged on failure. It follows the whitening of other effects.
pub fn whiten_fields<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &mut Parameterization<'t>,
    context: &mut PassContext<'_, 't>,
) -> PassResult {
    let (mut result, mut fields) = (PassResult::default(), Field::find_all(graph));
    if fields.is_empty() {
        return result;
    }
    let inputs = Subgraph::from_nodes(graph.exprs, parameterization.collect_inputs());
    let is_coordinate = |&scalar: &usize| inputs.contains(graph.scalars[scalar].input);
    fields.retain(|field| !field.node.is_partly_observed && field.scalars.iter().all(is_coordinate));
    let scalars: Vec<usize> = fields.iter().flat_map(|field| field.scalars.iter().copied()).collect();
    if scalars.is_empty() {
        return result;
    }
    let elements = scalars.iter().filter_map(|&scalar| inputs.index_of(graph.scalars[scalar].input)).collect();
    let transform = Transform::new(graph, parameterization, fields, elements);
    let mut start = vec![Lanes::ZERO; inputs.nodes().len()];
    Initializer::new(graph, parameterization, context.initial_values, &[]).draw_point(
        &mut start,
        INIT_SCALE,
        true,
        context.stream,
    );
    match find_expansion(graph, parameterization, &transform, start, context.stream) {
        Some(expansions) => {
            transform.apply(&expansions, parameterization);
            result.record_rewrite(Rewrite::Whiten, graph, &scalars);
        }
        None => result.record_failure(FailureReason::ModeSearchFailed, graph, &scalars),
    }
    result
}

/// The change of variables, for any expansion.
struct Transform<'m, 't> {
    exprs: &'t ExprGraph,
    fields: Vec<Field<'m, 't>>,
    /// The coordinate of each element of `fields`.
    elements: Vec<usize>,
    /// The input of each coordinate, with noise in place of `elements`.
    whitened_inputs: Vec<Expr<'t>>,
    scalar_values: Bindings,
    /// The log density without the priors of `fields`, in the original coordinates.
    likelihood: Expr<'t>,
}

impl<'m, 't> Transform<'m, 't> {
    fn new(
        graph: &FactorGraph<'m, 't>,
        parameterization: &Parameterization<'t>,
        fields: Vec<Field<'m, 't>>,
        elements: Vec<usize>,
    ) -> Self {
        let (exprs, scalar_values) = (graph.exprs, parameterization.scalar_values.clone());
        let priors: Vec<Expr> = fields.iter().map(|field| -field.node.log_prior).collect();
        let removed_priors = exprs.substitute(&priors, &scalar_values);
        let likelihood = exprs.flatten_sum(parameterization.factors.iter().copied().chain(removed_priors));
        let mut whitened_inputs: Vec<Expr> =
            parameterization.collect_inputs().into_iter().map(|input| exprs.node(input)).collect();
        elements.iter().for_each(|&index| whitened_inputs[index] = exprs.add_input(Interval::ALL, false));
        Self { exprs, fields, elements, whitened_inputs, scalar_values, likelihood }
    }

    /// Returns the log density and then each element, as functions of `whitened_inputs`.
    fn build_roots(&self, expansions: &[ElementExpansion]) -> Vec<Expr<'t>> {
        let (exprs, mut bindings) = (self.exprs, self.scalar_values.clone());
        let (mut terms, mut values) = (vec![self.likelihood], Vec::new());
        for field in &self.fields {
            let range = values.len()..values.len() + field.scalars.len();
            let noise: Vec<Expr> =
                self.elements[range.clone()].iter().map(|&index| self.whitened_inputs[index]).collect();
            let (curvatures, linear_terms): (Vec<Expr>, Vec<Expr>) = zip(&expansions[range], field.mean())
                .map(|(expansion, &mean)| {
                    (exprs.constant(expansion.curvature), expansion.build_derivative(mean, &self.whitened_inputs))
                })
                .unzip();
            let whitened = field.normal.whiten(&curvatures, &linear_terms, &noise);
            terms.extend([
                whitened.log_density - noise.len() as f64 * LN_SQRT_2PI,
                field.node.distribution.log_validity_indicator(),
            ]);
            for (element, (&mean, value)) in zip(&field.node.values, zip(field.mean(), whitened.values)) {
                bindings.insert(element.affine.node, (mean + value).affine);
                values.push(*element);
            }
        }
        exprs.substitute(&[&[exprs.sum(terms)], &values[..]].concat(), &bindings)
    }

    fn apply(&self, expansions: &[ElementExpansion], parameterization: &mut Parameterization<'t>) {
        let roots = self.build_roots(expansions);
        let coordinates = &mut parameterization.coordinates;
        let mut whitened = Vec::with_capacity(self.elements.len());
        for (&index, value) in zip(&self.elements, &roots[1..]) {
            parameterization.scalar_values.insert(coordinates[index].input, value.affine);
            whitened.push(Coordinate {
                input: self.whitened_inputs[index].affine.node,
                inverse: None,
                ..coordinates[index]
            });
        }
        let mut unchanged = self.whitened_inputs.iter().map(|input| input.affine.node);
        coordinates.retain(|coordinate| unchanged.next() == Some(coordinate.input));
        let start = parameterization.continuous_count - whitened.len();
        parameterization.whitened_count += whitened.len();
        coordinates.splice(start..start, whitened);
        let (constant, factors) = self.exprs.split_summands([roots[0]]);
        parameterization.constant += constant;
        parameterization.factors = factors;
    }
}

/// Alternates between the hyperparameters, the mode of the fields, and the expansion around that mode.
fn find_expansion<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &Parameterization<'t>,
    transform: &Transform<'_, 't>,
    mut point: Vec<Lanes>,
    stream: &mut Stream,
) -> Option<Vec<ElementExpansion>> {
    let (exprs, original_inputs) = (graph.exprs, parameterization.collect_inputs());
    let inputs: Vec<NodeId> = transform.whitened_inputs.iter().map(|input| input.affine.node).collect();
    let is_noise =
        |&index: &usize| inputs[index] != original_inputs[index] || parameterization.whitened_range().contains(&index);
    let (noise, others): (Vec<usize>, Vec<usize>) = (0..parameterization.continuous_count).partition(is_noise);
    let mut likelihood = Likelihood {
        gradient: Program::with_gradient(transform.likelihood, &original_inputs, parameterization.continuous_count)
            .into(),
        elements: transform.elements.clone(),
        coupled_coordinates: others.iter().copied().take(MAX_COUPLED_COORDINATE_COUNT).collect(),
    };
    let signs: Vec<f64> = noise.iter().map(|_| draw_sign(stream)).collect();
    let (mut expansions, mut is_located) = (vec![ElementExpansion::default(); transform.elements.len()], false);
    for round in 0..MAX_ROUND_COUNT {
        let roots = transform.build_roots(&expansions);
        let previous = point.clone();
        if is_located {
            // Typical noise, since at the mode a scale of the likelihood would shrink to 0.
            zip(&noise, &signs).for_each(|(&index, &sign)| point[index] = Lanes::splat(sign));
            maximize_over(roots[0], &inputs, &others, &mut point, MAX_HYPERPARAMETER_EVALUATION_COUNT);
        }
        noise.iter().for_each(|&index| point[index] = Lanes::ZERO);
        if !maximize_over(roots[0], &inputs, &noise, &mut point, MAX_FIELD_EVALUATION_COUNT) {
            return None;
        }
        let mean_square = noise.iter().map(|&index| point[index][0].powi(2)).sum::<f64>() / noise.len() as f64;
        let has_settled = |&index: &usize| (point[index][0] - previous[index][0]).abs() < HYPERPARAMETER_TOLERANCE;
        let has_converged = is_located && mean_square < MEAN_SQUARE_TOLERANCE && others.iter().all(has_settled);
        is_located = round > 0 && mean_square < MAX_LOCATED_MEAN_SQUARE;

        // Pairs of points at one standard deviation from the mode average the curvature over the posterior.
        let mut nearby = point.clone();
        for &index in noise.iter().filter(|_| is_located) {
            let offsets: [f64; 4] = std::array::from_fn(|_| draw_sign(stream));
            nearby[index] = point[index]
                + Lanes::from_fn(|lane| if lane % 2 == 0 { offsets[lane / 2] } else { -offsets[lane / 2] });
        }
        let mut values = vec![Lanes::ZERO; transform.elements.len()];
        Interpreter::from(Program::new(exprs, &inputs, &roots[1..])).run(&nearby, &mut values);
        zip(&transform.elements, values).for_each(|(&index, value)| nearby[index] = value);
        let Some(updated) = likelihood.expand(&nearby, stream) else { break };
        expansions = updated;
        if has_converged {
            break;
        }
    }
    Some(expansions)
}

/// Maximises over the coordinates `free`, and copies the best lane to all. Returns false if no lane is feasible.
fn maximize_over(
    log_density: Expr,
    inputs: &[NodeId],
    free: &[usize],
    point: &mut [Lanes],
    evaluation_count: usize,
) -> bool {
    let free_inputs: Vec<NodeId> = free.iter().map(|&index| inputs[index]).collect();
    let outputs = [vec![log_density], log_density.gradient(&free_inputs)].concat();
    let mut interpreter = Interpreter::from(Program::compile_in_order_of(log_density, inputs, &outputs));
    let mut values: Vec<Lanes> = free.iter().map(|&index| point[index]).collect();
    let mut evaluate = |values: &[Lanes], gradient: &mut [Lanes]| {
        zip(free, values).for_each(|(&index, &value)| point[index] = value);
        interpreter.evaluate_scalar(point, gradient)
    };
    let log_densities = match free {
        [] => evaluate(&[], &mut []),
        _ => essaim_optimize::maximize(evaluate, free.len(), &mut values, evaluation_count, GAIN_TOLERANCE),
    };
    zip(free, values).for_each(|(&index, value)| point[index] = value);
    let finite_lanes = log_densities.mask_where(f64::is_finite).lanes();
    let best_lane = finite_lanes.max_by(|&a, &b| log_densities[a].total_cmp(&log_densities[b]));
    best_lane.inspect(|&lane| point.copy_from_slice(&columns::splat(&columns::extract_lane(point, lane)))).is_some()
}
