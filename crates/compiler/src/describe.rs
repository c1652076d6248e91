//! Builds the [`Description`] of a compiled model.

use essaim_ir::{Expr, Subgraph};

use crate::compiled_model::{Description, VariableDescription};
use crate::factor_graph::FactorGraph;
use crate::lower::{Lowerer, NodeRole};
use crate::passes::{PassOutcome, PassReport, Rewrite};
use crate::scalar_prior::ScalarPrior;

const ZEROS_ONES_TRICK_CAVEAT: &str = "the zeros or ones trick adds an arbitrary constant for each row, so compare it \
    only with models that use the same trick and constant on the same rows";

/// The names of `variables`, without duplicates and in index order.
pub fn collect_variable_names(lowerer: &Lowerer, variables: impl IntoIterator<Item = usize>) -> Vec<String> {
    let mut variables: Vec<usize> = variables.into_iter().collect();
    variables.sort_unstable();
    variables.dedup();
    variables.into_iter().map(|variable| lowerer.model.names[variable].clone()).collect()
}

pub fn format_scalar_name(lowerer: &Lowerer, graph: &FactorGraph, scalar: usize) -> String {
    let node = graph.latent_node(scalar);
    lowerer.format_element_name(node.variable, node.offsets[graph.scalars[scalar].element_index])
}

pub fn describe_model(
    lowerer: &Lowerer,
    graph: &FactorGraph,
    reports: &[PassReport],
    monitors: &[Expr],
    unused_data: Vec<String>,
) -> Description {
    let nodes = graph.model.latent_nodes.iter().zip(&graph.is_improper);
    let improper_nodes: Vec<_> = nodes.filter_map(|(node, is_improper)| is_improper.then_some(node)).collect();
    let is_user_defined =
        improper_nodes.iter().any(|node| node.distribution.distribution.implementation.as_user_defined().is_some());
    let improper_variables = improper_nodes.iter().map(|node| node.variable);
    let improper_names = collect_variable_names(lowerer, improper_variables).join(", ");
    Description {
        variables: lowerer
            .defined_variables()
            .into_iter()
            .map(|variable| describe_variable(lowerer, variable))
            .collect(),
        unused_data,
        rewrites: describe_rewrites(reports),
        no_evidence: (!improper_names.is_empty()).then(|| match is_user_defined {
            true => format!("the prior of {improper_names} may be improper, since it defines no draw"),
            false => format!("the prior of {improper_names} is improper, so it has no normalising constant"),
        }),
        evidence_caveat: graph.model.has_zeros_ones_trick.then(|| ZEROS_ONES_TRICK_CAVEAT.to_owned()),
        priors: describe_priors(graph, monitors),
        ..Description::default()
    }
}

fn describe_priors(graph: &FactorGraph, monitors: &[Expr]) -> Vec<(usize, ScalarPrior)> {
    let inputs = Subgraph::from_nodes(graph.exprs, graph.scalars.iter().map(|scalar| scalar.input));
    let find_prior = |(index, monitor): (usize, &Expr)| {
        let scalar = inputs.index_of(monitor.node()?)?;
        let is_parameter = monitor.affine.scale == 1.0 && monitor.affine.offset == 0.0;
        Some((index, ScalarPrior::new(graph, scalar).filter(|_| is_parameter)?))
    };
    monitors.iter().enumerate().filter_map(find_prior).collect()
}

pub fn describe_variable(lowerer: &Lowerer, variable: usize) -> VariableDescription {
    let extents = lowerer.variables[variable].extents.to_vec();
    let element_count: usize = extents.iter().product();
    let count_elements =
        |role: NodeRole| (0..element_count).filter(|&offset| lowerer.element_role(variable, offset) == role).count();
    VariableDescription {
        name: lowerer.model.names[variable].clone(),
        extents,
        observed: count_elements(NodeRole::Observed),
        unknown: count_elements(NodeRole::Latent),
        derived: count_elements(NodeRole::Derived),
    }
}

/// The heading and the sentence of each rewrite that the plan lists. Compression is listed only once.
fn describe_rewrites(reports: &[PassReport]) -> Vec<(String, String)> {
    let mut entries = Vec::new();
    let mut is_compression_listed = false;
    for report in reports {
        let PassOutcome::Applied(rewrite) = report.outcome else { continue };
        let Some(heading) = rewrite.plan_heading() else { continue };
        if rewrite == Rewrite::CompressRows && std::mem::replace(&mut is_compression_listed, true) {
            continue;
        }
        let sentence = match &report.variables[..] {
            [] => rewrite.to_string(),
            variables => format!("{}: {rewrite}", variables.join(", ")),
        };
        entries.push((heading.to_owned(), sentence));
    }
    entries
}
