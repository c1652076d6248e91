//! Sums the discrete states of a row out of its template, with the passes that an unrolled model gets.

use essaim_ir::{Expr, Op};
use essaim_math::Stream;

use crate::factor_graph::FactorGraph;
use crate::graph::ModelGraph;
use crate::passes::PassContext;
use crate::passes::marginalize_thresholds::is_comparison_op;
use crate::passes::prune::prune_latent_nodes;
use crate::passes::variable_elimination::eliminate_discrete;
use crate::plate::{RowInput, RowTable};

/// The templates of one row.
pub struct RowDensity<'t> {
    /// The marginal log density of its observations.
    pub log_density: Expr<'t>,
    /// A draw of each expression that was requested, given those observations.
    pub draws: Vec<Expr<'t>>,
}

/// Returns `None` unless every latent node of `model`, the graph of one row, can be summed out. `outputs` may depend on
/// those nodes.
pub fn marginalize_states<'t>(
    table: &mut RowTable<'t>,
    model: &ModelGraph<'t>,
    outputs: &[Expr<'t>],
) -> Option<RowDensity<'t>> {
    let exprs = table.exprs;
    let residuals: Vec<Expr> = model.equalities.iter().map(|equality| equality.residual).collect();
    table.precompute_data(&residuals).iter().all(|residual| residual.equals_constant(0.0)).then_some(())?;
    let mut graph = FactorGraph::new(exprs, model);
    if model.latent_nodes.is_empty() {
        return Some(RowDensity { log_density: exprs.sum(graph.iter_observation_densities()), draws: Vec::new() });
    }
    prune_latent_nodes(&mut graph);
    let priors = graph.iter_active_nodes().map(|node| node.log_prior);
    let factors = table.precompute_data(&priors.chain(graph.iter_observation_densities()).collect::<Vec<_>>());
    graph.replace_factors([], factors);
    eliminate_discrete(
        &mut graph,
        &mut PassContext { initial_values: &[], outputs: None, stream: &mut Stream::new(0), thread_count: 1 },
    );
    graph.scalars.iter().all(|scalar| !scalar.is_sampled).then_some(())?;
    let log_density = table.precompute_data(&[exprs.sum(graph.factors) + graph.constant])[0];
    Some(RowDensity { log_density, draws: exprs.substitute(outputs, &graph.draws) })
}

/// Whether each row compares a latent variable of its own with a threshold. A pass can integrate that out, but only from
/// an unrolled row.
pub fn compares_own_unknown<'t>(table: &RowTable<'t>, model: &ModelGraph<'t>) -> bool {
    let exprs = table.exprs;
    let observed = exprs.subgraph(model.observations.iter().map(|observation| exprs.expr(observation.log_density)));
    let nodes = observed.nodes().iter().map(|&node| exprs.node(node));
    let operands = nodes.filter(|node| node.op().is_some_and(is_comparison_op)).flat_map(Expr::operands);
    exprs.split_summands(operands.map(Expr::base_node).filter(|operand| operand.node().is_some())).1.iter().any(
        |summand| {
            matches!(table.get_input(summand.affine.node), Some(RowInput::Gather(_, values))
            if values.len() == table.row_count && exprs.expr(values[0]).op() == Some(Op::Input))
        },
    )
}

/// The number of values that an unrolled row would tabulate for its `states`: together if `is_joint`, or else in turn.
pub fn count_state_values(states: &[Expr], is_joint: bool) -> f64 {
    let value_counts = states.iter().map(|state| state.interval().upper - state.interval().lower + 1.0);
    // A state with an infinite range is drawn forward.
    let value_counts = value_counts.map(|count| if count.is_finite() { count } else { 1.0 });
    if is_joint { value_counts.product() } else { value_counts.sum() }
}
