//! Prediction: the model of a fit on new data, evaluated at the fit's stored draws.
//!
//! A latent element keeps its draws if the fit's data depend on it, and it stands for the same thing under the new
//! data. The others, such as responses, effects of new groups and effects of replaced rows, are drawn forward.

mod axes;
mod fitted;
mod forward;
mod labels;
mod new_data;
mod roles;
mod summaries;

use essaim_data::Data;
use essaim_ir::ExprGraph;
use essaim_syntax::{Diagnostic, File, retain_relations};

pub use fitted::{FitInputs, JOINT_LOG_DENSITY};
pub use labels::find_label_sources;
pub use roles::{SuppliedParameter, find_supplied_parameters};

use crate::compiled_model::Description;
use crate::describe::describe_variable;
use crate::lower::{Lowerer, LoweringOptions, resolve_block, run_data_block};
use crate::options::CompileOptions;
use crate::outputs::OutputList;
use crate::stored_draws::DrawProgram;
use crate::user_options::ResolvedOptions;
use axes::{Axes, ExtentMap, is_range};
use fitted::FittedModel;
use forward::{ForwardProgram, ForwardSampler};
use new_data::{FittedData, MergedData};
use roles::Roles;
use summaries::SummaryFreezer;

/// A model on new data, ready to be evaluated at the draws of its fit.
pub struct CompiledPrediction {
    /// Computes the monitors.
    pub program: DrawProgram,
    /// The data of the fit, overwritten by the new data.
    pub data: Data,
    /// The variables, and notes on where their values come from.
    pub description: Description,
    /// Diagnostics that do not prevent the prediction.
    pub warnings: Vec<Diagnostic>,
}

impl FitInputs<'_> {
    /// Compiles the prediction of `monitors`, or else of the observed variables, at `new_data`.
    pub fn compile_prediction(
        self,
        new_data: &Data,
        monitors: &[String],
    ) -> Result<CompiledPrediction, Vec<Diagnostic>> {
        let new_data = new_data.recode_like(self.data);
        self.with_fitted_model(|fitted| self.predict_from(fitted, &new_data, monitors))
    }

    fn predict_from(
        self,
        mut fitted: FittedModel,
        new_data: &Data,
        monitors: &[String],
    ) -> Result<CompiledPrediction, Vec<Diagnostic>> {
        let (extents, observed, dialect) = (fitted.collect_extents(), fitted.find_observed_variables(), fitted.dialect);
        let (axes, roles) = (Axes::new(fitted.file, &extents), Roles::new(fitted.file));
        let responses: Vec<String> =
            observed.iter().filter(|name| !roles.parents.contains(name.as_str())).cloned().collect();
        let fitted_data =
            FittedData { data: self.data, axes: &axes, extents: &extents, observed: &observed, responses: &responses };
        let MergedData { data, changes, mut notes } =
            fitted_data.merge_new_data(new_data).map_err(|error| vec![error])?;

        let is_replaced_axis = |name: &str, axis: usize| {
            // A latent variable of a compound distribution, such as `y.state`, has the axes of its left side.
            let is_local = !roles.random_variables.contains(&name);
            let name = name.rsplit_once('.').filter(|_| is_local).map_or(name, |(owner, _)| owner);
            axes.find_axis_unit(name, axis).and_then(|unit| changes.get(&unit)).is_some_and(|change| change.is_replaced)
        };
        let mut estimated_elements = fitted.collect_estimated_elements();
        estimated_elements.retain(|(name, indices)| {
            !responses.contains(name) && !(0..indices.len()).any(|axis| is_replaced_axis(name, axis))
        });

        let computed_responses: Vec<&str> =
            responses.iter().map(String::as_str).filter(|&name| self.data.get(name).is_none()).collect();
        let mut file = remove_transformations(fitted.file, &computed_responses);
        let mut freezer = SummaryFreezer::new(&roles, &axes, &changes, |name| fitted.evaluate_constant_array(name));
        freezer.freeze_summaries(&mut file);
        let SummaryFreezer { copies: mut lowered_data, sources: summaries, .. } = freezer;
        lowered_data.merge(data.clone()).map_err(|error| vec![Diagnostic::error(error.to_string())])?;

        let monitors = if monitors.is_empty() { &observed } else { monitors };
        if monitors.is_empty() {
            return Err(vec![
                Diagnostic::error("the fit has no observed variable to predict")
                    .help("name the variables with --monitor"),
            ]);
        }
        let options = CompileOptions {
            dialect: self.options.dialect,
            monitors: monitors.to_vec(),
            seed: self.options.seed,
            ..CompileOptions::default()
        };
        let exprs = ExprGraph::default();
        let (computed_data, _) = run_data_block(&file, &lowered_data, dialect, &options)?;
        let mut model = resolve_block(&file, &file.model, dialect)?;
        let resolved_options = ResolvedOptions::new(&mut model, &options)?;
        let lowering_options = LoweringOptions { declared_dialect: options.dialect, ..LoweringOptions::default() };
        let mut lowerer = Lowerer::lower_block(&exprs, &model, &lowered_data, &computed_data, lowering_options)?;
        // The fit has reported the warnings about the model itself.
        lowerer.warnings.clear();
        let outputs = OutputList::from_monitors(&exprs, &mut lowerer, &resolved_options.monitors, &options)?;
        let mut sampler =
            ForwardSampler { exprs: &exprs, lowerer: &mut lowerer, estimated_elements: &estimated_elements };
        let ForwardProgram { program, stored_variables, drawn_variables } =
            sampler.compile_outputs(outputs, self.outputs).map_err(|error| vec![error])?;

        for (names, source) in [
            (&stored_variables, "taken from the fit"),
            (&drawn_variables, "drawn where they are new"),
            (&summaries, "kept at their values in the fit"),
        ] {
            notes.extend((!names.is_empty()).then(|| format!("{source}: {}", names.join(", "))));
        }
        let mut warnings = std::mem::take(&mut lowerer.warnings);
        let latent_variables = drawn_variables.iter().filter(|name| !observed.contains(name));
        warnings.extend(latent_variables.filter_map(|name| diagnose_restart(name, &roles, &extents, is_replaced_axis)));
        let unused_data: Vec<String> =
            data.names().filter(|&name| !extents.contains_key(name)).map(str::to_owned).collect();
        let unused_names: Vec<&str> = new_data.names().filter(|&name| !extents.contains_key(name)).collect();
        if !unused_names.is_empty() {
            warnings.push(Diagnostic::warning(format!(
                "the model does not use {} from the new data",
                unused_names.join(", ")
            )));
        }
        let variables =
            lowerer.defined_variables().into_iter().map(|variable| describe_variable(&lowerer, variable)).collect();
        let description = Description { variables, unused_data, prediction_notes: notes, ..Description::default() };
        Ok(CompiledPrediction { program, data, description, warnings })
    }
}

/// Removes the formulas that compute `responses` from other data, so that they can be predicted.
fn remove_transformations(file: &File, responses: &[&str]) -> File {
    let mut file = file.clone();
    let is_response = |relation: &essaim_syntax::Relation| responses.contains(&relation.target.name.text.as_str());
    retain_relations(&mut file.data, &mut |relation| !is_response(relation));
    retain_relations(&mut file.model, &mut |relation| relation.get_distribution().is_some() || !is_response(relation));
    file
}

/// Warns if a latent variable is correlated along replaced rows, since its new values then ignore the old ones.
fn diagnose_restart(
    name: &str,
    roles: &Roles,
    extents: &ExtentMap,
    is_replaced_axis: impl Fn(&str, usize) -> bool,
) -> Option<Diagnostic> {
    let relation =
        roles.relations.iter().map(|scoped| scoped.relation).rfind(|relation| relation.target.name.text == name)?;
    let mut replaced_axes = (0..extents.get(name)?.len()).filter(|&axis| is_replaced_axis(name, axis));
    let is_joint = |axis: usize| relation.target.indices.get(axis).is_none_or(is_range);
    let message = format!("{name} starts anew from its prior, because the new data replace the rows of the fit");
    replaced_axes.any(|axis| is_joint(axis) || roles.is_recurrent(name)).then(|| {
        Diagnostic::warning(message)
            .at(relation.span)
            .help("to continue it, give the rows of the fit followed by the new ones")
    })
}
