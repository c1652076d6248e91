//! Intrinsic Gaussian priors on the differences between neighbours.

use essaim_ir::Expr;
use essaim_math::vector::LN_SQRT_2PI;

use super::variates::draw_standard_normal;
use crate::shape::{Extents, format_number};

/// An entry of an area's adjacency list.
struct Neighbor<'t> {
    /// The 0-based index of the adjacent area.
    area: usize,
    weight: Expr<'t>,
}

/// Splits the constant vectors `adjacent` and `weights` into one list for each area, of the lengths in `counts`.
fn build_adjacency_lists<'t>(adjacent: &[Expr], weights: &[Expr<'t>], counts: &[Expr]) -> Vec<Vec<Neighbor<'t>>> {
    let areas = adjacent.iter().map(|area| (area.affine.offset as usize).wrapping_sub(1));
    let mut neighbors = areas.zip(weights).map(|(area, &weight)| Neighbor { area, weight });
    counts.iter().map(|count| neighbors.by_ref().take(count.affine.offset as usize).collect()).collect()
}

/// Checks that the adjacency structure is symmetric and has no self-loops. Returns the extents of the field.
fn validate_adjacency(adjacent: &[Expr], weights: &[Expr], counts: &[Expr]) -> Result<Extents, String> {
    let count_sum: f64 = counts.iter().map(|count| count.affine.offset).sum();
    let (neighbor_count, weight_count) = (adjacent.len(), weights.len());
    if count_sum != neighbor_count as f64 || weight_count != neighbor_count {
        let count_sum = format_number(count_sum);
        return Err(format!(
            "it has {neighbor_count} neighbours and {weight_count} weights, and its counts add up to {count_sum}"
        ));
    }
    let adjacency = build_adjacency_lists(adjacent, weights, counts);
    for (area, neighbors) in adjacency.iter().enumerate() {
        for neighbor in neighbors {
            let is_reverse_edge = |edge: &Neighbor| edge.area == area && edge.weight.affine == neighbor.weight.affine;
            let is_symmetric = adjacency.get(neighbor.area).is_some_and(|edges| edges.iter().any(is_reverse_edge));
            let (source, target) = (area + 1, neighbor.area.wrapping_add(1));
            if neighbor.area == area {
                return Err(format!("area {source} is listed as its own neighbour"));
            }
            if neighbor.area >= counts.len() {
                let area_count = counts.len();
                return Err(format!("area {source} has {target} as a neighbour, but the areas are 1 to {area_count}"));
            }
            if !is_symmetric {
                return Err(format!(
                    "area {source} has {target} as a neighbour, but not the other way round with the same weight"
                ));
            }
        }
    }
    Ok([counts.len()].into())
}

fn count_connected_components(adjacency: &[Vec<Neighbor>]) -> usize {
    let mut is_visited = vec![false; adjacency.len()];
    let mut component_count = 0;
    for root in 0..adjacency.len() {
        component_count += usize::from(!is_visited[root]);
        let mut stack = vec![root];
        while let Some(area) = stack.pop() {
            if !std::mem::replace(&mut is_visited[area], true) {
                stack.extend(adjacency[area].iter().map(|neighbor| neighbor.area));
            }
        }
    }
    component_count
}

/// The unnormalised log density of an intrinsic CAR. A negative `component_count` is computed from `adjacency`.
fn ln_car_density<'t>(
    x: &[Expr<'t>],
    adjacency: &[Vec<Neighbor<'t>>],
    precision: Expr<'t>,
    component_count: f64,
) -> Expr<'t> {
    let edges = adjacency.iter().enumerate().flat_map(|(area, neighbors)| {
        neighbors.iter().filter(move |neighbor| neighbor.area < area).map(move |neighbor| (area, neighbor))
    });
    let squares = edges.map(|(area, neighbor)| neighbor.weight * (x[area] - x[neighbor.area]).square());
    let sum_of_squares = precision.graph.sum(squares);
    let component_count =
        if component_count < 0.0 { count_connected_components(adjacency) as f64 } else { component_count };
    let rank = x.len() as f64 - component_count;
    (precision.ln() * rank - precision * sum_of_squares) * 0.5
}

define_distributions! {
    RANDOM_WALK as RandomWalk ["drw1"] "a normal random walk that sums to 0" Vector (precision: Positive, times: ConstantVector) {
        infer_extents() match times.windows(2).all(|pair| (pair[1] - pair[0]).equals_constant(1.0)) {
            true => Ok([times.len()].into()),
            false => Err("its times must increase in steps of 1".to_owned()),
        };
        required_sum() precision.constant(0.0);
        ln_joint_density(x) {
            let sum_of_squares = precision.graph.sum(x.windows(2).map(|pair| (pair[1] - pair[0]).square()));
            (precision.ln() * 0.5 - LN_SQRT_2PI) * (x.len() - 1) as f64 - precision * sum_of_squares * 0.5
        };
        draw_elements() {
            let mut path = vec![precision.constant(0.0)];
            (1..times.len()).for_each(|step| path.push(path[step - 1] + draw_standard_normal(precision.graph) / precision.sqrt()));
            let mean = precision.graph.sum(path.iter().copied()) / times.len() as f64;
            path.into_iter().map(|value| value - mean).collect()
        };
        element_locations() vec![precision.constant(0.0); times.len()];
    }
    CAR as ConditionalAutoregressive ["car.normal"] "an intrinsic conditional autoregression that sums to 0: improper"
    Vector (adjacent: ConstantVector, weights: ConstantVector, counts: ConstantVector, precision: Positive) {
        infer_extents() validate_adjacency(adjacent, weights, counts);
        required_sum() precision.constant(0.0);
        find_structural_zeros() (0..counts.len()).filter(|&area| counts[area].equals_constant(0.0)).collect();
        ln_joint_density(x) ln_car_density(x, &build_adjacency_lists(adjacent, weights, counts), precision, -1.0);
        element_locations() vec![precision.constant(0.0); counts.len()];
    }
    NIMBLE_CAR as ConditionalAutoregressive ["dcar_normal"] "the same, but it sums to 0 only if zero_mean is 1, and isolated areas are flat"
    Vector (adjacent: ConstantVector, weights: ConstantVector, counts: ConstantVector, precision: Positive, components: ConstantVector, zero_mean: ConstantVector) {
        infer_extents() validate_adjacency(adjacent, weights, counts);
        required_sum() zero_mean[0].equals_constant(1.0).then(|| precision.constant(0.0));
        ln_joint_density(x) ln_car_density(x, &build_adjacency_lists(adjacent, weights, counts), precision, components[0].affine.offset);
        element_locations() vec![precision.constant(0.0); counts.len()];
    }
}
