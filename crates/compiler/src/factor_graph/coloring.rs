//! The factors that depend on each input, and a graph colouring for updates of many inputs at once.

use essaim_ir::{Expr, ExprGraph, NodeId, Subgraph};

/// A factor with a larger scope is traversed separately, which bounds the cost of the joint scope analysis.
const MAX_TRACKED_SCOPE_SIZE: usize = 16;

/// For each of `inputs`, the indices of the factors that depend on it.
pub fn find_dependent_factors<'t>(exprs: &'t ExprGraph, factors: &[Expr<'t>], inputs: &[NodeId]) -> Vec<Vec<usize>> {
    let mut factors_by_input = vec![Vec::new(); inputs.len()];
    let input_set = Subgraph::from_nodes(exprs, inputs.iter().copied());
    for (factor, scope) in exprs.find_scopes(factors, inputs, MAX_TRACKED_SCOPE_SIZE).into_iter().enumerate() {
        if let Some(scope) = scope {
            scope.into_iter().for_each(|input| factors_by_input[input as usize].push(factor));
            continue;
        }
        let dependencies = exprs.subgraph([factors[factor]]);
        for input in dependencies.nodes().iter().filter_map(|&node| input_set.index_of(node)) {
            factors_by_input[input].push(factor);
        }
    }
    factors_by_input
}

/// Partitions the sites greedily into classes whose members share no factor.
pub fn color_sites(factors_by_site: &[Vec<usize>], factor_count: usize) -> Vec<Vec<usize>> {
    let mut classes: Vec<Vec<usize>> = Vec::new();
    let mut colors_by_factor: Vec<Vec<usize>> = vec![Vec::new(); factor_count];
    for (site, factors) in factors_by_site.iter().enumerate() {
        let mut is_used = vec![false; classes.len()];
        for &color in factors.iter().flat_map(|&factor| &colors_by_factor[factor]) {
            is_used[color] = true;
        }
        let color = is_used.iter().take_while(|&&is_used| is_used).count();
        if color == classes.len() {
            classes.push(Vec::new());
        }
        classes[color].push(site);
        for &factor in factors {
            colors_by_factor[factor].push(color);
        }
    }
    classes
}
