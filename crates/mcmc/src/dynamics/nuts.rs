//! The No-U-Turn sampler (Hoffman and Gelman 2014), with multinomial sampling (Betancourt 2017), in lockstep.
//!
//! Every lane doubles its trajectory at the same time, each in its own direction. A lane that has made a U-turn waits
//! for the others.

use essaim_math::{LANES, Lanes, Mask, columns};

use super::integrator::{Leapfrog, PhasePoint, StepCoefficients, TransitionInfo};
use crate::ChainState;

/// A trajectory has diverged if its energy increases by more than this.
const MAX_ENERGY_ERROR: f64 = 1000.0;
/// Keeps a sum of leaf weights finite.
const MAX_LOG_WEIGHT: f64 = 600.0;
const LEAF_BASE_COST: f64 = 120.0;
const LEAF_COST_PER_COORDINATE: f64 = 10.0;
const ONE: Lanes = Lanes::splat(1.0);

/// Consecutive points of a trajectory. Its two ends are in the order of integration.
#[derive(Default)]
struct Subtree {
    momentum_sum: Vec<Lanes>,
    momenta: [Vec<Lanes>; 2],
    velocities: [Vec<Lanes>; 2],
}

impl Subtree {
    fn set_leaf(&mut self, momentum: &[Lanes], velocity: &[Lanes]) {
        self.momenta.iter_mut().chain([&mut self.momentum_sum]).for_each(|buffer| momentum.clone_into(buffer));
        self.velocities.iter_mut().for_each(|buffer| velocity.clone_into(buffer));
    }

    /// Appends `next`, and returns the lanes with no U-turn: over the union, or over either subtree with the nearest
    /// point of the other. The last two checks detect U-turns between the subtrees.
    fn merge(&mut self, next: &mut Self, are_leaves: bool) -> Mask {
        let check_criterion = |first_velocity: &[Lanes], last_velocity: &[Lanes], sum: &[Lanes], addend: &[Lanes]| {
            let is_aligned =
                |velocity| Lanes::ZERO.simd_lt(columns::dot(velocity, sum) + columns::dot(velocity, addend));
            is_aligned(first_velocity) & is_aligned(last_velocity)
        };
        let ([first, last], [next_first, next_last]) = (&self.velocities, &next.velocities);
        let mut lanes = check_criterion(first, next_last, &self.momentum_sum, &next.momentum_sum);
        if !are_leaves {
            lanes = lanes & check_criterion(first, next_first, &self.momentum_sum, &next.momenta[0]);
            lanes = lanes & check_criterion(last, next_last, &next.momentum_sum, &self.momenta[1]);
        }
        columns::add_scaled(&mut self.momentum_sum, ONE, &next.momentum_sum);
        std::mem::swap(&mut self.momenta[1], &mut next.momenta[1]);
        std::mem::swap(&mut self.velocities[1], &mut next.velocities[1]);
        lanes
    }
}

fn swap_where(lanes: Mask, [first, second]: &mut [Vec<Lanes>; 2], scratch: &mut Vec<Lanes>) {
    scratch.clone_from(first);
    columns::copy_where(first, lanes, second);
    columns::copy_where(second, lanes, scratch);
}

/// The buffers of NUTS.
#[derive(Default)]
pub struct NutsTree {
    /// The end that is being extended.
    head: PhasePoint,
    tail: PhasePoint,
    candidate: PhasePoint,
    /// A stack: the trajectory so far, then the complete subtrees of the current doubling, largest first.
    subtrees: Vec<Subtree>,
    scratch: Vec<Lanes>,
}

impl NutsTree {
    pub fn apply_transition(
        &mut self,
        leapfrog: &mut Leapfrog,
        state: &mut ChainState,
        step_size: f64,
        step_factors: Lanes,
        max_depth: u32,
    ) -> TransitionInfo {
        self.head.load_state(state);
        let kinetic_energy =
            leapfrog.metric.draw_momentum(&mut self.head.momentum, &mut state.stream, leapfrog.scratch);
        let initial_energy = kinetic_energy - self.head.log_density;
        self.tail.copy_from(&self.head);
        self.candidate.copy_from(&self.head);
        self.subtrees.resize_with(self.subtrees.len().max(max_depth as usize + 2), Subtree::default);
        self.store_leaf(0, leapfrog);

        let mut info = TransitionInfo::default();
        let (mut active, mut direction, mut tree_weight, mut leaf_counts) = (Mask::ALL, ONE, ONE, Lanes::ZERO);
        for depth in 0..max_depth {
            let reversed = Mask(state.stream.below(1 << LANES) as u8);
            direction = reversed.select(-direction, direction);
            self.swap_ends(reversed);
            let mut subtree_weight = Lanes::ZERO;
            let mut stack_top = 0;
            for leaf_number in 1..=1_usize << depth {
                // Inactive lanes take steps of 0, so that they cannot reach values at which evaluation is slow.
                let factors = active.select(step_factors * direction, Lanes::ZERO);
                let coefficients = StepCoefficients::new(step_size, factors, leapfrog.scheme);
                let result = leapfrog.integrate(&mut self.head, coefficients, 1, |_, _| {});
                let energy_error = result.energy - initial_energy;
                let mut leaf_weight = [(-energy_error).map(|log_weight| log_weight.min(MAX_LOG_WEIGHT))];
                columns::exp(&mut leaf_weight);
                let leaf_weight = active.select(leaf_weight[0], Lanes::ZERO);
                let failed = active & energy_error.mask_where(|error| error > MAX_ENERGY_ERROR);
                info.acceptance = info.acceptance + leaf_weight.map(|weight| weight.min(1.0));
                info.out_of_support = info.out_of_support | (failed & result.out_of_support);
                info.diverged = info.diverged | (failed & !result.out_of_support);
                info.step_count += 1;
                leapfrog.stats.undefined_count += (active & result.undefined).count() as u64;
                leaf_counts = leaf_counts + (active & !result.out_of_support).select(ONE, Lanes::ZERO);
                active = active & !failed;

                subtree_weight = subtree_weight + leaf_weight;
                let selected = subtree_weight.map(|weight| weight * state.stream.uniform()).simd_lt(leaf_weight);
                self.candidate.copy_where(selected, &self.head);
                stack_top += 1;
                self.store_leaf(stack_top, leapfrog);
                for merge_index in 0..leaf_number.trailing_zeros() {
                    active = active & self.merge_subtrees(stack_top, merge_index == 0);
                    stack_top -= 1;
                }
                if !active.any() {
                    break;
                }
            }
            // Biased progressive sampling favors the new subtree, and still leaves the target invariant.
            let accepted = active & tree_weight.map(|weight| weight * state.stream.uniform()).simd_lt(subtree_weight);
            self.candidate.accept_into(accepted, state);
            info.accepted = info.accepted | accepted;
            tree_weight = tree_weight + subtree_weight;
            if active.any() {
                active = active & self.merge_subtrees(1, depth == 0);
            }
            if !active.any() {
                break;
            }
        }
        info.acceptance = info.acceptance / leaf_counts.map(|leaf_count| leaf_count.max(1.0));
        // A support boundary only ends a tree. It shows that the step size is too large only if the first step crosses it.
        info.out_of_support = info.out_of_support & leaf_counts.mask_where(|leaf_count| leaf_count == 0.0);
        let leaf_cost = LEAF_BASE_COST + LEAF_COST_PER_COORDINATE * leapfrog.metric.dimension() as f64;
        leapfrog.stats.proposal_count += LANES as u64;
        leapfrog.stats.accepted_count += info.acceptance.sum();
        leapfrog.stats.cost += info.step_count as f64 * leaf_cost;
        info
    }

    /// Makes the head the only point of the subtree at `index`.
    fn store_leaf(&mut self, index: usize, leapfrog: &mut Leapfrog) {
        let velocity = leapfrog.metric.compute_velocity(&self.head.momentum, leapfrog.scratch);
        self.subtrees[index].set_leaf(&self.head.momentum, velocity);
    }

    /// Merges the subtree at `index` into the one before it.
    fn merge_subtrees(&mut self, index: usize, are_leaves: bool) -> Mask {
        let (earlier, later) = self.subtrees.split_at_mut(index);
        earlier[index - 1].merge(&mut later[0], are_leaves)
    }

    /// Swaps the head and the tail in `lanes`. It overwrites the candidate.
    fn swap_ends(&mut self, lanes: Mask) {
        self.candidate.copy_where(lanes, &self.head);
        self.head.copy_where(lanes, &self.tail);
        self.tail.copy_where(lanes, &self.candidate);
        swap_where(lanes, &mut self.subtrees[0].momenta, &mut self.scratch);
        swap_where(lanes, &mut self.subtrees[0].velocities, &mut self.scratch);
    }
}
