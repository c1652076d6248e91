//! Checks whether overflow or cancellation cuts the posterior.
//!
//! Every kernel rejects a density that is NaN or −∞, so draws cannot show what lies beyond. From a few draws, this
//! follows each coordinate, and the direction in which the draws spread most, until
//! the density is negligible. If arithmetic fails first, mass is missing.

use essaim_math::{LANES, Lanes, Mask};
use essaim_target::Target;

use crate::lanes::find_max;
use crate::thresholds::numerical_limits as thresholds;

/// A point and a copy of it that is moved along a direction: forwards in the even lanes and backwards in the odd ones.
struct Probe<'a> {
    target: &'a mut dyn Target,
    origin: &'a [Lanes],
    origin_log_density: Lanes,
    point: Vec<Lanes>,
    gradient: Vec<Lanes>,
}

/// The nonzero components of a unit vector, by coordinate.
type Direction = [(usize, f64)];

/// The lanes of a probe by outcome. In the others, the density is negligible or the model excludes the point.
struct Outcome {
    has_mass: Mask,
    is_inaccurate: Mask,
}

/// Whether a log density that is `drop` below that of a draw, at `distance` from it, can hold noticeable mass.
fn can_hold_mass(drop: f64, distance: f64) -> bool {
    drop < thresholds::MAX_LOG_DENSITY_DROP + distance.ln_1p()
}

/// Whether `change` in the log density, under a negligible perturbation, is rounding error that matters.
fn is_noise(change: f64, drop: f64) -> bool {
    change.abs() > thresholds::MAX_ROUNDOFF.max(thresholds::MAX_RELATIVE_ROUNDOFF * drop)
}

impl<'a> Probe<'a> {
    fn new(target: &'a mut dyn Target, origin: &'a [Lanes]) -> Self {
        let gradient = vec![Lanes::ZERO; target.space().continuous_count];
        let mut probe = Self { target, origin, origin_log_density: Lanes::ZERO, point: origin.to_vec(), gradient };
        probe.origin_log_density = probe.evaluate_point();
        probe
    }

    /// The program with the gradient is the only one that is always compiled, which matters unless it is expensive.
    fn evaluate_point(&mut self) -> Lanes {
        let space = self.target.space();
        if space.slow_coordinates.is_empty() && space.density_cost < thresholds::MIN_EXPENSIVE_DENSITY_COST {
            self.target.log_density_and_gradient(&self.point, &mut self.gradient)
        } else {
            self.target.log_density(&self.point)
        }
    }

    fn evaluate_at(&mut self, direction: &Direction, distances: Lanes) -> Lanes {
        self.point.copy_from_slice(self.origin);
        let space = self.target.space();
        let steps = Lanes::from_fn(|lane| if lane % 2 == 0 { distances[lane] } else { -distances[lane] });
        for &(coordinate, component) in direction {
            let (lower, upper) = match coordinate.checked_sub(space.continuous_count) {
                Some(index) => space.discrete_bounds[index],
                None => (f64::NEG_INFINITY, f64::INFINITY),
            };
            self.point[coordinate] =
                (self.origin[coordinate] + steps * component).map(|value| value.max(lower).min(upper));
        }
        self.evaluate_point()
    }

    fn classify_lanes(&mut self, direction: &Direction, distances: Lanes, active: Mask) -> Outcome {
        let log_density = self.evaluate_at(direction, distances);
        let drops = self.origin_log_density - log_density;
        let is_finite = log_density.mask_where(f64::is_finite);
        let mut is_failure = active & !is_finite;
        if direction.iter().any(|(coordinate, _)| self.target.space().discontinuous.contains(coordinate)) {
            is_failure = is_failure & log_density.mask_where(f64::is_nan);
        }
        if is_failure.any() {
            let violations = self.target.find_domain_violations(&self.point);
            is_failure = is_failure & !(violations.undefined | violations.out_of_support);
        }
        for value in &mut self.point[..self.gradient.len()] {
            *value = *value * (1.0 + thresholds::RELATIVE_PERTURBATION);
        }
        let changes = self.evaluate_point() - log_density;
        let is_noisy = Mask::from_fn(|lane| changes[lane].is_finite() && is_noise(changes[lane], drops[lane]));
        let has_mass = is_finite & !is_noisy & Mask::from_fn(|lane| can_hold_mass(drops[lane], distances[lane]));
        Outcome { has_mass: active & has_mass, is_inaccurate: active & (is_failure | is_noisy) }
    }

    /// The lanes in which a point with mass is adjacent to an inaccurate one.
    fn find_limited_lanes(&mut self, direction: &Direction) -> Mask {
        let (mut near, mut far) = (Lanes::ZERO, Lanes::ZERO);
        let (mut active, mut limited) = (self.origin_log_density.mask_where(f64::is_finite), Mask::NONE);
        for distance in thresholds::DISTANCES.map(Lanes::splat) {
            if !active.any() {
                break;
            }
            let outcome = self.classify_lanes(direction, distance, active);
            near = outcome.has_mass.select(distance, near);
            far = outcome.is_inaccurate.select(distance, far);
            (active, limited) = (outcome.has_mass, limited | outcome.is_inaccurate);
        }
        for _ in 0..thresholds::BISECTION_COUNT {
            if !limited.any() {
                break;
            }
            let middle = (near + far) * 0.5;
            let outcome = self.classify_lanes(direction, middle, limited);
            near = outcome.has_mass.select(middle, near);
            far = outcome.is_inaccurate.select(middle, far);
            limited = outcome.has_mass | outcome.is_inaccurate;
            // Any closer, and the model's own boundary would be within rounding error of the point.
            if limited.lanes().all(|lane| far[lane] - near[lane] < thresholds::BISECTION_TOLERANCE * near[lane]) {
                break;
            }
        }
        limited
    }
}

/// The `coordinates` along which arithmetic fails where the posterior has mass. `draws` holds one draw in each lane.
pub(crate) fn find_limited_coordinates(target: &mut dyn Target, draws: &[Lanes], coordinates: &[usize]) -> Vec<usize> {
    let space = target.space();
    // A log-concave density is negligible at many times the range of its draws.
    let is_confined = |values: Lanes| {
        let range = find_max(values) + find_max(-values);
        space.is_log_concave && range > 0.0 && thresholds::MIN_CONFINED_RANGES * range < thresholds::DISTANCES[0]
    };
    let is_probed = |coordinate: &usize| {
        *coordinate < space.continuous_count
            && !space.standardised.contains(coordinate)
            && !is_confined(draws[*coordinate])
    };
    let coordinates: Vec<usize> = coordinates.iter().copied().filter(is_probed).collect();
    let mut probe = Probe::new(target, draws);
    let mut is_limited = |direction: &Direction| {
        probe.find_limited_lanes(direction).count() as f64 >= thresholds::MIN_LIMITED_FRACTION * LANES as f64
    };
    let limited: Vec<usize> =
        coordinates.iter().copied().filter(|&coordinate| is_limited(&[(coordinate, 1.0)])).collect();
    if !limited.is_empty() || coordinates.len() < 2 {
        return limited;
    }
    // A ridge is parallel to no axis.
    let Some(chord) = find_longest_chord(draws, &coordinates).filter(|chord| is_limited(chord)) else { return limited };
    let is_major = |component: f64| component * component * chord.len() as f64 >= thresholds::MIN_RELATIVE_COMPONENT;
    chord.iter().filter_map(|&(coordinate, component)| is_major(component).then_some(coordinate)).collect()
}

/// The direction between the two lanes of `draws` that are furthest apart in `coordinates`, unless all are equal.
fn find_longest_chord(draws: &[Lanes], coordinates: &[usize]) -> Option<Vec<(usize, f64)>> {
    let subtract_lanes = |(first, second): (usize, usize)| {
        coordinates.iter().map(move |&coordinate| (coordinate, draws[coordinate][first] - draws[coordinate][second]))
    };
    let pairs = (0..LANES).flat_map(|first| (0..first).map(move |second| (first, second)));
    let chords = pairs.map(|pair| (pair, subtract_lanes(pair).map(|(_, step)| step * step).sum::<f64>().sqrt()));
    let (pair, length) = chords.max_by(|first, second| first.1.total_cmp(&second.1))?;
    (length > 0.0).then(|| subtract_lanes(pair).map(|(coordinate, step)| (coordinate, step / length)).collect())
}

/// Whether the model applies a function outside its domain anywhere along `coordinates`, however improbable that is.
pub(crate) fn has_undefined_region(target: &mut dyn Target, draws: &[Lanes], coordinates: &[usize]) -> bool {
    let mut probe = Probe::new(target, draws);
    coordinates.iter().any(|&coordinate| {
        [1.0].iter().chain(&thresholds::DISTANCES).any(|&distance| {
            let is_nan = probe.evaluate_at(&[(coordinate, 1.0)], Lanes::splat(distance)).mask_where(f64::is_nan);
            is_nan.any() && (is_nan & probe.target.find_domain_violations(&probe.point).undefined).any()
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn weighs_plateau_by_its_distance() {
        assert!(can_hold_mass(3.0, 1.0) && can_hold_mass(10.0, 700.0));
        assert!(!can_hold_mass(10.0, 4.0) && !can_hold_mass(f64::NAN, 4.0));
    }

    #[test]
    fn ignores_roundoff_of_negligible_density() {
        assert!(is_noise(0.5, 3.0) && is_noise(-1e20, -1e20));
        assert!(!is_noise(1e-3, 3.0) && !is_noise(1e3, 1e15));
    }
}
