//! The model's factors as they were written, and the relation of each latent scalar to the observations.

use essaim_ir::{AffineValue, Bindings, Expr, NodeId, Subgraph};
use rustc_hash::FxHashMap;

use crate::factor_graph::FactorGraph;
use crate::graph::{InstanceId, LatentNode};

/// A discrete scalar in more observations than this, and in most of them, is a parameter.
const MAX_STATE_OBSERVATION_COUNT: usize = 50;

/// How the pointwise log-likelihood treats a latent scalar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarClass {
    /// It is conditioned on.
    Parameter,
    /// It is an observation, whose likelihood is the probability of its censoring interval.
    Censored,
    /// A continuous element of an array that enters one observation. It is integrated out if possible.
    ObservationEffect,
    /// A discrete scalar that many observations inform. It is summed out if possible.
    SharedDiscrete,
    /// A discrete scalar that must be summed out.
    State,
    /// A state with an observed sum, which cannot be summed out.
    ConstrainedState,
}

/// Classifies a discrete scalar that enters `use_count` of `observation_count` observations.
fn classify_discrete(use_count: usize, observation_count: usize, is_support_restricted: bool) -> ScalarClass {
    let is_in_many = use_count > MAX_STATE_OBSERVATION_COUNT;
    let is_in_most = use_count > 1 && 2 * use_count > observation_count;
    match (is_in_many, is_in_most) {
        _ if is_support_restricted => ScalarClass::State,
        (true, true) => ScalarClass::Parameter,
        (false, false) => ScalarClass::State,
        _ => ScalarClass::SharedDiscrete,
    }
}

/// The log factors: the observations, then the priors, then the constraints.
pub struct Factors<'t> {
    pub values: Vec<Expr<'t>>,
    /// The relation instance of each observation.
    pub instances: Vec<InstanceId>,
    /// The latent node of each prior.
    latent_indices: Vec<usize>,
    censored_inputs: Subgraph<'t>,
}

impl<'t> Factors<'t> {
    pub fn new(graph: &FactorGraph<'_, 't>) -> Self {
        let (exprs, model) = (graph.exprs, graph.model);
        let instances = model.observations.iter().map(|observation| observation.instance);
        let mut observations: Vec<(InstanceId, Expr)> = instances.zip(graph.iter_observation_densities()).collect();
        let mut has_prior = graph.is_active.clone();
        let mut censored_inputs: Vec<NodeId> = Vec::new();
        for censored in &graph.censored_nodes {
            let node = &model.latent_nodes[censored.latent_index];
            observations.push((node.instance, censored.log_probability));
            censored_inputs.push(node.values[0].affine.node);
            has_prior[censored.latent_index] = false;
        }
        observations.sort_by_key(|&(instance, _)| instance);
        let (instances, mut values): (Vec<_>, Vec<_>) = observations.into_iter().unzip();

        let latent_indices: Vec<usize> = (0..has_prior.len()).filter(|&index| has_prior[index]).collect();
        values.extend(latent_indices.iter().map(|&index| build_log_prior(&model.latent_nodes[index])));
        let censored_inputs = Subgraph::from_nodes(exprs, censored_inputs);
        let (_, indicators) = exprs.split_summands(model.constraints.iter().map(|constraint| constraint.indicator));
        let is_censoring =
            |indicator: Expr<'t>| exprs.subgraph([indicator]).inputs().any(|input| censored_inputs.contains(input));
        values.extend(indicators.into_iter().filter(|&indicator| !is_censoring(indicator)));
        Self { values, instances, latent_indices, censored_inputs }
    }

    pub fn is_observation(&self, factor: usize) -> bool {
        factor < self.instances.len()
    }

    /// The index of the latent node whose prior is `factor`.
    pub fn find_latent_index(&self, factor: usize) -> Option<usize> {
        self.latent_indices.get(factor.checked_sub(self.instances.len())?).copied()
    }

    fn get_observations(&self) -> &[Expr<'t>] {
        &self.values[..self.instances.len()]
    }

    /// The entries of `scalars` that some observation depends on directly.
    pub fn select_observed_scalars(&self, graph: &FactorGraph<'_, 't>, scalars: &[usize]) -> Vec<usize> {
        let dependencies = graph.exprs.subgraph(self.get_observations().iter().copied());
        scalars.iter().copied().filter(|&scalar| dependencies.contains(graph.scalars[scalar].input)).collect()
    }

    /// Returns the class of each scalar of `graph`.
    pub fn classify_scalars(&self, graph: &FactorGraph<'_, 't>, is_array: impl Fn(usize) -> bool) -> Vec<ScalarClass> {
        let exprs = graph.exprs;
        let mut uses: FxHashMap<NodeId, Vec<Expr>> = FxHashMap::default();
        for &observation in self.get_observations() {
            for input in exprs.subgraph([observation]).inputs() {
                uses.entry(input).or_default().push(observation);
            }
        }
        let equality_inputs = exprs.subgraph(graph.model.equalities.iter().map(|equality| equality.residual));
        let classify_scalar = |index: usize| {
            let (scalar, node) = (&graph.scalars[index], graph.latent_node(index));
            let observations = uses.get(&scalar.input).map_or(&[][..], Vec::as_slice);
            let prior = &node.distribution;
            let is_constrained = equality_inputs.contains(scalar.input)
                || prior.distribution.implementation.required_sum(prior.arguments()).is_some();
            if self.censored_inputs.contains(scalar.input) {
                ScalarClass::Censored
            } else if scalar.is_discrete {
                let classify =
                    |is_restricted| classify_discrete(observations.len(), self.instances.len(), is_restricted);
                let is_state = classify(false) == ScalarClass::State;
                match classify(is_state || restricts_support(exprs.node(scalar.input), observations)) {
                    ScalarClass::State if is_constrained => ScalarClass::ConstrainedState,
                    _ if is_constrained => ScalarClass::Parameter,
                    class => class,
                }
            } else if observations.len() == 1 && prior.kind().is_scalar() && is_array(node.variable) && !is_constrained
            {
                ScalarClass::ObservationEffect
            } else {
                ScalarClass::Parameter
            }
        };
        (0..graph.scalars.len()).map(classify_scalar).collect()
    }
}

/// The log prior, with an indicator for bounds that depend on other latent variables.
fn build_log_prior<'t>(node: &LatentNode<'t>) -> Expr<'t> {
    let prior = &node.distribution;
    let has_random_bounds = prior.bounds().iter().any(|bound| bound.value().is_none());
    if prior.kind().is_scalar() && !prior.kind().is_integer() && has_random_bounds {
        node.log_prior + prior.log_support_indicator(node.values[0])
    } else {
        node.log_prior
    }
}

/// Whether one of `observations` is impossible at an end of the range of the discrete `input`.
fn restricts_support<'t>(input: Expr<'t>, observations: &[Expr<'t>]) -> bool {
    let interval = input.interval();
    [interval.lower, interval.upper].into_iter().filter(|bound| bound.is_finite()).any(|bound| {
        let bindings = Bindings::from_iter([(input.affine.node, AffineValue::constant(bound))]);
        input.graph.substitute(observations, &bindings).iter().any(|value| !value.affine.offset.is_finite())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_discrete_scalar_by_observation_count_and_support() {
        assert_eq!(classify_discrete(112, 112, false), ScalarClass::Parameter);
        assert_eq!(classify_discrete(112, 112, true), ScalarClass::State);
        assert_eq!(classify_discrete(20, 20, false), ScalarClass::SharedDiscrete);
        assert_eq!(classify_discrete(60, 1200, false), ScalarClass::SharedDiscrete);
        assert_eq!(classify_discrete(3, 300, false), ScalarClass::State);
        assert_eq!(classify_discrete(1, 1, false), ScalarClass::State);
    }
}
