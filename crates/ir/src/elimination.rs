//! Greedy elimination ordering of an undirected graph, for sparse factorization and for variable elimination.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

/// Eliminates the vertex of least `compute_priority(vertex, neighbors)` until none is left, and connects its neighbors.
///
/// Yields each vertex with its priority and its remaining neighbors. It connects those only when it is advanced, so
/// a caller that stops at a vertex that is too expensive never pays for its fill-in.
pub fn eliminate_greedily<Priority: Ord + Copy>(
    mut adjacency: Vec<BTreeSet<usize>>,
    compute_priority: impl Fn(usize, &BTreeSet<usize>) -> Priority,
) -> impl Iterator<Item = (usize, Priority, Vec<usize>)> {
    let to_entry =
        move |vertex: usize, neighbors: &BTreeSet<usize>| Reverse((compute_priority(vertex, neighbors), vertex));
    let mut queue: BinaryHeap<_> = adjacency.iter().enumerate().map(|(vertex, set)| to_entry(vertex, set)).collect();
    let mut is_eliminated = vec![false; adjacency.len()];
    let mut previous_vertex: Option<usize> = None;
    std::iter::from_fn(move || {
        if let Some(vertex) = previous_vertex.take() {
            let clique = std::mem::take(&mut adjacency[vertex]);
            for &neighbor in &clique {
                adjacency[neighbor].remove(&vertex);
                adjacency[neighbor].extend(clique.iter().filter(|&&other| other != neighbor));
                queue.push(to_entry(neighbor, &adjacency[neighbor]));
            }
        }
        loop {
            let entry @ Reverse((priority, vertex)) = queue.pop()?;
            // The queue keeps the entries of earlier priorities.
            if !is_eliminated[vertex] && entry == to_entry(vertex, &adjacency[vertex]) {
                is_eliminated[vertex] = true;
                previous_vertex = Some(vertex);
                return Some((vertex, priority, adjacency[vertex].iter().copied().collect()));
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eliminates_by_minimum_degree_with_fill_in() {
        // A cycle 0-1-2-3, and a leaf 4 on vertex 0.
        let adjacency = [&[1, 3, 4][..], &[0, 2], &[1, 3], &[0, 2], &[0]].map(|set| set.iter().copied().collect());
        let steps: Vec<_> = eliminate_greedily(adjacency.into(), |_, neighbors| neighbors.len()).collect();
        let expected = [(4, 1, vec![0]), (0, 2, vec![1, 3]), (1, 2, vec![2, 3]), (2, 1, vec![3]), (3, 0, vec![])];
        assert_eq!(steps, expected);
    }
}
