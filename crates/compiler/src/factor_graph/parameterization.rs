//! The posterior in the sampler's coordinates.

use std::ops::Range;

use essaim_ir::{Bindings, Expr, NodeId};

use super::FactorGraph;

/// One dimension of the sampler's parameter space.
#[derive(Clone, Copy)]
pub struct Coordinate<'t> {
    pub input: NodeId,
    /// The scalar that gives the coordinate its name.
    pub scalar: usize,
    /// The coordinate as a function of the scalars, or `None` if it is whitened. For a coefficient of a lattice basis,
    /// it is that of a nearby typical point.
    pub inverse: Option<Expr<'t>>,
    /// Its term of the log Jacobian, as a function of the coordinates.
    pub log_jacobian: Expr<'t>,
}

impl Coordinate<'_> {
    /// The lower and upper bound of a discrete coordinate.
    pub fn get_discrete_bounds(&self, graph: &FactorGraph) -> [f64; 2] {
        let scalar = &graph.scalars[self.scalar];
        let is_lattice_coefficient = self.input != scalar.input;
        if is_lattice_coefficient {
            [f64::NEG_INFINITY, f64::INFINITY]
        } else {
            scalar.bounds.map(|bound| bound.affine.offset)
        }
    }
}

/// A change of variables, and the log density after it.
pub struct Parameterization<'t> {
    /// The continuous coordinates precede the discrete ones.
    pub coordinates: Vec<Coordinate<'t>>,
    pub continuous_count: usize,
    /// The last `whitened_count` continuous coordinates are whitened.
    pub whitened_count: usize,
    /// The scalars as functions of the coordinates.
    pub scalar_values: Bindings,
    /// The log density, including the log Jacobian, is `constant` plus the sum of `factors`.
    pub constant: f64,
    pub factors: Vec<Expr<'t>>,
}

impl Parameterization<'_> {
    pub fn collect_inputs(&self) -> Vec<NodeId> {
        self.coordinates.iter().map(|coordinate| coordinate.input).collect()
    }

    pub fn whitened_range(&self) -> Range<usize> {
        self.continuous_count - self.whitened_count..self.continuous_count
    }
}
