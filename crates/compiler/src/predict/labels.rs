//! The labels of the dimensions that a text column indexes.

use essaim_data::Data;
use essaim_syntax::File;
use rustc_hash::FxHashMap;

use super::axes::{Axes, ExtentMap, UnitId};
use crate::compiled_model::VariableDescription;

/// For each dimension of each of `variables`, the variable of `data` whose labels name its positions, if there is one.
pub fn find_label_sources<'a>(
    file: &'a File,
    data: &Data,
    variables: &[VariableDescription],
) -> Vec<Vec<Option<&'a str>>> {
    let arrays = data.names().filter_map(|name| Some((name.to_owned(), data.get(name)?.ok()?.extents.clone())));
    let extents: ExtentMap =
        arrays.chain(variables.iter().map(|variable| (variable.name.clone(), variable.extents.clone()))).collect();
    let axes = Axes::new(file, &extents);
    let mut sources: FxHashMap<UnitId, Option<&str>> = FxHashMap::default();
    for (unit, name) in axes.iter_index_variables().filter(|(_, name)| data.levels(name).is_some()) {
        let source = sources.entry(unit).or_insert(Some(name));
        // Two columns that code their labels differently give the positions no one meaning.
        *source = source.filter(|&other| data.levels(other) == data.levels(name));
    }
    let find_sources = |variable: &VariableDescription| {
        (0..variable.extents.len()).map(|axis| *sources.get(&axes.find_axis_unit(&variable.name, axis)?)?).collect()
    };
    variables.iter().map(find_sources).collect()
}
