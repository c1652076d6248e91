//! The pointwise log-likelihood, with the latent variables of each observation's group marginalised.
//!
//! A group, such as a site or an animal, is a connected set of latent scalars with the factors that depend on them.
//! Given the parameters and the rest of its group, an observation has the likelihood of the group divided by that of
//! the rest. That is the term which leave-one-out removes.
//!
//! Conditioning on a latent variable estimates the same LOO score, but only if the posterior draws cover the values
//! that are possible without the observation. Pareto k cannot detect a discrete value that is never drawn.

mod belief_propagation;
mod factors;

use essaim_ir::{Bindings, Component, Expr, Interval, NodeId};
use essaim_target::IntervalBijector;

use crate::codegen::{Axis, Integral};
use crate::factor_graph::{FactorGraph, FiniteVariable};
use crate::graph::InstanceId;
use crate::library::distributions::Family;
use belief_propagation::{LogMarginals, sum_leave_one_out};
use factors::{Factors, ScalarClass};

/// A count with more values than this is summed at run time, over the values that have mass.
const MAX_TABULATED_COUNT_RANGE: f64 = 512.0;
/// The budget of table cells for a group is a constant, plus an amount for each factor.
const GROUP_BUDGET: usize = 2_000_000;
const BUDGET_PER_FACTOR: usize = 5000;

#[derive(Default)]
pub struct PointwiseLikelihood<'t> {
    /// The log-likelihood of each observation, in the order of the relation instances.
    pub observations: Vec<(InstanceId, Expr<'t>)>,
    /// These replace the values of the observations whose indices they list.
    pub integrals: Vec<Integral<'t>>,
    pub marginalized_scalars: Vec<usize>,
    /// The discrete latent states that could not be summed out.
    pub conditioned_states: Vec<usize>,
}

/// Builds the log-likelihood of each observation. `is_array` tells whether a variable has several elements.
pub fn build_pointwise_likelihood<'t>(
    graph: &FactorGraph<'_, 't>,
    is_array: impl Fn(usize) -> bool,
) -> PointwiseLikelihood<'t> {
    let factors = Factors::new(graph);
    let classes = factors.classify_scalars(graph, is_array);
    let select_scalars = |predicate: fn(ScalarClass) -> bool| -> Vec<usize> {
        (0..classes.len()).filter(|&scalar| predicate(classes[scalar])).collect()
    };
    let mut result = PointwiseLikelihood {
        observations: factors.instances.iter().copied().zip(factors.values.iter().copied()).collect(),
        marginalized_scalars: select_scalars(|class| class == ScalarClass::Censored),
        ..PointwiseLikelihood::default()
    };

    // A group that fails is tried again, conditional on one more class of scalars.
    let mut pending = select_scalars(|class| {
        matches!(class, ScalarClass::ObservationEffect | ScalarClass::SharedDiscrete | ScalarClass::State)
    });
    for dropped_class in [None, Some(ScalarClass::ObservationEffect), Some(ScalarClass::SharedDiscrete)] {
        let pending_count = pending.len();
        pending.retain(|&scalar| Some(classes[scalar]) != dropped_class);
        if dropped_class.is_none() || pending.len() < pending_count {
            pending = result.marginalize_groups(graph, &factors, &pending);
        }
    }
    pending.extend(select_scalars(|class| class == ScalarClass::ConstrainedState));
    result.conditioned_states = factors.select_observed_scalars(graph, &pending);
    result
}

impl<'t> PointwiseLikelihood<'t> {
    /// Marginalises each connected set of `scalars`, and returns the scalars of the sets where that fails.
    fn marginalize_groups(
        &mut self,
        graph: &FactorGraph<'_, 't>,
        factors: &Factors<'t>,
        scalars: &[usize],
    ) -> Vec<usize> {
        let mut failed = Vec::new();
        for Component { leaves, roots } in graph.exprs.find_components(&factors.values, &graph.collect_inputs(scalars))
        {
            let (observations, fixed) = roots.split_at(roots.partition_point(|&root| factors.is_observation(root)));
            if observations.is_empty() {
                continue;
            }
            let scalars: Vec<usize> = leaves.iter().map(|&leaf| scalars[leaf]).collect();
            let group = Group { graph, factors, scalars: &scalars, observations, fixed };
            match self.marginalize_group(&group) {
                Some(()) => self.marginalized_scalars.extend(scalars),
                None => failed.extend(scalars),
            }
        }
        failed
    }

    fn marginalize_group(&mut self, group: &Group<'_, '_, 't>) -> Option<()> {
        let (finite, numerical): (Vec<usize>, Vec<usize>) =
            group.scalars.iter().partition(|&&scalar| is_tabulated(group.graph, scalar));
        let is_continuous = |&scalar: &usize| !group.graph.scalars[scalar].is_discrete;
        let is_normalized = group.is_normalized_without_observation();
        if numerical.len() > 1 || (numerical.iter().any(is_continuous) && !is_normalized) {
            return None;
        }
        let LogMarginals { joint, leave_one_out } = group.sum_finite_scalars(&finite)?;
        let integrands = if is_normalized { vec![joint] } else { [&[joint], &leave_one_out[..]].concat() };
        match numerical[..] {
            [scalar] => self.integrals.push(group.build_integral(scalar, integrands)),
            _ if is_normalized => self.observations[group.observations[0]].1 = joint,
            _ => {
                for (&observation, others) in group.observations.iter().zip(leave_one_out) {
                    self.observations[observation].1 = joint - others;
                }
            }
        }
        Some(())
    }
}

/// The values that the prior allows. The bounds that the data imply do not hold once an observation is left out.
fn get_prior_interval(graph: &FactorGraph, scalar: usize) -> Interval {
    graph.exprs.node(graph.scalars[scalar].input).interval()
}

/// Whether a scalar is summed at compile time. A label always is, because its mass need not be unimodal.
fn is_tabulated(graph: &FactorGraph, scalar: usize) -> bool {
    let Interval { lower, upper } = get_prior_interval(graph, scalar);
    graph.scalars[scalar].is_discrete
        && (upper - lower < MAX_TABULATED_COUNT_RANGE || graph.family(scalar) == Family::Categorical)
}

struct Group<'a, 'm, 't> {
    graph: &'a FactorGraph<'m, 't>,
    factors: &'a Factors<'t>,
    scalars: &'a [usize],
    /// The indices of the factors that are observations, and of the others.
    observations: &'a [usize],
    fixed: &'a [usize],
}

impl<'t> Group<'_, '_, 't> {
    /// Whether it has one observation and otherwise only the proper priors of its scalars, which sum to 1.
    fn is_normalized_without_observation(&self) -> bool {
        let is_own_proper_prior = |&factor: &usize| {
            self.factors.find_latent_index(factor).is_some_and(|latent_index| {
                let node = &self.graph.model.latent_nodes[latent_index];
                let is_own = self.scalars.iter().any(|&scalar| self.graph.scalars[scalar].latent_index == latent_index);
                is_own && node.values.len() == 1 && node.log_divisor.is_none() && !self.graph.is_improper[latent_index]
            })
        };
        self.observations.len() == 1 && self.fixed.iter().all(is_own_proper_prior)
    }

    fn sum_finite_scalars(&self, scalars: &[usize]) -> Option<LogMarginals<'t>> {
        let to_finite_variable = |&scalar: &usize| {
            let Interval { lower, upper } = get_prior_interval(self.graph, scalar);
            let value_count = (upper - lower) as usize + 1;
            FiniteVariable { input: self.graph.scalars[scalar].input, min_value: lower, value_count }
        };
        let variables: Vec<FiniteVariable> = scalars.iter().map(to_finite_variable).collect();
        let [fixed, observations] = [self.fixed, self.observations]
            .map(|indices| indices.iter().map(|&index| self.factors.values[index]).collect::<Vec<_>>());
        let budget = GROUP_BUDGET + BUDGET_PER_FACTOR * (fixed.len() + observations.len());
        sum_leave_one_out(self.graph.exprs, &fixed, &observations, &variables, budget)
    }

    fn build_integral(&self, scalar: usize, integrands: Vec<Expr<'t>>) -> Integral<'t> {
        let (exprs, input) = (self.graph.exprs, self.graph.scalars[scalar].input);
        let outputs = self.observations.to_vec();
        if self.graph.scalars[scalar].is_discrete {
            let axis = Axis::Integers(get_prior_interval(self.graph, scalar));
            return Integral { variable: input, axis, start: exprs.node(input), integrands, outputs };
        }
        // Bounds that depend on other scalars are an indicator in the prior.
        let prior_bounds = self.graph.latent_node(scalar).distribution.bounds();
        let bounds = [prior_bounds[0].interval().lower, prior_bounds[1].interval().upper];
        let bijector = IntervalBijector(bounds.map(|bound| exprs.constant(bound)));
        let unconstrained = exprs.add_input(Interval::ALL, false);
        let variable: NodeId = unconstrained.affine.node;
        let (value, log_jacobian) = bijector.constrain(unconstrained);
        let integrands = exprs.substitute(&integrands, &Bindings::from_iter([(input, value.affine)]));
        let integrands = integrands.into_iter().map(|integrand| integrand + log_jacobian).collect();
        let start = bijector.unconstrain(exprs.node(input)).finite_or(exprs.constant(0.0));
        Integral { variable, axis: Axis::Reals, start, integrands, outputs }
    }
}
