//! Censored exponential times, with the full conditionals that the completion schemes need.

use std::sync::Arc;

use essaim_math::{Lanes, Stream};
use essaim_target::{Conditional, LowRankLogDensity};

use crate::dual::Dual;
use crate::models::{load_case, log_gamma_log_pdf};
use crate::test_target::TestTarget;

/// Coordinate 0 is the log rate. The others are the logs of each censored time's excess over the limit.
const CENSORED_COUNT: usize = 12;
const OBSERVATION_COUNT: f64 = 20.0;
const PRIOR_SHAPE_AND_RATE: f64 = 0.1;

/// The gamma full conditional of the rate, or those of some excesses.
#[derive(Clone)]
struct GammaConditional {
    coordinates: Vec<usize>,
    /// The sum of the observed times and of the limits.
    exposure: f64,
}

impl GammaConditional {
    fn compute_rate(&self, point: &[Lanes]) -> Lanes {
        point[1..]
            .iter()
            .fold(Lanes::splat(PRIOR_SHAPE_AND_RATE + self.exposure), |sum, excess| sum + excess.map(f64::exp))
    }

    fn compute_shape_and_rate(&self, point: &[Lanes]) -> (f64, Lanes) {
        if self.is_latent() {
            (1.0, point[0].map(f64::exp))
        } else {
            (PRIOR_SHAPE_AND_RATE + OBSERVATION_COUNT, self.compute_rate(point))
        }
    }
}

impl Conditional for GammaConditional {
    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }
    fn is_latent(&self) -> bool {
        self.coordinates != [0]
    }
    fn draw(&mut self, point: &mut [Lanes], stream: &mut Stream) {
        let (shape, rate) = self.compute_shape_and_rate(point);
        self.coordinates
            .iter()
            .for_each(|&coordinate| point[coordinate] = rate.map(|rate| stream.ln_gamma(shape) - rate.ln()));
    }
    fn log_density(&mut self, point: &[Lanes]) -> Lanes {
        let (shape, rate) = self.compute_shape_and_rate(point);
        Lanes::from_fn(|lane| {
            self.coordinates
                .iter()
                .map(|&coordinate| log_gamma_log_pdf(point[coordinate][lane].into(), shape, rate[lane]).0)
                .sum()
        })
    }
    fn cost(&self) -> f64 {
        200.0
    }
    fn clone_box(&self) -> Box<dyn Conditional> {
        Box::new(self.clone())
    }
}

impl LowRankLogDensity for GammaConditional {
    fn rank(&self) -> usize {
        3
    }
    fn evaluate_factors(&mut self, point: &[Lanes], latent_factors: &mut [Lanes], rate_factors: &mut [Lanes]) {
        let (one, constant) =
            (Lanes::splat(1.0), PRIOR_SHAPE_AND_RATE * PRIOR_SHAPE_AND_RATE.ln() - libm::lgamma(PRIOR_SHAPE_AND_RATE));
        latent_factors.copy_from_slice(&[
            one,
            self.compute_rate(point),
            point[1..].iter().fold(Lanes::ZERO, |sum, &x| sum + x),
        ]);
        rate_factors.copy_from_slice(&[
            point[0] * (PRIOR_SHAPE_AND_RATE + OBSERVATION_COUNT) + constant,
            -point[0].map(f64::exp),
            one,
        ]);
    }
}

/// The censored times form `latent_block_count` blocks, which must divide 12.
pub fn build_censored(latent_block_count: usize) -> TestTarget {
    let case = load_case("censored-exponential");
    let exposure = case.data["t"].iter().sum::<f64>() + CENSORED_COUNT as f64 * case.data["limit"][0];
    let mut target = TestTarget::new("censored", 1 + CENSORED_COUNT, 100.0, move |x| {
        let (excesses, jacobian) = (x[1..].iter().map(|x| x.exp()).sum::<Dual>(), x[1..].iter().copied().sum::<Dual>());
        log_gamma_log_pdf(x[0], PRIOR_SHAPE_AND_RATE, PRIOR_SHAPE_AND_RATE) + x[0] * OBSERVATION_COUNT
            - x[0].exp() * (excesses + exposure)
            + jacobian
    });
    let build_block =
        move |coordinates: &[usize]| Box::new(GammaConditional { coordinates: coordinates.to_vec(), exposure });
    target.conditionals = Some(Arc::new(move || {
        let latent = Vec::from_iter(1..=CENSORED_COUNT);
        [&[0][..]]
            .into_iter()
            .chain(latent.chunks(CENSORED_COUNT / latent_block_count))
            .map(|coordinate| build_block(coordinate) as _)
            .collect()
    }));
    target.low_rank = Some(Arc::new(move || build_block(&[])));
    target.with_exact_values(case.log_evidence, case.mean).with_output(|x| x[0].exp())
}
