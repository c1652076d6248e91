//! Transfers of one unit between counts under a sum constraint, when each count has a constant factor.

use std::hint::{black_box, select_unpredictable};

use essaim_math::{LANES, Lanes};
use essaim_target::{CountFactors, Target};
use rand::Rng;
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::{ChainState, KernelStats, Transition};

const TRANSFER_COST_PER_LANE: f64 = 4.0;
/// The table is filled from this far below the current value of a count.
const TABLE_FILL_OFFSET: f64 = 3.0;
/// 2⁵². Adding it leaves a nonnegative integer in the low bits, which is cheaper than a saturating cast.
const MANTISSA_SHIFT: f64 = 4_503_599_627_370_496.0;

/// Selects a unit at random and proposes to transfer it to another count, in constant time.
///
/// Let n be a count minus its lower bound and μ its factor, and write r(n) = (n + 1) μ(n + 1) / μ(n). The transfer
/// is accepted with probability min(1, r(n) of the receiver / r(n − 1) of the donor).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnitTransfer {
    constraint_index: usize,
    coordinates: Vec<usize>,
    transfer_count: usize,
    #[serde(skip)]
    table: Cache<Option<RatioTable>>,
}

/// The ratios of one count.
struct RatioRow {
    coordinate: usize,
    lower_bound: f64,
    /// r(n), or NaN where it has not been computed.
    ratios: Vec<f64>,
}

impl RatioRow {
    /// Returns r(n − `offset`) for this value of the count, or NaN if it has not been computed.
    #[inline(always)]
    fn get_ratio(&self, value: f64, offset: usize) -> f64 {
        let unit_count = (value - self.lower_bound + MANTISSA_SHIFT).to_bits() as u32 as usize;
        self.ratios.get(unit_count.wrapping_sub(offset)).copied().unwrap_or(f64::NAN)
    }
}

/// The lazily computed ratios of all counts.
struct RatioTable {
    factors: Box<dyn CountFactors>,
    rows: Vec<RatioRow>,
    upper_bounds: Vec<f64>,
}

impl RatioTable {
    fn new(target: &dyn Target, constraint_index: usize) -> Option<Self> {
        let space = target.space();
        let factors = target.find_count_factors(constraint_index).filter(|factors| factors.are_state_independent())?;
        let build_row = |&coordinate: &usize| {
            let (lower_bound, upper_bound) = space.discrete_bounds[coordinate - space.continuous_count];
            (RatioRow { coordinate, lower_bound, ratios: Vec::new() }, upper_bound)
        };
        let (rows, upper_bounds) = space.sum_constraints[constraint_index].iter().map(build_row).unzip();
        Some(Self { factors, rows, upper_bounds })
    }

    /// Computes the ratios around the counts of `lane`. One evaluation gives eight consecutive values of every factor.
    #[cold]
    fn fill_ratios(&mut self, point: &[Lanes], lane: usize) {
        let get_first_value = |row: &RatioRow| (point[row.coordinate][lane] - TABLE_FILL_OFFSET).max(row.lower_bound);
        let mut grid = point.to_vec();
        for (row, &upper_bound) in self.rows.iter().zip(&self.upper_bounds) {
            grid[row.coordinate] = Lanes::from_fn(|offset| (get_first_value(row) + offset as f64).min(upper_bound));
        }
        let mut log_factors = vec![Lanes::ZERO; self.rows.len()];
        self.factors.log_densities(&grid, &mut log_factors);
        for ((row, log_factor), &upper_bound) in self.rows.iter_mut().zip(log_factors).zip(&self.upper_bounds) {
            let start = (get_first_value(row) - row.lower_bound) as usize;
            let end = start + LANES - 1;
            row.ratios.resize(row.ratios.len().max(end), f64::NAN);
            for (offset, unit_count) in (start..end).enumerate() {
                let ratio = (unit_count + 1) as f64 * (log_factor[offset + 1] - log_factor[offset]).exp();
                let is_at_upper_bound = row.lower_bound + unit_count as f64 >= upper_bound;
                row.ratios[unit_count] = if is_at_upper_bound || ratio.is_nan() { 0.0 } else { ratio };
            }
        }
    }
}

impl UnitTransfer {
    /// A kernel for one of the target's sum constraints, if its factors are constant and its counts are bounded below.
    pub fn new(target: &dyn Target, constraint_index: usize) -> Option<Self> {
        let table = RatioTable::new(target, constraint_index)?;
        table.rows.iter().all(|row| row.lower_bound.is_finite()).then(|| Self {
            constraint_index,
            coordinates: target.space().sum_constraints[constraint_index].clone(),
            transfer_count: 1,
            table: Cache(Some(Some(table))),
        })
    }

    /// The index of its sum constraint in the target's parameter space.
    pub fn constraint_index(&self) -> usize {
        self.constraint_index
    }

    /// Returns the number of transferable units: the sum of the counts minus their lower bounds.
    pub fn count_units(&self, target: &dyn Target, point: &[Lanes]) -> f64 {
        let space = target.space();
        let get_lower_bound = |coordinate: usize| space.discrete_bounds[coordinate - space.continuous_count].0;
        self.coordinates.iter().map(|&coordinate| point[coordinate][0] - get_lower_bound(coordinate)).sum()
    }

    /// Sets the number of transfers in one iteration. The default is 1.
    pub fn set_transfer_count(&mut self, transfer_count: usize) {
        self.transfer_count = transfer_count.max(1);
    }
}

/// Returns the index of the row that owns each unit in each lane.
fn build_unit_owners(rows: &[RatioRow], point: &[Lanes]) -> Vec<[u32; LANES]> {
    let count_units = |row: &RatioRow, lane: usize| (point[row.coordinate][lane] - row.lower_bound) as usize;
    let mut unit_owners = vec![[0; LANES]; rows.iter().map(|row| count_units(row, 0)).sum()];
    for lane in 0..LANES {
        let owners = rows.iter().zip(0..).flat_map(|(row, index)| std::iter::repeat_n(index, count_units(row, lane)));
        unit_owners.iter_mut().zip(owners).for_each(|(unit, owner)| unit[lane] = owner);
    }
    unit_owners
}

/// Returns a uniform index below `length`, and the random bits that remain.
#[inline(always)]
fn extract_index(bits: u64, length: usize) -> (usize, u64) {
    let product = u128::from(bits) * length as u128;
    ((product >> 64) as usize, product as u64)
}

impl Transition for UnitTransfer {
    fn name(&self) -> &'static str {
        "unit-moves"
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        format!("Unit transfers update {parameters} and keep the known total.")
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        let Some(table) = self.table.get_or_init(|| RatioTable::new(target, self.constraint_index)) else { return };
        state.invalidate_cache();
        if state.unit_owners.len() <= self.constraint_index {
            state.unit_owners.resize(self.constraint_index + 1, Vec::new());
        }
        let (point, owners) = (state.point.as_mut_slice(), &mut state.unit_owners[self.constraint_index]);
        if owners.is_empty() {
            *owners = build_unit_owners(&table.rows, point);
        }
        let owners = owners.as_mut_slice();
        if owners.is_empty() || table.rows.len() < 2 {
            return;
        }
        // Two Poisson counts with one rate accept every transfer, so a constant number of them would fix their parity.
        let transfer_count = if self.transfer_count > 1 { self.transfer_count + state.stream.below(2) } else { 1 };
        let mut stream = state.stream.clone();
        let mut accepted_count = 0_u64;
        for _ in 0..transfer_count {
            for lane in 0..LANES {
                let (unit, bits) = extract_index(stream.next_u64(), owners.len());
                let (other_row, bits) = extract_index(bits, table.rows.len() - 1);
                let uniform = (bits >> (u64::BITS - f64::MANTISSA_DIGITS)) as f64 * (f64::EPSILON / 2.0);
                let donor = owners[unit][lane] as usize;
                let receiver = other_row + usize::from(other_row >= donor);
                let (source, destination) = (table.rows[donor].coordinate, table.rows[receiver].coordinate);
                let (donor_value, receiver_value) = (point[source][lane], point[destination][lane]);
                let get_ratios = |table: &RatioTable| {
                    (table.rows[donor].get_ratio(donor_value, 1), table.rows[receiver].get_ratio(receiver_value, 0))
                };
                let (mut donor_ratio, mut receiver_ratio) = get_ratios(table);
                if donor_ratio.is_nan() || receiver_ratio.is_nan() {
                    table.fill_ratios(point, lane);
                    (donor_ratio, receiver_ratio) = get_ratios(table);
                }
                let is_accepted = uniform * donor_ratio < receiver_ratio;
                owners[unit][lane] = select_unpredictable(is_accepted, receiver, donor) as u32;
                // Without `black_box`, the compiler turns this into an unpredictable branch.
                let amount = f64::from(black_box(i32::from(is_accepted)));
                point[source][lane] = donor_value - amount;
                point[destination][lane] = receiver_value + amount;
                accepted_count += u64::from(is_accepted);
            }
        }
        state.stream = stream;
        stats.proposal_count += (transfer_count * LANES) as u64;
        stats.accepted_count += accepted_count as f64;
        stats.cost += TRANSFER_COST_PER_LANE * (transfer_count * LANES) as f64;
    }
}
