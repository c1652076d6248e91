//! The search for every region with non-negligible mass: multi-start optimization from dispersed points, from the
//! priors and from the likelihood alone, and scans along each coordinate from the best modes.

use essaim_math::matrix::Vector;
use essaim_math::{LANES, Lanes, Mask, Stream, columns};
use essaim_target::Target;

use crate::axis_scan::{Axis, AxisSample};
use crate::dense_scan::PriorGrid;
use crate::hessian::select_dense_coordinates;
use crate::mode_set::ModeSet;
use crate::newton::Mode;
use crate::objective::Objective;
use crate::prior_starts::{self, CoordinatePrior};

/// The dispersion of successive batches of initial points.
const INIT_SCALES: [f64; 4] = [1.0, 2.5, 1.5, 4.0];
const MAX_BATCH_COUNT: usize = 24;
/// The minimum number of batches while the budget lasts, and after it is exhausted.
const MIN_BATCHES_WITHIN_BUDGET: usize = 6;
const MIN_BATCHES_OVER_BUDGET: usize = 2;
const BATCHES_PER_MODE: usize = 2;
/// With discrete coordinates nearly every run finds a new mode, so only this many extend the search.
const MAX_COUNTED_DISCRETE_MODES: usize = 2;
/// The search is truncated if one of this many final batches still found a major mode.
const TRUNCATION_BATCH_COUNT: usize = 4;
/// The evaluation limit of L-BFGS is a base plus a term for each coordinate, up to a maximum dimension.
const BASE_EVALUATIONS: usize = 60;
const EVALUATIONS_PER_COORDINATE: usize = 4;
const MAX_BUDGETED_DIMENSION: usize = 100;
const LBFGS_TOLERANCE: f64 = 0.02;
/// The bounds on the initial scales of Newton's method.
const MIN_SCALE: f64 = 1e-30;
const MAX_SCALE: f64 = 1e30;
/// An unconverged mode that is narrower is the neck of a funnel.
const MIN_PEAK_SCALE: f64 = 1e-12;
/// Scans and starts from the priors are unconditional until the search has cost this multiple of its budget. After
/// that, each needs a symptom.
const EXPLORATION_BUDGET_RATIO: f64 = 3.0;
/// Above this cost of a density, standardized coordinates are not scanned. Only large data cost that much, and they leave
/// each effect close to normal.
const MIN_EXPENSIVE_DENSITY_COST: f64 = 1e5;
/// Scans continue until this many consecutive ones, and half as many as there are significant modes, find nothing.
const MIN_EMPTY_SCAN_COUNT: usize = 4;
const MAX_SCANNED_MODE_COUNT: usize = 64;
/// The number of peaks of the scans from one mode that are optimized.
const MAX_PEAK_COUNT: usize = 2 * LANES;
/// From this number of modes, each coordinate is tested for oscillation even if its scan found no peak.
const MIN_OSCILLATING_MODE_COUNT: usize = 3;
const MAX_DENSE_SCAN_COUNT: usize = 6;
/// The standard deviation of a plateau, over its distance from the mode: about that of a half-normal distribution.
const PLATEAU_SCALE_RATIO: f64 = 0.6;
/// A flat point is a valley between modes if the log density is this much higher one such standard deviation farther.
const MAX_PLATEAU_INCREASE: f64 = 0.5;

/// The result of a search.
#[derive(Clone, Debug)]
pub struct ModeSearch {
    /// The distinct modes and plateaus, by descending mass with unconverged ones last. Empty if no initial point was
    /// feasible.
    pub modes: Vec<Mode>,
    /// The feasible initial points of the first batch that had any.
    pub initial_points: Vec<Vec<f64>>,
    /// Whether new modes were still being found when the search reached a limit.
    pub is_truncated: bool,
    /// The number of points at which the density was evaluated, with or without its gradient.
    pub evaluation_count: u64,
    /// The estimated cost, in nanoseconds.
    pub cost: f64,
}

/// Finds the modes of `target`, and the plateaus that extend from them. Steps that nothing calls for are made only
/// within `budget`, in estimated nanoseconds. Memory is quadratic and time is cubic in the size of
/// [`select_dense_coordinates`].
pub fn find_modes(target: &mut dyn Target, budget: f64, stream: &mut Stream) -> ModeSearch {
    find_modes_up_to(target, usize::MAX, budget, stream)
}

/// As [`find_modes`], but it stops as soon as a batch of starts has found more than `max_count` modes.
pub fn find_modes_up_to(target: &mut dyn Target, max_count: usize, budget: f64, stream: &mut Stream) -> ModeSearch {
    let space = target.space().clone();
    let coordinates = select_dense_coordinates(&space);
    let find_prior = |&coordinate: &usize| Some(CoordinatePrior { coordinate, prior: target.find_prior(coordinate)? });
    let mut searcher = Searcher {
        priors: coordinates.iter().filter_map(find_prior).collect(),
        objective: Objective::new(target),
        found: ModeSet::new(coordinates, space.continuous_count),
        stream,
        exploration_budget: EXPLORATION_BUDGET_RATIO * budget,
        max_evaluations: BASE_EVALUATIONS
            + EVALUATIONS_PER_COORDINATE * space.continuous_count.min(MAX_BUDGETED_DIMENSION),
        scanned_points: Vec::new(),
        empty_scan_count: 0,
        dense_scan_count: 0,
        has_coarse_scan: false,
    };
    let (mut initial_points, mut last_discovery_batch) = (Vec::new(), 0);
    for batch in 0..MAX_BATCH_COUNT {
        let (mut point, feasible) = searcher.draw_initial_points(INIT_SCALES[batch % INIT_SCALES.len()]);
        if initial_points.is_empty() {
            initial_points.extend(feasible.lanes().map(|lane| columns::extract_lane(&point, lane)));
        }
        if searcher.optimize_lanes(&mut point, feasible) {
            last_discovery_batch = batch;
        }
        if searcher.found.modes.len() > max_count {
            break;
        }
        let has_budget = searcher.objective.cost < budget || searcher.found.modes.is_empty();
        if !has_budget && space.is_log_concave && searcher.is_at_narrow_mode() {
            break;
        }
        if batch + 1 >= MIN_BATCHES_OVER_BUDGET {
            searcher.explore_from_modes();
        }
        let max_mode_count = if space.discrete_bounds.is_empty() { usize::MAX } else { MAX_COUNTED_DISCRETE_MODES };
        let mode_count = searcher.found.modes.iter().filter(|mode| !mode.is_plateau).count().min(max_mode_count);
        let min_batch_count = if has_budget { MIN_BATCHES_WITHIN_BUDGET } else { MIN_BATCHES_OVER_BUDGET };
        if batch + 1 >= (BATCHES_PER_MODE * mode_count).max(min_batch_count) || space.dimension() == 0 {
            break;
        }
    }
    if space.discrete_bounds.is_empty() {
        searcher.accept_separate_peaks();
    }
    let Searcher { objective, found, has_coarse_scan, .. } = searcher;
    let is_truncated = space.discrete_bounds.is_empty()
        && (has_coarse_scan
            || found.is_saturated()
            || last_discovery_batch + TRUNCATION_BATCH_COUNT >= MAX_BATCH_COUNT);
    ModeSearch {
        modes: found.modes,
        initial_points,
        is_truncated,
        evaluation_count: objective.evaluation_count,
        cost: objective.cost,
    }
}

struct Searcher<'a, 's> {
    objective: Objective<'a>,
    found: ModeSet,
    priors: Vec<CoordinatePrior>,
    stream: &'s mut Stream,
    exploration_budget: f64,
    max_evaluations: usize,
    /// The modes from which the search has explored.
    scanned_points: Vec<Vec<f64>>,
    /// The number of consecutive scans that added no significant mode.
    empty_scan_count: usize,
    dense_scan_count: usize,
    /// Whether a dense scan was too expensive to resolve every mode.
    has_coarse_scan: bool,
}

impl Searcher<'_, '_> {
    fn draw_initial_points(&mut self, init_scale: f64) -> (Vec<Lanes>, Mask) {
        let mut point = vec![Lanes::ZERO; self.objective.target.space().dimension()];
        let feasible = self.objective.target.initialize_point(&mut point, init_scale, self.stream);
        (point, feasible)
    }

    /// Whether the only mode has converged, and the density falls on both sides of it about as a normal one does.
    fn is_at_narrow_mode(&mut self) -> bool {
        let [mode] = &self.found.modes[..] else { return false };
        mode.has_converged && mode.is_peak && mode.is_nearly_normal(&mut self.objective, &self.found.coordinates)
    }

    /// Maximizes from `lanes` of `point`, and adds the new modes. Returns whether one has a major part of the mass.
    fn optimize_lanes(&mut self, point: &mut [Lanes], lanes: Mask) -> bool {
        let optimum = self.objective.run_lbfgs(point, self.max_evaluations, LBFGS_TOLERANCE);
        let mut lanes: Vec<usize> = lanes.lanes().filter(|&lane| optimum.log_density[lane].is_finite()).collect();
        lanes.sort_by(|&a, &b| optimum.log_density[b].total_cmp(&optimum.log_density[a]));
        let mut has_major_mode = false;
        for lane in lanes {
            let (candidate, log_density) = (columns::extract_lane(point, lane), optimum.log_density[lane]);
            if self.found.should_refine(&candidate, log_density) {
                let coordinates = &self.found.coordinates;
                let scales = extract_scales(&optimum.variance, coordinates, lane);
                let mode = Mode::refine_with_newton(&mut self.objective, candidate, log_density, coordinates, &scales);
                has_major_mode |= self.add_mode(mode);
            } else {
                self.found.record_omission(&candidate, log_density);
            }
        }
        has_major_mode
    }

    fn add_mode(&mut self, mode: Mode) -> bool {
        // Far from the first mode, the density can be the rounding error of huge terms.
        let is_new = self.found.modes.is_empty()
            || !self.found.explains_point(&mode.point, mode.log_density)
                && !self.objective.is_dominated_by_roundoff(&mode.point);
        is_new && self.found.insert_mode(mode)
    }

    /// Newton's method does not converge at a kink or at a support boundary. Such a peak counts as a mode if a valley
    /// separates it from all the others, since samplers must then be told of it.
    fn accept_separate_peaks(&mut self) {
        let modes = &self.found.modes;
        // An optimizer that follows an unbounded density stalls at points that resemble peaks.
        if modes.iter().any(|mode| !mode.has_converged && mode.covariance_factor.diagonal().min() < MIN_PEAK_SCALE) {
            return;
        }
        let mut accepted: Vec<usize> = (0..modes.len()).filter(|&index| modes[index].has_converged).collect();
        for (index, peak) in modes.iter().enumerate().filter(|(_, mode)| !mode.has_converged && mode.is_peak) {
            if accepted.iter().all(|&other| peak.is_separated_from(&modes[other], &mut self.objective)) {
                accepted.push(index);
            }
        }
        if accepted.len() > 1 {
            accepted.into_iter().for_each(|index| self.found.modes[index].has_converged = true);
            self.found.sort_modes();
        }
    }

    /// Maximizes from `origin` with one coordinate replaced, for each pair of a coordinate and a value in `starts`.
    fn optimize_from_axes(&mut self, origin: &[f64], starts: &[(usize, f64)]) {
        for batch in starts.chunks(LANES) {
            self.optimize_lanes(&mut build_batch(origin, batch), Mask::from_fn(|lane| lane < batch.len()));
        }
    }

    /// Explores from each significant mode that has not been explored, including those that this finds.
    fn explore_from_modes(&mut self) {
        while self.scanned_points.len() < MAX_SCANNED_MODE_COUNT {
            let significant_count = self.found.iter_significant().count();
            let is_exhausted =
                self.empty_scan_count >= MIN_EMPTY_SCAN_COUNT.max(significant_count / 2) || self.found.is_saturated();
            // A new best mode is always explored.
            let candidate_count = if is_exhausted { 1 } else { significant_count };
            let is_pending = |mode: &&Mode| !self.scanned_points.contains(&mode.point);
            let Some(mode) = self.found.iter_significant().take(candidate_count).find(is_pending).cloned() else {
                return;
            };
            let has_peaks = self.scan_axes(&mode);
            if self.scanned_points.is_empty() {
                self.start_from_priors(&mode, has_peaks);
            }
            let has_new_mode = self.found.iter_significant().count() > significant_count;
            self.empty_scan_count = if has_new_mode { 0 } else { self.empty_scan_count + 1 };
            self.scanned_points.push(mode.point);
        }
    }

    /// Scans each coordinate from `mode`, and adds the modes and plateaus at the peaks. Returns whether there were any.
    fn scan_axes(&mut self, mode: &Mode) -> bool {
        let mut peaks: Vec<(usize, AxisSample)> = Vec::new();
        let mut starts_near_zero = Vec::new();
        for (row, coordinate) in self.found.coordinates.clone().into_iter().enumerate() {
            let axis =
                Axis { origin: &mode.point, log_density: mode.log_density, coordinate, scale: mode.get_std_dev(row) };
            let space = self.objective.target.space();
            let is_exempt = space.standardised.contains(&coordinate) && space.density_cost > MIN_EXPENSIVE_DENSITY_COST;
            if self.objective.cost > self.exploration_budget && (is_exempt || axis.test_regularity(&mut self.objective))
            {
                continue;
            }
            if self.scanned_points.is_empty() {
                let values = axis.find_peaks_near_zero(&mut self.objective);
                starts_near_zero.extend(values.into_iter().map(|value| (coordinate, value)));
            }
            let axis_peaks = axis.find_peaks(&mut self.objective);
            if axis_peaks.iter().any(|peak| !peak.is_on_plateau())
                || self.found.modes.len() >= MIN_OSCILLATING_MODE_COUNT
            {
                self.scan_densely(&axis);
            }
            peaks.extend(axis_peaks.into_iter().map(|peak| (coordinate, peak)));
        }
        peaks.sort_by(|a, b| b.1.estimate_log_mass().total_cmp(&a.1.estimate_log_mass()));
        let to_start = |&(coordinate, peak): &(usize, AxisSample)| (coordinate, mode.point[coordinate] + peak.offset);
        let differentiable = peaks.iter().filter(|(_, peak)| !peak.derivative.is_nan());
        self.optimize_from_axes(&mode.point, &Vec::from_iter(differentiable.take(MAX_PEAK_COUNT).map(to_start)));
        starts_near_zero.truncate(MAX_PEAK_COUNT);
        self.optimize_from_axes(&mode.point, &starts_near_zero);
        // From a point that is no maximum, as in the neck of a funnel, increasing mass does not indicate a plateau.
        let is_maximum = mode.has_converged || mode.is_peak;
        let plateaus = peaks.iter().filter(|(_, peak)| is_maximum && peak.is_on_plateau()).take(MAX_PEAK_COUNT);
        for batch in Vec::from_iter(plateaus.map(to_start)).chunks(LANES) {
            self.add_plateaus(&mode.point, batch);
        }
        !peaks.is_empty()
    }

    /// Optimizes from the highest points of a fine grid, if the density oscillates along `axis`.
    fn scan_densely(&mut self, axis: &Axis) {
        let prior = self.priors.iter_mut().find(|prior| prior.coordinate == axis.coordinate);
        if self.dense_scan_count < MAX_DENSE_SCAN_COUNT
            && let Some(grid) = prior.and_then(|prior| PriorGrid::new(&mut *prior.prior, self.stream))
            && let Some(length_scale) = grid.measure_oscillation(&mut self.objective, axis)
        {
            let (values, is_fine) = grid.find_peaks(&mut self.objective, axis, length_scale);
            self.dense_scan_count += 1;
            self.has_coarse_scan |= !is_fine;
            self.optimize_from_axes(
                axis.origin,
                &Vec::from_iter(values.into_iter().map(|value| (axis.coordinate, value))),
            );
        }
    }

    /// For each pair in `batch`, holds that coordinate at that value, and adds the mode of the others as a plateau.
    fn add_plateaus(&mut self, origin: &[f64], batch: &[(usize, f64)]) {
        let mut point = build_batch(origin, batch);
        let mut hold_coordinates = |_: &[Lanes], gradient: &mut [Lanes]| {
            batch.iter().enumerate().for_each(|(lane, &(coordinate, _))| gradient[coordinate][lane] = 0.0);
            Lanes::ZERO
        };
        let optimum =
            self.objective.run_modified_lbfgs(&mut point, self.max_evaluations, LBFGS_TOLERANCE, &mut hold_coordinates);
        let mut farther = point.clone();
        for (lane, &(coordinate, value)) in batch.iter().enumerate() {
            farther[coordinate][lane] += PLATEAU_SCALE_RATIO * (value - origin[coordinate]);
        }
        let increases = self.objective.evaluate(&farther) - optimum.log_density;
        for (lane, &(coordinate, value)) in batch.iter().enumerate() {
            let (candidate, log_density) = (columns::extract_lane(&point, lane), optimum.log_density[lane]);
            let is_valley = increases[lane] > MAX_PLATEAU_INCREASE;
            if is_valley || !log_density.is_finite() || !self.found.should_refine(&candidate, log_density) {
                continue;
            }
            let mut others = self.found.coordinates.clone();
            let row = others.partition_point(|&other| other < coordinate);
            others.remove(row);
            let scales = extract_scales(&optimum.variance, &others, lane);
            let mut mode = Mode::refine_with_newton(&mut self.objective, candidate, log_density, &others, &scales);
            mode.covariance_factor = mode.covariance_factor.insert_row(row, 0.0).insert_column(row, 0.0);
            mode.covariance_factor[(row, row)] = PLATEAU_SCALE_RATIO * (value - origin[coordinate]).abs();
            mode.is_plateau = true;
            self.add_mode(mode);
        }
    }

    /// Optimizes from draws of the priors if the density is irregular, and from the likelihood alone and the priors'
    /// centers if a prior shapes `mode`.
    fn start_from_priors(&mut self, mode: &Mode, has_peaks: bool) {
        if self.priors.is_empty() {
            return;
        }
        let has_budget = self.objective.cost < self.exploration_budget;
        let coordinates = &self.found.coordinates;
        let has_influential_prior = self.priors.iter_mut().any(|prior| {
            let row = coordinates.partition_point(|&other| other < prior.coordinate);
            prior.is_influential(mode.point[prior.coordinate], mode.get_std_dev(row))
        });
        if has_budget || has_influential_prior {
            let (mut point, _) = self.draw_initial_points(INIT_SCALES[0]);
            prior_starts::maximize_with_tempered_priors(&mut self.objective, &mut self.priors, &mode.point, &mut point);
            self.optimize_lanes(&mut point, Mask::ALL);
        }
        if has_budget || has_peaks || self.found.modes.len() > 1 {
            let (mut point, feasible) = self.draw_initial_points(INIT_SCALES[0]);
            prior_starts::draw_from_priors(&mut self.objective, &mut self.priors, &mut point, self.stream);
            self.optimize_lanes(&mut point, feasible);
        }
    }
}

/// Returns `origin` in every lane, with one coordinate of each of the first lanes replaced by a value.
fn build_batch(origin: &[f64], replacements: &[(usize, f64)]) -> Vec<Lanes> {
    let mut point = columns::splat(origin);
    replacements.iter().enumerate().for_each(|(lane, &(coordinate, value))| point[coordinate][lane] = value);
    point
}

/// Maximizes from each lane of `point` for at most `max_evaluations`. An optimum is refined and appended to `modes` if
/// `should_refine(optimum, log_density, modes)` is true and a valley separates it from each of them.
pub fn add_modes_from_points(
    objective: &mut Objective,
    point: &mut [Lanes],
    max_evaluations: usize,
    should_refine: impl Fn(&[f64], f64, &[Mode]) -> bool,
    modes: &mut Vec<Mode>,
) {
    let coordinates = select_dense_coordinates(objective.target.space());
    let optimum = objective.run_lbfgs(point, max_evaluations, LBFGS_TOLERANCE);
    for lane in optimum.log_density.mask_where(f64::is_finite).lanes() {
        let (candidate, log_density) = (columns::extract_lane(point, lane), optimum.log_density[lane]);
        let is_known = |point: &[f64]| modes.iter().any(|mode| mode.contains_point(point, &coordinates));
        if is_known(&candidate) || !should_refine(&candidate, log_density, modes) {
            continue;
        }
        let is_separate = |mode: &Mode| {
            Mode { point: candidate.clone(), log_density, ..mode.clone() }.is_separated_from(mode, objective)
        };
        if !modes.iter().all(is_separate) {
            continue;
        }
        let scales = extract_scales(&optimum.variance, &coordinates, lane);
        let mode = Mode::refine_with_newton(objective, candidate, log_density, &coordinates, &scales);
        if !is_known(&mode.point) && !objective.is_dominated_by_roundoff(&mode.point) {
            modes.push(mode);
        }
    }
}

fn extract_scales(variances: &[Lanes], coordinates: &[usize], lane: usize) -> Vector {
    Vector::from_fn(coordinates.len(), |row, _| variances[coordinates[row]][lane].sqrt().clamp(MIN_SCALE, MAX_SCALE))
}
