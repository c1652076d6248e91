//! One triangular map, from independent residuals to points.

use std::iter::zip;

use essaim_math::{Lanes, Mask, Stream, columns};
use serde::{Deserialize, Serialize};

use super::ordering::select_order;
use super::regression::{Design, FACTORS_PER_COORDINATE, MIN_LOG_LIKELIHOOD_GAIN, Polynomial, get_first_factor};
use super::residual::{PARAMETER_PENALTY, ResidualDistribution};
use super::sample::{
    Column, ColumnSample, clamp_lanes, compute_log_magnitudes, compute_mean, find_range, standardize_column,
};

/// The polynomials extrapolate this many standard deviations beyond the sample, and are linear or constant after that.
const EXTRAPOLATION_MARGIN: f64 = 1.5;
/// The log scale extrapolates beyond its range in the sample by this fraction of that range.
const LOG_SCALE_MARGIN_FRACTION: f64 = 1.0;
/// The number of alternating fits of the location and the scale, if the scale is not constant.
const ALTERNATION_COUNT: usize = 4;
/// The log scale is regressed on ½ ln(r² + floor) for normalized residuals r. The first fit has almost no floor, since
/// it must span any range. Later fits have one, which nearly halves the variance of their estimates.
const INITIAL_MAGNITUDE_FLOOR: f64 = 1e-24;
const MAGNITUDE_FLOOR: f64 = 0.25;
/// The derivative of the expectation of that response in the log scale, for normal residuals.
const MAGNITUDE_DERIVATIVE: f64 = 0.56;
/// The expectation of ln|z| for a standard normal z.
const NORMAL_MEAN_LOG_MAGNITUDE: f64 = -0.635;

/// Returns the weight of the defensive component of a residual on which the scales of `child_count` coordinates depend.
/// Such a coordinate sets the volume of the others, so its tails can hold mass that a sample does not show.
fn select_defensive_weight(dimension: usize, child_count: usize) -> f64 {
    /// The expected number of defensive residuals in a draw, without children.
    const DEFENSIVE_COUNT: f64 = 0.15;
    const MAX_BASE_WEIGHT: f64 = 0.03;
    const MAX_WEIGHT: f64 = 0.3;

    let base_weight = (DEFENSIVE_COUNT / dimension as f64).min(MAX_BASE_WEIGHT);
    (base_weight * (1 + child_count * child_count) as f64).min(MAX_WEIGHT)
}

/// The distribution of one coordinate, given those before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Conditional {
    coordinate: usize,
    /// They standardize the coordinate. The other fields are on that scale.
    mean: f64,
    std_dev: f64,
    clamp_range: [f64; 2],
    location: Polynomial,
    log_scale: Polynomial,
    log_scale_range: [f64; 2],
    /// They standardize the residual.
    residual_mean: f64,
    residual_std_dev: f64,
    residual: ResidualDistribution,
}

impl Conditional {
    /// Fits the coordinate's `values`, and appends it to `design`. Also returns the penalized mean log likelihood.
    fn fit(coordinate: usize, sample: &ColumnSample, design: &mut Design) -> (Self, f64) {
        let mut values = sample.columns[coordinate].clone();
        let (mean, std_dev) = standardize_column(&mut values);
        let LocationScaleFit { location, log_scale, log_scales, mut residuals } =
            LocationScaleFit::new(&values, design, sample.ess);
        let (residual_mean, residual_std_dev) = standardize_column(&mut residuals);
        let (residual, residual_score) = ResidualDistribution::fit(&residuals, sample.ess);

        // Two intercepts, and terms that were selected because they fit well.
        let selected_count = location.term_count() + log_scale.term_count() - 2;
        let penalty = 2.0 * PARAMETER_PENALTY + MIN_LOG_LIKELIHOOD_GAIN * selected_count as f64;
        let log_jacobian = compute_mean(&log_scales) + (std_dev * residual_std_dev).ln();
        let score = residual_score - log_jacobian - penalty / sample.ess;

        let ([min, max], [min_log_scale, max_log_scale]) = (find_range(&values), find_range(&log_scales));
        let margin = LOG_SCALE_MARGIN_FRACTION * (max_log_scale - min_log_scale);
        let squares = values.iter().map(|&value| value * value).collect();
        design.push_coordinate([values.clone(), residuals, values, squares], selected_count > 0);
        let conditional = Self {
            coordinate,
            mean,
            std_dev,
            clamp_range: [min - EXTRAPOLATION_MARGIN, max + EXTRAPOLATION_MARGIN],
            location,
            log_scale,
            log_scale_range: [min_log_scale - margin, max_log_scale + margin],
            residual_mean,
            residual_std_dev,
            residual,
        };
        (conditional, score)
    }

    /// Returns the location and the log scale, given the `factors` of the earlier coordinates.
    fn predict_location_scale(&self, factors: &[Lanes]) -> (Lanes, Lanes) {
        let log_scale = clamp_lanes(self.log_scale.evaluate_factors(|index| factors[index]), self.log_scale_range);
        (self.location.evaluate_factors(|index| factors[index]), log_scale)
    }

    fn compute_factors(&self, value: Lanes, residual: Lanes) -> [Lanes; FACTORS_PER_COORDINATE] {
        let clamped = clamp_lanes(value, self.clamp_range);
        [value, residual, clamped, clamped * clamped]
    }
}

fn exponentiate_lanes(values: Lanes) -> Lanes {
    let mut values = [values];
    columns::exp(&mut values);
    values[0]
}

/// A heteroscedastic regression, with its values at the sample.
struct LocationScaleFit {
    location: Polynomial,
    log_scale: Polynomial,
    log_scales: Column,
    residuals: Column,
}

impl LocationScaleFit {
    fn new(values: &[Lanes], design: &Design, ess: f64) -> Self {
        let unit_weights = vec![Lanes::splat(1.0); values.len()];
        let (mut log_scales, mut inverse_scales) = (vec![Lanes::ZERO; values.len()], unit_weights.clone());
        let mut alternation = 0;
        loop {
            // The copies of one precise point must not decide the location alone.
            let compute_weight = |(&inverse, &count): (&Lanes, &Lanes)| inverse * inverse / count.map(f64::sqrt);
            let weights: Column = zip(&inverse_scales, &design.copy_counts).map(compute_weight).collect();
            let location = design.fit_polynomial(values, &weights, ess);
            let offsets: Column = zip(values, design.predict_values(&location)).map(|(&x, mean)| x - mean).collect();
            let scale_offsets =
                |factors: &[Lanes]| -> Column { zip(&offsets, factors).map(|(&x, &factor)| x * factor).collect() };

            let mut residuals = scale_offsets(&inverse_scales);
            let mut response = compute_log_magnitudes(&residuals, INITIAL_MAGNITUDE_FLOOR);
            if alternation > 0 {
                let normalizer = (NORMAL_MEAN_LOG_MAGNITUDE - compute_mean(&response)).exp();
                columns::scale(&mut residuals, Lanes::splat(normalizer));
                response = log_scales;
                let magnitudes = compute_log_magnitudes(&residuals, MAGNITUDE_FLOOR);
                columns::add_scaled(&mut response, Lanes::splat(MAGNITUDE_DERIVATIVE.recip()), &magnitudes);
            }
            let log_scale = design.fit_polynomial(&response, &unit_weights, ess);
            log_scales = design.predict_values(&log_scale);
            inverse_scales = log_scales.iter().map(|&value| -value).collect();
            columns::exp(&mut inverse_scales);

            alternation += 1;
            if log_scale.term_count() == 1 || alternation == ALTERNATION_COUNT {
                return Self { location, log_scale, log_scales, residuals: scale_offsets(&inverse_scales) };
            }
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TriangularMap {
    /// A residual has the same index as its conditional.
    conditionals: Vec<Conditional>,
    /// The part of the log Jacobian that is constant.
    log_volume: f64,
}

impl TriangularMap {
    /// Fits `sample` in the target's order of coordinates and in the order that its dependences suggest. Returns the
    /// better map, with its penalized mean log likelihood.
    pub fn fit(sample: &ColumnSample) -> (Self, f64) {
        let (given_order, suggested_order) = (Vec::from_iter(0..sample.columns.len()), select_order(sample));
        let given = Self::fit_in_order(sample, &given_order);
        let suggested = (suggested_order != given_order).then(|| Self::fit_in_order(sample, &suggested_order));
        suggested.filter(|suggested| suggested.1 > given.1).unwrap_or(given)
    }

    fn fit_in_order(sample: &ColumnSample, order: &[usize]) -> (Self, f64) {
        let mut design = Design::new(sample.count_copies());
        let (mut conditionals, scores): (Vec<Conditional>, Vec<f64>) =
            order.iter().map(|&coordinate| Conditional::fit(coordinate, sample, &mut design)).unzip();
        for position in 0..order.len() {
            let child_count = conditionals.iter().filter(|child| child.log_scale.depends_on(position)).count();
            conditionals[position].residual.add_defensive_component(select_defensive_weight(order.len(), child_count));
        }
        let log_volume = conditionals.iter().map(|part| (part.std_dev * part.residual_std_dev).ln()).sum();
        (Self { conditionals, log_volume }, scores.iter().sum())
    }

    fn allocate_factors(&self) -> Vec<Lanes> {
        let mut factors = Vec::with_capacity(get_first_factor(self.conditionals.len()));
        factors.push(Lanes::splat(1.0));
        factors
    }

    /// Returns the log density at `point`, and writes its `residuals`.
    pub fn evaluate_group(&self, point: &[Lanes], residuals: &mut [Lanes]) -> Lanes {
        let (mut factors, mut log_density) = (self.allocate_factors(), Lanes::splat(-self.log_volume));
        for (conditional, residual) in zip(&self.conditionals, residuals) {
            let value = (point[conditional.coordinate] - conditional.mean) / conditional.std_dev;
            let (location, log_scale) = conditional.predict_location_scale(&factors);
            let scaled_offset = (value - location) * exponentiate_lanes(-log_scale);
            *residual = (scaled_offset - conditional.residual_mean) / conditional.residual_std_dev;
            log_density = log_density + conditional.residual.evaluate_components(*residual).0 - log_scale;
            factors.extend(conditional.compute_factors(value, *residual));
        }
        log_density
    }

    /// Returns the point that has these `residuals`.
    pub fn transform_residuals(&self, residuals: &[Lanes]) -> Vec<Lanes> {
        let (mut factors, mut point) = (self.allocate_factors(), vec![Lanes::ZERO; residuals.len()]);
        for (conditional, &residual) in zip(&self.conditionals, residuals) {
            let (location, log_scale) = conditional.predict_location_scale(&factors);
            let scaled_offset = residual * conditional.residual_std_dev + conditional.residual_mean;
            let value = location + scaled_offset * exponentiate_lanes(log_scale);
            point[conditional.coordinate] = value * conditional.std_dev + conditional.mean;
            factors.extend(conditional.compute_factors(value, residual));
        }
        point
    }

    pub fn draw_residuals(&self, lanes: Mask, stream: &mut Stream) -> Vec<Lanes> {
        let mut residuals = vec![Lanes::ZERO; self.conditionals.len()];
        for (conditional, residual) in zip(&self.conditionals, &mut residuals) {
            lanes.lanes().for_each(|lane| residual[lane] = conditional.residual.draw_variate(stream));
        }
        residuals
    }

    pub fn move_residuals(&self, residuals: &mut [Lanes], lanes: Mask, step_size: f64, stream: &mut Stream) {
        for (conditional, residual) in zip(&self.conditionals, residuals) {
            conditional.residual.move_values(residual, lanes, step_size, stream);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defends_scale_parameters_most() {
        assert_eq!([0, 1, 9].map(|child_count| select_defensive_weight(2, child_count)), [0.03, 0.06, 0.3]);
        assert_eq!(select_defensive_weight(30, 0), 0.005);
    }
}
