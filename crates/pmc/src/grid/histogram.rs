//! A piecewise constant distribution on one axis.

use essaim_math::Stream;
use serde::{Deserialize, Serialize};

/// A cell includes its left edge. On a discrete axis the edges are integers, and the density is a probability.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Histogram {
    /// Empty if there is no mass.
    edges: Vec<f64>,
    /// The mass to the left of each edge.
    cumulative_masses: Vec<f64>,
    is_discrete: bool,
}

impl Histogram {
    /// `masses` has an entry for each cell, and a positive sum.
    pub fn new(edges: Vec<f64>, masses: impl Iterator<Item = f64>, is_discrete: bool) -> Self {
        let (mut cumulative_masses, mut total) = (Vec::with_capacity(edges.len()), 0.0);
        cumulative_masses.push(total);
        for mass in masses {
            total += mass;
            cumulative_masses.push(total);
        }
        cumulative_masses.iter_mut().for_each(|mass| *mass /= total);
        Self { edges, cumulative_masses, is_discrete }
    }

    pub fn find_cell(&self, value: f64) -> Option<usize> {
        self.edges.partition_point(|&edge| edge <= value).checked_sub(1).filter(|cell| cell + 1 < self.edges.len())
    }

    fn get_width(&self, cell: usize) -> f64 {
        self.edges[cell + 1] - self.edges[cell]
    }

    fn get_mass(&self, cell: usize) -> f64 {
        self.cumulative_masses[cell + 1] - self.cumulative_masses[cell]
    }

    pub fn get_cell_density(&self, cell: usize) -> f64 {
        self.get_mass(cell) / self.get_width(cell)
    }

    pub fn evaluate_density(&self, value: f64) -> f64 {
        self.find_cell(value).map_or(0.0, |cell| self.get_cell_density(cell))
    }

    /// Returns the distance of `value` from the left edge of `cell`, relative to its width.
    pub fn compute_fraction(&self, cell: usize, value: f64) -> f64 {
        (value - self.edges[cell]) / self.get_width(cell)
    }

    /// Returns the cell of the quantile at `probability`, and the value at `fraction` of its width.
    fn locate_value(&self, probability: f64, fraction: impl FnOnce(usize) -> f64) -> (usize, f64) {
        let cell = self.cumulative_masses.partition_point(|&mass| mass <= probability).min(self.edges.len() - 1) - 1;
        let value = (self.edges[cell] + fraction(cell) * self.get_width(cell)).min(self.edges[cell + 1].next_down());
        (cell, if self.is_discrete { value.floor() } else { value })
    }

    /// Returns a cell and a value in it.
    pub fn draw_value(&self, stream: &mut Stream) -> (usize, f64) {
        self.locate_value(stream.uniform(), |_| stream.uniform())
    }

    /// Returns `None` if there is no mass.
    pub fn compute_median(&self) -> Option<f64> {
        let compute_fraction = |cell: usize| (0.5 - self.cumulative_masses[cell]) / self.get_mass(cell);
        (!self.edges.is_empty()).then(|| self.locate_value(0.5, compute_fraction).1)
    }

    /// Returns the mass of the cells whose density is more than `max_ratio` times `other` at their centers.
    pub fn measure_uncovered_mass(&self, max_ratio: f64, other: impl Fn(f64) -> f64) -> f64 {
        let is_uncovered = |&cell: &usize| {
            self.get_cell_density(cell) > max_ratio * other(self.edges[cell] + 0.5 * self.get_width(cell))
        };
        (0..self.edges.len().saturating_sub(1)).filter(is_uncovered).map(|cell| self.get_mass(cell)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_integers_with_their_probabilities() {
        let histogram = Histogram::new(vec![0.0, 1.0, 2.0, 5.0], [1.0, 0.0, 3.0].into_iter(), true);
        let probabilities = [-1.0, 0.0, 1.0, 2.0, 4.0, 5.0].map(|value| histogram.evaluate_density(value));
        assert_eq!(probabilities, [0.0, 0.25, 0.0, 0.25, 0.25, 0.0]);
        let (mut stream, mut counts) = (Stream::new(1), [0.0; 5]);
        (0..4000).for_each(|_| counts[histogram.draw_value(&mut stream).1 as usize] += 1.0);
        for (value, count) in counts.into_iter().enumerate() {
            let expected = 4000.0 * histogram.evaluate_density(value as f64);
            assert!((count - expected).abs() <= 5.0 * expected.sqrt(), "{counts:?}");
        }
    }
}
