//! How a larger data set relates to the one that a fit used.

use std::collections::HashSet;
use std::iter::zip;

use essaim_data::{Array, Data};

fn iter_arrays(data: &Data) -> impl Iterator<Item = (&str, &Array)> {
    data.names().filter_map(|name| Some((name, data.get(name)?.ok()?)))
}

/// Returns `new` with the variables of `old` that it lacks.
pub(super) fn inherit_variables(new: &Data, old: &Data) -> Data {
    let mut data = new.clone();
    for (name, array) in iter_arrays(old).filter(|(name, _)| new.get(name).is_none()) {
        match old.levels(name) {
            Some(levels) => data.insert_factor(name, array.values.clone(), levels.to_vec()),
            None => data.insert(name, array.clone()),
        }
    }
    data
}

/// Whether every value of `old` has the same indices in `new`. A missing value may have become known.
fn contains_array(new: &Array, old: &Array) -> bool {
    let has_capacity =
        new.extents.len() == old.extents.len() && zip(&new.extents, &old.extents).all(|(new, old)| new >= old);
    let map_offset = |mut old_offset: usize| {
        let (mut offset, mut stride) = (0, 1);
        for (old_extent, new_extent) in zip(&old.extents, &new.extents) {
            (offset, stride) = (offset + old_offset % old_extent * stride, stride * new_extent);
            old_offset /= old_extent;
        }
        offset
    };
    has_capacity
        && old
            .values
            .iter()
            .enumerate()
            .all(|(offset, &value)| value.is_nan() || new.values[map_offset(offset)] == value)
}

/// Returns the name of a variable, other than those in `ignored`, whose values `new` does not retain. A scalar for
/// which `is_size` holds may grow.
pub(super) fn find_changed_variable<'a>(
    new: &Data,
    old: &'a Data,
    ignored: &[String],
    is_size: impl Fn(&str) -> bool,
) -> Option<&'a str> {
    let has_new_values = iter_arrays(old)
        .any(|(name, old)| new.get(name).and_then(Result::ok).is_some_and(|new| new.values.len() > old.values.len()));
    let is_retained = |name: &str, old: &Array| match (new.get(name), &old.values[..]) {
        (Some(Ok(new)), &[count])
            if has_new_values && is_size(name) && new.values.len() == 1 && count.fract() == 0.0 =>
        {
            new.values[0] >= count
        }
        (Some(Ok(new)), _) => contains_array(new, old),
        _ => false,
    };
    let mut used = iter_arrays(old).filter(|(name, _)| !ignored.iter().any(|other| other == name));
    used.find(|(name, array)| !is_retained(name, array)).map(|(name, _)| name)
}

/// The names of the data that appended rows have changed.
#[derive(Default)]
pub(super) struct RowGrowth<'a> {
    pub arrays: HashSet<&'a str>,
    /// The scalars that hold the number of rows.
    pub counts: HashSet<&'a str>,
}

/// Returns `None` unless each variable, other than those in `ignored`, is unchanged, gained the same rows as the others,
/// or is their count.
pub(super) fn find_row_growth<'a>(new: &Data, old: &'a Data, ignored: &[String]) -> Option<RowGrowth<'a>> {
    let are_equal = |first: &[f64], second: &[f64]| zip(first, second).all(|(a, b)| a == b || a.is_nan() && b.is_nan());
    let (mut growth, mut row_counts) = (RowGrowth::default(), Vec::new());
    for (name, old_array) in iter_arrays(old).filter(|(name, _)| !ignored.iter().any(|other| other == name)) {
        let array = new.get(name)?.ok()?;
        if array.extents == old_array.extents && are_equal(&array.values, &old_array.values) {
            continue;
        }
        if let (&[old_count], &[count]) = (&old_array.values[..], &array.values[..]) {
            growth.counts.insert(name);
            row_counts.push([old_count, count]);
            continue;
        }
        let ((&old_count, old_extents), (&count, extents)) =
            (old_array.extents.split_first()?, array.extents.split_first()?);
        (extents == old_extents && (1..count).contains(&old_count)).then_some(())?;
        let mut columns = zip(array.values.chunks(count), old_array.values.chunks(old_count));
        columns.all(|(column, old_column)| are_equal(column, old_column)).then_some(())?;
        growth.arrays.insert(name);
        row_counts.push([old_count as f64, count as f64]);
    }
    (!growth.arrays.is_empty() && row_counts.iter().all(|counts| *counts == row_counts[0])).then_some(growth)
}

/// Returns `new` without the rows that `old` has, and with its row counts reduced to match. It is only a guess at the
/// data of the new rows, which the caller must verify.
pub(super) fn extract_appended_rows(new: &Data, old: &Data) -> Data {
    let mut appended = new.clone();
    for (name, old_array) in iter_arrays(old) {
        let Some(Ok(array)) = new.get(name) else { continue };
        let (&[old_row_count, ..], &[row_count, ..]) = (&old_array.extents[..], &array.extents[..]) else { continue };
        if let (&[old_count], &[count]) = (&old_array.values[..], &array.values[..])
            && count > old_count
        {
            appended.insert(name, Array::scalar(count - old_count));
        } else if row_count > old_row_count {
            let values = array.values.chunks(row_count).flat_map(|column| &column[old_row_count..]).copied().collect();
            appended
                .insert(name, Array { extents: [&[row_count - old_row_count], &array.extents[1..]].concat(), values });
        }
    }
    appended
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_data(row_count: usize, values: &[f64]) -> Data {
        let mut data = Data::default();
        data.insert("n", Array::scalar(row_count as f64));
        data.insert("x", Array { extents: vec![row_count, 2], values: values.to_vec() });
        data
    }

    #[test]
    fn accepts_only_appended_rows_and_filled_values() {
        let old = build_data(2, &[1.0, f64::NAN, 4.0, 5.0]);
        let find_change = |values| find_changed_variable(&build_data(3, values), &old, &[], |_| true);
        assert_eq!(find_change(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), None);
        assert_eq!(find_change(&[1.0, 2.0, 4.0, 5.0, 5.0, 6.0]), Some("x"));
        let new = build_data(3, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        assert_eq!(find_changed_variable(&new, &old, &[], |_| false), Some("n"));
    }

    #[test]
    fn extracts_last_rows_and_their_count() {
        let appended =
            extract_appended_rows(&build_data(3, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]), &build_data(2, &[0.0; 4]));
        let values: Vec<&[f64]> = iter_arrays(&appended).map(|(_, array)| &array.values[..]).collect();
        assert_eq!(values, [&[1.0][..], &[3.0, 6.0]]);
    }
}
