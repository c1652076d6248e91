//! Independence Metropolis-Hastings from a grid, for an irregular posterior of one or two coordinates.
//!
//! Local kernels can pass every check on such a posterior while they miss a mode, a plateau or the end of a ridge.

use essaim_math::{LANES, Lanes, Stream, columns};
use essaim_mcmc::ChainState;
use essaim_pmc::AdaptationTarget;

use super::autocorrelation::MixingStats;
use super::window::{WindowRunner, WindowStats};
use crate::thresholds::independence::TRIAL_LENGTH;
use crate::{Error, Statistics};

impl WindowRunner<'_, '_, '_> {
    /// Adds a grid proposal to the kernel, if one fits. Returns the statistics of that proposal alone.
    pub fn add_grid_proposal(
        &mut self,
        stream: &mut Stream,
        statistics: &mut Statistics,
    ) -> Result<Option<WindowStats>, Error> {
        let ess = self.efficiency_model.target_ess;
        let job_cost = self.target.space().density_cost * ess / LANES as f64;
        let result = self.context.run_pmc("fitting a proposal", job_cost, |context| {
            essaim_pmc::fit_grid_proposal(
                self.target,
                AdaptationTarget { ess, cost_budget: f64::INFINITY },
                stream,
                context,
            )
        });
        let fit = match result {
            Ok(Some(fit)) => fit,
            Err(Error::Cancelled) => return Err(Error::Cancelled),
            Ok(None) | Err(_) => return Ok(None),
        };
        // The grid omits regions of negligible mass, from which its proposals would hardly ever be accepted.
        let mut point = self.batch.point().to_vec();
        let mut draws = point.clone();
        fit.mixture.draw(&mut draws, &mut [Lanes::ZERO], stream);
        let is_feasible = self.stats.evaluate_log_density(self.target, &draws).mask_where(f64::is_finite);
        columns::copy_where(&mut point, is_feasible, &draws);

        let mut state = ChainState::new(point, stream.split());
        let (trial, _) = self.run_independence_trial(&fit, TRIAL_LENGTH, &mut state, &MixingStats::default());
        statistics.densities += fit.evaluation_count;
        statistics.rounds = fit.rounds;
        self.batch.chains.state = state;
        self.kernel.proposal = Some(fit.mixture);
        Ok(Some(trial))
    }
}
