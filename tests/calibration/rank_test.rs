//! The test of uniformity for the ranks of true values among posterior draws.

use essaim::Stream;

/// The number of draws among which a true value is ranked. It is small, so that they are far apart in the chains.
pub const RANKED_DRAW_COUNT: usize = 31;
/// About 200 statistics are tested, so a correct engine exceeds this for about one set of seeds in 700.
pub const MAX_Z_SCORE: f64 = 4.5;

/// The result for one simulated data set.
pub struct Replication {
    /// The name and the normalized rank of each monitored scalar.
    pub ranks: Vec<(String, f64)>,
    pub data_sum: f64,
}

/// A kind of departure from uniform ranks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    /// The first Legendre polynomial of the rank, which detects bias.
    Location,
    /// The second Legendre polynomial, which detects a posterior that is too narrow or too wide.
    Dispersion,
    /// The first polynomial weighted by the centered rank of the data. It detects a posterior that depends too little
    /// or too much on the data, even if the ranks are marginally uniform.
    DataTrend,
}

#[derive(Debug)]
pub struct Deviation {
    pub scalar_name: String,
    pub statistic: Statistic,
    /// The absolute value of the statistic, in standard errors.
    pub z_score: f64,
}

/// Returns the rank of `true_value` among `draws`, with ties broken at random, as a continuous value in [0, 1].
pub fn compute_normalized_rank(true_value: f64, draws: &[f64], stream: &mut Stream) -> f64 {
    let smaller_count = draws.iter().filter(|&&draw| draw < true_value).count();
    let tie_count = draws.iter().filter(|&&draw| draw == true_value).count();
    (smaller_count as f64 + (tie_count + 1) as f64 * stream.uniform()) / (draws.len() + 1) as f64
}

/// Returns the largest departure from uniform ranks, over all scalars and statistics.
pub fn find_max_deviation(replications: &[Replication]) -> Deviation {
    let data_ranks = compute_centered_data_ranks(replications);
    let mut deviations = Vec::new();
    for (scalar, (name, _)) in replications[0].ranks.iter().enumerate() {
        for statistic in [Statistic::Location, Statistic::Dispersion, Statistic::DataTrend] {
            let mut sum = 0.0;
            let mut variance = 0.0;
            for (replication, &data_rank) in replications.iter().zip(&data_ranks) {
                // Each polynomial has mean 0 and variance 1 for a uniform rank.
                let rank = replication.ranks[scalar].1;
                let polynomial = match statistic {
                    Statistic::Location | Statistic::DataTrend => 3f64.sqrt() * (2.0 * rank - 1.0),
                    Statistic::Dispersion => 5f64.sqrt() * (6.0 * rank * (rank - 1.0) + 1.0),
                };
                let weight = if statistic == Statistic::DataTrend { data_rank } else { 1.0 };
                sum += weight * polynomial;
                variance += weight * weight;
            }
            deviations.push(Deviation { scalar_name: name.clone(), statistic, z_score: sum.abs() / variance.sqrt() });
        }
    }
    deviations.into_iter().max_by(|left, right| left.z_score.total_cmp(&right.z_score)).expect("a scalar is monitored")
}

/// Returns the rank of each `data_sum` among all of them, scaled to [−1, 1].
fn compute_centered_data_ranks(replications: &[Replication]) -> Vec<f64> {
    let compute_rank = |data_sum: f64| {
        let signs = replications
            .iter()
            .map(|other| f64::from(other.data_sum < data_sum) - f64::from(other.data_sum > data_sum));
        signs.sum::<f64>() / replications.len() as f64
    };
    replications.iter().map(|replication| compute_rank(replication.data_sum)).collect()
}
