//! Merges new data into those of a fit, and finds which units, such as rows or groups, they replace or add.

use essaim_data::{Array, Data, DataError};
use essaim_syntax::Diagnostic;
use rustc_hash::{FxHashMap, FxHashSet};

use super::axes::{Axes, ExtentMap, UnitId};
use crate::shape::{MAX_ELEMENT_COUNT, unravel_offset};

/// How new data change a unit.
#[derive(Clone, Copy)]
pub struct UnitChange {
    pub length: usize,
    /// Whether position k now means something else than in the fit. Otherwise positions are only appended.
    pub is_replaced: bool,
}

/// What the merge needs to know of the fit.
pub struct FittedData<'a> {
    pub data: &'a Data,
    pub axes: &'a Axes<'a>,
    pub extents: &'a ExtentMap,
    /// The variables with an observed element.
    pub observed: &'a [String],
    /// Those of them that no distribution depends on, which are predicted whatever values the data give.
    pub responses: &'a [String],
}

pub struct MergedData {
    pub data: Data,
    pub changes: FxHashMap<UnitId, UnitChange>,
    pub notes: Vec<String>,
}

fn get_array<'d>(data: &'d Data, name: &str) -> Option<&'d Array> {
    data.get(name)?.ok()
}

fn get_count(data: &Data, name: &str) -> Option<usize> {
    let &[value] = &get_array(data, name)?.values[..] else { return None };
    (value >= 0.0 && value.fract() == 0.0).then_some(value as usize)
}

/// For each element of an array of `extents`, its offset in one of `larger_extents`.
fn embed_offsets(extents: &[usize], larger_extents: &[usize]) -> impl Iterator<Item = usize> {
    (0..extents.iter().product()).map(move |offset| {
        let indices = unravel_offset(extents, offset);
        indices.iter().zip(larger_extents).rfold(0, |offset, (index, extent)| offset * extent + index - 1)
    })
}

fn contains_extents(larger: &[usize], smaller: &[usize]) -> bool {
    larger.len() == smaller.len() && larger.iter().zip(smaller).all(|(larger, smaller)| larger >= smaller)
}

/// Whether `new` begins with `old` in every dimension, apart from missing values.
fn is_extension(old: &Array, new: &Array) -> bool {
    let agree =
        |(&old, offset): (&f64, usize)| old == new.values[offset] || old.is_nan() || new.values[offset].is_nan();
    contains_extents(&new.extents, &old.extents)
        && old.values.iter().zip(embed_offsets(&old.extents, &new.extents)).all(agree)
}

fn fill_missing(extents: Vec<usize>) -> Array {
    Array { values: vec![f64::NAN; extents.iter().product()], extents }
}

impl FittedData<'_> {
    /// The length of each unit in the fit.
    fn measure_units(&self) -> FxHashMap<UnitId, usize> {
        let mut lengths = FxHashMap::default();
        for (name, extents) in self.extents {
            for (axis, unit) in self.axes.iter_units(name, extents.len()) {
                let length = lengths.entry(unit).or_insert(0);
                *length = extents[axis].max(*length);
            }
        }
        lengths
    }

    /// The changes that the arrays of `new_data` make.
    fn find_array_changes(&self, new_data: &Data) -> Result<FxHashMap<UnitId, UnitChange>, Diagnostic> {
        let iter_units = |name: &String| self.axes.iter_units(name, self.extents[name].len()).collect::<Vec<_>>();
        let row_units: FxHashSet<UnitId> = self.observed.iter().flat_map(iter_units).map(|(_, unit)| unit).collect();
        let mut changes: FxHashMap<UnitId, UnitChange> = FxHashMap::default();
        for name in new_data.names() {
            let (Some(old), Some(new)) = (get_array(self.data, name), get_array(new_data, name)) else { continue };
            let units: Vec<_> = self.axes.iter_units(name, old.extents.len().min(new.extents.len())).collect();
            let is_resized = |axis: usize| old.extents[axis] != new.extents[axis];
            let row_axes = || units.iter().filter(|(_, unit)| row_units.contains(unit)).map(|&(axis, _)| axis);
            let row_axis = row_axes().find(|&axis| is_resized(axis)).or_else(|| row_axes().next());
            let replaced_axis = row_axis.filter(|_| !is_extension(old, new));
            for &(axis, unit) in units.iter().filter(|&&(axis, _)| is_resized(axis) || Some(axis) == replaced_axis) {
                let (length, is_shorter) = (new.extents[axis], new.extents[axis] < old.extents[axis]);
                let labeled_index = self
                    .axes
                    .iter_index_variables()
                    .find(|&(other, index)| other == unit && self.data.levels(index).is_some());
                if let Some((_, index)) = labeled_index.filter(|_| is_shorter && !row_units.contains(&unit)) {
                    let error = Diagnostic::error(format!(
                        "{name} has {length} values, but {index} keeps the {} groups of the fit",
                        old.extents[axis]
                    ));
                    return Err(error.help(format!(
                        "leave {name} out, or give it for the groups of the fit and then for the new ones"
                    )));
                }
                let change = changes.entry(unit).or_insert(UnitChange { length, is_replaced: false });
                change.length = change.length.max(length);
                change.is_replaced |= Some(axis) == replaced_axis;
            }
        }
        Ok(changes)
    }

    /// `new_data` must have the coding of the fit.
    pub fn merge_new_data(&self, new_data: &Data) -> Result<MergedData, Diagnostic> {
        let (old_lengths, mut changes) = (self.measure_units(), self.find_array_changes(new_data)?);
        let is_length = |&(unit, name): &(UnitId, &str)| {
            get_count(self.data, name).is_some_and(|count| old_lengths.get(&unit) == Some(&count))
        };
        let counts: Vec<(UnitId, &str)> = self.axes.iter_count_variables().filter(is_length).collect();
        for &(unit, name) in &counts {
            if let Some(length) = get_count(new_data, name).filter(|&length| length != old_lengths[&unit]) {
                changes.entry(unit).or_insert(UnitChange { length, is_replaced: false });
            }
        }
        // The groups of the fit stay, however few of them the new data hold.
        let mut group_units = FxHashSet::default();
        for (unit, name) in self.axes.iter_index_variables() {
            let (Some(indices), Some(&old_length)) = (get_array(new_data, name), old_lengths.get(&unit)) else {
                continue;
            };
            let length = old_length.max(indices.values.iter().copied().fold(0.0, f64::max) as usize);
            let change = changes.entry(unit).or_insert(UnitChange { length, is_replaced: false });
            if !change.is_replaced {
                change.length = change.length.max(length);
                group_units.insert(unit);
            }
        }
        self.check_new_labels(new_data)?;

        let mut data = self.data.clone();
        new_data.names().for_each(|name| data.remove(name));
        data.merge(new_data.clone()).map_err(|error| Diagnostic::error(error.to_string()))?;
        for (unit, name) in counts {
            if let Some(change) =
                changes.get(&unit).filter(|_| new_data.get(name).is_none() || group_units.contains(&unit))
            {
                data.insert(name, Array::scalar(change.length as f64));
            }
        }
        changes.retain(|unit, change| change.is_replaced || old_lengths.get(unit) != Some(&change.length));
        let mut merged = MergedData { data, changes, notes: Vec::new() };
        self.resize_arrays(new_data, &mut merged)?;
        Ok(merged)
    }

    /// A label that the fit lacks has a meaning only as an index.
    fn check_new_labels(&self, new_data: &Data) -> Result<(), Diagnostic> {
        for name in new_data.names().filter(|&name| self.extents.contains_key(name)) {
            let (Some(old), Some(new)) = (self.data.levels(name), new_data.levels(name)) else { continue };
            if let Some(label) =
                new.get(old.len()).filter(|_| self.axes.iter_index_variables().all(|(_, index)| index != name))
            {
                let error = Diagnostic::error(format!("{name} has the label {label:?}, which the fit lacks"));
                return Err(error
                    .help(format!("the model reads {name} as a number and not as an index, so it has no new groups")));
            }
        }
        Ok(())
    }

    /// Adapts the arrays that `new_data` lack to the changed units, and makes the responses missing.
    fn resize_arrays(&self, new_data: &Data, merged: &mut MergedData) -> Result<(), Diagnostic> {
        let mut retained_names = Vec::new();
        for name in self.data.names().filter(|&name| self.extents.contains_key(name)) {
            let Some(old) = get_array(self.data, name) else { continue };
            let is_among = |names: &[String]| names.iter().any(|other| other == name);
            let (mut extents, mut is_replaced) = (old.extents.clone(), false);
            for (axis, unit) in self.axes.iter_units(name, extents.len()) {
                if let Some(change) = merged.changes.get(&unit) {
                    (extents[axis], is_replaced) = (change.length, is_replaced || change.is_replaced);
                }
            }
            if extents.iter().copied().fold(1, usize::saturating_mul) > MAX_ELEMENT_COUNT {
                return Err(Diagnostic::error(format!("{name} would have more than {MAX_ELEMENT_COUNT} elements")));
            }
            let is_longer = contains_extents(&extents, &old.extents);
            if is_among(self.responses) || (is_among(self.observed) && is_replaced && new_data.get(name).is_none()) {
                merged.data.insert(name, fill_missing(extents));
            } else if new_data.get(name).is_some() {
            } else if extents == old.extents {
                retained_names.extend(is_replaced.then_some(name));
            } else if is_longer && is_among(self.observed) {
                let mut padded = fill_missing(extents.clone());
                embed_offsets(&old.extents, &extents)
                    .zip(&old.values)
                    .for_each(|(offset, &value)| padded.values[offset] = value);
                merged.data.insert(name, padded);
            } else if is_longer || is_replaced {
                merged.data.insert_error(
                    name,
                    DataError::new(format!("the new data lack {name}, which they must give for their rows or groups")),
                );
            }
        }
        if !retained_names.is_empty() {
            merged
                .notes
                .push(format!("the new data lack {}, so the values of the fit are used", retained_names.join(", ")));
        }
        Ok(())
    }
}
