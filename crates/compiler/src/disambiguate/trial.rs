//! Lowers a model under one dialect, to find out whether that reading is valid and whether it differs from another.

use std::hash::{DefaultHasher, Hash, Hasher};

use essaim_data::Data;
use essaim_ir::ExprGraph;
use essaim_syntax::{Diagnostic, File};

use crate::dialect::Dialect;
use crate::lower::{Lowerer, LoweringOptions, NodeRole, PlateOptions, resolve_block, run_data_block};
use crate::options::CompileOptions;

/// The inputs of a compilation.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub file: &'a File,
    pub data: &'a Data,
    pub options: &'a CompileOptions,
}

/// What a valid reading lowers to.
pub struct ReadingSummary {
    /// The priors with invalid arguments and the formulas that are always NaN, which lowering tolerates.
    pub invalid_node_count: usize,
    /// Equal for readings that lower to the same expressions.
    pub hash: u64,
}

impl Trial<'_> {
    /// Returns the errors of the model as `dialect` reads it.
    pub fn find_errors(self, dialect: Dialect) -> Vec<Diagnostic> {
        self.inspect_lowered(dialect, true, |_, _, _| ()).err().unwrap_or_default()
    }

    pub fn summarize_reading(self, dialect: Dialect) -> Result<ReadingSummary, Vec<Diagnostic>> {
        self.inspect_lowered(dialect, false, summarize_lowered)
    }

    fn inspect_lowered<T>(
        self,
        dialect: Dialect,
        allows_plates: bool,
        inspect: impl for<'t> FnOnce(&'t ExprGraph, &mut Lowerer<'_, 't>, &Data) -> T,
    ) -> Result<T, Vec<Diagnostic>> {
        let Self { file, data, options } = self;
        let exprs = ExprGraph::default();
        let (computed_data, _) = run_data_block(file, data, dialect, options)?;
        let model = resolve_block(file, &file.model, dialect)?;
        let lowering_options = LoweringOptions {
            prior_only: options.prior_only,
            plates: (allows_plates && !options.prior_only).then_some(PlateOptions::AUTOMATIC),
            ..LoweringOptions::default()
        };
        let mut lowerer = Lowerer::lower_block(&exprs, &model, data, &computed_data, lowering_options)?;
        Ok(inspect(&exprs, &mut lowerer, &computed_data))
    }
}

fn summarize_lowered<'t>(exprs: &'t ExprGraph, lowerer: &mut Lowerer<'_, 't>, computed_data: &Data) -> ReadingSummary {
    let mut hasher = DefaultHasher::new();
    let mut roots = Vec::new();
    let mut invalid_node_count = 0;
    for variable in lowerer.defined_variables() {
        lowerer.variables[variable].extents[..].hash(&mut hasher);
        for offset in 0..lowerer.variables[variable].extents.iter().product() {
            let (role, value) = (lowerer.element_role(variable, offset), lowerer.evaluate_element(variable, offset));
            (role as u8).hash(&mut hasher);
            let is_nan = value.is_some_and(|value| value.affine.offset.is_nan());
            invalid_node_count += usize::from(role == NodeRole::Derived && is_nan);
            roots.extend(value);
        }
    }
    let graph = &lowerer.graph;
    invalid_node_count += graph.latent_nodes.iter().filter(|node| node.argument_error.is_some()).count();
    roots.extend(graph.latent_nodes.iter().map(|node| node.log_prior));
    roots.extend(graph.latent_nodes.iter().flat_map(|node| node.distribution.parents()));
    roots.extend(graph.observations.iter().map(|observation| exprs.expr(observation.log_density)));
    roots.extend(graph.constraints.iter().map(|constraint| constraint.indicator));
    roots.extend(graph.equalities.iter().map(|equality| equality.residual));
    exprs.format_listing(&roots).hash(&mut hasher);
    format!("{computed_data:?}").hash(&mut hasher);
    ReadingSummary { invalid_node_count, hash: hasher.finish() }
}
