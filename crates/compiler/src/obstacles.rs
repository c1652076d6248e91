//! Explains which variables remain expensive to sample: why a pass could not transform each, and which relation is
//! the cause.

use essaim_ir::Expr;

use crate::factor_graph::FactorGraph;
use crate::graph::InstanceId;
use crate::lower::Lowerer;
use crate::passes::{FailureReason, PassOutcome, PassReport, Rewrite};

/// The passes that sum out discrete variables, by descending precision of their reasons.
const SUMMATION_PASSES: [&str; 2] = ["marginalize_chains", "variable_elimination"];
const WHITENING_PASS: &str = "whiten";
/// Relations with more discrete scalars than this count as equally wide.
const MAX_COUNTED_SCOPE_SIZE: usize = 32;

/// Variables that failed in the same way.
struct Obstacle {
    failure: &'static str,
    reason: FailureReason,
    relation: Option<InstanceId>,
    variables: Vec<usize>,
}

/// Returns a sentence for each group of variables that could not be summed out or whitened.
pub fn describe_obstacles(lowerer: &mut Lowerer, graph: &FactorGraph, reports: &[PassReport]) -> Vec<String> {
    let names = &lowerer.model.names;
    let find_reason = |pass: &str, variable: usize| {
        let mut matching =
            reports.iter().filter(|report| report.pass == pass && report.variables.contains(&names[variable]));
        matching.find_map(|report| if let PassOutcome::Failed(reason) = report.outcome { Some(reason) } else { None })
    };
    let is_aligned = reports.iter().any(|report| report.outcome == PassOutcome::Applied(Rewrite::AlignBranches));
    let sampled = graph.select_sampled(|index, _| !(is_aligned && graph.branch_indicators.contains(&index)));
    let mut is_visited = vec![false; names.len()];
    let (mut obstacles, mut widest_relations) = (Vec::<Obstacle>::new(), None);
    for scalar in sampled {
        let node = graph.latent_node(scalar);
        if std::mem::replace(&mut is_visited[node.variable], true) {
            continue;
        }
        let (failure, reason, relation) = if graph.scalars[scalar].is_discrete {
            let Some(reason) = SUMMATION_PASSES.iter().find_map(|pass| find_reason(pass, node.variable)) else {
                continue;
            };
            let relation = match reason {
                FailureReason::ScopeTooLarge | FailureReason::BudgetExceeded | FailureReason::CoupledCounts => {
                    widest_relations.get_or_insert_with(|| find_widest_relations(graph))[scalar]
                }
                _ => graph.obstacle_relations.get(&node.variable).copied(),
            };
            ("not summed out", reason, relation)
        } else {
            let Some(reason) = find_reason(WHITENING_PASS, node.variable) else { continue };
            let is_whitened = |report: &PassReport| {
                report.outcome == PassOutcome::Applied(Rewrite::Whiten)
                    && report.variables.contains(&names[node.variable])
            };
            let is_partial = reports.iter().any(is_whitened);
            let is_own_prior = matches!(reason, FailureReason::NoGaussianApproximation | FailureReason::NotQuadratic);
            let failure = if is_partial { "only partly whitened" } else { "not whitened" };
            (failure, reason, (is_own_prior && !is_partial).then_some(node.instance))
        };
        let is_same =
            |other: &&mut Obstacle| (other.failure, other.reason, other.relation) == (failure, reason, relation);
        match obstacles.iter_mut().find(is_same) {
            Some(obstacle) => obstacle.variables.push(node.variable),
            None => obstacles.push(Obstacle { failure, reason, relation, variables: vec![node.variable] }),
        }
    }
    let format_obstacle = |Obstacle { failure, reason, relation, variables }| {
        let variables: Vec<&str> = variables.into_iter().map(|variable: usize| &names[variable][..]).collect();
        let location =
            relation.map(|instance| format!(" (see the relation of {})", lowerer.format_instance_name(instance)));
        format!("{}: {failure}, because {reason}{}", variables.join(", "), location.unwrap_or_default())
    };
    obstacles.into_iter().map(format_obstacle).collect()
}

/// For each sampled discrete scalar, the first relation in its connected set that depends on the most such scalars.
fn find_widest_relations<'t>(graph: &FactorGraph<'_, 't>) -> Vec<Option<InstanceId>> {
    let (exprs, model) = (graph.exprs, graph.model);
    let observations =
        model.observations.iter().map(|observation| observation.instance).zip(graph.iter_observation_densities());
    let priors = graph.iter_active_nodes().map(|node| (node.instance, node.log_prior));
    let constraints = model.constraints.iter().map(|constraint| (constraint.instance, constraint.indicator));
    let (instances, densities): (Vec<InstanceId>, Vec<Expr<'t>>) =
        observations.chain(priors).chain(constraints).unzip();
    let discrete = graph.select_sampled(|_, scalar| scalar.is_discrete);
    let inputs = graph.collect_inputs(&discrete);
    let scopes = exprs.find_scopes(&densities, &inputs, MAX_COUNTED_SCOPE_SIZE);
    let mut relations = vec![None; graph.scalars.len()];
    for component in exprs.find_components(&densities, &inputs) {
        let count_scalars = |&&root: &&usize| scopes[root].as_ref().map_or(usize::MAX, |scope| scope.len());
        let widest = component.roots.iter().rev().max_by_key(count_scalars).map(|&root| instances[root]);
        component.leaves.iter().for_each(|&leaf| relations[discrete[leaf]] = widest);
    }
    relations
}
