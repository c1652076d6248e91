//! The rules by which kernels adapt during warm-up. None of them evaluates the target.

pub(crate) mod covariance;
pub(crate) mod metric;
pub(crate) mod robbins_monro;
pub(crate) mod step_size;
pub(crate) mod trajectory_length;

use crate::EfficiencyModel;

/// Consecutive warm-up iterations, after which kernels may change their metric or proposal covariance.
#[derive(Clone, Copy, Debug)]
pub struct AdaptationWindow<'a> {
    /// The number of windows before this one.
    pub index: usize,
    /// The number of iterations.
    pub length: usize,
    /// Whether this is the terminal window, in which only scales and step sizes adapt.
    pub is_last: bool,
    /// Whether lanes may be in different modes, so that between-lane variance must not be used.
    pub is_multimodal: bool,
    /// A few dozen representative coordinates, in ascending order.
    pub traced_coordinates: &'a [usize],
    /// The objective of adaptation.
    pub efficiency_model: EfficiencyModel,
}

/// The index of an element of a symmetric matrix whose lower triangle is stored by rows.
fn to_packed_index(row: usize, column: usize) -> usize {
    compute_packed_length(row.max(column)) + row.min(column)
}

/// The number of elements in the lower triangle of a square matrix.
fn compute_packed_length(dimension: usize) -> usize {
    dimension * (dimension + 1) / 2
}
