//! Makes an approximate precision matrix cheaper to factorise, and keeps it positive semidefinite for all weights.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::gaussian::{FactorPattern, ScalarFactor, Term};

/// Variables join one block if the magnitude of their partial correlation exceeds this.
const MIN_BLOCK_CORRELATION: f64 = 0.25;
const MAX_BLOCK_SIZE: usize = 32;
/// A source is dominant if it has at least this fraction of the off-diagonal terms of the largest.
const MIN_DOMINANT_FRACTION: f64 = 0.5;
/// Added to the diagonal in the concavity test, so that a semidefinite matrix passes.
pub const ABSOLUTE_JITTER: f64 = 1e-9;
pub const RELATIVE_JITTER: f64 = 1e-7;
/// The relative increases of the diagonal that are tried in turn. Inexact curvature skips the first.
const DIAGONAL_INFLATIONS: [f64; 4] = [0.0, 1e-5, 3e-3, 0.1];

/// Which terms couple variables of different blocks, in descending order of cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sparsity {
    /// All but those of the dominant sources, which are usually the likelihood.
    PartlyBlockDiagonal,
    BlockDiagonal,
}

impl Sparsity {
    /// Removes terms between blocks of strongly coupled variables. `terms` are within `dimension`. Returns the sum
    /// of their squared partial correlations.
    pub fn remove_couplings(self, terms: &mut Vec<Term>, dimension: usize, weights: &[f64]) -> f64 {
        let get_value = |term: &Term| term.coefficient * weights[term.weight as usize];
        let (mut diagonal, mut edge_counts) = (vec![0.0; dimension], FxHashMap::<u32, f64>::default());
        for term in &*terms {
            if term.row == term.column {
                diagonal[term.row as usize] += get_value(term);
            } else {
                *edge_counts.entry(term.source).or_default() += 1.0;
            }
        }
        let min_count = MIN_DOMINANT_FRACTION * edge_counts.values().copied().fold(0.0, f64::max);
        let is_removable = |term: &Term| {
            term.row != term.column && (self == Self::BlockDiagonal || edge_counts[&term.source] >= min_count)
        };
        let to_edge = |term: &Term| {
            let (row, column) = (term.row as usize, term.column as usize);
            (get_value(term).abs() / (diagonal[row] * diagonal[column]).sqrt(), row, column)
        };
        let edges = terms.iter().filter(|term| is_removable(term)).map(to_edge);
        let mut edges: Vec<_> = edges.filter(|&(correlation, ..)| correlation > MIN_BLOCK_CORRELATION).collect();
        edges.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut blocks, mut sizes) = (UnionFind::<usize>::new(dimension), vec![1; dimension]);
        for (_, row, column) in edges {
            let size = sizes[blocks.find_mut(row)] + sizes[blocks.find_mut(column)];
            if size <= MAX_BLOCK_SIZE && blocks.union(row, column) {
                sizes[blocks.find_mut(row)] = size;
            }
        }
        let labels = blocks.into_labeling();
        let removed = terms
            .extract_if(.., |term| is_removable(term) && labels[term.row as usize] != labels[term.column as usize]);
        removed.map(|term| to_edge(&term).0.powi(2)).sum()
    }
}

/// Makes `curvature` positive semidefinite, one connected component at a time: by inflating the diagonal a little, or
/// else by removing the other terms. It starts with the diagonal, in order, and lies within `pattern`.
pub fn enforce_concavity(curvature: &mut Vec<Term>, pattern: &FactorPattern, is_exact: bool) {
    let dimension = pattern.dimension();
    curvature[..dimension].iter_mut().for_each(|term| term.coefficient = term.coefficient.max(0.0));
    let diagonal: Vec<f64> = curvature[..dimension].iter().map(|term| term.coefficient).collect();
    let has_curvature = |variable: u32| diagonal[variable as usize] > 0.0;
    curvature.retain(|term| term.row == term.column || (has_curvature(term.row) && has_curvature(term.column)));
    if curvature.len() == dimension {
        return;
    }
    let mut components = UnionFind::<usize>::new(dimension);
    for term in &curvature[dimension..] {
        components.union(term.row as usize, term.column as usize);
    }
    let labels = components.into_labeling();
    let mut is_indefinite = vec![true; dimension];
    for &inflation in &DIAGONAL_INFLATIONS[usize::from(!is_exact)..] {
        for variable in (0..dimension).filter(|&variable| is_indefinite[labels[variable]]) {
            curvature[variable].coefficient = diagonal[variable] * (1.0 + inflation);
        }
        let mut jittered = curvature.clone();
        for term in &mut jittered[..dimension] {
            term.coefficient =
                term.coefficient * (1.0 + if is_exact { RELATIVE_JITTER } else { 0.0 }) + f64::MIN_POSITIVE;
        }
        is_indefinite.fill(false);
        for (&variable, pivot) in pattern.order.iter().zip(ScalarFactor::new(pattern, &jittered, &[1.0]).pivots) {
            is_indefinite[labels[variable as usize]] |= pivot.is_nan() || pivot <= 0.0;
        }
        if !is_indefinite.contains(&true) {
            return;
        }
    }
    for variable in (0..dimension).filter(|&variable| is_indefinite[labels[variable]]) {
        curvature[variable].coefficient = diagonal[variable];
    }
    curvature.retain(|term| term.row == term.column || !is_indefinite[labels[term.row as usize]]);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The identity of dimension 4, plus `edges`, each with its source.
    fn create_terms(edges: &[(u32, u32, u32, f64)]) -> Vec<Term> {
        let entries = (0..4).map(|index| (index, index, 0, 1.0)).chain(edges.iter().copied());
        entries.map(|(row, column, source, coefficient)| Term { row, column, weight: 0, source, coefficient }).collect()
    }

    #[test]
    fn removes_weak_couplings_of_dominant_source_first() {
        let edges = [(1, 0, 0, 0.6), (2, 0, 0, 0.1), (3, 0, 0, 0.1), (3, 2, 7, 0.1)];
        let sparsify = |sparsity: Sparsity| {
            let mut terms = create_terms(&edges);
            sparsity.remove_couplings(&mut terms, 4, &[1.0]);
            terms
        };
        assert_eq!(sparsify(Sparsity::PartlyBlockDiagonal), create_terms(&[edges[0], edges[3]]));
        assert_eq!(sparsify(Sparsity::BlockDiagonal), create_terms(&edges[..1]));
    }

    #[test]
    fn reduces_only_indefinite_component_to_its_diagonal() {
        let mut curvature = create_terms(&[(1, 0, 0, 1.0), (3, 2, 0, 2.0)]);
        let pattern = FactorPattern::analyze(4, &curvature, usize::MAX, usize::MAX).unwrap();
        enforce_concavity(&mut curvature, &pattern, true);
        assert_eq!(curvature, create_terms(&[(1, 0, 0, 1.0)]));
    }
}
