//! Single-site Metropolis steps. One evaluation serves a class of conditionally independent coordinates.

use essaim_math::{LANES, Lanes, Mask, Stream};
use essaim_target::{SitePartition, Target};
use serde::{Deserialize, Serialize};

use crate::adaptation::robbins_monro::RobbinsMonro;
use crate::cache::Cache;
use crate::domain::{Domain, MAX_EXACT_INTEGER, MIN_INTEGER_SCALE, draw_integer_step};
use crate::{AdaptationWindow, ChainState, KernelStats, Transition};

/// The optimal acceptance rate of a random walk in one dimension.
const TARGET_ACCEPTANCE: f64 = 0.44;
/// The probability that a bounded integer is proposed uniformly, so that it can move between modes.
const UNIFORM_PROPOSAL_PROBABILITY: f64 = 0.15;
/// The probability that a binary coordinate is not flipped. Without it, two equally likely values are periodic.
const BINARY_HOLD_PROBABILITY: f64 = 0.25;
const INITIAL_STEP_COUNT: usize = 3;
const MIN_STEP_COUNT: usize = 2;
const MAX_STEP_COUNT: usize = 8;
/// The cost of an adapted number of steps, as a fraction of the cost of the other kernels.
const RELATIVE_COST_BUDGET: f64 = 0.5;
const PROPOSAL_COST_PER_SITE: f64 = 40.0;
/// The cost of a proposal and its Metropolis test.
const STEP_COST_PER_SITE: f64 = 65.0;

/// A random-walk Metropolis step for each coordinate, with a separate scale.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SingleSiteMetropolis {
    coordinates: Vec<usize>,
    /// In the order of the sites of `partition`.
    scales: Vec<RobbinsMonro>,
    step_count: usize,
    is_step_count_adaptive: bool,
    is_adapting: bool,
    #[serde(skip)]
    partition: Cache<SitePartition>,
    #[serde(skip)]
    buffers: [Vec<Lanes>; 3],
    #[serde(skip)]
    in_bounds: Vec<Mask>,
}

impl SingleSiteMetropolis {
    pub(crate) const NAME: &str = "one-at-a-time";

    /// A kernel with one step for each coordinate in each iteration.
    pub fn new(coordinates: Vec<usize>) -> Self {
        Self {
            scales: vec![RobbinsMonro::new(1.0); coordinates.len()],
            coordinates,
            step_count: 1,
            is_step_count_adaptive: false,
            is_adapting: false,
            partition: Cache::default(),
            buffers: Default::default(),
            in_bounds: Vec::new(),
        }
    }

    /// A kernel with as many steps in each iteration as are cheap relative to the rest of the sweep.
    pub fn with_adapted_step_count(coordinates: Vec<usize>) -> Self {
        Self { step_count: INITIAL_STEP_COUNT, is_step_count_adaptive: true, ..Self::new(coordinates) }
    }
}

/// Draws from a symmetric proposal.
fn draw_proposal(current: Lanes, domain: Domain, scale: f64, stream: &mut Stream) -> Lanes {
    let width = domain.max - domain.min;
    current.map(|value| {
        if !domain.is_integer {
            value + scale * stream.normal()
        } else if width == 1.0 {
            if stream.uniform() < BINARY_HOLD_PROBABILITY { value } else { domain.min + domain.max - value }
        } else if width < MAX_EXACT_INTEGER && stream.uniform() < UNIFORM_PROPOSAL_PROBABILITY {
            domain.min + stream.below(width as usize + 1) as f64
        } else {
            value + draw_integer_step(scale, stream)
        }
    })
}

fn adapt_scale(scale: &mut RobbinsMonro, domain: Domain, accepted: Mask) {
    let acceptance = accepted.count() as f64 / LANES as f64;
    if domain.is_integer {
        scale.update(acceptance - TARGET_ACCEPTANCE * (1.0 - UNIFORM_PROPOSAL_PROBABILITY));
        scale.value = scale.value.min(domain.max - domain.min).max(MIN_INTEGER_SCALE);
    } else {
        scale.update(acceptance - TARGET_ACCEPTANCE);
    }
}

fn select_step_count(step_cost: f64, other_cost: f64) -> usize {
    ((RELATIVE_COST_BUDGET * other_cost / step_cost) as usize).clamp(MIN_STEP_COUNT, MAX_STEP_COUNT)
}

impl Transition for SingleSiteMetropolis {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        format!("Metropolis steps with tuned scales update {parameters}, one at a time.")
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        let (space, mut remaining_scales) = (target.space(), self.scales.as_mut_slice());
        let partition = self.partition.get_or_init(|| target.partition_varying_sites(&self.coordinates));
        if let Some(invariants) = &mut partition.invariants {
            invariants.append_values(&mut state.point);
            stats.cost += invariants.cost();
        }
        for class in &mut partition.classes {
            let site_count = class.coordinates().len();
            let scales = remaining_scales.split_off_mut(..site_count).unwrap_or_default();
            self.buffers.iter_mut().for_each(|buffer| buffer.resize(site_count, Lanes::ZERO));
            self.in_bounds.resize(site_count, Mask::ALL);
            let [current_values, current_log_densities, proposed_log_densities] = &mut self.buffers;
            class.log_densities(&state.point, current_log_densities);
            stats.count_density(class.cost());
            for _ in 0..self.step_count {
                for (site, &coordinate) in class.coordinates().iter().enumerate() {
                    let (domain, current) = (Domain::new(space, coordinate), state.point[coordinate]);
                    let proposed = draw_proposal(current, domain, scales[site].value, &mut state.stream);
                    current_values[site] = current;
                    self.in_bounds[site] = domain.contains(proposed);
                    state.point[coordinate] = self.in_bounds[site].select(proposed, current);
                }
                class.log_densities(&state.point, proposed_log_densities);
                stats.count_density(class.cost() + PROPOSAL_COST_PER_SITE * site_count as f64);
                for (site, &coordinate) in class.coordinates().iter().enumerate() {
                    let (current, proposed) = (current_log_densities[site], proposed_log_densities[site]);
                    let log_ratio = self.in_bounds[site].select(proposed - current, Lanes::splat(f64::NEG_INFINITY));
                    let accepted = stats.accept_or_reject(log_ratio, &mut state.stream);
                    state.point[coordinate] = accepted.select(state.point[coordinate], current_values[site]);
                    current_log_densities[site] = accepted.select(proposed, current);
                    if self.is_adapting {
                        adapt_scale(&mut scales[site], Domain::new(space, coordinate), accepted);
                    }
                }
            }
        }
        state.point.truncate(space.dimension());
        state.invalidate_cache();
    }

    fn begin_window(&mut self, _: &AdaptationWindow, _: &mut dyn Target, _: &mut ChainState, _: &mut KernelStats) {
        self.is_adapting = true;
        self.scales.iter_mut().for_each(RobbinsMonro::increase_gain);
    }

    fn end_window(&mut self, _: &AdaptationWindow, other_cost: f64, _: &mut KernelStats) {
        self.is_adapting = false;
        if self.is_step_count_adaptive
            && let Some(SitePartition { classes, .. }) = &self.partition.0
        {
            let class_costs =
                classes.iter().map(|class| class.cost() + STEP_COST_PER_SITE * class.coordinates().len() as f64);
            self.step_count = select_step_count(class_costs.sum(), other_cost);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scales_step_count_with_cost_of_other_kernels() {
        assert_eq!([0.0, 1000.0, 1e9].map(|other_cost| select_step_count(100.0, other_cost)), [2, 5, 8]);
    }

    #[test]
    fn bounds_scale_of_integer_coordinate() {
        for (accepted, expected) in [(Mask::ALL, 5.0), (Mask::NONE, MIN_INTEGER_SCALE)] {
            let mut scale = RobbinsMonro::new(1.0);
            (0..20).for_each(|_| adapt_scale(&mut scale, Domain { min: 1.0, max: 6.0, is_integer: true }, accepted));
            assert_eq!(scale.value, expected);
        }
    }
}
