//! The distinct modes that a search has found, and the rules that tell them apart and rank them.

use crate::newton::{KNOWN_MODE_MARGIN, Mode};

const MAX_MODE_COUNT: usize = 48;
/// Runs that do not converge, as on an unbounded density, are interchangeable, so only this many are retained.
const MAX_UNCONVERGED_COUNT: usize = 4;
/// A mode whose log density is this far below the best would have to be implausibly wide to matter.
const NEGLIGIBLE_GAP_BASE: f64 = 25.0;
const NEGLIGIBLE_GAP_PER_COORDINATE: f64 = 3.0;
/// Samplers must visit each mode whose log mass is within this distance of the largest.
const MAX_LOG_MASS_DEFICIT: f64 = 10.0;
/// A mode within this distance changes ordinary estimates by more than their standard errors.
pub const MAJOR_LOG_MASS_DEFICIT: f64 = 5.0;
/// Chains are in separate modes if their means are this many within-chain standard deviations apart.
pub const MIN_MODE_SEPARATION: f64 = 8.0;

/// Whether samplers must visit a region with `log_mass`, given the largest log mass of any region.
pub fn is_mass_significant(log_mass: f64, max_log_mass: f64) -> bool {
    log_mass > max_log_mass - MAX_LOG_MASS_DEFICIT
}

/// Whether a local maximum at `log_density` is too far below `max_log_density` for its volume to compensate.
fn is_density_negligible(log_density: f64, max_log_density: f64, dimension: usize) -> bool {
    log_density < max_log_density - NEGLIGIBLE_GAP_BASE - NEGLIGIBLE_GAP_PER_COORDINATE * dimension as f64
}

pub(super) struct ModeSet {
    /// By descending mass, with unconverged modes last.
    pub modes: Vec<Mode>,
    /// The coordinates of each covariance.
    pub coordinates: Vec<usize>,
    continuous_count: usize,
    /// The largest log density of an optimum that no stored mode explains.
    max_omitted_log_density: f64,
}

impl ModeSet {
    pub fn new(coordinates: Vec<usize>, continuous_count: usize) -> Self {
        Self { modes: Vec::new(), coordinates, continuous_count, max_omitted_log_density: f64::NEG_INFINITY }
    }

    /// Whether an optimizer's result may be a new mode that matters, and so justifies Newton's method.
    pub fn should_refine(&self, point: &[f64], log_density: f64) -> bool {
        let is_negligible = self.modes.iter().any(|mode| {
            mode.has_converged && is_density_negligible(log_density, mode.log_density, self.coordinates.len())
        });
        let is_at_capacity = self.modes.len() == MAX_MODE_COUNT || self.count_unconverged() == MAX_UNCONVERGED_COUNT;
        let is_highest = self.modes.iter().all(|mode| log_density > mode.log_density + KNOWN_MODE_MARGIN);
        !is_negligible && (!is_at_capacity || is_highest) && !self.explains_point(point, log_density)
    }

    /// Whether `log_density` is not much above that of the normal approximation of some known mode.
    pub fn explains_point(&self, point: &[f64], log_density: f64) -> bool {
        let has_same_integers = |mode: &&Mode| mode.point[self.continuous_count..] == point[self.continuous_count..];
        self.modes
            .iter()
            .filter(has_same_integers)
            .any(|mode| mode.explains_point(point, log_density, &self.coordinates))
    }

    /// Inserts `mode` in order, and returns whether it has a major part of the mass. At capacity, the last is dropped.
    pub fn insert_mode(&mut self, mode: Mode) -> bool {
        let is_major = (self.modes.iter())
            .all(|other| mode.has_converged && other.log_mass() < mode.log_mass() + MAJOR_LOG_MASS_DEFICIT);
        self.modes.push(mode);
        self.sort_modes();
        if self.modes.len() > MAX_MODE_COUNT || self.count_unconverged() > MAX_UNCONVERGED_COUNT {
            self.modes.pop();
        }
        is_major
    }

    pub fn sort_modes(&mut self) {
        self.modes.sort_by(Mode::compare_by_mass);
    }

    /// Records an optimizer's result that was not refined.
    pub fn record_omission(&mut self, point: &[f64], log_density: f64) {
        if self.modes.len() == MAX_MODE_COUNT && !self.explains_point(point, log_density) {
            self.max_omitted_log_density = self.max_omitted_log_density.max(log_density);
        }
    }

    /// The modes that samplers must visit. If none converged, it is the first alone.
    pub fn iter_significant(&self) -> impl Iterator<Item = &Mode> {
        let max_log_mass = self.modes.first().map_or(0.0, Mode::log_mass);
        let is_significant =
            move |mode: &&Mode| mode.has_converged && is_mass_significant(mode.log_mass(), max_log_mass);
        self.modes.first().into_iter().chain(self.modes.iter().skip(1).filter(is_significant))
    }

    /// Whether significant modes may have been dropped for lack of capacity.
    pub fn is_saturated(&self) -> bool {
        self.iter_significant().count() + self.count_unconverged() >= MAX_MODE_COUNT
            || self
                .modes
                .first()
                .is_some_and(|best| is_mass_significant(self.max_omitted_log_density, best.log_density))
    }

    fn count_unconverged(&self) -> usize {
        self.modes.iter().filter(|mode| !mode.has_converged).count()
    }
}
