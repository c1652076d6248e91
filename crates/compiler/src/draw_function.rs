//! Log densities of a model as functions of a fit's stored draws, for reweighting those draws.

use essaim_data::Data;
use essaim_ir::{Expr, ExprGraph};
use essaim_syntax::{Diagnostic, File};
use rustc_hash::FxHashMap;

use crate::compiled_model::{Description, Output};
use crate::describe::{collect_variable_names, describe_model};
use crate::disambiguate::{choose_dialect, retry_with_mutual_bounds};
use crate::graph::ModelGraph;
use crate::lower::{Lowerer, LoweringOptions, PlateOptions, resolve_block, run_data_block};
use crate::options::CompileOptions;
use crate::outputs::OutputList;
use crate::pipeline::Pipeline;
use crate::shape::unravel_offset;
use crate::stored_draws::{
    ColumnBinder, DrawProgram, ElementKey, describe_log_density, identify_element, iter_likelihood_terms,
};
use crate::user_options::ResolvedOptions;

/// The latent elements that some data depend on, with the bounds of their priors where those are constant.
#[derive(Clone, Debug, Default)]
pub struct ParameterSet(FxHashMap<ElementKey, [Option<f64>; 2]>);

impl ParameterSet {
    /// Whether it has the first element of `site`.
    pub fn contains_site(&self, site: &ObservationSite) -> bool {
        self.0.contains_key(&site.first_element)
    }
}

/// The log densities that a [`DrawFunction`] computes.
#[derive(Clone, Copy)]
pub enum LogTerms<'a> {
    /// The log likelihood plus the log priors of the stored parameters.
    Joint,
    /// The log likelihood.
    Likelihood,
    /// The log likelihood of each group of indices into the observations, in the order that they are listed.
    Groups(&'a [Vec<usize>]),
    /// None: the function only lists the observations, and needs no draws.
    Observations,
}

/// What to compile.
#[derive(Clone, Copy)]
pub struct DrawRequest<'a> {
    /// What each column of the stored draws is.
    pub stored_outputs: &'a [Output],
    /// The elements to read from the draws. All others are drawn from their priors. `None` reads those that the data
    /// depend on.
    pub parameters: Option<&'a ParameterSet>,
    /// The first results. The monitors of the options follow, if it names any.
    pub terms: LogTerms<'a>,
}

/// Why stored draws cannot be used.
#[derive(Clone, Debug, PartialEq)]
pub enum DrawFunctionError {
    /// The draws lack elements of these variables.
    MissingDraws(Vec<String>),
    /// A clause that names the construct.
    Unsupported(String),
}

/// One observed relation instance.
#[derive(Clone, Debug)]
pub struct ObservationSite {
    /// The name of its first element.
    pub name: String,
    /// The name of its variable.
    pub variable: String,
    /// The offsets of its elements in that variable.
    pub offsets: Vec<usize>,
    first_element: ElementKey,
}

/// A compiled [`DrawRequest`].
pub struct DrawFunction {
    /// Computes the log densities, and then the monitors.
    pub program: DrawProgram,
    /// Computes only the monitors.
    pub monitor_program: DrawProgram,
    /// The elements that it reads from the stored draws.
    pub parameters: ParameterSet,
    /// Whether the data also depend on elements that it draws from their priors.
    pub has_drawn_parameters: bool,
    /// The model on these data.
    pub description: Description,
    /// Empty unless the terms are [`LogTerms::Observations`].
    pub observations: Vec<ObservationSite>,
}

/// Compiles `request` for a model on `data`. The outer error is one in the model or the data.
pub fn compile_draw_function(
    file: &File,
    data: &Data,
    options: &CompileOptions,
    request: DrawRequest,
) -> Result<Result<DrawFunction, DrawFunctionError>, Vec<Diagnostic>> {
    retry_with_mutual_bounds(file, data, options, |file| compile_request(file, data, options, request))
}

fn compile_request(
    file: &File,
    data: &Data,
    options: &CompileOptions,
    request: DrawRequest,
) -> Result<Result<DrawFunction, DrawFunctionError>, Vec<Diagnostic>> {
    let (exprs, dialect) = (ExprGraph::default(), choose_dialect(file, data, options)?.dialect);
    let (computed_data, _) = run_data_block(file, data, dialect, options)?;
    let mut resolved_model = resolve_block(file, &file.model, dialect)?;
    let resolved_options = ResolvedOptions::new(&mut resolved_model, options)?;
    let is_unrolled = matches!(request.terms, LogTerms::Groups(_) | LogTerms::Observations)
        || options.monitors.iter().any(|name| name == "deviance");
    let plates = (!is_unrolled).then_some(PlateOptions::AUTOMATIC);
    let lowering_options = LoweringOptions { plates, declared_dialect: options.dialect, ..LoweringOptions::default() };
    let mut lowerer = Lowerer::lower_block(&exprs, &resolved_model, data, &computed_data, lowering_options)?;
    let mut monitors = OutputList::default();
    if !options.monitors.is_empty() {
        monitors = OutputList::from_monitors(&exprs, &mut lowerer, &resolved_options.monitors, options)?;
    }
    let model = std::mem::take(&mut lowerer.graph);
    let graph = Pipeline::new(options, &resolved_model.names).prune_model(&exprs, &model);
    let description = describe_model(&lowerer, &graph, &[], &monitors.values, Vec::new());
    let mut binder = ColumnBinder::new(request.stored_outputs);
    let BoundNodes { parameters, log_priors, has_drawn_parameters } =
        match BoundNodes::new(&mut binder, &mut lowerer, &model, &graph.is_active, request) {
            Ok(nodes) => nodes,
            Err(error) => return Ok(Err(error)),
        };

    let get_density = |index: usize| exprs.expr(model.observations[index].log_density);
    let likelihood_terms = iter_likelihood_terms(&exprs, &model);
    let mut observations = Vec::new();
    let terms = match request.terms {
        LogTerms::Joint => vec![exprs.sum(likelihood_terms.chain(log_priors))],
        LogTerms::Likelihood => vec![exprs.sum(likelihood_terms)],
        LogTerms::Groups(groups) => {
            groups.iter().map(|group| exprs.sum(group.iter().copied().map(get_density))).collect()
        }
        LogTerms::Observations => {
            for observation in &model.observations {
                let (variable, offsets) = lowerer.locate_elements(observation.instance);
                let indices = unravel_offset(&lowerer.variables[variable].extents, offsets[0]);
                observations.push(ObservationSite {
                    name: essaim_target::format_element_name(&resolved_model.names[variable], &indices),
                    variable: resolved_model.names[variable].clone(),
                    first_element: identify_element(&lowerer, variable, offsets[0]),
                    offsets,
                });
            }
            Vec::new()
        }
    };
    let results = [&terms[..], &monitors.values[..]].concat();
    if !binder.find_unbound_inputs(&exprs, &results).is_empty() {
        return Ok(Err(DrawFunctionError::Unsupported(
            "a monitor depends on values that the draws do not hold".into(),
        )));
    }
    let term_outputs = (1..=terms.len()).map(|index| describe_log_density("log density", vec![index]));
    Ok(Ok(DrawFunction {
        program: binder.compile_program(&exprs, term_outputs.chain(monitors.metadata.clone()).collect(), &results),
        monitor_program: binder.compile_program(&exprs, monitors.metadata, &monitors.values),
        parameters,
        has_drawn_parameters,
        description,
        observations,
    }))
}

/// The outcome of giving each latent node either columns of the stored draws, or a draw from its prior.
#[derive(Default)]
struct BoundNodes<'t> {
    parameters: ParameterSet,
    /// Those of the stored nodes.
    log_priors: Vec<Expr<'t>>,
    has_drawn_parameters: bool,
}

impl<'t> BoundNodes<'t> {
    fn new(
        binder: &mut ColumnBinder,
        lowerer: &mut Lowerer<'_, 't>,
        model: &ModelGraph<'t>,
        is_active: &[bool],
        request: DrawRequest,
    ) -> Result<Self, DrawFunctionError> {
        if matches!(request.terms, LogTerms::Observations) {
            return Ok(Self::default());
        }
        if !model.equalities.is_empty() {
            return Err(DrawFunctionError::Unsupported("the model has an observed sum".into()));
        }
        let (mut nodes, mut missing_variables) = (Self::default(), Vec::new());
        for (node, &is_active) in model.latent_nodes.iter().zip(is_active) {
            let variable_name = &lowerer.model.names[node.variable];
            let reject = |clause: &str| Err(DrawFunctionError::Unsupported(format!("{variable_name} {clause}")));
            let elements: Vec<(ElementKey, usize, Expr)> = (node.offsets.iter().zip(&node.values))
                .filter(|(_, input)| input.node().is_some())
                .map(|(&offset, &input)| (identify_element(lowerer, node.variable, offset), offset, input))
                .collect();
            let is_stored = |key| request.parameters.map_or(is_active, |parameters| parameters.0.contains_key(key));
            if !elements.iter().any(|(key, ..)| is_stored(key)) {
                nodes.has_drawn_parameters |= is_active;
                if node.is_partly_observed || node.log_divisor.is_some() || !binder.bind_prior_draws(node) {
                    return reject("has new elements that cannot be drawn from their prior");
                }
                continue;
            }
            let bounds = node.distribution.bounds().map(Expr::value);
            for (key, offset, input) in elements {
                if request.parameters.is_some_and(|parameters| parameters.0.get(&key) != Some(&bounds)) {
                    return reject("can take other values than before");
                }
                if !lowerer.evaluate_element(node.variable, offset).is_some_and(|value| value.is_identical(input)) {
                    return reject("is not stored in the form that its prior takes");
                }
                if !binder.has_column(&key) {
                    missing_variables.push(node.variable);
                }
                nodes.parameters.0.insert(key, bounds);
            }
            binder.bind_stored_draws(lowerer, node);
            nodes.log_priors.push(node.log_prior);
        }
        if !missing_variables.is_empty() {
            return Err(DrawFunctionError::MissingDraws(collect_variable_names(lowerer, missing_variables)));
        }
        let has_fewer = request.parameters.is_some_and(|parameters| parameters.0.len() > nodes.parameters.0.len());
        if has_fewer && matches!(request.terms, LogTerms::Joint) {
            return Err(DrawFunctionError::Unsupported("some of the earlier parameters are no longer unknown".into()));
        }
        Ok(nodes)
    }
}
