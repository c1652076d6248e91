//! The order of the passes, and the driver that runs them, verifies their results and collects their reports.
//!
//! There are three stages: construction of the factor graph, [`FACTOR_GRAPH_PASSES`], and the choice of coordinates.

use essaim_ir::{ExprGraph, Subgraph};
use essaim_math::Lanes;

use crate::codegen::{InitializedTarget, estimate_counts};
use crate::factor_graph::{FactorGraph, Parameterization};
use crate::graph::ModelGraph;
use crate::options::CompileOptions;
use crate::options::OptimizationLevel::{AsWritten, Full, PreserveLatentVariables, PreserveParameters};
use crate::passes::expand_labels::expand_labels;
use crate::passes::expand_priors::expand_priors;
use crate::passes::joint_density::{self, UnsolvableEquality};
use crate::passes::{
    CoordinatePassFn, FailureReason, PassContext, PassFn, PassOutcome, PassReport, PassResult, align_branches,
    compress, dense_fields, marginalize_censored, marginalize_chains, marginalize_conjugate, marginalize_counts,
    marginalize_gaussian, marginalize_thresholds, noncenter_mixture, prune, reduce_lattice, unconstrain,
    variable_elimination, whiten,
};
use Precondition::{ClosedForms, Compression, DiscreteScalars, Marginalization, Reparameterization, SampledLabels};

/// A model with at most this many parameters, none of them hierarchical, is an example of the method that the user
/// named, so `PreserveParameters` leaves them sampled.
const MAX_SMALL_MODEL_DIMENSION: usize = 4;

/// A condition for running a pass. It is evaluated once, before the first of [`FACTOR_GRAPH_PASSES`].
#[derive(Clone, Copy)]
enum Precondition {
    Compression,
    Marginalization,
    /// Continuous scalars may be marginalised.
    ClosedForms,
    /// No user-defined kernel or proposal depends on the parameterisation.
    Reparameterization,
    /// The model has a sampled discrete scalar.
    DiscreteScalars,
    /// Every latent variable is sampled, but the density may be rewritten.
    SampledLabels,
}

struct Pass {
    name: &'static str,
    /// The first unmet precondition determines the outcome of a skipped pass.
    preconditions: &'static [Precondition],
    run: PassFn,
}

/// The passes over the factor graph, in order.
const FACTOR_GRAPH_PASSES: &[Pass] = &[
    Pass {
        name: "marginalize_chains",
        preconditions: &[Marginalization, DiscreteScalars],
        run: marginalize_chains::marginalize_chains,
    },
    Pass {
        name: "marginalize_thresholds",
        preconditions: &[ClosedForms],
        run: marginalize_thresholds::marginalize_thresholds,
    },
    Pass {
        name: "marginalize_unbounded_shapes",
        preconditions: &[ClosedForms],
        run: marginalize_conjugate::marginalize_unbounded_shapes,
    },
    Pass { name: "expand_priors", preconditions: &[Reparameterization], run: expand_priors },
    Pass { name: "marginalize_dense_fields", preconditions: &[ClosedForms], run: dense_fields::marginalize_fields },
    Pass { name: "unroll_replicates", preconditions: &[Compression], run: dense_fields::unroll_replicates },
    Pass { name: "compress", preconditions: &[Compression], run: compress::compress_factors },
    // The children of one discrete scalar go first, because summing that scalar out would hide their closed form.
    Pass {
        name: "marginalize_local_gaussian",
        preconditions: &[ClosedForms, DiscreteScalars],
        run: marginalize_gaussian::marginalize_local_blocks,
    },
    Pass {
        name: "marginalize_local_conjugate",
        preconditions: &[ClosedForms, DiscreteScalars],
        run: marginalize_conjugate::marginalize_local_variables,
    },
    Pass {
        name: "select_branches",
        preconditions: &[Reparameterization, DiscreteScalars],
        run: align_branches::select_branches,
    },
    Pass {
        name: "noncenter_mixture",
        preconditions: &[Reparameterization, DiscreteScalars],
        run: noncenter_mixture::select_noncentered,
    },
    Pass {
        name: "marginalize_counts",
        preconditions: &[Marginalization, DiscreteScalars],
        run: marginalize_counts::marginalize_counts,
    },
    Pass {
        name: "variable_elimination",
        preconditions: &[Marginalization, DiscreteScalars],
        run: variable_elimination::eliminate_discrete,
    },
    Pass { name: "recompress", preconditions: &[Marginalization, DiscreteScalars], run: compress::compress_factors },
    Pass {
        name: "marginalize_gaussian",
        preconditions: &[ClosedForms],
        run: marginalize_gaussian::marginalize_all_blocks,
    },
    Pass {
        name: "marginalize_conjugate",
        preconditions: &[ClosedForms],
        run: marginalize_conjugate::marginalize_global_variables,
    },
    Pass { name: "expand_labels", preconditions: &[DiscreteScalars, SampledLabels], run: expand_labels },
];

/// The result of the last stage. If there is no feasible point, `target` is the best point of each lane.
pub struct PipelineOutput<'t> {
    pub parameterization: Parameterization<'t>,
    pub target: Result<InitializedTarget, Vec<Lanes>>,
}

pub struct Pipeline<'a> {
    options: &'a CompileOptions,
    /// Indexed by variable.
    variable_names: &'a [String],
    pub reports: Vec<PassReport>,
}

impl<'a> Pipeline<'a> {
    pub fn new(options: &'a CompileOptions, variable_names: &'a [String]) -> Self {
        Self { options, variable_names, reports: Vec::new() }
    }

    /// Returns a graph with the scalars that the data depend on, and no factors yet.
    pub fn prune_model<'m, 't>(&mut self, exprs: &'t ExprGraph, model: &'m ModelGraph<'t>) -> FactorGraph<'m, 't> {
        let mut graph = FactorGraph::new(exprs, model);
        let result = prune::prune_latent_nodes(&mut graph);
        self.finish_pass("prune", result, &graph);
        graph
    }

    /// Pins the scalars in `pinned_inputs`, and adds the factors to `graph`.
    pub fn build_factors(
        &mut self,
        graph: &mut FactorGraph,
        pinned_inputs: Subgraph,
    ) -> Result<(), UnsolvableEquality> {
        for scalar in &mut graph.scalars {
            scalar.is_pinned = pinned_inputs.contains(scalar.input);
        }
        drop(pinned_inputs);
        let allows_marginalization = self.options.optimization_level.allows_marginalization();
        let (factors, result) = marginalize_censored::marginalize_censored(graph, allows_marginalization);
        self.finish_pass("marginalize_censored", result, graph);
        let result = joint_density::build_joint_density(graph, factors, allows_marginalization)?;
        self.finish_pass("joint_density", result, graph);
        Ok(())
    }

    /// Runs [`FACTOR_GRAPH_PASSES`].
    pub fn optimize_graph<'t>(&mut self, graph: &mut FactorGraph<'_, 't>, context: &mut PassContext<'_, 't>) {
        let (options, level) = (self.options, self.options.optimization_level);
        let continuous = graph.select_sampled(|_, scalar| !scalar.is_discrete);
        let is_small_model = continuous.len() <= MAX_SMALL_MODEL_DIMENSION
            && continuous.iter().all(|&scalar| !graph.latent_node(scalar).is_hierarchical());
        let has_discrete_scalars = graph.scalars.iter().any(|scalar| scalar.is_sampled && scalar.is_discrete);
        let is_met = |precondition: Precondition| match precondition {
            Compression => level != AsWritten,
            Marginalization => level.allows_marginalization(),
            ClosedForms => level == Full || (level == PreserveParameters && !is_small_model),
            Reparameterization => options.allows_reparameterization(),
            DiscreteScalars => has_discrete_scalars,
            SampledLabels => level == PreserveLatentVariables,
        };
        for pass in FACTOR_GRAPH_PASSES {
            match pass.preconditions.iter().find(|&&precondition| !is_met(precondition)) {
                Some(DiscreteScalars) => self.record_result(pass.name, PassOutcome::NoCandidates.into()),
                Some(_) => self.record_result(pass.name, PassOutcome::Disabled.into()),
                None => {
                    let result = (pass.run)(graph, context);
                    self.finish_pass(pass.name, result, graph);
                }
            }
        }
    }

    /// Chooses the coordinates, compiles the density, and searches for a feasible point.
    pub fn build_target<'t>(
        &mut self,
        graph: &FactorGraph<'_, 't>,
        context: &mut PassContext<'_, 't>,
    ) -> PipelineOutput<'t> {
        let (mut parameterization, result) = unconstrain::unconstrain_scalars(graph);
        verify_pass("unconstrain", graph, Some(&parameterization));
        self.record_result("unconstrain", result);
        let estimates = estimate_counts(graph, &parameterization, context.initial_values, context.stream);
        let initial_values = estimates.as_deref().unwrap_or(context.initial_values);
        let context = &mut PassContext { initial_values, stream: context.stream, ..*context };
        let first_report_index = self.reports.len();
        let allows_whitening =
            self.options.optimization_level.allows_marginalization() && self.options.pinned.is_empty();
        let coordinate_passes: [(&str, bool, CoordinatePassFn); _] = [
            ("align_branches", self.options.allows_reparameterization(), align_branches::align_branches),
            ("reduce_lattice", self.options.allows_reparameterization(), reduce_lattice::reduce_lattices),
            ("whiten", allows_whitening && graph.branch_indicators.is_empty(), whiten::whiten_effects),
            (
                "whiten_dense_fields",
                self.options.allows_reparameterization() && graph.branch_indicators.is_empty(),
                dense_fields::whiten_fields,
            ),
        ];
        for (name, is_enabled, run) in coordinate_passes {
            let result =
                if is_enabled { run(graph, &mut parameterization, context) } else { PassOutcome::Disabled.into() };
            verify_pass(name, graph, Some(&parameterization));
            self.record_result(name, result);
        }

        let is_optimized = self.options.optimization_level != AsWritten;
        let mut initialize_target = |parameterization: &Parameterization<'t>| {
            InitializedTarget::new(graph, parameterization, is_optimized, context.initial_values, context.stream)
        };
        let mut target = initialize_target(&parameterization);
        // On an improper posterior the mode search diverges, and can centre the effects where no point is feasible.
        let is_applied = |report: &PassReport| matches!(report.outcome, PassOutcome::Applied(_));
        let reports = &mut self.reports[first_report_index..];
        if target.is_err() && reports.iter().any(is_applied) {
            for report in reports.iter_mut().filter(|report| is_applied(report)) {
                report.outcome = PassOutcome::Failed(FailureReason::NoFeasibleInitialPoint);
            }
            (parameterization, _) = unconstrain::unconstrain_scalars(graph);
            target = initialize_target(&parameterization);
        }
        PipelineOutput { parameterization, target }
    }

    fn finish_pass(&mut self, pass: &'static str, result: PassResult, graph: &FactorGraph) {
        verify_pass(pass, graph, None);
        self.record_result(pass, result);
    }

    pub fn record_result(&mut self, pass: &'static str, result: PassResult) {
        self.reports.extend(result.into_reports(pass, self.variable_names));
    }
}

/// In debug builds, panics if `pass` violated an invariant.
fn verify_pass<'t>(pass: &str, graph: &FactorGraph<'_, 't>, parameterization: Option<&Parameterization<'t>>) {
    if !cfg!(debug_assertions) {
        return;
    }
    if let Err(error) = graph.exprs.verify() {
        panic!("invalid expression graph after the pass {pass}: {error}");
    }
    let verification = match parameterization {
        Some(parameterization) => parameterization.verify(graph),
        None => graph.verify(),
    };
    if let Err(violation) = verification {
        panic!("invalid factor graph after the pass {pass}: {violation}");
    }
}
