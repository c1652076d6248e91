//! The names of scalars, such as `theta` or `b[2,1]`, and the patterns that select them.

use std::fmt::Write;

/// The name of an element. A scalar has no `indices`.
pub fn format_element_name(variable: &str, indices: &[usize]) -> String {
    let mut name = variable.to_owned();
    for (dimension, index) in indices.iter().enumerate() {
        write!(name, "{}{index}", if dimension == 0 { '[' } else { ',' }).expect("a String accepts any text");
    }
    if !indices.is_empty() {
        name.push(']');
    }
    name
}

/// The variable of a name or a pattern, and the text between its brackets.
pub fn split_element_name(name: &str) -> (&str, Option<&str>) {
    let parts = name.strip_suffix(']').and_then(|name| name.split_once('['));
    parts.map_or((name, None), |(variable, indices)| (variable, Some(indices)))
}

/// The inverse of [`format_element_name`], or `None` if an index is not an integer.
pub fn parse_element_name(name: &str) -> Option<(&str, Vec<usize>)> {
    let (variable, indices) = split_element_name(name);
    let indices = indices.into_iter().flat_map(|indices| indices.split(',')).map(parse_index);
    Some((variable, indices.collect::<Option<_>>()?))
}

/// Whether a pattern such as `b`, `b[2,1]` or `b[1:3,]` selects the scalar called `name`.
pub fn matches_subset(pattern: &str, name: &str) -> bool {
    let ((pattern_variable, ranges), (variable, indices)) = (split_element_name(pattern), split_element_name(name));
    if variable != pattern_variable {
        return false;
    }
    let Some(ranges) = ranges.filter(|ranges| !ranges.trim().is_empty()) else { return true };
    let (ranges, indices) = (ranges.split(','), indices.unwrap_or("1").split(','));
    ranges.clone().count() == indices.clone().count()
        && ranges.zip(indices).all(|(range, index)| matches_range(range, index))
}

fn matches_range(range: &str, index: &str) -> bool {
    let (first, last) = range.split_once(':').unwrap_or((range, range));
    match [first, last, index].map(parse_index) {
        [Some(first), Some(last), Some(index)] => (first..=last).contains(&index),
        _ => range.trim().is_empty() || range == index,
    }
}

fn parse_index(text: &str) -> Option<usize> {
    text.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_formatted_names() {
        for (variable, indices, name) in [("theta", &[][..], "theta"), ("b", &[2, 10], "b[2,10]")] {
            assert_eq!(format_element_name(variable, indices), name);
            assert_eq!(parse_element_name(name), Some((variable, indices.to_vec())));
        }
        assert_eq!(parse_element_name("b[two]"), None);
    }

    #[test]
    fn matches_variables_elements_and_ranges() {
        for pattern in ["b", "b[]", "b[2,10]", "b[1:3, ]", "b[, 9:10]"] {
            assert!(matches_subset(pattern, "b[2,10]"), "{pattern}");
        }
        for pattern in ["beta", "b[2]", "b[2,1]", "b[3:4,]"] {
            assert!(!matches_subset(pattern, "b[2,10]"), "{pattern}");
        }
        assert!(matches_subset("theta[1]", "theta"));
    }
}
