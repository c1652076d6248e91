//! The recorded outputs: monitors, and the quantities for model comparison.

use essaim_ir::{Expr, ExprGraph};
use essaim_syntax::Diagnostic;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::codegen::Integral;
use crate::compiled_model::{Description, Output, Role};
use crate::describe::collect_variable_names;
use crate::factor_graph::FactorGraph;
use crate::graph::{InstanceId, ModelGraph, Replicate};
use crate::lower::{Lowerer, NodeRole};
use crate::options::{CompileOptions, NodeTerms};
use crate::pointwise::build_pointwise_likelihood;
use crate::resolve::{Access, undefined_name_error};
use crate::shape::unravel_offset;

/// Longer arrays are monitored only on request.
const MAX_DEFAULT_MONITOR_LENGTH: usize = 30;

/// The order of the default monitors.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum MonitorClass {
    /// Derived scalars too, since a standard deviation is as much a parameter as its precision.
    Parameter,
    DiscreteStates,
    MissingData,
}

fn classify_monitor(lowerer: &mut Lowerer, variable: usize, offsets: &[usize]) -> MonitorClass {
    let is_discrete =
        lowerer.evaluate_element(variable, offsets.first().copied().unwrap_or(0)).is_some_and(Expr::is_integer);
    if lowerer.variables[variable].data.is_some() {
        MonitorClass::MissingData
    } else if is_discrete && offsets.len() > 1 {
        MonitorClass::DiscreteStates
    } else {
        MonitorClass::Parameter
    }
}

/// The recorded scalars, each with its expression. The deviance penalty has none.
#[derive(Default)]
pub struct OutputList<'t> {
    pub metadata: Vec<Output>,
    pub values: Vec<Expr<'t>>,
    /// These replace some of `values` at run time.
    pub integrals: Vec<Integral<'t>>,
}

impl<'t> OutputList<'t> {
    fn push_output(&mut self, variable: &str, indices: Vec<usize>, role: Role, value: Expr<'t>) {
        let (varies, is_integer) = (value.value().is_none(), value.is_integer());
        self.metadata.push(Output { variable: variable.to_owned(), indices, role, varies, whole: is_integer });
        self.values.push(value);
    }

    fn push_element(&mut self, lowerer: &Lowerer, variable: usize, offset: usize, role: Role, value: Expr<'t>) {
        let indices = unravel_offset(&lowerer.variables[variable].extents, offset);
        self.push_output(&lowerer.model.names[variable], indices, role, value);
    }

    /// The elements of `monitors` without duplicates, or the default monitors if there are none.
    pub fn from_monitors<'a>(
        exprs: &'t ExprGraph,
        lowerer: &mut Lowerer<'a, 't>,
        monitors: &'a [(String, Access)],
        options: &CompileOptions,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut outputs = Self::default();
        if options.monitors_all_latent {
            for variable in lowerer.defined_variables() {
                let offsets = select_offsets(lowerer, variable, NodeRole::Latent);
                outputs.add_monitors(lowerer, variable, offsets);
            }
            return Ok(outputs);
        }
        let mut errors = Vec::new();
        let mut monitored = FxHashSet::default();
        for (source, access) in monitors {
            let variable = &lowerer.variables[access.variable];
            let is_defined = variable.data.is_some() || !variable.extents.is_empty();
            let cause = match lowerer.evaluate_elements(access) {
                _ if source == "deviance" && !is_defined => {
                    if monitored.insert((access.variable, 0)) {
                        outputs.push_output(source, Vec::new(), Role::Monitor, build_deviance(exprs, &lowerer.graph));
                    }
                    continue;
                }
                Ok(elements) if !elements.is_empty() => {
                    for (offset, value) in elements {
                        if monitored.insert((access.variable, offset)) {
                            outputs.push_element(lowerer, access.variable, offset, Role::Monitor, value);
                        }
                    }
                    continue;
                }
                Err(error) if is_defined => error,
                _ => {
                    let model = lowerer.model;
                    let names = model.relations.iter().map(|relation| model.names[relation.target.variable].as_str());
                    undefined_name_error("variable", source, names)
                }
            };
            let message = format!("cannot monitor {source}: {}", cause.message);
            if options.skip_unknown_monitors {
                lowerer.warnings.push(Diagnostic { help: cause.help, ..Diagnostic::warning(message) });
            } else {
                errors.push(Diagnostic { help: cause.help, ..Diagnostic::error(message) });
            }
        }
        if monitors.is_empty() {
            outputs.add_default_monitors(lowerer);
        }
        if errors.is_empty() { Ok(outputs) } else { Err(errors) }
    }

    /// Monitors the latent variables and the derived scalars, except for long arrays, with the parameters first.
    fn add_default_monitors(&mut self, lowerer: &mut Lowerer<'_, 't>) {
        let mut selections: Vec<(usize, Vec<usize>)> = Vec::new();
        for variable in lowerer.defined_variables() {
            let is_scalar = lowerer.variables[variable].extents.iter().product::<usize>() == 1;
            let is_random_scalar =
                is_scalar && lowerer.evaluate_element(variable, 0).is_some_and(|value| value.value().is_none());
            let offsets = if is_random_scalar { vec![0] } else { select_offsets(lowerer, variable, NodeRole::Latent) };
            if !offsets.is_empty() {
                selections.push((variable, offsets));
            }
        }
        // A model with only long arrays monitors the shortest, and one with no latent variable its derived variables.
        let min_length = selections.iter().map(|(_, offsets)| offsets.len()).min().unwrap_or(0);
        let max_length = min_length.max(MAX_DEFAULT_MONITOR_LENGTH);
        if selections.is_empty() {
            let select_derived = |variable: usize| (variable, select_offsets(lowerer, variable, NodeRole::Derived));
            selections = lowerer.defined_variables().into_iter().map(select_derived).collect();
        }
        selections.sort_by_cached_key(|(variable, offsets)| classify_monitor(lowerer, *variable, offsets));
        for (variable, offsets) in selections.into_iter().filter(|(_, offsets)| offsets.len() <= max_length) {
            self.add_monitors(lowerer, variable, offsets);
        }
    }

    fn add_monitors(&mut self, lowerer: &mut Lowerer<'_, 't>, variable: usize, offsets: Vec<usize>) {
        for offset in offsets {
            let value = lowerer.evaluate_element(variable, offset).expect("a selected element is defined");
            self.push_element(lowerer, variable, offset, Role::Monitor, value);
        }
    }

    /// Adds the log-likelihood of each observation, and records in `description` how it treats the latent variables.
    pub fn add_pointwise(
        &mut self,
        lowerer: &mut Lowerer<'_, 't>,
        graph: &FactorGraph<'_, 't>,
        description: &mut Description,
    ) {
        let is_array = |variable: usize| lowerer.variables[variable].extents.iter().product::<usize>() > 1;
        let likelihood = build_pointwise_likelihood(graph, is_array);
        let collect_names = |scalars: &[usize]| {
            collect_variable_names(lowerer, scalars.iter().map(|&scalar| graph.latent_node(scalar).variable))
        };
        description.pointwise_sums_out = collect_names(&likelihood.marginalized_scalars);
        description.pointwise_conditioned_states = collect_names(&likelihood.conditioned_states);
        self.integrals = likelihood.integrals;
        for output in self.integrals.iter_mut().flat_map(|integral| &mut integral.outputs) {
            *output += self.values.len();
        }
        for (instance, log_likelihood) in likelihood.observations {
            let (variable, offset) = lowerer.locate_instance(instance);
            let datum = lowerer.evaluate_element(variable, offset).and_then(Expr::value).unwrap_or(0.0);
            self.push_element(lowerer, variable, offset, Role::Pointwise(datum), log_likelihood);
        }
    }

    pub fn add_replicates(&mut self, lowerer: &Lowerer<'_, 't>, model: &ModelGraph<'t>) {
        for replicate in &model.replicates {
            let elements = replicate.offsets.iter().zip(&replicate.observed).zip(&replicate.draws);
            for ((&offset, observed), &draw) in elements {
                self.push_element(lowerer, replicate.variable, offset, Role::Replicate(observed.affine.offset), draw);
            }
        }
    }

    /// Adds the deviance, and the metadata of the penalty, which the generated quantities compute.
    pub fn add_deviance(&mut self, exprs: &'t ExprGraph, model: &ModelGraph<'t>) {
        self.push_output("deviance", Vec::new(), Role::Deviance, build_deviance(exprs, model));
        self.push_penalty("pD".to_owned());
    }

    fn push_penalty(&mut self, variable: String) {
        self.metadata.push(Output { variable, indices: Vec::new(), role: Role::Penalty, varies: true, whole: false });
    }

    /// Adds the `terms` of each observed node, in JAGS's order. Returns the replicates of each penalty.
    pub fn add_node_terms<'m>(
        &mut self,
        exprs: &'t ExprGraph,
        lowerer: &mut Lowerer<'_, 't>,
        model: &'m ModelGraph<'t>,
        terms: NodeTerms,
    ) -> Vec<&'m [Replicate<'t>]> {
        if terms == NodeTerms::None {
            return Vec::new();
        }
        // A node that only constrains its parents has a deviance of 0.
        let constraints = model.constraints.iter().map(|constraint| constraint.instance);
        let constraints = constraints.chain(model.equalities.iter().map(|equality| equality.instance));
        let latent: FxHashSet<InstanceId> = model.latent_nodes.iter().map(|node| node.instance).collect();
        let log_densities: FxHashMap<InstanceId, Expr> = constraints
            .filter(|instance| !latent.contains(instance))
            .map(|instance| (instance, exprs.constant(0.0)))
            .chain(iter_log_densities(exprs, model))
            .collect();
        let nodes = lowerer.name_nodes_as_jags(log_densities.keys().copied().collect());
        for (instance, name) in &nodes {
            self.push_output(name, Vec::new(), Role::Deviance, log_densities[instance] * -2.0);
        }
        if terms == NodeTerms::Deviance {
            return Vec::new();
        }
        let groups = model.replicates.chunks(1).map(|group| ((group[0].variable, group[0].offsets[0]), group));
        let groups: FxHashMap<_, _> = groups.collect();
        let add_penalty = |(instance, name)| {
            self.push_penalty(name);
            groups.get(&lowerer.locate_instance(instance)).copied().unwrap_or_default()
        };
        nodes.into_iter().map(add_penalty).collect()
    }
}

fn select_offsets(lowerer: &Lowerer, variable: usize, role: NodeRole) -> Vec<usize> {
    let element_count = lowerer.variables[variable].extents.iter().product();
    (0..element_count).filter(|&offset| lowerer.element_role(variable, offset) == role).collect()
}

/// The log density of each observation, and the log probability of each censored record.
fn iter_log_densities<'t>(
    exprs: &'t ExprGraph,
    model: &ModelGraph<'t>,
) -> impl Iterator<Item = (InstanceId, Expr<'t>)> {
    let log_densities = model.observations.iter().enumerate().map(|(index, observation)| {
        let conditional_density = model.conditional_densities.get(&index).copied();
        (observation.instance, conditional_density.unwrap_or(exprs.expr(observation.log_density)))
    });
    let log_probabilities = model.censored_records.iter().filter_map(|record| {
        let node = &model.latent_nodes[record.latent_index];
        node.distribution.has_cdf().then(|| (node.instance, node.distribution.truncate(record.interval).ln_mass()))
    });
    log_densities.chain(log_probabilities)
}

fn build_deviance<'t>(exprs: &'t ExprGraph, model: &ModelGraph<'t>) -> Expr<'t> {
    let summands: Vec<Expr> = iter_log_densities(exprs, model).map(|(_, log_density)| log_density).collect();
    exprs.collect_like_terms(summands) * -2.0
}
