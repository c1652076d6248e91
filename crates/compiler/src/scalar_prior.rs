//! The prior of a real scalar that depends on no other node, as plain numbers.

use essaim_ir::{Expr, ExprGraph, Interval};
use essaim_math::{LANES, Lanes};
use essaim_target::IntervalBijector;
use essaim_vm::{Interpreter, Program};
use serde::{Deserialize, Serialize};

use crate::factor_graph::FactorGraph;
use crate::library::distributions::{DistributionInstance, Family, ValueKind, find_distribution};

/// A scalar distribution with constant arguments. Stored fits hold it, so its fields keep their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScalarPrior {
    distribution: String,
    arguments: Vec<f64>,
    /// `None` stands for an infinite bound, here and in `bounds`.
    truncation: [Option<f64>; 2],
    /// The bounds of the scalar, which constraints may make narrower than the support.
    bounds: [Option<f64>; 2],
}

impl ScalarPrior {
    /// Returns `None` unless `scalar` is real and its prior depends on no other node.
    pub(crate) fn new(graph: &FactorGraph, scalar: usize) -> Option<Self> {
        let prior = &graph.latent_node(scalar).distribution;
        if prior.kind() != ValueKind::Real || prior.arguments.iter().any(|argument| argument.items.len() != 1) {
            return None;
        }
        // A stored prior is rebuilt from its name.
        find_distribution(prior.distribution.name())?;
        let get_bounds = |[lower, upper]: [Expr; 2]| {
            Some([lower.value()?, upper.value()?].map(|bound| bound.is_finite().then_some(bound)))
        };
        Some(Self {
            arguments: prior.arguments.iter().map(|argument| argument.items[0].value()).collect::<Option<_>>()?,
            truncation: get_bounds(prior.truncation)?,
            bounds: get_bounds(graph.scalars[scalar].bounds)?,
            distribution: prior.distribution.name().to_owned(),
        })
    }

    /// A hash key that is equal for equal priors.
    pub(crate) fn build_key(&self) -> (String, Vec<Option<u64>>) {
        let values = self.arguments.iter().copied().map(Some).chain(self.truncation).chain(self.bounds);
        (self.distribution.clone(), values.map(|value| value.map(f64::to_bits)).collect())
    }

    /// Returns the distribution and the scalar's bijector, or `None` if a stored prior matches no distribution.
    pub(crate) fn instantiate<'t>(
        &self,
        exprs: &'t ExprGraph,
    ) -> Option<(DistributionInstance<'t>, IntervalBijector<Expr<'t>>)> {
        let distribution = find_distribution(&self.distribution)
            .filter(|distribution| distribution.parameters.len() == self.arguments.len())?;
        let to_exprs = |[lower, upper]: [Option<f64>; 2]| {
            [lower.unwrap_or(f64::NEG_INFINITY), upper.unwrap_or(f64::INFINITY)].map(|bound| exprs.constant(bound))
        };
        let arguments: Vec<Expr> = self.arguments.iter().map(|&value| exprs.constant(value)).collect();
        let mut prior = DistributionInstance::from_scalars(exprs, distribution, &arguments);
        prior.truncation = to_exprs(self.truncation);
        Some((prior, IntervalBijector(to_exprs(self.bounds))))
    }

    /// Returns how far the log density at `value` is below that at the prior's center, on the scalar's own scale or on
    /// the unconstrained one, whichever is less. A prior that is flat on either scale thus contradicts no value.
    pub fn compute_log_density_deficit(&self, value: f64) -> Option<f64> {
        let exprs = ExprGraph::default();
        let (prior, bijector) = self.instantiate(&exprs)?;
        let evaluate = |coordinate| {
            let (value, log_jacobian) = bijector.constrain(coordinate);
            Some((prior.ln_density_in_support(&[value]).value()?, log_jacobian.value()?))
        };
        let (center_density, center_jacobian) = evaluate(exprs.constant(find_center(&prior, bijector)))?;
        let (density, jacobian) = evaluate(bijector.unconstrain(exprs.constant(value)))?;
        Some(center_density - density + (center_jacobian - jacobian).min(0.0)).filter(|deficit| deficit.is_finite())
    }

    /// Adds the log density at each of `values`, which must be in the support, to the same element of `sums`.
    pub fn add_log_densities(&self, values: &[f64], sums: &mut [f64]) {
        let exprs = ExprGraph::default();
        let Some((prior, _)) = self.instantiate(&exprs) else { return };
        let input = exprs.add_input(Interval::ALL, false);
        let log_density = prior.ln_density_in_support(&[input]);
        let mut program = Interpreter::from(Program::new(&exprs, &[input.affine.node], &[log_density]));
        for (values, sums) in values.chunks(LANES).zip(sums.chunks_mut(LANES)) {
            let log_densities = program.evaluate_scalar(&[Lanes::from_fn(|lane| values[lane % values.len()])], &mut []);
            sums.iter_mut().zip(log_densities.0).for_each(|(sum, log_density)| *sum += log_density);
        }
    }

    /// Whether the prior has a finite variance that draws can estimate. A log-normal one is too skewed for that.
    pub fn has_light_tails(&self) -> bool {
        const LIGHT_TAILED_DISTRIBUTIONS: [&str; 7] =
            ["dnorm", "ddexp", "dlogis", "dgamma", "dexp", "dchisqr", "dbeta"];
        let is_light_student = self.distribution == "dt" && self.arguments.get(2).is_some_and(|&degrees| degrees > 2.0);
        let is_bounded = self.bounds.iter().all(Option::is_some);
        is_bounded || is_light_student || LIGHT_TAILED_DISTRIBUTIONS.contains(&self.distribution.as_str())
    }

    /// The variance, if the prior is normal on the whole real line.
    pub fn get_normal_variance(&self) -> Option<f64> {
        let is_normal = find_distribution(&self.distribution)?.family == Family::Normal && self.bounds == [None; 2];
        self.arguments.get(1).filter(|_| is_normal).map(|precision| precision.recip())
    }
}

/// The location of `prior` on the unconstrained scale, or 0 if that is outside the bounds.
pub fn find_center<'t>(prior: &DistributionInstance<'t>, bijector: IntervalBijector<Expr<'t>>) -> f64 {
    let location = prior.distribution.implementation.location(prior.arguments());
    bijector.unconstrain(location).value().filter(|center| center.is_finite()).unwrap_or(0.0)
}
