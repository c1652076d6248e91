//! The cost model of a mixture, in nanoseconds for one group of points.

use super::Mixture;

const DRAW_OVERHEAD_NS: f64 = 60.0;
const CONTINUOUS_VARIATE_NS: f64 = 8.0;
const DISCRETE_VARIATE_NS: f64 = 150.0;
/// Transforming the variates and evaluating the density, relative to the evaluation alone.
const DRAW_TO_DENSITY_RATIO: f64 = 1.5;
/// Drawing from a grid and evaluating it.
const GRID_NS: f64 = 600.0;

const COMPONENT_OVERHEAD_NS: f64 = 35.0;
const MULTIPLY_ADD_NS: f64 = 0.4;
const COORDINATE_NS: f64 = 2.0;
const DISCRETE_MASS_NS: f64 = 40.0;

impl Mixture {
    /// The cost of drawing one group of eight points, in estimated nanoseconds.
    pub fn cost(&self) -> f64 {
        let variate_cost = DRAW_OVERHEAD_NS
            + CONTINUOUS_VARIATE_NS * self.layout.continuous_count() as f64
            + DISCRETE_VARIATE_NS * self.layout.discrete_bounds.len() as f64;
        variate_cost + DRAW_TO_DENSITY_RATIO * self.density_cost() + if self.has_grid() { GRID_NS } else { 0.0 }
    }

    /// The cost of evaluating the density at one group.
    pub(crate) fn density_cost(&self) -> f64 {
        let layout = &self.layout;
        let product_count = layout.dense_count * (layout.dense_count / 2 + layout.conditional_count());
        let component_cost = COMPONENT_OVERHEAD_NS
            + MULTIPLY_ADD_NS * product_count as f64
            + COORDINATE_NS * layout.coordinates.len() as f64
            + DISCRETE_MASS_NS * layout.discrete_bounds.len() as f64;
        component_cost * self.components.len() as f64 + self.flow.as_ref().map_or(0.0, |(_, flow)| flow.density_cost())
    }
}
