//! The statistics of one round.

use essaim_math::{LANES, Lanes, Stream};
use essaim_statistics::Weights;
use essaim_target::Target;
use serde::{Deserialize, Serialize};

use super::filter_finite;
use super::sums::WeightSums;
use crate::Resampling;
use crate::particles::ParticleSet;

/// The size of the resample from which an adaptation round's means are estimated.
const RESAMPLED_GROUP_COUNT: usize = 8;

/// The statistics of one round.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    /// Whether its draws are retained in the result, and not used for adaptation only.
    pub kept: bool,
    /// The number of draws.
    pub particles: usize,
    /// Kish's effective sample size.
    pub ess: f64,
    /// The exponential of the weights' entropy, divided by their number.
    pub perplexity: f64,
    /// The Pareto shape of the largest weights, if it can be fitted.
    pub pareto_k: Option<f64>,
    /// The log evidence, if a weight is positive. A retained round pools all retained rounds up to itself.
    pub log_evidence: Option<f64>,
    /// Its standard error, which leaves out any mass in weights larger than those drawn.
    #[serde(default)]
    pub log_evidence_se: Option<f64>,
    /// The means of the first outputs, pooled in the same way.
    pub means: Vec<Option<f64>>,
}

impl Round {
    /// The statistics of a round that is not retained, without means.
    pub(crate) fn from_weights(weights: &Weights) -> Self {
        Self {
            kept: false,
            particles: weights.normalised().len(),
            ess: weights.ess(),
            perplexity: weights.perplexity(),
            pareto_k: filter_finite(weights.pareto_k()),
            log_evidence: filter_finite(weights.ln_mean()),
            log_evidence_se: filter_finite(weights.ln_mean_se()),
            means: Vec::new(),
        }
    }
}

/// Estimates the means of the first outputs from a small resample, which avoids computing outputs for every point.
pub(crate) fn estimate_output_means(
    target: &mut dyn Target,
    points: &ParticleSet,
    weights: &Weights,
    stream: &mut Stream,
) -> Vec<Option<f64>> {
    if weights.ess() == 0.0 {
        return Vec::new();
    }
    let indices = Resampling::Systematic.choose(weights.normalised(), RESAMPLED_GROUP_COUNT * LANES, stream);
    let resample = points.select_particles(&indices);
    let mut outputs = ParticleSet::zeros(target.space().output_count, RESAMPLED_GROUP_COUNT);
    for group in 0..RESAMPLED_GROUP_COUNT {
        target.write_outputs(resample.group(group), stream, outputs.group_mut(group));
    }
    WeightSums::new(&[Lanes::ZERO; RESAMPLED_GROUP_COUNT], &outputs).means()
}
