//! Compares a fit with the exact posterior, at the precision that the run was asked for, whatever it claims.

use super::case::Case;
use super::engine::Sample;
use super::oracle::Reference;
use super::statistics::{Moments, Shape, Statistic, TAIL_MASS};

/// The engine's default target.
const TARGET_ESS: f64 = 1000.0;
/// A normal error exceeds it with probability 2e-9, and 4,000 runs make about 40,000 comparisons.
const MAX_Z_SCORE: f64 = 6.0;
const RELATIVE_SD_TOLERANCE: f64 = 0.1;
const LOG_EVIDENCE_TOLERANCE: f64 = 0.005;
const MAX_LOG_EVIDENCE_SE: f64 = 0.1;

/// Returns a description of each error in the draws of `sample`.
pub fn find_posterior_errors(case: &Case, reference: &Reference, sample: &Sample) -> Vec<String> {
    let errors = reference.expectations.iter().filter_map(|(statistic, expected)| {
        let parameter = &case.parameters[statistic.axis];
        let coordinates = sample.columns[statistic.axis].iter().map(|&value| parameter.transform.apply(value));
        let [minimum, maximum] = parameter.transform.get_representable_range();
        let coordinates = coordinates.map(|coordinate| coordinate.clamp(minimum, maximum));
        let error = compare_moments(statistic, expected, coordinates, &sample.weights)?;
        let shape = match statistic.shape {
            Shape::Linear => "clamped",
            Shape::Arctangent { .. } => "arctangent",
            Shape::Logistic => "logistic",
        };
        Some(format!("{shape} {:?}({}) {error}", parameter.transform, parameter.name))
    });
    errors.collect()
}

fn compare_moments(
    statistic: &Statistic,
    expected: &Moments,
    coordinates: impl Iterator<Item = f64>,
    weights: &[f64],
) -> Option<String> {
    let [lower, upper] = statistic.range;
    if lower == upper {
        // Clamping leaves a constant, so test how often it applies.
        let is_outside = |x: f64| f64::from(x != lower);
        let fraction = Moments::from_weighted(coordinates.map(is_outside), weights).mean;
        let limit = 2.0 * TAIL_MASS + MAX_Z_SCORE * (2.0 * TAIL_MASS / TARGET_ESS).sqrt();
        return (fraction > limit).then(|| format!("differs from {lower} with probability {fraction:.3}"));
    }
    let actual = Moments::from_weighted(coordinates.map(|x| statistic.evaluate(x)), weights);
    let compute_margin = |variance: f64| MAX_Z_SCORE * (variance.max(0.0) / (4.0 * TARGET_ESS)).sqrt();
    // The second term is the sampling error of a standard deviation, which exceeds the first near a kurtosis of 3.
    let sd_tolerance =
        f64::max(RELATIVE_SD_TOLERANCE + compute_margin(actual.kurtosis - 3.0), compute_margin(actual.kurtosis - 1.0));
    let is_mean_right = (actual.mean - expected.mean).abs() <= MAX_Z_SCORE * expected.sd / TARGET_ESS.sqrt();
    let is_sd_right = (actual.sd - expected.sd).abs() <= sd_tolerance * expected.sd;
    (!is_mean_right || !is_sd_right).then(|| {
        format!(
            "has mean {:.5} and sd {:.3e}, expected {:.5} and {:.3e}",
            actual.mean, actual.sd, expected.mean, expected.sd
        )
    })
}

/// Returns a description of the error in the log evidence of `sample`, if there is one.
pub fn find_evidence_error(reference: &Reference, sample: &Sample) -> Option<String> {
    let expected = reference.log_evidence;
    let Some((estimate, se)) = sample.log_evidence else {
        return Some(format!("no log evidence, expected {expected:.4}"));
    };
    let is_right =
        se <= MAX_LOG_EVIDENCE_SE && (estimate - expected).abs() <= LOG_EVIDENCE_TOLERANCE + MAX_Z_SCORE * se;
    (!is_right).then(|| format!("log evidence is {estimate:.4} with se {se:.4}, expected {expected:.4}"))
}
