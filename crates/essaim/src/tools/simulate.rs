//! Forward draws from the prior, and simulated data sets.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use essaim_compiler::find_supplied_parameters;
use serde::Serialize;

use crate::problem::VariableGraph;
use crate::variables::ravel_indices;
use crate::{Array, Data, Dialect, Error, Fit, Model, Options, Variable, Watcher};

/// One draw of every stochastic variable from the prior.
#[derive(Clone, Debug, Serialize)]
pub struct Simulation {
    /// The input data, with simulated values for the observed variables. It is valid input for a run.
    pub data: Data,
    /// The names of the observed variables.
    pub observed: Vec<String>,
    /// The values of the other stochastic variables, from which the observed ones were simulated.
    pub truth: Data,
    /// The seed.
    pub seed: u64,
}

impl Model {
    /// Draws independently from the prior, given the parameters of [`Model::find_supplied_parameters`]. The values that
    /// `data` holds for other stochastic variables are ignored.
    pub fn simulate(&self, data: &Data, options: &Options, callback: &mut Watcher) -> Result<Fit, Error> {
        let fixed = self.find_supplied_parameters(data, &[]);
        self.run_watched(data, &Options { prior_only: true, fixed, ..options.clone() }, callback)
    }

    /// The stochastic variables that a simulation keeps: those on which another depends, that `data` gives in full, and
    /// that are not `observed`. A time series is never one.
    pub fn find_supplied_parameters(&self, data: &Data, observed: &[String]) -> Vec<String> {
        let names = find_supplied_parameters(self.syntax_tree(), data).into_iter().map(|parameter| parameter.name);
        names.filter(|name| !observed.contains(name)).collect()
    }

    /// Simulates one data set. Values that are missing in `data` stay missing.
    ///
    /// `observed` names the variables to simulate. If it is empty, they are the stochastic variables in `data` other
    /// than the supplied parameters, or, if there are none, the stochastic variables on which no other depends.
    pub fn simulate_data(&self, data: &Data, observed: &[String], seed: Option<u64>) -> Result<Simulation, Error> {
        self.simulate_data_in_dialect(data, observed, seed, None)
    }

    /// [`Model::simulate_data`] with [`Options::dialect`].
    pub fn simulate_data_in_dialect(
        &self,
        data: &Data,
        observed: &[String],
        seed: Option<u64>,
        dialect: Option<Dialect>,
    ) -> Result<Simulation, Error> {
        let graph = VariableGraph::new(self);
        let fixed = self.find_supplied_parameters(data, observed);
        let observed =
            if observed.is_empty() { select_default_observed(&graph, data, &fixed) } else { observed.to_vec() };
        if let Some(name) = observed.iter().find(|name| !graph.stochastic_variables.contains(&name.as_str())) {
            return Err(Error::Usage(format!("{name} cannot be simulated as data: no `~` in the model defines it")));
        }

        let monitor = filter_stochastic_variables(&graph, |name| !fixed.iter().any(|other| other == name));
        let options = Options {
            fixed,
            dialect,
            monitor,
            prior_only: true,
            draws: Some(1),
            threads: Some(1),
            seed,
            ..Options::default()
        };
        let fit = self.run(data, &options)?;
        let seed = fit.options().seed.unwrap_or_default();
        let mut simulation = Simulation { data: data.clone(), observed, truth: Data::default(), seed };
        for variable in fit.variables() {
            let is_observed = simulation.observed.contains(&variable.name);
            let template = data.get(&variable.name).and_then(Result::ok).filter(|_| is_observed);
            let array = extract_first_draw(&fit, &variable, template);
            let destination = if is_observed { &mut simulation.data } else { &mut simulation.truth };
            destination.insert(variable.name, array);
        }
        // The data stay valid input for a run that estimates the supplied parameters.
        for parameter in find_supplied_parameters(self.syntax_tree(), data) {
            if let Some(Ok(array)) = data.get(&parameter.name)
                && options.fixed.contains(&parameter.name)
                && !parameter.is_covariate
            {
                simulation.data.remove(&parameter.name);
                simulation.truth.insert(parameter.name, array.clone());
            }
        }
        Ok(simulation)
    }
}

fn select_default_observed(graph: &VariableGraph, data: &Data, fixed: &[String]) -> Vec<String> {
    let names_in_data =
        filter_stochastic_variables(graph, |name| data.get(name).is_some() && !fixed.iter().any(|other| other == name));
    if !names_in_data.is_empty() {
        return names_in_data;
    }
    let parents = graph.find_stochastic_parents();
    filter_stochastic_variables(graph, |name| !parents.contains(name))
}

fn filter_stochastic_variables(graph: &VariableGraph, predicate: impl Fn(&str) -> bool) -> Vec<String> {
    graph.stochastic_variables.iter().filter(|name| predicate(name)).map(|&name| name.to_owned()).collect()
}

/// Returns the first draw of `variable`, with the shape and the missing values of `template` if there is one.
fn extract_first_draw(fit: &Fit, variable: &Variable, template: Option<&Array>) -> Array {
    let mut array = template.cloned().unwrap_or_else(|| {
        let extents = if variable.extents.is_empty() { vec![1] } else { variable.extents.clone() };
        Array { extents, values: vec![f64::NAN; variable.size()] }
    });
    // An array that is entirely NA specifies only the shape.
    let preserves_missing = array.values.iter().any(|value| !value.is_nan());
    for &column in &variable.columns {
        let offset = ravel_indices(&fit.outputs()[column].indices, &array.extents);
        if let Some(value) = array.values.get_mut(offset)
            && !(preserves_missing && value.is_nan())
        {
            *value = fit.draws().column(column)[0];
        }
    }
    array
}

/// Writes `data` as JSON to `path`, which must not exist.
pub fn write_data(data: &Data, path: impl AsRef<Path>) -> Result<(), Error> {
    let path = path.as_ref();
    let mut json = Vec::new();
    essaim_data::write_json(data, &mut json)
        .and_then(|()| File::create_new(path)?.write_all(&json))
        .map_err(Error::from_io("write", path))
}
