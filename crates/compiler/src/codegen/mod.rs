//! Code generation: the programs of the compiled target, and its implementation of `Target`.

mod collapsed_labels;
mod components;
mod conditional;
mod count_estimates;
mod count_repair;
mod density;
mod domain_check;
mod fast_view;
mod feasibility_search;
mod generated_quantities;
mod initial_point;
mod integrals;
mod invariants;
mod low_rank;
mod markov_blanket;
mod posterior;
mod prior;
mod proposal;
mod quadrature;
mod relaxation;
mod shards;
mod worker_pool;

use std::sync::{Arc, LazyLock, Mutex};

use essaim_ir::{AffineValue, Expr, ExprGraph, NodeId, Op, Subgraph};
use essaim_math::Lanes;
use essaim_target::{ParameterSpace, Target};

pub use collapsed_labels::CollapsedSampler;
pub use conditional::{FullConditional, derive_conditionals};
pub use count_estimates::estimate_counts;
pub use generated_quantities::GeneratedQuantities;
pub use initial_point::InitializedTarget;
pub use integrals::Integral;
pub use posterior::Posterior;
pub use prior::{LazyPrior, collect_priors};
pub use proposal::UserProposal;
pub use quadrature::Axis;
pub use worker_pool::create_executor;

use crate::factor_graph::{Coordinate, FactorGraph, Parameterization, SumConstraint, is_indicator_op, is_step_op};
use crate::plate::PlateDensity;

/// A description of the target that does not borrow the expression graph, so that [`Posterior`] can own both.
pub struct TargetSpec {
    pub space: ParameterSpace,
    inputs: Vec<NodeId>,
    log_density: AffineValue,
    /// `log_density` is `constant` plus the sum of `factors`.
    constant: f64,
    factors: Vec<AffineValue>,
    /// By coordinate, up to the whitened ones.
    priors: Vec<Option<Arc<LazyPrior>>>,
    pub coordinate_names: Vec<String>,
    pub conditionals: Vec<FullConditional>,
    pub proposals: Vec<UserProposal>,
    pub collapsed_labels: Option<CollapsedSampler>,
    pub unmarginalized: Option<LazyTarget>,
}

/// A target that is compiled on first use. It is `None` if that fails.
pub type LazyTarget =
    LazyLock<Option<Mutex<Box<dyn Target>>>, Box<dyn FnOnce() -> Option<Mutex<Box<dyn Target>>> + Send>>;

impl TargetSpec {
    fn new<'t>(graph: &FactorGraph<'_, 't>, parameterization: &Parameterization<'t>, is_optimized: bool) -> Self {
        let factors = parameterization.factors.iter().copied();
        let factor_sum = if is_optimized { graph.exprs.collect_like_terms(factors) } else { graph.exprs.sum(factors) };
        let log_density = factor_sum + parameterization.constant;
        let inputs = parameterization.collect_inputs();
        Self {
            space: build_parameter_space(graph, parameterization, &inputs, log_density),
            inputs,
            log_density: log_density.affine,
            constant: parameterization.constant,
            factors: parameterization.factors.iter().map(|factor| factor.affine).collect(),
            priors: collect_priors(graph, parameterization),
            coordinate_names: Vec::new(),
            conditionals: Vec::new(),
            proposals: Vec::new(),
            collapsed_labels: None,
            unmarginalized: None,
        }
    }

    fn collect_factors<'t>(&self, exprs: &'t ExprGraph) -> Vec<Expr<'t>> {
        self.factors.iter().map(|&factor| exprs.expr(factor)).collect()
    }

    fn collect_inputs(&self, coordinates: &[usize]) -> Vec<NodeId> {
        coordinates.iter().map(|&coordinate| self.inputs[coordinate]).collect()
    }
}

fn build_parameter_space<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &Parameterization<'t>,
    inputs: &[NodeId],
    log_density: Expr<'t>,
) -> ParameterSpace {
    let (exprs, continuous_count) = (graph.exprs, parameterization.continuous_count);
    let dependents = exprs.slice_between(&inputs[..continuous_count], &[log_density]);
    // In a plate, the operands that reach such an operation stand for it.
    let select_nodes = |predicate: fn(Op) -> bool| {
        let select_from_node = move |node: Expr<'t>| match PlateDensity::from_node(node) {
            Some(plate) => {
                plate.find_operands_of(predicate).into_iter().map(|index| node.operand(index as usize)).collect()
            }
            None => Vec::from_iter(node.op().is_some_and(predicate).then_some(node)),
        };
        dependents.nodes().iter().map(|&node| exprs.node(node)).flat_map(select_from_node)
    };
    let step_dependencies = exprs.subgraph(select_nodes(is_step_op));
    let input_set = Subgraph::from_nodes(exprs, inputs.iter().copied());
    let find_coordinate =
        |&scalar: &usize| input_set.index_of(graph.scalars[scalar].input).expect("a constrained count is sampled");
    let find_coordinates = |constraint: &SumConstraint| constraint.scalars.iter().map(find_coordinate).collect();
    let get_bounds = |coordinate: &Coordinate| coordinate.get_discrete_bounds(graph).into();
    ParameterSpace {
        continuous_count,
        discrete_bounds: parameterization.coordinates[continuous_count..].iter().map(get_bounds).collect(),
        sum_constraints: graph.sum_constraints.iter().map(find_coordinates).collect(),
        discontinuous: (0..continuous_count).filter(|&index| step_dependencies.contains(inputs[index])).collect(),
        has_support_boundary: select_nodes(is_indicator_op).next().is_some(),
        has_domain_check: true,
        is_log_concave: continuous_count == inputs.len() && log_density.is_concave(inputs),
        standardised: parameterization.whitened_range(),
        ..ParameterSpace::default()
    }
}

/// A log density of +∞ comes from rounding at a pole, and is as undefined as NaN.
fn replace_poles_with_nan(log_density: Lanes) -> Lanes {
    log_density.map(|value| if value == f64::INFINITY { f64::NAN } else { value })
}
