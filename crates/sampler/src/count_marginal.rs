//! The exact marginal distribution of one count under a sum constraint.

use essaim_math::{LANES, Lanes, Stream};
use essaim_target::Target;

use crate::initialization::find_initial_points;
use crate::names::CoordinateNames;
use crate::thresholds::marginal;

/// The probability mass function of a count.
#[derive(Clone, Debug, PartialEq)]
pub struct CountPmf {
    /// The smallest value.
    pub min_value: f64,
    /// The probabilities of consecutive values from `min_value`.
    pub probabilities: Vec<f64>,
}

impl CountPmf {
    /// Trims negligible tails, and normalizes.
    fn from_masses(min_value: f64, masses: &[f64]) -> Option<Self> {
        let cutoff = marginal::MIN_RELATIVE_PROBABILITY * masses.iter().copied().fold(0.0, f64::max);
        let first = masses.iter().position(|&mass| mass > cutoff)?;
        let last = masses.iter().rposition(|&mass| mass > cutoff)?;
        let sum: f64 = masses[first..=last].iter().sum();
        let probabilities = masses[first..=last].iter().map(|mass| mass / sum).collect();
        Some(Self { min_value: min_value + first as f64, probabilities })
    }

    /// The distribution proportional to exp(`log_masses[n]` + `tilt` × n).
    fn from_tilted_log_masses(log_masses: &[f64], tilt: f64) -> Option<Self> {
        let tilted = log_masses.iter().enumerate().map(|(value, log_mass)| log_mass + tilt * value as f64);
        let max = tilted.clone().fold(f64::NEG_INFINITY, f64::max);
        let exponentiate =
            |log_mass: f64| if log_mass > marginal::MIN_RELATIVE_LOG_MASS { log_mass.exp() } else { 0.0 };
        let masses: Vec<f64> = tilted.map(|log_mass| exponentiate(log_mass - max)).collect();
        Self::from_masses(0.0, &masses)
    }

    fn mean(&self) -> f64 {
        let terms = self.probabilities.iter().enumerate().map(|(offset, probability)| offset as f64 * probability);
        self.min_value + terms.sum::<f64>()
    }

    fn get_probability(&self, value: f64) -> f64 {
        let offset = value - self.min_value;
        if offset < 0.0 { 0.0 } else { self.probabilities.get(offset as usize).copied().unwrap_or(0.0) }
    }

    fn convolve(&self, other: &Self) -> Option<Self> {
        let mut masses = vec![0.0; self.probabilities.len() + other.probabilities.len()];
        for (shift, weight) in other.probabilities.iter().enumerate() {
            for (mass, probability) in masses[shift..].iter_mut().zip(&self.probabilities) {
                *mass += weight * probability;
            }
        }
        Self::from_masses(self.min_value + other.min_value, &masses)
    }
}

/// Returns the exact posterior of the coordinate called `name`, if it is under a sum constraint with constant factors.
pub fn compute_count_marginal(target: &dyn Target, name: &str) -> Option<CountPmf> {
    let (space, names) = (target.space(), CoordinateNames::new(target));
    let [selected] = names.find_matches(name)[..] else { return None };
    let constraint_index = space.sum_constraints.iter().position(|coordinates| coordinates.contains(&selected))?;
    let coordinates = &space.sum_constraints[constraint_index];
    let mut factors = target.find_count_factors(constraint_index).filter(|factors| factors.are_state_independent())?;
    let mut point = find_initial_points(&mut *target.clone_box(), &names, &mut Stream::new(0)).ok()?;
    let get_bounds = |coordinate: usize| space.discrete_bounds[coordinate - space.continuous_count];
    let unit_count: f64 = coordinates.iter().map(|&coordinate| point[coordinate][0] - get_bounds(coordinate).0).sum();
    if !(0.0..=marginal::MAX_TABLE_SIZE).contains(&(unit_count * coordinates.len() as f64)) {
        return None;
    }

    // Each table holds the log factor of one count, from its lower bound.
    let mut tables = vec![Vec::<f64>::new(); coordinates.len()];
    let mut log_factors = vec![Lanes::ZERO; coordinates.len()];
    for offset in (0..=unit_count as usize).step_by(LANES) {
        for &coordinate in coordinates {
            let (lower_bound, upper_bound) = get_bounds(coordinate);
            point[coordinate] = Lanes::from_fn(|lane| (lower_bound + (offset + lane) as f64).min(upper_bound));
        }
        factors.log_densities(&point, &mut log_factors);
        for ((table, log_factor), &coordinate) in tables.iter_mut().zip(&log_factors).zip(coordinates) {
            let (lower_bound, upper_bound) = get_bounds(coordinate);
            let table_length = (upper_bound - lower_bound).min(unit_count) as usize + 1;
            table.extend(log_factor.0.iter().take(table_length.saturating_sub(offset)));
        }
    }

    let mut pmfs = tilt_to_sum(unit_count, &tables)?;
    let selected_pmf = pmfs.swap_remove(coordinates.iter().position(|&coordinate| coordinate == selected)?);
    let zero = CountPmf { min_value: 0.0, probabilities: vec![1.0] };
    let remainder_pmf = pmfs.iter().try_fold(zero, |sum, pmf| sum.convolve(pmf))?;
    let compute_joint_mass = |(offset, probability): (usize, &f64)| {
        probability * remainder_pmf.get_probability(unit_count - selected_pmf.min_value - offset as f64)
    };
    let masses: Vec<f64> = selected_pmf.probabilities.iter().enumerate().map(compute_joint_mass).collect();
    CountPmf::from_masses(get_bounds(selected).0 + selected_pmf.min_value, &masses)
}

/// Multiplies each table of log masses by exp(tilt × n), which leaves the distribution given their sum unchanged. The
/// tilt makes `unit_count` the mean of the sum, so that no relevant mass underflows.
fn tilt_to_sum(unit_count: f64, tables: &[Vec<f64>]) -> Option<Vec<CountPmf>> {
    let (mut low, mut high) = (-marginal::MAX_TILT, marginal::MAX_TILT);
    let mut pmfs = Vec::new();
    for _ in 0..marginal::MAX_BISECTION_STEPS {
        let tilt = 0.5 * (low + high);
        pmfs = tables.iter().map(|table| CountPmf::from_tilted_log_masses(table, tilt)).collect::<Option<Vec<_>>>()?;
        let excess = pmfs.iter().map(CountPmf::mean).sum::<f64>() - unit_count;
        if excess.abs() < marginal::MEAN_TOLERANCE {
            break;
        }
        (low, high) = if excess > 0.0 { (low, tilt) } else { (tilt, high) };
    }
    Some(pmfs)
}
