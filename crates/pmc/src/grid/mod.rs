//! A proposal for one or two coordinates that tabulates the density on an adaptive grid.
//!
//! It follows what a few elliptical components cannot: curved ridges, funnels, plateaus and hundreds of modes. The
//! first axis is divided into cells. Each end of a cell has a *section*: a histogram of the second axis at that value.

mod applicability;
mod builder;
mod histogram;
mod mesh;

use essaim_math::Stream;
use serde::{Deserialize, Serialize};

pub use applicability::needs_grid;
pub(crate) use builder::build_grid;
use histogram::Histogram;

/// A normalized distribution on a target's coordinates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Grid {
    /// The target's coordinate for each axis.
    coordinates: Vec<usize>,
    marginal: Histogram,
    /// One for each edge of `marginal`, and one for each of its cells. Both are empty if there is one axis.
    sections: Vec<Histogram>,
    interpolations: Vec<Interpolation>,
}

/// The conditional distribution within a cell: a mixture of the sections at its ends, translated along a straight line.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Interpolation {
    right_weight: f64,
    /// The translation over the width of the cell.
    shift: f64,
}

impl Interpolation {
    /// Returns the density at `value`, at `fraction` of the cell's width.
    fn evaluate_density(self, [left, right]: [&Histogram; 2], fraction: f64, value: f64) -> f64 {
        (1.0 - self.right_weight) * left.evaluate_density(value - fraction * self.shift)
            + self.right_weight * right.evaluate_density(value - (fraction - 1.0) * self.shift)
    }
}

impl Grid {
    /// Writes a draw to the first entries of the result, in the order of the target's coordinates.
    pub fn draw_point(&self, stream: &mut Stream) -> [f64; 2] {
        let mut point = [0.0; 2];
        let (cell, position) = self.marginal.draw_value(stream);
        point[self.coordinates[0]] = position;
        if let Some(interpolation) = self.interpolations.get(cell) {
            let side = usize::from(stream.uniform() < interpolation.right_weight);
            let offset = (self.marginal.compute_fraction(cell, position) - side as f64) * interpolation.shift;
            point[self.coordinates[1]] = self.sections[cell + side].draw_value(stream).1 + offset;
        }
        point
    }

    /// Returns the density at the point whose coordinates `get_coordinate` returns.
    pub fn evaluate_density(&self, get_coordinate: impl Fn(usize) -> f64) -> f64 {
        let position = get_coordinate(self.coordinates[0]);
        let Some(cell) = self.marginal.find_cell(position) else { return 0.0 };
        let conditional = self.interpolations.get(cell).map_or(1.0, |interpolation| {
            let sections = [&self.sections[cell], &self.sections[cell + 1]];
            let fraction = self.marginal.compute_fraction(cell, position);
            interpolation.evaluate_density(sections, fraction, get_coordinate(self.coordinates[1]))
        });
        self.marginal.get_cell_density(cell) * conditional
    }
}
