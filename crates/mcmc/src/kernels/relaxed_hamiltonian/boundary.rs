//! The extension of a count beyond its bounds, so that a trajectory meets no wall.
//!
//! The mass at a bound is spread over the integers at and beyond it, with weights that fall like a normal density. The
//! smooth density is that of the count, softly clamped to its bounds, times the same weights.

use essaim_math::Stream;

/// The weight is 1 from this distance inside a bound. The weights of the bound and of the integers beyond it then sum
/// to about 1.
const WEIGHT_ONSET: f64 = 0.75;
/// The number of those integers that have a weight.
const EXTENSION_LENGTH: usize = 6;
/// A clamped count stays this far inside its bound, so that its logarithm is finite.
const MIN_DISTANCE: f64 = 0.01;

/// A real count, softly clamped, and the log weight of its position, each with its derivative.
#[derive(Clone, Copy)]
pub struct ClampedCount {
    pub value: f64,
    pub derivative: f64,
    pub log_weight: f64,
    pub weight_derivative: f64,
}

/// `bounds` must be several units apart.
#[inline]
pub fn clamp_softly(position: f64, (lower, upper): (f64, f64)) -> ClampedCount {
    let (bound, sign) = if upper - position < position - lower { (upper, -1.0) } else { (lower, 1.0) };
    let distance = sign * (position - bound);
    if distance >= WEIGHT_ONSET {
        return ClampedCount { value: position, derivative: 1.0, log_weight: 0.0, weight_derivative: 0.0 };
    }
    // A parabola joins the constant to the identity, over a unit interval.
    let derivative = (distance - MIN_DISTANCE + 0.5).clamp(0.0, 1.0);
    let clamped_distance = distance.max(MIN_DISTANCE + 0.5 * derivative * derivative);
    let deficit = WEIGHT_ONSET - distance;
    ClampedCount {
        value: bound + sign * clamped_distance,
        derivative,
        log_weight: -0.5 * deficit * deficit,
        weight_derivative: sign * deficit,
    }
}

fn list_weights() -> [f64; EXTENSION_LENGTH] {
    let weights: [f64; EXTENSION_LENGTH] =
        std::array::from_fn(|steps| (-0.5 * (WEIGHT_ONSET + steps as f64).powi(2)).exp());
    let sum: f64 = weights.iter().sum();
    weights.map(|weight| weight / sum)
}

/// Draws an integer that clamps to `count`.
pub fn draw_extended(count: f64, (lower, upper): (f64, f64), stream: &mut Stream) -> f64 {
    if lower < count && count < upper {
        return count;
    }
    let mut remaining = stream.uniform();
    let is_selected = |weight: &f64| {
        remaining -= weight;
        remaining < 0.0
    };
    let steps = list_weights().iter().position(is_selected).unwrap_or(0) as f64;
    if count == lower { count - steps } else { count + steps }
}

/// The log probability that [`draw_extended`] gives the integer `extended`.
pub fn compute_extension_log_mass(extended: f64, (lower, upper): (f64, f64)) -> f64 {
    if lower < extended && extended < upper {
        return 0.0;
    }
    let steps = (lower - extended).max(extended - upper);
    list_weights().get(steps as usize).map_or(f64::NEG_INFINITY, |weight| weight.ln())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOUNDS: (f64, f64) = (2.0, 12.0);

    #[test]
    fn draws_extensions_with_their_stated_masses() {
        let mut stream = Stream::new(1);
        for (count, sign) in [(2.0, -1.0), (12.0, 1.0)] {
            let draws: Vec<f64> = (0..20_000).map(|_| draw_extended(count, BOUNDS, &mut stream)).collect();
            for extended in (0..8).map(|steps| count + sign * f64::from(steps)) {
                let frequency = draws.iter().filter(|&&draw| draw == extended).count() as f64 / 20_000.0;
                assert!((frequency - compute_extension_log_mass(extended, BOUNDS).exp()).abs() < 0.012, "{extended}");
            }
        }
    }

    #[test]
    fn clamps_with_matching_derivatives() {
        for position in (0..160).map(|index| 0.1 * f64::from(index) - 1.03) {
            let [here, next] = [position, position + 1e-6].map(|position| clamp_softly(position, BOUNDS));
            assert!(2.0 < here.value && here.value < 12.0);
            assert!(((next.value - here.value) * 1e6 - here.derivative).abs() < 1e-4, "{position}");
            assert!(((next.log_weight - here.log_weight) * 1e6 - here.weight_derivative).abs() < 1e-4, "{position}");
        }
    }
}
