//! Conversion of R lists to the engine's inputs.

use std::path::PathBuf;

use essaim::data::Order;
use essaim::{Array, Data, DataError, Error, Fit, Model, Options};
use savvy::{ListSexp, RawSexp, RealSexp, Sexp, TypedSexp};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::Result;

/// A named list. A missing field is `NULL`.
pub struct Request(pub ListSexp);

impl Request {
    pub fn get_field(&self, name: &str) -> Sexp {
        self.0.get(name).unwrap_or_else(|| savvy::NullSexp.into())
    }

    /// Deserializes a field of scalars and lists. An error names the argument.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        serde_path_to_error::deserialize(to_json(self.get_field(name))).map_err(|error| {
            let path = error.path().to_string();
            Error::Usage(format!("{}: {}", if path == "." { name } else { &path }, error.inner())).into()
        })
    }

    fn get_list(&self, name: &str) -> Result<Self> {
        Ok(Self(self.get_field(name).try_into()?))
    }

    fn read_each<T>(&self, name: &str, read: impl Fn(&Self) -> Result<T>) -> Result<Vec<T>> {
        self.get_list(name)?.0.values_iter().map(|item| read(&Self(item.try_into()?))).collect()
    }

    /// Reads the model, the data and the options of a run.
    pub fn read_inputs(&self) -> Result<(Model, Data, Options)> {
        let model = match self.get::<Option<PathBuf>>("file")? {
            Some(path) => Model::read(path)?,
            None => Model::parse(&self.get::<String>("text")?)?,
        };
        let data = self.get_list("data")?.read_data()?;
        Ok((model, data, Options { inits: self.read_each("inits", Self::read_data)?, ..self.get("options")? }))
    }

    /// Reads data files and arrays. A string variable holds the error to report if the model reads it.
    pub fn read_data(&self) -> Result<Data> {
        let mut variables = Data::default();
        for (name, value) in self.get_list("variables")?.0.iter() {
            if value.is_string() {
                variables.insert_error(name, DataError::new(<&str>::try_from(value)?));
            } else if value.is_list() {
                Self(value.try_into()?).insert_labeled(name, &mut variables)?;
            } else {
                let numbers = RealSexp::try_from(value)?;
                let extents = numbers.get_dim().map(|extents| extents.iter().map(|&extent| extent as usize).collect());
                // R's NA is a signalling NaN, and the engine's missing value a quiet one.
                let values = numbers.iter().map(|&value| if value.is_nan() { f64::NAN } else { value }).collect();
                variables.insert(name, Array { extents: extents.unwrap_or_else(|| vec![numbers.len()]), values });
            }
        }
        let mut data =
            essaim::read_data(&self.get::<Vec<PathBuf>>("files")?, &[], self.get::<Option<Order>>("order")?)?;
        data.merge(variables)?;
        Ok(data)
    }

    /// Adds a factor, which has `codes` and `levels`, or text, which has `cells` and `extents`.
    fn insert_labeled(&self, name: &str, data: &mut Data) -> Result<()> {
        match self.get::<Option<Vec<String>>>("cells")? {
            Some(cells) => data.insert_cells(name, self.get("extents")?, &cells),
            None => {
                let codes = RealSexp::try_from(self.get_field("codes"))?;
                let codes = codes.iter().map(|&code| if code.is_nan() { f64::NAN } else { code }).collect();
                data.insert_factor(name, codes, self.get("levels")?);
            }
        }
        Ok(())
    }

    /// Reads the new data of a prediction or an update.
    pub fn read_new_data(&self) -> Result<Data> {
        self.get_list("data")?.read_data()
    }

    pub fn read_fit(&self) -> Result<Fit> {
        self.get_list("fit")?.restore_fit()
    }

    pub fn read_fits(&self) -> Result<Vec<Fit>> {
        self.read_each("fits", Self::restore_fit)
    }

    fn restore_fit(&self) -> Result<Fit> {
        let (state, values) =
            (RawSexp::try_from(self.get_field("state"))?, RealSexp::try_from(self.get_field("values"))?);
        Ok(Fit::from_state(state.as_slice(), values.as_slice())?)
    }
}

/// A named list is an object, another list an array, and a vector of length 1 a scalar.
fn to_json(value: Sexp) -> Value {
    if value.is_scalar_na() {
        return "NA".into();
    }
    let is_named = value.get_names().is_some();
    let mut items: Vec<Value> = match value.into_typed() {
        TypedSexp::Null(_) => return Value::Null,
        TypedSexp::List(list) if is_named => return list.iter().map(|(name, item)| (name, to_json(item))).collect(),
        TypedSexp::List(list) => return list.values_iter().map(to_json).collect(),
        TypedSexp::Logical(flags) => flags.iter().map(Value::from).collect(),
        TypedSexp::Integer(counts) => counts.iter().map(|&count| count.into()).collect(),
        TypedSexp::Real(numbers) => numbers.iter().map(|&value| to_json_number(value)).collect(),
        TypedSexp::String(texts) => texts.iter().map(Value::from).collect(),
        _ => return "an R object".into(),
    };
    if items.len() == 1 { items.remove(0) } else { items.into() }
}

/// R passes integers as doubles. A non-finite value becomes a string, which deserialization rejects.
fn to_json_number(value: f64) -> Value {
    if value as i64 as f64 == value {
        (value as i64).into()
    } else if value.is_finite() {
        value.into()
    } else {
        value.to_string().into()
    }
}
