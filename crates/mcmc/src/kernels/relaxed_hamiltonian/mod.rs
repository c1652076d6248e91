//! Hamiltonian Monte Carlo on continuous coordinates and counts together.
//!
//! The counts are dequantized within their cell, move under a smooth surrogate of the density, and are rounded. That
//! move is reversible for the surrogate, so a second Metropolis test, of the exact density over the surrogate, makes it
//! exact (Liu 2001, section 9.4). The offset within the cell is tilted by the gradient, so that only the curvature
//! causes rejections.

mod boundary;
mod cells;
mod selection;
mod surrogate;

use essaim_math::{Lanes, Mask, Stream, columns};
use essaim_target::{SmoothCount, Target};
use serde::{Deserialize, Serialize};

use self::boundary::{compute_extension_log_mass, draw_extended};
use self::cells::Cells;
use self::surrogate::Surrogate;
use super::hamiltonian::Hamiltonian;
use crate::cache::Cache;
use crate::{AdaptationWindow, ChainState, KernelStats, Transition};

/// The formulas of a tilt cancel below this magnitude.
const MIN_TILT: f64 = 1e-4;
/// The cost of dequantizing and rounding one count.
const COST_PER_COUNT: f64 = 150.0;

/// Updates continuous coordinates and counts jointly. It must share a sweep with other kernels for both, since it
/// cannot leave the states at which its surrogate is poor.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RelaxedHamiltonian {
    hamiltonian: Hamiltonian,
    /// Those of the exact target, in ascending order.
    coordinates: Vec<usize>,
    /// The coordinate and the bounds of each count, in the order of `cells`.
    counts: Vec<(usize, (f64, f64))>,
    cells: Cells,
    /// Since the last window began, the numbers of trajectories that the surrogate accepted and that the target did.
    acceptance_counts: [usize; 2],
    #[serde(skip)]
    surrogate: Cache<Surrogate>,
}

/// The distribution of the offsets within a cell: independent, and proportional to exp(tilt × offset) on (−½, ½).
struct OffsetDistribution {
    tilts: Vec<Lanes>,
    /// The integral of exp(−|tilt| × distance) over the unit interval, times |tilt|.
    masses: Vec<Lanes>,
}

impl OffsetDistribution {
    fn new(gradient: &[Lanes]) -> Self {
        let to_tilt = |derivative: f64| if derivative.abs() > MIN_TILT { derivative } else { MIN_TILT };
        let tilts: Vec<Lanes> = gradient.iter().map(|derivatives| derivatives.map(to_tilt)).collect();
        let mut masses: Vec<Lanes> = tilts.iter().map(|tilts| -tilts.map(f64::abs)).collect();
        columns::exp(&mut masses);
        masses.iter_mut().for_each(|mass| *mass = -*mass + 1.0);
        Self { tilts, masses }
    }

    fn draw_offsets(&self, stream: &mut Stream) -> Vec<Lanes> {
        let mut offsets: Vec<Lanes> =
            self.masses.iter().map(|masses| masses.map(|mass| 1.0 - mass * stream.uniform())).collect();
        columns::ln(&mut offsets);
        for (offset, &tilts) in offsets.iter_mut().zip(&self.tilts) {
            *offset = *offset / tilts + tilts.map(|tilt| 0.5_f64.copysign(tilt));
        }
        offsets
    }

    fn compute_log_density(&self, offsets: &[Lanes]) -> Lanes {
        let mut log_peaks: Vec<Lanes> =
            self.tilts.iter().zip(&self.masses).map(|(tilts, &masses)| tilts.map(f64::abs) / masses).collect();
        columns::ln(&mut log_peaks);
        let terms = self.tilts.iter().zip(offsets).zip(log_peaks);
        terms.fold(Lanes::ZERO, |sum, ((&tilts, &offset), log_peak)| {
            sum + log_peak + tilts * offset - tilts.map(f64::abs) * 0.5
        })
    }
}

/// An integer point, in the coordinates of the surrogate.
struct CellCenter {
    point: Vec<Lanes>,
    offset_distribution: OffsetDistribution,
    /// The log probability of its extensions beyond the bounds, given the counts.
    extension_log_mass: Lanes,
}

impl RelaxedHamiltonian {
    /// A kernel for the `continuous` coordinates and some counts, if the target has any that can be relaxed. `points`
    /// are recent states of the chains. The counts add about `max_error_variance` to the variance of the second test.
    pub fn try_new(
        target: &dyn Target,
        continuous: &[usize],
        points: &[Vec<Lanes>],
        max_error_variance: f64,
        stats: &mut KernelStats,
    ) -> Option<Self> {
        let (counts, cells) = selection::select_counts(target, points, max_error_variance, stats)?;
        let surrogate = Surrogate::new(target, counts.clone(), cells.clone())?;
        let cell_coordinates = target.space().continuous_count..surrogate.space().continuous_count;
        let mut coordinates: Vec<usize> =
            continuous.iter().copied().chain(counts.iter().map(|count| count.coordinate)).collect();
        coordinates.sort_unstable();
        let moved = continuous.iter().copied().chain(cell_coordinates).collect();
        Some(Self {
            hamiltonian: Hamiltonian::with_adapted_length(surrogate.space(), moved),
            coordinates,
            counts: counts.iter().map(|count| (count.coordinate, count.bounds)).collect(),
            cells,
            acceptance_counts: [0; 2],
            surrogate: Cache(Some(surrogate)),
        })
    }

    /// The fraction of the surrogate's moves that passed the second test, since the last window began.
    pub fn compute_rounding_acceptance(&self) -> f64 {
        self.acceptance_counts[1] as f64 / self.acceptance_counts[0].max(1) as f64
    }

    /// Takes the surrogate out of its cache, conditioned on the other discrete coordinates of `point`.
    fn take_surrogate(&mut self, target: &dyn Target, point: &[Lanes]) -> Surrogate {
        let mut surrogate = self.surrogate.0.take().unwrap_or_else(|| {
            let counts = self.counts.iter().map(|&(coordinate, bounds)| SmoothCount { coordinate, bounds }).collect();
            Surrogate::new(target, counts, self.cells.clone()).expect("the kernel was built for this target")
        });
        surrogate.condition_on(point);
        surrogate
    }

    /// `point` has the continuous coordinates, then the extended counts.
    fn locate_center(&self, mut point: Vec<Lanes>, surrogate: &mut Surrogate, stats: &mut KernelStats) -> CellCenter {
        let continuous_count = point.len() - self.counts.len();
        let mut extension_log_mass = Lanes::ZERO;
        for (extended, &(_, bounds)) in point[continuous_count..].iter().zip(&self.counts) {
            extension_log_mass = extension_log_mass + extended.map(|value| compute_extension_log_mass(value, bounds));
        }
        self.cells.convert_from_counts(&mut point[continuous_count..]);
        let mut gradient = point.clone();
        surrogate.log_density_and_gradient(&point, &mut gradient);
        stats.count_gradients(surrogate, 1);
        CellCenter {
            point,
            offset_distribution: OffsetDistribution::new(&gradient[continuous_count..]),
            extension_log_mass,
        }
    }

    /// Returns chains of the surrogate in the cell of `state`, and the log density of their position within it. That is
    /// NaN in a lane where the surrogate is not finite, which is moved to the center.
    fn dequantize_state(
        &self,
        state: &mut ChainState,
        surrogate: &mut Surrogate,
        stats: &mut KernelStats,
    ) -> (ChainState, Lanes) {
        let continuous_count = surrogate.space().continuous_count - self.counts.len();
        let mut point = state.point[..continuous_count].to_vec();
        for &(coordinate, bounds) in &self.counts {
            point.push(state.point[coordinate].map(|count| draw_extended(count, bounds, &mut state.stream)));
        }
        let center = self.locate_center(point, surrogate, stats);
        let offsets = center.offset_distribution.draw_offsets(&mut state.stream);
        let log_density = center.extension_log_mass + center.offset_distribution.compute_log_density(&offsets);
        let mut relaxed = ChainState::new(center.point.clone(), state.stream.split());
        columns::add_scaled(&mut relaxed.point[continuous_count..], Lanes::splat(1.0), &offsets);
        relaxed.get_gradient(surrogate, stats);
        let is_finite = relaxed.get_log_density(surrogate, stats).mask_where(f64::is_finite);
        if is_finite != Mask::ALL {
            columns::copy_where(&mut relaxed.point, !is_finite, &center.point);
            relaxed.invalidate_cache();
            relaxed.get_gradient(surrogate, stats);
        }
        (relaxed, is_finite.select(log_density, Lanes::splat(f64::NAN)))
    }

    /// Moves `exact_point` to the cell of `point`, and returns the log density of the position within it.
    fn round_point(
        &self,
        point: &[Lanes],
        exact_point: &mut [Lanes],
        surrogate: &mut Surrogate,
        stats: &mut KernelStats,
    ) -> Lanes {
        let continuous_count = point.len() - self.counts.len();
        let mut rounded = point.to_vec();
        self.cells.round_to_counts(&mut rounded[continuous_count..]);
        exact_point[..continuous_count].copy_from_slice(&point[..continuous_count]);
        for (extended, &(coordinate, (lower, upper))) in rounded[continuous_count..].iter().zip(&self.counts) {
            exact_point[coordinate] = extended.map(|value| value.clamp(lower, upper));
        }
        let center = self.locate_center(rounded, surrogate, stats);
        let offsets: Vec<Lanes> =
            (continuous_count..point.len()).map(|index| point[index] - center.point[index]).collect();
        center.extension_log_mass + center.offset_distribution.compute_log_density(&offsets)
    }
}

impl Transition for RelaxedHamiltonian {
    fn name(&self) -> &'static str {
        "relaxed-hmc"
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, is_adapted: bool) -> String {
        let sentence = self.hamiltonian.describe(parameters, is_adapted);
        format!("{sentence} The counts move as real numbers and are rounded, with an exact correction.")
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        // The divergences and undefined proposals of the surrogate say nothing about the posterior, so only its
        // evaluations are counted.
        let mut surrogate_stats = KernelStats { cost: COST_PER_COUNT * self.counts.len() as f64, ..Default::default() };
        let mut surrogate = self.take_surrogate(target, &state.point);
        let (mut relaxed, offset_log_density) = self.dequantize_state(state, &mut surrogate, &mut surrogate_stats);
        let initial_log_density = relaxed.get_log_density(&mut surrogate, stats);
        let initial_log_weight = state.get_log_density(target, stats) + offset_log_density - initial_log_density;

        self.hamiltonian.step(&mut surrogate, &mut relaxed, &mut surrogate_stats);
        let final_log_density = relaxed.get_log_density(&mut surrogate, stats);
        let has_moved = (final_log_density - initial_log_density).mask_where(|change| change != 0.0);

        let mut proposal = state.point.clone();
        let offset_log_density = self.round_point(&relaxed.point, &mut proposal, &mut surrogate, &mut surrogate_stats);
        let log_density = stats.evaluate_log_density(target, &proposal);
        let log_ratio = log_density + offset_log_density - final_log_density - initial_log_weight;
        let is_valid = has_moved & log_ratio.mask_where(f64::is_finite);
        let log_ratio = is_valid.select(log_ratio, Lanes::splat(f64::NEG_INFINITY));
        let accepted = state.apply_metropolis_test(&proposal, log_density, log_ratio, stats);

        self.acceptance_counts[0] += has_moved.count();
        self.acceptance_counts[1] += accepted.count();
        stats.gradient_count += surrogate_stats.gradient_count;
        stats.cost += surrogate_stats.cost;
        self.surrogate.0 = Some(surrogate);
    }

    fn begin_window(
        &mut self,
        window: &AdaptationWindow,
        target: &mut dyn Target,
        state: &mut ChainState,
        stats: &mut KernelStats,
    ) {
        self.acceptance_counts = [0; 2];
        let continuous_count = target.space().continuous_count;
        let is_traced = |coordinate: usize| window.traced_coordinates.binary_search(&coordinate).is_ok();
        let exact_coordinates = (0..continuous_count).chain(self.counts.iter().map(|&(coordinate, _)| coordinate));
        let traced_coordinates: Vec<usize> = exact_coordinates
            .enumerate()
            .filter_map(|(index, coordinate)| is_traced(coordinate).then_some(index))
            .collect();
        let mut surrogate = self.take_surrogate(target, &state.point);
        let (mut relaxed, _) = self.dequantize_state(state, &mut surrogate, stats);
        let window = AdaptationWindow { traced_coordinates: &traced_coordinates, ..*window };
        self.hamiltonian.begin_window(&window, &mut surrogate, &mut relaxed, stats);
        self.surrogate.0 = Some(surrogate);
    }

    fn end_window(&mut self, window: &AdaptationWindow, other_cost: f64, stats: &mut KernelStats) {
        self.hamiltonian.end_window(window, other_cost, stats);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_offsets_from_their_normalized_density() {
        let distribution = OffsetDistribution::new(&[Lanes([-30.0, -2.0, -0.1, 0.0, 1e-3, 0.5, 3.0, 30.0])]);
        let (mut mass, mut mean, mut sample_mean, mut stream) = (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO, Stream::new(1));
        for offset in (0..10_000).map(|index| (f64::from(index) + 0.5) / 10_000.0 - 0.5) {
            let weight = distribution.compute_log_density(&[Lanes::splat(offset)]).map(f64::exp) / 10_000.0;
            (mass, mean) = (mass + weight, mean + weight * offset);
            sample_mean = sample_mean + distribution.draw_offsets(&mut stream)[0] / 10_000.0;
        }
        for lane in 0..essaim_math::LANES {
            assert!((mass[lane] - 1.0).abs() < 1e-5 && (sample_mean[lane] - mean[lane]).abs() < 0.012, "lane {lane}");
        }
    }
}
