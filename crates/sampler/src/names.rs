//! The names of a target's coordinates.

use std::collections::HashMap;

use essaim_target::{Target, matches_subset, split_element_name};

use crate::thresholds::trace;

/// The maximum number of variables that a formatted list names.
const MAX_LISTED_VARIABLES: usize = 8;

pub(crate) struct CoordinateNames(Vec<String>);

impl CoordinateNames {
    pub fn new(target: &dyn Target) -> Self {
        Self((0..target.space().dimension()).map(|coordinate| target.coordinate_name(coordinate)).collect())
    }

    pub fn get(&self, coordinate: usize) -> &str {
        &self.0[coordinate]
    }

    pub fn collect_names(&self, coordinates: &[usize]) -> Vec<String> {
        coordinates.iter().map(|&coordinate| self.0[coordinate].clone()).collect()
    }

    fn list_coordinates(&self) -> Vec<usize> {
        (0..self.0.len()).collect()
    }

    /// Returns the coordinates of a variable, an element or a range such as `b[1:3,]`.
    pub fn find_matches(&self, pattern: &str) -> Vec<usize> {
        (0..self.0.len()).filter(|&coordinate| matches_subset(pattern, &self.0[coordinate])).collect()
    }

    /// Groups `coordinates` by variable, in order of first appearance.
    fn group_by_variable(&self, coordinates: &[usize]) -> Vec<Vec<usize>> {
        let (mut group_indices, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
        let get_variable = |coordinate: usize| split_element_name(&self.0[coordinate]).0;
        for chunk in coordinates.chunk_by(|&left, &right| get_variable(left) == get_variable(right)) {
            let index = *group_indices.entry(get_variable(chunk[0])).or_insert(groups.len());
            groups.resize_with(groups.len().max(index + 1), Vec::new);
            groups[index].extend(chunk);
        }
        groups
    }

    /// Formats a short list, such as `alpha, beta (12 elements)`.
    pub fn format_list(&self, coordinates: &[usize]) -> String {
        let groups = self.group_by_variable(coordinates);
        let format_group = |group: &Vec<usize>| match group[..] {
            [coordinate] => self.0[coordinate].clone(),
            _ => format!("{} ({} elements)", split_element_name(&self.0[group[0]]).0, group.len()),
        };
        let listed = groups.iter().take(MAX_LISTED_VARIABLES).map(format_group).collect::<Vec<_>>().join(", ");
        match groups.len().saturating_sub(MAX_LISTED_VARIABLES) {
            0 => listed,
            omitted_count => format!("{listed} and {omitted_count} more"),
        }
    }

    /// Formats the list of all coordinates.
    pub fn format_all(&self) -> String {
        self.format_list(&self.list_coordinates())
    }

    /// Selects representative coordinates, in ascending order: all of each small variable, since hyperparameters mix
    /// most slowly, and some elements of each array.
    pub fn select_traced_coordinates(&self) -> Vec<usize> {
        let mut groups = self.group_by_variable(&self.list_coordinates());
        groups.sort_by_key(Vec::len);
        groups.truncate(trace::MAX_VARIABLE_COUNT);
        let mut traced = Vec::new();
        for (index, group) in groups.iter().enumerate() {
            let remaining_count = trace::COORDINATE_COUNT.saturating_sub(traced.len());
            let quota = (remaining_count / (groups.len() - index)).clamp(1, trace::MAX_ELEMENTS_PER_VARIABLE);
            traced.extend(group.iter().step_by(group.len().div_ceil(quota)));
        }
        traced.sort_unstable();
        traced
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traces_every_scalar_and_part_of_each_array() {
        let elements = (1..=1000).map(|index| format!("effect[{index}]"));
        let traced = CoordinateNames(elements.chain(["sigma".to_owned()]).collect()).select_traced_coordinates();
        assert_eq!((traced.len(), traced.last()), (trace::MAX_ELEMENTS_PER_VARIABLE + 1, Some(&1000)));
    }
}
