//! Data and options. Both can be pickled, so that a worker needs none of the caller's files.

use std::path::PathBuf;

use essaim::data::Order;
use essaim::{Array, DataError, Storable};
use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::classes::{Data, Options};
use crate::convert::{ReduceValue, from_keywords, to_reduce_value};
use crate::errors::{run_detached, to_exception};

type NamedArray<'py> = (&'py str, Vec<usize>, Bound<'py, PyArray1<f64>>);

#[pymethods]
impl Data {
    #[new]
    fn new() -> Self {
        Self(essaim::Data::default())
    }

    #[staticmethod]
    fn read(py: Python, file: PathBuf, row_major: Option<bool>) -> PyResult<Self> {
        let order = row_major.map(|is_row_major| if is_row_major { Order::RowMajor } else { Order::ColumnMajor });
        run_detached(py, || essaim::read_data(&[file], &[], order)).map(Self)
    }

    fn insert(&mut self, name: String, extents: Vec<usize>, values: PyReadonlyArray1<f64>) -> PyResult<()> {
        self.0.insert(name, Array { extents, values: values.to_vec()? });
        Ok(())
    }

    fn insert_cells(&mut self, name: &str, extents: Vec<usize>, cells: Vec<String>) {
        self.0.insert_cells(name, extents, &cells);
    }

    fn insert_factor(&mut self, name: String, codes: PyReadonlyArray1<f64>, levels: Vec<String>) -> PyResult<()> {
        self.0.insert_factor(name, codes.to_vec()?, levels);
        Ok(())
    }

    fn insert_error(&mut self, name: String, message: String) {
        self.0.insert_error(name, DataError::new(message));
    }

    fn merge(&mut self, other: &Self) -> PyResult<()> {
        self.0.merge(other.0.clone()).map_err(|error| to_exception(error.into()))
    }

    /// Returns the name, extents and values of each numeric variable.
    fn to_arrays<'py>(&'py self, py: Python<'py>) -> Vec<NamedArray<'py>> {
        let to_named_array = |name| {
            let array = self.0.get(name)?.ok()?;
            Some((name, array.extents.clone(), PyArray1::from_slice(py, &array.values)))
        };
        self.0.names().filter_map(to_named_array).collect()
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        Storable::from_bytes(bytes).map(Self).map_err(to_exception)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<ReduceValue<'py>> {
        to_reduce_value::<Self>(py, self.0.to_bytes())
    }
}

#[pymethods]
impl Options {
    #[new]
    fn new(keywords: &Bound<PyAny>, inits: Vec<PyRef<Data>>) -> PyResult<Self> {
        let inits = inits.iter().map(|data| data.0.clone()).collect();
        Ok(Self(essaim::Options { inits, ..from_keywords(keywords)? }))
    }

    /// Returns the options of `run_count` runs with consecutive seeds.
    fn repeat_with_consecutive_seeds(&self, run_count: u64) -> PyResult<Vec<Self>> {
        let first = self.0.settled().map_err(to_exception)?;
        let offset_seed = |index| first.seed.map(|seed| seed.wrapping_add(index));
        Ok((0..run_count).map(|index| Self(essaim::Options { seed: offset_seed(index), ..first.clone() })).collect())
    }

    fn split(&self, part_count: usize) -> PyResult<Vec<Self>> {
        Ok(self.0.split(part_count).map_err(to_exception)?.into_iter().map(Self).collect())
    }

    #[staticmethod]
    fn from_bytes(bytes: &[u8]) -> PyResult<Self> {
        Storable::from_bytes(bytes).map(Self).map_err(to_exception)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<ReduceValue<'py>> {
        to_reduce_value::<Self>(py, self.0.to_bytes())
    }
}
