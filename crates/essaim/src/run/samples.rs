//! The draws of a live model, arranged as the script's chains and monitors.

use std::collections::HashMap;

use essaim_target::format_element_name;
use serde::Serialize;

use super::fixed_length::is_incurable;
use super::node_scores::NodeScores;
use crate::variables::group_variables;
use crate::{Diagnostic, Draws, Fit, Role};

/// The result of [`super::LiveModel::sample`].
///
/// The engine's chains are segments of the script's: with `n` chains in the script, chain `c` consists of the engine's
/// chains `c`, `c + n`, `c + 2n` and so on.
#[derive(Debug)]
pub struct Samples {
    /// The fit that holds the verdict. It may have only an evenly spaced subset of the draws.
    pub fit: Fit,
    /// All the draws, if `fit` has a subset.
    pub all_draws: Option<Draws>,
    /// The number of the script's chains.
    pub chain_count: usize,
    /// The statistics of the observed nodes, as far as they were requested.
    pub node_scores: NodeScores,
}

/// The elements that a monitor such as `b` or `B[2,1:3]` covers, with the first index fastest.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MonitorLayout {
    /// The monitor, with any empty index filled in.
    pub name: String,
    /// Its extents. A subset drops those of 1, but one always remains.
    pub extents: Vec<usize>,
    /// The name of each element.
    pub element_names: Vec<String>,
    /// The column of each element's draws, from 0. An undefined element has none.
    pub columns: Vec<Option<usize>>,
}

impl MonitorLayout {
    /// The layout of `monitor` in a variable of these extents, without columns. `None` unless its indices are literal.
    pub fn new(monitor: &str, variable_extents: &[usize]) -> Option<Self> {
        let compact: String = monitor.split_whitespace().collect();
        let (variable, subscripts) = split_monitor(&compact);
        let get_full_range = |axis: usize| Some([1, *variable_extents.get(axis)?]);
        let parse_range = |(axis, text): (usize, &str)| match text.split_once(':') {
            _ if text.is_empty() => get_full_range(axis),
            Some((first, last)) => Some([first.parse().ok()?, last.parse().ok()?]),
            None => Some([text.parse().ok()?; 2]),
        };
        let ranges: Vec<[usize; 2]> = match subscripts {
            Some(subscripts) => subscripts.split(',').enumerate().map(parse_range).collect::<Option<_>>()?,
            None => (0..variable_extents.len()).filter_map(get_full_range).collect(),
        };
        let count_indices = |&[first, last]: &[usize; 2]| Some(last.checked_sub(first)?.saturating_add(1));
        let mut extents: Vec<usize> = ranges.iter().map(count_indices).collect::<Option<_>>()?;
        let size = extents.iter().try_fold(1_usize, |size, &extent| size.checked_mul(extent))?;
        if size > variable_extents.iter().product() {
            return None;
        }
        let name_element = |mut offset: usize| {
            let mut indices = Vec::new();
            for (range, extent) in ranges.iter().zip(&extents) {
                indices.push(range[0] + offset % extent);
                offset /= extent;
            }
            format_element_name(variable, if subscripts.is_none() && extents == [1] { &[] } else { &indices })
        };
        let element_names = (0..size).map(name_element).collect();
        extents.retain(|&extent| extent > 1 || subscripts.is_none());
        extents.resize(extents.len().max(1), 1);
        let name = if subscripts.is_some_and(|subscripts| subscripts.split(',').any(str::is_empty)) {
            let ranges: Vec<String> = ranges.iter().map(|[first, last]| format!("{first}:{last}")).collect();
            format!("{variable}[{}]", ranges.join(","))
        } else {
            monitor.to_owned()
        };
        Some(Self { name, extents, element_names, columns: Vec::new() })
    }
}

/// The variable's name, and the text between the brackets.
fn split_monitor(monitor: &str) -> (&str, Option<&str>) {
    let parts = monitor.trim().strip_suffix(']').and_then(|text| text.split_once('['));
    parts.map_or((monitor.trim(), None), |(variable, subscripts)| (variable.trim_end(), Some(subscripts)))
}

impl Samples {
    /// All the draws, in the engine's chains.
    pub fn draws(&self) -> &Draws {
        self.all_draws.as_ref().unwrap_or(self.fit.draws())
    }

    /// Whether every monitor meets the criteria for R-hat and ESS.
    pub(super) fn is_converged(&self) -> bool {
        let is_failure =
            |it: &Diagnostic| matches!(it, Diagnostic::NotConverged { .. } | Diagnostic::TooFewDraws { .. });
        !self.fit.diagnostics().iter().any(is_failure)
    }

    pub(super) fn has_incurable_fault(&self) -> bool {
        self.fit.diagnostics().iter().any(is_incurable)
    }

    /// Whether the draws fail a check that a longer run could pass.
    pub fn needs_more_draws(&self) -> bool {
        !self.is_converged() && !self.has_incurable_fault()
    }

    /// The draws of a column in one of the script's chains.
    pub fn iter_chain(&self, column: usize, chain: usize) -> impl Iterator<Item = f64> {
        let segments = self.draws().column(column).chunks(self.draws().length().max(1));
        segments.skip(chain).step_by(self.chain_count).flatten().copied()
    }

    /// The penalty of all nodes at each of the script's draws, averaged over its chains.
    pub fn compute_penalty_trace(&self) -> Vec<f64> {
        let (lane_count, totals) = (self.draws().chains(), &self.node_scores.total_penalties);
        let average_segment = |first_lane: usize| {
            let lanes = totals.chunks(lane_count).map(move |lanes| &lanes[first_lane..][..self.chain_count]);
            lanes.map(|lanes| lanes.iter().sum::<f64>() / self.chain_count as f64)
        };
        (0..lane_count).step_by(self.chain_count).flat_map(average_segment).collect()
    }

    /// The layout of each monitor, or `None` if none of its elements was recorded.
    pub fn locate_monitors(&self, monitors: &[impl AsRef<str>]) -> Vec<Option<MonitorLayout>> {
        let columns: HashMap<String, usize> = self.fit.names().zip(0..).collect();
        let recorded = group_variables(self.fit.outputs(), Role::Monitor);
        let declared = self.fit.description().variables.iter().map(|variable| (&variable.name[..], &variable.extents));
        let extents: HashMap<&str, &Vec<usize>> =
            recorded.iter().map(|variable| (&variable.name[..], &variable.extents)).chain(declared).collect();
        let locate_monitor = |monitor: &str| {
            let variable = split_monitor(monitor).0;
            let is_scalar = extents.get(variable)?.iter().all(|&extent| extent == 1) && extents[variable].len() < 2;
            let mut layout = MonitorLayout::new(monitor, if is_scalar { &[1] } else { extents[variable] })?;
            // The only element of a vector is recorded without its index.
            let is_only_element = |name: &String| is_scalar && split_monitor(name).1 == Some("1");
            let find_column = |name| columns.get(if is_only_element(name) { variable } else { name }).copied();
            layout.columns = layout.element_names.iter().map(find_column).collect();
            layout.columns.iter().any(Option::is_some).then_some(layout)
        };
        monitors.iter().map(|monitor| locate_monitor(monitor.as_ref())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_elements_of_variables_and_subsets() {
        let list = |monitor, extents: &[usize]| {
            MonitorLayout::new(monitor, extents).map(|layout| (layout.extents, layout.element_names.join(" ")))
        };
        assert_eq!(list("mu", &[1]), Some((vec![1], "mu".into())));
        assert_eq!(list("B", &[1, 2]), Some((vec![1, 2], "B[1,1] B[1,2]".into())));
        assert_eq!(list("B[2, ]", &[3, 2]), Some((vec![2], "B[2,1] B[2,2]".into())));
        assert_eq!(list("b[3]", &[4]), Some((vec![1], "b[3]".into())));
        assert_eq!([list("b[3:2]", &[4]), list("b[n]", &[4]), list("b[1:99999999999]", &[4])], [None, None, None]);
    }
}
