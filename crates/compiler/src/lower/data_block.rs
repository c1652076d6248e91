//! The `data` block, which is evaluated once by forward sampling.

use essaim_data::{Array, Data};
use essaim_ir::{Bindings, Expr, ExprGraph};
use essaim_math::{Lanes, Stream};
use essaim_syntax::{Diagnostic, File};
use essaim_vm::{Interpreter, Program};

use super::prior_draws::bind_prior_draws;
use super::{Lowerer, LoweringOptions, resolve_block};
use crate::dialect::Dialect;
use crate::options::CompileOptions;

/// Returns the arrays that the block defines, and the names of all variables that it mentions.
pub fn run_data_block(
    file: &File,
    data: &Data,
    dialect: Dialect,
    options: &CompileOptions,
) -> Result<(Data, Vec<String>), Vec<Diagnostic>> {
    if file.data.is_empty() {
        return Ok((Data::default(), Vec::new()));
    }
    let exprs = ExprGraph::default();
    let model = resolve_block(file, &file.data, dialect)?;
    let empty_data = Data::default();
    let lowering_options =
        LoweringOptions { declared_dialect: options.dialect, is_data_block: true, ..LoweringOptions::default() };
    let mut lowerer = Lowerer::lower_block(&exprs, &model, data, &empty_data, lowering_options)?;
    let draws = bind_prior_draws(&lowerer).map_err(|error| vec![error])?;

    let variables = lowerer.defined_variables();
    let mut elements = Vec::new();
    for &variable in &variables {
        for offset in 0..lowerer.variables[variable].extents.iter().product() {
            elements.push(lowerer.evaluate_element(variable, offset).unwrap_or(exprs.constant(f64::NAN)));
        }
    }
    let mut values = sample_elements(&exprs, &elements, &draws, options.seed).into_iter();
    let mut computed_data = Data::default();
    for variable in variables {
        let extents = lowerer.variables[variable].extents.to_vec();
        let values = values.by_ref().take(extents.iter().product()).collect();
        computed_data.insert(&model.names[variable], Array { extents, values });
    }
    Ok((computed_data, model.names.clone()))
}

/// Evaluates `elements` for one joint realisation of `draws`.
fn sample_elements<'t>(exprs: &'t ExprGraph, elements: &[Expr<'t>], draws: &Bindings, seed: u64) -> Vec<f64> {
    let random_indices: Vec<usize> = (0..elements.len()).filter(|&index| elements[index].value().is_none()).collect();
    let random_elements: Vec<Expr> = random_indices.iter().map(|&index| elements[index]).collect();
    let outputs = exprs.substitute(&random_elements, draws);
    let mut samples = vec![Lanes::ZERO; outputs.len()];
    let mut interpreter = Interpreter::from(Program::new(exprs, &[], &outputs));
    interpreter.run_with_stream(&[], &mut Stream::new(!seed), &mut samples);

    let mut values: Vec<f64> = elements.iter().map(|element| element.affine.offset).collect();
    for (index, lanes) in random_indices.into_iter().zip(samples) {
        values[index] = lanes[0];
    }
    values
}
