//! Moves the discrete coordinates to plausible values, at which the remainder is then expanded.

use essaim_ir::Expr;
use essaim_math::{LANES, Lanes};
use essaim_vm::{Interpreter, Program};

use crate::factor_graph::{Coordinate, FactorGraph, color_sites, find_dependent_factors};

/// With more classes of mutually independent coordinates, a sweep costs too many evaluations of the density.
const MAX_CLASS_COUNT: usize = 32;
/// The multiples of a step that the lanes try.
const STEP_MULTIPLES: Lanes = Lanes([0.0, 1.0, -1.0, 2.0, -2.0, 3.0, -3.0, 5.0]);
/// The step of each sweep, as a fraction of a coordinate's magnitude. It is at least 1.
const RELATIVE_STEPS: [f64; 6] = [0.3, 0.3, 0.1, 0.03, 0.01, 0.0];

struct Site {
    /// The index in a point.
    index: usize,
    bounds: [f64; 2],
}

/// Coordinate ascent, which is also known as iterated conditional modes.
pub struct DiscreteAscent {
    /// Conditionally independent sites, with a program for the log density of each.
    classes: Vec<(Vec<Site>, Interpreter)>,
}

impl DiscreteAscent {
    /// `coordinates` are in the order of a point, with the discrete ones from `continuous_count` on. Returns `None` if
    /// too many of those are coupled.
    pub fn new<'t>(
        graph: &FactorGraph<'_, 't>,
        factors: &[Expr<'t>],
        coordinates: &[Coordinate],
        continuous_count: usize,
    ) -> Option<Self> {
        if coordinates.len() == continuous_count {
            return Some(Self { classes: Vec::new() });
        }
        let inputs = Vec::from_iter(coordinates.iter().map(|coordinate| coordinate.input));
        let factors_by_site = find_dependent_factors(graph.exprs, factors, &inputs[continuous_count..]);
        let create_site = |&site: &usize| {
            let index = continuous_count + site;
            Site { index, bounds: coordinates[index].get_discrete_bounds(graph) }
        };
        let compile_class = |sites: Vec<usize>| {
            let sum_factors =
                |&site: &usize| graph.exprs.sum(factors_by_site[site].iter().map(|&factor| factors[factor]));
            let log_densities: Vec<Expr> = sites.iter().map(sum_factors).collect();
            (sites.iter().map(create_site).collect(), Program::new(graph.exprs, &inputs, &log_densities).into())
        };
        let classes = color_sites(&factors_by_site, factors.len());
        (classes.len() <= MAX_CLASS_COUNT).then(|| Self { classes: classes.into_iter().map(compile_class).collect() })
    }

    /// Improves `point`, whose lanes are equal. Returns whether it changed.
    pub fn improve_point(&mut self, point: &mut [Lanes]) -> bool {
        let mut has_changed = false;
        for relative_step in RELATIVE_STEPS {
            for (sites, interpreter) in &mut self.classes {
                for &Site { index, bounds: [lower, upper] } in &*sites {
                    let step = (relative_step * point[index][0].abs()).round().max(1.0);
                    point[index] = (point[index] + STEP_MULTIPLES * step).map(|value| value.max(lower).min(upper));
                }
                let mut log_densities = vec![Lanes::ZERO; sites.len()];
                interpreter.run(point, &mut log_densities);
                for (site, log_densities) in sites.iter().zip(log_densities) {
                    let best_lane = find_first_maximum(log_densities);
                    point[site.index] = Lanes::splat(point[site.index][best_lane]);
                    has_changed |= best_lane > 0;
                }
            }
        }
        has_changed
    }
}

/// NaN counts as −∞.
fn find_first_maximum(values: Lanes) -> usize {
    let values = values.map(|value| value.max(f64::NEG_INFINITY));
    (1..LANES).fold(0, |best, lane| if values[lane] > values[best] { lane } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_current_value_unless_another_is_better() {
        assert_eq!(find_first_maximum(Lanes::splat(f64::NEG_INFINITY)), 0);
        assert_eq!(find_first_maximum(Lanes([f64::NAN, -3.0, 2.0, 2.0, f64::NAN, 0.0, 0.0, 0.0])), 2);
    }
}
