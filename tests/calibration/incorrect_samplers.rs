//! The rank test must reject samplers that are deliberately incorrect, at the replication count that CI uses.
//!
//! The model is `rate ~ dexp(1); y ~ dexp(rate)`, whose posterior is `dgamma(2, 1 + y)`.

use essaim::Stream;

use super::DEFAULT_REPLICATION_COUNT;
use super::rank_test::{
    Deviation, MAX_Z_SCORE, RANKED_DRAW_COUNT, Replication, Statistic, compute_normalized_rank, find_max_deviation,
};

const METROPOLIS_STEP_COUNT: usize = 100;

fn draw_exponential(rate: f64, stream: &mut Stream) -> f64 {
    -stream.uniform().ln() / rate
}

/// Calibrates `draw_rate`, which returns one posterior draw given `y`.
fn calibrate_sampler(draw_rate: impl Fn(f64, &mut Stream) -> f64) -> Deviation {
    let run_replication = |seed: u64| {
        let mut stream = Stream::new(seed);
        let true_rate = draw_exponential(1.0, &mut stream);
        let y = draw_exponential(true_rate, &mut stream);
        let draws: Vec<f64> = (0..RANKED_DRAW_COUNT).map(|_| draw_rate(y, &mut stream)).collect();
        let rank = compute_normalized_rank(true_rate, &draws, &mut stream);
        Replication { ranks: vec![("rate".to_owned(), rank)], data_sum: y }
    };
    find_max_deviation(&(0..DEFAULT_REPLICATION_COUNT).map(run_replication).collect::<Vec<_>>())
}

/// Runs Metropolis-Hastings with a log-normal proposal, whose Hastings ratio is `proposal / current`.
fn run_metropolis_hastings(y: f64, includes_hastings_ratio: bool, stream: &mut Stream) -> f64 {
    let log_posterior = |rate: f64| rate.ln() - (1.0 + y) * rate;
    let mut current = 1.0;
    for _ in 0..METROPOLIS_STEP_COUNT {
        let proposal = current * stream.normal().exp();
        let log_hastings_ratio = if includes_hastings_ratio { (proposal / current).ln() } else { 0.0 };
        if stream.uniform().ln() < log_posterior(proposal) - log_posterior(current) + log_hastings_ratio {
            current = proposal;
        }
    }
    current
}

#[track_caller]
fn assert_rejected(deviation: &Deviation, expected: Statistic) {
    assert!(deviation.z_score > MAX_Z_SCORE && deviation.statistic == expected, "{deviation:?}");
}

#[test]
fn accepts_correct_metropolis_hastings() {
    let deviation = calibrate_sampler(|y, stream| run_metropolis_hastings(y, true, stream));
    assert!(deviation.z_score < MAX_Z_SCORE, "{deviation:?}");
}

#[test]
fn rejects_missing_hastings_ratio() {
    assert_rejected(&calibrate_sampler(|y, stream| run_metropolis_hastings(y, false, stream)), Statistic::Location);
}

#[test]
fn rejects_underdispersed_draws() {
    // dgamma(8, 4 (1 + y)) has the posterior's mean and half of its standard deviation.
    let deviation = calibrate_sampler(|y, stream| (0..8).map(|_| draw_exponential(4.0 * (1.0 + y), stream)).sum());
    assert_rejected(&deviation, Statistic::Dispersion);
}

#[test]
fn rejects_draws_that_ignore_data() {
    // Draws from the prior have marginally uniform ranks.
    assert_rejected(&calibrate_sampler(|_, stream| draw_exponential(1.0, stream)), Statistic::DataTrend);
}
