//! Metropolis-Hastings with the user's proposals.

use essaim_math::{Lanes, Mask, columns};
use essaim_target::{Proposal, Target};
use serde::{Deserialize, Serialize};

use crate::cache::Cache;
use crate::{ChainState, KernelStats, Transition};

const PROPOSAL_COST_PER_COORDINATE: f64 = 200.0;

/// A Metropolis-Hastings step (Hastings 1970) for each of [`Target::proposals`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MetropolisHastings {
    coordinates: Vec<usize>,
    #[serde(skip)]
    proposals: Cache<Vec<Box<dyn Proposal>>>,
    #[serde(skip)]
    proposed_point: Vec<Lanes>,
}

impl MetropolisHastings {
    /// A kernel for the coordinates that the target has proposals for. There may be none.
    pub fn new(target: &dyn Target) -> Self {
        let proposals = target.proposals();
        let mut coordinates: Vec<usize> =
            proposals.iter().flat_map(|proposal| proposal.coordinates()).copied().collect();
        coordinates.sort_unstable();
        coordinates.dedup();
        Self { coordinates, proposals: Cache(Some(proposals)), proposed_point: Vec::new() }
    }
}

impl Transition for MetropolisHastings {
    fn name(&self) -> &'static str {
        "metropolis-hastings"
    }

    fn coordinates(&self) -> &[usize] {
        &self.coordinates
    }

    fn describe(&self, parameters: &str, _: bool) -> String {
        format!("Metropolis-Hastings updates {parameters} with the proposals given.")
    }

    fn step(&mut self, target: &mut dyn Target, state: &mut ChainState, stats: &mut KernelStats) {
        let point = &mut self.proposed_point;
        for proposal in self.proposals.get_or_init(|| target.proposals()) {
            let current_log_density = state.get_log_density(target, stats);
            point.clone_from(&state.point);
            proposal.draw(&state.point, point, &mut state.stream);
            let mut finite = Mask::ALL;
            for &coordinate in proposal.coordinates() {
                finite = finite & point[coordinate].mask_where(f64::is_finite);
            }
            columns::copy_where(point, !finite, &state.point);

            let log_density = stats.evaluate_log_density(target, point);
            let correction = proposal.log_density(point, &state.point) - proposal.log_density(&state.point, point);
            let in_support = finite & log_density.mask_where(|value| value != f64::NEG_INFINITY);
            let log_ratio =
                in_support.select(log_density - current_log_density + correction, Lanes::splat(f64::NEG_INFINITY));
            state.apply_metropolis_test(point, log_density, log_ratio, stats);
            stats.cost += PROPOSAL_COST_PER_COORDINATE * proposal.coordinates().len() as f64;
        }
    }
}
