//! The role of each coordinate in a mixture.

use essaim_math::{Lanes, Mask};
use essaim_target::ParameterSpace;
use serde::{Deserialize, Serialize};

/// The dependent coordinate of a sum constraint is replaced if a free one has this multiple of its standard deviation.
const MAX_FREE_STD_DEV_RATIO: f64 = 1.3;

/// The lower and upper bound of a discrete coordinate. Infinite bounds are stored as the extreme finite values.
pub(crate) type Bounds = (f64, f64);
const UNBOUNDED: Bounds = (f64::MIN, f64::MAX);

/// *Dense* coordinates have a dense covariance and heavy tails. *Conditional* coordinates are independent given them:
/// normal if continuous, and discrete logistic otherwise. One *dependent* coordinate of each sum constraint is computed
/// by subtraction.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// The target's dimension.
    pub dimension: usize,
    /// The target's coordinates that are drawn: dense, then continuous conditional, then discrete. A *position* is an
    /// index into this list.
    pub coordinates: Vec<usize>,
    pub dense_count: usize,
    pub discrete_bounds: Vec<Bounds>,
    sum_constraints: Vec<SumConstraint>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SumConstraint {
    sum: f64,
    free_coordinates: Vec<usize>,
    dependent_coordinate: usize,
    dependent_bounds: Bounds,
}

impl Layout {
    /// The layout of `coordinates`, given in ascending order. `point` must satisfy the sum constraints. In each of
    /// them, the coordinate that maximizes `get_scale` is the dependent one.
    pub fn new(
        space: &ParameterSpace,
        coordinates: &[usize],
        dense_coordinates: &[usize],
        point: &[f64],
        get_scale: impl Fn(usize) -> f64,
    ) -> Self {
        let get_bounds = |coordinate: usize| {
            let (lower_bound, upper_bound) = space.discrete_bounds[coordinate - space.continuous_count];
            (lower_bound.max(f64::MIN), upper_bound.min(f64::MAX))
        };
        let mut is_conditional = vec![false; space.dimension()];
        coordinates.iter().for_each(|&coordinate| is_conditional[coordinate] = true);
        let mut sum_constraints = Vec::new();
        for members in &space.sum_constraints {
            let candidates = members.iter().copied().filter(|&member| is_conditional[member]);
            let Some(dependent) = candidates.max_by(|&a, &b| get_scale(a).total_cmp(&get_scale(b))) else { continue };
            is_conditional[dependent] = false;
            sum_constraints.push(SumConstraint {
                sum: members.iter().map(|&member| point[member]).sum(),
                free_coordinates: members.iter().copied().filter(|&member| member != dependent).collect(),
                dependent_coordinate: dependent,
                dependent_bounds: get_bounds(dependent),
            });
        }
        dense_coordinates.iter().for_each(|&coordinate| is_conditional[coordinate] = false);
        let conditional_coordinates = coordinates.iter().filter(|&&coordinate| is_conditional[coordinate]);
        let coordinates: Vec<usize> = dense_coordinates.iter().chain(conditional_coordinates).copied().collect();
        let discrete_coordinates = coordinates.iter().copied().filter(|&index| index >= space.continuous_count);
        Self {
            dimension: space.dimension(),
            dense_count: dense_coordinates.len(),
            discrete_bounds: discrete_coordinates.map(get_bounds).collect(),
            coordinates,
            sum_constraints,
        }
    }

    /// The layout of all coordinates of `space`. The arguments are those of [`Layout::new`].
    pub fn for_space(
        space: &ParameterSpace,
        dense_coordinates: &[usize],
        point: &[f64],
        get_scale: impl Fn(usize) -> f64,
    ) -> Self {
        Self::new(space, &Vec::from_iter(0..space.dimension()), dense_coordinates, point, get_scale)
    }

    /// Converts to the layout of the difference between two points.
    pub fn into_increments(mut self) -> Self {
        self.discrete_bounds.fill(UNBOUNDED);
        for constraint in &mut self.sum_constraints {
            constraint.sum = 0.0;
            constraint.dependent_bounds = UNBOUNDED;
        }
        self
    }

    /// Whether a free coordinate of some sum constraint varies clearly more than its dependent coordinate.
    pub fn should_change_dependent_coordinate(&self, std_devs: &[f64]) -> bool {
        self.sum_constraints.iter().any(|constraint| {
            let max_std_dev = MAX_FREE_STD_DEV_RATIO * std_devs[constraint.dependent_coordinate];
            constraint.free_coordinates.iter().any(|&coordinate| std_devs[coordinate] > max_std_dev)
        })
    }

    pub fn dense_coordinates(&self) -> &[usize] {
        &self.coordinates[..self.dense_count]
    }

    pub fn conditional_count(&self) -> usize {
        self.coordinates.len() - self.dense_count
    }

    /// The number of continuous coordinates, which is also the position of the first discrete one.
    pub fn continuous_count(&self) -> usize {
        self.coordinates.len() - self.discrete_bounds.len()
    }

    /// Reorders `values` from the target's coordinates to positions.
    pub fn gather_values(&self, values: &[f64]) -> Vec<f64> {
        self.coordinates.iter().map(|&coordinate| values[coordinate]).collect()
    }

    /// Sets each dependent coordinate. Returns the lanes in which one had to be clamped to its bounds.
    pub fn apply_sum_constraints(&self, point: &mut [Lanes]) -> Mask {
        let mut is_clamped = Mask::NONE;
        for constraint in &self.sum_constraints {
            let free_values = constraint.free_coordinates.iter().map(|&coordinate| point[coordinate]);
            let remainder = free_values.fold(Lanes::splat(constraint.sum), |remainder, value| remainder - value);
            let (lower_bound, upper_bound) = constraint.dependent_bounds;
            point[constraint.dependent_coordinate] = remainder.map(|value| value.clamp(lower_bound, upper_bound));
            is_clamped = is_clamped | !remainder.mask_where(|value| (lower_bound..=upper_bound).contains(&value));
        }
        is_clamped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_dependent_coordinate_only_for_clearly_larger_std_dev() {
        let space = ParameterSpace {
            discrete_bounds: vec![(0.0, 9.0); 2],
            sum_constraints: vec![vec![0, 1]],
            ..ParameterSpace::default()
        };
        let layout = Layout::for_space(&space, &[], &[4.0, 5.0], |coordinate| coordinate as f64);
        assert_eq!(layout.coordinates, [0]);
        assert!(!layout.should_change_dependent_coordinate(&[1.29, 1.0]));
        assert!(layout.should_change_dependent_coordinate(&[1.31, 1.0]));
    }
}
