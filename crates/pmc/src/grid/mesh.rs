//! The nodes of one axis, and the rules that refine them until a histogram approximates the density.

use super::histogram::Histogram;

/// A local maximum is resolved when the log density of its neighbors is within this distance. Low ones are resolved
/// too, since they may be the flank of a narrow mode.
const MAX_PEAK_DROP: f64 = 1.0;
/// Of the local maxima that are this far below the highest, only the next number are resolved. Far in a tail they can be
/// rounding error, where each new node would make another.
const LOW_PEAK_DEFICIT: f64 = 40.0;
const MAX_LOW_PEAK_COUNT: usize = 32;
/// A prominent local maximum is this far above the valleys on both sides.
const MIN_PROMINENCE: f64 = 1.0;
/// The golden section, at which a cell beside a local maximum is split.
const PEAK_SPLIT_FRACTION: f64 = 0.382;
/// A new cell is at most this many times wider than its neighbor, so that nodes spread geometrically from a mode.
const GROWTH_RATIO: f64 = 3.0;
/// The limits on a cell's fraction of the mass: of its range of density, and of the part that sections do not cover.
const MAX_VARIATION: f64 = 0.02;
const MAX_UNCOVERED_MASS: f64 = 3e-5;
/// A cell with more than the first fraction of the mass is split, and one with less than the second is not.
const MAX_CELL_MASS: f64 = 0.12;
const NEGLIGIBLE_MASS: f64 = 1e-6;
/// An axis ends at this magnitude. Mass that reaches it, or an undefined density, is truncated.
const MAX_POSITION: f64 = 1e14;
const MAX_TRUNCATED_MASS: f64 = 1e-3;
/// The relative precision of positions and of log densities.
const RELATIVE_PRECISION: f64 = 1e-12;

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub coordinate: usize,
    pub is_discrete: bool,
    /// A discrete axis ends one above its largest value.
    pub bounds: (f64, f64),
}

impl Axis {
    pub fn new(coordinate: usize, discrete_bounds: Option<(f64, f64)>) -> Self {
        let (lower, upper) = discrete_bounds.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
        let bounds = (lower.max(-MAX_POSITION), (upper + 1.0).min(MAX_POSITION));
        Self { coordinate, is_discrete: discrete_bounds.is_some(), bounds }
    }

    /// Returns the valid positions that are nearest to `positions`, in ascending order and without duplicates.
    pub fn snap_positions(self, positions: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let snap = |position: f64| {
            (if self.is_discrete { position.round() } else { position }).clamp(self.bounds.0, self.bounds.1)
        };
        let mut positions: Vec<f64> = positions.into_iter().filter(|position| position.is_finite()).map(snap).collect();
        positions.sort_unstable_by(f64::total_cmp);
        positions.dedup_by(|right, left| !self.are_distinct(*left, *right));
        positions
    }

    fn are_distinct(self, first: f64, second: f64) -> bool {
        (second - first).abs() > RELATIVE_PRECISION * first.abs().max(second.abs())
    }

    /// Returns the weights of the densities at the two ends of a cell in its mass.
    pub fn split_width(self, width: f64) -> [f64; 2] {
        let offset = if self.is_discrete { 0.5 } else { 0.0 };
        [0.5 * width + offset, 0.5 * width - offset]
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub position: f64,
    /// It is −∞ where the density is undefined.
    pub log_density: f64,
    pub is_undefined: bool,
    /// The density relative to the largest of the mesh.
    pub density: f64,
}

impl Node {
    pub fn new(position: f64, log_density: f64) -> Self {
        let is_undefined = log_density.is_nan() || log_density == f64::INFINITY;
        let log_density = if is_undefined { f64::NEG_INFINITY } else { log_density };
        Self { position, log_density, is_undefined, density: f64::NAN }
    }
}

pub(super) struct Mesh {
    pub axis: Axis,
    /// In ascending order.
    pub nodes: Vec<Node>,
    max_log_density: f64,
    /// The integral of [`Node::density`].
    pub mass: f64,
}

impl Mesh {
    pub fn new(axis: Axis) -> Self {
        Self { axis, nodes: Vec::new(), max_log_density: f64::MIN, mass: 0.0 }
    }

    /// Sorts the nodes and updates their relative densities, after some were added.
    pub fn update_masses(&mut self) {
        self.nodes.sort_by(|a, b| a.position.total_cmp(&b.position));
        let max_log_density = self.nodes.iter().map(|node| node.log_density).fold(f64::MIN, f64::max);
        let has_new_maximum = max_log_density != self.max_log_density;
        for node in self.nodes.iter_mut().filter(|node| has_new_maximum || node.density.is_nan()) {
            node.density = (node.log_density - max_log_density).exp();
        }
        self.max_log_density = max_log_density;
        self.mass = self.iter_cell_masses().sum();
    }

    pub fn iter_cell_masses(&self) -> impl Iterator<Item = f64> {
        self.nodes.array_windows().map(|[left, right]| {
            let [left_weight, right_weight] = self.axis.split_width(right.position - left.position);
            left_weight * left.density + right_weight * right.density
        })
    }

    pub fn compute_log_mass(&self) -> f64 {
        self.max_log_density + self.mass.ln()
    }

    pub fn to_histogram(&self) -> Histogram {
        if self.mass == 0.0 {
            return Histogram::default();
        }
        let edges = self.nodes.iter().map(|node| node.position).collect();
        Histogram::new(edges, self.iter_cell_masses(), self.axis.is_discrete)
    }

    /// Returns each interior local maximum with its two neighbors.
    pub fn iter_peaks(&self) -> impl Iterator<Item = &[Node; 3]> {
        self.nodes.array_windows().filter(|[left, peak, right]| {
            let min_difference = RELATIVE_PRECISION * (1.0 + peak.log_density.abs());
            peak.log_density >= left.log_density.max(right.log_density)
                && peak.log_density > left.log_density.min(right.log_density) + min_difference
        })
    }

    /// Whether significant mass borders on an undefined density or on the end of the axis.
    pub fn is_truncated(&self) -> bool {
        let Some(peak) = self.nodes.iter().find(|node| node.density == 1.0) else { return false };
        let borders_on_limit = |node: &Node, neighbor: &Node| {
            (neighbor.is_undefined || neighbor.position.abs() == MAX_POSITION)
                && node.density * (neighbor.position - peak.position).abs() > MAX_TRUNCATED_MASS * self.mass
        };
        self.nodes.array_windows().any(|[left, right]| borders_on_limit(left, right) || borders_on_limit(right, left))
    }

    /// Returns the positions of the nodes to add. `get_uncovered_fraction` takes the index of a cell.
    pub fn select_new_positions(&self, get_uncovered_fraction: impl Fn(usize) -> f64) -> Vec<f64> {
        let (nodes, min_peak) = (&self.nodes, self.select_min_peak());
        let mut positions = Vec::new();
        for (cell, [left, right]) in nodes.array_windows().enumerate() {
            let uncovered_fraction = get_uncovered_fraction(cell);
            positions.extend(if left.log_density >= right.log_density {
                self.split_cell(
                    cell.checked_sub(1).map(|index| &nodes[index]),
                    left,
                    right,
                    min_peak,
                    uncovered_fraction,
                )
            } else {
                self.split_cell(nodes.get(cell + 2), right, left, min_peak, uncovered_fraction)
            });
        }
        if let ([first, second, ..], [.., penultimate, last]) = (&nodes[..], &nodes[..]) {
            let span = last.position - first.position;
            positions.extend(self.extend_end(first, second, -span));
            positions.extend(self.extend_end(last, penultimate, span));
        }
        positions
    }

    /// Returns the log density below which a local maximum is not resolved.
    fn select_min_peak(&self) -> f64 {
        let heights = self.iter_peaks().map(|[_, peak, _]| peak.log_density);
        let mut heights: Vec<f64> =
            heights.filter(|&height| height < self.max_log_density - LOW_PEAK_DEFICIT).collect();
        if heights.len() <= MAX_LOW_PEAK_COUNT {
            return f64::NEG_INFINITY;
        }
        *heights.select_nth_unstable_by(MAX_LOW_PEAK_COUNT - 1, |a, b| b.total_cmp(a)).1
    }

    /// Returns where to split the cell from `high` to `low`, if anywhere. `outer` is the other neighbor of `high`.
    fn split_cell(
        &self,
        outer: Option<&Node>,
        high: &Node,
        low: &Node,
        min_peak: f64,
        uncovered_fraction: f64,
    ) -> Option<f64> {
        let offset = low.position - high.position;
        let outer_width = outer.map_or(f64::INFINITY, |outer| (outer.position - high.position).abs());
        let is_too_wide = offset.abs() > (GROWTH_RATIO + 1.0) * outer_width;
        let min_difference = RELATIVE_PRECISION * (1.0 + high.log_density.abs());
        let is_peak = high.log_density >= min_peak
            && outer.is_some_and(|outer| high.log_density > outer.log_density + min_difference);
        let is_unresolved_peak =
            is_peak && (is_too_wide || high.log_density - low.log_density > MAX_PEAK_DROP + min_difference);
        let max_mass = high.density * offset.abs() / self.mass;
        let is_coarse = max_mass > MAX_CELL_MASS
            || (high.density - low.density) * offset.abs() > MAX_VARIATION * self.mass
            || max_mass * uncovered_fraction > MAX_UNCOVERED_MASS
            || (is_too_wide || low.is_undefined) && max_mass > NEGLIGIBLE_MASS;
        if !is_unresolved_peak && !is_coarse {
            return None;
        }
        let fraction = if is_unresolved_peak { PEAK_SPLIT_FRACTION } else { 0.5 };
        let distance = (fraction * offset.abs()).min(GROWTH_RATIO * outer_width);
        let position =
            high.position + (if self.axis.is_discrete { distance.ceil() } else { distance }).copysign(offset);
        [high, low].iter().all(|node| self.axis.are_distinct(node.position, position)).then_some(position)
    }

    /// Returns the position at `offset` times [`GROWTH_RATIO`] from `end`, if there may be mass beyond `end`.
    fn extend_end(&self, end: &Node, neighbor: &Node, offset: f64) -> Option<f64> {
        let position = (end.position + GROWTH_RATIO * offset).clamp(self.axis.bounds.0, self.axis.bounds.1);
        let has_mass =
            end.log_density > neighbor.log_density || end.density * offset.abs() > NEGLIGIBLE_MASS * self.mass;
        (has_mass && position != end.position).then_some(position)
    }

    /// Returns the positions of the local maxima that valleys separate. The error of a section's mass makes others.
    pub fn find_prominent_peaks(&self) -> Vec<f64> {
        let (mut peaks, mut candidate, mut valley) = (Vec::new(), None::<&Node>, f64::NEG_INFINITY);
        for node in &self.nodes {
            match candidate {
                Some(peak) if node.log_density > peak.log_density => candidate = Some(node),
                Some(peak) if node.log_density < peak.log_density - MIN_PROMINENCE => {
                    peaks.push(peak.position);
                    (candidate, valley) = (None, node.log_density);
                }
                Some(_) => {}
                None if node.log_density > valley + MIN_PROMINENCE => candidate = Some(node),
                None => valley = valley.min(node.log_density),
            }
        }
        peaks
    }

    /// Returns the positions that divide the span from `first` to `last` into at least `cell_count` cells.
    pub fn subdivide_span(&self, [first, last]: [f64; 2], cell_count: usize) -> Vec<f64> {
        let mut positions = Vec::new();
        for [left, right] in self.nodes.array_windows().filter(|[l, r]| r.position >= first && l.position <= last) {
            let width = right.position - left.position;
            let part_count = ((width / (last - first) * cell_count as f64).ceil() as usize).min(cell_count);
            let parts = (1..part_count).map(|part| left.position + width * part as f64 / part_count as f64);
            let is_interior = |&position: &f64| left.position < position && position < right.position;
            positions.extend(self.axis.snap_positions(parts).into_iter().filter(is_interior));
        }
        positions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refine_mesh(axis: Axis, log_density: impl Fn(f64) -> f64) -> Mesh {
        let (mut mesh, mut positions) = (Mesh::new(axis), vec![0.0, 1.0, 2.0]);
        while !positions.is_empty() {
            mesh.nodes.extend(positions.iter().map(|&position| Node::new(position, log_density(position))));
            mesh.update_masses();
            positions = mesh.select_new_positions(|_| 0.0);
        }
        mesh
    }

    #[test]
    fn resolves_narrow_mode_far_from_initial_nodes() {
        let mesh = refine_mesh(Axis::new(0, None), |x| -0.5 * ((x - 1e4) / 1e-3).powi(2));
        let expected = (1e-3 * std::f64::consts::TAU.sqrt()).ln();
        assert!((mesh.compute_log_mass() - expected).abs() < 0.1 && !mesh.is_truncated());
    }

    #[test]
    fn sums_discrete_tail() {
        let mesh = refine_mesh(Axis::new(0, Some((0.0, f64::INFINITY))), |count| -0.01 * count);
        assert!((mesh.compute_log_mass() - 100.5_f64.ln()).abs() < 0.1);
    }

    #[test]
    fn reports_improper_tail_and_undefined_border_as_truncated() {
        let densities: [fn(f64) -> f64; 3] =
            [|x| -x.abs().ln_1p(), |x| if x < 2.5 { -x.abs() } else { f64::NAN }, |x| -(x * x).ln_1p()];
        assert_eq!(
            densities.map(|density| refine_mesh(Axis::new(0, None), density).is_truncated()),
            [true, true, false]
        );
    }
}
