//! The labels of the groups that a variable is indexed by.

use std::collections::HashMap;

use serde::Serialize;

use crate::Fit;

/// The labels of one dimension of a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct AxisLabels<'a> {
    /// The variable of the data that holds them, such as `site` in `u[site[i]]`.
    pub name: &'a str,
    /// The label of the index 1, 2 and so on. The dimension may be longer or shorter.
    pub labels: &'a [String],
}

impl Fit {
    /// For each variable that a text column or a factor indexes, the labels of each of its dimensions that has them.
    pub fn find_labels(&self) -> HashMap<&str, Vec<Option<AxisLabels<'_>>>> {
        let Some((model, data)) = self.model() else { return HashMap::new() };
        let variables = &self.description().variables;
        let sources = essaim_compiler::find_label_sources(model.syntax_tree(), data, variables);
        let to_labels =
            |source: Option<_>| source.and_then(|name| Some(AxisLabels { name, labels: data.levels(name)? }));
        let labeled = variables.iter().zip(sources).filter(|(_, sources)| sources.iter().any(Option::is_some));
        labeled
            .map(|(variable, sources)| (variable.name.as_str(), sources.into_iter().map(to_labels).collect()))
            .collect()
    }

    /// [`Fit::names`], with labels in place of indices where there are any, as in `u[north]`.
    pub fn format_labeled_names(&self) -> Vec<String> {
        let labels = self.find_labels();
        let format_name = |output: &crate::Output| {
            let Some(axes) = labels.get(output.variable.as_str()).filter(|_| !output.indices.is_empty()) else {
                return output.name();
            };
            let format_index = |(&index, axis): (&usize, &Option<AxisLabels>)| {
                axis.and_then(|axis| axis.labels.get(index - 1).cloned()).unwrap_or_else(|| index.to_string())
            };
            format!(
                "{}[{}]",
                output.variable,
                output.indices.iter().zip(axes).map(format_index).collect::<Vec<_>>().join(",")
            )
        };
        self.outputs()[..self.summaries().len()].iter().map(format_name).collect()
    }
}
