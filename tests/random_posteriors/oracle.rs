//! The exact posterior of a case, by nested quadrature that is refined until two successive results agree.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::case::{Case, Transform};
use super::quadrature::{NEGLIGIBLE_LOG_MASS, Node, compute_log_integral, select_nodes};
use super::statistics::{Moments, Statistic, choose_statistics};

/// The tolerance of each refinement, and its starts as multiples of each hint's scale. No two share a start.
const REFINEMENTS: [(f64, &[f64]); 4] = [
    (1e-3, &[-3.0, 0.0, 3.0]),
    (1e-4, &[-11.0, -1.7, 0.3, 2.1, 13.0]),
    (1e-6, &[-29.0, -5.0, -2.2, -0.9, -0.1, 0.7, 1.9, 6.0, 31.0]),
    (1e-7, &[-90.0, -17.0, -7.0, -3.5, -1.9, -1.1, -0.4, 0.1, 0.5, 1.2, 2.3, 3.7, 8.0, 19.0, 80.0]),
];
const MAX_LOG_EVIDENCE_ERROR: f64 = 1e-3;
/// In posterior standard deviations: a third of the Monte Carlo error of 1,000 independent draws.
const MAX_MOMENT_ERROR: f64 = 0.01;

#[derive(Debug, Serialize, Deserialize)]
pub struct Reference {
    pub log_evidence: f64,
    pub expectations: Vec<(Statistic, Moments)>,
}

/// The posterior as weighted points.
pub struct Grid {
    pub log_evidence: f64,
    /// The points' coordinates, by axis.
    pub columns: Vec<Vec<f64>>,
    pub weights: Vec<f64>,
}

impl Grid {
    pub fn compute_moments(&self, axis: usize, function: impl Fn(f64) -> f64) -> Moments {
        Moments::from_weighted(self.columns[axis].iter().copied().map(function), &self.weights)
    }

    fn to_reference(&self, statistics: &[Statistic]) -> Reference {
        let expectations = statistics
            .iter()
            .map(|&statistic| (statistic, self.compute_moments(statistic.axis, |x| statistic.evaluate(x))));
        Reference { log_evidence: self.log_evidence, expectations: expectations.collect() }
    }
}

struct Integrator<'a> {
    case: &'a Case,
    tolerance: f64,
    offsets: &'a [f64],
    statistics: &'a [Statistic],
}

impl Integrator<'_> {
    /// Returns the nodes of the axis that follows `outer`, with all later axes integrated out.
    fn select_axis_nodes(&self, outer: &[f64]) -> Vec<Node> {
        let axis = outer.len();
        let parameter = &self.case.parameters[axis];
        let is_innermost = axis + 1 == self.case.parameters.len();
        let log_integrand = |position: f64| {
            let mut buffer = [position; 3];
            buffer[..axis].copy_from_slice(outer);
            let point = &buffer[..=axis];
            let log_inner = if is_innermost {
                (self.case.log_likelihood)(point)
            } else {
                compute_log_integral(&self.select_axis_nodes(point))
            };
            (parameter.log_prior)(position) + log_inner
        };
        if parameter.transform == Transform::Discrete {
            let positions = (parameter.bounds[0] as i64..=parameter.bounds[1] as i64).map(|value| value as f64);
            return positions
                .map(|position| Node { position, log_value: log_integrand(position), weight: 1.0 })
                .collect();
        }
        let conditional_hint = self.case.conditional_hint.as_ref().filter(|_| is_innermost).map(|hint| hint(outer));
        let hints = parameter.hints.iter().chain(&conditional_hint);
        let starts = hints.flat_map(|hint| self.offsets.iter().map(|offset| hint.center + offset * hint.scale));
        let breakpoints = self.statistics.iter().filter(|it| it.axis == axis).flat_map(Statistic::list_breakpoints);
        select_nodes(&log_integrand, parameter.bounds, &starts.chain(breakpoints).collect::<Vec<_>>(), self.tolerance)
    }

    /// Adds the points that extend `outer`, whose weights sum to `exp(log_weight)`. Returns the log integral over them.
    fn collect_points(&self, outer: &[f64], log_weight: f64, grid: &mut Grid) -> f64 {
        let nodes = self.select_axis_nodes(outer);
        let log_integral = compute_log_integral(&nodes);
        for node in nodes {
            let log_weight = log_weight + node.weight.ln() + node.log_value - log_integral;
            if log_weight < NEGLIGIBLE_LOG_MASS {
                continue;
            }
            if outer.len() + 1 < grid.columns.len() {
                self.collect_points(&[outer, &[node.position]].concat(), log_weight, grid);
            } else {
                grid.columns
                    .iter_mut()
                    .zip(outer.iter().chain([&node.position]))
                    .for_each(|(column, &x)| column.push(x));
                grid.weights.push(log_weight.exp());
            }
        }
        log_integral
    }
}

fn compute_grid(case: &Case, (tolerance, offsets): (f64, &[f64]), statistics: &[Statistic]) -> Grid {
    let mut grid = Grid { log_evidence: 0.0, columns: vec![Vec::new(); case.parameters.len()], weights: Vec::new() };
    grid.log_evidence = Integrator { case, tolerance, offsets, statistics }.collect_points(&[], 0.0, &mut grid);
    grid
}

fn are_consistent(coarse: &Reference, fine: &Reference) -> bool {
    (coarse.log_evidence - fine.log_evidence).abs() <= MAX_LOG_EVIDENCE_ERROR
        && coarse.expectations.iter().zip(&fine.expectations).all(|((_, coarse), (_, fine))| {
            (coarse.mean - fine.mean).abs().max((coarse.sd - fine.sd).abs()) <= MAX_MOMENT_ERROR * fine.sd + 1e-9
        })
}

/// Returns the first refinement that agrees with the one before it, or `None` if there is none.
pub fn integrate_posterior(case: &Case) -> Option<(Grid, Reference)> {
    let mut coarse = compute_grid(case, REFINEMENTS[0], &[]);
    let mut statistics = choose_statistics(case, &coarse.columns, &coarse.weights);
    for &refinement in &REFINEMENTS[1..] {
        let fine = compute_grid(case, refinement, &statistics);
        let reference = fine.to_reference(&statistics);
        if are_consistent(&coarse.to_reference(&statistics), &reference) {
            return Some((fine, reference));
        }
        // A change of the evidence means that the quantiles behind the statistics were wrong.
        if (coarse.log_evidence - fine.log_evidence).abs() > MAX_LOG_EVIDENCE_ERROR {
            statistics = choose_statistics(case, &fine.columns, &fine.weights);
        }
        coarse = fine;
    }
    None
}

/// Returns the reference from a cache in the target directory, or computes and stores it.
pub fn load_reference(case: &Case) -> Option<Reference> {
    let mut hasher = DefaultHasher::new();
    [include_str!("oracle.rs"), include_str!("quadrature.rs"), include_str!("statistics.rs")].hash(&mut hasher);
    (case.format_model(), case.format_data()).hash(&mut hasher);
    // The hints and one density value invalidate the entry when a family's Rust code changes.
    let mut probe = Vec::new();
    for parameter in &case.parameters {
        parameter.hints.iter().for_each(|hint| (hint.center.to_bits(), hint.scale.to_bits()).hash(&mut hasher));
        let position = 1.0_f64.clamp(parameter.bounds[0], parameter.bounds[1]);
        (parameter.log_prior)(position).to_bits().hash(&mut hasher);
        probe.push(position);
    }
    (case.log_likelihood)(&probe).to_bits().hash(&mut hasher);

    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("random-posteriors");
    let path = directory.join(format!("{:016x}.json", hasher.finish()));
    if let Some(reference) = std::fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        return Some(reference);
    }
    let (_, reference) = integrate_posterior(case)?;
    std::fs::create_dir_all(directory).unwrap();
    std::fs::write(path, serde_json::to_vec(&reference).unwrap()).unwrap();
    Some(reference)
}
