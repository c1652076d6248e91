//! The values that a model treats as observations.

use essaim_data::Data;
use essaim_ir::{Expr, ExprGraph};
use essaim_syntax::{Diagnostic, File};

use crate::disambiguate::{choose_dialect, retry_with_mutual_bounds};
use crate::lower::{Lowerer, LoweringOptions, NodeRole, resolve_block, run_data_block};
use crate::options::CompileOptions;

/// Returns the value of each observed element, including those that the `data` block or a formula computes.
pub fn collect_observed_values(
    file: &File,
    data: &Data,
    options: &CompileOptions,
) -> Result<Vec<f64>, Vec<Diagnostic>> {
    retry_with_mutual_bounds(file, data, options, |file| lower_observed_values(file, data, options))
}

fn lower_observed_values(file: &File, data: &Data, options: &CompileOptions) -> Result<Vec<f64>, Vec<Diagnostic>> {
    let exprs = ExprGraph::default();
    let dialect = choose_dialect(file, data, options)?.dialect;
    let (computed_data, _) = run_data_block(file, data, dialect, options)?;
    let model = resolve_block(file, &file.model, dialect)?;
    let lowering_options = LoweringOptions {
        prior_only: options.prior_only,
        declared_dialect: options.dialect,
        ..LoweringOptions::default()
    };
    let mut lowerer = Lowerer::lower_block(&exprs, &model, data, &computed_data, lowering_options)?;
    let mut values = Vec::new();
    for variable in lowerer.defined_variables() {
        for offset in 0..lowerer.variables[variable].extents.iter().product() {
            if lowerer.element_role(variable, offset) == NodeRole::Observed {
                values.extend(lowerer.evaluate_element(variable, offset).and_then(Expr::value));
            }
        }
    }
    Ok(values)
}
