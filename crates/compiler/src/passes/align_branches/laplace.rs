//! The Laplace approximation of a branch.

use std::sync::Arc;

use essaim_math::matrix::{Matrix, Vector, cholesky};
use essaim_math::{Lanes, Mask, Stream};
use essaim_target::{ParameterSpace, Prior, Target};
use essaim_vm::{Interpreter, Program};

use super::branch::Branch;
use crate::codegen::{LazyPrior, collect_priors};
use crate::factor_graph::FactorGraph;
use crate::initialize::Initializer;

/// The estimated cost, in nanoseconds, within which a mode search uses more than its minimum of initial points.
const SEARCH_BUDGET: f64 = 1e5;
/// Two normals overlap up to this Bhattacharyya distance: 2.8 standard deviations apart, or 15 times as wide.
const MAX_OVERLAP_DISTANCE: f64 = 1.0;
/// On an improper branch the search diverges. A centre beyond this would absorb the standardised coordinate in rounding.
const MAX_UNCONVERGED_COORDINATE: f64 = 1e12;

pub(super) struct Laplace {
    pub mean: Vector,
    /// The lower Cholesky factor of the covariance.
    pub covariance_factor: Matrix,
}

impl Laplace {
    pub fn standard(dimension: usize) -> Self {
        Self { mean: Vector::zeros(dimension), covariance_factor: Matrix::identity(dimension, dimension) }
    }

    /// The log determinant of `covariance_factor`.
    pub fn compute_log_scale(&self) -> f64 {
        self.covariance_factor.diagonal().iter().map(|scale| scale.ln()).sum()
    }

    fn compute_bhattacharyya_distance(&self, other: &Self) -> f64 {
        let [first, second] = [&self.covariance_factor, &other.covariance_factor];
        let average_covariance = (first * first.transpose() + second * second.transpose()) * 0.5;
        let Some(covariance_factor) = cholesky(average_covariance) else { return f64::INFINITY };
        let mut difference = Self { mean: &self.mean - &other.mean, covariance_factor };
        difference.covariance_factor.solve_lower_triangular_unchecked_mut(&mut difference.mean);
        difference.mean.norm_squared() / 8.0 + difference.compute_log_scale()
            - 0.5 * (self.compute_log_scale() + other.compute_log_scale())
    }
}

/// Whether a path of overlapping approximations joins any two of `approximations`.
pub(super) fn are_connected(approximations: &[Laplace]) -> bool {
    let mut unreached: Vec<&Laplace> = approximations.iter().collect();
    let mut frontier = Vec::from_iter(unreached.pop());
    while let Some(current) = frontier.pop() {
        let overlaps = |other: &mut &Laplace| current.compute_bhattacharyya_distance(other) < MAX_OVERLAP_DISTANCE;
        frontier.extend(unreached.extract_if(.., overlaps));
    }
    unreached.is_empty()
}

/// Returns the approximation at the mode of greatest mass, or `None` if no feasible point was found.
pub(super) fn fit_laplace<'t>(
    graph: &FactorGraph<'_, 't>,
    branch: &Branch<'t>,
    stream: &mut Stream,
) -> Option<Laplace> {
    let dimension = branch.parameterization.continuous_count;
    if dimension == 0 {
        return Some(Laplace::standard(0));
    }
    let mut target = BranchTarget::new(graph, branch);
    let mode = essaim_optimize::find_modes(&mut target, SEARCH_BUDGET, stream).modes.into_iter().next()?;
    let mut laplace = Laplace { mean: Vector::from_vec(mode.point), covariance_factor: mode.covariance_factor };
    if !mode.has_converged && laplace.mean.amax() > MAX_UNCONVERGED_COORDINATE {
        return Some(Laplace::standard(dimension));
    }
    if laplace.covariance_factor.nrows() != dimension || !laplace.compute_log_scale().is_finite() {
        laplace.covariance_factor = Matrix::identity(dimension, dimension);
    }
    Some(laplace)
}

/// A branch in the form that the mode search takes.
#[derive(Clone)]
struct BranchTarget {
    space: ParameterSpace,
    interpreter: Interpreter,
    initializer: Initializer,
    priors: Vec<Option<Arc<LazyPrior>>>,
}

impl BranchTarget {
    fn new<'t>(graph: &FactorGraph<'_, 't>, branch: &Branch<'t>) -> Self {
        let (parameterization, log_density) = (&branch.parameterization, branch.build_log_density(graph));
        let inputs = parameterization.collect_inputs();
        let interpreter: Interpreter = Program::with_gradient(log_density, &inputs, inputs.len()).into();
        let space = ParameterSpace {
            continuous_count: inputs.len(),
            density_cost: interpreter.cost(),
            gradient_cost: Some(interpreter.cost()),
            ..ParameterSpace::default()
        };
        let initializer = Initializer::new(graph, parameterization, &branch.indicator_values, &[]);
        Self { space, interpreter, initializer, priors: collect_priors(graph, parameterization) }
    }
}

impl Target for BranchTarget {
    fn space(&self) -> &ParameterSpace {
        &self.space
    }

    fn clone_box(&self) -> Box<dyn Target> {
        Box::new(self.clone())
    }

    fn initialize_point(&mut self, point: &mut [Lanes], init_scale: f64, stream: &mut Stream) -> Mask {
        self.initializer.draw_point(point, init_scale, true, stream);
        self.log_density(point).mask_where(f64::is_finite)
    }

    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        self.interpreter.evaluate_scalar(point, &mut [])
    }

    fn log_density_and_gradient(&mut self, point: &[Lanes], gradient: &mut [Lanes]) -> Lanes {
        self.interpreter.evaluate_scalar(point, gradient)
    }

    fn find_prior(&self, coordinate: usize) -> Option<Box<dyn Prior>> {
        self.priors.get(coordinate)?.as_ref()?.compile_prior()
    }

    fn write_outputs(&mut self, _: &[Lanes], _: &mut Stream, _: &mut [Lanes]) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_normal(mean: f64, std_dev: f64) -> Laplace {
        Laplace { mean: Vector::repeat(1, mean), covariance_factor: Matrix::repeat(1, 1, std_dev) }
    }

    #[test]
    fn connects_approximations_through_overlapping_neighbors() {
        assert!(are_connected(&[build_normal(0.0, 1.0), build_normal(5.0, 1.0), build_normal(2.5, 1.0)]));
        assert!(!are_connected(&[build_normal(0.0, 1.0), build_normal(3.0, 1.0)]));
        assert!(are_connected(&[build_normal(0.0, 1.0), build_normal(0.0, 10.0)]));
        assert!(!are_connected(&[build_normal(0.0, 1.0), build_normal(0.0, 20.0)]));
    }
}
