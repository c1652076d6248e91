//! The distribution from which a population anneals.

use std::iter::zip;

use essaim_math::vector::LN_SQRT_2PI;
use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_target::{JointPrior, Prior, Target};

use crate::Error;

/// The dispersion of the initial points that scale a coordinate without a prior, one group for each.
const INIT_SCALES: [f64; 8] = [1.0, 1.0, 1.5, 1.5, 2.5, 2.5, 4.0, 4.0];
/// The scale of such a coordinate's logistic distribution, over the interquartile range of its initial points.
const SCALE_PER_RANGE: f64 = 1.0;
/// A prior is used if this many groups of its draws are finite.
const TEST_GROUP_COUNT: usize = 8;

/// Returns the target's joint prior, or else independent coordinates, and the number of evaluations that this took.
pub(super) fn build_reference(
    target: &mut dyn Target,
    stream: &mut Stream,
) -> Result<(Box<dyn JointPrior>, u64), Error> {
    if let Some(prior) = target.find_joint_prior() {
        return Ok((prior, 0));
    }
    let mut initial_points = Vec::new();
    for init_scale in INIT_SCALES {
        let mut point = vec![Lanes::ZERO; target.space().dimension()];
        let is_feasible = target.initialize_point(&mut point, init_scale, stream);
        initial_points.extend(is_feasible.lanes().map(|lane| columns::extract_lane(&point, lane)));
    }
    if initial_points.is_empty() {
        return Err(Error::NoFeasiblePoint);
    }
    let build_marginal = |coordinate: usize| {
        if target.space().standardised.contains(&coordinate) {
            return Marginal::StandardNormal;
        }
        if let Some(mut prior) = target.find_prior(coordinate)
            && (0..TEST_GROUP_COUNT).all(|_| prior.draw(stream).sum().is_finite())
        {
            return Marginal::Prior(prior);
        }
        let mut values: Vec<f64> = initial_points.iter().map(|point| point[coordinate]).collect();
        values.sort_by(f64::total_cmp);
        let [lower, center, upper] = [1, 2, 3].map(|quartile| values[quartile * values.len() / 4]);
        Marginal::Logistic { center, scale: if upper > lower { SCALE_PER_RANGE * (upper - lower) } else { 1.0 } }
    };
    let marginals = (0..target.space().dimension()).map(build_marginal).collect();
    Ok((Box::new(ProductReference { marginals }), (LANES * INIT_SCALES.len()) as u64))
}

enum Marginal {
    Prior(Box<dyn Prior>),
    StandardNormal,
    Logistic { center: f64, scale: f64 },
}

impl Marginal {
    fn draw_values(&mut self, stream: &mut Stream) -> Lanes {
        match *self {
            Self::Prior(ref mut prior) => prior.draw(stream),
            Self::StandardNormal => Lanes::from_fn(|_| stream.normal()),
            Self::Logistic { center, scale } => {
                Lanes::from_fn(|_| center + scale * (stream.uniform().recip() - 1.0).ln())
            }
        }
    }

    fn evaluate_values(&mut self, values: Lanes) -> Lanes {
        match *self {
            Self::Prior(ref mut prior) => prior.log_density_and_derivative(values).0,
            Self::StandardNormal => values * values * -0.5 - LN_SQRT_2PI,
            Self::Logistic { center, scale } => {
                let distances = ((values - center) / scale).map(f64::abs);
                distances.map(|distance| -distance - 2.0 * (-distance).exp().ln_1p()) - scale.ln()
            }
        }
    }
}

struct ProductReference {
    marginals: Vec<Marginal>,
}

impl JointPrior for ProductReference {
    fn draw_points(&mut self, points: &mut [Lanes], stream: &mut Stream) {
        for point in points.chunks_mut(self.marginals.len()) {
            zip(point, &mut self.marginals).for_each(|(values, marginal)| *values = marginal.draw_values(stream));
        }
    }

    fn log_densities(&mut self, points: &[Lanes], densities: &mut [Lanes]) {
        for (density, point) in zip(densities, points.chunks(self.marginals.len())) {
            let terms = zip(&mut self.marginals, point).map(|(marginal, &values)| marginal.evaluate_values(values));
            *density = terms.fold(Lanes::ZERO, |sum, term| sum + term);
        }
    }
}
