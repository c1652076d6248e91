//! Columns grouped into the arrays that they are elements of.

use std::collections::HashMap;

use essaim_compiler::{Output, Role};
use essaim_target::parse_element_name;
use serde::Serialize;

/// A recorded variable, and where its elements are among the columns.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// The largest recorded index in each dimension. A scalar has none.
    pub extents: Vec<usize>,
    /// The column of each recorded element, in the order of the columns.
    pub columns: Vec<usize>,
    /// The offset of each of those in an array of these extents, from 0, with the first index fastest. Other offsets
    /// are undefined elements.
    pub places: Vec<usize>,
}

impl Variable {
    /// The number of elements, undefined ones included.
    pub fn size(&self) -> usize {
        self.extents.iter().product()
    }
}

/// The variables of the outputs that have this role, whatever value it holds, in order of appearance.
pub(crate) fn group_variables(outputs: &[Output], role: Role) -> Vec<Variable> {
    let mut variables: Vec<Variable> = Vec::new();
    let mut variable_indices = HashMap::new();
    let has_role = |output: &Output| std::mem::discriminant(&output.role) == std::mem::discriminant(&role);
    for (column, output) in outputs.iter().enumerate().filter(|(_, output)| has_role(output)) {
        let index = *variable_indices.entry((&output.variable, output.indices.len())).or_insert_with(|| {
            let (name, extents) = (output.variable.clone(), output.indices.clone());
            variables.push(Variable { name, extents, columns: Vec::new(), places: Vec::new() });
            variables.len() - 1
        });
        let variable = &mut variables[index];
        variable.columns.push(column);
        variable.extents.iter_mut().zip(&output.indices).for_each(|(extent, &index)| *extent = index.max(*extent));
    }
    for Variable { extents, columns, places, .. } in &mut variables {
        *places = columns.iter().map(|&column| ravel_indices(&outputs[column].indices, extents)).collect();
    }
    variables
}

/// An element's offset in an array, from 0, with the first index fastest.
pub(crate) fn ravel_indices(indices: &[usize], extents: &[usize]) -> usize {
    indices.iter().zip(extents).rfold(0, |offset, (index, extent)| offset * extent + index - 1)
}

/// The monitored scalar that has this name. What does not end in valid indices is the name of a scalar.
pub(crate) fn parse_output_name(name: &str) -> Output {
    const MAX_ARRAY_SIZE: usize = 1 << 31;
    let element = parse_element_name(name).filter(|(_, indices)| {
        let size = indices.iter().try_fold(1_usize, |size, &index| size.checked_mul(index));
        size.is_some_and(|size| (1..=MAX_ARRAY_SIZE).contains(&size))
    });
    let (variable, indices) = element.unwrap_or((name, Vec::new()));
    Output { variable: variable.to_owned(), indices, role: Role::Monitor, varies: true, whole: false }
}
