//! Gives new data the coding of labels that earlier data had.

use std::collections::HashMap;

use crate::variable::Variable;
use crate::{Array, Data, DataError};

impl Data {
    /// Returns these data with each label coded as in `reference`. Labels that it lacks get the next codes, in the order
    /// of their own, and unused ones are dropped.
    #[must_use]
    pub fn recode_like(&self, reference: &Data) -> Data {
        let mut recoded = self.clone();
        for name in self.names() {
            let (Some(Ok(array)), Some(Ok(_))) = (self.get(name), reference.get(name)) else { continue };
            let (content, levels) = match (self.levels(name), reference.levels(name)) {
                (None, None) => continue,
                (Some(_), None) => {
                    (Err(DataError::new(format!("{name} holds labels, but the fit had numbers for it"))), None)
                }
                (Some(labels), Some(levels)) => {
                    let (array, levels) = recode_labels(array, labels, levels);
                    (Ok(array), Some(levels))
                }
                (None, Some(levels)) => (Ok(recode_numbers(array, levels)), Some(levels.to_vec())),
            };
            let source = self.source(name).map(str::to_owned);
            recoded.set_variable(name.to_owned(), Variable { content, levels, source });
        }
        recoded
    }
}

fn index_levels(levels: &[String]) -> HashMap<&str, f64> {
    levels.iter().zip(1..).map(|(label, code)| (label.as_str(), f64::from(code))).collect()
}

fn recode_labels(array: &Array, labels: &[String], reference_levels: &[String]) -> (Array, Vec<String>) {
    // A missing value, like any invalid code, is out of range.
    let to_index = |code: f64| (code as usize).wrapping_sub(1);
    let mut is_used = vec![false; labels.len()];
    for &code in array.values.iter().filter(|&&code| to_index(code) < labels.len()) {
        is_used[to_index(code)] = true;
    }
    let (known_codes, mut levels) = (index_levels(reference_levels), reference_levels.to_vec());
    let mut codes = Vec::with_capacity(labels.len());
    for (label, is_used) in labels.iter().zip(is_used) {
        codes.push(known_codes.get(label.as_str()).copied().unwrap_or_else(|| {
            levels.extend(is_used.then(|| label.clone()));
            levels.len() as f64
        }));
    }
    let values = array.values.iter().map(|&code| codes.get(to_index(code)).copied().unwrap_or(f64::NAN)).collect();
    (Array { extents: array.extents.clone(), values }, levels)
}

/// A subset of a column may read as numbers: `10` among plots, or `F` without `M`. If every number stands for a label
/// in that way, it gets the code of that label. Otherwise the numbers are codes already.
fn recode_numbers(array: &Array, levels: &[String]) -> Array {
    let codes = index_levels(levels);
    let find_code = |&value: &f64| {
        let logical_labels: &[&str] = match value {
            0.0 => &["F", "FALSE", "False", "false"],
            1.0 => &["T", "TRUE", "True", "true"],
            _ => &[],
        };
        let numeral = value.to_string();
        let mut labels = [numeral.as_str()].into_iter().chain(logical_labels.iter().copied());
        if value.is_nan() { Some(value) } else { labels.find_map(|label| codes.get(label).copied()) }
    };
    let values = array.values.iter().map(find_code).collect::<Option<_>>().unwrap_or_else(|| array.values.clone());
    Array { extents: array.extents.clone(), values }
}
