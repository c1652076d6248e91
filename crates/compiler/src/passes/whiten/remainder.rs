//! The second-order expansion of the factors that are not quadratic in the effects.

use essaim_ir::{Expr, NodeId};
use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_vm::{Interpreter, Program};

use crate::gaussian::{Term, UNIT_WEIGHT};

/// The `source` of the terms of the curvature.
pub const REMAINDER_SOURCE: u32 = u32::MAX;
/// A symbolic Hessian may take this many products, plus as many as cost less than finite differences would.
const HESSIAN_BASE_BUDGET: f64 = 20_000.0;
/// The cost of building and compiling one product, and the usual number of expansions that share it.
const PRODUCT_COST: f64 = 250.0;
const TYPICAL_EXPANSION_COUNT: f64 = 5.0;
/// The most further products for each nanosecond that a gradient costs, which bounds the memory.
const MAX_PRODUCTS_PER_COST: f64 = 10.0;
/// The same in all, if finite differences can give the whole Hessian instead.
const MAX_OPTIONAL_PRODUCT_COUNT: f64 = 150_000.0;
/// The cost that finite differences may have in one expansion. Above it, they estimate only the diagonal.
const MAX_DIFFERENCING_COST: f64 = 1.5e8;
const DIFFERENCING_COST_PER_VARIABLE: f64 = 10.0;
const MIN_PROBE_BATCH_COUNT: usize = 4;
/// The step of a finite difference is the sum of these multiples of a variable's scale and of its magnitude.
const STEP_PER_SCALE: f64 = 1e-6;
const STEP_PER_MAGNITUDE: f64 = 1e-9;

/// `gradient` · d − ½ dᵀ C d, where d is the offset from `center` and C is the sum of `curvature`.
#[derive(Clone)]
pub struct Expansion {
    pub center: Vec<f64>,
    pub gradient: Vec<f64>,
    /// It has one diagonal term for each variable, in order, and then the others.
    pub curvature: Vec<Term>,
    pub accuracy: CurvatureAccuracy,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CurvatureAccuracy {
    Exact,
    FiniteDifferences,
    /// Only the diagonal is estimated.
    Diagonal,
}

pub struct Remainder {
    /// Computes the gradient, then the entries of the Hessian at `hessian_pattern`.
    derivatives: Interpreter,
    /// The lower triangle, or `None` if the Hessian comes from finite differences.
    hessian_pattern: Option<Vec<(u32, u32)>>,
    /// The conditional standard deviation of each variable in the last expansion, or 1.
    scales: Vec<f64>,
}

fn estimate_differencing_cost(gradient_cost: f64, variable_count: usize) -> f64 {
    gradient_cost + DIFFERENCING_COST_PER_VARIABLE * variable_count as f64
}

fn count_affordable_batches(batch_cost: f64) -> usize {
    ((MAX_DIFFERENCING_COST / batch_cost) as usize).max(MIN_PROBE_BATCH_COUNT)
}

fn compute_hessian_budget(gradient_cost: f64, variable_count: usize) -> usize {
    let batch_cost = estimate_differencing_cost(gradient_cost, variable_count);
    let break_even = TYPICAL_EXPANSION_COUNT * variable_count.div_ceil(LANES) as f64 * batch_cost / PRODUCT_COST;
    let is_optional = variable_count <= LANES * count_affordable_batches(batch_cost);
    let max_count = if is_optional { MAX_OPTIONAL_PRODUCT_COUNT } else { MAX_PRODUCTS_PER_COST * gradient_cost };
    (HESSIAN_BASE_BUDGET + break_even.min(max_count)) as usize
}

fn create_term(row: usize, column: usize, coefficient: f64) -> Term {
    let coefficient = if coefficient.is_finite() { coefficient } else { 0.0 };
    Term { row: row as u32, column: column as u32, weight: UNIT_WEIGHT, source: REMAINDER_SOURCE, coefficient }
}

impl Remainder {
    /// The variables are the first `variable_count` of `inputs`. `gradient_cost` is that of the whole density.
    pub fn new(remainder: Expr, inputs: &[NodeId], variable_count: usize, gradient_cost: f64) -> Self {
        let variables = &inputs[..variable_count];
        let mut outputs = remainder.gradient(variables);
        let hessian =
            remainder.graph.jacobian(&outputs, variables, compute_hessian_budget(gradient_cost, variable_count));
        let hessian_pattern = hessian.map(|rows| {
            let mut pattern = Vec::new();
            for (row, entries) in (0..).zip(rows) {
                for (column, entry) in entries.into_iter().filter(|&(column, _)| column <= row) {
                    pattern.push((row, column));
                    outputs.push(entry);
                }
            }
            pattern
        });
        let derivatives = Program::compile_in_order_of(remainder, inputs, &outputs).into();
        Self { derivatives, hessian_pattern, scales: vec![1.0; variable_count] }
    }

    /// Expands about the mean of the lanes of `point`, with the derivatives averaged over the lanes where they are finite.
    pub fn expand_at(&mut self, point: &[Lanes], stream: &mut Stream) -> Option<Expansion> {
        let variable_count = self.scales.len();
        let mut derivatives = vec![Lanes::ZERO; variable_count + self.hessian_pattern.as_ref().map_or(0, Vec::len)];
        self.derivatives.run(point, &mut derivatives);
        let (gradient, hessian) = derivatives.split_at(variable_count);
        let finite = columns::dot(gradient, gradient).mask_where(f64::is_finite);
        let first_lane = finite.lanes().next()?;
        let average = |values: &Lanes| finite.select(*values, Lanes::ZERO).sum() / finite.count() as f64;
        let center: Vec<f64> = point[..variable_count].iter().map(average).collect();
        let mut curvature: Vec<Term> = (0..variable_count).map(|index| create_term(index, index, 0.0)).collect();
        let accuracy = if let Some(pattern) = &self.hessian_pattern {
            for (&(row, column), entry) in pattern.iter().zip(hessian) {
                let term = create_term(row as usize, column as usize, -average(entry));
                if row == column { curvature[row as usize] = term } else { curvature.push(term) }
            }
            CurvatureAccuracy::Exact
        } else {
            let origin = [&center[..], &columns::extract_lane(&point[variable_count..], first_lane)].concat();
            self.difference_gradient(&origin, &mut curvature, stream)
        };
        Some(Expansion { center, gradient: gradient.iter().map(average).collect(), curvature, accuracy })
    }

    /// Each lane moves one variable. If that costs too much, it moves several with random signs, which cancel on
    /// average in the estimates of the diagonal.
    fn difference_gradient(
        &mut self,
        origin: &[f64],
        curvature: &mut Vec<Term>,
        stream: &mut Stream,
    ) -> CurvatureAccuracy {
        let variable_count = self.scales.len();
        let batch_cost = estimate_differencing_cost(self.derivatives.cost(), variable_count);
        let max_batch_count = count_affordable_batches(batch_cost);
        let is_complete = variable_count <= LANES * max_batch_count;
        let batch_count = if is_complete {
            variable_count.div_ceil(LANES)
        } else {
            max_batch_count.isqrt().max(MIN_PROBE_BATCH_COUNT)
        };
        let compute_step = |(&value, &scale): (&f64, &f64)| {
            let step = STEP_PER_SCALE * scale.min(1.0 + value.abs()) + STEP_PER_MAGNITUDE * value.abs();
            if is_complete || stream.below(2) == 0 { step } else { -step }
        };
        let steps: Vec<f64> = origin.iter().zip(&self.scales).map(compute_step).collect();
        let mut point = columns::splat(origin);
        let [mut initial_gradient, mut gradient] = [(); 2].map(|()| vec![Lanes::ZERO; variable_count]);
        self.derivatives.run(&point, &mut initial_gradient);
        for batch in 0..batch_count {
            let moved = (0..variable_count).filter(|variable| variable / LANES % batch_count == batch);
            moved.clone().for_each(|variable| point[variable][variable % LANES] += steps[variable]);
            self.derivatives.run(&point, &mut gradient);
            for column in moved {
                let lane = column % LANES;
                point[column][lane] = origin[column];
                // A row whose derivative does not depend on the column has exactly no difference.
                for row in column..if is_complete { variable_count } else { column + 1 } {
                    let entry = (initial_gradient[row][lane] - gradient[row][lane]) / steps[column];
                    if row == column {
                        curvature[row] = create_term(row, column, entry);
                    } else if entry != 0.0 {
                        curvature.push(create_term(row, column, entry));
                    }
                }
            }
        }
        for (scale, term) in self.scales.iter_mut().zip(&*curvature) {
            *scale = term.coefficient.abs().sqrt().recip();
        }
        if is_complete { CurvatureAccuracy::FiniteDifferences } else { CurvatureAccuracy::Diagonal }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_hessian_by_cost_of_differences_and_by_memory() {
        assert_eq!(compute_hessian_budget(9200.0, 80), 22_000);
        assert_eq!(compute_hessian_budget(1e6, 800), 170_000);
        assert_eq!(compute_hessian_budget(1e5, 100_000), 1_020_000);
    }
}
