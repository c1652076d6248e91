//! The classes that wrap the engine's types. Their methods are in other modules.
//!
//! Pickles refer to each class and its `from_bytes` by module and name, so those names are part of the stored format.

use pyo3::prelude::*;

#[pyclass(module = "_essaim.native")]
pub struct Data(pub essaim::Data);

#[pyclass(frozen, module = "_essaim.native")]
pub struct Density(pub essaim::Density);

#[pyclass(frozen, module = "_essaim.native")]
pub struct Fit(pub essaim::Fit);

#[pyclass(frozen, module = "_essaim.native")]
pub struct Model(pub essaim::Model);

#[pyclass(frozen, module = "_essaim.native")]
pub struct Options(pub essaim::Options);
