//! What R-hat and ESS do not detect: undefined draws, and tails with no mean.

use essaim_statistics::estimate_tail_pareto_k;

use super::{collect_names, is_parameter};
use crate::problem::VariableGraph;
use crate::{Diagnostic, Fit};

/// Only an improper posterior has a 95% interval this wide.
const MAX_INTERVAL_WIDTH: f64 = 1e100;
/// A tail is examined only with this many draws, and this fraction of them beyond twice the 95% interval.
const MIN_DRAW_COUNT: usize = 400;
const MIN_OUTLIER_FRACTION: f64 = 0.003;
/// From a Pareto shape of 1/2 there is no variance, and from 1 no mean. Both limits allow for the estimates' noise.
const MIN_HEAVY_SHAPE: f64 = 0.7;
const MIN_NO_MEAN_SHAPE: f64 = 0.85;

#[derive(Debug, PartialEq)]
enum TailClass {
    Light,
    Heavy,
    NoMean,
}

pub(super) fn diagnose_tails(fit: &Fit) -> Vec<Diagnostic> {
    let [mut undefined, mut extreme, mut without_mean, mut heavy_tailed] = [const { Vec::new() }; 4];
    for (column, summary) in fit.summaries().iter().enumerate() {
        if summary.mean.is_nan() && summary.median.is_nan() {
            undefined.push(column);
        } else if summary.q97_5 - summary.q2_5 > MAX_INTERVAL_WIDTH && is_parameter(fit, column) {
            extreme.push(column);
        } else if fit.description().bounded_outputs.binary_search(&column).is_err() {
            match classify_column(fit, column) {
                TailClass::Light => {}
                // A distant minor mode or a plateau resembles a heavy tail, but the prior bounds it.
                TailClass::NoMean if has_light_tailed_prior(fit, column) => heavy_tailed.push(column),
                TailClass::NoMean => without_mean.push(column),
                TailClass::Heavy => heavy_tailed.push(column),
            }
        }
    }
    let mut diagnostics = Vec::new();
    if !undefined.is_empty() {
        diagnostics.push(Diagnostic::UndefinedDraws { parameters: collect_names(fit, undefined) });
    }
    if let Some(summary) = extreme.first().map(|&column| &fit.summaries()[column]) {
        let magnitude = summary.q97_5.abs().max(summary.q2_5.abs());
        diagnostics.push(Diagnostic::ExtremeDraws { parameters: collect_names(fit, extreme), magnitude });
    }
    let (parameters, derived) = partition_parameters(fit, without_mean);
    if !parameters.is_empty() {
        diagnostics.push(Diagnostic::NoMean { parameters: collect_names(fit, parameters) });
    }
    if !derived.is_empty() {
        diagnostics.push(Diagnostic::DerivedWithoutMean { parameters: collect_names(fit, derived) });
    }
    if !heavy_tailed.is_empty() {
        diagnostics.push(Diagnostic::HeavyTails { parameters: collect_names(fit, heavy_tailed) });
    }
    diagnostics
}

fn has_light_tailed_prior(fit: &Fit, column: usize) -> bool {
    fit.description().priors.iter().any(|(prior_column, prior)| *prior_column == column && prior.has_light_tails())
}

/// Separates the columns that the sampler explores from those that are computed or predicted from them.
fn partition_parameters(fit: &Fit, columns: Vec<usize>) -> (Vec<usize>, Vec<usize>) {
    let variables = &fit.description().variables;
    let has_observations = variables.iter().any(|variable| variable.observed > 0);
    let model = fit.model().filter(|_| has_observations && !columns.is_empty());
    let parents = model.map(|(model, _)| VariableGraph::new(model).find_stochastic_parents());
    columns.into_iter().partition(|&column| {
        let is_prediction =
            parents.as_ref().is_some_and(|parents| !parents.contains(fit.outputs()[column].variable.as_str()));
        is_parameter(fit, column) && !is_prediction
    })
}

fn classify_column(fit: &Fit, column: usize) -> TailClass {
    let (summary, values) = (&fit.summaries()[column], fit.draws().column(column));
    if !(summary.sd.is_finite() && summary.mean.is_finite()) {
        return TailClass::NoMean;
    }
    // Most columns have almost no draws at twice the radius of their 95% interval, and need no sorting.
    let radius = 2.0 * f64::max(summary.q97_5 - summary.median, summary.median - summary.q2_5);
    let is_outlier = |value: &f64| (value - summary.median).abs() > radius;
    let outlier_fraction: f64 = match fit.weights() {
        Some(weights) => {
            values.iter().zip(weights).filter(|(value, _)| is_outlier(value)).map(|(_, weight)| weight).sum()
        }
        None => values.iter().filter(|value| is_outlier(value)).count() as f64 / values.len() as f64,
    };
    let has_outliers = outlier_fraction > MIN_OUTLIER_FRACTION && radius > 0.0 && values.len() >= MIN_DRAW_COUNT;
    // A probability that is nearly always tiny looks heavy-tailed, but has a mean.
    if !has_outliers || values.iter().all(|value| value.abs() <= 1.0) {
        return TailClass::Light;
    }
    let Some([q1, q10, q90, q99]) = fit.column_sample(column).quantiles([0.01, 0.1, 0.9, 0.99]) else {
        return TailClass::Light;
    };
    let measure_radius = |lower: f64, upper: f64| f64::max(upper - summary.median, summary.median - lower);
    let quantile_shape = (measure_radius(q1, q99) / measure_radius(q10, q90)).log10();
    classify_tail(quantile_shape, || match fit.weights() {
        Some(weights) => {
            let weighted = values.iter().zip(weights).filter(|&(_, &weight)| weight > 0.0);
            let terms: Vec<f64> = weighted.map(|(value, weight)| weight * (value - summary.median)).collect();
            estimate_tail_pareto_k(&terms)
        }
        None => estimate_tail_pareto_k(values),
    })
}

/// Uses two estimates of the Pareto shape. Chains estimate moderate quantiles well, but only the extremes distinguish
/// an unbounded tail from one that a vague prior truncates.
fn classify_tail(quantile_shape: f64, estimate_extreme_shape: impl FnOnce() -> f64) -> TailClass {
    match quantile_shape {
        f64::INFINITY => TailClass::Light,
        MIN_NO_MEAN_SHAPE.. if estimate_extreme_shape() >= MIN_NO_MEAN_SHAPE => TailClass::NoMean,
        MIN_HEAVY_SHAPE.. => TailClass::Heavy,
        _ => TailClass::Light,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requires_both_shapes_to_report_no_mean() {
        assert_eq!(classify_tail(1.0, || 1.0), TailClass::NoMean);
        assert_eq!(classify_tail(1.0, || 0.2), TailClass::Heavy);
        assert_eq!(classify_tail(0.3, || 1.0), TailClass::Light);
        // A scalar that is nearly always one value has coinciding quantiles.
        assert_eq!(classify_tail(f64::INFINITY, || 1.0), TailClass::Light);
    }
}
