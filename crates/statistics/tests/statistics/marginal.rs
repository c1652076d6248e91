use essaim_statistics::{Bins, Chains, Draws, Histogram, Marginal, Weights};

use crate::assert_near;
use crate::draws::generate_edge_case_samples;

/// Evenly spaced probabilities, whose quantiles represent a distribution with no Monte Carlo error.
fn make_probability_grid() -> impl Iterator<Item = f64> {
    (0..20_000).map(|point| (f64::from(point) + 0.5) / 20_000.0)
}

fn wrap_single_chain(values: &[f64]) -> Draws<'_> {
    Chains { values, count: 1 }.into()
}

#[test]
fn estimates_exponential_marginal() {
    let marginal =
        Marginal::new(wrap_single_chain(&make_probability_grid().map(|u| -u.ln()).collect::<Vec<_>>())).unwrap();
    assert_near(marginal.mean().value, 1.0, 1e-3);
    assert_near(marginal.mean().expected_loss, 1.0, 1e-3);
    assert_near(marginal.median().value, 2f64.ln(), 1e-3);
    assert_near(marginal.median().expected_loss, 2f64.ln(), 1e-3);
    let (low, high) = marginal.highest_density_interval(0.95);
    assert_near(low, 0.0, 1e-3);
    assert_near(high, 20f64.ln(), 1e-3);
    let (mode, tolerance) = marginal.continuous_mode();
    assert_near(mode.value, 0.0, 0.01);
    assert_near(mode.expected_loss, (-mode.value - tolerance).exp(), 1e-3);
}

#[test]
fn estimates_weighted_beta_marginal() {
    // Beta(3, 2) has the density 12x²(1 − x).
    let density = |x: f64| 12.0 * x * x * (1.0 - x);
    let weights = Weights::from_logs(&make_probability_grid().map(|x| density(x).ln()).collect::<Vec<_>>());
    let marginal = Marginal::new(Draws::Weighted(&make_probability_grid().collect::<Vec<_>>(), &weights)).unwrap();
    assert_near(marginal.mean().value, 0.6, 1e-6);
    assert_near(marginal.mean().expected_loss, 0.04, 1e-6);
    assert_near(marginal.continuous_mode().0.value, 2.0 / 3.0, 0.005);
    let (low, high) = marginal.highest_density_interval(0.9);
    assert_near(density(low), density(high), 0.02);
    assert_near(high.powi(3) * (4.0 - 3.0 * high) - low.powi(3) * (4.0 - 3.0 * low), 0.9, 1e-3);
}

#[test]
fn finds_mode_despite_heavy_tails() {
    let cauchy: Vec<f64> = make_probability_grid().map(|u| 5.0 + (std::f64::consts::PI * (u - 0.5)).tan()).collect();
    assert_near(Marginal::new(wrap_single_chain(&cauchy)).unwrap().continuous_mode().0.value, 5.0, 0.05);
}

#[test]
fn estimates_discrete_marginal() {
    let marginal = Marginal::new(wrap_single_chain(&[7.0, 2.0, 3.0, 3.0, 7.0, 7.0, 1.0, 7.0])).unwrap();
    assert_eq!((marginal.discrete_mode().value, marginal.discrete_mode().expected_loss), (7.0, 0.5));
    assert_eq!(marginal.likely_values(0.75), [(7.0, 0.5), (3.0, 0.25)]);
    assert_eq!(marginal.highest_density_interval(0.75), (3.0, 7.0));
    assert_eq!(marginal.median().value, 3.0);
}

#[test]
fn includes_lower_edge_in_bin() {
    let values = [-0.1, 0.0, 0.5, 1.0, 2.0, 2.9, 3.0, f64::INFINITY];
    let histogram = Histogram::new(wrap_single_chain(&values), Bins { start: 0.0, width: 1.0, count: 3 });
    assert_eq!((histogram.masses(), histogram.outside_masses()), (&[0.25, 0.125, 0.25][..], [0.125, 0.25]));
    assert_eq!(Histogram::new(wrap_single_chain(&[0.1, 0.7]), Bins::spanning(0.1, 0.7, 3)).masses(), [0.5, 0.0, 0.5]);
    assert_eq!(Histogram::new(wrap_single_chain(&[4.0]), Bins::spanning(4.0, 4.0, 3)).masses(), [0.0, 1.0, 0.0]);
    assert_eq!(Bins::for_integers(1.0, 10.0, 4), Bins { start: 0.5, width: 3.0, count: 4 });
}

#[test]
fn preserves_uniform_density_at_bounds() {
    let histogram = Histogram::new(
        wrap_single_chain(&make_probability_grid().map(|u| 2.0 * u).collect::<Vec<_>>()),
        Bins::spanning(0., 2., 100),
    );
    histogram.estimate_density(0.1).into_iter().for_each(|density| assert_near(density, 0.5, 1e-6));
}

#[test]
fn smooths_single_draw_to_kernel() {
    let bins = Bins { start: -5.05, width: 0.1, count: 101 };
    for (bin, density) in Histogram::new(wrap_single_chain(&[0.0]), bins).estimate_density(1.0).into_iter().enumerate()
    {
        assert_near(density, (-0.5 * bins.centre(bin).powi(2)).exp() / std::f64::consts::TAU.sqrt(), 2e-4);
    }
}

#[test]
fn builds_marginal_only_from_finite_draws() {
    for values in generate_edge_case_samples() {
        let marginal = Marginal::new(wrap_single_chain(&values));
        assert_eq!(marginal.is_some(), !values.is_empty() && values.iter().all(|value| value.is_finite()));
        if let Some(marginal) = marginal {
            let (low, high) = marginal.highest_density_interval(0.6);
            assert!((low..=high).contains(&marginal.median().value));
            marginal.continuous_mode();
        }
    }
}
