//! Bayes factors and posterior model probabilities.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::estimate::Estimate;
use crate::weights::Weights;

/// The evidence of one model relative to the others.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ModelProbability {
    /// The log of its Bayes factor against the model of highest evidence: exactly 0 for that one, negative for the
    /// rest.
    pub log_bayes_factor: Estimate,
    /// Its posterior probability, under a uniform prior over the models.
    pub probability: Estimate,
}

/// Compares models by log evidences from independent runs. Errors of probabilities come from the delta method.
pub fn compare_evidence(log_evidences: &[Estimate]) -> Vec<ModelProbability> {
    let log_values: Vec<f64> = log_evidences.iter().map(|evidence| evidence.estimate).collect();
    let weights = Weights::from_logs(&log_values);
    // One undefined evidence makes every probability undefined.
    let is_defined = weights.ess() > 0.0 && !log_values.iter().any(|log| log.is_nan());
    let probabilities = weights.normalised();
    let best = (0..log_values.len())
        .fold(0, |best, model| if probabilities[model] > probabilities[best] { model } else { best });
    let compare_model = |(model, (evidence, &model_probability)): (usize, (&Estimate, &f64))| {
        let derivatives = probabilities
            .iter()
            .enumerate()
            .map(|(other, other_probability)| model_probability * (f64::from(other == model) - other_probability));
        let terms = zip(derivatives, log_evidences).filter(|&(derivative, _)| derivative != 0.0);
        let variance = terms.fold(0.0, |total, (derivative, evidence)| total + (derivative * evidence.se).powi(2));
        let probability = Estimate { estimate: model_probability, se: variance.sqrt() };
        ModelProbability {
            log_bayes_factor: if model == best && is_defined {
                Estimate { estimate: 0.0, se: 0.0 }
            } else {
                evidence.minus(log_evidences[best])
            },
            probability: if is_defined { probability } else { probability.times(f64::NAN) },
        }
    };
    zip(log_evidences, probabilities).enumerate().map(compare_model).collect()
}
