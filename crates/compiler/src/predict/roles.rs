//! The roles that the text of a model gives its random variables.

use essaim_data::Data;
use essaim_syntax::File;
use rustc_hash::FxHashSet;

use super::axes::{Axes, ExtentMap};
use crate::resolve::{Dependencies, ScopedRelation, collect_scoped_relations, is_observable_name};

pub struct Roles<'a> {
    /// The relations of both blocks.
    pub relations: Vec<ScopedRelation<'a>>,
    pub dependencies: Dependencies<'a>,
    /// The variables that a `~` of the model defines, in source order.
    pub random_variables: Vec<&'a str>,
    /// The variables that some distribution depends on.
    pub parents: FxHashSet<&'a str>,
}

impl<'a> Roles<'a> {
    pub fn new(file: &'a File) -> Self {
        let mut relations = collect_scoped_relations(&file.model);
        let stochastic = || relations.iter().filter(|scoped| scoped.relation.get_distribution().is_some());
        let mut seen = FxHashSet::default();
        let random_variables =
            stochastic().map(ScopedRelation::get_target_name).filter(|&name| seen.insert(name)).collect();
        // `dinterval` and the like only report on their arguments.
        let is_report = |scoped: &&ScopedRelation| {
            scoped.relation.get_distribution().is_some_and(|call| is_observable_name(&call.name.text))
        };
        let arguments: Vec<&str> =
            stochastic().filter(|scoped| !is_report(scoped)).flat_map(ScopedRelation::iter_dependencies).collect();
        relations.extend(collect_scoped_relations(&file.data));
        let dependencies = Dependencies::new(&relations);
        Self { parents: dependencies.find_ancestors(arguments), relations, dependencies, random_variables }
    }

    /// Whether some elements of a variable depend on others, as in a time series.
    pub fn is_recurrent(&self, name: &str) -> bool {
        let relations = self.relations.iter().filter(|scoped| scoped.get_target_name() == name);
        self.dependencies.find_ancestors(relations.flat_map(ScopedRelation::iter_dependencies)).contains(name)
    }
}

/// A random variable that has values in the data, and on which another depends.
pub struct SuppliedParameter {
    /// Its name.
    pub name: String,
    /// Whether it runs over the rows of a response, as a covariate with a distribution does.
    pub is_covariate: bool,
}

/// The random variables that a simulation keeps at their values in `data`.
pub fn find_supplied_parameters(file: &File, data: &Data) -> Vec<SuppliedParameter> {
    let (roles, axes) = (Roles::new(file), Axes::new(file, &ExtentMap::default()));
    let responses = roles.random_variables.iter().filter(|name| !roles.parents.contains(*name));
    let row_units: Vec<_> = responses.filter_map(|name| axes.find_axis_unit(name, 0)).collect();
    let is_complete = |name: &str| {
        data.get(name).and_then(Result::ok).is_some_and(|array| !array.values.iter().any(|value| value.is_nan()))
    };
    let names = roles
        .random_variables
        .iter()
        .filter(|name| roles.parents.contains(*name) && is_complete(name) && !roles.is_recurrent(name));
    let describe = |&name: &&str| SuppliedParameter {
        name: name.to_owned(),
        is_covariate: axes.find_axis_unit(name, 0).is_some_and(|unit| row_units.contains(&unit)),
    };
    names.map(describe).collect()
}
