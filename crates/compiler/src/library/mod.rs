//! The built-in distributions and functions of the language.

pub mod distributions;
pub mod functions;
pub mod ode;
pub mod reference;
