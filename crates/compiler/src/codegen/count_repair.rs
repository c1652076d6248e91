//! Makes a draw of counts feasible by raising them, in time about linear in the model.
//!
//! Forward simulation knows nothing of the data, so a population can die out, or be smaller than the number seen. Each
//! violated linear inequality raises the counts that bound it, which may in turn need larger parents. So a demand
//! travels backwards through a chain of counts.

use std::collections::BinaryHeap;

use essaim_ir::{Expr, ExprGraph, Op};
use essaim_math::{Lanes, Mask};
use essaim_vm::{Interpreter, Program};

use super::TargetSpec;

/// The rounds that raise only the zeros in violated factors. One more raises every zero.
const TARGETED_ROUND_COUNT: usize = 3;
/// A count that is raised exceeds its demand. If it equalled the number seen, say, the probability of detection would
/// tend to 1, and no count could move. A count at a lower bound above 1 is multiplied by this.
const LOWER_BOUND_MULTIPLIER: f64 = 1.5;
/// Inequalities that no counts satisfy could raise one another without end.
const MAX_VISITS_PER_INEQUALITY: usize = 16;

/// `offset` + Σ coefficient × count ≥ 0, with indices into [`CountRepair::counts`].
#[derive(Clone)]
struct Inequality {
    offset: f64,
    terms: Vec<(usize, f64)>,
}

#[derive(Clone)]
struct Count {
    coordinate: usize,
    bounds: (f64, f64),
    /// The inequalities that it enters.
    inequalities: Vec<usize>,
}

#[derive(Clone)]
pub struct CountRepair {
    counts: Vec<Count>,
    /// In the order of their last counts.
    inequalities: Vec<Inequality>,
    /// The graph from the counts, which are its first nodes, to the factors: the operands of each other node.
    operands: Vec<Vec<u32>>,
    /// The node of each factor that depends on a count, and a program for their values.
    factor_nodes: Vec<u32>,
    factors: Interpreter,
}

/// The coordinates that start at 0 and are in no sum constraint.
pub fn select_counts(spec: &TargetSpec) -> Vec<usize> {
    let space = &spec.space;
    let mut is_count: Vec<bool> =
        space.discrete_bounds.iter().map(|&(lower, upper)| 0.0 <= lower && lower < upper).collect();
    space.sum_constraints.iter().flatten().for_each(|coordinate| is_count[coordinate - space.continuous_count] = false);
    (space.continuous_count..)
        .zip(is_count)
        .filter_map(|(coordinate, is_count)| is_count.then_some(coordinate))
        .collect()
}

impl CountRepair {
    pub fn new(exprs: &ExprGraph, spec: &TargetSpec) -> Self {
        let coordinates = select_counts(spec);
        let mut factors = spec.collect_factors(exprs);
        let slice = exprs.slice_between(&spec.collect_inputs(&coordinates), &factors);
        factors.retain(|factor| slice.contains(factor.affine.node));
        let to_inequality = |factor: &Expr| {
            let is_strict = factor.op() == Some(Op::LogIndicatorPositive);
            (is_strict || factor.op() == Some(Op::LogIndicator)).then_some(())?;
            let (offset, summands) = exprs.split_summands([factor.operand(0)]);
            let to_term = |summand: &Expr| {
                let index = slice.index_of(summand.affine.node).filter(|&index| index < coordinates.len())?;
                Some((index, summand.affine.scale))
            };
            let terms = summands.iter().map(to_term).collect::<Option<Vec<_>>>()?;
            Some(Inequality { offset: if is_strict { offset.ceil() - 1.0 } else { offset }, terms })
        };
        let mut inequalities: Vec<Inequality> = factors.iter().filter_map(to_inequality).collect();
        inequalities.sort_by_key(|inequality| inequality.terms.iter().map(|&(count, _)| count).max());
        let to_count = |&coordinate: &usize| Count {
            coordinate,
            bounds: spec.space.discrete_bounds[coordinate - spec.space.continuous_count],
            inequalities: Vec::new(),
        };
        let mut counts: Vec<Count> = coordinates.iter().map(to_count).collect();
        for (index, inequality) in inequalities.iter().enumerate() {
            inequality.terms.iter().for_each(|&(count, _)| counts[count].inequalities.push(index));
        }
        let find_node = |value: &Expr| slice.index_of(value.affine.node).map(|index| index as u32);
        let list_operands = |&node| exprs.node(node).operands().iter().filter_map(find_node).collect();
        Self {
            operands: slice.nodes()[counts.len()..].iter().map(list_operands).collect(),
            factor_nodes: factors.iter().filter_map(find_node).collect(),
            factors: Program::new(exprs, &spec.inputs, &factors).into(),
            counts,
            inequalities,
        }
    }

    /// Changes the counts in `lanes` of `point`. The result may still be infeasible.
    pub fn repair_counts(&mut self, point: &mut [Lanes], lanes: Mask) {
        for &Count { coordinate, bounds: (lower, upper), .. } in
            self.counts.iter().filter(|count| count.bounds.0 != 1.0)
        {
            let at_bound = lanes & point[coordinate].mask_where(|value| value == lower);
            let raised = Lanes::splat((LOWER_BOUND_MULTIPLIER * lower).ceil().min(upper));
            point[coordinate] = at_bound.select(raised, point[coordinate]);
        }
        lanes.lanes().for_each(|lane| self.satisfy_inequalities(point, lane));
        for round in 0..=TARGETED_ROUND_COUNT {
            let mut raised = Mask::NONE;
            let implicated = self.find_implicated_lanes(point);
            let infeasible = implicated.iter().fold(Mask::NONE, |union, &mask| union | mask);
            for (count, implicated) in self.counts.iter().zip(implicated) {
                let candidates = if round < TARGETED_ROUND_COUNT { implicated } else { infeasible };
                let zeros = lanes & candidates & point[count.coordinate].mask_where(|value| value == 0.0);
                point[count.coordinate] = zeros.select(Lanes::splat(1.0), point[count.coordinate]);
                raised = raised | zeros;
            }
            if !raised.any() {
                return;
            }
            raised.lanes().for_each(|lane| self.satisfy_inequalities(point, lane));
        }
    }

    /// For each count, the lanes in which a factor that depends on it is not finite.
    fn find_implicated_lanes(&mut self, point: &[Lanes]) -> Vec<Mask> {
        let mut values = vec![Lanes::ZERO; self.factor_nodes.len()];
        self.factors.run(point, &mut values);
        let mut masks = vec![Mask::NONE; self.counts.len() + self.operands.len()];
        for (&node, value) in self.factor_nodes.iter().zip(values) {
            masks[node as usize] = !value.mask_where(f64::is_finite);
        }
        for (offset, operands) in self.operands.iter().enumerate().rev() {
            let mask = masks[self.counts.len() + offset];
            operands.iter().for_each(|&operand| masks[operand as usize] = masks[operand as usize] | mask);
        }
        masks.truncate(self.counts.len());
        masks
    }

    /// Visits the last violated inequality first, so that each count is raised once for all its descendants.
    fn satisfy_inequalities(&self, point: &mut [Lanes], lane: usize) {
        let mut queue: BinaryHeap<usize> = (0..self.inequalities.len()).collect();
        let mut is_queued = vec![true; self.inequalities.len()];
        for _ in 0..MAX_VISITS_PER_INEQUALITY * self.inequalities.len() {
            let Some(index) = queue.pop() else { return };
            is_queued[index] = false;
            let Inequality { offset, terms } = &self.inequalities[index];
            let evaluate_term = |&(count, scale): &(usize, f64)| scale * point[self.counts[count].coordinate][lane];
            let mut deficit = -terms.iter().map(evaluate_term).sum::<f64>() - offset;
            // The deficit is divided evenly among the counts that can rise. A count falls only if those are at their bounds.
            for (is_raising, is_even) in [(true, true), (true, false), (false, false)] {
                let mut remaining_count = terms.iter().filter(|(_, scale)| (*scale > 0.0) == is_raising).count();
                for &(count, scale) in terms.iter().rev().filter(|(_, scale)| (*scale > 0.0) == is_raising) {
                    if deficit <= 0.0 || deficit.is_nan() {
                        break;
                    }
                    let Count { coordinate, bounds: (lower, upper), ref inequalities } = self.counts[count];
                    let fraction = if is_even { deficit / remaining_count as f64 } else { deficit };
                    let current = point[coordinate][lane];
                    let demand = (current + (fraction / scale.abs()).ceil().copysign(scale)).clamp(lower, upper);
                    // The margin is a Poisson standard deviation, so that it grows slowly along a chain.
                    let value =
                        if is_even { (demand + (demand - 1.0).max(0.0).sqrt().floor()).min(upper) } else { demand };
                    remaining_count -= 1;
                    deficit -= scale * (demand - current);
                    point[coordinate][lane] = value;
                    for &other in inequalities.iter().filter(|&&other| other != index && value != current) {
                        if !std::mem::replace(&mut is_queued[other], true) {
                            queue.push(other);
                        }
                    }
                }
            }
        }
    }
}
