//! The distribution of one residual: a mixture of normals, fitted by EM to a quantile histogram.

use std::f64::consts::PI;
use std::iter::zip;

use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{LANES, Lanes, Mask, Stream};
use serde::{Deserialize, Serialize};

use crate::log_space::add_log_terms;
use crate::particles::flatten_groups;
use crate::resampling::draw_index;

/// The log likelihood that each parameter must add. Twice Akaike's, since resampled points are correlated.
pub(super) const PARAMETER_PENALTY: f64 = 2.0;
const PARAMETERS_PER_COMPONENT: f64 = 3.0;
const MAX_FITTED_COMPONENT_COUNT: usize = 6;
/// Selection stops after this many consecutive sizes that fit no better.
const MAX_REJECTED_SIZE_COUNT: usize = 2;
const BIN_GROUP_COUNT: usize = 6;
const EM_ITERATION_COUNT: usize = 16;
/// Keeps a component from collapsing onto the copies of one particle.
const MIN_VARIANCE: f64 = 1e-3;
/// The standard deviation of the component that bounds the weights in the tails.
const DEFENSIVE_STD_DEV: f64 = 2.5;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct NormalComponent {
    weight: f64,
    mean: f64,
    std_dev: f64,
    log_normalizer: f64,
}

impl NormalComponent {
    fn new(weight: f64, mean: f64, variance: f64) -> Self {
        let (weight, std_dev) = (weight.max(f64::MIN_POSITIVE), variance.max(MIN_VARIANCE).sqrt());
        Self { weight, mean, std_dev, log_normalizer: (weight / std_dev).ln() - LN_SQRT_2PI }
    }

    /// The expected log of its term, for values with the given means and `variances`.
    fn evaluate_term(&self, means: Lanes, variances: Lanes) -> Lanes {
        let offsets = means - self.mean;
        (offsets * offsets + variances) * (-0.5 / (self.std_dev * self.std_dev)) + self.log_normalizer
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ResidualDistribution {
    components: Vec<NormalComponent>,
}

impl ResidualDistribution {
    /// Fits standardized `values`. Also returns the penalized mean log likelihood.
    pub fn fit(values: &[Lanes], ess: f64) -> (Self, f64) {
        let mut best = (vec![NormalComponent::new(1.0, 0.0, 1.0)], -0.5 - LN_SQRT_2PI);
        if estimate_nonnormality(values) * ess > PARAMETER_PENALTY * PARAMETERS_PER_COMPONENT {
            let histogram = Histogram::new(values);
            for component_count in 2..=MAX_FITTED_COMPONENT_COUNT {
                let (components, log_likelihood) = histogram.fit_components(component_count);
                let penalty = PARAMETER_PENALTY * PARAMETERS_PER_COMPONENT * (component_count - 1) as f64;
                if log_likelihood - penalty / ess > best.1 {
                    best = (components, log_likelihood - penalty / ess);
                } else if component_count >= best.0.len() + MAX_REJECTED_SIZE_COUNT {
                    break;
                }
            }
        }
        (Self { components: best.0 }, best.1)
    }

    /// Adds a wide component of the given `weight`. It must be called at most once.
    pub fn add_defensive_component(&mut self, weight: f64) {
        for normal in &mut self.components {
            *normal = NormalComponent::new(normal.weight * (1.0 - weight), normal.mean, normal.std_dev.powi(2));
        }
        self.components.push(NormalComponent::new(weight, 0.0, DEFENSIVE_STD_DEV * DEFENSIVE_STD_DEV));
    }

    /// Returns the log density, and multiples of the components' responsibilities.
    pub fn evaluate_components(&self, values: Lanes) -> (Lanes, [Lanes; MAX_FITTED_COMPONENT_COUNT + 1]) {
        let mut terms = [Lanes::ZERO; MAX_FITTED_COMPONENT_COUNT + 1];
        zip(&mut terms, &self.components).for_each(|(term, normal)| *term = normal.evaluate_term(values, Lanes::ZERO));
        (add_log_terms(&mut terms[..self.components.len()]), terms)
    }

    pub fn draw_variate(&self, stream: &mut Stream) -> f64 {
        let component = self.components[draw_index(self.components.iter().map(|normal| normal.weight), stream)];
        component.mean + component.std_dev * stream.normal()
    }

    /// Draws the component of each of `lanes`, and makes an autoregressive step within it.
    pub fn move_values(&self, values: &mut Lanes, lanes: Mask, step_size: f64, stream: &mut Stream) {
        let responsibilities = &self.evaluate_components(*values).1[..self.components.len()];
        let correlation = (1.0 - step_size * step_size).sqrt();
        for lane in lanes.lanes() {
            let NormalComponent { mean, std_dev, .. } =
                self.components[draw_index(responsibilities.iter().map(|term| term[lane]), stream)];
            values[lane] = mean + correlation * (values[lane] - mean) + step_size * std_dev * stream.normal();
        }
    }
}

/// Approximates the Kullback-Leibler divergence of standardized `values` from a normal, by their skewness and kurtosis.
fn estimate_nonnormality(values: &[Lanes]) -> f64 {
    let sums = values.iter().fold([Lanes::ZERO; 2], |[cubes, fourth_powers], &value| {
        [cubes + value * value * value, fourth_powers + (value * value) * (value * value)]
    });
    let [skewness, kurtosis] = sums.map(|sum| sum.sum() / (LANES * values.len()) as f64);
    skewness.powi(2) / 12.0 + (kurtosis - 3.0).powi(2) / 48.0
}

/// The mass and the moments of bins near quantiles, which are finer in the tails.
#[derive(Default)]
struct Histogram {
    masses: [Lanes; BIN_GROUP_COUNT],
    means: [Lanes; BIN_GROUP_COUNT],
    variances: [Lanes; BIN_GROUP_COUNT],
}

impl Histogram {
    const BIN_COUNT: usize = LANES * BIN_GROUP_COUNT;

    fn new(values: &[Lanes]) -> Self {
        let mut sorted = flatten_groups(values);
        sorted.sort_unstable_by(f64::total_cmp);
        let get_rank = |bin: f64| {
            let probability = 0.5 - 0.5 * (PI * bin / Self::BIN_COUNT as f64).cos();
            (probability * sorted.len() as f64).round() as usize
        };
        // Each edge is the widest gap within half a bin of its quantile. A bin across the gap between two modes would
        // fit neither, and get a component of its own.
        let find_edge = |bin: usize| {
            let ranks = get_rank(bin as f64 - 0.5).max(1)..get_rank(bin as f64 + 0.5);
            let measure_gap = |rank: &usize| sorted[*rank] - sorted[rank - 1];
            let widest = ranks.clone().max_by(|first, second| measure_gap(first).total_cmp(&measure_gap(second)));
            widest.unwrap_or(ranks.end)
        };
        let edges = Vec::from_iter([0].into_iter().chain((1..Self::BIN_COUNT).map(find_edge)).chain([sorted.len()]));
        let mut histogram = Self::default();
        for bin in 0..Self::BIN_COUNT {
            let (members, group, lane) = (&sorted[edges[bin]..edges[bin + 1]], bin / LANES, bin % LANES);
            let divisor = members.len().max(1) as f64;
            let mean = members.iter().sum::<f64>() / divisor;
            histogram.masses[group][lane] = members.len() as f64 / sorted.len() as f64;
            histogram.means[group][lane] = mean;
            histogram.variances[group][lane] =
                members.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / divisor;
        }
        histogram
    }

    /// Runs EM from consecutive ranges of bins. Returns the components and their mean log likelihood.
    fn fit_components(&self, component_count: usize) -> (Vec<NormalComponent>, f64) {
        let assign_bins = |component: usize| {
            let is_member = |bin: usize| bin * component_count / Self::BIN_COUNT == component;
            std::array::from_fn(|group| Lanes::from_fn(|lane| f64::from(is_member(LANES * group + lane))))
        };
        let mut responsibilities: Vec<[Lanes; BIN_GROUP_COUNT]> = (0..component_count).map(assign_bins).collect();
        let (mut components, mut log_likelihood) = (Vec::new(), 0.0);
        for _ in 0..EM_ITERATION_COUNT {
            components = responsibilities.iter().map(|fractions| self.match_moments(fractions)).collect();
            log_likelihood = 0.0;
            for group in 0..BIN_GROUP_COUNT {
                let evaluate_term =
                    |normal: &NormalComponent| normal.evaluate_term(self.means[group], self.variances[group]);
                let mut terms: Vec<Lanes> = components.iter().map(evaluate_term).collect();
                log_likelihood += (add_log_terms(&mut terms) * self.masses[group]).sum();
                let term_sum = terms.iter().fold(Lanes::ZERO, |sum, &term| sum + term);
                zip(&mut responsibilities, terms).for_each(|(fractions, term)| fractions[group] = term / term_sum);
            }
        }
        (components, log_likelihood)
    }

    /// The component that has the given fraction of each bin.
    fn match_moments(&self, fractions: &[Lanes; BIN_GROUP_COUNT]) -> NormalComponent {
        let mut sums = [Lanes::ZERO; 3];
        for (group, &fraction) in fractions.iter().enumerate() {
            let (mass, mean) = (fraction * self.masses[group], self.means[group]);
            sums = [sums[0] + mass, sums[1] + mass * mean, sums[2] + mass * (mean * mean + self.variances[group])];
        }
        let [mass, sum, square_sum] = sums.map(Lanes::sum);
        let divisor = mass.max(f64::MIN_POSITIVE);
        NormalComponent::new(mass, sum / divisor, square_sum / divisor - (sum / divisor).powi(2))
    }
}

#[cfg(test)]
mod tests {
    use super::super::sample::standardize_column;
    use super::*;

    /// Fits 1,000 normal values, of which `shifted_count` in each 8 are shifted by `separation`. The components are on
    /// the scale of those values.
    fn fit_shifted_normals(shifted_count: usize, separation: f64, seed: u64) -> Vec<NormalComponent> {
        let mut stream = Stream::new(seed);
        let mut draw_value = |lane| stream.normal() + if lane < shifted_count { separation } else { 0.0 };
        let mut values = Vec::from_iter((0..125).map(|_| Lanes::from_fn(&mut draw_value)));
        let (mean, std_dev) = standardize_column(&mut values);
        let rescale = |normal: NormalComponent| {
            NormalComponent::new(normal.weight, mean + std_dev * normal.mean, (std_dev * normal.std_dev).powi(2))
        };
        ResidualDistribution::fit(&values, 1000.0).0.components.into_iter().map(rescale).collect()
    }

    #[test]
    fn fits_one_component_to_normal_values() {
        assert!((1..=10).all(|seed| fit_shifted_normals(0, 0.0, seed).len() == 1));
    }

    #[test]
    fn fits_one_component_to_each_separated_mode() {
        for (shifted_count, separation) in [(3, 8.0), (3, 20.0), (4, 8.0), (1, 12.0), (6, 12.0)] {
            for seed in 1..=10 {
                let components = fit_shifted_normals(shifted_count, separation, seed);
                assert_eq!(components.len(), 2, "{components:?}");
                let shifted_weight = shifted_count as f64 / LANES as f64;
                for (normal, (weight, mean)) in
                    zip(&components, [(1.0 - shifted_weight, 0.0), (shifted_weight, separation)])
                {
                    // Four standard errors of a mean, which exceed those of a standard deviation.
                    let tolerance = 4.0 / (1000.0 * weight).sqrt();
                    assert!((normal.weight - weight).abs() < 0.005, "{components:?}");
                    assert!((normal.mean - mean).abs().max((normal.std_dev - 1.0).abs()) < tolerance, "{components:?}");
                }
            }
        }
    }
}
