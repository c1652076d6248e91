//! The classic simulation methods.

use std::assert_matches;

use essaim_math::Stream;
use essaim_math::variates::*;

use crate::{draw_sample, passes_ks_test, phi};

type CallbackResult = Result<f64, &'static str>;

fn draw_uniform(stream: &mut Stream) -> CallbackResult {
    Ok(stream.uniform())
}

fn sample_with_uniform_proposal(
    count: usize,
    f: impl FnMut(f64) -> CallbackResult,
    constant: f64,
) -> Result<Accepted, Error<&'static str>> {
    accept_reject(&mut Stream::new(1), count, f, |_| Ok(1.0), draw_uniform, constant)
}

fn beta_2_2_density(x: f64) -> CallbackResult {
    Ok(6.0 * x * (1.0 - x))
}

#[test]
fn samples_by_inversion() {
    let draws = draw_sample(|stream| by_inversion(stream, |p| CallbackResult::Ok(-(-p).ln_1p() / 2.0)).unwrap());
    assert!(passes_ks_test(draws, |x| 1.0 - (-2.0 * x).exp()));
}

#[test]
fn samples_independent_normals_by_box_muller() {
    for angle in [0.0, 0.8, std::f64::consts::FRAC_PI_2, 2.0] {
        let projections = draw_sample(box_muller).iter().map(|[x, y]| x * angle.cos() + y * angle.sin()).collect();
        assert!(passes_ks_test(projections, phi));
    }
}

#[test]
fn matches_exact_moments_of_sum_of_twelve() {
    for (power, exact) in [(1, 0.0), (2, 1.0), (3, 0.0), (4, 2.9)] {
        let moment =
            monte_carlo(&mut Stream::new(1), 500_000, |stream| CallbackResult::Ok(sum_of_twelve(stream).powi(power)))
                .unwrap();
        assert!((moment.mean - exact).abs() < 4.0 * moment.standard_error, "{power}: {moment:?}");
    }
}

#[test]
fn accepts_proposals_at_expected_rate() {
    // A half-normal from an exponential, with the best constant.
    let constant = (2.0 * std::f64::consts::E / std::f64::consts::PI).sqrt();
    let f = |x: f64| CallbackResult::Ok(std::f64::consts::FRAC_2_PI.sqrt() * (-0.5 * x * x).exp());
    let accepted =
        accept_reject(&mut Stream::new(1), 50_000, f, |x| Ok((-x).exp()), |stream| Ok(stream.exponential()), constant)
            .unwrap();
    let rate = constant.recip();
    assert!((accepted.acceptance_rate() - rate).abs() < 4.0 * (rate * (1.0 - rate) / accepted.proposals as f64).sqrt());
    assert_eq!(accepted.draws.len(), 50_000);
    assert!(passes_ks_test(accepted.draws, |x| 2.0 * phi(x) - 1.0));
}

#[test]
fn rejects_invalid_accept_reject_inputs() {
    let Err(Error::EnvelopeTooLow { at, needed }) = sample_with_uniform_proposal(100, beta_2_2_density, 1.4) else {
        panic!("1.4 is too low")
    };
    assert!(needed > 1.4 && Ok(needed) == beta_2_2_density(at));
    assert_eq!(sample_with_uniform_proposal(1, beta_2_2_density, 0.0), Err(Error::InvalidConstant(0.0)));
    assert_matches!(
        sample_with_uniform_proposal(1, |_| Ok(f64::NAN), 1.0),
        Err(Error::InvalidDensity { name: 'f', .. })
    );
    assert_eq!(sample_with_uniform_proposal(1, |_| Ok(0.0), 1.0), Err(Error::NothingAccepted));
    assert_eq!(sample_with_uniform_proposal(1, |_| Err("broken"), 1.0), Err(Error::Function("broken")));
}

#[test]
fn estimates_standard_error_at_large_offset() {
    let average = monte_carlo(&mut Stream::new(1), 120_000, |stream| draw_uniform(stream).map(|u| 1e9 + u)).unwrap();
    let exact_error = 1.0 / 1200.0;
    assert!((average.mean - 1e9 - 0.5).abs() < 4.0 * exact_error);
    // The sample standard deviation of uniforms has a relative variance of 1 / (5n).
    assert!((average.standard_error / exact_error - 1.0).abs() < 4.0 / 600_000f64.sqrt());
}

#[test]
fn rejects_invalid_monte_carlo_inputs() {
    let average = |count, value: CallbackResult| monte_carlo(&mut Stream::new(1), count, |_| value);
    assert_eq!(average(1, Ok(1.0)), Err(Error::TooFewDraws));
    assert_eq!(average(5, Ok(f64::INFINITY)), Err(Error::NotFinite { draw: 1, value: f64::INFINITY }));
    assert_eq!(average(5, Err("broken")), Err(Error::Function("broken")));
}
