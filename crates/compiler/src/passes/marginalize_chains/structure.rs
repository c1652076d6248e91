//! Recognises a connected set of counts as a chain, from the priors of the counts and the factors that depend on them.

use essaim_ir::{AffineValue, Bindings, Expr, NodeId, Op, Subgraph};
use rustc_hash::FxHashMap;

use crate::factor_graph::{FactorGraph, is_indicator_op};
use crate::library::distributions::Family;
use crate::passes::FailureReason;

/// A count, or a sum of counts that the rest of the model reads only as that sum.
pub struct ChainState<'t> {
    pub node: NodeId,
    /// The scalars that it is the sum of.
    pub parts: Vec<usize>,
    pub source: Source<'t>,
    /// The summands of the log density that depend on this state alone, as functions of the shared count.
    pub log_likelihood: Vec<Expr<'t>>,
    /// The rest of the log densities of the relations that those come from.
    pub log_likelihood_offset: Expr<'t>,
    pub min_count: f64,
    pub max_count: f64,
}

/// Functions of the shared count.
pub enum Source<'t> {
    Prior(Vec<Expr<'t>>),
    Transition { survival: Expr<'t>, mean_recruits: Expr<'t> },
}

pub struct Chain<'t> {
    pub states: Vec<ChainState<'t>>,
    /// The summands of the transitions' log priors that depend on no count. They remain in the factor graph.
    pub transition_offset: Expr<'t>,
}

/// Why counts are no chain, and the scalar whose prior shows that, if there is one.
pub struct ChainError {
    pub reason: FailureReason,
    pub scalar: Option<usize>,
}

impl From<FailureReason> for ChainError {
    fn from(reason: FailureReason) -> Self {
        Self { reason, scalar: None }
    }
}

fn reject_prior(scalar: usize) -> ChainError {
    ChainError { reason: FailureReason::NotCountChain, scalar: Some(scalar) }
}

/// The first argument of the prior of `scalar`: the mean of a Poisson, or the probability of a binomial.
pub fn get_first_argument<'t>(graph: &FactorGraph<'_, 't>, scalar: usize) -> Expr<'t> {
    graph.latent_node(scalar).distribution.arguments[0].items[0]
}

/// `factors` are those that depend on `scalars`, and `relations` are the log densities that they come from, except the
/// priors of `scalars`. `count` replaces each state in the result.
pub fn analyze_chain<'t>(
    graph: &FactorGraph<'_, 't>,
    scalars: &[usize],
    factors: &[Expr<'t>],
    relations: &[Expr<'t>],
    count: Expr<'t>,
) -> Result<Chain<'t>, ChainError> {
    let exprs = graph.exprs;
    if scalars.iter().any(|&scalar| graph.scalars[scalar].is_pinned) {
        return Err(FailureReason::Pinned.into());
    }
    let has_plain_prior = |&scalar: &usize| {
        let prior = &graph.latent_node(scalar).distribution;
        prior.kind().is_scalar() && prior.truncation.iter().all(|bound| bound.value().is_some())
    };
    if let Some(&scalar) = scalars.iter().find(|scalar| !has_plain_prior(scalar)) {
        return Err(reject_prior(scalar));
    }
    let inputs = graph.collect_inputs(scalars);
    let priors: Vec<Expr> = scalars.iter().map(|&scalar| graph.latent_node(scalar).log_prior).collect();
    let sampled_priors = !exprs
        .subgraph(priors.iter().copied())
        .inputs()
        .any(|input| graph.draws.contains_key(&input) || graph.solved_inputs.contains_key(&input));
    if !sampled_priors {
        return Err(FailureReason::NotCountChain.into());
    }
    let (first_prior, _) = partition_summands(&priors[..1], &inputs);
    let (transition_priors, transition_offsets) = partition_summands(&priors[1..], &inputs);
    let likelihood = subtract_priors(factors, &first_prior, &transition_priors)?;

    // Flattening turns a term that is linear in a sum into a term for each of its parts.
    let (linear_terms, other_terms): (Vec<Expr>, Vec<Expr>) =
        likelihood.into_iter().partition(|term| term.op() == Some(Op::Input));
    let parents = scalars.iter().flat_map(|&scalar| graph.latent_node(scalar).distribution.parents());
    let readers: Vec<Expr> = other_terms.iter().copied().chain(parents).chain(relations.iter().copied()).collect();
    let groups = group_into_states(graph, scalars, &readers)?;
    let nodes: Vec<NodeId> = groups.iter().map(|&(node, _)| node).collect();
    let at_count: Bindings = nodes.iter().map(|&node| (node, count.affine)).collect();

    let mut log_likelihoods = vec![Vec::new(); nodes.len()];
    let scopes = exprs.find_scopes(&other_terms, &nodes, 1);
    for (term, scope) in exprs.substitute(&other_terms, &at_count).into_iter().zip(scopes) {
        let Some(&[state]) = scope.as_deref() else { return Err(FailureReason::CoupledCounts.into()) };
        log_likelihoods[state as usize].push(term);
    }
    let mut offsets = vec![Vec::new(); nodes.len()];
    for (&relation, scope) in relations.iter().zip(exprs.find_scopes(relations, &nodes, 1)) {
        if let Some(&[state]) = scope.as_deref() {
            offsets[state as usize].extend(partition_summands(&[relation], &inputs).1);
        }
    }

    let derivatives: FxHashMap<NodeId, f64> =
        linear_terms.iter().map(|term| (term.affine.node, term.affine.scale)).collect();
    let get_derivative = |scalar: usize| derivatives.get(&graph.scalars[scalar].input).copied().unwrap_or(0.0);
    let mut states = Vec::new();
    for (index, ((node, parts), mut log_likelihood)) in groups.into_iter().zip(log_likelihoods).enumerate() {
        let derivative = get_derivative(parts[0]);
        if parts.iter().any(|&part| (get_derivative(part) - derivative).abs() > SCALE_TOLERANCE * derivative.abs()) {
            return Err(FailureReason::CoupledCounts.into());
        }
        log_likelihood.push(count * derivative);
        let source = match index {
            0 if parts == scalars[..1] => Source::Prior(exprs.substitute(&first_prior, &at_count)),
            0 => return Err(reject_prior(parts[parts.len() - 1])),
            _ => analyze_transition(graph, &parts, &nodes, index - 1, count)?,
        };
        let [min_count, max_count] = find_count_range(graph, &parts, &log_likelihood, count)?;
        let log_likelihood_offset = exprs.sum(offsets[index].iter().copied());
        states.push(ChainState { node, parts, source, log_likelihood, log_likelihood_offset, min_count, max_count });
    }
    Ok(Chain { states, transition_offset: exprs.sum(transition_offsets) })
}

/// Scales that differ by less than this fraction are equal up to rounding.
const SCALE_TOLERANCE: f64 = 1e-12;

fn is_indicator(term: &Expr) -> bool {
    term.op().is_some_and(is_indicator_op)
}

/// Returns the summands of `terms` that depend on `inputs`, and the others with the constant but without indicators.
fn partition_summands<'t>(terms: &[Expr<'t>], inputs: &[NodeId]) -> (Vec<Expr<'t>>, Vec<Expr<'t>>) {
    let Some(first) = terms.first() else { return Default::default() };
    let (constant, summands) = first.graph.split_summands(terms.iter().copied());
    let dependents = first.graph.slice_between(inputs, &summands);
    let (dependent, mut independent): (Vec<Expr>, Vec<Expr>) =
        summands.into_iter().partition(|summand| dependents.contains(summand.affine.node));
    independent.retain(|summand| !is_indicator(summand));
    independent.push(first.constant(constant));
    (dependent, independent)
}

/// Returns `factors` minus the summands of the priors. A transition enforces the indicators in its priors.
fn subtract_priors<'t>(
    factors: &[Expr<'t>],
    first_prior: &[Expr<'t>],
    transition_priors: &[Expr<'t>],
) -> Result<Vec<Expr<'t>>, FailureReason> {
    let mut scales: FxHashMap<NodeId, f64> =
        factors.iter().map(|factor| (factor.affine.node, factor.affine.scale)).collect();
    for term in first_prior.iter().chain(transition_priors) {
        let AffineValue { node, scale, .. } = term.affine;
        let remaining = scales.entry(node).or_default();
        *remaining -= scale;
        if is_indicator(term) || remaining.abs() <= SCALE_TOLERANCE * scale.abs() {
            *remaining = 0.0;
        }
    }
    let mut terms: Vec<(NodeId, f64)> = scales.into_iter().filter(|&(_, scale)| scale != 0.0).collect();
    terms.sort_unstable_by_key(|&(node, _)| node);
    let exprs = factors.first().ok_or(FailureReason::NotCountChain)?.graph;
    Ok(terms.into_iter().map(|(node, scale)| exprs.node(node) * scale).collect())
}

/// Returns each sum of `scalars` that `readers` use, with its parts, in the order of their first parts.
fn group_into_states<'t>(
    graph: &FactorGraph<'_, 't>,
    scalars: &[usize],
    readers: &[Expr<'t>],
) -> Result<Vec<(NodeId, Vec<usize>)>, FailureReason> {
    let slice: Subgraph = graph.exprs.slice_between(&graph.collect_inputs(scalars), readers);
    let arena = graph.exprs.arena();
    // The parts of each node that is a sum of counts.
    let mut parts: Vec<Option<Vec<usize>>> = scalars.iter().map(|&scalar| Some(vec![scalar])).collect();
    let mut used: Vec<usize> = readers.iter().filter_map(|reader| slice.index_of(reader.affine.node)).collect();
    for &node in &slice.nodes()[scalars.len()..] {
        let operands = arena.operands(node);
        let get_parts =
            |operand: &AffineValue| parts[slice.index_of(operand.node)?].as_deref().filter(|_| operand.scale == 1.0);
        let summands: Option<Vec<&[usize]>> =
            if arena.op(node) == Op::Sum { operands.iter().map(get_parts).collect() } else { None };
        let node_parts = summands.map(|summands| summands.concat());
        if node_parts.as_ref().is_some_and(|parts| parts.len() > MAX_PART_COUNT) {
            return Err(FailureReason::CoupledCounts);
        }
        if node_parts.is_none() {
            used.extend(operands.iter().filter_map(|operand| slice.index_of(operand.node)));
        }
        parts.push(node_parts);
    }
    let mut states: Vec<(NodeId, Vec<usize>)> =
        used.into_iter().filter_map(|index| Some((slice.nodes()[index], parts[index].take()?))).collect();
    states.iter_mut().for_each(|(_, parts)| parts.sort_unstable());
    states.sort_unstable_by_key(|(_, parts)| parts[0]);
    let mut covered: Vec<usize> = states.iter().flat_map(|(_, parts)| parts).copied().collect();
    covered.sort_unstable();
    if covered == scalars { Ok(states) } else { Err(FailureReason::CoupledCounts) }
}

/// The most counts in one state.
const MAX_PART_COUNT: usize = 16;

/// Matches `parts` as at most one binomial of the state at `previous_index`, and any number of Poisson counts.
fn analyze_transition<'t>(
    graph: &FactorGraph<'_, 't>,
    parts: &[usize],
    nodes: &[NodeId],
    previous_index: usize,
    count: Expr<'t>,
) -> Result<Source<'t>, ChainError> {
    let exprs = graph.exprs;
    let previous = exprs.node(nodes[previous_index]);
    let (mut survival, mut means) = (None, Vec::new());
    for &part in parts {
        let (prior, argument) = (&graph.latent_node(part).distribution, get_first_argument(graph, part));
        let scope = exprs.find_scopes(&[argument], nodes, 1).remove(0).ok_or(reject_prior(part))?;
        match graph.family(part) {
            _ if prior.is_truncated() => return Err(reject_prior(part)),
            Family::Poisson if scope.iter().all(|&state| state as usize == previous_index) => means.push(argument),
            Family::Binomial
                if survival.is_none() && scope.is_empty() && prior.arguments[1].items[0].is_identical(previous) =>
            {
                survival = Some(argument);
            }
            _ => return Err(reject_prior(part)),
        }
    }
    let at_count = Bindings::from_iter([(previous.affine.node, count.affine)]);
    let mut means = exprs.substitute(&means, &at_count);
    if means.len() > 1 {
        // A negative mean must not hide in a positive sum.
        means.iter_mut().for_each(|mean| *mean = mean.log_indicator().guard(*mean, f64::NAN));
    }
    Ok(Source::Transition { survival: survival.unwrap_or(exprs.constant(0.0)), mean_recruits: exprs.sum(means) })
}

/// The lowest and the highest value of the sum of `parts`, given its bounds and the indicators in `log_likelihood`.
fn find_count_range(
    graph: &FactorGraph,
    parts: &[usize],
    log_likelihood: &[Expr],
    count: Expr,
) -> Result<[f64; 2], FailureReason> {
    let get_bounds = |part: usize| graph.scalars[part].bounds.map(|bound| bound.affine.offset);
    let has_prior_bounds = |&part: &usize| {
        let interval = graph.exprs.node(graph.scalars[part].input).interval();
        get_bounds(part) == [interval.lower, interval.upper]
    };
    let [mut min_count, max_count] = match parts {
        &[part] => get_bounds(part),
        _ if parts.iter().all(has_prior_bounds) => [0.0, f64::INFINITY],
        _ => return Err(FailureReason::CoupledCounts),
    };
    for term in log_likelihood.iter().filter(|term| term.op() == Some(Op::LogIndicator)) {
        let AffineValue { node, scale, offset } = term.operand(0).affine;
        if node == count.affine.node && scale == 1.0 {
            min_count = min_count.max((-offset).ceil());
        }
    }
    if min_count < 0.0 {
        return Err(FailureReason::NotCountChain);
    }
    if min_count > max_count { Err(FailureReason::NonFiniteDensity) } else { Ok([min_count, max_count]) }
}
