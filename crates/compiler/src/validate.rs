//! Errors and warnings about a lowered model: unused data, invalid priors, and data with zero density.

use essaim_data::Data;
use essaim_ir::Expr;
use essaim_math::{Lanes, Stream};
use essaim_syntax::{Diagnostic, Severity};
use essaim_vm::{Interpreter, Program};

use crate::factor_graph::{FactorGraph, Parameterization};
use crate::graph::InstanceId;
use crate::initialize::{InitialValues, PriorSampler};
use crate::library::distributions::Family;
use crate::lower::Lowerer;
use crate::passes::joint_density::UnsolvableEquality;
use crate::shape::format_number;

/// The most names that the warning about unused data lists.
const MAX_LISTED_NAME_COUNT: usize = 12;
/// The largest residual at which an equality counts as satisfied.
const EQUALITY_TOLERANCE: f64 = 1e-6;
/// The `init_scale` of the values that replace marginalised scalars.
const MARGINALIZED_INIT_SCALE: f64 = 0.3;

/// Returns the names in `data` that neither block reads, and warns about them. If nothing is observed, a name that
/// differs from a latent variable's only in case is an error.
pub fn find_unused_data(
    lowerer: &mut Lowerer,
    data: &Data,
    data_block_inputs: &[String],
    prior_only: bool,
) -> Result<Vec<String>, Vec<Diagnostic>> {
    let is_used =
        |name: &str| lowerer.model.find_variable(name).is_some() || data_block_inputs.iter().any(|input| input == name);
    let unused: Vec<String> = data.names().filter(|name| !is_used(name)).map(str::to_owned).collect();
    let model = &lowerer.graph;
    if !prior_only && model.observations.is_empty() && model.constraints.is_empty() && model.equalities.is_empty() {
        let mut seen_variables = rustc_hash::FxHashSet::default();
        for node in model.latent_nodes.iter().filter(|node| seen_variables.insert(node.variable)) {
            let model_name = &lowerer.model.names[node.variable];
            if let Some(data_name) = unused.iter().find(|name| name.eq_ignore_ascii_case(model_name)) {
                let message = format!("nothing is observed: the model has {model_name}, and the data have {data_name}");
                let error = Diagnostic::error(message).help("names are case-sensitive: rename one of the two");
                return Err(vec![lowerer.attach_instance_span(node.instance, error)]);
            }
        }
    }
    if !unused.is_empty() {
        let (listed, omitted) = unused.split_at(unused.len().min(MAX_LISTED_NAME_COUNT));
        let suffix = if omitted.is_empty() { String::new() } else { format!(" and {} more", omitted.len()) };
        let message = format!("the model does not use {}{suffix} from the data", listed.join(", "));
        lowerer.warnings.push(Diagnostic::warning(message));
    }
    Ok(unused)
}

/// An invalid prior is an error if the data depend on it. Otherwise it is a warning, and its draws are NaN.
pub fn validate_priors(lowerer: &mut Lowerer, graph: &FactorGraph) -> Result<(), Vec<Diagnostic>> {
    let mut errors: Vec<Diagnostic> = Vec::new();
    for (node, &is_active) in graph.model.latent_nodes.iter().zip(&graph.is_active) {
        if let Some(error) = &node.argument_error {
            let (diagnostics, severity) =
                if is_active { (&mut errors, error.severity) } else { (&mut lowerer.warnings, Severity::Warning) };
            if diagnostics.iter().all(|reported| reported.span != error.span) {
                diagnostics.push(Diagnostic { severity, ..(**error).clone() });
            }
        } else if !is_active && node.distribution.distribution.family == Family::Sample {
            let warning = Diagnostic::warning(
                "with no data at or below it, dsample makes successive picks, as in JAGS, which is not the \
                 distribution that its density defines",
            );
            let warning = lowerer.attach_instance_span(node.instance, warning);
            lowerer.add_warning(warning);
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

pub fn diagnose_unsolvable_equality(
    lowerer: &mut Lowerer,
    UnsolvableEquality(instance): UnsolvableEquality,
) -> Diagnostic {
    let error = Diagnostic::error(format!("the total of {} cannot be met", lowerer.format_instance_name(instance)))
        .help("check the totals; a sum of real values needs an unknown that enters it linearly");
    lowerer.attach_instance_span(instance, error)
}

/// Names the relation whose density is zero in the most lanes of `point`.
pub fn diagnose_infeasibility<'t>(
    lowerer: &mut Lowerer<'_, 't>,
    graph: &FactorGraph<'_, 't>,
    parameterization: &Parameterization<'t>,
    point: &[Lanes],
    initial_values: &InitialValues,
    stream: &mut Stream,
) -> Diagnostic {
    let exprs = graph.exprs;
    let (instances, log_densities) = collect_relation_densities(graph);
    let log_densities = exprs.substitute(&log_densities, &graph.solved_inputs);
    let log_densities = exprs.substitute(&log_densities, &parameterization.scalar_values);

    // Marginalised scalars are drawn from their priors, because their conditionals may be what has zero mass.
    let eliminated: Vec<usize> = (0..graph.scalars.len()).filter(|&scalar| !graph.scalars[scalar].is_sampled).collect();
    let all_scalars: Vec<Expr> = graph.scalars.iter().map(|scalar| exprs.node(scalar.input)).collect();
    let prior_draws =
        PriorSampler::new(graph, initial_values, &all_scalars).draw_scalars(MARGINALIZED_INIT_SCALE, false, stream);
    let point: Vec<Lanes> = point.iter().copied().chain(eliminated.iter().map(|&scalar| prior_draws[scalar])).collect();
    let inputs = [parameterization.collect_inputs(), graph.collect_inputs(&eliminated)].concat();
    let mut values = vec![Lanes::ZERO; log_densities.len()];
    Interpreter::from(Program::new(exprs, &inputs, &log_densities)).run(&point, &mut values);

    let count_infeasible_lanes = |&index: &usize| values[index].mask_where(|value| !value.is_finite()).count();
    let Some(worst_index) = (0..values.len()).rev().max_by_key(count_infeasible_lanes) else {
        return Diagnostic::error("no values of the unknowns were found that make the data possible");
    };
    let instance = instances[worst_index];
    let name = lowerer.format_instance_name(instance);
    let (variable, offset) = lowerer.locate_instance(instance);
    let datum = lowerer.evaluate_element(variable, offset).and_then(Expr::value).filter(|_| !name.contains(':'));
    let datum = datum.map_or(String::new(), |datum| format!(" = {}", format_number(datum)));
    let error = Diagnostic::error(format!("no values of the unknowns were found that make {name}{datum} possible"))
        .help("check this value against the bounds of the priors above it, and against the other data of its row");
    lowerer.attach_instance_span(instance, error)
}

/// The log density of each observation, constraint, equality and active prior, with its relation instance.
fn collect_relation_densities<'t>(graph: &FactorGraph<'_, 't>) -> (Vec<InstanceId>, Vec<Expr<'t>>) {
    let model = graph.model;
    let observations =
        model.observations.iter().map(|observation| observation.instance).zip(graph.iter_observation_densities());
    let constraints = model.constraints.iter().map(|constraint| (constraint.instance, constraint.indicator));
    let equalities = (model.equalities.iter())
        .map(|equality| (equality.instance, (EQUALITY_TOLERANCE - equality.residual.abs()).log_indicator()));
    let priors = graph.iter_active_nodes().map(|node| (node.instance, node.log_prior));
    observations.chain(constraints).chain(equalities).chain(priors).unzip()
}
