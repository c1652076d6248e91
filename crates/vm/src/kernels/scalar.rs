//! Operations that have no SIMD kernel, and are evaluated lane by lane.

use essaim_ir::{ExternalFunction, Op, Variate};
use essaim_math::{Lanes, Stream};
use rand_distr::{Binomial, Distribution, Poisson};
use smallvec::SmallVec;

/// Above this mean, a Poisson variate is replaced by its mean: the relative standard deviation is below 10⁻⁹.
const MAX_POISSON_MEAN: f64 = 1e18;
/// About 2⁵³, above which an `f64` does not represent every integer.
const MAX_BINOMIAL_TRIAL_COUNT: f64 = 9e15;

pub fn evaluate_per_lane(
    op: Op,
    register_values: &[Lanes],
    sources: &[u32],
    immediates: &[f64],
    functions: &[&dyn ExternalFunction],
    stream: &mut Option<&mut Stream>,
) -> Lanes {
    Lanes::from_fn(|lane| {
        let operand = |index: usize| {
            register_values[sources[index] as usize][lane] * immediates[2 * index] + immediates[2 * index + 1]
        };
        match (op, stream.as_deref_mut()) {
            (Op::Pow, _) => operand(0).powf(operand(1)),
            (Op::Gather, _) => {
                let index = operand(0);
                let is_valid = index >= 1.0 && (index as usize) < sources.len() && index == index as usize as f64;
                if is_valid { operand(index as usize) } else { f64::NAN }
            }
            (Op::Call(index), _) => {
                let arguments: SmallVec<f64, 8> = (0..sources.len()).map(operand).collect();
                functions[index as usize].call(&arguments)
            }
            (Op::Variate(distribution, _), Some(stream)) => draw_variate(distribution, operand, stream),
            _ => f64::NAN,
        }
    })
}

#[inline]
fn draw_variate(distribution: Variate, parameter: impl Fn(usize) -> f64, stream: &mut Stream) -> f64 {
    match distribution {
        Variate::Uniform => stream.uniform(),
        Variate::Normal => stream.normal(),
        Variate::LnGamma => stream.ln_gamma(parameter(0)),
        Variate::Poisson => match parameter(0) {
            0.0 => 0.0,
            mean if mean > MAX_POISSON_MEAN => mean,
            mean => Poisson::new(mean).map_or(f64::NAN, |poisson| poisson.sample(stream)),
        },
        Variate::Binomial if (0.0..MAX_BINOMIAL_TRIAL_COUNT).contains(&parameter(1)) => {
            Binomial::new(parameter(1) as u64, parameter(0)).map_or(f64::NAN, |binomial| binomial.sample(stream) as f64)
        }
        Variate::Binomial => f64::NAN,
    }
}
