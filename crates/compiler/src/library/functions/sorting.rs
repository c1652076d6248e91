//! Sorting and ranking of expressions. Ties keep their original order.

use essaim_ir::{Expr, ExprGraph};

/// The maximum number of non-constant values to sort or rank, which takes a quadratic number of comparisons.
const MAX_RANKED_COUNT: usize = 3000;

/// The 0-based permutation that sorts `items`, if they are all constant.
fn argsort_constants(items: &[Expr]) -> Option<Vec<usize>> {
    // Adding 0 turns −0 into +0, which `total_cmp` would order apart.
    let values: Vec<f64> = items.iter().map(|item| Some(item.value()? + 0.0)).collect::<Option<_>>()?;
    let mut permutation: Vec<usize> = (0..values.len()).collect();
    permutation.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    Some(permutation)
}

/// The 1-based rank of each item.
pub fn compute_ranks<'t>(graph: &'t ExprGraph, items: &[Expr<'t>]) -> Result<Vec<Expr<'t>>, String> {
    if let Some(permutation) = argsort_constants(items) {
        let mut ranks = items.to_vec();
        for (index, rank) in permutation.into_iter().zip(1u32..) {
            ranks[index] = graph.constant(rank.into());
        }
        return Ok(ranks);
    }
    let length = items.len();
    if length > MAX_RANKED_COUNT {
        return Err(format!("{length} latent values are too many to rank: the limit is {MAX_RANKED_COUNT}"));
    }
    let precedes_or_is =
        |i: usize, j: usize| if i <= j { 1.0 - items[j].less(items[i]) } else { items[i].less(items[j]) };
    Ok((0..length).map(|j| graph.sum((0..length).map(|i| precedes_or_is(i, j)))).collect())
}

/// The 1-based permutation that sorts `items`.
pub fn argsort<'t>(graph: &'t ExprGraph, items: &[Expr<'t>]) -> Result<Vec<Expr<'t>>, String> {
    if let Some(permutation) = argsort_constants(items) {
        return Ok(permutation.into_iter().map(|index| graph.constant(index as f64 + 1.0)).collect());
    }
    let ranks = compute_ranks(graph, items)?;
    let find_index = |target_rank: usize| {
        let target_rank = graph.constant(target_rank as f64);
        graph.sum(ranks.iter().zip(1u32..).map(|(rank, index)| rank.equal(target_rank) * f64::from(index)))
    };
    Ok((1..=items.len()).map(find_index).collect())
}

/// Sorts in ascending order. Non-constant values go through an odd-even transposition network, because minima and
/// maxima are continuous and have gradients.
pub fn sort_items<'t>(graph: &'t ExprGraph, items: &[Expr<'t>]) -> Result<Vec<Expr<'t>>, String> {
    if argsort_constants(items).is_some() || items.len() > MAX_RANKED_COUNT {
        return Ok(argsort(graph, items)?.into_iter().map(|index| index.gather(items)).collect());
    }
    let mut items = items.to_vec();
    for round in 0..items.len() {
        for pair in items[round % 2..].as_chunks_mut::<2>().0 {
            *pair = [pair[0].min(pair[1]), pair[0].max(pair[1])];
        }
    }
    Ok(items)
}
