//! The interface of a kernel.

use essaim_target::Target;

use crate::{AdaptationWindow, ChainState, KernelStats};

/// A Markov transition that leaves the target distribution invariant.
pub trait Transition {
    /// The name in options and results.
    fn name(&self) -> &'static str;

    /// The coordinates that it updates.
    fn coordinates(&self) -> &[usize];

    /// Returns its sentence in the plan. `parameters` is the formatted list of its coordinates, and `is_adapted` says
    /// whether warm-up has run, so that adapted values are worth printing.
    fn describe(&self, parameters: &str, is_adapted: bool) -> String;

    /// Applies one transition in every lane.
    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats);

    /// Enables adaptation in each step.
    fn begin_window(
        &mut self,
        _window: &AdaptationWindow,
        _target: &mut dyn Target,
        _state: &mut ChainState,
        _stats: &mut KernelStats,
    ) {
    }

    /// Disables adaptation and applies the window's estimates. `other_cost` is the cost of one iteration of the other
    /// kernels in the sweep.
    fn end_window(&mut self, _window: &AdaptationWindow, _other_cost: f64, _stats: &mut KernelStats) {}
}

/// The error of building a kernel for a coordinate that it cannot update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnsupportedCoordinate {
    /// The first such coordinate.
    pub coordinate: usize,
    /// A clause for the error message, in which "it" is the coordinate.
    pub reason: &'static str,
}
