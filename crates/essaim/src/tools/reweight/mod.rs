//! Tools that reuse the draws of a fit by weighting them: updating, power scaling and cross-validation.

mod appended_rows;
mod cross_validation;
mod evaluation;
mod independent_rows;
mod sensitivity;
mod update;

pub use cross_validation::{CrossValidation, CrossValidationOptions, HeldOutScore};
pub use sensitivity::{Sensitivity, SensitivityRow};
pub use update::UpdateOptions;
