//! Properties of the transition graph: classes and periods.

use std::collections::VecDeque;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::Chain;

/// The communicating classes, each in ascending order, sorted by their first states.
pub(crate) fn find_classes(chain: &Chain) -> Vec<Vec<usize>> {
    // Unlike `tarjan_scc`, this does not recurse, so a path through every state cannot overflow the stack.
    let components = kosaraju_scc(&build_transition_graph(chain));
    let mut classes = Vec::with_capacity(components.len());
    for component in components {
        let mut states: Vec<usize> = component.into_iter().map(NodeIndex::index).collect();
        states.sort_unstable();
        classes.push(states);
    }
    classes.sort_unstable_by_key(|states| states[0]);
    classes
}

/// One node for each state, and one edge for each transition of positive probability.
fn build_transition_graph(chain: &Chain) -> DiGraph<(), ()> {
    let state_count = chain.state_count();
    let edge_count = (0..state_count).map(|from| chain.successors(from).count()).sum();
    let mut graph = DiGraph::with_capacity(state_count, edge_count);
    let nodes: Vec<NodeIndex> = (0..state_count).map(|_| graph.add_node(())).collect();
    for from in 0..state_count {
        for to in chain.successors(from) {
            graph.add_edge(nodes[from], nodes[to], ());
        }
    }
    graph
}

/// The greatest common divisor of the lengths of the cycles in a class, if it has any.
pub(crate) fn compute_period(chain: &Chain, first: usize, is_member: impl Fn(usize) -> bool) -> Option<usize> {
    let mut distances = vec![None; chain.state_count()];
    distances[first] = Some(0);
    let mut queue = VecDeque::from([(first, 0)]);
    let mut period = 0;
    while let Some((from, distance)) = queue.pop_front() {
        for to in chain.successors(from).filter(|&to| is_member(to)) {
            match distances[to] {
                Some(shortest) => period = greatest_common_divisor(distance + 1 - shortest, period),
                None => {
                    distances[to] = Some(distance + 1);
                    queue.push_back((to, distance + 1));
                }
            }
        }
    }
    (period > 0).then_some(period)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// `states`, which all reach `targets`, ordered so that each has a transition to a target or to an earlier state.
pub(crate) fn sort_by_distance(chain: &Chain, targets: &[usize], states: &[usize]) -> Vec<usize> {
    let (mut order, mut unvisited) = (targets.to_vec(), states.to_vec());
    let mut next = 0;
    while let Some(&to) = order.get(next) {
        order.extend(unvisited.extract_if(.., |&mut from| chain.row(from)[to] > 0.0));
        next += 1;
    }
    order.split_off(targets.len())
}
