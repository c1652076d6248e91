//! Marginalises gamma, beta and Dirichlet variables whose likelihood is conjugate.

use essaim_ir::{AffineValue, Bindings, Expr, NodeId};

use super::clamps::Clamps;
use super::conjugate_moments::{cancel_normalizers, has_unbounded_shape, marginalize_as_moment};
use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::factor_graph::FactorGraph;
use crate::factor_graph::conjugacy::{self, ConjugateCandidate, ConjugateFamily};
use crate::library::distributions::DistributionInstance;

/// The candidates in a factor that has more candidate scalars than this are rejected.
const MAX_SCOPE_SIZE: usize = 64;
/// The most random effects, per marginalised scalar, that may end up under one logarithm, where other passes could no
/// longer separate them.
const MAX_EFFECTS_PER_SCALAR: usize = 4;

/// How an integral is expressed.
#[derive(Clone, Copy, PartialEq)]
enum Formula {
    /// As the joint density divided by the full conditional density, which applies to any prior.
    DensityRatio,
    /// As a moment of the prior, which is accurate for any shape.
    PriorMoment,
}

/// Marginalises the candidates whose priors can tend to a point mass. It must precede compression, which would merge
/// the normalising constants that it removes with other factors.
pub fn marginalize_unbounded_shapes<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    marginalize_variables(graph, 1, Formula::PriorMoment)
}

/// Marginalises the candidates whose factors depend on at most one discrete scalar.
pub fn marginalize_local_variables<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    marginalize_variables(graph, 1, Formula::DensityRatio)
}

/// Marginalises the candidates whose factors depend on no discrete scalar.
pub fn marginalize_global_variables<'t>(graph: &mut FactorGraph<'_, 't>, _: &mut PassContext<'_, 't>) -> PassResult {
    marginalize_variables(graph, 0, Formula::DensityRatio)
}

fn marginalize_variables(graph: &mut FactorGraph, max_discrete_count: usize, formula: Formula) -> PassResult {
    let exprs = graph.exprs;
    let mut result = PassResult::default();
    let is_selected =
        |graph: &FactorGraph, scalar| formula == Formula::DensityRatio || has_unbounded_shape(graph, scalar);
    if graph.select_sampled(|scalar, _| is_selected(graph, scalar)).is_empty() {
        return result;
    }
    let domain_sizes = graph.compute_domain_sizes();
    let mut candidates = select_candidates(graph, &mut result);
    candidates.retain(|candidate| is_selected(graph, candidate.scalars[0]));
    let (mut inputs, mut candidate_indices): (Vec<NodeId>, Vec<usize>) = (Vec::new(), Vec::new());
    for (index, candidate) in candidates.iter().enumerate() {
        inputs.extend(graph.collect_inputs(&candidate.scalars));
        candidate_indices.resize(inputs.len(), index);
    }

    // A moment of the prior has no conditional distribution whose tails could correct it.
    let clamps = match formula {
        Formula::DensityRatio => {
            Clamps::find(graph, &Vec::from_iter(candidates.iter().map(|candidate| candidate.scalars[0])))
        }
        Formula::PriorMoment => Clamps::default(),
    };

    let mut factors_by_candidate = vec![Vec::new(); candidates.len()];
    let mut oversized_factors = Vec::new();
    for (factor, scope) in exprs.find_scopes(&graph.factors, &inputs, MAX_SCOPE_SIZE).into_iter().enumerate() {
        let Some(scope) = scope else {
            oversized_factors.push(graph.factors[factor]);
            continue;
        };
        for leaf in scope {
            factors_by_candidate[candidate_indices[leaf as usize]].push(factor);
        }
    }
    let oversized_dependencies = exprs.subgraph(oversized_factors);
    let effects =
        graph.select_sampled(|index, scalar| !scalar.is_discrete && graph.latent_node(index).is_hierarchical());
    let effects = graph.collect_input_set(&effects);

    // Each connected set is tried jointly, and then each candidate alone, children first.
    let mut groups: Vec<Vec<usize>> = Vec::new();
    for component in exprs.find_components(&graph.factors, &inputs) {
        let mut group: Vec<usize> = component.leaves.iter().map(|&leaf| candidate_indices[leaf]).collect();
        group.dedup();
        if group.first() != group.last() && formula == Formula::DensityRatio {
            groups.push(group);
        }
    }
    groups.extend((0..candidates.len()).rev().map(|candidate| vec![candidate]));

    let mut is_removed = vec![false; graph.factors.len()];
    let (mut added, mut removed_priors) = (Vec::new(), Vec::new());
    for group in groups {
        let members: Vec<&ConjugateCandidate> = group.iter().map(|&index| &candidates[index]).collect();
        let scalars: Vec<usize> = members.iter().flat_map(|member| &member.scalars).copied().collect();
        if scalars.iter().any(|&scalar| !graph.scalars[scalar].is_sampled) {
            continue;
        }
        let mut factor_indices: Vec<usize> =
            group.iter().flat_map(|&index| &factors_by_candidate[index]).copied().collect();
        factor_indices.sort_unstable();
        factor_indices.dedup();
        let analyze_group = || {
            if scalars.iter().any(|&scalar| oversized_dependencies.contains(graph.scalars[scalar].input)) {
                return Err(FailureReason::ScopeTooLarge);
            }
            if factor_indices.iter().any(|&index| is_removed[index]) {
                return Err(FailureReason::SharedFactor);
            }
            let factors = graph.collect_factors(&factor_indices);
            let log_density = clamps.remove_from(exprs.sum(factors.iter().copied()), &scalars);
            let conditionals =
                conjugacy::derive_full_conditionals(graph, &members, log_density).ok_or(FailureReason::NotConjugate)?;
            let dependencies = exprs.subgraph([log_density]);
            let effect_count = dependencies.nodes().iter().filter(|&&node| effects.contains(node)).count();
            if effect_count > MAX_EFFECTS_PER_SCALAR * scalars.len() {
                return Err(FailureReason::ScopeTooLarge);
            }
            let discrete_count = graph.select_domain_sizes(&factors, &domain_sizes).len();
            if discrete_count > max_discrete_count {
                return Err(FailureReason::TooManyDiscreteParents);
            }
            // Variable elimination would treat a discrete state with an improper full conditional as impossible.
            if discrete_count > 0 && graph.has_improper_prior(&scalars) {
                let validity: Vec<Expr> =
                    conditionals.iter().map(DistributionInstance::log_validity_indicator).collect();
                if !graph.select_domain_sizes(&validity, &domain_sizes).is_empty() {
                    return Err(FailureReason::IntegralMayDiverge);
                }
            }
            Ok((log_density, conditionals))
        };
        match analyze_group() {
            Ok((log_density, conditionals)) => {
                if formula == Formula::DensityRatio {
                    added.push(marginalize_group(graph, &members, &conditionals, log_density, &clamps));
                } else {
                    let Some(log_integral) = marginalize_as_moment(graph, members[0], log_density) else { continue };
                    added.push(log_integral);
                    removed_priors.push(graph.latent_node(scalars[0]).log_prior);
                }
                factor_indices.into_iter().for_each(|index| is_removed[index] = true);
                let (clamped, others): (Vec<usize>, Vec<usize>) =
                    scalars.iter().partition(|&&scalar| clamps.get(scalar).is_some());
                result.record_rewrite(Rewrite::MarginalizeClamped, graph, &clamped);
                result.record_rewrite(Rewrite::MarginalizeConjugate, graph, &others);
            }
            Err(reason) if members.len() == 1 => result.record_failure(reason, graph, &scalars),
            // Each member is retried alone.
            Err(_) => {}
        }
    }
    graph.replace_factors((0..is_removed.len()).filter(|&index| is_removed[index]), added);
    if formula == Formula::PriorMoment {
        cancel_normalizers(graph, &removed_priors);
    }
    result
}

/// The non-Gaussian candidates that are not pinned and have no continuous child.
fn select_candidates(graph: &FactorGraph, result: &mut PassResult) -> Vec<ConjugateCandidate> {
    let parents = graph.find_prior_dependencies(&graph.select_sampled(|_, scalar| !scalar.is_discrete));
    let mut selected = Vec::new();
    for candidate in conjugacy::find_candidates(graph) {
        if candidate.family == ConjugateFamily::Normal {
            continue;
        }
        if candidate.scalars.iter().any(|&scalar| graph.scalars[scalar].is_pinned) {
            result.record_failure(FailureReason::Pinned, graph, &candidate.scalars);
        } else if candidate.scalars.iter().any(|&scalar| parents.contains(graph.scalars[scalar].input)) {
            result.record_failure(FailureReason::HasContinuousChildren, graph, &candidate.scalars);
        } else {
            selected.push(candidate);
        }
    }
    selected
}

/// Eliminates `members`, and returns the log of the integral of their density.
fn marginalize_group<'t>(
    graph: &mut FactorGraph<'_, 't>,
    members: &[&ConjugateCandidate],
    conditionals: &[DistributionInstance<'t>],
    log_density: Expr<'t>,
    clamps: &Clamps,
) -> Expr<'t> {
    let exprs = graph.exprs;
    // The integral is the joint density divided by the conditional density, at any value of the statistics.
    let statistics = members.iter().flat_map(|member| conjugacy::build_sufficient_statistics(graph, member));
    let origin: Bindings = statistics.map(|node| (node, AffineValue::constant(0.0))).collect();
    let log_conditional = exprs.sum(members.iter().zip(conditionals).map(|(member, conditional)| {
        let values: Vec<Expr> = member.scalars.iter().map(|&scalar| exprs.node(graph.scalars[scalar].input)).collect();
        conditional.distribution.implementation.ln_joint_density(conditional.arguments(), &values)
    }));
    let mut log_integral = (log_density - log_conditional).substitute(&origin);
    for (member, conditional) in members.iter().zip(conditionals) {
        if let Some(clamp) = clamps.get(member.scalars[0]) {
            let (log_ratio, draw) =
                clamp.correct_integral(&graph.latent_node(member.scalars[0]).distribution, conditional);
            log_integral = log_integral + log_ratio;
            graph.eliminate_scalar(member.scalars[0], draw);
            continue;
        }
        let draws = conditional.draw_elements().expect("every conjugate family can be drawn from");
        for (&scalar, draw) in member.scalars.iter().zip(draws) {
            graph.eliminate_scalar(scalar, draw);
        }
    }
    log_integral
}
