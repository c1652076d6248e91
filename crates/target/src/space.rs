//! The parameter space of a target.

use std::ops::Range;

/// The coordinates and evaluation costs of a [`Target`](crate::Target).
#[derive(Clone, Debug, Default)]
pub struct ParameterSpace {
    /// The number of continuous coordinates. If the dimension is 0, `write_outputs` draws everything.
    pub continuous_count: usize,
    /// The lower and upper bound of each discrete coordinate. Either may be infinite.
    pub discrete_bounds: Vec<(f64, f64)>,
    /// Sets of discrete coordinates whose sum is fixed, so that they change only by transfers between them.
    /// The density does not check the sum. A coordinate is in one set at most.
    pub sum_constraints: Vec<Vec<usize>>,
    /// The continuous coordinates in which the density has discontinuities, which its gradient does not reflect.
    pub discontinuous: Vec<usize>,
    /// Whether the density can be −∞ at finite coordinates. A trajectory that crosses such a boundary has not diverged.
    pub has_support_boundary: bool,
    /// Whether [`Target::find_domain_violations`](crate::Target::find_domain_violations) is implemented.
    pub has_domain_check: bool,
    /// Whether the log density is known to be concave, so that it has one mode and no plateau beyond a steep descent.
    pub is_log_concave: bool,
    /// Continuous coordinates known to be close to independent standard normals, given the others.
    pub standardised: Range<usize>,
    /// The few continuous coordinates whose change or derivative costs far more than that of the others, such as the
    /// parameters of a dense covariance. See [`Target::get_fast_view`](crate::Target::get_fast_view).
    pub slow_coordinates: Vec<usize>,
    /// The number of values that `write_outputs` writes.
    pub output_count: usize,
    /// The estimated cost of one call of `log_density`, in nanoseconds.
    pub density_cost: f64,
    /// The same for `log_density_and_gradient`, or `None` if there is no gradient.
    pub gradient_cost: Option<f64>,
    /// The same for `write_outputs`.
    pub output_cost: f64,
    /// The same for one update of each coordinate of [`Target::build_unmarginalized`](crate::Target::build_unmarginalized),
    /// or `None` if there is no such target.
    pub unmarginalized_sweep_cost: Option<f64>,
}

impl ParameterSpace {
    /// The number of coordinates.
    pub fn dimension(&self) -> usize {
        self.continuous_count + self.discrete_bounds.len()
    }
}
