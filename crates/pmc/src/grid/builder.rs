//! Builds a grid: a mesh on the first axis, whose density at each node is the mass of a mesh on the second.

use essaim_math::{LANES, Lanes, Stream};
use essaim_optimize::{Mode, Objective};

use super::applicability::{CALL_OVERHEAD, MAX_COST};
use super::histogram::Histogram;
use super::mesh::{Axis, Mesh, Node};
use super::{Grid, Interpolation};

/// The initial nodes around a mode, in standard deviations.
const MODE_OFFSETS: [f64; 3] = [-2.0, 0.0, 2.0];
const MAX_SECTION_MODE_COUNT: usize = 4;
/// Further modes start each section, up to this total, if they lie this many standard deviations from the others.
const MAX_DISTINCT_SECTION_MODE_COUNT: usize = 16;
const MIN_SECTION_MODE_SEPARATION: f64 = 4.0;
/// The ratio and the number of the geometrically spaced nodes on each side of the best mode, by dimension.
const SCAN_SPACINGS: [(f64, i32); 2] = [(1.25, 100), (3.0, 10)];
/// Every integer within this distance of the best mode is a node, by dimension.
const ENUMERATION_RADII: [i32; 2] = [128, 24];
const PRIOR_CALL_COUNT: usize = 4;
/// With this many local maxima the first axis is subdivided uniformly, ever more finely while their number grows by the
/// next ratio.
const MIN_OSCILLATING_PEAK_COUNT: usize = 3;
const MIN_PEAK_COUNT_GROWTH: f64 = 1.1;
const CELLS_PER_PEAK: usize = 16;
/// A section is covered where its density is within this ratio of that interpolated from its neighbors.
const MAX_DENSITY_RATIO: f64 = 8.0;
/// A section with this fraction of the mass must not be truncated.
const MIN_SIGNIFICANT_MASS: f64 = 1e-3;

/// The second axis at one node of the first.
#[derive(Default)]
struct Section {
    histogram: Histogram,
    /// The highest local maxima, each with its two neighbors.
    peaks: Vec<[f64; 3]>,
    is_truncated: bool,
    /// The fraction of the mass of the next cell that interpolation is estimated to miss.
    uncovered_fraction: f64,
}

struct GridBuilder<'a, 't> {
    objective: &'a mut Objective<'t>,
    max_cost: f64,
    marginal: Mesh,
    /// The second axis, with the initial nodes of every section.
    inner_axis: Option<(Axis, Vec<f64>)>,
    sections: Vec<Section>,
}

/// Returns a grid that starts from `modes`, of which the first is the best. It returns `None` if a prior is improper, if
/// the cost exceeds its limit, or if the mass is truncated or is rounding error: other diagnostics cover those cases.
pub(crate) fn build_grid(objective: &mut Objective, modes: &[Mode], stream: &mut Stream) -> Option<Grid> {
    let space = objective.target.space().clone();
    let get_bounds = |coordinate: usize| Some(space.discrete_bounds[coordinate.checked_sub(space.continuous_count)?]);
    // A discrete coordinate comes first, since only a continuous section can be translated.
    let mut axes: Vec<Axis> = (0..space.dimension()).map(|index| Axis::new(index, get_bounds(index))).collect();
    axes.sort_by_key(|axis| !axis.is_discrete);

    let mut positions = list_initial_positions(objective, axes[0], modes, stream)?;
    positions.extend(list_scan_positions(axes[0], modes.first()?));
    let inner_axis = match axes.get(1) {
        Some(&axis) => {
            Some((axis, list_initial_positions(objective, axis, &select_section_modes(modes, axis), stream)?))
        }
        None => None,
    };
    let max_cost = objective.cost + MAX_COST;
    let mut builder =
        GridBuilder { objective, max_cost, marginal: Mesh::new(axes[0]), inner_axis, sections: Vec::new() };
    builder.refine_marginal(axes[0].snap_positions(positions))?;
    let mut previous_peak_count = 0;
    loop {
        let peaks = builder.marginal.find_prominent_peaks();
        let peak_count = peaks.len();
        if peak_count < MIN_OSCILLATING_PEAK_COUNT
            || (peak_count as f64) < MIN_PEAK_COUNT_GROWTH * previous_peak_count as f64
            || space.dimension() == 1 && builder.objective.is_dominated_by_roundoff(&[peaks[peak_count / 2]])
        {
            return builder.into_grid();
        }
        builder.refine_marginal(
            builder.marginal.subdivide_span([peaks[0], peaks[peak_count - 1]], CELLS_PER_PEAK * peak_count),
        )?;
        previous_peak_count = peak_count;
    }
}

fn get_mode_scale(mode: &Mode, coordinate: usize) -> f64 {
    if coordinate < mode.covariance_factor.nrows() { mode.covariance_factor.row(coordinate).norm() } else { 1.0 }
}

/// Returns the modes from which every section starts. A section can miss a narrow mode that has no node near it.
fn select_section_modes(modes: &[Mode], axis: Axis) -> Vec<Mode> {
    let (best_modes, other_modes) = modes.split_at(modes.len().min(MAX_SECTION_MODE_COUNT));
    let mut selected = best_modes.to_vec();
    for mode in other_modes.iter().filter(|mode| mode.has_converged) {
        let min_distance = MIN_SECTION_MODE_SEPARATION * get_mode_scale(mode, axis.coordinate);
        let is_apart = |other: &Mode| (other.point[axis.coordinate] - mode.point[axis.coordinate]).abs() > min_distance;
        if selected.len() < MAX_DISTINCT_SECTION_MODE_COUNT && selected.iter().all(is_apart) {
            selected.push(mode.clone());
        }
    }
    selected
}

/// Returns positions around `modes` and across the prior, or `None` if the prior is improper.
fn list_initial_positions(objective: &Objective, axis: Axis, modes: &[Mode], stream: &mut Stream) -> Option<Vec<f64>> {
    let mut positions = Vec::new();
    for mode in modes {
        let (center, scale) = (mode.point[axis.coordinate], get_mode_scale(mode, axis.coordinate));
        positions.extend(MODE_OFFSETS.map(|offset| center + offset * scale));
        // Coordinates that can exchange roles, as the means of a mixture do, have modes at each other's values.
        positions.extend(&mode.point);
    }
    if axis.is_discrete {
        positions.extend([axis.bounds.0, axis.bounds.1 - 1.0, axis.bounds.1]);
    } else if let Some(mut prior) = objective.target.find_prior(axis.coordinate) {
        let draws = (0..PRIOR_CALL_COUNT).flat_map(|_| prior.draw(stream).0);
        let draws = axis.snap_positions(draws);
        positions.extend([*draws.first()?, *draws.last()?, prior.center()]);
        positions.extend(draws.iter().step_by(LANES));
    }
    Some(positions)
}

fn list_scan_positions(axis: Axis, mode: &Mode) -> Vec<f64> {
    let (center, scale) = (mode.point[axis.coordinate], get_mode_scale(mode, axis.coordinate));
    let ((ratio, count), radius) = (SCAN_SPACINGS[mode.point.len() - 1], ENUMERATION_RADII[mode.point.len() - 1]);
    let mut distances: Vec<f64> = (1..=count).map(|exponent| 2.0 * scale * ratio.powi(exponent)).collect();
    if axis.is_discrete {
        distances.extend((1..=radius).map(f64::from));
    }
    distances.into_iter().flat_map(|distance| [center - distance, center + distance]).collect()
}

impl GridBuilder<'_, '_> {
    /// Adds nodes at `positions` and wherever the mesh then needs more. Returns `None` at the cost limit.
    fn refine_marginal(&mut self, mut positions: Vec<f64>) -> Option<()> {
        while !positions.is_empty() {
            if self.inner_axis.is_some() {
                positions.iter().try_for_each(|&position| self.insert_section(position))?;
            } else {
                let nodes = self.evaluate_nodes(self.marginal.axis, &positions, 0.0)?;
                self.marginal.nodes.extend(nodes);
            }
            self.marginal.update_masses();
            let get_fraction = |cell: usize| self.sections.get(cell).map_or(0.0, |section| section.uncovered_fraction);
            positions = self.marginal.select_new_positions(get_fraction);
        }
        Some(())
    }

    /// Evaluates the density along `axis`, with any other coordinate at `other_value`. Returns `None` at the cost limit.
    fn evaluate_nodes(&mut self, axis: Axis, positions: &[f64], other_value: f64) -> Option<Vec<Node>> {
        let objective = &mut *self.objective;
        let (dimension, call_count) = (objective.target.space().dimension(), positions.len().div_ceil(LANES));
        objective.evaluation_count += (call_count * LANES) as u64;
        objective.cost += call_count as f64 * (objective.target.space().density_cost + CALL_OVERHEAD);
        if objective.cost > self.max_cost {
            return None;
        }
        // A target must not be evaluated at the position that ends a discrete axis.
        let get_max_value = |axis: Axis| axis.bounds.1 - f64::from(axis.is_discrete);
        let mut points = vec![Lanes::splat(other_value); call_count * dimension];
        for (point, chunk) in points.chunks_mut(dimension).zip(positions.chunks(LANES)) {
            point[axis.coordinate] = Lanes::from_fn(|lane| chunk[lane % chunk.len()].min(get_max_value(axis)));
        }
        let mut log_densities = vec![Lanes::ZERO; call_count];
        objective.target.log_densities(&points, &mut log_densities);
        let build_node = |(&position, log_density): (&f64, f64)| {
            Node::new(position, if position > get_max_value(axis) { f64::NEG_INFINITY } else { log_density })
        };
        Some(positions.iter().zip(log_densities.iter().flat_map(|lanes| lanes.0)).map(build_node).collect())
    }

    /// Adds a node to the first axis, and compares its section with the interpolation between its neighbors.
    fn insert_section(&mut self, position: f64) -> Option<()> {
        let index = self.marginal.nodes.partition_point(|node| node.position < position);
        let (mut section, log_mass) = self.build_section(position, index)?;
        section.uncovered_fraction = 1.0;
        if index > 0 && index < self.sections.len() {
            let (left, right) = (self.marginal.nodes[index - 1].position, self.marginal.nodes[index].position);
            let neighbors = [&self.sections[index - 1].histogram, &self.sections[index].histogram];
            let (interpolation, fraction) = (self.select_interpolation(index - 1), (position - left) / (right - left));
            let predict_density = |value| interpolation.evaluate_density(neighbors, fraction, value);
            section.uncovered_fraction = section.histogram.measure_uncovered_mass(MAX_DENSITY_RATIO, predict_density);
            // The comparison says little about a much wider part of the cell.
            let get_estimate = |part: f64| if part < 0.7 { section.uncovered_fraction } else { 1.0 };
            (self.sections[index - 1].uncovered_fraction, section.uncovered_fraction) =
                (get_estimate(fraction), get_estimate(1.0 - fraction));
        }
        self.marginal.nodes.insert(index, Node::new(position, log_mass));
        self.sections.insert(index, section);
        Some(())
    }

    /// Returns the section at `position`, which will have `index`, and its log mass.
    fn build_section(&mut self, position: f64, index: usize) -> Option<(Section, f64)> {
        let (axis, mut positions) = self.inner_axis.clone()?;
        if self.marginal.axis.is_discrete && position == self.marginal.axis.bounds.1 {
            return Some((Section::default(), f64::NEG_INFINITY));
        }
        let neighbors = &self.sections[index.saturating_sub(1)..self.sections.len().min(index + 1)];
        positions.extend(neighbors.iter().flat_map(|section| section.peaks.as_flattened()));
        positions = axis.snap_positions(positions);
        let mut mesh = Mesh::new(axis);
        while !positions.is_empty() {
            mesh.nodes.extend(self.evaluate_nodes(axis, &positions, position)?);
            mesh.update_masses();
            positions = mesh.select_new_positions(|_| 0.0);
        }
        let mut peaks: Vec<&[Node; 3]> = mesh.iter_peaks().collect();
        peaks.sort_by(|a, b| b[1].log_density.total_cmp(&a[1].log_density));
        let section = Section {
            histogram: mesh.to_histogram(),
            peaks: peaks.iter().take(MAX_SECTION_MODE_COUNT).map(|nodes| nodes.map(|node| node.position)).collect(),
            is_truncated: mesh.is_truncated(),
            uncovered_fraction: 0.0,
        };
        let is_undefined = mesh.mass == 0.0 && mesh.nodes.iter().any(|node| node.is_undefined);
        Some((section, if is_undefined { f64::NAN } else { mesh.compute_log_mass() }))
    }

    /// Weights the sections of `cell` by their masses, and aligns their medians if that makes them overlap more.
    fn select_interpolation(&self, cell: usize) -> Interpolation {
        let (left, right) = (self.marginal.nodes[cell], self.marginal.nodes[cell + 1]);
        let [left_width, right_width] = self.marginal.axis.split_width(right.position - left.position);
        let odds = (left.log_density - right.log_density).exp() * left_width / right_width;
        let right_weight = if odds.is_nan() { 0.0 } else { 1.0 / (1.0 + odds) };

        let [first, second] = [cell, cell + 1].map(|index| &self.sections[index].histogram);
        let is_continuous = self.inner_axis.as_ref().is_some_and(|(axis, _)| !axis.is_discrete);
        let medians = first.compute_median().zip(second.compute_median()).filter(|_| is_continuous);
        let measure_mismatch =
            |shift: f64| first.measure_uncovered_mass(2.0, |value| second.evaluate_density(value + shift));
        let shift = medians
            .map(|(first, second)| second - first)
            .filter(|&shift| measure_mismatch(shift) < measure_mismatch(0.0));
        Interpolation { right_weight, shift: shift.unwrap_or(0.0) }
    }

    fn into_grid(self) -> Option<Grid> {
        let marginal = &self.marginal;
        let mut cells = marginal.iter_cell_masses().zip(self.sections.array_windows());
        let has_truncated_section = cells.any(|(mass, [left, right])| {
            mass > MIN_SIGNIFICANT_MASS * marginal.mass && left.is_truncated && right.is_truncated
        });
        if !marginal.mass.is_normal() || marginal.is_truncated() || has_truncated_section {
            return None;
        }
        drop(cells);
        let best_index = marginal.nodes.iter().position(|node| node.density == 1.0)?;
        let mut coordinates = vec![marginal.axis.coordinate];
        let mut best_point = vec![marginal.nodes[best_index].position; self.objective.target.space().dimension()];
        if let Some((axis, _)) = &self.inner_axis {
            coordinates.push(axis.coordinate);
            best_point[axis.coordinate] = self.sections[best_index].histogram.compute_median()?;
        }
        if self.objective.is_dominated_by_roundoff(&best_point) {
            return None;
        }
        let interpolations = (1..self.sections.len()).map(|index| self.select_interpolation(index - 1)).collect();
        let sections = self.sections.into_iter().map(|section| section.histogram).collect();
        Some(Grid { coordinates, marginal: self.marginal.to_histogram(), sections, interpolations })
    }
}
