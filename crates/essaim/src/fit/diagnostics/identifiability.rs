//! Parameters that the data do not identify, though the chains converged.

use std::iter::zip;
use std::ops::Range;

use essaim_math::matrix::Vector;
use essaim_statistics::Summary;

use super::{collect_names, compute_correlation, compute_mean, is_parameter, to_log_magnitudes};
use crate::linear_dependence::find_linear_dependence;
use crate::problem::VariableGraph;
use crate::{Diagnostic, Fit};

/// At most this many parameters are compared, on this many of their draws.
const MAX_COLUMN_COUNT: usize = 24;
const DRAW_COUNT: usize = 96;
/// The relative sd of a combination that is almost constant. An exactly constant one is a constraint of the model.
const COLLINEAR_RELATIVE_SD: Range<f64> = 1e-9..0.01;
const MIN_COLLINEAR_COEFFICIENT: f64 = 0.05;
/// A product is checked only for parameters whose sd exceeds this fraction of their mean.
const MIN_COEFFICIENT_OF_VARIATION: f64 = 0.5;
const PRODUCT_LOG_CORRELATION: Range<f64> = 0.997..1.0 - 1e-12;
/// Log odds beyond this are more than any data set can show.
const MAX_SUPPORTED_LOG_ODDS: f64 = 15.0;
const MIN_ONE_SIDED_QUANTILE_RATIO: f64 = 6.0;

/// Equally probable draws of one parameter.
struct Subsample {
    column: usize,
    values: Vec<f64>,
}

/// The first problem that is found.
pub(super) fn diagnose_identifiability(fit: &Fit) -> Option<Diagnostic> {
    detect_separation(fit).or_else(|| {
        let samples = subsample_parameters(fit)?;
        detect_label_switching(fit, &samples)
            .or_else(|| detect_collinearity(fit, &samples))
            .or_else(|| detect_product(fit, &samples))
    })
}

fn subsample_parameters(fit: &Fit) -> Option<Vec<Subsample>> {
    let draw_indices = fit.subsample_draws(DRAW_COUNT);
    // Chains that hardly move repeat their draws, and a few points always lie on some plane.
    (draw_indices.len() == DRAW_COUNT && fit.smallest_ess() >= DRAW_COUNT as f64).then_some(())?;
    let is_continuous = |&column: &usize| !fit.outputs()[column].whole && fit.summaries()[column].sd.is_normal();
    let candidates = (0..fit.summaries().len()).filter(is_continuous).take(4 * MAX_COLUMN_COUNT);
    let columns = candidates.filter(|&column| is_parameter(fit, column)).take(MAX_COLUMN_COUNT);
    let select_values = |column| draw_indices.iter().map(|&index| fit.draws().column(column)[index]).collect();
    Some(columns.map(|column| Subsample { column, values: select_values(column) }).collect())
}

fn iter_pairs<T>(items: &[T]) -> impl Iterator<Item = (&T, &T)> {
    items.iter().enumerate().flat_map(|(index, first)| items[index + 1..].iter().map(move |second| (first, second)))
}

fn detect_label_switching(fit: &Fit, samples: &[Subsample]) -> Option<Diagnostic> {
    let variable_of = |sample: &Subsample| &fit.outputs()[sample.column].variable;
    let (first, second) = iter_pairs(samples).find(|(first, second)| {
        variable_of(first) == variable_of(second) && is_switching(&first.values, &second.values)
            // The coordinates of a density share a name, whether or not they are components.
            && (fit.model().is_some() || are_exchangeable(&first.values, &second.values))
    })?;
    Some(Diagnostic::LabelSwitching { parameters: collect_names(fit, [first.column, second.column]) })
}

/// Whether either series is often the larger, and yet they are never close.
fn is_switching(first: &[f64], second: &[f64]) -> bool {
    let greater_count = zip(first, second).filter(|(x, y)| x > y).count();
    if !(DRAW_COUNT / 4..3 * DRAW_COUNT / 4).contains(&greater_count) {
        return false;
    }
    let mut distances: Vec<f64> = zip(first, second).map(|(x, y)| (x - y).abs()).collect();
    let (lower_half, &mut median, _) = distances.select_nth_unstable_by(DRAW_COUNT / 2, f64::total_cmp);
    // Between independent normals, a quarter of all distances are below half their median.
    lower_half.iter().filter(|&&distance| distance < 0.5 * median).count() <= DRAW_COUNT / 24
}

/// Whether two switching series have about the same mean while each is the larger, and again while each is the smaller.
fn are_exchangeable(first: &[f64], second: &[f64]) -> bool {
    const MAX_RELATIVE_DIFFERENCE: f64 = 0.25;

    let compute_means = |larger: &[f64], smaller: &[f64]| {
        let (highs, lows): (Vec<f64>, Vec<f64>) =
            zip(larger, smaller).filter(|(x, y)| x > y).map(|(x, y)| (*x, *y)).unzip();
        [compute_mean(&highs), compute_mean(&lows)]
    };
    let ([high, low], [other_high, other_low]) = (compute_means(first, second), compute_means(second, first));
    (high - other_high).abs().max((low - other_low).abs()) < MAX_RELATIVE_DIFFERENCE * (high - low)
}

fn detect_collinearity(fit: &Fit, samples: &[Subsample]) -> Option<Diagnostic> {
    let standardize = |sample: &Subsample| {
        let values = Vector::from_column_slice(&sample.values);
        values.add_scalar(-values.mean()).normalize()
    };
    let coefficients = find_linear_dependence(samples.iter().map(standardize), COLLINEAR_RELATIVE_SD)?;
    let involved = zip(samples, &coefficients).filter(|(_, coefficient)| coefficient.abs() > MIN_COLLINEAR_COEFFICIENT);
    Some(Diagnostic::Collinear { parameters: collect_names(fit, involved.map(|(sample, _)| sample.column)) })
}

/// Two parameters that vary widely while their product or their ratio is almost constant.
fn detect_product(fit: &Fit, samples: &[Subsample]) -> Option<Diagnostic> {
    let is_diffuse = |sample: &&Subsample| {
        let summary = &fit.summaries()[sample.column];
        summary.sd > MIN_COEFFICIENT_OF_VARIATION * summary.mean.abs()
    };
    let to_log_scale = |sample: &Subsample| Subsample { values: to_log_magnitudes(&sample.values), ..*sample };
    let log_samples: Vec<Subsample> = samples.iter().filter(is_diffuse).map(to_log_scale).collect();
    let (first, second) = iter_pairs(&log_samples).find(|(first, second)| {
        PRODUCT_LOG_CORRELATION.contains(&compute_correlation(&first.values, &second.values).abs())
    })?;
    Some(Diagnostic::ProductIdentified { parameters: collect_names(fit, [first.column, second.column]) })
}

/// Coefficients of a probability that the data bound on one side only, so that each is half of its prior.
fn detect_separation(fit: &Fit) -> Option<Diagnostic> {
    let mut columns: Vec<usize> = (0..fit.summaries().len()).collect();
    columns.retain(|&column| {
        is_one_sided(&fit.summaries()[column]) && !fit.outputs()[column].whole && is_parameter(fit, column)
    });
    let (model, _) = fit.model().filter(|_| !columns.is_empty() && !fit.options().prior_only)?;
    let coefficients = VariableGraph::new(model).find_link_coefficients();
    columns.retain(|&column| coefficients.contains(fit.outputs()[column].variable.as_str()));
    (!columns.is_empty()).then(|| Diagnostic::Separation { parameters: collect_names(fit, columns) })
}

fn is_one_sided(summary: &Summary) -> bool {
    let [inner_quantile, outer_quantile] =
        if summary.median > 0.0 { [summary.q2_5, summary.q97_5] } else { [-summary.q97_5, -summary.q2_5] };
    inner_quantile > 0.0
        && outer_quantile > MAX_SUPPORTED_LOG_ODDS
        && outer_quantile > MIN_ONE_SIDED_QUANTILE_RATIO * inner_quantile
}

#[cfg(test)]
mod tests {
    use essaim_math::Stream;

    use super::*;

    #[test]
    fn distinguishes_switching_from_overlapping_draws() {
        let mut stream = Stream::new(1);
        let [first, second] = [(); 2].map(|()| Vec::from_iter((0..DRAW_COUNT).map(|_| stream.normal())));
        assert!(!is_switching(&first, &second));
        let switching: Vec<f64> = zip(&first, &second).map(|(x, y)| x + 10.0 * y.signum()).collect();
        assert!(is_switching(&first, &switching));
        assert!(!are_exchangeable(&first, &switching));
        assert!(are_exchangeable(&switching, &Vec::from_iter(switching.iter().map(|x| -x))));
    }
}
