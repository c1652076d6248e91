//! Initial values for counts that descend from other counts, from the mode of the relaxed density.
//!
//! Forward simulation knows nothing of the data. A population explodes or dies out, and a chain cannot recover from
//! either one count at a time. The relaxed density is finite everywhere, and is optimized in the logarithms of the
//! counts together with their rates.

use essaim_ir::{Expr, NodeId, Op};
use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_target::{IntervalBijector, SmoothCount};
use essaim_vm::{Interpreter, Program};

use super::TargetSpec;
use super::count_repair::CountRepair;
use super::relaxation::{MIN_RELAXED_COUNT, find_smooth_counts, relax_log_density};
use crate::factor_graph::{FactorGraph, MIN_COUNT_RANGE, Parameterization};
use crate::initialize::{InitialValues, Initializer};

/// A model with more counts has many sites with small ones, for which the repair of a forward draw is far cheaper.
const MAX_COUNT_TOTAL: usize = 2000;
/// The `init_scale` of the continuous coordinates, in each attempt until half of the lanes succeed.
const INIT_SCALES: [f64; 3] = [0.5, 0.1, 0.01];
/// The search starts each count this far above its lower bound.
const INITIAL_DISTANCE: f64 = 10.0;
/// The standard deviation of a count is about its square root, so the mode is sought in that scale. Without a Jacobian
/// it would be at the bounds, and with all of it the population would grow without limit while detection fell.
const JACOBIAN_WEIGHT: f64 = 0.5;
/// An inequality is penalized by this multiple of the square of its shortfall from a margin that survives rounding.
const PENALTY_WEIGHT: f64 = 1.5;
const ROUNDING_MARGIN: f64 = 1.0;
/// With more survivors than individuals, the density has no bound as survival tends to 1. A lane that ends with a greater
/// mean violation of the inequalities has found that.
const MAX_MEAN_VIOLATION: f64 = 0.2;
/// The search is limited by this cost, within bounds on the number of evaluations.
const COST_BUDGET: f64 = 3e8;
const COST_PER_COUNT: f64 = 400.0;
const MIN_EVALUATION_COUNT: f64 = 150.0;
const MAX_EVALUATION_COUNT: f64 = 500.0;
const TOLERANCE: f64 = 0.01;
/// The standard deviation of the logarithm of the factor by which each lane disperses its counts, in each attempt to
/// round them to a feasible point.
const DISPERSIONS: [f64; 4] = [0.1, 0.1, 0.03, 0.0];

/// Returns `initial_values` and estimates of the counts that lack them. Returns `None` if there is no chain of counts,
/// if it is too large, or if the search fails. `parameterization` must be that of `unconstrain` alone.
pub fn estimate_counts<'t>(
    graph: &FactorGraph<'_, 't>,
    parameterization: &Parameterization<'t>,
    initial_values: &InitialValues,
    stream: &mut Stream,
) -> Option<Vec<(usize, Lanes)>> {
    let discrete = graph.select_sampled(|_, scalar| scalar.is_discrete && scalar.range_width() >= MIN_COUNT_RANGE);
    (discrete.len() <= MAX_COUNT_TOTAL && graph.has_count_chain(&discrete)).then_some(())?;
    let spec = TargetSpec::new(graph, parameterization, true);
    let counts = find_smooth_counts(graph.exprs, &spec);
    (!counts.is_empty()).then_some(())?;
    let mut initializer = Initializer::new(graph, parameterization, initial_values, &spec.space.sum_constraints);
    let mut search = RelaxedSearch::new(graph, parameterization, &spec, &counts);
    let (mut point, mut candidate, mut succeeded) = (vec![Lanes::ZERO; spec.inputs.len()], Vec::new(), Mask::NONE);
    for init_scale in INIT_SCALES {
        if succeeded.count() < LANES / 2 {
            candidate.clone_from(&point);
            initializer.draw_point(&mut candidate, init_scale, true, stream);
            let maximized = search.maximize(&mut candidate) & !succeeded;
            columns::copy_where(&mut point, maximized, &candidate);
            succeeded = succeeded | maximized;
        }
    }
    succeeded.any().then_some(())?;
    fill_other_lanes(&mut point, succeeded);
    let (optimum, mut feasible) = (point.clone(), Mask::NONE);
    let mut repair = CountRepair::new(graph.exprs, &spec);
    for dispersion in DISPERSIONS {
        let mut candidate = round_counts(&optimum, &counts, Lanes::from_fn(|_| (dispersion * stream.normal()).exp()));
        let infeasible = !feasible & !search.find_feasible_lanes(&candidate);
        repair.repair_counts(&mut candidate, infeasible);
        columns::copy_where(&mut point, !feasible, &candidate);
        feasible = search.find_feasible_lanes(&point);
    }
    fill_other_lanes(&mut point, feasible);

    let mut values = vec![Lanes::splat(f64::NAN); graph.scalars.len()];
    for &SmoothCount { coordinate, .. } in &counts {
        values[parameterization.coordinates[coordinate].scalar] = point[coordinate];
    }
    for &(scalar, lanes) in initial_values {
        values[scalar] = lanes.mask_where(f64::is_nan).select(values[scalar], lanes);
    }
    Some(values.into_iter().enumerate().filter(|(_, lanes)| lanes.mask_where(f64::is_nan) != Mask::ALL).collect())
}

/// Overwrites the lanes outside `sources` with those inside, round-robin, if there are any.
fn fill_other_lanes(point: &mut [Lanes], sources: Mask) {
    for (destination, source) in (!sources).lanes().zip(Vec::from_iter(sources.lanes()).into_iter().cycle()) {
        point.iter_mut().for_each(|values| values[destination] = values[source]);
    }
}

/// Multiplies all counts of a lane by one of `factors`, which preserves the inequalities between them, and rounds them.
fn round_counts(point: &[Lanes], counts: &[SmoothCount], factors: Lanes) -> Vec<Lanes> {
    let mut rounded = point.to_vec();
    for &SmoothCount { coordinate, bounds: (lower, upper) } in counts {
        rounded[coordinate] = (point[coordinate] * factors).map(|count| count.round().clamp(lower, upper));
    }
    rounded
}

struct RelaxedSearch {
    interpreter: Interpreter,
    mean_violation: Interpreter,
    /// The coordinate of each input of the interpreter: the counts, the free continuous ones, then the others.
    coordinates: Vec<usize>,
    free_count: usize,
    bijectors: Vec<IntervalBijector<f64>>,
}

impl RelaxedSearch {
    /// The scales of random effects are held, because the joint mode is in the neck of their funnel. The factors of other
    /// discrete coordinates are omitted, because those may be infeasible.
    fn new<'t>(
        graph: &FactorGraph<'_, 't>,
        parameterization: &Parameterization<'t>,
        spec: &TargetSpec,
        counts: &[SmoothCount],
    ) -> Self {
        let (exprs, continuous_count) = (graph.exprs, spec.space.continuous_count);
        let scale_arguments = graph.select_sampled(|_, scalar| !scalar.is_discrete).into_iter().flat_map(|scalar| {
            let arguments = &graph.latent_node(scalar).distribution.arguments;
            let location_count = usize::from(graph.has_gaussian_prior(scalar) && arguments.len() > 1);
            arguments.iter().skip(location_count).flat_map(|argument| argument.items.iter().copied())
        });
        let scale_dependencies = exprs.subgraph(scale_arguments);
        let is_scale = |&coordinate: &usize| {
            scale_dependencies.contains(graph.scalars[parameterization.coordinates[coordinate].scalar].input)
        };
        let (held, free): (Vec<usize>, Vec<usize>) = (0..continuous_count).partition(is_scale);
        let relaxed: Vec<usize> = counts.iter().map(|count| count.coordinate).collect();
        let others: Vec<usize> = (continuous_count..spec.inputs.len())
            .filter(|coordinate| relaxed.binary_search(coordinate).is_err())
            .collect();

        let mut factors = spec.collect_factors(exprs);
        let omitted = exprs.slice_between(&spec.collect_inputs(&others), &factors);
        factors.retain(|factor| !omitted.contains(factor.affine.node));
        let indicators = factors.iter().filter(|factor| factor.op() == Some(Op::LogIndicator));
        let margins = indicators.map(|indicator| indicator.operand(0)).filter(|margin| margin.is_integer());
        let violations: Vec<Expr> = margins.map(|margin| -margin.min(exprs.constant(0.0))).collect();
        let mean_violation = exprs.sum(violations.iter().copied()) / violations.len().max(1) as f64;
        let penalize =
            |margin: Expr<'t>| (margin - ROUNDING_MARGIN).min(margin.constant(0.0)).square() * -PENALTY_WEIGHT;
        let log_density = relax_log_density(exprs.sum(factors), &spec.collect_inputs(&relaxed), penalize);
        let (free_count, coordinates) = (relaxed.len() + free.len(), [relaxed, free, held].concat());
        let inputs: Vec<NodeId> = spec.collect_inputs(&coordinates);
        let to_bijector = |count: &SmoothCount| {
            IntervalBijector([count.bounds.0 + MIN_RELAXED_COUNT, count.bounds.1 - MIN_RELAXED_COUNT])
        };
        Self {
            interpreter: Program::with_gradient(log_density, &inputs, free_count).into(),
            mean_violation: Program::new(exprs, &inputs, &[mean_violation]).into(),
            coordinates,
            free_count,
            bijectors: counts.iter().map(to_bijector).collect(),
        }
    }

    /// The lanes of `point` that satisfy the inequalities between the counts.
    fn find_feasible_lanes(&mut self, point: &[Lanes]) -> Mask {
        let values: Vec<Lanes> = self.coordinates.iter().map(|&coordinate| point[coordinate]).collect();
        self.mean_violation.evaluate_scalar(&values, &mut []).mask_where(|violation| violation == 0.0)
    }

    /// Starts from the continuous coordinates of `point`. Returns the lanes that end nearly feasible.
    fn maximize(&mut self, point: &mut [Lanes]) -> Mask {
        let Self { interpreter, mean_violation, coordinates, free_count, bijectors } = self;
        let mut values: Vec<Lanes> = coordinates.iter().map(|&coordinate| point[coordinate]).collect();
        for (value, bijector) in values.iter_mut().zip(&*bijectors) {
            let [lower, upper] = bijector.0;
            let start = bijector.unconstrain((lower + INITIAL_DISTANCE).min(lower.midpoint(upper)));
            *value = Lanes::splat(if start.is_finite() { start } else { 0.0 });
        }
        let evaluation_count = (COST_BUDGET / (interpreter.cost() + COST_PER_COUNT * bijectors.len() as f64))
            .clamp(MIN_EVALUATION_COUNT, MAX_EVALUATION_COUNT);
        let constrain_values = |values: &[Lanes]| {
            let (mut constrained, mut log_jacobian) = (values.to_vec(), Lanes::ZERO);
            for (value, bijector) in constrained.iter_mut().zip(&*bijectors) {
                let pairs = value.0.map(|value| bijector.constrain(value));
                *value = Lanes(pairs.map(|(count, _)| count));
                log_jacobian = log_jacobian + Lanes(pairs.map(|(_, term)| term));
            }
            (constrained, log_jacobian)
        };
        let evaluate = |values: &[Lanes], gradient: &mut [Lanes]| {
            let (constrained, log_jacobian) = constrain_values(values);
            let log_density = interpreter.evaluate_scalar(&constrained, gradient);
            for ((derivative, value), bijector) in gradient.iter_mut().zip(values).zip(&*bijectors) {
                *derivative = Lanes::from_fn(|lane| {
                    JACOBIAN_WEIGHT * bijector.pull_back_gradient(value[lane], derivative[lane] / JACOBIAN_WEIGHT)
                });
            }
            log_density + log_jacobian * JACOBIAN_WEIGHT
        };
        let maxima =
            essaim_optimize::maximize(evaluate, *free_count, &mut values, evaluation_count as usize, TOLERANCE);
        let (optimum, _) = constrain_values(&values);
        let violations = mean_violation.evaluate_scalar(&optimum, &mut []);
        coordinates.iter().zip(optimum).for_each(|(&coordinate, value)| point[coordinate] = value);
        maxima.mask_where(f64::is_finite) & violations.mask_where(|violation| violation < MAX_MEAN_VIOLATION)
    }
}
