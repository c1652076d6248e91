//! The order of a map's coordinates. A parent must precede its children: the scale of a funnel before its effects.

use essaim_math::{Lanes, columns};

use super::regression::MIN_LOG_LIKELIHOOD_GAIN;
use super::sample::{Column, ColumnSample, compute_log_magnitudes, compute_mean_product, standardize_column};

/// Keeps the log magnitude of a value at the mean finite.
const MAGNITUDE_FLOOR: f64 = 1e-24;
/// A dependence decides the order only if its gain is this multiple of that of a significant term.
const MIN_GAIN_RATIO: f64 = 3.0;

/// Returns an order that respects the strongest pairwise dependences, each in the direction that fits it better.
pub(super) fn select_order(sample: &ColumnSample) -> Vec<usize> {
    let (bases, magnitudes): (Vec<[Column; 3]>, Vec<Column>) = sample.columns.iter().map(build_columns).unzip();
    let compute_gain = |parent: usize, child: usize| {
        let explained_fractions = [&bases[child][0], &magnitudes[child]].map(|response| {
            bases[parent].iter().map(|basis| compute_mean_product(basis, response).powi(2)).sum::<f64>()
        });
        -0.5 * sample.ess * (-explained_fractions[0].max(explained_fractions[1]).min(1.0)).ln_1p()
    };
    let coordinates = 0..sample.columns.len();
    let pairs = coordinates.clone().flat_map(|parent| coordinates.clone().map(move |child| (parent, child)));
    let edges = pairs.filter(|(parent, child)| parent != child).map(|pair| (pair, compute_gain(pair.0, pair.1)));
    let significant_edges = edges.filter(|edge| edge.1 > MIN_GAIN_RATIO * MIN_LOG_LIKELIHOOD_GAIN).collect();
    sort_topologically(&select_parents(significant_edges, coordinates.len()))
}

/// Returns the orthonormal polynomials of degree 1 to 3 in `column`, and its standardized log magnitudes.
fn build_columns(column: &Column) -> ([Column; 3], Column) {
    let mut linear = column.clone();
    standardize_column(&mut linear);
    let mut basis = [1, 2, 3]
        .map(|degree| -> Column { linear.iter().map(|values| values.map(|value| value.powi(degree))).collect() });
    for degree in 1..basis.len() {
        let (lower_degrees, remainder) = basis.split_at_mut(degree);
        for lower in lower_degrees {
            let projection = compute_mean_product(lower, &remainder[0]);
            columns::add_scaled(&mut remainder[0], Lanes::splat(-projection), lower);
        }
        standardize_column(&mut remainder[0]);
    }
    let mut magnitudes = compute_log_magnitudes(&linear, MAGNITUDE_FLOOR);
    standardize_column(&mut magnitudes);
    (basis, magnitudes)
}

/// Builds a forest greedily from `edges`, each a parent and a child with their gain.
fn select_parents(mut edges: Vec<((usize, usize), f64)>, coordinate_count: usize) -> Vec<Option<usize>> {
    edges.sort_by(|first, second| second.1.total_cmp(&first.1));
    let mut parents = vec![None; coordinate_count];
    for ((parent, child), _) in edges {
        let is_cycle = std::iter::successors(Some(parent), |&node| parents[node]).any(|node| node == child);
        if parents[child].is_none() && !is_cycle {
            parents[child] = Some(parent);
        }
    }
    parents
}

/// Returns the coordinates in ascending order, except that each is preceded by its ancestors.
fn sort_topologically(parents: &[Option<usize>]) -> Vec<usize> {
    let mut order = Vec::with_capacity(parents.len());
    for coordinate in 0..parents.len() {
        let lineage = std::iter::successors(Some(coordinate), |&node| parents[node]);
        let pending: Vec<usize> = lineage.take_while(|node| !order.contains(node)).collect();
        order.extend(pending.into_iter().rev());
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_parents_first_and_breaks_cycles_at_weakest_edge() {
        let parents = select_parents(vec![((2, 0), 9.0), ((0, 2), 8.0), ((3, 2), 7.0), ((0, 3), 6.0)], 4);
        assert_eq!(parents, [Some(2), None, Some(3), None]);
        assert_eq!(sort_topologically(&parents), [3, 2, 0, 1]);
    }
}
