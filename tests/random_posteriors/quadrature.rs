//! Adaptive quadrature in one dimension, of a function that is given by its logarithm.
//!
//! A first phase builds a mesh on which every local maximum is resolved, however low it is. A second integrates each
//! panel by the Gauss-Lobatto rule and its Kronrod extension, whose nodes include the panel's ends.

/// Replaces an infinite bound.
const MAX_MAGNITUDE: f64 = 1e15;
/// A local maximum is resolved when its neighbours are lower by at most this, on the log scale.
const MAX_PEAK_DROP: f64 = 1.0;
/// The largest ratio of the widths of adjacent panels.
const MAX_WIDTH_RATIO: f64 = 5.0;
/// The golden section, at which a panel beside a maximum is split.
const SPLIT_FRACTION: f64 = 0.382;
const MIN_RELATIVE_WIDTH: f64 = 1e-13;
const MAX_SWEEP_COUNT: usize = 150;
const MAX_DEPTH: usize = 30;
/// A panel is dropped if its log mass is this far below the total.
pub const NEGLIGIBLE_LOG_MASS: f64 = -18.0;
/// The abscissas on [-1, 1], with their Kronrod and Lobatto weights.
const RULE: [(f64, f64, f64); 7] = [
    (-1.0, 11.0 / 210.0, 1.0 / 6.0),
    (-0.816_496_580_927_726, 72.0 / 245.0, 0.0),
    (-0.447_213_595_499_958, 125.0 / 294.0, 5.0 / 6.0),
    (0.0, 16.0 / 35.0, 0.0),
    (0.447_213_595_499_958, 125.0 / 294.0, 5.0 / 6.0),
    (0.816_496_580_927_726, 72.0 / 245.0, 0.0),
    (1.0, 11.0 / 210.0, 1.0 / 6.0),
];

/// An abscissa, the log of the integrand there, and the weight that multiplies the integrand.
#[derive(Clone, Copy)]
pub struct Node {
    pub position: f64,
    pub log_value: f64,
    pub weight: f64,
}

#[derive(Clone, Copy)]
struct Point {
    position: f64,
    log_value: f64,
}

/// Returns the log of the integral that `nodes` represent.
pub fn compute_log_integral(nodes: &[Node]) -> f64 {
    let maximum = nodes.iter().map(|node| node.log_value).fold(f64::NEG_INFINITY, f64::max);
    if maximum == f64::NEG_INFINITY {
        return maximum;
    }
    maximum + nodes.iter().map(|node| node.weight * (node.log_value - maximum).exp()).sum::<f64>().ln()
}

/// Returns nodes that integrate `exp(log_integrand)` over `bounds`, with a relative error of `tolerance` in each panel.
///
/// Each mode that has mass must be reachable by ascent from one of `starts`.
pub fn select_nodes(log_integrand: &dyn Fn(f64) -> f64, bounds: [f64; 2], starts: &[f64], tolerance: f64) -> Vec<Node> {
    let evaluate = |position: f64| {
        let log_value = if position.abs() < MAX_MAGNITUDE { log_integrand(position) } else { f64::NEG_INFINITY };
        assert!(log_value < f64::INFINITY, "the log integrand is {log_value} at {position}");
        Point { position, log_value }
    };
    let mesh = build_mesh(&evaluate, bounds.map(|bound| bound.clamp(-MAX_MAGNITUDE, MAX_MAGNITUDE)), starts);
    let log_mass = estimate_log_mass(&mesh);
    let mut panels: Vec<_> = mesh.array_windows().map(|&[left, right]| (left, right, 0)).collect();
    let mut nodes = Vec::new();
    while let Some((left, right, depth)) = panels.pop() {
        if is_negligible(left, right, log_mass) {
            continue;
        }
        let half_width = (right.position - left.position) / 2.0;
        let points: [Point; 7] = std::array::from_fn(|index| match index {
            0 => left,
            6 => right,
            _ => evaluate(left.position + half_width * (1.0 + RULE[index].0)),
        });
        let maximum = points.iter().map(|point| point.log_value).fold(log_mass, f64::max);
        let terms = points.iter().zip(RULE);
        let error: f64 = terms.clone().map(|(point, rule)| (rule.1 - rule.2) * (point.log_value - maximum).exp()).sum();
        let is_inaccurate = half_width * error.abs() > tolerance * (log_mass - maximum).exp();
        if is_inaccurate && depth < MAX_DEPTH && is_divisible(left, right) && log_mass.abs() * f64::EPSILON < tolerance
        {
            panels.extend([(left, points[3], depth + 1), (points[3], right, depth + 1)]);
        } else {
            nodes.extend(terms.map(|(&Point { position, log_value }, rule)| Node {
                position,
                log_value,
                weight: half_width * rule.1,
            }));
        }
    }
    nodes
}

/// Returns sorted points that resolve each local maximum, and whose spacing grows geometrically wherever there is mass.
fn build_mesh(evaluate: &impl Fn(f64) -> Point, bounds: [f64; 2], starts: &[f64]) -> Vec<Point> {
    let mut positions: Vec<f64> = starts.iter().map(|start| start.clamp(bounds[0], bounds[1])).chain(bounds).collect();
    positions.sort_by(f64::total_cmp);
    positions.dedup_by(|right, left| *right - *left <= 1e3 * MIN_RELATIVE_WIDTH * left.abs().max(right.abs()));
    let mut mesh: Vec<Point> = positions.into_iter().map(evaluate).collect();
    for _ in 0..MAX_SWEEP_COUNT {
        let log_mass = estimate_log_mass(&mesh);
        let mut refined = Vec::with_capacity(mesh.len() + 8);
        refined.push(mesh[0]);
        for (index, &[left, right]) in mesh.array_windows().enumerate() {
            let split = if left.log_value >= right.log_value {
                choose_split(index.checked_sub(1).map(|previous| mesh[previous]), left, right, log_mass)
            } else {
                choose_split(mesh.get(index + 2).copied(), right, left, log_mass)
            };
            refined.extend(split.map(evaluate));
            refined.push(right);
        }
        if refined.len() == mesh.len() {
            break;
        }
        mesh = refined;
    }
    mesh
}

/// Returns where to split the panel from `high` to `low`, if anywhere. `outer` is the other neighbour of `high`.
fn choose_split(outer: Option<Point>, high: Point, low: Point, log_mass: f64) -> Option<f64> {
    let offset = low.position - high.position;
    let outer_width = outer.map_or(f64::INFINITY, |outer| (outer.position - high.position).abs());
    let is_peak = outer.is_none_or(|outer| outer.log_value < high.log_value);
    let is_too_wide = offset.abs() > MAX_WIDTH_RATIO * outer_width;
    let rounding_error = 1e3 * f64::EPSILON * high.log_value.abs();
    let needs_split = if is_peak {
        is_too_wide || high.log_value - low.log_value > MAX_PEAK_DROP + rounding_error
    } else {
        is_too_wide && !is_negligible(high, low, log_mass)
    };
    let distance = (SPLIT_FRACTION * offset.abs()).min(0.8 * MAX_WIDTH_RATIO * outer_width);
    (needs_split && is_divisible(high, low)).then(|| high.position + distance.copysign(offset))
}

/// Returns the largest log mass of one panel, taking the integrand at its lower end.
fn estimate_log_mass(mesh: &[Point]) -> f64 {
    let log_masses = mesh
        .array_windows()
        .map(|[left, right]| left.log_value.min(right.log_value) + (right.position - left.position).ln());
    log_masses.fold(f64::NEG_INFINITY, f64::max)
}

fn is_negligible(first: Point, second: Point, log_mass: f64) -> bool {
    let log_width = (second.position - first.position).abs().ln();
    first.log_value.max(second.log_value) + log_width <= log_mass + NEGLIGIBLE_LOG_MASS
}

fn is_divisible(first: Point, second: Point) -> bool {
    (second.position - first.position).abs() > MIN_RELATIVE_WIDTH * first.position.abs().max(second.position.abs())
}

#[cfg(test)]
mod tests {
    use std::f64::consts::PI;

    use super::super::densities::{log_add_exp, log_normal};
    use super::*;

    fn integrate(log_integrand: impl Fn(f64) -> f64, starts: &[f64]) -> f64 {
        compute_log_integral(&select_nodes(&log_integrand, [f64::NEG_INFINITY, f64::INFINITY], starts, 1e-5)).exp()
    }

    #[test]
    fn integrates_cauchy_tails() {
        assert!((integrate(|x| -(x * x).ln_1p(), &[50.0, 51.0]) - PI).abs() < 1e-5);
    }

    /// The nearest start is 100 standard deviations from the second mode.
    #[test]
    fn finds_narrow_distant_mode() {
        let log_integrand = |x| log_add_exp(log_normal(x, 0.0), log_normal(x - 1e5, 1e-3_f64.ln()));
        assert!((integrate(log_integrand, &[0.0, 1.0, 1e5 - 1.0, 1e5 + 0.1, 1e5 + 1.0]) - 2.0).abs() < 1e-5);
    }
}
