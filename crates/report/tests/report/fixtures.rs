//! Synthetic fits.

use essaim_math::Stream;
use essaim_report::Variable;
use essaim_statistics::{Chains, Draws, Summariser, Summary, Weights};

/// Draws with their summaries, for [`Variable`]s to borrow.
#[derive(Default)]
pub struct TestFit {
    chain_count: usize,
    weights: Option<Weights>,
    columns: Vec<(String, Vec<f64>, Summary)>,
    summarizer: Summariser,
}

impl TestFit {
    pub fn with_chain_count(chain_count: usize) -> Self {
        Self { chain_count, ..Self::default() }
    }

    pub fn from_log_weights(log_weights: &[f64]) -> Self {
        Self { weights: Some(Weights::from_logs(log_weights)), ..Self::default() }
    }

    pub fn add_variable(&mut self, name: &str, values: impl IntoIterator<Item = f64>) {
        let values: Vec<f64> = values.into_iter().collect();
        let summary = self.summarizer.summarise(view_draws(&values, self.chain_count, self.weights.as_ref()));
        self.columns.push((name.into(), values, summary));
    }

    pub fn variables(&self) -> Vec<Variable<'_>> {
        let variables = self.columns.iter().map(|(name, values, summary)| Variable {
            name,
            summary,
            draws: view_draws(values, self.chain_count, self.weights.as_ref()),
            discrete: values.iter().all(|value| value.fract() == 0.0),
            is_missing_data: false,
            has_reliable_mean: true,
        });
        variables.collect()
    }

    /// Adds 4,000 draws each of a correlated pair, a skewed variable, two discrete ones, and an array.
    pub fn with_standard_variables(mut self, autocorrelation: f64) -> Self {
        let (first, second) = (simulate_ar1(4000, 1, autocorrelation), simulate_ar1(4000, 2, autocorrelation));
        self.add_variable("theta", first.iter().map(|x| 3.06 + 0.28 * x));
        self.add_variable("lambda", first.iter().zip(&second).map(|(x, y)| 0.92 + 0.1 * (0.6 * y - 0.8 * x)));
        self.add_variable("sigma", simulate_ar1(4000, 3, autocorrelation).iter().map(|x| 0.02 * (0.7 * x).exp()));
        self.add_variable(
            "k",
            simulate_ar1(4000, 4, autocorrelation).iter().zip(&first).map(|(x, y)| (40.0 + 2.2 * x - y).round()),
        );
        self.add_variable("z", simulate_ar1(4000, 5, autocorrelation).iter().map(|&x| f64::from(x > 0.6)));
        for group in 1..=5 {
            self.add_variable(
                &format!("b[{group}]"),
                simulate_ar1(4000, 5 + group, autocorrelation).iter().map(|x| 0.4 * x + (group as f64).sin()),
            );
        }
        self
    }
}

fn view_draws<'a>(values: &'a [f64], chain_count: usize, weights: Option<&'a Weights>) -> Draws<'a> {
    weights.map_or(Chains { values, count: chain_count }.into(), |weights| Draws::Weighted(values, weights))
}

/// Simulates a stationary AR(1) process with a standard normal marginal.
pub fn simulate_ar1(length: usize, seed: u64, autocorrelation: f64) -> Vec<f64> {
    let mut stream = Stream::new(seed);
    let first = stream.normal();
    let step = |previous: &f64| {
        Some(autocorrelation * previous + (1.0 - autocorrelation * autocorrelation).sqrt() * stream.normal())
    };
    std::iter::successors(Some(first), step).take(length).collect()
}
