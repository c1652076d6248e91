//! Initial points: draws from the prior, shrunk towards its location, with the user's initial values substituted.

mod prior_sampler;

use std::ops::Range;

use essaim_ir::Expr;
use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_vm::{Interpreter, Program};

pub use prior_sampler::{PriorSampler, draw_typical_values, estimate_maxima};

use crate::factor_graph::{FactorGraph, Parameterization};

/// The largest standard deviation of the initial value of a whitened coordinate.
const MAX_WHITENED_SCALE: f64 = 1.5;
/// The sweeps that divide the excess of a sum evenly. In one more sweep, each count absorbs all that its bounds allow.
const EVEN_SWEEP_COUNT: usize = 2;

/// The scalars that have initial values, with NaN in the lanes that have none.
pub type InitialValues = [(usize, Lanes)];

/// A discrete coordinate with its bounds.
#[derive(Clone, Copy)]
struct BoundedCount {
    coordinate: usize,
    lower: f64,
    upper: f64,
}

/// Draws initial points in the sampler's coordinates.
#[derive(Clone)]
pub struct Initializer {
    prior_sampler: PriorSampler,
    /// Computes the coordinates from the scalars.
    inverse_transform: Interpreter,
    whitened_range: Range<usize>,
    /// The counts of each sum constraint, and their sum.
    sum_constraints: Vec<(Vec<BoundedCount>, f64)>,
}

impl Initializer {
    /// `constrained_coordinates` has the coordinates of each sum constraint of `graph`.
    pub fn new<'t>(
        graph: &FactorGraph<'_, 't>,
        parameterization: &Parameterization<'t>,
        initial_values: &InitialValues,
        constrained_coordinates: &[Vec<usize>],
    ) -> Self {
        let (coordinates, zero) = (&parameterization.coordinates, graph.exprs.constant(0.0));
        let inverses: Vec<Expr> = coordinates.iter().map(|coordinate| coordinate.inverse.unwrap_or(zero)).collect();
        let prior_sampler = PriorSampler::new(graph, initial_values, &inverses);
        let to_bounded_count = |&coordinate: &usize| {
            let [lower, upper] = graph.scalars[coordinates[coordinate].scalar].bounds.map(|bound| bound.affine.offset);
            BoundedCount { coordinate, lower, upper }
        };
        let sum_constraints = (constrained_coordinates.iter().zip(&graph.sum_constraints))
            .map(|(members, constraint)| (members.iter().map(to_bounded_count).collect(), constraint.sum))
            .collect();
        Self {
            inverse_transform: Program::new(graph.exprs, &prior_sampler.inputs, &inverses).into(),
            whitened_range: parameterization.whitened_range(),
            sum_constraints,
            prior_sampler,
        }
    }

    pub fn draw_point(&mut self, point: &mut [Lanes], init_scale: f64, uses_initial_values: bool, stream: &mut Stream) {
        let scalars = self.prior_sampler.draw_scalars(init_scale, uses_initial_values, stream);
        self.inverse_transform.run(&scalars, point);
        let whitened = &mut point[self.whitened_range.clone()];
        stream.fill_normal(whitened);
        columns::scale(whitened, Lanes::splat(init_scale.min(MAX_WHITENED_SCALE)));
        for (counts, sum) in &self.sum_constraints {
            for lane in 0..LANES {
                enforce_sum(counts, *sum, point, lane, stream);
            }
        }
    }
}

/// Adjusts `counts` in one lane so that they add up to `sum`. Writes NaN if their bounds do not allow that.
fn enforce_sum(counts: &[BoundedCount], sum: f64, point: &mut [Lanes], lane: usize, stream: &mut Stream) {
    let mut excess = counts.iter().map(|count| point[count.coordinate][lane]).sum::<f64>() - sum;
    let first_index = stream.below(counts.len());
    for sweep in 0..=EVEN_SWEEP_COUNT {
        for step in 0..counts.len() {
            let BoundedCount { coordinate, lower, upper } = counts[(first_index + step) % counts.len()];
            let remaining_count = (counts.len() - step) as f64;
            let decrement = if sweep < EVEN_SWEEP_COUNT { (excess / remaining_count).round() } else { excess };
            let value = &mut point[coordinate][lane];
            let adjusted = (*value - decrement).max(lower).min(upper);
            excess += adjusted - *value;
            *value = adjusted;
        }
    }
    if excess != 0.0 {
        point[counts[0].coordinate][lane] = f64::NAN;
    }
}
