//! Conversion of Rust values to R values.

use essaim::{Array, Data};
use savvy::{NotAvailableValue, NullSexp, OwnedListSexp, OwnedRealSexp, Result, Sexp};
use serde::Serialize;
use serde_json::Value;

/// Builds a named list. Each value is created just before it is stored, since only the list protects it from R's GC.
pub fn build_list(fields: &[(&str, &dyn Fn() -> Result<Sexp>)]) -> Result<Sexp> {
    Ok(collect_named_list(fields.iter().map(|(name, build_value)| (*name, build_value())))?.into())
}

fn collect_named_list<'a>(fields: impl ExactSizeIterator<Item = (&'a str, Result<Sexp>)>) -> Result<OwnedListSexp> {
    let mut list = OwnedListSexp::new(fields.len(), true)?;
    for (index, (name, value)) in fields.enumerate() {
        list.set_value(index, value?)?;
        list.set_name(index, name)?;
    }
    Ok(list)
}

/// Converts to a numeric vector, with `NA` for NaN.
pub fn to_numeric(values: impl Iterator<Item = f64>) -> Result<Sexp> {
    to_real_vector(values)?.into()
}

fn to_real_vector(values: impl Iterator<Item = f64>) -> Result<OwnedRealSexp> {
    OwnedRealSexp::try_from_iter(values.map(|value| if value.is_nan() { f64::na() } else { value }))
}

/// Converts the numeric variables of `data` to a list of arrays.
pub fn to_arrays(data: &Data) -> Result<Sexp> {
    let to_array = |array: &Array| {
        let mut values = to_real_vector(array.values.iter().copied())?;
        if array.extents.len() > 1 {
            values.set_dim(&array.extents)?;
        }
        values.into()
    };
    let numeric_variables: Vec<_> = data.names().filter_map(|name| Some((name, data.get(name)?.ok()?))).collect();
    collect_named_list(numeric_variables.into_iter().map(|(name, array)| (name, to_array(array))))?.into()
}

/// Serializes `value` as lists, vectors and data frames.
pub fn to_sexp(value: impl Serialize) -> Result<Sexp> {
    from_json(&serde_json::to_value(value)?)
}

fn from_json(value: &Value) -> Result<Sexp> {
    match value {
        Value::Null => NullSexp.into(),
        Value::Object(fields) => {
            collect_named_list(fields.iter().map(|(name, field)| (name.as_str(), from_json(field))))?.into()
        }
        Value::Array(items) => from_json_array(&items.iter().collect::<Vec<_>>()),
        scalar => from_json_array(&[scalar]),
    }
}

/// Converts items of one type, any of which may be null. Objects become a data frame.
fn from_json_array(items: &[&Value]) -> Result<Sexp> {
    match items.iter().find(|item| !item.is_null()) {
        None if !items.is_empty() => to_numeric(items.iter().map(|_| f64::NAN)),
        Some(Value::Number(_)) => to_numeric(items.iter().map(|item| item.as_f64().unwrap_or(f64::NAN))),
        Some(Value::Bool(_)) => items.iter().map(|item| **item == true).collect::<Vec<_>>().try_into(),
        Some(Value::Object(first)) => {
            let build_field = |name: &str| from_json_array(&items.iter().map(|item| &item[name]).collect::<Vec<_>>());
            let mut frame = collect_named_list(first.keys().map(|name| (name.as_str(), build_field(name))))?;
            // R's compact form of the row names 1 to n.
            let rows = savvy::OwnedIntegerSexp::try_from_slice([i32::na(), -(items.len() as i32)])?;
            frame.set_attrib("row.names", Sexp(rows.inner()))?;
            frame.set_class(["data.frame"])?;
            frame.into()
        }
        Some(Value::Array(_)) => {
            let mut list = OwnedListSexp::new(items.len(), false)?;
            for (index, item) in items.iter().enumerate() {
                list.set_value(index, from_json(item)?)?;
            }
            list.into()
        }
        _ => items.iter().map(|item| item.as_str().unwrap_or(<&str>::na())).collect::<Vec<_>>().try_into(),
    }
}
