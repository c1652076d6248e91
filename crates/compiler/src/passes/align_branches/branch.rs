//! The posterior given one joint value of the indicators.

use essaim_ir::{AffineValue, Bindings, Expr};
use essaim_math::{Lanes, Stream};

use crate::factor_graph::{FactorGraph, GaussianApproximation, Parameterization};
use crate::passes::unused_scalars::find_unused_scalars;
use crate::passes::{PassContext, whiten};

/// Every joint value of `indicators`, or `None` if there are more than `max_count` or none.
pub(super) fn enumerate_assignments(
    graph: &FactorGraph,
    indicators: &[usize],
    max_count: usize,
) -> Option<Vec<Bindings>> {
    let mut assignments = vec![Bindings::default()];
    for scalar in indicators.iter().map(|&index| &graph.scalars[index]) {
        let value_count = scalar.range_width() + 1.0;
        if !(1.0..=max_count as f64).contains(&(value_count * assignments.len() as f64)) {
            return None;
        }
        let extend_assignment = |(offset, assignment): (usize, &Bindings)| {
            let mut assignment = assignment.clone();
            assignment.insert(scalar.input, AffineValue::constant(scalar.bounds[0].affine.offset + offset as f64));
            assignment
        };
        let pairs = (0..value_count as usize).flat_map(|offset| assignments.iter().map(move |other| (offset, other)));
        assignments = pairs.map(extend_assignment).collect();
    }
    Some(assignments)
}

pub(super) struct Branch<'t> {
    /// The value of each indicator, by scalar.
    pub indicator_values: Vec<(usize, Lanes)>,
    /// For each scalar, whether it is drawn from its prior in this branch.
    is_unused: Vec<bool>,
    /// The posterior of the other continuous scalars, with the unused ones integrated out.
    pub parameterization: Parameterization<'t>,
}

impl<'t> Branch<'t> {
    /// `assignment` must bind every discrete coordinate of `joint`. Returns `None` if it is provably impossible.
    pub fn new(graph: &FactorGraph<'_, 't>, joint: &Parameterization<'t>, assignment: &Bindings) -> Option<Self> {
        let (exprs, is_unused) = (graph.exprs, find_unused_scalars(graph, assignment));
        let (continuous, discrete) = joint.coordinates.split_at(joint.continuous_count);
        let (mut summands, mut fixed_values) = (joint.factors.clone(), Bindings::default());
        for coordinate in continuous.iter().filter(|coordinate| is_unused[coordinate.scalar]) {
            // Without its prior the density does not depend on the coordinate. Terms that the simplifier does not
            // cancel have the least rounding error at the centre of the prior.
            summands.push(-(graph.latent_node(coordinate.scalar).log_prior + coordinate.log_jacobian));
            let prior = GaussianApproximation::from_prior(graph, coordinate.scalar);
            let center = prior.and_then(|prior| prior.mean.substitute(assignment).value());
            let center = center.filter(|center| center.is_finite()).unwrap_or(0.0);
            fixed_values.insert(coordinate.input, AffineValue::constant(center));
        }
        let mut scalar_values = joint.scalar_values.clone();
        scalar_values.extend(assignment);
        for bindings in [&graph.solved_inputs, &scalar_values] {
            summands = exprs.substitute(&summands, bindings);
        }
        let (constant, factors) = exprs.split_summands([exprs.flatten_sum(summands).substitute(&fixed_values)]);
        scalar_values.extend(fixed_values);

        let coordinates: Vec<_> =
            continuous.iter().copied().filter(|coordinate| !is_unused[coordinate.scalar]).collect();
        let continuous_count = coordinates.len();
        let parameterization =
            Parameterization { coordinates, continuous_count, whitened_count: 0, scalar_values, constant, factors };
        let indicator_values =
            discrete.iter().map(|coordinate| (coordinate.scalar, Lanes::splat(assignment[&coordinate.input].offset)));
        constant.is_finite().then_some(Self {
            indicator_values: indicator_values.collect(),
            is_unused,
            parameterization,
        })
    }

    /// Whitens the hierarchical effects, if there are any, because their joint mode is the neck of a funnel.
    pub fn whiten_effects(&mut self, graph: &FactorGraph<'_, 't>, stream: &mut Stream) {
        let scalars = self.parameterization.coordinates.iter().map(|coordinate| coordinate.scalar).collect::<Vec<_>>();
        let parents = graph.find_prior_dependencies(&scalars);
        let has_hyperparameter = scalars.iter().any(|&scalar| parents.contains(graph.scalars[scalar].input));
        drop(parents);
        if has_hyperparameter {
            let mut context =
                PassContext { initial_values: &self.indicator_values, outputs: None, stream, thread_count: 1 };
            whiten::whiten_effects(graph, &mut self.parameterization, &mut context);
        }
    }

    pub fn build_log_density(&self, graph: &FactorGraph<'_, 't>) -> Expr<'t> {
        graph.exprs.collect_like_terms(self.parameterization.factors.iter().copied()) + self.parameterization.constant
    }

    /// The value of each of `scalars` in this branch, given `coordinate_values`.
    pub fn build_scalar_values(
        &self,
        graph: &FactorGraph<'_, 't>,
        scalars: &[usize],
        coordinate_values: &Bindings,
    ) -> Vec<Expr<'t>> {
        let mut bindings = self.parameterization.scalar_values.clone();
        bindings.extend(graph.solved_inputs.iter().chain(coordinate_values));
        for &scalar in scalars.iter().filter(|&&scalar| self.is_unused[scalar]) {
            let draws = graph.latent_node(scalar).distribution.draw_elements().expect("an unused prior is proper");
            bindings.insert(graph.scalars[scalar].input, draws[0].affine);
        }
        let inputs: Vec<Expr> = scalars.iter().map(|&scalar| graph.exprs.node(graph.scalars[scalar].input)).collect();
        graph.exprs.substitute(&inputs, &bindings)
    }
}
