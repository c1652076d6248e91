//! The statistics of JAGS's `dic` module, accumulated for each observed node without storing its draws.

use essaim_compiler::{Output, Role};
use essaim_math::LANES;
use essaim_sampler::Batch;
use serde::Deserialize;

/// A statistic of each observed node, pooled over iterations and chains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum NodeScore {
    /// The mean deviance.
    Deviance,
    /// The variance of the log density, which is the penalty of WAIC.
    LogDensityVariance,
    /// The penalty of Plummer (2002).
    Penalty,
    /// The optimism of Plummer (2008).
    Optimism,
}

/// The running sums from which each [`NodeScore`] is computed.
#[derive(Clone, Debug, Default)]
pub struct NodeScores {
    names: Vec<String>,
    sums: Vec<NodeSums>,
    has_penalties: bool,
    /// The total penalty of each draw, by iteration and then lane.
    pub(super) total_penalties: Vec<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
struct NodeSums {
    count: f64,
    mean_deviance: f64,
    squared_deviations: f64,
    penalty: f64,
    /// The two sums that follow are divided by the exponential of this.
    log_scale: f64,
    weight: f64,
    weighted_penalty: f64,
}

impl NodeSums {
    /// The sums of one draw. Its weight, if it has one, removes the node from the posterior of two adjacent lanes.
    fn from_draw(deviance: f64, penalty: f64, adjacent_deviance: Option<f64>) -> Self {
        let sums = Self { count: 1.0, mean_deviance: deviance, penalty, ..Self::default() };
        adjacent_deviance.map_or(sums, |adjacent| Self {
            log_scale: 0.5 * (deviance + adjacent),
            weight: 1.0,
            weighted_penalty: penalty,
            ..sums
        })
    }

    fn merge(&mut self, other: &Self) {
        let difference = other.mean_deviance - self.mean_deviance;
        let fraction = other.count / (self.count + other.count).max(1.0);
        self.squared_deviations += other.squared_deviations + difference * difference * self.count * fraction;
        self.mean_deviance += difference * fraction;
        self.count += other.count;
        self.penalty += other.penalty;
        if self.weight == 0.0 {
            (self.log_scale, self.weight, self.weighted_penalty) =
                (other.log_scale, other.weight, other.weighted_penalty);
        } else if other.weight > 0.0 {
            let ratio = (-(self.log_scale - other.log_scale).abs()).exp();
            let (self_factor, other_factor) =
                if self.log_scale < other.log_scale { (ratio, 1.0) } else { (1.0, ratio) };
            self.weight = self_factor * self.weight + other_factor * other.weight;
            self.weighted_penalty = self_factor * self.weighted_penalty + other_factor * other.weighted_penalty;
            self.log_scale = self.log_scale.max(other.log_scale);
        }
    }
}

impl NodeScores {
    /// `outputs` are the deviance of each node, then perhaps the penalty of each.
    pub(super) fn new(outputs: &[Output]) -> Self {
        let node_count = outputs.partition_point(|output| output.role == Role::Deviance);
        Self {
            names: outputs[..node_count].iter().map(Output::name).collect(),
            sums: vec![NodeSums::default(); node_count],
            has_penalties: outputs.len() > node_count,
            total_penalties: Vec::new(),
        }
    }

    pub(super) fn count_outputs(&self) -> usize {
        self.names.len() * (1 + usize::from(self.has_penalties))
    }

    /// Adds a batch whose node outputs start at `first_output`. The sums do not depend on how draws are batched.
    pub(super) fn add_batch(&mut self, batch: &Batch, first_output: usize) {
        let (node_count, lane_count, first_total) = (self.sums.len(), batch.chains(), self.total_penalties.len());
        self.total_penalties.resize(first_total + batch.length() * lane_count, 0.0);
        let collect_lanes = |output| Vec::from_iter((0..lane_count).map(|lane| batch.column(output, lane)));
        for (node, sums) in self.sums.iter_mut().enumerate() {
            let deviances = collect_lanes(first_output + node);
            let penalties = self.has_penalties.then(|| collect_lanes(first_output + node_count + node));
            for (index, total) in self.total_penalties[first_total..].iter_mut().enumerate() {
                let (draw, lane) = (index / lane_count, index % lane_count);
                let penalty = penalties.as_ref().map_or(0.0, |penalties| penalties[lane][draw]);
                let adjacent = deviances.get(lane + 1).filter(|_| self.has_penalties && (lane + 1) % LANES != 0);
                sums.merge(&NodeSums::from_draw(deviances[lane][draw], penalty, adjacent.map(|lane| lane[draw])));
                *total += penalty;
            }
        }
    }

    /// Adds the sums of other draws of the same model.
    pub fn merge(&mut self, other: &Self) {
        if self.names.is_empty() {
            *self = Self { total_penalties: Vec::new(), ..other.clone() };
        } else {
            self.sums.iter_mut().zip(&other.sums).for_each(|(sums, other)| sums.merge(other));
        }
    }

    /// The name of each observed node.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The `score` of each observed node.
    pub fn compute_scores(&self, score: NodeScore) -> impl Iterator<Item = f64> {
        self.sums.iter().map(move |sums| match score {
            NodeScore::Deviance => sums.mean_deviance,
            NodeScore::LogDensityVariance => 0.25 * sums.squared_deviations / (sums.count - 1.0),
            NodeScore::Penalty => sums.penalty / sums.count,
            NodeScore::Optimism => 2.0 * sums.weighted_penalty / sums.weight,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_moments_and_weights_without_overflow() {
        let draws = [(2000.0, 1.0, Some(2000.0)), (2002.0, 3.0, None), (2004.0, 5.0, Some(1998.0))];
        let mut sums = NodeSums::default();
        for (deviance, penalty, adjacent) in draws {
            sums.merge(&NodeSums::from_draw(deviance, penalty, adjacent));
        }
        assert_eq!([sums.mean_deviance, sums.squared_deviations, sums.penalty], [2002.0, 8.0, 9.0]);
        let expected = (1.0 + 5.0 * 1_f64.exp()) / (1.0 + 1_f64.exp());
        assert!((sums.weighted_penalty / sums.weight - expected).abs() < 1e-12);
    }
}
