//! The factor graph that the passes transform, and the analyses that passes and code generation share.

mod coloring;
pub mod conjugacy;
mod gaussian_approximation;
mod parameterization;
mod verify;

use essaim_ir::{AffineValue, Bindings, Expr, ExprGraph, NodeId, Op, Subgraph, Unary};
use rustc_hash::FxHashMap;

pub use coloring::{color_sites, find_dependent_factors};
pub use gaussian_approximation::GaussianApproximation;
pub use parameterization::{Coordinate, Parameterization};

use crate::graph::{InstanceId, LatentNode, ModelGraph};
use crate::library::distributions::{Family, ValueKind};

/// A discrete scalar with a narrower range is a label or a small count.
pub const MIN_COUNT_RANGE: f64 = 8.0;

/// One unobserved element of a latent node that the data depend on.
#[derive(Clone, Copy)]
pub struct Scalar<'t> {
    pub input: NodeId,
    /// The index in [`ModelGraph::latent_nodes`].
    pub latent_index: usize,
    /// The index in that node's `values`.
    pub element_index: usize,
    pub is_discrete: bool,
    /// The lower and upper bound. Those of a discrete scalar are constants.
    pub bounds: [Expr<'t>; 2],
    /// False once a pass has marginalised the scalar or solved an equality for it.
    pub is_sampled: bool,
    /// Whether marginalisation is forbidden.
    pub is_pinned: bool,
    /// Whether its coordinate is standardised by the location and scale of its prior.
    pub is_noncentered: bool,
}

impl Scalar<'_> {
    pub fn has_bounds(&self, lower: f64, upper: f64) -> bool {
        self.bounds[0].equals_constant(lower) && self.bounds[1].equals_constant(upper)
    }

    pub fn is_unbounded(&self) -> bool {
        self.has_bounds(f64::NEG_INFINITY, f64::INFINITY)
    }

    /// The upper minus the lower bound of a discrete scalar.
    pub fn range_width(&self) -> f64 {
        (self.bounds[1] - self.bounds[0]).affine.offset
    }
}

/// Discrete scalars whose sum is observed.
pub struct SumConstraint {
    pub scalars: Vec<usize>,
    pub sum: f64,
}

/// A latent node that was replaced by the log probability of its censoring interval.
pub struct CensoredNode<'t> {
    pub latent_index: usize,
    pub log_probability: Expr<'t>,
}

/// An integer input with `value_count` consecutive values from `min_value`.
#[derive(Clone, Copy)]
pub struct FiniteVariable {
    pub input: NodeId,
    pub min_value: f64,
    pub value_count: usize,
}

/// The log density as a sum of factors over the sampled scalars. Methods take scalars by their index in `scalars`.
pub struct FactorGraph<'m, 't> {
    pub exprs: &'t ExprGraph,
    pub model: &'m ModelGraph<'t>,
    /// For each latent node, whether the data depend on it.
    pub is_active: Vec<bool>,
    /// For each latent node, whether its prior has no normalising constant.
    pub is_improper: Vec<bool>,
    /// In topological order.
    pub scalars: Vec<Scalar<'t>>,
    /// The log density is `constant` plus the sum of `factors`.
    pub constant: f64,
    pub factors: Vec<Expr<'t>>,
    /// The inputs that equalities determine, as functions of the other inputs.
    pub solved_inputs: Bindings,
    /// A random draw for each input that was pruned or marginalised.
    pub draws: Bindings,
    /// By scalar, the log priors that replace those of the model in `factors`.
    pub expanded_priors: FxHashMap<usize, Expr<'t>>,
    pub sum_constraints: Vec<SumConstraint>,
    pub censored_nodes: Vec<CensoredNode<'t>>,
    /// The discrete scalars each joint value of which needs its own continuous coordinates.
    pub branch_indicators: Vec<usize>,
    /// By variable, a relation that kept a pass from summing it out.
    pub obstacle_relations: FxHashMap<usize, InstanceId>,
}

impl<'m, 't> FactorGraph<'m, 't> {
    /// A graph with no scalars and no factors.
    pub fn new(exprs: &'t ExprGraph, model: &'m ModelGraph<'t>) -> Self {
        Self {
            exprs,
            model,
            is_active: Vec::new(),
            is_improper: Vec::new(),
            scalars: Vec::new(),
            constant: 0.0,
            factors: Vec::new(),
            solved_inputs: Bindings::default(),
            draws: Bindings::default(),
            expanded_priors: FxHashMap::default(),
            sum_constraints: Vec::new(),
            censored_nodes: Vec::new(),
            branch_indicators: Vec::new(),
            obstacle_relations: FxHashMap::default(),
        }
    }

    pub fn latent_node(&self, scalar: usize) -> &'m LatentNode<'t> {
        &self.model.latent_nodes[self.scalars[scalar].latent_index]
    }

    pub fn family(&self, scalar: usize) -> Family {
        self.latent_node(scalar).distribution.distribution.family
    }

    /// The latent nodes that the data depend on.
    pub fn iter_active_nodes(&self) -> impl Iterator<Item = &'m LatentNode<'t>> {
        self.model.latent_nodes.iter().zip(&self.is_active).filter_map(|(node, is_active)| is_active.then_some(node))
    }

    /// The log density of each observation.
    pub fn iter_observation_densities(&self) -> impl Iterator<Item = Expr<'t>> {
        self.model.observations.iter().map(|observation| self.exprs.expr(observation.log_density))
    }

    /// The sampled scalars that satisfy `predicate`.
    pub fn select_sampled(&self, predicate: impl Fn(usize, &Scalar<'t>) -> bool) -> Vec<usize> {
        let is_selected = |&index: &usize| self.scalars[index].is_sampled && predicate(index, &self.scalars[index]);
        (0..self.scalars.len()).filter(is_selected).collect()
    }

    pub fn collect_inputs(&self, scalars: &[usize]) -> Vec<NodeId> {
        scalars.iter().map(|&scalar| self.scalars[scalar].input).collect()
    }

    pub fn collect_input_set(&self, scalars: &[usize]) -> Subgraph<'t> {
        Subgraph::from_nodes(self.exprs, self.collect_inputs(scalars))
    }

    pub fn collect_factors(&self, indices: &[usize]) -> Vec<Expr<'t>> {
        indices.iter().map(|&index| self.factors[index]).collect()
    }

    /// Whether a scalar is not an element of a simplex or of a positive definite matrix.
    pub fn is_independent_scalar(&self, scalar: usize) -> bool {
        !matches!(self.latent_node(scalar).distribution.kind(), ValueKind::Simplex | ValueKind::PositiveDefinite)
    }

    /// Whether two scalars are elements of the same simplex or positive definite matrix.
    pub fn are_in_same_block(&self, first: usize, second: usize) -> bool {
        self.scalars[first].latent_index == self.scalars[second].latent_index && !self.is_independent_scalar(first)
    }

    /// Whether a scalar counts as missing data rather than as a parameter.
    pub fn is_missing_datum(&self, scalar: usize) -> bool {
        self.scalars[scalar].is_discrete || self.latent_node(scalar).is_hierarchical()
    }

    /// Whether a scalar is unbounded and has a Gaussian or flat prior.
    pub fn has_gaussian_prior(&self, scalar: usize) -> bool {
        let is_gaussian_family = matches!(
            self.family(scalar),
            Family::Normal
                | Family::MultivariateNormal
                | Family::Flat
                | Family::RandomWalk
                | Family::ConditionalAutoregressive
        );
        is_gaussian_family && self.scalars[scalar].is_unbounded()
    }

    /// The nodes that the bounds of the sampled scalars depend on.
    pub fn find_bound_dependencies(&self) -> Subgraph<'t> {
        self.exprs.subgraph(self.scalars.iter().filter(|scalar| scalar.is_sampled).flat_map(|scalar| scalar.bounds))
    }

    /// The nodes that the priors of `scalars` depend on.
    pub fn find_prior_dependencies(&self, scalars: &[usize]) -> Subgraph<'t> {
        let mut latent_indices: Vec<usize> = scalars.iter().map(|&scalar| self.scalars[scalar].latent_index).collect();
        latent_indices.dedup();
        let nodes = latent_indices.into_iter().map(|index| &self.model.latent_nodes[index]);
        self.exprs.subgraph(nodes.flat_map(|node| node.distribution.parents()))
    }

    /// Whether the prior of some count among the discrete `scalars` depends on another of them.
    pub fn has_count_chain(&self, scalars: &[usize]) -> bool {
        let mut counts = scalars.to_vec();
        counts.retain(|&scalar| self.scalars[scalar].range_width() >= MIN_COUNT_RANGE);
        let parents = self.find_prior_dependencies(&counts);
        counts.iter().any(|&scalar| parents.contains(self.scalars[scalar].input))
    }

    /// The number of values of each sampled discrete scalar, by input.
    pub fn compute_domain_sizes(&self) -> FxHashMap<NodeId, f64> {
        let discrete = self.scalars.iter().filter(|scalar| scalar.is_sampled && scalar.is_discrete);
        discrete.map(|scalar| (scalar.input, scalar.range_width() + 1.0)).collect()
    }

    /// The entries of `domain_sizes` for the inputs that `factors` depend on.
    pub fn select_domain_sizes(&self, factors: &[Expr<'t>], domain_sizes: &FxHashMap<NodeId, f64>) -> Vec<f64> {
        if domain_sizes.is_empty() {
            return Vec::new();
        }
        let dependencies = self.exprs.subgraph(factors.iter().copied());
        dependencies.nodes().iter().filter_map(|node| domain_sizes.get(node).copied()).collect()
    }

    /// Returns true if the prior of any of `scalars` is improper.
    pub fn has_improper_prior(&self, scalars: &[usize]) -> bool {
        scalars.iter().any(|&scalar| self.is_improper[self.scalars[scalar].latent_index])
    }

    /// Removes a scalar from the sampled set. Generated quantities compute it as `draw`.
    pub fn eliminate_scalar(&mut self, scalar: usize, draw: Expr<'t>) {
        self.scalars[scalar].is_sampled = false;
        self.draws.insert(self.scalars[scalar].input, draw.affine);
    }

    /// Replaces the factors at the indices `removed` by the summands of `added`. Does nothing if `added` is empty.
    pub fn replace_factors(&mut self, removed: impl IntoIterator<Item = usize>, added: Vec<Expr<'t>>) {
        if added.is_empty() {
            return;
        }
        for index in removed {
            self.factors[index].affine = AffineValue::constant(0.0);
        }
        let (constant, factors) = self.exprs.split_summands(self.factors.iter().copied().chain(added));
        self.constant += constant;
        self.factors = factors;
    }
}

/// Whether `op` gives 0 where a constraint holds and −∞ elsewhere.
pub fn is_indicator_op(op: Op) -> bool {
    matches!(op, Op::LogIndicator | Op::LogIndicatorPositive)
}

/// Whether `op` is piecewise constant.
pub fn is_step_op(op: Op) -> bool {
    matches!(op, Op::Less | Op::LessOrEqual | Op::Equal | Op::Unary(Unary::Floor | Unary::RoundEven))
}
