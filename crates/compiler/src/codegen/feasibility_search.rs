//! A min-conflicts local search that moves a point until every factor is finite.

use essaim_ir::{Expr, ExprGraph, Op, Subgraph};
use essaim_math::{LANES, Lanes, Stream};
use essaim_target::ParameterSpace;
use essaim_vm::{Interpreter, Program};

use super::TargetSpec;
use crate::factor_graph::is_indicator_op;

/// The margin by which a strict inequality must hold.
const STRICT_MARGIN: f64 = 1e-12;
/// The iteration count is the budget divided by the cost of an iteration, within limits.
const COST_BUDGET: f64 = 2e9;
const ITERATION_COST_PER_FACTOR: f64 = 50.0;
const MIN_ITERATION_COUNT: f64 = 100.0;
const MAX_ITERATION_COUNT: f64 = 3000.0;
/// The mean increase in violation that a discrete move may cause and still be accepted.
const DISCRETE_TEMPERATURE: f64 = 0.25;
/// The scales of the logarithm of the step size, which is normal for continuous and exponential for discrete moves.
const CONTINUOUS_LOG_STEP_SCALE: f64 = 2.0;
const DISCRETE_LOG_STEP_SCALE: f64 = 1.5;

/// New values for one or two coordinates in one lane.
struct LocalMove {
    lane: usize,
    assignments: Vec<(usize, f64)>,
    affected_factors: Vec<u32>,
}

#[derive(Clone)]
pub struct FeasibilitySearch {
    /// Computes each factor or, for an indicator, the margin that must be non-negative.
    interpreter: Interpreter,
    is_indicator: Vec<bool>,
    coordinates_by_factor: Vec<Vec<u32>>,
    factors_by_coordinate: Vec<Vec<u32>>,
}

impl FeasibilitySearch {
    pub fn new(exprs: &ExprGraph, spec: &TargetSpec) -> Self {
        let factors = spec.collect_factors(exprs);
        let inputs = Subgraph::from_nodes(exprs, spec.inputs.iter().copied());
        let mut coordinates_by_factor = Vec::with_capacity(factors.len());
        let mut factors_by_coordinate = vec![Vec::new(); spec.inputs.len()];
        for (index, &factor) in factors.iter().enumerate() {
            let dependencies = exprs.subgraph([factor]);
            let coordinates: Vec<u32> =
                dependencies.nodes().iter().filter_map(|&node| Some(inputs.index_of(node)? as u32)).collect();
            for &coordinate in &coordinates {
                factors_by_coordinate[coordinate as usize].push(index as u32);
            }
            coordinates_by_factor.push(coordinates);
        }
        let outputs: Vec<Expr> = (factors.iter())
            .map(|factor| match factor.op() {
                Some(Op::LogIndicator) => factor.operand(0),
                Some(Op::LogIndicatorPositive) => factor.operand(0) - STRICT_MARGIN,
                _ => *factor,
            })
            .collect();
        Self {
            interpreter: Program::new(exprs, &spec.inputs, &outputs).into(),
            is_indicator: factors.iter().map(|factor| factor.op().is_some_and(is_indicator_op)).collect(),
            coordinates_by_factor,
            factors_by_coordinate,
        }
    }

    /// The violation of each factor: 0 if it is finite, and otherwise at least 1.
    fn measure_violations(&mut self, point: &[Lanes]) -> Vec<Lanes> {
        let mut violations = vec![Lanes::ZERO; self.is_indicator.len()];
        self.interpreter.run(point, &mut violations);
        for (lanes, &is_indicator) in violations.iter_mut().zip(&self.is_indicator) {
            *lanes = lanes.map(|value| match is_indicator {
                true if value >= 0.0 => 0.0,
                true if value < 0.0 => 2.0 - (1.0 + (-value).ln_1p()).recip(),
                _ => f64::from(!value.is_finite() || is_indicator),
            });
        }
        violations
    }

    /// Each iteration proposes moves that share no factor, and accepts those that do not increase their violation.
    /// Accepting neutral moves lets a violation propagate along a chain of states.
    pub fn repair_point(&mut self, space: &ParameterSpace, point: &mut [Lanes], stream: &mut Stream) {
        let iteration_cost = self.interpreter.cost() + ITERATION_COST_PER_FACTOR * self.is_indicator.len() as f64;
        let iteration_count = (COST_BUDGET / iteration_cost).clamp(MIN_ITERATION_COUNT, MAX_ITERATION_COUNT) as usize;
        let mut violations = self.measure_violations(point);
        for _ in 0..iteration_count {
            let moves = self.propose_moves(space, point, &violations, stream);
            if moves.is_empty() {
                return;
            }
            let mut proposed = point.to_vec();
            moves.iter().for_each(|local_move| local_move.apply_to(&mut proposed));
            let proposed_violations = self.measure_violations(&proposed);
            for local_move in moves {
                let is_discrete = local_move.assignments[0].0 >= space.continuous_count;
                let tolerance = DISCRETE_TEMPERATURE * stream.exponential() * f64::from(is_discrete);
                if local_move.sum_violations(&proposed_violations) <= local_move.sum_violations(&violations) + tolerance
                {
                    local_move.apply_to(point);
                    for &factor in &local_move.affected_factors {
                        violations[factor as usize][local_move.lane] =
                            proposed_violations[factor as usize][local_move.lane];
                    }
                }
            }
        }
    }

    /// Proposes a move for each violated factor in random order, and discards those that overlap an earlier one.
    fn propose_moves(
        &self,
        space: &ParameterSpace,
        point: &[Lanes],
        violations: &[Lanes],
        stream: &mut Stream,
    ) -> Vec<LocalMove> {
        let mut moves = Vec::new();
        for lane in 0..LANES {
            let mut is_affected = vec![false; violations.len()];
            let mut violated_factors: Vec<usize> = (0..violations.len())
                .filter(|&factor| violations[factor][lane] > 0.0 && !self.coordinates_by_factor[factor].is_empty())
                .collect();
            while !violated_factors.is_empty() {
                let factor = violated_factors.swap_remove(stream.below(violated_factors.len()));
                let coordinates = &self.coordinates_by_factor[factor];
                let coordinate = coordinates[stream.below(coordinates.len())] as usize;
                let assignments = perturb_coordinate(space, coordinate, point, lane, stream);
                let mut affected_factors: Vec<u32> =
                    assignments.iter().flat_map(|&(index, _)| &self.factors_by_coordinate[index]).copied().collect();
                affected_factors.sort_unstable();
                affected_factors.dedup();
                if affected_factors.iter().all(|&factor| !is_affected[factor as usize]) {
                    affected_factors.iter().for_each(|&factor| is_affected[factor as usize] = true);
                    moves.push(LocalMove { lane, assignments, affected_factors });
                }
            }
        }
        moves
    }
}

impl LocalMove {
    fn apply_to(&self, point: &mut [Lanes]) {
        for &(coordinate, value) in &self.assignments {
            point[coordinate][self.lane] = value;
        }
    }

    fn sum_violations(&self, violations: &[Lanes]) -> f64 {
        self.affected_factors.iter().map(|&factor| violations[factor as usize][self.lane]).sum()
    }
}

/// A new value for `coordinate`, and for a second coordinate if a sum constraint requires it.
fn perturb_coordinate(
    space: &ParameterSpace,
    coordinate: usize,
    point: &[Lanes],
    lane: usize,
    stream: &mut Stream,
) -> Vec<(usize, f64)> {
    let current = point[coordinate][lane];
    let Some(discrete_index) = coordinate.checked_sub(space.continuous_count) else {
        let step = stream.normal() * (CONTINUOUS_LOG_STEP_SCALE * stream.normal()).exp();
        return vec![(coordinate, if current.is_finite() { current + step } else { step })];
    };
    let (lower, upper) = space.discrete_bounds[discrete_index];
    let step_size = (stream.exponential() * DISCRETE_LOG_STEP_SCALE).exp().floor();
    let is_decrease = current >= upper || (current > lower && stream.uniform() < 0.5);
    let proposed = (current + if is_decrease { -step_size } else { step_size }).max(lower).min(upper);
    let Some(members) = space.sum_constraints.iter().find(|members| members.contains(&coordinate)) else {
        return vec![(coordinate, proposed)];
    };
    let other = members[stream.below(members.len())];
    let (other_lower, other_upper) = space.discrete_bounds[other - space.continuous_count];
    let other_proposed = point[other][lane] - (proposed - current);
    if other != coordinate && (other_lower..=other_upper).contains(&other_proposed) {
        vec![(coordinate, proposed), (other, other_proposed)]
    } else {
        vec![(coordinate, current)]
    }
}
