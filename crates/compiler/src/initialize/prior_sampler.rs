//! Ancestral sampling of scalars, shrunk towards the locations of their priors.

use essaim_ir::{Bindings, Expr, Interval, NodeId, Subgraph, Variate};
use essaim_math::{Lanes, Stream};
use essaim_target::IntervalBijector;
use essaim_vm::{Interpreter, Program};

use super::InitialValues;
use crate::factor_graph::{FactorGraph, Scalar};
use crate::library::distributions::ValueKind;

/// The largest distance of a draw from the location of its prior, on the unconstrained scale, at an `init_scale` of 1.
const INIT_RADIUS: f64 = 2.0;
/// An interval that contains ±`VAGUE_BOUND` is how BUGS users write a vague prior, so its draws should be near 0.
const VAGUE_BOUND: f64 = 10.0;
/// The largest weight of a simplex or matrix draw in its average with the location of its prior.
const MAX_DRAW_WEIGHT: f64 = 0.7;
/// The standard deviation of the offset that replaces a non-finite draw, before it is clamped to the radius.
const FALLBACK_OFFSET_SCALE: f64 = 100.0;
/// The `init_scale` of the draws in [`draw_typical_values`].
const ESTIMATE_INIT_SCALE: f64 = 0.5;

/// Draws some scalars and their ancestors, including those that are no longer sampled.
#[derive(Clone)]
pub struct PriorSampler {
    interpreter: Interpreter,
    /// The `init_scale`, then the user's initial values.
    arguments: Vec<Lanes>,
    /// The inputs of the scalars that are drawn, in order.
    pub inputs: Vec<NodeId>,
}

impl PriorSampler {
    /// A sampler of the scalars that `roots` depend on.
    pub fn new<'t>(graph: &FactorGraph<'_, 't>, initial_values: &InitialValues, roots: &[Expr<'t>]) -> Self {
        let exprs = graph.exprs;
        let scalars = find_ancestors(graph, roots);
        let drawn_inputs = Subgraph::from_nodes(exprs, scalars.iter().map(|scalar| scalar.input));
        let init_scale = exprs.add_input(Interval::NON_NEGATIVE, false);
        let mut values: Vec<Expr> = Vec::with_capacity(scalars.len());
        for block in scalars.chunk_by(|a, b| a.latent_index == b.latent_index) {
            let prior = &graph.model.latent_nodes[block[0].latent_index].distribution;
            let draws = prior.draw_elements();
            let locations = prior.distribution.implementation.element_locations(prior.arguments());
            for scalar in block {
                let element = scalar.element_index;
                let draw = draws.as_ref().map_or(exprs.constant(f64::NAN), |draws| draws[element]);
                let [lower, upper] = scalar.bounds;
                values.push(match prior.kind() {
                    ValueKind::Simplex | ValueKind::PositiveDefinite => {
                        let weight = init_scale.min(exprs.constant(1.0)) * MAX_DRAW_WEIGHT;
                        draw * weight + locations[element] * (1.0 - weight)
                    }
                    _ if scalar.is_discrete => draw.finite_or(exprs.constant(0.0)).max(lower).min(upper),
                    _ => shrink_draw(scalar.bounds, draw, locations[element], init_scale),
                });
            }
        }
        let mut arguments = vec![Lanes::ZERO];
        let mut argument_inputs = vec![init_scale.affine.node];
        for &(scalar, lanes) in initial_values {
            let Some(index) = drawn_inputs.index_of(graph.scalars[scalar].input) else { continue };
            let initial_value = exprs.add_input(Interval::ALL, false);
            values[index] = initial_value.finite_or(values[index]);
            arguments.push(lanes);
            argument_inputs.push(initial_value.affine.node);
        }
        let inputs: Vec<NodeId> = drawn_inputs.nodes().to_vec();
        let bindings: Bindings = inputs.iter().zip(&values).map(|(&input, value)| (input, value.affine)).collect();
        let outputs: Vec<Expr> = inputs.iter().map(|&input| exprs.node(input)).collect();
        let outputs = exprs.substitute(&outputs, &bindings);
        Self { interpreter: Program::new(exprs, &argument_inputs, &outputs).into(), arguments, inputs }
    }

    pub fn draw_scalars(&mut self, init_scale: f64, uses_initial_values: bool, stream: &mut Stream) -> Vec<Lanes> {
        let mut arguments = self.arguments.clone();
        if !uses_initial_values {
            arguments.fill(Lanes::splat(f64::NAN));
        }
        arguments[0] = Lanes::splat(init_scale);
        let mut values = vec![Lanes::ZERO; self.inputs.len()];
        self.interpreter.run_with_stream(&arguments, stream, &mut values);
        values
    }
}

/// The value of each of `roots` at one initial point in each lane.
pub fn draw_typical_values<'t>(
    graph: &FactorGraph<'_, 't>,
    initial_values: &InitialValues,
    roots: &[Expr<'t>],
    stream: &mut Stream,
) -> Vec<Lanes> {
    let mut sampler = PriorSampler::new(graph, initial_values, roots);
    let mut interpreter = Interpreter::from(Program::new(graph.exprs, &sampler.inputs, roots));
    let mut values = vec![Lanes::ZERO; roots.len()];
    interpreter.run(&sampler.draw_scalars(ESTIMATE_INIT_SCALE, true, stream), &mut values);
    values
}

/// The maximum over the lanes of [`draw_typical_values`].
pub fn estimate_maxima<'t>(
    graph: &FactorGraph<'_, 't>,
    initial_values: &InitialValues,
    roots: &[Expr<'t>],
    stream: &mut Stream,
) -> Vec<f64> {
    let values = draw_typical_values(graph, initial_values, roots, stream);
    values.iter().map(|lanes| lanes.0.into_iter().fold(f64::NAN, f64::max)).collect()
}

/// The scalars that `roots` depend on, directly or through priors and bounds.
fn find_ancestors<'t>(graph: &FactorGraph<'_, 't>, roots: &[Expr<'t>]) -> Vec<Scalar<'t>> {
    let scalars = &graph.scalars;
    let inputs = Subgraph::from_nodes(graph.exprs, scalars.iter().map(|scalar| scalar.input));
    let ancestors = graph.exprs.subgraph(roots.iter().copied()).extend_transitively(|input| {
        let index = inputs.index_of(input)?;
        let node = graph.latent_node(index);
        // The elements of a node are drawn jointly: each depends on the first, which has the dependencies of all.
        let is_first = index == 0 || scalars[index - 1].latent_index != scalars[index].latent_index;
        let joint_dependencies = is_first.then(|| node.distribution.parents().chain(node.values.iter().copied()));
        let first_element = node.values.iter().copied().find(|value| value.node().is_some());
        let dependencies = joint_dependencies.into_iter().flatten().chain(scalars[index].bounds).chain(first_element);
        Some(dependencies.map(|dependency| dependency.affine))
    });
    scalars.iter().copied().filter(|scalar| ancestors.contains(scalar.input)).collect()
}

/// Clamps `draw` to a random radius around `location`, on the unconstrained scale.
fn shrink_draw<'t>(bounds: [Expr<'t>; 2], draw: Expr<'t>, location: Expr<'t>, init_scale: Expr<'t>) -> Expr<'t> {
    let exprs = draw.graph;
    let is_vague = bounds[0].interval().upper < -VAGUE_BOUND
        && bounds[1].interval().lower > VAGUE_BOUND
        && bounds.iter().any(|bound| bound.affine.offset.is_finite());
    let (bounds, max_radius) = if is_vague {
        ([-VAGUE_BOUND, VAGUE_BOUND].map(|bound| exprs.constant(bound)), 2.0 * INIT_RADIUS / VAGUE_BOUND)
    } else {
        (bounds, INIT_RADIUS)
    };
    let bijector = IntervalBijector(bounds);
    let center = bijector.unconstrain(location).finite_or(exprs.constant(0.0));
    let radius = init_scale * exprs.variate(Variate::Uniform, &[]) * max_radius;
    let offset = bijector.unconstrain(draw) - center;
    let offset = offset.finite_or(exprs.variate(Variate::Normal, &[]) * FALLBACK_OFFSET_SCALE);
    let offset = offset * init_scale.max(exprs.constant(1.0));
    bijector.constrain(center + offset.max(-radius).min(radius)).0
}
