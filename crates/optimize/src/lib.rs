//! Finds the modes of a [`essaim_target::Target`] over its continuous coordinates. Discrete coordinates are held fixed.

mod axis_scan;
mod dense_scan;
mod hessian;
mod lbfgs;
mod mode_set;
mod newton;
mod objective;
mod prior_starts;
mod search;

pub use hessian::{Curvature, estimate_precision, select_dense_coordinates};
pub use lbfgs::maximize;
pub use mode_set::{MAJOR_LOG_MASS_DEFICIT, MIN_MODE_SEPARATION, is_mass_significant};
pub use newton::Mode;
pub use objective::Objective;
pub use search::{ModeSearch, add_modes_from_points, find_modes, find_modes_up_to};
