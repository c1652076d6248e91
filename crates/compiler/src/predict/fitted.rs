//! The model of a fit, lowered on the fit's own data.

use essaim_data::{Array, Data};
use essaim_ir::{Expr, ExprGraph};
use essaim_syntax::{Diagnostic, File};
use rustc_hash::FxHashSet;

use super::axes::ExtentMap;
use crate::compiled_model::Output;
use crate::dialect::Dialect;
use crate::disambiguate::{choose_dialect, retry_with_mutual_bounds};
use crate::factor_graph::FactorGraph;
use crate::lower::{Lowerer, LoweringOptions, NodeRole, resolve_block, run_data_block};
use crate::options::CompileOptions;
use crate::passes::prune::prune_latent_nodes;
use crate::shape::unravel_offset;
use crate::stored_draws::{
    ColumnBinder, DrawProgram, ElementKey, describe_log_density, identify_element, iter_likelihood_terms,
};

/// The name of the output that is the joint log density. No variable can have it.
pub const JOINT_LOG_DENSITY: &str = "joint log density";

/// A fit, as the compiler sees it.
#[derive(Clone, Copy)]
pub struct FitInputs<'a> {
    /// The model.
    pub file: &'a File,
    /// The data that it was fitted to.
    pub data: &'a Data,
    /// The options that it was compiled with.
    pub options: &'a CompileOptions,
    /// What each column of its draws is.
    pub outputs: &'a [Output],
}

pub struct FittedModel<'a, 't> {
    pub exprs: &'t ExprGraph,
    /// The model, as it was read.
    pub file: &'a File,
    pub dialect: Dialect,
    data: &'a Data,
    computed_data: &'a Data,
    lowerer: Lowerer<'a, 't>,
    /// For each latent node, whether the data depend on it.
    is_active: Vec<bool>,
}

impl FitInputs<'_> {
    /// Lowers the model, and calls `action` on it.
    pub(super) fn with_fitted_model<T>(
        self,
        action: impl Fn(FittedModel) -> Result<T, Vec<Diagnostic>>,
    ) -> Result<T, Vec<Diagnostic>> {
        let Self { data, options, .. } = self;
        // The outer result is that of reading the model, which alone is retried.
        retry_with_mutual_bounds(self.file, data, options, |file| {
            let (exprs, dialect) = (ExprGraph::default(), choose_dialect(file, data, options)?.dialect);
            let (computed_data, _) = run_data_block(file, data, dialect, options)?;
            let model = resolve_block(file, &file.model, dialect)?;
            let lowering_options = LoweringOptions { declared_dialect: options.dialect, ..LoweringOptions::default() };
            let lowerer = Lowerer::lower_block(&exprs, &model, data, &computed_data, lowering_options)?;
            let mut graph = FactorGraph::new(&exprs, &lowerer.graph);
            prune_latent_nodes(&mut graph);
            let is_active = std::mem::take(&mut graph.is_active);
            drop(graph);
            Ok(action(FittedModel {
                exprs: &exprs,
                file,
                dialect,
                data,
                computed_data: &computed_data,
                lowerer,
                is_active,
            }))
        })?
    }

    /// Compiles the log prior of each latent node whose value and parents are stored, under the name of its first
    /// element. If the fit has draws of every node that the data depend on, the last output is [`JOINT_LOG_DENSITY`].
    pub fn compile_log_priors(self) -> Result<DrawProgram, Vec<Diagnostic>> {
        self.with_fitted_model(|fitted| Ok(fitted.compile_log_priors(self.outputs)))
    }
}

impl FittedModel<'_, '_> {
    /// The extents of the variables that the model reads or defines.
    pub fn collect_extents(&self) -> ExtentMap {
        let lowered = self
            .lowerer
            .model
            .names
            .iter()
            .zip(&self.lowerer.variables)
            .map(|(name, variable)| (name.clone(), variable.extents.to_vec()));
        let data_block_reads = essaim_syntax::iter_relations(&self.file.data)
            .flat_map(|relation| relation.iter_reads().chain([&relation.target]));
        let arrays = data_block_reads
            .filter_map(|subset| Some((subset.name.text.clone(), self.find_data(&subset.name.text)?.extents.clone())));
        arrays.chain(lowered).collect()
    }

    fn find_data(&self, name: &str) -> Option<&Array> {
        self.computed_data.get(name).or(self.data.get(name))?.ok()
    }

    /// The variables that have an observed element, or data and a distribution.
    pub fn find_observed_variables(&self) -> Vec<String> {
        let is_observed = |&variable: &usize| {
            let entry = &self.lowerer.variables[variable];
            let mut roles =
                (0..entry.extents.iter().product()).map(|offset| self.lowerer.element_role(variable, offset));
            roles.any(|role| role == NodeRole::Observed || (role == NodeRole::Latent && entry.data.is_some()))
        };
        let variables = self.lowerer.defined_variables().into_iter().filter(is_observed);
        variables.map(|variable| self.lowerer.model.names[variable].clone()).collect()
    }

    /// The latent elements that the data depend on.
    pub fn collect_estimated_elements(&self) -> FxHashSet<ElementKey> {
        let nodes = self.lowerer.graph.latent_nodes.iter().zip(&self.is_active).filter(|(_, is_active)| **is_active);
        nodes
            .flat_map(|(node, _)| {
                node.offsets.iter().map(|&offset| identify_element(&self.lowerer, node.variable, offset))
            })
            .collect()
    }

    /// The values of a variable, unless one is random.
    pub fn evaluate_constant_array(&mut self, name: &str) -> Option<Array> {
        let Some(variable) = self.lowerer.model.find_variable(name) else { return self.find_data(name).cloned() };
        let extents = self.lowerer.variables[variable].extents.to_vec();
        let evaluate = |offset| self.lowerer.evaluate_element(variable, offset).map_or(Some(f64::NAN), Expr::value);
        let values = (0..extents.iter().product()).map(evaluate).collect::<Option<_>>()?;
        (!extents.is_empty()).then_some(Array { extents, values })
    }

    fn compile_log_priors(mut self, stored_outputs: &[Output]) -> DrawProgram {
        let (exprs, model) = (self.exprs, std::mem::take(&mut self.lowerer.graph));
        let mut binder = ColumnBinder::new(stored_outputs);
        let nodes = || {
            model.latent_nodes.iter().zip(&self.is_active).filter(|(_, is_active)| **is_active).map(|(node, _)| node)
        };
        nodes().for_each(|node| binder.bind_stored_draws(&mut self.lowerer, node));

        let terms: Vec<Expr> = nodes().map(|node| node.log_prior).chain(iter_likelihood_terms(exprs, &model)).collect();
        let roots: Vec<Expr> =
            nodes().flat_map(|node| node.values.iter().copied()).chain(terms.iter().copied()).collect();
        let unbound_inputs = binder.find_unbound_inputs(exprs, &roots);
        let unavailable = exprs.slice_between(&unbound_inputs, &roots);

        let (mut outputs, mut values) = (Vec::new(), Vec::new());
        let mut add_output = |variable: &str, indices, value| {
            outputs.push(describe_log_density(variable, indices));
            values.push(value);
        };
        for node in nodes().filter(|node| self.lowerer.variables[node.variable].data.is_none()) {
            if !node.values.iter().chain([&node.log_prior]).any(|value| unavailable.contains(value.affine.node)) {
                let indices = unravel_offset(&self.lowerer.variables[node.variable].extents, node.offsets[0]);
                add_output(&self.lowerer.model.names[node.variable], indices, node.log_prior);
            }
        }
        if unbound_inputs.is_empty() {
            add_output(JOINT_LOG_DENSITY, Vec::new(), exprs.sum(terms));
        }
        binder.compile_program(exprs, outputs, &values)
    }
}
