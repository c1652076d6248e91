//! Transfers of any size between pairs of counts under a sum constraint.

use essaim_math::{LANES, Lanes, Mask};
use essaim_target::{CountFactors, Target};
use rand::seq::SliceRandom;
use serde::{Deserialize, Serialize};

use crate::adaptation::robbins_monro::RobbinsMonro;
use crate::cache::Cache;
use crate::domain::{Domain, MAX_EXACT_INTEGER, MIN_INTEGER_SCALE, draw_integer_step};
use crate::{AdaptationWindow, ChainState, KernelStats, Transition};

const PAIRINGS_PER_ITERATION: usize = 4;
const TARGET_ACCEPTANCE: f64 = 0.4;
const FACTOR_COST: f64 = 50.0;

/// Pairs the counts of one sum constraint at random, and proposes a transfer of an adapted size within each pair.
///
/// If the density has a separate factor for each count, even one that depends on other parameters, one evaluation
/// serves all pairs. Otherwise each pair needs an evaluation of the full density.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PairExchange {
    constraint_index: usize,
    coordinates: Vec<usize>,
    scales: Vec<RobbinsMonro>,
    is_adapting: bool,
    #[serde(skip)]
    factors: Cache<Option<Box<dyn CountFactors>>>,
    #[serde(skip)]
    permutation: Vec<usize>,
    /// For each pair, the amount and the lanes in which both counts stay in bounds.
    #[serde(skip)]
    proposals: Vec<(Lanes, Mask)>,
    /// The current and the proposed values of each factor. Without factors, the first element is the full log density.
    #[serde(skip)]
    log_factors: [Vec<Lanes>; 2],
}

impl PairExchange {
    /// A kernel for the counts of one of the target's sum constraints.
    pub fn new(target: &dyn Target, constraint_index: usize) -> Self {
        let coordinates = target.space().sum_constraints[constraint_index].clone();
        Self {
            constraint_index,
            scales: vec![RobbinsMonro::new(1.0); coordinates.len()],
            coordinates,
            is_adapting: false,
            factors: Cache::default(),
            permutation: Vec::new(),
            proposals: Vec::new(),
            log_factors: Default::default(),
        }
    }
}

fn transfer_amount(point: &mut [Lanes], [receiver, donor]: [usize; 2], lanes: Mask, amount: Lanes) {
    let amount = lanes.select(amount, Lanes::ZERO);
    point[receiver] = point[receiver] + amount;
    point[donor] = point[donor] - amount;
}

/// Adapts the smaller scale of a pair, which is the one that its proposal used.
fn adapt_smaller_scale(scales: &mut [RobbinsMonro], [first, second]: [usize; 2], accepted: Mask) {
    let smaller = if scales[first].value <= scales[second].value { first } else { second };
    let scale = &mut scales[smaller];
    scale.update(accepted.count() as f64 / LANES as f64 - TARGET_ACCEPTANCE);
    scale.value = scale.value.clamp(MIN_INTEGER_SCALE, MAX_EXACT_INTEGER);
}

impl Transition for PairExchange {
    fn name(&self) -> &'static str {
        "trades"
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        format!("Exchanges between random pairs update {parameters} and keep the known total.")
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        let (dimension, coordinates) = (self.coordinates.len(), &self.coordinates);
        let factors = self.factors.get_or_init(|| target.find_count_factors(self.constraint_index));
        let is_factorized = factors.is_some();
        let mut evaluate = |target: &mut dyn Target,
                            point: &[Lanes],
                            log_factors: &mut [Lanes],
                            stats: &mut KernelStats| match factors {
            Some(factors) => {
                factors.log_densities(point, log_factors);
                stats.count_density(FACTOR_COST * dimension as f64);
            }
            None => log_factors[0] = stats.evaluate_log_density(target, point),
        };
        self.log_factors.iter_mut().for_each(|buffer| buffer.resize(dimension, Lanes::ZERO));
        let [current, proposed] = &mut self.log_factors;
        evaluate(target, &state.point, current, stats);
        self.permutation.clear();
        self.permutation.extend(0..dimension);

        let pairs_per_evaluation = if is_factorized { dimension } else { 1 };
        for _ in 0..PAIRINGS_PER_ITERATION {
            self.permutation.shuffle(&mut state.stream);
            for pairs in self.permutation.as_chunks::<2>().0.chunks(pairs_per_evaluation) {
                self.proposals.clear();
                for &[first, second] in pairs {
                    let scale = self.scales[first].value.min(self.scales[second].value);
                    let amount = Lanes::from_fn(|_| draw_integer_step(scale, &mut state.stream));
                    let (receiver, donor) = (coordinates[first], coordinates[second]);
                    let in_bounds = Domain::new(target.space(), receiver).contains(state.point[receiver] + amount)
                        & Domain::new(target.space(), donor).contains(state.point[donor] - amount);
                    transfer_amount(&mut state.point, [receiver, donor], in_bounds, amount);
                    self.proposals.push((amount, in_bounds));
                }
                evaluate(target, &state.point, proposed, stats);
                for (pair, &(amount, in_bounds)) in pairs.iter().zip(&self.proposals) {
                    let changed_factors: &[usize] = if is_factorized { pair } else { &[0] };
                    let difference = changed_factors
                        .iter()
                        .fold(Lanes::ZERO, |sum, &index| sum + (proposed[index] - current[index]));
                    let log_ratio = in_bounds.select(difference, Lanes::splat(f64::NEG_INFINITY));
                    let accepted = stats.accept_or_reject(log_ratio, &mut state.stream);
                    transfer_amount(
                        &mut state.point,
                        pair.map(|index| coordinates[index]),
                        in_bounds & !accepted,
                        -amount,
                    );
                    for &index in changed_factors {
                        current[index] = accepted.select(proposed[index], current[index]);
                    }
                    if self.is_adapting {
                        adapt_smaller_scale(&mut self.scales, *pair, accepted);
                    }
                }
            }
        }
        state.invalidate_cache();
    }

    fn begin_window(&mut self, _: &AdaptationWindow, _: &mut dyn Target, _: &mut ChainState, _: &mut KernelStats) {
        self.is_adapting = true;
        self.scales.iter_mut().for_each(RobbinsMonro::increase_gain);
    }

    fn end_window(&mut self, _: &AdaptationWindow, _: f64, _: &mut KernelStats) {
        self.is_adapting = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adapts_only_smaller_scale_of_pair() {
        let mut scales = [RobbinsMonro::new(9.0), RobbinsMonro::new(1.0)];
        adapt_smaller_scale(&mut scales, [0, 1], Mask::NONE);
        assert_eq!(scales.map(|scale| scale.value), [9.0, MIN_INTEGER_SCALE]);
    }
}
