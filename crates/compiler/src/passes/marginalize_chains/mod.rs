//! Sums out an unbounded count under any likelihood, and a chain of counts that are survivors plus recruits, with the
//! block operation of [`crate::count_chains`].

mod functions;
mod sizes;
mod structure;

use std::sync::Arc;

use essaim_ir::{Expr, Interval, Variate};
use rustc_hash::FxHashMap;

use self::functions::{FunctionTable, ProgramCache, ValueKey, to_key};
use self::sizes::{estimate_typical_counts, estimate_window_widths};
use self::structure::{Chain, ChainError, Source, analyze_chain, get_first_argument};
use super::marginalize_counts::is_series;
use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::count_chains::{CHUNK_SIZE, ChainDraw, ChainSum, CountChains, CountState, StateSource, Transition};
use crate::factor_graph::{FactorGraph, Scalar};
use crate::library::distributions::Family;

/// A finite variable with at least this many values may be the first count of a chain. One with fewer is a label.
const MIN_FINITE_COUNT_RANGE: f64 = 16.0;
/// The windows of a lone count and of a chain end at a base plus a multiple of the largest typical count.
const LONE_COUNT_LIMIT: CountLimit = CountLimit { base: 4096.0, multiplier: 16.0, max_typical_count: 2048.0 };
const CHAIN_LIMIT: CountLimit = CountLimit { base: 180.0, multiplier: 4.0, max_typical_count: 128.0 };
/// Summing is slower than sampling if it costs more nanoseconds than this for each count.
const MAX_COST_PER_COUNT: f64 = 6000.0;
/// The costs of a state, of each value in its window, and of one multiplication and addition.
const COST_PER_STATE: f64 = 150.0;
const COST_PER_VALUE: f64 = 14.0;
const COST_PER_PRODUCT: f64 = 0.5;

struct CountLimit {
    base: f64,
    multiplier: f64,
    max_typical_count: f64,
}

/// A chain, with the scalars and the factors that it replaces.
struct Candidate<'t> {
    chain: Chain<'t>,
    scalars: Vec<usize>,
    factors: Vec<usize>,
    typical_counts: Vec<f64>,
}

fn is_unbounded_count(scalar: &Scalar) -> bool {
    scalar.is_discrete && scalar.bounds[1].equals_constant(f64::INFINITY)
}

/// It must precede compression, which merges the summands of the priors with others. A lone count whose sum is a
/// hypergeometric series is left to the cheaper `marginalize_counts`.
pub fn marginalize_chains<'t>(graph: &mut FactorGraph<'_, 't>, context: &mut PassContext<'_, 't>) -> PassResult {
    let mut result = PassResult::default();
    if !graph.scalars.iter().any(|scalar| scalar.is_sampled && is_unbounded_count(scalar)) {
        return result;
    }
    let count = graph.exprs.add_input(Interval::NON_NEGATIVE, true);
    let mut candidates = find_candidates(graph, count, &mut result);
    if candidates.is_empty() {
        return result;
    }
    let chains: Vec<&Chain> = candidates.iter().map(|candidate| &candidate.chain).collect();
    let typical_counts = estimate_typical_counts(graph, &chains, count, context);
    candidates.iter_mut().zip(typical_counts).for_each(|(candidate, counts)| candidate.typical_counts = counts);

    let mut cache = ProgramCache::new(count);
    let (mut removed, mut added) = (Vec::new(), Vec::new());
    let (lone_counts, chains): (Vec<_>, Vec<_>) =
        candidates.into_iter().partition(|candidate| candidate.chain.states.len() == 1);
    // Each kind is summed entirely or not at all, because the rest of it would keep the sampler slow.
    for (candidates, limit) in [(lone_counts, LONE_COUNT_LIMIT), (chains, CHAIN_LIMIT)] {
        let scalars: Vec<usize> = candidates.iter().flat_map(|candidate| &candidate.scalars).copied().collect();
        let Some(blocks) = build_blocks(graph, &candidates, &limit, &mut cache) else {
            result.record_failure(FailureReason::CountsTooLarge, graph, &scalars);
            continue;
        };
        added.extend(blocks.into_iter().map(|block| block.eliminate_counts(graph, &cache)));
        removed.extend(candidates.iter().flat_map(|candidate| &candidate.factors));
        result.record_rewrite(Rewrite::MarginalizeChains, graph, &scalars);
    }
    graph.replace_factors(removed, added);
    result
}

fn find_candidates<'t>(
    graph: &mut FactorGraph<'_, 't>,
    count: Expr<'t>,
    result: &mut PassResult,
) -> Vec<Candidate<'t>> {
    let exprs = graph.exprs;
    let counts = graph.select_sampled(|index, scalar| {
        let prior = &graph.latent_node(index).distribution;
        let is_thinned = || graph.family(index) == Family::Binomial && prior.arguments[1].items[0].value().is_none();
        scalar.is_discrete && (scalar.range_width() >= MIN_FINITE_COUNT_RANGE || is_thinned())
    });
    let inputs = graph.collect_inputs(&counts);
    let mut has_other_prior = graph.is_active.clone();
    counts.iter().for_each(|&scalar| has_other_prior[graph.scalars[scalar].latent_index] = false);
    graph.censored_nodes.iter().for_each(|censored| has_other_prior[censored.latent_index] = false);
    let nodes = graph.model.latent_nodes.iter().zip(has_other_prior);
    let relations: Vec<Expr> = (graph.iter_observation_densities())
        .chain(nodes.filter_map(|(node, has_prior)| has_prior.then_some(node.log_prior)))
        .chain(graph.censored_nodes.iter().map(|censored| censored.log_probability))
        .collect();
    let roots = [graph.factors.clone(), exprs.substitute(&relations, &graph.solved_inputs)].concat();

    let mut candidates = Vec::new();
    for component in exprs.find_components(&roots, &inputs) {
        let scalars: Vec<usize> = component.leaves.iter().map(|&leaf| counts[leaf]).collect();
        let factor_count = component.roots.partition_point(|&root| root < graph.factors.len());
        let component_roots: Vec<Expr> = component.roots.iter().map(|&root| roots[root]).collect();
        let (factors, relations) = component_roots.split_at(factor_count);
        let is_finite = !scalars.iter().any(|&scalar| is_unbounded_count(&graph.scalars[scalar]));
        if is_finite || matches!(scalars[..], [scalar] if is_series(&graph.scalars[scalar], factors)) {
            continue;
        }
        match analyze_chain(graph, &scalars, factors, relations, count) {
            Ok(chain) => {
                let factors = component.roots[..factor_count].to_vec();
                candidates.push(Candidate { chain, scalars, factors, typical_counts: Vec::new() });
            }
            Err(ChainError { reason, scalar: cause }) => {
                result.record_failure(reason, graph, &scalars);
                let Some(cause) = cause.map(|cause| graph.latent_node(cause).instance) else { continue };
                for scalar in scalars {
                    graph.obstacle_relations.entry(graph.latent_node(scalar).variable).or_insert(cause);
                }
            }
        }
    }
    candidates
}

/// Returns `None` if the counts are too large. Chains share a block, and so their transition matrices, unless they
/// depend on another discrete scalar: a block would put all of those in one factor.
fn build_blocks<'a, 't>(
    graph: &FactorGraph<'_, 't>,
    candidates: &'a [Candidate<'t>],
    limit: &CountLimit,
    cache: &mut ProgramCache<'t>,
) -> Option<Vec<BlockBuilder<'a, 't>>> {
    let typical_count = candidates.iter().flat_map(|candidate| &candidate.typical_counts).copied().fold(0.0, f64::max);
    if typical_count > limit.max_typical_count {
        return None;
    }
    let max_count = limit.base + limit.multiplier * typical_count;
    let domain_sizes = graph.compute_domain_sizes();
    let mut blocks = vec![BlockBuilder::default()];
    for candidate in candidates {
        let discrete_count = graph.select_domain_sizes(&graph.collect_factors(&candidate.factors), &domain_sizes).len();
        let index = if discrete_count > candidate.scalars.len() { blocks.len() } else { 0 };
        blocks.resize_with(blocks.len().max(index + 1), BlockBuilder::default);
        blocks[index].add_chain(candidate, max_count, cache);
    }
    blocks.retain(|block| !block.candidates.is_empty());
    let scalar_count: usize = candidates.iter().map(|candidate| candidate.scalars.len()).sum();
    let cost: f64 = blocks.iter().map(|block| block.chains.cost).sum();
    (cost <= MAX_COST_PER_COUNT * scalar_count as f64).then_some(blocks)
}

#[derive(Default)]
struct BlockBuilder<'a, 't> {
    candidates: Vec<&'a Candidate<'t>>,
    table: FunctionTable<'t>,
    chains: CountChains,
    transition_indices: FxHashMap<[ValueKey; 2], usize>,
    /// For each transition, the first chain that uses it, and whether another does.
    transition_users: Vec<(usize, bool)>,
    /// The parts of the log sum that the block omits.
    offsets: Vec<Expr<'t>>,
}

impl<'a, 't> BlockBuilder<'a, 't> {
    fn add_chain(&mut self, candidate: &'a Candidate<'t>, max_count: f64, cache: &mut ProgramCache<'t>) {
        let first_state = self.chains.states.len();
        for (state, &typical_count) in candidate.chain.states.iter().zip(&candidate.typical_counts) {
            let origin = state.min_count as usize;
            let [width, retained_width] = estimate_window_widths(state, typical_count);
            let first_function = self.table.functions.len();
            let (likelihood, intercept) = self.table.add_function(&state.log_likelihood, origin, cache);
            self.offsets.push(intercept);
            let source = match state.source {
                Source::Prior(ref terms) => {
                    let (prior, intercept) = self.table.add_function(terms, origin, cache);
                    self.offsets.push(intercept);
                    StateSource::Prior(prior)
                }
                Source::Transition { survival, mean_recruits } => {
                    self.chains.cost += COST_PER_PRODUCT * retained_width * (width + 2.0 * retained_width);
                    let size = state.min_count + width.min(max_count);
                    StateSource::Transition(self.add_transition(survival, mean_recruits, size, cache))
                }
            };
            let terms = self.table.functions[first_function..].iter().flat_map(|function| &function.variable_terms);
            let chunk_cost: f64 = terms.map(|term| cache.programs[term.program].values.cost()).sum();
            self.chains.cost += COST_PER_STATE + width * (COST_PER_VALUE + chunk_cost / CHUNK_SIZE as f64);
            // A finite prior need not be unimodal, so no part of it can be bounded.
            let is_finite_prior = matches!(source, StateSource::Prior(_)) && state.max_count.is_finite();
            let is_bounded = is_finite_prior || state.max_count <= max_count;
            self.chains.states.push(CountState {
                source,
                likelihood,
                likelihood_bound: self.table.add_input(-(state.log_likelihood_offset + intercept)),
                max_count: if is_bounded { state.max_count } else { max_count } as usize,
                is_bounded,
            });
        }
        self.offsets.push(-candidate.chain.transition_offset);
        self.chains.chains.push(first_state..self.chains.states.len());
        self.candidates.push(candidate);
    }

    /// Returns the index of a transition whose matrix has about `size` rows and columns.
    fn add_transition(&mut self, survival: Expr<'t>, mean: Expr<'t>, size: f64, cache: &mut ProgramCache<'t>) -> usize {
        let chain_index = self.candidates.len();
        let index = *self.transition_indices.entry([survival, mean].map(to_key)).or_insert_with(|| {
            let (recruitment, intercept) = self.table.add_function(&[mean], 0, cache);
            self.table.functions[recruitment].intercept = Some(self.table.add_input(intercept));
            let product_count = if self.table.functions[recruitment].is_constant_in_count() { 2.0 } else { size / 3.0 };
            self.chains.cost += COST_PER_PRODUCT * size * size * product_count;
            self.chains.transitions.push(Transition {
                survival: self.table.add_input(survival),
                recruitment,
                matrix: 0,
            });
            self.transition_users.push((chain_index, false));
            self.chains.transitions.len() - 1
        });
        let (first_user, is_shared) = &mut self.transition_users[index];
        *is_shared |= *first_user != chain_index;
        index
    }

    /// Gives each transition that several chains use a matrix of its own. The other matrices serve each chain in turn.
    fn assign_matrices(&mut self) {
        let shared_count = self.transition_users.iter().filter(|(_, is_shared)| *is_shared).count();
        let (mut shared_indices, mut local_indices) = (0.., vec![shared_count..; self.candidates.len()]);
        for (transition, &(user, is_shared)) in self.chains.transitions.iter_mut().zip(&self.transition_users) {
            let indices = if is_shared { &mut shared_indices } else { &mut local_indices[user] };
            transition.matrix = indices.next().expect("the range is unbounded");
        }
    }

    /// Replaces the counts by draws, and returns the log of the sum of their factors.
    fn eliminate_counts(mut self, graph: &mut FactorGraph<'_, 't>, cache: &ProgramCache<'t>) -> Expr<'t> {
        let exprs = graph.exprs;
        self.assign_matrices();
        let chains =
            Arc::new(CountChains { programs: cache.programs.clone(), functions: self.table.functions, ..self.chains });
        let draws = exprs.apply_block(Arc::new(ChainDraw(chains.clone())), &self.table.inputs);
        let states = self.candidates.iter().flat_map(|candidate| &candidate.chain.states);
        for (state, output) in states.zip((0..).step_by(2)) {
            let [total, survivors] = [output, output + 1].map(|output| draws.block_output(output));
            graph.draws.insert(state.node, total.affine);
            divide_total(graph, &state.parts, total, survivors);
        }
        exprs.apply_block(Arc::new(ChainSum(chains)), &self.table.inputs).block_output(0) + exprs.sum(self.offsets)
    }
}

/// Draws the `parts` of a state. Poisson counts are multinomial given their sum.
fn divide_total<'t>(graph: &mut FactorGraph<'_, 't>, parts: &[usize], total: Expr<'t>, survivors: Expr<'t>) {
    if let &[part] = parts {
        return graph.eliminate_scalar(part, total);
    }
    let (recruit_parts, survivor_parts): (Vec<usize>, Vec<usize>) =
        parts.iter().partition(|&&part| graph.family(part) == Family::Poisson);
    let mut remaining = total;
    for part in survivor_parts {
        graph.eliminate_scalar(part, survivors);
        remaining = total - survivors;
    }
    let means: Vec<Expr> = recruit_parts.iter().map(|&part| get_first_argument(graph, part)).collect();
    for (index, &part) in recruit_parts.iter().enumerate() {
        let draw = if index + 1 == means.len() {
            remaining
        } else {
            let probability =
                (means[index] / graph.exprs.sum(means[index..].iter().copied())).finite_or(total.constant(0.0));
            graph.exprs.variate(Variate::Binomial, &[probability.min(total.constant(1.0)), remaining])
        };
        graph.eliminate_scalar(part, draw);
        remaining = remaining - draw;
    }
}
