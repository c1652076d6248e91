//! Named arrays, with their source files.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::count_elements;
use crate::column::Column;
use crate::error::quote_text;
use crate::levels::{LevelEncoder, find_similar_labels};
use crate::variable::Variable;
use crate::{Array, DataError, Order, cell};

/// The variables given to a model. Clones share their numbers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Data {
    variables: Arc<BTreeMap<String, Arc<Variable>>>,
    notes: Vec<String>,
}

impl Data {
    /// Sets a variable, replacing any of that name.
    pub fn insert(&mut self, name: impl Into<String>, array: Array) {
        let name = name.into();
        let content = if count_elements(&array.extents) == Some(array.values.len()) && !array.extents.is_empty() {
            Ok(array)
        } else {
            Err(DataError::new(format!("{name} has {} values but extents {:?}", array.values.len(), array.extents)))
        };
        self.set_variable(name, content.into());
    }

    /// Sets a vector of labels, coded 1, 2, … in alphabetical order. An empty label, `NA` or `N/A` is missing.
    pub fn insert_text(&mut self, name: impl Into<String>, labels: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut levels = LevelEncoder::default();
        let encode = |label: &str, levels: &mut LevelEncoder| {
            if matches!(label, "" | "NA") || cell::is_missing_marker(label) {
                f64::NAN
            } else {
                levels.encode_label(label)
            }
        };
        let mut codes: Vec<f64> = labels.into_iter().map(|label| encode(label.as_ref(), &mut levels)).collect();
        let levels = Some(levels.finish(&mut codes));
        self.set_variable(name.into(), Variable { content: Ok(Array::vector(codes)), levels, source: None });
    }

    /// Sets an array from text, first index fastest, by the rules for a table's cells: numbers if they all parse as
    /// numbers, labels if none does, and otherwise an error.
    pub fn insert_cells(&mut self, name: &str, extents: Vec<usize>, cells: &[impl AsRef<str>]) {
        if count_elements(&extents) != Some(cells.len()) {
            let message = format!("{name} has {} values but extents {extents:?}", cells.len());
            return self.insert_error(name, DataError::new(message));
        }
        let mut column = Column::default();
        cells.iter().for_each(|text| column.push_text(text.as_ref(), 0));
        let mut variable = column.finish(name, extents, Order::ColumnMajor);
        variable.content = variable.content.map_err(|error| DataError::new(error.message));
        self.set_variable(name.to_owned(), variable);
    }

    /// Sets a vector of codes 1, 2, … with the label of each.
    pub fn insert_factor(&mut self, name: impl Into<String>, codes: Vec<f64>, levels: Vec<String>) {
        self.set_variable(
            name.into(),
            Variable { content: Ok(Array::vector(codes)), levels: Some(levels), source: None },
        );
    }

    /// Sets a variable that cannot be used, with the error to give if the model reads it.
    pub fn insert_error(&mut self, name: impl Into<String>, error: DataError) {
        self.set_variable(name.into(), Err(error).into());
    }

    /// Removes the variable of that name, if there is one.
    pub fn remove(&mut self, name: &str) {
        Arc::make_mut(&mut self.variables).remove(name);
    }

    pub(crate) fn set_variable(&mut self, name: String, variable: Variable) {
        Arc::make_mut(&mut self.variables).insert(name, Arc::new(variable));
    }

    /// Adds a variable found in a file. Names such as `.RNG.seed` are settings of JAGS, not variables.
    pub(crate) fn add_variable(&mut self, name: &str, line: usize, variable: Variable) {
        if self.variables.contains_key(name) {
            self.insert_error(name, DataError::at(line, format!("{name} is given twice in this file; remove one")));
        } else if !name.starts_with('.') {
            if let Some([first, second]) = variable.levels.as_deref().and_then(find_similar_labels) {
                let [first, second] = [first, second].map(quote_text);
                self.add_note(format!("{name} has both {first} and {second}, which count as different groups"));
            }
            self.set_variable(name.to_owned(), variable);
        }
    }

    pub(crate) fn add_note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Records `file` as the source of every variable, error and note.
    pub(crate) fn with_source(mut self, file: &str) -> Self {
        for variable in Arc::make_mut(&mut self.variables).values_mut().map(Arc::make_mut) {
            variable.source = Some(file.to_owned());
            if let Err(error) = &mut variable.content {
                error.file = Some(file.to_owned());
            }
        }
        self.notes.iter_mut().for_each(|note| *note = format!("{file}: {note}"));
        self
    }

    /// Adds the variables of `other`. If a name is in both, nothing is added.
    pub fn merge(&mut self, other: Data) -> Result<(), DataError> {
        if let Some(name) = other.names().find(|name| self.variables.contains_key(*name)) {
            let [first, second] = [&*self, &other].map(|data| data.source(name).unwrap_or("the values given directly"));
            return Err(DataError::new(format!("{name} is given twice, in {first} and in {second}; remove one")));
        }
        Arc::make_mut(&mut self.variables).extend(Arc::unwrap_or_clone(other.variables));
        self.notes.extend(other.notes);
        Ok(())
    }

    /// The variable's numbers, or why they cannot be used; `None` if there is no such name.
    pub fn get(&self, name: &str) -> Option<Result<&Array, &DataError>> {
        Some(self.variables.get(name)?.content.as_ref())
    }

    /// Every name, sorted.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    /// The file that the variable came from.
    pub fn source(&self, name: &str) -> Option<&str> {
        self.variables.get(name)?.source.as_deref()
    }

    /// The labels of the codes 1, 2, … of a text column or a factor.
    pub fn levels(&self, name: &str) -> Option<&[String]> {
        self.variables.get(name)?.levels.as_deref()
    }

    /// Parsing decisions to report to the user, such as the order of arrays.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}
