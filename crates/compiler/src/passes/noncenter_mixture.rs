//! Selects for non-centring the scalars whose value determines a discrete parent, as in a spike-and-slab prior.
//!
//! Such a scalar is standardised by the location and scale of its prior, so that it moves when the parent changes.
//! Summing the parent out would not help, because no trajectory passes between the components of the mixture.

use essaim_ir::{AffineValue, Bindings, Expr};

use super::unused_scalars::find_unused_scalars;
use super::{FailureReason, PassContext, PassResult, Rewrite};
use crate::factor_graph::{FactorGraph, GaussianApproximation, Scalar};
use crate::initialize::estimate_maxima;

/// Two Gaussians have negligible overlap if their log precisions differ by this much.
const LOG_PRECISION_SEPARATION: f64 = 6.0;
/// They also have if their means differ by this many standard deviations of the wider one.
const MEAN_SEPARATION: f64 = 8.0;
/// A parent with more values is a count or a location, not a component label.
const MAX_COMPONENT_COUNT: f64 = 16.0;
const MAX_LABELS_PER_SCALAR: usize = 2;

/// Marks scalars for the `unconstrain` pass, which applies the change of variables.
pub fn select_noncentered<'t>(graph: &mut FactorGraph<'_, 't>, context: &mut PassContext<'_, 't>) -> PassResult {
    let mut result = PassResult::default();
    if !graph.branch_indicators.is_empty() {
        return result;
    }
    let labels = graph.select_sampled(|_, scalar| scalar.is_discrete && scalar.range_width() < MAX_COMPONENT_COUNT);
    let children = graph.select_sampled(|index, scalar| {
        !scalar.is_discrete && !scalar.is_pinned && graph.latent_node(index).is_hierarchical()
    });
    let log_priors: Vec<Expr> = children.iter().map(|&child| graph.latent_node(child).log_prior).collect();
    let scopes = graph.exprs.find_scopes(&log_priors, &graph.collect_inputs(&labels), MAX_LABELS_PER_SCALAR);
    let mut edges: Vec<(usize, GaussianApproximation, usize)> = Vec::new();
    for (&child, scope) in children.iter().zip(scopes) {
        match scope {
            None => result.record_failure(FailureReason::ScopeTooLarge, graph, &[child]),
            Some(scope) if scope.is_empty() => {}
            Some(scope) => match GaussianApproximation::from_prior(graph, child) {
                Some(prior) => edges.extend(scope.into_iter().map(|leaf| (child, prior, labels[leaf as usize]))),
                None => result.record_failure(FailureReason::NoGaussianApproximation, graph, &[child]),
            },
        }
    }
    if edges.is_empty() {
        return result;
    }
    // A child is selected if its minimum separation exceeds 1.
    let negated_separations: Vec<Expr> =
        edges.iter().map(|&(_, prior, label)| -measure_separation(prior, &graph.scalars[label])).collect();
    let maxima = estimate_maxima(graph, context.initial_values, &negated_separations, context.stream);
    let mut selected: Vec<usize> =
        edges.iter().zip(maxima).filter_map(|(&(child, ..), maximum)| (maximum < -1.0).then_some(child)).collect();
    if !selected.is_empty() {
        let has_pseudo_prior = find_pseudo_priors(graph, &labels);
        let rejected: Vec<usize> = selected.extract_if(.., |child| has_pseudo_prior[*child]).collect();
        result.record_failure(FailureReason::PseudoPrior, graph, &rejected);
    }
    // The change of variables reads the prior, so no discrete parent may be summed out.
    let parents = graph.find_prior_dependencies(&selected);
    for scalar in graph.scalars.iter_mut().filter(|scalar| scalar.is_discrete) {
        scalar.is_pinned |= parents.contains(scalar.input);
    }
    for &child in &selected {
        graph.scalars[child].is_noncentered = true;
    }
    result.record_rewrite(Rewrite::SelectForNoncentering, graph, &selected);
    result
}

/// For each scalar, whether the data do not depend on it when all `labels` take their first value, or their second, and
/// so on. Its prior there is meant to match its posterior elsewhere, and non-centring would separate the two.
fn find_pseudo_priors(graph: &FactorGraph, labels: &[usize]) -> Vec<bool> {
    let labels = labels.iter().map(|&label| &graph.scalars[label]);
    let max_width = labels.clone().map(Scalar::range_width).fold(0.0, f64::max);
    let mut has_pseudo_prior = vec![false; graph.scalars.len()];
    for offset in 0..=max_width as usize {
        let bind_label = |label: &Scalar| {
            let value = label.bounds[0].affine.offset + label.range_width().min(offset as f64);
            (label.input, AffineValue::constant(value))
        };
        let is_unused = find_unused_scalars(graph, &labels.clone().map(bind_label).collect());
        has_pseudo_prior.iter_mut().zip(is_unused).for_each(|(flag, is_unused)| *flag |= is_unused);
    }
    has_pseudo_prior
}

/// Exceeds 1 if two adjacent values of `label` give priors with negligible overlap.
fn measure_separation<'t>(prior: GaussianApproximation<'t>, label: &Scalar) -> Expr<'t> {
    let exprs = prior.mean.graph;
    let [min_value, max_value] = label.bounds.map(|bound| bound.affine.offset as i64);
    let select_component = |value: i64| {
        let bindings = Bindings::from_iter([(label.input, AffineValue::constant(value as f64))]);
        let parameters = exprs.substitute(&[prior.mean, prior.precision], &bindings);
        GaussianApproximation { mean: parameters[0], precision: parameters[1] }
    };
    let components: Vec<GaussianApproximation> = (min_value..=max_value).map(select_component).collect();
    let mut separation = exprs.constant(0.0);
    for [a, b] in components.array_windows() {
        let precision_separation = (a.precision.ln() - b.precision.ln()).abs() / LOG_PRECISION_SEPARATION;
        let mean_separation = (a.mean - b.mean).abs() * a.precision.min(b.precision).sqrt() / MEAN_SEPARATION;
        separation = separation.max(precision_separation).max(mean_separation);
    }
    separation
}
