//! The compiler's entry point: resolution, lowering, the pass pipeline and code generation.

use std::borrow::Cow;
use std::ops::ControlFlow;

use std::sync::Mutex;

use essaim_data::Data;
use essaim_ir::monitor::{self, Event, Progress};
use essaim_ir::{Bindings, ExprGraph, Subgraph};
use essaim_math::Stream;
use essaim_syntax::{Diagnostic, File, retain_relations};
use essaim_target::MemoryBudget;

use crate::codegen::{CollapsedSampler, GeneratedQuantities, LazyTarget, Posterior, derive_conditionals};
use crate::compiled_model::CompiledModel;
use crate::describe::{describe_model, format_scalar_name};
use crate::dialect::Dialect;
use crate::disambiguate::{DialectChoice, choose_dialect, retry_with_mutual_bounds};
use crate::factor_graph::{FactorGraph, Parameterization};
use crate::heap::release_free_pages;
use crate::lower::{Lowerer, LoweringOptions, PlateOptions, resolve_block, run_data_block};
use crate::obstacles::describe_obstacles;
use crate::options::{CompileOptions, NodeTerms, OptimizationLevel, PlateMode};
use crate::outputs::OutputList;
use crate::passes::PassContext;
use crate::pipeline::{Pipeline, PipelineOutput};
use crate::user_options::{ResolvedOptions, resolve_initial_values};
use crate::validate::{diagnose_infeasibility, diagnose_unsolvable_equality, find_unused_data, validate_priors};

/// Separates the random stream of the passes from that of the data block, which has the same seed.
const PASS_SEED_SALT: u64 = 0x5eed;
/// A compilation with fewer events is too small to leave much free memory.
const MIN_LARGE_EVENT_COUNT: usize = 30;

/// Compiles a model on its data.
pub fn compile(file: &File, data: &Data, options: &CompileOptions) -> Result<CompiledModel, Vec<Diagnostic>> {
    compile_with_progress(file, data, options, &mut |_| ControlFlow::Continue(())).expect("the callback never cancels")
}

/// As [`compile`], and calls `progress_callback` every few milliseconds. Returns `None` if that cancels.
pub fn compile_with_progress(
    file: &File,
    data: &Data,
    options: &CompileOptions,
    progress_callback: &mut dyn FnMut(Progress) -> ControlFlow<()>,
) -> Option<Result<CompiledModel, Vec<Diagnostic>>> {
    let file = &remove_priors(file, &options.fixed);
    let mut progress = Progress { stage: "reading the model", completed_count: 0, planned_count: None };
    let (mut budget, mut shortage, mut event_count) = (MemoryBudget::default(), None, 0);
    let mut handle_event = |event: Event| {
        shortage = match event {
            Event::Poll => budget.check(0).err(),
            Event::Allocation(byte_count) => budget.check(byte_count).err(),
            Event::Progress(new_progress) => {
                progress = new_progress;
                return ControlFlow::Continue(());
            }
        };
        event_count += 1;
        if shortage.is_some() { ControlFlow::Break(()) } else { progress_callback(progress) }
    };
    let result = monitor::run_monitored(&mut handle_event, || {
        retry_with_mutual_bounds(file, data, options, |file| choose_dialect_and_compile(file, data, options))
    });
    if event_count >= MIN_LARGE_EVENT_COUNT {
        release_free_pages();
    }
    result.or_else(|| {
        let error = Diagnostic::error(format!("this model {}", shortage?));
        Some(Err(vec![error.help("shorten its longest loops, or run it with more memory")]))
    })
}

fn remove_priors<'f>(file: &'f File, variables: &[String]) -> Cow<'f, File> {
    let mut file = Cow::Borrowed(file);
    if !variables.is_empty() {
        retain_relations(&mut file.to_mut().model, &mut |relation| !variables.contains(&relation.target.name.text));
    }
    file
}

fn choose_dialect_and_compile(
    file: &File,
    data: &Data,
    options: &CompileOptions,
) -> Result<CompiledModel, Vec<Diagnostic>> {
    let DialectChoice { dialect, differs_from_jags, notes } = choose_dialect(file, data, options)?;
    // The inferred dialect may be the cause of an error.
    let append_notes = |errors: Vec<Diagnostic>| -> Vec<Diagnostic> {
        errors.into_iter().chain(notes.iter().map(Diagnostic::warning)).collect()
    };
    let mut compiled = compile_in_dialect(file, data, dialect, options).map_err(append_notes)?;
    compiled.description.dialect = differs_from_jags.then_some(dialect);
    compiled.description.dialect_notes = notes;
    Ok(compiled)
}

fn compile_in_dialect(
    file: &File,
    data: &Data,
    dialect: Dialect,
    options: &CompileOptions,
) -> Result<CompiledModel, Vec<Diagnostic>> {
    let exprs = ExprGraph::default();
    let (computed_data, data_block_inputs) = run_data_block(file, data, dialect, options)?;
    let mut resolved_model = resolve_block(file, &file.model, dialect)?;
    let resolved_options = ResolvedOptions::new(&mut resolved_model, options)?;
    let replicates = options.replicates || options.deviance || options.node_terms == NodeTerms::Penalty;
    let has_observation_outputs = replicates || options.pointwise || options.node_terms != NodeTerms::None;
    let lowering_options = LoweringOptions {
        replicates,
        prior_only: options.prior_only,
        plates: choose_plate_options(options).filter(|_| !has_observation_outputs),
        declared_dialect: options.dialect,
        is_data_block: false,
    };
    let mut lowerer = Lowerer::lower_block(&exprs, &resolved_model, data, &computed_data, lowering_options)?;
    let unused_data = find_unused_data(&mut lowerer, data, &data_block_inputs, options.prior_only)?;
    let mut outputs = OutputList::from_monitors(&exprs, &mut lowerer, &resolved_options.monitors, options)?;
    let pinned_inputs = Subgraph::from_nodes(&exprs, resolved_options.find_pinned_inputs(&mut lowerer)?);
    let model = std::mem::take(&mut lowerer.graph);

    monitor::set_progress("simplifying the model", 0, None);
    let mut pipeline = Pipeline::new(options, &resolved_model.names);
    pipeline.record_result("plates", std::mem::take(&mut lowerer.plate_result));
    let mut graph = pipeline.prune_model(&exprs, &model);
    validate_priors(&mut lowerer, &graph)?;
    pipeline
        .build_factors(&mut graph, pinned_inputs)
        .map_err(|equality| vec![diagnose_unsolvable_equality(&mut lowerer, equality)])?;
    let initial_values = resolve_initial_values(&mut lowerer, &graph, &options.inits)?;
    let mut stream = Stream::new(options.seed ^ PASS_SEED_SALT);
    let mut context = PassContext {
        initial_values: &initial_values,
        outputs: (!has_observation_outputs).then_some(&outputs.values[..]),
        stream: &mut stream,
        thread_count: options.thread_count,
    };
    pipeline.optimize_graph(&mut graph, &mut context);
    monitor::set_progress("compiling the density", 0, None);
    let PipelineOutput { parameterization, target } = pipeline.build_target(&graph, &mut context);
    if target.is_err() && model.has_plates {
        // Only an unrolled model can name the row that is impossible.
        return compile_in_dialect(
            file,
            data,
            dialect,
            &CompileOptions { plate_mode: PlateMode::Unrolled, ..options.clone() },
        );
    }
    let mut target = target.map_err(|point| {
        vec![diagnose_infeasibility(&mut lowerer, &graph, &parameterization, &point, &initial_values, &mut stream)]
    })?;

    let scalars = parameterization.coordinates.iter().map(|coordinate| coordinate.scalar);
    target.spec.coordinate_names = scalars.map(|scalar| format_scalar_name(&lowerer, &graph, scalar)).collect();
    target.spec.proposals = resolved_options.compile_proposals(&mut lowerer, &graph, &parameterization)?;
    if needs_conditionals(options, &graph, &parameterization) {
        target.spec.conditionals = derive_conditionals(&graph, &parameterization);
    }
    if options.optimization_level == OptimizationLevel::PreserveLatentVariables {
        target.spec.collapsed_labels = CollapsedSampler::new(&graph, &parameterization);
    }
    if let Some(sweep_cost) = estimate_unmarginalized_sweep_cost(options, &graph, &parameterization) {
        target.spec.space.unmarginalized_sweep_cost = Some(sweep_cost);
        target.spec.unmarginalized = Some(defer_unmarginalized(file, data, options));
    }

    let mut description = describe_model(&lowerer, &graph, &pipeline.reports, &outputs.values, unused_data);
    description.obstacles = describe_obstacles(&mut lowerer, &graph, &pipeline.reports);
    if options.pointwise {
        outputs.add_pointwise(&mut lowerer, &graph, &mut description);
    }
    if options.replicates {
        outputs.add_replicates(&lowerer, &model);
    }
    let penalty_groups = if options.deviance {
        outputs.add_deviance(&exprs, &model);
        vec![&model.replicates[..]]
    } else {
        outputs.add_node_terms(&exprs, &mut lowerer, &model, options.node_terms)
    };
    let definitions = [&graph.draws, &graph.solved_inputs, &parameterization.scalar_values];
    let bindings: Bindings = definitions.into_iter().flatten().map(|(&input, &value)| (input, value)).collect();
    let inputs = parameterization.collect_inputs();
    let OutputList { metadata, values, integrals } = outputs;
    let generated_quantities = GeneratedQuantities::new(&exprs, &inputs, &bindings, values, integrals, &penalty_groups);

    let warnings = std::mem::take(&mut lowerer.warnings);
    // These borrow `exprs`, which the target takes over.
    drop((lowerer, graph));
    drop(model);
    Ok(CompiledModel {
        target: Box::new(Posterior::new(exprs, target, generated_quantities)),
        outputs: metadata,
        description,
        pass_reports: pipeline.reports,
        warnings,
    })
}

fn choose_plate_options(options: &CompileOptions) -> Option<PlateOptions> {
    let mut plate_options = match options.plate_mode {
        _ if options.optimization_level == OptimizationLevel::AsWritten || options.prior_only => return None,
        PlateMode::Automatic => PlateOptions::AUTOMATIC,
        PlateMode::Forced => PlateOptions::FORCED,
        PlateMode::Unrolled => return None,
    };
    plate_options.requires_reduction = !options.allows_reparameterization();
    plate_options.needs_deviance = options.monitors.iter().any(|monitor| monitor == "deviance");
    Some(plate_options)
}

/// The cost of a Gibbs sweep of the model as written, if it has discrete variables and is small enough to unroll.
fn estimate_unmarginalized_sweep_cost(
    options: &CompileOptions,
    graph: &FactorGraph,
    parameterization: &Parameterization,
) -> Option<f64> {
    const COST_PER_RELATION: f64 = 60.0;
    const MAX_RELATION_COUNT: f64 = 200_000.0;
    let relation_count =
        (graph.scalars.len() + graph.model.observations.len()) as f64 + graph.model.templated_value_count;
    let is_candidate = options.optimization_level.allows_marginalization()
        && (graph.model.templated_value_count > 0.0 || graph.scalars.iter().any(|scalar| scalar.is_discrete))
        && !parameterization.coordinates.is_empty()
        // These rewrites exist because Gibbs steps cannot change the discrete variables.
        && graph.branch_indicators.is_empty()
        && !graph.scalars.iter().any(|scalar| scalar.is_noncentered)
        && relation_count <= MAX_RELATION_COUNT;
    is_candidate.then_some(COST_PER_RELATION * relation_count)
}

fn defer_unmarginalized(file: &File, data: &Data, options: &CompileOptions) -> LazyTarget {
    let (file, data) = (file.clone(), data.clone());
    let options = CompileOptions { optimization_level: OptimizationLevel::PreserveLatentVariables, ..options.clone() };
    LazyTarget::new(Box::new(move || Some(Mutex::new(compile(&file, &data, &options).ok()?.target))))
}

/// Whether a kernel may use full conditionals, and they are valid in these coordinates.
fn needs_conditionals(options: &CompileOptions, graph: &FactorGraph, parameterization: &Parameterization) -> bool {
    // A Gibbs update holds the other scalars fixed, but a non-centred child would move with its parent's coordinate.
    let is_centered = parameterization.whitened_count == 0
        && !graph.scalars.iter().any(|scalar| scalar.is_sampled && scalar.is_noncentered);
    let has_user_kernels = !options.optimization_level.allows_marginalization() || !options.pinned.is_empty();
    let has_discrete_coordinates = parameterization.continuous_count < parameterization.coordinates.len();
    is_centered && (has_user_kernels || has_discrete_coordinates)
}
