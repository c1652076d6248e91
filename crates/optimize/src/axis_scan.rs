//! Scans the density along one coordinate from a mode, at geometrically increasing distances.
//!
//! The mass near distance t is about t times the density there. Both a second mode and a plateau under a vague prior
//! are local maxima of that product, although a plateau is no local maximum of the density.

use essaim_math::{LANES, Lanes, columns};

use crate::objective::Objective;

/// The first distance of the regularity test in standard deviations, and the ratio of consecutive distances.
const FIRST_TEST_DISTANCE: f64 = 3.0;
const TEST_DISTANCE_RATIO: f64 = 4.0;
/// The density counts as log-concave while each derivative is at least this fraction of the previous one.
const MIN_DERIVATIVE_RATIO: f64 = 0.9;
/// The derivative over the distance has fallen or risen if it changes by this factor.
const CURVATURE_CHANGE_FACTOR: f64 = 1.25;
/// The first distance of a scan in standard deviations, and the ratio of consecutive distances.
const FIRST_DISTANCE: f64 = 2.0;
const DISTANCE_RATIO: f64 = 2.0;
const MAX_CALLS_PER_SIDE: usize = 6;
/// A scan ends where the log density has decreased by this much.
const MAX_LOG_DENSITY_DECREASE: f64 = 1e12;
/// It also ends where this many consecutive derivatives are equal within the relative tolerance.
const LINEAR_SAMPLE_COUNT: usize = 4;
const LINEAR_TOLERANCE: f64 = 1e-8;
/// An interval hides a mode if its mean derivative is below this fraction of the derivatives at both ends.
const MAX_CHORD_DERIVATIVE_RATIO: f64 = 0.5;
/// On a plateau, the derivative of the log density with respect to the log distance is within this bound.
const MAX_PLATEAU_ELASTICITY: f64 = 4.0;
/// A scan towards 0 makes this many calls for each sign, if 0 is at least this many standard deviations from the origin.
const INWARD_CALLS_PER_SIGN: usize = 4;
const MIN_INWARD_DISTANCE: f64 = 3.0;

/// The density at one distance from the origin of a scan.
#[derive(Clone, Copy, Debug)]
pub(super) struct AxisSample {
    /// The signed distance.
    pub offset: f64,
    pub log_density: f64,
    /// The derivative of the log density, directed away from the origin.
    pub derivative: f64,
}

impl AxisSample {
    pub fn estimate_log_mass(self) -> f64 {
        self.log_density + self.offset.abs().ln()
    }

    fn compute_elasticity(self) -> f64 {
        self.derivative * self.offset.abs()
    }

    /// An undefined derivative at a finite density is the product of an overflow and a factor that has saturated.
    pub fn is_on_plateau(self) -> bool {
        self.derivative.is_nan() || self.compute_elasticity().abs() < MAX_PLATEAU_ELASTICITY
    }
}

/// A line through `origin` along `coordinate`, whose standard deviation is about `scale`.
pub(super) struct Axis<'a> {
    pub origin: &'a [f64],
    pub log_density: f64,
    pub coordinate: usize,
    pub scale: f64,
}

impl Axis<'_> {
    pub fn evaluate_offsets(&self, objective: &mut Objective, offsets: Lanes) -> [AxisSample; LANES] {
        let mut point = columns::splat(self.origin);
        point[self.coordinate] = offsets + self.origin[self.coordinate];
        let (log_densities, derivatives) = objective.evaluate_with_derivative(&point, self.coordinate, self.scale);
        std::array::from_fn(|lane| AxisSample {
            offset: offsets[lane],
            log_density: log_densities[lane],
            derivative: derivatives[lane] * offsets[lane].signum(),
        })
    }

    /// Whether one call on each side shows tails in which a full scan would find nothing.
    pub fn test_regularity(&self, objective: &mut Objective) -> bool {
        let distances = Lanes::from_fn(|lane| self.scale * FIRST_TEST_DISTANCE * TEST_DISTANCE_RATIO.powi(lane as i32));
        [-distances, distances].into_iter().all(|offsets| {
            let samples = self.evaluate_offsets(objective, offsets);
            is_concave(&samples) && !has_curvature_dip(&samples)
        })
    }

    /// Returns the samples on both sides near which the mass has a local maximum.
    pub fn find_peaks(&self, objective: &mut Objective) -> Vec<AxisSample> {
        let mut peaks = Vec::new();
        for sign in [-1.0, 1.0] {
            let mut samples = Vec::new();
            for _ in 0..MAX_CALLS_PER_SIDE {
                let get_distance = |lane| FIRST_DISTANCE * DISTANCE_RATIO.powi((samples.len() + lane) as i32);
                let offsets = Lanes::from_fn(|lane| sign * self.scale * get_distance(lane));
                samples.extend(self.evaluate_offsets(objective, offsets));
                if samples[samples.len() - 1].log_density < self.log_density - MAX_LOG_DENSITY_DECREASE
                    || has_linear_tail(&samples)
                {
                    break;
                }
            }
            peaks.extend(select_peaks(&samples));
        }
        peaks
    }

    /// Returns the values of the coordinate, of either sign and smaller magnitude, near which the density has a local
    /// maximum. A factor of a product can have a mode close to 0, whose width is proportional to its magnitude.
    pub fn find_peaks_near_zero(&self, objective: &mut Objective) -> Vec<f64> {
        let origin = self.origin[self.coordinate];
        let mut peaks = Vec::new();
        if origin.abs() < MIN_INWARD_DISTANCE * self.scale {
            return peaks;
        }
        for first_value in [origin / DISTANCE_RATIO, -origin] {
            let mut samples = Vec::new();
            for _ in 0..INWARD_CALLS_PER_SIGN {
                let values = Lanes::from_fn(|lane| first_value / DISTANCE_RATIO.powi((samples.len() + lane) as i32));
                samples.extend(self.evaluate_offsets(objective, values - origin));
            }
            samples.sort_by(|a, b| a.offset.abs().total_cmp(&b.offset.abs()));
            peaks.extend(select_bracketed_peaks(&samples).map(|peak| origin + peak.offset));
        }
        peaks
    }
}

/// Returns the higher sample of each consecutive pair between which the derivative turns negative.
fn select_bracketed_peaks(samples: &[AxisSample]) -> impl Iterator<Item = AxisSample> {
    let brackets = samples.array_windows().filter(|[near, far]| near.derivative > 0.0 && far.derivative < 0.0);
    brackets.map(|&[near, far]| if near.log_density > far.log_density { near } else { far })
}

/// Whether the derivatives of `samples`, which are by ascending distance, are those of a concave function.
fn is_concave(samples: &[AxisSample]) -> bool {
    samples.array_windows().all(|[near, far]| {
        let max_derivative = MIN_DERIVATIVE_RATIO * near.derivative;
        let max_log_density = near.log_density + max_derivative * (far.offset - near.offset).abs();
        !far.log_density.is_finite()
            || (near.derivative < 0.0 && far.derivative <= max_derivative && far.log_density <= max_log_density)
    })
}

/// Whether the last of `samples` decrease at exactly one rate. The transform of a bounded variable has then saturated,
/// and only its Jacobian changes.
fn has_linear_tail(samples: &[AxisSample]) -> bool {
    samples.last_chunk::<LINEAR_SAMPLE_COUNT>().is_some_and(|[first, others @ ..]| {
        first.derivative < 0.0
            && others.iter().all(|other| (other.derivative / first.derivative - 1.0).abs() < LINEAR_TOLERANCE)
    })
}

/// Whether the mean curvature from the origin falls and then rises, as it does around a mode that the samples straddle.
fn has_curvature_dip(samples: &[AxisSample]) -> bool {
    let finite_samples = samples.iter().take_while(|sample| sample.log_density.is_finite());
    let (mut max_curvature, mut min_after_fall) = (0.0_f64, f64::INFINITY);
    for curvature in finite_samples.map(|sample| -sample.derivative / sample.offset.abs()) {
        if curvature > CURVATURE_CHANGE_FACTOR * min_after_fall {
            return true;
        }
        if CURVATURE_CHANGE_FACTOR * curvature < max_curvature {
            min_after_fall = min_after_fall.min(curvature);
        }
        max_curvature = max_curvature.max(curvature);
    }
    false
}

/// Whether the mass increases at `far`, or somewhere between `near` and `far`.
fn is_mass_increasing(near: AxisSample, far: AxisSample) -> bool {
    let chord_derivative = (far.log_density - near.log_density) / (far.offset - near.offset).abs();
    far.log_density.is_finite()
        && (far.compute_elasticity() > -1.0
            || far.estimate_log_mass() > near.estimate_log_mass()
            || chord_derivative > MAX_CHORD_DERIVATIVE_RATIO * near.derivative.max(far.derivative).min(0.0))
}

/// Returns the sample of largest mass in each run of increasing mass. A run that never ends is an improper tail.
fn select_peaks(samples: &[AxisSample]) -> Vec<AxisSample> {
    let (mut peaks, mut current) = (Vec::new(), None::<AxisSample>);
    for &[near, far] in samples.array_windows() {
        if !is_mass_increasing(near, far) {
            peaks.extend(current.take());
        } else if current.is_none_or(|peak| far.estimate_log_mass() > peak.estimate_log_mass()) {
            current = Some(far);
        }
    }
    peaks
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample_function(log_density: impl Fn(f64) -> f64) -> Vec<AxisSample> {
        let evaluate = |offset: f64| AxisSample {
            offset,
            log_density: log_density(offset),
            derivative: (log_density(offset * 1.000001) - log_density(offset)) / (offset * 1e-6),
        };
        (1..20).map(|exponent| evaluate(2_f64.powi(exponent))).collect()
    }

    #[test]
    fn finds_no_peak_in_normal_cauchy_or_improper_tail() {
        let tails: [fn(f64) -> f64; 3] = [|x| -0.5 * x * x, |x| -(x * x).ln_1p(), |_| 0.0];
        assert_eq!(tails.map(|tail| select_peaks(&sample_function(tail)).len()), [0; 3]);
        assert_eq!(tails.map(|tail| is_concave(&sample_function(tail))), [true, false, false]);
    }

    #[test]
    fn detects_second_root_at_any_distance_from_test_samples() {
        for root in (100..400).map(|index| 3.0 * f64::from(index) + 0.5) {
            let samples = sample_function(|x| -(x * (x - root) / root).powi(2));
            let samples: Vec<AxisSample> = samples.into_iter().step_by(2).collect();
            assert!(!is_concave(&samples) || has_curvature_dip(&samples), "root is {root}");
        }
        assert!(!has_curvature_dip(&sample_function(|x| -x.hypot(1.0) - 1e-3 * x * x)));
    }

    #[test]
    fn detects_linear_tail_only_without_curvature() {
        let tails: [fn(f64) -> f64; 4] = [|x| -x, |x| -x - 1e-9 * x * x, |x| -(x * x).ln_1p(), |_| 0.0];
        assert_eq!(tails.map(|tail| has_linear_tail(&sample_function(tail))), [true, false, false, false]);
    }

    #[test]
    fn finds_plateau_at_scale_of_prior() {
        let peaks = select_peaks(&sample_function(|x| ((-0.5 * x * x).exp() + 1e-3).ln() - 0.5 * (x / 1e3).powi(2)));
        assert!(matches!(peaks[..], [peak] if peak.offset == 1024.0 && peak.is_on_plateau()), "{peaks:?}");
    }

    #[test]
    fn finds_narrow_mode_between_samples() {
        let peaks = select_peaks(&sample_function(|x| -(x * (x - 700.0) / 700.0).powi(2)));
        assert!(matches!(peaks[..], [peak] if peak.offset == 512.0 && !peak.is_on_plateau()), "{peaks:?}");
    }
}
