//! A quadratic expansion of the likelihood in each element of the fields.
//!
//! It comes from differences of the gradient, so the likelihood may hold blocks that have no second derivatives.

use std::iter::zip;

use essaim_ir::Expr;
use essaim_math::{LANES, Lanes, Stream};
use essaim_vm::Interpreter;

/// The step of the differences, relative to the typical size of a coordinate.
const RELATIVE_STEP: f64 = 1e-6;
/// A smaller change of a derivative, relative to it, is rounding error.
const MIN_RELATIVE_CHANGE: f64 = 1e-13;

/// The derivative of the log likelihood in one element x is about `linear_term` − `curvature` x + Σ `couplings`.
#[derive(Clone, Default)]
pub struct ElementExpansion {
    pub curvature: f64,
    linear_term: f64,
    /// A coordinate outside the fields, and its coefficient.
    couplings: Vec<(usize, f64)>,
}

impl ElementExpansion {
    /// The derivative at `value` of the element, as a function of the other `coordinates`.
    pub fn build_derivative<'t>(&self, value: Expr<'t>, coordinates: &[Expr<'t>]) -> Expr<'t> {
        let couplings = self.couplings.iter().map(|&(index, coefficient)| coordinates[index] * coefficient);
        value.graph.sum(couplings.chain([value * -self.curvature])) + self.linear_term
    }
}

pub struct Likelihood {
    /// Computes the log likelihood and its gradient in the continuous coordinates.
    pub gradient: Interpreter,
    /// The coordinate of each element of the fields.
    pub elements: Vec<usize>,
    /// The coordinates, such as regression coefficients, that the elements should follow.
    pub coupled_coordinates: Vec<usize>,
}

impl Likelihood {
    fn evaluate_derivatives(&mut self, point: &[Lanes]) -> Vec<Lanes> {
        let mut gradient = vec![Lanes::ZERO; point.len()];
        self.gradient.evaluate_scalar(point, &mut gradient);
        self.elements.iter().map(|&coordinate| gradient[coordinate]).collect()
    }

    /// Averages the expansions at the lanes of `point`. Returns `None` if a derivative is not finite.
    pub fn expand(&mut self, point: &[Lanes], stream: &mut Stream) -> Option<Vec<ElementExpansion>> {
        let derivatives = self.evaluate_derivatives(point);
        let mean_size = self.elements.iter().map(|&index| average(point[index].map(f64::abs))).sum::<f64>()
            / self.elements.len() as f64;
        let step = RELATIVE_STEP * if mean_size > 0.0 { mean_size } else { 1.0 };
        // Random signs give the diagonal of the Hessian: exactly if that is all, and otherwise without bias.
        let steps: Vec<Lanes> = self.elements.iter().map(|_| Lanes::from_fn(|_| draw_sign(stream) * step)).collect();
        let mut shifted = point.to_vec();
        zip(&self.elements, &steps).for_each(|(&index, &step)| shifted[index] = point[index] + step);
        let mut expansions = Vec::with_capacity(steps.len());
        for (element, changed) in self.evaluate_derivatives(&shifted).into_iter().enumerate() {
            let curvature = average((derivatives[element] - changed) / steps[element]).clamp(0.0, f64::INFINITY);
            let linear_term = average(derivatives[element] + point[self.elements[element]] * curvature);
            expansions.push(ElementExpansion { curvature, linear_term, couplings: Vec::new() });
        }
        for index in self.coupled_coordinates.clone() {
            let (center, mut shifted) = (average(point[index]), point.to_vec());
            let step = RELATIVE_STEP * center.abs().max(1.0);
            shifted[index] = point[index] + step;
            for (expansion, (changed, &original)) in
                zip(&mut expansions, zip(self.evaluate_derivatives(&shifted), &derivatives))
            {
                let change = average(changed - original);
                if change.abs() > MIN_RELATIVE_CHANGE * average(original.map(f64::abs)) {
                    expansion.couplings.push((index, change / step));
                    expansion.linear_term -= center * change / step;
                }
            }
        }
        expansions.iter().all(|expansion| expansion.linear_term.is_finite()).then_some(expansions)
    }
}

pub fn draw_sign(stream: &mut Stream) -> f64 {
    if stream.below(2) == 0 { -1.0 } else { 1.0 }
}

fn average(values: Lanes) -> f64 {
    values.sum() / LANES as f64
}
