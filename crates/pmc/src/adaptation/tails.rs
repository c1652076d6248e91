//! Selects the weights of the radial layers, by minimizing the variance of the importance weights.

use std::iter::zip;

use essaim_math::{Lanes, columns};

use super::sample_history::WeightedSample;
use crate::Mixture;
use crate::mixture::{LAYER_COUNT, Responsibilities};

const ITERATION_COUNT: usize = 6;

/// Sets the layer weights, with floors of `min_weights` before normalization. Returns the predicted ESS per draw.
pub(super) fn optimize_layer_weights(
    mixture: &mut Mixture,
    sample: &WeightedSample,
    min_weights: [f64; LAYER_COUNT],
) -> f64 {
    let mut responsibilities = Responsibilities::new(mixture);
    let mut moment_terms = Vec::with_capacity(sample.points.group_count);
    let mut layer_responsibilities = Vec::with_capacity(sample.points.group_count);
    for group in 0..sample.points.group_count {
        let log_mixture = mixture.compute_responsibilities(sample.points.group(group), &mut responsibilities);
        let has_weight = Lanes::ZERO.simd_lt(sample.weights[group]);
        let log_ratio = sample.log_target[group] - log_mixture - sample.log_mean_weight;
        moment_terms.push(has_weight.select(log_ratio, Lanes::ZERO));
        layer_responsibilities.push(responsibilities.layers.map(|layer| has_weight.select(layer, Lanes::splat(1.0))));
    }
    columns::exp(&mut moment_terms);
    zip(&mut moment_terms, &sample.weights).for_each(|(term, &weight)| *term = *term * weight);

    // The second moment of the importance weights is convex in the layer weights, and these multiplicative steps
    // decrease it.
    let initial_weights = mixture.radial.layer_weights;
    let (mut weights, mut second_moment) = (initial_weights, f64::NAN);
    for _ in 0..ITERATION_COUNT {
        let ratios: [f64; LAYER_COUNT] = std::array::from_fn(|layer| weights[layer] / initial_weights[layer]);
        let mut layer_moments = [Lanes::ZERO; LAYER_COUNT];
        for (&moment_term, layers) in zip(&moment_terms, &layer_responsibilities) {
            let densities: [Lanes; LAYER_COUNT] = std::array::from_fn(|layer| layers[layer] * ratios[layer]);
            let density_sum = densities[0] + densities[1] + densities[2];
            let factor = moment_term / (density_sum * density_sum);
            zip(&mut layer_moments, densities).for_each(|(moment, density)| *moment = *moment + density * factor);
        }
        let layer_moments = layer_moments.map(Lanes::sum);
        second_moment = layer_moments.iter().sum();
        if !second_moment.is_normal() {
            return 0.0;
        }
        mixture.radial.layer_weights = weights;
        weights = std::array::from_fn(|layer| (layer_moments[layer] / second_moment).max(min_weights[layer]));
        let weight_sum: f64 = weights.iter().sum();
        weights = weights.map(|weight| weight / weight_sum);
    }
    second_moment.recip().min(1.0)
}
